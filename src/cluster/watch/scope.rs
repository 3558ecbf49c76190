//! Which feeds an installation follows.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use pvc_tagger_core::index::{Collection, Feed};
use pvc_tagger_core::model::HolderKind;

use crate::cluster::policy;
use crate::telemetry::Capability;

pub const VOLUMES: Collection = Collection::Holders(HolderKind::PersistentVolume);
pub const SNAPSHOTS: Collection = Collection::Holders(HolderKind::VolumeSnapshotContent);

/// What an installation watches.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Empty means all.
    pub namespaces: BTreeSet<Arc<str>>,
    /// The collections beyond claims and volumes.
    pub optional: Vec<Collection>,
}

impl Scope {
    pub fn includes(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    pub fn feeds(&self) -> Vec<Feed> {
        let mut feeds = Vec::new();
        for &collection in [VOLUMES, Collection::Claims].iter().chain(&self.optional) {
            if self.namespaces.is_empty()
                || !matches!(
                    collection,
                    Collection::Claims | Collection::Namespaces | Collection::StatefulSets | Collection::Owners(_)
                )
            {
                feeds.push(Feed { collection, namespace: None });
            } else {
                feeds.extend(
                    self.namespaces.iter().map(|namespace| Feed { collection, namespace: Some(namespace.clone()) }),
                );
            }
        }
        feeds
    }

    /// What is lost if `collection` is forbidden; `None` if nothing can be done without it.
    pub fn capability(&self, collection: Collection) -> Option<Capability> {
        let is_essential = collection == VOLUMES || (collection == Collection::Claims && self.namespaces.len() < 2);
        (!is_essential).then(|| capability(collection))
    }
}

pub(super) fn capability(collection: Collection) -> Capability {
    match collection {
        VOLUMES => Capability::Volumes,
        SNAPSHOTS => Capability::Snapshots,
        Collection::Claims => Capability::Claims,
        Collection::Namespaces => Capability::Namespaces,
        Collection::Classes => Capability::StorageClasses,
        Collection::StatefulSets => Capability::StatefulSets,
        Collection::Owners(_) => Capability::Owners,
        Collection::Policies => Capability::Policies,
    }
}

/// As messages call it.
pub fn resource_name(collection: Collection) -> String {
    match collection {
        Collection::Owners(kind) => kind.to_string(),
        _ => api_resource(collection).plural,
    }
}

/// For owners it has no version and no kind, which take [discovery](crate::cluster::discovery).
pub fn api_resource(collection: Collection) -> ApiResource {
    let (group, version, kind, plural) = match collection {
        VOLUMES => ("", "v1", "PersistentVolume", "persistentvolumes"),
        SNAPSHOTS => ("snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent", "volumesnapshotcontents"),
        Collection::Claims => ("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        Collection::Namespaces => ("", "v1", "Namespace", "namespaces"),
        Collection::Classes => ("storage.k8s.io", "v1", "StorageClass", "storageclasses"),
        Collection::StatefulSets => ("apps", "v1", "StatefulSet", "statefulsets"),
        Collection::Owners(kind) => (kind.group(), "", "", kind.plural()),
        Collection::Policies => return ApiResource::erase::<policy::TagPolicy>(&()),
    };
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}
