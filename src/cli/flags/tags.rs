//! The flags that describe an installation: which volumes it tags, with what, and under which Lease.

use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{
    AnnotationKeys, BadValue, Cloud, CopyList, DEFAULT_PREFIX, OwnerKind, Protection, Settings,
    TagFormat, TagList, quoted,
};

use super::headings::{CLOUD, CLUSTER, CONTROLLER, SAFETY, TAGS, VOLUMES};
use super::lifecycle::LifecycleFlags;
use super::values::{self, FlagList, OwnerKinds, Sources, Switch, given, items};
use crate::cloud::AzureCloud;
use crate::cluster::watch::{SNAPSHOTS, Scope};
use crate::commands::Error;

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// `--from-deployment` inherits these flags and no others.
#[derive(clap::Args, Clone, Debug)]
pub struct TagFlags {
    /// Tags for every volume, as JSON, CSV or YAML; values may be templates
    #[arg(long, help_heading = TAGS, value_name = "TAGS")]
    default_tags: Option<String>,
    /// Which reading wins when text is valid in two formats: json or csv
    #[arg(long, help_heading = TAGS, value_name = "FORMAT", default_value = "json")]
    tag_format: String,
    /// The part before /tags, /ignore and /owned in annotation keys
    #[arg(
        long,
        help_heading = TAGS,
        value_name = "PREFIX",
        default_value = DEFAULT_PREFIX,
        value_parser = values::dns_name
    )]
    annotation_prefix: String,
    /// Labels of the claim to copy as tags, or * for all
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::exact_list)]
    copy_labels: Option<FlagList>,
    /// Annotations of the claim to copy as tags
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::exact_list)]
    copy_annotations: Option<FlagList>,
    /// Labels of the claim's Namespace to copy as tags, or * for all
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::list)]
    copy_namespace_labels: Option<FlagList>,
    /// Kinds of object whose claims inherit from them, such as clusters.postgresql.cnpg.io
    #[arg(long, help_heading = TAGS, value_name = "KIND,...", value_parser = values::owner_kinds)]
    owner_kinds: Option<OwnerKinds>,
    /// Labels of the claim's outermost owner to copy as tags, or * for all
    #[arg(long, help_heading = TAGS, value_name = "KEY,...", value_parser = values::list)]
    copy_owner_labels: Option<FlagList>,
    /// What to take tags from besides claims, or none
    #[arg(
        long,
        help_heading = TAGS,
        value_name = "KIND,...",
        default_value = "namespaces,storageclasses,statefulsets,policies",
        value_parser = values::sources
    )]
    sources: Sources,

    /// Allow the restricted keys Name, KubernetesCluster and kubernetes.io*
    #[arg(long, help_heading = SAFETY, switch = false)]
    allow_all_tags: bool,
    /// Restricted or driver keys to allow; they are written but, except Name, never removed
    #[arg(long, help_heading = SAFETY, value_name = "KEY,...", value_parser = values::list)]
    allow_tags: Option<FlagList>,
    /// Keys that no claim, owner, StatefulSet or Namespace may set or remove; * matches any text
    #[arg(long, help_heading = SAFETY, value_name = "GLOB,...", value_parser = values::list)]
    protect_tags: Option<FlagList>,
    /// Remove owned tags that are no longer wanted
    #[arg(long, help_heading = SAFETY, switch = true)]
    remove_tags: bool,
    /// Hold a change that would remove or overwrite a key on more volumes than this, until it is approved; 0 holds nothing
    #[arg(long, help_heading = SAFETY, value_name = "VOLUMES", default_value_t = 20)]
    hold_changes: usize,
    /// Record owned keys on each PV; otherwise they are known only until a restart
    #[arg(long, help_heading = SAFETY, switch = true)]
    pub record_ownership: bool,

    /// Namespaces whose claims are tagged [default: $WATCH_NAMESPACE, else all]
    #[arg(long, help_heading = VOLUMES, value_name = "NAME,...", value_parser = values::namespaces)]
    watch_namespace: Option<FlagList>,
    /// Leave a volume alone if neither it nor its claim names a provisioner, as k8s-pvc-tagger does
    #[arg(long, help_heading = VOLUMES, switch = false)]
    skip_static_volumes: bool,
    /// Tag the whole EFS file system of a volume that has no access point
    #[arg(long, help_heading = VOLUMES, switch = false)]
    tag_efs_file_systems: bool,
    /// Give snapshots the tags of their source claim
    #[arg(long, help_heading = VOLUMES, switch = false)]
    tag_snapshots: bool,
    #[command(flatten)]
    pub lifecycle: LifecycleFlags,

    /// The name of the controller's Lease
    #[arg(
        long,
        help_heading = CLUSTER,
        display_order = 4,
        value_name = "NAME",
        default_value = "k8s-pvc-tagger",
        value_parser = values::dns_name
    )]
    pub lease_lock_name: String,
    /// The namespace of the Lease [default: $NAMESPACE, else the pod's]
    #[arg(long, help_heading = CLUSTER, display_order = 5, value_name = "NAME")]
    lease_lock_namespace: Option<String>,

    /// Whose volumes to tag: aws, gcp or azure
    #[arg(
        long,
        help_heading = CLOUD,
        display_order = 1,
        value_name = "CLOUD",
        default_value = "aws",
        value_parser = values::cloud
    )]
    pub cloud: Cloud,
    /// The AWS region [default: $AWS_REGION, else the profile's, else instance metadata]
    #[arg(long, help_heading = CLOUD, display_order = 2, value_name = "REGION")]
    pub region: Option<String>,
    /// The project of GCP disks whose handle names none [default: that of the credentials]
    #[arg(long, help_heading = CLOUD, display_order = 3, value_name = "PROJECT")]
    pub gcp_project: Option<String>,
    /// The region in which to search for GCP disks whose volume names no place [default: every region]
    #[arg(long, help_heading = CLOUD, display_order = 3, value_name = "REGION", value_parser = values::gcp_region)]
    gcp_region: Option<String>,
    /// The Azure cloud
    #[arg(
        long,
        help_heading = CLOUD,
        display_order = 5,
        value_name = "NAME",
        default_value = "public",
        ignore_case = true
    )]
    pub azure_cloud: AzureCloud,

    /// Publish Kubernetes Events
    #[arg(long, help_heading = CONTROLLER, display_order = 2, switch = true)]
    pub events: bool,
    /// Show each claim its tags, in the annotation PREFIX/applied
    #[arg(long, help_heading = CONTROLLER, display_order = 2, switch = false)]
    pub annotate_claims: bool,
    /// The port of the validating webhook; 0 serves none
    #[arg(long, help_heading = CONTROLLER, display_order = 8, value_name = "PORT", default_value_t = 0)]
    webhook_port: u16,
}

