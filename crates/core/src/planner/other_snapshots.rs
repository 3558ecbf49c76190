//! The EBS snapshots that other tools made, and which of their volumes' tags they get.

use super::{OtherSnapshot, Planner};
use crate::index::{Index, WatchId, WatchedKind};
use crate::model::{Kind, ObjectRef, ResourceId, StorageKind, StorageObject, StringMap};

/// The CSI driver gives this key to the snapshot of each VolumeSnapshotContent.
const CSI_SNAPSHOT_KEY: &str = "CSIVolumeSnapshotName";

impl Planner {
    /// The volumes among whose snapshots other tools' are looked for, in order.
    pub fn snapshot_sources(&self, index: &Index) -> Vec<ResourceId> {
        let options = &self.settings.lifecycle;
        if options.other_snapshot_keys.is_empty() {
            return Vec::new();
        }
        let counts = |storage: &&StorageObject| {
            if storage.is_released() {
                options.tag_released_volumes
            } else {
                index.binding(storage).is_some()
            }
        };
        let volumes = index
            .storage_objects()
            .filter(counts)
            .filter_map(|storage| self.resource(storage).ok());
        let mut volumes: Vec<_> = volumes
            .filter(|id| id.kind() == Kind::EbsVolume)
            .cloned()
            .collect();
        volumes.sort();
        volumes.dedup();
        volumes
    }

    /// What the snapshot `id`, which has `tags`, is to gain from its `volume`. `None` if that is nothing.
    pub fn other_snapshot(
        &self,
        index: &Index,
        (id, tags): (&ResourceId, &StringMap),
        (volume, volume_tags): (&ResourceId, &StringMap),
        now: i64,
    ) -> Option<OtherSnapshot> {
        let keys = &self.settings.lifecycle.other_snapshot_keys;
        let missing = volume_tags
            .filter(|key, _| keys.iter().any(|wanted| wanted == key) && !tags.contains_key(key));
        // Where VolumeSnapshotContents are not watched, the tags have to tell whether the snapshot has one.
        let contents = WatchId {
            watched_kind: WatchedKind::Storage(StorageKind::VolumeSnapshotContent),
            namespace: None,
        };
        let has_content = index.is_named(id)
            || (!index.is_live(&contents) && tags.contains_key(CSI_SNAPSHOT_KEY));
        if missing.is_empty() || has_content {
            return None;
        }
        Some(OtherSnapshot {
            volume: volume.clone(),
            claim: self.snapshot_claim(index, volume, now)?,
            tags: missing,
        })
    }

    /// The claim in whose name `volume` passes its tags on, unless it is to be left alone.
    fn snapshot_claim(&self, index: &Index, volume: &ResourceId, now: i64) -> Option<ObjectRef> {
        let mut members = self.members(index, volume);
        if members.is_empty() {
            members = self
                .unclaimed_input(index, volume, self.unclaimed(index, volume, now)?)
                .0
                .members;
        }
        let desired = &members.first()?.desired;
        desired.ignored.is_none().then(|| desired.claim.id.clone())
    }
}
