//! The controller's life, on the main thread: signals, probes, metrics and the Lease. None of them waits for planning.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_cloud::lease_guard::LeaseGuard;
use pvc_tagger_core::model::Settings;
use pvc_tagger_core::reconcile::RecordMode;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::control::Control;
use super::worker::{self, DRAIN_TIMEOUT, Worker};
use crate::cloud::{Dispatcher, Pacing};
use crate::cluster::control::{ControlInput, ControlOutput};
use crate::cluster::lease::Election;
use crate::cluster::watch::Scope;
use crate::cluster::{Cluster, OnThrottling, lease};
use crate::telemetry::{Health, Metrics, http};
use crate::{admission, cloud, cluster};

/// With the drain, well within a pod's default grace period.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct ControllerConfig {
    pub settings: Settings,
    pub scope: Scope,
    pub cluster: cluster::Options,
    pub cloud: cloud::Options,
    pub pacing: Pacing,
    pub engine: pvc_tagger_engine::Options,
    pub hold_changes: Option<usize>,
    /// `None` in a dry run.
    pub lease: Option<lease::Options>,
    pub events: bool,
    pub status_address: SocketAddr,
    pub metrics_address: SocketAddr,
    pub webhook: Option<admission::Options>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::ClusterConnectError),
    #[error(transparent)]
    Cloud(#[from] cloud::ConnectError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
    #[error("cannot start the planning thread: {0}")]
    Thread(std::io::Error),
    #[error("the planning thread has panicked")]
    Panicked,
}

/// Runs until a signal comes or the Lease is lost.
pub async fn run(mut config: ControllerConfig) -> Result<(), Error> {
    let stop = stop_on_signal().map_err(Error::Signals)?;
    let metrics = Arc::new(Metrics::default());
    let health = Arc::new(Health::new(&metrics));
    metrics.resync_interval.set(
        config
            .engine
            .resync_interval
            .unwrap_or_default()
            .as_secs_f64(),
    );
    let cluster = Cluster::new(&config.cluster, OnThrottling::Fail).await?;
    let connection = cloud::connect(&config.cloud, config.pacing, &metrics).await?;
    for (address, router) in [
        (config.status_address, http::status(health.clone())),
        (config.metrics_address, http::metrics(metrics.clone())),
    ] {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| Error::Listen(address, error))?;
        tokio::spawn(http::serve(listener, router));
    }
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        cluster = cluster.url,
        cloud = connection.description,
        dry_run = config.engine.record_mode == RecordMode::DryRun,
        "Starting"
    );

    config.settings.gcp_project = cloud::default_project(&config.cloud).await;

    let serve_webhook = |options: admission::Options| {
        let (address, settings, scope) = (
            options.address,
            config.settings.clone(),
            config.scope.clone(),
        );
        let setup = admission::WebhookSetup {
            settings,
            scope,
            record_mode: config.engine.record_mode,
            metrics: metrics.clone(),
            health: health.clone(),
        };
        admission::spawn(options, setup).map_err(|error| Error::Listen(address, error))
    };
    let webhook = config.webhook.map(serve_webhook).transpose()?;

    let deadline = watch::Sender::new(None);
    let lease_guard = if config.lease.is_some() {
        LeaseGuard::Leased(deadline.subscribe())
    } else {
        LeaseGuard::Always
    };
    let (hear, input) = watch::channel(ControlInput::default());
    let (tell, output) = watch::channel(ControlOutput::default());
    let worker = Worker::spawn(worker::Setup {
        settings: config.settings,
        scope: config.scope,
        engine: config.engine,
        hold_changes: config.hold_changes,
        control: Control::new(input, tell),
        events_from: config
            .lease
            .as_ref()
            .filter(|_| config.events)
            .map(|lease| lease.identity.clone()),
        webhook,
        cluster: cluster.clone(),
        dispatcher: Dispatcher::new(connection.drivers, connection.rate_limits, lease_guard),
        metrics,
        health,
        stop: stop.clone(),
    })
    .map_err(Error::Thread)?;

    let mut election = config
        .lease
        .map(|lease| Election::new(&cluster, lease, output, hear));
    let has_drained = worker.has_drained.clone();
    let lead = async {
        worker.synced().await;
        let Some(election) = &mut election else {
            worker.lead(lease::Takeover::AtOnce);
            return std::future::pending().await;
        };
        let term = election.acquire().await;
        deadline.send_replace(Some(election.deadline(&term)));
        worker.lead(term.takeover);
        election.keep(term, &deadline).await;
    };
    let poller = async {
        stop.cancelled().await;
        sleep(DRAIN_TIMEOUT + FLUSH_TIMEOUT).await;
    };
    let is_unavailable = tokio::select! {
        biased;
        () = lead => true,
        () = has_drained.cancelled() => !stop.is_cancelled(),
        () = poller => false,
    };

    deadline.send_replace(None);
    stop.cancel();
    if let Some(election) = election.filter(|_| !is_unavailable)
        && let Ok(Err(error)) = timeout(RELEASE_TIMEOUT, election.release()).await
    {
        tracing::warn!(%error, "Cannot release the Lease");
    }
    if let Ok(Err(_)) = timeout(FLUSH_TIMEOUT, worker.ended).await {
        return Err(Error::Panicked);
    }
    if is_unavailable {
        tracing::warn!("Lost the Lease; stopping");
    } else {
        tracing::info!("Stopped");
    }
    Ok(())
}

/// A second signal does not wait for the drain.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        let mut next_signal = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        next_signal().await;
        trigger.cancel();
        next_signal().await;
        std::process::exit(0);
    });
    Ok(stop)
}
