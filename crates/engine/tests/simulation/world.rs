//! Joins the model, the cluster and the cloud to a real engine, which can be killed at any moment.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_cloud::lease_guard::LeaseGuard;
use pvc_tagger_cloud::{Dispatcher, RateLimits};
use pvc_tagger_core::handover::Handover;
use pvc_tagger_core::hold::HoldStatus;
use pvc_tagger_core::index::{Index, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    CopyList, Kind, LifecycleOptions, OwnerKind, Policy, Problem, Reason, ResourceId, Settings,
};
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::reconcile::RecordMode;
use pvc_tagger_engine::{Engine, Options, Report};
use tokio::time::{Instant, sleep_until};

use crate::claims::{claim_name, empty_policy};
use crate::cloud::Cloud;
use crate::cluster::{Cluster, VOLUMES};
use crate::model::{Model, Place};

/// Since 1970.
const START: Duration = Duration::from_secs(1_800_000_000);
pub const RESYNC: Duration = Duration::from_secs(120);
pub const DATABASES: OwnerKind = OwnerKind::new("databases.example.com");
pub const PLATFORMS: OwnerKind = OwnerKind::new("platforms.example.com");
pub const COLLECTIONS: [WatchedKind; 8] = [
    VOLUMES,
    WatchedKind::Claims,
    WatchedKind::Namespaces,
    WatchedKind::Classes,
    WatchedKind::StatefulSets,
    WatchedKind::Policies,
    WatchedKind::Owners(DATABASES),
    WatchedKind::Owners(PLATFORMS),
];

pub struct World {
    pub model: Model,
    pub cloud: Cloud,
    pub cluster: Cluster,
    /// The namespace and resource of each claim, oldest first. Only `shop` has a Namespace, owners and a StatefulSet.
    pub claims: Vec<(&'static str, ResourceId)>,
    /// Whether claims name an owner.
    pub has_owners: bool,
    /// The keys that the policy requires.
    pub required: Vec<String>,
    /// The policy's other terms.
    pub terms: Policy,
    /// These take effect at the next start.
    pub record_mode: RecordMode,
    pub resync: Option<Duration>,
    pub lease_guard: LeaseGuard,
    pub hold_changes: Option<usize>,
    pub reread_after: Duration,
    pub copy_labels: CopyList,
    pub lifecycle: LifecycleOptions,
    /// What the Lease carries from one engine to the next.
    pub hold_status: HoldStatus,
    pub handover: Handover,
    pub approved: Vec<String>,
    /// Every change that was reported, with its cause.
    pub log: Vec<(Change, String)>,
    /// Everything that the engines had people warned of.
    pub warnings: Vec<Problem>,
    engine: Option<Engine>,
    standby: Option<Engine>,
    seed: u64,
    began: Instant,
}

pub fn ebs(number: usize) -> ResourceId {
    ResourceId::new(Kind::EbsVolume, &format!("vol-{number}"))
}

pub fn access_point(number: usize) -> ResourceId {
    ResourceId::new(Kind::EfsAccessPoint, &format!("fsap-{number}"))
}

impl World {
    pub fn new(seed: u64) -> Self {
        let world = Self {
            model: Model::default(),
            cloud: Cloud::default(),
            cluster: Cluster::default(),
            claims: Vec::new(),
            has_owners: true,
            required: Vec::new(),
            terms: empty_policy(),
            record_mode: RecordMode::Watched,
            resync: Some(RESYNC),
            lease_guard: LeaseGuard::Always,
            hold_changes: None,
            reread_after: Duration::ZERO,
            copy_labels: CopyList::All,
            lifecycle: LifecycleOptions::default(),
            hold_status: HoldStatus::default(),
            handover: Handover::default(),
            approved: Vec::new(),
            log: Vec::new(),
            warnings: Vec::new(),
            began: Instant::now(),
            engine: None,
            standby: None,
            seed,
        };
        world.cloud.state().rng.seed(seed ^ 1);
        world.cluster.state().rng.seed(seed ^ 2);
        world
    }

    /// `kill -9`: calls under way are cut off, before or after they took effect.
    pub fn crash(&mut self) {
        self.engine = None;
    }

    /// SIGTERM.
    pub async fn stop(&mut self) {
        if let Some(mut engine) = self.engine.take() {
            engine.drain().await;
        }
    }

    pub async fn pause(&mut self) {
        self.engine
            .as_mut()
            .expect("only a running engine is paused")
            .drain()
            .await;
    }

    /// The watches go on during a pause.
    pub fn hear_changes(&mut self) -> &mut Engine {
        let engine = self
            .engine
            .as_mut()
            .expect("only a running engine hears of changes");
        let updates = std::mem::take(&mut self.cluster.state().in_transit);
        for update in updates.into_values() {
            engine.apply(update);
        }
        engine
    }

