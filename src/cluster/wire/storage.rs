//! PersistentVolumes and VolumeSnapshotContents: the objects that name a cloud resource.

use pvc_tagger_core::handle::{self, gcp};
use pvc_tagger_core::model::{
    self, Link, ObjectKind, ResourceId, Settings, StorageId, StorageKind, StorageObject,
};
use serde::{Deserialize, Deserializer};

use super::topology::{NodeAffinity, Topology};
use super::{Metadata, ObjectStatus, Spec, or_default};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    csi: Option<VolumeSource>,
    aws_elastic_block_store: Option<VolumeSource>,
    gce_persistent_disk: Option<VolumeSource>,
    azure_disk: Option<VolumeSource>,
    #[serde(deserialize_with = "or_default")]
    mount_options: Vec<String>,
    claim_ref: Option<Metadata>,
    pub(super) storage_class_name: Option<String>,
    pub(super) persistent_volume_reclaim_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    capacity: StorageCapacity,
    #[serde(deserialize_with = "or_default")]
    node_affinity: NodeAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct VolumeSource {
    driver: String,
    #[serde(
        rename = "volumeHandle",
        alias = "volumeID",
        alias = "pdName",
        alias = "diskURI"
    )]
    handle: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct StorageCapacity {
    #[serde(deserialize_with = "quantity")]
    storage: String,
}

/// In a manifest, a quantity may be a number.
fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text,
        number => number.to_string(),
    })
}

impl Volume {
    pub fn target(&self, metadata: &Metadata) -> model::Target {
        let zones = || {
            [
                "failure-domain.beta.kubernetes.io/zone",
                "topology.kubernetes.io/zone",
            ]
            .iter()
            .find_map(|key| metadata.labels.get(key))
        };
        (self
            .csi
            .as_ref()
            .and_then(|csi| handle::csi_volume(&csi.driver, &csi.handle, &self.mount_options)))
        .or_else(|| handle::in_tree_ebs(&self.aws_elastic_block_store.as_ref()?.handle))
        .or_else(|| handle::in_tree_gcp(&self.gce_persistent_disk.as_ref()?.handle, zones()))
        .or_else(|| handle::in_tree_azure(&self.azure_disk.as_ref()?.handle))
    }
}

/// Fills in what the handle of a GCP disk leaves out.
fn complete(
    id: ResourceId,
    zone: Option<&str>,
    region: Option<&str>,
    settings: &Settings,
) -> ResourceId {
    let (project, region) = (
        settings.gcp_project.as_deref(),
        region.or(settings.gcp_region.as_deref()),
    );
    gcp::complete(
        id,
        gcp::KnownLocation {
            project,
            zone,
            region,
        },
    )
}

impl Spec for Volume {
    fn decode(
        self,
        metadata: Metadata,
        status: ObjectStatus,
        settings: &Settings,
    ) -> model::Object {
        // Without a uid, a claimRef is only a reservation.
        let claim = self
            .claim_ref
            .as_ref()
            .filter(|claim| !claim.uid.is_empty());
        let topology = Topology {
            labels: &metadata.labels,
            affinity: &self.node_affinity,
        };
        // Snapshots name their CSI volume by its handle alone, so its topology must not change its id.
        let zone = self
            .gce_persistent_disk
            .as_ref()
            .and_then(|_| topology.zone());
        let completed = |id| complete(id, zone, topology.region(), settings);
        model::Object::Storage(Box::new(StorageObject {
            target: self.target(&metadata).map(|target| target.map(completed)),
            link: claim.map_or(Link::None, |claim| {
                Link::Claim(claim.reference(ObjectKind::PersistentVolumeClaim))
            }),
            record: metadata.record(&settings.annotations.owned),
            bytes: bytes(&self.capacity.storage),
            created: metadata.created().unwrap_or(0),
            is_provisioned: metadata
                .annotations
                .get(PROVISIONED_BY)
                .is_some_and(|name| !name.is_empty()),
            released: self.release(&metadata, &status).map(Box::new),
            id: StorageId {
                kind: StorageKind::PersistentVolume,
                name: metadata.name,
            },
        }))
    }
}

/// A Kubernetes quantity, as the API server spells it.
fn bytes(quantity: &str) -> u64 {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let suffix = &quantity[number.len()..];
    let base: f64 = if suffix.ends_with('i') {
        1024.0
    } else {
        1000.0
    };
    let powers = [
        ("m", -1),
        ("k", 1),
        ("K", 1),
        ("M", 2),
        ("G", 3),
        ("T", 4),
        ("P", 5),
        ("E", 6),
    ];
    let power = powers
        .iter()
        .find(|(prefix, _)| suffix.starts_with(prefix))
        .map_or(0, |(_, power)| *power);
    (number.parse::<f64>().unwrap_or(0.0) * base.powi(power)) as u64
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SnapshotContent {
    driver: String,
    source: VolumeSource,
    volume_snapshot_ref: Metadata,
}

impl Spec for SnapshotContent {
    fn decode(
        self,
        metadata: Metadata,
        status: ObjectStatus,
        settings: &Settings,
    ) -> model::Object {
        let Metadata {
            namespace, name, ..
        } = self.volume_snapshot_ref;
        let source =
            handle::csi_volume(&self.driver, &self.source.handle, &[]).and_then(Result::ok);
        let source = source.map(|id| complete(id, None, None, settings));
        // The cloud snapshot of a content that is being deleted may be gone already.
        let snapshot = status
            .snapshot_handle
            .filter(|_| metadata.deletion_timestamp.is_none());
        model::Object::Storage(Box::new(StorageObject {
            target: snapshot.and_then(|snapshot| handle::csi_snapshot(&self.driver, &snapshot)),
            link: source.map_or(Link::None, |of| Link::Snapshot {
                of,
                namespace,
                name,
            }),
            record: metadata.record(&settings.annotations.owned),
            bytes: 0,
            created: metadata.created().unwrap_or(0),
            is_provisioned: false,
            released: None,
            id: StorageId {
                kind: StorageKind::VolumeSnapshotContent,
                name: metadata.name,
            },
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_become_bytes() {
        let expected = [
            10 << 30,
            1_500_000_000,
            512 << 20,
            4096,
            1_000_000_000,
            1288,
            0,
        ];
        assert_eq!(
            ["10Gi", "1500M", "512Mi", "4096", "1e9", "1288490m", ""].map(bytes),
            expected
        );
    }
}
