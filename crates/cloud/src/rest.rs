//! What the GCP and Azure drivers share: signed, counted JSON requests to one endpoint.
//!
//! A token goes only to the configured endpoint. No redirect is followed, and no URL in an answer is used.

mod poller;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, Method, StatusCode};
pub(super) use poller::{Poller, in_doubt};
use reqwest::{Client, ClientBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
pub(super) use tokens::{Identity, TokenSession, Tokens};
use url::{Host, Url};

use super::meter::Meter;
use super::{CloudError, ConnectError, ErrorKind, Operation};
use crate::cause::root_cause;

/// How one cloud's API differs from the other's.
pub(super) struct Dialect {
    pub name: &'static str,
    /// What its permissions start with, and the `action` label of metrics leaves out.
    pub prefix: &'static str,
    /// The error that a refusal describes, if it is in this cloud's format.
    pub refusal: fn(&'static str, &Answer) -> Option<CloudError>,
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }
}

pub(super) struct Api {
    client: Client,
    endpoint: Url,
    dialect: Dialect,
    tokens: Arc<Tokens>,
    meter: Meter,
}

impl Api {
    pub fn new(
        endpoint: Url,
        dialect: Dialect,
        tokens: Arc<Tokens>,
        meter: Meter,
    ) -> Result<Self, ConnectError> {
        check_endpoint(&endpoint)
            .map_err(|why| ConnectError::Client(format!("the {} endpoint {why}", dialect.name)))?;
        // A proxy would carry the token off the machine in the clear.
        let client = if endpoint.scheme() == "http" {
            direct_client()?
        } else {
            client(Client::builder())?
        };
        Ok(Self {
            client,
            endpoint,
            dialect,
            tokens,
            meter,
        })
    }

    /// `path` beneath the endpoint. Its segments are escaped, so it cannot lead anywhere else.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(path.trim_start_matches('/').split('/'));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        action: &'static str,
        url: Url,
    ) -> Result<T, CloudError> {
        self.send(action, Method::GET, url, None, Answer::json)
            .await
    }

    /// Uses the permission `action`. A success that `parse` makes nothing of is a failure.
    pub async fn send<T>(
        &self,
        action: &'static str,
        method: Method,
        url: Url,
        body: Option<&Value>,
        parse: impl Fn(&Answer) -> Option<T>,
    ) -> Result<T, CloudError> {
        let name = action.trim_start_matches(self.dialect.prefix);
        let mut renewed = false;
        loop {
            self.meter
                .pace(if method == Method::GET {
                    Operation::Read
                } else {
                    Operation::Set
                })
                .await;
            let token = match self.tokens.get(action).await {
                Ok(token) => token,
                Err(error) => return self.meter.count(name, Err(error)),
            };
            let result = match self
                .exchange(method.clone(), url.clone(), token.headers.clone(), body)
                .await
            {
                Ok(answer) => (answer.status.is_success().then(|| parse(&answer)).flatten())
                    .ok_or_else(|| CloudError {
                        retry_after: answer.retry_after,
                        ..self.failure(action, &answer)
                    }),
                Err(error) => Err(CloudError::new(
                    ErrorKind::Unavailable,
                    action,
                    "NoAnswer",
                    &root_cause(&error),
                )),
            };
            match self.meter.count(name, result) {
                // A token can be revoked before it expires.
                Err(error) if error.kind == ErrorKind::Credentials && !renewed => {
                    self.tokens.discard(&token).await
                }
                result => return result,
            }
            renewed = true;
        }
    }

    async fn exchange(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Option<&Value>,
    ) -> reqwest::Result<Answer> {
        let request = self.client.request(method, url).headers(headers);
        let response = body
            .into_iter()
            .fold(request, |request, body| request.json(body))
            .send()
            .await?;
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Answer {
            status: response.status(),
            retry_after,
            body: response.bytes().await?.into(),
        })
    }

    fn failure(&self, action: &'static str, answer: &Answer) -> CloudError {
        (self.dialect.refusal)(action, answer).unwrap_or_else(|| {
            // Some gateway's 403 or 404 says nothing about the resource.
            let kind = if matches!(answer.status.as_u16(), 401 | 429) {
                fault_of(answer.status.as_u16())
            } else {
                ErrorKind::Unavailable
            };
            let message = format!("the answer is not from {}", self.dialect.name);
            CloudError::new(
                kind,
                action,
                &format!("HTTP {}", answer.status.as_u16()),
                &message,
            )
        })
    }
}

/// What a status means when the error's own code says no more.
pub(super) fn fault_of(status: u16) -> ErrorKind {
    match status {
        401 => ErrorKind::Credentials,
        403 => ErrorKind::Denied,
        404 => ErrorKind::NotFound,
        408 => ErrorKind::Unavailable,
        429 => ErrorKind::Throttled,
        400..500 => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    }
}

/// A client with time-outs, which trusts `SSL_CERT_FILE` or else the system's authorities.
pub(super) fn client(builder: ClientBuilder) -> Result<Client, ConnectError> {
    builder
        .user_agent(concat!("pvc-tagger/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(15))
        .build()
        .map_err(|error| ConnectError::Client(root_cause(&error)))
}

/// For addresses that mean something only on this machine, such as a metadata server's.
pub(super) fn direct_client() -> Result<Client, ConnectError> {
    client(Client::builder().no_proxy())
}

/// An environment variable, unless it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn check_endpoint(url: &Url) -> Result<(), &'static str> {
    let loopback = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    if url.scheme() != "https" && !(url.scheme() == "http" && loopback) {
        return Err("must start with https://; only a loopback address may use http://");
    }
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err("must have no user, query or fragment");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        let accepted = |url: &str| check_endpoint(&url.parse().unwrap()).is_ok();
        for url in [
            "https://api.example/base",
            "http://127.0.0.1:1",
            "http://[::1]:1",
            "http://localhost:1",
        ] {
            assert!(accepted(url), "{url}");
        }
        for url in [
            "http://api.example",
            "http://localhost.example",
            "http://192.0.2.1",
            "https://a:b@api.example",
        ] {
            assert!(!accepted(url), "{url}");
        }
    }
}
