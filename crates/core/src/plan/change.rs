//! One tag's change on one resource, as it is logged, counted and held.

use serde::Serialize;

use super::ReadLag;
use super::intent::WantedTag;
use super::key::{Key, KeyAction};
use super::key_planner::KeyPlanner;
use super::loss::{self, Loss};
use crate::model::{Presence, Service, StringMap, digest};
use crate::renames::KeyRule;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Change {
    /// As the cloud stores it.
    pub key: String,
    /// `None` if the key is absent, or tags cannot be read.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The source of the new value; without one, the kind of source that no longer names the key.
    pub source: String,
    #[serde(skip)]
    pub kind: ChangeKind,
    /// Whether `from` is someone else's value.
    #[serde(skip)]
    pub overwrites: bool,
    /// Whether the read shows `to` already, but may be from before a write of `from`.
    #[serde(skip)]
    pub is_precaution: bool,
    /// Whether it puts back an enforced or protected key that someone else has changed or removed.
    #[serde(skip)]
    pub is_guarded_repair: bool,
    /// For a removal where EC2's tags cannot be read: the key goes only if it has one of these.
    #[serde(skip)]
    pub only_values: Vec<String>,
    /// `None` if it cannot be held.
    #[serde(skip)]
    pub loss: Option<Loss>,
    /// Equal on all resources that one edit changes alike, whatever its template makes of each. Holds store it.
    #[serde(skip)]
    pub(crate) signature: u64,
    #[serde(skip)]
    pub(crate) reason: ChangeReason,
}

/// Why the change is made. Some reasons need a fresh read, or another write, first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ChangeReason {
    /// A source names the key, or the record does and no source.
    Sources,
    /// Likewise, but any value that another tool has written meanwhile must stand.
    Yielding,
    /// It makes room for the enforced key with this identity.
    Evicted(String),
    /// A policy removes the key.
    Retired,
    /// A policy renames the key to this one, which must be written first.
    Renamed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ChangeKind {
    Added,
    Changed,
    Removed,
    /// Someone else's value is given back.
    Restored,
}

impl ChangeKind {
    pub const ALL: [Self; 4] = [Self::Added, Self::Changed, Self::Removed, Self::Restored];

    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
            Self::Restored => "restored",
        }
    }
}

/// The tags that `changes` set, those that they give back included.
pub fn to_set(changes: &[Change]) -> StringMap {
    changes
        .iter()
        .filter_map(|change| Some((&change.key, change.to.as_ref()?)))
        .collect()
}

/// The keys that `changes` remove, with empty values.
pub fn to_remove(changes: &[Change]) -> StringMap {
    changes
        .iter()
        .filter(|change| change.to.is_none())
        .map(|change| (&change.key, ""))
        .collect()
}

/// The values that `changes` replace or remove, where they are known.
pub fn previous(changes: &[Change]) -> StringMap {
    changes
        .iter()
        .filter_map(|change| Some((&change.key, change.from.as_ref()?)))
        .collect()
}

impl Change {
    /// One that cannot be held.
    pub fn new(key: &str, from: Option<&str>, to: Option<&str>, source: String) -> Self {
        Self {
            key: key.to_owned(),
            from: from.map(str::to_owned),
            to: to.map(str::to_owned),
            kind: match (from, to) {
                (_, None) => ChangeKind::Removed,
                (None, Some(_)) => ChangeKind::Added,
                (Some(_), Some(_)) => ChangeKind::Changed,
            },
            overwrites: false,
            is_precaution: false,
            is_guarded_repair: false,
            only_values: Vec::new(),
            loss: None,
            signature: digest([source.as_str()]),
            source,
            reason: ChangeReason::Sources,
        }
    }

    /// Whether it comes about because nothing names the key any more.
    pub(crate) fn is_release(&self) -> bool {
        matches!(self.kind, ChangeKind::Removed | ChangeKind::Restored)
    }

    /// Whether it removes a key because a policy says so, and not because it is ours.
    pub fn is_key_rule(&self) -> bool {
        matches!(
            self.reason,
            ChangeReason::Retired | ChangeReason::Renamed(_)
        )
    }

    /// The new key, if this removes the old one for a policy's rename.
    pub fn renamed_to(&self) -> Option<&str> {
        match &self.reason {
            ChangeReason::Renamed(new) => Some(new),
            _ => None,
        }
    }

