//! Kubernetes Events. Publishing never waits: Events queue up, fold when repeated and are dropped in a flood.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::api::{Api, ObjectMeta, Patch, PatchParams, PostParams};
use lru::LruCache;
use pvc_tagger_cloud::pace::{Rate, TokenBucket};
use pvc_tagger_core::model::{ObjectRef, Reason, clip, printable};
use pvc_tagger_core::queue::{FairQueue, Priority};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::{ApiError, Cluster};
use crate::telemetry::{Capability, Health};

const NOTE_BYTES: usize = 1024;
/// The most Events waiting, for fresh changes and again for bulk work.
const MAX_QUEUED: usize = 4096;
const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(20_000).expect("it is not zero");
const SEND_RATE: Rate = Rate {
    per_second: 25.0,
    burst: 200.0,
};
/// Normal Events beyond these rates are not published at all.
const FRESH_NORMAL_RATE: Rate = Rate {
    per_second: 5.0,
    burst: 100.0,
};
const BULK_NORMAL_RATE: Rate = Rate {
    per_second: 0.2,
    burst: 25.0,
};
/// How long Events for a namespace are dropped after it refused one.
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub object: ObjectRef,
    pub topic: Topic,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Warning(Reason),
    /// Of one claim. In a flood, these alone are left out.
    TagsUpdated,
    /// Of all the claims that one object's edit reached.
    BulkChange,
    /// A Warning no longer applies.
    Resolved,
    ChangeApproved,
}

impl Topic {
    fn reason(self) -> &'static str {
        match self {
            Self::Warning(reason) => reason.name(),
            Self::TagsUpdated | Self::BulkChange => "TagsUpdated",
            Self::Resolved => "Resolved",
            Self::ChangeApproved => "ChangeApproved",
        }
    }
}

pub struct Events {
    sender: mpsc::UnboundedSender<(Notice, bool)>,
    task: JoinHandle<()>,
    fresh_normals: TokenBucket,
    bulk_normals: TokenBucket,
}

impl Events {
    pub fn spawn(cluster: &Cluster, instance: &str, health: Arc<Health>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let instance = clip(instance, 128).into_owned();
        let publisher = Publisher {
            client: cluster.client.clone(),
            instance,
            health,
            refused: HashMap::new(),
        };
        Self {
            sender,
            task: tokio::spawn(run(publisher, receiver)),
            fresh_normals: TokenBucket::new(FRESH_NORMAL_RATE),
            bulk_normals: TokenBucket::new(BULK_NORMAL_RATE),
        }
    }

    /// `fresh` says that someone has just made a change, and may be watching.
    pub fn publish(&mut self, mut notice: Notice, fresh: bool) {
        let normals = if fresh {
            &mut self.fresh_normals
        } else {
            &mut self.bulk_normals
        };
        if notice.topic != Topic::TagsUpdated || normals.try_take(Instant::now()) {
            notice.note = clip(&printable(&notice.note), NOTE_BYTES).into_owned();
            _ = self.sender.send((notice, fresh));
        }
    }

    /// Publishes what is still queued.
    pub async fn flush(self) {
        drop(self.sender);
        _ = self.task.await;
    }
}

/// How often a notice came, and the Event that stands for it.
#[derive(Clone, Default)]
struct Series {
    count: i32,
    published: Option<(Box<str>, Instant)>,
}

async fn run(mut publisher: Publisher, mut receiver: mpsc::UnboundedReceiver<(Notice, bool)>) {
    let (hasher, mut token_bucket) = (RandomState::new(), TokenBucket::new(SEND_RATE));
    let (mut queue, mut history) = (
        FairQueue::<u64, Notice>::default(),
        LruCache::<u64, Series>::sparse(MAX_REMEMBERED),
    );
    let mut sending = futures::stream::FuturesUnordered::new();
    let mut open = true;
    while open || !queue.is_empty() || !sending.is_empty() {
        tokio::select! {
            biased;
            received = receiver.recv(), if open => {
                let Some((notice, fresh)) = received else { open = false; continue };
                let key = hasher.hash_one(&notice);
                let series = history.get_or_insert_mut(key, Series::default);
                series.count = series.count.saturating_add(1);
                let is_due = series.published.as_ref().is_none_or(|(_, at)| series.count.count_ones() == 1 || at.elapsed().as_secs() >= 120);
                let (queued, priority) = if fresh {
                    (queue.urgent_len(), Priority::Urgent(notice.object.namespace.clone()))
                } else {
                    (queue.background_len(), Priority::Background)
                };
                if is_due && queued < MAX_QUEUED {
                    queue.push(key, notice, priority);
                }
            }
            Some((key, namespace, result)) = futures::StreamExt::next(&mut sending) => {
                if let (Some(name), Some(series)) = (publisher.sent(namespace, result), history.get_mut(&key)) {
                    series.published = Some((name, Instant::now()));
                }
            }
            () = sleep_until(token_bucket.ready_at()), if sending.is_empty() && !queue.is_empty() => {
                let Some((key, notice)) = queue.pop().filter(|(_, notice)| publisher.may_send(notice)) else { continue };
                token_bucket.try_take(Instant::now());
                let send = publisher.send(&notice, history.get(&key).cloned().unwrap_or_default());
                sending.push(async move { (key, namespace_of(&notice.object).into(), send.await) });
            }
        }
    }
}

