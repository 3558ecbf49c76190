//! The list and watch requests of one watch. Each has a timeout, and none holds much in memory.

use std::sync::Arc;
use std::time::Duration;

use futures::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, copy_buf};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ListParams, WatchParams};
use kube::core::{ListMeta, Request, WatchEvent};
use pvc_tagger_core::index::{Update, WatchId, WatchedKind};
use pvc_tagger_core::model::{NamespacedName, Settings};
use pvc_tagger_core::{index, model};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::timeout;

use super::scope::{SNAPSHOTS, VOLUMES, api_resource};
use crate::cluster::wire::{Object, Spec};
use crate::cluster::{ApiError, Cluster, discovery, policy, wire};

/// For the start of an answer, and again for the rest of a page.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// The server ends each watch after this many seconds, so one that is silent for longer has a dead connection.
const WATCH_SECONDS: u32 = 40;
const SILENCE_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_PAGE_OBJECTS: u32 = 500;
/// A larger page is abandoned and asked for again with fewer objects. Each can have 256 KiB of annotations.
const MAX_PAGE_BYTES: usize = 4 << 20;

pub struct Endpoint {
    pub cluster: Cluster,
    watched_kind: WatchedKind,
    resource: ApiResource,
    namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    settings: Arc<Settings>,
}

pub struct ObjectPage {
    pub objects: Vec<(NamespacedName, Update)>,
    /// Where a watch can take over.
    pub version: String,
    pub is_last: bool,
    continue_token: Option<String>,
}

/// One event of a watch. A bookmark has no update.
pub struct WatchChange {
    pub version: String,
    pub update: Option<Update>,
}

impl Endpoint {
    pub fn new(
        cluster: Cluster,
        watch_id: &WatchId,
        labels: Option<&str>,
        settings: Arc<Settings>,
    ) -> Self {
        let (namespace, fields) = match (watch_id.namespace.as_deref(), watch_id.watched_kind) {
            (Some(name), WatchedKind::Namespaces) => (None, Some(format!("metadata.name={name}"))),
            (namespace, _) => (namespace, None),
        };
        Self {
            cluster,
            watched_kind: watch_id.watched_kind,
            resource: api_resource(watch_id.watched_kind),
            namespace: namespace.map(str::to_owned),
            labels: labels.map(str::to_owned),
            fields,
            settings,
        }
    }

    /// Comes before each list, since an owner's kind may be installed, or change its version, at any time.
    pub async fn discover(&mut self) -> Result<Option<index::WatchEvent>, ApiError> {
        let WatchedKind::Owners(kind) = self.watched_kind else {
            return Ok(None);
        };
        self.resource = discovery::owner_resource(&self.cluster, kind).await?;
        Ok(Some(index::WatchEvent::Discovered(
            self.resource.kind.as_str().into(),
        )))
    }

    fn requests(&self) -> Request {
        Request::new(DynamicObject::url_path(
            &self.resource,
            self.namespace.as_deref(),
        ))
    }

    /// An owner's spec is of no use, and may be large or confidential.
    fn wants_only_metadata(&self) -> bool {
        matches!(self.watched_kind, WatchedKind::Owners(_))
    }

    /// The changes after `version`, until the server ends the watch.
    pub async fn watch(
        &self,
        version: &str,
    ) -> Result<BoxStream<'static, Result<WatchChange, ApiError>>, ApiError> {
        let params = WatchParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let request = if self.wants_only_metadata() {
            Request::watch_metadata
        } else {
            Request::watch
        };
        let body = self
            .open(request(&self.requests(), &params, version))
            .await?;
        let decoder = self.decoder();
        Ok(lines_within(body, SILENCE_TIMEOUT)
            .map(move |line| decoder.change(&line?))
            .boxed())
    }

    /// The version that the cluster has now.
    pub async fn current_version(&self) -> Result<String, ApiError> {
        Ok(Pages {
            objects: 1,
            continue_token: None,
        }
        .next(self)
        .await?
        .version)
    }

    async fn open(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<impl AsyncBufRead + Unpin + Send + use<>, ApiError> {
        let answer = self
            .cluster
            .client
            .request_stream(request.map_err(kube::Error::BuildRequest)?);
        ApiError::within(ANSWER_TIMEOUT, answer).await.map(Box::pin)
    }
}

