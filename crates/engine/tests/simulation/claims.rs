//! The model as Kubernetes objects, and the ways in which news of them reaches an engine or fails to.

use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, ClaimClass, ClaimState, Link, Namespace, Object, ObjectKind, ObjectRef, Owner,
    OwnerKind, OwnerLink, Policy, Released, ResourceId, Settings, StatefulSet, StorageClass,
    StorageId, StorageKind, StorageObject, StringMap, TagFormat, TagList, TagSource, Usage,
};

use crate::cluster::VOLUMES;
use crate::model::Place;
use crate::world::{DATABASES, PLATFORMS, World};

const TAGS: &str = "k8s-pvc-tagger/tags";

fn object(kind: ObjectKind, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef {
        kind,
        namespace: namespace.into(),
        name: name.into(),
        uid: name.into(),
    }
}

fn owner_id(kind: &str) -> ObjectRef {
    ObjectRef {
        uid: kind.into(),
        ..object(ObjectKind::owner("example.com/v1", kind), "shop", "orders")
    }
}

fn link_to(kind: &str) -> Vec<OwnerLink> {
    vec![OwnerLink::to(&owner_id(kind))]
}

pub fn volume_id(claim: usize) -> StorageId {
    StorageId {
        kind: StorageKind::PersistentVolume,
        name: claim.to_string().into(),
    }
}

/// One that says nothing.
pub fn empty_policy() -> Policy {
    Policy::new(object(ObjectKind::TagPolicy, "", "policy"))
}

pub fn claim_name(claim: usize) -> String {
    format!("data-db-{claim}")
}

impl World {
    pub fn add_claim(&mut self, namespace: &'static str, resource: ResourceId) -> usize {
        let number = self.claims.len();
        self.cloud.state().tags.entry(resource.clone()).or_default();
        self.claims.push((namespace, resource));
        self.add_volume(number);
        self.publish(Place::Claim(number));
        number
    }

    fn add_volume(&mut self, number: usize) {
        let (target, link) = (
            Some(Ok(self.claims[number].1.clone())),
            Link::Claim(self.claim(number).id),
        );
        let volume = StorageObject {
            created: self.clock().as_secs() as i64,
            ..StorageObject::new(self.volume_id(number), target, link)
        };
        self.cluster.state().save(volume);
    }

    fn volume_id(&self, number: usize) -> StorageId {
        match self.model.new_volumes.get(&number) {
            Some(count) => StorageId {
                name: format!("{number}-{count}").into(),
                ..volume_id(number)
            },
            None => volume_id(number),
        }
    }

    pub fn volume(&self, number: usize) -> StorageObject {
        self.cluster.state().volumes[&self.volume_id(number)].clone()
    }

    /// Its volume is retained.
    pub fn delete_claim(&mut self, number: usize) {
        self.model.deleted.insert(number);
        self.publish(Place::Claim(number));
        let released = Some(Box::new(Released {
            is_retained: true,
            storage_class: "fast".into(),
            since: None,
        }));
        let volume = StorageObject {
            released,
            ..self.volume(number)
        };
        self.cluster.state().save(volume);
    }

    pub fn delete_volume(&mut self, number: usize) {
        let (id, mut cluster) = (self.volume_id(number), self.cluster.state());
        cluster.volumes.remove(&id);
        cluster.announce(Update::Delete(VOLUMES, ("".into(), id.name)), VOLUMES);
    }

    /// A new claim is given the retained PersistentVolume.
    pub fn rebind(&mut self, number: usize) {
        self.make_anew(number);
        let volume = StorageObject {
            link: Link::Claim(self.claim(number).id),
            released: None,
            ..self.volume(number)
        };
        self.cluster.state().save(volume);
        self.publish(Place::Claim(number));
    }

    /// A new claim is given a second PersistentVolume for the same resource, and the first stays released.
    pub fn bind_to_second_volume(&mut self, number: usize) {
        self.make_anew(number);
        *self.model.new_volumes.entry(number).or_default() += 1;
        self.add_volume(number);
        self.publish(Place::Claim(number));
    }

    fn make_anew(&mut self, number: usize) {
        self.model.deleted.remove(&number);
        *self.model.rebirths.entry(number).or_default() += 1;
    }

    /// Another tool deletes the record's annotation, or puts `text` in it.
    pub fn overwrite_record(&mut self, number: usize, text: Option<&str>) {
        let mut volume = self.volume(number);
        volume.record.text = text.map(Box::from);
        self.cluster.state().save(volume);
    }

    /// Makes a change of the model known through the watch. Flags take effect at the next start.
    pub fn publish(&mut self, place: Place) {
        if let Some((watched_kind, update)) = self.update(place) {
            self.cluster.state().announce(update, watched_kind);
        }
    }

    pub fn lose(&mut self, watched_kind: WatchedKind) {
        let mut cluster = self.cluster.state();
        cluster.announce(
            Update::Watch(
                WatchId {
                    watched_kind,
                    namespace: None,
                },
                WatchEvent::Unavailable,
            ),
            watched_kind,
        );
        cluster.lost.insert(watched_kind);
    }

    pub fn regain(&mut self, watched_kind: WatchedKind) {
        if self.cluster.state().lost.remove(&watched_kind) {
            for update in self.list(watched_kind) {
                self.cluster.state().announce(update, watched_kind);
            }
        }
    }

