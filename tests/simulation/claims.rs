//! The model as Kubernetes objects, and the ways in which news of them reaches an engine or fails to.

use pvc_tagger_core::Pairs;
use pvc_tagger_core::contract::Contract;
use pvc_tagger_core::index::{Collection, Feed, Update};
use pvc_tagger_core::objects::{
    Claim, Holder, HolderId, HolderKind, Link, Namespace, Parent, StatefulSet, StoredRecord,
};
use pvc_tagger_core::owner::{Owner, OwnerKind, OwnerLink};
use pvc_tagger_core::parse::{Format, TagList};
use pvc_tagger_core::policy::{Policy, Selection};
use pvc_tagger_core::problem::{ObjectKind, ObjectRef};
use pvc_tagger_core::resource::ResourceId;
use pvc_tagger_core::settings::Settings;
use pvc_tagger_core::usage::Usage;

use crate::cluster::VOLUMES;
use crate::model::Place;
use crate::world::{DATABASES, PLATFORMS, World};

const TAGS: &str = "k8s-pvc-tagger/tags";

fn object(kind: ObjectKind, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef { kind, namespace: namespace.into(), name: name.into(), uid: name.into() }
}

fn owner_id(kind: &str) -> ObjectRef {
    ObjectRef::owner("example.com/v1", kind, "shop".into(), "orders", kind.into())
}

fn link_to(kind: &str) -> Vec<OwnerLink> {
    vec![OwnerLink::to(&owner_id(kind))]
}

pub fn volume_id(claim: usize) -> HolderId {
    HolderId { kind: HolderKind::PersistentVolume, name: claim.to_string().into() }
}

pub fn claim_name(claim: usize) -> String {
    format!("data-db-{claim}")
}

impl World {
    pub fn add_claim(&mut self, namespace: &'static str, resource: ResourceId) -> usize {
        let number = self.claims.len();
        self.cloud.state().tags.entry(resource.clone()).or_default();
        self.claims.push((namespace, resource.clone()));
        self.cluster.state().save(Holder {
            id: volume_id(number),
            target: Some(Ok(resource)),
            link: Link::Claim(self.claim(number).id),
            record: StoredRecord::default(),
            bytes: 0,
            released: false,
        });
        self.publish(Place::Claim(number));
        number
    }

    /// Its volume is retained.
    pub fn delete_claim(&mut self, number: usize) {
        self.model.deleted.insert(number);
        self.publish(Place::Claim(number));
    }

    /// A new claim of the same name is given the retained volume.
    pub fn rebind(&mut self, number: usize) {
        self.model.deleted.remove(&number);
        *self.model.rebirths.entry(number).or_default() += 1;
        let volume = self.cluster.state().volumes[&volume_id(number)].clone();
        self.cluster.state().save(Holder { link: Link::Claim(self.claim(number).id), ..volume });
        self.publish(Place::Claim(number));
    }

    /// Makes a change of the model known through the watch. Flags take effect at the next start.
    pub fn publish(&mut self, place: Place) {
        if let Some((collection, update)) = self.update(place) {
            self.cluster.state().announce(update, collection);
        }
    }

    pub fn lose(&mut self, collection: Collection) {
        let mut cluster = self.cluster.state();
        cluster.announce(Update::Unavailable(Feed { collection, namespace: None }), collection);
        cluster.lost.insert(collection);
    }

    pub fn regain(&mut self, collection: Collection) {
        if self.cluster.state().lost.remove(&collection) {
            for update in self.list(collection) {
                self.cluster.state().announce(update, collection);
            }
        }
    }

    /// What a list of `collection` gives now.
    pub fn list(&self, collection: Collection) -> Vec<Update> {
        let feed = Feed { collection, namespace: None };
        if self.cluster.state().lost.contains(&collection) {
            return vec![Update::Unavailable(feed)];
        }
        let parents =
            [Place::Class, Place::Namespace, Place::OuterOwner, Place::Owner, Place::StatefulSet, Place::Enforced];
        let places = parents.into_iter().chain((0..self.claims.len()).map(Place::Claim));
        let objects = places.filter_map(|place| self.update(place)).filter(|(of, _)| *of == collection);
        let mut updates: Vec<_> = objects.map(|(_, update)| update).collect();
        if collection == VOLUMES {
            updates
                .extend(self.cluster.state().volumes.values().map(|volume| Update::Holder(Box::new(volume.clone()))));
        }
        // Where the Namespaces are known in full, a claim waits for its own, and only `shop` has one.
        if collection != Collection::Namespaces || self.claims.iter().all(|(namespace, _)| *namespace == "shop") {
            updates.push(Update::Listed(feed, None));
        }
        updates
    }

