//! Finds the disks that are tagged as a cluster's and that none of its PVs names. People delete on that word.

use std::collections::{BTreeMap, HashSet};

use pvc_tagger_cloud::disk::cluster_names;
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{Cloud, ResourceId, Usage, quoted};

use super::cluster_view::ClusterView;
use super::readings::CloudTags;
use super::{Error, Session};
use crate::cloud::{ClusterDisk, ClusterDisks, Connection};
use crate::cluster::volumes;
use crate::output;

/// For how long a new disk may be waiting for its PV, where its claim cannot be seen to tell.
const PROVISIONING_SECONDS: i64 = 3600;

#[derive(Default)]
pub struct Orphans {
    pub disks: Vec<ClusterDisk>,
    /// Detached disks that a storage driver made for some cluster, which may be this one.
    pub of_unknown_cluster: Vec<ClusterDisk>,
    /// Why there may be more, as a sentence.
    pub gap: Option<String>,
}

pub async fn find(
    session: &Session,
    connection: &Connection,
    cluster_view: &ClusterView,
    cluster: &str,
) -> Result<Orphans, Error> {
    let cloud = session.config.settings.cloud;
    let kind = cloud.main_kind();
    let Some(driver) = connection.drivers.get(&kind) else {
        return Ok(Orphans::default());
    };
    let ids = cluster_view
        .index
        .storage_objects()
        .filter_map(|storage| cluster_view.planner.resource(storage).ok());
    let named: Vec<&ResourceId> = ids.filter(|id| id.kind() == kind).collect();
    let ClusterDisks {
        mut disks,
        unlisted,
    } = match driver.of_cluster(cluster, &named).await {
        Ok(found) => found,
        Err(error) => {
            return Ok(Orphans {
                gap: Some(format!("Whether there are orphans is unknown: {error}.")),
                ..Orphans::default()
            });
        }
    };
    if cloud != Cloud::Azure
        && disks
            .iter()
            .all(|disk| cluster_names(&disk.found.tags).is_empty())
    {
        let place = if cloud == Cloud::Gcp {
            "project"
        } else {
            "account and region"
        };
        output::warning(&format!(
            "--cluster-name={} matches no volume in this {place}, so no orphan can be found; \
             check the name, and that the CSI driver tags volumes with it",
            quoted(cluster)
        ));
    }
    let waiting: HashSet<&str> = cluster_view
        .index
        .claims()
        .filter(|claim| claim.bound_to().is_none())
        .map(|claim| &*claim.id.uid)
        .collect();
    disks.retain(|disk| {
        // A restore into another cluster replaces only some of the tags that name a cluster.
        let is_shared = cluster_names(&disk.found.tags).len() > 1;
        !(cluster_view.index.is_named(&disk.id)
            || is_shared
            || disk.found.disk.is_in_transition
            || is_awaited(disk, cluster_view, &waiting))
    });
    if !disks.is_empty() {
        // The index lacks the PVs of unsupported drivers, and those created since it was loaded.
        let listed = volumes::handle_words(&session.cluster).await;
        let words = listed.map_err(|error| Error::Read("persistentvolumes".to_owned(), error))?;
        disks.retain(|disk| !words.contains(own_name(&disk.id)));
    }
    disks.sort_by(|a, b| a.id.cmp(&b.id));
    let (mut of_unknown_cluster, disks): (Vec<_>, Vec<_>) = disks
        .into_iter()
        .partition(|disk| cluster_names(&disk.found.tags).is_empty());
    of_unknown_cluster.retain(|disk| matches!(disk.found.attachment, Usage::Unused { .. }));
    let gap = unlisted
        .first()
        .map(|place| format!("Whether there are more orphans is unknown: {place} did not answer."));
    Ok(Orphans {
        disks,
        of_unknown_cluster,
        gap,
    })
}

/// Whether the disk is being made for a claim. A provisioner calls the PV after the claim's uid.
fn is_awaited(disk: &ClusterDisk, cluster_view: &ClusterView, waiting: &HashSet<&str>) -> bool {
    const UID_LENGTH: usize = 36;
    let uid = disk
        .volume
        .as_deref()
        .and_then(|name| name.get(name.len().checked_sub(UID_LENGTH)?..));
    let namespace = disk.namespace.as_deref().unwrap_or_default().into();
    let is_new = disk
        .found
        .disk
        .created
        .is_some_and(|created| cluster_view.now - created < PROVISIONING_SECONDS);
    uid.is_some_and(|uid| waiting.contains(uid))
        || (is_new
            && !cluster_view
                .index
                .is_complete(WatchedKind::Claims, &namespace))
}

/// The cluster's name on the most of its own volumes.
pub fn carried_name(readings: &CloudTags) -> Option<&str> {
    let mut volumes: BTreeMap<&str, usize> = BTreeMap::new();
    for name in readings
        .values()
        .flatten()
        .flat_map(|found| cluster_names(&found.tags))
    {
        *volumes.entry(name).or_default() += 1;
    }
    volumes
        .into_iter()
        .max_by_key(|(_, volumes)| *volumes)
        .map(|(name, _)| name)
}

/// With a wrong name, another cluster's volumes would be called orphans.
pub fn advice(given: Option<&str>, readings: &CloudTags) -> Option<String> {
    let carried = carried_name(readings)?;
    let Some(given) = given else {
        return Some(format!(
            "to look for orphaned volumes too, pass --cluster-name={carried}, the name on this cluster's volumes"
        ));
    };
    (given != carried).then(|| {
        format!(
            "this cluster's own volumes are tagged for {}, not {}, so any orphans listed may belong to another cluster",
            quoted(carried),
            quoted(given)
        )
    })
}

/// All that the handle of a GCP disk is sure to say of it.
fn own_name(id: &ResourceId) -> &str {
    id.as_str()
        .rsplit_once('/')
        .map_or(id.as_str(), |(_, name)| name)
}
