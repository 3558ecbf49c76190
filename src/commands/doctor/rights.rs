//! Checks the RBAC rights that a controller with these settings needs.

use futures::future::join_all;
use pvc_tagger_core::index::{WatchId, WatchedKind};

use super::NOTHING_WORKS;
use crate::cluster::access;
use crate::cluster::access::Right;
use crate::cluster::watch::{Scope, VOLUMES, api_resource};
use crate::commands::{Config, Session};
use crate::output::doctor::{Area, Check};
use crate::telemetry::Capability;

struct Need {
    right: Right,
    verbs: &'static [&'static str],
    /// What does not work without it.
    lost: &'static str,
}

pub async fn check(session: &Session, scope: &Scope) -> Vec<Check> {
    let needs = needs(&session.config, scope);
    let mut checks = join_all(needs.iter().map(|need| check_need(session, need))).await;
    if session.config.lease_namespace.is_none() {
        let why =
            "its namespace is not known here; pass --lease-lock-namespace or --from-deployment";
        checks.push(Check::new(Area::Rbac, "get, create, update leases").unchecked(why));
    }
    checks
}

/// Whether the caller has none of the rights that even the least of controllers has, and so only means to look.
pub async fn is_reader(session: &Session) -> bool {
    let Config {
        lease_name,
        lease_namespace,
        ..
    } = &session.config;
    let lease = Right {
        group: "coordination.k8s.io".to_owned(),
        resource: "leases".to_owned(),
        namespace: lease_namespace.clone(),
        name: Some(lease_name.clone()),
    };
    let volumes = right_to(&WatchId {
        watched_kind: VOLUMES,
        namespace: None,
    });
    let may = async |right, verb| {
        access::is_allowed(&session.cluster, None, right, verb)
            .await
            .ok()
    };
    may(&volumes, "list").await == Some(true)
        && may(&lease, "update").await == Some(false)
        && may(&volumes, "patch").await == Some(false)
}

fn needs(config: &Config, scope: &Scope) -> Vec<Need> {
    let watch_ids = scope.watch_ids();
    let mut needs = Vec::new();
    for watch_id in &watch_ids {
        let right = right_to(watch_id);
        let lost = scope
            .capability(watch_id.watched_kind)
            .map_or(NOTHING_WORKS, Capability::loss);
        needs.push(Need {
            right: right.clone(),
            verbs: &["list", "watch"],
            lost,
        });
        match watch_id.watched_kind {
            WatchedKind::Storage(_) if config.record_ownership => {
                needs.push(Need {
                    right,
                    verbs: &["get", "patch"],
                    lost: Capability::Record.loss(),
                });
            }
            WatchedKind::Claims if config.annotate_claims => {
                needs.push(Need {
                    right,
                    verbs: &["patch"],
                    lost: Capability::ClaimAnnotations.loss(),
                });
            }
            WatchedKind::Policies => {
                let right = Right {
                    resource: format!("{}/status", right.resource),
                    ..right
                };
                needs.push(Need {
                    right,
                    verbs: &["patch"],
                    lost: Capability::PolicyStatus.loss(),
                });
            }
            _ => {}
        }
    }
    if config.events {
        for watch_id in watch_ids
            .iter()
            .filter(|watch_id| watch_id.watched_kind == WatchedKind::Claims)
        {
            let right = Right {
                group: "events.k8s.io".to_owned(),
                resource: "events".to_owned(),
                ..right_to(watch_id)
            };
            needs.push(Need {
                right,
                verbs: &["create", "patch"],
                lost: Capability::Events.loss(),
            });
        }
    }
    if let Some(namespace) = &config.lease_namespace {
        let right = Right {
            group: "coordination.k8s.io".to_owned(),
            resource: "leases".to_owned(),
            namespace: Some(namespace.clone()),
            name: Some(config.lease_name.clone()),
        };
        needs.push(Need {
            right,
            verbs: &["get", "create", "update"],
            lost: NOTHING_WORKS,
        });
    }
    needs
}

fn right_to(watch_id: &WatchId) -> Right {
    let resource = api_resource(watch_id.watched_kind);
    let namespace = watch_id.namespace.as_deref().map(str::to_owned);
    let right = Right {
        group: resource.group,
        resource: resource.plural,
        namespace: None,
        name: None,
    };
    match watch_id.watched_kind {
        // A Namespace is not inside itself: it is a cluster-wide object with that name.
        WatchedKind::Namespaces => Right {
            name: namespace,
            ..right
        },
        _ => Right { namespace, ..right },
    }
}

async fn check_need(session: &Session, need: &Need) -> Check {
    let check = Check::new(Area::Rbac, describe(need));
    let mut missing = Vec::new();
    for verb in need.verbs {
        match access::is_allowed(
            &session.cluster,
            session.account.as_ref(),
            &need.right,
            verb,
        )
        .await
        {
            Ok(true) => {}
            Ok(false) => missing.push(*verb),
            Err(error) => return check.unchecked(error),
        }
    }
    if missing.is_empty() {
        return check;
    }
    let check = check.of_writers(!missing.contains(&"list"));
    let verbs = missing.join(", ");
    check
        .failed(format!("not allowed to {verbs}"), need.lost)
        .with_fix(fix(&need.right, &verbs))
}

fn describe(Need { right, verbs, .. }: &Need) -> String {
    let mut text = format!("{} {}", verbs.join(", "), right.resource);
    if let Some(name) = &right.name {
        text += &format!(" {name}");
    }
    if let Some(namespace) = &right.namespace {
        text += &format!(" in {namespace}");
    }
    text
}

fn fix(
    Right {
        group,
        resource,
        namespace,
        ..
    }: &Right,
    verbs: &str,
) -> String {
    let role = match namespace {
        Some(namespace) => format!("Role in {namespace}"),
        None => "ClusterRole".to_owned(),
    };
    format!(
        "add to a {role}: {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"
    )
}
