//! Which backup plans select a resource: the selections of AWS Backup, and the policies of Data Lifecycle Manager.
//!
//! A wrong "uncovered" or "covered" misleads either way, so whatever cannot be judged is unknown, with its reason.

mod dlm;
mod selection;

use std::collections::{BTreeMap, BTreeSet};

pub use dlm::{LifecyclePolicy, LifecycleTarget};
pub use selection::{ArnPattern, BackupSelection, Comparison, TagCondition};

use crate::model::{Placement, StringMap, Usage};

/// The plans of one account and region.
#[derive(Debug, Default)]
pub struct BackupPlans {
    pub selections: Vec<BackupSelection>,
    /// The enabled ones.
    pub policies: Vec<LifecyclePolicy>,
    /// By AWS Backup's name for a type of resource. One that is missing could not be read.
    pub opted_in: BTreeMap<String, bool>,
    /// Why there may be more plans than these.
    pub unread: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackupType {
    Ebs,
    Efs,
    Fsx,
}

/// An EBS volume, or a file system.
#[derive(Clone, Copy, Debug)]
pub struct BackupResource<'a> {
    pub backup_type: BackupType,
    pub arn: &'a str,
    pub tags: &'a StringMap,
    pub attachment: Usage,
    pub volume_type: Option<&'a str>,
    pub placement: Placement,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum BackupState {
    Covered,
    Uncovered,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackupCoverage {
    /// Each plan that selects the resource, by its name or DLM id, and the tags by which it does as `key=value`.
    pub plans: BTreeMap<String, Vec<String>>,
    /// Why some further plan may select it.
    pub doubt: Option<String>,
}

/// A tag that a plan selects by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SelectingTag<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub plan: &'a str,
}

/// What one selection or policy makes of a resource.
#[derive(Debug, PartialEq)]
enum Selected {
    /// By these tags, if by any.
    Yes(Vec<String>),
    No,
    /// It completes "the plan …".
    Maybe(&'static str),
}

impl BackupType {
    /// As the region's settings spell it.
    fn name(self) -> &'static str {
        match self {
            Self::Ebs => "EBS",
            Self::Efs => "EFS",
            Self::Fsx => "FSx",
        }
    }
}

impl BackupState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Covered => "covered",
            Self::Uncovered => "uncovered",
            Self::Unknown => "unknown",
        }
    }
}

impl BackupCoverage {
    pub fn unknown(why: impl Into<String>) -> Self {
        Self {
            plans: BTreeMap::new(),
            doubt: Some(why.into()),
        }
    }

    pub fn state(&self) -> BackupState {
        match (self.plans.is_empty(), &self.doubt) {
            (false, _) => BackupState::Covered,
            (true, None) => BackupState::Uncovered,
            (true, Some(_)) => BackupState::Unknown,
        }
    }
}

impl BackupPlans {
    pub fn coverage(&self, resource: &BackupResource) -> BackupCoverage {
        let opted_in = self.opted_in.get(resource.backup_type.name()).copied();
        let selections = self
            .selections
            .iter()
            .map(|selection| (&selection.plan, selection.selects(resource, opted_in)));
        let policies = self
            .policies
            .iter()
            .map(|policy| (&policy.id, policy.selects(resource)));
        let mut coverage = BackupCoverage {
            plans: BTreeMap::new(),
            doubt: self.unread.clone(),
        };
        for (plan, selected) in selections.chain(policies) {
            match selected {
                Selected::Yes(tags) => _ = coverage.plans.entry(plan.clone()).or_insert(tags),
                Selected::Maybe(why) => {
                    _ = coverage
                        .doubt
                        .get_or_insert_with(|| format!("the plan {plan} {why}"))
                }
                Selected::No => {}
            }
        }
        coverage
    }

    /// The tags, any one of which would bring the resource into a plan.
    pub fn selecting_tags(&self, resource: &BackupResource) -> BTreeSet<SelectingTag<'_>> {
        let opted_in = self.opted_in.get(resource.backup_type.name()).copied();
        let selects = |tag: &SelectingTag, selected: &dyn Fn(&BackupResource) -> Selected| {
            let tags = resource.tags.with(&StringMap::from([(tag.key, tag.value)]));
            matches!(
                selected(&BackupResource {
                    tags: &tags,
                    ..*resource
                }),
                Selected::Yes(_)
            )
        };
        let mut found = BTreeSet::new();
        for selection in &self.selections {
            found.extend(
                selection
                    .tags()
                    .filter(|tag| selects(tag, &|tagged| selection.selects(tagged, opted_in))),
            );
        }
        for policy in &self.policies {
            found.extend(
                policy
                    .tags()
                    .filter(|tag| selects(tag, &|tagged| policy.selects(tagged))),
            );
        }
        found
    }

    /// The keys that decide whether a volume is backed up.
    pub fn keys(&self) -> BTreeSet<&str> {
        let of_policies = self.policies.iter().flat_map(LifecyclePolicy::keys);
        self.selections
            .iter()
            .flat_map(BackupSelection::keys)
            .chain(of_policies)
            .collect()
    }

    /// Whether `plan` selects by a tag and deletes old snapshots itself, which it stops doing once the tag has gone.
    pub fn deletes_snapshots_by_tag(&self, plan: &str) -> bool {
        self.policies.iter().any(|policy| {
            policy.id == plan && matches!(policy.target, LifecycleTarget::Volumes { .. })
        })
    }
}
