//! From changes in the cluster, and from the resync, to the resources that they concern.

use std::sync::Arc;

use pvc_tagger_cloud::Standing;
use pvc_tagger_core::index::{Collection, Update};
use pvc_tagger_core::model::{Cause, HolderId, Object, ResourceId, Usage};
use pvc_tagger_core::planner::Skip;
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::reconcile::{Event, Knowledge, Trigger};

use super::{Approval, Engine, Phase, Resource, SnapshotSearch};
use crate::report::Report;
use crate::waves::{Unplanned, Wave, tenths};

/// A change that affects more resources than this is bulk work.
pub(super) const FEW: usize = 8;

impl Engine {
    /// Takes in a change. Until [`start`](Self::start), that only keeps the index warm.
    pub fn apply(&mut self, mut update: Update) {
        // Pods come and go, and only the marks care.
        if let Update::Upsert(Object::Claim(claim)) = &mut update
            && !self.planner.settings().lifecycle.marks()
        {
            claim.usage = Usage::Unknown;
        }
        let is_direct = matches!(
            update,
            Update::Upsert(Object::Claim(_) | Object::Holder(_)) | Update::Delete(Collection::Claims, _)
        );
        let cause = self.index.cause_of(&update);
        let affected = self.index.apply(update);
        self.note_lost_sharers(&affected.abandoned);
        if !self.phase.has_started() {
            return;
        }
        let is_bulk = affected.holders.len() > FEW;
        let wave = self.new_wave(Arc::new(cause), is_bulk && !is_direct);
        for (position, holder) in affected.holders.iter().enumerate() {
            if is_direct {
                self.note_if_newly_bound(holder);
            }
            // A claim's own volume comes first, and then its snapshots.
            let is_edit = !is_bulk || (is_direct && position == 0);
            self.touch(holder, if is_edit { Trigger::Edit } else { Trigger::Bulk }, &wave);
        }
        if self.planner.settings().lifecycle.tag_released_volumes {
            for holder in &affected.released {
                self.touch(holder, Trigger::Bulk, &wave);
            }
        }
        for id in &affected.abandoned {
            self.change(id, Trigger::Bulk, Priority::Background, &wave);
        }
        if let Some((holder, replaced)) = affected.recorded {
            self.on_record_changed(&holder, replaced);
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
                resource.knowledge.record_replaced();
            } else {
                resource.knowledge.found_at_start();
            }
        }
    }

    /// Reads and plans the approved resources again, and makes those of the approved changes that are still called for.
    pub fn carry_out(&mut self, mut approval: Approval) {
        self.tasks = std::mem::take(&mut approval.tasks);
        let mut ids: Vec<ResourceId> = approval.changes.keys().cloned().collect();
        ids.sort_unstable();
        self.approval = Some(approval);
        let wave = self.new_wave(Arc::new(Cause::Start), false);
        for id in &ids {
            self.resources.entry(id.clone()).or_default().knowledge.found_at_start();
            self.change(id, Trigger::Bulk, Priority::Background, &wave);
        }
    }

    pub(super) fn new_wave(&mut self, cause: Arc<Cause>, is_bulk: bool) -> Arc<Wave> {
        self.waves += 1;
        Arc::new(Wave {
            serial: self.waves,
            // Without an object, there is nowhere to put a summary.
            is_bulk: is_bulk && cause.object().is_some(),
            cause,
            since: self.schedule.now(),
            priority: Priority::Background,
        })
    }

    pub(super) fn begin_pass(&mut self, trigger: Trigger) {
        let pass = self.schedule.begin_pass();
        let wave = self.new_wave(Arc::new(Cause::Start), false);
        let unplanned = Unplanned::Resync(tenths(self.schedule.now()));
        self.probing.begin_pass();
        let mut unreadable = 0;
        self.forget_old_skips();
        let mut holders = self.index.claimed_holders();
        if self.planner.settings().lifecycle.concerns_released_volumes() {
            let first_unclaimed = holders.len();
            let unclaimed = self.index.holders().filter(|holder| self.index.has_no_claim(holder));
            holders.extend(unclaimed.map(|holder| holder.id.clone()));
            holders[first_unclaimed..].sort_unstable();
        }
        for holder in holders {
            let Some(id) = self.touch(&holder, trigger, &wave) else { continue };
            self.note_if_unclaimed(&id, trigger != Trigger::Resync);
            let Some(resource) = self.resources.get_mut(&id) else { continue };
            let is_blind = resource.knowledge.is_blind();
            if !is_blind || self.probing.includes(unreadable) {
                resource.knowledge.ask_for_read();
            }
            unreadable += usize::from(is_blind);
            if resource.pass.is_none() && resource.state.work().is_some() {
                resource.pass = Some(pass);
                self.schedule.join(pass);
                self.set_unplanned(&id, Some(unplanned));
            }
        }
        self.has_unprobed = self.probing.end_pass(unreadable);
    }

    /// Every resource that a claim reaches is known, so one that a live watch brings up has only now been bound.
    fn note_if_newly_bound(&mut self, holder: &HolderId) {
        let Some(holder) = self.index.holder(holder).filter(|holder| self.index.is_in_full_view(holder)) else {
            return;
        };
        let Ok(id) = self.planner.resource(holder) else { return };
        let new = || Box::new(Resource { knowledge: Knowledge::newly_bound(), ..Resource::default() });
        self.resources.entry(id.clone()).or_insert_with(new);
    }

    /// Has the holder's resource looked at, if it has one.
    fn touch(&mut self, holder_id: &HolderId, trigger: Trigger, wave: &Arc<Wave>) -> Option<ResourceId> {
        let holder = self.index.holder(holder_id)?;
        let namespace = holder.link.namespace().filter(|_| trigger == Trigger::Edit);
        let priority = namespace.cloned().map_or(Priority::Background, Priority::Urgent);
        let id = match self.planner.resource(holder) {
            Ok(id) => id.clone(),
            Err(Skip::OtherStorage | Skip::Static) => return None,
            Err(Skip::Unusable(_) | Skip::WholeFileSystem(_)) => {
                self.unsupported.touch(holder_id, trigger, priority);
                return None;
            }
        };
        self.resources.entry(id.clone()).or_default();
        if trigger == Trigger::Resync {
            self.send(&id, Event::Resync);
        } else {
            if let Some(renderings) = self.renderings.get_mut(&id) {
                renderings.forget(holder_id);
            }
            self.change(&id, trigger, priority, wave);
        }
        Some(id)
    }

    pub(super) fn change(&mut self, id: &ResourceId, trigger: Trigger, priority: Priority, wave: &Arc<Wave>) {
        if !self.resources.contains_key(id) {
            return;
        }
        let now = self.schedule.now();
        // What has been written so far belongs to the earlier cause.
        self.report_writes(id);
        if wave.is_bulk {
            self.awaited.join(wave.serial);
        }
        self.leave_wave(id);
        self.set_unplanned(id, Some(Unplanned::Change(tenths(now))));
        let Some(resource) = self.resources.get_mut(id) else { return };
        resource.behind = Some(wave.reaching(resource.behind.as_deref(), priority.clone()));
        resource.is_awaited = wave.is_bulk;
        resource.editor = resource.editor.max(Some(wave.cause.editor()));
        // Other tags may well be accepted.
        resource.refusal.take_if(|(_, standing)| *standing == Standing::Refused);
        if let Some(active) = self.active.get_mut(id) {
            active.is_outdated = true;
        }
        self.reports.push(Report::Pending(id.clone()));
        self.send(id, Event::Changed(trigger, priority));
    }

    pub(super) fn leave_wave(&mut self, id: &ResourceId) {
        let Some(Resource { behind: Some(wave), is_awaited, .. }) = self.resources.get_mut(id).map(Box::as_mut) else {
            return;
        };
        if std::mem::take(is_awaited) && self.awaited.leave(wave.serial) {
            self.reports.push(Report::WaveEnded(wave.clone()));
        }
    }
}
