//! How failures are treated on resources without a claim. Nobody is waiting for their tags or would be warned, so one
//! that is refused or gone is not tried again for an hour.

use std::time::Duration;

use pvc_tagger_cloud::{ErrorKind, Operation};
use pvc_tagger_core::model::ResourceId;
use pvc_tagger_core::reconcile::RecordMode;

use super::Engine;
use crate::report::{Outcome, ReconcileError};

const SKIP_FOR: Duration = Duration::from_secs(3600);

/// An operation that is not tried on a resource for now.
#[derive(Clone, Copy)]
pub(super) struct SkippedResource {
    pub operation: Operation,
    pub is_gone: bool,
    until: Duration,
}

impl Engine {
    pub(super) fn skipped(&self, id: &ResourceId) -> Option<SkippedResource> {
        self.skipped
            .get(id)
            .copied()
            .filter(|skipped| self.schedule.now() < skipped.until)
    }

    pub(super) fn forget_old_skips(&mut self) {
        let now = self.schedule.now();
        self.skipped
            .retain(|_, skipped| now < skipped.until + SKIP_FOR);
    }

    /// Returns whether the attempt has a failure that is likely to pass, and so is to be retried.
    pub(super) fn skip_what_was_refused(&mut self, outcome: &mut Outcome) -> bool {
        let (id, until) = (&outcome.written.resource, self.schedule.now() + SKIP_FOR);
        let mut skip = |operation, is_gone| {
            self.skipped.insert(
                id.clone(),
                SkippedResource {
                    operation,
                    is_gone,
                    until,
                },
            )
        };
        // A dry run would otherwise log the same changes at every look.
        if self.options.record_mode == RecordMode::DryRun && !outcome.written.is_empty() {
            skip(Operation::Read, false);
        }
        let mut will_pass = false;
        for step_error in &outcome.step_errors {
            match step_error {
                ReconcileError::Cloud(failure) if failure.error.kind == ErrorKind::NotFound => {
                    _ = skip(Operation::Read, true)
                }
                ReconcileError::Cloud(failure) if !step_error.may_pass() => {
                    _ = skip(failure.operation, false)
                }
                _ => will_pass = true,
            }
        }
        // Deleting the volume is what its idle tags invite, and no failure.
        outcome
            .step_errors
            .retain(|step_error| step_error.kind() != Some(ErrorKind::NotFound));
        will_pass
    }
}
