//! The state, size and type of disks. The Tags API has none of that, and Tag Contributor may not read it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use pvc_tagger_core::model::{Kind, ResourceId, StringMap, Usage};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::list::{PAGING_TOKEN, name_for, paging_token};
use crate::rest::Api;
use crate::{CloudError, Disk, ErrorKind, Found, disk};

const READ: &str = "Microsoft.Compute/disks/read";
/// The first to say since when a disk has been detached.
const API_VERSION: (&str, &str) = ("api-version", "2023-04-02");
/// For how long one list answers for all the disks in it, and for how long a denial does.
const LIST_LIFETIME: Duration = Duration::from_secs(30);
const DENIAL_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiskPage {
    value: Vec<ManagedDisk>,
    next_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManagedDisk {
    id: String,
    location: Option<String>,
    #[serde(default)]
    tags: StringMap,
    sku: Option<Sku>,
    managed_by: Option<String>,
    properties: DiskProperties,
}

#[derive(Deserialize)]
struct Sku {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiskProperties {
    #[serde(rename = "diskSizeGB")]
    gib: Option<u64>,
    #[serde(rename = "diskIOPSReadWrite")]
    iops: Option<u64>,
    #[serde(rename = "diskMBpsReadWrite")]
    throughput: Option<u64>,
    time_created: Option<String>,
    disk_state: Option<String>,
    provisioning_state: Option<String>,
    #[serde(rename = "LastOwnershipUpdateTime")]
    last_ownership_update: Option<String>,
}

struct DiskList {
    expires: Instant,
    disks: HashMap<ResourceId, Found>,
}

/// The latest list of each resource group.
#[derive(Default)]
pub(super) struct DiskStates(Mutex<HashMap<String, DiskList>>);

impl DiskStates {
    /// `None` if the list cannot be read. Tags are read and written all the same.
    pub async fn get(&self, api: &Api, id: &ResourceId) -> Option<Found> {
        let name = name_for(id).filter(|_| id.kind() == Kind::AzureDisk)?;
        let mut lists = self.0.lock().await;
        if lists
            .get(&name)
            .is_none_or(|list| list.expires <= Instant::now())
        {
            let (disks, lifetime) = match list(api, &name).await {
                Ok(disks) => (disks, LIST_LIFETIME),
                Err(error) => {
                    if !lists.contains_key(&name) {
                        tracing::warn!(%error, "Cannot tell which disks are attached");
                    }
                    (
                        HashMap::new(),
                        if error.kind == ErrorKind::Denied {
                            DENIAL_LIFETIME
                        } else {
                            LIST_LIFETIME
                        },
                    )
                }
            };
            lists.insert(
                name.clone(),
                DiskList {
                    expires: Instant::now() + lifetime,
                    disks,
                },
            );
        }
        lists.get(&name)?.disks.get(id).cloned()
    }
}

/// `path` is what the ids of a resource group's disks have in common.
pub(super) async fn list(api: &Api, path: &str) -> Result<HashMap<ResourceId, Found>, CloudError> {
    let (mut disks, mut token) = (HashMap::new(), None::<String>);
    loop {
        let mut query = vec![API_VERSION];
        query.extend(token.as_deref().map(|token| (PAGING_TOKEN, token)));
        let page: DiskPage = api.get(READ, api.url(path, &query)).await?;
        disks.extend(page.value.into_iter().map(ManagedDisk::into_entry));
        let next = page.next_link.as_deref().and_then(paging_token);
        if next.is_none() || next == token {
            return Ok(disks);
        }
        token = next;
    }
}

impl ManagedDisk {
    fn into_entry(self) -> (ResourceId, Found) {
        let DiskProperties {
            gib,
            iops,
            throughput,
            ..
        } = self.properties;
        let seconds = |time: Option<String>| time?.parse().ok().map(Timestamp::as_second);
        let attachment = match self.properties.disk_state.as_deref() {
            Some("Unattached") => Usage::Unused {
                since: seconds(self.properties.last_ownership_update),
            },
            // A reserved disk belongs to a machine that is deallocated.
            Some("Attached" | "Reserved" | "Frozen") => Usage::InUse,
            _ if self.managed_by.is_some() => Usage::InUse,
            _ => Usage::Unknown,
        };
        let disk = Disk {
            volume_type: self.sku.map(|sku| sku.name),
            provisioned: disk::provisioned(gib, iops, throughput),
            created: seconds(self.properties.time_created),
            machines: self
                .managed_by
                .iter()
                .filter_map(|id| id.rsplit('/').next())
                .map(str::to_owned)
                .collect(),
            is_in_transition: matches!(
                self.properties.provisioning_state.as_deref(),
                Some("Creating" | "Deleting")
            ),
            region: self.location,
            ..Disk::default()
        };
        (
            ResourceId::new(Kind::AzureDisk, &self.id.to_lowercase()),
            Found {
                tags: self.tags,
                attachment,
                disk,
            },
        )
    }
}
