//! Keeps an eye on the volumes that nobody uses, and searches for other tools' snapshots.
//!
//! Nothing tells the controller when a volume is attached, so the detached ones are read again between resyncs.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::BoxFuture;
use pvc_tagger_cloud::snapshots::{Snapshot, VOLUMES_PER_SEARCH};
use pvc_tagger_cloud::{CloudError, Fault, snapshots};
use pvc_tagger_core::lifecycle::{Additions, History};
use pvc_tagger_core::model::{Holder, Pairs, ResourceId, Usage};
use pvc_tagger_core::reconcile::{Event, Trigger};
use tokio::time::{Instant, sleep_until};

use super::Engine;
use crate::errands::{Task, Why};
use crate::report::{Idle, Report};

const LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// For how long after its PersistentVolume has gone a volume is expected back under another.
const MEMORY: Duration = Duration::from_secs(86_400);

type Findings = Result<Vec<(Snapshot, Pairs)>, CloudError>;

#[derive(Default)]
pub(super) struct Lifecycle {
    /// Empty unless marks are on.
    histories: HashMap<ResourceId, History>,
    /// The volumes that may carry marks from a time without a claim, and when they were last seen so.
    pub unclaimed: HashMap<ResourceId, Duration>,
    next_look: Option<Instant>,
    /// The volumes whose snapshots this resync has yet to search for.
    unsearched: Vec<ResourceId>,
    search: Option<BoxFuture<'static, Findings>>,
    has_search_failed: bool,
}

impl Lifecycle {
    pub fn history(&self, id: &ResourceId) -> History {
        self.histories.get(id).copied().unwrap_or_default()
    }

    /// Returns what a search has found, or nothing when the next look is due. Cancel-safe.
    pub async fn next(&mut self) -> Option<Findings> {
        let (search, next_look) = (&mut self.search, self.next_look);
        let searching = async {
            match search {
                Some(search) => search.await,
                None => std::future::pending().await,
            }
        };
        let findings = tokio::select! {
            findings = searching => findings,
            () = sleep_until(next_look.unwrap_or_else(Instant::now)), if next_look.is_some() => return None,
        };
        self.search = None;
        Some(findings)
    }
}

impl Engine {
    pub(super) fn note_attachment(&mut self, id: &ResourceId, attachment: Usage, created: Option<i64>) {
        if !self.planner.settings().lifecycle.marks() {
            return;
        }
        let history = self.lifecycle.history(id).after(attachment, self.wall_clock()).not_before(created);
        if history == History::default() {
            self.lifecycle.histories.remove(id);
        } else {
            self.lifecycle.histories.insert(id.clone(), history);
        }
    }

    /// A deleted PersistentVolume takes the time of its release along.
    pub(super) fn note_lost_sharers(&mut self, abandoned: &[ResourceId]) {
        if !self.planner.settings().lifecycle.marks() {
            return;
        }
        for id in abandoned.iter().filter(|id| self.index.is_named(id)) {
            let history = self.lifecycle.history(id).after_losing_sharer(self.wall_clock());
            self.lifecycle.histories.insert(id.clone(), history);
        }
    }

    pub(super) fn note_unclaimed(&mut self, id: &ResourceId) {
        if self.planner.settings().lifecycle.marks() {
            self.lifecycle.unclaimed.insert(id.clone(), self.schedule.now());
        }
    }

