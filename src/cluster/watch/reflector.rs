//! Follows one watch: lists it, watches it, and says when it is lost.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{Object, Settings};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::endpoint::{Endpoint, Pages};
use super::scope::{Scope, VOLUMES, capability, resource_name};
use super::streak::{self, PriorState, Streak, is_refusal};
use crate::cluster::{ApiError, Cluster};
use crate::telemetry::Health;

/// A watch that lasts this long was working, however it ends. None is opened sooner after one that ended well.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const LONGEST_WAIT_FOR_SERVER: Duration = Duration::from_secs(10);

/// Where to ask, and where to deliver.
#[derive(Clone)]
pub struct WatchSession {
    pub cluster: Cluster,
    pub sink: mpsc::Sender<Update>,
}

enum WatchPhase {
    Listing,
    Watching {
        version: String,
    },
    /// Listing, and known to be unavailable until that works.
    Unavailable,
}

pub struct Reflector {
    watch_id: WatchId,
    scope: Scope,
    settings: Arc<Settings>,
    health: Arc<Health>,
    /// Whether the API server serves the volumes. While it does not, another watch's failures say nothing about that watch.
    is_serving: watch::Sender<bool>,
    past: PriorState,
    streak: Streak,
    /// Watches refused in a row, although a list worked before each.
    refused_watches: u32,
    /// Watches in a row that were accepted, and then delivered nothing and never ended.
    silent_watches: u32,
    /// Whether the index may hold objects of this watch.
    has_delivered: bool,
    /// The latest resource version that it has delivered.
    latest: u128,
    /// Whether the last watch broke or said nothing. A server whose etcd was restored accepts a watch from a version
    /// that it has yet to reach, and then says nothing.
    may_have_rewound: bool,
}

impl Reflector {
    pub fn new(
        watch_id: WatchId,
        scope: &Scope,
        settings: Arc<Settings>,
        health: Arc<Health>,
        is_serving: watch::Sender<bool>,
    ) -> Self {
        Self {
            watch_id,
            scope: scope.clone(),
            settings,
            health,
            is_serving,
            past: PriorState::NeverListed,
            streak: Streak::default(),
            refused_watches: 0,
            silent_watches: 0,
            has_delivered: false,
            latest: 0,
            may_have_rewound: false,
        }
    }

    /// Starts over with each new session.
    pub async fn run(mut self, mut sessions: watch::Receiver<WatchSession>) {
        loop {
            let session = sessions.borrow_and_update().clone();
            tokio::select! {
                biased;
                changed = sessions.changed() => if changed.is_err() { return },
                () = self.follow(session) => {}
            }
        }
    }

    async fn follow(&mut self, WatchSession { cluster, sink }: WatchSession) {
        let mut endpoint = Endpoint::new(cluster, &self.watch_id, None, self.settings.clone());
        let mut phase = WatchPhase::Listing;
        loop {
            let (began, was_serving) = (Instant::now(), *self.is_serving.borrow());
            let result = match &mut phase {
                WatchPhase::Watching { version } => self.watch(&endpoint, version, &sink).await,
                WatchPhase::Listing | WatchPhase::Unavailable => self
                    .list(&mut endpoint, &sink)
                    .await
                    .map(|version| phase = WatchPhase::Watching { version }),
            };
            let Err(error) = result else { continue };
            if error.is_silence() {
                // Whatever killed this connection has likely killed the idle ones too.
                endpoint.cluster = endpoint.cluster.reconnected();
            }
            phase = match phase {
                WatchPhase::Watching { .. } if error.status == Some(410) => self.expired().await,
                WatchPhase::Watching { .. } if is_refusal(&error) => {
                    self.watch_refused(&error).await
                }
                WatchPhase::Watching { .. } if error.is_silence() => {
                    self.watch_fell_silent(phase, &error)
                }
                WatchPhase::Watching { .. } => {
                    self.failed(phase, &error, Instant::now(), was_serving, &sink)
                        .await
                }
                WatchPhase::Listing | WatchPhase::Unavailable => {
                    self.failed(phase, &error, began, was_serving, &sink).await
                }
            };
        }
    }

