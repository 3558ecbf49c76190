//! Runs the errands for released volumes and other tools' snapshots.
//!
//! A resource is worked on either for its claims or on an errand, never both. A claim goes first.

use std::sync::Arc;

use pvc_tagger_cloud::{Found, Reply, Request, Standing};
use pvc_tagger_core::lifecycle::{Marks, Unclaimed};
use pvc_tagger_core::model::{Cause, Link, ObjectKind, ObjectRef, Observed, Pairs, ResourceId};
use pvc_tagger_core::plan;
use pvc_tagger_core::plan::{Change, ChangeKind};
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::reconcile::{Keeping, Operation, State, Trigger};

use super::Engine;
use crate::errands::{Errand, Stage, Task, Why};
use crate::report::{Claimant, ErrandEnd, Report, Written};

impl Engine {
    /// Has a volume looked at, if it is one without a claim that the settings concern, or has just ceased to be.
    pub(super) fn add_volume_errand(&mut self, id: &ResourceId) {
        if !self.phase.has_started() {
            return;
        }
        if self.unclaimed(id).is_some() {
            self.note_unclaimed(id);
            self.errands.add(id.clone(), Task::Volume, self.schedule.now());
        } else if self.is_taken_over(id) {
            self.errands.add(id.clone(), Task::Unmark, self.schedule.now());
        }
    }

    /// Whether a volume that had no claim now has one for which nothing is planned: a static or an unwatched one.
    fn is_taken_over(&self, id: &ResourceId) -> bool {
        self.lifecycle.unclaimed.contains_key(id)
            && self.index.holders_of(id).any(|holder| !holder.is_released() && holder.link != Link::None)
            && self.planner.members(&self.index, id).is_empty()
    }

    pub(super) fn begin_errands(&mut self) {
        while let Some((id, task)) = self.errands.next_waiting() {
            if self.is_still_wanted(&id, &task) {
                self.cloud.submit(id.clone(), Request::read(Standing::Good), Priority::Background);
                let errand = Errand { task, stage: Stage::Reading(None), has_written: false, failure: None };
                self.errands.open.insert(id, errand);
            }
        }
    }

    /// Ends the resource's errand, if it has one. Returns false if that has to wait for a call.
    pub(super) fn withdraw_errand(&mut self, id: &ResourceId) -> bool {
        let Some(errand) = self.errands.open.get_mut(id) else { return true };
        if self.cloud.withdraw(id) {
            self.errands.open.remove(id);
            return true;
        }
        errand.stage = Stage::Withdrawn(match &mut errand.stage {
            Stage::Reading(_) => Vec::new(),
            Stage::Writing(changes) | Stage::Withdrawn(changes) => std::mem::take(changes),
        });
        false
    }

    pub(super) fn on_errand_reply(&mut self, id: &ResourceId, reply: Reply) {
        // A list that may lag is believed only if it leaves nothing to do.
        let looks_right = matches!(&reply, Reply::Glimpse(tags) if self.errand_changes(id, tags).is_empty());
        let Some(errand) = self.errands.open.get_mut(id) else { return };
        match (reply, &mut errand.stage) {
            (Reply::Read(found), Stage::Reading(answer)) => *answer = Some(found),
            (Reply::Glimpse(tags), Stage::Reading(answer)) if looks_right => *answer = Some(Found::from(tags)),
            (Reply::Written(_, tags), Stage::Writing(changes) | Stage::Withdrawn(changes)) => {
                let made = changes.extract_if(.., |change| tags.contains_key(&change.key)).collect();
                errand.has_written = true;
                self.report_errand_writes(id, made);
            }
            (Reply::Failed(failure), _) => errand.failure = Some(failure),
            (Reply::Finished, _) => self.continue_errand(id),
            _ => {}
        }
    }

    fn continue_errand(&mut self, id: &ResourceId) {
        let Some(errand) = self.errands.open.get(id) else { return };
        if errand.failure.is_some() || !self.is_still_wanted(id, &errand.task) {
            return self.end_errand(id);
        }
        let changes = match &errand.stage {
            Stage::Withdrawn(_) => Vec::new(),
            Stage::Writing(left) => left.clone(),
            Stage::Reading(Some(found)) => self.errand_changes(id, &found.tags),
            Stage::Reading(None) => {
                let singly = Request { may_list: false, ..Request::read(Standing::Good) };
                return self.cloud.submit(id.clone(), singly, Priority::Background);
            }
        };
        if changes.is_empty() {
            return self.end_errand(id);
        }
        if self.options.keeping == Keeping::DryRun {
            if self.errands.last_rest(id) != Some(Why::Told) {
                self.report_errand_writes(id, changes);
            }
            self.end_errand(id);
            return self.errands.rest(id, Why::Told, self.schedule.now());
        }
        self.cloud.submit(id.clone(), next_write(&changes, self.errands.standing(id)), Priority::Background);
        if let Some(errand) = self.errands.open.get_mut(id) {
            errand.stage = Stage::Writing(changes);
        }
    }

