//! The records of retained volumes whose PersistentVolume has been deleted. People do that to give a volume a new one.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::Index;
use crate::model::{HolderId, ResourceId};

const MAX_KEPT: NonZeroUsize = NonZeroUsize::new(10_000).expect("it is not zero");

pub(super) struct LeftRecords(LruCache<ResourceId, Box<str>>);

impl Default for LeftRecords {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_KEPT))
    }
}

impl Index {
    /// For a holder that is about to be deleted.
    pub(super) fn keep_record_of(&mut self, id: &HolderId) {
        let retained = self.holder(id).filter(|holder| holder.released.as_ref().is_some_and(|it| it.is_retained));
        let left = retained.and_then(|holder| Some((holder.resource()?.clone(), self.record(holder)?.into())));
        if let Some((resource, text)) = left {
            self.left_records.0.put(resource, text);
        }
    }

    /// Gives a record that was kept to the resource's next PersistentVolume, if that has come and has none.
    pub(super) fn hand_record_on(&mut self, resource: &ResourceId) {
        let Some(next) = self.holders_of(resource).next().map(|holder| holder.id.clone()) else { return };
        let text = self.left_records.0.pop(resource);
        if text.is_some() && self.holders_of(resource).all(|holder| self.record(holder).is_none()) {
            self.keep_unsaved(&next, text);
        }
    }
}
