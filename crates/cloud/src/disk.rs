//! What a cloud says of a disk besides its tags.

use std::collections::BTreeSet;

use pvc_tagger_core::model::{Placement, ResourceId, StringMap};

use super::Found;
use crate::prices::{GIB, Provisioned};

const CLAIM_NAMESPACE: &str = "kubernetes.io/created-for/pvc/namespace";
const CLAIM_NAME: &str = "kubernetes.io/created-for/pvc/name";
/// A storage driver leaves this on the disks that it makes for PersistentVolumes.
pub const VOLUME_NAME: &str = "kubernetes.io/created-for/pv/name";

/// The reads of EBS volumes and of GCP and Azure disks fill this in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disk {
    /// Such as `gp3` or `pd-ssd`.
    pub volume_type: Option<String>,
    pub provisioned: Provisioned,
    /// Seconds since the epoch.
    pub created: Option<i64>,
    /// The instances that it is attached to.
    pub machines: Vec<String>,
    /// Whether it is deleted with an instance, as a node's own disk is.
    pub goes_with_machine: bool,
    /// Whether it is still being made, or already being deleted.
    pub is_in_transition: bool,
    pub placement: Placement,
    /// Where neither its id nor the connection tells.
    pub region: Option<String>,
}

/// The tags whose value is a cluster's name.
pub const CLUSTER_KEYS: [&str; 4] = [
    "KubernetesCluster",
    "ebs.csi.aws.com/cluster-name",
    "eks:eks-cluster-name",
    "goog-k8s-cluster-name",
];
pub const CLUSTER_KEY_PREFIX: &str = "kubernetes.io/cluster/";

/// The clusters that a disk with these tags is said to belong to.
pub fn cluster_names(tags: &StringMap) -> BTreeSet<&str> {
    let names = tags.iter().filter_map(|(key, value)| {
        key.strip_prefix(CLUSTER_KEY_PREFIX)
            .or(CLUSTER_KEYS.contains(&key).then_some(value))
    });
    names.filter(|name| !name.is_empty()).collect()
}

#[derive(Debug, Default)]
pub struct ClusterDisks {
    pub disks: Vec<ClusterDisk>,
    /// The zones and regions that did not answer.
    pub unlisted: Vec<String>,
}

/// A disk that is no node's own, and is either tagged as a cluster's or made by a storage driver and tagged for none.
#[derive(Debug)]
pub struct ClusterDisk {
    pub id: ResourceId,
    pub found: Found,
    /// Of the claim that it was made for, where the storage driver noted that.
    pub namespace: Option<String>,
    pub claim: Option<String>,
    /// The name of the PersistentVolume that it was made for.
    pub volume: Option<String>,
}

impl ClusterDisk {
    /// `notes` are the storage driver's: the description on GCP, and otherwise the tags.
    pub fn new(id: ResourceId, found: Found, notes: &StringMap) -> Self {
        // Azure allows no slash in a key.
        let note = |key: &str| {
            notes
                .get(key)
                .or_else(|| notes.get(&key.replace('/', "-")))
                .map(str::to_owned)
        };
        let volume = note(VOLUME_NAME).or_else(|| note("CSIVolumeName"));
        Self {
            id,
            found,
            namespace: note(CLAIM_NAMESPACE),
            claim: note(CLAIM_NAME),
            volume,
        }
    }
}

pub fn provisioned(gib: Option<u64>, iops: Option<u64>, throughput: Option<u64>) -> Provisioned {
    Provisioned {
        bytes: gib.and_then(|gib| gib.checked_mul(GIB)),
        iops,
        throughput,
    }
}