    pub(super) fn begin_lifecycle_pass(&mut self, trigger: Trigger) {
        if trigger != Trigger::Resync {
            // After a pause, what was read before it is no ground for a write.
            for id in self.errands.open.keys().cloned().collect::<Vec<_>>() {
                self.withdraw_errand(&id);
            }
            self.lifecycle.search = None;
            self.lifecycle.unsearched.clear();
            self.book_look();
            let released = self.index.holders().filter(|holder| holder.is_released());
            let released = released.filter_map(|holder| self.planner.resource(holder).ok());
            for id in released.cloned().collect::<Vec<_>>() {
                self.note_unclaimed(&id);
            }
        }
        self.errands.tidy(self.schedule.now());
        if self.planner.settings().lifecycle.concerns_released_volumes() {
            let unbound = self.volumes().filter(|(_, holder)| self.index.binding(holder).is_none());
            for id in unbound.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.add_volume_errand(&id);
            }
        }
    }

    /// The volumes now have their tags, and so something to pass on.
    pub(super) fn end_lifecycle_pass(&mut self) {
        self.count_idle();
        if self.lifecycle.unsearched.is_empty() {
            self.lifecycle.unsearched = self.planner.snapshot_sources(&self.index);
        }
    }

    pub(super) fn work_on_lifecycle(&mut self) {
        if self.lifecycle.next_look.is_some_and(|due| due <= Instant::now()) {
            self.book_look();
            self.look_at_idle();
            self.count_idle();
        }
        let Lifecycle { unsearched, search, .. } = &mut self.lifecycle;
        if search.is_none() && !unsearched.is_empty() && !self.errands.is_crowded() {
            let volumes = unsearched.split_off(unsearched.len().saturating_sub(VOLUMES_PER_SEARCH));
            let drivers = self.cloud.drivers().clone();
            let keys = self.planner.settings().lifecycle.other_snapshot_keys.clone();
            *search = Some(Box::pin(async move { snapshots::lacking(&drivers, &volumes, &keys).await }));
        }
        self.begin_errands();
    }

    pub(super) fn on_snapshots_found(&mut self, findings: Option<Findings>) {
        let found = match findings {
            None => return,
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                // The other searches of this resync would fare no better.
                if matches!(error.fault, Fault::Denied | Fault::Credentials) {
                    self.lifecycle.unsearched.clear();
                }
                let is_news = !std::mem::replace(&mut self.lifecycle.has_search_failed, true);
                return self.reports.push(Report::SearchFailed { error: Box::new(error), is_news });
            }
        };
        self.lifecycle.has_search_failed = false;
        let mut claims = HashMap::new();
        let keys = &self.planner.settings().lifecycle.other_snapshot_keys;
        for (Snapshot { id, volume, tags }, volume_tags) in found {
            let additions = Additions::from_volume(&volume, &volume_tags, keys);
            if additions.missing_from(&tags, id.service()).is_empty() || !self.index.is_other_snapshot(&id, &tags) {
                continue;
            }
            let claim = claims
                .entry(volume)
                .or_insert_with_key(|volume| self.planner.snapshot_claim(&self.index, volume, self.wall_clock()));
            if let Some(claim) = claim.clone() {
                self.errands.add(id, Task::Snapshot { additions, claim }, self.schedule.now());
            }
        }
    }

    fn book_look(&mut self) {
        let interval = self.options.resync_interval.map_or(LOOK_INTERVAL, |resync| resync.min(LOOK_INTERVAL));
        self.lifecycle.next_look = self.planner.settings().lifecycle.marks().then(|| Instant::now() + interval);
    }

    /// A mark may have fallen due, or become false.
    fn look_at_idle(&mut self) {
        self.lifecycle.histories.retain(|id, _| self.index.is_named(id));
        let now = self.schedule.now();
        self.lifecycle.unclaimed.retain(|id, seen| self.index.is_named(id) || now < *seen + MEMORY);
        let (mut to_read, mut to_plan, mut released) = (Vec::new(), Vec::new(), Vec::new());
        for (id, _) in self.volumes() {
            match (self.index.usage(id, Usage::Unknown), self.lifecycle.history(id).usage()) {
                (Usage::Unused { .. }, _) => to_plan.push(id.clone()),
                (Usage::Unknown, Usage::InUse | Usage::Unused { .. }) if self.is_released(id) => {
                    released.push(id.clone());
                }
                (Usage::Unknown, Usage::Unused { .. }) => to_read.push(id.clone()),
                _ => {}
            }
        }
        for id in &to_read {
            if let Some(resource) = self.resources.get_mut(id) {
                resource.knowledge.ask_for_read();
            }
        }
        for id in to_read.iter().chain(&to_plan) {
            self.send(id, Event::Recheck);
        }
        for id in &released {
            self.add_volume_errand(id);
        }
    }

    fn count_idle(&mut self) {
        if !self.planner.settings().lifecycle.marks() {
            return;
        }
        let (mut unused, mut released) = (Idle::default(), Idle::default());
        for (id, holder) in self.volumes() {
            let usage = self.index.usage(id, self.lifecycle.history(id).usage());
            let idle = match (self.is_released(id), usage) {
                (_, Usage::InUse) => continue,
                (true, _) if self.errands.last_rest(id) != Some(Why::Gone) => &mut released,
                (false, Usage::Unused { .. }) if self.resources.contains_key(id) => &mut unused,
                _ => continue,
            };
            idle.volumes += 1;
            idle.bytes = idle.bytes.saturating_add(holder.bytes);
        }
        self.reports.push(Report::Idle { unused, released });
    }

    fn is_released(&self, id: &ResourceId) -> bool {
        self.index.holders_of(id).all(|holder| holder.is_released())
    }

    /// Each of the cloud's volumes once, with the first of its PersistentVolumes.
    fn volumes(&self) -> impl Iterator<Item = (&ResourceId, &Holder)> {
        self.index.holders().filter_map(|holder| {
            let id = self.planner.resource(holder).ok().filter(|id| !id.kind().is_snapshot())?;
            (self.index.holders_of(id).next()?.id == holder.id).then_some((id, holder))
        })
    }
}
