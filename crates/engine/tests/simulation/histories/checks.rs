//! What must hold after any history.

use std::time::Duration;

use pvc_tagger_core::model::{Kind, ResourceId};

use super::{CLAIMS, Handicap, History, KEYS, RENAME, label, source_of};
use crate::cloud::{Change, State};
use crate::cluster::MAX_WATCH_LAG;
use crate::model::{Place, Source, Tags};
use crate::world::RESYNC;

/// From the answer to a read until the write that goes by it, while calls fail.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(120);

fn is_theirs(value: &Option<String>) -> bool {
    value
        .as_ref()
        .is_some_and(|value| value.starts_with("theirs"))
}

impl History {
    /// Without any source, each resource is as the other writers left it.
    pub(super) async fn check_undo(&mut self) -> Result<(), String> {
        let has_flag = !self.world.model.source(Place::Flag).tags.is_empty();
        self.set_rename(false);
        for place in self.world.model.sources.keys().copied().collect::<Vec<_>>() {
            self.write(place, Source::default());
        }
        if has_flag && self.handicap == Handicap::NoRecord {
            return Ok(());
        } else if has_flag {
            self.world.start();
        }
        self.world.run(RESYNC / 2).await;

        let cloud = self.world.cloud.state();
        for (id, key) in cloud
            .tags
            .keys()
            .flat_map(|id| KEYS.iter().chain(&RENAME).map(move |key| (id, *key)))
        {
            let found = cloud.tags[id].get(key).cloned();
            let last = last_foreign_change(&cloud, id, key);
            let left = last.and_then(|change| change.after.clone());
            let is_excused = if found.is_some() && !is_theirs(&found) {
                last.is_some_and(|theirs| self.is_race(&cloud, theirs)) && self.can_always_read()
            } else {
                last.is_some_and(|theirs| self.is_race(&cloud, theirs))
                    || self.is_renamed(&cloud, id, key)
            };
            if found != left && !is_excused {
                return Err(format!("{key} of {id} was left as {found:?}, not {left:?}"));
            }
        }
        Ok(())
    }

    fn can_always_read(&self) -> bool {
        matches!(self.handicap, Handicap::None | Handicap::NoRecord)
    }

    /// No cloud can write on condition, so a value that comes between our read and our write is lost. Without reads
    /// that is any value that we overwrite, but EC2 can at least remove on condition.
    fn is_race(&self, cloud: &State, theirs: &Change) -> bool {
        let is_next =
            |ours: &&Change| ours.by_tagger && (&ours.id, &ours.key) == (&theirs.id, &theirs.key);
        let Some(ours) = cloud
            .changes
            .iter()
            .filter(|ours| ours.at >= theirs.at)
            .find(is_next)
        else {
            return false;
        };
        match cloud
            .reads
            .iter()
            .rfind(|(_, answered, id)| *id == ours.id && *answered <= ours.at)
        {
            Some((Some(shown), answered, _)) => {
                *shown <= theirs.at && ours.at - *answered < LONGEST_ATTEMPT
            }
            _ => ours.after.is_some() || ours.id.kind() != Kind::EbsVolume,
        }
    }

    /// Whether the rename accounts for the key not being as the other writer left it.
    fn is_renamed(&self, cloud: &State, id: &ResourceId, key: &str) -> bool {
        let [old, new] = RENAME.map(|key| last_foreign_change(cloud, id, key));
        let [at_old, at_new] = RENAME.map(|key| cloud.tags[id].get(key));
        let was_moved = |value: &String| {
            cloud
                .changes
                .iter()
                .any(|change| change.key == RENAME[0] && change.after.as_ref() == Some(value))
        };
        match (old, new) {
            (Some(old), _) if key == RENAME[0] && at_old.is_none() => {
                let is_replaced =
                    new.is_some_and(|new| new.at >= old.at || self.is_race(cloud, new));
                at_new == old.after.as_ref() || is_replaced
            }
            (_, new) if key == RENAME[1] => {
                new.is_none_or(|new| new.after.is_none()) && at_new.is_some_and(was_moved)
            }
            _ => false,
        }
    }

    fn claims_of(&self, id: &ResourceId) -> Vec<usize> {
        (0..CLAIMS)
            .filter(|&claim| self.world.claims[claim].1 == *id)
            .collect()
    }

    pub(super) fn check_changes(&self) -> Result<(), String> {
        let changes = self.world.cloud.state().changes.clone();
        for (position, change) in changes
            .iter()
            .enumerate()
            .filter(|(_, change)| change.by_tagger && !RENAME.contains(&&*change.key))
        {
            let Change { at, id, key, .. } = change;
            let (claims, until_now) = (
                self.claims_of(id),
                self.past.iter().filter(|(since, _)| since <= at),
            );
            if !until_now
                .clone()
                .any(|(_, model)| model.desired(&claims).contains_key(key))
            {
                return Err(format!(
                    "{key} of {id} is protected or was never named, and was changed"
                ));
            }
            // Unknown is not empty: our value gives way only if its source really stopped winning the key.
            let previous = changes[..position]
                .iter()
                .rfind(|earlier| (&earlier.id, &earlier.key) == (id, key));
            let ours = previous
                .filter(|previous| previous.by_tagger && !is_theirs(&previous.after))
                .and_then(|previous| Some((previous.at, source_of(previous.after.as_ref()?))));
            if let (Some((written, source)), [claim]) = (ours, claims.as_slice())
                && change.after.as_deref().map(source_of) != Some(source)
            {
                let planned_after = self
                    .past
                    .iter()
                    .rposition(|(since, _)| *since + 2 * MAX_WATCH_LAG < written)
                    .unwrap_or(0);
                if until_now.skip(planned_after).all(|(_, model)| {
                    model
                        .winner(*claim, key)
                        .is_some_and(|(place, _)| label(place) == source)
                }) {
                    return Err(format!(
                        "{key} of {id} was removed or fell back although {source} always named it"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Each resource has the tags that its sources name, and no other of ours.
    pub(super) fn check_tags(&self) -> Result<(), String> {
        let renames = !self.world.terms.rename.is_empty();
        let cloud = self.world.cloud.state();
        for (id, tags) in &cloud.tags {
            let mut desired = self.world.model.desired(&self.claims_of(id));
            if let Some(value) = renames.then(|| desired.remove(RENAME[0])).flatten() {
                desired.insert(RENAME[1].to_owned(), value);
            }
            // Without reads, drift is not repaired.
            let is_drift = |key: &String| {
                cloud
                    .changes
                    .iter()
                    .rfind(|change| (&change.id, &change.key) == (id, key))
                    .is_some_and(|last| !last.by_tagger)
            };
            desired.retain(|key, _| self.handicap != Handicap::NoReads || !is_drift(key));
            // The old key stays if another writer has given it and the new one different values.
            let is_left = |key: &str, value: &str| {
                value.starts_with("theirs") || (renames && key == RENAME[0])
            };
            let ours: Tags = tags
                .clone()
                .into_iter()
                .filter(|(key, value)| desired.contains_key(key) || !is_left(key, value))
                .collect();
            if ours != desired {
                return Err(format!("{id} holds {ours:?}, not {desired:?}"));
            }
        }
        Ok(())
    }
}

fn last_foreign_change<'a>(cloud: &'a State, id: &ResourceId, key: &str) -> Option<&'a Change> {
    cloud
        .changes
        .iter()
        .rfind(|change| !change.by_tagger && change.id == *id && change.key == key)
}
