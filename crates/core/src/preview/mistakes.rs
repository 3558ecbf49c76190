//! What is wrong with an object's annotations, whichever claim they reach.

use crate::desired::broken_rules;
use crate::index::Index;
use crate::model::{
    BadValue, NearMiss, ObjectKind, ObjectRef, Problem, Reason, StringMap, TagList, clip, quoted,
};
use crate::planner::Planner;

/// A [`Problem`] of something that need not be one of the objects that the controller watches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub reason: Reason,
    pub key: Option<String>,
    pub message: String,
}

impl Mistake {
    pub fn of(self, object: &ObjectRef) -> Problem {
        Problem {
            reason: self.reason,
            object: object.clone(),
            key: self.key,
            message: self.message,
            value: None,
        }
    }
}

/// Goes by the rules of the cloud's usual disk. The messages call the object `subject`. Without a `kind`, the
/// annotations are taken to be passed on to claims.
pub fn mistakes(
    planner: &Planner,
    kind: Option<&ObjectKind>,
    subject: &str,
    annotations: &StringMap,
    labels: &StringMap,
) -> Vec<Mistake> {
    let settings = planner.settings();
    let mut mistakes = Vec::new();
    for miss in NearMiss::find(&settings.annotations, annotations, labels) {
        let message = format!("{subject} has {miss}.");
        mistakes.push(Mistake {
            reason: Reason::MisspeltAnnotation,
            key: Some(miss.written),
            message,
        });
    }
    let Some((annotation, text)) = settings.annotations.tags(annotations) else {
        return mistakes;
    };
    let origin = format!("annotation {annotation} of {subject}");
    let TagList {
        entries,
        unreadable,
    } = TagList::parse(text, settings.format);
    if let Some(error) = unreadable {
        let message = format!("Cannot read {origin}: {error}.");
        mistakes.push(Mistake {
            reason: Reason::UnreadableTags,
            key: None,
            message,
        });
    }
    let by_tenant = kind != Some(&ObjectKind::StorageClass);
    for (key, value) in entries.iter() {
        if let Err((reason, why)) = check(planner, key, value, by_tenant) {
            let message = format!("Tag {} from {origin} is not applied: {why}.", quoted(key));
            mistakes.push(Mistake {
                reason,
                key: Some(clip(key, 512).into_owned()),
                message,
            });
        }
    }
    mistakes
}

/// The written-out values in `annotations` that break a rule, whichever claim they are passed on to.
pub fn rule_mistakes(
    planner: &Planner,
    index: &Index,
    subject: &str,
    annotations: &StringMap,
) -> Vec<Mistake> {
    let settings = planner.settings();
    let service = settings.cloud.main_kind().service();
    let Some((annotation, text)) = settings.annotations.tags(annotations) else {
        return Vec::new();
    };
    let entries = TagList::parse(text, settings.format).entries;
    let stored = entries.iter().filter_map(|(key, value)| {
        let written_out = value.as_ref().ok().filter(|value| !value.contains("{{"))?;
        Some((
            service.rewrite_key(key).into_owned(),
            service.value(written_out.clone()).ok()?,
        ))
    });
    let tags: StringMap = stored.collect();
    let mut mistakes = Vec::new();
    for policy in index.policies().filter(|policy| policy.selects_all()) {
        for (key, value, rule) in broken_rules(policy, &tags, service) {
            let message = format!(
                "Tag {} from annotation {annotation} of {subject} is not applied: its value is {}, and {} allows only {rule}.",
                quoted(key),
                quoted(value),
                policy.id
            );
            mistakes.push(Mistake {
                reason: Reason::ValueNotAllowed,
                key: Some(key.clone()),
                message,
            });
        }
    }
    mistakes
}

fn check(
    planner: &Planner,
    key: &str,
    value: &Result<String, BadValue>,
    by_tenant: bool,
) -> Result<(), (Reason, String)> {
    let settings = planner.settings();
    let service = settings.cloud.main_kind().service();
    service
        .check_key(key)
        .map_err(|violation| (Reason::InvalidTag, violation.to_string()))?;
    let allowed = settings.protection.may_set(service, key, by_tenant);
    allowed.map_err(|refusal| (Reason::ProtectedTag, refusal.to_string()))?;
    let value = value
        .as_ref()
        .map_err(|bad| (Reason::InvalidTag, bad.to_string()))?;
    if value.contains("{{") {
        planner
            .templates()
            .check(value, None)
            .map_err(|error| (Reason::TemplateFailed, error.to_string()))
    } else {
        service
            .value(value.clone())
            .map(drop)
            .map_err(|violation| (Reason::InvalidTag, violation.to_string()))
    }
}
