//! Lists and watches, delivered as updates to the index.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{Api, ApiResource, GroupVersionKind, ObjectMeta};
use kube::runtime::watcher;
use pvc_tagger_core::index::{Collection, Feed, Update};
use pvc_tagger_core::objects::HolderKind;
use pvc_tagger_core::settings::Settings;
use serde::{Deserialize, Deserializer};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::wire::{self, Object, Spec};
use super::{ApiError, Cluster, policy};
use crate::telemetry::{Capability, Metrics};

pub const VOLUMES: Collection = Collection::Holders(HolderKind::PersistentVolume);
pub const SNAPSHOTS: Collection = Collection::Holders(HolderKind::VolumeSnapshotContent);
/// How long a list may stay silent before it is given up.
const LIST_TIMEOUT: Duration = Duration::from_secs(65);

/// What an installation watches.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Empty means all.
    pub namespaces: BTreeSet<Arc<str>>,
    /// The collections beyond claims and volumes.
    pub optional: Vec<Collection>,
}

impl Scope {
    pub fn includes(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }

    pub fn feeds(&self) -> Vec<Feed> {
        let mut feeds = Vec::new();
        for &collection in [VOLUMES, Collection::Claims].iter().chain(&self.optional) {
            if self.namespaces.is_empty()
                || !matches!(collection, Collection::Claims | Collection::Namespaces | Collection::StatefulSets)
            {
                feeds.push(Feed { collection, namespace: None });
            } else {
                feeds.extend(
                    self.namespaces.iter().map(|namespace| Feed { collection, namespace: Some(namespace.clone()) }),
                );
            }
        }
        feeds
    }

    /// What is lost if `collection` is forbidden; `None` if nothing can be done without it.
    pub fn capability(&self, collection: Collection) -> Option<Capability> {
        match collection {
            VOLUMES => None,
            SNAPSHOTS => Some(Capability::Snapshots),
            Collection::Claims => (self.namespaces.len() > 1).then_some(Capability::Claims),
            Collection::Namespaces => Some(Capability::Namespaces),
            Collection::Classes => Some(Capability::StorageClasses),
            Collection::StatefulSets => Some(Capability::StatefulSets),
            Collection::Policies => Some(Capability::Policies),
        }
    }
}

pub fn api_resource(collection: Collection) -> ApiResource {
    let (group, version, kind, plural) = match collection {
        VOLUMES => ("", "v1", "PersistentVolume", "persistentvolumes"),
        SNAPSHOTS => ("snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent", "volumesnapshotcontents"),
        Collection::Claims => ("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        Collection::Namespaces => ("", "v1", "Namespace", "namespaces"),
        Collection::Classes => ("storage.k8s.io", "v1", "StorageClass", "storageclasses"),
        Collection::StatefulSets => ("apps", "v1", "StatefulSet", "statefulsets"),
        Collection::Policies => return ApiResource::erase::<policy::TagPolicy>(&()),
    };
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// Lets kube's watcher carry our own small structs.
#[derive(Clone, Debug)]
struct Lean<S> {
    meta: ObjectMeta,
    object: Object<S>,
}

impl<'de, S: Spec> Deserialize<'de> for Lean<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Object::<S>::deserialize(deserializer)?;
        Ok(Self {
            meta: ObjectMeta {
                resource_version: Some(object.metadata.resource_version.to_string()),
                ..ObjectMeta::default()
            },
            object,
        })
    }
}

impl<S> kube::Resource for Lean<S> {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

type Updates = BoxStream<'static, Result<Update, ApiError>>;

#[derive(Clone)]
pub struct Watcher {
    pub cluster: Cluster,
    pub settings: Arc<Settings>,
}

impl Watcher {
    /// Lists `feed` once, passing each object and then [`Update::Listed`] to `take`.
    pub async fn list(&self, feed: &Feed, labels: Option<&str>, mut take: impl FnMut(Update)) -> Result<(), ApiError> {
        let mut updates = self.open(feed, labels, false);
        while let Ok(Some(update)) = tokio::time::timeout(LIST_TIMEOUT, updates.next()).await {
            let update = update?;
            let is_last = matches!(update, Update::Listed(..));
            take(update);
            if is_last {
                return Ok(());
            }
        }
        Err(ApiError::silence(LIST_TIMEOUT))
    }

    /// Follows every feed of `scope` for as long as `sink` is open. Each ends up listed or unavailable.
    pub fn spawn(&self, scope: &Scope, sink: &mpsc::Sender<Update>, metrics: &Arc<Metrics>) {
        let volumes_listed = CancellationToken::new();
        for feed in scope.feeds() {
            let follower = Follower {
                watcher: self.clone(),
                scope: scope.clone(),
                feed,
                sink: sink.clone(),
                metrics: metrics.clone(),
            };
            tokio::spawn(follower.run(volumes_listed.clone()));
        }
    }

    fn open(&self, feed: &Feed, labels: Option<&str>, is_relist: bool) -> Updates {
        let open = match feed.collection {
            VOLUMES => Self::open_as::<wire::Volume>,
            SNAPSHOTS => Self::open_as::<wire::SnapshotContent>,
            Collection::Claims => Self::open_as::<wire::Claim>,
            Collection::Namespaces => Self::open_as::<wire::Namespace>,
            Collection::Classes => Self::open_as::<wire::StorageClass>,
            Collection::StatefulSets => Self::open_as::<wire::StatefulSet>,
            Collection::Policies => Self::open_as::<policy::UncheckedSpec>,
        };
        open(self, feed.clone(), labels, is_relist)
    }

