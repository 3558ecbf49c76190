//! What a plan goes by besides the cluster and the cloud. A controller knows all of it, and a command little.

use std::collections::{BTreeMap, BTreeSet};

use crate::desired::Level;
use crate::model::StringMap;
use crate::record::Entry;

/// Keys are identities.
#[derive(Clone, Debug, Default)]
pub struct PlanContext {
    /// Seconds since 1970.
    pub now: i64,
    pub adoption: Adoption,
    pub lag: ReadLag,
    /// Whether the resource is known not to have been tagged under other flags.
    pub has_same_flags: bool,
    /// Whether the volume is newly bound, and has yet to get its first tags.
    pub is_untagged: bool,
    /// Whether its claim was seen being bound, so that no earlier value of the claim's can be on it.
    pub is_new: bool,
    /// Whether the tags may not be read, as opposed to a read having failed.
    pub is_read_denied: bool,
    /// Whether the records are kept only in memory.
    pub is_unsaved: bool,
    /// Whether setting tags has failed, and is not tried again for now.
    pub has_set_failed: bool,
    /// Values that this process put on record and has not written.
    pub unwritten: StringMap,
    /// What the last write left under a key, where the record may not tell yet. `None` is a removal.
    pub last_writes: BTreeMap<String, Option<String>>,
    /// The entries of keys that were just written, in case another process has dropped them from the record.
    pub own_entries: BTreeMap<String, Entry>,
    /// Keys whose change has yet to be admitted.
    pub held: BTreeSet<String>,
}

/// Whether a value that equals the wanted one, and that no record names, is taken for ours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Adoption {
    #[default]
    Never,
    /// If k8s-pvc-tagger would have written it.
    OldTool,
    /// By `apply --adopt`.
    Requested,
}

/// Whether the last read may be from before the last write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadLag {
    #[default]
    None,
    /// An earlier read has shown that write already.
    Unlikely,
    Possible,
}

impl ReadLag {
    pub fn is_possible(self) -> bool {
        self != Self::None
    }
}

impl Adoption {
    /// Whether `found` is ours, where a source at `level` wants `wanted`.
    pub(super) fn covers(self, found: &str, wanted: &str, level: Level) -> bool {
        let old_tool_has_source = matches!(
            level,
            Level::Flag | Level::Label | Level::Annotation | Level::Claim
        );
        match self {
            Self::Never => false,
            Self::OldTool => old_tool_has_source && (found == wanted || unescaped(found) == wanted),
            Self::Requested => found == wanted || Self::OldTool.covers(found, wanted, level),
        }
    }
}

/// k8s-pvc-tagger escaped what templates put in, as HTML.
fn unescaped(text: &str) -> String {
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&#43;", "+"),
        ("&amp;", "&"),
    ];
    entities
        .iter()
        .fold(text.to_owned(), |text, (entity, plain)| {
            text.replace(entity, plain)
        })
}