/// Events about cluster-scoped objects must live in `default`.
fn namespace_of(object: &ObjectRef) -> &str {
    if object.namespace.is_empty() {
        "default"
    } else {
        &object.namespace
    }
}

struct Publisher {
    client: Client,
    instance: String,
    health: Arc<Health>,
    refused: HashMap<Box<str>, Instant>,
}

impl Publisher {
    fn may_send(&self, notice: &Notice) -> bool {
        self.refused
            .get(namespace_of(&notice.object))
            .is_none_or(|at| at.elapsed() >= REFUSAL_PAUSE)
    }

    /// Counts the notice on its earlier Event, or creates one if there is none or it has expired.
    fn send(
        &self,
        notice: &Notice,
        series: Series,
    ) -> impl Future<Output = Result<Box<str>, ApiError>> + use<> {
        let api = Api::<Event>::namespaced(self.client.clone(), namespace_of(&notice.object));
        let event = self.event(notice, series.count);
        async move {
            if let Some((name, _)) = series.published.filter(|_| event.series.is_some()) {
                match ApiError::timed(api.patch(
                    &name,
                    &PatchParams::default(),
                    &Patch::Merge(json!({"series": event.series})),
                ))
                .await
                {
                    Err(error) if error.is_not_found() => {}
                    result => return result.map(|_| name),
                }
            }
            ApiError::timed(api.create(&PostParams::default(), &event))
                .await
                .map(|event| event.metadata.name.unwrap_or_default().into())
        }
    }

    fn sent(
        &mut self,
        namespace: Box<str>,
        result: Result<Box<str>, ApiError>,
    ) -> Option<Box<str>> {
        match &result {
            Ok(_) => {
                self.refused.remove(&namespace);
                self.health.restore(Capability::Events, "");
            }
            // A namespace that is being deleted refuses Events too.
            Err(error) if error.is_forbidden() && !error.message.contains("being terminated") => {
                self.refused.retain(|_, at| at.elapsed() < REFUSAL_PAUSE);
                self.refused.insert(namespace, Instant::now());
                self.health.degrade(Capability::Events, "", error);
            }
            Err(error) => tracing::debug!(%error, "Cannot publish an Event"),
        }
        result.ok()
    }

    fn event(
        &self,
        Notice {
            object,
            topic,
            note,
        }: &Notice,
        count: i32,
    ) -> Event {
        let now = Timestamp::now();
        let (api_version, kind, name) =
            (object.kind.api_version(), object.kind.name(), &*object.name);
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{stem}.{:x}", now.as_nanosecond())),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                api_version: Some(api_version.to_owned()),
                kind: Some(kind.to_owned()),
                namespace: Some(object.namespace.to_string())
                    .filter(|namespace| !namespace.is_empty()),
                name: Some(name.to_owned()),
                uid: Some(object.uid.to_string()),
                ..ObjectReference::default()
            }),
            type_: Some(
                if matches!(topic, Topic::Warning(_)) {
                    "Warning"
                } else {
                    "Normal"
                }
                .to_owned(),
            ),
            reason: Some(topic.reason().to_owned()),
            note: Some(note.clone()),
            action: Some("Tag".to_owned()),
            event_time: Some(MicroTime(now)),
            series: (count > 1).then_some(EventSeries {
                count,
                last_observed_time: MicroTime(now),
            }),
            reporting_controller: Some("pvc-tagger".to_owned()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        }
    }
}
