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
//! | foreign, `db`        | foreign, `web`            | both stay, with a Warning: either may be the truth |

use super::judge::Judge;
use super::key::{Fate, Key};
use super::stance::{Stance, renamed_from};
use crate::desired::{Gap, broken_rules};
use crate::model::{Pairs, Policy, Presence, Reason, quoted};
use crate::planner::Goal;
use crate::record::Source;
use crate::renames::{Retirement, Retirements, Successor};

/// Why a key is not renamed. Every claim of the resource is told.
pub(super) struct Obstacle {
    pub reason: Reason,
    pub key: String,
    pub message: String,
}

impl Obstacle {
    fn new(reason: Reason, key: &str, retirement: &Retirement, why: &str) -> Self {
        let message = format!("Tag {} is not renamed as {} asks: {why}.", quoted(key), retirement.policy);
        Self { reason, key: key.to_owned(), message }
    }
}

/// Whether the old key may go, once any write of the new one has been made.
enum Way {
    Clear,
    /// The old key is ours and nothing names either key, so it goes as any other would.
    Unneeded,
    Wait,
    Blocked(Reason, String),
}

/// The policies that select any of the members, the one that wins last.
pub(super) fn policies<'a>(judge: &Judge<'a>) -> Vec<&'a Policy> {
    let all = judge.members().iter().flat_map(|member| member.desired.policies.iter().copied());
    let mut policies: Vec<&Policy> = all.collect();
    policies.sort_by(|a, b| a.rank().cmp(&b.rank()));
    policies.dedup_by(|a, b| a.id == b.id);
    policies
}

/// Changes the fates of the retired keys and their successors, and adds those that no member names or owns.
pub(super) fn apply<'a>(keys: &mut Vec<Key<'a>>, retirements: &'a Retirements<'a>, judge: &Judge<'a>) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for (identity, retirement) in retirements.iter() {
        // Policies may retire many keys, of which a resource has few.
        let is_absent = judge.observed.presence(judge.service, identity) == Presence::Absent;
        if is_absent && !keys.iter().any(|key| key.identity == identity) {
            continue;
        }
        let old = position(keys, identity, judge);
        if keys[old].expected == Presence::Absent
            && keys[old].presence == Presence::Absent
            && is_at_disposal(&keys[old], retirement, judge)
        {
            keys[old].fate = Fate::LetGo;
        }
        if !may_retire(&keys[old], retirement, judge) {
            continue;
        }

        let is_held = judge.context.held.contains(identity);
        let way = match &retirement.successor {
            Some(successor) if is_held => {
                let new = position(keys, &successor.identity, judge);
                hold_back(&mut keys[new], identity, judge);
                Way::Wait
            }
            None if is_held => Way::Wait,
            Some(successor) => {
                let new = position(keys, &successor.identity, judge);
                let Ok([old, new]) = keys.get_disjoint_mut([old, new]) else { continue };
                make_way(new, Rename { retirement, successor, old, value: value_to_move(old) }, judge)
            }
            None => Way::Clear,
        };
        let key = &mut keys[old];
        match way {
            Way::Clear if judge.is_removal_on() => key.fate = Fate::Retire(retirement),
            Way::Clear => key.fate = Fate::Leftover,
            Way::Unneeded => {}
            Way::Wait => stay(key),
            Way::Blocked(reason, why) => {
                stay(key);
                obstacles.push(Obstacle::new(reason, identity, retirement, &why));
            }
        }
    }
    keys.sort_by_key(|key| key.identity);
    obstacles
}

