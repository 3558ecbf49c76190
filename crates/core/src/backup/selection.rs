//! One selection of an AWS Backup plan:
//! (any of `resources` or any of `tags`) and all of `conditions` and none of `not_resources`.

use std::collections::BTreeMap;

use wildmatch::{WildMatch, WildMatchPattern};

use super::{BackupResource, BackupType, Selected, WantedTags};
use crate::model::{StringMap, Usage};

/// Only `*` is special.
type StarGlob = WildMatchPattern<'*', '\0'>;

const KEY_PREFIX: &str = "aws:ResourceTag/";
/// EFS keeps this plan itself, whatever the region's settings say.
const EFS_AUTOMATIC_PLAN: &str = "aws/efs/automatic-backup-plan";

#[derive(Debug, Default)]
pub struct BackupSelection {
    /// The name of its plan.
    pub plan: String,
    /// Whether the plan comes from an organisation's policy. Then the management account's opt-in decides.
    pub is_organisations: bool,
    pub resources: Vec<ArnPattern>,
    pub not_resources: Vec<ArnPattern>,
    pub tags: Vec<(String, String)>,
    pub conditions: Vec<TagCondition>,
}

#[derive(Debug)]
pub struct ArnPattern {
    glob: StarGlob,
    service: String,
    /// Such as `volume`. Empty where the pattern stands for a whole service, or for everything.
    resource_type: String,
}

#[derive(Debug)]
pub struct TagCondition {
    key: String,
    value: String,
    comparison: Comparison,
    is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equals,
    Like,
}

impl ArnPattern {
    /// An empty region or account stands for any.
    pub fn new(written: &str) -> Self {
        let fields: Vec<&str> = written
            .trim()
            .splitn(6, ':')
            .map(|field| if field.is_empty() { "*" } else { field })
            .collect();
        let resource_type = fields
            .get(5)
            .and_then(|resource| resource.split(['/', '*']).next());
        Self {
            glob: StarGlob::new(&fields.join(":")),
            service: fields.get(2).copied().unwrap_or_default().to_owned(),
            resource_type: resource_type.unwrap_or_default().to_owned(),
        }
    }

    /// Whether it names something whose backup includes the volumes that are in use there.
    fn may_contain(&self, backup_type: BackupType) -> bool {
        let names_instances = self.service == "ec2" && self.resource_type == "instance";
        match backup_type {
            BackupType::Ebs => self.service == "eks" || names_instances,
            BackupType::Efs => self.service == "eks",
            BackupType::Fsx => false,
        }
    }
}

impl TagCondition {
    pub fn new(key: &str, value: &str, comparison: Comparison, is_negated: bool) -> Self {
        Self {
            key: key.trim_start_matches(KEY_PREFIX).to_owned(),
            value: value.to_owned(),
            comparison,
            is_negated,
        }
    }

    /// `None` if it depends on whether `?` is a wildcard, which AWS does not say.
    fn holds(&self, tags: &StringMap) -> Option<bool> {
        let matches = match (tags.get(&self.key), self.comparison) {
            (None, _) => false,
            (Some(value), Comparison::Equals) => value == self.value,
            (Some(value), Comparison::Like) if StarGlob::new(&self.value).matches(value) => true,
            (Some(value), Comparison::Like)
                if self.value.contains('?') && WildMatch::new(&self.value).matches(value) =>
            {
                return None;
            }
            (Some(_), Comparison::Like) => false,
        };
        Some(matches != self.is_negated)
    }
}

impl BackupSelection {
    /// `opted_in` is the region's setting for the resource's type.
    pub(super) fn selects(&self, resource: &BackupResource, opted_in: Option<bool>) -> Selected {
        let may_be_attached = !matches!(resource.attachment, Usage::Unused { .. });
        match self.selects_directly(resource, opted_in) {
            Selected::No
                if may_be_attached
                    && self
                        .resources
                        .iter()
                        .any(|pattern| pattern.may_contain(resource.backup_type)) =>
            {
                Selected::Maybe(
                    "backs up EKS clusters or instances, and the volume may be in use in one of those",
                )
            }
            selected => selected,
        }
    }

    fn selects_directly(&self, resource: &BackupResource, opted_in: Option<bool>) -> Selected {
        let is_excluded = self
            .not_resources
            .iter()
            .any(|pattern| pattern.glob.matches(resource.arn));
        if is_excluded
            || self
                .conditions
                .iter()
                .any(|condition| condition.holds(resource.tags) == Some(false))
        {
            return Selected::No;
        }
        let by_arn: Vec<_> = self
            .resources
            .iter()
            .filter(|pattern| pattern.glob.matches(resource.arn))
            .collect();
        let by_tag = self
            .tags
            .iter()
            .find(|(key, value)| resource.tags.get(key) == Some(value));
        if by_arn.is_empty() && by_tag.is_none() {
            let has_prefixed = |(key, value): &(String, String)| {
                key.strip_prefix(KEY_PREFIX)
                    .is_some_and(|key| resource.tags.get(key) == Some(value))
            };
            return match (self.resources.as_slice(), self.tags.as_slice()) {
                ([], []) => Selected::Maybe("has a selection with neither resources nor tags"),
                (_, tags) if tags.iter().any(has_prefixed) => {
                    Selected::Maybe("has a key with aws:ResourceTag/ in a list of tags")
                }
                _ => Selected::No,
            };
        }
        // The kinds of FSx share one form of ARN, so naming it does not opt any of them in.
        let names_type = by_arn
            .iter()
            .any(|pattern| !pattern.resource_type.is_empty())
            && resource.backup_type != BackupType::Fsx;
        match opted_in {
            _ if names_type || self.plan == EFS_AUTOMATIC_PLAN => {}
            _ if self.is_organisations => {
                return Selected::Maybe(
                    "depends on the opt-in of the organisation's management account",
                );
            }
            None => {
                return Selected::Maybe("depends on the region's opt-in, which could not be read");
            }
            Some(false) => return Selected::No,
            Some(true) => {}
        }
        if self
            .conditions
            .iter()
            .any(|condition| condition.holds(resource.tags).is_none())
        {
            return Selected::Maybe("has a condition with ?, which may or may not be a wildcard");
        }
        let by_tag = by_tag.filter(|_| by_arn.is_empty()).map(|(key, _)| key);
        let keys = by_tag.into_iter().chain(
            self.conditions
                .iter()
                .filter(|it| !it.is_negated)
                .map(|it| &it.key),
        );
        Selected::Yes(
            keys.map(|key| format!("{key}={}", resource.tags.get(key).unwrap_or_default()))
                .collect(),
        )
    }

    /// The conditions that `present` fails, alone and with each of the listed tags.
    pub(super) fn wanted_tags(&self, present: &StringMap) -> impl Iterator<Item = WantedTags<'_>> {
        let failed = self
            .conditions
            .iter()
            .filter(|it| !it.is_negated && it.holds(present) != Some(true));
        let failed: BTreeMap<&str, &str> = failed.map(|it| (&*it.key, &*it.value)).collect();
        let listed = self
            .tags
            .iter()
            .map(|(key, value)| Some((&**key, &**value)));
        listed.chain([None]).map(move |listed| {
            let lacking = listed.filter(|(key, value)| present.get(key) != Some(value));
            WantedTags {
                tags: failed.clone().into_iter().chain(lacking).collect(),
                plan: &self.plan,
            }
        })
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let listed = self
            .tags
            .iter()
            .map(|(key, _)| key.trim_start_matches(KEY_PREFIX));
        listed.chain(
            self.conditions
                .iter()
                .map(|condition| condition.key.as_str()),
        )
    }
}
