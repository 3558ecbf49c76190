//! Sums of rows. Each row is in exactly one group, so the groups add up to the whole.

use std::collections::BTreeMap;

use pvc_tagger_cloud::prices::Money;
use serde::Serialize;

use super::{Row, State};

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
}

#[derive(Serialize)]
pub struct Group {
    tags: BTreeMap<String, Option<String>>,
    /// In the order of `--group-by`.
    #[serde(skip)]
    pub values: Vec<Option<String>>,
    #[serde(flatten)]
    pub total: Total,
}

impl Total {
    const NOTHING: Self = Self { volumes: 0, gib: 0.0, monthly_cost: None, unpriced: 0 };

    fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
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
        Self { monthly_cost: (!is_all_unpriced).then_some(cost), ..sum }
    }
}

impl Totals {
    pub fn of(rows: &[Row]) -> Self {
        Self {
            all: Total::of(rows),
            unattributed: Total::of(rows.iter().filter(|row| row.is_unattributed)),
            unused: Total::of(rows.iter().filter(|row| row.state.is_idle())),
        }
    }
}

/// The costliest first and, among equals, the largest.
pub fn groups(rows: &[Row], keys: &[String]) -> Vec<Group> {
    let totals = ranked(rows, |row| &row.group);
    let group = |(values, total): (&Vec<Option<String>>, Total)| Group {
        tags: keys.iter().cloned().zip(values.iter().cloned()).collect(),
        values: values.clone(),
        total,
    };
    totals.into_iter().map(group).collect()
}

/// In the same order as groups.
pub fn by_namespace(rows: &[Row]) -> Vec<(Option<&str>, Total)> {
    ranked(rows, |row| row.namespace.as_deref())
}

/// The states that some row has.
pub fn by_state(rows: &[Row]) -> Vec<(State, Total)> {
    let totals = State::ALL.map(|state| (state, Total::of(rows.iter().filter(|row| row.state == state))));
    totals.into_iter().filter(|(_, total)| total.volumes > 0).collect()
}

fn ranked<'a, Key: Ord>(rows: &'a [Row], key_of: impl Fn(&'a Row) -> Key) -> Vec<(Key, Total)> {
    let mut members: BTreeMap<Key, Vec<&Row>> = BTreeMap::new();
    for row in rows {
        members.entry(key_of(row)).or_default().push(row);
    }
    let mut totals: Vec<_> = members.into_iter().map(|(key, rows)| (key, Total::of(rows))).collect();
    totals.sort_by(|(_, a), (_, b)| b.monthly_cost.cmp(&a.monthly_cost).then(b.gib.total_cmp(&a.gib)));
    totals
}
