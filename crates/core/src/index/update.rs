//! Changes to the index, and which storage objects each one affects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::owners::Dependent;
use super::watches::WatchState;
use super::{ByName, Index, WatchId, WatchedKind, is_older};
use crate::model::{
    Claim, Link, Namespace, NamespacedName, Object, ObjectRef, Policy, ResourceId, StatefulSet,
    StorageClass, StorageId, StorageObject,
};

#[derive(Clone, Debug)]
pub enum Update {
    Upsert(Object),
    Delete(WatchedKind, NamespacedName),
    Watch(WatchId, WatchEvent),
}

#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// A list is about to begin, and nothing is to be concluded from the watch until it ends.
    Syncing,
    /// The `kind` of an owner resource's manifests. It comes before the list, which is what takes effect.
    Discovered(Box<str>),
    /// A list has ended. After a relist, whatever is not among the names was deleted meanwhile.
    Listed(Option<HashSet<NamespacedName>>),
    /// The cluster has gone back to an earlier state, as when etcd is restored. A list follows.
    Rewound,
    /// The watch is forbidden, not installed or out of reach. What it delivered earlier is kept.
    Unavailable,
}

#[derive(Debug, Default, PartialEq)]
pub struct Affected {
    /// Storage objects whose tags may have to change.
    pub storage_objects: Vec<StorageId>,
    /// Released volumes whose remaining sources have changed.
    pub released: Vec<StorageId>,
    /// Resources that lost a storage object.
    pub unlinked: Vec<ResourceId>,
    /// A storage object whose record changed, while its resource and its claim did not, and the text that it had.
    pub recorded: Option<(StorageId, Option<Box<str>>)>,
}

impl Index {
    pub fn apply(&mut self, update: Update) -> Affected {
        match update {
            Update::Upsert(object) => self.upsert(object),
            Update::Delete(watched_kind, name) => self.delete(watched_kind, name),
            Update::Watch(watch_id, WatchEvent::Syncing) => {
                self.set_watch_state(&watch_id, WatchState::Syncing)
            }
            Update::Watch(watch_id, WatchEvent::Unavailable) => {
                self.set_watch_state(&watch_id, WatchState::Unavailable)
            }
            Update::Watch(watch_id, WatchEvent::Listed(names)) => {
                self.end_list(&watch_id, names.as_ref())
            }
            Update::Watch(watch_id, WatchEvent::Rewound) => self.rewind(watch_id.watched_kind),
            Update::Watch(watch_id, WatchEvent::Discovered(name)) => {
                if let WatchedKind::Owners(kind) = watch_id.watched_kind {
                    self.owners.discover(kind, name);
                }
                Affected::default()
            }
        }
    }

    pub fn upsert(&mut self, mut object: Object) -> Affected {
        self.share_names(&mut object);
        match object {
            Object::Claim(claim) => self.put_claim(name_of(&claim.id), Some(claim)),
            Object::Storage(storage) => self.put_storage_object(storage),
            Object::Namespace(namespace) => {
                self.put_namespace(namespace.parent.id.name.clone(), Some(*namespace))
            }
            Object::Class(class) => self.put_class(class.parent.id.name.clone(), Some(*class)),
            Object::StatefulSet(set) => self.put_set(name_of(&set.parent.id), Some(*set)),
            Object::Owner(owner) => {
                self.put_owner(owner.kind, name_of(&owner.parent.id), Some(*owner))
            }
            Object::Policy(policy) => self.put_policy(policy.id.name.clone(), Some(*policy)),
        }
    }

    fn rewind(&mut self, watched_kind: WatchedKind) -> Affected {
        let mut known = Vec::new();
        for storage in self.storage_objects.values_mut() {
            if watched_kind == WatchedKind::Storage(storage.id.kind) {
                storage.record.version = "0".into();
                if let Some(text) = &storage.record.text {
                    known.push((storage.id.clone(), text.clone()));
                }
            }
        }
        known.sort_unstable();
        let mut affected = Affected::default();
        for (id, text) in known {
            self.keep_through_rewind(id.clone(), text);
            affected.storage_objects.push(id);
        }
        affected
    }