fn lines_within(
    body: impl AsyncBufRead + Unpin,
    limit: Duration,
) -> impl Stream<Item = Result<String, ApiError>> {
    futures::stream::unfold(body.lines(), move |mut lines| async move {
        let line = match timeout(limit, lines.next()).await {
            Ok(line) => line?.map_err(|error| ApiError::broken(&error)),
            Err(_) => Err(ApiError::silence(limit)),
        };
        Some((line, lines))
    })
}

/// One list, page by page.
pub struct Pages {
    objects: u32,
    continue_token: Option<String>,
}

impl Default for Pages {
    fn default() -> Self {
        Self {
            objects: MAX_PAGE_OBJECTS,
            continue_token: None,
        }
    }
}

impl Pages {
    pub async fn next(&mut self, endpoint: &Endpoint) -> Result<ObjectPage, ApiError> {
        let body = loop {
            match self.fetch(endpoint).await? {
                Some(body) => break body,
                None => self.objects = (self.objects / 8).max(1),
            }
        };
        if body.len() < MAX_PAGE_BYTES / 4 {
            self.objects = (self.objects * 2).min(MAX_PAGE_OBJECTS);
        }
        let mut page = endpoint.decoder().page(&body)?;
        self.continue_token = page.continue_token.take();
        Ok(page)
    }

    /// `None` if the page is too large.
    async fn fetch(&self, endpoint: &Endpoint) -> Result<Option<Vec<u8>>, ApiError> {
        let params = ListParams {
            label_selector: endpoint.labels.clone(),
            field_selector: endpoint.fields.clone(),
            limit: Some(self.objects),
            continue_token: self.continue_token.clone(),
            ..ListParams::default()
        };
        let limit = if self.objects > 1 {
            MAX_PAGE_BYTES
        } else {
            usize::MAX
        };
        let request = if endpoint.wants_only_metadata() {
            Request::list_metadata
        } else {
            Request::list
        };
        let answer = endpoint
            .open(request(&endpoint.requests(), &params))
            .await?
            .take(limit as u64);
        let mut body = Vec::new();
        // `read_to_end` would fill all spare capacity with zeros, which makes up to twice as much resident.
        let read = timeout(ANSWER_TIMEOUT, copy_buf(answer, &mut body)).await;
        read.map_err(|_| ApiError::silence(ANSWER_TIMEOUT))?
            .map_err(|error| ApiError::broken(&error))?;
        Ok((body.len() < limit).then_some(body))
    }
}

impl Endpoint {
    fn decoder(&self) -> Box<dyn Decode> {
        match self.watched_kind {
            VOLUMES => self.decoder_of::<wire::Volume>(),
            SNAPSHOTS => self.decoder_of::<wire::SnapshotContent>(),
            WatchedKind::Claims => self.decoder_of::<wire::Claim>(),
            WatchedKind::Namespaces => self.decoder_of::<wire::Namespace>(),
            WatchedKind::Classes => self.decoder_of::<wire::StorageClass>(),
            WatchedKind::StatefulSets => self.decoder_of::<wire::StatefulSet>(),
            WatchedKind::Policies => self.decoder_of::<policy::UncheckedSpec>(),
            WatchedKind::Owners(kind) => {
                let (resource, settings) = (self.resource.clone(), self.settings.clone());
                let into_update = move |object: Object<IgnoredAny>| {
                    let owner = object.metadata.as_owner(
                        kind,
                        &resource.api_version,
                        &resource.kind,
                        &settings,
                    );
                    Update::Upsert(model::Object::Owner(Box::new(owner)))
                };
                Box::new(Decoder {
                    watched_kind: self.watched_kind,
                    into_update: Box::new(into_update),
                })
            }
        }
    }

    fn decoder_of<S: Spec>(&self) -> Box<dyn Decode> {
        let settings = self.settings.clone();
        let into_update = move |object: Object<S>| Update::Upsert(object.decode(&settings));
        Box::new(Decoder {
            watched_kind: self.watched_kind,
            into_update: Box::new(into_update),
        })
    }
}