    fn open_as<S: Spec>(&self, feed: Feed, labels: Option<&str>, mut is_relist: bool) -> Updates {
        let (client, resource, settings) =
            (self.cluster.client.clone(), api_resource(feed.collection), self.settings.clone());
        let mut config = watcher::Config { label_selector: labels.map(str::to_owned), ..watcher::Config::default() };
        let api: Api<Lean<S>> = match (&feed.namespace, feed.collection) {
            (None, _) => Api::all_with(client, &resource),
            (Some(name), Collection::Namespaces) => {
                config = config.fields(&format!("metadata.name={name}"));
                Api::all_with(client, &resource)
            }
            (Some(namespace), _) => Api::namespaced_with(client, namespace, &resource),
        };
        let mut seen = None;
        let name = |lean: &Lean<S>| (lean.object.metadata.namespace.clone(), lean.object.metadata.name.clone());
        let convert = move |event| match event {
            Ok(watcher::Event::Init) => {
                seen = std::mem::replace(&mut is_relist, true).then(HashSet::new);
                None
            }
            Ok(watcher::Event::InitApply(lean) | watcher::Event::Apply(lean)) => {
                seen.iter_mut().for_each(|seen| _ = seen.insert(name(&lean)));
                Some(Ok(lean.object.into_update(&settings)))
            }
            Ok(watcher::Event::InitDone) => Some(Ok(Update::Listed(feed.clone(), seen.take()))),
            Ok(watcher::Event::Delete(lean)) => Some(Ok(Update::Deleted(feed.collection, name(&lean)))),
            Err(error) => Some(Err(api_error(error))),
        };
        watcher(api, config).map(convert).filter_map(std::future::ready).boxed()
    }
}

fn api_error(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
        error @ watcher::Error::NoResourceVersion => ApiError { status: None, message: error.to_string() },
    }
}

struct Follower {
    watcher: Watcher,
    scope: Scope,
    feed: Feed,
    sink: mpsc::Sender<Update>,
    metrics: Arc<Metrics>,
}

impl Follower {
    async fn run(self, volumes_listed: CancellationToken) -> Result<(), mpsc::error::SendError<Update>> {
        let capability = self.scope.capability(self.feed.collection);
        let namespace = self.feed.namespace.as_deref().unwrap_or_default();
        let resource = api_resource(self.feed.collection).plural;
        let mut updates = self.watcher.open(&self.feed, None, false);
        let (mut listed, mut failures, mut last_failure) = (false, 0_u32, tokio::time::Instant::now());
        loop {
            // A starting API server answers 403 to everyone, so a refusal counts only once it has served something.
            let trusts_refusals = volumes_listed.is_cancelled();
            let error = match self.next(&mut updates, listed).await {
                Ok(mut update) => {
                    if let Update::Listed(..) = update {
                        listed = true;
                        capability.iter().for_each(|&capability| self.metrics.restore(capability, namespace));
                        if self.feed.collection == VOLUMES {
                            volumes_listed.cancel();
                        }
                    }
                    if let Update::Holder(holder) = &mut update
                        && holder.link.namespace().is_some_and(|namespace| !self.scope.includes(namespace))
                    {
                        // Not ours, and not worth its memory.
                        holder.target = None;
                    }
                    self.sink.send(update).await?;
                    continue;
                }
                Err(error) => error,
            };
            let is_refusal = error.is_forbidden() || error.is_not_found();
            if is_refusal || !listed {
                // Only a new list would tell us that the trouble is over.
                updates = self.watcher.open(&self.feed, None, true);
            }
            if is_refusal && capability.is_some() && !trusts_refusals {
                volumes_listed.cancelled().await;
                continue;
            }
            failures = if last_failure.elapsed() > Duration::from_secs(30) { 1 } else { failures.saturating_add(1) };
            last_failure = tokio::time::Instant::now();
            let gives_up =
                if is_refusal { !listed || failures > 4 } else { !listed && trusts_refusals && failures > 6 };
            match capability.filter(|_| gives_up) {
                Some(capability) => {
                    // TagPolicy is optional, and nothing is amiss where its CRD was never installed.
                    if capability == Capability::Policies && error.is_not_found() {
                        self.metrics.restore(capability, namespace);
                    } else {
                        self.metrics.degrade(capability, namespace, &format_args!("cannot watch {resource}: {error}"));
                    }
                    self.sink.send(Update::Unavailable(self.feed.clone())).await?;
                }
                None if error.status == Some(410) => tracing::debug!(resource, "The watch expired; listing again"),
                None if failures.is_power_of_two() => tracing::warn!(resource, %error, "Cannot watch; retrying"),
                None => {}
            }
            let longest = Duration::from_secs(if error.is_forbidden() { 10 } else { 4 });
            tokio::time::sleep(
                Duration::from_millis(125 << failures.min(8)).min(longest).mul_f64(0.75 + fastrand::f64() / 4.0),
            )
            .await;
        }
    }

    async fn next(&self, updates: &mut Updates, listed: bool) -> Result<Update, ApiError> {
        let update = if listed {
            updates.next().await
        } else {
            tokio::time::timeout(LIST_TIMEOUT, updates.next()).await.ok().flatten()
        };
        update.unwrap_or_else(|| Err(ApiError::silence(LIST_TIMEOUT)))
    }
}
