//! Which records an attempt must write before it goes on.

use super::{Keeping, Situation, Step};
use crate::model::{Holder, HolderId, Problem, Reason, RecordWrite};
use crate::plan::Plan;
use crate::record::{Record, RecordError};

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
    /// From here on, the attempt keeps its records in memory.
    pub fn refused(&mut self) {
        self.is_refused = true;
    }

    pub fn failed(&mut self, holder: HolderId) {
        if let Err(position) = self.failed.binary_search(&holder) {
            self.failed.insert(position, holder);
        }
    }

    /// `may_delete` says whether the records that are ending have served their purpose.
    pub(super) fn next_step(&mut self, situation: &Situation, plan: &Plan, may_delete: bool) -> Option<Step> {
        let undone = self.undone_despite_failure(situation, plan);
        if !undone.is_empty() {
            return Some(Step::Remember(undone));
        }
        let mut writes = self.updates(situation, plan);
        // A released volume's record goes only once the members' records have what it says.
        if may_delete && writes.is_empty() && self.failed.is_empty() {
            let released = situation.stakes.ending.iter().map(|(holder, _)| *holder);
            let left =
                released.filter(|holder| situation.index.record(holder).is_some() || !self.is_in_memory(situation));
            writes.extend(left.map(|holder| write(situation, holder, None)));
        }
        (!writes.is_empty())
            .then(|| if self.is_in_memory(situation) { Step::Remember(writes) } else { Step::Record(writes) })
    }

    /// The records that could not be written, with the keys that have been undone noted as such. Otherwise each retry
    /// would undo them again.
    fn undone_despite_failure(&self, situation: &Situation, plan: &Plan) -> Vec<RecordWrite> {
        let mut writes = Vec::new();
        for (member, wanted) in situation.stakes.members.iter().zip(&plan.records) {
            let Some(wanted) = wanted.as_ref().filter(|_| self.has_failed(&member.holder.id)) else { continue };
            let mut record = member.record.clone();
            for (key, entry) in wanted.keys.iter().filter(|(_, entry)| entry.undone_at.is_some()) {
                if let Some(recorded) = record.keys.get_mut(key) {
                    recorded.clone_from(entry);
                }
            }
            if record != member.record {
                writes.push(write(situation, member.holder, Some(&record)));
            }
        }
        writes
    }

    /// The records that are not as the plan needs them.
    fn updates(&mut self, situation: &Situation, plan: &Plan) -> Vec<RecordWrite> {
        let checks_all = std::mem::take(&mut self.owes_check) && situation.keeping == Keeping::Unwatched;
        let mut writes = Vec::new();
        for ((member, wanted), problems) in situation.stakes.members.iter().zip(&plan.records).zip(&plan.problems) {
            let Some(wanted) = wanted.as_ref().filter(|_| !self.has_failed(&member.holder.id)) else { continue };
            let is_damaged = matches!(member.record_error, Some(RecordError::Damaged(_)));
            if is_damaged && !self.problems.iter().any(|problem| problem.object == member.desired.claim.id) {
                self.problems.extend(problems.iter().filter(|each| each.reason == Reason::OwnershipRecord).cloned());
            }
            // A copied record is evidence for adoption, and stays until there is something to put in its place.
            if wanted.keys.is_empty() && !member.copied.keys.is_empty() {
                continue;
            }
            let write = write(situation, member.holder, Some(wanted));
            let differs = write.text.as_deref() != situation.index.record(member.holder);
            if differs || (!self.is_in_memory(situation) && (write.is_retry || checks_all)) {
                writes.push(write);
            }
        }
        writes
    }

    pub(super) fn is_in_memory(&self, situation: &Situation) -> bool {
        situation.keeping == Keeping::InMemory || self.is_refused
    }

    fn has_failed(&self, holder: &HolderId) -> bool {
        self.failed.binary_search(holder).is_ok()
    }
}

fn write(situation: &Situation, holder: &Holder, record: Option<&Record>) -> RecordWrite {
    RecordWrite {
        holder: holder.id.clone(),
        version: holder.record.version.clone(),
        text: record.and_then(|record| record.encode(situation.resource)).map(Box::from),
        is_retry: situation.index.is_unsaved(&holder.id),
    }
}
