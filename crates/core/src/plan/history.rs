//! Whose value a key has, from its entries in the records and from what a read shows.
//!
//! | The read shows        | It is taken for | And while a read may lag                                  |
//! |-----------------------|-----------------|-----------------------------------------------------------|
//! | our latest value      | ours            |                                                           |
//! | an earlier one of ours| ours            | the key may have our latest value by now                  |
//! | `theirs`              | theirs          | the key may have our latest value by now                  |
//! | anything else         | the new `theirs`|                                                           |

use super::PlanContext;
use crate::model::Presence;
use crate::record::{Entry, Source};

/// The most values of ours that an entry keeps.
const MAX_OURS: usize = 8;
/// How many of them it keeps before a write, if a read has shown the latest.
const KEPT_ONCE_SEEN: usize = 3;

/// The part of an [`Entry`] that is about the resource, and so is the same for all its claims.
#[derive(Clone, Debug)]
pub(super) struct History<'a> {
    ours: Option<Vec<&'a str>>,
    pub theirs: Option<&'a str>,
    pub undone_at: Option<i64>,
    pub renamed_from: Option<String>,
    pub is_moved: bool,
}

impl<'a> History<'a> {
    /// The `entries` of one key differ if a patch has failed or a PV was released. The first that accounts for
    /// `presence` is believed, and what any of them calls ours is ours.
    pub fn merged(entries: &[&'a Entry], presence: Presence) -> Self {
        let has_value = |entry: &&&Entry| {
            entry
                .ours
                .iter()
                .flatten()
                .any(|ours| Some(&**ours) == presence.value())
        };
        let Some(base) = entries.iter().find(has_value).or(entries.first()) else {
            return Self {
                ours: Some(Vec::new()),
                theirs: None,
                undone_at: None,
                renamed_from: None,
                is_moved: false,
            };
        };
        let mut ours: Option<Vec<&str>> = base
            .ours
            .as_ref()
            .map(|ours| ours.iter().map(String::as_str).collect());
        if let Some(ours) = &mut ours {
            for value in entries.iter().flat_map(|entry| entry.ours.iter().flatten()) {
                if ours.len() < MAX_OURS && !ours.contains(&value.as_str()) {
                    ours.insert(0, value);
                }
            }
        }
        Self {
            ours,
            theirs: base.theirs.as_deref(),
            undone_at: base.undone_at,
            renamed_from: base.renamed_from.clone(),
            is_moved: base.is_moved,
        }
    }

    pub fn entry(&self, source: Source, is_inherited: bool) -> Entry {
        Entry {
            source,
            ours: self
                .ours
                .as_ref()
                .map(|ours| ours.iter().map(|value| (*value).to_owned()).collect()),
            theirs: self.theirs.map(str::to_owned),
            undone_at: self.undone_at,
            renamed_from: self.renamed_from.clone(),
            is_moved: self.is_moved,
            is_inherited,
        }
    }

    /// Empty if there are none, or they are not known.
    pub fn ours(&self) -> &[&'a str] {
        self.ours.as_deref().unwrap_or_default()
    }

    /// Whether an earlier format has left our values unknown.
    pub fn lacks_values(&self) -> bool {
        self.ours.is_none()
    }

    pub fn is_ours(&self, presence: Presence) -> bool {
        presence
            .value()
            .is_some_and(|value| self.ours().contains(&value))
    }

    /// Whether the key was last brought to `value`, by a write or because it had that value already.
    pub fn was_brought_to(&self, value: &str) -> bool {
        self.undone_at.is_none()
            && !self.lacks_values()
            && self.ours().last().copied().or(self.theirs) == Some(value)
    }

    /// Whether `presence` is a state that the key has been in before.
    pub fn accounts_for(&self, presence: Presence, may_lag: bool) -> bool {
        let is_before_move = self.is_moved && may_lag && presence.value().is_none_or(str::is_empty);
        self.is_ours(presence) || presence.value() == self.theirs || is_before_move
    }

    /// Whether `value` can be added without dropping one of ours that a lagging read may yet show.
    pub fn has_room_for(&self, value: &str, is_read_before_all: bool, presence: Presence) -> bool {
        let ours = self.ours();
        ours.len() < MAX_OURS
            || ours.contains(&value)
            || !(is_read_before_all || presence.value() == ours.first().copied())
    }

    /// What the key holds if `presence` is from before our last write.
    pub fn expected(
        &self,
        identity: &'a str,
        presence: Presence<'a>,
        context: &'a PlanContext,
    ) -> Presence<'a> {
        let may_lag = context.lag.is_possible() || self.undone_at.is_some();
        if presence == Presence::Unknown || !may_lag || !self.accounts_for(presence, true) {
            return presence;
        }
        let last = match (
            context.last_writes.get(identity),
            self.undone_at,
            self.ours().last(),
        ) {
            (Some(written), _, _) => written.as_deref(),
            (None, Some(_), _) => self.theirs,
            (None, None, Some(latest)) => Some(*latest),
            (None, None, None) => return presence,
        };
        let key = if let Presence::Present { key, .. } = presence {
            key
        } else {
            identity
        };
        last.map_or(Presence::Absent, |value| Presence::Present { key, value })
    }

    /// Takes in what a read shows.
    pub fn see(&mut self, presence: Presence<'a>, may_lag: bool) {
        if presence == Presence::Unknown {
            return;
        }
        if self.lacks_values() {
            self.ours = Some(presence.value().into_iter().collect());
        }
        if !self.accounts_for(presence, may_lag || self.undone_at.is_some()) {
            (self.theirs, self.is_moved) = (presence.value(), false);
        }
        // No read will show an earlier value again, so from now on one of those would be someone else's.
        if let Some(latest) = self
            .ours()
            .last()
            .copied()
            .filter(|latest| presence.value() == Some(latest))
            && !may_lag
        {
            (self.ours, self.is_moved) = (Some(vec![latest]), false);
        }
    }

    /// Drops a value that was recorded and then never written.
    pub fn forget(&mut self, value: &str) {
        if let Some(ours) = &mut self.ours {
            ours.retain(|ours| *ours != value);
        }
    }

    /// Drops every value of ours, so that whatever the key holds stays.
    pub fn forget_all(&mut self) {
        self.ours = Some(Vec::new());
    }

    /// Makes `value` the latest of ours. `presence` is what it replaces.
    pub fn add(&mut self, value: &'a str, presence: Presence) {
        let ours = self.ours.get_or_insert_default();
        if ours.last() != Some(&value) {
            let kept = if ours.last().copied() == presence.value() {
                KEPT_ONCE_SEEN
            } else {
                MAX_OURS - 1
            };
            ours.retain(|earlier| *earlier != value);
            ours.drain(..ours.len().saturating_sub(kept));
            ours.push(value);
        }
    }
}
