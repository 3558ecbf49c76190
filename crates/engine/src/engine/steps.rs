//! Carries out one resource's next step, and ends its attempt when there is none.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_cloud::{FailureCause, Request, RetryMode};
use pvc_tagger_core::hold::Edit;
use pvc_tagger_core::idle::IdleTags;
use pvc_tagger_core::model::{Cause, Cloud, EditScope, ResourceId, is_idle_tag};
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::planner::{Goal, ResourceFacts};
use pvc_tagger_core::reconcile::{
    Ending, Event, Gate, Operation, RecordMode, State, Step, StepInput, Trigger, Work,
};

use super::outcome::outcome;
use super::{Engine, ResourceEntry};
use crate::report::{ClaimRef, Outcome, ReconcileError, Report, WrittenChanges};

/// A pass waits for a resource through so many edits. A claim that keeps changing must not keep it from ending.
const RESTARTS_IN_A_PASS: u8 = 8;

impl Engine {
    pub(super) fn advance(&mut self, id: &ResourceId) {
        let Some(State::Queued(work)) = self
            .resources
            .get(id)
            .map(|resource| resource.state.clone())
        else {
            return;
        };
        if self.shared_volume_delay.postpone(id, self.schedule.now()) {
            return;
        }
        if let Some(active) = self.active.get_mut(id).filter(|active| active.is_outdated) {
            let is_edit = work.trigger == Trigger::Edit;
            active.restarts = active.restarts.saturating_add(is_edit.into());
            if active.restarts > RESTARTS_IN_A_PASS {
                self.leave_pass(id);
            }
            self.start_afresh(id);
        }
        self.note_if_unclaimed(id, false);
        let (wall_clock, skipped, is_newly_claimed) = (
            self.wall_clock(),
            self.skipped(id),
            self.is_newly_claimed(id),
        );
        let (Some(resource), Some(active)) = (self.resources.get_mut(id), self.active.get_mut(id))
        else {
            return;
        };
        // A stripped record goes back first, whether or not the volume has a claim or the cloud answers.
        let stripped = if active.has_put_back {
            Vec::new()
        } else {
            self.index.stripped(id)
        };
        if !stripped.is_empty() && self.options.record_mode == RecordMode::Watched {
            active.has_put_back = true;
            self.recorder.submit(id, stripped, &work.priority);
            return self.send(id, Event::Sent);
        }
        let renderings = self.renderings.entry(id.clone()).or_default();
        if !self.planner.render_ahead(&self.index, id, renderings) {
            self.ready.push(id.clone(), (), work.priority);
            return;
        }
        let facts = ResourceFacts {
            task: self.tasks.get(id),
            history: self.idle.history(id),
            now: wall_clock,
        };
        let mut plan_input = self.planner.plan_input(&self.index, id, facts, renderings);
        if plan_input.is_empty() && plan_input.unseen.is_empty() && is_newly_claimed {
            plan_input.idle = Some(IdleTags::NONE);
        }
        self.shared_volume_delay
            .planned(id, plan_input.members.len(), self.schedule.now());
        if plan_input.is_empty() {
            // A claim that cannot be seen is not deleted. The resource is touched again when it can.
            return if plan_input.unseen.is_empty() {
                self.forget(id)
            } else {
                self.suspend(id)
            };
        }
        active.has_claim = plan_input.goal == Goal::Claims;
        match skipped.map(|skipped| skipped.operation) {
            _ if active.has_claim => _ = self.skipped.remove(id),
            Some(Operation::Read) => return self.forget(id),
            Some(operation) => active.attempt.call_failed(operation),
            None => {}
        }
        let (now, cause, claim) = (
            self.schedule.now(),
            resource.cause(),
            plan_input.subject.cloned(),
        );
        let edit_scope = resource.edit_scope.unwrap_or(EditScope::Operator);
        // Without a claim, past or present, nothing is on record and so nothing can be held.
        let edit = || {
            Some(Edit {
                edit_scope,
                cause: &cause,
                claim: claim.as_ref()?,
            })
        };
        let gate = match (&self.approval, &self.holding) {
            (Some(approval), _) => Gate::Approval {
                changes: approval.changes.get(id).map_or(&[], Vec::as_slice),
                adopts: approval.adopts,
            },
            (None, Some(holding)) => {
                edit().map_or(Gate::Open, |edit| Gate::Holds(&holding.holds, edit))
            }
            (None, None) => Gate::Open,
        };
        let step_input = StepInput {
            resource: id,
            index: &self.index,
            plan_input: &plan_input,
            settings: self.planner.settings(),
            gate,
            handover: self.handover,
            record_mode: self.options.record_mode,
            trigger: work.trigger,
            trusts_reads_for: if cause.is_claim() {
                self.options.reread_after
            } else {
                Duration::ZERO
            },
            now,
            wall_clock,
        };
        let step = active
            .attempt
            .next_step(&step_input, &mut resource.cloud_cache);
        let losses = active.attempt.losses.take();
        match step {
            Step::Read { may_list } => {
                active.claim_refs = ClaimRef::all(&plan_input);
                let request = Request {
                    may_list,
                    ..Request::read(resource.retry_mode(Operation::Read))
                };
                self.cloud.submit(id.clone(), request, work.priority);
                self.send(id, Event::Sent);
            }
            Step::Write {
                operation,
                tags,
                unchanged,
            } => {
                active.claim_refs = ClaimRef::all(&plan_input);
                let mut request = Request::write(operation, tags, resource.retry_mode(operation));
                // Only IAM can demand a key in every request.
                if id.service().cloud() == Cloud::Aws && operation == Operation::Set {
                    request.whole_set = Some(request.tags.with(&unchanged));
                }
                self.cloud.submit(id.clone(), request, work.priority);
                self.send(id, Event::Sent);
            }
            Step::Record(writes) => {
                self.recorder.submit(id, writes, &work.priority);
                self.send(id, Event::Sent);
            }
            Step::RecordInMemory(writes) => {
                for write in writes {
                    self.index.keep_unsaved(&write.storage, write.text);
                }
                self.ready.push(id.clone(), (), work.priority);
            }
            Step::Settle(plan) => {
                // Foreign tags that cannot be counted may fill the resource. The next attempt then knows to evict.
                let mut policies = plan_input
                    .members
                    .iter()
                    .flat_map(|member| &member.desired.policies);
                let is_full = active
                    .step_errors
                    .iter()
                    .any(ReconcileError::is_lack_of_room);
                resource
                    .cloud_cache
                    .set_full(is_full && policies.any(|policy| !policy.enforced.is_empty()));
                let adopted = std::mem::take(&mut active.attempt.adopted);
                if let Some(claim) = claim.as_ref().filter(|_| !adopted.is_empty()) {
                    self.reports.push(Report::Adopted(
                        id.clone(),
                        Box::new(claim.clone()),
                        adopted,
                    ));
                }
                let outcome = outcome(&step_input, *plan, active, resource);
                self.settle(outcome, &work);
            }
        }
        if let (Some(losses), Some(holding), Some(edit)) = (losses, &mut self.holding, edit()) {
            holding.holds.review(id, &losses, &edit, self.epoch + now);
            self.set_unplanned(id, None);
        }
    }

