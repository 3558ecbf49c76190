//! The zones and regions that a PV's labels and node affinity name.

use pvc_tagger_core::handle::gcp::region_of;
use pvc_tagger_core::model::StringMap;
use serde::Deserialize;

use super::or_default;

const ZONE_KEYS: [&str; 3] = [
    "topology.gke.io/zone",
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/zone",
];
const REGION_KEYS: [&str; 2] = [
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/region",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(deserialize_with = "or_default")]
    required: Selector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    #[serde(deserialize_with = "or_default")]
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerm {
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<NodeExpression>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeExpression {
    key: String,
    operator: String,
    #[serde(deserialize_with = "or_default")]
    values: Vec<String>,
}

pub struct Topology<'a> {
    pub labels: &'a StringMap,
    pub affinity: &'a NodeAffinity,
}

impl<'a> Topology<'a> {
    /// The zone, if exactly one is named.
    pub fn zone(&self) -> Option<&'a str> {
        the_only(self.zones())
    }

    /// The region, if all that is named lies in one.
    pub fn region(&self) -> Option<&'a str> {
        the_only(self.zones().map(region_of).chain(self.values(&REGION_KEYS)))
    }

    fn zones(&self) -> impl Iterator<Item = &'a str> {
        // The label of a regional disk joins its zones.
        self.values(&ZONE_KEYS).flat_map(|zones| zones.split("__"))
    }

    fn values(&self, keys: &'static [&'static str]) -> impl Iterator<Item = &'a str> {
        let labels = self.labels;
        let labelled = keys.iter().filter_map(move |key| labels.get(key));
        let expressions = self
            .affinity
            .required
            .node_selector_terms
            .iter()
            .flat_map(|term| &term.match_expressions);
        let required = expressions
            .filter(|expression| {
                expression.operator == "In" && keys.contains(&expression.key.as_str())
            })
            .flat_map(|expression| expression.values.iter().map(String::as_str));
        labelled.chain(required).filter(|value| !value.is_empty())
    }
}

fn the_only<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let first = names.next()?;
    names.all(|name| name == first).then_some(first)
}
