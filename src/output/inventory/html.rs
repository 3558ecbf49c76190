//! The inventory as one page that needs nothing else, for a reader who does not know Kubernetes.
//!
//! Headlines and charts are plain markup. The volumes are data, of which a script shows one page at a time.

use std::io;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pvc_tagger_core::model::printable;
use serde_json::{Value, json};

use super::chart::{Bar, Measure, chart};
use super::totals::{self, Total};
use super::{Inventory, Row, State, figures};
use crate::output::Error;

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = include_str!("report.js");
/// The browser refuses any request, whatever the page holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const NO_VALUE: &str = "(none)";

pub fn page(inventory: &Inventory) -> Result<String, Error> {
    let Inventory { context, totals, resources, .. } = inventory;
    let has_prices = resources.iter().any(|row| row.monthly_cost.is_some());
    let measure = if has_prices { Measure::Cost } else { Measure::Size };
    let unattributed = match context.group_by.as_slice() {
        [] => "No tag says whose they are".to_owned(),
        keys => format!("No value for {}", keys.join(" or ")),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Storage costs, " (context.day) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "Storage costs" }
                    p { (context.place) ", " (context.day) ". " (context.price_source.unwrap_or_default()) }
                }
                @for caveat in &context.caveats {
                    p.caveat { (printable(caveat)) }
                }
                section.headlines {
                    (headline(inventory, measure, "All volumes", "Each counted once", totals.all))
                    (headline(inventory, measure, "Unattributed", &unattributed, totals.unattributed))
                    (headline(inventory, measure, "Unused", "Idle or left behind", totals.unused))
                }
                @if !resources.is_empty() {
                    section.charts { (chart_of_groups(inventory, measure)) (chart_of_states(resources, measure)) }
                    (volumes(inventory))
                    script id="data" type="application/json" { (PreEscaped(data(resources)?)) }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        }
    };
    Ok(page.into_string() + "\n")
}

fn headline(inventory: &Inventory, measure: Measure, title: &str, meaning: &str, total: Total) -> Markup {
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

/// By namespace, if no tags were chosen.
fn chart_of_groups(inventory: &Inventory, measure: Measure) -> Markup {
    let bar = |values: Vec<Option<&str>>, total| {
        let labels: Vec<&str> = values.iter().map(|value| value.unwrap_or(NO_VALUE)).collect();
        Bar { label: labels.join(" / "), class: if values.contains(&None) { "unattributed" } else { "group" }, total }
    };
    let (subject, bars) = if inventory.context.group_by.is_empty() {
        let namespaces = totals::by_namespace(&inventory.resources);
        ("namespace".to_owned(), namespaces.into_iter().map(|(name, total)| bar(vec![name], total)).collect())
    } else {
        let groups = inventory.groups.iter();
        let bars = groups.map(|group| bar(group.values.iter().map(Option::as_deref).collect(), group.total));
        (inventory.context.group_by.join(" / "), bars.collect())
    };
    chart(&format!("{} by {subject}", measure.name()), bars, measure)
}

fn chart_of_states(rows: &[Row], measure: Measure) -> Markup {
    let bar = |(state, total): (State, Total)| Bar {
        label: format!("{}: {}", state.name(), meaning(state)),
        class: state.name(),
        total,
    };
    chart(&format!("{} by state", measure.name()), totals::by_state(rows).into_iter().map(bar).collect(), measure)
}

fn meaning(state: State) -> &'static str {
    match state {
        State::InUse => "a workload has it",
        State::Unused => "claimed, but idle",
        State::Released => "its claim is gone",
        State::Orphan => "lost to the cluster",
        State::Unknown => "may be in use",
    }
}

fn volumes(inventory: &Inventory) -> Markup {
    let cost = inventory.currency.as_ref().map_or_else(|| "Cost".to_owned(), |code| format!("{code} a month"));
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
                        @for (position, key) in inventory.context.group_by.iter().enumerate() {
                            (column(&format!("group{position}"), key))
                        }
                        (column("resource", "Cloud volume"))
                        (column("type", "Type"))
                        (column("state", "State"))
                        (column("since", "Since"))
                        (column("gib", "GiB"))
                        (column("cost", &cost))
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
fn data(rows: &[Row]) -> Result<String, Error> {
    let rows: Vec<Value> = rows.iter().map(fields).collect();
    Ok(serde_json::to_string(&rows).map_err(io::Error::from)?.replace('<', "\\u003c"))
}

/// By the `data-field` of each column.
fn fields(row: &Row) -> Value {
    let claims =
        std::iter::once(row.claim_name()).chain(row.shared_with.iter().cloned()).collect::<Vec<_>>().join(", ");
    let tags = row.tags.as_ref().map(|tags| {
        tags.iter().map(|(key, value)| format!("{}={}", printable(key), printable(value))).collect::<Vec<_>>()
    });
    let mut fields = json!({
        "claim": Some(printable(&claims)).filter(|claims| !claims.is_empty()),
        "resource": printable(&row.resource),
        "type": row.volume_type.as_deref().map(printable),
        "state": row.state,
        "since": row.since,
        "gib": row.gib,
        "cost": row.monthly_cost,
        "tags": tags,
    });
    for (position, value) in row.group.iter().enumerate() {
        fields[format!("group{position}")] = json!(value.as_deref().map(printable));
    }
    fields
}