    /// An input has changed. Report what has been written so far, or a claim that keeps changing would never get an Event.
    fn start_afresh(&mut self, id: &ResourceId) {
        self.report_writes(id);
        if let Some(active) = self.active.get_mut(id) {
            active.is_outdated = false;
            active.attempt.start_afresh();
            active.step_errors.clear();
            active.conflicts.clear();
        }
    }

    pub(super) fn report_writes(&mut self, id: &ResourceId) {
        let (Some(resource), Some(active)) = (self.resources.get(id), self.active.get_mut(id))
        else {
            return;
        };
        let changes = std::mem::take(&mut active.attempt.changes);
        if !changes.is_empty() {
            self.reports
                .push(Report::Interrupted(Box::new(resource.written(
                    id,
                    active.claim_refs.clone(),
                    active.has_claim,
                    changes,
                ))));
        }
    }

    fn settle(&mut self, mut outcome: Outcome, work: &Work) {
        let id = outcome.written.resource.clone();
        let has_claim = outcome.written.has_claim;
        let has_failed = if has_claim {
            !outcome.step_errors.is_empty()
        } else {
            self.skip_what_was_refused(&mut outcome)
        };
        let has_failed = has_failed || outcome.awaits_read;
        if outcome.step_errors.is_empty() && !self.index.is_unclaimed(&id) {
            self.idle.once_unclaimed.remove(&id);
        }
        let Some(resource) = self.resources.get_mut(&id) else {
            return;
        };
        resource.refusal = refusal(&outcome).or(resource.refusal.filter(|_| has_failed));
        if has_failed {
            outcome.failures = work.failures().saturating_add(1);
            resource.cloud_cache.distrust();
        } else {
            outcome.waited = resource
                .pending_rollout
                .as_ref()
                .map(|rollout| self.schedule.now() - rollout.since);
        }
        let owes_read = !has_failed && resource.cloud_cache.owes_read();

        let (now, jitter) = self.schedule.jitter();
        let ending = match self.options.max_retries {
            max if has_failed && max.is_none_or(|max| work.failures() < max) => {
                let at_least = outcome
                    .step_errors
                    .iter()
                    .filter_map(ReconcileError::retry_after)
                    .max()
                    .unwrap_or(Duration::ZERO);
                Ending::Failed { jitter, at_least }
            }
            None if outcome.is_unsaved && self.options.record_mode == RecordMode::Watched => {
                Ending::Unsaved { jitter }
            }
            _ => Ending::Done,
        };
        outcome.will_retry = ending != Ending::Done;
        if !has_failed && outcome.claims.len() < 2 {
            self.renderings.remove(&id);
        }
        if has_claim {
            outcome.excuse_missing_volume();
        }
        let is_finished = !outcome.will_retry && self.tasks.contains_key(&id);
        self.reports.push(Report::Settled(Box::new(outcome)));
        self.end_attempt(&id, ending, now);
        if let Some(resource) = self.resources.get_mut(&id).filter(|_| !has_failed) {
            (resource.pending_rollout, resource.edit_scope) = (None, None);
        }
        if is_finished {
            self.forget(&id);
        } else if owes_read {
            self.send(&id, Event::Resync);
        } else {
            self.leave_pass(&id);
        }
    }

