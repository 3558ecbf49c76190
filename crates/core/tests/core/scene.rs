//! One resource, its claims and its tags, with a driver that takes a plan's steps in the controller's order.

use pvc_tagger_core::desired::Renderings;
use pvc_tagger_core::index::{Affected, Index, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, ClaimClass, ClaimState, Kind, Link, Namespace, Object, ObjectKind, ObjectRef, Observed,
    Policy, Reason, ResourceId, Settings, StatefulSet, StorageClass, StorageId, StorageKind,
    StorageObject, StoredRecord, StringMap, TagFormat, TagList, TagSource, Usage,
};
use pvc_tagger_core::plan::{Adoption, Plan, PlanContext, plan, to_remove, to_set};
use pvc_tagger_core::planner::Planner;

pub const TAGS: &str = "k8s-pvc-tagger/tags";
pub const IGNORE: &str = "k8s-pvc-tagger/ignore";

pub struct Scene {
    pub settings: Settings,
    pub index: Index,
    pub resource: ResourceId,
    pub cloud: Observed,
    pub adoption: Adoption,
}

pub fn object(kind: ObjectKind, name: &str) -> ObjectRef {
    let namespaced = matches!(
        kind,
        ObjectKind::PersistentVolumeClaim | ObjectKind::StatefulSet
    );
    ObjectRef {
        kind,
        namespace: if namespaced { "shop" } else { "" }.into(),
        name: name.into(),
        uid: name.into(),
    }
}

/// Claims are as old as their names are short.
pub fn claim(name: &str, annotations: StringMap) -> Claim {
    let id = object(ObjectKind::PersistentVolumeClaim, name);
    let (created, labels) = (name.len() as i64, StringMap::default());
    Claim {
        id,
        created,
        state: ClaimState::Live,
        labels,
        annotations,
        class: ClaimClass::Named("fast".into()),
        volume_name: Some(name.into()),
        is_bound: true,
        owner_refs: Box::default(),
        usage: Usage::Unknown,
    }
}

pub fn volume(name: &str, resource: &ResourceId) -> StorageObject {
    let (id, link) = (
        StorageId {
            kind: StorageKind::PersistentVolume,
            name: name.into(),
        },
        Link::Claim(object(ObjectKind::PersistentVolumeClaim, name)),
    );
    StorageObject::new(id, Some(Ok(resource.clone())), link)
}

pub fn policy(name: &str, defaults: &str, enforced: &str) -> Policy {
    let entries = |text| TagList::parse(text, TagFormat::Json).entries;
    Policy {
        defaults: entries(defaults),
        enforced: entries(enforced),
        ..Policy::new(object(ObjectKind::TagPolicy, name))
    }
}

impl Scene {
    pub fn new(kind: Kind, existing: StringMap) -> Self {
        let settings = Settings {
            cloud: kind.service().cloud(),
            ..Settings::default()
        };
        let mut scene = Self {
            settings,
            index: Index::default(),
            resource: ResourceId::new(kind, "disk"),
            cloud: Observed::read(existing),
            adoption: Adoption::Never,
        };
        scene.index.apply(Update::Watch(
            WatchId {
                watched_kind: WatchedKind::Policies,
                namespace: None,
            },
            WatchEvent::Listed(None),
        ));
        scene.put(claim("data-db-0", StringMap::default()));
        scene
    }

    pub fn ebs<const N: usize>(existing: [(&str, &str); N]) -> Self {
        Self::new(Kind::EbsVolume, existing.into())
    }

    /// Adds the claim's volume too, if it is new.
    pub fn put(&mut self, claim: Claim) -> Affected {
        let volume = volume(&claim.id.name, &self.resource);
        if self.index.storage(&volume.id).is_none() {
            self.index.upsert(Object::Storage(Box::new(volume)));
        }
        self.index.upsert(Object::Claim(Box::new(claim)))
    }

    pub fn annotate(&mut self, tags: &str) -> &mut Self {
        self.put(claim("data-db-0", [(TAGS, tags)].into()));
        self
    }

    pub fn defaults(&mut self, tags: &str) -> &mut Self {
        self.settings.default_tags = TagList::parse(tags, TagFormat::Json);
        self
    }

    pub fn parent(&self, kind: ObjectKind, name: &str, tags: &str) -> TagSource {
        TagSource::new(
            object(kind, name),
            &[(TAGS, tags)].into(),
            &StringMap::default(),
            &self.settings,
        )
    }

    /// The StatefulSet `db`, with one claim template.
    pub fn stateful_set(&self, tags: &str, template: &str) -> StatefulSet {
        StatefulSet {
            parent: self.parent(ObjectKind::StatefulSet, "db", tags),
            claim_templates: vec![template.to_owned()],
            template_tags: StringMap::default(),
            overrides_templates: false,
            links: Vec::new(),
        }
    }

    pub fn put_set(&mut self, tags: &str) {
        self.index.upsert(Object::StatefulSet(Box::new(
            self.stateful_set(tags, "data"),
        )));
    }

    pub fn put_class(&mut self, tags: &str) {
        let parent = self.parent(ObjectKind::StorageClass, "fast", tags);
        let class = StorageClass {
            parent,
            provisioner: "".into(),
            is_default: false,
            created: None,
        };
        self.index.upsert(Object::Class(Box::new(class)));
    }

    pub fn namespace(&mut self, tags: &str, labels: StringMap) -> Affected {
        let parent = self.parent(ObjectKind::Namespace, "shop", tags);
        self.index.upsert(Object::Namespace(Box::new(Namespace {
            parent,
            labels,
            annotations: StringMap::default(),
        })))
    }

    pub fn policy(&mut self, policy: Policy) -> &mut Self {
        self.index
            .upsert(Object::Policy(Box::new(policy.checked(&self.settings))));
        self
    }

    pub fn plan(&self) -> Plan {
        let planner = Planner::new(self.settings.clone());
        let plan_input = planner.plan_input(
            &self.index,
            &self.resource,
            Default::default(),
            &mut Renderings::default(),
        );
        let context = PlanContext {
            adoption: self.adoption,
            ..PlanContext::default()
        };
        plan(
            &self.resource,
            &plan_input,
            &self.cloud,
            &self.settings,
            &context,
        )
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.plan()
            .problems
            .iter()
            .flatten()
            .map(|problem| problem.reason)
            .collect()
    }

    /// Records, removes, adds and records again, and insists that nothing is left to do.
    pub fn converge(&mut self) -> &StringMap {
        self.record();
        let plan = self.plan();
        assert!(plan.unrecorded.is_empty(), "{plan:?}");
        self.cloud
            .removed(self.resource.service(), &to_remove(&plan.changes));
        self.cloud
            .set(self.resource.service(), &to_set(&plan.changes));
        self.record();
        assert!(
            self.plan().changes.is_empty(),
            "after {plan:?} comes {:?}",
            self.plan()
        );
        self.cloud.tags()
    }

    fn record(&mut self) {
        let storage_objects: Vec<_> = self
            .index
            .bindings(&self.resource)
            .iter()
            .map(|binding| binding.storage.id.clone())
            .collect();
        for (storage, record) in storage_objects.iter().zip(self.plan().records) {
            if let Some(record) = record {
                let text = record.encode(&self.resource).map(Box::from);
                self.index.stored(
                    storage,
                    "",
                    StoredRecord {
                        version: "".into(),
                        text,
                    },
                );
            }
        }
    }

    #[track_caller]
    pub fn expect<const N: usize>(&mut self, tags: [(&str, &str); N]) {
        assert_eq!(*self.converge(), StringMap::from(tags));
    }
}
