//! Logs and counts what concerns idle volumes and resources without a claim. There is no claim to give an Event.

use pvc_tagger_engine::{Idle, Outcome, WrittenChanges};

use super::{Reporter, changes};
use crate::cloud::CloudError;

const GIB: f64 = (1u64 << 30) as f64;

impl Reporter {
    pub(super) fn set_idle(&self, unused: Idle, released: Idle) {
        for (state, idle) in [("unused", unused), ("released", released)] {
            self.metrics
                .idle_volumes
                .with_label_values(&[state])
                .set(idle.volumes.into());
            self.metrics
                .idle_gibibytes
                .with_label_values(&[state])
                .set(idle.bytes as f64 / GIB);
        }
    }

    pub(super) fn wrote_without_claim(&self, written: &WrittenChanges) {
        if self.is_dry_run {
            return changes::log(written, "Dry run: would change tags");
        }
        changes::log(written, "Changed tags");
        for change in &written.changes {
            self.metrics
                .tag_changes
                .with_label_values(&[change.kind.name()])
                .inc();
        }
    }

    pub(super) fn settled_without_claim(
        &mut self,
        Outcome {
            written,
            step_errors,
            ..
        }: &Outcome,
    ) {
        let resource = &written.resource;
        self.gauges.replace(resource, None);
        if !written.is_empty() {
            self.wrote_without_claim(written);
        }
        if step_errors.is_empty() {
            self.unclaimed_error_kind = None;
        }
        if !step_errors.is_empty() || (!written.is_empty() && !self.is_dry_run) {
            let target = if resource.kind().is_snapshot() {
                "snapshot"
            } else {
                "volume"
            };
            let status = if step_errors.is_empty() {
                "success"
            } else {
                "error"
            };
            self.metrics
                .unclaimed_updates
                .with_label_values(&[target, status])
                .inc();
        }
        for step_error in step_errors {
            // An outage is logged once for all of them.
            let passing = step_error.kind().filter(|_| step_error.may_pass());
            if passing.is_none_or(|fault| self.unclaimed_error_kind.replace(fault) != Some(fault)) {
                let (reason, message) = step_error.explain(resource);
                tracing::warn!(
                    resource = resource.as_str(),
                    reason = reason.name(),
                    "{message}"
                );
            }
        }
    }

    pub(super) fn search_failed(&self, error: &CloudError, is_news: bool) {
        self.metrics
            .unclaimed_updates
            .with_label_values(&["snapshot", "error"])
            .inc();
        if is_news {
            tracing::warn!(%error, "Cannot search for other tools' snapshots; the next resync tries again");
        }
    }
}
