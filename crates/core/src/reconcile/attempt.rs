//! The next step of one attempt: read, record, add, remove, and record what was undone.
//!
//! It is always derived from present state. Nothing is queued behind a step, so nothing can go stale.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::cloud_cache::FirstSeen;
use super::{CloudCache, Gate, Operation, RecordMode, Records, StepInput};
use crate::model::{Observed, RecordWrite, Service, StringMap, is_idle_tag};
use crate::plan::{Adoption, Change, ChangeReason, Plan, PlanContext};
use crate::planner::{ClaimInput, Goal};
use crate::record::Entry;

#[derive(Debug)]
pub enum Step {
    Read {
        /// Whether a list of many resources will do.
        may_list: bool,
    },
    Write {
        operation: Operation,
        /// A removal by key has empty values.
        tags: StringMap,
        /// The other wanted tags, which are right already and may be written again.
        unchanged: StringMap,
    },
    /// All at once, since planning again after each would take the square of their number.
    Record(Vec<RecordWrite>),
    /// Keep these in memory, in place of the stored ones.
    RecordInMemory(Vec<RecordWrite>),
    /// Nothing more can be done. What is left of the plan has failed or, in a dry run, is not to be done.
    Settle(Box<Plan>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Reading {
    /// None since an input last changed.
    #[default]
    None,
    /// It has come back, and no step has gone by it yet.
    Unused,
    Used,
}

#[derive(Debug, Default)]
pub struct Reconcile {
    /// What has been changed so far.
    pub changes: Vec<Change>,
    /// The tags that have been taken for ours so far.
    pub adopted: StringMap,
    /// The changes that can be held, admitted or not. Set by each step that has a plan to go by.
    pub losses: Option<Vec<Change>>,
    /// Whether some of them were left out.
    pub is_held: bool,
    pub records: Records,
    /// Whether `untag` has found that the resource does not exist, so that only its records are left to delete.
    pub is_gone: bool,
    /// What the write under way would change.
    writing: Vec<Change>,
    /// By key, whether its change was a guarded repair when it was first planned.
    repairs: BTreeMap<String, bool>,
    /// `last_writes` and `own_entries` are as in [`PlanContext`].
    last_writes: BTreeMap<String, Option<String>>,
    own_entries: BTreeMap<String, Entry>,
    removed_values: BTreeSet<(String, String)>,
    /// Tags from a list that may lag, which have yet to be looked at.
    cached_list: Option<StringMap>,
    has_seen_cached_list: bool,
    reading: Reading,

    last_write: Option<Operation>,

    failed_calls: Vec<Operation>,
}

impl Reconcile {
    pub fn next_step(&mut self, step_input: &StepInput, cloud_cache: &mut CloudCache) -> Step {
        cloud_cache.begin_step(step_input.now);
        self.look_at_cached_list(step_input, cloud_cache);
        if self.is_gone {
            let plan = Plan::default();
            return self
                .records
                .next_step(step_input, &plan, true)
                .unwrap_or(Step::Settle(Box::new(plan)));
        }
        let read = Step::Read {
            may_list: !self.has_seen_cached_list,
        };
        let may_read = !self.has_failed(Operation::Read);
        if !step_input.plan_input.needs_observation() {
            cloud_cache.stop_observing();
        } else if may_read && cloud_cache.wants_read(step_input.trigger) {
            return read;
        }
        if self.reading == Reading::Unused {
            self.reading = Reading::Used;
        }
        let unknown = Observed::default();
        let observed = cloud_cache.observed().unwrap_or(&unknown);
        let mut context = self.context(step_input, cloud_cache);
        let plan = step_input.plan(observed, &context);
        if !may_read {
            let unread = step_input.plan(&unknown, &context);
            // Nothing is written, but holds go by the tags last seen, or one would outlive its cause.
            if cloud_cache.observed().is_some() {
                self.leave_out_held(step_input, plan, observed, &mut context);
            }
            return Step::Settle(Box::new(unread));
        }
        self.remember_first_sight(step_input.resource.service(), &plan);
        if cloud_cache.may_be_readable()
            && !self.has_read()
            && needs_fresh_read(step_input, &plan, cloud_cache)
        {
            return read;
        }
        let plan = self.leave_out_held(step_input, plan, observed, &mut context);
        if step_input.record_mode == RecordMode::DryRun {
            return Step::Settle(Box::new(plan));
        }
        let may_delete =
            step_input.plan_input.goal != Goal::Untag || (plan.changes.is_empty() && !self.is_held);
        if let Some(step) = self.records.next_step(step_input, &plan, may_delete) {
            note_unwritten(step_input, &plan, cloud_cache);
            self.adopted = self.adopted.with(&plan.adopted);
            return step;
        }
        if let Some(step) = self.write_step(step_input, &plan) {
            return step;
        }
        if self.records.failed.is_empty() {
            cloud_cache.end_adoption();
            if !self.is_held {
                cloud_cache.first_seen = FirstSeen::Settled;
            }
        }
        Step::Settle(Box::new(plan))
    }

    fn context(&self, step_input: &StepInput, cloud_cache: &CloudCache) -> PlanContext {
        let StepInput {
            handover,
            plan_input,
            ..
        } = step_input;
        let is_unsaved = self.records.is_in_memory(step_input);
        let may_have_unrecorded_tags = is_unsaved
            || plan_input
                .members
                .iter()
                .any(|member| handover.may_have_unrecorded_tags(member));
        let was_bound_unseen = |member: &ClaimInput| {
            let bound = member.storage.created.max(member.desired.claim.created);
            member.record.keys.is_empty()
                && handover.planned_until.is_some_and(|until| until < bound)
        };
        PlanContext {
            now: step_input.wall_clock,
            adoption: match step_input.gate {
                Gate::Approval { adopts: true, .. } => Adoption::Requested,
                _ if cloud_cache.awaits_adoption() && may_have_unrecorded_tags => Adoption::OldTool,
                _ => Adoption::Never,
            },
            is_untagged: match cloud_cache.first_seen {
                FirstSeen::New => true,
                FirstSeen::AtStart => plan_input.members.iter().all(was_bound_unseen),
                FirstSeen::Settled => false,
            },
            is_unsaved,
            has_set_failed: self.has_failed(Operation::Set),
            last_writes: self.last_writes.clone(),
            own_entries: self.own_entries.clone(),
            ..cloud_cache.context(step_input.now)
        }
    }

    /// Once a change is on record, the record no longer shows what made it necessary.
    fn remember_first_sight(&mut self, service: Service, plan: &Plan) {
        for change in &plan.changes {
            if change.is_precaution {
                self.last_writes.insert(
                    service.identity(&change.key).into_owned(),
                    change.from.clone(),
                );
            }
            self.repairs
                .entry(change.key.clone())
                .or_insert(change.is_guarded_repair);
        }
    }

    /// A list that may lag is believed only if it leaves nothing to do. Otherwise the resource is read by itself.
    fn look_at_cached_list(&mut self, step_input: &StepInput, cloud_cache: &mut CloudCache) {
        let Some(tags) = self.cached_list.take() else {
            return;
        };
        let observed = Observed::read(tags);
        let plan = step_input.plan(&observed, &self.context(step_input, cloud_cache));
        // Taking a key on record is harmless. Letting one go, or changing the value to give back, is not.
        let is_harmless =
            step_input
                .plan_input
                .members
                .iter()
                .zip(&plan.records)
                .all(|(member, wanted)| {
                    let Some(wanted) = wanted else { return true };
                    let is_as_before = |key| {
                        wanted.source(key).is_some()
                            && wanted.keys[key].theirs == member.record.keys[key].theirs
                    };
                    member.record.sources().all(|(key, _)| is_as_before(key))
                });
        if !(plan.changes.is_empty()
            && !plan.is_over_limit
            && is_harmless
            && cloud_cache.accept_cached_list(observed, step_input.now))
        {
            cloud_cache.distrust();
        }
    }

    pub fn cached_list(&mut self, tags: StringMap) {
        self.cached_list = Some(tags);
        self.has_seen_cached_list = true;
    }

    fn leave_out_held(
        &mut self,
        step_input: &StepInput,
        mut plan: Plan,
        observed: &Observed,
        context: &mut PlanContext,
    ) -> Plan {
        let mut losses: BTreeMap<String, Change> = BTreeMap::new();
        // Keeping one key may make the plan evict another, which then needs admitting too.
        loop {
            let held_before = context.held.len();
            for change in &plan.changes {
                let key = change.hold_key(step_input.resource.service());
                if change.loss.is_some() && losses.contains_key(&key) {
                    continue;
                }
                if !step_input.gate.admits(step_input.resource, change) {
                    context.held.insert(key.clone());
                }
                if change.loss.is_some() {
                    losses.insert(key, change.clone());
                }
            }
            if context.held.len() == held_before {
                break;
            }
            plan = step_input.plan(observed, context);
        }
        self.is_held = !context.held.is_empty();
        self.losses = Some(losses.into_values().collect());
        plan
    }

    fn write_step(&mut self, step_input: &StepInput, plan: &Plan) -> Option<Step> {
        let service = step_input.resource.service();
        // A key that could not be recorded is not written: nothing would take it back later.
        let ready = || {
            plan.changes
                .iter()
                .filter(|change| !plan.unrecorded.contains(&change.key))
        };
        let set: StringMap = ready()
            .filter_map(|change| Some((&change.key, change.to.as_ref()?)))
            .collect();
        let is_due = |change: &&Change| match &change.reason {
            ChangeReason::Renamed(new) => plan
                .change_of(service, &service.identity(&service.rewrite_key(new)))
                .is_none(),
            _ => change.to.is_none(),
        };
        let by_key = ready()
            .filter(is_due)
            .filter(|change| change.only_values.is_empty());
        let by_key: StringMap = by_key.map(|change| (&change.key, "")).collect();
        let by_value = ready()
            .filter(is_due)
            .filter_map(|change| Some((&change.key, self.next_value(change)?)));
        let mut order = [
            (Operation::Set, set),
            (Operation::Remove, by_key),
            (Operation::RemoveValues, by_value.collect()),
        ];
        // They take turns, or a key that is renamed faster than it is written would only ever be added.
        if plan.remove_first || self.last_write == Some(Operation::Set) {
            order.rotate_left(1);
        }
        let (operation, tags) = order
            .into_iter()
            .find(|(operation, tags)| !tags.is_empty() && !self.has_failed(*operation))?;

        self.writing = plan
            .changes
            .iter()
            .filter(|change| tags.contains_key(&change.key))
            .cloned()
            .collect();
        self.writing.shrink_to_fit();
        for change in &mut self.writing {
            change.is_guarded_repair = self.repairs.get(&change.key) == Some(&true);
            let identity = service.identity(&change.key);
            if let Some(entry) = plan
                .entry(&identity)
                .filter(|_| step_input.record_mode == RecordMode::Unwatched)
            {
                self.own_entries
                    .insert(identity.into_owned(), entry.clone());
            }
        }
        // Without a read, writing a key again could hide a newer value of its other writer's.
        let has_other_writer = |key: &str| {
            plan.entry(&service.identity(key))
                .is_some_and(|entry| entry.theirs.is_some())
        };
        let is_safe = |key: &str, _: &str| {
            operation == Operation::Set && (self.has_read() || !has_other_writer(key))
        };
        Some(Step::Write {
            operation,
            tags,
            unchanged: plan.unchanged.filter(is_safe),
        })
    }

    /// EC2 takes one value for each key, so a key that may have any of several is removed in as many calls.
    fn next_value<'a>(&self, removal: &'a Change) -> Option<&'a String> {
        removal.only_values.iter().find(|value| {
            !self
                .removed_values
                .contains(&(removal.key.clone(), (*value).clone()))
        })
    }

