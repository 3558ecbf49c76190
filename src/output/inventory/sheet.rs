//! The inventory for a spreadsheet: a row for each resource and no other, so that every column can be summed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::totals::VolumeGroup;
use super::{Inventory, Row};
use crate::output::{Error, csv, warning};

const COLUMNS: [&str; 18] = [
    "resource",
    "namespace",
    "claim",
    "volume",
    "type",
    "gib",
    "state",
    "since",
    "monthlyCost",
    "currency",
    "storageClass",
    "cluster",
    "account",
    "region",
    "attached",
    "backup",
    "backupPlans",
    "lastSnapshot",
];
const TOTAL_COLUMNS: [&str; 7] = [
    "volumes",
    "gib",
    "monthlyCost",
    "currency",
    "unpriced",
    "unusedVolumes",
    "unusedMonthlyCost",
];
/// Volumes that each have keys of their own would make the file grow with the square of their number.
const MAX_TAG_COLUMNS: usize = 500;

pub fn print(inventory: &Inventory) -> Result<(), Error> {
    let keys = tag_columns(&inventory.resources);
    // The prefix keeps a tag called `state` apart from the column of that name.
    let header = COLUMNS
        .map(str::to_owned)
        .into_iter()
        .chain(keys.iter().map(|key| format!("tag:{key}")))
        .collect();
    let rows = inventory
        .resources
        .iter()
        .map(|row| cells(row, inventory.currency.as_deref(), &keys));
    csv::print_rows(std::iter::once(header).chain(rows))
}

/// A row for each group.
pub fn print_totals(inventory: &Inventory) -> Result<(), Error> {
    let keys = inventory.group_by.iter().map(|key| {
        key.tag()
            .map_or_else(|| key.title().to_owned(), |tag| format!("tag:{tag}"))
    });
    let header = keys.chain(TOTAL_COLUMNS.map(str::to_owned)).collect();
    let rows = inventory.groups.iter().map(
        |VolumeGroup {
             values,
             total,
             unused,
             ..
         }| {
            let figures = [
                Some(total.volumes.to_string()),
                Some(total.gib.to_string()),
                total.monthly_cost.map(|cost| cost.to_string()),
                total.monthly_cost.and(inventory.currency.clone()),
                Some(total.unpriced.to_string()),
                Some(unused.volumes.to_string()),
                total
                    .monthly_cost
                    .and(unused.monthly_cost)
                    .map(|cost| cost.to_string()),
            ];
            let values = values
                .iter()
                .map(|value| value.as_deref().map(csv::keeping_digits));
            values
                .chain(figures)
                .map(Option::unwrap_or_default)
                .collect()
        },
    );
    csv::print_rows(std::iter::once(header).chain(rows))
}

/// The commonest keys, by name.
fn tag_columns(rows: &[Row]) -> Vec<&str> {
    let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
    for key in rows
        .iter()
        .filter_map(|row| row.tags.as_ref())
        .flat_map(|tags| tags.keys())
    {
        *uses.entry(key).or_default() += 1;
    }
    let mut keys: Vec<&str> = uses.keys().copied().collect();
    if keys.len() > MAX_TAG_COLUMNS {
        warning(&format!(
            "of {} tag keys, only the {MAX_TAG_COLUMNS} commonest get a column; --output=json has all",
            keys.len()
        ));
        keys.sort_by_key(|key| Reverse(uses[key]));
        keys.truncate(MAX_TAG_COLUMNS);
        keys.sort_unstable();
    }
    keys
}

fn cells(row: &Row, currency: Option<&str>, keys: &[&str]) -> Vec<String> {
    let fixed = [
        Some(row.resource.clone()),
        row.namespace.as_deref().map(csv::keeping_digits),
        row.claim.as_deref().map(csv::keeping_digits),
        row.volume.clone(),
        row.volume_type.clone(),
        row.gib.map(|gib| gib.to_string()),
        Some(row.use_state().name().to_owned()),
        row.since.clone(),
        row.monthly_cost.map(|cost| cost.to_string()),
        row.monthly_cost.and(currency).map(str::to_owned),
        row.storage_class.clone(),
        row.cluster.as_deref().map(csv::keeping_digits),
        row.account.as_deref().map(csv::keeping_digits),
        row.region.clone(),
        row.attached.map(|is_attached| is_attached.to_string()),
        Some(row.backup.state.name().to_owned()),
        Some(row.backup.plans.join(" ")),
        row.backup.last_snapshot.clone(),
    ];
    let tags = keys
        .iter()
        .map(|key| row.tags.as_ref()?.get(key).map(csv::keeping_digits));
    fixed
        .into_iter()
        .chain(tags)
        .map(Option::unwrap_or_default)
        .collect()
}