impl TagFlags {
    pub fn hold_changes(&self) -> Option<usize> {
        (self.hold_changes > 0).then_some(self.hold_changes)
    }

    pub fn webhook_port(&self) -> Option<u16> {
        (self.webhook_port > 0).then_some(self.webhook_port)
    }

    /// The settings, and what is odd but not fatal about them.
    pub fn settings(&self) -> Result<(Settings, Vec<String>), Error> {
        let mut warnings = Vec::new();
        let format = self.format(&mut warnings);
        self.check_copy_lists(&mut warnings);
        let protection = Protection {
            allow_all: self.allow_all_tags,
            allowed: items(&self.allow_tags),
            protected: items(&self.protect_tags),
        };
        let settings = Settings {
            cloud: self.cloud,
            annotations: AnnotationKeys::new(&self.annotation_prefix),
            format,
            default_tags: self.default_tags(format, &mut warnings)?,
            copy_labels: labels_to_copy(&self.copy_labels),
            copy_annotations: CopyList::Keys(items(&self.copy_annotations)),
            copy_namespace_labels: labels_to_copy(&self.copy_namespace_labels),
            owner_kinds: self.owner_kinds(),
            copy_owner_labels: labels_to_copy(&self.copy_owner_labels),
            lifecycle: self
                .lifecycle
                .options(self.cloud, &protection, &mut warnings)?,
            protection,
            skip_static_volumes: self.skip_static_volumes,
            tag_efs_file_systems: self.tag_efs_file_systems,
            never_remove: !self.remove_tags,
            // Start-up fills it in, since the flag is only one of its sources.
            gcp_project: None,
            gcp_region: given(&self.gcp_region),
            // Only a controller does, whatever flags a command inherits.
            annotates_claims: false,
        };
        Ok((settings, warnings))
    }

