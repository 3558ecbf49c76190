//! The few fields that are read from each kind of object. The rest is skipped while parsing.

mod storage;
mod topology;
mod usage;

use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::model;
use pvc_tagger_core::model::{
    ClaimClass, ClaimState, ObjectKind, ObjectRef, Owner, OwnerKind, OwnerLink, Settings,
    StoredRecord, StringMap, TagSource,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

pub use self::storage::{SnapshotContent, Volume};
use self::usage::Condition;

/// A copy of the whole manifest, too long to be a tag.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// The body of one kind of object.
pub trait Spec: DeserializeOwned + Default + Clone + Debug + Send + 'static {
    fn decode(self, metadata: Metadata, status: ObjectStatus, settings: &Settings)
    -> model::Object;

    /// A StorageClass has no `spec`, and keeps this beside its metadata.
    fn set_provisioner(&mut self, _provisioner: &str) {}
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(bound = "S: DeserializeOwned + Default")]
pub struct Object<S> {
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: S,
    #[serde(default, deserialize_with = "or_default")]
    pub status: ObjectStatus,
    #[serde(default)]
    pub provisioner: Option<Box<str>>,
}

impl<S: Spec> Object<S> {
    pub fn decode(mut self, settings: &Settings) -> model::Object {
        if let Some(provisioner) = &self.provisioner {
            self.spec.set_provisioner(provisioner);
        }
        self.spec.decode(self.metadata, self.status, settings)
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "or_default")]
    pub name: Arc<str>,
    #[serde(deserialize_with = "or_default")]
    pub namespace: Arc<str>,
    #[serde(deserialize_with = "or_default")]
    pub uid: Arc<str>,
    #[serde(deserialize_with = "or_default")]
    pub resource_version: Box<str>,
    #[serde(deserialize_with = "or_default")]
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: StringMap,
    pub annotations: StringMap,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<OwnerLink>,
}

impl Metadata {
    pub fn reference(&self, kind: ObjectKind) -> ObjectRef {
        let is_namespaced = matches!(
            kind,
            ObjectKind::PersistentVolumeClaim | ObjectKind::StatefulSet | ObjectKind::Owner(_)
        );
        let namespace = if is_namespaced {
            self.namespace.clone()
        } else {
            Arc::default()
        };
        ObjectRef {
            kind,
            namespace,
            name: self.name.clone(),
            uid: self.uid.clone(),
        }
    }

    pub fn record(&self, annotation: &str) -> StoredRecord {
        StoredRecord {
            version: self.resource_version.clone(),
            text: self.annotations.get(annotation).map(Box::from),
        }
    }

    /// `api_version` and `manifest_kind` are those of the object's manifest.
    pub fn as_owner(
        &self,
        kind: OwnerKind,
        api_version: &str,
        manifest_kind: &str,
        settings: &Settings,
    ) -> Owner {
        let id = self.reference(ObjectKind::owner(api_version, manifest_kind));
        Owner::new(
            kind,
            id,
            &self.annotations,
            &self.labels,
            &self.owner_references,
            settings,
        )
    }

    fn links(&self, settings: &Settings) -> Vec<OwnerLink> {
        OwnerLink::worth_following(&self.owner_references, &settings.owner_kinds)
    }

    /// Makes it, and its owners, the same object as any other of that name.
    pub fn forget_uids(&mut self) {
        self.uid = Arc::default();
        for link in &mut self.owner_references {
            link.uid = Arc::default();
        }
    }

    fn created(&self) -> Option<i64> {
        self.creation_timestamp
            .as_ref()?
            .parse()
            .ok()
            .map(Timestamp::as_second)
    }

    fn parent(&self, kind: ObjectKind, settings: &Settings) -> TagSource {
        TagSource::new(
            self.reference(kind),
            &self.annotations,
            &self.labels,
            settings,
        )
    }

