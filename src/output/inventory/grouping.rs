//! What `--group-by` can name, and each row's value for it.

use std::collections::BTreeMap;
use std::fmt;

use pvc_tagger_core::model::{
    Protection, RELEASED_SINCE, Service, StringMap, UNUSED_SINCE, quoted,
};

use super::{Inventory, Row};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupKey {
    Tag(String),
    Namespace,
    Class,
    State,
    Cluster,
    Account,
    Backup,
}

impl GroupKey {
    const BUILT_IN: [Self; 6] = [
        Self::Namespace,
        Self::Class,
        Self::State,
        Self::Cluster,
        Self::Account,
        Self::Backup,
    ];

    /// Any other word is a tag's key, which on AWS may start with `@` too.
    pub fn new(written: &str) -> Self {
        let built_in = Self::BUILT_IN
            .into_iter()
            .find(|key| key.name().eq_ignore_ascii_case(written));
        built_in.unwrap_or_else(|| Self::Tag(written.to_owned()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Tag(key) => key,
            Self::Namespace => "@namespace",
            Self::Class => "@class",
            Self::State => "@state",
            Self::Cluster => "@cluster",
            Self::Account => "@account",
            Self::Backup => "@backup",
        }
    }

    pub fn tag(&self) -> Option<&str> {
        if let Self::Tag(key) = self {
            Some(key)
        } else {
            None
        }
    }

    /// For a heading.
    pub fn title(&self) -> &str {
        self.tag()
            .unwrap_or_else(|| self.name().trim_start_matches('@'))
    }

    pub fn value<'a>(&self, row: &'a Row) -> Option<&'a str> {
        match self {
            Self::Tag(key) => row
                .service()
                .lookup(row.tags.as_ref()?, key)
                .filter(|value| !value.is_empty()),
            Self::Namespace => row.namespace.as_deref(),
            Self::Class => row.storage_class.as_deref(),
            Self::State => Some(row.use_state().name()),
            Self::Cluster => row.cluster.as_deref(),
            Self::Account => row.account.as_deref(),
            Self::Backup => Some(row.backup.state.name()),
        }
    }
}

impl fmt::Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Row {
    /// Told from the form of its id, since a saved report may be of any cloud.
    fn service(&self) -> Service {
        match self.volume_type.as_deref() {
            _ if self.resource.starts_with("projects/") => Service::Gcp,
            _ if self.resource.starts_with("/subscriptions/") => Service::Azure,
            Some("efs") => Service::Efs,
            Some("fsx") => Service::Fsx,
            _ => Service::Ec2,
        }
    }

    /// Whether its tags were read and do not say whose it is.
    pub(super) fn is_unattributed(&self, group_by: &[GroupKey]) -> bool {
        let Some(tags) = &self.tags else { return false };
        let mut keys = group_by.iter().filter(|key| key.tag().is_some()).peekable();
        if keys.peek().is_none() {
            !has_own_tag(self.service(), tags)
        } else {
            keys.any(|key| key.value(self).is_none())
        }
    }
}

impl Inventory {
    pub(super) fn meaning_of_unattributed(&self) -> String {
        let keys: Vec<_> = self.group_by.iter().filter_map(GroupKey::tag).collect();
        if keys.is_empty() {
            "No tag says whose they are".to_owned()
        } else {
            format!("No value for {}", keys.join(" or "))
        }
    }
}

/// A mistyped key would make every volume unattributed.
pub fn unused_keys(
    Inventory {
        resources,
        group_by,
        ..
    }: &Inventory,
) -> impl Iterator<Item = String> {
    let has_read_any = resources.iter().any(|row| row.tags.is_some());
    let unused = group_by
        .iter()
        .filter(move |key| has_read_any && resources.iter().all(|row| key.value(row).is_none()));
    unused.filter_map(GroupKey::tag).map(|key| {
        let others = GroupKey::BUILT_IN.map(|key| key.to_string()).join(", ");
        let hint = if key.starts_with('@') || others.contains(&format!("@{key}")) {
            format!("; besides tags there are {others}")
        } else {
            String::new()
        };
        format!(
            "--group-by: no volume has a value for the tag {}{hint}",
            quoted(key)
        )
    })
}

pub fn differing_in_case(
    Inventory {
        groups, group_by, ..
    }: &Inventory,
) -> impl Iterator<Item = String> {
    group_by.iter().enumerate().filter_map(|(position, key)| {
        let mut seen = BTreeMap::new();
        let mut values = groups
            .iter()
            .filter_map(|group| group.values[position].as_deref());
        let (one, other) = values.find_map(|value| {
            Some((*seen.entry(value.to_lowercase()).or_insert(value), value))
                .filter(|(first, _)| *first != value)
        })?;
        Some(format!(
            "some values of {} differ only in case, and are totalled apart, such as {} and {}",
            quoted(key.name()),
            quoted(one),
            quoted(other)
        ))
    })
}

/// Whether there is a tag besides those of the cloud, the storage driver and `--lifecycle-tags`.
fn has_own_tag(service: Service, tags: &StringMap) -> bool {
    tags.keys().any(|key| {
        let is_reserved = service.check_key(key).is_err()
            || Protection::default().may_set(service, key, false).is_err();
        !is_reserved && key != UNUSED_SINCE && key != RELEASED_SINCE
    })
}
