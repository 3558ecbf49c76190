//! One resource's way to its desired tags. The next step is always derived from present state:
//! read, record, add, remove, trim the record. Nothing is queued behind a step, so nothing can go stale.

use std::time::Duration;

use pvc_tagger_core::Pairs;
use pvc_tagger_core::desired::{HandsOff, Level};
use pvc_tagger_core::index::Index;
use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::{Member, Planner};
use pvc_tagger_core::policy::Policy;
use pvc_tagger_core::problem::{Problem, Reason};
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::record::{self, RecordError};
use pvc_tagger_core::resource::ResourceId;
use tokio::time::Instant;

use super::engine::Mode;
use super::recorder::Write;
use super::report::{ClaimOutcome, Outcome, Trigger, Trouble};
use crate::cloud::{Failure, Fault, Operation, Request};

/// For how long after a write a read may still show the state before it.
const CONSISTENCY_LAG: Duration = Duration::from_secs(300);
/// The retries after which a failure is unlikely to be a hiccup.
const LASTING_AFTER: u32 = 2;

#[derive(Default)]
pub struct Resource {
    pub observed: Option<Observed>,
    pub freshness: Freshness,
    pub attempt: Option<Box<Attempt>>,
    pub retry_at: Option<Instant>,
    /// Retries since the last change or clean attempt.
    pub retries: u32,
    pub failing: bool,
    /// The resync pass that waits for it.
    pub pass: Option<u64>,
    /// When the oldest change not yet in the cloud was seen.
    pub changed_at: Option<Instant>,
    last_write: Option<Instant>,
    /// The operation that was refused for this resource in particular.
    refused: Option<Operation>,
    /// Where tags cannot be read: keys that this process put on record and cannot have written.
    unwritten: Pairs,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Freshness {
    #[default]
    Fresh,
    /// A resync wants a read, but an edit need not wait for it.
    Due,
    /// A write failed, and what we believed may be why.
    Stale,
}

pub struct Attempt {
    pub trigger: Trigger,
    pub priority: Priority,
    /// Whether a request of its is with the dispatcher or the recorder.
    pub waiting: bool,
    /// Whether an input changed since the last step, which makes whatever failed worth trying again.
    pub changed: bool,
    pub troubles: Vec<Trouble>,
    pub conflicts: u8,
    /// Whether its records are kept in memory from here on.
    pub record_refused: bool,
    has_read: bool,
    set: Pairs,
    removed: Pairs,
    /// Problems with a record that has been replaced since.
    record_problems: Vec<Problem>,
}

impl Attempt {
    pub fn new(trigger: Trigger) -> Self {
        let (troubles, set, removed, record_problems) = Default::default();
        let priority = Priority::Background;
        Self {
            trigger,
            priority,
            waiting: false,
            changed: false,
            troubles,
            conflicts: 0,
            record_refused: false,
            has_read: false,
            set,
            removed,
            record_problems,
        }
    }

