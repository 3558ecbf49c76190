//! Turns the engine's reports into logs, metrics, Events and the counts on policies.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::problem::{ObjectRef, Problem, Reason};
use pvc_tagger_core::resource::{Cloud, Kind, ResourceId, Service};

use super::report::{ClaimOutcome, Outcome, Report, Trigger, Trouble};
use crate::cloud::Operation;
use crate::cluster::events::{Events, Notice};
use crate::cluster::policy_status::Counts;
use crate::telemetry::{Capability, Metrics};

/// The most Warnings about one claim from one attempt.
const MAX_WARNINGS: usize = 10;

pub struct Reporter {
    metrics: Arc<Metrics>,
    pub events: Option<Events>,
    dry_run: bool,
    statuses: HashMap<ResourceId, Status>,
    blind: HashMap<Kind, i64>,
    policies: HashMap<Arc<str>, Counts>,
    hasher: RandomState,
    pub has_resynced: bool,
}

/// What a resource contributes to the gauges.
#[derive(Default)]
struct Status {
    state: State,
    reasons: Box<[Reason]>,
    policies: Box<[(Arc<str>, bool)]>,
    blind: bool,
    /// Of what was last logged and counted, so that an unchanged problem is not logged or counted again.
    digest: u64,
    counted: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    Synced,
    #[default]
    Pending,
    Failing,
    Invalid,
    Ignored,
}

impl State {
    const ALL: [Self; 5] = [Self::Synced, Self::Pending, Self::Failing, Self::Invalid, Self::Ignored];

    fn label(self) -> &'static str {
        match self {
            Self::Synced => "synced",
            Self::Pending => "pending",
            Self::Failing => "failing",
            Self::Invalid => "invalid",
            Self::Ignored => "ignored",
        }
    }
}

impl Reporter {
    pub fn new(metrics: Arc<Metrics>, events: Option<Events>, dry_run: bool) -> Self {
        let (statuses, blind, policies, hasher) = Default::default();
        Self { metrics, events, dry_run, statuses, blind, policies, hasher, has_resynced: false }
    }

    pub fn counts(&self, policy: &ObjectRef) -> Counts {
        self.policies.get(&policy.uid).copied().unwrap_or_default()
    }

    pub fn report(&mut self, report: Report) {
        match report {
            Report::Pending(id) => {
                let status = self.take(&id);
                let state = if status.state == State::Failing { State::Failing } else { State::Pending };
                self.put(id, Status { state, ..status });
            }
            Report::Settled(outcome) => self.settled(&outcome),
            Report::Forgotten(id) => {
                self.take(&id);
                self.check_reads(id.kind());
            }
            Report::Unsupported(problem, trigger) => {
                self.warn(&problem, &problem.object, None, trigger, trigger >= Trigger::Bulk)
            }
            Report::ReadDenied(id, error) => self.metrics.degrade(Capability::CloudRead, id.kind().noun(), &error),
            Report::RecordRefused(cause) => self.metrics.degrade(Capability::Record, "", &cause),
            Report::Resynced => {
                self.metrics.last_resync.set(Timestamp::now().as_duration().as_secs_f64());
                if !std::mem::replace(&mut self.has_resynced, true) {
                    tracing::info!(resources = self.statuses.len(), "Finished the first pass");
                }
            }
        }
    }

    fn settled(&mut self, outcome: &Outcome) {
        let Outcome { resource, claims, set, removed, troubles, .. } = outcome;
        let before = self.take(resource);
        let wrote = !set.is_empty() || !removed.is_empty();
        // One hiccup is not worth a Warning, but it counts as an error, so the log says what it was.
        let (lasting, hiccups): (Vec<_>, Vec<_>) =
            troubles.iter().partition(|trouble| outcome.failures > 1 || !trouble.is_passing());
        for hiccup in hiccups {
            tracing::info!(resource = resource.as_str(), cause = hiccup.explain(resource).1, "Failed once; retrying");
        }
        let failures: Vec<(Reason, String)> = lasting.iter().map(|trouble| trouble.explain(resource)).collect();
        let problems: Vec<_> = claims.iter().map(|claim| &claim.problems).collect();
        let digest = self.hasher.hash_one((&problems, &failures, self.dry_run.then_some((set, removed))));
        let counted = self.hasher.hash_one(
            claims.iter().map(|claim| (&claim.claim, claim.ignored, claim.restricted_keys)).collect::<Vec<_>>(),
        );

        let mut reasons = Vec::new();
        for claim in claims {
            if counted != before.counted {
                self.count_claim(claim);
            }
            if wrote && (!self.dry_run || digest != before.digest) {
                self.announce(outcome, &claim.claim);
            }
            let failed: Vec<_> =
                failures.iter().map(|(reason, message)| Problem::new(*reason, &claim.claim, message.clone())).collect();
            reasons.extend(failed.iter().chain(&claim.problems).map(|problem| problem.reason));
            let (is_new, repeats) = (digest != before.digest, outcome.trigger != Trigger::Recheck);
            for problem in failed.iter().chain(claim.problems.iter().filter(|_| is_new || repeats)).take(MAX_WARNINGS) {
                self.warn(problem, &claim.claim, Some(resource), outcome.trigger, is_new);
            }
        }
        reasons.sort_unstable();
        reasons.dedup();
        if !self.dry_run {
            self.count_calls(outcome, wrote);
        }
        let state = match () {
            () if !troubles.is_empty() => State::Failing,
            () if wrote && self.dry_run => State::Pending,
            () if !reasons.is_empty() => State::Invalid,
            () if claims.iter().all(|claim| claim.ignored) => State::Ignored,
            () => State::Synced,
        };
        let is_snapshot = matches!(resource.kind(), Kind::EbsSnapshot | Kind::GcpSnapshot | Kind::AzureSnapshot);
        let policies =
            claims.iter().filter(|_| !is_snapshot).flat_map(|claim| claim.policies.iter().cloned()).collect();
        self.put(
            resource.clone(),
            Status { state, reasons: reasons.into(), policies, blind: outcome.blind, digest, counted },
        );
        if before.blind {
            self.check_reads(resource.kind());
        }
    }

