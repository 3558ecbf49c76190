//! The disks or snapshots of one resource group, with their tags.

use pvc_tagger_core::model::{Kind, ResourceId, StringMap};
use serde::Deserialize;
use url::Url;

use super::API_VERSION;
use crate::rest::Api;
use crate::{CloudError, ErrorKind, ListPage};

pub(super) const LIST: &str = "Microsoft.Resources/subscriptions/resourceGroups/resources/read";
pub(super) const PAGING_TOKEN: &str = "$skiptoken";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourcePage {
    value: Vec<ListedResource>,
    next_link: Option<String>,
}

#[derive(Deserialize)]
struct ListedResource {
    id: String,
    #[serde(default)]
    tags: StringMap,
}

/// A list is named by what its ids have in common: all but the resource's own name.
pub(super) fn name_for(id: &ResourceId) -> Option<String> {
    id.as_str()
        .rsplit_once('/')
        .map(|(list, _)| list.to_owned())
}

pub(super) async fn page(
    api: &Api,
    name: &str,
    cursor: Option<&str>,
) -> Result<ListPage, CloudError> {
    let (group, kind, resource_type) = match name.rsplit_once("/providers/microsoft.compute/") {
        Some((group, "disks")) => (group, Kind::AzureDisk, "Microsoft.Compute/disks"),
        Some((group, "snapshots")) => (group, Kind::AzureSnapshot, "Microsoft.Compute/snapshots"),
        _ => {
            return Err(CloudError::new(
                ErrorKind::Invalid,
                LIST,
                "UnknownList",
                name,
            ));
        }
    };
    let filter = format!("resourceType eq '{resource_type}'");
    let mut query = vec![API_VERSION, ("$filter", &filter)];
    query.extend(cursor.map(|token| (PAGING_TOKEN, token)));
    let page: ResourcePage = api
        .get(LIST, api.url(&format!("{group}/resources"), &query))
        .await?;

    let entry = |resource: ListedResource| {
        (
            ResourceId::new(kind, &resource.id.to_lowercase()),
            resource.tags.into(),
        )
    };
    Ok(ListPage {
        found: page.value.into_iter().map(entry).collect(),
        next: page.next_link.as_deref().and_then(paging_token),
    })
}

/// The link itself is never visited, since the bearer token would go wherever it leads. One without a paging token
/// ends the list, and the remaining resources are read singly.
pub(super) fn paging_token(link: &str) -> Option<String> {
    let link = Url::parse(link).ok()?;
    let (_, token) = link
        .query_pairs()
        .find(|(name, _)| name.eq_ignore_ascii_case(PAGING_TOKEN))?;
    (!token.is_empty()).then(|| token.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paging_token_is_taken_from_a_link() {
        for (link, token) in [
            (
                "https://a.example/resources?api-version=1&%24skiptoken=a%2bb%3d",
                Some("a+b="),
            ),
            (
                "https://b.example/other?$skipToken=c&$filter=d#e",
                Some("c"),
            ),
            ("https://a.example/resources?$skiptoken=", None),
            ("https://a.example/resources?page=2", None),
            ("", None),
        ] {
            assert_eq!(paging_token(link).as_deref(), token, "{link}");
        }
    }
}