    /// The time since 1970.
    pub fn clock(&self) -> Duration {
        START + self.began.elapsed()
    }

    pub fn is_running(&self) -> bool {
        self.engine.is_some()
    }

    pub fn start(&mut self) {
        self.lead(self.new_engine());
    }

    pub fn resume(&mut self) {
        self.hear_changes().start();
    }

    /// It lists everything once, and then hears nothing more.
    pub fn start_deaf_standby(&mut self) {
        let mut standby = self.new_engine();
        self.sync(&mut standby);
        self.standby = Some(standby);
    }

    pub fn has_standby(&self) -> bool {
        self.standby.is_some()
    }

    pub fn take_over(&mut self) {
        if let Some(standby) = self.standby.take() {
            self.lead(standby);
        }
    }

    fn lead(&mut self, mut engine: Engine) {
        self.cluster.state().in_transit.clear();
        self.sync(&mut engine);
        engine.take_over(self.handover);
        if let Some(limit) = self.hold_changes {
            engine.hold_changes(limit, self.hold_status.clone());
        }
        engine.start();
        self.engine = Some(engine);
    }

    pub fn sync(&self, engine: &mut Engine) {
        for watched_kind in COLLECTIONS {
            engine.apply(Update::Watch(
                WatchId {
                    watched_kind,
                    namespace: None,
                },
                WatchEvent::Syncing,
            ));
            self.list(watched_kind)
                .into_iter()
                .for_each(|update| engine.apply(update));
        }
    }

    pub fn settings(&self) -> Settings {
        let (default_tags, copy_labels) = (self.tag_list(Place::Flag), self.copy_labels.clone());
        let mut settings = Settings {
            default_tags,
            copy_labels,
            lifecycle: self.lifecycle.clone(),
            ..Settings::default()
        };
        settings.owner_kinds = vec![DATABASES, PLATFORMS];
        settings.protection.protected = vec!["back*".to_owned()];
        settings
    }

    pub fn new_engine(&self) -> Engine {
        let settings = self.settings();
        let drivers = [Kind::EbsVolume, Kind::EbsSnapshot, Kind::EfsAccessPoint]
            .map(|kind| (kind, self.cloud.driver(kind)));
        let options = Options {
            record_mode: self.record_mode,
            api_concurrency: 16,
            resync_interval: self.resync,
            reread_after: self.reread_after,
            max_retries: None,
            seed: self.seed,
        };
        let dispatcher = Dispatcher::new(
            drivers.into(),
            RateLimits::default(),
            self.lease_guard.clone(),
        );
        let store = Arc::new(self.cluster.clone());
        let mut engine = Engine::new(
            Index::default(),
            Planner::new(settings),
            dispatcher,
            store,
            options,
        );
        engine.set_clock(self.clock());
        engine
    }

    pub async fn run(&mut self, time: Duration) {
        let end = Instant::now() + time;
        let Some(engine) = &mut self.engine else {
            return sleep_until(end).await;
        };
        while Instant::now() < end {
            let next_event = {
                let mut cluster = self.cluster.state();
                while let Some(event) = cluster
                    .in_transit
                    .first_entry()
                    .filter(|event| event.key().0 <= Instant::now())
                {
                    engine.apply(event.remove());
                }
                cluster
                    .in_transit
                    .keys()
                    .next()
                    .map_or(end, |(arrival, _)| end.min(*arrival))
            };
            engine.work();
            if let Some((version, hold_status)) = engine
                .holds()
                .map(|holds| (holds.version(), holds.hold_status()))
            {
                self.hold_status = hold_status;
                engine.hold_status_saved(version);
                engine.approve(&self.approved);
            }
            self.handover = engine.hand_over();
            for report in engine.take_reports() {
                let written = match report {
                    Report::Settled(outcome) => {
                        self.warnings
                            .extend(outcome.failures_by_claim().into_iter().flatten());
                        self.warnings
                            .extend(outcome.claims.into_iter().flat_map(|claim| claim.problems));
                        outcome.written
                    }
                    Report::Interrupted(written) => *written,
                    Report::RecordPutBack(problem, _) => {
                        self.warnings.push(*problem);
                        continue;
                    }
                    _ => continue,
                };
                self.log.extend(
                    written
                        .changes
                        .into_iter()
                        .map(|change| (change, written.cause.to_string())),
                );
            }
            tokio::select! {
                biased;
                () = engine.wait() => {}
                () = sleep_until(next_event) => {}
            }
        }
    }

    /// The distinct reasons for which `claim` was warned.
    pub fn warned(&self, claim: usize) -> Vec<Reason> {
        let name = claim_name(claim);
        let about_claim = self
            .warnings
            .iter()
            .filter(|warning| *warning.object.name == name);
        about_claim
            .map(|warning| warning.reason)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}
