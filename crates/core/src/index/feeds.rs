//! The state of every feed. Only a live feed can show that something is absent; with any other it is unknown.

use std::collections::HashMap;
use std::sync::Arc;

use super::Index;
use crate::model::{Holder, HolderKind, OwnerKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collection {
    Claims,
    Holders(HolderKind),
    Namespaces,
    Classes,
    StatefulSets,
    Policies,
    Owners(OwnerKind),
}

/// One list and watch: a collection, or the part of it in (or, for Namespaces, named) one namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Feed {
    pub collection: Collection,
    pub namespace: Option<Arc<str>>,
}

impl Feed {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|only| only == namespace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FeedState {
    /// A list has been asked for, and has yet to end.
    Syncing,
    Live,
    /// Forbidden, not installed or out of reach. What it delivered earlier is kept, and may be out of date.
    Lost,
}

/// A feed that is missing here is not followed at all.
pub(super) type Feeds = HashMap<Feed, FeedState>;

impl Index {
    /// Whether `collection` is known in full, at least as far as it concerns `namespace`.
    pub fn is_complete(&self, collection: Collection, namespace: &Arc<str>) -> bool {
        self.feed_state(collection, namespace) == Some(FeedState::Live)
    }

    /// Whether what is kept of `collection` for `namespace` is no longer followed, and may be out of date.
    pub fn is_stale(&self, collection: Collection, namespace: &Arc<str>) -> bool {
        self.feed_state(collection, namespace) == Some(FeedState::Lost)
    }

    /// Whether some list has yet to end.
    pub fn is_syncing(&self) -> bool {
        self.feeds.values().any(|state| *state == FeedState::Syncing)
    }

    pub fn is_live(&self, feed: &Feed) -> bool {
        self.feeds.get(feed) == Some(&FeedState::Live)
    }

    pub fn is_lost(&self, feed: &Feed) -> bool {
        self.feeds.get(feed) == Some(&FeedState::Lost)
    }

    /// Whether a claim may reach `holder` that we cannot see, or see only as it once was.
    pub fn is_out_of_sight(&self, holder: &Holder) -> bool {
        let Some(namespace) = holder.link.namespace().filter(|_| !holder.is_released()) else { return false };
        leading_to(holder).into_iter().any(|collection| self.is_stale(collection, namespace))
    }

    /// Whether news of `holder` and its claim comes as it happens, and not from a list that catches up.
    pub fn is_in_full_view(&self, holder: &Holder) -> bool {
        let Some(namespace) = holder.link.namespace() else { return false };
        leading_to(holder).into_iter().all(|collection| self.is_complete(collection, namespace))
    }

    pub(super) fn feed_state(&self, collection: Collection, namespace: &Arc<str>) -> Option<FeedState> {
        let state = |namespace| self.feeds.get(&Feed { collection, namespace }).copied();
        state(None).or_else(|| state(Some(namespace.clone())))
    }
}

/// The collections on the way from a claim to `holder`.
fn leading_to(holder: &Holder) -> [Collection; 3] {
    [Collection::Claims, Collection::Holders(HolderKind::PersistentVolume), Collection::Holders(holder.id.kind)]
}
