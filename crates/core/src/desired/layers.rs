//! The sources of one claim's tags, in order of precedence.

mod owners;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;

use super::{Unknown, UnknownSource};
use crate::index::{Index, WatchedKind};
use crate::model::{
    Claim, CopyList, Entries, ObjectKind, ObjectRef, Policy, Settings, StringMap, TagList,
    TagSource,
};
use crate::parse::MAX_ENTRIES;
use crate::record::Source;

/// Later wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Fallback,
    Flag,
    PolicyDefault,
    Class,
    NamespaceLabel,
    Namespace,
    OwnerLabel,
    /// Recorded as an outer owner's, so that the nearest owner does not take its place when it is orphaned.
    OuterOwnerLabel,
    /// With the number of owners between it and the claim. The nearer one wins.
    Owner(Reverse<u8>),
    StatefulSet,
    Label,
    Annotation,
    Claim,
    /// Those keys of a StatefulSet with which it overrides its claim template.
    SetOverride,
    Enforced,
}

impl Level {
    /// Whether its tags are labels or annotations that a flag copies.
    pub fn is_copy(self) -> bool {
        matches!(
            self,
            Self::NamespaceLabel
                | Self::OwnerLabel
                | Self::OuterOwnerLabel
                | Self::Label
                | Self::Annotation
        )
    }

    pub fn source(self) -> Source {
        match self {
            Self::Flag => Source::Flag,
            Self::Fallback | Self::PolicyDefault => Source::Policy,
            Self::Class => Source::Class,
            Self::NamespaceLabel | Self::Namespace => Source::Namespace,
            Self::OwnerLabel => Source::OwnerLabel,
            Self::Owner(Reverse(0)) => Source::Owner,
            Self::OuterOwnerLabel | Self::Owner(_) => Source::OuterOwner,
            Self::StatefulSet => Source::StatefulSet,
            Self::SetOverride => Source::SetOverride,
            Self::Label | Self::Annotation | Self::Claim => Source::Claim,
            Self::Enforced => Source::Enforced,
        }
    }
}

/// Where a tag was written down.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub level: Level,
    /// The object that gets the Warning for a mistake; for a flag, the claim.
    pub object: &'a ObjectRef,
    annotation: &'a str,
}

impl Origin<'_> {
    pub(super) fn at(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// The origin of the tag `stored`, with the key as it was `written` there if a policy or the cloud changed it.
    pub fn describe(&self, written: &str, stored: &str) -> String {
        if written == stored {
            self.to_string()
        } else {
            format!("{self}, as {}", crate::model::quoted(written))
        }
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            object, annotation, ..
        } = self;
        match self.level {
            Level::Flag => f.write_str("--default-tags"),
            Level::Fallback => write!(f, "{object} (fallbacks)"),
            Level::PolicyDefault => write!(f, "{object} (defaults)"),
            Level::Enforced => write!(f, "{object} (enforced)"),
            Level::NamespaceLabel => write!(f, "the labels of {object} (--copy-namespace-labels)"),
            Level::OwnerLabel | Level::OuterOwnerLabel => {
                write!(f, "the labels of {object} (--copy-owner-labels)")
            }
            Level::Label => f.write_str("the claim's labels (--copy-labels)"),
            Level::Annotation => f.write_str("the claim's annotations (--copy-annotations)"),
            _ if object.kind == ObjectKind::PersistentVolumeClaim => {
                write!(f, "annotation {annotation}")
            }
            _ => write!(f, "annotation {annotation} of {object}"),
        }
    }
}

pub(super) struct Layer<'a> {
    pub origin: Origin<'a>,
    pub entries: Cow<'a, Entries>,
    /// Why the layer may name more keys than `entries` has.
    pub unreadable: Option<String>,
    /// Copied by `*`, so nobody asked for these keys in particular.
    pub wildcard: bool,
}

#[derive(Default)]
pub(super) struct Layers<'a> {
    /// Highest precedence first.
    pub known: Vec<Layer<'a>>,
    /// Sources that are forbidden, not installed, gone or broken.
    pub unknown_sources: Vec<UnknownSource>,
    pub ignored_by: Option<&'a ObjectRef>,
    pub policies: Vec<&'a Policy>,
}

