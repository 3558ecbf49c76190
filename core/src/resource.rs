//! The identity of a cloud resource.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use arcstr::ArcStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cloud {
    #[default]
    Aws,
    Gcp,
    Azure,
}

impl Cloud {
    pub fn kinds(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().filter(move |kind| kind.service().cloud() == self)
    }

    /// The kind whose rules apply when no particular volume is at hand.
    pub fn main_kind(self) -> Kind {
        match self {
            Self::Aws => Kind::EbsVolume,
            Self::Gcp => Kind::GcpDisk,
            Self::Azure => Kind::AzureDisk,
        }
    }
}

/// A cloud API, with its own rules for tags and its own request budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    Ec2,
    Efs,
    Fsx,
    Gcp,
    Azure,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Efs => "efs",
            Self::Fsx => "fsx",
            Self::Gcp => "gcp",
            Self::Azure => "azure",
        }
    }

    pub fn cloud(self) -> Cloud {
        match self {
            Self::Ec2 | Self::Efs | Self::Fsx => Cloud::Aws,
            Self::Gcp => Cloud::Gcp,
            Self::Azure => Cloud::Azure,
        }
    }
}

/// Resources of one kind need the same permissions, and may share a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    EbsVolume,
    EbsSnapshot,
    EfsAccessPoint,
    EfsFileSystem,
    FsxFileSystem,
    FsxVolume,
    GcpDisk,
    GcpSnapshot,
    AzureDisk,
    AzureSnapshot,
}

impl Kind {
    const ALL: [Self; 10] = [
        Self::EbsVolume,
        Self::EbsSnapshot,
        Self::EfsAccessPoint,
        Self::EfsFileSystem,
        Self::FsxFileSystem,
        Self::FsxVolume,
        Self::GcpDisk,
        Self::GcpSnapshot,
        Self::AzureDisk,
        Self::AzureSnapshot,
    ];

    pub fn is_snapshot(self) -> bool {
        match self {
            Self::EbsSnapshot | Self::GcpSnapshot | Self::AzureSnapshot => true,
            Self::EbsVolume
            | Self::EfsAccessPoint
            | Self::EfsFileSystem
            | Self::FsxFileSystem
            | Self::FsxVolume
            | Self::GcpDisk
            | Self::AzureDisk => false,
        }
    }

    pub fn service(self) -> Service {
        match self {
            Self::EbsVolume | Self::EbsSnapshot => Service::Ec2,
            Self::EfsAccessPoint | Self::EfsFileSystem => Service::Efs,
            Self::FsxFileSystem | Self::FsxVolume => Service::Fsx,
            Self::GcpDisk | Self::GcpSnapshot => Service::Gcp,
            Self::AzureDisk | Self::AzureSnapshot => Service::Azure,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::EbsVolume => "EBS volume",
            Self::EbsSnapshot => "EBS snapshot",
            Self::EfsAccessPoint => "EFS access point",
            Self::EfsFileSystem => "EFS file system",
            Self::FsxFileSystem => "FSx file system",
            Self::FsxVolume => "FSx volume",
            Self::GcpDisk => "GCP disk",
            Self::GcpSnapshot => "GCP snapshot",
            Self::AzureDisk => "Azure disk",
            Self::AzureSnapshot => "Azure snapshot",
        }
    }
}

/// A cloud resource. Ids that come from [`crate::handle`] are canonical and safe in a URL path.
#[derive(Clone, Debug)]
pub struct ResourceId {
    kind: Kind,
    /// The id and then the hint. Several tables have an id for every volume, so the two share one allocation behind a
    /// pointer of one word.
    text: ArcStr,
    hint_len: u16,
    /// Kept here, in what would be padding, so that it costs a large fleet no memory.
    is_provisioned: bool,
}

impl ResourceId {
    pub fn new(kind: Kind, id: &str) -> Self {
        Self { kind, text: id.into(), hint_len: 0, is_provisioned: false }
    }

    /// Adds what its driver needs beyond its identity, such as the file system of an access point. Ids that differ
    /// only in their hints are equal. A hint of more than 64 KiB is left out.
    #[must_use]
    pub fn with_hint(self, hint: &str) -> Self {
        let Ok(hint_len) = hint.len().try_into() else { return self };
        Self { text: [self.as_str(), hint].concat().into(), hint_len, ..self }
    }

    pub fn hint(&self) -> Option<&str> {
        Some(&self.text[self.as_str().len()..]).filter(|hint| !hint.is_empty())
    }

    /// Notes that its volume names the provisioner that made it. Like a hint, that is no part of its identity.
    #[must_use]
    pub fn provisioned(self) -> Self {
        Self { is_provisioned: true, ..self }
    }

    pub(crate) fn is_provisioned(&self) -> bool {
        self.is_provisioned
    }

    /// Whether the two are equal in what equality leaves out, too.
    pub(crate) fn is_identical(&self, other: &Self) -> bool {
        self == other && self.hint() == other.hint() && self.is_provisioned == other.is_provisioned
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn service(&self) -> Service {
        self.kind.service()
    }

    pub fn as_str(&self) -> &str {
        &self.text[..self.text.len() - usize::from(self.hint_len)]
    }

    fn identity(&self) -> (Kind, &str) {
        (self.kind, self.as_str())
    }
}

impl PartialEq for ResourceId {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ResourceId {}

impl PartialOrd for ResourceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ResourceId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for ResourceId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