    fn claim(&self, number: usize) -> Claim {
        let text = self.model.source(Place::Claim(number)).text();
        let ignore = self.model.ignored.contains(&number).then_some(("k8s-pvc-tagger/ignore", ""));
        let uid = format!("{number}-{}", self.model.rebirths.get(&number).unwrap_or(&0)).into();
        Claim {
            id: ObjectRef {
                uid,
                ..object(ObjectKind::PersistentVolumeClaim, self.claims[number].0, &claim_name(number))
            },
            created: number as i64,
            terminating: false,
            labels: self.model.source(Place::Label(number)).as_written().into_iter().collect(),
            annotations: [(TAGS, text.as_str())].into_iter().chain(ignore).collect(),
            storage_class: "fast".into(),
            bound_to: Some(number.to_string().into()),
        }
    }

    fn update(&self, place: Place) -> Option<(Collection, Update)> {
        let parent =
            |id| Parent::new(id, &[(TAGS, self.model.source(place).text().as_str())].into(), &Settings::default());
        Some(match place {
            Place::Flag => return None,
            Place::Claim(number) | Place::Label(number) if self.model.deleted.contains(&number) => {
                let name = (self.claims[number].0.into(), claim_name(number).into());
                (Collection::Claims, Update::Deleted(Collection::Claims, name))
            }
            Place::Claim(number) | Place::Label(number) => (
                Collection::Claims,
                Update::DetailedClaim(Box::new(self.claim(number)), link_to("Database"), Usage::Unknown),
            ),
            Place::Class => (Collection::Classes, Update::Class(parent(object(ObjectKind::StorageClass, "", "fast")))),
            Place::Namespace => {
                let parent = parent(object(ObjectKind::Namespace, "", "shop"));
                let namespace = Namespace { parent, labels: Default::default(), annotations: Default::default() };
                (Collection::Namespaces, Update::Namespace(namespace))
            }
            Place::OuterOwner => self.owner(place, PLATFORMS, owner_id("Platform"), Vec::new()),
            Place::Owner => self.owner(place, DATABASES, owner_id("Database"), link_to("Platform")),
            Place::StatefulSet => {
                let parent = parent(object(ObjectKind::StatefulSet, "shop", "db"));
                let set = StatefulSet { parent, claim_templates: vec!["data".to_owned()] };
                (Collection::StatefulSets, Update::StatefulSet(set))
            }
            Place::PolicyDefaults | Place::Enforced => (Collection::Policies, self.policy()),
        })
    }

    fn owner(&self, place: Place, kind: OwnerKind, id: ObjectRef, links: Vec<OwnerLink>) -> (Collection, Update) {
        let annotations = [(TAGS, self.model.source(place).text().as_str())].into();
        let mut owner = Owner::new(kind, id, &annotations, &Pairs::default(), &[], &Settings::default());
        owner.links = links;
        (Collection::Owners(kind), Update::Owner(Box::new(owner)))
    }

    /// A policy that says nothing is deleted.
    fn policy(&self) -> Update {
        let policy = Policy {
            id: object(ObjectKind::TagPolicy, "", "policy"),
            generation: 1,
            priority: 0,
            selects: Some(Selection { contract: self.contract.clone(), ..Selection::default() }),
            defaults: self.tag_list(Place::PolicyDefaults).entries,
            enforced: self.tag_list(Place::Enforced).entries,
            required: self.required.clone(),
            faults: Vec::new(),
        };
        let names_no_key = policy.defaults.is_empty() && policy.enforced.is_empty() && policy.required.is_empty();
        if names_no_key && self.contract == Contract::default() {
            Update::Deleted(Collection::Policies, ("".into(), "policy".into()))
        } else {
            Update::Policy(Box::new(policy.checked(&Settings::default())))
        }
    }

    pub fn tag_list(&self, place: Place) -> TagList {
        TagList::parse(&self.model.source(place).text(), Format::Json)
    }
}
