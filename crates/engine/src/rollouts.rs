//! How far each change has spread: which resources it has yet to be planned for, and which it has yet to reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::model::Cause;
use pvc_tagger_core::queue::Priority;

/// One update from the cluster, shared by all the resources that it concerns.
#[derive(Clone, Debug)]
pub struct Rollout {
    pub serial: u64,
    pub cause: Arc<Cause>,
    /// Whether it concerns so many that they get one Event together.
    pub is_bulk: bool,
    /// When it was seen.
    pub since: Duration,
    pub priority: Priority,
}

impl Rollout {
    /// The rollout as it reaches one resource, which counts its wait from an `earlier` rollout that it has yet to catch up
    /// with. Most resources share the original, since a copy for each would leave a large cluster's heap full of holes.
    pub fn reaching(self: &Arc<Self>, earlier: Option<&Self>, priority: Priority) -> Arc<Self> {
        let since = earlier.map_or(self.since, |earlier| earlier.since);
        // An edit stays urgent when a bulk change follows it.
        let priority = match earlier {
            Some(earlier) if !priority.is_urgent() => earlier.priority.clone(),
            _ => priority,
        };
        if since == self.since && priority == self.priority {
            self.clone()
        } else {
            Arc::new(Self {
                since,
                priority,
                ..Self::clone(self)
            })
        }
    }
}

/// Counts members by a key, and forgets a key with its last member.
pub struct Counter<K>(BTreeMap<K, usize>);

impl<K> Default for Counter<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Copy> Counter<K> {
    pub fn join(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }

    /// Returns whether it was the last.
    pub fn leave(&mut self, key: K) -> bool {
        let Some(count) = self.0.get_mut(&key) else {
            return false;
        };
        *count -= 1;
        *count == 0 && self.0.remove(&key).is_some()
    }

    pub fn first_from(&self, key: K) -> Option<K> {
        self.0.range(key..).next().map(|(key, _)| *key)
    }
}

/// Since when a resource has waited to be planned, in tenths of a second from the engine's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unplanned {
    Change(u32),
    Resync(u32),
}

pub fn tenths(time: Duration) -> u32 {
    (time.as_millis() / 100).try_into().unwrap_or(u32::MAX)
}

impl Counter<Unplanned> {
    /// The times before which every change, and every resync, has been planned.
    pub fn planned_until(&self, now: Duration) -> (Duration, Duration) {
        let time = |tenths: u32| Duration::from_millis(u64::from(tenths) * 100);
        let changes = match self.first_from(Unplanned::Change(0)) {
            Some(Unplanned::Change(since)) => time(since),
            _ => now,
        };
        let resyncs = match self.first_from(Unplanned::Resync(0)) {
            Some(Unplanned::Resync(since)) => time(since),
            _ => now,
        };
        (changes, resyncs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bulk_change_does_not_lower_the_priority_of_an_edit_before_it() {
        let rollout = |priority| {
            Arc::new(Rollout {
                serial: 0,
                cause: Arc::new(Cause::Start),
                is_bulk: false,
                since: Duration::ZERO,
                priority,
            })
        };
        let (edit, bulk) = (
            rollout(Priority::Urgent("shop".into())),
            rollout(Priority::Background),
        );
        assert_eq!(
            bulk.reaching(Some(&edit), Priority::Background).priority,
            edit.priority
        );
    }
}
