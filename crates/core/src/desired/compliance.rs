//! Holds the tags that a claim asks for, and those that a volume has, against policies.

use super::{Desired, Level, Tag};
use crate::model::{Policy, Rule, Service, StringMap, is_missing, quoted};

/// A value that a claim asks for and that a rule does not allow.
pub(crate) struct Rejection<'d> {
    pub identity: &'d str,
    pub tag: &'d Tag<'d>,
    pub value: &'d str,
    pub policy: &'d Policy,
    pub rule: &'d Rule,
}

impl Rejection<'_> {
    pub fn why(&self) -> String {
        format!(
            "its value is {}, and {} allows only {}",
            quoted(self.value),
            self.policy.id,
            self.rule
        )
    }
}

/// The rules that are in force, each with its key as written.
fn rules(policy: &Policy) -> impl Iterator<Item = (&String, &Rule)> {
    policy
        .rules
        .iter()
        .filter_map(|(key, rule)| Some((key, rule.as_ref().ok()?)))
}

/// A value must pass the rule of every policy that selects the claim.
pub(crate) fn rejections<'d>(desired: &'d Desired<'d>, service: Service) -> Vec<Rejection<'d>> {
    desired
        .policies
        .iter()
        .flat_map(|policy| rejections_by(policy, desired, service))
        .collect()
}

fn rejections_by<'d>(
    policy: &'d Policy,
    desired: &'d Desired<'d>,
    service: Service,
) -> impl Iterator<Item = Rejection<'d>> {
    rules(policy).filter_map(move |(key, rule)| {
        let (identity, tag) = desired.tags.get_key_value(&service.key_id(key))?;
        let value = tag
            .value
            .as_deref()
            .filter(|value| !rule.allows(service, value))?;
        Some(Rejection {
            identity,
            tag,
            value,
            policy,
            rule,
        })
    })
}

/// The rules of `policy` that `tags` break, each with its key as written and the value at fault.
pub(crate) fn broken_rules<'a>(
    policy: &'a Policy,
    tags: &'a StringMap,
    service: Service,
) -> impl Iterator<Item = (&'a String, &'a str, &'a Rule)> {
    rules(policy).filter_map(move |(key, rule)| {
        let value = service.lookup(tags, key)?;
        (!rule.allows(service, value)).then_some((key, value, rule))
    })
}

/// Whether a resource with `tags` has all that `policy` enforces and requires, and neither it nor the claim has a value
/// outside one of the policy's rules.
pub fn complies(
    policy: &Policy,
    desired: &Desired<'_>,
    tags: &StringMap,
    service: Service,
) -> bool {
    let may_be_omitted =
        || policy.faults.is_empty() && desired.policies.iter().any(|any| any.omit_empty);
    let is_in_place = |key: &String| {
        let key = match desired
            .key_rules
            .get(service, key)
            .map(|key_rule| &key_rule.successor)
        {
            Some(Some(successor)) => successor.written,
            Some(None) => return true,
            None => key.as_str(),
        };
        match desired
            .tags
            .get(&service.key_id(key))
            .filter(|tag| tag.written.origin.level == Level::Enforced)
        {
            Some(tag) => tag.value.is_some() && tag.value.as_deref() == service.lookup(tags, key),
            None => may_be_omitted(),
        }
    };
    let has_value = |key: &String| !is_missing(service.lookup(tags, key));
    policy.enforced.keys().all(is_in_place)
        && policy.required.iter().all(has_value)
        && broken_rules(policy, tags, service).next().is_none()
        && rejections_by(policy, desired, service).next().is_none()
}