    /// What a list of `collection` gives now.
    pub fn list(&self, watched_kind: WatchedKind) -> Vec<Update> {
        let watch_id = WatchId {
            watched_kind,
            namespace: None,
        };
        if self.cluster.state().lost.contains(&watched_kind) {
            return vec![Update::Watch(watch_id, WatchEvent::Unavailable)];
        }
        let parents = [
            Place::Class,
            Place::Namespace,
            Place::OuterOwner,
            Place::Owner,
            Place::StatefulSet,
            Place::Enforced,
        ];
        let places = parents
            .into_iter()
            .chain((0..self.claims.len()).map(Place::Claim));
        let objects = places
            .filter_map(|place| self.update(place))
            .filter(|(of, _)| *of == watched_kind);
        let mut updates: Vec<_> = objects.map(|(_, update)| update).collect();
        if watched_kind == VOLUMES {
            updates.extend(
                self.cluster
                    .state()
                    .volumes
                    .values()
                    .map(|volume| Update::Upsert(Object::Storage(Box::new(volume.clone())))),
            );
        }
        // Where the Namespaces are known in full, a claim waits for its own, and only `shop` has one.
        if watched_kind != WatchedKind::Namespaces
            || self
                .claims
                .iter()
                .all(|(namespace, _)| *namespace == "shop")
        {
            updates.push(Update::Watch(watch_id, WatchEvent::Listed(None)));
        }
        updates
    }

    fn claim(&self, number: usize) -> Claim {
        let text = self.model.source(Place::Claim(number)).text();
        let ignore = self
            .model
            .ignored
            .contains(&number)
            .then_some(("k8s-pvc-tagger/ignore", ""));
        let uid = format!(
            "{number}-{}",
            self.model.rebirths.get(&number).unwrap_or(&0)
        )
        .into();
        Claim {
            id: ObjectRef {
                uid,
                ..object(
                    ObjectKind::PersistentVolumeClaim,
                    self.claims[number].0,
                    &claim_name(number),
                )
            },
            created: number as i64,
            state: ClaimState::Live,
            labels: self
                .model
                .source(Place::Label(number))
                .as_written()
                .into_iter()
                .collect(),
            annotations: [(TAGS, text.as_str())].into_iter().chain(ignore).collect(),
            class: ClaimClass::Named("fast".into()),
            volume_name: Some(self.volume_id(number).name),
            is_bound: true,
            owner_refs: if self.has_owners {
                link_to("Database").into()
            } else {
                Box::default()
            },
            usage: Usage::Unknown,
        }
    }

    fn update(&self, place: Place) -> Option<(WatchedKind, Update)> {
        let parent = |id| {
            TagSource::new(
                id,
                &[(TAGS, self.model.source(place).text().as_str())].into(),
                &StringMap::default(),
                &Settings::default(),
            )
        };
        Some(match place {
            Place::Flag => return None,
            Place::Claim(number) | Place::Label(number) if self.model.deleted.contains(&number) => {
                let name = (self.claims[number].0.into(), claim_name(number).into());
                (
                    WatchedKind::Claims,
                    Update::Delete(WatchedKind::Claims, name),
                )
            }
            Place::Claim(number) | Place::Label(number) => (
                WatchedKind::Claims,
                Update::Upsert(Object::Claim(Box::new(self.claim(number)))),
            ),
            Place::Class => {
                let parent = parent(object(ObjectKind::StorageClass, "", "fast"));
                let class = StorageClass {
                    parent,
                    provisioner: "".into(),
                    is_default: false,
                    created: None,
                };
                (
                    WatchedKind::Classes,
                    Update::Upsert(Object::Class(Box::new(class))),
                )
            }
            Place::Namespace => {
                let parent = parent(object(ObjectKind::Namespace, "", "shop"));
                let namespace = Namespace {
                    parent,
                    labels: Default::default(),
                    annotations: Default::default(),
                };
                (
                    WatchedKind::Namespaces,
                    Update::Upsert(Object::Namespace(Box::new(namespace))),
                )
            }
            Place::OuterOwner => self.owner(place, PLATFORMS, owner_id("Platform"), Vec::new()),
            Place::Owner => self.owner(place, DATABASES, owner_id("Database"), link_to("Platform")),
            Place::StatefulSet => {
                let parent = parent(object(ObjectKind::StatefulSet, "shop", "db"));
                let set = StatefulSet {
                    parent,
                    claim_templates: vec!["data".to_owned()],
                    template_tags: StringMap::default(),
                    overrides_templates: false,
                    links: Vec::new(),
                };
                (
                    WatchedKind::StatefulSets,
                    Update::Upsert(Object::StatefulSet(Box::new(set))),
                )
            }
            Place::PolicyDefaults | Place::Enforced => (WatchedKind::Policies, self.policy()),
        })
    }

    fn owner(
        &self,
        place: Place,
        kind: OwnerKind,
        id: ObjectRef,
        links: Vec<OwnerLink>,
    ) -> (WatchedKind, Update) {
        let annotations = [(TAGS, self.model.source(place).text().as_str())].into();
        let mut owner = Owner::new(
            kind,
            id,
            &annotations,
            &StringMap::default(),
            &[],
            &Settings::default(),
        );
        owner.links = links;
        (
            WatchedKind::Owners(kind),
            Update::Upsert(Object::Owner(Box::new(owner))),
        )
    }

    /// A policy that says nothing is deleted.
    fn policy(&self) -> Update {
        let policy = Policy {
            defaults: self.tag_list(Place::PolicyDefaults).entries,
            enforced: self.tag_list(Place::Enforced).entries,
            required: self.required.clone(),
            ..self.terms.clone()
        };
        if policy == empty_policy() {
            Update::Delete(WatchedKind::Policies, ("".into(), "policy".into()))
        } else {
            Update::Upsert(Object::Policy(Box::new(
                policy.checked(&Settings::default()),
            )))
        }
    }

    pub fn tag_list(&self, place: Place) -> TagList {
        TagList::parse(&self.model.source(place).text(), TagFormat::Json)
    }
}
