//! The controller's life: sync, wait for the Lease, work, drain, release.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::index::{Feed, Index, Update};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::settings::Settings;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

use super::engine::{self, Depth, Engine, Mode};
use super::reporter::Reporter;
use crate::cloud::{self, Dispatcher, Pacing};
use crate::cluster::events::Events;
use crate::cluster::lease::{self, Election};
use crate::cluster::policy_status::{self, Finding};
use crate::cluster::record::Annotations;
use crate::cluster::watch::{Scope, Watcher};
use crate::cluster::{self, Cluster};
use crate::telemetry::{Capability, Metrics, http};

const UPDATE_BUFFER: usize = 256;
/// Together well within a pod's default grace period.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Config {
    pub settings: Settings,
    pub scope: Scope,
    pub cluster: cluster::Options,
    pub cloud: cloud::Options,
    pub pacing: Pacing,
    pub engine: engine::Options,
    /// `None` in a dry run.
    pub lease: Option<lease::Options>,
    pub events: bool,
    pub status_address: SocketAddr,
    pub metrics_address: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::ConnectError),
    #[error(transparent)]
    Cloud(#[from] cloud::ConnectError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
}

/// Runs until a signal comes or the Lease is lost.
pub async fn run(config: Config) -> Result<(), Error> {
    let stop = stop_on_signal().map_err(Error::Signals)?;
    let (metrics, synced) = (Arc::new(Metrics::default()), CancellationToken::new());
    metrics.resync_interval.set(config.engine.resync_interval.unwrap_or_default().as_secs_f64());
    let cluster = Cluster::new(&config.cluster).await?;
    let connection = cloud::connect(&config.cloud, &metrics).await?;
    for (address, router) in [
        (config.status_address, http::status(synced.clone())),
        (config.metrics_address, http::metrics(metrics.clone())),
    ] {
        tokio::spawn(http::serve(
            TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))?,
            router,
        ));
    }
    let dry_run = config.engine.mode == Mode::DryRun;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        cluster = cluster.url,
        cloud = connection.description,
        dry_run,
        "Starting"
    );

    let (sink, updates) = mpsc::channel(UPDATE_BUFFER);
    Watcher { cluster: cluster.clone(), settings: Arc::new(config.settings.clone()) }.spawn(
        &config.scope,
        &sink,
        &metrics,
    );
    let (findings, found) = watch::channel(Vec::new());
    if !dry_run {
        tokio::spawn(policy_status::publish(cluster.clone(), found, metrics.clone()));
    }
    let events = config
        .lease
        .as_ref()
        .filter(|_| config.events)
        .map(|lease| Events::spawn(&cluster, &lease.identity, metrics.clone()));
    let store = Arc::new(Annotations::new(&cluster, &config.settings.annotations.owned));
    let dispatcher = Dispatcher::new(connection.drivers, config.pacing);
    let mut controller = Controller {
        engine: Engine::new(Index::default(), Planner::new(config.settings), dispatcher, store, config.engine),
        reporter: Reporter::new(metrics.clone(), events, dry_run),
        updates,
        findings,
        counts_claims: config.scope.namespaces.is_empty(),
        metrics,
    };

    if stop.run_until_cancelled(controller.sync(config.scope.feeds())).await.is_none() {
        return Ok(());
    }
    synced.cancel();
    tracing::info!("The caches have synced");
    let Some(lease) = config.lease else {
        stop.run_until_cancelled(controller.work(|| true)).await;
        return Ok(());
    };

    let mut election = Election::new(&cluster, lease);
    let (permit, permitted) = watch::channel(None);
    let lost = tokio::select! {
        biased;
        () = election.lead(&permit) => true,
        lost = controller.lead(permitted, &stop) => lost,
    };
    if lost {
        tracing::warn!("Lost the Lease; stopping");
        return Ok(());
    }
    if let Ok(Err(error)) = timeout(RELEASE_TIMEOUT, election.release()).await {
        tracing::warn!(%error, "Cannot release the Lease");
    }
    if let Some(events) = controller.reporter.events.take() {
        _ = timeout(FLUSH_TIMEOUT, events.flush()).await;
    }
    tracing::info!("Stopped");
    Ok(())
}

