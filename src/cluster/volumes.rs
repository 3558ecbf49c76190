//! Everything that any PersistentVolume might name, whatever its driver.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::{Api, ListParams};
use serde_json::Value;

use super::{ApiError, Cluster};

/// The mappings in a PV's spec that are no kind of storage.
const NOT_SOURCES: [&str; 3] = ["capacity", "claimRef", "nodeAffinity"];

/// The words in all PVs' specs, also in lower case. A cloud id that is not among them is named by no PV.
pub async fn handle_words(cluster: &Cluster) -> Result<HashSet<String>, ApiError> {
    let mut words = HashSet::new();
    let take = |volume: PersistentVolume| {
        let spec = serde_json::json!(volume.spec).to_string();
        // The name of an Azure disk may have a dot or an underscore, which elsewhere sets words apart.
        for within_words in ["-", "-._"] {
            let found =
                spec.split(|c: char| !c.is_ascii_alphanumeric() && !within_words.contains(c));
            words.extend(found.flat_map(|word| [word.to_owned(), word.to_lowercase()]));
        }
    };
    each(cluster, take).await?;
    Ok(words)
}

/// How many of the PVs with these `names` each CSI driver, or each built-in kind of storage, has.
pub async fn count_by_driver(
    cluster: &Cluster,
    names: &HashSet<&str>,
) -> Result<BTreeMap<String, usize>, ApiError> {
    let mut counts = BTreeMap::new();
    let take = |volume: PersistentVolume| {
        if volume
            .metadata
            .name
            .is_some_and(|name| names.contains(name.as_str()))
        {
            let spec = serde_json::json!(volume.spec);
            let is_source = |(field, value): &(&String, &Value)| {
                value.is_object() && !NOT_SOURCES.contains(&field.as_str())
            };
            let source = spec
                .as_object()
                .into_iter()
                .flatten()
                .find(is_source)
                .map(|(field, _)| field.as_str());
            *counts
                .entry(
                    spec["csi"]["driver"]
                        .as_str()
                        .or(source)
                        .unwrap_or("unknown")
                        .to_owned(),
                )
                .or_default() += 1;
        }
    };
    each(cluster, take).await?;
    Ok(counts)
}

async fn each(cluster: &Cluster, mut take: impl FnMut(PersistentVolume)) -> Result<(), ApiError> {
    let api = Api::<PersistentVolume>::all(cluster.client.clone());
    let mut params = ListParams::default().limit(500);
    loop {
        let page = ApiError::timed(api.list(&params)).await?;
        for volume in page.items {
            take(volume);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