/// Keeps each old key whose successor turned out to have no room.
pub(super) fn keep_where_full(keys: &mut [Key<'_>]) -> Vec<Obstacle> {
    let lacks_room = |key: &&Key| matches!(key.fate, Fate::NoRoom | Fate::Evict(_));
    let refused: Vec<&str> = keys.iter().filter(lacks_room).map(|key| key.identity).collect();
    let mut obstacles = Vec::new();
    for key in keys {
        if let Fate::Retire(retirement) = key.fate
            && let Some(successor) = &retirement.successor
            && refused.contains(&successor.identity.as_str())
        {
            key.fate = Fate::Keep;
            let why = format!("there is no room to add {} first; remove some tags", quoted(successor.written));
            obstacles.push(Obstacle::new(Reason::TagLimitReached, key.identity, retirement, &why));
        }
    }
    obstacles
}

/// Has each new key that a source names owe the old key's foreign value, as if the source had overwritten it there.
pub(super) fn move_values<'a>(keys: &mut [Key<'a>], judge: &Judge<'a>) {
    for old in 0..keys.len() {
        let Some(new) = successor(keys, &keys[old]).map(|new| new.identity) else { continue };
        let Some(found) = keys[old].history.theirs.filter(|found| !found.is_empty()) else { continue };
        let is_unrecorded = keys[old].recorded_source().is_none();
        let Some(new) = keys.iter_mut().find(|key| key.identity == new) else { continue };
        if let Fate::Write(_, want) = new.fate
            && !(is_unrecorded && judge.context.adoption.covers(found, want.value, want.level()))
            && new.history.theirs != Some(found)
        {
            (new.history.theirs, new.history.is_moved) = (Some(found), true);
        }
    }
}

/// The key that takes the place of `old`, if that is about to go by a rename.
pub(super) fn successor<'k, 'a>(keys: &'k [Key<'a>], old: &Key) -> Option<&'k Key<'a>> {
    let Fate::Retire(Retirement { successor: Some(successor), .. }) = old.fate else { return None };
    keys.iter().find(|key| key.identity == successor.identity)
}

/// A rename that is held adds nothing, so that withdrawing it leaves nothing.
fn hold_back(new: &mut Key, old: &str, judge: &Judge) {
    if let Fate::Write(_, want) = new.fate
        && renamed_from(want.tag, judge.service).as_deref() == Some(old)
        && new.recorded_source().is_none()
    {
        new.fate = Fate::Keep;
    }
}

fn position<'a>(keys: &mut Vec<Key<'a>>, identity: &'a str, judge: &Judge<'a>) -> usize {
    keys.iter().position(|key| key.identity == identity).unwrap_or_else(|| {
        keys.push(judge.key(identity, Vec::new()));
        keys.len() - 1
    })
}

fn stay(key: &mut Key<'_>) {
    if matches!(key.fate, Fate::Remove | Fate::GiveBack | Fate::Leftover) {
        key.fate = Fate::Keep;
    }
}

/// Whether no sharer that the policy does not select has, or may have, a use for the key.
fn is_at_disposal(key: &Key, retirement: &Retirement, judge: &Judge) -> bool {
    let is_selected =
        |member: usize| judge.members()[member].desired.policies.iter().any(|policy| policy.id == *retirement.policy);
    let lets_go = key.voices.iter().all(|voice| match voice.stance {
        Stance::Wants(_) => false,
        Stance::Frozen => is_selected(voice.member) && voice.recorded() != Some(Source::Enforced),
        Stance::Releases => true,
    });
    lets_go && judge.unseen_source(key.identity).is_none()
}

/// Whether the key is ours and would go even if no policy retired it.
fn is_released(key: &Key) -> bool {
    key.is_own() && !key.is_frozen()
}

fn may_retire(key: &Key, retirement: &Retirement, judge: &Judge) -> bool {
    let is_left_alone =
        || !judge.stakes.unseen.is_empty() || judge.members().iter().any(|any| any.desired.hands_off.is_some());
    // Once reads are denied, a foreign value is only as it was last seen.
    let is_readable = judge.observed.is_complete();
    let is_foreign_to_released = judge.stakes.goal == Goal::Released && key.recorded_source().is_none();
    let is_within_reach = match key.presence {
        Presence::Absent => false,
        Presence::Unknown => is_released(key),
        Presence::Present { .. } => is_released(key) || (is_readable && !is_left_alone() && !is_foreign_to_released),
    };
    is_within_reach
        && is_at_disposal(key, retirement, judge)
        && judge.settings.protection.may_remove(judge.service, key.identity, true)
}

/// The value that the old key would be left with if nothing named it.
fn value_to_move<'a>(key: &Key<'a>) -> Option<&'a str> {
    if key.is_frozen() { key.presence.value() } else { key.history.theirs }
}

