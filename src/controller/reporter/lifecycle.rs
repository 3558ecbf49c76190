//! Logs and counts what concerns idle volumes and resources without a claim. There is no claim to give an Event.

use pvc_tagger_engine::{ErrandEnd, Idle, Trouble, Written};

use super::{Reporter, changes};
use crate::cloud::CloudError;

const GIB: f64 = (1u64 << 30) as f64;

impl Reporter {
    pub(super) fn set_idle(&self, unused: Idle, released: Idle) {
        for (state, idle) in [("unused", unused), ("released", released)] {
            self.metrics.idle_volumes.with_label_values(&[state]).set(idle.volumes.into());
            self.metrics.idle_gibibytes.with_label_values(&[state]).set(idle.bytes as f64 / GIB);
        }
    }

    pub(super) fn errand_wrote(&self, written: &Written) {
        if self.is_dry_run {
            return changes::log(written, "Dry run: would change tags");
        }
        changes::log(written, "Changed tags");
        for change in &written.changes {
            self.metrics.tag_changes.with_label_values(&[change.kind.name()]).inc();
        }
    }

    pub(super) fn errand_ended(&self, ErrandEnd { resource, failure, is_news }: ErrandEnd) {
        let target = if resource.kind().is_snapshot() { "snapshot" } else { "volume" };
        let status = if failure.is_some() { "error" } else { "success" };
        self.metrics.unclaimed_updates.with_label_values(&[target, status]).inc();
        if let Some(failure) = failure.filter(|_| is_news) {
            let (reason, message) = Trouble::Cloud(failure).explain(&resource);
            tracing::warn!(resource = resource.as_str(), reason = reason.name(), "{message}");
        }
    }

    pub(super) fn search_failed(&self, error: &CloudError, is_news: bool) {
        self.metrics.unclaimed_updates.with_label_values(&["snapshot", "error"]).inc();
        if is_news {
            tracing::warn!(%error, "Cannot search for other tools' snapshots; the next resync tries again");
        }
    }
}