    fn end_list(
        &mut self,
        watch_id: &WatchId,
        listed: Option<&HashSet<NamespacedName>>,
    ) -> Affected {
        let mut affected = self.set_watch_state(watch_id, WatchState::Live);
        let Some(listed) = listed else {
            return affected;
        };
        for name in self
            .names(watch_id)
            .into_iter()
            .filter(|name| !listed.contains(name))
        {
            let deleted = self.delete(watch_id.watched_kind, name);
            affected.storage_objects.extend(deleted.storage_objects);
            affected.released.extend(deleted.released);
            affected.unlinked.extend(deleted.unlinked);
        }
        affected
    }

    /// The update that would take back an upsert of `object`, if that is a Namespace, a StorageClass or a StatefulSet.
    pub fn undoing(&self, object: &Object) -> Option<Update> {
        let (watched_kind, id, present) = match object {
            Object::Namespace(namespace) => {
                let id = &namespace.parent.id;
                (
                    WatchedKind::Namespaces,
                    id,
                    self.namespace(&id.name)
                        .cloned()
                        .map(Box::new)
                        .map(Object::Namespace),
                )
            }
            Object::Class(class) => {
                let id = &class.parent.id;
                (
                    WatchedKind::Classes,
                    id,
                    self.class(&id.name)
                        .cloned()
                        .map(Box::new)
                        .map(Object::Class),
                )
            }
            Object::StatefulSet(set) => {
                let id = &set.parent.id;
                let present = self
                    .sets
                    .get(&id.namespace)
                    .and_then(|sets| sets.get(&id.name));
                (
                    WatchedKind::StatefulSets,
                    id,
                    present.cloned().map(Box::new).map(Object::StatefulSet),
                )
            }
            _ => return None,
        };
        Some(present.map_or_else(|| Update::Delete(watched_kind, name_of(id)), Update::Upsert))
    }

    fn delete(&mut self, watched_kind: WatchedKind, name: NamespacedName) -> Affected {
        match watched_kind {
            WatchedKind::Claims => self.put_claim(name, None),
            WatchedKind::Owners(kind) => self.put_owner(kind, name, None),
            WatchedKind::Storage(kind) => {
                let id = StorageId { kind, name: name.1 };
                self.keep_record_of(&id);
                self.unsaved.remove(&id);
                self.deleted_claims.remove(&id);
                let affected = self.unlink_storage_object(&id);
                for resource in &affected.unlinked {
                    self.hand_record_on(resource);
                }
                affected
            }
            WatchedKind::Namespaces => self.put_namespace(name.1, None),
            WatchedKind::Classes => self.put_class(name.1, None),
            WatchedKind::StatefulSets => self.put_set(name, None),
            WatchedKind::Policies => self.put_policy(name.1, None),
        }
    }

    fn names(&self, watch_id: &WatchId) -> Vec<NamespacedName> {
        let global = |name: &Arc<str>| (Arc::default(), name.clone());
        let scoped = |id: &ObjectRef| watch_id.covers(&id.namespace).then(|| name_of(id));
        match watch_id.watched_kind {
            WatchedKind::Claims => self
                .claims()
                .filter_map(|claim| scoped(&claim.id))
                .collect(),
            WatchedKind::Storage(kind) => self
                .storage_objects()
                .map(|storage| &storage.id)
                .filter(|id| id.kind == kind)
                .map(|id| global(&id.name))
                .collect(),
            WatchedKind::Namespaces => self
                .namespaces
                .keys()
                .filter(|name| watch_id.covers(name))
                .map(global)
                .collect(),
            WatchedKind::Classes => self.classes.keys().map(global).collect(),
            WatchedKind::StatefulSets => self
                .sets
                .values()
                .flat_map(ByName::values)
                .filter_map(|each| scoped(&each.parent.id))
                .collect(),
            WatchedKind::Owners(kind) => self.owners.names(kind, watch_id),
            WatchedKind::Policies => self.policies.keys().map(global).collect(),
        }
    }

