//! The flags that the controller and the commands share, and the settings they stand for.

pub mod values;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args};
use pvc_tagger_core::parse::{BadValue, Format, TagList};
use pvc_tagger_core::protection::Protection;
use pvc_tagger_core::resource::Cloud;
use pvc_tagger_core::settings::{AnnotationKeys, CopyList, DEFAULT_PREFIX, Settings};
use pvc_tagger_core::text::quoted;
use values::{List, Sources};

use super::error::Error;
use crate::cloud::{self, AzureCloud, Pacing};
use crate::cluster;
use crate::cluster::watch::{SNAPSHOTS, Scope};
use crate::controller::{self, Mode};

const TAGS: &str = "Tags";
const SAFETY: &str = "Safety";
const VOLUMES: &str = "Volumes";
const CLUSTER: &str = "Cluster";
const CLOUD: &str = "Cloud";
const CONTROLLER: &str = "Controller";

/// Whether a command accepts `flag` only so that a controller's arguments can be pasted in.
pub fn is_idle_in_commands(flag: &Arg, offline: bool) -> bool {
    match flag.get_help_heading() {
        Some(CONTROLLER) => true,
        Some(CLUSTER | CLOUD) => offline && flag.get_long() != Some("cloud"),
        _ => false,
    }
}

/// Whether `--from-deployment` takes `flag`. Never an endpoint: the caller's credentials would be sent there.
pub fn is_inherited(flag: &Arg) -> bool {
    let named = ["cloud", "region", "gcp-project", "azure-cloud", "lease-lock-name", "lease-lock-namespace", "events"];
    matches!(flag.get_help_heading(), Some(TAGS | SAFETY | VOLUMES)) && flag.get_long() != Some("dry-run")
        || flag.get_long().is_some_and(|long| named.contains(&long))
}

pub trait Switch {
    /// A boolean as Go has it: bare or with `=`, and never taking the next word.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        let flag = self.action(ArgAction::Set).num_args(0..=1).require_equals(true).required(false).value_name("BOOL");
        flag.value_parser(values::boolean)
            .default_missing_value("true")
            .default_value(default.to_string())
            .hide_default_value(!default)
    }
}