/// What an old key has to pass on.
struct Rename<'k, 'a> {
    retirement: &'a Retirement<'a>,
    successor: &'a Successor<'a>,
    value: Option<&'a str>,
    old: &'k Key<'a>,
}

fn make_way<'a>(new: &mut Key<'a>, rename: Rename<'_, 'a>, judge: &Judge<'a>) -> Way {
    if new.is_frozen() && new.history.is_ours(new.presence) && rename.value.is_some_and(|value| new.has(value)) {
        return Way::Clear;
    }
    if new.is_frozen() || judge.context.held.contains(new.identity) {
        return Way::Wait;
    }
    if new.voices.iter().any(|voice| matches!(voice.stance, Stance::Wants(want) if !want.yields())) {
        return match new.fate {
            Fate::Write(_, want) if !rename.old.is_frozen() || rename.value == Some(want.value) => {
                let owed = new.history.theirs.filter(|owed| !owed.is_empty() && !new.history.is_moved);
                match (rename.old.history.theirs.filter(|value| !value.is_empty()), owed) {
                    (Some(value), Some(owed)) if value != owed => conflict(value, rename.successor, owed),
                    _ => Way::Clear,
                }
            }
            _ => Way::Wait,
        };
    }
    let Some(value) = rename.value else {
        return match (new.fate, new.presence) {
            (Fate::Write(..), _) => Way::Clear,
            (Fate::Avoid, Presence::Unknown) => Way::Wait,
            _ => Way::Unneeded,
        };
    };
    let has_unreadable_source = judge.members().iter().flat_map(|member| &member.desired.gaps).any(Gap::is_unreadable);
    if has_unreadable_source {
        return Way::Wait;
    }
    if let Some((reason, why)) = objection(rename.successor, value, judge) {
        return Way::Blocked(reason, why);
    }

    match (new.fate, new.presence.value()) {
        (Fate::Inherit(_, other), _) if other == value => Way::Clear,
        // Which way is open shows once the new key has settled.
        (Fate::Inherit(..) | Fate::GiveBack, _) => Way::Wait,
        (_, Some(present)) if present == value && rename.old.history.is_ours(new.presence) => {
            // The source of the old key cannot be read, so its entry moves with its value. The old key goes after that.
            new.voices.clone_from(&rename.old.voices);
            new.history = rename.old.history.clone();
            new.history.is_moved = true;
            (new.history.renamed_from, new.fate) = (Some(rename.old.identity.to_owned()), Fate::Keep);
            Way::Wait
        }
        (_, Some(present)) if present == value => {
            // It stands for a foreign value from now on, and must outlast the policy.
            (new.history.theirs, new.history.is_moved) = (Some(value), true);
            new.fate = Fate::LetGo;
            Way::Clear
        }
        (Fate::Remove | Fate::Leftover, _) => Way::Wait,
        (_, Some(present)) if !present.is_empty() && !new.is_own() => conflict(value, rename.successor, present),
        _ => {
            new.fate = Fate::Inherit(rename.retirement, value);

            Way::Clear
        }
    }
}

/// Someone else has given the old key and the new one different values, and either may be the right one.
fn conflict(value: &str, successor: &Successor, other: &str) -> Way {
    let (value, new_key, other) = (quoted(value), quoted(successor.written), quoted(other));
    let why = format!("it is {value}, and someone has set {new_key} to {other} already; remove the wrong one");
    Way::Blocked(Reason::TagConflict, why)
}

/// Why `value` may not be written under the new key, if it may not.
fn objection(successor: &Successor, value: &str, judge: &Judge) -> Option<(Reason, String)> {
    let (service, key) = (judge.service, successor.written);
    if let Some(objection) = successor.objection(service, &judge.settings.protection) {
        return Some(objection);
    }
    let moved = Pairs::from([(&*service.rewrite_key(key), value)]);
    policies(judge).into_iter().find_map(|policy| {
        let (_, _, rule) = broken_rules(policy, &moved, service).next()?;
        let why = format!("its value is {}, and for {} {} allows only {rule}", quoted(value), quoted(key), policy.id);
        Some((Reason::ValueNotAllowed, why))
    })
}
