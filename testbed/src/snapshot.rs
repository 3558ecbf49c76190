//! VolumeSnapshotContents, as the snapshot controller leaves them.

use serde_json::{Value, json};

use crate::World;
use crate::names::unique_name;

const GROUP: &str = "snapshot.storage.k8s.io";

impl World {
    /// Creates the content of a ready snapshot, installing its CRD if need be, and returns its path.
    /// `source` is its `spec.source`, such as `{"volumeHandle": "vol-…"}`.
    pub fn snapshot_content(
        &self,
        driver: &str,
        source: Value,
        snapshot_handle: Option<&str>,
    ) -> String {
        self.api.install_crd(&content_crd());
        let name = unique_name("snapshot");
        let content = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "VolumeSnapshotContent",
            "metadata": {"name": format!("content-{name}")},
            "spec": {
                "driver": driver,
                "deletionPolicy": "Delete",
                "source": source,
                "volumeSnapshotRef": {"namespace": self.namespace, "name": name},
            },
            "status": snapshot_handle.map_or(json!({}), |handle| json!({"readyToUse": true, "snapshotHandle": handle})),
        });
        self.create(&format!("/apis/{GROUP}/v1/volumesnapshotcontents"), content)
    }
}

/// Has no schema and no status subresource, so one request makes a finished object.
fn content_crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "metadata": {
            "name": format!("volumesnapshotcontents.{GROUP}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests only"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": "VolumeSnapshotContent", "plural": "volumesnapshotcontents"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
