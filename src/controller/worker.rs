//! The planning thread: sync, stand by, prove the caches fresh, work or stay paused, drain.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use pvc_tagger_cloud::lease_guard::LeaseGuard;
use pvc_tagger_core::index::{Index, Update, WatchEvent, WatchId};
use pvc_tagger_core::model::{Service, Settings};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::reconcile::RecordMode;
use pvc_tagger_engine::{Engine, Report};
use tokio::sync::{oneshot, watch};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

use super::annotator::Annotator;
use super::control::Control;
use super::reporter::Reporter;
use crate::admission::Relay;
use crate::cloud::Dispatcher;
use crate::cluster::applied::AppliedAnnotation;
use crate::cluster::events::Events;
use crate::cluster::lease::Takeover;
use crate::cluster::policy_status::PolicyHealth;
use crate::cluster::record::AnnotationRecordStore;
use crate::cluster::watch::{Scope, UPDATE_BUFFER, Watcher, Watches};
use crate::cluster::{Cluster, policy_status};
use crate::telemetry::{Health, Metrics, Readiness};

pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// As much as a main thread has, since templates nest.
const STACK_BYTES: usize = 8 << 20;

pub struct Setup {
    pub settings: Settings,
    pub scope: Scope,
    pub engine: pvc_tagger_engine::Options,
    pub hold_changes: Option<usize>,
    pub control: Control,
    /// The name under which Events are published, if they are.
    pub events_from: Option<String>,
    pub webhook: Option<Relay>,
    pub cluster: Cluster,
    pub dispatcher: Dispatcher,
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
    pub stop: CancellationToken,
}

/// The main thread's view of the planning thread.
pub struct Worker {
    has_synced: CancellationToken,
    leadership: watch::Sender<Option<Takeover>>,
    /// It writes no more, having been stopped or seen its lease guard run out.
    pub has_drained: CancellationToken,
    /// Closed without a word if it panics.
    pub ended: oneshot::Receiver<()>,
}

impl Worker {
    pub fn spawn(setup: Setup) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (end, ended) = oneshot::channel();
        let worker = Self {
            has_synced: CancellationToken::new(),
            leadership: watch::Sender::new(None),
            has_drained: CancellationToken::new(),
            ended,
        };
        let (has_synced, has_drained) = (
            worker.has_synced.clone(),
            worker.has_drained.clone().drop_guard(),
        );
        let leadership = worker.leadership.subscribe();
        let thread_main = move || {
            runtime.block_on(async {
                let stop = setup.stop.clone();
                let mut controller = Controller::new(setup);
                stop.run_until_cancelled(controller.run(has_synced, leadership))
                    .await;
                let events = controller.drain().await;
                drop(has_drained);
                if let Some(events) = events {
                    events.flush().await;
                }
                _ = end.send(());
            });
        };
        std::thread::Builder::new()
            .name("planning".to_owned())
            .stack_size(STACK_BYTES)
            .spawn(thread_main)?;
        Ok(worker)
    }

    pub async fn synced(&self) {
        self.has_synced.cancelled().await;
    }

    pub fn lead(&self, takeover: Takeover) {
        self.leadership.send_replace(Some(takeover));
    }
}

struct Controller {
    engine: Engine,
    reporter: Reporter,
    annotator: Option<Annotator>,
    watches: Watches,
    webhook: Option<Relay>,
    control: Control,
    hold_changes: Option<usize>,
    /// The service of the cloud's usual disk.
    service: Service,
    scope: Scope,
    /// The watches without which nothing can be done.
    essential: Vec<WatchId>,
    policy_health: watch::Sender<Vec<PolicyHealth>>,
    lease_guard: LeaseGuard,
    metrics: Arc<Metrics>,
    health: Arc<Health>,
}