    fn lean_annotations(&self) -> StringMap {
        self.annotations.filter(|key, _| key != LAST_APPLIED)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectStatus {
    phase: Option<String>,
    last_phase_transition_time: Option<String>,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    snapshot_handle: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claim {
    storage_class_name: Option<String>,
    pub volume_name: Option<Arc<str>>,
}

impl Object<Claim> {
    pub fn into_claim(self, settings: &Settings) -> model::Claim {
        let Self {
            metadata,
            spec,
            status,
            ..
        } = self;
        model::Claim {
            id: metadata.reference(ObjectKind::PersistentVolumeClaim),
            created: metadata.created().unwrap_or(0),
            state: if metadata.deletion_timestamp.is_some() {
                ClaimState::Terminating
            } else {
                ClaimState::Live
            },
            class: match metadata
                .annotations
                .get(BETA_CLASS)
                .or(spec.storage_class_name.as_deref())
            {
                None => ClaimClass::Default,
                Some("") => ClaimClass::None,
                Some(name) => ClaimClass::Named(name.into()),
            },
            volume_name: spec.volume_name.filter(|name| !name.is_empty()),
            is_bound: status.phase.as_deref() == Some("Bound"),
            owner_refs: metadata.links(settings).into(),
            usage: status.usage(),
            // A controller that writes `applied` takes it off itself, once it has seen what it says.
            annotations: (metadata.lean_annotations())
                .filter(|key, _| settings.annotates_claims || key != settings.annotations.applied),
            labels: metadata.labels,
        }
    }
}

impl Spec for Claim {
    fn decode(
        self,
        metadata: Metadata,
        status: ObjectStatus,
        settings: &Settings,
    ) -> model::Object {
        model::Object::Claim(Box::new(
            Object {
                metadata,
                spec: self,
                status,
                provisioner: None,
            }
            .into_claim(settings),
        ))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Namespace {}

impl Spec for Namespace {
    fn decode(self, metadata: Metadata, _: ObjectStatus, settings: &Settings) -> model::Object {
        model::Object::Namespace(Box::new(model::Namespace {
            parent: metadata.parent(ObjectKind::Namespace, settings),
            annotations: metadata.lean_annotations(),
            labels: metadata.labels,
        }))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct StorageClass {
    #[serde(skip)]
    provisioner: Box<str>,
}

impl Spec for StorageClass {
    fn decode(self, metadata: Metadata, _: ObjectStatus, settings: &Settings) -> model::Object {
        model::Object::Class(Box::new(model::StorageClass {
            parent: metadata.parent(ObjectKind::StorageClass, settings),
            provisioner: self.provisioner,
            is_default: DEFAULT_CLASS
                .iter()
                .any(|key| metadata.annotations.get(key) == Some("true")),
            created: metadata.created(),
        }))
    }

    fn set_provisioner(&mut self, provisioner: &str) {
        self.provisioner = provisioner.into();
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatefulSet {
    #[serde(deserialize_with = "or_default")]
    pub volume_claim_templates: Vec<Object<Claim>>,
    #[serde(deserialize_with = "or_default")]
    pub selector: MatchLabels,
    #[serde(deserialize_with = "or_default")]
    pub ordinals: Ordinals,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MatchLabels {
    pub match_labels: StringMap,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    #[serde(deserialize_with = "or_default")]
    pub start: u32,
}

impl Object<StatefulSet> {
    /// The claim that the set's controller makes from `template` for one pod.
    pub fn claim_from(&self, mut template: Object<Claim>, ordinal: u32) -> Object<Claim> {
        let metadata = &mut template.metadata;
        metadata.name = format!("{}-{}-{ordinal}", metadata.name, self.metadata.name).into();
        metadata.namespace = self.metadata.namespace.clone();
        metadata.labels = metadata.labels.with(&self.spec.selector.match_labels);
        Object {
            status: ObjectStatus::default(),
            ..template
        }
    }
}

impl Spec for StatefulSet {
    fn decode(self, metadata: Metadata, _: ObjectStatus, settings: &Settings) -> model::Object {
        let parent = metadata.parent(ObjectKind::StatefulSet, settings);
        let templates = || {
            self.volume_claim_templates
                .iter()
                .map(|template| &template.metadata)
        };
        let is_owner_kind = settings.owner_kinds.contains(&OwnerKind::STATEFUL_SETS);
        model::Object::StatefulSet(Box::new(model::StatefulSet {
            claim_templates: templates()
                .map(|template| template.name.to_string())
                .collect(),
            template_tags: templates()
                .filter_map(|template| {
                    Some((
                        &*template.name,
                        settings.annotations.tags(&template.annotations)?.1,
                    ))
                })
                .collect(),
            overrides_templates: settings
                .annotations
                .overrides_templates(&metadata.annotations),
            links: if is_owner_kind {
                vec![OwnerLink::to(&parent.id)]
            } else {
                metadata.links(settings)
            },
            parent,
        }))
    }
}
