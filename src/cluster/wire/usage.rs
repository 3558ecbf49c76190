//! What the status of a claim or a volume says about its use.

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::model::{Released, Usage};
use serde::Deserialize;

use super::{BETA_CLASS, Metadata, ObjectStatus, Volume};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    last_transition_time: Option<String>,
}

impl ObjectStatus {
    /// A volume is `Failed` when it was released and could not be deleted.
    fn has_lost_claim(&self) -> bool {
        matches!(self.phase.as_deref(), Some("Released" | "Failed"))
    }

    /// Older clusters set no `Unused` condition, so its absence says nothing.
    pub(super) fn usage(&self) -> Usage {
        let Some(condition) = self
            .conditions
            .iter()
            .find(|condition| condition.kind == "Unused")
        else {
            return Usage::Unknown;
        };
        match condition.status.as_str() {
            "True" => Usage::Unused {
                since: seconds(condition.last_transition_time.as_deref()),
            },
            "False" => Usage::InUse,
            _ => Usage::Unknown,
        }
    }
}

impl Volume {
    pub(super) fn release(&self, metadata: &Metadata, status: &ObjectStatus) -> Option<Released> {
        if !status.has_lost_claim() {
            return None;
        }
        let class = metadata
            .annotations
            .get(BETA_CLASS)
            .or(self.storage_class_name.as_deref());
        Some(Released {
            since: seconds(status.last_phase_transition_time.as_deref()),
            storage_class: class.unwrap_or_default().into(),
            is_retained: self
                .persistent_volume_reclaim_policy
                .as_deref()
                .is_none_or(|policy| policy == "Retain"),
        })
    }
}

fn seconds(time: Option<&str>) -> Option<i64> {
    time?.parse().ok().map(Timestamp::as_second)
}
