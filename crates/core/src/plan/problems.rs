//! What a plan has to tell each claim.

use std::collections::BTreeMap;

use super::judge::Judge;
use super::key::{Fate, Key};
use super::retire::Obstacle;
use super::stance::Stance;
use crate::desired::{broken_rules, rejections};
use crate::model::{Pairs, Policy, Problem, Reason, ResourceId, Service, Settings, quoted};
use crate::planner::Member;
use crate::renames::Retirement;

/// For each member, what is wrong with its sources and its record, and which of its tags lost out.
pub(super) fn of(resource: &ResourceId, members: &[Member], keys: &[Key], settings: &Settings) -> Vec<Vec<Problem>> {
    let mut problems: Vec<_> = members.iter().map(|member| own_problems(member, settings)).collect();
    for key in keys {
        for voice in &key.voices {
            let Stance::Wants(want) = voice.stance else { continue };
            let (reason, why) = match key.fate {
                Fate::Write(winner, other) if other.value != want.value && !want.is_fallback() => {
                    let rival = &members[winner].desired.claim.id;
                    let rival = format!("{}/{}", rival.namespace, rival.name);
                    (Reason::TagConflict, format!("the claim {rival} shares {resource} and its value takes precedence"))
                }
                Fate::NoRoom | Fate::Evict(_) => {
                    let limit = resource.service().max_tags();
                    (Reason::TagLimitReached, format!("{resource} is at its limit of {limit} tags; remove some"))
                }
                _ => continue,
            };
            let message = format!("Tag {} is not applied: {why}.", quoted(&want.tag.key));
            let claim = &members[voice.member].desired.claim.id;
            problems[voice.member].push(Problem::new(reason, claim, message).about(&want.tag.key));
        }
    }
    problems
}

fn own_problems(Member { holder, desired, record_error, .. }: &Member, settings: &Settings) -> Vec<Problem> {
    let mut problems = desired.problems.clone();
    if let Some(error) = record_error {
        let message = format!("The annotation {} of {} {error}.", settings.annotations.owned, holder.id);
        problems.push(Problem::new(Reason::OwnershipRecord, &desired.claim.id, message));
    }
    problems
}

/// By the position of each member that has any, the tags that are [withheld](Judge::withholds) from it.
pub(super) fn withheld<'a>(judge: &Judge, keys: &[Key<'a>]) -> BTreeMap<usize, Vec<&'a str>> {
    let mut withheld: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for key in keys {
        for voice in &key.voices {
            if let Stance::Wants(want) = voice.stance
                && judge.withholds(key, want)
            {
                withheld.entry(voice.member).or_default().push(&want.tag.key);
            }
        }
    }
    withheld
}

/// Adds to the Warning about the claim's own unreadable tags. If the unreadable source is a parent, it gets a new one.
pub(super) fn tell_withheld(problems: &mut Vec<Problem>, member: &Member, resource: &ResourceId, keys: &[&str]) {
    let tags = match keys {
        [key] => format!("Tag {} is", quoted(key)),
        keys => format!("{} tags are", keys.len()),
    };
    let message = format!(
        "{tags} withheld: an unreadable source may have set another value, and the tags of {resource} may not be read."
    );
    let claim = &member.desired.claim.id;
    match problems.iter_mut().find(|problem| problem.reason == Reason::UnreadableTags && problem.object == *claim) {
        Some(problem) => problem.message = format!("{} {message}", problem.message),
        None => problems.push(Problem::new(Reason::UnreadableTags, claim, message)),
    }
}

/// With a `retirement`, no source could give the key a value.
pub(super) fn required_missing(
    member: &Member,
    policy: &Policy,
    key: &str,
    retirement: Option<&Retirement>,
) -> Problem {
    let advice = match (retirement, member.desired.hands_off) {
        (Some(retirement), _) => format!("it is dropped by {}, so mend one of the two", retirement.source()),
        (None, Some(why)) => why.to_string(),
        (None, None) => "give it a value".to_owned(),
    };
    let message = format!("Tag {} is missing or empty, and {} requires it; {advice}.", quoted(key), policy.id);
    Problem::new(Reason::RequiredTagMissing, &member.desired.claim.id, message).about(key)
}

/// The values among `tags` that break a rule. Where the claim itself asks for a wrong one, it has been told already.
pub(super) fn bad_values(member: &Member, tags: &Pairs, service: Service) -> Vec<Problem> {
    let mut problems = Vec::new();
    for policy in &member.desired.policies {
        for (key, value, rule) in broken_rules(policy, tags, service) {
            let identity = service.key_id(key);
            if rejections(&member.desired, service).iter().any(|told| told.identity == identity && told.value == value)
            {
                continue;
            }
            let message = format!(
                "Tag {} is {} in the cloud, and {} allows only {rule}; correct it there, or name the key in a source.",
                quoted(key),
                quoted(value),
                policy.id
            );
            problems.push(Problem::new(Reason::ValueNotAllowed, &member.desired.claim.id, message).about(key));
        }
    }
    problems
}

pub(super) fn not_renamed(member: &Member, obstacle: &Obstacle) -> Problem {
    Problem::new(obstacle.reason, &member.desired.claim.id, obstacle.message.clone()).about(&obstacle.key)
}
