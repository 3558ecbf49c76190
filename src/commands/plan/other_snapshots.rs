//! Finds the snapshots that other tools made of the selected volumes, and that lack some of their tags.

use pvc_tagger_core::model::{Pairs, ResourceId};
use pvc_tagger_core::planner::Task;

use crate::cloud::snapshots::{self, Snapshot, VOLUMES_PER_SEARCH};
use crate::cloud::{CloudError, Connection};
use crate::commands::fleet::Fleet;
use crate::commands::readings::Readings;

/// Adds them to the tasks of `fleet` and to its `readings`, and returns them in order. An error comes with a volume
/// whose snapshots are unknown.
pub async fn find(
    connection: &Connection,
    fleet: &mut Fleet,
    readings: &mut Readings,
) -> Result<Vec<ResourceId>, (ResourceId, CloudError)> {
    let mut volumes = fleet.planner.snapshot_sources(&fleet.index);
    volumes.retain(|id| fleet.index.holders_of(id).any(|holder| fleet.selects_holder(holder)));
    let keys = &fleet.planner.settings().lifecycle.other_snapshot_keys;
    let mut ids = Vec::new();
    for volumes in volumes.chunks(VOLUMES_PER_SEARCH) {
        let found = snapshots::lacking(&connection.drivers, volumes, keys).await;
        for (Snapshot { id, volume, tags }, volume_tags) in found.map_err(|error| (volumes[0].clone(), error))? {
            let volume_tags = tags_afterwards(fleet, &volume, readings, volume_tags);
            let snapshot = fleet.planner.other_snapshot(&fleet.index, (&id, &tags), (&volume, &volume_tags), fleet.now);
            if let Some(snapshot) = snapshot {
                fleet.tasks.insert(id.clone(), Task::OtherSnapshot(snapshot));
                readings.insert(id.clone(), Ok(tags.into()));
                ids.push(id);
            }
        }
    }
    ids.sort();
    Ok(ids)
}

/// A snapshot keeps what it gets, so it gets what its volume is about to have.
fn tags_afterwards(fleet: &Fleet, volume: &ResourceId, readings: &Readings, tags: Pairs) -> Pairs {
    fleet.view(volume, readings).plan().map_or_else(|_| tags.clone(), |plan| plan.applied_to(&tags, volume.service()))
}
