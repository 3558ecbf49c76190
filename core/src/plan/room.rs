//! Fits the wanted tags into the resource's limit, which foreign tags count towards.

use super::{Fate, Key};
use crate::observed::{Observed, Presence};
use crate::record::Source;
use crate::resource::Service;

/// Refuses the additions that do not fit, and evicts owned keys for enforced ones. Returns whether
/// removals must precede additions.
pub(super) fn fit(keys: &mut [Key<'_>], observed: &Observed, service: Service) -> bool {
    let room = observed.room(service);
    let limit = room.unwrap_or(service.max_tags());
    // Without a read, every owned key is presumed to be there, and nothing is known of foreign ones.
    let takes_room = |key: &Key| match key.presence {
        Presence::Present { .. } => true,
        Presence::Unknown => room.is_none() && key.owned,
        Presence::Absent => false,
    };
    let mut used = if room.is_some() {
        observed.tags().keys().filter(|key| service.counts_towards_limit(key)).count()
    } else {
        keys.iter().filter(|key| takes_room(key)).count()
    };
    let before_removals = used;
    used = used.saturating_sub(keys.iter().filter(|key| matches!(key.fate, Fate::Remove) && takes_room(key)).count());

    let mut additions: Vec<_> = (keys.iter().enumerate())
        .filter(|(_, key)| !matches!(key.presence, Presence::Present { .. }))
        .filter_map(|(at, key)| {
            if let Fate::Write(_, want) = key.fate { Some((!want.is_enforced(), want.level(), at)) } else { None }
        })
        .collect();
    additions.sort_unstable();
    let mut added = 0;
    for (optional, _, at) in additions {
        let needs = usize::from(!takes_room(&keys[at]));
        let mut victims: Vec<_> = (keys.iter().enumerate())
            .filter(|(_, key)| !optional && takes_room(key))
            .filter_map(|(at, key)| Some((key.evictable_source()?.is_tenant(), at)))
            .collect();
        victims.sort_unstable();
        let excess = (used + needs).saturating_sub(limit);
        if excess <= victims.len() {
            victims.iter().rev().take(excess).for_each(|&(_, victim)| keys[victim].fate = Fate::Evict);
            used = used + needs - excess;
            added += needs;
        } else if needs > 0 {
            keys[at].fate = Fate::NoRoom;
        }
    }
    !observed.is_complete() || before_removals + added > limit
}

impl Key<'_> {
    fn evictable_source(&self) -> Option<Source> {
        let source = match self.fate {
            Fate::Write(_, want) => want.level().source(),
            Fate::Keep => self.recorded_source?,
            _ => return None,
        };
        (source != Source::Enforced && self.removable).then_some(source)
    }
}
