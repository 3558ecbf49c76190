//! Backups, as the commands show them.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::backup::{BackupCoverage, BackupState};
use serde::{Deserialize, Serialize};

use super::page::{Page, count};
use super::plan::Subject;
use super::terminal::{GREEN, RED};

/// One volume's backups.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub state: BackupState,
    pub plans: Vec<String>,
    /// In RFC 3339.
    pub last_snapshot: Option<String>,
    /// Why the state is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What a change of tags does to one volume's backups.
#[derive(Serialize)]
pub struct BackupEffect {
    #[serde(flatten)]
    pub subject: Subject,
    pub leaves: Vec<String>,
    pub joins: Vec<String>,
    /// Afterwards.
    pub state: BackupState,
    #[serde(skip)]
    pub state_before: BackupState,
    /// Those of `leaves` that stop deleting the volume's old snapshots.
    #[serde(skip)]
    pub keeps_snapshots: Vec<String>,
}

impl BackupEffect {
    /// The effect of changing nothing.
    pub(super) fn none_on(other: &Self) -> Self {
        Self {
            subject: other.subject.clone(),
            leaves: Vec::new(),
            joins: Vec::new(),
            state: other.state_before,
            state_before: other.state_before,
            keeps_snapshots: Vec::new(),
        }
    }

    /// Makes it start from where `base` would lead, and not from the present.
    pub(super) fn start_after(&mut self, base: &Self) {
        let without = |plans: &[String], others: &[String]| -> Vec<String> {
            plans
                .iter()
                .filter(|plan| !others.contains(plan))
                .cloned()
                .collect()
        };
        (self.leaves, self.joins) = (
            [
                without(&self.leaves, &base.leaves),
                without(&base.joins, &self.joins),
            ]
            .concat(),
            [
                without(&self.joins, &base.joins),
                without(&base.leaves, &self.leaves),
            ]
            .concat(),
        );
    }
}

impl Backup {
    /// `last_snapshot` is in seconds since 1970.
    pub fn new(coverage: BackupCoverage, last_snapshot: Option<i64>) -> Self {
        let state = coverage.state();
        Self {
            state,
            plans: coverage.plans.into_keys().collect(),
            last_snapshot: last_snapshot
                .and_then(|time| Timestamp::from_second(time).ok())
                .map(|time| time.to_string()),
            reason: coverage.doubt.filter(|_| state == BackupState::Unknown),
        }
    }

    /// The plans, or else the state.
    pub fn summary(&self) -> String {
        if self.plans.is_empty() {
            self.state.name().to_owned()
        } else {
            self.plans.join(", ")
        }
    }

    pub fn last_snapshot_day(&self) -> Option<&str> {
        self.last_snapshot.as_deref()?.split('T').next()
    }
}

/// One sentence for each plan, with whether it tells of a loss. Losses come first.
pub fn sentences(effects: &[BackupEffect]) -> Vec<(bool, String)> {
    let (mut leaving, mut joining) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
    for effect in effects {
        for plan in &effect.leaves {
            leaving.entry(plan).or_default().push(effect);
        }
        for plan in &effect.joins {
            *joining.entry(plan).or_default() += 1;
        }
    }
    let doing = |volumes: usize, verb: &str| {
        format!(
            "{} {verb}{}",
            count(volumes, "volume"),
            if volumes == 1 { "s" } else { "" }
        )
    };
    let mut sentences = Vec::new();
    for (plan, effects) in leaving {
        let mut sentence = format!("{} the backup plan {plan}", doing(effects.len(), "leave"));
        for (state, verb) in [
            (BackupState::Uncovered, "would"),
            (BackupState::Unknown, "may"),
        ] {
            match effects
                .iter()
                .filter(|effect| effect.state == state)
                .count()
            {
                0 => {}
                volumes => sentence += &format!("; {volumes} {verb} have none"),
            }
        }
        if effects
            .iter()
            .any(|effect| effect.keeps_snapshots.contains(plan))
        {
            sentence += ". Data Lifecycle Manager would also stop deleting their old snapshots";
        }
        sentences.push((true, sentence + "."));
    }
    sentences.extend(joining.into_iter().map(|(plan, volumes)| {
        (
            false,
            format!("{} the backup plan {plan}.", doing(volumes, "join")),
        )
    }));
    sentences
}

pub(super) fn write(page: &mut Page, effects: &[BackupEffect]) {
    for (is_loss, sentence) in sentences(effects) {
        page.line(if is_loss { RED.bold() } else { GREEN }, sentence);
    }
}
