//! What an attempt that has ended has to tell.

use pvc_tagger_core::desired::{Ignored, complies};
use pvc_tagger_core::model::{Observed, Policy, Presence, Problem, Service, StringMap};
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::ClaimInput;
use pvc_tagger_core::reconcile::{Operation, RecordMode, StepInput};

use super::{Active, ResourceEntry};
use crate::report::{ClaimOutcome, ClaimRef, Outcome};

pub(super) fn outcome(
    step_input: &StepInput,
    plan: Plan,
    active: &mut Active,
    resource: &ResourceEntry,
) -> Outcome {
    let cloud_cache = &resource.cloud_cache;
    let (members, attempt) = (&step_input.plan_input.members, &mut active.attempt);
    let changes =
        if step_input.record_mode == RecordMode::DryRun && !attempt.has_failed(Operation::Read) {
            plan.changes
        } else {
            std::mem::take(&mut attempt.changes)
        };
    let unknown = Observed::default();
    let observed = cloud_cache.observed().unwrap_or(&unknown);
    let has_failed = !active.step_errors.is_empty();
    let shows_tags = step_input.settings.annotates_claims
        && !step_input.resource.kind().is_snapshot()
        && !attempt.has_failed(Operation::Read);
    let claim = |(member, mut problems): (&ClaimInput, Vec<Problem>)| {
        let earlier = attempt
            .records
            .problems
            .iter()
            .filter(|problem| problem.object == member.desired.claim.id);
        problems.extend(earlier.cloned());
        let service = step_input.resource.service();
        let applied = shows_tags
            .then(|| applied(member, observed, service, has_failed))
            .flatten();
        ClaimOutcome {
            applied,
            ..claim_outcome(member, problems, observed, service)
        }
    };
    let ending = step_input
        .plan_input
        .ending
        .iter()
        .map(|(storage, _)| *storage);
    let mut storage_objects = members.iter().map(|member| member.storage).chain(ending);
    Outcome {
        written: resource.written(
            step_input.resource,
            ClaimRef::all(step_input.plan_input),
            active.has_claim,
            changes,
        ),
        claims: members
            .iter()
            .zip(plan.problems)
            .filter(|_| active.has_claim)
            .map(claim)
            .collect(),
        step_errors: std::mem::take(&mut active.step_errors),
        failures: 0,
        will_retry: false,
        waited: None,
        awaits_read: plan.awaits_read,
        is_held: attempt.is_held,
        withholds_tags: plan.withholds_tags,
        is_read_denied: cloud_cache.is_read_denied(),
        is_unsaved: storage_objects.any(|storage| step_input.index.is_unsaved(&storage.id)),
    }
}

/// `None` while a write may or may not have worked, since unknown is not absent.
fn applied(
    member: &ClaimInput,
    observed: &Observed,
    service: Service,
    has_failed: bool,
) -> Option<StringMap> {
    let mut tags = Vec::new();
    for (identity, _) in member.record.sources() {
        match observed.presence(service, identity) {
            Presence::Present { key, value } => tags.push((key, value)),
            Presence::Unknown if has_failed => return None,
            Presence::Unknown | Presence::Absent => {}
        }
    }
    Some(tags.into_iter().collect())
}

fn claim_outcome(
    member: &ClaimInput,
    problems: Vec<Problem>,
    observed: &Observed,
    service: Service,
) -> ClaimOutcome {
    let desired = &member.desired;
    let complies = |policy: &Policy| complies(policy, desired, observed.tags(), service);
    ClaimOutcome {
        claim: desired.claim.id.clone(),
        storage: member.storage.id.clone(),
        is_ignored: matches!(desired.ignored, Some(Ignored::IgnoredBy(_))),
        restricted_keys: desired.restricted,
        problems,
        policies: desired
            .policies
            .iter()
            .map(|policy| (policy.id.uid.clone(), complies(policy)))
            .collect(),
        applied: None,
    }
}
