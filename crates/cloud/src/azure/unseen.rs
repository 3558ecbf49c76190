//! Writes that were sent and have not shown yet.
//!
//! Azure may answer a write before applying it, and works the next one out from the tags as they were. So a write
//! that follows too soon can undo the one before, and has to wait for it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pvc_tagger_core::model::{ResourceId, Service, StringMap};
use tokio::time::Instant;

/// A write may never show, as when a policy or another program puts the old value back.
const ACCEPTED_AWAITED_FOR: Duration = Duration::from_secs(120);
/// One without an answer has more likely not arrived at all. The next write has the patience to outlast this.
const UNANSWERED_AWAITED_FOR: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Write {
    Merge(StringMap),
    /// Azure may keep a tag whose value is not the one given.
    Delete(StringMap),
}

impl Write {
    pub fn shows_in(&self, found: &StringMap) -> bool {
        let is_found = |(key, value)| {
            let identity = Service::Azure.identity(key);
            found
                .iter()
                .any(|tag| tag.1 == value && Service::Azure.identity(tag.0) == identity)
        };
        match self {
            Self::Merge(tags) => tags.iter().all(is_found),
            Self::Delete(tags) => !tags.iter().any(is_found),
        }
    }
}

/// At most one write for each resource, with the time at which it is given up.
#[derive(Default)]
pub(super) struct Unseen(Mutex<HashMap<ResourceId, (Write, Instant)>>);

impl Unseen {
    pub fn sent(&self, id: &ResourceId, write: &Write) {
        self.remember(id, write, UNANSWERED_AWAITED_FOR);
    }

    pub fn accepted(&self, id: &ResourceId, write: &Write) {
        self.remember(id, write, ACCEPTED_AWAITED_FOR);
    }

    pub fn refused(&self, id: &ResourceId) {
        self.writes().remove(id);
    }

    /// Takes in the tags that a read or an answer showed.
    pub fn saw(&self, id: &ResourceId, found: &StringMap) {
        let mut writes = self.writes();
        if writes
            .get(id)
            .is_some_and(|(write, _)| write.shows_in(found))
        {
            writes.remove(id);
        }
    }

    pub fn is_awaited(&self, id: &ResourceId) -> bool {
        self.writes()
            .get(id)
            .is_some_and(|(_, until)| Instant::now() < *until)
    }

    fn remember(&self, id: &ResourceId, write: &Write, awaited_for: Duration) {
        let now = Instant::now();
        let mut writes = self.writes();
        writes.retain(|_, (_, until)| now < *until);
        writes.insert(id.clone(), (write.clone(), now + awaited_for));
    }

    fn writes(&self) -> MutexGuard<'_, HashMap<ResourceId, (Write, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::Kind;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_is_awaited_until_it_shows_or_is_given_up() {
        let unseen = Unseen::default();
        let ids =
            ["shows", "accepted", "unanswered"].map(|name| ResourceId::new(Kind::AzureDisk, name));
        let awaited = || ids.each_ref().map(|id| unseen.is_awaited(id));
        let write = Write::Merge([("team", "a")].into());
        unseen.accepted(&ids[0], &write);
        unseen.accepted(&ids[1], &write);
        unseen.sent(&ids[2], &write);

        unseen.saw(&ids[0], &[("TEAM", "a")].into());
        unseen.saw(&ids[1], &[("team", "A")].into());
        assert_eq!(awaited(), [false, true, true]);
        tokio::time::sleep(UNANSWERED_AWAITED_FOR).await;
        assert_eq!(awaited(), [false, true, false]);
        tokio::time::sleep(ACCEPTED_AWAITED_FOR).await;
        assert_eq!(awaited(), [false; 3]);
    }
}
