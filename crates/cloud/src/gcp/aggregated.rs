//! One page of a list of disks across all zones and regions. `D` is what is read of each disk.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Without this, one zone's outage fails the whole list.
pub(super) const PARTIAL_SUCCESS: (&str, &str) = ("returnPartialSuccess", "true");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AggregatedPage<D> {
    /// By `zones/ZONE` or `regions/REGION`.
    #[serde(default = "BTreeMap::new")]
    pub items: BTreeMap<String, AggregatedScope<D>>,
    #[serde(default)]
    pub unreachables: Vec<String>,
    pub next_page_token: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct AggregatedScope<D> {
    #[serde(default = "Vec::new")]
    pub disks: Vec<D>,
}