    /// Returns the version from which to watch.
    async fn list(
        &mut self,
        endpoint: &mut Endpoint,
        sink: &mpsc::Sender<Update>,
    ) -> Result<String, ApiError> {
        let mut names = self.has_delivered.then(HashSet::new);
        if let Some(event) = endpoint.discover().await? {
            self.deliver(Update::Watch(self.watch_id.clone(), event), sink)
                .await;
        }
        let mut pages = Pages::default();
        loop {
            let page = pages.next(endpoint).await?;
            if self.is_rewound(&page.version) {
                tracing::warn!(
                    resource = self.resource(),
                    "The cluster has gone back to an earlier state; listing again"
                );
                self.deliver(
                    Update::Watch(self.watch_id.clone(), WatchEvent::Rewound),
                    sink,
                )
                .await;
            }
            (self.latest, self.may_have_rewound) = (page.version.parse().unwrap_or(0), false);
            for (name, update) in page.objects {
                if let Some(names) = &mut names {
                    names.insert(name);
                }
                self.deliver(update, sink).await;
            }
            if page.is_last {
                self.deliver(
                    Update::Watch(self.watch_id.clone(), WatchEvent::Listed(names)),
                    sink,
                )
                .await;
                self.past = PriorState::Live;
                self.streak = Streak::default();
                self.set_serving(true);
                return Ok(page.version);
            }
        }
    }

    async fn watch(
        &mut self,
        endpoint: &Endpoint,
        version: &mut String,
        sink: &mpsc::Sender<Update>,
    ) -> Result<(), ApiError> {
        if std::mem::replace(&mut self.may_have_rewound, true)
            && self.is_rewound(&endpoint.current_version().await?)
        {
            return Err(ApiError {
                status: Some(410),
                message: "the resource version went backwards".to_owned(),
            });
        }
        let (mut changes, mut is_silent) = (endpoint.watch(version).await?, true);
        let established = Instant::now() + SHORTEST_WATCH;
        self.refused_watches = 0;
        self.set_serving(true);
        if self.silent_watches == 0 {
            self.watch_works();
        }
        while let Some(change) = changes.next().await {
            if Instant::now() >= established {
                self.streak = Streak::default();
            }
            let change = change?;
            if self.silent_watches > 0 {
                self.watch_works();
            }
            (self.latest, is_silent) = (change.version.parse().unwrap_or(0), false);
            *version = change.version;
            if let Some(update) = change.update {
                self.deliver(update, sink).await;
            }
        }
        self.streak = Streak::default();
        self.watch_works();
        self.may_have_rewound = is_silent;
        sleep_until(established).await;
        Ok(())
    }

    fn is_rewound(&self, version: &str) -> bool {
        version
            .parse()
            .is_ok_and(|version: u128| version < self.latest)
    }

    fn watch_works(&mut self) {
        self.silent_watches = 0;
        self.health
            .restore(capability(self.watch_id.watched_kind), &self.part());
    }

    /// Once is a dead connection. After that, as behind a proxy that buffers, lists stand in for the watch.
    fn watch_fell_silent(&mut self, phase: WatchPhase, error: &ApiError) -> WatchPhase {
        self.silent_watches = self.silent_watches.saturating_add(1);
        if self.silent_watches == 1 {
            tracing::info!(resource = self.resource(), %error, "The watch fell silent; connecting again");
            return phase;
        }
        self.report_polling(error);
        WatchPhase::Listing
    }

    fn report_polling(&self, error: &ApiError) {
        let loss = format!(
            "{} are listed again and again, so changes are seen late",
            self.resource()
        );
        let cause = format!("cannot watch {}: {error}", self.resource());
        self.health.impair(
            capability(self.watch_id.watched_kind),
            &self.part(),
            &loss,
            &cause,
        );
    }

