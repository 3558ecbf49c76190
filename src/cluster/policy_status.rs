//! Writes TagPolicy status. A write follows a change in what this process found, never a change in the
//! stored status, so installations that disagree cannot fight.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ListParams, Patch, PatchParams};
use pvc_tagger_core::problem::ObjectRef;
use pvc_tagger_core::text::clip;
use serde_json::json;
use tokio::sync::watch;

use super::policy::{TagPolicy, TagPolicyStatus};
use super::{ApiError, Cluster};
use crate::telemetry::{Capability, Metrics};

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub policy: ObjectRef,
    pub generation: i64,
    pub faults: Vec<String>,
    /// Only an installation that sees every namespace can count.
    pub counts: Option<Counts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub matched: i64,
    pub compliant: i64,
}

pub async fn publish(cluster: Cluster, mut findings: watch::Receiver<Vec<Finding>>, metrics: Arc<Metrics>) {
    let api = Api::<TagPolicy>::all(cluster.client);
    let mut written: HashMap<Arc<str>, Finding> = HashMap::new();
    loop {
        let current = findings.borrow_and_update().clone();
        written.retain(|_, earlier| current.contains(earlier));
        let mut pause = None;
        for finding in current {
            if written.contains_key(&finding.policy.uid) {
                continue;
            }
            match write(&api, &finding).await {
                Ok(()) => {
                    metrics.restore(Capability::PolicyStatus, "");
                    written.insert(finding.policy.uid.clone(), finding);
                }
                Err(error) if error.is_forbidden() => {
                    metrics.degrade(Capability::PolicyStatus, "", &error);
                    pause = Some(Duration::from_secs(30));
                    break;
                }
                Err(error) => {
                    tracing::debug!(policy = &*finding.policy.name, %error, "Cannot write the policy's status");
                    pause = Some(Duration::from_secs(1));
                }
            }
        }
        match pause {
            Some(pause) => tokio::time::sleep(pause).await,
            None if findings.changed().await.is_err() => return,
            None => {}
        }
    }
}

async fn write(api: &Api<TagPolicy>, finding: &Finding) -> Result<(), ApiError> {
    let name = &finding.policy.name;
    // By list, which the watch needs anyway, so that no `get` right is needed.
    let listed = ApiError::timed(api.list(&ListParams::default().fields(&format!("metadata.name={name}")))).await?;
    let is_current = |policy: &TagPolicy| policy.metadata.generation == Some(finding.generation);
    let Some(policy) = listed.items.into_iter().find(is_current) else { return Ok(()) };
    let stored = policy.status.unwrap_or_default();
    let (status, reason, message) = match finding.faults.as_slice() {
        [] => ("True", "Valid", "The policy is in force.".to_owned()),
        faults => ("False", "InvalidSpec", clip(&faults.join("; "), 4096).into_owned()),
    };
    let unchanged = stored.conditions.iter().find(|condition| condition.type_ == "Ready" && condition.status == status);
    let ready = Condition {
        type_: "Ready".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: Some(finding.generation),
        last_transition_time: unchanged
            .map_or_else(|| Time(Timestamp::now()), |condition| condition.last_transition_time.clone()),
    };
    let wanted = TagPolicyStatus {
        conditions: vec![ready],
        matched_claims: finding.counts.map(|counts| counts.matched).or(stored.matched_claims),
        compliant_claims: finding.counts.map(|counts| counts.compliant).or(stored.compliant_claims),
    };
    if json!(wanted) != json!(stored) {
        let patch = json!({"metadata": {"resourceVersion": policy.metadata.resource_version}, "status": wanted});
        ApiError::timed(api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    }
    Ok(())
}
