//! The inventory as Prometheus gauges. They are made afresh for each run, so a series that has gone is gone.

use std::collections::{BTreeMap, HashSet};

use prometheus::{Gauge, GaugeVec, Opts, Registry, TextEncoder};
use pvc_tagger_cloud::prices::GIB;

use super::totals::{self, Total};
use super::{GroupKey, Inventory, Row};

const PREFIX: &str = "k8s_pvc_tagger_inventory";
/// Tenants choose tag values, so beyond this many sets of labels the cheapest are added up under [`OTHER`].
const MAX_SERIES: usize = 2000;
const OTHER: &str = "(other)";

/// The label for a tag's key, such as `tag_cost_center`.
pub fn label(key: &str) -> String {
    format!(
        "tag_{}",
        key.to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}

/// A time of 0 lets an alert tell an exporter that has never succeeded.
pub fn before_first_run() -> prometheus::Result<String> {
    encode(&Registry::new(), 0)
}

pub fn text(inventory: &Inventory) -> prometheus::Result<String> {
    let tags: Vec<_> = inventory
        .group_by
        .iter()
        .filter(|key| key.tag().is_some())
        .collect();
    let mut keys = vec![
        GroupKey::State,
        GroupKey::Backup,
        GroupKey::Namespace,
        GroupKey::Class,
    ];
    keys.extend(tags.iter().copied().cloned());
    let mut names = ["state", "backup", "namespace", "storageclass"]
        .map(str::to_owned)
        .to_vec();
    names.extend(tags.iter().map(|key| label(key.name())));

    let registry = Registry::new();
    let gauge = |name: &str, help: &str, labels: &[String]| {
        let labels: Vec<&str> = labels.iter().map(String::as_str).collect();
        let gauge = GaugeVec::new(Opts::new(format!("{PREFIX}_{name}"), help), &labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let volumes = gauge("volumes", "Cloud volumes.", &names)?;
    let bytes = gauge("bytes", "Their provisioned size.", &names)?;
    let unpriced = gauge(
        "unpriced_volumes",
        "Those of them that have no price.",
        &names,
    )?;
    let cost = gauge(
        "monthly_cost",
        "The estimated monthly cost of those that have a price.",
        &names,
    )?;
    for (labels, total) in bounded_series(&inventory.resources, &keys) {
        volumes
            .get_metric_with_label_values(&labels)?
            .set(total.volumes as f64);
        bytes
            .get_metric_with_label_values(&labels)?
            .set(total.gib * GIB as f64);
        unpriced
            .get_metric_with_label_values(&labels)?
            .set(total.unpriced as f64);
        if let Some(money) = total.monthly_cost {
            cost.get_metric_with_label_values(&labels)?
                .set(money.as_f64());
        }
    }

    let missing = gauge(
        "missing_required_volumes",
        "Volumes that lack a key which a TagPolicy requires.",
        &["namespace", "key"].map(str::to_owned),
    )?;
    let mut seen = HashSet::new();
    for row in &inventory.resources {
        for key in &row.missing_keys {
            let labels = [row.namespace.as_deref().unwrap_or_default(), key];
            let has_room =
                seen.contains(&labels) || (seen.len() < MAX_SERIES && seen.insert(labels));
            missing
                .get_metric_with_label_values(&if has_room { labels } else { [OTHER, key] })?
                .inc();
        }
    }
    encode(&registry, inventory.time.as_second())
}

fn encode(registry: &Registry, time: i64) -> prometheus::Result<String> {
    let last_run = Gauge::new(
        format!("{PREFIX}_last_success_timestamp_seconds"),
        "When the figures were read.",
    )?;
    last_run.set(time as f64);
    registry.register(Box::new(last_run))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

/// The first two `keys` have few values, and are kept in every series.
fn bounded_series(rows: &[Row], keys: &[GroupKey]) -> BTreeMap<Vec<String>, Total> {
    let mut series = BTreeMap::new();
    for (rank, group) in totals::groups(rows, keys).into_iter().enumerate() {
        let mut labels: Vec<String> = group
            .values
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect();
        if rank >= MAX_SERIES {
            labels[2..].fill(OTHER.to_owned());
        }
        series
            .entry(labels)
            .and_modify(|total| *total = Total::sum([*total, group.total]))
            .or_insert(group.total);
    }
    series
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn many_values_make_few_series_that_still_add_up() {
        let row = |number: usize| json!({"resource": "vol-1", "state": "in-use", "monthlyCost": 1, "tags": {"team": number.to_string()}});
        let rows: Vec<Row> = (0..MAX_SERIES + 50)
            .map(|number| serde_json::from_value(row(number)).unwrap())
            .collect();
        let series = bounded_series(
            &rows,
            &[GroupKey::State, GroupKey::Backup, GroupKey::new("team")],
        );
        assert_eq!(series.len(), MAX_SERIES + 1);
        assert_eq!(
            series[&["in-use", "unknown", OTHER].map(str::to_owned).to_vec()].volumes,
            50
        );
    }
}
