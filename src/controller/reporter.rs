//! Turns the engine's reports into logs, metrics, Events and the counts on policies.

mod changes;
mod counters;
mod gauges;
mod holds;
mod lifecycle;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use changes::{RepeatedDrift, Summaries};
use gauges::{Details, Gauges, ResourceStatus, SelectedClaim, SyncState, Warning};
use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::model::{Cause, ObjectRef, Problem, Reason, ResourceId, is_idle_tag};
use pvc_tagger_core::reconcile::Trigger;
use pvc_tagger_engine::{ClaimOutcome, Outcome, QueueDepth, Report, WrittenChanges};

use crate::cloud::ErrorKind;
use crate::cluster::events::{Events, Notice, Topic};
use crate::cluster::policy_status::Counts;
use crate::telemetry::{Capability, Health, Metrics};

/// The most Warnings about one claim from one attempt.
const MAX_WARNINGS: usize = 10;

pub struct Reporter {
    metrics: Arc<Metrics>,
    health: Arc<Health>,
    events: Option<Events>,
    is_dry_run: bool,
    gauges: Gauges,
    summaries: Summaries,
    repeated_drift: RepeatedDrift,
    /// The transient failure of resources without a claim that was logged last, unless one has succeeded since.
    unclaimed_error_kind: Option<ErrorKind>,
    hasher: RandomState,
    pub has_resynced: bool,
}

impl Reporter {
    pub fn new(
        metrics: Arc<Metrics>,
        health: Arc<Health>,
        events: Option<Events>,
        is_dry_run: bool,
    ) -> Self {
        let gauges = Gauges::new(metrics.clone(), health.clone());
        Self {
            metrics,
            health,
            events,
            is_dry_run,
            gauges,
            summaries: Summaries::default(),
            repeated_drift: RepeatedDrift::default(),
            unclaimed_error_kind: None,
            hasher: RandomState::new(),
            has_resynced: false,
        }
    }

    pub fn into_events(self) -> Option<Events> {
        self.events
    }

    pub fn counts(&self, policy: &ObjectRef) -> Counts {
        self.gauges.counts(&policy.uid)
    }

    pub fn set_depth(
        &self,
        QueueDepth {
            urgent,
            background,
            retry,
        }: QueueDepth,
    ) {
        for (priority, depth) in [
            ("urgent", urgent),
            ("background", background),
            ("retry", retry),
        ] {
            self.metrics
                .queue_depth
                .with_label_values(&[priority])
                .set(depth.try_into().unwrap_or(i64::MAX));
        }
        if urgent + background == 0 {
            self.gauges.restore_health();
        }
    }

