//! The disks that the storage driver made for one GKE cluster.

use std::collections::BTreeSet;

use pvc_tagger_core::handle::UNSPECIFIED;
use pvc_tagger_core::model::{Kind, ResourceId, StringMap};
use serde::Deserialize;

use super::aggregated::{AggregatedPage, PARTIAL_SUCCESS};
use super::described::Described;
use super::list::{self, LIST};
use super::locate::DiskLocator;
use super::target::GcpTarget;
use crate::disk::VOLUME_NAME;
use crate::rest::Api;
use crate::{CloudError, ClusterDisk, ClusterDisks, ErrorKind};

const CLUSTER_NAME: &str = "goog-k8s-cluster-name";
const CLUSTER_LOCATION: &str = "goog-k8s-cluster-location";
const CREATED_BY: &str = "storage.gke.io/created-by";

#[derive(Deserialize)]
struct DriverDisk {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(flatten)]
    described: Described,
}

/// Looks in the projects of the disks that are `named` by PVs or, without any, in the default project.
pub(super) async fn disks(
    api: &Api,
    locator: &DiskLocator,
    cluster: &str,
    named: &[&ResourceId],
) -> Result<ClusterDisks, CloudError> {
    let targets: Vec<GcpTarget> = named.iter().filter_map(|id| GcpTarget::parse(id)).collect();
    let mut projects = BTreeSet::new();
    for target in &targets {
        projects.insert(locator.project(&target.project, LIST).await?);
    }
    if projects.is_empty() {
        projects.insert(locator.project(UNSPECIFIED, LIST).await?);
    }
    let mut found = ClusterDisks::default();
    for project in projects {
        in_project(api, &project, cluster, &mut found).await?;
    }
    let (labelled, unlabelled) = found
        .disks
        .into_iter()
        .partition(|disk| disk.found.tags.contains_key(CLUSTER_NAME));
    let mut disks = without_namesakes(
        labelled,
        &targets.iter().map(|target| target.name.as_str()).collect(),
    )?;
    disks.extend::<Vec<_>>(unlabelled);
    Ok(ClusterDisks { disks, ..found })
}

/// One list of the whole project, since an orphan may lie in a zone that no PV names.
async fn in_project(
    api: &Api,
    project: &str,
    cluster: &str,
    found: &mut ClusterDisks,
) -> Result<(), CloudError> {
    let path = format!("compute/v1/projects/{project}/aggregated/disks");
    let mut token = None::<String>;
    loop {
        let mut query = vec![PARTIAL_SUCCESS];
        query.extend(token.as_deref().map(|token| ("pageToken", token)));
        let page: AggregatedPage<DriverDisk> = api.get(LIST, api.url(&path, &query)).await?;
        found.unlisted.extend(page.unreachables);
        for (place, scope) in page.items {
            let list = format!("projects/{project}/{place}");
            found.disks.extend(
                scope
                    .disks
                    .into_iter()
                    .filter_map(|disk| disk.made_for(cluster, &list)),
            );
        }
        token = page.next_page_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(());
        }
    }
}

impl DriverDisk {
    /// Nodes' boot disks have the cluster's labels too, but not the driver's description. GKE labels a disk only
    /// while it is attached, so one that was not for long has no label.
    fn made_for(self, cluster: &str, list: &str) -> Option<ClusterDisk> {
        let notes: StringMap = serde_json::from_str(&self.description).ok()?;
        let found = self.described.into_found(Kind::GcpDisk);
        let is_drivers = notes.contains_key(CREATED_BY) || notes.contains_key(VOLUME_NAME);
        let is_ours = is_drivers
            && found
                .tags
                .get(CLUSTER_NAME)
                .is_none_or(|name| name == cluster);
        is_ours.then(|| ClusterDisk::new(list::id_in(list, &self.name), found, &notes))
    }
}

/// Clusters in different locations may share a name. This one is where the disks of its PVs say it is.
fn without_namesakes(
    mut disks: Vec<ClusterDisk>,
    named: &BTreeSet<&str>,
) -> Result<Vec<ClusterDisk>, CloudError> {
    let location = |disk: &ClusterDisk| {
        disk.found
            .tags
            .get(CLUSTER_LOCATION)
            .unwrap_or_default()
            .to_owned()
    };
    let is_named = |disk: &&ClusterDisk| {
        disk.id
            .as_str()
            .rsplit_once('/')
            .is_some_and(|(_, name)| named.contains(name))
    };
    let ours: BTreeSet<String> = disks.iter().filter(is_named).map(location).collect();
    let all: BTreeSet<String> = disks.iter().map(location).collect();
    if !ours.is_empty() {
        disks.retain(|disk| ours.contains(&location(disk)));
    } else if all.len() > 1 {
        let places = Vec::from_iter(all).join(" and ");
        let message = format!(
            "clusters in {places} have this name, and no PersistentVolume shows which this is"
        );
        return Err(CloudError::new(
            ErrorKind::Invalid,
            LIST,
            "Ambiguous",
            &message,
        ));
    }
    Ok(disks)
}
