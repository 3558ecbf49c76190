//! Fits the wanted tags into the resource's limit, which foreign tags count towards.

use super::Change;
use super::key::{Key, KeyAction};
use crate::desired::Level;
use crate::model::{Observed, Presence, Service};
use crate::record::Source;
use crate::renames::KeyRule;

/// Refuses the additions that do not fit, and evicts owned keys for enforced ones. The `others` get what
/// room is left. Returns whether removals must precede additions.
pub(super) fn fit(
    keys: &mut [Key<'_>],
    others: &mut Vec<Change>,
    observed: &Observed,
    service: Service,
) -> bool {
    let room = observed.room(service);
    let limit = room.unwrap_or(service.max_tags());
    // Without a read, every owned key is presumed to be there, and nothing is known of foreign ones.
    let takes_room = |key: &Key| match key.presence {
        Presence::Present { .. } => true,
        Presence::Unknown => room.is_none() && key.recorded_source().is_some(),
        Presence::Absent => false,
    };
    let before_removals = if room.is_some() {
        observed
            .tags()
            .keys()
            .filter(|key| service.counts_towards_limit(key))
            .count()
    } else {
        keys.iter().filter(|key| takes_room(key)).count()
    };
    // A renamed key goes only after its successor has come, so it makes no room.
    let makes_room = |key: &&Key| {
        matches!(
            key.action,
            KeyAction::Remove
                | KeyAction::Retire(KeyRule {
                    successor: None,
                    ..
                })
        )
    };
    let removals = keys
        .iter()
        .filter(makes_room)
        .filter(|key| takes_room(key))
        .count();
    let mut used = before_removals.saturating_sub(removals);

    let mut evictable = evictable(keys, takes_room);
    let mut added = 0;
    for Addition {
        is_optional,
        position,
        ..
    } in additions(keys)
    {
        if matches!(keys[position].action, KeyAction::Evict(_)) {
            continue;
        }
        let needs = usize::from(!takes_room(&keys[position]));
        let excess = (used + needs).saturating_sub(limit);
        let may_evict = if is_optional { 0 } else { evictable.len() };
        if excess <= may_evict {
            for evicted in evictable.split_off(evictable.len() - excess) {
                keys[evicted].action = KeyAction::Evict(keys[position].identity);
            }
            used = used + needs - excess;
            added += needs;
        } else if needs > 0 {
            keys[position].action = KeyAction::NoRoom;
        }
    }
    others.retain(|change| {
        let needs = usize::from(change.from.is_none() && change.to.is_some());
        let fits = needs == 0 || used < limit;
        if fits {
            (used, added) = (used + needs, added + needs);
        }
        fits
    });
    !observed.is_complete() || before_removals + added > limit
}

/// Ordered as room is given out: enforced keys first, and then the operator's before the tenant's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Addition {
    is_optional: bool,
    level: Level,
    position: usize,
}

fn additions(keys: &[Key]) -> Vec<Addition> {
    let addition = |(position, key): (usize, &Key)| match (key.action, key.presence) {
        (KeyAction::Write(_, want), Presence::Absent | Presence::Unknown) => Some(Addition {
            is_optional: !want.is_enforced(),
            level: want.level(),
            position,
        }),
        (KeyAction::Inherit(..), Presence::Absent | Presence::Unknown) => Some(Addition {
            is_optional: true,
            level: Level::Claim,
            position,
        }),
        _ => None,
    };
    let mut additions: Vec<_> = keys.iter().enumerate().filter_map(addition).collect();
    additions.sort_unstable();
    additions
}

/// The positions of the keys that may be evicted. The last goes first, and those are the tenant's.
fn evictable(keys: &[Key], takes_room: impl Fn(&Key) -> bool) -> Vec<usize> {
    let evicted = |(position, key): (usize, &Key)| {
        let source = key
            .source()
            .filter(|_| matches!(key.action, KeyAction::Write(..) | KeyAction::Keep))?;
        (key.is_evictable && source != Source::Enforced && takes_room(key))
            .then_some((source.is_tenant(), position))
    };
    let mut evictable: Vec<_> = keys.iter().enumerate().filter_map(evicted).collect();
    evictable.sort_unstable();
    evictable
        .into_iter()
        .map(|(_, position)| position)
        .collect()
}
