//! Whether the API server reaches the webhook. It fails open, so nothing else would show that it does not.

use http::header::WARNING;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{PostParams, Resource};
use kube::client::Body;
use pvc_tagger_core::index::{Update, WatchedKind};
use pvc_tagger_core::model::{Admission, Object};
use serde_json::json;

use crate::cluster::ApiError;
use crate::cluster::watch::Scope;
use crate::commands::Session;
use crate::output::doctor::{Area, Check};
use crate::telemetry::Capability;

/// The webhook's warning repeats the name of the claim.
const CLAIM: &str = "pvc-tagger-doctor";

pub async fn check(session: &Session, scope: &Scope) -> Option<Check> {
    if !session.config.serves_webhook {
        return check_denials(session, scope).await;
    }
    let namespace = scope.namespaces.first().map_or("default", |name| name);
    let check = Check::new(
        Area::Cluster,
        format!("the webhook answers for a claim in {namespace}"),
    );
    Some(match is_warned(session, namespace).await {
        Ok(true) => check,
        Ok(false) => check
            .failed("a dry run of a mistaken claim drew no warning", Capability::Webhook.loss())
            .with_fix("check the ValidatingWebhookConfiguration, its caBundle, and the API server's way to the pods"),
        Err(error) => check.unchecked(format!("a dry run of a claim failed: {error}")),
    })
}

/// Other checks say if the policies cannot be listed.
async fn check_denials(session: &Session, scope: &Scope) -> Option<Check> {
    let watch_id = scope
        .watch_ids()
        .into_iter()
        .find(|watch_id| watch_id.watched_kind == WatchedKind::Policies)?;
    let mut denying = Vec::new();
    let note = |update| match update {
        Update::Upsert(Object::Policy(policy)) if policy.admission == Admission::Deny => {
            denying.push(policy.id.to_string())
        }
        _ => {}
    };
    session.list(&watch_id, None, note).await.ok()?;
    let check = Check::new(
        Area::Cluster,
        "the webhook is off, so `admission: Deny` refuses nothing",
    );
    (!denying.is_empty()).then(|| {
        check
            .noting(denying.join(", "))
            .with_fix("set the chart's webhook.enabled")
    })
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Request(#[from] kube::core::request::Error),
    #[error(transparent)]
    Cluster(#[from] ApiError),
    #[error("the API server answered {0}")]
    Refused(http::StatusCode),
}

/// The claim names a volume that does not exist, so that no policy can refuse it.
async fn is_warned(session: &Session, namespace: &str) -> Result<bool, Error> {
    let annotation = format!("{}/tags", session.config.settings.annotations.prefix());
    let claim = json!({
        "metadata": {"name": CLAIM, "annotations": {annotation: "{"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": CLAIM},
    });
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let watched_kind =
        kube::core::Request::new(PersistentVolumeClaim::url_path(&(), Some(namespace)));
    let request = watched_kind.create(&dry_run, claim.to_string().into_bytes())?;
    let response = ApiError::timed(session.cluster.client.send(request.map(Body::from))).await?;
    if !response.status().is_success() {
        return Err(Error::Refused(response.status()));
    }
    let mut warnings = response.headers().get_all(WARNING).iter();
    Ok(warnings.any(|warning| String::from_utf8_lossy(warning.as_bytes()).contains(CLAIM)))
}
