//! Carries out a policy's `remove` and `rename`, the only ways in which a foreign key goes.
//!
//! The sources' own keys are renamed before they are planned. What is left for here, with `team` renamed to `unit`:
//!
//! | `team` on the volume | `unit`                    | What happens                                       |
//! |----------------------|---------------------------|----------------------------------------------------|
//! | anyone's             | named by a source         | `team` goes once `unit` is written                 |
//! | someone else's       | named by a source         | likewise, and `unit` is to give that value back    |
//! | anyone's             | frozen, held or refused   | `team` stays                                       |
//! | foreign, `db`        | absent, empty or fallback | `unit=db` is written and not owned; `team` goes    |
//! | foreign, `db`        | `db`                      | `team` goes                                        |
//! | foreign, `db`        | foreign, `web`            | both stay, with a Warning: either may be right |

use super::intent::{Intent, renamed_from};
use super::key::{Key, KeyAction};
use super::key_planner::KeyPlanner;
use crate::desired::{UnknownSource, broken_rules};
use crate::model::{Policy, Presence, Reason, StringMap, quoted};
use crate::planner::Goal;
use crate::record::Source;
use crate::renames::{KeyRule, KeyRules, NewKey};

/// Why a key is not renamed. Every claim of the resource is told.
pub(super) struct RenameObstacle {
    pub reason: Reason,
    pub key: String,
    pub message: String,
}

impl RenameObstacle {
    fn new(reason: Reason, key: &str, key_rule: &KeyRule, why: &str) -> Self {
        let message = format!(
            "Tag {} is not renamed as {} asks: {why}.",
            quoted(key),
            key_rule.policy
        );
        Self {
            reason,
            key: key.to_owned(),
            message,
        }
    }
}

/// Whether the old key may go, once any write of the new one has been made.
enum RenameSteps {
    Clear,
    /// The old key is ours and nothing names either key, so it goes as any other would.
    Unneeded,
    Wait,
    Blocked(Reason, String),
}

/// The policies that select any of the members, the one that wins last.
pub(super) fn policies<'a>(key_planner: &KeyPlanner<'a>) -> Vec<&'a Policy> {
    let all = key_planner
        .members()
        .iter()
        .flat_map(|member| member.desired.policies.iter().copied());
    let mut policies: Vec<&Policy> = all.collect();
    policies.sort_by(|a, b| a.rank().cmp(&b.rank()));
    policies.dedup_by(|a, b| a.id == b.id);
    policies
}

/// Changes the actions of the retired keys and their successors, and adds those that no member names or owns.
pub(super) fn apply<'a>(
    keys: &mut Vec<Key<'a>>,
    key_rules: &'a KeyRules<'a>,
    key_planner: &KeyPlanner<'a>,
) -> Vec<RenameObstacle> {
    let mut obstacles = Vec::new();
    for (identity, key_rule) in key_rules.iter() {
        // Policies may retire many keys, of which a resource has few.
        let is_absent =
            key_planner.observed.presence(key_planner.service, identity) == Presence::Absent;
        if is_absent && !keys.iter().any(|key| key.identity == identity) {
            continue;
        }
        let old = position(keys, identity, key_planner);
        if keys[old].expected == Presence::Absent
            && keys[old].presence == Presence::Absent
            && is_at_disposal(&keys[old], key_rule, key_planner)
        {
            keys[old].action = KeyAction::LetGo;
        }
        if !may_retire(&keys[old], key_rule, key_planner) {
            continue;
        }

        let is_held = key_planner.context.held.contains(identity);
        let way = match &key_rule.successor {
            Some(successor) if is_held => {
                let new = position(keys, &successor.identity, key_planner);
                hold_back(&mut keys[new], identity, key_planner);
                RenameSteps::Wait
            }
            None if is_held => RenameSteps::Wait,
            Some(successor) => {
                let new = position(keys, &successor.identity, key_planner);
                let Ok([old, new]) = keys.get_disjoint_mut([old, new]) else {
                    continue;
                };
                make_way(
                    new,
                    Rename {
                        key_rule,
                        successor,
                        old,
                        value: value_to_move(old),
                    },
                    key_planner,
                )
            }
            None => RenameSteps::Clear,
        };
        let key = &mut keys[old];
        match way {
            RenameSteps::Clear if key_planner.is_removal_on() => {
                key.action = KeyAction::Retire(key_rule)
            }
            RenameSteps::Clear => key.action = KeyAction::Leftover,
            RenameSteps::Unneeded => {}
            RenameSteps::Wait => stay(key),
            RenameSteps::Blocked(reason, why) => {
                stay(key);
                obstacles.push(RenameObstacle::new(reason, identity, key_rule, &why));
            }
        }
    }
    keys.sort_by_key(|key| key.identity);
    obstacles
}

