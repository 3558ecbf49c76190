//! An OIDC issuer that renews one user's token, over TLS. It accepts each refresh token once, as many do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::cluster::rbac::User;
use crate::http::Server;
use crate::rest::Tunnel;
use crate::tls::LoopbackTls;

const CLIENT: &str = "kubernetes";
const SECRET: &str = "testbed-secret";

/// Where the issuer wants the client's secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    InHeader,
    InForm,
    /// The client is public.
    None,
}

pub struct Issuer {
    account: Account,
    authority: String,
    front: Tunnel,
    _server: Server,
}

#[derive(Clone)]
struct Account {
    secret: Secret,
    id_token: String,
    renewals: Arc<Mutex<usize>>,
}

impl Account {
    fn renewals(&self) -> MutexGuard<'_, usize> {
        self.renewals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Issuer {
    /// `user` must be a service account, whose token is a JWT that the test cluster accepts.
    pub fn start(user: &User, secret: Secret) -> Self {
        let account = Account {
            secret,
            id_token: user.token().to_owned(),
            renewals: Arc::default(),
        };
        let router = Router::new().route("/.well-known/openid-configuration", get(discover));
        let server = Server::start(
            router
                .route("/token", post(renew))
                .with_state(account.clone()),
        );
        let tls = LoopbackTls::generate().expect("a certificate");
        let front =
            Tunnel::tls(&tls, server.url().trim_start_matches("http://")).expect("a TLS listener");
        Self {
            account,
            authority: tls.authority,
            front,
            _server: server,
        }
    }

    /// A kubeconfig's `user`, whose ID token has expired.
    pub fn expired_user(&self) -> Value {
        let parts = [r#"{"alg":"RS256"}"#, r#"{"exp":1}"#, "signature"]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        let mut config = json!({
            "idp-issuer-url": format!("https://{}", self.front.address()),
            "idp-certificate-authority-data": BASE64_STANDARD.encode(&self.authority),
            "client-id": CLIENT,
            "id-token": parts.join("."),
            "refresh-token": refresh_token(0),
        });
        if self.account.secret != Secret::None {
            config["client-secret"] = SECRET.into();
        }
        json!({"auth-provider": {"name": "oidc", "config": config}})
    }

    pub fn renewals(&self) -> usize {
        *self.account.renewals()
    }

    /// The one that it would accept now.
    pub fn refresh_token(&self) -> String {
        refresh_token(self.renewals())
    }
}

fn refresh_token(renewals: usize) -> String {
    format!("refresh-{renewals}")
}

async fn discover(headers: HeaderMap) -> String {
    let host = headers[HOST].to_str().unwrap_or_default();
    json!({"issuer": format!("https://{host}"), "token_endpoint": format!("https://{host}/token")})
        .to_string()
}

async fn renew(
    State(account): State<Account>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let form: HashMap<_, _> = url::form_urlencoded::parse(body.as_bytes()).collect();
    let says = |name: &str, value: &str| form.get(name).is_some_and(|given| given == value);
    let basic = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{CLIENT}:{SECRET}"))
    );
    let is_client = match account.secret {
        Secret::InHeader => headers
            .get(AUTHORIZATION)
            .is_some_and(|given| *given == *basic),
        Secret::InForm => says("client_id", CLIENT) && says("client_secret", SECRET),
        Secret::None => says("client_id", CLIENT) && !form.contains_key("client_secret"),
    };
    if !is_client {
        return (
            StatusCode::UNAUTHORIZED,
            json!({"error": "invalid_client"}).to_string(),
        );
    }
    let mut renewals = account.renewals();
    if !says("grant_type", "refresh_token") || !says("refresh_token", &refresh_token(*renewals)) {
        return (
            StatusCode::BAD_REQUEST,
            json!({"error": "invalid_grant"}).to_string(),
        );
    }
    *renewals += 1;
    let tokens = json!({"id_token": account.id_token, "refresh_token": refresh_token(*renewals)});
    (StatusCode::OK, tokens.to_string())
}
