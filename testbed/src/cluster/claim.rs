//! Claims and volumes, created and bound the way a provisioner and the volume controller would.

use serde_json::{Value, json};

use super::{Api, Event};
use crate::names::{aws_id, unique_name};
use crate::tags::{Pairs, Tags, tags};

pub const TAGS: &str = "k8s-pvc-tagger/tags";
pub const IGNORE: &str = "k8s-pvc-tagger/ignore";
pub const OWNED: &str = "k8s-pvc-tagger/owned";
pub const EBS: &str = "ebs.csi.aws.com";
pub const EFS: &str = "efs.csi.aws.com";

/// The part of a PersistentVolume's `spec` that names a CSI volume.
pub fn csi(driver: &str, handle: &str) -> Value {
    json!({"csi": {"driver": driver, "volumeHandle": handle}})
}

/// A claim to be created: by default 10 GiB of class `gp3`, provisioned as a new EBS volume.
#[derive(Clone)]
#[must_use]
pub struct ClaimSpec {
    namespace: String,
    name: String,
    annotations: Tags,
    labels: Tags,
    class: Option<String>,
    resource: String,
    source: Value,
    provisioner: Option<String>,
    volume_labels: Tags,
    volume_annotations: Tags,
}

impl ClaimSpec {
    pub fn new(namespace: &str) -> Self {
        let resource = aws_id("vol");
        Self {
            namespace: namespace.to_owned(),
            name: unique_name("data"),
            annotations: Tags::new(),
            labels: Tags::new(),
            class: Some("gp3".to_owned()),
            source: csi(EBS, &resource),
            resource,
            provisioner: Some(EBS.to_owned()),
            volume_labels: Tags::new(),
            volume_annotations: Tags::new(),
        }
    }

    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self
        }
    }

    /// Sets the tags annotation to these tags, in JSON.
    pub fn tags(self, pairs: Pairs) -> Self {
        self.annotation(TAGS, &json!(tags(pairs)).to_string())
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn class(self, class: Option<&str>) -> Self {
        Self {
            class: class.map(str::to_owned),
            ..self
        }
    }

    /// Backs the claim with `source`, a part of the volume's `spec`, which leads to the cloud's `resource`.
    pub fn source(self, resource: &str, source: Value) -> Self {
        let provisioner = source["csi"]["driver"]
            .as_str()
            .map(str::to_owned)
            .or(self.provisioner);
        Self {
            resource: resource.to_owned(),
            source,
            provisioner,
            ..self
        }
    }

    /// Backs the claim with a CSI volume whose handle is the resource's id.
    pub fn csi(self, driver: &str, resource: &str) -> Self {
        self.source(resource, csi(driver, resource))
    }

    /// Backs the claim with an EFS access point.
    pub fn access_point(self, id: &str) -> Self {
        self.source(id, csi(EFS, &format!("{}::{id}", aws_id("fs"))))
    }

    /// What the provisioner annotations say; `None` makes a static volume. Call it after choosing the source.
    pub fn provisioner(self, provisioner: Option<&str>) -> Self {
        Self {
            provisioner: provisioner.map(str::to_owned),
            ..self
        }
    }

    pub fn volume_label(mut self, key: &str, value: &str) -> Self {
        self.volume_labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn volume_annotation(mut self, key: &str, value: &str) -> Self {
        self.volume_annotations
            .insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// Creates the claim and its volume, bound to each other.
    pub fn create(&self, api: &Api) -> Claim {
        let claim = self.create_pending(api, &unique_name("pv"));
        self.create_volume(&claim);
        claim.set_phase("Bound");
        claim
    }

    /// Creates only the claim, asking for the volume called `volume`.
    pub fn create_pending(&self, api: &Api, volume: &str) -> Claim {
        let mut annotations = self.annotations.clone();
        annotations.extend(
            self.provisioner
                .clone()
                .map(|name| ("volume.kubernetes.io/storage-provisioner".into(), name)),
        );
        let claim = json!({
            "metadata": {"name": self.name, "annotations": annotations, "labels": self.labels},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "10Gi"}},
                "storageClassName": self.class,
                "volumeName": volume,
            },
        });
        let created = api.create(
            &format!(
                "/api/v1/namespaces/{}/persistentvolumeclaims",
                self.namespace
            ),
            claim,
        );
        Claim {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: created["metadata"]["uid"]
                .as_str()
                .expect("a created object has a uid")
                .to_owned(),
            volume: volume.to_owned(),
            resource: self.resource.clone(),
            api: api.clone(),
        }
    }

    /// Creates the volume that `claim` asks for, bound to it. It carries the label `testbed/namespace`.
    pub fn create_volume(&self, claim: &Claim) {
        let mut annotations = self.volume_annotations.clone();
        annotations.extend(
            self.provisioner
                .clone()
                .map(|name| ("pv.kubernetes.io/provisioned-by".into(), name)),
        );
        let mut labels = self.volume_labels.clone();
        labels.insert("testbed/namespace".into(), claim.namespace.clone());
        let mut spec = self.source.clone();
        spec["accessModes"] = json!(["ReadWriteOnce"]);
        spec["capacity"] = json!({"storage": "10Gi"});
        spec["storageClassName"] = json!(self.class);
        spec["claimRef"] = json!({"kind": "PersistentVolumeClaim", "namespace": claim.namespace, "name": claim.name, "uid": claim.uid});
        let metadata = json!({"name": claim.volume, "annotations": annotations, "labels": labels});
        claim.api.create(
            "/api/v1/persistentvolumes",
            json!({"metadata": metadata, "spec": spec}),
        );
        claim.set_volume_phase("Bound");
    }
}

