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
pub struct Status {
    pub state: State,
    pub is_blind: bool,
    pub is_unsaved: bool,
    /// Digests of what was last logged and counted of its first claim, so that it is not logged or counted again.
    pub told: [u32; 2],
    pub details: Option<Box<Details>>,
}

impl Status {
    pub fn has_told(&self, digest: u32) -> bool {
        self.told.contains(&digest)
            || self.details.as_ref().is_some_and(|details| details.also_told.binary_search(&digest).is_ok())
    }
}

/// An object that has been warned, and of what.
pub type Warning = (ObjectRef, Reason);

#[derive(Default, PartialEq)]
pub struct Details {
    pub warnings: Box<[Warning]>,
    /// Like `told`, for its other claims. Sorted.
    pub also_told: Box<[u32]>,
    /// The uid of each policy that selects a claim of the resource, with the claim's name if it does not comply.
    pub policies: Box<[(Arc<str>, Option<Arc<str>>)]>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    Synced,
    #[default]
    Pending,
    Failing,
    Invalid,
    Ignored,
}

impl State {
    const ALL: [Self; 5] = [Self::Synced, Self::Pending, Self::Failing, Self::Invalid, Self::Ignored];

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

pub struct Tally {
    metrics: Arc<Metrics>,
    health: Arc<Health>,
    statuses: HashMap<ResourceId, Status>,
    /// How many resources may not be read, for each kind that has been seen.
    blind: BTreeMap<Kind, i64>,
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

impl Tally {
    pub fn new(metrics: Arc<Metrics>, health: Arc<Health>) -> Self {
        Self {
            metrics,
            health,
            statuses: HashMap::new(),
            blind: BTreeMap::new(),
            unsaved: 0,
            warnings: HashMap::new(),
            policies: HashMap::new(),
        }
    }

    pub fn resources(&self) -> usize {
        self.statuses.len()
    }

    pub fn get(&self, id: &ResourceId) -> Option<&Status> {
        self.statuses.get(id)
    }

    pub fn counts(&self, policy_uid: &str) -> Counts {
        let Some(claims) = self.policies.get(policy_uid) else { return Counts::default() };
        let non_compliant = claims.non_compliant.iter().take(NAMED_CLAIMS).map(ToString::to_string).collect();
        Counts { matched: claims.matched, compliant: claims.compliant, non_compliant }
    }

    pub fn set_state(&mut self, id: ResourceId, state: State) {
        let status = self.take(&id).unwrap_or_default();
        self.put(id, Status { state, ..status });
    }

    /// Without a status, the resource is forgotten. Returns the warnings that this was the last resource to give.
    pub fn replace(&mut self, id: &ResourceId, status: Option<Status>) -> Vec<Warning> {
        let before = self.take(id).unwrap_or_default();
        if let Some(status) = status {
            self.put(id.clone(), status);
        }
        if before.is_blind && self.blind.get(&id.kind()) == Some(&0) {
            self.health.restore(Capability::CloudRead, id.kind().noun());
        }
        if before.is_unsaved && self.unsaved == 0 {
            self.health.restore(Capability::Record, "");
        }
        let warnings = before.details.map(|details| details.warnings).unwrap_or_default();
        warnings.into_iter().filter(|warning| !self.warnings.contains_key(warning)).collect()
    }

    /// Clears what no resource suffers from any more. Every attempt must have ended, or some may not be counted yet.
    pub fn restore_health(&self) {
        if self.unsaved == 0 {
            self.health.restore(Capability::Record, "");
        }
        for (kind, _) in self.blind.iter().filter(|(_, blind)| **blind == 0) {
            self.health.restore(Capability::CloudRead, kind.noun());
        }
    }

    fn take(&mut self, id: &ResourceId) -> Option<Status> {
        self.statuses.remove(id).inspect(|status| self.add(id, status, -1))
    }

    fn put(&mut self, id: ResourceId, status: Status) {
        self.add(&id, &status, 1);
        self.statuses.insert(id, status);
    }

    fn add(&mut self, id: &ResourceId, status: &Status, step: i64) {
        let service = id.service().name();
        if !self.blind.contains_key(&id.kind()) {
            // A series that starts at zero lets `increase` see its first event.
            for state in State::ALL {
                self.metrics.resources.with_label_values(&[service, state.label()]);
            }
            self.metrics.drift_repaired.with_label_values(&[service]);
        }
        *self.blind.entry(id.kind()).or_default() += step * i64::from(status.is_blind);
        self.unsaved += step * i64::from(status.is_unsaved);
        self.metrics.resources.with_label_values(&[service, status.state.label()]).add(step);
        let Some(details) = &status.details else { return };
        for warning in &details.warnings {
            let resources = self.warnings.entry(warning.clone()).or_default();
            *resources += step;
            if *resources == 0 {
                self.warnings.remove(warning);
            }
        }
        for reason in details.warnings.iter().map(|(_, reason)| reason).collect::<BTreeSet<_>>() {
            self.metrics.problems.with_label_values(&[reason.name()]).add(step);
        }
        for (policy, non_compliant) in &details.policies {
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
