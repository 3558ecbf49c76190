//! What EC2 says of a volume besides its tags, and which volumes are a cluster's.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{Filter, Volume};
use pvc_tagger_cloud::disk::VOLUME_NAME;
use pvc_tagger_cloud::{CloudError, ClusterDisk, Disk, Found, disk};
use pvc_tagger_core::model::Pairs;

use super::{Ec2, PAGE, Query};

/// The tags whose value is a cluster's name.
const CLUSTER_KEYS: [&str; 3] = ["KubernetesCluster", "ebs.csi.aws.com/cluster-name", "eks:eks-cluster-name"];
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
        provisioned: disk::provisioned(amount(volume.size()), amount(volume.iops()), amount(volume.throughput())),
        created: volume.create_time().map(|time| time.secs()),
        machines: attachments.iter().filter_map(|attachment| attachment.instance_id()).map(str::to_owned).collect(),
        goes_with_machine: attachments.iter().any(|attachment| attachment.delete_on_termination() == Some(true)),
    }
}

pub(super) async fn of_cluster(ec2: &Ec2, cluster: &str) -> Result<Vec<ClusterDisk>, CloudError> {
    let key = format!("kubernetes.io/cluster/{cluster}");
    let mut filters = vec![Filter::builder().name("tag-key").values(&key).build()];
    filters.extend(CLUSTER_KEYS.map(|name| Filter::builder().name(format!("tag:{name}")).values(cluster).build()));
    let mut volumes = BTreeMap::new();
    for filter in filters {
        volumes.extend(ec2.describe(&Query { filter, page_size: Some(PAGE), dry_run: None }).await?);
    }

    // Filters take wildcards, so the answer is checked.
    let belongs =
        |tags: &Pairs| tags.contains_key(&key) || CLUSTER_KEYS.iter().any(|name| tags.get(name) == Some(cluster));
    let mut disks = Vec::new();
    for (id, found) in volumes {
        if belongs(&found.tags) && !is_node_disk(&found) {
            let notes = found.tags.clone();
            disks.push(ClusterDisk::new(id, found, &notes));
        }
    }
    Ok(disks)
}

/// Nodes' own disks carry the cluster's tags too, and no PV names them.
fn is_node_disk(Found { tags, disk, .. }: &Found) -> bool {
    let has_node_tag = tags.keys().any(|key| NODE_KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
    disk.goes_with_machine || (has_node_tag && !tags.contains_key(VOLUME_NAME))
}
