//! Which watches an installation follows.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use pvc_tagger_core::index::{WatchId, WatchedKind};
use pvc_tagger_core::model::StorageKind;

use crate::cluster::policy;
use crate::telemetry::Capability;

pub const VOLUMES: WatchedKind = WatchedKind::Storage(StorageKind::PersistentVolume);
pub const SNAPSHOTS: WatchedKind = WatchedKind::Storage(StorageKind::VolumeSnapshotContent);

/// What an installation watches.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Empty means all.
    pub namespaces: BTreeSet<Arc<str>>,
    /// The collections beyond claims and volumes.
    pub optional: Vec<WatchedKind>,
}

impl Scope {
    pub fn includes(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    pub fn watch_ids(&self) -> Vec<WatchId> {
        let mut watch_ids = Vec::new();
        for &watched_kind in [VOLUMES, WatchedKind::Claims].iter().chain(&self.optional) {
            if self.namespaces.is_empty()
                || !matches!(
                    watched_kind,
                    WatchedKind::Claims
                        | WatchedKind::Namespaces
                        | WatchedKind::StatefulSets
                        | WatchedKind::Owners(_)
                )
            {
                watch_ids.push(WatchId {
                    watched_kind,
                    namespace: None,
                });
            } else {
                watch_ids.extend(self.namespaces.iter().map(|namespace| WatchId {
                    watched_kind,
                    namespace: Some(namespace.clone()),
                }));
            }
        }
        watch_ids
    }

    /// What is lost if `watched_kind` is forbidden; `None` if nothing can be done without it.
    pub fn capability(&self, watched_kind: WatchedKind) -> Option<Capability> {
        let is_essential = watched_kind == VOLUMES
            || (watched_kind == WatchedKind::Claims && self.namespaces.len() < 2);
        (!is_essential).then(|| capability(watched_kind))
    }
}

pub(super) fn capability(watched_kind: WatchedKind) -> Capability {
    match watched_kind {
        VOLUMES => Capability::Volumes,
        SNAPSHOTS => Capability::Snapshots,
        WatchedKind::Claims => Capability::Claims,
        WatchedKind::Namespaces => Capability::Namespaces,
        WatchedKind::Classes => Capability::StorageClasses,
        WatchedKind::StatefulSets => Capability::StatefulSets,
        WatchedKind::Owners(_) => Capability::Owners,
        WatchedKind::Policies => Capability::Policies,
    }
}

/// As messages call it.
pub fn resource_name(watched_kind: WatchedKind) -> String {
    match watched_kind {
        WatchedKind::Owners(kind) => kind.to_string(),
        _ => api_resource(watched_kind).plural,
    }
}

/// For owners it has no version and no kind, which take [discovery](crate::cluster::discovery).
pub fn api_resource(watched_kind: WatchedKind) -> ApiResource {
    let (group, version, kind, plural) = match watched_kind {
        VOLUMES => ("", "v1", "PersistentVolume", "persistentvolumes"),
        SNAPSHOTS => (
            "snapshot.storage.k8s.io",
            "v1",
            "VolumeSnapshotContent",
            "volumesnapshotcontents",
        ),
        WatchedKind::Claims => ("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        WatchedKind::Namespaces => ("", "v1", "Namespace", "namespaces"),
        WatchedKind::Classes => ("storage.k8s.io", "v1", "StorageClass", "storageclasses"),
        WatchedKind::StatefulSets => ("apps", "v1", "StatefulSet", "statefulsets"),
        WatchedKind::Owners(kind) => (kind.group(), "", "", kind.plural()),
        WatchedKind::Policies => return ApiResource::erase::<policy::TagPolicy>(&()),
    };
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}