trait Decode: Send {
    fn page(&self, body: &[u8]) -> Result<ObjectPage, ApiError>;
    fn change(&self, line: &str) -> Result<WatchChange, ApiError>;
}

struct Decoder<S> {
    watched_kind: WatchedKind,
    into_update: Box<dyn Fn(Object<S>) -> Update + Send>,
}

fn name<S>(object: &Object<S>) -> NamespacedName {
    (
        object.metadata.namespace.clone(),
        object.metadata.name.clone(),
    )
}

impl<S: DeserializeOwned + Default> Decode for Decoder<S> {
    fn page(&self, body: &[u8]) -> Result<ObjectPage, ApiError> {
        #[derive(Deserialize)]
        #[serde(bound = "S: DeserializeOwned + Default")]
        struct ListBody<S> {
            metadata: ListMeta,
            items: Option<Vec<Object<S>>>,
        }
        let ListBody::<S> { metadata, items } =
            serde_json::from_slice(body).map_err(|error| ApiError::broken(&error))?;
        let continue_token = metadata.continue_.filter(|token| !token.is_empty());
        Ok(ObjectPage {
            objects: items
                .into_iter()
                .flatten()
                .map(|object| (name(&object), (self.into_update)(object)))
                .collect(),
            version: metadata.resource_version.unwrap_or_default(),
            is_last: continue_token.is_none(),
            continue_token,
        })
    }

    fn change(&self, line: &str) -> Result<WatchChange, ApiError> {
        let version = |object: &Object<S>| object.metadata.resource_version.to_string();
        match serde_json::from_str(line).map_err(|error| ApiError::broken(&error))? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => Ok(WatchChange {
                version: version(&object),
                update: Some((self.into_update)(object)),
            }),
            WatchEvent::Deleted(object) => Ok(WatchChange {
                version: version(&object),
                update: Some(Update::Delete(self.watched_kind, name(&object))),
            }),
            WatchEvent::Bookmark(bookmark) => Ok(WatchChange {
                version: bookmark.metadata.resource_version,
                update: None,
            }),
            WatchEvent::Error(status) => Err(kube::Error::Api(status).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use axum::body::Body;
    use futures::TryStreamExt;

    use super::*;

    /// Why a list fails whose every request is met by `answer`.
    async fn failure_of_list<F: Future<Output = Body> + Send + 'static>(
        answer: fn() -> F,
    ) -> String {
        let server = tower::service_fn(move |_| async move {
            io::Result::Ok(http::Response::new(answer().await))
        });
        let cluster = Cluster::behind(kube::Client::new(server, "default"));
        let endpoint = Endpoint::new(
            cluster,
            &WatchId {
                watched_kind: VOLUMES,
                namespace: None,
            },
            None,
            Arc::default(),
        );
        let page = timeout(Duration::from_secs(60), Pages::default().next(&endpoint)).await;
        page.expect("the silence goes unnoticed")
            .err()
            .expect("no page has come")
            .message
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_is_never_answered_fails_within_a_minute() {
        assert_eq!(
            failure_of_list(std::future::pending).await,
            "no answer within 30 s"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_stalls_midway_fails_within_a_minute() {
        let stalling = || async {
            let start = futures::stream::iter([io::Result::Ok(r#"{"items": ["#)]);
            Body::from_stream(start.chain(futures::stream::pending()))
        };
        assert_eq!(failure_of_list(stalling).await, "no answer within 30 s");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_falls_silent_fails_within_a_minute() {
        let chunks =
            futures::stream::iter([Ok(b"first\n".to_vec())]).chain(futures::stream::pending());
        let mut lines = Box::pin(lines_within(chunks.into_async_read(), SILENCE_TIMEOUT));
        assert_eq!(lines.next().await.unwrap().unwrap(), "first");
        let second = timeout(Duration::from_secs(60), lines.next())
            .await
            .expect("the silence goes unnoticed");
        assert!(second.unwrap().is_err());
    }
}
