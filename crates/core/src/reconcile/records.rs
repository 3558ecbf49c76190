//! Which records an attempt must write before it goes on.

use super::{RecordMode, Step, StepInput};
use crate::model::{Problem, Reason, RecordWrite, StorageId, StorageObject};
use crate::plan::Plan;
use crate::record::{Record, RecordError};

/// How one attempt's record writes have gone.
#[derive(Debug, Default)]
pub struct Records {
    /// Problems with a record that has been replaced since.
    pub problems: Vec<Problem>,
    /// Sorted.
    pub(super) failed: Vec<StorageId>,
    is_refused: bool,
    /// Whether tags were written since the records were last seen.
    pub(super) needs_check: bool,
}

impl Records {
    /// From here on, the attempt keeps its records in memory.
    pub fn refused(&mut self) {
        self.is_refused = true;
    }

    pub fn failed(&mut self, storage: StorageId) {
        if let Err(position) = self.failed.binary_search(&storage) {
            self.failed.insert(position, storage);
        }
    }

    /// `may_delete` says whether the records that are ending have served their purpose.
    pub(super) fn next_step(
        &mut self,
        step_input: &StepInput,
        plan: &Plan,
        may_delete: bool,
    ) -> Option<Step> {
        let undone = self.undone_despite_failure(step_input, plan);
        if !undone.is_empty() {
            return Some(Step::RecordInMemory(undone));
        }
        let mut writes = self.updates(step_input, plan);
        // A released volume's record goes only once the members' records have what it says.
        if may_delete && writes.is_empty() && self.failed.is_empty() {
            let released = step_input
                .plan_input
                .ending
                .iter()
                .map(|(storage, _)| *storage);
            let left = released.filter(|storage| {
                step_input.index.record(storage).is_some() || !self.is_in_memory(step_input)
            });
            writes.extend(left.map(|storage| write(step_input, storage, None)));
        }
        (!writes.is_empty()).then(|| {
            if self.is_in_memory(step_input) {
                Step::RecordInMemory(writes)
            } else {
                Step::Record(writes)
            }
        })
    }

    /// The records that could not be written, with the keys that have been undone noted as such. Otherwise each retry
    /// would undo them again.
    fn undone_despite_failure(&self, step_input: &StepInput, plan: &Plan) -> Vec<RecordWrite> {
        let mut writes = Vec::new();
        for (member, wanted) in step_input.plan_input.members.iter().zip(&plan.records) {
            let Some(wanted) = wanted
                .as_ref()
                .filter(|_| self.has_failed(&member.storage.id))
            else {
                continue;
            };
            let mut record = member.record.clone();
            for (key, entry) in wanted
                .keys
                .iter()
                .filter(|(_, entry)| entry.undone_at.is_some())
            {
                if let Some(recorded) = record.keys.get_mut(key) {
                    recorded.clone_from(entry);
                }
            }
            if record != member.record {
                writes.push(write(step_input, member.storage, Some(&record)));
            }
        }
        writes
    }

    /// The records that are not as the plan needs them.
    fn updates(&mut self, step_input: &StepInput, plan: &Plan) -> Vec<RecordWrite> {
        let checks_all = std::mem::take(&mut self.needs_check)
            && step_input.record_mode == RecordMode::Unwatched;
        let mut writes = Vec::new();
        for ((member, wanted), problems) in step_input
            .plan_input
            .members
            .iter()
            .zip(&plan.records)
            .zip(&plan.problems)
        {
            let Some(wanted) = wanted
                .as_ref()
                .filter(|_| !self.has_failed(&member.storage.id))
            else {
                continue;
            };
            let is_damaged = matches!(member.record_error, Some(RecordError::Damaged(_)));
            if is_damaged
                && !self
                    .problems
                    .iter()
                    .any(|problem| problem.object == member.desired.claim.id)
            {
                self.problems.extend(
                    problems
                        .iter()
                        .filter(|each| each.reason == Reason::OwnershipRecord)
                        .cloned(),
                );
            }
            // A copied record is evidence for adoption, and stays until there is something to put in its place.
            if wanted.keys.is_empty() && !member.copied.keys.is_empty() {
                continue;
            }
            let write = write(step_input, member.storage, Some(wanted));
            let differs = write.text.as_deref() != step_input.index.record(member.storage);
            if differs || (!self.is_in_memory(step_input) && (write.is_retry || checks_all)) {
                writes.push(write);
            }
        }
        writes
    }

    pub(super) fn is_in_memory(&self, step_input: &StepInput) -> bool {
        step_input.record_mode == RecordMode::InMemory || self.is_refused
    }

    fn has_failed(&self, storage: &StorageId) -> bool {
        self.failed.binary_search(storage).is_ok()
    }
}

fn write(step_input: &StepInput, storage: &StorageObject, record: Option<&Record>) -> RecordWrite {
    RecordWrite {
        storage: storage.id.clone(),
        version: storage.record.version.clone(),
        text: record
            .and_then(|record| record.encode(step_input.resource))
            .map(Box::from),
        is_retry: step_input.index.is_unsaved(&storage.id),
    }
}
