//! Whether the controller is ready, and what it has to do without.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus::IntGaugeVec;

use super::Metrics;

/// Something that can be lost with a permission or a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capability {
    CloudRead,
    Record,
    Events,
    Claims,
    Volumes,
    Namespaces,
    StorageClasses,
    StatefulSets,
    Owners,
    Policies,
    PolicyStatus,
    Snapshots,
    ClaimAnnotations,
    Webhook,
}

impl Capability {
    const ALL: &[Self] = &[
        Self::CloudRead,
        Self::Record,
        Self::Events,
        Self::Claims,
        Self::Volumes,
        Self::Namespaces,
        Self::StorageClasses,
        Self::StatefulSets,
        Self::Owners,
        Self::Policies,
        Self::PolicyStatus,
        Self::Snapshots,
        Self::ClaimAnnotations,
        Self::Webhook,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::CloudRead => "cloud_read",
            Self::Record => "record",
            Self::Events => "events",
            Self::Claims => "claims",
            Self::Volumes => "volumes",
            Self::Namespaces => "namespaces",
            Self::StorageClasses => "storageclasses",
            Self::StatefulSets => "statefulsets",
            Self::Owners => "owners",
            Self::Policies => "policies",
            Self::PolicyStatus => "policy_status",
            Self::Snapshots => "snapshots",
            Self::ClaimAnnotations => "claim_annotations",
            Self::Webhook => "webhook",
        }
    }

    /// What is lost without it.
    pub fn loss(self) -> &'static str {
        match self {
            Self::CloudRead => "drift is not repaired, and each start writes every volume once",
            Self::Record => {
                "ownership is kept in memory, so a key removed during a restart stays on the volume"
            }
            Self::Events => "problems appear only in the log",
            Self::Claims => "the claims there are not tagged",
            Self::Volumes => "nothing is tagged",
            Self::Namespaces => {
                "nothing is inherited from Namespaces, and policies cannot select by them"
            }
            Self::StorageClasses => "nothing is inherited from StorageClasses",
            Self::StatefulSets => "nothing is inherited from StatefulSets",
            Self::Owners => "nothing is inherited from owners of that kind",
            Self::Policies => "TagPolicies are not applied",
            Self::PolicyStatus => "TagPolicies get no status",
            Self::Snapshots => "snapshots are not tagged",
            Self::ClaimAnnotations => "claims do not show their tags",
            Self::Webhook => "objects are admitted unchecked",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Syncing,
    Ready,
    /// The claims or the volumes can no longer be followed.
    Unavailable,
}

pub struct Health {
    gauge: IntGaugeVec,
    /// Each missing capability, with the namespace or kind in which it is missing.
    missing: Mutex<BTreeSet<(Capability, String)>>,
    readiness: Mutex<Readiness>,
}

impl Health {
    pub fn new(metrics: &Metrics) -> Self {
        for capability in Capability::ALL {
            metrics
                .degraded
                .with_label_values(&[capability.name()])
                .set(0);
        }
        Self {
            gauge: metrics.degraded.clone(),
            missing: Mutex::default(),
            readiness: Mutex::new(Readiness::Syncing),
        }
    }

    pub fn readiness(&self) -> Readiness {
        *lock(&self.readiness)
    }

    pub fn set_readiness(&self, readiness: Readiness) {
        *lock(&self.readiness) = readiness;
    }

    /// Notes that `capability` is missing in `scope`, and warns if it was whole until now.
    pub fn degrade(&self, capability: Capability, scope: &str, cause: &dyn Display) {
        self.impair(capability, scope, capability.loss(), cause);
    }

    /// Like [`degrade`](Self::degrade), where only a part of it is lost.
    pub fn impair(&self, capability: Capability, scope: &str, loss: &str, cause: &dyn Display) {
        lock(&self.missing).insert((capability, scope.to_owned()));
        let gauge = self.gauge.with_label_values(&[capability.name()]);
        if gauge.get() == 0 {
            gauge.set(1);
            tracing::warn!(capability = capability.name(), error = %cause, "Degraded: {loss}");
        }
    }

    pub fn restore(&self, capability: Capability, scope: &str) {
        let mut missing = lock(&self.missing);
        if missing.remove(&(capability, scope.to_owned()))
            && !missing.iter().any(|(other, _)| *other == capability)
        {
            self.gauge.with_label_values(&[capability.name()]).set(0);
            tracing::info!(capability = capability.name(), "No longer degraded");
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