impl Controller {
    fn new(setup: Setup) -> Self {
        let Setup {
            settings,
            scope,
            dispatcher,
            metrics,
            health,
            ..
        } = setup;
        // The Lease keeps the main thread's connections to itself.
        let cluster = setup.cluster.reconnected();
        let is_dry_run = setup.engine.record_mode == RecordMode::DryRun;
        let watches = Watcher {
            cluster: cluster.clone(),
            settings: Arc::new(settings.clone()),
        }
        .spawn(&scope, &health);
        let (policy_health, found) = watch::channel(Vec::new());
        if !is_dry_run {
            tokio::spawn(policy_status::publish(
                cluster.clone(),
                found,
                health.clone(),
            ));
        }
        let events = setup
            .events_from
            .map(|instance| Events::spawn(&cluster, &instance, health.clone()));
        let store = Arc::new(AnnotationRecordStore::new(
            &cluster,
            &settings.annotations.owned,
        ));
        let lease_guard = dispatcher.lease_guard().clone();
        let applied = AppliedAnnotation::new(&cluster, &settings.annotations.applied);
        Self {
            annotator: settings
                .annotates_claims
                .then(|| Annotator::new(applied, lease_guard.clone(), health.clone())),
            lease_guard,
            service: settings.cloud.main_kind().service(),
            engine: Engine::new(
                Index::default(),
                Planner::new(settings),
                dispatcher,
                store,
                setup.engine,
            ),
            reporter: Reporter::new(metrics.clone(), health.clone(), events, is_dry_run),
            watches,
            webhook: setup.webhook,
            control: setup.control,
            hold_changes: setup.hold_changes,
            essential: scope
                .watch_ids()
                .into_iter()
                .filter(|watch_id| scope.capability(watch_id.watched_kind).is_none())
                .collect(),
            scope,
            policy_health,
            metrics,
            health,
        }
    }

    /// Returns when the lease guard runs out.
    async fn run(
        &mut self,
        has_synced: CancellationToken,
        mut leadership: watch::Receiver<Option<Takeover>>,
    ) {
        self.sync().await;
        self.health.set_readiness(Readiness::Ready);
        tracing::info!("The caches have synced");
        has_synced.cancel();
        loop {
            tokio::select! {
                biased;
                _ = leadership.changed() => break,
                Some(update) = self.watches.updates.recv() => self.apply(update),
            }
        }
        if matches!(self.lease_guard, LeaseGuard::Leased(_)) {
            tracing::info!("Leading");
            self.metrics.leader.set(1);
        }
        // A standby's watches can fall silent unnoticed. Only a new list proves that it has missed nothing.
        if *leadership.borrow() == Some(Takeover::AfterStandby) {
            self.watches.start_over();
            self.sync().await;
        }
        let (hold_status, handover) = self.control.take_over(self.engine.index());
        self.set_held(hold_status.held.iter().map(|held| held.volumes).sum());
        self.stay_paused().await;
        self.engine.take_over(handover);
        if let Some(limit) = self.hold_changes {
            self.engine.hold_changes(limit, hold_status);
        }
        while self.lease_guard.is_valid() {
            self.work().await;
            self.stay_paused().await;
        }
    }

    async fn sync(&mut self) {
        for watch_id in self.scope.watch_ids() {
            self.apply(Update::Watch(watch_id, WatchEvent::Syncing));
        }
        while let Some(update) = self.watches.updates.recv().await {
            let ends_list = matches!(
                update,
                Update::Watch(_, WatchEvent::Listed(_) | WatchEvent::Unavailable)
            );
            self.apply(update);
            let index = self.engine.index();
            if ends_list
                && !index.is_syncing()
                && self
                    .essential
                    .iter()
                    .all(|watch_id| index.is_live(watch_id))
            {
                return;
            }
        }
    }

    fn apply(&mut self, mut update: Update) {
        if let Some(annotator) = &mut self.annotator {
            annotator.intercept(&mut update);
        }
        let is_essential = matches!(&update, Update::Watch(watch_id, WatchEvent::Listed(_) | WatchEvent::Unavailable) if self.essential.contains(watch_id));
        if let Some(webhook) = &self.webhook {
            webhook.pass_on(&update);
        }
        self.engine.apply(update);
        if is_essential && self.health.readiness() != Readiness::Syncing {
            let is_unavailable = |watch_id: &WatchId| self.engine.index().is_unavailable(watch_id);
            self.health
                .set_readiness(if self.essential.iter().any(is_unavailable) {
                    Readiness::Unavailable
                } else {
                    Readiness::Ready
                });
        }
    }

