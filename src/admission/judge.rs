//! What to say of one object: its mistakes, and whether it newly breaks a policy that denies.

use pvc_tagger_core::index::{Collection, Index};
use pvc_tagger_core::model;
use pvc_tagger_core::model::{ObjectKind, Settings};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::reconcile::Keeping;

use super::findings::Findings;
use super::mirror::Mirror;
use super::review::{Author, Edit, MAX_NAME_BYTES, Obstacle, Request, Verdict};
use crate::cluster::decode::{self, ManifestKind, Recognition};
use crate::cluster::policy::UncheckedSpec;
use crate::cluster::watch::Scope;
use crate::cluster::wire;
use crate::cluster::wire::{Metadata, Object, Spec};

/// A StatefulSet's further claim templates are not looked at, since each may cost some milliseconds.
const MAX_CLAIM_TEMPLATES: usize = 8;

pub struct Judge {
    planner: Planner,
    scope: Scope,
    keeping: Keeping,
    mirror: Mirror,
}

impl Judge {
    pub fn new(settings: Settings, scope: Scope, keeping: Keeping, mirror: Mirror) -> Self {
        Self { planner: Planner::new(settings), scope, keeping, mirror }
    }

    pub fn catch_up(&mut self) {
        self.mirror.catch_up();
    }

    pub fn judge(&mut self, request: &Request<'_>) -> Verdict {
        let is_watched = self.scope.includes(&request.namespace);
        let Ok(Recognition::Known(kind)) = decode::recognise(&request.kind.api_version(), &request.kind.kind) else {
            return Verdict::Allowed;
        };
        match kind {
            ManifestKind::Claim if is_watched => self.consider(request, Self::claim),
            ManifestKind::StatefulSet if is_watched => self.consider(request, Self::stateful_set),
            ManifestKind::Namespace if self.reads(Collection::Namespaces) => self.consider(request, Self::namespace),
            ManifestKind::Class if self.reads(Collection::Classes) => self.consider(request, Self::storage_class),
            ManifestKind::Policy if self.reads(Collection::Policies) => self.consider(request, Self::policy),
            _ => Verdict::Allowed,
        }
    }

    fn reads(&self, source: Collection) -> bool {
        self.scope.optional.contains(&source)
    }

    /// A policy that is no longer followed may have been relaxed or deleted since.
    fn may_refuse(&self, author: Author, object: &Metadata) -> bool {
        author == Author::Person
            && self.keeping != Keeping::DryRun
            && self.mirror.index().is_complete(Collection::Policies, &object.namespace)
    }

    fn consider<S: Spec>(&mut self, request: &Request<'_>, judge: fn(&mut Self, Edit<S>) -> Verdict) -> Verdict {
        match request.edit() {
            Ok(None) => Verdict::Allowed,
            Ok(Some(_)) if !self.mirror.is_synced() => Verdict::Unchecked(Obstacle::Syncing),
            Ok(Some(edit)) => judge(self, edit),
            Err(error) => Verdict::Unchecked(Obstacle::Unreadable(error.to_string())),
        }
    }

    fn claim(&mut self, Edit { new, old, author }: Edit<wire::Claim>) -> Verdict {
        let (planner, settings) = (&self.planner, self.planner.settings());
        let inputs = |claim: &Object<wire::Claim>| {
            let Metadata { labels, annotations, .. } = &claim.metadata;
            (labels.clone(), annotations.filter(|key, _| key != settings.annotations.applied))
        };
        if old.as_ref().is_some_and(|old| inputs(old) == inputs(&new)) {
            return Verdict::Allowed;
        }
        let may_refuse = self.may_refuse(author, &new.metadata);
        let (index, mut findings) = (self.mirror.index(), Findings::default());
        if let Some(old) = old {
            let mut earlier = Findings::default();
            earlier.add_claim(planner, index, old);
            findings.add_claim(planner, index, new);
            findings.excuse(&earlier);
        } else {
            findings.add_new_claim(planner, index, new);
        }
        findings.verdict(may_refuse)
    }

    fn stateful_set(&mut self, Edit { new, old, author }: Edit<wire::StatefulSet>) -> Verdict {
        let may_refuse = self.may_refuse(author, &new.metadata);
        let ordinals = new.spec.ordinals.clone();
        let mut findings = self.findings_of_set(new);
        if let Some(mut old) = old {
            // Breaches are compared by the names of their claims.
            old.spec.ordinals = ordinals;
            findings.excuse(&self.findings_of_set(old));
        }
        findings.verdict(may_refuse)
    }

    fn findings_of_set(&mut self, set: Object<wire::StatefulSet>) -> Findings {
        let is_source = self.reads(Collection::StatefulSets);
        let planner = &self.planner;
        let look = |index: &Index| {
            let mut findings = Findings::default();
            if is_source {
                findings.add_mistakes(planner, ObjectKind::StatefulSet, &set.metadata);
            }
            let templates = set.spec.volume_claim_templates.iter().take(MAX_CLAIM_TEMPLATES);
            for template in templates.filter(|template| template.metadata.name.len() <= MAX_NAME_BYTES) {
                findings.add_new_claim(planner, index, set.claim_from(template.clone(), set.spec.ordinals.start));
            }
            findings
        };
        if is_source {
            self.mirror.supposing(set.clone().decode(planner.settings()), look)
        } else {
            look(self.mirror.index())
        }
    }

    fn namespace(&mut self, Edit { new, .. }: Edit<wire::Namespace>) -> Verdict {
        if !self.scope.includes(&new.metadata.name) {
            return Verdict::Allowed;
        }
        self.parent(ObjectKind::Namespace, new)
    }

    fn storage_class(&mut self, Edit { new, .. }: Edit<wire::StorageClass>) -> Verdict {
        self.parent(ObjectKind::StorageClass, new)
    }

    fn parent<S: Spec>(&mut self, kind: ObjectKind, parent: Object<S>) -> Verdict {
        let (planner, metadata) = (&self.planner, parent.metadata.clone());
        let mut findings = Findings::default();
        findings.add_mistakes(planner, kind.clone(), &metadata);
        let object = parent.decode(planner.settings());
        self.mirror.supposing(object, |index| findings.add_inheritance(planner, index, kind, &metadata));
        findings.verdict(false)
    }

    fn policy(&mut self, Edit { new, .. }: Edit<UncheckedSpec>) -> Verdict {
        let model::Object::Policy(policy) = new.decode(self.planner.settings()) else { return Verdict::Allowed };
        Verdict::warning_of(
            policy.faults.iter().map(|fault| format!("{} will not be Ready: {fault}.", policy.id)).collect(),
        )
    }
}
