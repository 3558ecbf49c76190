//! Writes the ownership record onto a PV or a VolumeSnapshotContent.

use async_trait::async_trait;
use kube::api::{DynamicObject, GetParams, Patch, PatchParams};
use kube::core::Request;
use kube::{Client, Resource};
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{RecordWrite, StoredRecord};
use pvc_tagger_engine::{RecordStore, WriteError};
use serde::Deserialize;
use serde_json::json;

use super::watch::api_resource;
use super::wire::Metadata;
use super::{ApiError, Cluster};

pub struct AnnotationRecordStore {
    client: Client,
    key: String,
}

impl AnnotationRecordStore {
    pub fn new(cluster: &Cluster, key: &str) -> Self {
        Self {
            client: cluster.client.clone(),
            key: key.to_owned(),
        }
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<StoredRecord, ApiError> {
        #[derive(Deserialize)]
        struct PatchAnswer {
            metadata: Metadata,
        }
        let answer: PatchAnswer = ApiError::timed(
            self.client
                .request(request.map_err(kube::Error::BuildRequest)?),
        )
        .await?;
        Ok(answer.metadata.record(&self.key))
    }
}

#[async_trait]
impl RecordStore for AnnotationRecordStore {
    async fn write(&self, write: &RecordWrite) -> Result<StoredRecord, WriteError> {
        let RecordWrite {
            storage,
            version,
            text,
            ..
        } = write;
        let requests = Request::new(DynamicObject::url_path(
            &api_resource(WatchedKind::Storage(storage.kind)),
            None,
        ));
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": version, "annotations": {&self.key: text}}}),
        );

        let params = PatchParams {
            field_manager: Some("pvc-tagger".to_owned()),
            ..PatchParams::default()
        };
        match self
            .send(requests.patch_metadata(&storage.name, &params, &patch))
            .await
        {
            Ok(stored) if stored.text == *text => Ok(stored),
            Ok(_) => Err(WriteError::Refused(
                "an admission webhook changed the annotation".to_owned(),
            )),
            Err(error) if error.is_conflict() => {
                let current = self
                    .send(requests.get_metadata(&storage.name, &GetParams::default()))
                    .await;
                Err(current.map_or_else(
                    |error| WriteError::Failed(error.message),
                    WriteError::Conflict,
                ))
            }
            Err(error) if error.is_unauthorized_patch() => {
                Err(WriteError::Forbidden(error.message))
            }
            Err(ApiError {
                status: Some(400 | 403 | 422),
                message,
            }) => Err(WriteError::Refused(message)),
            Err(error) => Err(WriteError::Failed(error.message)),
        }
    }
}
