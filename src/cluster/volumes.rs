//! Everything that any PersistentVolume might name, whatever its driver.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::{Api, ListParams};

use super::{ApiError, Cluster};

/// The words in all PVs' specs. A cloud id that is not among them is named by no PV.
pub async fn handle_words(cluster: &Cluster) -> Result<HashSet<String>, ApiError> {
    let api = Api::<PersistentVolume>::all(cluster.client.clone());
    let (mut words, mut params) = (HashSet::new(), ListParams::default().limit(500));
    loop {
        let page = ApiError::timed(api.list(&params)).await?;
        for volume in page.items {
            let spec = serde_json::json!(volume.spec).to_string();
            words.extend(spec.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').map(str::to_owned));
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(words);
        }
    }
}
