//! Sums of rows. Each row is in exactly one group, so the groups add up to the whole.

use std::collections::BTreeMap;

use pvc_tagger_cloud::prices::Money;
use pvc_tagger_core::backup::BackupState;
use serde::Serialize;

use super::{GroupKey, Row, VolumeState, figures};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub volumes: usize,
    pub gib: f64,
    /// Of the volumes that have a price. `None` if there are volumes and none has.
    pub monthly_cost: Option<Money>,
    pub unpriced: usize,
}

#[derive(Serialize)]
pub struct Totals {
    pub all: Total,
    pub unattributed: Total,
    /// Released volumes and orphans too.
    pub unused: Total,
    /// The volumes that have a claim, and that no backup plan selects.
    pub uncovered: Total,
}

#[derive(Serialize)]
pub struct VolumeGroup {
    tags: BTreeMap<String, Option<String>>,
    /// In the order of `--group-by`.
    #[serde(skip)]
    pub values: Vec<Option<String>>,
    #[serde(flatten)]
    pub total: Total,
    pub unused: Total,
}

impl Total {
    const NOTHING: Self = Self {
        volumes: 0,
        gib: 0.0,
        monthly_cost: None,
        unpriced: 0,
    };

    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        Self::sum(rows.into_iter().map(|row| Self {
            volumes: 1,
            gib: row.gib.unwrap_or_default(),
            monthly_cost: row.monthly_cost,
            unpriced: usize::from(row.monthly_cost.is_none()),
        }))
    }

    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut sum, mut cost) = (Self::NOTHING, Money::default());
        for part in parts {
            sum.volumes += part.volumes;
            sum.gib += part.gib;
            sum.unpriced += part.unpriced;
            cost = cost + part.monthly_cost.unwrap_or_default();
        }
        let is_all_unpriced = sum.volumes > 0 && sum.unpriced == sum.volumes;
        Self {
            monthly_cost: (!is_all_unpriced).then_some(cost),
            ..sum
        }
    }
}

impl Totals {
    pub fn of(rows: &[Row], group_by: &[GroupKey]) -> Self {
        Self {
            all: Total::of(rows),
            unattributed: Total::of(rows.iter().filter(|row| row.is_unattributed(group_by))),
            unused: Total::of(rows.iter().filter(|row| row.use_state().is_idle())),
            uncovered: Total::of(
                rows.iter()
                    .filter(|row| row.has_claim() && row.backup.state == BackupState::Uncovered),
            ),
        }
    }
}

/// The costliest first and, among equals, the largest.
pub fn groups(rows: &[Row], keys: &[GroupKey]) -> Vec<VolumeGroup> {
    let mut members: BTreeMap<Vec<Option<&str>>, Vec<&Row>> = BTreeMap::new();
    for row in rows {
        members
            .entry(keys.iter().map(|key| key.value(row)).collect())
            .or_default()
            .push(row);
    }
    let group = |(values, rows): (Vec<Option<&str>>, Vec<&Row>)| {
        let values: Vec<_> = values
            .into_iter()
            .map(|value| value.map(str::to_owned))
            .collect();
        VolumeGroup {
            tags: keys
                .iter()
                .map(GroupKey::to_string)
                .zip(values.iter().cloned())
                .collect(),
            values,
            total: Total::of(rows.iter().copied()),
            unused: Total::of(rows.into_iter().filter(|row| row.use_state().is_idle())),
        }
    };
    let mut groups: Vec<VolumeGroup> = members.into_iter().map(group).collect();
    groups.sort_by(|a, b| {
        b.total
            .monthly_cost
            .cmp(&a.total.monthly_cost)
            .then(b.total.gib.total_cmp(&a.total.gib))
    });
    groups
}

/// Someone pays for those backups.
pub fn backed_up_without_claim(rows: &[Row]) -> Option<String> {
    let covered: Vec<_> = rows
        .iter()
        .filter(|row| !row.has_claim() && row.backup.state == BackupState::Covered)
        .collect();
    let example = &covered.first()?.resource;
    Some(format!(
        "Backup plans still select {} without a claim, such as {example}.",
        figures::volumes(covered.len())
    ))
}

pub fn attached_without_claim(rows: &[Row]) -> Option<String> {
    let attached: Vec<_> = rows
        .iter()
        .filter(|row| row.state != row.use_state())
        .collect();
    let example = &attached.first()?.resource;
    Some(format!(
        "The unused total leaves out {} with no claim but still attached to a machine, such as {example}.",
        figures::volumes(attached.len())
    ))
}

/// The states that some row has.
pub fn by_state(rows: &[Row]) -> Vec<(VolumeState, Total)> {
    let totals = VolumeState::ALL.map(|state| {
        (
            state,
            Total::of(rows.iter().filter(|row| row.use_state() == state)),
        )
    });
    totals
        .into_iter()
        .filter(|(_, total)| total.volumes > 0)
        .collect()
}
