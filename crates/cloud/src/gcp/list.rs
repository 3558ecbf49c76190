//! The disks of one zone or region, a page at a time.

use pvc_tagger_core::model::{Kind, ResourceId};
use serde::Deserialize;

use super::described::Described;
use super::target::GcpTarget;
use crate::CloudError;
use crate::rest::Api;

pub(super) const LIST: &str = "compute.disks.list";
/// The most that Compute Engine gives.
const PAGE_SIZE: &str = "500";
/// A whole disk is some kilobytes of JSON.
const FIELDS: &str = "items(name,labels,labelFingerprint,users,lastDetachTimestamp,\
    type,sizeGb,provisionedIops,provisionedThroughput,creationTimestamp),nextPageToken";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ZonePage {
    #[serde(default)]
    pub items: Vec<ListedDisk>,
    pub next_page_token: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ListedDisk {
    pub name: String,
    #[serde(flatten)]
    pub described: Described,
}

/// The list that holds `id`, spelled as `id` begins: `projects/PROJECT/zones/ZONE` or the like.
pub(super) fn name_of(id: &ResourceId) -> Option<String> {
    let target = GcpTarget::parse(id).filter(|_| id.kind() == Kind::GcpDisk)?;
    target
        .unspecified_among()
        .is_none()
        .then(|| format!("projects/{}/{}", target.project, target.scope))
}

/// The id of the disk called `disk` in the list called `list`.
pub(super) fn id_in(list: &str, disk: &str) -> ResourceId {
    ResourceId::new(Kind::GcpDisk, &format!("{list}/disks/{disk}"))
}

/// `scope` is `zones/ZONE` or `regions/REGION`.
pub(super) async fn page(
    api: &Api,
    project: &str,
    scope: &str,
    cursor: Option<&str>,
) -> Result<ZonePage, CloudError> {
    let mut query = vec![("maxResults", PAGE_SIZE), ("fields", FIELDS)];
    query.extend(cursor.map(|token| ("pageToken", token)));
    api.get(
        LIST,
        api.url(
            &format!("compute/v1/projects/{project}/{scope}/disks"),
            &query,
        ),
    )
    .await
}