/// Keeps each old key whose successor turned out to have no room.
pub(super) fn keep_where_full(keys: &mut [Key<'_>]) -> Vec<RenameObstacle> {
    let lacks_room = |key: &&Key| matches!(key.action, KeyAction::NoRoom | KeyAction::Evict(_));
    let refused: Vec<&str> = keys
        .iter()
        .filter(lacks_room)
        .map(|key| key.identity)
        .collect();
    let mut obstacles = Vec::new();
    for key in keys {
        if let KeyAction::Retire(key_rule) = key.action
            && let Some(successor) = &key_rule.successor
            && refused.contains(&successor.identity.as_str())
        {
            key.action = KeyAction::Keep;
            let why = format!(
                "there is no room to add {} first; remove some tags",
                quoted(successor.written)
            );
            obstacles.push(RenameObstacle::new(
                Reason::TagLimitReached,
                key.identity,
                key_rule,
                &why,
            ));
        }
    }
    obstacles
}

/// Has each new key that a source names owe the old key's foreign value, as if the source had overwritten it there.
pub(super) fn move_values<'a>(keys: &mut [Key<'a>], key_planner: &KeyPlanner<'a>) {
    for old in 0..keys.len() {
        let Some(new) = successor(keys, &keys[old]).map(|new| new.identity) else {
            continue;
        };
        let Some(found) = keys[old].history.theirs.filter(|found| !found.is_empty()) else {
            continue;
        };
        let is_unrecorded = keys[old].recorded_source().is_none();
        let Some(new) = keys.iter_mut().find(|key| key.identity == new) else {
            continue;
        };
        if let KeyAction::Write(_, want) = new.action
            && !(is_unrecorded
                && key_planner
                    .context
                    .adoption
                    .covers(found, want.value, want.level()))
            && new.history.theirs != Some(found)
        {
            (new.history.theirs, new.history.is_moved) = (Some(found), true);
        }
    }
}

/// The key that takes the place of `old`, if that is about to go by a rename.
pub(super) fn successor<'k, 'a>(keys: &'k [Key<'a>], old: &Key) -> Option<&'k Key<'a>> {
    let KeyAction::Retire(KeyRule {
        successor: Some(successor),
        ..
    }) = old.action
    else {
        return None;
    };
    keys.iter().find(|key| key.identity == successor.identity)
}

/// A rename that is held adds nothing, so that withdrawing it leaves nothing.
fn hold_back(new: &mut Key, old: &str, key_planner: &KeyPlanner) {
    if let KeyAction::Write(_, want) = new.action
        && renamed_from(want.tag, key_planner.service).as_deref() == Some(old)
        && new.recorded_source().is_none()
    {
        new.action = KeyAction::Keep;
    }
}

fn position<'a>(keys: &mut Vec<Key<'a>>, identity: &'a str, key_planner: &KeyPlanner<'a>) -> usize {
    keys.iter()
        .position(|key| key.identity == identity)
        .unwrap_or_else(|| {
            keys.push(key_planner.key(identity, Vec::new()));
            keys.len() - 1
        })
}

fn stay(key: &mut Key<'_>) {
    if matches!(
        key.action,
        KeyAction::Remove | KeyAction::GiveBack | KeyAction::Leftover
    ) {
        key.action = KeyAction::Keep;
    }
}

/// Whether the key is certainly unwanted by the resource's claims that the policy does not select.
fn is_at_disposal(key: &Key, key_rule: &KeyRule, key_planner: &KeyPlanner) -> bool {
    let is_selected = |member: usize| {
        key_planner.members()[member]
            .desired
            .policies
            .iter()
            .any(|policy| policy.id == *key_rule.policy)
    };
    let lets_go = key
        .claim_intents
        .iter()
        .all(|claim_intent| match claim_intent.intent {
            Intent::Wants(_) => false,
            Intent::Frozen => {
                is_selected(claim_intent.member)
                    && claim_intent.recorded() != Some(Source::Enforced)
            }
            Intent::Releases => true,
        });
    lets_go && key_planner.unseen_source(key.identity).is_none()
}

/// Whether the key is ours and would go even if no policy retired it.
fn is_released(key: &Key) -> bool {
    key.is_own() && !key.is_frozen()
}

fn may_retire(key: &Key, key_rule: &KeyRule, key_planner: &KeyPlanner) -> bool {
    let is_left_alone = || {
        !key_planner.plan_input.unseen.is_empty()
            || key_planner
                .members()
                .iter()
                .any(|any| any.desired.ignored.is_some())
    };
    // Once reads are denied, a foreign value is only as it was last seen.
    let is_readable = key_planner.observed.is_complete();
    let is_foreign_to_released =
        key_planner.plan_input.goal == Goal::Released && key.recorded_source().is_none();
    let is_within_reach = match key.presence {
        Presence::Absent => false,
        Presence::Unknown => is_released(key),
        Presence::Present { .. } => {
            is_released(key) || (is_readable && !is_left_alone() && !is_foreign_to_released)
        }
    };
    is_within_reach
        && is_at_disposal(key, key_rule, key_planner)
        && key_planner
            .settings
            .protection
            .may_remove(key_planner.service, key.identity, true)
}

