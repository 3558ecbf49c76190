//! What the preview says of the object under review, gathered into one answer.

use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{
    Admission, Claim, ClaimClass, ObjectKind, ObjectRef, Problem, QuotedValue, Reason, Settings,
    TagSource, quoted,
};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview;
use pvc_tagger_core::preview::{PolicyViolation, ViolationKind};

use super::review::ReviewResult;
use crate::cluster::wire;
use crate::cluster::wire::{Metadata, Object};

#[derive(Default)]
pub struct ReviewFindings {
    /// The object under review, and the claims that it would make. Only their text may be quoted.
    own: Vec<ObjectRef>,
    /// What is wrong with that text by itself.
    own_mistakes: Vec<Problem>,
    problems: Vec<Problem>,
    /// Of policies that deny, each with the name of its claim.
    violations: Vec<(String, PolicyViolation)>,
    /// The claim has a volume and is ignored, so the volume keeps the tags that it has.
    leaves_volume_alone: bool,
}

impl ReviewFindings {
    /// What is wrong with the object's annotations, whichever claim they reach.
    pub fn add_mistakes(&mut self, planner: &Planner, kind: ObjectKind, object: &Metadata) {
        self.own.push(object.reference(kind.clone()));
        if !planner.settings().annotations.ignores(&object.annotations) {
            let found = object.problems(kind, planner);
            self.own_mistakes.extend(found.iter().cloned());
            self.add_problems(found);
        }
    }

    pub fn add_claim(&mut self, planner: &Planner, index: &Index, object: Object<wire::Claim>) {
        let metadata = object.metadata.clone();
        let claim = object.into_claim(planner.settings());
        // The index keeps only the volumes of a cloud, so this one is most likely never tagged.
        if claim.volume_name.is_some() && index.volume_of(&claim).is_none() {
            return self.add_mistakes(planner, ObjectKind::PersistentVolumeClaim, &metadata);
        }
        self.own.push(claim.id.clone());
        self.own_mistakes
            .extend(metadata.problems(ObjectKind::PersistentVolumeClaim, planner));
        let preview = preview::preview(planner, index, &claim, None);
        let denied = preview
            .violations()
            .iter()
            .filter(|violation| violation.admission == Admission::Deny);
        self.violations
            .extend(denied.map(|violation| (claim.id.to_string(), violation.clone())));
        self.leaves_volume_alone = claim.volume_name.is_some() && preview.ignored.is_some();
        self.add_problems(preview.problems);
    }

    /// A volume that exists already may carry a required key, and the cloud is not asked.
    pub fn add_new_claim(&mut self, planner: &Planner, index: &Index, object: Object<wire::Claim>) {
        let has_volume = object
            .spec
            .volume_name
            .as_ref()
            .is_some_and(|name| !name.is_empty());
        self.add_claim(planner, index, object);
        if has_volume {
            self.excuse_missing_keys();
        }
    }

    /// What a Namespace or StorageClass would do wrong to a plain claim, such as to break a rule. What its templates
    /// make of that claim says nothing of real ones.
    pub fn add_inheritance(
        &mut self,
        planner: &Planner,
        index: &Index,
        kind: ObjectKind,
        parent: &Metadata,
    ) {
        let TagSource { id, tags, .. } = TagSource::new(
            parent.reference(kind.clone()),
            &parent.annotations,
            &parent.labels,
            planner.settings(),
        );
        let Some((_, tags)) = tags else { return };
        let is_literal = |key: &str| {
            tags.entries.iter().any(|(each, value)| {
                each == key && value.as_ref().is_ok_and(|text| !text.contains("{{"))
            })
        };
        let problems = preview::preview(
            planner,
            index,
            &plain_claim(kind, parent, planner.settings()),
            None,
        )
        .problems
        .into_iter();
        self.add_problems(
            problems
                .filter(|found| found.object == id && found.key.as_deref().is_some_and(is_literal)),
        );
    }

