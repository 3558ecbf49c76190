//! The inventory as one page that needs nothing else, for a reader who does not know Kubernetes.
//!
//! Headlines and charts are plain markup. The volumes are data, of which a script shows one page at a time.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pvc_tagger_core::model::printable;
use serde_json::{Value, json};

use super::chart::{Bar, Measure, chart};
use super::totals::{self, Total, VolumeGroup};
use super::{GroupKey, Inventory, Row, VolumeState, figures};

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = include_str!("report.js");
/// The browser refuses any request, whatever the page holds.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const NO_VALUE: &str = "(none)";
const BY_CLUSTER: [GroupKey; 1] = [GroupKey::Cluster];

pub fn page(inventory: &Inventory) -> String {
    let Inventory {
        group_by,
        totals,
        resources,
        ..
    } = inventory;
    let has_prices = resources.iter().any(|row| row.monthly_cost.is_some());
    let measure = if has_prices {
        Measure::Cost
    } else {
        Measure::Size
    };
    let keys = if group_by.is_empty() {
        vec![GroupKey::Namespace]
    } else {
        group_by.clone()
    };
    let groups = totals::groups(resources, &keys);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Storage costs, " (inventory.day()) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "Storage costs" }
                    p {
                        (printable(&inventory.place)) ", "
                        @for limit in &inventory.limited_to { "only " (printable(limit)) ", " }
                        (inventory.day()) ". " (printable(inventory.price_source.as_deref().unwrap_or_default()))
                    }
                }
                @for caveat in &inventory.notes {
                    p.caveat { (printable(caveat)) }
                }
                section.headlines {
                    (headline(inventory, measure, "All volumes", "Each counted once", totals.all))
                    (headline(inventory, measure, "Unattributed", &inventory.meaning_of_unattributed(), totals.unattributed))
                    (headline(inventory, measure, "Unused", "Idle or left behind", totals.unused))
                    @if inventory.knows_backups() {
                        (headline(inventory, measure, "No backup", "Claimed, and in no backup plan", totals.uncovered))
                    }
                }
                @if !resources.is_empty() {
                    section.charts {
                        (chart_of_groups(&keys, &groups, measure))
                        @if inventory.has_several_clusters() && keys != BY_CLUSTER {
                            (chart_of_groups(&BY_CLUSTER, &totals::groups(resources, &BY_CLUSTER), measure))
                        }
                        (chart_of_states(resources, measure))
                    }
                    (table_of_groups(inventory, &keys, &groups))
                    (volumes(inventory))
                    script id="data" type="application/json" { (PreEscaped(data(inventory))) }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn headline(
    inventory: &Inventory,
    measure: Measure,
    title: &str,
    meaning: &str,
    total: Total,
) -> Markup {
    let share = 100.0 * measure.of(total) / measure.of(inventory.totals.all);
    let is_part = total.volumes < inventory.totals.all.volumes;
    html! {
        article.card {
            h2 { (title) }
            p.amount {
                (measure.text(total))
                @if let (Measure::Cost, Some(_), Some(currency)) = (measure, total.monthly_cost, &inventory.currency) {
                    " " small { (currency) " a month" }
                }
            }
            p {
                (figures::volumes(total.volumes)) ", " (figures::gib(total.gib)) " GiB"
                @if total.unpriced > 0 { ", " strong { (figures::whole(total.unpriced)) " without a price" } }
            }
            p.aside {
                (printable(meaning))
                @if is_part && share > 0.0 { (format!(": {share:.1}% of the total")) }
            }
        }
    }
}

fn chart_of_groups(keys: &[GroupKey], groups: &[VolumeGroup], measure: Measure) -> Markup {
    let bar = |VolumeGroup { values, total, .. }: &VolumeGroup| {
        let labels: Vec<&str> = values
            .iter()
            .map(|value| value.as_deref().unwrap_or(NO_VALUE))
            .collect();
        Bar {
            label: labels.join(" / "),
            class: if values.contains(&None) {
                "unattributed"
            } else {
                "group"
            },
            total: *total,
        }
    };
    let subject = keys
        .iter()
        .map(GroupKey::title)
        .collect::<Vec<_>>()
        .join(" / ");
    chart(
        &format!("{} by {subject}", measure.name()),
        groups.iter().map(bar).collect(),
        measure,
    )
}

/// Every group, where the chart has only the largest.
fn table_of_groups(inventory: &Inventory, keys: &[GroupKey], groups: &[VolumeGroup]) -> Markup {
    let figures = |total: Total, unused: Total| {
        html! {
            td.number { (figures::whole(total.volumes)) }
            td.number { (figures::gib(total.gib)) }
            td.number { (figures::money(total.monthly_cost)) }
            td.number { (figures::money(total.monthly_cost.and(unused.monthly_cost))) }
            td.number { (figures::whole(total.unpriced)) }
        }
    };
    html! {
        section.card.groups {
            h2 { "Totals" }
            div.scroll {
                table {
                    thead { tr {
                        @for key in keys { th scope="col" { (printable(key.title())) } }
                        @for title in ["Volumes", "GiB", &cost_title(inventory), "Of it unused", "Without a price"] {
                            th.number scope="col" { (printable(title)) }
                        }
                    } }
                    tbody {
                        @for group in groups {
                            tr {
                                @for value in &group.values { td.name { (printable(value.as_deref().unwrap_or(NO_VALUE))) } }
                                (figures(group.total, group.unused))
                            }
                        }
                    }
                    tfoot { tr { td colspan=(keys.len()) { "All" } (figures(inventory.totals.all, inventory.totals.unused)) } }
                }
            }
        }
    }
}

fn cost_title(inventory: &Inventory) -> String {
    inventory
        .currency
        .as_ref()
        .map_or_else(|| "Cost".to_owned(), |code| format!("{code} a month"))
}

fn chart_of_states(rows: &[Row], measure: Measure) -> Markup {
    let bar = |(state, total): (VolumeState, Total)| Bar {
        label: format!("{}: {}", state.name(), meaning(state)),
        class: state.name(),
        total,
    };
    chart(
        &format!("{} by state", measure.name()),
        totals::by_state(rows).into_iter().map(bar).collect(),
        measure,
    )
}

fn meaning(state: VolumeState) -> &'static str {
    match state {
        VolumeState::InUse => "a workload has it",
        VolumeState::Unused => "claimed, but idle",
        VolumeState::Released => "its claim is gone",
        VolumeState::Orphan => "lost to the cluster",
        VolumeState::Unknown => "may be in use",
    }
}

