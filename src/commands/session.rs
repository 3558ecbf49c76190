//! A command's settings, and its way to the cluster and the cloud.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::index::{Update, WatchId, WatchedKind};
use pvc_tagger_core::model::Settings;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::Error;
use crate::cloud::{CloudError, Connection, ErrorKind, Pacing};
use crate::cluster::access::ServiceAccount;
use crate::cluster::watch::{Scope, Watcher};
use crate::cluster::{ApiError, Cluster};
use crate::{cloud, output};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(8);

/// The settings of the installation that a command stands in for.
pub struct Config {
    pub settings: Settings,
    pub scope: Scope,
    pub cloud: cloud::Options,
    pub pacing: Pacing,
    pub engine: pvc_tagger_engine::Options,
    pub hold_changes: Option<usize>,
    pub lease_name: String,
    /// `None` outside a pod, unless a flag or a Deployment gives it.
    pub lease_namespace: Option<String>,
    /// Where to look first without that. It may be some other program's setting, so finding nothing there proves nothing.
    pub lease_namespace_hint: Option<String>,
    pub record_ownership: bool,
    pub events: bool,
    pub annotate_claims: bool,
    pub serves_webhook: bool,
    pub dry_run: bool,
    pub looks_at_backups: bool,
}

/// A cluster that answers, and the settings to look at it with.
pub struct Session {
    pub cluster: Cluster,
    /// The version of Kubernetes.
    pub version: String,
    pub config: Config,
    /// That of `--from-deployment`.
    pub account: Option<ServiceAccount>,
    /// Looked up when volumes or snapshots are first listed.
    gcp_project: OnceCell<Option<String>>,
}

impl Session {
    pub fn new(
        cluster: Cluster,
        version: String,
        config: Config,
        account: Option<ServiceAccount>,
    ) -> Self {
        Self {
            cluster,
            version,
            config,
            account,
            gcp_project: OnceCell::new(),
        }
    }

    /// Sets up the cloud's drivers without trying the credentials.
    pub async fn connect(&self) -> Result<Connection, cloud::ConnectError> {
        cloud::connect(
            &self.config.cloud,
            self.config.pacing,
            &crate::telemetry::Metrics::default(),
        )
        .await
    }

    /// A connection to the cloud whose credentials work.
    pub async fn sign_in(&self) -> Result<Connection, Error> {
        let connection = self.connect().await?;
        check_credentials(&connection).await?;
        Ok(connection)
    }

    /// Lists `watch_id` once, and gives `take` each object that matches the label `selector`.
    pub async fn list(
        &self,
        watch_id: &WatchId,
        selector: Option<&str>,
        take: impl FnMut(Update),
    ) -> Result<(), ApiError> {
        let mut settings = self.config.settings.clone();
        if let WatchedKind::Storage(_) = watch_id.watched_kind {
            let project = self
                .gcp_project
                .get_or_init(|| cloud::default_project(&self.config.cloud))
                .await;
            settings.gcp_project.clone_from(project);
        }
        let watcher = Watcher {
            cluster: self.cluster.clone(),
            settings: Arc::new(settings),
        };
        watcher.list(watch_id, selector, take).await
    }
}

pub async fn check_credentials(connection: &Connection) -> Result<(), Error> {
    let mut check = connection.credentials.check();
    if let Ok(result) = timeout(SIGN_IN_TIMEOUT, &mut check).await {
        return result.map_err(Error::Credentials);
    }
    let silence =
        |message: &str| CloudError::new(ErrorKind::Credentials, "Signing in", "Timeout", message);
    let Some(helper) = connection.credentials.helper().await else {
        return Err(Error::Credentials(silence(
            "no source of credentials answered",
        )));
    };
    output::note(&format!("waiting for {helper}"));
    let result = timeout(cloud::HELPER_TIMEOUT, check).await;
    result
        .unwrap_or_else(|_| Err(silence(&format!("{helper} did not answer"))))
        .map_err(Error::Credentials)
}