    /// The identity of the key under which it is counted and held. All evictions for one key are one change.
    pub fn hold_key(&self, service: Service) -> String {
        match &self.reason {
            ChangeReason::Evicted(enforced) => enforced.clone(),
            _ => service.identity(&self.key).into_owned(),
        }
    }

    /// What `key`'s action does to the resource, if anything.
    pub(super) fn of(key: &Key, key_planner: &KeyPlanner) -> Option<Self> {
        let release = |to| {
            Some(Self::release(
                key,
                to,
                key.source()?.name().to_owned(),
                key_planner,
            ))
        };
        let change = match key.action {
            KeyAction::Write(_, want) if key.has(want.value) => return None,
            KeyAction::Write(_, want) => Self::write(key, want, key_planner),
            KeyAction::Remove => release(None)?,
            KeyAction::GiveBack => release(key.history.theirs)?,
            KeyAction::Evict(enforced) => Self {
                signature: digest(["eviction"]),
                reason: ChangeReason::Evicted(enforced.to_owned()),
                ..release(None)?
            },
            KeyAction::Retire(key_rule) => Self::key_rule(key, key_rule, key_planner),
            KeyAction::Inherit(key_rule, value) => {
                let stored = key_planner
                    .service
                    .rewrite_key(key_rule.successor.as_ref()?.written);
                let change = Self::new(
                    &stored,
                    key.presence.value(),
                    Some(value),
                    key_rule.source(),
                );
                Self {
                    reason: ChangeReason::Yielding,
                    ..change
                }
            }
            KeyAction::Keep
            | KeyAction::AwaitRead
            | KeyAction::Avoid
            | KeyAction::Leftover
            | KeyAction::LetGo
            | KeyAction::NoRoom => return None,
        };
        Some(Self {
            loss: loss::of(key, &change, key_planner),
            ..change
        })
    }

    /// From what the read shows or, if that is `to` already, from what our last write left.
    fn towards(key: &Key, name: &str, to: Option<&str>, source: String) -> Self {
        let is_precaution = key.presence != Presence::Unknown && key.presence.value() == to;
        let from = if is_precaution {
            key.expected
        } else {
            key.presence
        };
        Self {
            is_precaution,
            ..Self::new(name, from.value(), to, source)
        }
    }

    fn write(key: &Key, want: WantedTag, key_planner: &KeyPlanner) -> Self {
        let change = Self::towards(
            key,
            &want.tag.key,
            Some(want.value),
            want.tag.written.origin.to_string(),
        );
        let may_be_lag =
            key.expected != key.presence && key_planner.context.lag == ReadLag::Possible;
        let is_repair = key.presence != Presence::Unknown
            && key.recorded.was_brought_to(want.value)
            && !(key.history.is_ours(key.presence)
                || may_be_lag
                || key_planner.context.unwritten.contains_key(key.identity));
        let is_guarded = || {
            want.is_enforced()
                || key_planner
                    .settings
                    .protection
                    .is_protected(key_planner.service, key.identity)
        };
        Self {
            overwrites: change.from.is_some() && change.from.as_deref() == key.history.theirs,
            is_guarded_repair: is_repair && is_guarded(),
            signature: digest([want.level().source().name(), &want.tag.written.template]),
            reason: if want.yields() {
                ChangeReason::Yielding
            } else {
                ChangeReason::Sources
            },
            ..change
        }
    }

    /// A key that `source` no longer names is removed, or gets someone else's value back.
    fn release(key: &Key, to: Option<&str>, source: String, key_planner: &KeyPlanner) -> Self {
        let name = if let Presence::Present { key, .. } = key.presence {
            key
        } else {
            key.identity
        };
        let mut change = Self::towards(key, name, to, source);
        if to.is_some() {
            (change.kind, change.reason) = (ChangeKind::Restored, ChangeReason::Yielding);
        } else if key_planner.service == Service::Ec2 && !key_planner.observed.is_complete() {
            change.only_values = match &change.from {
                Some(value) => vec![value.clone()],
                None => key
                    .history
                    .ours()
                    .iter()
                    .rev()
                    .map(|value| (*value).to_owned())
                    .collect(),
            };
        }
        change
    }

    fn key_rule(key: &Key, key_rule: &KeyRule, key_planner: &KeyPlanner) -> Self {
        let renamed = key_rule
            .successor
            .as_ref()
            .map(|successor| ChangeReason::Renamed(successor.written.to_owned()));
        Self {
            reason: renamed.unwrap_or(ChangeReason::Retired),
            ..Self::release(key, None, key_rule.source(), key_planner)
        }
    }
}
