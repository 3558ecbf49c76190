//! Checks that the cluster has the CRDs that the settings rely on.

use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::OwnerKind;

use crate::cluster::watch::{SNAPSHOTS, Scope, api_resource};
use crate::cluster::{access, discovery};
use crate::commands::Session;
use crate::output::doctor::{Area, Check};
use crate::telemetry::Capability;

pub async fn check(session: &Session, scope: &Scope) -> Vec<Check> {
    let mut checks = vec![Check::new(
        Area::Cluster,
        format!("Kubernetes {} at {}", session.version, session.cluster.url),
    )];
    for &watched_kind in &scope.optional {
        if matches!(watched_kind, WatchedKind::Policies | SNAPSHOTS) {
            checks.push(check_definition(session, watched_kind).await);
        }
    }
    for &kind in &session.config.settings.owner_kinds {
        checks.push(check_owner_kind(session, kind).await);
    }
    checks
}

async fn check_owner_kind(session: &Session, kind: OwnerKind) -> Check {
    let check = Check::new(Area::Cluster, format!("the owner kind {kind} is installed"));
    match discovery::owner_resource(&session.cluster, kind).await {
        Ok(_) => check,
        Err(error) if error.is_not_found() => check.failed(error.to_string(), Capability::Owners.loss()).with_fix(
            "install it, or give --owner-kinds the name that `kubectl api-resources --namespaced -o name` lists",
        ),
        Err(error) => check.unchecked(error),
    }
}

async fn check_definition(session: &Session, watched_kind: WatchedKind) -> Check {
    let resource = api_resource(watched_kind);
    let check = Check::new(
        Area::Cluster,
        format!("the {} CRD is installed", resource.kind),
    );
    match access::is_served(&session.cluster, &resource).await {
        Ok(true) => check,
        Ok(false) if watched_kind == SNAPSHOTS => check
            .failed("it is not", Capability::Snapshots.loss())
            .with_fix("install the CSI snapshot controller"),
        Ok(false) => Check::new(
            Area::Cluster,
            "the optional TagPolicy CRD is not installed; `pvc-tagger crd` prints it",
        ),
        Err(error) => check.unchecked(error),
    }
}