    pub fn set_unsupported(&self, count: usize) {
        let gauge = self
            .metrics
            .problems
            .with_label_values(&[Reason::UnsupportedVolume.name()]);
        gauge.set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn report(&mut self, report: Report) {
        match report {
            Report::Pending(id) => {
                if self
                    .gauges
                    .get(&id)
                    .is_none_or(|status| status.state != SyncState::Failing)
                {
                    self.gauges.set_state(id, SyncState::Pending);
                }
            }
            Report::Retrying(id) => self.gauges.set_state(id, SyncState::Failing),
            Report::Settled(outcome) if !outcome.written.has_claim => {
                self.settled_without_claim(&outcome)
            }
            Report::Settled(outcome) => self.settled(&outcome),
            Report::Interrupted(written) if !written.has_claim => {
                self.wrote_without_claim(&written)
            }
            Report::Interrupted(written) => {
                self.announce(&written);
                counters::count_actions(&self.metrics, &written, &[]);
            }
            // Its claim is gone, and its problems with it; nothing was put right.
            Report::Forgotten(id) => _ = self.gauges.replace(&id, None),
            Report::Supported(claim) => {
                self.resolve((*claim, Reason::UnsupportedVolume), Trigger::Edit)
            }
            Report::RolloutEnded(rollout) => {
                if let (Some(note), Some(object)) = (
                    self.summaries.finish(rollout.serial),
                    rollout.cause.object(),
                ) {
                    self.publish(
                        Notice {
                            object: object.clone(),
                            topic: Topic::BulkChange,
                            note,
                        },
                        Trigger::Edit,
                    );
                }
            }
            Report::Hold(hold_event) => self.publish(holds::tell(*hold_event), Trigger::Edit),
            Report::Unsupported(problem, trigger) => {
                if trigger >= Trigger::Bulk {
                    log_problem(&problem, &problem.object, None);
                }
                self.publish_warning(&problem, trigger);
            }
            Report::ReadDenied(id, error) => {
                self.health
                    .degrade(Capability::CloudRead, id.kind().noun(), &error)
            }
            Report::RecordRefused(cause) => self.health.degrade(Capability::Record, "", &cause),
            Report::RecordPutBack(problem, id) => {
                log_problem(&problem, &problem.object, Some(&id));
                self.publish_warning(&problem, Trigger::Recheck);
            }
            Report::Adopted(id, claim, tags) => changes::log_adoption(&id, &claim, &tags),

            Report::SearchFailed { error, is_news } => self.search_failed(&error, is_news),
            Report::Idle { unused, released } => self.set_idle(unused, released),
            Report::Resynced => {
                self.metrics
                    .last_resync
                    .set(Timestamp::now().as_duration().as_secs_f64());
                if !std::mem::replace(&mut self.has_resynced, true) {
                    tracing::info!(
                        resources = self.gauges.resources(),
                        "Finished the first pass"
                    );
                }
            }
        }
    }

    fn settled(&mut self, outcome: &Outcome) {
        let Outcome {
            written,
            claims,
            step_errors,
            ..
        } = outcome;
        let resource = &written.resource;
        // One transient error is not worth a Warning, but it counts as an error, so the log says what it was.
        for transient_error in step_errors
            .iter()
            .filter(|step_error| outcome.is_transient(step_error))
        {
            tracing::info!(
                resource = resource.as_str(),
                cause = transient_error.explain(resource).1,
                "Failed once; retrying"
            );
        }
        let failures = outcome.failures_by_claim();
        let would_change = self.is_dry_run.then_some(&written.changes);
        // A retry repeats only what it failed at, and one claim's edit nothing about the claims that share its volume.
        let repeats_problems = written.trigger == Trigger::Resync
            || (written.trigger != Trigger::Recheck && claims.len() == 1);
        let (mut digests, mut has_news) = (Vec::new(), false);
        for ((claim, claim_ref), failures) in claims.iter().zip(&written.claim_refs).zip(&failures)
        {
            let logged = self.digest((&claim.claim, &claim.problems, failures, would_change));
            let counted = self.digest((&claim.claim, claim.is_ignored, claim.restricted_keys));
            digests.extend([logged, counted]);
            let is_new = |digest| {
                self.gauges
                    .get(resource)
                    .is_none_or(|before| !before.has_reported(digest))
            };
            let is_news = is_new(logged);
            has_news |= is_news;
            if is_new(counted) {
                counters::count_claim(&self.metrics, claim, &claim_ref.storage_class);
            }
            let problems = claim
                .problems
                .iter()
                .filter(|_| is_news || repeats_problems);
            for problem in failures.iter().chain(problems).take(MAX_WARNINGS) {
                if is_news {
                    log_problem(problem, &claim.claim, Some(resource));
                }
                self.publish_warning(problem, written.trigger);
            }
        }
        if !written.is_empty() && (!self.is_dry_run || has_news) {
            self.announce(written);
        }
        if !self.is_dry_run {
            counters::count_actions(&self.metrics, written, step_errors);
            if outcome.withholds_tags && has_news {
                counters::count_action(&self.metrics, written, "error");
            }
            if !written.is_empty() && step_errors.is_empty() {
                counters::count_success(&self.metrics, written, outcome.waited);
            }
        }
        let status = self.status(outcome, &failures, &digests);
        for warning in self.gauges.replace(resource, Some(status)) {
            self.resolve(warning, written.trigger);
        }
    }

    fn status(
        &self,
        outcome: &Outcome,
        failures: &[Vec<Problem>],
        digests: &[u32],
    ) -> ResourceStatus {
        let Outcome {
            written, claims, ..
        } = outcome;
        let problems = failures
            .iter()
            .flatten()
            .chain(claims.iter().flat_map(|claim| &claim.problems));
        let mut warnings: Vec<Warning> = problems
            .map(|problem| (problem.object.clone(), problem.reason))
            .collect();
        // A transient error is not warned of, and must not pass for a recovery either.
        let earlier = self
            .gauges
            .get(&written.resource)
            .and_then(|status| status.details.as_ref());
        if let Some(earlier) = earlier.filter(|_| {
            outcome
                .step_errors
                .iter()
                .any(|step_error| outcome.is_transient(step_error))
        }) {
            warnings.extend(earlier.warnings.iter().cloned());
        }
        warnings.sort_unstable();
        warnings.dedup();
        let state = if !outcome.step_errors.is_empty() {
            SyncState::Failing
        } else if outcome.is_held || outcome.awaits_read || (!written.is_empty() && self.is_dry_run)
        {
            SyncState::Pending
        } else if !warnings.is_empty() {
            SyncState::Invalid
        } else if claims.iter().all(|claim| claim.is_ignored) {
            SyncState::Ignored
        } else {
            SyncState::Synced
        };
        // A policy counts claims, and a snapshot is not another one.
        let counted_claims = claims
            .iter()
            .filter(|_| !written.resource.kind().is_snapshot());
        let policies = (counted_claims
            .flat_map(|claim| claim.policies.iter().map(move |policy| (claim, policy))))
        .map(
            |(ClaimOutcome { claim, .. }, (uid, complies))| SelectedClaim {
                policy_uid: uid.clone(),
                non_compliant: (!complies)
                    .then(|| format!("{}/{}", claim.namespace, claim.name).into()),
            },
        )
        .collect();
        let (digests, more_digests) = digests.split_first_chunk().unwrap_or((&[0; 2], &[]));
        let mut more_digests: Box<[u32]> = more_digests.into();
        more_digests.sort_unstable();
        let details = Details {
            warnings: warnings.into(),
            more_digests,
            policies,
        };
        ResourceStatus {
            state,
            is_read_denied: outcome.is_read_denied,
            is_unsaved: outcome.is_unsaved,
            details: (details != Details::default()).then(|| Box::new(details)),
            digests: *digests,
        }
    }

    fn digest(&self, value: impl Hash) -> u32 {
        self.hasher.hash_one(value) as u32
    }

    fn announce(&mut self, written: &WrittenChanges) {
        changes::log(
            written,
            if self.is_dry_run {
                "Dry run: would change tags"
            } else {
                "Changed tags"
            },
        );
        let claims = || written.claim_refs.iter().map(|claim_ref| &claim_ref.claim);
        if let Some(rollout) = written.summary {
            self.summaries.add(rollout, &written.changes);
        } else if self.events.is_some() {
            let note = changes::note(written);
            for claim in claims() {
                self.publish(
                    Notice {
                        object: claim.clone(),
                        topic: Topic::TagsUpdated,
                        note: note.clone(),
                    },
                    written.trigger,
                );
            }
        }
        if self.is_dry_run {
            return;
        }
        for change in written
            .changes
            .iter()
            .filter(|change| !is_idle_tag(&change.key))
        {
            if change.is_guarded_repair {
                self.metrics.guarded_repairs.inc();
                self.warn_claims(
                    written,
                    Reason::TagRepaired,
                    &changes::repair_warning(&written.resource, change),
                );
            }
            if *written.cause == Cause::Drift
                && let Some(message) = self.repeated_drift.repaired(&written.resource, change)
            {
                self.warn_claims(written, Reason::TagContested, &message);
            }
        }
    }

    fn warn_claims(&mut self, written: &WrittenChanges, reason: Reason, message: &str) {
        for claim_ref in &written.claim_refs {
            let problem = Problem::new(reason, &claim_ref.claim, message.to_owned());
            log_problem(&problem, &claim_ref.claim, Some(&written.resource));
            self.publish_warning(&problem, written.trigger);
        }
    }

    fn publish_warning(&mut self, problem: &Problem, trigger: Trigger) {
        let (object, note) = (problem.object.clone(), problem.message.clone());
        self.publish(
            Notice {
                object,
                topic: Topic::Warning(problem.reason),
                note,
            },
            trigger,
        );
    }

    fn resolve(&mut self, (object, reason): Warning, trigger: Trigger) {
        let note = format!("The {reason} warning no longer applies.");
        self.publish(
            Notice {
                object,
                topic: Topic::Resolved,
                note,
            },
            trigger,
        );
    }

    fn publish(&mut self, notice: Notice, trigger: Trigger) {
        if let Some(events) = &mut self.events {
            events.publish(notice, trigger == Trigger::Edit);
        }
    }
}

fn log_problem(problem: &Problem, claim: &ObjectRef, resource: Option<&ResourceId>) {
    tracing::warn!(
        namespace = &*claim.namespace,
        pvc = &*claim.name,
        resource = resource.map(ResourceId::as_str),
        reason = problem.reason.name(),
        "{}",
        problem.message
    );
}
