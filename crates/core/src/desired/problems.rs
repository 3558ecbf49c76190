//! The problems of a claim that can only be told once all its sources have been read.

use super::{Desired, Level, WrittenTag, rejections};
use crate::index::{Index, WatchedKind};
use crate::model::{CopyList, NearMiss, ObjectRef, Problem, Reason, Service, Settings, quoted};
use crate::renames::{KeyRules, Overruled};

impl Desired<'_> {
    pub(super) fn report_near_misses(&mut self, index: &Index, settings: &Settings) {
        let claim = self.claim;
        let mut report = |object: &ObjectRef, misses: &[NearMiss]| {
            for miss in misses {
                let message = format!("{object} has {miss}.");
                self.problems.push(
                    Problem::new(Reason::MisspeltAnnotation, object, message).about(&miss.written),
                );
            }
        };
        let mut own = NearMiss::find(&settings.annotations, &claim.annotations, &claim.labels);
        // An annotation that is copied by name does have an effect.
        if let CopyList::Keys(copied) = &settings.copy_annotations {
            own.retain(|miss| !copied.contains(&miss.written));
        }
        report(&claim.id, &own);
        let is_fresh = |watched_kind| !index.is_stale(watched_kind, &claim.id.namespace);
        if let Some(set) = index
            .stateful_set(claim)
            .filter(|_| is_fresh(WatchedKind::StatefulSets))
        {
            report(&set.parent.id, &set.parent.near_misses);
        }
        for (_, owner) in index
            .owner_chain(claim, settings)
            .apart_from(index.stateful_set(claim))
        {
            report(&owner.parent.id, &owner.parent.near_misses);
        }
        if let Some(namespace) = index.namespace_of(claim) {
            report(&namespace.parent.id, &namespace.parent.near_misses);
        }
        if let Some(class) = index
            .class(claim.class.name())
            .filter(|_| is_fresh(WatchedKind::Classes))
        {
            report(&class.parent.id, &class.parent.near_misses);
        }
    }

    pub(super) fn report_refused_key_rules(&mut self, key_rules: &KeyRules<'_>) {
        for Overruled {
            key,
            remover,
            enforcer,
        } in &key_rules.overruled
        {
            let message = format!(
                "Tag {} is not removed as {remover} asks: {enforcer} enforces it.",
                quoted(key)
            );
            self.problems
                .push(Problem::new(Reason::TagConflict, remover, message).about(key));
        }
        for (key, policy) in &key_rules.circular {
            let message = format!(
                "Tag {} is not renamed as {policy} asks: with other policies' renames, it goes round in a cycle.",
                quoted(key)
            );
            self.problems
                .push(Problem::new(Reason::TagConflict, policy, message).about(key));
        }
    }

    pub(super) fn report_rejections(&mut self, service: Service) {
        let mut problems = Vec::new();
        for rejection in rejections(self, service) {
            let (key, origin) = (&rejection.tag.key, rejection.tag.written.origin);
            let message = format!(
                "Tag {} from {origin} is not applied: {}.",
                quoted(key),
                rejection.why()
            );
            // What a template comes to depends on the claim, wherever it is written.
            let is_template = rejection.tag.written.template.contains("{{");
            let object = if is_template {
                &self.claim.id
            } else {
                origin.object
            };
            let value = rejection.tag.quote(rejection.value);
            problems.push(
                Problem::new(Reason::ValueNotAllowed, object, message)
                    .about(key)
                    .quoting(value),
            );
        }
        self.problems.extend(problems);
    }

    pub(super) fn report_overrides(&mut self) {
        for tag in self
            .tags
            .values()
            .filter(|tag| tag.written.origin.level == Level::Enforced)
        {
            let differs = |lost: &&WrittenTag| {
                lost.template != tag.written.template && Some(&lost.template) != tag.value.as_ref()
            };
            if let Some(lost) = tag
                .overrode
                .iter()
                .filter(differs)
                .find(|lost| lost.origin.level.source().is_tenant())
            {
                let (key, policy) = (quoted(&lost.key), tag.written.origin.object);
                let value = tag.value.as_deref().unwrap_or(&tag.written.template);
                let message = format!(
                    "Tag {key} from {} is overridden: {policy} enforces its value, which is {}.",
                    lost.origin,
                    quoted(value)
                );
                let problem = Problem::new(Reason::TagOverridden, &self.claim.id, message);
                self.problems
                    .push(problem.about(&lost.key).quoting(tag.quote(value)));
            }
        }
    }
}
