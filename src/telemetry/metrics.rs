//! Every metric. No label takes its values from a claim, except `storageclass`, which is capped.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Mutex, PoisonError};

use prometheus::core::Collector;
use prometheus::{
    Gauge, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};
use pvc_tagger_core::problem::Reason;

/// A claim may name any storage class.
const MAX_STORAGE_CLASSES: usize = 200;

/// Something that needs a permission beyond the bare minimum, and that tagging can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capability {
    CloudRead,
    Record,
    Events,
    Claims,
    Namespaces,
    StorageClasses,
    StatefulSets,
    Policies,
    PolicyStatus,
    Snapshots,
}

impl Capability {
    const ALL: [Self; 10] = [
        Self::CloudRead,
        Self::Record,
        Self::Events,
        Self::Claims,
        Self::Namespaces,
        Self::StorageClasses,
        Self::StatefulSets,
        Self::Policies,
        Self::PolicyStatus,
        Self::Snapshots,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::CloudRead => "cloud_read",
            Self::Record => "record",
            Self::Events => "events",
            Self::Claims => "claims",
            Self::Namespaces => "namespaces",
            Self::StorageClasses => "storageclasses",
            Self::StatefulSets => "statefulsets",
            Self::Policies => "policies",
            Self::PolicyStatus => "policy_status",
            Self::Snapshots => "snapshots",
        }
    }

    /// What is lost without it.
    pub fn loss(self) -> &'static str {
        match self {
            Self::CloudRead => "drift is not repaired, and each start writes every volume once",
            Self::Record => "ownership is kept in memory, so a key removed during a restart stays on the volume",
            Self::Events => "problems appear only in the log",
            Self::Claims => "the claims there are not tagged",
            Self::Namespaces => "nothing is inherited from Namespaces, and policies cannot select by them",
            Self::StorageClasses => "nothing is inherited from StorageClasses",
            Self::StatefulSets => "nothing is inherited from StatefulSets",
            Self::Policies => "TagPolicies are not applied",
            Self::PolicyStatus => "TagPolicies get no status",
            Self::Snapshots => "snapshots are not tagged",
        }
    }
}