    fn suspend(&mut self, id: &ResourceId) {
        self.report_writes(id);
        self.renderings.remove(id);
        self.end_attempt(id, Ending::Done, self.schedule.now());
        self.leave_pass(id);
    }

    fn forget(&mut self, id: &ResourceId) {
        self.suspend(id);
        self.resources.remove(id);
        self.tasks.remove(id);
        if let Some(holding) = &mut self.holding {
            holding.holds.forget(id);
        }
        self.reports.push(Report::Forgotten(id.clone()));
    }

    fn end_attempt(&mut self, id: &ResourceId, ending: Ending, now: Duration) {
        if let Some(window) = self.active.remove(id).and_then(|active| active.window) {
            self.backlog.leave(window);
        }
        self.leave_rollout(id);
        self.set_unplanned(id, None);
        self.send_at(id, Event::Ended(ending), now);
    }

    fn leave_pass(&mut self, id: &ResourceId) {
        if let Some(pass) = self
            .resources
            .get_mut(id)
            .and_then(|resource| resource.pass.take())
        {
            self.schedule.leave(pass);
        }
    }
}

impl ResourceEntry {
    fn cause(&self) -> Arc<Cause> {
        self.pending_rollout
            .as_ref()
            .map_or_else(|| Arc::new(Cause::Drift), |rollout| rollout.cause.clone())
    }

    pub(super) fn written(
        &self,
        id: &ResourceId,
        claim_refs: Vec<ClaimRef>,
        has_claim: bool,
        changes: Vec<Change>,
    ) -> WrittenChanges {
        let is_usage = self.pending_rollout.is_none()
            && !changes.is_empty()
            && changes.iter().all(|change| is_idle_tag(&change.key));
        WrittenChanges {
            resource: id.clone(),
            trigger: self
                .state
                .work()
                .map_or(Trigger::Recheck, |work| work.trigger),
            cause: if is_usage {
                Arc::new(Cause::Usage)
            } else {
                self.cause()
            },
            summary: self
                .pending_rollout
                .as_ref()
                .filter(|_| self.is_awaited)
                .map(|rollout| rollout.serial),
            claim_refs,
            has_claim,
            changes,
        }
    }
}

/// What the attempt showed about the resource or its tags.
fn refusal(outcome: &Outcome) -> Option<(Operation, RetryMode)> {
    outcome.step_errors.iter().find_map(|step_error| {
        let ReconcileError::Cloud(failure) = step_error else {
            return None;
        };
        let retry_mode = match failure.cause {
            FailureCause::ThisResource if !outcome.written.includes(failure.operation) => {
                RetryMode::Alone
            }
            FailureCause::ThisResource
            | FailureCause::TheseTags
            | FailureCause::LikelyTheseTags => RetryMode::Refused,
            FailureCause::Service | FailureCause::Absent => return None,
        };
        Some((failure.operation, retry_mode))
    })
}
