//! Changes to the index, and which holders each one affects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::feeds::FeedState;
use super::holders::{ById, HolderIds};
use super::owners::Dependent;
use super::{Binding, ByName, Collection, Feed, Index, is_older};
use crate::objects::{
    Claim, Holder, HolderId, HolderKind, Link, Namespace, Parent, StatefulSet, StorageClass, Workload,
};
use crate::owner::{Owner, OwnerKind, OwnerLink};
use crate::policy::Policy;
use crate::resource::ResourceId;
use crate::usage::{Released, Usage};

/// An object's namespace, empty if it has none, and name.
type Name = (Arc<str>, Arc<str>);

#[derive(Clone, Debug)]
pub enum Update {
    Claim(Box<Claim>),
    /// As [`Claim`](Self::Claim), with its links [worth following](OwnerLink::worth_following) and what its `Unused`
    /// condition says. Watches and manifests give this one.
    DetailedClaim(Box<Claim>, Vec<OwnerLink>, Usage),
    Holder(Box<Holder>),
    /// A volume in the phase `Released`.
    ReleasedVolume(Box<Holder>, Released),
    Namespace(Namespace),
    Class(Parent),
    StatefulSet(StatefulSet),
    Policy(Box<Policy>),
    Deleted(Collection, Name),
    /// A list has ended. After a relist, whatever is not among the names was deleted meanwhile.
    Listed(Feed, Option<HashSet<Name>>),
    /// The feed is forbidden, not installed or out of reach. What it delivered earlier is kept.
    Unavailable(Feed),
    /// A list is about to begin, and nothing is to be concluded from the feed until it ends.
    Syncing(Feed),
    /// As [`Class`](Self::Class), with all that is known of it. Watches and manifests give this one.
    StorageClass(Box<StorageClass>),
    /// Likewise for [`StatefulSet`](Self::StatefulSet).
    Workload(Box<Workload>),
    Owner(Box<Owner>),
    /// The `kind` of a resource's manifests. It comes before the list, which is what takes effect.
    Discovered(OwnerKind, Box<str>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Affected {
    /// Holders whose tags may have to change.
    pub holders: Vec<HolderId>,
    /// Resources that lost a holder.
    pub abandoned: Vec<ResourceId>,
    /// A holder whose record changed, while its resource and its claim did not.
    pub recorded: Option<HolderId>,
}

impl Index {
    pub fn apply(&mut self, mut update: Update) -> Affected {
        self.share_names(&mut update);
        match update {
            Update::Claim(claim) => self.put_claim_with_usage(claim, Vec::new(), Usage::Unknown),
            Update::DetailedClaim(claim, links, usage) => self.put_claim_with_usage(claim, links, usage),
            Update::Owner(owner) => {
                self.put_owner(owner.kind, (owner.parent.id.namespace.clone(), owner.name().into()), Some(*owner))
            }
            Update::Discovered(kind, name) => {
                self.owners.discover(kind, name);
                Affected::default()
            }
            Update::Holder(holder) => self.put_holder_with_release(holder, None),
            Update::ReleasedVolume(holder, released) => self.put_holder_with_release(holder, Some(released)),
            Update::Namespace(namespace) => self.put_namespace(namespace.parent.id.name.clone(), Some(namespace)),
            Update::Class(class) => self.apply(Update::StorageClass(Box::new(class.into()))),
            Update::StorageClass(class) => self.put_class(class.parent.id.name.clone(), Some(*class)),
            Update::StatefulSet(set) => self.apply(Update::Workload(Box::new(set.into()))),
            Update::Workload(workload) => {
                let id = &workload.set.parent.id;
                self.put_set((id.namespace.clone(), id.name.clone()), Some(*workload))
            }
            Update::Policy(policy) => self.put_policy(policy.id.name.clone(), Some(*policy)),
            Update::Deleted(collection, name) => self.delete(collection, name),
            Update::Listed(feed, names) => {
                let mut affected = self.set_feed(&feed, FeedState::Live);
                let known = if names.is_some() { self.names(&feed) } else { Vec::new() };
                for name in known.into_iter().filter(|name| names.as_ref().is_some_and(|names| !names.contains(name))) {
                    let deleted = self.delete(feed.collection, name);
                    affected.holders.extend(deleted.holders);
                    affected.abandoned.extend(deleted.abandoned);
                }
                affected
            }
            Update::Unavailable(feed) => self.set_feed(&feed, FeedState::Lost),
            Update::Syncing(feed) => self.set_feed(&feed, FeedState::Syncing),
        }
    }

    /// The update that would take back `update`, if that gives a Namespace, a StorageClass or a StatefulSet.
    pub fn undoing(&self, update: &Update) -> Option<Update> {
        let (collection, id, present) = match update {
            Update::Namespace(Namespace { parent: Parent { id, .. }, .. }) => {
                (Collection::Namespaces, id, self.namespace(&id.name).cloned().map(Update::Namespace))
            }
            Update::StorageClass(class) => {
                let id = &class.parent.id;
                (Collection::Classes, id, self.storage_class(&id.name).cloned().map(Box::new).map(Update::StorageClass))
            }
            Update::Workload(workload) => {
                let id = &workload.set.parent.id;
                let present = self.sets.get(&id.namespace).and_then(|sets| sets.get(&id.name));
                (Collection::StatefulSets, id, present.cloned().map(Box::new).map(Update::Workload))
            }
            _ => return None,
        };
        Some(present.unwrap_or_else(|| Update::Deleted(collection, (id.namespace.clone(), id.name.clone()))))
    }

    fn delete(&mut self, collection: Collection, name: Name) -> Affected {
        match collection {
            Collection::Claims => {
                self.take_claim_usage(&name.0, &name.1);
                self.put_claim(name, None, Vec::new())
            }
            Collection::Owners(kind) => self.put_owner(kind, name, None),
            Collection::Holders(kind) => {
                let id = HolderId { kind, name: name.1 };
                self.unsaved.remove(&id);
                self.take_release(&id);
                self.unlink_holder(&id)
            }
            Collection::Namespaces => self.put_namespace(name.1, None),
            Collection::Classes => self.put_class(name.1, None),
            Collection::StatefulSets => self.put_set(name, None),
            Collection::Policies => self.put_policy(name.1, None),
        }
    }

    fn names(&self, feed: &Feed) -> Vec<Name> {
        let global = |name: &Arc<str>| (Arc::default(), name.clone());
        let scoped = |id: &crate::problem::ObjectRef| {
            feed.covers(&id.namespace).then(|| (id.namespace.clone(), id.name.clone()))
        };
        match feed.collection {
            Collection::Claims => self.claims().filter_map(|claim| scoped(&claim.id)).collect(),
            Collection::Holders(kind) => self
                .holders()
                .map(|holder| &holder.id)
                .filter(|id| id.kind == kind)
                .map(|id| global(&id.name))
                .collect(),
            Collection::Namespaces => self.namespaces.keys().filter(|name| feed.covers(name)).map(global).collect(),
            Collection::Classes => self.classes.keys().map(global).collect(),
            Collection::StatefulSets => {
                self.sets.values().flat_map(ByName::values).filter_map(|each| scoped(&each.set.parent.id)).collect()
            }
            Collection::Owners(kind) => self.owners.names(kind, feed),
            Collection::Policies => self.policies.keys().map(global).collect(),
        }
    }

    fn set_feed(&mut self, feed: &Feed, state: FeedState) -> Affected {
        let before = self.feeds.insert(feed.clone(), state);
        if before == Some(state) || state == FeedState::Syncing {
            return Affected::default();
        }
        if !matches!(feed.collection, Collection::Claims | Collection::Holders(_)) {
            return self.behind(self.claims().filter(|claim| feed.covers(&claim.id.namespace)));
        }
        if state != FeedState::Lost && before != Some(FeedState::Lost) {
            return Affected::default();
        }
        // The claims themselves are in doubt, so the holders are found by what they point at.
        let is_covered = |holder: &&Holder| holder.link.namespace().is_some_and(|namespace| feed.covers(namespace));
        let mut holders: Vec<&Holder> = self.holders().filter(is_covered).collect();
        holders.sort_unstable_by_key(|holder| (holder.link.namespace(), &holder.id));
        Affected { holders: holders.into_iter().map(|holder| holder.id.clone()).collect(), ..Affected::default() }
    }

    /// A claim and its volume repeat each other's names, and a fleet repeats its namespaces'. One copy is kept of each.
    fn share_names(&mut self, update: &mut Update) {
        match update {
            Update::Claim(claim) | Update::DetailedClaim(claim, ..) => {
                if let Some(volume) = self.volume_of(claim) {
                    claim.bound_to = Some(volume.id.name.clone());
                    if let Link::Claim(reference) = &volume.link
                        && *reference == claim.id
                    {
                        claim.id = reference.clone();
                    }
                }
                self.share_namespace(&mut claim.id.namespace);
                self.recent_pairs.share(&mut claim.labels);
                self.recent_pairs.share(&mut claim.annotations);
            }
            Update::Holder(volume) | Update::ReleasedVolume(volume, _) => {
                if let Link::Claim(_) = volume.link
                    && let Some(Binding { claim, .. }) = self.binding(volume)
                    && let (id, Some(name)) = (claim.id.clone(), claim.bound_to.clone())
                {
                    (volume.link, volume.id.name) = (Link::Claim(id), name);
                }
                if let Link::Claim(reference) = &mut volume.link {
                    self.share_namespace(&mut reference.namespace);
                }
            }
            _ => {}
        }
    }

    fn share_namespace(&self, namespace: &mut Arc<str>) {
        if let Some(shared) = self.claims.shared_namespace(namespace) {
            *namespace = shared.clone();
        }
    }

    pub(super) fn put_claim(
        &mut self,
        (namespace, name): Name,
        claim: Option<Box<Claim>>,
        links: Vec<OwnerLink>,
    ) -> Affected {
        let has_new_owners = self.owners.link_claim(&(namespace.clone(), name.clone()), links);
        let known = self.claim(&namespace, &name);
        if known == claim.as_deref() {
            return self.behind(known.filter(|_| has_new_owners).into_iter());
        }
        let old = match claim {
            Some(claim) => self.claims.insert(claim),
            None => self.claims.remove(&namespace, &name),
        };
        let mut affected = self.behind(old.as_deref().into_iter().chain(self.claim(&namespace, &name)));
        affected.holders.dedup();
        affected
    }

    pub(super) fn put_holder(&mut self, mut holder: Box<Holder>) -> Affected {
        if let Some(ById(mut old)) = self.holders.take(&holder.id) {
            if is_older(&holder.record, &old.record) {
                holder.record = old.record.clone();
            }
            if (&old.target, &old.link) == (&holder.target, &holder.link) {
                let recorded = (old.record.text != holder.record.text).then(|| holder.id.clone());
                // The old one shares its names with the other tables.
                (old.record, old.bytes, old.released) = (holder.record, holder.bytes, holder.released);
                let mut affected = Affected { recorded, ..Affected::default() };
                if let (Some(Ok(known)), Some(Ok(latest))) = (&mut old.target, holder.target)
                    && !known.is_identical(&latest)
                {
                    *known = latest;
                    affected.holders.extend(self.with_snapshots(&old));
                }
                self.holders.insert(ById(old));
                return affected;
            }
            self.holders.insert(ById(old));
        }
        let mut affected = self.unlink_holder(&holder.id);
        let Some(target) = &holder.target else { return affected };
        if let Ok(resource) = target {
            link(&mut self.holders_of, resource, &holder.id);
        }
        if let Link::Snapshot { of, .. } = &holder.link {
            link(&mut self.snapshots_of, of, &holder.id);
        }
        affected.holders.extend(self.with_snapshots(&holder));
        self.holders.insert(ById(holder));
        affected
    }

    fn unlink_holder(&mut self, id: &HolderId) -> Affected {
        let Some(ById(old)) = self.holders.take(id) else { return Affected::default() };
        if let Link::Snapshot { of, .. } = &old.link {
            unlink(&mut self.snapshots_of, of, id);
        }
        let Some(Ok(resource)) = &old.target else { return Affected::default() };
        unlink(&mut self.holders_of, resource, id);
        Affected {
            holders: self.with_snapshots(&old).skip(1).collect(),
            abandoned: vec![resource.clone()],
            recorded: None,
        }
    }

    fn put_namespace(&mut self, name: Arc<str>, namespace: Option<Namespace>) -> Affected {
        match replace(&mut self.namespaces, name.clone(), namespace) {
            Some(_) => self.behind(self.claims.in_namespace(&name)),
            None => Affected::default(),
        }
    }

    fn put_class(&mut self, name: Arc<str>, class: Option<StorageClass>) -> Affected {
        match replace(&mut self.classes, name.clone(), class) {
            Some(_) => self.behind(self.claims().filter(|claim| *claim.storage_class == *name)),
            None => Affected::default(),
        }
    }

    fn put_set(&mut self, (namespace, name): Name, workload: Option<Workload>) -> Affected {
        let mut templates = workload.as_ref().map(|new| new.set.claim_templates.clone()).unwrap_or_default();
        let links = workload.as_ref().map(|new| new.links.clone()).unwrap_or_default();
        let Some(old) = replace_within(&mut self.sets, &namespace, name.clone(), workload) else {
            return Affected::default();
        };
        let old_links = old.as_ref().map_or(&[][..], |old| &old.links);
        self.owners.relink(&namespace, &Dependent::Set(name.clone()), old_links, &links);
        templates.extend(old.into_iter().flat_map(|old| old.set.claim_templates));
        templates.sort();
        templates.dedup();
        self.behind(self.claims_of_set(&namespace, &name, &templates).into_iter())
    }

    /// The claims whose names start as those that the set `name` makes from `templates`.
    pub(super) fn claims_of_set(&self, namespace: &str, name: &str, templates: &[String]) -> Vec<&Claim> {
        let stems = templates.iter().map(|template| format!("{template}-{name}-"));
        stems.flat_map(|stem| self.claims.starting_with(namespace, &stem)).collect()
    }

    fn put_policy(&mut self, name: Arc<str>, policy: Option<Policy>) -> Affected {
        let Some(old) = replace(&mut self.policies, name.clone(), policy) else { return Affected::default() };
        self.behind(self.claims().filter(|claim| {
            let labels = self.namespace(&claim.id.namespace).map(|namespace| &namespace.labels);
            old.iter().chain(self.policies.get(&name)).any(|policy| policy.applies_to(claim, labels) != Some(false))
        }))
    }

    pub(super) fn behind<'a>(&self, claims: impl Iterator<Item = &'a Claim>) -> Affected {
        Affected { holders: claims.flat_map(|claim| self.holders_behind(claim)).collect(), ..Affected::default() }
    }

    /// The claim's volume and that volume's snapshots.
    pub(super) fn holders_behind(&self, claim: &Claim) -> impl Iterator<Item = HolderId> + use<'_> {
        self.volume_of(claim).into_iter().flat_map(|volume| self.with_snapshots(volume))
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<&Holder> {
        self.holder(&HolderId { kind: HolderKind::PersistentVolume, name: claim.bound_to.clone()? })
    }

    fn with_snapshots(&self, holder: &Holder) -> impl Iterator<Item = HolderId> + use<'_> {
        let resource = holder.target.as_ref().and_then(|target| target.as_ref().ok());
        let snapshots = resource.and_then(|resource| self.snapshots_of.get(resource));
        std::iter::once(holder.id.clone()).chain(snapshots.into_iter().flat_map(HolderIds::as_slice).cloned())
    }
}

