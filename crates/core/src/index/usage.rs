//! What a resource's claims and volumes say about its use.

use super::{Index, WatchedKind};
use crate::model::{Claim, Link, ResourceId, StorageKind, StorageObject, Usage};
use crate::record::{IdleNotes, Record};

impl Index {
    /// Whether `storage` is a PersistentVolume that has lost its claim, or is on offer.
    pub fn has_no_claim(&self, storage: &StorageObject) -> bool {
        let is_volume = storage.id.kind == StorageKind::PersistentVolume;
        is_volume
            && (storage.is_released() || storage.link == Link::None)
            && self.binding(storage).is_none()
    }

    /// Whether none of the resource's storage objects has a claim, not even one that is not watched or is still being bound.
    pub fn is_unclaimed(&self, resource: &ResourceId) -> bool {
        self.storage_objects_of(resource)
            .all(|storage| self.has_no_claim(storage))
    }

    /// What is still known of the last claim of a released volume.
    pub(crate) fn deleted_claim(&self, storage: &StorageObject) -> Option<&Claim> {
        self.deleted_claims.get(&storage.id)
    }

    /// Whether the claims that reach `resource` use it, by their `Unused` conditions.
    pub fn usage(&self, resource: &ResourceId) -> Usage {
        let said = |storage: &StorageObject| match self.binding(storage) {
            Some(binding) if !self.has_unavailable_watch(storage) => binding.claim.usage,
            _ => Usage::Unknown,
        };
        let claimed = self
            .storage_objects_of(resource)
            .filter(|storage| !storage.is_released() && matches!(storage.link, Link::Claim(_)));
        Usage::of_all(claimed.map(said))
    }

    /// When the last of the resource's released PersistentVolumes lost its claim, as far as Kubernetes records it.
    pub fn last_release(&self, resource: &ResourceId) -> Option<i64> {
        self.storage_objects_of(resource)
            .filter_map(|storage| storage.released.as_ref()?.since)
            .max()
    }

    /// Those on the record of the resource's oldest claim.
    pub fn idle_notes(&self, resource: &ResourceId) -> IdleNotes {
        let text = self
            .bindings(resource)
            .first()
            .and_then(|oldest| self.record(oldest.storage));
        let decoded = text.and_then(|text| Record::decode(text, resource).ok());
        decoded
            .map(|decoded| decoded.into_own().idle)
            .unwrap_or_default()
    }

    pub(crate) fn has_unwatched_claim(&self, resource: &ResourceId) -> bool {
        let is_unbound =
            |storage: &&StorageObject| !storage.is_released() && self.binding(storage).is_none();
        let mut namespaces = self
            .storage_objects_of(resource)
            .filter(is_unbound)
            .filter_map(|storage| storage.link.namespace());
        namespaces.any(|namespace| self.watch_state(WatchedKind::Claims, namespace).is_none())
    }
}
