//! What each leader notes on the Lease for the next, so that the next can tell whose tags it finds.

use serde::{Deserialize, Serialize};

use crate::index::Index;
use crate::planner::ClaimInput;
use crate::record::Record;

/// Times are seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub records: RecordKeeping,
    /// Every volume that was bound before then has been planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_until: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordKeeping {
    /// A tag that no record names is someone else's.
    #[default]
    Kept,
    /// Tags were written without a record, by k8s-pvc-tagger or for want of the right to patch PVs.
    NotKept,
    /// The first pass with records began at this time, and has yet to reach every volume.
    AdoptingSince(i64),
}

impl Handover {
    /// For a Lease whose last leader left no note. Only a record shows that it was not k8s-pvc-tagger.
    pub fn without_note(index: &Index) -> Self {
        let has_earlier_record = index.storage_objects().any(|storage| {
            let decoded = storage.record.text.as_deref().zip(storage.resource());
            let decoded = decoded.and_then(|(text, resource)| Record::decode(text, resource).ok());
            decoded.is_some_and(|decoded| decoded.into_own().is_migrated())
        });
        let records = if has_earlier_record {
            RecordKeeping::Kept
        } else {
            RecordKeeping::NotKept
        };
        Self {
            records,
            planned_until: None,
        }
    }

    /// Whether the member's volume may carry tags that a leader without records wrote.
    pub fn may_have_unrecorded_tags(&self, member: &ClaimInput) -> bool {
        match self.records {
            RecordKeeping::Kept => false,
            RecordKeeping::NotKept => member.record.keys.is_empty(),
            RecordKeeping::AdoptingSince(since) => {
                member.record.keys.is_empty() && member.storage.created <= since
            }
        }
    }
}
