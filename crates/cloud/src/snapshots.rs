//! Finds the EBS snapshots that lack some of their volume's tags, whoever made them.

use std::collections::BTreeSet;

use pvc_tagger_core::model::{Kind, ResourceId, StringMap};

use super::{CloudError, Drivers};

/// As many as a filter of EC2 takes.
pub const VOLUMES_PER_SEARCH: usize = 200;

#[derive(Debug)]
pub struct Snapshot {
    pub id: ResourceId,
    pub volume: ResourceId,
    pub tags: StringMap,
}

/// The snapshots of `volumes` that lack one of `keys`, each with the tags of its volume.
pub async fn lacking(
    drivers: &Drivers,
    volumes: &[ResourceId],
    keys: &[String],
) -> Result<Vec<(Snapshot, StringMap)>, CloudError> {
    let (Some(of_snapshots), Some(of_volumes)) = (
        drivers.get(&Kind::EbsSnapshot),
        drivers.get(&Kind::EbsVolume),
    ) else {
        return Ok(Vec::new());
    };
    let mut snapshots = of_snapshots.snapshots_of(volumes).await?;
    snapshots.retain(|snapshot| keys.iter().any(|key| !snapshot.tags.contains_key(key)));
    let parents: BTreeSet<&ResourceId> =
        snapshots.iter().map(|snapshot| &snapshot.volume).collect();
    let parents: Vec<ResourceId> = volumes
        .iter()
        .filter(|volume| parents.contains(volume))
        .cloned()
        .collect();
    if parents.is_empty() {
        return Ok(Vec::new());
    }
    let parents = of_volumes.read(&parents).await?;
    let with_tags = |snapshot: Snapshot| {
        parents
            .get(&snapshot.volume)
            .map(|volume| (snapshot, volume.tags.clone()))
    };
    Ok(snapshots.into_iter().filter_map(with_tags).collect())
}
