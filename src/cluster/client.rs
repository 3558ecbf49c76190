//! Finding the API server, and what its errors mean.

mod connector;
mod deadline;
mod kubeconfig;
mod oidc;
mod throttling;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use pvc_tagger_cloud::cause::root_cause;
use pvc_tagger_core::model::clip;

use self::connector::Connector;
use self::kubeconfig::{ContextChoice, Surroundings};

const SILENCE: &str = "no answer within";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// What to do when the API server answers with `Retry-After`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnThrottling {
    /// For the controller, where every caller has its own backoff.
    Fail,
    /// For commands.
    Wait,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub url: String,
    /// A kubeconfig that kubectl would have used, where this is the pod's own cluster.
    pub passed_over: Option<PathBuf>,
    connector: Arc<Connector>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClusterConnectError {
    #[error("cannot use the kubeconfig {path}: {cause}")]
    Kubeconfig { path: String, cause: String },
    #[error("the kubeconfig's credential plugin {command} {cause}")]
    Plugin { command: String, cause: String },
    #[error("cannot set up the Kubernetes client: {0}")]
    Client(String),
    #[error("cannot reach the cluster at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the cluster at {0} does not accept the kubeconfig's credentials")]
    Unauthorized(String),
}

impl Cluster {
    pub async fn new(
        options: &Options,
        on_throttling: OnThrottling,
    ) -> Result<Self, ClusterConnectError> {
        let ContextChoice {
            mut config,
            files,
            passed_over,
        } = Surroundings::of_process().choose(options).await?;
        config.connect_timeout = Some(Duration::from_secs(5));
        config.default_retry = false;
        let url = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let connector = Arc::new(Connector::new(config, files, on_throttling)?);
        let client = connector
            .client()
            .map_err(|error| ClusterConnectError::Client(root_cause(&error)))?;
        Ok(Self {
            client,
            url,
            passed_over,
            connector,
        })
    }

    /// The same cluster through connections of its own, for when the pooled ones may be dead or another thread's.
    #[must_use]
    pub fn reconnected(&self) -> Self {
        self.connector.client().map_or_else(
            |_| self.clone(),
            |client| Self {
                client,
                ..self.clone()
            },
        )
    }

    /// The server's version, which proves that it answers and accepts our credentials.
    pub async fn version(&self) -> Result<String, ClusterConnectError> {
        let info = ApiError::within(Duration::from_secs(6), self.client.apiserver_version()).await;
        info.map(|info| info.git_version)
            .map_err(|error| match error.status {
                Some(401) => ClusterConnectError::Unauthorized(self.url.clone()),
                _ => ClusterConnectError::Unreachable {
                    url: self.url.clone(),
                    cause: error.to_string(),
                },
            })
    }
}

#[cfg(test)]
impl Cluster {
    /// One whose requests go to `client`, which needs no network.
    pub fn behind(client: Client) -> Self {
        let url = "http://127.0.0.1".to_owned();
        let connector = Connector::new(
            kube::Config::new(url.parse().unwrap()),
            Vec::new(),
            OnThrottling::Fail,
        );
        Self {
            client,
            url,
            passed_over: None,
            connector: Arc::new(connector.unwrap()),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub message: String,
}

impl ApiError {
    /// Runs one request. The client itself would wait for ever.
    pub async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Self> {
        Self::within(REQUEST_TIMEOUT, request).await
    }

    pub async fn within<T>(
        limit: Duration,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Self> {
        match deadline::within(limit, request).await {
            Some(result) => Ok(result?),
            None => Err(Self::silence(limit)),
        }
    }

    pub fn silence(limit: Duration) -> Self {
        Self {
            status: None,
            message: format!("{SILENCE} {} s", limit.as_secs()),
        }
    }

    /// The answer broke off, or made no sense.
    pub fn broken(cause: &(dyn std::error::Error + 'static)) -> Self {
        Self {
            status: None,
            message: clip(&root_cause(cause), 500).into_owned(),
        }
    }

    pub fn is_silence(&self) -> bool {
        self.status.is_none() && self.message.starts_with(SILENCE)
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// Whether RBAC refused a patch. Admission uses the same status, so this goes by the API server's words.
    pub fn is_unauthorized_patch(&self) -> bool {
        self.is_forbidden() && self.message.contains("cannot patch resource")
    }

    pub fn is_conflict(&self) -> bool {
        self.status == Some(409)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self {
                status: Some(status.code),
                message: clip(status.message.trim(), 500).into_owned(),
            },
            error => Self::broken(&error),
        }
    }
}