pub struct Metrics {
    registry: Registry,
    pub actions: IntCounterVec,
    pub ignored: IntCounterVec,
    pub invalid_tags: IntCounterVec,
    pub legacy_actions: IntCounterVec,
    pub legacy_ignored: IntCounter,
    pub legacy_invalid_tags: IntCounter,
    pub resources: IntGaugeVec,
    pub problems: IntGaugeVec,
    pub queue_depth: IntGaugeVec,
    pub change_to_tagged: HistogramVec,
    pub cloud_calls: IntCounterVec,
    pub driver_up: IntGaugeVec,
    pub drift_repaired: IntCounterVec,
    pub last_resync: Gauge,
    pub resync_interval: Gauge,
    pub leader: IntGauge,
    degraded: IntGaugeVec,
    /// Each missing capability, with the namespace or kind in which it is missing.
    missing: Mutex<BTreeSet<(Capability, String)>>,
    storage_classes: Mutex<HashSet<String>>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self::register().expect("the names are valid and distinct")
    }
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let registry = Registry::new();
        fn add<C: Collector + Clone + 'static>(
            registry: &Registry,
            collector: prometheus::Result<C>,
        ) -> prometheus::Result<C> {
            collector.and_then(|collector| registry.register(Box::new(collector.clone())).map(|()| collector))
        }
        let named = |name: &str, help: &str| Opts::new(name, help).namespace("k8s_pvc_tagger");
        let legacy = |name: &str| {
            Opts::new(name, format!("The old name of k8s_pvc_tagger_{name}.")).namespace("k8s_aws_ebs_tagger")
        };
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(named(name, help), labels));
        let gauges = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(named(name, help), labels));
        let gauge = |name, help| add(&registry, Gauge::with_opts(named(name, help)));
        let latency = HistogramOpts::from(named(
            "change_to_tagged_seconds",
            "Time from seeing a change until its tags were written.",
        ))
        .buckets(vec![0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0]);

        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        gauges("build_info", "Always 1; the label is the version.", &["version"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let metrics = Self {
            actions: counters(
                "actions_total",
                "Additions and removals of tags, counted per volume.",
                &["status", "storageclass"],
            )?,
            ignored: counters("pvc_ignored_total", "Claims found to be ignored.", &["storageclass"])?,
            invalid_tags: counters("invalid_tags_total", "Restricted keys dropped.", &["storageclass"])?,
            legacy_actions: add(&registry, IntCounterVec::new(legacy("actions_total"), &["status"]))?,
            legacy_ignored: add(&registry, IntCounter::with_opts(legacy("pvc_ignored_total")))?,
            legacy_invalid_tags: add(&registry, IntCounter::with_opts(legacy("invalid_tags_total")))?,
            resources: gauges("resources", "Cloud resources by state.", &["service", "state"])?,
            problems: gauges("problems", "Resources that have a problem, by Event reason.", &["reason"])?,
            queue_depth: gauges("queue_depth", "Resources being worked on or waiting for a retry.", &["priority"])?,
            change_to_tagged: add(&registry, HistogramVec::new(latency, &["priority"]))?,
            cloud_calls: counters(
                "cloud_calls_total",
                "Requests sent to the cloud.",
                &["service", "action", "result"],
            )?,
            driver_up: gauges(
                "driver_up",
                "0 if the last request got no answer or had no valid credentials.",
                &["service"],
            )?,
            drift_repaired: counters(
                "drift_repaired_total",
                "Resources whose tags were restored after an outside change.",
                &["service"],
            )?,
            last_resync: gauge("last_resync_timestamp_seconds", "When the last pass over all resources ended.")?,
            resync_interval: gauge("resync_interval_seconds", "The value of --resync-interval.")?,
            leader: add(&registry, IntGauge::with_opts(named("leader", "1 while this process holds the Lease.")))?,
            degraded: gauges("degraded", "1 while a permission for this capability is missing.", &["capability"])?,
            missing: Mutex::default(),
            storage_classes: Mutex::default(),
            registry,
        };
        // A series that starts at zero lets `increase` see its first event.
        Capability::ALL.iter().for_each(|capability| metrics.degraded.with_label_values(&[capability.name()]).set(0));
        Reason::ALL.iter().for_each(|reason| metrics.problems.with_label_values(&[reason.to_string()]).set(0));
        ["urgent", "background"]
            .iter()
            .for_each(|priority| _ = metrics.change_to_tagged.with_label_values(&[priority]));
        Ok(metrics)
    }

    pub fn encode(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    pub fn storage_class_label<'a>(&self, class: &'a str) -> &'a str {
        let mut seen = self.storage_classes.lock().unwrap_or_else(PoisonError::into_inner);
        if !seen.contains(class)
            && (seen.len() >= MAX_STORAGE_CLASSES || class.len() > 253 || !seen.insert(class.to_owned()))
        {
            return "(other)";
        }
        class
    }

    /// Notes that `capability` is missing in `scope`, and warns if it was whole until now.
    pub fn degrade(&self, capability: Capability, scope: &str, cause: &dyn std::fmt::Display) {
        self.missing.lock().unwrap_or_else(PoisonError::into_inner).insert((capability, scope.to_owned()));
        let gauge = self.degraded.with_label_values(&[capability.name()]);
        if gauge.get() == 0 {
            gauge.set(1);
            tracing::warn!(capability = capability.name(), error = %cause, "Degraded: {}", capability.loss());
        }
    }

    pub fn restore(&self, capability: Capability, scope: &str) {
        let mut missing = self.missing.lock().unwrap_or_else(PoisonError::into_inner);
        if missing.remove(&(capability, scope.to_owned())) && !missing.iter().any(|(other, _)| *other == capability) {
            self.degraded.with_label_values(&[capability.name()]).set(0);
            tracing::info!(capability = capability.name(), "No longer degraded");
        }
    }
}
