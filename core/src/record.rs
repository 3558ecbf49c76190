//! The ownership record: which keys of a resource are ours to remove, and where each came from.
//! It is a stored format, described in `docs/ownership.md`; every later version must read it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::resource::ResourceId;
use crate::text::clip;

const VERSION: u64 = 1;

/// The kind of source that a key came from, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Flag,
    Policy,
    Class,
    Namespace,
    StatefulSet,
    Claim,
    /// Stored as `policy`, with the key listed under `enforced`.
    #[serde(rename(serialize = "policy"), skip_deserializing)]
    Enforced,
}

impl Source {
    pub fn is_tenant(self) -> bool {
        matches!(self, Self::Namespace | Self::StatefulSet | Self::Claim)
    }
}

/// Owned keys, by [identity](crate::resource::Service::identity).
pub type Owned = BTreeMap<String, Source>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("was written by a newer pvc-tagger (format {0}), so it is left as it is and no tag is removed")]
    Newer(u64),
    #[error("is damaged ({0}), so the keys it named are no longer removed")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u64,
    resource: String,
    keys: Owned,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    enforced: BTreeSet<String>,
}

/// The keys that `text` records for `resource`. A record of another resource, as on a restored PV, owns nothing.
pub fn decode(text: &str, resource: &ResourceId) -> Result<Owned, RecordError> {
    #[derive(Deserialize)]
    struct Version {
        v: u64,
    }
    let damaged = |error: serde_json::Error| RecordError::Damaged(clip(&error.to_string(), 120).into_owned());
    let Version { v } = serde_json::from_str(text).map_err(damaged)?;
    if v > VERSION {
        return Err(RecordError::Newer(v));
    }
    let Stored { resource: named, mut keys, enforced, .. } = serde_json::from_str(text).map_err(damaged)?;
    if named != resource.as_str() {
        return Ok(Owned::new());
    }
    keys.iter_mut().filter(|(key, _)| enforced.contains(*key)).for_each(|(_, source)| *source = Source::Enforced);
    Ok(keys)
}

/// The annotation's text, or `None` when nothing is owned and it should go.
pub fn encode(keys: &Owned, resource: &ResourceId) -> Option<String> {
    let enforced = keys.iter().filter(|(_, source)| **source == Source::Enforced).map(|(key, _)| key.clone()).collect();
    let stored = Stored { v: VERSION, resource: resource.to_string(), keys: keys.clone(), enforced };
    (!keys.is_empty()).then(|| serde_json::to_string(&stored).expect("strings and maps of strings serialise"))
}
