//! The list of a resource group's resources. It spells ids in a case of its own, and may be out of date.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{FakeAzure, error};
use crate::rest::{Reply, Request};
use crate::tags::Tags;

type Resources = BTreeMap<String, Tags>;

/// Starts every paging token. Its signs survive only if they are unescaped and escaped again properly.
const TOKEN_PREFIX: &str = "a+b/c&d=";

pub(super) struct Lists {
    page_size: usize,
    /// What the lists show instead of the present.
    frozen: Option<Resources>,
    /// Where `nextLink` leads instead of the list itself.
    next_link: Option<String>,
    /// Since when each of these disks has been detached. Every other is attached.
    detached: BTreeMap<String, String>,
}

impl Default for Lists {
    fn default() -> Self {
        Self {
            page_size: 1000,
            frozen: None,
            next_link: None,
            detached: BTreeMap::new(),
        }
    }
}

impl FakeAzure {
    pub fn set_page_size(&self, size: usize) {
        self.state().cloud.lists.page_size = size;
    }

    /// From now on, lists show the resources and tags of this moment.
    pub fn freeze_lists(&self) {
        let state = &mut *self.state();
        state.cloud.lists.frozen = Some(state.account.resources.clone());
    }

    pub fn detach_disk(&self, id: &str, time: &str) {
        self.state()
            .cloud
            .lists
            .detached
            .insert(id.to_lowercase(), time.to_owned());
    }

    /// Puts `url` in each `nextLink`, before the usual query.
    pub fn point_next_links_at(&self, url: &str) {
        self.state().cloud.lists.next_link = Some(url.to_owned());
    }
}

/// The resource group that a path in lower case asks for the list of.
pub(super) fn group_in(path: &str) -> Option<&str> {
    let group = path.strip_suffix("/resources")?;
    let segments: Vec<_> = group.split('/').collect();
    matches!(segments[..], ["", "subscriptions", _, "resourcegroups", _]).then_some(group)
}

impl Lists {
    pub fn page(&self, present: &Resources, group: &str, request: &Request) -> Reply {
        let Some(resource_type) = request
            .query
            .get("$filter")
            .and_then(|filter| type_in(filter))
        else {
            return error(
                400,
                "InvalidFilterInQueryString",
                "Invalid $filter in the query string.",
            );
        };
        let Some(start) = request
            .query
            .get("$skiptoken")
            .map_or(Some(0), |token| position_in(token))
        else {
            return error(400, "InvalidSkipToken", "The skip token is invalid.");
        };
        let prefix = format!("{group}/providers/{}/", resource_type.to_lowercase());
        let resources = self.frozen.as_ref().unwrap_or(present);
        let mut rest = resources
            .iter()
            .filter(|(id, _)| id.starts_with(&prefix))
            .skip(start);
        let items: Vec<_> = rest
            .by_ref()
            .take(self.page_size)
            .map(|(id, tags)| item(id, tags))
            .collect();
        let mut page = json!({"value": items});
        if rest.next().is_some() {
            page["nextLink"] = self.link(request, start + self.page_size).into();
        }
        Reply::json(200, &page)
    }

    /// Compute's own list of the disks under `path`, in one page.
    pub fn disks(&self, resources: &Resources, path: &str) -> Reply {
        let disk = |(id, tags): (&String, &Tags)| {
            let (mut disk, detached) = (item(id, tags), self.detached.get(id));
            let state = if detached.is_some() {
                "Unattached"
            } else {
                "Attached"
            };
            disk["sku"] = json!({"name": "Premium_LRS"});
            disk["properties"] =
                json!({"diskSizeGB": 32, "diskState": state, "LastOwnershipUpdateTime": detached});
            disk
        };
        let disks: Vec<_> = resources
            .iter()
            .filter(|(id, _)| id.starts_with(path))
            .map(disk)
            .collect();
        Reply::json(200, &json!({"value": disks}))
    }

    fn link(&self, request: &Request, start: usize) -> String {
        let mut query = request.query.clone();
        query.insert("$skiptoken".to_owned(), format!("{TOKEN_PREFIX}{start}"));
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        let own = format!("https://{}{}", request.header("host"), request.path);
        format!("{}?{query}", self.next_link.as_ref().unwrap_or(&own))
    }
}

fn type_in(filter: &str) -> Option<&str> {
    filter.strip_prefix("resourceType eq '")?.strip_suffix('\'')
}

fn position_in(token: &str) -> Option<usize> {
    token.strip_prefix(TOKEN_PREFIX)?.parse().ok()
}

fn item(id: &str, tags: &Tags) -> Value {
    let mut item = json!({"id": id.to_uppercase(), "location": "westeurope"});
    if !tags.is_empty() {
        item["tags"] = json!(tags);
    }
    item
}