/// A second signal does not wait for the drain.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        while tokio::select! { _ = terminate.recv() => !trigger.is_cancelled(), _ = interrupt.recv() => !trigger.is_cancelled() }
        {
            trigger.cancel();
        }
        std::process::exit(0);
    });
    Ok(stop)
}

struct Controller {
    engine: Engine,
    reporter: Reporter,
    updates: mpsc::Receiver<Update>,
    findings: watch::Sender<Vec<Finding>>,
    counts_claims: bool,
    metrics: Arc<Metrics>,
}

impl Controller {
    async fn sync(&mut self, feeds: Vec<Feed>) {
        let mut unsettled: HashSet<Feed> = feeds.into_iter().collect();
        while !unsettled.is_empty()
            && let Some(update) = self.updates.recv().await
        {
            if let Update::Listed(feed, _) | Update::Unavailable(feed) = &update {
                unsettled.remove(feed);
            }
            self.engine.apply(update);
        }
    }

    /// Stands by, works while `permitted`, and drains on `stop`. Returns whether the permission ran out.
    async fn lead(&mut self, mut permitted: watch::Receiver<Option<Instant>>, stop: &CancellationToken) -> bool {
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return false,
                Some(update) = self.updates.recv() => self.engine.apply(update),
                _ = permitted.changed() => break,
            }
        }
        tracing::info!("Leading");
        self.metrics.leader.set(1);
        // Checked before every step, since a process that was paused may wake after its Lease has been taken.
        let may_write = || permitted.borrow().is_some_and(|until| Instant::now() < until);
        if stop.run_until_cancelled(self.work(may_write)).await.is_some() {
            return true;
        }
        _ = timeout(DRAIN_TIMEOUT, self.engine.drain()).await;
        false
    }

    async fn work(&mut self, may_write: impl Fn() -> bool) {
        self.engine.start();
        let mut tick = interval(Duration::from_secs(1));
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while may_write() {
            for update in std::iter::from_fn(|| self.updates.try_recv().ok()).take(UPDATE_BUFFER) {
                self.engine.apply(update);
            }
            self.engine.work();
            self.publish_reports();
            // A flood of ready work must leave the probes and the election their turn.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                _ = tick.tick() => self.publish_findings(),
                () = self.engine.wait() => {}
                Some(update) = self.updates.recv() => self.engine.apply(update),
            }
        }
    }

    fn publish_reports(&mut self) {
        let reports = self.engine.take_reports();
        if reports.is_empty() {
            return;
        }
        reports.into_iter().for_each(|report| self.reporter.report(report));
        self.publish_depth();
    }

    fn publish_depth(&self) {
        let Depth { urgent, background, retry } = self.engine.depth();
        for (priority, depth) in [("urgent", urgent), ("background", background), ("retry", retry)] {
            self.metrics.queue_depth.with_label_values(&[priority]).set(depth.try_into().unwrap_or(i64::MAX));
        }
    }

    fn publish_findings(&mut self) {
        self.publish_depth();
        let index = self.engine.index();
        if !index.has_unsaved() && matches!(self.engine.depth(), Depth { urgent: 0, background: 0, .. }) {
            self.metrics.restore(Capability::Record, "");
        }
        let counts = self.counts_claims && self.reporter.has_resynced;
        let findings: Vec<Finding> = (index.policies())
            .map(|policy| Finding {
                policy: policy.id.clone(),
                generation: policy.generation,
                faults: policy.faults.clone(),
                counts: counts.then(|| self.reporter.counts(&policy.id)),
            })
            .collect();
        self.findings.send_if_modified(|published| std::mem::replace(published, findings) != *published);
    }
}
