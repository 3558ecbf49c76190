//! The inventory for a terminal: the totals, the groups, and the costliest volumes.

use super::totals::Total;
use super::{GroupKey, Inventory, Layout, Row, figures};
use crate::output::Detail;
use crate::output::page::Page;
use crate::output::terminal::DIM;

/// How many groups and how many volumes are shown without `--wide`.
const SHOWN: usize = 20;
const NO_VALUE: &str = "(none)";

pub fn page(inventory: &Inventory, layout: Layout) -> Page {
    let Inventory {
        resources,
        groups,
        totals,
        group_by,
        currency,
        ..
    } = inventory;
    let limit = if layout == Layout::Volumes(Detail::Grouped) {
        SHOWN
    } else {
        usize::MAX
    };
    let cost = currency
        .as_ref()
        .map_or_else(|| "COST".to_owned(), |currency| format!("{currency}/MONTH"));
    let sums = ["VOLUMES", "GiB", cost.as_str(), "UNPRICED"];
    let mut page = Page::default();

    let lines = [
        ("all", totals.all),
        ("unattributed", totals.unattributed),
        ("unused", totals.unused),
    ];
    let uncovered = inventory
        .knows_backups()
        .then_some(("no backup", totals.uncovered));
    let rows = lines
        .into_iter()
        .chain(uncovered)
        .map(|(name, total)| [name.to_owned()].into_iter().chain(cells(total)).collect());
    page.table_of(["TOTAL"].into_iter().chain(sums), rows);

    if !group_by.is_empty() && !groups.is_empty() {
        page.blank();
        let rows = groups.iter().take(limit).map(|group| {
            let values = group
                .values
                .iter()
                .map(|value| value.as_deref().unwrap_or(NO_VALUE).to_owned());
            values
                .chain(cells(group.total))
                .chain([figures::money(group.unused.monthly_cost)])
                .collect()
        });
        page.table_of(
            group_by
                .iter()
                .map(GroupKey::title)
                .chain(sums)
                .chain(["OF IT UNUSED"]),
            rows,
        );
        say_what_is_left(&mut page, groups.len(), limit);
    }

    if !resources.is_empty() && layout != Layout::Totals {
        page.blank();
        let header = [
            "RESOURCE",
            "CLAIM",
            "TYPE",
            "GiB",
            "STATE",
            "SINCE",
            cost.as_str(),
        ];
        let (clusters, backups) = (inventory.has_several_clusters(), inventory.knows_backups());
        let more = [
            clusters.then_some("CLUSTER"),
            backups.then_some("BACKUP"),
            backups.then_some("SNAPSHOT"),
        ];
        let rows = resources.iter().take(limit).map(|row| {
            let cells = [
                row.cluster.clone().unwrap_or_default(),
                row.backup.summary(),
                row.backup
                    .last_snapshot_day()
                    .unwrap_or_default()
                    .to_owned(),
            ];
            volume(row)
                .into_iter()
                .chain(
                    cells
                        .into_iter()
                        .zip(more)
                        .filter_map(|(cell, title)| title.and(Some(cell))),
                )
                .collect()
        });
        page.table_of(header.into_iter().chain(more.into_iter().flatten()), rows);
        say_what_is_left(&mut page, resources.len(), limit);
    }
    page.blank();
    page.line(
        DIM,
        format!("Unattributed: {}.", inventory.meaning_of_unattributed()),
    );
    if let Some(source) = &inventory.price_source {
        page.line(DIM, source);
    }
    page
}

fn say_what_is_left(page: &mut Page, all: usize, limit: usize) {
    if all > limit {
        page.line(
            DIM,
            format!(
                "and {} more, which --wide lists",
                figures::whole(all - limit)
            ),
        );
    }
}

fn cells(total: Total) -> [String; 4] {
    [
        figures::whole(total.volumes),
        figures::gib(total.gib),
        figures::money(total.monthly_cost),
        figures::whole(total.unpriced),
    ]
}

fn volume(row: &Row) -> [String; 7] {
    let mut claim = row.claim_name();
    if !row.shared_with.is_empty() {
        claim += &format!(" +{}", row.shared_with.len());
    }
    [
        row.resource.clone(),
        claim,
        row.volume_type.clone().unwrap_or_default(),
        row.gib.map(figures::gib).unwrap_or_default(),
        if row.state == row.use_state() {
            row.state.name().to_owned()
        } else {
            format!("{}, attached", row.state.name())
        },
        row.since.clone().unwrap_or_default(),
        figures::money(row.monthly_cost),
    ]
}
