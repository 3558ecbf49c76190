//! Finds the disks that are marked as a cluster's and that none of its PVs names.

use pvc_tagger_core::model::{Cloud, ResourceId, quoted};

use super::fleet::Fleet;
use super::{Error, Session};
use crate::cloud::{CloudError, ClusterDisk, Connection};
use crate::cluster::volumes;
use crate::output;

pub enum Orphans {
    Found(Vec<ClusterDisk>),
    Unknown(CloudError),
}

pub async fn find(session: &Session, connection: &Connection, fleet: &Fleet, cluster: &str) -> Result<Orphans, Error> {
    let cloud = session.config.settings.cloud;
    let kind = cloud.main_kind();
    let Some(driver) = connection.drivers.get(&kind).filter(|_| cloud != Cloud::Azure) else {
        return Err(Error::Usage("--cluster-name finds EBS volumes and GCP disks, and no Azure disks".to_owned()));
    };
    let ids = fleet.index.holders().filter_map(|holder| fleet.planner.resource(holder).ok());
    let named: Vec<&ResourceId> = ids.filter(|id| id.kind() == kind).collect();
    let mut candidates = match driver.of_cluster(cluster, &named).await {
        Ok(disks) => disks,
        Err(error) => return Ok(Orphans::Unknown(error)),
    };
    if candidates.is_empty() {
        let place = if cloud == Cloud::Gcp { "project" } else { "account and region" };
        output::warning(&format!(
            "--cluster-name={} matches no volume in this {place}, so no orphan can be found; \
             check the name, and that the CSI driver tags volumes with it",
            quoted(cluster)
        ));
    }
    candidates.retain(|disk| !fleet.index.is_named(&disk.id));
    if !candidates.is_empty() {
        // The index lacks the PVs of unsupported drivers, and those created since it was loaded.
        let listed = volumes::handle_words(&session.cluster).await;
        let words = listed.map_err(|error| Error::Read("persistentvolumes".to_owned(), error))?;
        candidates.retain(|disk| !words.contains(own_name(&disk.id)));
    }
    Ok(Orphans::Found(candidates))
}

/// All that the handle of a GCP disk is sure to say of it.
fn own_name(id: &ResourceId) -> &str {
    id.as_str().rsplit_once('/').map_or(id.as_str(), |(_, name)| name)
}
