//! What a plan has to tell each claim.

use std::collections::BTreeMap;

use super::intent::Intent;
use super::key::{Key, KeyAction};
use super::key_planner::KeyPlanner;
use super::retire::RenameObstacle;
use crate::desired::{broken_rules, rejections};
use crate::model::{Policy, Problem, Reason, ResourceId, Service, Settings, StringMap, quoted};
use crate::planner::ClaimInput;
use crate::renames::KeyRule;

/// For each member, what is wrong with its sources and its record, and which of its tags lost out.
pub(super) fn of(
    resource: &ResourceId,
    members: &[ClaimInput],
    keys: &[Key],
    settings: &Settings,
) -> Vec<Vec<Problem>> {
    let mut problems: Vec<_> = members
        .iter()
        .map(|member| own_problems(member, settings))
        .collect();
    for key in keys {
        for claim_intent in &key.claim_intents {
            let Intent::Wants(want) = claim_intent.intent else {
                continue;
            };
            let (reason, why) = match key.action {
                KeyAction::Write(winner, other)
                    if other.value != want.value && !want.is_fallback() =>
                {
                    let other = &members[winner].desired.claim.id;
                    let other = format!("{}/{}", other.namespace, other.name);
                    (
                        Reason::TagConflict,
                        format!(
                            "the claim {other} shares {resource} and its value takes precedence"
                        ),
                    )
                }
                KeyAction::NoRoom | KeyAction::Evict(_) => {
                    let limit = resource.service().max_tags();
                    (
                        Reason::TagLimitReached,
                        format!("{resource} is at its limit of {limit} tags; remove some"),
                    )
                }
                _ => continue,
            };
            let message = format!("Tag {} is not applied: {why}.", quoted(&want.tag.key));
            let claim = &members[claim_intent.member].desired.claim.id;
            problems[claim_intent.member]
                .push(Problem::new(reason, claim, message).about(&want.tag.key));
        }
    }
    problems
}

fn own_problems(
    ClaimInput {
        storage,
        desired,
        record_error,
        ..
    }: &ClaimInput,
    settings: &Settings,
) -> Vec<Problem> {
    let mut problems = desired.problems.clone();
    if let Some(error) = record_error {
        let message = format!(
            "The annotation {} of {} {error}.",
            settings.annotations.owned, storage.id
        );
        problems.push(Problem::new(
            Reason::OwnershipRecord,
            &desired.claim.id,
            message,
        ));
    }
    problems
}

/// By the position of each member that has any, the tags that are [withheld](KeyPlanner::withholds) from it.
pub(super) fn withheld<'a>(
    key_planner: &KeyPlanner,
    keys: &[Key<'a>],
) -> BTreeMap<usize, Vec<&'a str>> {
    let mut withheld: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for key in keys {
        for claim_intent in &key.claim_intents {
            if let Intent::Wants(want) = claim_intent.intent
                && key_planner.withholds(key, want)
            {
                withheld
                    .entry(claim_intent.member)
                    .or_default()
                    .push(&want.tag.key);
            }
        }
    }
    withheld
}

/// Adds to the Warning about the claim's own unreadable tags. If the unreadable source is a parent, it gets a new one.
pub(super) fn tell_withheld(
    problems: &mut Vec<Problem>,
    member: &ClaimInput,
    resource: &ResourceId,
    keys: &[&str],
) {
    let tags = match keys {
        [key] => format!("Tag {} is", quoted(key)),
        keys => format!("{} tags are", keys.len()),
    };
    let message = format!(
        "{tags} withheld: an unreadable source may have set another value, and the tags of {resource} may not be read."
    );
    let claim = &member.desired.claim.id;
    match problems
        .iter_mut()
        .find(|problem| problem.reason == Reason::UnreadableTags && problem.object == *claim)
    {
        Some(problem) => problem.message = format!("{} {message}", problem.message),
        None => problems.push(Problem::new(Reason::UnreadableTags, claim, message)),
    }
}

/// With a `key_rule`, no source could give the key a value.
pub(super) fn required_missing(
    member: &ClaimInput,
    policy: &Policy,
    key: &str,
    key_rule: Option<&KeyRule>,
) -> Problem {
    let advice = match (key_rule, member.desired.ignored) {
        (Some(key_rule), _) => format!(
            "it is dropped by {}, so mend one of the two",
            key_rule.source()
        ),
        (None, Some(why)) => why.to_string(),
        (None, None) => "give it a value".to_owned(),
    };
    let message = format!(
        "Tag {} is missing or empty, and {} requires it; {advice}.",
        quoted(key),
        policy.id
    );
    Problem::new(
        Reason::RequiredTagMissing,
        &member.desired.claim.id,
        message,
    )
    .about(key)
}

/// The values among `tags` that break a rule. Where the claim itself asks for a wrong one, it has been told already.
pub(super) fn bad_values(member: &ClaimInput, tags: &StringMap, service: Service) -> Vec<Problem> {
    let mut problems = Vec::new();
    for policy in &member.desired.policies {
        for (key, value, rule) in broken_rules(policy, tags, service) {
            let identity = service.key_id(key);
            if rejections(&member.desired, service)
                .iter()
                .any(|told| told.identity == identity && told.value == value)
            {
                continue;
            }
            let message = format!(
                "Tag {} is {} in the cloud, and {} allows only {rule}; correct it there, or name the key in a source.",
                quoted(key),
                quoted(value),
                policy.id
            );
            problems.push(
                Problem::new(Reason::ValueNotAllowed, &member.desired.claim.id, message).about(key),
            );
        }
    }
    problems
}

pub(super) fn not_renamed(member: &ClaimInput, obstacle: &RenameObstacle) -> Problem {
    Problem::new(
        obstacle.reason,
        &member.desired.claim.id,
        obstacle.message.clone(),
    )
    .about(&obstacle.key)
}
