//! Follows the volumes that nobody uses. Nothing tells the controller when a volume is attached, so the detached ones
//! are read again between resyncs.

use std::collections::HashMap;
use std::time::Duration;

use pvc_tagger_core::idle::{AttachmentHistory, UseState, VolumeUse};
use pvc_tagger_core::model::{ResourceId, StorageObject, Usage};
use pvc_tagger_core::reconcile::Event;

use super::Engine;
use crate::report::{Idle, Report};

const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// For how long after its PersistentVolume has gone a volume is expected back under another.
const REMEMBER_FOR: Duration = Duration::from_secs(86_400);

/// Empty without `--lifecycle-tags`.
#[derive(Default)]
pub(super) struct IdleVolumes {
    histories: HashMap<ResourceId, AttachmentHistory>,
    /// The volumes that may have idle tags from a time without a claim, and when they were last seen so.
    pub once_unclaimed: HashMap<ResourceId, Duration>,
    pub next_check: Option<Duration>,
}

impl IdleVolumes {
    pub fn history(&self, id: &ResourceId) -> AttachmentHistory {
        self.histories.get(id).copied().unwrap_or_default()
    }
}

impl Engine {
    fn has_idle_tags(&self) -> bool {
        self.planner.settings().lifecycle.has_idle_tags()
    }

    pub(super) fn note_attachment(
        &mut self,
        id: &ResourceId,
        attachment: Usage,
        created: Option<i64>,
    ) {
        if !self.has_idle_tags() {
            return;
        }
        let resumed = || {
            Some(AttachmentHistory::resumed(
                self.index.idle_notes(id).detached_since?,
                self.handover.planned_until?,
            ))
        };
        let history = self
            .idle
            .histories
            .get(id)
            .copied()
            .or_else(resumed)
            .unwrap_or_default();
        let history = history
            .after(attachment, self.wall_clock())
            .not_before(created);
        if history == AttachmentHistory::default() {
            self.idle.histories.remove(id);
        } else {
            self.idle.histories.insert(id.clone(), history);
        }
    }

    /// A deleted PersistentVolume takes the time of its release along.
    pub(super) fn note_lost_sharers(&mut self, unlinked: &[ResourceId]) {
        if !self.has_idle_tags() {
            return;
        }
        for id in unlinked.iter().filter(|id| self.index.is_named(id)) {
            let history = self.idle.history(id).after_losing_sharer(self.wall_clock());
            self.idle.histories.insert(id.clone(), history);
        }
    }

    /// Notes whether the volume has a released PersistentVolume, or no claim at all.
    pub(super) fn note_if_unclaimed(&mut self, id: &ResourceId, is_first_sight: bool) {
        let has_released = || {
            is_first_sight
                && self
                    .index
                    .storage_objects_of(id)
                    .any(StorageObject::is_released)
        };
        if self.has_idle_tags()
            && self.index.is_named(id)
            && (self.index.is_unclaimed(id) || has_released())
        {
            self.idle
                .once_unclaimed
                .insert(id.clone(), self.schedule.now());
        }
    }

    /// Whether a volume that had no claim now has one. Its idle tags are then cleared, even if these settings leave the
    /// claim alone.
    pub(super) fn is_newly_claimed(&self, id: &ResourceId) -> bool {
        self.idle.once_unclaimed.contains_key(id) && !self.index.is_unclaimed(id)
    }

    pub(super) fn schedule_idle_check(&mut self) {
        let interval = self
            .options
            .resync_interval
            .map_or(CHECK_INTERVAL, |resync| resync.min(CHECK_INTERVAL));
        self.idle.next_check = self.has_idle_tags().then(|| self.schedule.now() + interval);
    }

    /// An idle tag may have fallen due, or become false.
    pub(super) fn check_idle_if_due(&mut self) {
        let now = self.schedule.now();
        if self.idle.next_check.is_none_or(|due| now < due) {
            return;
        }
        self.schedule_idle_check();
        self.idle.histories.retain(|id, _| self.index.is_named(id));
        self.idle
            .once_unclaimed
            .retain(|id, seen| self.index.is_named(id) || now < *seen + REMEMBER_FOR);
        let is_idle = |id: &&ResourceId| {
            matches!(self.use_of(id).state, UseState::Unused | UseState::Released)
        };
        for id in self
            .volumes()
            .map(|(id, _)| id)
            .filter(is_idle)
            .cloned()
            .collect::<Vec<_>>()
        {
            let goes_by_attachment = self.idle.history(&id).usage() != Usage::Unknown;
            if let Some(resource) = self.resources.get_mut(&id).filter(|_| goes_by_attachment) {
                resource.cloud_cache.ask_for_read();
            }
            self.send(&id, Event::Recheck);
        }
        self.count_idle();
    }

    pub(super) fn count_idle(&mut self) {
        if !self.has_idle_tags() {
            return;
        }
        let (mut unused, mut released) = (Idle::default(), Idle::default());
        for (id, storage) in self.volumes() {
            let VolumeUse {
                state, is_attached, ..
            } = self.use_of(id);
            let is_gone = self.skipped.get(id).is_some_and(|skipped| skipped.is_gone);
            let idle = match state {
                UseState::Released if !is_attached && !is_gone => &mut released,
                UseState::Unused if self.resources.contains_key(id) => &mut unused,
                _ => continue,
            };
            idle.volumes += 1;
            idle.bytes = idle.bytes.saturating_add(storage.bytes);
        }
        self.reports.push(Report::Idle { unused, released });
    }

    fn use_of(&self, id: &ResourceId) -> VolumeUse {
        VolumeUse::of(&self.index, id, self.idle.history(id))
    }

    /// Each of the cloud's volumes once, with the first of its PersistentVolumes.
    fn volumes(&self) -> impl Iterator<Item = (&ResourceId, &StorageObject)> {
        self.index.storage_objects().filter_map(|storage| {
            let id = self
                .planner
                .resource(storage)
                .ok()
                .filter(|id| !id.kind().is_snapshot())?;
            (self.index.storage_objects_of(id).next()?.id == storage.id).then_some((id, storage))
        })
    }
}
