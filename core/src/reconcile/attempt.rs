//! The next step of one attempt: read, record, add, remove, trim the record.
//!
//! It is always derived from present state. Nothing is queued behind a step, so nothing can go stale.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::knowledge::{RecordTrust, Sight};
use super::{Knowledge, Operation, RecordWrite, Records, Trigger};
use crate::Pairs;
use crate::hold::Holds;
use crate::index::Index;
use crate::lifecycle::is_mark;
use crate::observed::Observed;
use crate::plan::{Caveats, Change, Ground, Plan, Risk};
use crate::planner::{Member, Stakes};
use crate::record::{Loan, Owned, Placement};
use crate::resource::{ResourceId, Service};
use crate::settings::Settings;

/// Where ownership is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeping {
    /// On the holders, which are watched.
    Watched,
    /// On the holders, which are not watched. A controller may trim a record meanwhile, so each write of tags is
    /// followed by a look at the record.
    Unwatched,
    InMemory,
    /// Nothing is written at all.
    DryRun,
}

/// Everything that decides the next step, but for what earlier steps found.
pub struct Situation<'a> {
    pub resource: &'a ResourceId,
    pub index: &'a Index,
    pub stakes: &'a Stakes<'a>,
    pub settings: &'a Settings,
    pub holds: Option<&'a Holds>,
    pub keeping: Keeping,
    pub trigger: Trigger,
    /// How old a read may be for a key that it lacked to be taken as still absent.
    pub trusts_reads_for: Duration,
    pub now: Duration,
}

#[derive(Debug)]
pub enum Step {
    Read {
        /// Whether a list of many resources will do.
        may_list: bool,
    },
    Write {
        operation: Operation,
        /// A removal has keys with empty values.
        tags: Pairs,
        /// The other wanted tags, which are right already and may be written again.
        unchanged: Pairs,
    },
    /// All at once, since planning again after each would take the square of their number.
    Record(Vec<RecordWrite>),
    /// Keep these in memory, in place of the stored ones.
    Remember(Vec<RecordWrite>),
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
pub struct Attempt {
    /// What has been changed so far.
    pub changes: Vec<Change>,
    /// The changes that a hold has a say in, admitted or not. Set by each step that has a plan to go by.
    pub risks: Option<Vec<Change>>,
    /// Whether some of them were left out.
    pub is_held: bool,
    pub records: Records,
    /// What the write under way would change.
    writing: Vec<Change>,
    /// Changes found harmless. Once the record has their new source, it no longer shows that the old was the claim.
    harmless: Vec<Change>,
    filled_in: BTreeSet<String>,
    written: BTreeMap<String, Option<Loan>>,
    /// Tags from a list that may lag, which have yet to be looked at.
    glimpse: Option<Pairs>,
    has_glimpsed: bool,
    reading: Reading,
    /// Whether a read has worked, and no write has gone unanswered since.
    is_read_latest: bool,
    last_write: Option<Operation>,
    /// Whether a read has shown that a write without an answer, perhaps of an earlier attempt, was made.
    has_confirmed_write: bool,
    failed_calls: Vec<Operation>,
}

impl Attempt {
    pub fn next_step(&mut self, situation: &Situation, knowledge: &mut Knowledge) -> Step {
        self.look_at_glimpse(situation, knowledge);
        let read = Step::Read { may_list: !self.has_glimpsed };
        let may_read = !self.has_failed(Operation::Read);
        if situation.stakes.marks.is_none() && !situation.stakes.members.iter().any(Member::needs_observation) {
            knowledge.stop_observing();
        } else if may_read && knowledge.wants_read(situation.trigger) {
            return read;
        }
        if self.reading == Reading::Unused {
            self.reading = Reading::Used;
        }
        let unknown = Observed::default();
        let observed = knowledge.observed().unwrap_or(&unknown);
        let mut caveats = self.caveats(knowledge);
        let plan = situation.plan(observed, &caveats);
        if !may_read {
            let unread = situation.plan(&unknown, &caveats);
            // Nothing is written, but holds go by the tags last seen, or one would outlive its cause.
            if knowledge.observed().is_some() {
                self.leave_out_held(situation, plan, observed, &mut caveats);
            }
            return Step::Settle(Box::new(unread));
        }
        if knowledge.may_be_readable() && !self.has_read() && needs_fresh_read(situation, &plan, knowledge) {
            return read;
        }
        let plan = self.leave_out_held(situation, plan, observed, &mut caveats);
        if situation.keeping == Keeping::DryRun {
            return Step::Settle(Box::new(plan));
        }
        if let Some(step) =
            self.records.next_step(situation, &plan, knowledge).or_else(|| self.write_step(situation, &plan, knowledge))
        {
            return step;
        }
        if self.records.failed.is_empty() && !self.is_held {
            knowledge.sight = Sight::Settled;
        }
        Step::Settle(Box::new(plan))
    }