pub(super) fn name_of(claim: &Claim) -> Name {
    (claim.id.namespace.clone(), claim.id.name.clone())
}

/// Stores or deletes an object. Returns what was there before, or `None` if nothing changed.
fn replace<T: PartialEq>(objects: &mut ByName<T>, name: Arc<str>, new: Option<T>) -> Option<Option<T>> {
    if objects.get(&name) == new.as_ref() {
        return None;
    }
    let old = objects.remove(&name);
    objects.extend(new.map(|new| (name, new)));
    Some(old)
}

fn replace_within<T: PartialEq>(
    namespaces: &mut ByName<ByName<T>>,
    namespace: &Arc<str>,
    name: Arc<str>,
    new: Option<T>,
) -> Option<Option<T>> {
    let objects = namespaces.entry(namespace.clone()).or_default();
    let old = replace(objects, name, new);
    if objects.is_empty() {
        namespaces.remove(namespace);
    }
    old
}

fn link(links: &mut HashMap<ResourceId, HolderIds>, resource: &ResourceId, holder: &HolderId) {
    links
        .entry(resource.clone())
        .and_modify(|ids| ids.push(holder.clone()))
        .or_insert_with(|| HolderIds::One(holder.clone()));
}

fn unlink(links: &mut HashMap<ResourceId, HolderIds>, resource: &ResourceId, holder: &HolderId) {
    if links.get_mut(resource).is_some_and(|holders| !holders.remove(holder)) {
        links.remove(resource);
    }
}
