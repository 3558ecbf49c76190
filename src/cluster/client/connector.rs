//! Makes clients that share one sign-in.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use http::Request;
use http::header::AUTHORIZATION;
use kube::client::middleware::AuthLayer;
use kube::client::{AuthError, Body, ConfigExt};
use kube::config::ExecConfig;
use kube::{Client, Config};
use pvc_tagger_cloud::cause::root_cause;
use pvc_tagger_core::model::clip;
use tower::{BoxError, Layer};

use super::oidc::Oidc;
use super::{ClusterConnectError, OnThrottling, throttling};

pub(super) struct Connector {
    config: Config,
    on_throttling: OnThrottling,
    oidc: Option<Arc<Oidc>>,
    /// The token of an exec plugin. Left to itself, kube runs the plugin three times for each client.
    plugin: Option<AuthLayer>,
}

impl Connector {
    /// `files` are the kubeconfig files that `config` came from.
    pub fn new(
        mut config: Config,
        files: Vec<PathBuf>,
        on_throttling: OnThrottling,
    ) -> Result<Self, ClusterConnectError> {
        let provider = config
            .auth_info
            .auth_provider
            .take_if(|provider| provider.name == "oidc");
        let oidc = provider.map(|provider| Arc::new(Oidc::new(provider.config, files)));
        let plugin = match &config.auth_info.exec {
            Some(exec) => config
                .auth_layer()
                .map_err(|error| plugin_error(exec, &error))?,
            None => None,
        };
        // A plugin that gives a certificate has no layer, and stays kube's to run.
        if plugin.is_some() {
            config.auth_info.exec = None;
        }
        Ok(Self {
            config,
            on_throttling,
            oidc,
            plugin,
        })
    }

    /// A client with connections of its own.
    pub fn client(&self) -> kube::Result<Client> {
        let plain = Client::try_from(self.config.clone())?;
        let (oidc, on_throttling) = (self.oidc.clone(), self.on_throttling);
        if oidc.is_none() && self.plugin.is_none() && on_throttling == OnThrottling::Fail {
            return Ok(plain);
        }
        let service = tower::service_fn(move |request| {
            send(plain.clone(), oidc.clone(), on_throttling, request)
        });
        let namespace = &self.config.default_namespace;
        Ok(match &self.plugin {
            Some(plugin) => Client::new(plugin.layer(service), namespace),
            None => Client::new(service, namespace),
        })
    }
}

async fn send(
    client: Client,
    oidc: Option<Arc<Oidc>>,
    on_throttling: OnThrottling,
    mut request: Request<Body>,
) -> Result<http::Response<Body>, BoxError> {
    if let Some(oidc) = oidc {
        request
            .headers_mut()
            .insert(AUTHORIZATION, oidc.authorization().await?);
    }
    Ok(match on_throttling {
        OnThrottling::Fail => client.send(request).await?,
        OnThrottling::Wait => throttling::send_patiently(&client, request).await?,
    })
}

fn plugin_error(exec: &ExecConfig, error: &kube::Error) -> ClusterConnectError {
    let (what, detail) = match error {
        kube::Error::Auth(AuthError::AuthExecStart(cause))
            if cause.kind() == ErrorKind::NotFound =>
        {
            (
                "is not installed".to_owned(),
                exec.install_hint.clone().unwrap_or_default(),
            )
        }
        // kube's message would show its standard output, which may hold a token.
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => (
            format!("failed with {}", out.status),
            String::from_utf8_lossy(&out.stderr).into_owned(),
        ),
        kube::Error::Auth(AuthError::AuthExecParse(_)) => {
            ("printed no ExecCredential".to_owned(), String::new())
        }
        error => ("cannot be used".to_owned(), root_cause(error)),
    };
    let detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
    let cause = if detail.is_empty() {
        what
    } else {
        format!("{what}: {}", clip(&detail, 1000))
    };
    ClusterConnectError::Plugin {
        command: exec.command.clone().unwrap_or_default(),
        cause,
    }
}