    pub fn has_written(&self) -> bool {
        self.last_write.is_some() || self.has_confirmed_write
    }

    /// For an attempt that is cut short: the records that still name a key which it has removed or given back, as they
    /// should be. Left as they are, they would have the next leader take that key from whoever sets it meanwhile.
    pub fn last_trims(&self, situation: &Situation, knowledge: &Knowledge) -> Vec<RecordWrite> {
        let Some(observed) = knowledge.observed().filter(|_| !knowledge.is_stale()) else { return Vec::new() };
        self.records.last_trims(situation, &situation.plan(observed, &self.caveats(knowledge)))
    }

    fn caveats(&self, knowledge: &Knowledge) -> Caveats {
        Caveats {
            filled_in: self.filled_in.clone(),
            written: self.written.clone(),
            is_read_latest: self.is_read_latest,
            ..knowledge.caveats()
        }
    }

    /// A list that may lag is believed only if it leaves nothing to do. Otherwise the resource is read by itself.
    fn look_at_glimpse(&mut self, situation: &Situation, knowledge: &mut Knowledge) {
        let Some(tags) = self.glimpse.take() else { return };
        let observed = Observed::read(tags);
        let plan = situation.plan(&observed, &knowledge.caveats());
        let Stakes { members, borrowed, .. } = situation.stakes;
        // Adopting keys is harmless. Letting one go, or noting a value to give back, is not.
        let keeps_keys = |(member, wanted): (&Member, &Option<Owned>)| {
            wanted.as_ref().is_none_or(|wanted| member.owned.keys().all(|key| wanted.contains_key(key)))
        };
        let keeps_loans =
            plan.borrowed == borrowed.iter().flatten().map(|(key, loan)| (key.clone(), loan.clone())).collect();
        let looks_right = !plan.changes_tags()
            && !plan.is_cramped
            && keeps_loans
            && members.iter().zip(&plan.records).all(keeps_keys);
        if !(looks_right && knowledge.accept_glimpse(observed, situation.now)) {
            knowledge.distrust();
        }
    }

    pub fn glimpse(&mut self, tags: Pairs) {
        self.glimpse = Some(tags);
        self.has_glimpsed = true;
    }

    fn leave_out_held(
        &mut self,
        situation: &Situation,
        mut plan: Plan,
        observed: &Observed,
        caveats: &mut Caveats,
    ) -> Plan {
        let Some(holds) = situation.holds else { return plan };
        let is_alike = |a: &Change, b: &Change| (&a.key, &a.to) == (&b.key, &b.to);
        let mut risks: Vec<Change> = Vec::new();
        // Keeping one key may make the plan evict another, which then needs admitting too.
        loop {
            let held_before = caveats.held.len();
            for change in &plan.changes {
                if self.harmless.iter().chain(&risks).any(|known| is_alike(known, change)) {
                    continue;
                }
                if change.risk != Risk::None {
                    risks.push(change.clone());
                } else if change.from.is_some() {
                    self.harmless.push(change.clone());
                }
                if !holds.admits(situation.resource, change) {
                    caveats.held.insert(situation.resource.service().identity(&change.key).into_owned());
                }
            }
            if caveats.held.len() == held_before {
                break;
            }
            plan = situation.plan(observed, caveats);
        }
        self.is_held = !caveats.held.is_empty();
        self.risks = Some(risks);
        plan
    }