    fn owner_kinds(&self) -> Vec<OwnerKind> {
        self.owner_kinds.clone().unwrap_or_default().0
    }

    fn format(&self, warnings: &mut Vec<String>) -> TagFormat {
        match self.tag_format.as_str() {
            "json" => TagFormat::Json,
            "csv" => TagFormat::Csv,
            other => {
                warnings.push(format!(
                    "--tag-format={} is neither json nor csv, and is taken as json",
                    quoted(other)
                ));
                TagFormat::Json
            }
        }
    }

    /// An item that no label or annotation can have as its key copies nothing, and would do so unnoticed.
    fn check_copy_lists(&self, warnings: &mut Vec<String>) {
        let lists = [
            ("copy-labels", labels_to_copy(&self.copy_labels)),
            (
                "copy-annotations",
                CopyList::Keys(items(&self.copy_annotations)),
            ),
            (
                "copy-namespace-labels",
                labels_to_copy(&self.copy_namespace_labels),
            ),
            ("copy-owner-labels", labels_to_copy(&self.copy_owner_labels)),
        ];
        if self.owner_kinds().is_empty() && !items(&self.copy_owner_labels).is_empty() {
            warnings.push("--copy-owner-labels copies nothing without --owner-kinds".to_owned());
        }
        for (flag, list) in lists {
            let CopyList::Keys(keys) = list else { continue };
            for key in keys.iter().filter(|key| !values::is_metadata_key(key)) {
                let why = if key.contains('*') {
                    "the only pattern is a * that comes first in a list of labels"
                } else if values::is_metadata_key(key.trim()) {
                    "the spaces around it count"
                } else {
                    "a key is up to 63 letters, digits, -, _ and ., after an optional domain and /"
                };
                warnings.push(format!(
                    "--{flag}: {} cannot be a key, so it copies nothing: {why}",
                    quoted(key)
                ));
            }
        }
    }

    fn default_tags(
        &self,
        format: TagFormat,
        warnings: &mut Vec<String>,
    ) -> Result<TagList, Error> {
        let Some(text) = given(&self.default_tags) else {
            return Ok(TagList::default());
        };
        let tags = TagList::parse(&text, format);
        if let Some((key, _)) = tags
            .entries
            .iter()
            .find(|(_, value)| **value == Err(BadValue::Nested))
        {
            return Err(Error::Usage(format!(
                "cannot read --default-tags: tag {}: {}",
                quoted(key),
                BadValue::Nested
            )));
        }
        match &tags.unreadable {
            None => {}
            // k8s-pvc-tagger starts in spite of a malformed CSV item.
            Some(error) if format == TagFormat::Csv && !text.trim_start().starts_with('{') => {
                warnings.push(format!("cannot read all of --default-tags: {error}"));
            }
            Some(error) => {
                return Err(Error::Usage(format!("cannot read --default-tags: {error}")));
            }
        }
        Ok(tags)
    }

    pub fn scope(&self) -> Scope {
        let mut optional = self.sources.0.clone();
        optional.extend(self.owner_kinds().into_iter().map(WatchedKind::Owners));
        if self.tag_snapshots {
            optional.push(SNAPSHOTS);
        }
        let namespaces = items(&self.watch_namespace)
            .into_iter()
            .map(Into::into)
            .collect();
        Scope {
            namespaces,
            optional,
        }
    }

    pub fn lease_namespace(&self) -> Option<String> {
        given(&self.lease_lock_namespace).or_else(pod_namespace)
    }
}

fn labels_to_copy(list: &Option<FlagList>) -> CopyList {
    let keys = items(list);
    if keys.first().is_some_and(|first| first == "*") {
        CopyList::All
    } else {
        CopyList::Keys(keys)
    }
}

fn pod_namespace() -> Option<String> {
    let text = std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?;
    let name = text.trim();
    (!name.is_empty()).then(|| name.to_owned())
}