    /// Returns at once unless a pause is ordered, and otherwise when it ends.
    async fn stay_paused(&mut self) {
        if self.control.pause().is_some() {
            self.engine.drain().await;
            self.engine.report_unfinished();
            tracing::warn!("Paused; nothing is written until `pvc-tagger resume`");
            self.metrics.paused.set(1);
            let mut tick = interval(Duration::from_secs(1));
            while let Some(pause) = self.control.pause() {
                self.control.confirm_pause(Some(pause));
                self.publish_reports();
                tokio::select! {
                    _ = tick.tick() => self.publish_findings(),
                    Ok(()) = self.control.input.changed() => {}
                    Some(update) = self.watches.updates.recv() => self.apply(update),
                }
            }
            tracing::info!("Resumed");
            self.metrics.paused.set(0);
        }
        self.control.confirm_pause(None);
    }

    /// Returns when a pause is ordered, or the lease guard runs out.
    async fn work(&mut self) {
        self.engine.start();
        let mut tick = interval(Duration::from_secs(1));
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.lease_guard.is_valid() && self.control.pause().is_none() {
            for _ in 0..UPDATE_BUFFER {
                let Ok(update) = self.watches.updates.try_recv() else {
                    break;
                };
                self.apply(update);
            }
            self.engine.work();
            self.publish_reports();
            // A flood of ready work must leave the watches and the connections their turn.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                _ = tick.tick() => {
                    self.exchange_control();
                    self.publish_findings();
                }
                Ok(()) = self.control.input.changed() => self.exchange_control(),
                Some(()) = OptionFuture::from(self.annotator.as_mut().map(Annotator::work)) => {}
                () = self.engine.wait() => {}
                Some(update) = self.watches.updates.recv() => self.apply(update),
            }
        }
    }

    /// Waits for the calls under way and reports what they wrote. Returns the Events that are still to be sent.
    async fn drain(mut self) -> Option<Events> {
        if self.lease_guard.is_valid() && timeout(DRAIN_TIMEOUT, self.engine.drain()).await.is_err()
        {
            tracing::warn!("Stopping with calls under way");
        }
        self.control.tell_last(&mut self.engine);
        self.engine.report_unfinished();
        self.publish_reports();
        self.reporter.into_events()
    }

    fn exchange_control(&mut self) {
        self.control.exchange(&mut self.engine);
        self.set_held(self.engine.holds().map_or(0, |holds| holds.held_volumes()));
    }

    fn set_held(&self, volumes: usize) {
        self.metrics
            .held_changes
            .set(volumes.try_into().unwrap_or(i64::MAX));
    }

    fn publish_reports(&mut self) {
        let reports = self.engine.take_reports();
        if !reports.is_empty() {
            for report in reports {
                if let (Report::Settled(outcome), Some(annotator)) = (&report, &mut self.annotator)
                {
                    annotator.follow(outcome);
                }
                self.reporter.report(report);
            }
            self.reporter.set_depth(self.engine.depth());
        }
    }

    fn publish_findings(&mut self) {
        self.reporter.set_depth(self.engine.depth());
        self.reporter
            .set_unsupported(self.engine.count_unsupported());
        // Only an installation that sees every namespace can count.
        let can_count = self.scope.namespaces.is_empty() && self.reporter.has_resynced;
        let (held, is_paused) = (self.control.held(), self.control.pause().is_some());
        let policy_health: Vec<PolicyHealth> = (self.engine.index().policies())
            .map(|policy| PolicyHealth {
                policy: policy.id.clone(),
                generation: policy.generation,
                faults: policy.faults.iter().map(ToString::to_string).collect(),
                held: held
                    .iter()
                    .filter(|held| held.is_caused_by(policy, self.service))
                    .cloned()
                    .collect(),
                is_paused,
                counts: can_count.then(|| self.reporter.counts(&policy.id)),
            })
            .collect();
        self.policy_health.send_if_modified(|published| {
            std::mem::replace(published, policy_health) != *published
        });
    }
}
