//! Fetches objects with all their fields, which the watches do not keep.
//!
//! It only lists, as the watches do, and so needs no right that they do not.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::{Api, ApiResource, DynamicObject, ListParams};
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::NamespacedName;
use serde_json::Value;

use super::watch::{Scope, api_resource};
use super::{ApiError, Cluster, discovery};

/// Beyond this many requests for single objects or namespaces, a wider list is cheaper.
const MAX_NARROW_LISTS: usize = 32;
const LISTS_AT_ONCE: usize = 8;
const PAGE_OBJECTS: u32 = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
struct ListRequest<'a> {
    /// Empty for the whole cluster.
    namespace: &'a str,
    only: Option<&'a str>,
}

/// Those of `names` that exist. They must all be within `scope`.
pub async fn fetch(
    cluster: &Cluster,
    scope: &Scope,
    watched_kind: WatchedKind,
    names: &BTreeSet<NamespacedName>,
) -> Result<HashMap<NamespacedName, Value>, ApiError> {
    let resource = match watched_kind {
        WatchedKind::Owners(kind) => discovery::owner_resource(cluster, kind).await?,
        _ => api_resource(watched_kind),
    };
    let lists = futures::stream::iter(lists(scope, watched_kind, names));
    lists
        .map(|list| read(cluster, &resource, list, names))
        .buffer_unordered(LISTS_AT_ONCE)
        .try_concat()
        .await
}

/// Few requests that cover `names`, and none wider than the rights for `scope` allow.
fn lists<'a>(
    scope: &Scope,
    watched_kind: WatchedKind,
    names: &'a BTreeSet<NamespacedName>,
) -> Vec<ListRequest<'a>> {
    let is_confined = !scope.namespaces.is_empty();
    if names.len() <= MAX_NARROW_LISTS || (is_confined && watched_kind == WatchedKind::Namespaces) {
        return names
            .iter()
            .map(|(namespace, name)| ListRequest {
                namespace,
                only: Some(name),
            })
            .collect();
    }
    let namespaces: BTreeSet<&str> = names.iter().map(|(namespace, _)| &**namespace).collect();
    if is_confined || namespaces.len() <= MAX_NARROW_LISTS {
        return namespaces
            .into_iter()
            .map(|namespace| ListRequest {
                namespace,
                only: None,
            })
            .collect();
    }
    vec![ListRequest {
        namespace: "",
        only: None,
    }]
}

async fn read(
    cluster: &Cluster,
    resource: &ApiResource,
    list: ListRequest<'_>,
    wanted: &BTreeSet<NamespacedName>,
) -> Result<HashMap<NamespacedName, Value>, ApiError> {
    let client = cluster.client.clone();
    let api: Api<DynamicObject> = match list.namespace {
        "" => Api::all_with(client, resource),
        namespace => Api::namespaced_with(client, namespace, resource),
    };
    let mut params = ListParams::default().limit(PAGE_OBJECTS);
    params.field_selector = list.only.map(|name| format!("metadata.name={name}"));

    let mut found = HashMap::new();
    loop {
        let page = ApiError::within(PAGE_TIMEOUT, api.list(&params)).await?;
        for object in page.items {
            let text = |part: &Option<String>| Arc::from(part.as_deref().unwrap_or_default());
            let name = (
                text(&object.metadata.namespace),
                text(&object.metadata.name),
            );
            if wanted.contains(&name) {
                found.insert(
                    name,
                    serde_json::to_value(object).map_err(|error| ApiError::broken(&error))?,
                );
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_claims_take_few_lists_and_none_beyond_the_watched_namespaces() {
        let requests = |scope: &Scope, claims: usize, namespaces: usize| {
            let names = (0..claims)
                .map(|n| {
                    (
                        format!("n{}", n % namespaces).into(),
                        format!("c{n}").into(),
                    )
                })
                .collect();
            lists(scope, WatchedKind::Claims, &names).len()
        };
        let all = Scope::default();
        assert_eq!(
            [
                requests(&all, 3, 1),
                requests(&all, 5000, 4),
                requests(&all, 5000, 100)
            ],
            [3, 4, 1]
        );
        let watched = Scope {
            namespaces: (0..100).map(|n| format!("n{n}").into()).collect(),
            ..all
        };
        assert_eq!(requests(&watched, 5000, 100), 100);
    }
}