fn volumes(inventory: &Inventory) -> Markup {
    let cost = cost_title(inventory);
    let column = |field: &str, title: &str| {
        html! {
            th scope="col" data-field=(field) { button type="button" { (printable(title)) } }
        }
    };
    html! {
        section.card.volumes {
            div.controls {
                input id="filter" type="search" aria-label="Filter" placeholder="Filter by name or tag";
                select id="state" aria-label="State" {
                    option value="" { "All states" }
                    @for (state, _) in totals::by_state(&inventory.resources) { option { (state.name()) } }
                }
                output id="sum" {}
            }
            noscript { "The list of volumes needs JavaScript." }
            div.scroll {
                table {
                    thead { tr {
                        (column("claim", "Claim"))
                        @if inventory.has_several_clusters() { (column("cluster", "Cluster")) }
                        @for (position, key) in inventory.group_by.iter().filter_map(GroupKey::tag).enumerate() {
                            (column(&format!("group{position}"), key))
                        }
                        (column("gib", "GiB"))
                        (column("cost", &cost))
                        (column("resource", "Cloud volume"))
                        (column("type", "Type"))
                        (column("state", "State"))
                        (column("since", "Since"))
                        @if inventory.knows_backups() { (column("backup", "Backup")) (column("snapshot", "Snapshot")) }
                        (column("tags", "Tags"))
                    } }
                    tbody {}
                }
            }
            nav.controls aria-label="Pages" {
                button id="previous" type="button" { "Previous" }
                span id="range" {}
                button id="next" type="button" { "Next" }
            }
        }
    }
}

/// JSON without a `<`, so that no tag can end the element that holds it.
fn data(inventory: &Inventory) -> String {
    let rows = inventory.resources.iter().map(|row| {
        fields(row, &inventory.group_by)
            .to_string()
            .replace('<', "\\u003c")
    });
    format!("[{}]", rows.collect::<Vec<_>>().join(","))
}

/// By the `data-field` of each column.
fn fields(row: &Row, group_by: &[GroupKey]) -> Value {
    let claims = std::iter::once(row.claim_name())
        .chain(row.shared_with.iter().cloned())
        .collect::<Vec<_>>()
        .join(", ");
    let tags = row.tags.as_ref().map(|tags| {
        tags.iter()
            .map(|(key, value)| format!("{}={}", printable(key), printable(value)))
            .collect::<Vec<_>>()
    });
    let mut fields = json!({
        "claim": Some(printable(&claims)).filter(|claims| !claims.is_empty()),
        "resource": printable(&row.resource),
        "type": row.volume_type.as_deref().map(printable),
        "state": row.use_state(),
        "cluster": row.cluster.as_deref().map(printable),
        "backup": printable(&row.backup.summary()),
        "snapshot": row.backup.last_snapshot_day().map(printable),
        "since": row.since,
        "gib": row.gib,
        "cost": row.monthly_cost,
        "tags": tags,
    });
    for (position, key) in group_by
        .iter()
        .filter(|key| key.tag().is_some())
        .enumerate()
    {
        fields[format!("group{position}")] = json!(key.value(row).map(printable));
    }
    fields
}
