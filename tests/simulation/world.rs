//! Joins the model, the cluster and the cloud to a real engine, which can be killed at any moment.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger::cloud::{Dispatcher, Pacing};
use pvc_tagger::controller::{Engine, Mode, Options};
use pvc_tagger_core::Pairs;
use pvc_tagger_core::index::{Collection, Feed, Index, Update};
use pvc_tagger_core::objects::{
    Claim, Holder, HolderId, HolderKind, Link, Namespace, Parent, StatefulSet, StoredRecord,
};
use pvc_tagger_core::parse::{Format, TagList};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::policy::{Policy, Selection};
use pvc_tagger_core::problem::{ObjectKind, ObjectRef};
use pvc_tagger_core::resource::{Kind, ResourceId};
use pvc_tagger_core::settings::Settings;
use tokio::time::{Instant, sleep_until};

use crate::cloud::Cloud;
use crate::cluster::Cluster;
use crate::model::{Model, Place};

pub const RESYNC: Duration = Duration::from_secs(120);
const TAGS: &str = "k8s-pvc-tagger/tags";

pub struct World {
    pub model: Model,
    pub cloud: Cloud,
    pub cluster: Cluster,
    /// The namespace and resource of each claim, oldest first. Only `shop` has a Namespace and a StatefulSet.
    pub claims: Vec<(&'static str, ResourceId)>,
    engine: Option<Engine>,
    seed: u64,
}

fn object(kind: ObjectKind, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef { kind, namespace: namespace.into(), name: name.into(), uid: name.into() }
}

pub fn ebs(number: usize) -> ResourceId {
    ResourceId::new(Kind::EbsVolume, &format!("vol-{number}"))
}

impl World {
    pub fn new(seed: u64) -> Self {
        let world = Self {
            model: Model::default(),
            cloud: Cloud::default(),
            cluster: Cluster::default(),
            claims: Vec::new(),
            engine: None,
            seed,
        };
        world.cloud.state().rng.seed(seed ^ 1);
        world.cluster.state().rng.seed(seed ^ 2);
        world
    }

    pub fn add_claim(&mut self, namespace: &'static str, resource: ResourceId) -> usize {
        let number = self.claims.len();
        self.cloud.state().tags.entry(resource.clone()).or_default();
        self.claims.push((namespace, resource.clone()));
        let (id, link) = (
            HolderId { kind: HolderKind::PersistentVolume, name: number.to_string().into() },
            Link::Claim(self.claim(number).id),
        );
        self.cluster.state().save(Holder {
            id,
            target: Some(Ok(resource)),
            link,
            record: StoredRecord::default(),
            bytes: 0,
            released: false,
        });
        self.publish(Place::Claim(number));
        number
    }

    /// Makes a change of the model known through the watch. Flags take effect at the next start.
    pub fn publish(&mut self, place: Place) {
        let Some(update) = self.update(place) else { return };
        let watch = std::mem::discriminant(&update);
        let is_empty = |policy: &Policy| policy.defaults.is_empty() && policy.enforced.is_empty();
        let deleted = matches!(&update, Update::Policy(policy) if is_empty(policy))
            .then(|| Update::Deleted(Collection::Policies, ("".into(), "policy".into())));
        self.cluster.state().announce(deleted.unwrap_or(update), watch);
    }

    fn claim(&self, number: usize) -> Claim {
        let text = self.model.source(Place::Claim(number)).text();
        let ignore = self.model.ignored.contains(&number).then_some(("k8s-pvc-tagger/ignore", ""));
        Claim {
            id: object(ObjectKind::PersistentVolumeClaim, self.claims[number].0, &format!("data-db-{number}")),
            created: number as i64,
            terminating: false,
            labels: Pairs::default(),
            annotations: [(TAGS, text.as_str())].into_iter().chain(ignore).collect(),
            storage_class: "fast".into(),
            bound_to: Some(number.to_string().into()),
        }
    }

