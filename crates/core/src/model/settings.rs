//! The settings that decide which tags a volume should have.

use std::time::Duration;

use super::{Cloud, OwnerKind, Protection, StringMap, TagFormat, TagList};

pub const DEFAULT_PREFIX: &str = "k8s-pvc-tagger";
pub(crate) const OVERRIDE: &str = "override-claim-templates";
pub(crate) const LEGACY_PREFIX: &str = "aws-ebs-tagger";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub cloud: Cloud,
    pub annotations: AnnotationKeys,
    pub format: TagFormat,
    pub default_tags: TagList,
    pub copy_labels: CopyList,
    pub copy_annotations: CopyList,
    pub copy_namespace_labels: CopyList,
    pub owner_kinds: Vec<OwnerKind>,
    pub copy_owner_labels: CopyList,
    pub protection: Protection,
    pub skip_static_volumes: bool,
    pub tag_efs_file_systems: bool,
    pub lifecycle: LifecycleOptions,
    /// Add and change tags, but never remove one.
    pub never_remove: bool,
    /// The project of GCP disks whose handle names none, if it is known before volumes are listed.
    pub gcp_project: Option<String>,
    /// The region of GCP disks whose handle and topology name no place.
    pub gcp_region: Option<String>,
    /// Whether this process keeps the `applied` annotation on claims.
    pub annotates_claims: bool,
}

/// Everything is off by default.
#[derive(Clone, Debug, Default)]
pub struct LifecycleOptions {
    /// `None` if no idle tags are written or cleared.
    pub unused_after: Option<Duration>,
    pub tag_released_volumes: bool,
    /// The keys that other tools' snapshots get from their volume.
    pub other_snapshot_keys: Vec<String>,
}

impl LifecycleOptions {
    pub fn has_idle_tags(&self) -> bool {
        self.unused_after.is_some()
    }

    pub fn concerns_released_volumes(&self) -> bool {
        self.has_idle_tags() || self.tag_released_volumes
    }
}

/// Which labels or annotations become tags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopyList {
    All,
    Keys(Vec<String>),
}

impl Default for CopyList {
    fn default() -> Self {
        Self::Keys(Vec::new())
    }
}

impl CopyList {
    pub fn select<'a>(&'a self, from: &'a StringMap) -> impl Iterator<Item = (&'a str, &'a str)> {
        from.iter().filter(move |(key, _)| match self {
            Self::All => true,
            Self::Keys(keys) => keys.iter().any(|wanted| wanted == key),
        })
    }
}

/// The annotations under one `--annotation-prefix`.
#[derive(Clone, Debug)]
pub struct AnnotationKeys {
    /// The current spelling first, then the legacy one where it applies.
    tags: Vec<String>,
    ignore: Vec<String>,
    overrides: String,
    pub owned: String,
    /// Shows a claim its tags, and is never an input.
    pub applied: String,
}

impl Default for AnnotationKeys {
    fn default() -> Self {
        Self::new(DEFAULT_PREFIX)
    }
}

impl AnnotationKeys {
    pub fn new(prefix: &str) -> Self {
        let prefixes: &[&str] = if prefix == DEFAULT_PREFIX {
            &[prefix, LEGACY_PREFIX]
        } else {
            &[prefix]
        };
        let under = |name: &str| {
            prefixes
                .iter()
                .map(|prefix| format!("{prefix}/{name}"))
                .collect()
        };
        Self {
            tags: under("tags"),
            ignore: under("ignore"),
            overrides: format!("{prefix}/{OVERRIDE}"),
            owned: format!("{prefix}/owned"),
            applied: format!("{prefix}/applied"),
        }
    }

    /// The current prefix, and then the legacy one where it applies.
    pub(crate) fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.tags.iter().filter_map(|key| key.strip_suffix("/tags"))
    }

    pub fn prefix(&self) -> &str {
        self.prefixes().next().unwrap_or_default()
    }

    /// The keys that people write.
    pub(crate) fn written(&self) -> impl Iterator<Item = &str> {
        self.tags
            .iter()
            .chain(&self.ignore)
            .chain([&self.overrides])
            .map(String::as_str)
    }

    /// The tags annotation's key and text.
    pub fn tags<'a>(&'a self, annotations: &'a StringMap) -> Option<(&'a str, &'a str)> {
        self.tags
            .iter()
            .find_map(|key| Some((key.as_str(), annotations.get(key)?)))
    }

    pub(crate) fn override_key(&self) -> &str {
        &self.overrides
    }

    /// Whether a StatefulSet with these annotations wins over its claim templates.
    pub fn overrides_templates(&self, annotations: &StringMap) -> bool {
        annotations
            .get(&self.overrides)
            .is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
    }

    pub fn ignores(&self, annotations: &StringMap) -> bool {
        self.ignore.iter().any(|key| annotations.contains_key(key))
    }
}
