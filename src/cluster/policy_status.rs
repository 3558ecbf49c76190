//! Writes TagPolicy status. A write follows a change in what this process found, never a change in the
//! stored status, so installations that disagree cannot fight.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ListParams, Patch, PatchParams};
use pvc_tagger_cloud::pace::{Rate, TokenBucket};
use pvc_tagger_core::hold::HeldChange;
use pvc_tagger_core::model::{ObjectRef, clip, quoted};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::policy::{TagPolicy, TagPolicyStatus};
use super::{ApiError, Cluster};
use crate::telemetry::{Capability, Health};

/// Every new claim moves the counts of every policy that selects it, so writes of mere counts are rationed.
const COUNTS_OF_ONE: Rate = Rate {
    per_second: 0.1,
    burst: 3.0,
};
const COUNTS_OF_ALL: Rate = Rate {
    per_second: 5.0,
    burst: 20.0,
};

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyHealth {
    pub policy: ObjectRef,
    pub generation: i64,
    pub faults: Vec<String>,
    /// Its changes that wait for approval.
    pub held: Vec<HeldChange>,
    pub is_paused: bool,
    /// Only an installation that sees every namespace can count.
    pub counts: Option<Counts>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    pub matched: i64,
    pub compliant: i64,
    /// A few of the others, as `namespace/name`.
    pub non_compliant: Vec<String>,
}

/// The last try at one policy's status.
struct Tried {
    generation: i64,
    /// `None` if the write failed.
    written: Option<PolicyHealth>,
    at: Instant,
    token_bucket: TokenBucket,
}

/// Which status to write when.
struct StatusSchedule {
    /// By uid.
    tried: HashMap<Arc<str>, Tried>,
    token_bucket: TokenBucket,
}

impl StatusSchedule {
    fn new() -> Self {
        Self {
            tried: HashMap::new(),
            token_bucket: TokenBucket::new(COUNTS_OF_ALL),
        }
    }

    /// The finding that is due first, and when. A changed spec is due at once; counts and retries take turns.
    fn next(&mut self, findings: &[PolicyHealth], now: Instant) -> Option<(Instant, PolicyHealth)> {
        let present: HashSet<&str> = findings
            .iter()
            .map(|finding| &*finding.policy.uid)
            .collect();
        self.tried.retain(|uid, _| present.contains(&**uid));
        let mut rationed = Vec::new();
        for finding in findings {
            match self.tried.get(&finding.policy.uid) {
                Some(tried) if tried.written.as_ref() == Some(finding) => {}
                Some(tried) if tried.generation == finding.generation => {
                    let due = tried
                        .token_bucket
                        .ready_at()
                        .max(self.token_bucket.ready_at())
                        .max(now);
                    rationed.push(((due, tried.at), finding));
                }
                _ => return Some((now, finding.clone())),
            }
        }
        rationed
            .into_iter()
            .min_by_key(|(order, _)| *order)
            .map(|((due, _), finding)| (due, finding.clone()))
    }

    fn note(&mut self, finding: PolicyHealth, result: &Result<(), ApiError>) {
        let (uid, generation) = (finding.policy.uid.clone(), finding.generation);
        let mut token_bucket = self.tried.remove(&uid).map_or_else(
            || TokenBucket::new(COUNTS_OF_ONE),
            |earlier| earlier.token_bucket,
        );
        let at = Instant::now();
        token_bucket.try_take(at);
        self.token_bucket.try_take(at);
        self.tried.insert(
            uid,
            Tried {
                generation,
                written: result.is_ok().then_some(finding),
                at,
                token_bucket,
            },
        );
    }
}

pub async fn publish(
    cluster: Cluster,
    mut findings: watch::Receiver<Vec<PolicyHealth>>,
    health: Arc<Health>,
) {
    let api = Api::<TagPolicy>::all(cluster.client);
    let mut schedule = StatusSchedule::new();
    loop {
        let now = Instant::now();
        let next = schedule.next(&findings.borrow_and_update(), now);
        let finding = match next {
            Some((due, finding)) if due <= now => finding,
            later => {
                tokio::select! {
                    changed = findings.changed() => if changed.is_err() { return },
                    () = sleep_until(later.as_ref().map_or(now, |(due, _)| *due)), if later.is_some() => {}
                }
                continue;
            }
        };
        let result = write(&api, &finding).await;
        match &result {
            Ok(()) => health.restore(Capability::PolicyStatus, ""),
            Err(error) if error.is_forbidden() => {
                health.degrade(Capability::PolicyStatus, "", error);
                sleep(Duration::from_secs(30)).await;
            }
            Err(error) => {
                tracing::debug!(policy = &*finding.policy.name, %error, "Cannot write the policy's status")
            }
        }
        schedule.note(finding, &result);
    }
}