    fn set_watch_state(&mut self, watch_id: &WatchId, state: WatchState) -> Affected {
        let before = self.watches.insert(watch_id.clone(), state);
        if before == Some(state) || state == WatchState::Syncing {
            return Affected::default();
        }
        if !matches!(
            watch_id.watched_kind,
            WatchedKind::Claims | WatchedKind::Storage(_)
        ) {
            return self.affected_by_matching(|claim| watch_id.covers(&claim.id.namespace));
        }
        if state != WatchState::Unavailable && before != Some(WatchState::Unavailable) {
            return Affected::default();
        }
        // The claims themselves are in doubt, so the storage objects are found by what they point at.
        let is_covered = |storage: &&StorageObject| {
            storage
                .link
                .namespace()
                .is_some_and(|namespace| watch_id.covers(namespace))
        };
        let mut storage_objects: Vec<&StorageObject> =
            self.storage_objects().filter(is_covered).collect();
        storage_objects.sort_unstable_by_key(|storage| (storage.link.namespace(), &storage.id));
        Affected {
            storage_objects: storage_objects
                .into_iter()
                .map(|storage| storage.id.clone())
                .collect(),
            ..Affected::default()
        }
    }

    fn put_claim(
        &mut self,
        (namespace, name): NamespacedName,
        claim: Option<Box<Claim>>,
    ) -> Affected {
        if self.claim(&namespace, &name) == claim.as_deref() {
            return Affected::default();
        }
        let links = claim
            .as_ref()
            .map(|claim| claim.owner_refs.clone())
            .unwrap_or_default();
        let old = match claim {
            Some(claim) => self.claims.insert(claim),
            None => self.claims.remove(&namespace, &name),
        };
        let old_links = old.as_ref().map_or(&[][..], |old| &old.owner_refs);
        self.owners.relink(
            &namespace,
            &Dependent::Claim(name.clone()),
            old_links,
            &links,
        );
        let mut affected = self.affected_by(
            old.as_deref()
                .into_iter()
                .chain(self.claim(&namespace, &name)),
        );
        let mut seen = HashSet::new();
        affected
            .storage_objects
            .retain(|id| seen.insert(id.clone()));
        affected
    }

    fn put_storage_object(&mut self, storage: Box<StorageObject>) -> Affected {
        let (id, claim) = (
            storage.id.clone(),
            storage.deleted_claim().filter(|_| storage.target.is_some()),
        );
        let resource = storage.resource().cloned();
        let affected = self.link_storage_object(storage);
        if let Some(resource) = resource {
            self.hand_record_on(&resource);
        }
        match claim {
            Some(claim) => self.deleted_claims.insert(id, claim),
            None => self.deleted_claims.remove(&id),
        };
        affected
    }

    fn link_storage_object(&mut self, mut storage: Box<StorageObject>) -> Affected {
        if let Some(mut old) = self.storage_objects.remove(&storage.id) {
            if is_older(&storage.record, &old.record) {
                storage.record = old.record.clone();
            }
            if (&old.target, &old.link) == (&storage.target, &storage.link) {
                let is_rewritten = old.record.text != storage.record.text;
                let recorded = is_rewritten.then(|| (storage.id.clone(), old.record.text.take()));
                let mut affected = Affected {
                    recorded,
                    ..Affected::default()
                };
                let is_moved = old.resource().map(ResourceId::locator)
                    != storage.resource().map(ResourceId::locator);
                if is_moved
                    || (&old.released, old.is_provisioned)
                        != (&storage.released, storage.is_provisioned)
                {
                    affected.storage_objects.extend(self.with_snapshots(&old));
                }
                // The old one shares its names with the other tables.
                let target = if is_moved {
                    storage.target.take()
                } else {
                    old.target.take()
                };
                self.storage_objects.insert(
                    old.id.clone(),
                    Box::new(StorageObject {
                        id: old.id,
                        link: old.link,
                        target,
                        ..*storage
                    }),
                );
                return affected;
            }
            self.storage_objects.insert(old.id.clone(), old);
        }
        let mut affected = self.unlink_storage_object(&storage.id);
        let Some(target) = &storage.target else {
            return affected;
        };
        if let Ok(resource) = target {
            link(&mut self.storage_objects_of, resource, &storage.id);
        }
        if let Link::Snapshot { of, .. } = &storage.link {
            link(&mut self.snapshots_of, of, &storage.id);
        }
        affected
            .storage_objects
            .extend(self.with_snapshots(&storage));
        self.storage_objects.insert(storage.id.clone(), storage);
        affected
    }

    fn unlink_storage_object(&mut self, id: &StorageId) -> Affected {
        let Some(old) = self.storage_objects.remove(id) else {
            return Affected::default();
        };
        if let Link::Snapshot { of, .. } = &old.link {
            unlink(&mut self.snapshots_of, of, id);
        }
        let Some(Ok(resource)) = &old.target else {
            return Affected::default();
        };
        unlink(&mut self.storage_objects_of, resource, id);
        Affected {
            storage_objects: self.with_snapshots(&old).skip(1).collect(),
            unlinked: vec![resource.clone()],
            ..Affected::default()
        }
    }

