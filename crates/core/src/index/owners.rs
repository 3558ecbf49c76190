//! Who owns whom: from a claim up to its outermost owner, and from an owner down to its claims.
//!
//! A link counts only within its namespace, and only if the uid matches too, since a name may be used again.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::{Affected, Index, WatchId, WatchedKind};
use crate::model::{
    Claim, MAX_OWNERS, NamespacedName, ObjectRef, Owner, OwnerKind, OwnerLink, Settings,
    StatefulSet,
};
use crate::template::OwnerFields;

#[derive(Default)]
pub(super) struct Owners {
    objects: HashMap<OwnerKind, HashMap<NamespacedName, Owner>>,
    /// The `kind` of each resource's manifests, as the API server gives it.
    discovered: HashMap<OwnerKind, Box<str>>,

    /// By the name that they link to, whatever its kind.
    dependents: HashMap<NamespacedName, BTreeSet<Dependent>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependent {
    Claim(Arc<str>),
    Set(Arc<str>),
    Owner(OwnerKind, Arc<str>),
}

/// The owners of one claim.
#[derive(Debug)]
pub struct OwnerChain<'a> {
    /// Those that are known as they are now, the nearest first.
    pub owners: Vec<&'a Owner>,
    pub end: OwnerChainEnd<'a>,
    /// The nearest one that was last seen with the ignore annotation.
    pub ignored_by: Option<&'a ObjectRef>,
}

/// What lies beyond the last of an owner chain's owners.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerChainEnd<'a> {
    /// No owner of a kind that is followed.
    Top,
    /// An owner that is deleted, or has yet to be seen.
    Missing(&'a OwnerLink),
    /// An owner of a kind that cannot be watched at present.
    Unwatched(&'a OwnerLink),
    /// The way may lead through a StatefulSet, and those cannot be watched at present.
    UnwatchedSet,
    /// More than [`MAX_OWNERS`].
    TooLong,
    /// `--owner-kinds` is empty.
    NotFollowed,
}

impl<'a> OwnerChain<'a> {
    /// `None` if there is none, and also if it is not known.
    pub fn outermost(&self) -> Option<&'a Owner> {
        self.owners
            .last()
            .copied()
            .filter(|_| self.end == OwnerChainEnd::Top)
    }

    /// What templates read as `.Owner`: empty for a claim that has none, and `None` if that is not known.
    pub(crate) fn fields(&self) -> Option<OwnerFields<'a>> {
        let fields = |owner: &'a Owner| {
            let id = &owner.parent.id;
            OwnerFields {
                kind: id.kind.name(),
                name: &id.name,
                labels: Some(&owner.labels),
            }
        };
        (self.end == OwnerChainEnd::Top).then(|| self.outermost().map(fields).unwrap_or_default())
    }

    /// Each owner with its distance from the claim, but for the claim's StatefulSet, which is a source of its own.
    pub(crate) fn apart_from(
        &self,
        set: Option<&StatefulSet>,
    ) -> impl Iterator<Item = (usize, &'a Owner)> {
        let is_set = move |owner: &Owner| {
            owner.kind == OwnerKind::STATEFUL_SETS
                && set.is_some_and(|set| set.parent.id.name == owner.parent.id.name)
        };
        self.owners
            .iter()
            .copied()
            .enumerate()
            .filter(move |(_, owner)| !is_set(owner))
    }

    /// The first obstacle is the one that counts.
    fn stop_at(&mut self, end: OwnerChainEnd<'a>) {
        if self.end == OwnerChainEnd::Top {
            self.end = end;
        }
    }
}

impl Owners {
    /// The first of `links` that leads to one of `kinds`.
    fn first_followed<'a>(
        &self,
        links: &'a [OwnerLink],
        kinds: &[OwnerKind],
    ) -> Option<(OwnerKind, &'a OwnerLink)> {
        links.iter().find_map(|link| {
            let is_its_kind = |kind: &&OwnerKind| match self.discovered.get(kind) {
                Some(name) => kind.is_in_group_of(&link.api_version) && *name == link.kind,
                None => kind.resembles(&link.api_version, &link.kind),
            };
            Some((*kinds.iter().find(is_its_kind)?, link))
        })
    }

    pub fn get(&self, kind: OwnerKind, namespace: &Arc<str>, name: &Arc<str>) -> Option<&Owner> {
        self.objects
            .get(&kind)?
            .get(&(namespace.clone(), name.clone()))
    }

    pub fn names(&self, kind: OwnerKind, watch_id: &WatchId) -> Vec<NamespacedName> {
        let names = self.objects.get(&kind).into_iter().flat_map(HashMap::keys);
        let mut names: Vec<NamespacedName> = names
            .filter(|(namespace, _)| watch_id.covers(namespace))
            .cloned()
            .collect();
        names.sort_unstable();
        names
    }

    pub fn discover(&mut self, kind: OwnerKind, name: Box<str>) {
        self.discovered.insert(kind, name);
    }

    pub fn relink(
        &mut self,
        namespace: &Arc<str>,
        dependent: &Dependent,
        old: &[OwnerLink],
        new: &[OwnerLink],
    ) {
        for link in old {
            let owner = (namespace.clone(), link.name.clone());
            let Some(dependents) = self.dependents.get_mut(&owner) else {
                continue;
            };
            dependents.remove(dependent);
            if dependents.is_empty() {
                self.dependents.remove(&owner);
            }
        }
        for link in new {
            self.dependents
                .entry((namespace.clone(), link.name.clone()))
                .or_default()
                .insert(dependent.clone());
        }
    }
}

