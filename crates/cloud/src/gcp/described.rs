//! The fields that are read from a disk, a snapshot or an image.

use jiff::Timestamp;
use pvc_tagger_core::model::{Kind, Placement, Usage};
use serde::Deserialize;

use super::fingerprints::Labelled;
use crate::{Disk, Found, disk};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Described {
    #[serde(flatten)]
    pub labelled: Labelled,
    /// The machines that a disk is attached to. Compute Engine leaves an empty list out.
    #[serde(default)]
    users: Vec<String>,
    last_detach_timestamp: Option<String>,
    creation_timestamp: Option<String>,
    #[serde(rename = "type")]
    type_url: Option<String>,
    /// Compute Engine writes these numbers as text.
    size_gb: Option<String>,
    provisioned_iops: Option<String>,
    provisioned_throughput: Option<String>,
    status: Option<String>,
    storage_pool: Option<String>,
    #[serde(default)]
    replica_zones: Vec<String>,
}

impl Described {
    pub fn into_found(self, kind: Kind) -> Found {
        let mut found = Found::from(self.labelled.labels.clone());
        if kind == Kind::GcpDisk {
            found.disk = self.disk();
            let since = self
                .last_detach_timestamp
                .and_then(|time| time.parse().ok())
                .map(Timestamp::as_second);
            found.attachment = if self.users.is_empty() {
                Usage::Unused { since }
            } else {
                Usage::InUse
            };
        }
        found
    }

    fn disk(&self) -> Disk {
        let number = |text: &Option<String>| text.as_ref()?.parse::<u64>().ok();
        let name = |url: &str| {
            url.rsplit_once('/')
                .map_or(url, |(_, name)| name)
                .to_owned()
        };
        let (iops, throughput) = (
            number(&self.provisioned_iops),
            number(&self.provisioned_throughput),
        );
        Disk {
            volume_type: self.type_url.as_deref().map(name),
            provisioned: disk::provisioned(number(&self.size_gb), iops, throughput),
            created: self
                .creation_timestamp
                .as_ref()
                .and_then(|time| time.parse().ok())
                .map(Timestamp::as_second),
            machines: self.users.iter().map(|url| name(url)).collect(),
            is_in_transition: matches!(
                self.status.as_deref(),
                Some("CREATING" | "RESTORING" | "DELETING")
            ),
            placement: match (&self.storage_pool, self.replica_zones.is_empty()) {
                (Some(_), _) => Placement::Pool,
                (None, true) => Placement::Zone,
                (None, false) => Placement::MultiZone,
            },
            ..Disk::default()
        }
    }
}
