//! Which changes count towards `--hold-changes`, and on whose count.
//!
//! | Counts                                                       | Never waits                                      |
//! |--------------------------------------------------------------|--------------------------------------------------|
//! | Removing a key or giving a value back                        | Adding a key                                     |
//! | Overwriting for the flags, a policy, a class or a Namespace  | Overwriting for a claim, StatefulSet or owner    |
//! | A policy's `rename` and `remove`                             | Repairs, and a newly bound volume's first tags   |

use super::Change;
use super::intent::{WantedTag, renamed_from};
use super::key::{Key, KeyAction};
use super::key_planner::KeyPlanner;
use crate::model::{EditScope, Presence};
use crate::record::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loss {
    pub kind: LossKind,
    /// The widest edit that can have caused it. A policy's template may also change because a claim's label did.
    pub edit_scope: EditScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LossKind {
    /// Neither a read nor the record tells the present value, so the write may well change nothing.
    PossibleOverwrite,
    Overwrite,
    /// A value that is given back is a removal too.
    Removal,
    /// Of a key under `--protect-tags`. It always waits.
    ProtectedRemoval,
}

impl EditScope {
    fn of(source: Source) -> Self {
        match source {
            Source::Namespace => Self::Namespace,
            _ if source.is_tenant() => Self::Claim,
            _ => Self::Operator,
        }
    }
}

pub(super) fn of(key: &Key, change: &Change, key_planner: &KeyPlanner) -> Option<Loss> {
    let edit_scope = match key.action {
        KeyAction::Write(_, want) => return overwrite(key, want, change, key_planner),
        KeyAction::Inherit(..) => {
            return change.from.is_some().then_some(Loss {
                kind: LossKind::Overwrite,
                edit_scope: EditScope::Operator,
            });
        }
        // It was admitted before, and a read has yet to show it.
        _ if key.recorded.undone_at.is_some() && key.history.is_ours(key.presence) => return None,
        KeyAction::Remove | KeyAction::GiveBack if key.is_inherited() => EditScope::Claim,
        KeyAction::Remove | KeyAction::GiveBack
            if !is_rename_changing(key, key_planner) && !may_have_been_copied(key, key_planner) =>
        {
            EditScope::of(key.source()?)
        }
        _ => EditScope::Operator,
    };
    let is_protected = key_planner
        .settings
        .protection
        .is_protected(key_planner.service, key.identity);
    Some(Loss {
        kind: if is_protected {
            LossKind::ProtectedRemoval
        } else {
            LossKind::Removal
        },
        edit_scope,
    })
}

fn overwrite(
    key: &Key,
    want: WantedTag,
    change: &Change,
    key_planner: &KeyPlanner,
) -> Option<Loss> {
    let (old, new) = (key.recorded_source(), want.level().source());
    let is_addition = change.from.is_none() && (key.presence != Presence::Unknown || old.is_none());
    let is_first = key.is_inherited() || (key_planner.context.is_untagged && old.is_none());
    if is_addition || is_first || key.is_adopted || key.recorded.was_brought_to(want.value) {
        return None;
    }
    let is_newly_copied = want.level().is_copy() && !key_planner.context.has_same_flags;
    let may_be_new_flags =
        old != Some(new) && (is_newly_copied || may_have_been_copied(key, key_planner));
    // Of two sources, it is the higher that has begun or ceased to name the key.
    let edit_scope = if may_be_new_flags || is_rename_changing(key, key_planner) {
        EditScope::Operator
    } else if want.tag.reads_namespace && old == Some(new) {
        EditScope::Namespace
    } else {
        EditScope::of(old.map_or(new, |old| old.max(new)))
    };

    let kind = if key.recorded.lacks_values() && change.from.is_none() {
        LossKind::PossibleOverwrite
    } else {
        LossKind::Overwrite
    };
    (edit_scope != EditScope::Claim).then_some(Loss { kind, edit_scope })
}

/// A copied label comes and goes with the flags as well as with its object, and then on every volume at once.
fn may_have_been_copied(key: &Key, key_planner: &KeyPlanner) -> bool {
    let claims = key_planner
        .members()
        .iter()
        .map(|member| member.desired.claim);
    let mut names = claims.flat_map(|claim| claim.labels.keys().chain(claim.annotations.keys()));
    !key_planner.context.has_same_flags
        && match key.recorded_source() {
            Some(Source::Claim) => {
                names.any(|name| key_planner.service.key_id(name) == key.identity)
            }
            source => source == Some(Source::OwnerLabel),
        }
}

/// Whether the key comes or goes because a policy has begun or ceased to rename, and not because of its source.
fn is_rename_changing(key: &Key, key_planner: &KeyPlanner) -> bool {
    let recorded = key.recorded.renamed_from.as_ref();
    if let KeyAction::Write(_, want) = key.action {
        return renamed_from(want.tag, key_planner.service).as_ref() != recorded;
    }
    let mut tags = key_planner
        .members()
        .iter()
        .flat_map(|member| member.desired.tags.values());
    recorded.is_some_and(|old| tags.any(|tag| key_planner.service.key_id(&tag.written.key) == *old))
}