    fn put_namespace(&mut self, name: Arc<str>, namespace: Option<Namespace>) -> Affected {
        match replace(&mut self.namespaces, name.clone(), namespace) {
            Some(_) => Affected {
                released: self.released(|claim| claim.id.namespace == name),
                ..self.affected_by(self.claims.in_namespace(&name))
            },
            None => Affected::default(),
        }
    }

    fn put_class(&mut self, name: Arc<str>, class: Option<StorageClass>) -> Affected {
        match replace(&mut self.classes, name.clone(), class) {
            Some(_) => self.affected_by_matching(|claim| claim.class.name() == &*name),
            None => Affected::default(),
        }
    }

    fn put_set(&mut self, (namespace, name): NamespacedName, set: Option<StatefulSet>) -> Affected {
        let mut templates = set
            .as_ref()
            .map(|new| new.claim_templates.clone())
            .unwrap_or_default();
        let links = set
            .as_ref()
            .map(|new| new.links.clone())
            .unwrap_or_default();
        let Some(Changed { old }) = replace_within(&mut self.sets, &namespace, name.clone(), set)
        else {
            return Affected::default();
        };
        let old_links = old.as_ref().map_or(&[][..], |old| &old.links);
        self.owners
            .relink(&namespace, &Dependent::Set(name.clone()), old_links, &links);
        templates.extend(old.into_iter().flat_map(|old| old.claim_templates));
        templates.sort();
        templates.dedup();
        self.affected_by(
            self.claims_of_set(&namespace, &name, &templates)
                .into_iter(),
        )
    }

    /// The claims whose names start as those that the set `name` makes from `templates`.
    pub(super) fn claims_of_set(
        &self,
        namespace: &str,
        name: &str,
        templates: &[String],
    ) -> Vec<&Claim> {
        let stems = templates
            .iter()
            .map(|template| format!("{template}-{name}-"));
        stems
            .flat_map(|stem| self.claims.starting_with(namespace, &stem))
            .collect()
    }

    fn put_policy(&mut self, name: Arc<str>, policy: Option<Policy>) -> Affected {
        let Some(Changed { old }) = replace(&mut self.policies, name.clone(), policy) else {
            return Affected::default();
        };
        self.affected_by_matching(|claim| {
            let labels = self
                .namespace(&claim.id.namespace)
                .map(|namespace| &namespace.labels);
            old.iter()
                .chain(self.policies.get(&name))
                .any(|policy| policy.applies_to(claim, labels) != Some(false))
        })
    }
}

fn name_of(id: &ObjectRef) -> NamespacedName {
    (id.namespace.clone(), id.name.clone())
}

struct Changed<T> {
    old: Option<T>,
}

/// Stores or deletes an object. Returns `None` if nothing changed.
fn replace<T: PartialEq>(
    objects: &mut ByName<T>,
    name: Arc<str>,
    new: Option<T>,
) -> Option<Changed<T>> {
    if objects.get(&name) == new.as_ref() {
        return None;
    }
    let old = objects.remove(&name);
    objects.extend(new.map(|new| (name, new)));
    Some(Changed { old })
}

fn replace_within<T: PartialEq>(
    namespaces: &mut ByName<ByName<T>>,
    namespace: &Arc<str>,
    name: Arc<str>,
    new: Option<T>,
) -> Option<Changed<T>> {
    let objects = namespaces.entry(namespace.clone()).or_default();
    let changed = replace(objects, name, new);
    if objects.is_empty() {
        namespaces.remove(namespace);
    }
    changed
}

fn link(
    links: &mut HashMap<ResourceId, Vec<StorageId>>,
    resource: &ResourceId,
    storage: &StorageId,
) {
    links
        .entry(resource.clone())
        .or_insert_with(|| Vec::with_capacity(1))
        .push(storage.clone());
}

fn unlink(
    links: &mut HashMap<ResourceId, Vec<StorageId>>,
    resource: &ResourceId,
    storage: &StorageId,
) {
    if let Some(ids) = links.get_mut(resource) {
        ids.retain(|id| id != storage);
        if ids.is_empty() {
            links.remove(resource);
        }
    }
}
