//! The counters, most of which are k8s-pvc-tagger's and count as it does.

use std::time::Duration;

use pvc_tagger_core::model::{Cause, Cloud, Service};
use pvc_tagger_core::reconcile::{Operation, Trigger};
use pvc_tagger_engine::{ClaimOutcome, ReconcileError, WrittenChanges};

use crate::telemetry::Metrics;

pub fn count_claim(metrics: &Metrics, claim: &ClaimOutcome, storage_class: &str) {
    let class = [metrics.storage_class_label(storage_class)];
    if claim.is_ignored {
        metrics.ignored.with_label_values(&class).inc();
        metrics.legacy_ignored.inc();
    }
    if claim.restricted_keys > 0 {
        metrics
            .invalid_tags
            .with_label_values(&class)
            .inc_by(claim.restricted_keys);
        metrics.legacy_invalid_tags.inc_by(claim.restricted_keys);
    }
}

/// An addition and a removal count apart, except on Azure.
pub fn count_actions(metrics: &Metrics, written: &WrittenChanges, step_errors: &[ReconcileError]) {
    for change in &written.changes {
        metrics
            .tag_changes
            .with_label_values(&[change.kind.name()])
            .inc();
    }
    let service = written.resource.service();
    let count = |is_done: bool, operations: &[Operation]| {
        let is_about = |step_error: &ReconcileError| matches!(step_error, ReconcileError::Cloud(failure) if operations.contains(&failure.operation));
        let has_failed = step_errors.iter().any(is_about);
        if !is_done && !has_failed {
            return;
        }
        count_action(
            metrics,
            written,
            if has_failed { "error" } else { "success" },
        );
    };
    if service == Service::Azure {
        count(
            !written.is_empty(),
            &[Operation::Read, Operation::Set, Operation::Remove],
        );
    } else {
        count(
            written.includes(Operation::Set),
            &[Operation::Read, Operation::Set],
        );
        count(
            written.includes(Operation::Remove),
            &[Operation::Remove, Operation::RemoveValues],
        );
    }
}

pub fn count_action(metrics: &Metrics, written: &WrittenChanges, status: &str) {
    let class = metrics.storage_class_label(
        written
            .claim_refs
            .first()
            .map_or("", |first| &first.storage_class),
    );
    metrics.actions.with_label_values(&[status, class]).inc();
    if written.resource.service().cloud() == Cloud::Aws {
        metrics.legacy_actions.with_label_values(&[status]).inc();
    }
}

/// For an attempt that wrote something and did not fail. Without a change that it `waited` since, it repaired drift.
pub fn count_success(metrics: &Metrics, written: &WrittenChanges, waited: Option<Duration>) {
    match waited {
        Some(waited) => {
            let priority = if written.trigger == Trigger::Edit {
                "urgent"
            } else {
                "background"
            };
            metrics
                .change_to_tagged
                .with_label_values(&[priority])
                .observe(waited.as_secs_f64());
        }
        None if *written.cause == Cause::Usage => {}
        None => metrics
            .drift_repaired
            .with_label_values(&[written.resource.service().name()])
            .inc(),
    }
}