    /// An input changed, which makes whatever failed worth trying again.
    pub fn start_afresh(&mut self) {
        self.failed_calls.clear();
        self.records.failed.clear();
        self.repairs.clear();
        // A read that has only just come back stands, or inputs that change faster than that would never be planned.
        if self.reading == Reading::Used {
            self.reading = Reading::None;
        }
    }

    fn has_read(&self) -> bool {
        self.reading != Reading::None
    }

    pub fn read(
        &mut self,
        cloud_cache: &mut CloudCache,
        service: Service,
        tags: StringMap,
        now: Duration,
    ) {
        self.reading = Reading::Unused;
        self.repairs.clear();
        for change in cloud_cache.read(service, tags, now) {
            self.last_writes.insert(
                service.identity(&change.key).into_owned(),
                change.to.clone(),
            );
            self.changes.push(change);
        }
    }

    pub fn read_denied(&mut self, cloud_cache: &mut CloudCache) {
        self.reading = Reading::Unused;
        cloud_cache.read_denied();
    }

    pub fn wrote(
        &mut self,
        cloud_cache: &mut CloudCache,
        service: Service,
        operation: Operation,
        tags: &StringMap,
        now: Duration,
    ) {
        let mut tags = tags.clone();
        if operation == Operation::RemoveValues {
            self.removed_values.extend(
                tags.iter()
                    .map(|(key, value)| (key.to_owned(), value.to_owned())),
            );
            let has_more = |key: &str| {
                self.writing
                    .iter()
                    .any(|each| each.key == key && self.next_value(each).is_some())
            };
            tags = tags.filter(|key, _| !has_more(key));
        } else {
            self.removed_values
                .retain(|(key, _)| !tags.contains_key(key));
        }
        let mut changes: Vec<_> = self
            .writing
            .extract_if(.., |change| tags.contains_key(&change.key))
            .collect();
        for change in &changes {
            self.last_writes.insert(
                service.identity(&change.key).into_owned(),
                change.to.clone(),
            );
        }
        cloud_cache.wrote(service, operation, &tags, &mut changes, now);
        self.changes.extend(changes);
        self.last_write = Some(operation);
        self.records.needs_check = true;
    }

