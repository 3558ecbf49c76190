//! Every claim, by namespace and name.

use std::ops::Bound;
use std::sync::Arc;

use super::ByName;
use crate::model::Claim;

#[derive(Default)]
pub(super) struct Claims {
    by_namespace: ByName<ByName<Box<Claim>>>,
}

impl Claims {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.by_namespace.get(namespace)?.get(name).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.by_namespace
            .values()
            .flat_map(ByName::values)
            .map(Box::as_ref)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Claim> {
        self.by_namespace
            .get(namespace)
            .into_iter()
            .flat_map(ByName::values)
            .map(Box::as_ref)
    }

    pub fn starting_with(&self, namespace: &str, stem: &str) -> Vec<&Claim> {
        let Some(claims) = self.by_namespace.get(namespace) else {
            return Vec::new();
        };
        let from_stem = claims.range::<str, _>((Bound::Included(stem), Bound::Unbounded));
        from_stem
            .map(|(_, claim)| claim.as_ref())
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
        claims.insert(claim.id.name.clone(), claim)
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Box<Claim>> {
        let claims = self.by_namespace.get_mut(namespace)?;
        let old = claims.remove(name)?;
        if claims.is_empty() {
            self.by_namespace.remove(namespace);
        }
        Some(old)
    }
}
