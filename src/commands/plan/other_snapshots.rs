//! Finds the snapshots that other tools made of the selected volumes, and that lack some of their tags.

use pvc_tagger_core::model::{ResourceId, StringMap};
use pvc_tagger_core::planner::Task;

use crate::cloud::snapshots::{self, Snapshot, VOLUMES_PER_SEARCH};
use crate::cloud::{CloudError, Connection};
use crate::commands::cluster_view::ClusterView;
use crate::commands::readings::CloudTags;

/// Adds them to the tasks of `cluster_view` and to its `readings`, and returns them in order. An error comes with a volume
/// whose snapshots are unknown.
pub async fn find(
    connection: &Connection,
    cluster_view: &mut ClusterView,
    readings: &mut CloudTags,
) -> Result<Vec<ResourceId>, (ResourceId, CloudError)> {
    let mut volumes = cluster_view.planner.snapshot_sources(&cluster_view.index);
    volumes.retain(|id| {
        cluster_view
            .index
            .storage_objects_of(id)
            .any(|storage| cluster_view.selects_storage_object(storage))
    });
    let keys = &cluster_view
        .planner
        .settings()
        .lifecycle
        .other_snapshot_keys;
    let mut ids = Vec::new();
    for volumes in volumes.chunks(VOLUMES_PER_SEARCH) {
        let found = snapshots::lacking(&connection.drivers, volumes, keys).await;
        for (Snapshot { id, volume, tags }, volume_tags) in
            found.map_err(|error| (volumes[0].clone(), error))?
        {
            let volume_tags = tags_afterwards(cluster_view, &volume, readings, volume_tags);
            let snapshot = cluster_view.planner.other_snapshot(
                &cluster_view.index,
                (&id, &tags),
                (&volume, &volume_tags),
                cluster_view.now,
            );
            if let Some(snapshot) = snapshot {
                cluster_view
                    .tasks
                    .insert(id.clone(), Task::OtherSnapshot(snapshot));
                readings.insert(id.clone(), Ok(tags.into()));
                ids.push(id);
            }
        }
    }
    ids.sort();
    Ok(ids)
}

/// A snapshot keeps what it gets, so it gets what its volume is about to have.
fn tags_afterwards(
    cluster_view: &ClusterView,
    volume: &ResourceId,
    readings: &CloudTags,
    tags: StringMap,
) -> StringMap {
    cluster_view.view(volume, readings).plan().map_or_else(
        |_| tags.clone(),
        |plan| plan.applied_to(&tags, volume.service()),
    )
}
