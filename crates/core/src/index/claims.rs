//! Every claim, by namespace and name, laid out to take little room.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use super::ByName;
use crate::model::Claim;

#[derive(Default)]
pub(super) struct Claims {
    by_namespace: ByName<BTreeSet<Named>>,
}

impl Claims {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.by_namespace
            .get(namespace)?
            .get(name)
            .map(Named::claim)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.by_namespace.values().flatten().map(Named::claim)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Claim> {
        self.by_namespace
            .get(namespace)
            .into_iter()
            .flatten()
            .map(Named::claim)
    }

    pub fn starting_with(&self, namespace: &str, stem: &str) -> Vec<&Claim> {
        let Some(claims) = self.by_namespace.get(namespace) else {
            return Vec::new();
        };
        let from_stem = claims.range::<str, _>((Bound::Included(stem), Bound::Unbounded));
        from_stem
            .map(Named::claim)
            .take_while(|claim| claim.id.name.starts_with(stem))
            .collect()
    }

    /// The copy of the namespace's name that its claims share.
    pub fn shared_namespace(&self, namespace: &str) -> Option<&Arc<str>> {
        self.by_namespace
            .get_key_value(namespace)
            .map(|(shared, _)| shared)
    }

    /// Returns the claim that had its name before.
    pub fn insert(&mut self, claim: Box<Claim>) -> Option<Box<Claim>> {
        let claims = self
            .by_namespace
            .entry(claim.id.namespace.clone())
            .or_default();
        claims.replace(Named(claim)).map(|old| old.0)
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Box<Claim>> {
        let claims = self.by_namespace.get_mut(namespace)?;
        let old = claims.take(name)?;
        if claims.is_empty() {
            self.by_namespace.remove(namespace);
        }
        Some(old.0)
    }
}

/// A claim in a set, found by the name that it contains instead of by a second copy of it.
struct Named(Box<Claim>);

impl Named {
    fn claim(&self) -> &Claim {
        &self.0
    }

    fn name(&self) -> &str {
        &self.0.id.name
    }
}

impl Borrow<str> for Named {
    fn borrow(&self) -> &str {
        self.name()
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Named {}

impl PartialOrd for Named {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Named {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}
