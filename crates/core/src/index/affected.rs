//! Finds the storage objects behind claims, to say which ones an update affects.

use super::{Affected, Index};
use crate::model::{Claim, StorageId, StorageKind, StorageObject};

impl Index {
    /// The storage objects of the claims that match, deleted ones too.
    pub(super) fn affected_by_matching(&self, matches: impl Fn(&Claim) -> bool) -> Affected {
        Affected {
            released: self.released(&matches),
            ..self.affected_by(self.claims().filter(|claim| matches(claim)))
        }
    }

    pub(super) fn released(&self, matches: impl Fn(&Claim) -> bool) -> Vec<StorageId> {
        self.deleted_claims
            .iter()
            .filter(|(_, claim)| matches(claim))
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub(super) fn affected_by<'a>(&self, claims: impl Iterator<Item = &'a Claim>) -> Affected {
        Affected {
            storage_objects: claims
                .flat_map(|claim| self.storage_objects_of_claim(claim))
                .collect(),
            ..Affected::default()
        }
    }

    /// The claim's volume and that volume's snapshots.
    pub(super) fn storage_objects_of_claim(
        &self,
        claim: &Claim,
    ) -> impl Iterator<Item = StorageId> + use<'_> {
        self.volume_of(claim)
            .into_iter()
            .flat_map(|volume| self.with_snapshots(volume))
    }

    /// The volume that the claim asks for or is bound to.
    pub fn volume_of(&self, claim: &Claim) -> Option<&StorageObject> {
        self.storage(&StorageId {
            kind: StorageKind::PersistentVolume,
            name: claim.volume_name.clone()?,
        })
    }

    pub(super) fn with_snapshots(
        &self,
        storage: &StorageObject,
    ) -> impl Iterator<Item = StorageId> + use<'_> {
        let snapshots = storage
            .resource()
            .and_then(|resource| self.snapshots_of.get(resource));
        std::iter::once(storage.id.clone()).chain(snapshots.into_iter().flatten().cloned())
    }
}
