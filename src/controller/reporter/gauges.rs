//! What each resource contributes to the gauges and to the counts on policies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use pvc_tagger_core::model::{Kind, ObjectRef, Reason, ResourceId};

use crate::cluster::policy_status::Counts;
use crate::telemetry::{Capability, Health, Metrics};

/// How many claims that do not comply a policy's status names.
const NAMED_CLAIMS: usize = 5;

/// One is kept for every resource, so what most lack is boxed.
#[derive(Default)]
pub struct ResourceStatus {
    pub state: SyncState,
    pub is_read_denied: bool,
    pub is_unsaved: bool,
    /// Digests of what was last logged and counted of its first claim, so that it is not logged or counted again.
    pub digests: [u32; 2],
    pub details: Option<Box<Details>>,
}

impl ResourceStatus {
    pub fn has_reported(&self, digest: u32) -> bool {
        self.digests.contains(&digest)
            || self
                .details
                .as_ref()
                .is_some_and(|details| details.more_digests.binary_search(&digest).is_ok())
    }
}

/// An object that has been warned, and of what.
pub type Warning = (ObjectRef, Reason);

#[derive(Default, PartialEq)]
pub struct Details {
    pub warnings: Box<[Warning]>,
    /// Like `digests`, for its other claims. Sorted.
    pub more_digests: Box<[u32]>,
    pub policies: Box<[SelectedClaim]>,
}

/// A policy selects a claim of the resource.
#[derive(PartialEq)]
pub struct SelectedClaim {
    pub policy_uid: Arc<str>,
    /// The claim, as `namespace/name`, if it does not comply.
    pub non_compliant: Option<Arc<str>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum SyncState {
    Synced,
    #[default]
    Pending,
    Failing,
    Invalid,
    Ignored,
}

impl SyncState {
    const ALL: [Self; 5] = [
        Self::Synced,
        Self::Pending,
        Self::Failing,
        Self::Invalid,
        Self::Ignored,
    ];

    fn label(self) -> &'static str {
        match self {
            Self::Synced => "synced",
            Self::Pending => "pending",
            Self::Failing => "failing",
            Self::Invalid => "invalid",
            Self::Ignored => "ignored",
        }
    }
}

pub struct Gauges {
    metrics: Arc<Metrics>,
    health: Arc<Health>,
    statuses: HashMap<ResourceId, ResourceStatus>,
    /// How many resources may not be read, for each kind that has been seen.
    read_denied: BTreeMap<Kind, i64>,
    unsaved: i64,
    /// Of how many resources each is true. A Namespace's mistake is that of all its claims.
    warnings: HashMap<Warning, i64>,
    policies: HashMap<Arc<str>, PolicyClaims>,
}

#[derive(Default)]
struct PolicyClaims {
    matched: i64,
    compliant: i64,
    non_compliant: BTreeSet<Arc<str>>,
}

impl Gauges {
    pub fn new(metrics: Arc<Metrics>, health: Arc<Health>) -> Self {
        Self {
            metrics,
            health,
            statuses: HashMap::new(),
            read_denied: BTreeMap::new(),
            unsaved: 0,
            warnings: HashMap::new(),
            policies: HashMap::new(),
        }
    }

    pub fn resources(&self) -> usize {
        self.statuses.len()
    }

    pub fn get(&self, id: &ResourceId) -> Option<&ResourceStatus> {
        self.statuses.get(id)
    }

    pub fn counts(&self, policy_uid: &str) -> Counts {
        let Some(claims) = self.policies.get(policy_uid) else {
            return Counts::default();
        };
        let non_compliant = claims
            .non_compliant
            .iter()
            .take(NAMED_CLAIMS)
            .map(ToString::to_string)
            .collect();
        Counts {
            matched: claims.matched,
            compliant: claims.compliant,
            non_compliant,
        }
    }

    pub fn set_state(&mut self, id: ResourceId, state: SyncState) {
        let status = self.take(&id).unwrap_or_default();
        self.put(id, ResourceStatus { state, ..status });
    }

    /// Without a status, the resource is forgotten. Returns the warnings that this was the last resource to give.
    pub fn replace(&mut self, id: &ResourceId, status: Option<ResourceStatus>) -> Vec<Warning> {
        let before = self.take(id).unwrap_or_default();
        if let Some(status) = status {
            self.put(id.clone(), status);
        }
        if before.is_read_denied && self.read_denied.get(&id.kind()) == Some(&0) {
            self.health.restore(Capability::CloudRead, id.kind().noun());
        }
        if before.is_unsaved && self.unsaved == 0 {
            self.health.restore(Capability::Record, "");
        }
        let warnings = before
            .details
            .map(|details| details.warnings)
            .unwrap_or_default();
        warnings
            .into_iter()
            .filter(|warning| !self.warnings.contains_key(warning))
            .collect()
    }

    /// Clears what no resource suffers from any more. Every attempt must have ended, or some may not be counted yet.
    pub fn restore_health(&self) {
        if self.unsaved == 0 {
            self.health.restore(Capability::Record, "");
        }
        for (kind, _) in self
            .read_denied
            .iter()
            .filter(|(_, read_denied)| **read_denied == 0)
        {
            self.health.restore(Capability::CloudRead, kind.noun());
        }
    }

    fn take(&mut self, id: &ResourceId) -> Option<ResourceStatus> {
        self.statuses
            .remove(id)
            .inspect(|status| self.add(id, status, -1))
    }

    fn put(&mut self, id: ResourceId, status: ResourceStatus) {
        self.add(&id, &status, 1);
        self.statuses.insert(id, status);
    }

    fn add(&mut self, id: &ResourceId, status: &ResourceStatus, step: i64) {
        let service = id.service().name();
        if !self.read_denied.contains_key(&id.kind()) {
            // A series that starts at zero lets `increase` see its first event.
            for state in SyncState::ALL {
                self.metrics
                    .resources
                    .with_label_values(&[service, state.label()]);
            }
            self.metrics.drift_repaired.with_label_values(&[service]);
        }
        *self.read_denied.entry(id.kind()).or_default() += step * i64::from(status.is_read_denied);
        self.unsaved += step * i64::from(status.is_unsaved);
        self.metrics
            .resources
            .with_label_values(&[service, status.state.label()])
            .add(step);
        let Some(details) = &status.details else {
            return;
        };
        for warning in &details.warnings {
            let resources = self.warnings.entry(warning.clone()).or_default();
            *resources += step;
            if *resources == 0 {
                self.warnings.remove(warning);
            }
        }
        for reason in details
            .warnings
            .iter()
            .map(|(_, reason)| reason)
            .collect::<BTreeSet<_>>()
        {
            self.metrics
                .problems
                .with_label_values(&[reason.name()])
                .add(step);
        }
        for SelectedClaim {
            policy_uid: policy,
            non_compliant,
        } in &details.policies
        {
            let counts = self.policies.entry(policy.clone()).or_default();
            counts.matched += step;
            match non_compliant {
                None => counts.compliant += step,
                Some(claim) if step > 0 => _ = counts.non_compliant.insert(claim.clone()),
                Some(claim) => _ = counts.non_compliant.remove(claim),
            }
            if counts.matched == 0 {
                self.policies.remove(policy);
            }
        }
    }
}
