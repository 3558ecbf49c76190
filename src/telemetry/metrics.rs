//! Every metric. No label takes its values from a claim, except `storageclass`, which is capped.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use prometheus::core::Collector;
use prometheus::{
    Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec,
    Opts, Registry, TextEncoder,
};
use pvc_tagger_core::model::Reason;
use pvc_tagger_core::plan::ChangeKind;

/// A claim may name any storage class.
const MAX_STORAGE_CLASSES: usize = 200;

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
    pub guarded_repairs: IntCounter,
    pub last_resync: Gauge,
    pub resync_interval: Gauge,
    pub leader: IntGauge,
    pub tag_changes: IntCounterVec,
    pub held_changes: IntGauge,
    pub paused: IntGauge,
    pub admission_reviews: IntCounterVec,
    pub idle_volumes: IntGaugeVec,
    pub idle_gibibytes: GaugeVec,
    pub unclaimed_updates: IntCounterVec,
    pub(super) degraded: IntGaugeVec,
    log_lines_dropped: IntCounter,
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
            collector.and_then(|collector| {
                registry
                    .register(Box::new(collector.clone()))
                    .map(|()| collector)
            })
        }
        let named = |name: &str, help: &str| Opts::new(name, help).namespace("k8s_pvc_tagger");
        let legacy = |name: &str| {
            Opts::new(name, format!("The old name of k8s_pvc_tagger_{name}."))
                .namespace("k8s_aws_ebs_tagger")
        };
        let counter = |name, help| add(&registry, IntCounter::with_opts(named(name, help)));
        let counters = |name, help, labels: &[&str]| {
            add(&registry, IntCounterVec::new(named(name, help), labels))
        };
        let gauges = |name, help, labels: &[&str]| {
            add(&registry, IntGaugeVec::new(named(name, help), labels))
        };
        let gauge = |name, help| add(&registry, Gauge::with_opts(named(name, help)));
        let latency = HistogramOpts::from(named(
            "change_to_tagged_seconds",
            "Time from seeing a change until its tags were written.",
        ))
        .buckets(vec![
            0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0,
        ]);

        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        gauges(
            "build_info",
            "Always 1; the label is the version.",
            &["version"],
        )?
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1);
        let metrics = Self {
            actions: counters(
                "actions_total",
                "Additions and removals of tags, counted per volume.",
                &["status", "storageclass"],
            )?,
            ignored: counters(
                "pvc_ignored_total",
                "Claims found to be ignored.",
                &["storageclass"],
            )?,
            invalid_tags: counters(
                "invalid_tags_total",
                "Restricted keys dropped.",
                &["storageclass"],
            )?,
            legacy_actions: add(
                &registry,
                IntCounterVec::new(legacy("actions_total"), &["status"]),
            )?,
            legacy_ignored: add(
                &registry,
                IntCounter::with_opts(legacy("pvc_ignored_total")),
            )?,
            legacy_invalid_tags: add(
                &registry,
                IntCounter::with_opts(legacy("invalid_tags_total")),
            )?,
            resources: gauges(
                "resources",
                "Cloud resources by state.",
                &["service", "state"],
            )?,
            problems: gauges(
                "problems",
                "Resources that have a problem, by Event reason.",
                &["reason"],
            )?,
            queue_depth: gauges(
                "queue_depth",
                "Resources being worked on or waiting for a retry.",
                &["priority"],
            )?,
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
            guarded_repairs: counter(
                "guarded_tags_repaired_total",
                "Enforced or protected tags that were put back after an outside change.",
            )?,
            drift_repaired: counters(
                "drift_repaired_total",
                "Resources whose tags were restored after an outside change.",
                &["service"],
            )?,
            last_resync: gauge(
                "last_resync_timestamp_seconds",
                "When the last pass over all resources ended.",
            )?,
            resync_interval: gauge("resync_interval_seconds", "The value of --resync-interval.")?,
            leader: add(
                &registry,
                IntGauge::with_opts(named("leader", "1 while this process holds the Lease.")),
            )?,
            tag_changes: counters(
                "tag_changes_total",
                "Tags added, changed, removed or given back.",
                &["change"],
            )?,
            held_changes: add(
                &registry,
                IntGauge::with_opts(named(
                    "held_changes",
                    "Volumes whose change waits for approval, summed over keys.",
                )),
            )?,
            paused: add(
                &registry,
                IntGauge::with_opts(named("paused", "1 while the leader is paused.")),
            )?,
            admission_reviews: counters(
                "admission_reviews_total",
                "Requests to the webhook.",
                &["result"],
            )?,
            idle_volumes: gauges(
                "idle_volumes",
                "Volumes that are unused or released.",
                &["state"],
            )?,
            idle_gibibytes: add(
                &registry,
                GaugeVec::new(
                    named(
                        "idle_gibibytes",
                        "The size of the unused or released volumes.",
                    ),
                    &["state"],
                ),
            )?,
            unclaimed_updates: counters(
                "unclaimed_updates_total",
                "Attempts to tag a volume or snapshot that has no claim.",
                &["target", "status"],
            )?,
            degraded: gauges(
                "degraded",
                "1 while this capability lacks a permission or a watch.",
                &["capability"],
            )?,
            log_lines_dropped: add(
                &registry,
                IntCounter::with_opts(named(
                    "log_lines_dropped_total",
                    "Log lines dropped because nobody read the log.",
                )),
            )?,
            storage_classes: Mutex::default(),
            registry,
        };
        // A series that starts at zero lets `increase` see its first event.
        for reason in Reason::ALL {
            metrics.problems.with_label_values(&[reason.name()]).set(0);
        }
        for kind in ChangeKind::ALL {
            metrics.tag_changes.with_label_values(&[kind.name()]);
        }
        for target in ["volume", "snapshot"] {
            for status in ["success", "error"] {
                metrics
                    .unclaimed_updates
                    .with_label_values(&[target, status]);
            }
        }
        for priority in ["urgent", "background"] {
            metrics.change_to_tagged.with_label_values(&[priority]);
        }
        for result in ["allowed", "warned", "denied", "unchecked"] {
            metrics.admission_reviews.with_label_values(&[result]);
        }
        Ok(metrics)
    }

    pub fn encode(&self) -> prometheus::Result<String> {
        self.log_lines_dropped
            .inc_by(super::logs::dropped_lines().saturating_sub(self.log_lines_dropped.get()));
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    pub fn storage_class_label<'a>(&self, class: &'a str) -> &'a str {
        let mut seen = self
            .storage_classes
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !seen.contains(class)
            && (seen.len() >= MAX_STORAGE_CLASSES
                || class.len() > 253
                || !seen.insert(class.to_owned()))
        {
            return "(other)";
        }
        class
    }
}
