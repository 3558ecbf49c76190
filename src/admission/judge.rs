//! What to say of one object: its mistakes, and whether it newly breaks a policy that denies.

use pvc_tagger_core::index::{Index, WatchedKind};
use pvc_tagger_core::model;
use pvc_tagger_core::model::{ObjectKind, Settings};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::reconcile::RecordMode;

use super::findings::ReviewFindings;
use super::mirror::Mirror;
use super::review::{
    Author, MAX_NAME_BYTES, ReviewRequest, ReviewResult, ReviewedEdit, WhyUnchecked,
};
use crate::cluster::decode::{self, ManifestKind, Recognition};
use crate::cluster::policy::UncheckedSpec;
use crate::cluster::watch::Scope;
use crate::cluster::wire;
use crate::cluster::wire::{Metadata, Object, Spec};

/// A StatefulSet's further claim templates are not looked at, since each may cost some milliseconds.
const MAX_CLAIM_TEMPLATES: usize = 8;

pub struct Reviewer {
    planner: Planner,
    scope: Scope,
    record_mode: RecordMode,
    mirror: Mirror,
}

impl Reviewer {
    pub fn new(settings: Settings, scope: Scope, record_mode: RecordMode, mirror: Mirror) -> Self {
        Self {
            planner: Planner::new(settings),
            scope,
            record_mode,
            mirror,
        }
    }

    pub fn catch_up(&mut self) {
        self.mirror.catch_up();
    }

    pub fn judge(&mut self, request: &ReviewRequest<'_>) -> ReviewResult {
        let is_watched = self.scope.includes(&request.namespace);
        let Ok(Recognition::Known(kind)) =
            decode::recognise(&request.kind.api_version(), &request.kind.kind)
        else {
            return ReviewResult::Allowed;
        };
        match kind {
            ManifestKind::Claim if is_watched => self.consider(request, Self::claim),
            ManifestKind::StatefulSet if is_watched => self.consider(request, Self::stateful_set),
            ManifestKind::Namespace if self.reads(WatchedKind::Namespaces) => {
                self.consider(request, Self::namespace)
            }
            ManifestKind::Class if self.reads(WatchedKind::Classes) => {
                self.consider(request, Self::storage_class)
            }
            ManifestKind::Policy if self.reads(WatchedKind::Policies) => {
                self.consider(request, Self::policy)
            }
            _ => ReviewResult::Allowed,
        }
    }

    fn reads(&self, source: WatchedKind) -> bool {
        self.scope.optional.contains(&source)
    }

    /// A policy that is no longer followed may have been relaxed or deleted since.
    fn may_refuse(&self, author: Author, object: &Metadata) -> bool {
        author == Author::Person
            && self.record_mode != RecordMode::DryRun
            && self
                .mirror
                .index()
                .is_complete(WatchedKind::Policies, &object.namespace)
    }

    fn consider<S: Spec>(
        &mut self,
        request: &ReviewRequest<'_>,
        judge: fn(&mut Self, ReviewedEdit<S>) -> ReviewResult,
    ) -> ReviewResult {
        match request.edit() {
            Ok(None) => ReviewResult::Allowed,
            Ok(Some(_)) if !self.mirror.is_synced() => {
                ReviewResult::Unchecked(WhyUnchecked::Syncing)
            }
            Ok(Some(edit)) => judge(self, edit),
            Err(error) => ReviewResult::Unchecked(WhyUnchecked::Unreadable(error.to_string())),
        }
    }

    fn claim(
        &mut self,
        ReviewedEdit { new, old, author }: ReviewedEdit<wire::Claim>,
    ) -> ReviewResult {
        let (planner, settings) = (&self.planner, self.planner.settings());
        let inputs = |claim: &Object<wire::Claim>| {
            let Metadata {
                labels,
                annotations,
                ..
            } = &claim.metadata;
            (
                labels.clone(),
                annotations.filter(|key, _| key != settings.annotations.applied),
            )
        };
        if old.as_ref().is_some_and(|old| inputs(old) == inputs(&new)) {
            return ReviewResult::Allowed;
        }
        let may_refuse = self.may_refuse(author, &new.metadata);
        let (index, mut findings) = (self.mirror.index(), ReviewFindings::default());
        if let Some(old) = old {
            let mut earlier = ReviewFindings::default();
            earlier.add_claim(planner, index, old);
            findings.add_claim(planner, index, new);
            findings.keep_only_new(&earlier);
        } else {
            findings.add_new_claim(planner, index, new);
        }
        findings.verdict(may_refuse)
    }

    fn stateful_set(
        &mut self,
        ReviewedEdit { new, old, author }: ReviewedEdit<wire::StatefulSet>,
    ) -> ReviewResult {
        let may_refuse = self.may_refuse(author, &new.metadata);
        let ordinals = new.spec.ordinals.clone();
        let mut findings = self.findings_of_set(new);
        if let Some(mut old) = old {
            // Violations are compared by the names of their claims.
            old.spec.ordinals = ordinals;
            findings.keep_only_new(&self.findings_of_set(old));
        }
        findings.verdict(may_refuse)
    }

    fn findings_of_set(&mut self, set: Object<wire::StatefulSet>) -> ReviewFindings {
        let is_source = self.reads(WatchedKind::StatefulSets);
        let planner = &self.planner;
        let look = |index: &Index| {
            let mut findings = ReviewFindings::default();
            if is_source {
                findings.add_mistakes(planner, ObjectKind::StatefulSet, &set.metadata);
            }
            let templates = set
                .spec
                .volume_claim_templates
                .iter()
                .take(MAX_CLAIM_TEMPLATES);
            for template in
                templates.filter(|template| template.metadata.name.len() <= MAX_NAME_BYTES)
            {
                findings.add_new_claim(
                    planner,
                    index,
                    set.claim_from(template.clone(), set.spec.ordinals.start),
                );
            }
            findings
        };
        if is_source {
            self.mirror
                .supposing(set.clone().decode(planner.settings()), look)
        } else {
            look(self.mirror.index())
        }
    }

    fn namespace(
        &mut self,
        ReviewedEdit { new, .. }: ReviewedEdit<wire::Namespace>,
    ) -> ReviewResult {
        if !self.scope.includes(&new.metadata.name) {
            return ReviewResult::Allowed;
        }
        self.parent(ObjectKind::Namespace, new)
    }

    fn storage_class(
        &mut self,
        ReviewedEdit { new, .. }: ReviewedEdit<wire::StorageClass>,
    ) -> ReviewResult {
        self.parent(ObjectKind::StorageClass, new)
    }

    fn parent<S: Spec>(&mut self, kind: ObjectKind, parent: Object<S>) -> ReviewResult {
        let (planner, metadata) = (&self.planner, parent.metadata.clone());
        let mut findings = ReviewFindings::default();
        findings.add_mistakes(planner, kind.clone(), &metadata);
        let object = parent.decode(planner.settings());
        self.mirror.supposing(object, |index| {
            findings.add_inheritance(planner, index, kind, &metadata)
        });
        findings.verdict(false)
    }

    fn policy(&mut self, ReviewedEdit { new, .. }: ReviewedEdit<UncheckedSpec>) -> ReviewResult {
        let model::Object::Policy(policy) = new.decode(self.planner.settings()) else {
            return ReviewResult::Allowed;
        };
        ReviewResult::warning_of(
            policy
                .faults
                .iter()
                .map(|fault| format!("{} will not be Ready: {fault}.", policy.id))
                .collect(),
        )
    }
}
