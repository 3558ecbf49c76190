//! Lays an [`Overlay`] over a snapshot of the cluster, and adds what Kubernetes' own controllers would do about it.

use std::collections::BTreeSet;
use std::sync::Arc;

use pvc_tagger_core::index::{Index, Update, WatchedKind};
use pvc_tagger_core::model::{Claim, NamespacedName, ObjectRef, Reason, StringMap};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview::{Mistake, Preview, mistakes, preview, rule_mistakes};

use super::kind::ObjectName;
use super::notes::Note;
use super::object::EmbeddedTags;
use super::overlay::{Overlay, ProposedSet};
use crate::cluster::decode::{ManifestKind, bare_namespace};
use crate::cluster::wire;
use crate::cluster::wire::Object;
use crate::commands::manifests::embedded;
use crate::output::ReportedProblem;
use crate::output::plan::ManifestProblem;

/// What came of it.
#[derive(Default)]
pub struct AppliedOverlay {
    /// The proposed claims, and those that proposed StatefulSets would create.
    claims: BTreeSet<NamespacedName>,
    pub notes: Vec<String>,
    /// Whether a note says that some change may not have been previewed.
    pub is_partial: bool,
    pub problems: Vec<ManifestProblem>,
}

impl AppliedOverlay {
    pub fn claims<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = &'a Claim> {
        self.claims
            .iter()
            .filter_map(|(namespace, name)| index.claim(namespace, name))
    }
}

impl Overlay {
    /// What a claim that has no volume would get, on the one that it asks for.
    pub fn preview(&self, planner: &Planner, index: &Index, claim: &Claim) -> Preview {
        preview(
            planner,
            index,
            claim,
            claim
                .volume_name
                .as_ref()
                .and_then(|name| self.volumes.get(name)),
        )
    }

    pub fn lay_over(&self, index: &mut Index, planner: &Planner) -> AppliedOverlay {
        let settings = planner.settings();
        let (mut claims, mut notes) = (self.claims.clone(), self.notes.clone());
        for update in &self.updates {
            index.apply(update.clone());
        }
        for set in &self.sets {
            for claim in next_claims(set, index) {
                claims.insert((
                    claim.metadata.namespace.clone(),
                    claim.metadata.name.clone(),
                ));
                index.upsert(claim.decode(settings));
            }
        }
        for (name, _) in &claims {
            if index.namespace(name).is_none() && index.is_complete(WatchedKind::Namespaces, name) {
                index.upsert(bare_namespace(name).decode(settings));
                let target = ObjectName {
                    kind: ManifestKind::Namespace,
                    namespace: Arc::default(),
                    name: name.clone(),
                };
                notes.add(Note::NoNamespace, target);
            }
        }
        for target in &self.deletions {
            delete(index, target);
        }
        for policy in index
            .policies()
            .filter(|policy| self.changed_policies.contains(&policy.id.name))
        {
            let labels =
                |claim: &Claim| index.namespace_of(claim).map(|namespace| &namespace.labels);
            if !policy.selects_all()
                && index
                    .claims()
                    .all(|claim| policy.applies_to(claim, labels(claim)) == Some(false))
            {
                notes.add(Note::SelectsNothing, &policy.id);
            }
        }
        let embedded = self
            .embedded
            .iter()
            .flat_map(|tags| tags.problems(planner, index));
        AppliedOverlay {
            claims,
            notes: notes.sentences(),
            is_partial: notes.tell_of_unjudged(),
            problems: self.problems.iter().cloned().chain(embedded).collect(),
        }
    }

    pub fn deletes_namespace(&self, name: &str) -> bool {
        self.deletions
            .iter()
            .any(|target| target.kind == ManifestKind::Namespace && *target.name == *name)
    }
}

impl EmbeddedTags {
    fn problems(&self, planner: &Planner, index: &Index) -> Vec<ManifestProblem> {
        let Self {
            subject,
            annotations,
            not_text,
            place,
        } = self;
        let mut found = mistakes(planner, None, subject, annotations, &StringMap::default());
        found.extend(rule_mistakes(planner, index, subject, annotations));
        found.extend(not_text.iter().map(|key| Mistake {
            reason: Reason::UnreadableTags,
            key: None,
            message: embedded::not_text(key, subject),
        }));
        let placed = |Mistake {
                          reason,
                          key,
                          message,
                      }| {
            place.of(ReportedProblem {
                key,
                ..ReportedProblem::new(reason, message)
            })
        };
        found.into_iter().map(placed).collect()
    }
}

/// The claims of the first pod that lacks any. Those of later pods would differ only in their number.
fn next_claims(
    ProposedSet { set, replicas }: &ProposedSet,
    index: &Index,
) -> Vec<Object<wire::Claim>> {
    let templates = &set.spec.volume_claim_templates;
    if templates.is_empty() {
        return Vec::new();
    }
    let start = set.spec.ordinals.start;
    for ordinal in start..start.saturating_add(*replicas) {
        let mut claims: Vec<_> = templates
            .iter()
            .map(|template| set.claim_from(template.clone(), ordinal))
            .collect();
        claims.retain(|claim| {
            index
                .claim(&claim.metadata.namespace, &claim.metadata.name)
                .is_none()
        });
        if !claims.is_empty() {
            return claims;
        }
    }
    Vec::new()
}

/// A Namespace takes its claims with it.
fn delete(index: &mut Index, target: &ObjectName) {
    if target.kind == ManifestKind::Namespace {
        let ids = index.claims().map(|claim| &claim.id);
        let within: Vec<ObjectRef> = ids
            .filter(|id| id.namespace == target.name)
            .cloned()
            .collect();
        for id in within {
            index.apply(Update::Delete(WatchedKind::Claims, (id.namespace, id.name)));
        }
    }
    index.apply(Update::Delete(target.kind.watched_kind(), target.key()));
}
