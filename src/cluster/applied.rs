//! Writes the annotation that shows a claim's tags.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use pvc_tagger_core::model::ObjectRef;
use serde_json::json;

use super::{ApiError, Cluster};

#[derive(Clone)]
pub struct AppliedAnnotation {
    client: Client,
    pub key: String,
}

impl AppliedAnnotation {
    pub fn new(cluster: &Cluster, key: &str) -> Self {
        Self {
            client: cluster.client.clone(),
            key: key.to_owned(),
        }
    }

    /// Sets or, without a text, removes it. The uid keeps it off a later claim of the same name.
    pub async fn write(&self, claim: &ObjectRef, text: Option<&str>) -> Result<(), ApiError> {
        let claims: Api<PersistentVolumeClaim> =
            Api::namespaced(self.client.clone(), &claim.namespace);
        let patch =
            Patch::Merge(json!({"metadata": {"uid": claim.uid, "annotations": {&self.key: text}}}));
        let params = PatchParams {
            field_manager: Some("pvc-tagger".to_owned()),
            ..PatchParams::default()
        };
        ApiError::timed(claims.patch_metadata(&claim.name, &params, &patch)).await?;
        Ok(())
    }
}