impl<'a> Layers<'a> {
    pub fn of(claim: &'a Claim, index: &'a Index, settings: &'a Settings) -> Self {
        let mut layers = Self::default();
        let origin = |level| Origin {
            level,
            object: &claim.id,
            annotation: "",
        };
        let namespace = index.namespace_of(claim);
        let is_stale = |watched_kind| index.is_stale(watched_kind, &claim.id.namespace);

        layers.list(origin(Level::Flag), &settings.default_tags);
        layers.policies(claim, index, namespace.map(|namespace| &namespace.labels));
        layers.parent(
            Level::Class,
            index.class(claim.class.name()).map(|class| &class.parent),
            is_stale(WatchedKind::Classes),
        );
        if let Some(namespace) = namespace {
            let origin = Origin {
                object: &namespace.parent.id,
                ..origin(Level::NamespaceLabel)
            };
            layers.copied(origin, &settings.copy_namespace_labels, &namespace.labels);
        }
        let last_seen = index
            .namespace(&claim.id.namespace)
            .map(|namespace| &namespace.parent);
        let is_awaited =
            last_seen.is_none() && index.is_complete(WatchedKind::Namespaces, &claim.id.namespace);
        layers.parent(
            Level::Namespace,
            last_seen,
            is_stale(WatchedKind::Namespaces) || is_awaited,
        );
        layers.owners(claim, index, settings);
        let set = index.stateful_set(claim).map(|set| &set.parent);
        layers.parent(Level::StatefulSet, set, is_stale(WatchedKind::StatefulSets));
        layers.copied(origin(Level::Label), &settings.copy_labels, &claim.labels);
        layers.copied(
            origin(Level::Annotation),
            &settings.copy_annotations,
            &claim.annotations,
        );
        if let Some((annotation, text)) = settings.annotations.tags(&claim.annotations) {
            let TagList {
                entries,
                unreadable,
            } = TagList::parse(text, settings.format);
            let unreadable = unreadable.map(|error| error.to_string());
            layers.push(
                Origin {
                    annotation,
                    ..origin(Level::Claim)
                },
                Cow::Owned(entries),
                unreadable,
                false,
            );
        }
        layers.override_claim_template(claim, index, settings);
        if settings.annotations.ignores(&claim.annotations) {
            layers.ignored_by = Some(&claim.id);
        }
        layers.known.sort_by_key(|layer| layer.origin.level);
        layers.known.reverse();
        layers
    }

    fn push(
        &mut self,
        origin: Origin<'a>,
        entries: Cow<'a, Entries>,
        unreadable: Option<String>,
        wildcard: bool,
    ) {
        if !entries.is_empty() || unreadable.is_some() {
            self.known.push(Layer {
                origin,
                entries,
                unreadable,
                wildcard,
            });
        }
    }

    pub(super) fn unknown(&mut self, level: Level, is_unavailable: bool) {
        self.unknown_sources.push(UnknownSource {
            level,
            why: if is_unavailable {
                Unknown::Unavailable
            } else {
                Unknown::Absent
            },
        });
    }

    fn list(&mut self, origin: Origin<'a>, list: &'a TagList) {
        self.push(
            origin,
            Cow::Borrowed(&list.entries),
            list.unreadable.as_ref().map(ToString::to_string),
            false,
        );
    }

    /// A stale parent gives no tags, but its last word on leaving the claim alone stands.
    fn parent(&mut self, level: Level, parent: Option<&'a TagSource>, is_stale: bool) {
        self.ignored_by = parent
            .filter(|parent| parent.ignore)
            .map(|parent| &parent.id)
            .or(self.ignored_by);
        let Some(parent) = parent.filter(|_| !is_stale) else {
            return self.unknown(level, is_stale);
        };
        if let Some((annotation, list)) = &parent.tags {
            self.list(
                Origin {
                    level,
                    object: &parent.id,
                    annotation,
                },
                list,
            );
        }
    }

    fn copied(&mut self, origin: Origin<'a>, list: &CopyList, from: &StringMap) {
        if list.select(from).nth(MAX_ENTRIES).is_some() {
            return self.push(
                origin,
                Cow::default(),
                Some(format!("there are more than {MAX_ENTRIES} entries")),
                false,
            );
        }
        let entries = list
            .select(from)
            .map(|(key, value)| (key.to_owned(), Ok(value.to_owned())))
            .collect();
        self.push(origin, Cow::Owned(entries), None, *list == CopyList::All);
    }

    fn policies(&mut self, claim: &Claim, index: &'a Index, namespace_labels: Option<&StringMap>) {
        let mut doubtful = !index.is_complete(WatchedKind::Policies, &claim.id.namespace);
        let is_stale = index.is_stale(WatchedKind::Policies, &claim.id.namespace);
        for policy in index.policies().filter(|_| !is_stale) {
            match policy.applies_to(claim, namespace_labels) {
                Some(true) => self.policies.push(policy),
                Some(false) => {}
                None => doubtful = true,
            }
        }
        if doubtful || self.policies.iter().any(|policy| !policy.faults.is_empty()) {
            self.unknown(Level::PolicyDefault, true);
            self.unknown(Level::Enforced, true);
        }
        self.policies.sort_by(|a, b| a.rank().cmp(&b.rank()));
        for policy in self.policies.clone() {
            let fallbacks = (Level::Fallback, &policy.fallbacks);
            for (level, entries) in [
                fallbacks,
                (Level::PolicyDefault, &policy.defaults),
                (Level::Enforced, &policy.enforced),
            ] {
                self.push(
                    Origin {
                        level,
                        object: &policy.id,
                        annotation: "",
                    },
                    Cow::Borrowed(entries),
                    None,
                    false,
                );
            }
        }
    }
}