    fn announce(&mut self, Outcome { resource, set, removed, trigger, .. }: &Outcome, claim: &ObjectRef) {
        let keys: Vec<&str> = removed.keys().collect();
        let message = if self.dry_run { "Dry run: would change tags" } else { "Changed tags" };
        tracing::info!(
            namespace = &*claim.namespace,
            pvc = &*claim.name,
            resource = resource.as_str(),
            set = %serde_json::json!(set),
            removed = %serde_json::json!(keys),
            "{message}"
        );
        let Some(events) = &mut self.events else { return };
        let pairs: Vec<String> = set.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let parts = [("set", pairs.join(", ")), ("removed", keys.join(", "))];
        let parts: Vec<_> =
            parts.iter().filter(|(_, list)| !list.is_empty()).map(|(verb, list)| format!("{verb} {list}")).collect();
        let note = format!("Tagged {resource}: {}", parts.join("; "));
        events.publish(Notice { object: claim.clone(), warning: None, note }, *trigger == Trigger::Edit);
    }

    fn warn(
        &mut self,
        problem: &Problem,
        claim: &ObjectRef,
        resource: Option<&ResourceId>,
        trigger: Trigger,
        log: bool,
    ) {
        if log {
            let resource = resource.map(ResourceId::as_str);
            tracing::warn!(namespace = &*claim.namespace, pvc = &*claim.name, resource, reason = %problem.reason, "{}", problem.message);
        }
        if let Some(events) = &mut self.events {
            let notice =
                Notice { object: problem.object.clone(), warning: Some(problem.reason), note: problem.message.clone() };
            events.publish(notice, trigger == Trigger::Edit);
        }
    }

    fn count_claim(&self, claim: &ClaimOutcome) {
        let class = [self.metrics.storage_class_label(&claim.storage_class)];
        if claim.ignored {
            self.metrics.ignored.with_label_values(&class).inc();
            self.metrics.legacy_ignored.inc();
        }
        if claim.restricted_keys > 0 {
            self.metrics.invalid_tags.with_label_values(&class).inc_by(claim.restricted_keys);
            self.metrics.legacy_invalid_tags.inc_by(claim.restricted_keys);
        }
    }

    fn count_calls(&self, outcome: &Outcome, wrote: bool) {
        let service = outcome.resource.service();
        let failed = |operation| {
            outcome
                .troubles
                .iter()
                .any(|trouble| matches!(trouble, Trouble::Cloud(failure) if failure.operation == operation))
        };
        let set = (!outcome.set.is_empty(), failed(Operation::Set) || failed(Operation::Read));
        let removed = (!outcome.removed.is_empty(), failed(Operation::Remove));
        // k8s-pvc-tagger counts an addition and a removal apart, except on Azure.
        let actions = if service == Service::Azure {
            [(set.0 || removed.0, set.1 || removed.1), (false, false)]
        } else {
            [set, removed]
        };
        let class = self.metrics.storage_class_label(outcome.claims.first().map_or("", |claim| &claim.storage_class));
        for (_, has_failed) in actions.into_iter().filter(|(done, has_failed)| *done || *has_failed) {
            let status = if has_failed { "error" } else { "success" };
            self.metrics.actions.with_label_values(&[status, class]).inc();
            if service.cloud() == Cloud::Aws {
                self.metrics.legacy_actions.with_label_values(&[status]).inc();
            }
        }
        match outcome.waited.filter(|_| wrote) {
            Some(waited) => {
                let priority = if outcome.trigger == Trigger::Edit { "urgent" } else { "background" };
                self.metrics.change_to_tagged.with_label_values(&[priority]).observe(waited.as_secs_f64());
            }
            None if wrote && outcome.troubles.is_empty() => {
                self.metrics.drift_repaired.with_label_values(&[service.name()]).inc()
            }
            None => {}
        }
    }

    fn check_reads(&self, kind: Kind) {
        if self.blind.get(&kind) == Some(&0) {
            self.metrics.restore(Capability::CloudRead, kind.noun());
        }
    }

    fn take(&mut self, id: &ResourceId) -> Status {
        self.statuses.remove(id).inspect(|status| self.tally(id, status, -1)).unwrap_or_default()
    }

    fn put(&mut self, id: ResourceId, status: Status) {
        self.tally(&id, &status, 1);
        self.statuses.insert(id, status);
    }

    fn tally(&mut self, id: &ResourceId, status: &Status, step: i64) {
        let service = id.service().name();
        *self.blind.entry(id.kind()).or_insert_with(|| {
            State::ALL.iter().for_each(|state| _ = self.metrics.resources.with_label_values(&[service, state.label()]));
            self.metrics.drift_repaired.with_label_values(&[service]);
            0
        }) += step * i64::from(status.blind);
        self.metrics.resources.with_label_values(&[service, status.state.label()]).add(step);
        status
            .reasons
            .iter()
            .for_each(|reason| self.metrics.problems.with_label_values(&[reason.to_string()]).add(step));
        for (policy, complies) in &status.policies {
            let counts = self.policies.entry(policy.clone()).or_default();
            counts.matched += step;
            counts.compliant += step * i64::from(*complies);
            if counts.matched == 0 {
                self.policies.remove(policy);
            }
        }
    }
}
