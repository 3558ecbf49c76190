//! The labels last read from each resource, kept so that a write need not read them again.
//!
//! A copy may be of any age. That is safe only as the basis of a write, which GCP refuses if the fingerprint is stale.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use pvc_tagger_core::model::{ResourceId, StringMap};
use serde::Deserialize;

/// Enough for the first start on a large cluster, when every disk is listed long before its turn to be written.
/// A disk that has been pushed out costs one read.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(16_000).expect("it is not zero");

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Labelled {
    #[serde(default)]
    pub labels: StringMap,
    pub label_fingerprint: String,
}

pub(super) struct Fingerprints(Mutex<LruCache<ResourceId, Labelled>>);

impl Default for Fingerprints {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(CAPACITY)))
    }
}

impl Fingerprints {
    pub fn remember(&self, id: &ResourceId, labelled: Labelled) {
        self.cache().put(id.clone(), labelled);
    }

    /// A copy serves once, since the write that uses it makes it stale.
    pub fn take(&self, id: &ResourceId) -> Option<Labelled> {
        self.cache().pop(id)
    }

    fn cache(&self) -> MutexGuard<'_, LruCache<ResourceId, Labelled>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