    fn end_errand(&mut self, id: &ResourceId) {
        let Some(Errand { task, stage, has_written, failure }) = self.errands.open.remove(id) else { return };
        // From here on its marks may be another installation's.
        if matches!(task, Task::Unmark) && failure.is_none() && !matches!(stage, Stage::Withdrawn(_)) {
            self.lifecycle.unclaimed.remove(id);
        }
        let why = failure.as_ref().and_then(Why::of);
        let is_news = self.errands.ended(id, failure.as_ref(), self.schedule.now());
        // A volume that has been deleted is what the marks are for, and no failure.
        if why != Some(Why::Gone) && (has_written || failure.is_some()) {
            self.reports.push(Report::ErrandEnded(Box::new(ErrandEnd { resource: id.clone(), failure, is_news })));
        }
        if let Some(State::Queued(work)) = self.resources.get(id).map(|resource| &resource.state)
            && self.active.contains_key(id)
        {
            self.ready.push(id.clone(), (), work.priority.clone());
        }
    }

    fn unclaimed(&self, id: &ResourceId) -> Option<Unclaimed<'_>> {
        Unclaimed::find(&self.planner, &self.index, id, self.wall_clock())
    }

    fn is_still_wanted(&self, id: &ResourceId, task: &Task) -> bool {
        let is_unclaimed = match task {
            Task::Volume => self.unclaimed(id).is_some(),
            Task::Unmark => self.is_taken_over(id),
            Task::Snapshot { .. } => !self.index.is_named(id),
        };
        is_unclaimed && !self.active.contains_key(id)
    }

    fn errand_changes(&self, id: &ResourceId, tags: &Pairs) -> Vec<Change> {
        match (self.errands.open.get(id).map(|errand| &errand.task), self.unclaimed(id)) {
            (Some(Task::Snapshot { additions, .. }), _) => additions.missing_from(tags, id.service()),
            (Some(Task::Unmark), _) => Marks::NONE.changes(&Observed::read(tags.clone()), id.service()),
            (Some(Task::Volume), Some(volume)) => {
                let changes =
                    volume.changes(&self.planner, &self.index, tags, self.lifecycle.history(id), self.wall_clock());
                if self.errands.may_add(id, self.schedule.now()) { changes } else { as_removals(changes) }
            }
            (Some(Task::Volume), None) | (None, _) => Vec::new(),
        }
    }

    fn report_errand_writes(&mut self, id: &ResourceId, changes: Vec<Change>) {
        let (claim, cause) = match (self.errands.open.get(id).map(|errand| &errand.task), self.unclaimed(id)) {
            (Some(Task::Snapshot { claim, .. }), _) => (Some(claim.clone()), Cause::OtherSnapshot),
            (_, Some(volume)) => (volume.claim().cloned(), Cause::Holder(volume.holder.id.clone())),
            (_, None) => (None, Cause::Usage),
        };
        let nobody = || {
            let kind = ObjectKind::PersistentVolumeClaim;
            ObjectRef { kind, namespace: Arc::default(), name: Arc::default(), uid: Arc::default() }
        };
        self.reports.push(Report::ErrandWrote(Box::new(Written {
            resource: id.clone(),
            trigger: Trigger::Resync,
            cause: Arc::new(cause),
            summary: None,
            claimants: vec![Claimant { claim: claim.unwrap_or_else(nobody), storage_class: Box::default() }],
            changes,
        })));
    }
}

/// Where nothing may be set, a mark with a wrong date is removed.
fn as_removals(mut changes: Vec<Change>) -> Vec<Change> {
    changes.retain(|change| change.from.is_some());
    for change in &mut changes {
        (change.to, change.kind) = (None, ChangeKind::Removed);
    }
    changes
}

/// A false mark goes before anything is added.
fn next_write(changes: &[Change], standing: Standing) -> Request {
    let keys = plan::to_remove(changes);
    if !keys.is_empty() {
        return Request::write(Operation::Remove, keys, standing);
    }
    Request::write(Operation::Set, plan::to_set(changes), standing)
}
