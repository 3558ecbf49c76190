//! Takes in what becomes of the records: the API server's answers, and other writers' changes.

use pvc_tagger_core::handover::{Handover, RecordKeeping};
use pvc_tagger_core::model::{Problem, Reason, ResourceId, StorageId, StorageKind};
use pvc_tagger_core::reconcile::{Event, RecordMode};
use pvc_tagger_core::record::{Decoded, Record, RecordError};

use super::{Engine, Phase};
use crate::WriteError;
use crate::recorder::Recorded;
use crate::report::{ReconcileError, Report};

const MAX_CONFLICTS: u8 = 5;

impl Engine {
    /// Goes on from what the last leader left. Call it just before [`start`](Self::start).
    pub fn take_over(&mut self, handover: Handover) {
        let records = match handover.records {
            _ if self.options.record_mode == RecordMode::InMemory => RecordKeeping::NotKept,
            RecordKeeping::NotKept => RecordKeeping::AdoptingSince(self.wall_clock()),
            records => records,
        };
        self.handover = Handover {
            records,
            ..handover
        };
    }

    /// What the next leader is to go on from.
    pub fn hand_over(&mut self) -> Handover {
        if matches!(self.handover.records, RecordKeeping::AdoptingSince(_))
            && !self
                .resources
                .values()
                .any(|resource| resource.cloud_cache.awaits_adoption())
        {
            self.handover.records = RecordKeeping::Kept;
        }
        let (planned, _) = self.unplanned.planned_until(self.schedule.now());
        // Until the first pass has been planned, volumes from before the start may be waiting too.
        let planned_until = if self.started.is_some_and(|started| started < planned) {
            (self.epoch + planned).as_secs().try_into().ok()
        } else {
            self.handover.planned_until
        };
        Handover {
            planned_until,
            ..self.handover
        }
    }

    pub(super) fn on_recorded(
        &mut self,
        Recorded {
            resource: id,
            write,
            result,
        }: Recorded,
    ) {
        let (storage, is_volume) = (
            &write.storage,
            write.storage.kind == StorageKind::PersistentVolume,
        );
        let Some(active) = self.active.get_mut(&id) else {
            return;
        };
        let mut failure = None;
        match result {
            Some(Ok(stored)) => {
                self.index.stored(storage, &write.version, stored);
                if self.index.saved(storage) && write.text.is_some() {
                    self.report_put_back(storage, &id);
                }
                if is_volume
                    && self.handover.records == RecordKeeping::NotKept
                    && !self.index.has_unsaved()
                {
                    self.handover.records = RecordKeeping::AdoptingSince(self.wall_clock());
                }
            }
            Some(Err(WriteError::Conflict(current))) => {
                let conflicts = active.conflicts.entry(storage.clone()).or_default();
                *conflicts = conflicts.saturating_add(1);
                failure =
                    (*conflicts >= MAX_CONFLICTS).then(|| "the object keeps changing".to_owned());
                let replaced = self.index.stored(storage, &write.version, current);
                self.keep_if_stripped(storage, replaced);
            }
            Some(Err(WriteError::Forbidden(cause))) => {
                active.attempt.records.refused();
                self.reports.push(Report::RecordRefused(cause));
                if is_volume {
                    self.handover.records = RecordKeeping::NotKept;
                }
            }
            Some(Err(WriteError::Refused(cause))) => {
                active.attempt.records.refused();
                self.reports.push(Report::RecordRefused(cause));
            }
            Some(Err(WriteError::Failed(cause))) => failure = Some(cause),
            None => active.attempt.records.refused(),
        }
        if let Some((cause, active)) = failure.zip(self.active.get_mut(&id)) {
            active.attempt.records.failed(storage.clone());
            active
                .step_errors
                .push(ReconcileError::Record(write.storage, cause));
        }
        if !self.recorder.has_writes(&id) {
            self.send(&id, Event::Answered);
        }
    }

    /// A record that is gone or damaged is put back at once. One that `apply` or another installation wrote names
    /// keys that they are about to add: undoing those now would start a fight.
    pub(super) fn on_record_changed(&mut self, storage: &StorageId, replaced: Option<Box<str>>) {
        let Some(id) = self
            .index
            .storage(storage)
            .and_then(|storage| self.planner.resource(storage).ok())
            .cloned()
        else {
            return;
        };
        let is_record_lost = self.keep_if_stripped(storage, replaced);
        // While we write the record ourselves, this is the echo of our patch, or a conflict that its answer will show.
        if self.recorder.has_writes(&id) {
            return;
        }
        let resource = self.resources.entry(id.clone()).or_default();
        if is_record_lost {
            resource.cloud_cache.record_lost();
            self.send(&id, Event::RecordLost);
        } else {
            resource.cloud_cache.record_replaced();
            self.send(&id, Event::RecordReplaced);
        }
    }

    /// Returns whether the storage object is left without a record of its resource. If so, the one that was `replaced` stays in
    /// force and is put back.
    fn keep_if_stripped(&mut self, id: &StorageId, replaced: Option<Box<str>>) -> bool {
        let Some((storage, resource)) = self
            .index
            .storage(id)
            .and_then(|it| Some((it, it.resource()?)))
        else {
            return false;
        };
        let is_record = |text: &str| {
            matches!(
                Record::decode(text, resource),
                Ok(Decoded::Own(_)) | Err(RecordError::Newer(_))
            )
        };
        let is_record_lost = !storage.record.text.as_deref().is_some_and(is_record);
        if let Some(replaced) =
            replaced.filter(|text| is_record_lost && self.phase.has_started() && is_record(text))
        {
            // During a pause it may well have been `untag`, which is no cause for a Warning.
            if self.phase == Phase::Working {
                self.index.keep_stripped(id, replaced);
            } else {
                self.index.keep_unsaved(id, Some(replaced));
            }
        }
        is_record_lost
    }

    fn report_put_back(&mut self, storage: &StorageId, resource: &ResourceId) {
        let Some(storage) = self.index.storage(storage) else {
            return;
        };
        let claim = self.index.binding(storage).map(|binding| &binding.claim.id);
        let Some(claim) = claim.or(storage.link.claim()) else {
            return;
        };
        let message = format!(
            "Another tool removed the annotation {} from {}, and it has been put back. Have that tool leave it \
             alone: it holds the values to give back, and only a running controller can restore it.",
            self.planner.settings().annotations.owned,
            storage.id
        );
        let problem = Problem::new(Reason::OwnershipRecord, claim, message);
        self.reports
            .push(Report::RecordPutBack(Box::new(problem), resource.clone()));
    }
}