impl Index {
    /// Starts from the claim's own links, or else from those of its StatefulSet, whose claims seldom have any.
    pub fn owner_chain<'a>(&'a self, claim: &'a Claim, settings: &Settings) -> OwnerChain<'a> {
        let mut owner_chain = OwnerChain {
            owners: Vec::new(),
            end: OwnerChainEnd::Top,
            ignored_by: None,
        };
        let (kinds, namespace) = (&settings.owner_kinds, &claim.id.namespace);
        if kinds.is_empty() {
            owner_chain.stop_at(OwnerChainEnd::NotFollowed);
            return owner_chain;
        }
        let mut next = self.owners.first_followed(&claim.owner_refs, kinds);
        if next.is_none() {
            if self.is_stale(WatchedKind::StatefulSets, namespace)
                && super::without_ordinal(&claim.id.name).is_some()
            {
                owner_chain.stop_at(OwnerChainEnd::UnwatchedSet);
            }
            next = self
                .stateful_set(claim)
                .and_then(|set| self.owners.first_followed(&set.links, kinds));
        }

        let mut visited: Vec<&ObjectRef> = Vec::new();
        while let Some((kind, link)) = next {
            if self.is_stale(WatchedKind::Owners(kind), namespace) {
                owner_chain.stop_at(OwnerChainEnd::Unwatched(link));
            }
            let Some(owner) = self
                .owners
                .get(kind, namespace, &link.name)
                .filter(|owner| owner.parent.id.uid == link.uid)
            else {
                owner_chain.stop_at(OwnerChainEnd::Missing(link));
                break;
            };
            if visited.contains(&&owner.parent.id) {
                break;
            }
            if visited.len() == MAX_OWNERS {
                owner_chain.stop_at(OwnerChainEnd::TooLong);
                break;
            }
            visited.push(&owner.parent.id);
            if owner_chain.end == OwnerChainEnd::Top {
                owner_chain.owners.push(owner);
            }
            if owner.parent.ignore {
                owner_chain.ignored_by.get_or_insert(&owner.parent.id);
            }
            next = self.owners.first_followed(&owner.links, kinds);
        }
        owner_chain
    }

    pub(super) fn put_owner(
        &mut self,
        kind: OwnerKind,
        name: NamespacedName,
        owner: Option<Owner>,
    ) -> Affected {
        let objects = self.owners.objects.entry(kind).or_default();
        if objects.get(&name) == owner.as_ref() {
            return Affected::default();
        }
        let new_links = owner
            .as_ref()
            .map(|owner| owner.links.clone())
            .unwrap_or_default();
        let old = match owner {
            Some(owner) => objects.insert(name.clone(), owner),
            None => objects.remove(&name),
        };
        let old_links = old.map(|old| old.links).unwrap_or_default();
        self.owners.relink(
            &name.0,
            &Dependent::Owner(kind, name.1.clone()),
            &old_links,
            &new_links,
        );
        self.affected_by(self.claims_under(&name).into_values())
    }

    /// The claims, by name, whose links may lead to an owner of this name. It looks no further down than an owner chain
    /// looks up, or listing a long chain of owners would take time by the square of its length.
    fn claims_under(&self, (namespace, name): &NamespacedName) -> BTreeMap<&str, &Claim> {
        let mut claims = BTreeMap::new();
        let mut visited = BTreeSet::from([name]);
        let mut owners = VecDeque::from([(name, 0)]);
        while let Some((owner, depth)) = owners.pop_front() {
            for dependent in self
                .owners
                .dependents
                .get(&(namespace.clone(), owner.clone()))
                .into_iter()
                .flatten()
            {
                match dependent {
                    Dependent::Claim(name) => {
                        claims.extend(
                            self.claim(namespace, name)
                                .map(|claim| (&*claim.id.name, claim)),
                        );
                    }
                    Dependent::Set(name) => {
                        let Some(set) = self.sets.get(namespace).and_then(|sets| sets.get(name))
                        else {
                            continue;
                        };
                        let named = self.claims_of_set(namespace, name, &set.claim_templates);
                        claims.extend(named.into_iter().map(|claim| (&*claim.id.name, claim)));
                    }
                    Dependent::Owner(_, name) => {
                        if depth < MAX_OWNERS && visited.insert(name) {
                            owners.push_back((name, depth + 1));
                        }
                    }
                }
            }
        }
        claims
    }
}