    async fn deliver(&mut self, mut update: Update, sink: &mpsc::Sender<Update>) {
        if let Update::Upsert(Object::Storage(storage)) = &mut update
            && storage
                .link
                .namespace()
                .is_some_and(|namespace| !self.scope.includes(namespace))
        {
            // Not ours, and not worth its memory, unless its claim may use a volume that we would give an idle tag.
            if self.settings.lifecycle.has_idle_tags()
                && self.watch_id.watched_kind == VOLUMES
                && !storage.is_released()
            {
                storage.record.text = None;
            } else {
                storage.target = None;
            }
        }
        self.has_delivered = true;
        // A closed sink means that a new session is about to begin, or none.
        _ = sink.send(update).await;
    }

    async fn expired(&self) -> WatchPhase {
        tracing::debug!(
            resource = self.resource(),
            "The watch expired; listing again"
        );
        sleep(SHORTEST_WATCH.mul_f64(fastrand::f64())).await;
        WatchPhase::Listing
    }

    /// The next list tells whether the watch is lost. While lists work, they stand in for the watch.
    async fn watch_refused(&mut self, error: &ApiError) -> WatchPhase {
        self.refused_watches = self.refused_watches.saturating_add(1);
        if self.refused_watches > 1 {
            self.report_polling(error);
        }
        sleep(streak::pause(error, self.refused_watches)).await;
        WatchPhase::Listing
    }

    async fn failed(
        &mut self,
        phase: WatchPhase,
        error: &ApiError,
        since: Instant,
        was_serving: bool,
        sink: &mpsc::Sender<Update>,
    ) -> WatchPhase {
        self.set_serving(false);
        if self.watch_id.watched_kind != VOLUMES && !(was_serving && *self.is_serving.borrow()) {
            let mut is_serving = self.is_serving.subscribe();
            _ = timeout(
                LONGEST_WAIT_FOR_SERVER,
                is_serving.wait_for(|is_serving| *is_serving),
            )
            .await;
            self.streak = Streak::default();
            self.streak.add(error, Instant::now());
            return phase;
        }
        self.streak.add(error, since);
        let phase = match phase {
            WatchPhase::Unavailable => {
                self.report_loss(error);
                WatchPhase::Unavailable
            }
            _ if self.streak.makes_watch_unavailable(self.past) => {
                self.report_loss(error);
                self.past = PriorState::Unavailable;
                self.deliver(
                    Update::Watch(self.watch_id.clone(), WatchEvent::Unavailable),
                    sink,
                )
                .await;
                WatchPhase::Unavailable
            }
            phase => {
                if !is_refusal(error) && self.streak.failures.is_power_of_two() {
                    tracing::warn!(resource = self.resource(), %error, "Cannot watch; retrying");
                }
                phase
            }
        };
        sleep(streak::pause(error, self.streak.failures)).await;
        phase
    }

    fn report_loss(&self, error: &ApiError) {
        let capability = capability(self.watch_id.watched_kind);
        // TagPolicy is optional, and nothing is amiss where its CRD is not installed.
        if self.watch_id.watched_kind == WatchedKind::Policies && error.is_not_found() {
            self.health.restore(capability, &self.part());
        } else {
            self.health.degrade(
                capability,
                &self.part(),
                &format!("cannot watch {}: {error}", self.resource()),
            );
        }
    }

    fn set_serving(&self, is_serving: bool) {
        if self.watch_id.watched_kind == VOLUMES {
            self.is_serving.send_replace(is_serving);
        }
    }

    /// Tells this watch from the others of its capability.
    fn part(&self) -> String {
        format!(
            "{}/{}",
            self.watch_id.namespace.as_deref().unwrap_or_default(),
            self.resource()
        )
    }

    fn resource(&self) -> String {
        resource_name(self.watch_id.watched_kind)
    }
}
