//! The identity of a cloud resource.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cloud {
    #[default]
    Aws,
    Gcp,
    Azure,
}

impl Cloud {
    pub fn kinds(self) -> impl Iterator<Item = Kind> {
        Kind::ALL
            .into_iter()
            .filter(move |kind| kind.service().cloud() == self)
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

/// A cloud API, with its own rules for tags and its own rate limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    Ec2,
    Efs,
    Fsx,
    Gcp,
    Azure,
}

impl Service {
    /// Whether a read shows if the resource is attached to a machine.
    pub fn tells_attachment(self) -> bool {
        matches!(self, Self::Ec2 | Self::Gcp)
    }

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
///
/// Several tables have an id for every volume, so it is one shared pointer.
#[derive(Clone, Debug)]
pub struct ResourceId(Arc<Parts>);

#[derive(Debug, PartialEq)]
struct Parts {
    kind: Kind,
    id: Box<str>,
    locator: Option<Box<Locator>>,
}

/// What a driver needs, beyond the id, to reach a resource. Ids that differ only in this are equal.
#[derive(Debug, PartialEq)]
pub enum Locator {
    /// An EFS access point is listed by its file system.
    FileSystem(Box<str>),
    /// Azure ids ignore case. This is the id as its volume handle spells it.
    Spelling(Box<str>),
    /// A GCP disk whose zone is unknown is searched for in this region.
    Region(Box<str>),
}

impl ResourceId {
    pub fn new(kind: Kind, id: &str) -> Self {
        Self(Arc::new(Parts {
            kind,
            id: id.into(),
            locator: None,
        }))
    }

    #[must_use]
    pub fn located(&self, locator: Locator) -> Self {
        Self(Arc::new(Parts {
            kind: self.kind(),
            id: self.0.id.clone(),
            locator: Some(Box::new(locator)),
        }))
    }

    pub fn locator(&self) -> Option<&Locator> {
        self.0.locator.as_deref()
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn service(&self) -> Service {
        self.kind().service()
    }

    pub fn as_str(&self) -> &str {
        &self.0.id
    }

    fn identity(&self) -> (Kind, &str) {
        (self.kind(), self.as_str())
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