async fn write(api: &Api<TagPolicy>, finding: &PolicyHealth) -> Result<(), ApiError> {
    let name = &finding.policy.name;
    // By list, which the watch needs anyway, so that no `get` right is needed.
    let listed =
        ApiError::timed(api.list(&ListParams::default().fields(&format!("metadata.name={name}"))))
            .await?;
    let is_current = |policy: &TagPolicy| policy.metadata.generation == Some(finding.generation);
    let Some(policy) = listed.items.into_iter().find(is_current) else {
        return Ok(());
    };
    let stored = policy.status.unwrap_or_default();
    let counts = finding.counts.as_ref();
    let wanted = TagPolicyStatus {
        observed_generation: Some(finding.generation),
        conditions: conditions(finding, &stored.conditions),
        matched_claims: counts
            .map(|counts| counts.matched)
            .or(stored.matched_claims),
        compliant_claims: counts
            .map(|counts| counts.compliant)
            .or(stored.compliant_claims),
        non_compliant_claims: counts
            .map(|counts| counts.non_compliant.clone())
            .or(stored.non_compliant_claims.clone()),
    };
    if json!(wanted) != json!(stored) {
        let patch = json!({"metadata": {"resourceVersion": policy.metadata.resource_version}, "status": wanted});
        ApiError::timed(api.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)))
            .await?;
    }
    Ok(())
}

/// Ready comes first. Stalled is what makes Flux and Helm give up on an object, where they would otherwise wait.
fn conditions(finding: &PolicyHealth, stored: &[Condition]) -> Vec<Condition> {
    let condition = |type_: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let unchanged = stored
            .iter()
            .find(|condition| condition.type_ == type_ && condition.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: clip(message, 4096).into_owned(),
            observed_generation: Some(finding.generation),
            last_transition_time: unchanged.map_or_else(
                || Time(Timestamp::now()),
                |condition| condition.last_transition_time.clone(),
            ),
        }
    };
    let mut conditions = if finding.faults.is_empty() {
        vec![condition("Ready", true, "Valid", "The policy is in force.")]
    } else {
        let faults = finding.faults.join("; ");
        vec![
            condition("Ready", false, "InvalidSpec", &faults),
            condition("Stalled", true, "InvalidSpec", &faults),
        ]
    };
    let waiting = |held: &HeldChange| {
        format!(
            "The change of {} on {} volumes waits. To approve it, run: pvc-tagger approve {}",
            quoted(&held.key),
            held.volumes,
            held.id
        )
    };
    conditions.push(
        match finding
            .held
            .iter()
            .map(waiting)
            .collect::<Vec<_>>()
            .as_slice()
        {
            [] => condition(
                "Held",
                false,
                "NothingHeld",
                "None of its changes waits for approval.",
            ),
            sentences => condition("Held", true, "ChangeHeld", &sentences.join("\n")),
        },
    );
    if finding.is_paused {
        conditions.push(condition(
            "Paused",
            true,
            "ControllerPaused",
            "No tags are written until: pvc-tagger resume",
        ));
    }
    conditions
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::ObjectKind;

    use super::*;

    fn findings(policies: usize, matched: i64) -> Vec<PolicyHealth> {
        let finding = |number: usize| {
            let name: Arc<str> = number.to_string().into();
            let policy = ObjectRef {
                kind: ObjectKind::TagPolicy,
                namespace: "".into(),
                uid: name.clone(),
                name,
            };
            let counts = Some(Counts {
                matched,
                ..Counts::default()
            });
            PolicyHealth {
                policy,
                generation: 1,
                faults: Vec::new(),
                held: Vec::new(),
                is_paused: false,
                counts,
            }
        };
        (0..policies).map(finding).collect()
    }

    /// How many writes `findings` cause within `seconds`.
    async fn writes(
        schedule: &mut StatusSchedule,
        findings: &[PolicyHealth],
        seconds: u64,
    ) -> usize {
        let (end, mut writes) = (Instant::now() + Duration::from_secs(seconds), 0);
        while let Some((due, finding)) = schedule
            .next(findings, Instant::now())
            .filter(|(due, _)| *due < end)
        {
            sleep_until(due).await;
            schedule.note(finding, &Ok(()));
            writes += 1;
        }
        sleep_until(end).await;
        writes
    }

    #[tokio::test(start_paused = true)]
    async fn ten_claims_under_many_policies_cost_little_more_than_one_round() {
        let mut schedule = StatusSchedule::new();
        assert_eq!(
            writes(&mut schedule, &findings(200, 0), 1).await,
            200,
            "a new policy does not wait"
        );
        sleep(Duration::from_secs(60)).await;
        let mut total = 0;
        for claims in 1..=10 {
            total += writes(&mut schedule, &findings(200, claims), 1).await;
        }
        total += writes(&mut schedule, &findings(200, 10), 60).await;
        assert!((200..=270).contains(&total), "{total} writes");
        assert_eq!(schedule.next(&findings(200, 10), Instant::now()), None);
    }
}