    fn add_problems(&mut self, problems: impl IntoIterator<Item = Problem>) {
        let earlier = self.problems.len();
        for new in problems {
            let is_same = |old: &Problem| {
                (&old.object, old.reason, &old.key) == (&new.object, new.reason, &new.key)
            };
            if !self.problems[..earlier].iter().any(is_same) {
                self.problems.push(new);
            }
        }
    }

    /// What was broken before the edit is no reason to refuse it, even if the advice for it has changed.
    pub fn keep_only_new(&mut self, before: &Self) {
        self.violations.retain(|(claim, new)| {
            let is_same = |old: &PolicyViolation| {
                (&old.policy, &old.key, &old.kind) == (&new.policy, &new.key, &new.kind)
            };
            // A claim that has a volume keeps its tags while its annotation cannot be read.
            new.kind != ViolationKind::Unreadable
                && !before
                    .violations
                    .iter()
                    .any(|(old_claim, old)| old_claim == claim && is_same(old))
        });
        // A key that is missing once an annotation can be read may well have been missing all along.
        let was_unreadable = before
            .problems
            .iter()
            .any(|problem| problem.reason == Reason::UnreadableTags);
        if was_unreadable || self.leaves_volume_alone {
            self.excuse_missing_keys();
        }
    }

    fn excuse_missing_keys(&mut self) {
        self.violations
            .retain(|(_, violation)| violation.kind != ViolationKind::Missing);
    }

    pub fn verdict(self, may_refuse: bool) -> ReviewResult {
        if may_refuse && !self.violations.is_empty() {
            let reason = |(claim, violation): &(String, PolicyViolation)| {
                let value = if let ViolationKind::BadValue(value) = &violation.kind {
                    Some(value)
                } else {
                    None
                };
                self.without_others_value(format!("{claim}: {violation}"), value)
            };
            return ReviewResult::Denied(self.violations.iter().map(reason).collect());
        }
        ReviewResult::warning_of(
            self.problems
                .iter()
                .map(|problem| self.warning(problem))
                .collect(),
        )
    }

    fn is_own(&self, object: &ObjectRef) -> bool {
        self.own
            .iter()
            .any(|own| (&own.kind, &own.name) == (&object.kind, &object.name))
    }

    /// The webhook does not know who is asking, so it must not tell what other objects say.
    fn warning(&self, problem: &Problem) -> String {
        let Problem {
            reason,
            object,
            key,
            message,
            value,
        } = problem;
        let may_quote_others = match reason {
            // A template's error can have what it read from the Namespace.
            Reason::TemplateFailed => !self
                .own_mistakes
                .iter()
                .any(|own| (&own.object, &own.key) == (object, key)),
            Reason::UnreadableTags | Reason::InvalidTag => !self.is_own(object),
            _ => false,
        };
        if may_quote_others {
            let what = key.as_ref().map_or_else(
                || "The tags".to_owned(),
                |key| format!("Tag {}", quoted(key)),
            );
            return format!(
                "{what} from {object} cannot be applied ({reason}); `pvc-tagger explain` says why."
            );
        }
        self.without_others_value(message.clone(), value.as_deref())
    }

    fn without_others_value(&self, message: String, value: Option<&QuotedValue>) -> String {
        match value.filter(|value| {
            !value
                .written_in
                .as_ref()
                .is_some_and(|object| self.is_own(object))
        }) {
            Some(value) => message.replacen(
                &format!("is {}", quoted(&value.text)),
                "is not shown here",
                1,
            ),
            None => message,
        }
    }
}

/// A claim with nothing of its own, in the Namespace or of the StorageClass.
fn plain_claim(kind: ObjectKind, parent: &Metadata, settings: &Settings) -> Claim {
    let metadata = Metadata {
        name: "claim".into(),
        ..Metadata::default()
    };
    let mut claim = Object::<wire::Claim> {
        metadata,
        ..Object::default()
    }
    .into_claim(settings);
    match kind {
        ObjectKind::Namespace => claim.id.namespace = parent.name.clone(),
        _ => claim.class = ClaimClass::Named((*parent.name).into()),
    }
    claim
}
