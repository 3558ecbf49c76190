//! The present state of the cluster, arranged so that a change leads straight to the resources it affects.

mod affected;
mod claims;
mod left_records;
mod owners;
mod sharing;
mod update;
mod usage;
mod watches;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use claims::Claims;
use owners::Owners;
pub use owners::{OwnerChain, OwnerChainEnd};
pub use update::{Affected, Update, WatchEvent};
use watches::WatchStates;
pub use watches::{WatchId, WatchedKind};

use crate::model::{
    Cause, Claim, ClaimState, Link, Namespace, Object, Policy, RecordWrite, ResourceId,
    StatefulSet, StorageClass, StorageId, StorageObject, StoredRecord,
};

type ByName<T> = BTreeMap<Arc<str>, T>;

#[derive(Default)]
pub struct Index {
    claims: Claims,
    storage_objects: HashMap<StorageId, Box<StorageObject>>,
    /// Records that could not be written, which stand in for the stored ones.
    unsaved: HashMap<StorageId, Unsaved>,
    /// By released volume.
    deleted_claims: BTreeMap<StorageId, Claim>,
    left_records: left_records::LeftRecords,
    storage_objects_of: HashMap<ResourceId, Vec<StorageId>>,
    snapshots_of: HashMap<ResourceId, Vec<StorageId>>,
    namespaces: ByName<Namespace>,
    classes: ByName<StorageClass>,
    sets: ByName<ByName<StatefulSet>>,
    owners: Owners,
    policies: ByName<Policy>,
    watches: WatchStates,
}

struct Unsaved {
    text: Option<Box<str>>,
    /// Whether it was stored, until someone else deleted or damaged it.
    was_stripped: bool,
}

/// A storage object and the live claim whose tags it gets.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    pub storage: &'a StorageObject,
    pub claim: &'a Claim,
}

