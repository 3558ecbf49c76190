//! On which resources each key has lost a value without approval in the last hour.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{ResourceId, digest};

const HOUR: u64 = 3600;

/// By digests of key and resource, in seconds since 1970.
pub(super) type Spent = BTreeMap<u32, BTreeMap<u32, u64>>;

#[derive(Default)]
pub(super) struct HourlyCount(pub Spent);

fn short(text: &str) -> u32 {
    let long = digest([text]);
    (long ^ (long >> 32)) as u32
}

impl HourlyCount {
    /// On how many resources `key` would have lost a value, if it did on `resources` too. Each counts once, so that
    /// a mistake which was let through can also be put right.
    pub fn total_with<'a>(
        &self,
        key: &str,
        resources: impl Iterator<Item = &'a ResourceId>,
    ) -> usize {
        let Some(spent) = self.0.get(&short(key)) else {
            return resources.count();
        };
        spent.len()
            + resources
                .filter(|id| !spent.contains_key(&short(id.as_str())))
                .count()
    }

    pub fn spend(&mut self, key: &str, resource: &ResourceId, now: Duration) {
        self.0
            .entry(short(key))
            .or_default()
            .insert(short(resource.as_str()), now.as_secs() + 1);
    }

    pub fn expire(&mut self, now: Duration) {
        self.0.retain(|_, resources| {
            resources.retain(|_, at| now.as_secs() < at.saturating_add(HOUR));
            !resources.is_empty()
        });
    }

    /// At most so many resources. The keys nearest their limit come first.
    pub fn to_hand_on(&self, most: usize) -> Spent {
        let mut keys: Vec<_> = self.0.iter().collect();
        keys.sort_by_key(|(_, resources)| std::cmp::Reverse(resources.len()));
        let entries = keys
            .into_iter()
            .flat_map(|(key, resources)| resources.iter().map(move |entry| (key, entry)));
        let mut spent = Spent::new();
        for (key, (resource, at)) in entries.take(most) {
            spent.entry(*key).or_default().insert(*resource, *at);
        }
        spent
    }
}