/// A claim in the cluster.
#[derive(Clone)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The name of its PersistentVolume.
    pub volume: String,
    /// The id of the cloud resource behind it.
    pub resource: String,
    api: Api,
}

impl Claim {
    pub fn path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/persistentvolumeclaims/{}",
            self.namespace, self.name
        )
    }

    pub fn volume_path(&self) -> String {
        format!("/api/v1/persistentvolumes/{}", self.volume)
    }

    /// Replaces the tags annotation with these tags, in JSON.
    pub fn set_tags(&self, pairs: Pairs) {
        self.annotate(TAGS, Some(&json!(tags(pairs)).to_string()));
    }

    pub fn annotate(&self, key: &str, value: Option<&str>) {
        self.api.annotate(&self.path(), key, value);
    }

    pub fn label(&self, key: &str, value: Option<&str>) {
        self.api.label(&self.path(), key, value);
    }

    pub fn set_phase(&self, phase: &str) {
        let status = json!({"phase": phase, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}});
        self.api.patch(
            &format!("{}/status", self.path()),
            json!({"status": status}),
        );
    }

    /// Sets the `Unused` condition, as Kubernetes does when the last pod leaves or the first arrives. `since` is in
    /// RFC 3339.
    pub fn set_unused(&self, is_unused: bool, since: &str) {
        let status = if is_unused { "True" } else { "False" };
        let condition = json!({"type": "Unused", "status": status, "lastTransitionTime": since});
        self.api.patch(
            &format!("{}/status", self.path()),
            json!({"status": {"conditions": [condition]}}),
        );
    }

    /// As [`Self::delete`], at a time in RFC 3339.
    pub fn delete_at(&self, time: &str) {
        self.api.delete(&self.path());
        let status = json!({"phase": "Released", "lastPhaseTransitionTime": time});
        self.api.patch(
            &format!("{}/status", self.volume_path()),
            json!({"status": status}),
        );
    }

    fn set_volume_phase(&self, phase: &str) {
        self.api.patch(
            &format!("{}/status", self.volume_path()),
            json!({"status": {"phase": phase}}),
        );
    }

    /// Deletes the claim, leaving its volume `Released`.
    pub fn delete(&self) {
        self.api.delete(&self.path());
        self.set_volume_phase("Released");
    }

    /// The ownership record on the volume, or `null`.
    pub fn record(&self) -> Value {
        let volume = self.api.get(&self.volume_path());
        let text = volume["metadata"]["annotations"][OWNED]
            .as_str()
            .unwrap_or("null");
        serde_json::from_str(text).expect("the record is JSON")
    }

    /// The source of each key on the record that has not been taken back.
    pub fn sources(&self) -> Value {
        let keys = self.record()["keys"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        let live = keys
            .into_iter()
            .filter(|(_, entry)| entry["undoneAt"].is_null());
        Value::Object(
            live.map(|(key, entry)| (key, entry["source"].clone()))
                .collect(),
        )
    }

    pub fn events(&self) -> Vec<Event> {
        self.api.events_about(&self.namespace, &self.name)
    }

    /// Waits for an Event about this claim that has this reason and mentions all of `words`.
    #[track_caller]
    pub fn expect_event(&self, reason: &str, words: &[&str]) -> Event {
        self.api
            .expect_event(&self.namespace, &self.name, reason, words)
    }
}