#[derive(Args, Clone, Debug)]
pub struct Flags {
    /// Tags for every volume, as JSON, CSV or YAML; values may be templates
    #[arg(long, help_heading = TAGS, value_name = "TAGS")]
    default_tags: Option<String>,
    /// Which reading wins when text is valid in two formats: json or csv
    #[arg(long, help_heading = TAGS, value_name = "FORMAT", default_value = "json")]
    tag_format: String,
    /// The part before /tags, /ignore and /owned in annotation keys
    #[arg(long, help_heading = TAGS, value_name = "PREFIX", default_value = DEFAULT_PREFIX, value_parser = values::dns_name)]
    annotation_prefix: String,
    /// Labels of the claim to copy as tags, or * for all
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::exact_list)]
    copy_labels: Option<List>,
    /// Annotations of the claim to copy as tags
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::exact_list)]
    copy_annotations: Option<List>,
    /// Labels of the claim's Namespace to copy as tags, or * for all
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::list)]
    copy_namespace_labels: Option<List>,
    /// What to take tags from besides claims, or none
    #[arg(long, help_heading = TAGS, value_name = "KIND,...", default_value = "namespaces,storageclasses,statefulsets,policies", value_parser = values::sources)]
    sources: Sources,

    /// Allow the restricted keys Name, KubernetesCluster and kubernetes.io*
    #[arg(long, help_heading = SAFETY, switch = false)]
    allow_all_tags: bool,
    /// Restricted or driver keys to allow; they are written but, except Name, never removed
    #[arg(long, help_heading = SAFETY, value_name = "KEY,...", value_parser = values::list)]
    allow_tags: Option<List>,
    /// Keys that no claim, StatefulSet or Namespace may set or remove; * matches any text
    #[arg(long, help_heading = SAFETY, value_name = "GLOB,...", value_parser = values::list)]
    protect_tags: Option<List>,
    /// Remove owned tags that are no longer wanted
    #[arg(long, help_heading = SAFETY, switch = true)]
    remove_tags: bool,
    /// Record owned keys on each PV; otherwise they are known only until a restart
    #[arg(long, help_heading = SAFETY, switch = true)]
    pub record_ownership: bool,
    /// Log each change instead of making it; write nothing and take no Lease
    #[arg(long, help_heading = SAFETY, switch = false)]
    pub dry_run: bool,

    /// Namespaces whose claims are tagged [default: $WATCH_NAMESPACE, else all]
    #[arg(long, help_heading = VOLUMES, value_name = "NAME,...", value_parser = values::namespaces)]
    watch_namespace: Option<List>,
    /// Leave volumes alone whose claim names no provisioner, as k8s-pvc-tagger does
    #[arg(long, help_heading = VOLUMES, switch = false)]
    skip_static_volumes: bool,
    /// Tag the whole EFS file system of a volume that has no access point
    #[arg(long, help_heading = VOLUMES, switch = false)]
    tag_efs_file_systems: bool,
    /// Give snapshots the tags of their source claim
    #[arg(long, help_heading = VOLUMES, switch = false)]
    tag_snapshots: bool,

    /// The kubeconfig file [default: $KUBECONFIG, else in-cluster settings, else ~/.kube/config]
    #[arg(long, help_heading = CLUSTER, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig context [default: its current one]
    #[arg(long, help_heading = CLUSTER, value_name = "NAME")]
    context: Option<String>,
    /// How many ownership records are written at once
    #[arg(long, help_heading = CLUSTER, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    api_concurrency: u16,
    /// The name of the controller's Lease
    #[arg(long, help_heading = CLUSTER, value_name = "NAME", default_value = "k8s-pvc-tagger", value_parser = values::dns_name)]
    pub lease_lock_name: String,
    /// The namespace of the Lease [default: $NAMESPACE, else the pod's]
    #[arg(long, help_heading = CLUSTER, value_name = "NAME")]
    lease_lock_namespace: Option<String>,

    /// Whose volumes to tag: aws, gcp or azure
    #[arg(long, help_heading = CLOUD, value_name = "CLOUD", default_value = "aws", value_parser = values::cloud)]
    cloud: Cloud,
    /// The AWS region [default: $AWS_REGION, else the profile's, else instance metadata]
    #[arg(long, help_heading = CLOUD, value_name = "REGION")]
    region: Option<String>,
    /// The project of GCP disks whose handle names none [default: that of the credentials]
    #[arg(long, help_heading = CLOUD, value_name = "PROJECT")]
    gcp_project: Option<String>,
    /// The Compute Engine API, if not https://compute.googleapis.com
    #[arg(long, help_heading = CLOUD, value_name = "URL")]
    gcp_endpoint: Option<url::Url>,
    /// The Azure cloud
    #[arg(long, help_heading = CLOUD, value_name = "NAME", default_value = "public", ignore_case = true)]
    azure_cloud: AzureCloud,
    /// The Azure Resource Manager API, if not that of --azure-cloud
    #[arg(long, help_heading = CLOUD, value_name = "URL")]
    azure_endpoint: Option<url::Url>,
    /// Read calls per second, for each cloud API [default: 16]
    #[arg(long, help_heading = CLOUD, value_name = "N", value_parser = values::rate)]
    cloud_read_rate: Option<f64>,
    /// Write calls per second, for each cloud API action [default: 8; 4 on Azure]
    #[arg(long, help_heading = CLOUD, value_name = "N", value_parser = values::rate)]
    cloud_write_rate: Option<f64>,
    /// Calls that may go at once after a quiet spell [default: 50]
    #[arg(long, help_heading = CLOUD, value_name = "N", value_parser = values::burst)]
    cloud_burst: Option<f64>,

    /// How often tags are read again to repair drift; 0 turns it off
    #[arg(long, help_heading = CONTROLLER, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    resync_interval: Duration,
    /// Publish Kubernetes Events
    #[arg(long, help_heading = CONTROLLER, switch = true)]
    pub events: bool,
    /// This process's name in the Lease [default: a random UUID]
    #[arg(long, help_heading = CONTROLLER, value_name = "ID")]
    pub lease_id: Option<String>,
    /// How long others wait for a leader that has gone silent
    #[arg(long, help_heading = CONTROLLER, value_name = "DURATION", default_value = "60s", value_parser = values::duration)]
    pub lease_duration: Duration,
    /// How long a leader that cannot renew the Lease goes on
    #[arg(long, help_heading = CONTROLLER, value_name = "DURATION", default_value = "15s", value_parser = values::duration)]
    pub lease_renew_deadline: Duration,
    /// The address to listen on [default: all]
    #[arg(long, help_heading = CONTROLLER, value_name = "IP")]
    pub bind_address: Option<IpAddr>,
    /// The port of /healthz and /readyz
    #[arg(long, help_heading = CONTROLLER, value_name = "PORT", default_value_t = 8000)]
    pub status_port: u16,
    /// The port of /metrics
    #[arg(long, help_heading = CONTROLLER, value_name = "PORT", default_value_t = 8001)]
    pub metrics_port: u16,
    /// json or text [default: $LOG_FORMAT, else json]
    #[arg(long, help_heading = CONTROLLER, value_name = "FORMAT")]
    pub log_format: Option<String>,
    /// Log more [default: $DEBUG]
    #[arg(long, help_heading = CONTROLLER, switch = false)]
    pub debug: bool,
}

