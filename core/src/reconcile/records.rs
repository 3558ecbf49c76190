//! Which records an attempt must write before it goes on, and whether they can be obeyed.

use super::knowledge::RecordTrust;
use super::{Keeping, Knowledge, Situation, Step};
use crate::objects::HolderId;
use crate::plan::Plan;
use crate::planner::Member;
use crate::problem::{Problem, Reason};
use crate::record::{Borrowed, Record, RecordError};

#[derive(Clone, Debug)]
pub struct RecordWrite {
    pub holder: HolderId,
    pub version: Box<str>,
    pub text: Option<Box<str>>,
    pub kind: WriteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    Update,
    /// Of a record that was refused before, and has been kept in memory since.
    Retry,
    /// Only asks whether the write would be accepted.
    Trial,
}

/// How one attempt's record writes have gone.
#[derive(Debug, Default)]
pub struct Records {
    /// Problems with a record that has been replaced since.
    pub problems: Vec<Problem>,
    /// Sorted.
    pub(super) failed: Vec<HolderId>,
    is_refused: bool,
    /// Whether tags were written since the records were last seen.
    pub(super) owes_check: bool,
}

impl Records {
    pub fn accepted(&mut self, knowledge: &mut Knowledge) {
        knowledge.record = RecordTrust::Current;
    }

    /// From here on, the attempt keeps its records in memory.
    pub fn refused(&mut self) {
        self.is_refused = true;
    }

    pub fn failed(&mut self, holder: HolderId) {
        if let Err(position) = self.failed.binary_search(&holder) {
            self.failed.insert(position, holder);
        }
    }

    pub(super) fn next_step(&mut self, situation: &Situation, plan: &Plan, knowledge: &mut Knowledge) -> Option<Step> {
        self.prove(situation, plan, knowledge).or_else(|| self.trim_failed(situation, plan)).or_else(|| {
            let writes = self.updates(situation, plan);
            if writes.is_empty() {
                return None;
            }
            if knowledge.is_blind() {
                let members = &situation.stakes.members;
                knowledge.add_unwritten(
                    &plan.set.filter(|key, _| !members.iter().any(|member| member.owned.contains_key(key))),
                );
            }
            Some(if self.is_in_memory(situation) { Step::Remember(writes) } else { Step::Record(writes) })
        })
    }

    /// A key is removed on the word of an earlier process's record only if that record can then be trimmed.
    /// Otherwise the key would be removed at every start, whoever has set it since.
    fn prove(&self, situation: &Situation, plan: &Plan, knowledge: &mut Knowledge) -> Option<Step> {
        let is_current = |member: &Member| {
            situation.index.is_unsaved(&member.holder.id)
                || member.owned.keys().all(|key| member.desired.tags.contains_key(key))
        };
        if situation.stakes.members.iter().all(is_current) {
            knowledge.record = RecordTrust::Current;
        }
        if knowledge.record == RecordTrust::Current || plan.remove.is_empty() {
            return None;
        }
        let service = situation.resource.service();
        let is_kept = |_, identity: &str| !plan.remove.keys().any(|key| service.identity(key) == identity);
        let mut trimmed = trimmed(situation, WriteKind::Trial, is_kept);
        if self.is_in_memory(situation) {
            knowledge.record = RecordTrust::Current;
            return Some(Step::Remember(trimmed));
        }
        trimmed.retain(|write| !self.has_failed(&write.holder));
        (!trimmed.is_empty()).then_some(Step::Record(trimmed))
    }

    /// A key that is gone is foreign again, whether or not the stored record could be told so.
    fn trim_failed(&self, situation: &Situation, plan: &Plan) -> Option<Step> {
        if self.failed.is_empty() {
            return None;
        }
        let mut trimmed = trimmed_to_plan(situation, plan);
        trimmed.retain(|write| self.has_failed(&write.holder));
        (!trimmed.is_empty()).then_some(Step::Remember(trimmed))
    }

    /// The trims that are worth sending. None adds a key, since no tag will be written after them.
    pub(super) fn last_trims(&self, situation: &Situation, plan: &Plan) -> Vec<RecordWrite> {
        let mut trimmed = trimmed_to_plan(situation, plan);
        trimmed.retain(|write| !self.is_in_memory(situation) && !self.has_failed(&write.holder));
        trimmed
    }

    /// The records that are not as the plan needs them.
    fn updates(&mut self, situation: &Situation, plan: &Plan) -> Vec<RecordWrite> {
        let checks_all = std::mem::take(&mut self.owes_check) && situation.keeping == Keeping::Unwatched;
        let mut writes = Vec::new();
        for (position, (member, borrowed)) in members(situation).enumerate() {
            let Some(keys) = plan.records[position].as_ref().filter(|_| !self.has_failed(&member.holder.id)) else {
                continue;
            };
            let is_damaged = matches!(member.record_error, Some(RecordError::Damaged(_)));
            if is_damaged && !self.problems.iter().any(|problem| problem.object == member.desired.claim.id) {
                let problems = plan.problems[position].iter();
                self.problems.extend(problems.filter(|problem| problem.reason == Reason::OwnershipRecord).cloned());
            }
            let wanted = Record::new(keys.clone(), &plan.borrowed).placed(&plan.placements);
            let differs = is_damaged
                || wanted.keys != member.owned
                || wanted.borrowed != *borrowed
                || wanted.placements != situation.stakes.placements[position];
            let is_unsaved = situation.index.is_unsaved(&member.holder.id);
            if differs || (!self.is_in_memory(situation) && (is_unsaved || checks_all)) {
                let kind = if is_unsaved { WriteKind::Retry } else { WriteKind::Update };
                writes.push(write(situation, member, &wanted, kind));
            }
        }
        writes
    }

    fn is_in_memory(&self, situation: &Situation) -> bool {
        situation.keeping == Keeping::InMemory || self.is_refused
    }

    fn has_failed(&self, holder: &HolderId) -> bool {
        self.failed.binary_search(holder).is_ok()
    }
}

fn members<'a>(situation: &Situation<'a>) -> impl Iterator<Item = (&'a Member<'a>, &'a Borrowed)> {
    situation.stakes.members.iter().zip(&situation.stakes.borrowed)
}

fn trimmed_to_plan(situation: &Situation, plan: &Plan) -> Vec<RecordWrite> {
    let is_kept =
        |member: usize, key: &str| plan.records[member].as_ref().is_none_or(|wanted| wanted.contains_key(key));
    trimmed(situation, WriteKind::Update, is_kept)
}

/// The records that name a key which is not to be kept, as they would be without it.
fn trimmed(situation: &Situation, kind: WriteKind, is_kept: impl Fn(usize, &str) -> bool) -> Vec<RecordWrite> {
    let mut writes = Vec::new();
    for (position, (member, borrowed)) in members(situation).enumerate() {
        let mut keys = member.owned.clone();
        keys.retain(|key, _| is_kept(position, key));
        if keys != member.owned {
            let record = Record::new(keys, borrowed).placed(&situation.stakes.placements[position]);
            writes.push(write(situation, member, &record, kind));
        }
    }
    writes
}

fn write(situation: &Situation, member: &Member, record: &Record, kind: WriteKind) -> RecordWrite {
    // Volumes of one GCP disk may spell it differently, and each record keeps its own volume's spelling.
    let as_spelled = member.holder.target.as_ref().and_then(|target| target.as_ref().ok());
    RecordWrite {
        holder: member.holder.id.clone(),
        version: member.holder.record.version.clone(),
        text: record.encode(as_spelled.unwrap_or(situation.resource)).map(Box::from),
        kind,
    }
}
