//! The state of every watch. Only a live watch can show that something is absent; with any other it is unknown.

use std::collections::HashMap;
use std::sync::Arc;

use super::Index;
use crate::model::{OwnerKind, StorageKind, StorageObject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WatchedKind {
    Claims,
    Storage(StorageKind),
    Namespaces,
    Classes,
    StatefulSets,
    Policies,
    Owners(OwnerKind),
}

/// One list and watch: a collection, or the part of it in (or, for Namespaces, named) one namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchId {
    pub watched_kind: WatchedKind,
    pub namespace: Option<Arc<str>>,
}

impl WatchId {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace
            .as_deref()
            .is_none_or(|only| only == namespace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WatchState {
    /// A list has been asked for, and has yet to end.
    Syncing,
    Live,
    /// Forbidden, not installed or out of reach. What it delivered earlier is kept, and may be out of date.
    Unavailable,
}

/// A watch that is missing here is not followed at all.
pub(super) type WatchStates = HashMap<WatchId, WatchState>;

impl Index {
    /// Whether `watched_kind` is known in full, at least as far as it concerns `namespace`.
    pub fn is_complete(&self, watched_kind: WatchedKind, namespace: &Arc<str>) -> bool {
        self.watch_state(watched_kind, namespace) == Some(WatchState::Live)
    }

    /// Whether what is kept of `watched_kind` for `namespace` is no longer followed, and may be out of date.
    pub fn is_stale(&self, watched_kind: WatchedKind, namespace: &Arc<str>) -> bool {
        self.watch_state(watched_kind, namespace) == Some(WatchState::Unavailable)
    }

    /// Whether some list has yet to end.
    pub fn is_syncing(&self) -> bool {
        self.watches
            .values()
            .any(|state| *state == WatchState::Syncing)
    }

    pub fn is_live(&self, watch_id: &WatchId) -> bool {
        self.watches.get(watch_id) == Some(&WatchState::Live)
    }

    pub fn is_unavailable(&self, watch_id: &WatchId) -> bool {
        self.watches.get(watch_id) == Some(&WatchState::Unavailable)
    }

    /// Whether a claim may reach `storage` that we cannot see, or see only as it once was.
    pub fn has_unavailable_watch(&self, storage: &StorageObject) -> bool {
        let Some(namespace) = storage.link.namespace().filter(|_| !storage.is_released()) else {
            return false;
        };
        leading_to(storage)
            .into_iter()
            .any(|watched_kind| self.is_stale(watched_kind, namespace))
    }

    /// Whether changes to `storage` and its claim arrive as they happen, and not from a list that catches up.
    pub fn has_live_watches(&self, storage: &StorageObject) -> bool {
        let Some(namespace) = storage.link.namespace() else {
            return false;
        };
        leading_to(storage)
            .into_iter()
            .all(|watched_kind| self.is_complete(watched_kind, namespace))
    }

    pub(super) fn watch_state(
        &self,
        watched_kind: WatchedKind,
        namespace: &Arc<str>,
    ) -> Option<WatchState> {
        let state = |namespace| {
            self.watches
                .get(&WatchId {
                    watched_kind,
                    namespace,
                })
                .copied()
        };
        state(None).or_else(|| state(Some(namespace.clone())))
    }
}

/// The collections on the way from a claim to `storage`.
fn leading_to(storage: &StorageObject) -> [WatchedKind; 3] {
    [
        WatchedKind::Claims,
        WatchedKind::Storage(StorageKind::PersistentVolume),
        WatchedKind::Storage(storage.id.kind),
    ]
}