    fn has_failed(&self, operation: Operation) -> bool {
        self.troubles.iter().any(|trouble| matches!(trouble, Trouble::Cloud(failure) if failure.operation == operation))
    }
}

pub enum Step {
    Cloud(Request),
    Record(Write),
    /// Own these keys in memory.
    Remember(Write),
    Settle {
        outcome: Box<Outcome>,
        unsaved: bool,
    },
    Forget,
}

impl Resource {
    pub fn next_step(&mut self, id: &ResourceId, index: &Index, planner: &Planner, mode: Mode) -> Step {
        let members = planner.members(index, id);
        let Some(attempt) = self.attempt.as_deref_mut().filter(|_| !members.is_empty()) else { return Step::Forget };
        let keeps_failing = self.failing && self.retries >= LASTING_AFTER;
        let request = |operation, tags| {
            Step::Cloud(Request { operation, tags, alone: self.refused == Some(operation), keeps_failing })
        };

        let wants_read = match self.freshness {
            _ if !members.iter().any(Member::needs_observation) => {
                (self.observed, self.freshness) = (None, Freshness::Fresh);
                false
            }
            Freshness::Fresh => self.observed.is_none(),
            Freshness::Due => self.observed.is_none() || !attempt.priority.is_urgent(),
            Freshness::Stale => true,
        };
        let read_failed = attempt.has_failed(Operation::Read);
        if wants_read && !read_failed {
            return request(Operation::Read, Pairs::default());
        }
        let unknown = Observed::default();
        let observed = self.observed.as_ref().unwrap_or(&unknown);
        let plan = Plan::new(id, &members, observed, planner.settings());
        // Someone may have made room since, so no tag is given up on the word of an old read.
        if plan.is_cramped && observed.is_complete() && !attempt.has_read && !read_failed {
            return request(Operation::Read, Pairs::default());
        }

        if mode == Mode::DryRun && !read_failed {
            (attempt.set, attempt.removed) = (plan.set.clone(), plan.remove.clone());
        } else if !read_failed {
            if let Some(step) = record_step(id, index, &members, &plan, attempt, mode) {
                if !observed.is_complete() {
                    let is_owned = |key| members.iter().any(|member| member.owned.contains_key(key));
                    let new = plan.set.keys().filter(|key| !is_owned(*key));
                    self.unwritten = self.unwritten.keys().chain(new).map(|key| (key, "")).collect();
                }
                return step;
            }
            // A key that could not be recorded is not written: nothing would remove it later.
            let set = (Operation::Set, plan.set.filter(|key, _| !plan.unrecorded.contains(key)));
            let remove = (Operation::Remove, plan.remove.keys().map(|key| (key, "")).collect());
            let order = if plan.remove_first { [remove, set] } else { [set, remove] };
            if let Some((operation, tags)) =
                order.into_iter().find(|(operation, tags)| !tags.is_empty() && !attempt.has_failed(*operation))
            {
                return request(operation, tags);
            }
        }

        let mut claims: Vec<_> =
            members.iter().enumerate().map(|(at, member)| claim_outcome(id, member, &plan, at, observed)).collect();
        for claim in &mut claims {
            // What the cloud holds is unknown after a failed read, so nothing is said to be missing from it.
            claim.problems.retain(|problem| !read_failed || problem.reason != Reason::RequiredTagMissing);
            claim
                .problems
                .extend(attempt.record_problems.iter().filter(|problem| problem.object == claim.claim).cloned());
        }
        // Foreign tags that cannot be counted may fill the resource. The next attempt then knows to evict.
        let enforces = members.iter().flat_map(|member| &member.desired.policies).any(|p| !p.enforced.is_empty());
        let is_full = attempt.troubles.iter().any(Trouble::is_lack_of_room);
        self.observed.iter_mut().for_each(|observed| observed.set_full(enforces && is_full));
        let outcome = Outcome {
            resource: id.clone(),
            trigger: attempt.trigger,
            claims,
            set: std::mem::take(&mut attempt.set),
            removed: std::mem::take(&mut attempt.removed),
            troubles: std::mem::take(&mut attempt.troubles),
            failures: 0,
            will_retry: false,
            waited: None,
            blind: self.observed.as_ref().is_some_and(|observed| !observed.is_complete()),
        };
        let unsaved = mode == Mode::Record && members.iter().any(|member| index.is_unsaved(&member.holder.id));
        Step::Settle { outcome: Box::new(outcome), unsaved }
    }

    pub fn on_read(&mut self, id: &ResourceId, tags: Pairs) {
        let earlier =
            self.observed.as_ref().filter(|_| self.last_write.is_some_and(|at| at.elapsed() < CONSISTENCY_LAG));
        self.observed = Some(match earlier {
            Some(earlier) => Observed::read_soon_after(tags, earlier, id.service()),
            None => Observed::read(tags),
        });
        self.attempt.iter_mut().for_each(|attempt| attempt.has_read = true);
        self.freshness = Freshness::Fresh;
    }

    pub fn on_read_denied(&mut self) {
        self.observed = Some(self.observed.take().unwrap_or_default().unreadable());
        self.freshness = Freshness::Fresh;
    }

    pub fn on_written(&mut self, id: &ResourceId, operation: Operation, tags: &Pairs) {
        self.may_have_written(tags);
        let (Some(observed), Some(attempt)) = (&mut self.observed, &mut self.attempt) else { return };
        let done = if operation == Operation::Set {
            observed.set(id.service(), tags);
            &mut attempt.set
        } else {
            observed.removed(id.service(), tags);
            &mut attempt.removed
        };
        *done = done.iter().chain(tags.iter()).collect();
    }

    /// A write of `tags` got no usable answer.
    pub fn on_doubt(&mut self, id: &ResourceId, tags: &Pairs) {
        self.may_have_written(tags);
        self.observed.iter_mut().for_each(|observed| observed.unsure_of(id.service(), tags));
    }

