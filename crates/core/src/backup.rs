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
    /// The plans that may select it.
    pub possible_plans: BTreeSet<String>,
    /// Why some further plan may select it.
    pub doubt: Option<String>,
}

/// Tags that together bring a resource into a plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WantedTags<'a> {
    pub tags: BTreeMap<&'a str, &'a str>,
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
            doubt: Some(why.into()),
            ..Self::default()
        }
    }

    /// The plans that select the resource, or may.
    pub fn all_plans(&self) -> BTreeSet<&String> {
        self.plans.keys().chain(&self.possible_plans).collect()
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
            doubt: self.unread.clone(),
            ..BackupCoverage::default()
        };
        for (plan, selected) in selections.chain(policies) {
            match selected {
                Selected::Yes(tags) => _ = coverage.plans.entry(plan.clone()).or_insert(tags),
                Selected::Maybe(why) => {
                    coverage.possible_plans.insert(plan.clone());
                    coverage
                        .doubt
                        .get_or_insert_with(|| format!("the plan {plan} {why}"));
                }
                Selected::No => {}
            }
        }
        coverage
    }

    /// Each way to bring the resource into a plan, without the tags that it has already.
    pub fn wanted_tags(&self, resource: &BackupResource) -> BTreeSet<WantedTags<'_>> {
        let opted_in = self.opted_in.get(resource.backup_type.name()).copied();
        let selects = |wanted: &WantedTags, selected: &dyn Fn(&BackupResource) -> Selected| {
            let tags = resource.tags.with(&wanted.tags.iter().collect());
            matches!(
                selected(&BackupResource {
                    tags: &tags,
                    ..*resource
                }),
                Selected::Yes(_)
            )
        };
        let of_selections = self.selections.iter().flat_map(|selection| {
            selection
                .wanted_tags(resource.tags)
                .filter(|wanted| selects(wanted, &|tagged| selection.selects(tagged, opted_in)))
        });
        let of_policies = self.policies.iter().flat_map(|policy| {
            policy
                .wanted_tags()
                .filter(|wanted| selects(wanted, &|tagged| policy.selects(tagged)))
        });
        of_selections
            .chain(of_policies)
            .filter(|wanted| !wanted.tags.is_empty())
            .collect()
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