    fn update(&self, place: Place) -> Option<Update> {
        let parent =
            |id| Parent::new(id, &[(TAGS, self.model.source(place).text().as_str())].into(), &Settings::default());
        Some(match place {
            Place::Flag => return None,
            Place::Claim(number) => Update::Claim(Box::new(self.claim(number))),
            Place::Class => Update::Class(parent(object(ObjectKind::StorageClass, "", "fast"))),
            Place::Namespace => {
                let (labels, annotations) = Default::default();
                Update::Namespace(Namespace {
                    parent: parent(object(ObjectKind::Namespace, "", "shop")),
                    labels,
                    annotations,
                })
            }
            Place::StatefulSet => Update::StatefulSet(StatefulSet {
                parent: parent(object(ObjectKind::StatefulSet, "shop", "db")),
                claim_templates: vec!["data".to_owned()],
            }),
            Place::PolicyDefaults | Place::Enforced => {
                let [defaults, enforced] =
                    [Place::PolicyDefaults, Place::Enforced].map(|place| self.list(place).entries);
                let (id, selects) = (object(ObjectKind::TagPolicy, "", "policy"), Some(Selection::default()));
                let policy = Policy {
                    id,
                    generation: 1,
                    priority: 0,
                    selects,
                    defaults,
                    enforced,
                    required: Vec::new(),
                    faults: Vec::new(),
                };
                Update::Policy(Box::new(policy.checked(&Settings::default())))
            }
        })
    }

    fn list(&self, place: Place) -> TagList {
        TagList::parse(&self.model.source(place).text(), Format::Json)
    }

    /// `kill -9`: calls under way are cut off, before or after they took effect.
    pub fn crash(&mut self) {
        self.engine = None;
    }

    pub fn is_running(&self) -> bool {
        self.engine.is_some()
    }

    pub fn start(&mut self) {
        let mut index = Index::default();
        let places = [Place::Class, Place::Namespace, Place::StatefulSet, Place::Enforced]
            .into_iter()
            .chain((0..self.claims.len()).map(Place::Claim));
        let mut cluster = self.cluster.state();
        cluster.in_transit.clear();
        let volumes = cluster.volumes.values().map(|volume| Update::Holder(Box::new(volume.clone())));
        let listed = Update::Listed(Feed { collection: Collection::Policies, namespace: None }, None);
        places
            .filter_map(|place| self.update(place))
            .chain(volumes)
            .chain([listed])
            .for_each(|update| _ = index.apply(update));

        let mut settings = Settings { default_tags: self.list(Place::Flag), ..Settings::default() };
        settings.protection.protected = vec!["back*".to_owned()];
        let drivers = [Kind::EbsVolume, Kind::EfsAccessPoint].map(|kind| (kind, self.cloud.driver(kind)));
        let options = Options {
            mode: Mode::Record,
            api_concurrency: 16,
            resync_interval: Some(RESYNC),
            max_retries: None,
            seed: self.seed,
        };
        let dispatcher = Dispatcher::new(drivers.into(), Pacing::default());
        self.engine
            .insert(Engine::new(index, Planner::new(settings), dispatcher, Arc::new(self.cluster.clone()), options))
            .start();
    }

    pub async fn run(&mut self, time: Duration) {
        let end = Instant::now() + time;
        let Some(engine) = &mut self.engine else { return sleep_until(end).await };
        while Instant::now() < end {
            let next_event = {
                let mut cluster = self.cluster.state();
                while let Some(event) = cluster.in_transit.first_entry().filter(|event| event.key().0 <= Instant::now())
                {
                    engine.apply(event.remove());
                }
                cluster.in_transit.keys().next().map_or(end, |(arrival, _)| end.min(*arrival))
            };
            engine.work();
            engine.take_reports();
            tokio::select! {
                biased;
                () = engine.wait() => {}
                () = sleep_until(next_event) => {}
            }
        }
    }
}
