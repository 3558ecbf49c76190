//! The parts of a resource's id, and the permissions that go with them.

use pvc_tagger_core::handle::UNSPECIFIED;
use pvc_tagger_core::model::ResourceId;

#[derive(Clone, Copy)]
pub(super) struct GcpCollection {
    name: &'static str,
    pub get: &'static str,
    pub set_labels: &'static str,
}

pub(super) const DISKS: GcpCollection = GcpCollection {
    name: "disks",
    get: "compute.disks.get",
    set_labels: "compute.disks.setLabels",
};
pub(super) const SNAPSHOTS: GcpCollection = GcpCollection {
    name: "snapshots",
    get: "compute.snapshots.get",
    set_labels: "compute.snapshots.setLabels",
};
const IMAGES: GcpCollection = GcpCollection {
    name: "images",
    get: "compute.images.get",
    set_labels: "compute.images.setLabels",
};

#[derive(Clone)]
pub(super) struct GcpTarget {
    pub project: String,
    /// `zones/ZONE`, `regions/REGION` or `global`.
    pub scope: String,
    pub collection: GcpCollection,
    pub name: String,
}

impl GcpTarget {
    pub fn parse(id: &ResourceId) -> Option<Self> {
        let (project, rest) = id.as_str().strip_prefix("projects/")?.split_once('/')?;
        let (rest, name) = rest.rsplit_once('/')?;
        let (scope, collection) = rest.rsplit_once('/')?;
        let collection = [DISKS, SNAPSHOTS, IMAGES]
            .into_iter()
            .find(|known| known.name == collection)?;
        Some(Self {
            project: project.to_owned(),
            scope: scope.to_owned(),
            collection,
            name: name.to_owned(),
        })
    }

    /// `zones/` or `regions/`, if the handle does not say which one.
    pub fn unspecified_among(&self) -> Option<&str> {
        self.scope
            .strip_suffix(UNSPECIFIED)
            .filter(|among| among.ends_with('/'))
    }

    pub fn project_path(&self) -> String {
        format!("compute/v1/projects/{}", self.project)
    }

    pub fn path(&self) -> String {
        format!(
            "{}/{}/{}/{}",
            self.project_path(),
            self.scope,
            self.collection.name,
            self.name
        )
    }

    pub fn operation_path(&self, operation: &str) -> String {
        format!(
            "{}/{}/operations/{operation}",
            self.project_path(),
            self.scope
        )
    }

    /// The permission to read the operations on it.
    pub fn get_operation(&self) -> &'static str {
        match self.scope.split_once('/') {
            Some(("zones", _)) => "compute.zoneOperations.get",
            Some(_) => "compute.regionOperations.get",
            None => "compute.globalOperations.get",
        }
    }
}
