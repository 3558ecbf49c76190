//! Kubernetes objects, cut down to what decides tags. Equality means "no input changed".

use std::sync::Arc;

use super::{
    NearMiss, ObjectRef, OwnerKind, OwnerLink, Released, ResourceId, StringMap, TagList, Target,
    Usage,
};

/// The label that the API server gives every Namespace.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub id: ObjectRef,
    /// Seconds since the epoch.
    pub created: i64,
    pub state: ClaimState,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub class: ClaimClass,
    /// The PersistentVolume that it asks for, or is bound to.
    pub volume_name: Option<Arc<str>>,
    pub is_bound: bool,
    /// Its links that are [worth following](OwnerLink::worth_following).
    pub owner_refs: Box<[OwnerLink]>,
    /// What its `Unused` condition says.
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimState {
    Live,
    Terminating,
    /// Only its name and class are known, from its released volume.
    Deleted,
}

/// A claim's `storageClassName`.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimClass {
    /// It is left out, so Kubernetes fills in the default class.
    Default,
    /// It is `""`.
    None,
    Named(Box<str>),
}

impl ClaimClass {
    /// Empty unless it names a class.
    pub fn name(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Default | Self::None => "",
        }
    }
}

impl Claim {
    /// The volume that the claim says it is bound to; the volume must agree.
    pub fn bound_to(&self) -> Option<&Arc<str>> {
        self.volume_name.as_ref().filter(|_| self.is_bound)
    }

    /// Whether a provisioner was asked for the volume.
    pub fn is_dynamic(&self) -> bool {
        [
            "volume.kubernetes.io/storage-provisioner",
            "volume.beta.kubernetes.io/storage-provisioner",
        ]
        .iter()
        .any(|key| self.annotations.contains_key(key))
    }
}

/// The ownership annotation of an object, at one `resourceVersion`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredRecord {
    pub version: Box<str>,
    pub text: Option<Box<str>>,
}

/// Sets or, without a text, deletes the annotation, provided that the object is still at `version`.
#[derive(Clone, Debug)]
pub struct RecordWrite {
    pub storage: StorageId,
    pub version: Box<str>,
    pub text: Option<Box<str>>,
    /// Whether the record has been kept in memory, as it is after a refusal.
    pub is_retry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StorageKind {
    PersistentVolume,
    VolumeSnapshotContent,
}

impl StorageKind {
    /// The `kind` of its manifests.
    pub fn name(self) -> &'static str {
        match self {
            Self::PersistentVolume => "PersistentVolume",
            Self::VolumeSnapshotContent => "VolumeSnapshotContent",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StorageId {
    pub kind: StorageKind,
    pub name: Arc<str>,
}

impl std::fmt::Display for StorageId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}

/// An object that stands for a cloud resource and holds its ownership record.
#[derive(Clone, Debug, PartialEq)]
pub struct StorageObject {
    pub id: StorageId,
    pub target: Target,
    pub link: Link,
    pub record: StoredRecord,
    pub bytes: u64,
    /// Seconds since the epoch.
    pub created: i64,
    /// Whether it names the provisioner that made it.
    pub is_provisioned: bool,
    /// `None` unless it is a PersistentVolume that has lost its claim.
    pub released: Option<Box<Released>>,
}

impl StorageObject {
    /// One with no record, size or age.
    pub fn new(id: StorageId, target: Target, link: Link) -> Self {
        let record = StoredRecord::default();
        Self {
            id,
            target,
            link,
            record,
            bytes: 0,
            created: 0,
            is_provisioned: false,
            released: None,
        }
    }

    pub fn is_released(&self) -> bool {
        self.released.is_some()
    }

    pub fn deleted_claim(&self) -> Option<Claim> {
        Some(Claim {
            id: self.link.claim()?.clone(),
            class: ClaimClass::Named(self.released.as_ref()?.storage_class.clone()),
            state: ClaimState::Deleted,
            volume_name: Some(self.id.name.clone()),
            created: 0,
            labels: StringMap::default(),
            annotations: StringMap::default(),
            is_bound: false,
            owner_refs: Box::default(),
            usage: Usage::Unknown,
        })
    }

    pub fn resource(&self) -> Option<&ResourceId> {
        self.target.as_ref()?.as_ref().ok()
    }
}

/// How a storage object leads to a claim.
#[derive(Clone, Debug, PartialEq)]
pub enum Link {
    None,
    /// A PV's `claimRef`, uid included.
    Claim(ObjectRef),
    /// A snapshot follows the claim of the volume it was taken from, if that claim is in its namespace.
    /// The claim's name would not do: it may have been given to another claim since.
    Snapshot {
        of: ResourceId,
        namespace: Arc<str>,
        name: Arc<str>,
    },
}

impl Link {
    pub fn claim(&self) -> Option<&ObjectRef> {
        if let Self::Claim(claim) = self {
            Some(claim)
        } else {
            None
        }
    }

    pub fn namespace(&self) -> Option<&Arc<str>> {
        match self {
            Self::None => None,
            Self::Claim(claim) => Some(&claim.namespace),
            Self::Snapshot { namespace, .. } => Some(namespace),
        }
    }
}

/// What a Namespace, StorageClass, owner or StatefulSet passes on to its claims.
#[derive(Clone, Debug, PartialEq)]
pub struct TagSource {
    pub id: ObjectRef,
    /// The tags annotation's key and content.
    pub tags: Option<(String, TagList)>,
    pub ignore: bool,
    pub near_misses: Vec<NearMiss>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub parent: TagSource,
    pub labels: StringMap,
    pub annotations: StringMap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StatefulSet {
    pub parent: TagSource,
    pub claim_templates: Vec<String>,
    /// The text of each claim template's tags annotation, by the template's name.
    pub template_tags: StringMap,
    /// Whether its tags beat those that a claim has from its template.
    pub overrides_templates: bool,
    /// To the owners that its claims inherit from.
    pub links: Vec<OwnerLink>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub parent: TagSource,
    /// Empty when it is not known.
    pub provisioner: Box<str>,
    /// Whether claims that name no class get this one.
    pub is_default: bool,
    /// Seconds since the epoch, or `None` for one that has yet to be created.
    pub created: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub kind: OwnerKind,
    pub parent: TagSource,
    pub labels: StringMap,
    /// To its own owners.
    pub links: Vec<OwnerLink>,
}
