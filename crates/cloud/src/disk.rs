//! What a cloud says of a disk besides its tags.

use pvc_tagger_core::model::{Pairs, ResourceId};

use super::Found;
use crate::prices::{GIB, Provisioned};

const CLAIM_NAMESPACE: &str = "kubernetes.io/created-for/pvc/namespace";
const CLAIM_NAME: &str = "kubernetes.io/created-for/pvc/name";
/// A storage driver leaves this on the disks that it makes for PersistentVolumes.
pub const VOLUME_NAME: &str = "kubernetes.io/created-for/pv/name";

/// Only the reads of EBS volumes and GCP disks fill this in.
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
}

/// A disk that is marked as a cluster's, and is no node's own.
#[derive(Debug)]
pub struct ClusterDisk {
    pub id: ResourceId,
    pub found: Found,
    /// Of the claim that it was made for, where the storage driver noted that.
    pub namespace: Option<String>,
    pub claim: Option<String>,
}

impl ClusterDisk {
    /// `notes` are the storage driver's: tags on AWS, and the description on GCP.
    pub fn new(id: ResourceId, found: Found, notes: &Pairs) -> Self {
        let note = |key| notes.get(key).map(str::to_owned);
        Self { id, found, namespace: note(CLAIM_NAMESPACE), claim: note(CLAIM_NAME) }
    }
}

pub fn provisioned(gib: Option<u64>, iops: Option<u64>, throughput: Option<u64>) -> Provisioned {
    Provisioned { bytes: gib.and_then(|gib| gib.checked_mul(GIB)), iops, throughput }
}
