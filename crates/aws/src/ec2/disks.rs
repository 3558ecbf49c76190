//! What EC2 says of a volume besides its tags, and which volumes are a cluster's.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{Filter, Volume, VolumeState};
use pvc_tagger_cloud::disk::{CLUSTER_KEY_PREFIX, CLUSTER_KEYS, VOLUME_NAME, cluster_names};
use pvc_tagger_cloud::{CloudError, ClusterDisk, ClusterDisks, Disk, Found, disk};
use pvc_tagger_core::model::Placement;

use super::{Ec2, PAGE, Query};

const NODE_KEY_PREFIXES: [&str; 7] = [
    "eks:nodegroup-name",
    "eks:kubernetes-node-",
    "karpenter.",
    "alpha.eksctl.io/nodegroup",
    "k8s.io/role/",
    "k8s.io/etcd/",
    "aws:autoscaling:",
];

pub(super) fn describe(volume: &Volume) -> Disk {
    let amount = |number: Option<i32>| u64::try_from(number?).ok();
    let attachments = volume.attachments();
    Disk {
        volume_type: volume.volume_type().map(|name| name.as_str().to_owned()),
        provisioned: disk::provisioned(
            amount(volume.size()),
            amount(volume.iops()),
            amount(volume.throughput()),
        ),
        created: volume.create_time().map(|time| time.secs()),
        machines: attachments
            .iter()
            .filter_map(|attachment| attachment.instance_id())
            .map(str::to_owned)
            .collect(),
        goes_with_machine: attachments
            .iter()
            .any(|attachment| attachment.delete_on_termination() == Some(true)),
        is_in_transition: matches!(
            volume.state(),
            Some(VolumeState::Creating | VolumeState::Deleting | VolumeState::Deleted)
        ),
        placement: placement(volume),
        region: None,
    }
}

fn placement(volume: &Volume) -> Placement {
    // An ordinary zone is called as its region, with a letter. A Local Zone is called like us-west-2-lax-1a.
    let is_local =
        |zone: &str| !crate::is_region(zone.trim_end_matches(|c: char| c.is_ascii_lowercase()));
    if volume.outpost_arn().is_some_and(|arn| !arn.is_empty()) {
        Placement::Outpost
    } else if volume.multi_availability_zone_configuration().is_some() {
        Placement::MultiZone
    } else if volume.availability_zone().is_some_and(is_local) {
        Placement::LocalZone
    } else {
        Placement::Zone
    }
}

pub(super) async fn of_cluster(ec2: &Ec2, cluster: &str) -> Result<ClusterDisks, CloudError> {
    let key = format!("{CLUSTER_KEY_PREFIX}{cluster}");
    let mut filters = vec![Filter::builder().name("tag-key").values(&key).build()];
    filters.extend(
        CLUSTER_KEYS
            .iter()
            .filter(|name| !name.starts_with("goog-"))
            .map(|name| {
                Filter::builder()
                    .name(format!("tag:{name}"))
                    .values(cluster)
                    .build()
            }),
    );
    let mut volumes = BTreeMap::new();
    for filter in filters {
        volumes.extend(
            ec2.describe(&Query {
                filter,
                page_size: Some(PAGE),
                dry_run: None,
            })
            .await?,
        );
    }

    let mut disks = Vec::new();
    for (id, found) in volumes {
        // Filters take wildcards, so the answer is checked.
        if cluster_names(&found.tags).contains(cluster) && !is_node_disk(&found) {
            let notes = found.tags.clone();
            disks.push(ClusterDisk::new(id, found, &notes));
        }
    }
    Ok(ClusterDisks {
        disks,
        unlisted: Vec::new(),
    })
}

/// Nodes' own disks carry the cluster's tags too, and no PV names them.
fn is_node_disk(Found { tags, disk, .. }: &Found) -> bool {
    let has_node_tag = tags.keys().any(|key| {
        NODE_KEY_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
    });
    disk.goes_with_machine || (has_node_tag && !tags.contains_key(VOLUME_NAME))
}