    fn write_step(&mut self, situation: &Situation, plan: &Plan, knowledge: &Knowledge) -> Option<Step> {
        // A key that could not be recorded is not written: nothing would take it back later.
        let set = (Operation::Set, plan.set.filter(|key, _| !plan.unrecorded.contains(key)));
        let may_remove = |change: &&Change| match &change.ground {
            _ if is_mark(&change.key) => true,
            Ground::Sources | Ground::Yielding => knowledge.record == RecordTrust::Current,
            Ground::Retired => true,
            Ground::Renamed(successor) => situation.resource.service().lookup(&plan.set, successor).is_none(),
        };
        let removals = plan.changes.iter().filter(|change| change.to.is_none()).filter(may_remove);
        let remove = (Operation::Remove, removals.map(|change| (&change.key, "")).collect());
        // The two take turns, or a key that is renamed faster than it is written would only ever be added.
        let removes_first = plan.remove_first || self.last_write == Some(Operation::Set);
        let order = if removes_first { [remove, set] } else { [set, remove] };
        let (operation, tags) =
            order.into_iter().find(|(operation, tags)| !tags.is_empty() && !self.has_failed(*operation))?;
        self.writing = plan.changes.iter().filter(|change| tags.contains_key(&change.key)).cloned().collect();
        self.writing.shrink_to_fit();
        if situation.keeping == Keeping::Unwatched {
            for identity in tags.keys().map(|key| situation.resource.service().identity(key)) {
                self.written.insert(identity.to_string(), plan.borrowed.get(&*identity).cloned());
            }
        }
        // Writing a borrowed key or a fallback again could hide a newer value of another writer's.
        let is_shared =
            |key: &str| plan.borrowed.contains_key(key) || plan.placements.get(key).is_some_and(Placement::is_fallback);
        let is_safe = |key: &str, _: &str| operation == Operation::Set && (self.has_read() || !is_shared(key));
        Some(Step::Write { operation, tags, unchanged: plan.unchanged.filter(is_safe) })
    }

    /// An input changed, which makes whatever failed worth trying again.
    pub fn start_afresh(&mut self) {
        self.failed_calls.clear();
        self.records.failed.clear();
        // A read that has only just come back stands, or inputs that change faster than that would never be planned.
        if self.reading == Reading::Used {
            self.reading = Reading::None;
        }
    }

    fn has_read(&self) -> bool {
        self.reading != Reading::None
    }

    pub fn read(&mut self, knowledge: &mut Knowledge, service: Service, tags: Pairs, now: Duration) {
        self.reading = Reading::Unused;
        self.filled_in.extend(knowledge.filled_in(service, &tags));
        self.is_read_latest = true;
        let confirmed = knowledge.read(service, tags, now);
        self.has_confirmed_write |= !confirmed.is_empty();
        self.add_changes(confirmed, knowledge);
    }

    pub fn read_denied(&mut self, knowledge: &mut Knowledge) {
        self.reading = Reading::Unused;
        knowledge.read_denied();
    }

    pub fn wrote(
        &mut self,
        knowledge: &mut Knowledge,
        service: Service,
        operation: Operation,
        tags: &Pairs,
        now: Duration,
    ) {
        let mut changes: Vec<_> = self.writing.extract_if(.., |change| tags.contains_key(&change.key)).collect();
        knowledge.wrote(service, operation, tags, &mut changes, now);
        self.add_changes(changes, knowledge);
        self.last_write = Some(operation);
        self.records.owes_check = true;
    }

    /// A write of `tags` got no usable answer.
    pub fn may_have_written(&mut self, knowledge: &mut Knowledge, service: Service, tags: &Pairs, now: Duration) {
        let changes = self.writing.iter().filter(|change| tags.contains_key(&change.key)).cloned().collect();
        knowledge.may_have_written(service, tags, changes, now);
        self.is_read_latest = false;
    }

    fn add_changes(&mut self, mut changes: Vec<Change>, knowledge: &Knowledge) {
        // Where tags can be read, removing a key that no read shows is only a precaution.
        changes.retain(|change| change.from.is_some() || change.to.is_some() || knowledge.is_blind());
        self.changes.extend(changes);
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

impl Situation<'_> {
    fn plan(&self, observed: &Observed, caveats: &Caveats) -> Plan {
        Plan::of(self.resource, self.stakes, observed, self.settings, caveats)
    }
}

/// Whether the plan would do harm if someone else had written since the last read.
fn needs_fresh_read(situation: &Situation, plan: &Plan, knowledge: &Knowledge) -> bool {
    let borrowed = &situation.stakes.borrowed;
    let trusts_read = knowledge.was_read_within(situation.trusts_reads_for, situation.now);
    let may_lose_value = |change: &Change| {
        let identity = situation.resource.service().identity(&change.key);
        let is_borrowed =
            plan.borrowed.contains_key(&*identity) || borrowed.iter().any(|loans| loans.contains_key(&*identity));
        let sets_mark = is_mark(&change.key) && change.to.is_some();
        // An empty tag invites someone to fill it in.
        !trusts_read
            || is_borrowed
            || sets_mark
            || change.ground != Ground::Sources
            || change.from.as_deref() == Some("")
    };
    // Someone may also have made room, so no tag is given up on the word of an old read.
    plan.is_cramped || plan.changes.iter().any(may_lose_value)
}
