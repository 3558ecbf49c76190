//! A kubeconfig's `oidc` provider: an ID token that is renewed with a refresh token.
//!
//! Many issuers accept a refresh token only once. kube's own renewal does not save the next one, which would sign the
//! user out of kubectl. It also needs a client secret, and ignores the issuer's certificate authority.

mod save;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use pvc_tagger_cloud::cause::root_cause;
use pvc_tagger_core::model::clip;
use reqwest::{Certificate, Client, Response};
use serde::Deserialize;
use tokio::sync::Mutex;
use url::form_urlencoded::byte_serialize;

use super::deadline;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token with less time left might expire on its way.
const MARGIN_SECONDS: f64 = 10.0;
/// For each of the up to three requests of a renewal.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "the OIDC token has expired, and the kubeconfig has no {0} to renew it with; sign in again"
    )]
    Lacks(&'static str),
    #[error("cannot use the OIDC issuer's certificate authority: {0}")]
    Authority(String),
    #[error("cannot renew the OIDC token: {0}")]
    Unreachable(String),
    #[error("the OIDC issuer does not renew the token ({0}); sign in again")]
    Refused(String),
    #[error(
        "the OIDC token was renewed and cannot be saved, so the kubeconfig's may no longer work: {0}"
    )]
    Unsaved(save::Error),
    #[error("the OIDC token is not a valid header")]
    Malformed,
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(root_cause(&error))
    }
}

pub(super) struct Oidc {
    provider: Mutex<Provider>,
    /// The kubeconfig files, one of which it came from.
    files: Vec<PathBuf>,
}

/// The `config` of the `auth-provider`.
struct Provider(HashMap<String, String>);

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct OidcTokens {
    id_token: String,
    refresh_token: Option<String>,
}

impl Oidc {
    pub fn new(config: HashMap<String, String>, files: Vec<PathBuf>) -> Self {
        Self {
            provider: Mutex::new(Provider(config)),
            files,
        }
    }

    pub async fn authorization(&self) -> Result<HeaderValue, Error> {
        let mut provider = self.provider.lock().await;
        if !provider.get(ID_TOKEN).is_some_and(is_valid) {
            // A renewal that is cut short may have spent the refresh token.
            deadline::extend(TIMEOUT * 3);
            self.renew(&mut provider).await?;
        }
        let bearer = format!("Bearer {}", provider.require(ID_TOKEN)?);
        let mut value = HeaderValue::try_from(bearer).map_err(|_| Error::Malformed)?;
        value.set_sensitive(true);
        Ok(value)
    }

    async fn renew(&self, provider: &mut Provider) -> Result<(), Error> {
        let spent = provider.require(REFRESH_TOKEN)?.to_owned();
        let OidcTokens {
            id_token,
            refresh_token,
        } = provider.exchange(&spent).await?;
        let next = refresh_token
            .filter(|token| !token.is_empty())
            .unwrap_or_else(|| spent.clone());
        let is_rotated = next != spent;
        let renewed = [(ID_TOKEN, id_token), (REFRESH_TOKEN, next)];
        let saved = save::replace_tokens(&self.files, &spent, &renewed);
        provider
            .0
            .extend(renewed.map(|(name, token)| (name.to_owned(), token)));
        match saved {
            Err(error) if is_rotated => Err(Error::Unsaved(error)),
            _ => Ok(()),
        }
    }
}

impl Provider {
    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    fn require(&self, name: &'static str) -> Result<&str, Error> {
        self.get(name).ok_or(Error::Lacks(name))
    }

    async fn exchange(&self, refresh_token: &str) -> Result<OidcTokens, Error> {
        let (issuer, id) = (
            self.require("idp-issuer-url")?.trim_end_matches('/'),
            self.require("client-id")?,
        );
        let client = self.client()?;
        let discovery = client
            .get(format!("{issuer}/.well-known/openid-configuration"))
            .send()
            .await?;
        let Discovery { token_endpoint } = discovery.error_for_status()?.json().await?;

        let mut form = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
        ];
        // An issuer takes the client's secret either in a header or in the form, and need not say which.
        if let Some(secret) = self.get("client-secret") {
            let [user, password] =
                [id, secret].map(|text| byte_serialize(text.as_bytes()).collect::<String>());
            let response = client
                .post(&token_endpoint)
                .basic_auth(user, Some(password))
                .form(&form)
                .send()
                .await?;
            if !response.status().is_client_error() {
                return tokens(response).await;
            }
            form.push(("client_secret", secret));
        }
        form.push(("client_id", id));
        tokens(client.post(&token_endpoint).form(&form).send().await?).await
    }

    fn client(&self) -> Result<Client, Error> {
        // A redirect could take the refresh token elsewhere.
        let builder = Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let pem = match (
            self.get("idp-certificate-authority-data"),
            self.get("idp-certificate-authority"),
        ) {
            (Some(base64), _) => {
                let decoded = serde_json::from_value::<ByteString>(base64.into());
                decoded
                    .map_err(|error| Error::Authority(error.to_string()))?
                    .0
            }
            (None, Some(path)) => {
                std::fs::read(path).map_err(|error| Error::Authority(format!("{path}: {error}")))?
            }
            (None, None) => return Ok(builder.build()?),
        };
        let authorities = Certificate::from_pem_bundle(&pem)
            .map_err(|error| Error::Authority(root_cause(&error)))?;
        Ok(builder.tls_certs_only(authorities).build()?)
    }
}

async fn tokens(response: Response) -> Result<OidcTokens, Error> {
    #[derive(Deserialize)]
    struct IssuerRefusal {
        error: String,
    }
    let status = response.status();
    if status.is_client_error() {
        let why = response
            .json::<IssuerRefusal>()
            .await
            .map_or_else(|_| status.to_string(), |refusal| refusal.error);
        return Err(Error::Refused(clip(&why, 100).into_owned()));
    }
    Ok(response.error_for_status()?.json().await?)
}

/// Only the expiry is looked at. The signature is for the API server to check.
fn is_valid(id_token: &str) -> bool {
    #[derive(Deserialize)]
    struct JwtClaims {
        exp: f64,
    }
    let now = Timestamp::now().as_duration().as_secs_f64();
    jsonwebtoken::dangerous::insecure_decode_claims(id_token)
        .is_ok_and(|JwtClaims { exp }| exp > now + MARGIN_SECONDS)
}
