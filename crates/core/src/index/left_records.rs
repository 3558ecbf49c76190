//! The records of retained volumes whose PersistentVolume has been deleted. People do that to give a volume a new one.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::Index;
use crate::model::{ResourceId, StorageId};

const MAX_KEPT: NonZeroUsize = NonZeroUsize::new(10_000).expect("it is not zero");

pub(super) struct LeftRecords(LruCache<ResourceId, Box<str>>);

impl Default for LeftRecords {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_KEPT))
    }
}

impl Index {
    /// For a storage object that is about to be deleted.
    pub(super) fn keep_record_of(&mut self, id: &StorageId) {
        let retained = self
            .storage(id)
            .filter(|storage| storage.released.as_ref().is_some_and(|it| it.is_retained));
        let left = retained
            .and_then(|storage| Some((storage.resource()?.clone(), self.record(storage)?.into())));
        if let Some((resource, text)) = left {
            self.left_records.0.put(resource, text);
        }
    }

    /// Gives a record that was kept to the resource's next PersistentVolume, if that has come and has none.
    pub(super) fn hand_record_on(&mut self, resource: &ResourceId) {
        let Some(next) = self
            .storage_objects_of(resource)
            .next()
            .map(|storage| storage.id.clone())
        else {
            return;
        };
        let text = self.left_records.0.pop(resource);
        if text.is_some()
            && self
                .storage_objects_of(resource)
                .all(|storage| self.record(storage).is_none())
        {
            self.keep_unsaved(&next, text);
        }
    }
}