    fn may_have_written(&mut self, tags: &Pairs) {
        self.last_write = Some(Instant::now());
        self.unwritten = self.unwritten.filter(|key, _| !tags.contains_key(key));
    }

    pub fn on_failure(&mut self, id: &ResourceId, failure: Failure) {
        match (failure.operation, failure.error.fault, &mut self.observed) {
            (Operation::Set | Operation::Remove, Fault::Unavailable, _) => self.on_doubt(id, &failure.tags),
            // Where IAM allows only some keys, a mistyped one can be neither written nor removed.
            (Operation::Remove, Fault::Denied, Some(observed))
                if !observed.is_complete() && failure.tags.keys().all(|key| self.unwritten.contains_key(key)) =>
            {
                observed.removed(id.service(), &failure.tags);
                return self.unwritten = self.unwritten.filter(|key, _| !failure.tags.contains_key(key));
            }
            _ => {}
        }
        if failure.isolated {
            self.refused = Some(failure.operation);
        }
        self.attempt.iter_mut().for_each(|attempt| attempt.troubles.push(Trouble::Cloud(failure.clone())));
    }

    /// Ends the attempt, and fills in what `outcome` says about the ones before it.
    pub fn settle(&mut self, outcome: &mut Outcome) {
        self.attempt = None;
        let was_failing = std::mem::replace(&mut self.failing, !outcome.troubles.is_empty());
        if was_failing != self.failing {
            self.retries = 0;
        }
        if self.failing {
            outcome.failures = self.retries.saturating_add(1);
            if self.observed.as_ref().is_some_and(Observed::is_complete) {
                self.freshness = Freshness::Stale;
            }
        } else {
            self.refused = None;
            outcome.waited = self.changed_at.take().map(|at| at.elapsed());
        }
    }
}

/// The first record that is not as the plan needs it.
fn record_step(
    id: &ResourceId,
    index: &Index,
    members: &[Member],
    plan: &Plan,
    attempt: &mut Attempt,
    mode: Mode,
) -> Option<Step> {
    let in_memory = mode == Mode::Remember || attempt.record_refused;
    for ((member, wanted), problems) in members.iter().zip(&plan.records).zip(&plan.problems) {
        let holder = &member.holder.id;
        let has_failed =
            attempt.troubles.iter().any(|trouble| matches!(trouble, Trouble::Record(failed, _) if failed == holder));
        let Some(wanted) = wanted.as_ref().filter(|_| !has_failed) else { continue };
        let is_damaged = matches!(member.record_error, Some(RecordError::Damaged(_)));
        if is_damaged && attempt.record_problems.is_empty() {
            attempt
                .record_problems
                .extend(problems.iter().filter(|problem| problem.reason == Reason::OwnershipRecord).cloned());
        }
        if is_damaged || *wanted != member.owned || (!in_memory && index.is_unsaved(holder)) {
            let text = record::encode(wanted, id).map(Box::from);
            let write = Write { holder: holder.clone(), version: member.holder.record.version.clone(), text };
            return Some(if in_memory { Step::Remember(write) } else { Step::Record(write) });
        }
    }
    None
}

fn claim_outcome(id: &ResourceId, member: &Member, plan: &Plan, at: usize, observed: &Observed) -> ClaimOutcome {
    let (desired, service) = (&member.desired, id.service());
    let in_place = |key: &String| {
        let tag = desired.tags.get(&*service.identity(&service.rewrite_key(key)));
        let wanted = tag.filter(|tag| tag.written.origin.level == Level::Enforced).and_then(|tag| tag.value.as_deref());
        wanted.is_some() && wanted == service.lookup(observed.tags(), key)
    };
    let has_value = |key: &String| service.lookup(observed.tags(), key).is_some_and(|value| !value.is_empty());
    let complies = |policy: &Policy| policy.enforced.keys().all(in_place) && policy.required.iter().all(has_value);
    ClaimOutcome {
        claim: desired.claim.id.clone(),
        storage_class: desired.claim.storage_class.clone(),
        ignored: matches!(desired.hands_off, Some(HandsOff::IgnoredBy(_))),
        restricted_keys: desired.restricted,
        problems: plan.problems[at].clone(),
        policies: desired.policies.iter().map(|policy| (policy.id.uid.clone(), complies(policy))).collect(),
    }
}
