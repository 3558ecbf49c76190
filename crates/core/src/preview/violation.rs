//! How a claim falls short of the policies that select it, for certain.

use std::fmt;
use std::sync::Arc;

use crate::desired::{Desired, Level, TAGS_ARE_KEPT, Unknown, rejections};
use crate::index::Index;
use crate::model::{
    Admission, Policy, Problem, QuotedValue, Reason, Service, Settings, is_missing, quoted,
};

/// It displays as one sentence, with the reason and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PolicyViolation {
    /// The policy's name.
    pub policy: Arc<str>,
    pub admission: Admission,
    pub key: String,
    pub kind: ViolationKind,
    sentence: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ViolationKind {
    /// The key is required, and nothing gives it a value.
    Missing,
    /// The key would have this value, which a rule does not allow.
    BadValue(QuotedValue),
    /// The claim's own annotation cannot be read, so none of its tags would be applied.
    Unreadable,
}

impl PolicyViolation {
    fn new(policy: &Policy, key: &str, kind: ViolationKind, sentence: String) -> Self {
        let admission = policy.admission;
        Self {
            policy: policy.id.name.clone(),
            admission,
            key: key.to_owned(),
            kind,
            sentence,
        }
    }
}

impl fmt::Display for PolicyViolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}

pub(super) fn find(
    desired: &Desired<'_>,
    index: &Index,
    settings: &Settings,
    service: Service,
) -> Vec<PolicyViolation> {
    let doubt = highest_unknown_source(desired, index);
    let mut violations = Vec::new();
    for rejection in rejections(desired, service) {
        let origin = rejection.tag.written.origin;
        if doubt.is_none_or(|unknown| unknown < origin.level) {
            let key = &rejection.tag.key;
            let sentence = format!(
                "Tag {} is not allowed: {}; change it in {origin}.",
                quoted(key),
                rejection.why()
            );
            let kind = ViolationKind::BadValue(rejection.tag.quote(rejection.value));
            violations.push(PolicyViolation::new(rejection.policy, key, kind, sentence));
        }
    }
    let is_own_unreadable = |problem: &&Problem| {
        problem.reason == Reason::UnreadableTags && problem.object == desired.claim.id
    };
    if desired
        .unknown_sources
        .iter()
        .any(|unknown| unknown.level == Level::Claim && unknown.is_unreadable())
        && let Some(problem) = desired.problems.iter().find(is_own_unreadable)
    {
        for policy in desired
            .policies
            .iter()
            .filter(|policy| policy.faults.is_empty())
        {
            let cause = problem.message.trim_end_matches(TAGS_ARE_KEPT);
            let sentence = format!(
                "{cause} {} refuses a claim whose tags cannot be checked.",
                policy.id
            );
            violations.push(PolicyViolation::new(
                policy,
                "",
                ViolationKind::Unreadable,
                sentence,
            ));
        }
    }
    if doubt.is_some() {
        return violations;
    }
    for policy in &desired.policies {
        // Nothing that a tenant writes could bring back a key that is retired.
        for key in policy
            .required
            .iter()
            .filter(|key| desired.key_rules.get(service, key).is_none())
        {
            if let Some(advice) = advice_if_missing(desired, &service.key_id(key), settings) {
                let sentence = format!(
                    "Tag {} is missing or empty, and {} requires it; {advice}.",
                    quoted(key),
                    policy.id
                );
                violations.push(PolicyViolation::new(
                    policy,
                    key,
                    ViolationKind::Missing,
                    sentence,
                ));
            }
        }
    }
    violations
}

fn advice_if_missing(desired: &Desired<'_>, identity: &str, settings: &Settings) -> Option<String> {
    let tag = desired.tags.get(identity);
    let enforced = tag.filter(|tag| tag.written.origin.level == Level::Enforced);
    if let (Some(why), None) = (desired.ignored, enforced) {
        return Some(format!("it is not written while {why}"));
    }
    match tag {
        None => Some(format!(
            "give it a value in the annotation {}/tags",
            settings.annotations.prefix()
        )),
        Some(tag) if tag.value.is_some() && is_missing(tag.value.as_deref()) => Some(format!(
            "it comes out empty from {}, so give it a value there",
            tag.written.origin
        )),
        // Without a value its template has failed, and what it should be is unknown.
        Some(_) => None,
    }
}

/// The highest source that may say more than is known. One that does not exist, or is not followed, says nothing.
fn highest_unknown_source(desired: &Desired<'_>, index: &Index) -> Option<Level> {
    // An override only moves keys of the StatefulSet, which has a gap of its own.
    let unknown_sources = desired
        .unknown_sources
        .iter()
        .filter(|unknown| unknown.level != Level::SetOverride);
    unknown_sources
        .filter(|unknown| unknown.why != Unknown::Absent || index.is_syncing())
        .map(|unknown| unknown.level)
        .max()
}