/// The value that the old key would be left with if nothing named it.
fn value_to_move<'a>(key: &Key<'a>) -> Option<&'a str> {
    if key.is_frozen() {
        key.presence.value()
    } else {
        key.history.theirs
    }
}

/// What an old key has to pass on.
struct Rename<'k, 'a> {
    key_rule: &'a KeyRule<'a>,
    successor: &'a NewKey<'a>,
    value: Option<&'a str>,
    old: &'k Key<'a>,
}

fn make_way<'a>(
    new: &mut Key<'a>,
    rename: Rename<'_, 'a>,
    key_planner: &KeyPlanner<'a>,
) -> RenameSteps {
    if new.is_frozen()
        && new.history.is_ours(new.presence)
        && rename.value.is_some_and(|value| new.has(value))
    {
        return RenameSteps::Clear;
    }
    if new.is_frozen() || key_planner.context.held.contains(new.identity) {
        return RenameSteps::Wait;
    }
    if new
        .claim_intents
        .iter()
        .any(|claim_intent| matches!(claim_intent.intent, Intent::Wants(want) if !want.yields()))
    {
        return match new.action {
            KeyAction::Write(_, want)
                if !rename.old.is_frozen() || rename.value == Some(want.value) =>
            {
                let original = new
                    .history
                    .theirs
                    .filter(|original| !original.is_empty() && !new.history.is_moved);
                match (
                    rename.old.history.theirs.filter(|value| !value.is_empty()),
                    original,
                ) {
                    (Some(value), Some(original)) if value != original => {
                        conflict(value, rename.successor, original)
                    }
                    _ => RenameSteps::Clear,
                }
            }
            _ => RenameSteps::Wait,
        };
    }
    let Some(value) = rename.value else {
        return match (new.action, new.presence) {
            (KeyAction::Write(..), _) => RenameSteps::Clear,
            (KeyAction::Avoid, Presence::Unknown) => RenameSteps::Wait,
            _ => RenameSteps::Unneeded,
        };
    };
    let has_unreadable_source = key_planner
        .members()
        .iter()
        .flat_map(|member| &member.desired.unknown_sources)
        .any(UnknownSource::is_unreadable);
    if has_unreadable_source {
        return RenameSteps::Wait;
    }
    if let Some((reason, why)) = why_refused(rename.successor, value, key_planner) {
        return RenameSteps::Blocked(reason, why);
    }

    match (new.action, new.presence.value()) {
        (KeyAction::Inherit(_, other), _) if other == value => RenameSteps::Clear,
        // Which way is open shows once the new key has settled.
        (KeyAction::Inherit(..) | KeyAction::GiveBack, _) => RenameSteps::Wait,
        (_, Some(present)) if present == value && rename.old.history.is_ours(new.presence) => {
            // The source of the old key cannot be read, so its entry moves with its value. The old key goes after that.
            new.claim_intents.clone_from(&rename.old.claim_intents);
            new.history = rename.old.history.clone();
            new.history.is_moved = true;
            (new.history.renamed_from, new.action) =
                (Some(rename.old.identity.to_owned()), KeyAction::Keep);
            RenameSteps::Wait
        }
        (_, Some(present)) if present == value => {
            // It stands for a foreign value from now on, and must outlast the policy.
            (new.history.theirs, new.history.is_moved) = (Some(value), true);
            new.action = KeyAction::LetGo;
            RenameSteps::Clear
        }
        (KeyAction::Remove | KeyAction::Leftover, _) => RenameSteps::Wait,
        (_, Some(present)) if !present.is_empty() && !new.is_own() => {
            conflict(value, rename.successor, present)
        }
        _ => {
            new.action = KeyAction::Inherit(rename.key_rule, value);

            RenameSteps::Clear
        }
    }
}

/// Someone else has given the old key and the new one different values, and either may be the right one.
fn conflict(value: &str, successor: &NewKey, other: &str) -> RenameSteps {
    let (value, new_key, other) = (quoted(value), quoted(successor.written), quoted(other));
    let why = format!(
        "it is {value}, and someone has set {new_key} to {other} already; remove the wrong one"
    );
    RenameSteps::Blocked(Reason::TagConflict, why)
}

/// Why `value` may not be written under the new key, if it may not.
fn why_refused(
    successor: &NewKey,
    value: &str,
    key_planner: &KeyPlanner,
) -> Option<(Reason, String)> {
    let (service, key) = (key_planner.service, successor.written);
    if let Some(why_refused) = successor.why_refused(service, &key_planner.settings.protection) {
        return Some(why_refused);
    }
    let moved = StringMap::from([(&*service.rewrite_key(key), value)]);
    policies(key_planner).into_iter().find_map(|policy| {
        let (_, _, rule) = broken_rules(policy, &moved, service).next()?;
        let why = format!(
            "its value is {}, and for {} {} allows only {rule}",
            quoted(value),
            quoted(key),
            policy.id
        );
        Some((Reason::ValueNotAllowed, why))
    })
}