    /// A write of `tags` got no usable answer.
    pub fn may_have_written(
        &mut self,
        cloud_cache: &mut CloudCache,
        service: Service,
        tags: &StringMap,
        now: Duration,
    ) {
        let changes: Vec<_> = self
            .writing
            .iter()
            .filter(|change| tags.contains_key(&change.key))
            .cloned()
            .collect();
        for change in &changes {
            self.last_writes.remove(&*service.identity(&change.key));
        }
        self.removed_values
            .retain(|(key, _)| !tags.contains_key(key));
        cloud_cache.may_have_written(service, tags, changes, now);
    }

    /// Whether the write of `tags` is made only in case the read that shows them right was lagging.
    pub fn is_precaution(&self, tags: &StringMap) -> bool {
        let mut changes = self
            .writing
            .iter()
            .filter(|change| tags.contains_key(&change.key))
            .peekable();
        changes.peek().is_some() && changes.all(|change| change.is_precaution)
    }

    /// A precaution with these `tags` was denied. IAM may allow only some keys, so they were never written either.
    pub fn precaution_denied(&mut self, service: Service, tags: &StringMap) {
        for change in self
            .writing
            .extract_if(.., |change| tags.contains_key(&change.key))
        {
            self.last_writes
                .insert(service.identity(&change.key).into_owned(), change.to);
        }
    }

