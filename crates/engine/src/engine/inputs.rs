//! From changes in the cluster, and from the resync, to the resources that they concern.

use std::sync::Arc;

use pvc_tagger_cloud::RetryMode;
use pvc_tagger_core::index::{Update, WatchedKind};
use pvc_tagger_core::model::{Cause, Object, ResourceId, StorageId, Usage};
use pvc_tagger_core::planner::Skip;
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::reconcile::{CloudCache, Event, Trigger};

use super::{Approval, Engine, Phase, ResourceEntry, SnapshotSearch};
use crate::report::Report;
use crate::rollouts::{Rollout, Unplanned, tenths};

/// A change that affects more resources than this is bulk work.
pub(super) const BULK_THRESHOLD: usize = 8;

impl Engine {
    /// Takes in a change. Until [`start`](Self::start), that only keeps the index warm.
    pub fn apply(&mut self, mut update: Update) {
        // Pods come and go, and only the idle tags depend on that.
        if let Update::Upsert(Object::Claim(claim)) = &mut update
            && !self.planner.settings().lifecycle.has_idle_tags()
        {
            claim.usage = Usage::Unknown;
        }
        let is_direct = matches!(
            update,
            Update::Upsert(Object::Claim(_) | Object::Storage(_))
                | Update::Delete(WatchedKind::Claims, _)
        );
        let cause = self.index.cause_of(&update);
        let affected = self.index.apply(update);
        self.note_lost_sharers(&affected.unlinked);
        if !self.phase.has_started() {
            return;
        }
        let is_bulk = affected.storage_objects.len() > BULK_THRESHOLD;
        let rollout = self.new_rollout(Arc::new(cause), is_bulk && !is_direct);
        for (position, storage) in affected.storage_objects.iter().enumerate() {
            if is_direct {
                self.note_if_newly_bound(storage);
            }
            // A claim's own volume comes first, and then its snapshots.
            let is_edit = !is_bulk || (is_direct && position == 0);
            self.queue_storage_object(
                storage,
                if is_edit {
                    Trigger::Edit
                } else {
                    Trigger::Bulk
                },
                &rollout,
            );
        }
        if self.planner.settings().lifecycle.tag_released_volumes {
            for storage in &affected.released {
                self.queue_storage_object(storage, Trigger::Bulk, &rollout);
            }
        }
        for id in &affected.unlinked {
            self.change(id, Trigger::Bulk, Priority::Background, &rollout);
        }
        if let Some((storage, replaced)) = affected.recorded {
            self.on_record_changed(&storage, replaced);
        }
    }

    /// Begins the backfill. The caches must have synced. After a pause it begins again, since anything may have been
    /// done to the tags meanwhile.
    pub fn start(&mut self) {
        let is_resumed = self.phase.has_started();
        self.phase = Phase::Working;
        self.started.get_or_insert(self.schedule.now());
        // What was found before a pause may no longer be true.
        self.search = SnapshotSearch::default();
        self.tasks.clear();
        self.schedule_idle_check();
        self.begin_pass(Trigger::Bulk);
        for resource in self.resources.values_mut() {
            if is_resumed {
                resource.cloud_cache.record_replaced();
            } else {
                resource.cloud_cache.found_at_start();
            }
        }
    }

    /// Reads and plans the approved resources again, and makes those of the approved changes that are still called for.
    pub fn carry_out(&mut self, mut approval: Approval) {
        self.tasks = std::mem::take(&mut approval.tasks);
        let mut ids: Vec<ResourceId> = approval.changes.keys().cloned().collect();
        ids.sort_unstable();
        self.approval = Some(approval);
        let rollout = self.new_rollout(Arc::new(Cause::Start), false);
        for id in &ids {
            self.resources
                .entry(id.clone())
                .or_default()
                .cloud_cache
                .found_at_start();
            self.change(id, Trigger::Bulk, Priority::Background, &rollout);
        }
    }

    pub(super) fn new_rollout(&mut self, cause: Arc<Cause>, is_bulk: bool) -> Arc<Rollout> {
        self.rollouts += 1;
        Arc::new(Rollout {
            serial: self.rollouts,
            // Without an object, there is nowhere to put a summary.
            is_bulk: is_bulk && cause.object().is_some(),
            cause,
            since: self.schedule.now(),
            priority: Priority::Background,
        })
    }

