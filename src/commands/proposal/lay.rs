//! Lays an [`Overlay`] over a snapshot of the cluster, and adds what Kubernetes' own controllers would do about it.

use std::collections::BTreeSet;
use std::sync::Arc;

use pvc_tagger_core::index::{Collection, Index, Update};
use pvc_tagger_core::model::{Claim, NAMESPACE_NAME_LABEL, ObjectRef, Pairs, Settings};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview::{Preview, preview};

use super::kind::{Kind, Target};
use super::notes::Note;
use super::overlay::{Overlay, ProposedSet};
use crate::cluster::whole::Name;
use crate::cluster::wire;
use crate::cluster::wire::{Metadata, Object};

/// What came of it.
#[derive(Default)]
pub struct Laid {
    /// The proposed claims, and those that proposed StatefulSets would create.
    claims: BTreeSet<Name>,
    pub notes: Vec<String>,
}

impl Laid {
    pub fn claims<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = &'a Claim> {
        self.claims.iter().filter_map(|(namespace, name)| index.claim(namespace, name))
    }
}

impl Overlay {
    /// What a claim that has no volume would get, on the one that it asks for.
    pub fn preview(&self, planner: &Planner, index: &Index, claim: &Claim) -> Preview {
        preview(planner, index, claim, claim.volume_name.as_ref().and_then(|name| self.volumes.get(name)))
    }

    pub fn lay_over(&self, index: &mut Index, settings: &Settings) -> Laid {
        let (mut claims, mut notes) = (self.claims.clone(), self.notes.clone());
        for update in &self.updates {
            index.apply(update.clone());
        }
        for set in &self.sets {
            for claim in next_claims(set, index) {
                claims.insert((claim.metadata.namespace.clone(), claim.metadata.name.clone()));
                index.upsert(claim.decode(settings));
            }
        }
        for (name, _) in &claims {
            if index.namespace(name).is_none() && index.is_complete(Collection::Namespaces, name) {
                index.upsert(bare_namespace(name).decode(settings));
                let target = Target { kind: Kind::Namespace, namespace: Arc::default(), name: name.clone() };
                notes.add(Note::NoNamespace, target);
            }
        }
        for target in &self.deletions {
            delete(index, target);
        }
        Laid { claims, notes: notes.sentences() }
    }

    pub fn deletes_namespace(&self, name: &str) -> bool {
        self.deletions.iter().any(|target| target.kind == Kind::Namespace && *target.name == *name)
    }
}

/// The claims of the first pod that lacks any. Those of later pods would differ only in their number.
fn next_claims(ProposedSet { set, replicas }: &ProposedSet, index: &Index) -> Vec<Object<wire::Claim>> {
    let templates = &set.spec.volume_claim_templates;
    if templates.is_empty() {
        return Vec::new();
    }
    let start = set.spec.ordinals.start;
    for ordinal in start..start.saturating_add(*replicas) {
        let mut claims: Vec<_> = templates.iter().map(|template| set.claim_from(template.clone(), ordinal)).collect();
        claims.retain(|claim| index.claim(&claim.metadata.namespace, &claim.metadata.name).is_none());
        if !claims.is_empty() {
            return claims;
        }
    }
    Vec::new()
}

fn bare_namespace(name: &Arc<str>) -> Object<wire::Namespace> {
    let labels = Pairs::from([(NAMESPACE_NAME_LABEL, &**name)]);
    Object { metadata: Metadata { name: name.clone(), labels, ..Metadata::default() }, ..Object::default() }
}

/// A Namespace takes its claims with it.
fn delete(index: &mut Index, target: &Target) {
    if target.kind == Kind::Namespace {
        let ids = index.claims().map(|claim| &claim.id);
        let within: Vec<ObjectRef> = ids.filter(|id| id.namespace == target.name).cloned().collect();
        for id in within {
            index.apply(Update::Delete(Collection::Claims, (id.namespace, id.name)));
        }
    }
    index.apply(Update::Delete(target.kind.collection(), target.key()));
}
