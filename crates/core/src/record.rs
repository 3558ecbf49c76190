//! The record on a PersistentVolume: for each key that pvc-tagger manages, what it takes to leave the key as it would
//! have been. It is a stored format, described in `docs/reference/record.md`; every later version must read it.

mod migrate;

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::handle::gcp;
use crate::model::{ResourceId, clip};

const FORMAT: u64 = 3;

/// For how many seconds after a write a read may still show the state before it.
pub const READ_LAG_SECONDS: u32 = 300;

/// The kind of source that a key came from, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Flag,
    Policy,
    Class,
    Namespace,
    OwnerLabel,
    /// The owner of the claim's owner, or one beyond.
    OuterOwner,
    Owner,
    #[serde(rename = "statefulset")]
    StatefulSet,
    Claim,
    /// A StatefulSet, where it wins over its claim template.
    #[serde(rename = "statefulset-override")]
    SetOverride,
    Enforced,
}

impl Source {
    /// As the log spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Flag => "flag",
            Self::Policy | Self::Enforced => "policy",
            Self::Class => "class",
            Self::Namespace => "namespace",
            Self::OwnerLabel => "owner-label",
            Self::OuterOwner => "outer-owner",
            Self::Owner => "owner",
            Self::StatefulSet => "statefulset",
            Self::SetOverride => "statefulset-override",
            Self::Claim => "claim",
        }
    }

    pub fn is_tenant(self) -> bool {
        !matches!(
            self,
            Self::Flag | Self::Policy | Self::Class | Self::Enforced
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The uid of the claim that it was written for. Formats 1 and 2 do not say.
    pub claim: Option<Box<str>>,
    /// By [identity](crate::model::Service::identity).
    pub keys: BTreeMap<String, Entry>,
    pub idle: IdleNotes,
}

/// What the idle tags need to know across a restart, and neither Kubernetes nor the cloud keeps. Seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IdleNotes {
    /// Since when every read has shown the volume detached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detached_since: Option<i64>,
    /// The time of the claim's first `Unused` condition. Kubernetes dates that when it writes it, however long the claim
    /// has been idle, so only a later one shows a use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_condition: Option<i64>,
}

impl IdleNotes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub source: Source,
    /// The values that we wrote or were about to write, the latest last. `None` if an earlier format did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ours: Option<Vec<String>>,
    /// The last value that someone else gave the key. `None` if there is none, or they have removed it since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub theirs: Option<String>,
    /// When the key was left as it would have been, in seconds since 1970. The entry stays while a read may lag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undone_at: Option<i64>,
    /// The key that the source names, if a policy renames that to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// Whether a rename has just brought `theirs` here, so that a lagging read would show no value at all.
    #[serde(default, rename = "moved", skip_serializing_if = "Not::not")]
    pub is_moved: bool,
    /// Whether `source` was that of an earlier claim of the volume.
    #[serde(default, rename = "inherited", skip_serializing_if = "Not::not")]
    pub is_inherited: bool,
}

/// What an annotation holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decoded {
    Own(Record),
    /// The record of another resource, as on a PV that was restored from a backup.
    Copied(Record),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error(
        "was written by a newer pvc-tagger (format {0}), so it is left as it is and no tag is removed"
    )]
    Newer(u64),
    #[error("is damaged ({0}), so the keys it named are no longer removed")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Stored<Text, Keys> {
    v: u64,
    resource: Text,
    claim: Option<Text>,
    keys: Keys,
    #[serde(default, skip_serializing_if = "IdleNotes::is_empty")]
    idle: IdleNotes,
}

impl Entry {
    /// For a key that we have not written.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            ours: Some(Vec::new()),
            theirs: None,
            undone_at: None,
            renamed_from: None,
            is_moved: false,
            is_inherited: false,
        }
    }

    /// The source, unless the key has been undone.
    pub fn live_source(&self) -> Option<Source> {
        self.undone_at.is_none().then_some(self.source)
    }

    /// Whether the key was undone so long ago that every read shows it. Another process's clock may be ahead of ours.
    pub(crate) fn is_expired(&self, now: i64) -> bool {
        self.undone_at
            .is_some_and(|at| at.abs_diff(now) >= READ_LAG_SECONDS.into())
    }
}

impl Decoded {
    /// A copy says nothing about this resource.
    pub fn into_own(self) -> Record {
        match self {
            Self::Own(record) => record,
            Self::Copied(_) => Record::default(),
        }
    }
}

impl Record {
    pub fn decode(text: &str, resource: &ResourceId) -> Result<Decoded, RecordError> {
        #[derive(Deserialize)]
        struct Version {
            v: u64,
        }
        let damaged = |error: serde_json::Error| {
            RecordError::Damaged(clip(&error.to_string(), 120).into_owned())
        };
        let Version { v } = serde_json::from_str(text).map_err(damaged)?;
        // One that cannot be read may hold values to give back, so it is never replaced as a damaged one is.
        let Stored {
            resource: named,
            claim,
            keys,
            idle,
            ..
        } = match v {
            ..=1 => migrate::to_format_3(text).map_err(damaged)?,
            2 => migrate::to_format_3(text).map_err(|_| RecordError::Newer(v))?,
            FORMAT => serde_json::from_str(text).map_err(|_| RecordError::Newer(v))?,
            _ => return Err(RecordError::Newer(v)),
        };
        let is_own = *named == *resource.as_str() || gcp::may_be_same_disk(&named, resource);
        Ok(if is_own {
            Decoded::Own(Self { claim, keys, idle })
        } else {
            Decoded::Copied(Self { claim, keys, idle })
        })
    }

    /// The annotation's text, or `None` when there is no entry and it should go.
    pub fn encode(&self, resource: &ResourceId) -> Option<String> {
        let stored = Stored {
            v: FORMAT,
            resource: resource.as_str(),
            claim: self.claim.as_deref(),
            keys: &self.keys,
            idle: self.idle,
        };
        (!self.keys.is_empty() || !self.idle.is_empty())
            .then(|| serde_json::to_string(&stored).expect("strings and maps of strings serialise"))
    }

    /// Where the key came from, if it is ours at present.
    pub fn source(&self, identity: &str) -> Option<Source> {
        self.keys.get(identity)?.live_source()
    }

    /// The keys that are ours at present, with their sources.
    pub fn sources(&self) -> impl Iterator<Item = (&str, Source)> {
        self.keys
            .iter()
            .filter_map(|(identity, entry)| Some((identity.as_str(), entry.live_source()?)))
    }

    /// Whether it was read from format 1 or 2.
    pub(crate) fn is_migrated(&self) -> bool {
        self.claim.is_none() && !self.keys.is_empty()
    }
}