    pub(super) fn begin_pass(&mut self, trigger: Trigger) {
        let pass = self.schedule.begin_pass();
        let rollout = self.new_rollout(Arc::new(Cause::Start), false);
        let unplanned = Unplanned::Resync(tenths(self.schedule.now()));
        self.probing.begin_pass();
        let mut unreadable = 0;
        self.forget_old_skips();
        let mut storage_objects = self.index.claimed_storage_objects();
        if self
            .planner
            .settings()
            .lifecycle
            .concerns_released_volumes()
        {
            let first_unclaimed = storage_objects.len();
            let unclaimed = self
                .index
                .storage_objects()
                .filter(|storage| self.index.has_no_claim(storage));
            storage_objects.extend(unclaimed.map(|storage| storage.id.clone()));
            storage_objects[first_unclaimed..].sort_unstable();
        }
        for storage in storage_objects {
            let Some(id) = self.queue_storage_object(&storage, trigger, &rollout) else {
                continue;
            };
            self.note_if_unclaimed(&id, trigger != Trigger::Resync);
            let Some(resource) = self.resources.get_mut(&id) else {
                continue;
            };
            let is_read_denied = resource.cloud_cache.is_read_denied();
            if !is_read_denied || self.probing.includes(unreadable) {
                resource.cloud_cache.ask_for_read();
            }
            unreadable += usize::from(is_read_denied);
            if resource.pass.is_none() && resource.state.work().is_some() {
                resource.pass = Some(pass);
                self.schedule.join(pass);
                self.set_unplanned(&id, Some(unplanned));
            }
        }
        self.has_unprobed = self.probing.end_pass(unreadable);
    }

    /// Every resource that a claim reaches is known, so one that a live watch brings up has only now been bound.
    fn note_if_newly_bound(&mut self, storage: &StorageId) {
        let Some(storage) = self
            .index
            .storage(storage)
            .filter(|storage| self.index.has_live_watches(storage))
        else {
            return;
        };
        let Ok(id) = self.planner.resource(storage) else {
            return;
        };
        let new = || {
            Box::new(ResourceEntry {
                cloud_cache: CloudCache::newly_bound(),
                ..ResourceEntry::default()
            })
        };
        self.resources.entry(id.clone()).or_insert_with(new);
    }

    /// Queues the storage object's resource, if it has one.
    fn queue_storage_object(
        &mut self,
        storage_object_id: &StorageId,
        trigger: Trigger,
        rollout: &Arc<Rollout>,
    ) -> Option<ResourceId> {
        let storage = self.index.storage(storage_object_id)?;
        let namespace = storage
            .link
            .namespace()
            .filter(|_| trigger == Trigger::Edit);
        let priority = namespace
            .cloned()
            .map_or(Priority::Background, Priority::Urgent);
        let id = match self.planner.resource(storage) {
            Ok(id) => id.clone(),
            Err(Skip::OtherStorage | Skip::Static) => return None,
            Err(Skip::Unusable(_) | Skip::WholeFileSystem(_)) => {
                self.unsupported
                    .queue_storage_object(storage_object_id, trigger, priority);
                return None;
            }
        };
        self.resources.entry(id.clone()).or_default();
        if trigger == Trigger::Resync {
            self.send(&id, Event::Resync);
        } else {
            if let Some(renderings) = self.renderings.get_mut(&id) {
                renderings.forget(storage_object_id);
            }
            self.change(&id, trigger, priority, rollout);
        }
        Some(id)
    }

    pub(super) fn change(
        &mut self,
        id: &ResourceId,
        trigger: Trigger,
        priority: Priority,
        rollout: &Arc<Rollout>,
    ) {
        if !self.resources.contains_key(id) {
            return;
        }
        let now = self.schedule.now();
        // What has been written so far belongs to the earlier cause.
        self.report_writes(id);
        if rollout.is_bulk {
            self.awaited.join(rollout.serial);
        }
        self.leave_rollout(id);
        self.set_unplanned(id, Some(Unplanned::Change(tenths(now))));
        let Some(resource) = self.resources.get_mut(id) else {
            return;
        };
        resource.pending_rollout =
            Some(rollout.reaching(resource.pending_rollout.as_deref(), priority.clone()));
        resource.is_awaited = rollout.is_bulk;
        resource.edit_scope = resource.edit_scope.max(Some(rollout.cause.edit_scope()));
        // Other tags may well be accepted.
        resource
            .refusal
            .take_if(|(_, retry_mode)| *retry_mode == RetryMode::Refused);
        if let Some(active) = self.active.get_mut(id) {
            active.is_outdated = true;
        }
        self.reports.push(Report::Pending(id.clone()));
        self.send(id, Event::Changed(trigger, priority));
    }

    pub(super) fn leave_rollout(&mut self, id: &ResourceId) {
        let Some(ResourceEntry {
            pending_rollout: Some(rollout),
            is_awaited,
            ..
        }) = self.resources.get_mut(id).map(Box::as_mut)
        else {
            return;
        };
        if std::mem::take(is_awaited) && self.awaited.leave(rollout.serial) {
            self.reports.push(Report::RolloutEnded(rollout.clone()));
        }
    }
}
