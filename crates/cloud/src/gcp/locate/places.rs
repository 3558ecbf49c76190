//! Remembers where searches found disks, for as long as the disks are asked about.
//!
//! A driver is not told when a claim is deleted, so disuse is the only sign. Forgetting too early costs one search.

use std::num::NonZeroUsize;
use std::time::Duration;

use lru::LruCache;
use pvc_tagger_core::model::ResourceId;
use tokio::time::Instant;

/// Longer than the usual resync intervals, so that a disk in use is searched for once.
const MAX_IDLE: Duration = Duration::from_secs(3 * 60 * 60);
const CAPACITY: NonZeroUsize = NonZeroUsize::new(100_000).expect("it is not zero");

pub struct Places(LruCache<ResourceId, DiskPlace>);

struct DiskPlace {
    /// `zones/ZONE` or `regions/REGION`. A disk cannot move.
    scope: String,
    last_used: Instant,
}

impl Default for Places {
    fn default() -> Self {
        // Most clusters never need a search, so no room is reserved.
        Self(LruCache::sparse(CAPACITY))
    }
}

impl Places {
    /// Where `id` was found. Each call also drops every place that has gone unused for too long.
    pub fn recall(&mut self, id: &ResourceId, now: Instant) -> Option<String> {
        self.expire(now);
        let place = self.0.get_mut(id)?;
        place.last_used = now;
        Some(place.scope.clone())
    }

    pub fn remember(&mut self, id: ResourceId, scope: String, now: Instant) {
        self.0.put(
            id,
            DiskPlace {
                scope,
                last_used: now,
            },
        );
    }

    pub fn forget(&mut self, id: &ResourceId) {
        self.0.pop(id);
    }

    fn expire(&mut self, now: Instant) {
        while let Some((_, oldest)) = self.0.peek_lru()
            && now.duration_since(oldest.last_used) > MAX_IDLE
        {
            self.0.pop_lru();
        }
    }
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::Kind;

    use super::*;

    const ZONE: &str = "zones/europe-west1-b";

    fn disk(number: usize) -> ResourceId {
        ResourceId::new(
            Kind::GcpDisk,
            format!("projects/p/zones/UNSPECIFIED/disks/d{number}").as_str(),
        )
    }

    fn places_of(disks: usize, now: Instant) -> Places {
        let mut places = Places::default();
        for number in 0..disks {
            places.remember(disk(number), ZONE.to_owned(), now);
        }
        places
    }

    #[test]
    fn only_disks_that_are_still_asked_about_are_kept() {
        let start = Instant::now();
        let mut places = places_of(50, start);
        assert_eq!(
            places.recall(&disk(0), start + MAX_IDLE).as_deref(),
            Some(ZONE)
        );
        assert_eq!(places.0.len(), 50);
        assert_eq!(
            places.recall(&disk(0), start + 2 * MAX_IDLE).as_deref(),
            Some(ZONE)
        );
        assert_eq!(places.0.len(), 1);
    }

    #[test]
    fn asking_about_an_unknown_disk_expires_the_others() {
        let start = Instant::now();
        let mut places = places_of(3, start);
        assert_eq!(places.recall(&disk(7), start + 2 * MAX_IDLE), None);
        assert!(places.0.is_empty());
    }

    #[test]
    fn a_disk_that_is_gone_is_forgotten_at_once() {
        let now = Instant::now();
        let mut places = places_of(2, now);
        places.forget(&disk(0));
        assert_eq!(places.recall(&disk(0), now), None);
        assert_eq!(places.recall(&disk(1), now).as_deref(), Some(ZONE));
    }

    #[test]
    fn a_flood_of_disks_pushes_out_the_oldest() {
        let now = Instant::now();
        let mut places = places_of(CAPACITY.get() + 1, now);
        assert_eq!(places.0.len(), CAPACITY.get());
        assert_eq!(places.recall(&disk(0), now), None);
    }
}
