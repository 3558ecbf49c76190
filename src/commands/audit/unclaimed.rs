//! Findings about volumes that no claim has.

use pvc_tagger_cloud::prices::gib;
use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{Link, ObjectRef, ResourceId, StorageObject, Usage, quoted};

use super::findings::{about, missing_tags};
use crate::cloud::ClusterDisk;
use crate::commands::cluster_view::ClusterView;
use crate::commands::readings;
use crate::commands::readings::CloudTags;
use crate::commands::view::ResourceView;
use crate::output::audit::{Finding, FindingKind};

/// A released volume still costs money, so it needs the `required_keys` as any other does.
pub fn released(
    cluster_view: &ClusterView,
    volume: &StorageObject,
    readings: &CloudTags,
    required_keys: &[String],
) -> Vec<Finding> {
    let Ok(id) = cluster_view.planner.resource(volume) else {
        return Vec::new();
    };
    let view = cluster_view.view(id, readings);
    if let Some(failure) = view.failure()
        && readings::is_gone(failure)
    {
        return vec![about(
            volume,
            readings,
            FindingKind::Gone,
            readings::problem(id, failure).message,
        )];
    }

    let mut finding = about(
        volume,
        readings,
        FindingKind::Released,
        format!("{} is retained and has no claim.", volume.id),
    );
    if let Some((claim, through)) = successor(&cluster_view.index, id) {
        let ObjectRef {
            namespace, name, ..
        } = claim;
        finding.detail += &format!(
            " Its storage is not free: {namespace}/{name} has it through {}.",
            through.id
        );
        return vec![finding];
    }
    add_use(&mut finding, &view);
    let mut findings = vec![finding];
    match view.failure() {
        None => {
            for (key, detail) in missing_tags(&view, required_keys.iter().collect()) {
                findings.push(Finding {
                    key: Some(key.clone()),
                    ..about(volume, readings, FindingKind::MissingTag, detail)
                });
            }
        }
        Some(failure) => findings.push(about(
            volume,
            readings,
            FindingKind::Unknown,
            readings::problem(id, failure).message,
        )),
    }
    findings
}

/// A claim that has the same resource through another PersistentVolume, in any namespace.
fn successor<'a>(index: &'a Index, id: &ResourceId) -> Option<(&'a ObjectRef, &'a StorageObject)> {
    index
        .storage_objects_of(id)
        .find_map(|storage| match &storage.link {
            Link::Claim(claim) if !storage.is_released() => Some((claim, storage)),
            _ => None,
        })
}

pub fn orphan(
    cluster_view: &ClusterView,
    ClusterDisk {
        id,
        found,
        namespace,
        claim,
        ..
    }: &ClusterDisk,
    cluster: &str,
) -> Finding {
    let mut detail = format!(
        "It is tagged for the cluster {}, and no PersistentVolume names it.",
        quoted(cluster)
    );
    let size = found.disk.provisioned.bytes.map(gib);
    if let Some(size) = size {
        detail += &format!(" It has {size} GiB.");
    }
    let mut finding = Finding::new(FindingKind::Orphan, id.to_string(), detail);
    finding.namespace.clone_from(namespace);
    finding.claim.clone_from(claim);
    finding.gib = size;
    add_use(&mut finding, &cluster_view.view_of(id, Some(Ok(found))));
    finding
}

fn add_use(finding: &mut Finding, view: &ResourceView) {
    if let Some(day) = view.idle_since() {
        finding.detail += &format!(" It has been left behind since {day}.");
        finding.since = Some(day.to_string());
    }
    let Some(found) = view
        .found()
        .filter(|found| found.attachment != Usage::Unknown)
    else {
        return;
    };
    finding.detail += &match (found.attachment, found.disk.machines.as_slice()) {
        (Usage::InUse, []) => " It is attached.".to_owned(),
        (Usage::InUse, machines) => format!(" It is attached to {}.", machines.join(" and ")),
        _ => " It is not attached.".to_owned(),
    };
    finding.attached_to = Some(found.disk.machines.clone());
}
