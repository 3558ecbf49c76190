//! What an attempt that has ended has to tell.

use pvc_tagger_core::desired::{HandsOff, complies};
use pvc_tagger_core::model::{Observed, Pairs, Policy, Presence, Problem, Service};
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::Member;
use pvc_tagger_core::reconcile::{Keeping, Operation, Situation};

use super::{Active, Resource};
use crate::report::{ClaimOutcome, Claimant, Outcome};

pub(super) fn outcome(situation: &Situation, plan: Plan, active: &mut Active, resource: &Resource) -> Outcome {
    let knowledge = &resource.knowledge;
    let (members, attempt) = (&situation.stakes.members, &mut active.attempt);
    let changes = if situation.keeping == Keeping::DryRun && !attempt.has_failed(Operation::Read) {
        plan.changes
    } else {
        std::mem::take(&mut attempt.changes)
    };
    let unknown = Observed::default();
    let observed = knowledge.observed().unwrap_or(&unknown);
    let has_failed = !active.troubles.is_empty();
    let shows_tags = situation.settings.annotates_claims
        && !situation.resource.kind().is_snapshot()
        && !attempt.has_failed(Operation::Read);
    let claim = |(member, mut problems): (&Member, Vec<Problem>)| {
        let earlier = attempt.records.problems.iter().filter(|problem| problem.object == member.desired.claim.id);
        problems.extend(earlier.cloned());
        let service = situation.resource.service();
        let applied = shows_tags.then(|| applied(member, observed, service, has_failed)).flatten();
        ClaimOutcome { applied, ..claim_outcome(member, problems, observed, service) }
    };
    let ending = situation.stakes.ending.iter().map(|(holder, _)| *holder);
    let mut holders = members.iter().map(|member| member.holder).chain(ending);
    Outcome {
        written: resource.written(situation.resource, Claimant::all(situation.stakes), active.has_claim, changes),
        claims: members.iter().zip(plan.problems).filter(|_| active.has_claim).map(claim).collect(),
        troubles: std::mem::take(&mut active.troubles),
        failures: 0,
        will_retry: false,
        waited: None,
        awaits_read: plan.awaits_read,
        is_held: attempt.is_held,
        withholds_tags: plan.withholds_tags,
        is_blind: knowledge.is_blind(),
        is_unsaved: holders.any(|holder| situation.index.is_unsaved(&holder.id)),
    }
}

/// `None` while a write may or may not have worked, since unknown is not absent.
fn applied(member: &Member, observed: &Observed, service: Service, has_failed: bool) -> Option<Pairs> {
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

fn claim_outcome(member: &Member, problems: Vec<Problem>, observed: &Observed, service: Service) -> ClaimOutcome {
    let desired = &member.desired;
    let complies = |policy: &Policy| complies(policy, desired, observed.tags(), service);
    ClaimOutcome {
        claim: desired.claim.id.clone(),
        holder: member.holder.id.clone(),
        is_ignored: matches!(desired.hands_off, Some(HandsOff::IgnoredBy(_))),
        restricted_keys: desired.restricted,
        problems,
        policies: desired.policies.iter().map(|policy| (policy.id.uid.clone(), complies(policy))).collect(),
        applied: None,
    }
}
