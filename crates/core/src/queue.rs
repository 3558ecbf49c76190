//! A keyed queue in which fresh changes overtake bulk work, and nobody starves.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

/// How many urgent items may pass before a background one gets its turn.
pub const URGENT_RUN: u8 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A fresh change in this namespace. Namespaces take turns.
    Urgent(Arc<str>),
    /// Backfill, resync and retries, first come first served.
    Background,
}

impl Priority {
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::Urgent(_))
    }
}

pub struct FairQueue<K, V> {
    /// Boxed, since a backfill queues every resource and a table is up to half empty.
    items: HashMap<K, Box<Item<V>>>,
    urgent: HashMap<Arc<str>, BTreeMap<u64, K>>,
    turns: VecDeque<Arc<str>>,
    background: BTreeMap<u64, K>,
    arrivals: u64,
    urgent_run: u8,
}

struct Item<V> {
    arrival: u64,
    priority: Priority,
    value: V,
}

impl<K, V> Default for FairQueue<K, V> {
    fn default() -> Self {
        Self {
            items: HashMap::new(),
            urgent: HashMap::new(),
            turns: VecDeque::new(),
            background: BTreeMap::new(),
            arrivals: 0,
            urgent_run: 0,
        }
    }
}

impl<K: Clone + Eq + Hash, V> FairQueue<K, V> {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn background_len(&self) -> usize {
        self.background.len()
    }

    pub fn urgent_len(&self) -> usize {
        self.len() - self.background_len()
    }

    /// A key that is queued already keeps its place, unless this makes it urgent.
    pub fn push(&mut self, key: K, value: V, priority: Priority) {
        if let Some(item) = self
            .items
            .get_mut(&key)
            .filter(|item| item.priority.is_urgent() || !priority.is_urgent())
        {
            item.value = value;
            return;
        }
        self.remove(&key);
        self.arrivals += 1;
        let line = match &priority {
            Priority::Background => &mut self.background,
            Priority::Urgent(namespace) => {
                self.urgent.entry(namespace.clone()).or_insert_with(|| {
                    self.turns.push_back(namespace.clone());
                    BTreeMap::new()
                })
            }
        };
        line.insert(self.arrivals, key.clone());
        self.items.insert(
            key,
            Box::new(Item {
                arrival: self.arrivals,
                priority,
                value,
            }),
        );
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let item = self.items.remove(key)?;
        match &item.priority {
            Priority::Background => self.background.remove(&item.arrival),
            Priority::Urgent(namespace) => self
                .urgent
                .get_mut(namespace)
                .and_then(|line| line.remove(&item.arrival)),
        };
        if self.items.is_empty() {
            // A backfill's worth of capacity would otherwise be held for good.
            self.items.shrink_to(64);
        }
        Some(item.value)
    }

    /// The next urgent item, except that background work gets every fourth turn.
    pub fn pop(&mut self) -> Option<(K, V)> {
        if self.urgent_len() > 0 && (self.urgent_run < URGENT_RUN || self.background.is_empty()) {
            self.urgent_run = if self.background.is_empty() {
                0
            } else {
                self.urgent_run + 1
            };
            return self.pop_urgent();
        }
        self.urgent_run = 0;
        self.pop_background()
    }

    pub fn pop_urgent(&mut self) -> Option<(K, V)> {
        while let Some(namespace) = self.turns.pop_front() {
            match self
                .urgent
                .get(&namespace)
                .and_then(|line| line.values().next().cloned())
            {
                Some(key) => {
                    self.turns.push_back(namespace);
                    return self.remove(&key).map(|value| (key, value));
                }
                None => _ = self.urgent.remove(&namespace),
            }
        }
        None
    }

    pub fn pop_background(&mut self) -> Option<(K, V)> {
        let key = self.background.values().next()?.clone();
        self.remove(&key).map(|value| (key, value))
    }

    /// Takes up to `max` urgent items out of turn.
    pub fn take_urgent(&mut self, max: usize, wanted: impl Fn(&V) -> bool) -> Vec<(K, V)> {
        let in_line = self
            .turns
            .iter()
            .filter_map(|namespace| self.urgent.get(namespace))
            .flat_map(BTreeMap::values);
        let keys: Vec<K> = in_line
            .filter(|key| self.items.get(key).is_some_and(|item| wanted(&item.value)))
            .take(max)
            .cloned()
            .collect();
        keys.into_iter()
            .filter_map(|key| self.remove(&key).map(|value| (key, value)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(pushes: &[(&'static str, &str)]) -> Vec<&'static str> {
        let mut queue = FairQueue::default();
        for &(key, namespace) in pushes {
            queue.push(
                key,
                (),
                if namespace.is_empty() {
                    Priority::Background
                } else {
                    Priority::Urgent(namespace.into())
                },
            );
        }
        std::iter::from_fn(|| queue.pop())
            .map(|(key, ())| key)
            .collect()
    }

    #[test]
    fn a_churning_namespace_starves_neither_others_nor_the_backfill() {
        let pushes = [
            ("old", ""),
            ("a1", "a"),
            ("a2", "a"),
            ("a3", "a"),
            ("a4", "a"),
            ("b1", "b"),
        ];
        assert_eq!(order(&pushes), ["a1", "b1", "a2", "old", "a3", "a4"]);
    }

    #[test]
    fn a_queued_key_is_promoted_but_never_demoted_or_doubled() {
        assert_eq!(
            order(&[
                ("x", ""),
                ("y", ""),
                ("z", ""),
                ("z", "a"),
                ("z", ""),
                ("x", "")
            ]),
            ["z", "x", "y"]
        );
    }
}