impl Index {
    pub fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.claims.get(namespace, name)
    }

    /// Every claim, by namespace and name.
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter()
    }

    pub fn storage(&self, id: &StorageId) -> Option<&StorageObject> {
        self.storage_objects.get(id).map(Box::as_ref)
    }

    /// Every storage object, in no fixed order.
    pub fn storage_objects(&self) -> impl Iterator<Item = &StorageObject> {
        self.storage_objects.values().map(Box::as_ref)
    }

    /// The storage objects that a claim may lead to. Those of one namespace come together, since they tend to share tags.
    pub fn claimed_storage_objects(&self) -> Vec<StorageId> {
        self.claims()
            .flat_map(|claim| self.storage_objects_of_claim(claim))
            .collect()
    }

    pub fn is_named(&self, resource: &ResourceId) -> bool {
        self.storage_objects_of.contains_key(resource)
    }

    /// The storage objects that name `resource`, with or without a claim.
    pub fn storage_objects_of(
        &self,
        resource: &ResourceId,
    ) -> impl Iterator<Item = &StorageObject> + use<'_> {
        self.storage_objects_of
            .get(resource)
            .into_iter()
            .flatten()
            .filter_map(|id| self.storage(id))
    }

    /// The live claims that reach `resource`, oldest first.
    pub fn bindings(&self, resource: &ResourceId) -> Vec<Binding<'_>> {
        let mut bindings: Vec<_> = self
            .storage_objects_of(resource)
            .filter_map(|storage| self.binding(storage))
            .collect();
        bindings.sort_by_key(|binding| {
            (
                binding.claim.created,
                &binding.claim.id,
                &binding.storage.id,
            )
        });
        bindings
    }

    /// Anyone can name a volume in a claim, so the two must point at each other.
    pub fn binding<'a>(&'a self, storage: &'a StorageObject) -> Option<Binding<'a>> {
        let claim = match &storage.link {
            Link::None => None,
            Link::Claim(reference) => {
                self.claim(&reference.namespace, &reference.name)
                    .filter(|claim| {
                        claim.id.uid == reference.uid && claim.bound_to() == Some(&storage.id.name)
                    })
            }
            Link::Snapshot { of, namespace, .. } => self
                .bindings(of)
                .into_iter()
                .map(|source| source.claim)
                .find(|claim| claim.id.namespace == *namespace),
        };
        Some(Binding {
            storage,
            claim: claim?,
        })
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    pub fn class(&self, name: &str) -> Option<&StorageClass> {
        self.classes.get(name)
    }

    /// The class that Kubernetes gives a claim that names none: of several, the newest, and then the first by name.
    pub fn default_class(&self) -> Option<&StorageClass> {
        let defaults = self.classes.values().filter(|class| class.is_default);
        defaults.min_by_key(|class| std::cmp::Reverse(class.created.unwrap_or(i64::MAX)))
    }

    /// The StatefulSet that names its claims `<template>-<set>-<ordinal>` and so names this one.
    pub fn stateful_set(&self, claim: &Claim) -> Option<&StatefulSet> {
        // A StatefulSet that has the name today may have nothing to do with a deleted claim.
        let sets = self
            .sets
            .get(&claim.id.namespace)
            .filter(|_| claim.state != ClaimState::Deleted)?;
        let stem = without_ordinal(&claim.id.name)?;
        stem.match_indices('-').find_map(|(dash, _)| {
            let set = sets.get(&stem[dash + 1..])?;
            set.claim_templates
                .iter()
                .any(|template| *template == stem[..dash])
                .then_some(set)
        })
    }

    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.values()
    }

    /// The object that `update` is about, as far as it is known before the update is applied.
    pub fn cause_of(&self, update: &Update) -> Cause {
        let object = match update {
            Update::Upsert(object) => match object {
                Object::Storage(storage) => return Cause::StorageObject(storage.id.clone()),
                Object::Claim(claim) => Some(&claim.id),
                Object::Namespace(namespace) => Some(&namespace.parent.id),
                Object::Class(class) => Some(&class.parent.id),
                Object::StatefulSet(set) => Some(&set.parent.id),
                Object::Owner(owner) => Some(&owner.parent.id),
                Object::Policy(policy) => Some(&policy.id),
            },
            Update::Delete(watched_kind, (namespace, name)) => match watched_kind {
                WatchedKind::Storage(kind) => {
                    return Cause::StorageObject(StorageId {
                        kind: *kind,
                        name: name.clone(),
                    });
                }
                WatchedKind::Claims => self.claim(namespace, name).map(|claim| &claim.id),
                WatchedKind::Namespaces => {
                    self.namespace(name).map(|namespace| &namespace.parent.id)
                }
                WatchedKind::Classes => self.class(name).map(|class| &class.parent.id),
                WatchedKind::StatefulSets => self
                    .sets
                    .get(namespace)
                    .and_then(|sets| Some(&sets.get(name)?.parent.id)),
                WatchedKind::Owners(kind) => self
                    .owners
                    .get(*kind, namespace, name)
                    .map(|owner| &owner.parent.id),
                WatchedKind::Policies => self.policies.get(name).map(|policy| &policy.id),
            },
            Update::Watch(..) => None,
        };
        object.cloned().map_or(Cause::Relist, Cause::Object)
    }

    /// The claim's Namespace, unless it is stale.
    pub fn namespace_of(&self, claim: &Claim) -> Option<&Namespace> {
        self.namespace(&claim.id.namespace)
            .filter(|_| !self.is_stale(WatchedKind::Namespaces, &claim.id.namespace))
    }

    /// The record in force: the one kept in memory if there is one, else the stored one.
    pub fn record<'a>(&'a self, storage: &'a StorageObject) -> Option<&'a str> {
        self.unsaved
            .get(&storage.id)
            .map_or(&storage.record.text, |unsaved| &unsaved.text)
            .as_deref()
    }

    pub fn is_unsaved(&self, storage: &StorageId) -> bool {
        self.unsaved.contains_key(storage)
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// Owns keys in memory, for a storage object that may not be patched.
    pub fn keep_unsaved(&mut self, id: &StorageId, text: Option<Box<str>>) {
        match self.storage(id) {
            Some(storage) if storage.record.text != text => {
                self.unsaved
                    .entry(id.clone())
                    .or_insert(Unsaved {
                        text: None,
                        was_stripped: false,
                    })
                    .text = text;
            }
            _ => _ = self.unsaved.remove(id),
        }
    }

    /// Keeps in memory the record that someone else has deleted or damaged, so that it is written again.
    pub fn keep_stripped(&mut self, id: &StorageId, text: Box<str>) {
        self.unsaved
            .entry(id.clone())
            .or_insert(Unsaved {
                text: Some(text),
                was_stripped: true,
            })
            .was_stripped = true;
    }

    /// The writes that would put the stripped records of `resource` back.
    pub fn stripped(&self, resource: &ResourceId) -> Vec<RecordWrite> {
        let put_back = |storage: &StorageObject| {
            let text = self
                .unsaved
                .get(&storage.id)
                .filter(|unsaved| unsaved.was_stripped)?
                .text
                .clone();
            Some(RecordWrite {
                storage: storage.id.clone(),
                version: storage.record.version.clone(),
                text,
                is_retry: false,
            })
        };
        self.storage_objects_of(resource)
            .filter_map(put_back)
            .collect()
    }

    /// Takes in that a patch was accepted. Returns whether that has put a stripped record back.
    pub fn saved(&mut self, id: &StorageId) -> bool {
        self.unsaved
            .remove(id)
            .is_some_and(|unsaved| unsaved.was_stripped)
    }

    /// Takes in the API server's answer to a patch that was based on version `sent`. Returns the record that it replaces.
    pub fn stored(&mut self, id: &StorageId, sent: &str, record: StoredRecord) -> Option<Box<str>> {
        let storage = self.storage_objects.get_mut(id)?;
        if !is_older(&record, &storage.record) {
            return std::mem::replace(&mut storage.record, record).text;
        }
        // An answer that is older than what the patch was based on shows a restore of etcd before the watch does.
        if *storage.record.version == *sent {
            let known = std::mem::replace(&mut storage.record, record).text?;
            self.keep_through_rewind(id.clone(), known);
        }
        None
    }

    /// The cloud has not gone back with the cluster, so a record that we know is still true and is written again.
    fn keep_through_rewind(&mut self, id: StorageId, text: Box<str>) {
        self.unsaved.entry(id).or_insert(Unsaved {
            text: Some(text),
            was_stripped: false,
        });
    }
}

/// The start of a name that ends as those of a StatefulSet's claims do.
fn without_ordinal(name: &str) -> Option<&str> {
    let (stem, ordinal) = name.rsplit_once('-')?;
    ordinal
        .parse::<u32>()
        .is_ok_and(|number| number.to_string() == ordinal)
        .then_some(stem)
}

/// The answer to a patch and the watch race each other, and a record must not move backwards.
fn is_older(record: &StoredRecord, than: &StoredRecord) -> bool {
    matches!((record.version.parse::<u128>(), than.version.parse::<u128>()), (Ok(a), Ok(b)) if a < b)
}
