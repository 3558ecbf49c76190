//! Counts the released volumes that a proposed rename does not reach, since reports will show them under the old key.

use std::collections::BTreeMap;

use pvc_tagger_core::model::quoted;

use crate::cloud::Connection;
use crate::commands::cluster_view::ClusterView;
use crate::output::count;

pub async fn notes(connection: &Connection, cluster_view: &ClusterView) -> Vec<String> {
    let changed = cluster_view.index.policies().filter(|policy| {
        cluster_view
            .overlay
            .changed_policies
            .contains(&policy.id.name)
    });
    let renaming: Vec<_> = changed.filter(|policy| !policy.rename.is_empty()).collect();
    if renaming.is_empty() {
        return Vec::new();
    }
    let volumes = cluster_view.unclaimed_volumes().into_iter();
    let released: BTreeMap<_, _> = volumes
        .filter_map(|volume| {
            Some((
                cluster_view.planner.resource(volume).ok()?,
                volume.deleted_claim()?,
            ))
        })
        .collect();
    let readings = cluster_view
        .read(connection, released.keys().copied())
        .await;
    let mut left: BTreeMap<&str, usize> = BTreeMap::new();
    for (id, claim) in &released {
        let view = cluster_view.view(id, &readings);
        let Ok(plan) = view.plan() else { continue };
        let tags = plan.applied_to(&view.tags(), id.service());
        let labels = cluster_view
            .index
            .namespace_of(claim)
            .map(|namespace| &namespace.labels);
        let selecting = renaming
            .iter()
            .filter(|policy| policy.applies_to(claim, labels) != Some(false));
        for old in selecting
            .flat_map(|policy| policy.rename.keys())
            .filter(|old| id.service().lookup(&tags, old).is_some())
        {
            *left.entry(old).or_default() += 1;
        }
    }
    let note = |(old, volumes)| {
        format!(
            "the rename leaves the old key {} on {}",
            quoted(old),
            count(volumes, "released volume")
        )
    };
    left.into_iter().map(note).collect()
}