    pub fn call_failed(&mut self, operation: Operation) {
        if !self.has_failed(operation) {
            self.failed_calls.push(operation);
        }
    }

    pub fn has_failed(&self, operation: Operation) -> bool {
        self.failed_calls.contains(&operation)
    }
}

/// Notes the values that are about to be put on record for the first time. If one is never written, as when IAM denies
/// its key, there is nothing to undo.
fn note_unwritten(step_input: &StepInput, plan: &Plan, cloud_cache: &mut CloudCache) {
    let service = step_input.resource.service();
    let is_recorded = |identity: &str, value: &String| {
        let mut entries = step_input
            .plan_input
            .members
            .iter()
            .filter_map(|member| member.record.keys.get(identity));
        entries.any(|entry| entry.ours.as_ref().is_none_or(|ours| ours.contains(value)))
    };
    let values = plan
        .changes
        .iter()
        .filter_map(|change| Some((service.identity(&change.key), change.to.as_ref()?)));
    let new: StringMap = values
        .filter(|(identity, value)| !is_recorded(identity, value))
        .collect();
    cloud_cache.set_unwritten(&new, |identity| plan.entry(identity).is_some());
}

/// Whether the plan would do harm if someone else had written since the last read.
fn needs_fresh_read(step_input: &StepInput, plan: &Plan, cloud_cache: &CloudCache) -> bool {
    let trusts_read = cloud_cache.was_read_within(step_input.trusts_reads_for, step_input.now);
    let may_lose_value = |change: &Change| {
        let identity = step_input.resource.service().identity(&change.key);
        let has_other_writer = plan
            .entry(&identity)
            .is_some_and(|entry| entry.theirs.is_some());
        let sets_idle_tag = is_idle_tag(&change.key) && change.to.is_some();
        // An empty tag invites someone to fill it in.
        !trusts_read
            || has_other_writer
            || sets_idle_tag
            || change.reason != ChangeReason::Sources
            || change.from.as_deref() == Some("")
    };
    // Someone may also have made room, so no tag is given up because of an old read.
    plan.is_over_limit || plan.awaits_read || plan.changes.iter().any(may_lose_value)
}