/// To Go's flags, an empty value means none.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

impl Flags {
    /// The settings, and what is odd but not fatal about them.
    pub fn settings(&self) -> Result<(Settings, Vec<String>), Error> {
        let mut warnings = Vec::new();
        let format = if self.tag_format == "csv" { Format::Csv } else { Format::Json };
        if format == Format::Json && self.tag_format != "json" {
            warnings.push(format!(
                "--tag-format={} is neither json nor csv, and is taken as json",
                quoted(&self.tag_format)
            ));
        }
        let items = |list: &Option<List>| list.clone().unwrap_or_default().0;
        let labels = |list| match items(list) {
            keys if keys.first().is_some_and(|first| first == "*") => CopyList::All,
            keys => CopyList::Keys(keys),
        };
        let settings = Settings {
            cloud: self.cloud,
            annotations: AnnotationKeys::new(&self.annotation_prefix),
            format,
            default_tags: self.default_tags(format, &mut warnings)?,
            copy_labels: labels(&self.copy_labels),
            copy_annotations: CopyList::Keys(items(&self.copy_annotations)),
            copy_namespace_labels: labels(&self.copy_namespace_labels),
            protection: Protection {
                allow_all: self.allow_all_tags,
                allowed: items(&self.allow_tags),
                protected: items(&self.protect_tags),
            },
            skip_static_volumes: self.skip_static_volumes,
            tag_efs_file_systems: self.tag_efs_file_systems,
            never_remove: !self.remove_tags,
        };
        Ok((settings, warnings))
    }

    fn default_tags(&self, format: Format, warnings: &mut Vec<String>) -> Result<TagList, Error> {
        let Some(text) = given(&self.default_tags) else { return Ok(TagList::default()) };
        let tags = TagList::parse(&text, format);
        if let Some((key, _)) = tags.entries.iter().find(|(_, value)| **value == Err(BadValue::Nested)) {
            return Err(Error::Usage(format!("cannot read --default-tags: tag {}: {}", quoted(key), BadValue::Nested)));
        }
        match &tags.unreadable {
            None => {}
            // k8s-pvc-tagger starts in spite of a malformed CSV item.
            Some(error) if format == Format::Csv && !text.trim_start().starts_with('{') => {
                warnings.push(format!("cannot read all of --default-tags: {error}"));
            }
            Some(error) => return Err(Error::Usage(format!("cannot read --default-tags: {error}"))),
        }
        Ok(tags)
    }

    pub fn scope(&self) -> Scope {
        Scope {
            namespaces: self.watch_namespace.iter().flat_map(|list| &list.0).map(|name| name.as_str().into()).collect(),
            optional: self.sources.0.iter().copied().chain(self.tag_snapshots.then_some(SNAPSHOTS)).collect(),
        }
    }

    pub fn cluster(&self) -> cluster::Options {
        cluster::Options { kubeconfig: given(&self.kubeconfig).map(PathBuf::from), context: given(&self.context) }
    }

    pub fn cloud(&self) -> cloud::Options {
        cloud::Options {
            cloud: self.cloud,
            region: given(&self.region),
            gcp_project: given(&self.gcp_project),
            gcp_endpoint: self.gcp_endpoint.clone(),
            azure_cloud: self.azure_cloud,
            azure_endpoint: self.azure_endpoint.clone(),
        }
    }

    pub fn pacing(&self) -> Pacing {
        Pacing {
            reads_per_second: self.cloud_read_rate,
            writes_per_second: self.cloud_write_rate,
            burst: self.cloud_burst,
        }
    }

    pub fn engine(&self) -> controller::Options {
        controller::Options {
            mode: match (self.dry_run, self.record_ownership) {
                (true, _) => Mode::DryRun,
                (false, true) => Mode::Record,
                (false, false) => Mode::Remember,
            },
            api_concurrency: self.api_concurrency.into(),
            resync_interval: (!self.resync_interval.is_zero())
                .then_some(self.resync_interval.max(Duration::from_secs(1))),
            max_retries: None,
            seed: fastrand::u64(..),
        }
    }

    pub fn lease_namespace(&self) -> Option<String> {
        let of_pod = || std::fs::read_to_string("/var/run/secrets/kubernetes.io/serviceaccount/namespace").ok();
        given(&self.lease_lock_namespace).or_else(|| given(&of_pod().map(|name| name.trim().to_owned())))
    }
}
