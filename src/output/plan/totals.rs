//! A plan in figures.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Diff;
use super::statements::Effect;
use crate::output::page::count;

/// On how many resources one key changes.
#[derive(Default, Serialize)]
pub struct KeyTotal<'a> {
    pub key: &'a str,
    add: usize,
    change: usize,
    remove: usize,
    /// Those of `change` that replace someone else's value.
    overwrite: usize,
    held: usize,
}

impl KeyTotal<'_> {
    pub fn row(&self, key: String) -> [String; 6] {
        let Self {
            add,
            change,
            remove,
            overwrite,
            held,
            ..
        } = self;
        let [add, change, remove, overwrite, held] =
            [add, change, remove, overwrite, held].map(usize::to_string);
        [key, add, change, remove, overwrite, held]
    }
}

impl Diff {
    pub(super) fn totals(&self) -> Vec<KeyTotal<'_>> {
        let mut totals = BTreeMap::new();
        for change in self.tag_changes() {
            let total = totals.entry(change.key).or_insert(KeyTotal {
                key: change.key,
                ..KeyTotal::default()
            });
            match change.effect {
                Effect::Add => total.add += 1,
                Effect::Remove => total.remove += 1,
                _ => total.change += 1,
            }
            total.overwrite += usize::from(change.effect == Effect::Overwrite);
            total.held += usize::from(change.is_held());
        }
        totals.into_values().collect()
    }

    /// One sentence, with no text of users in it.
    pub(super) fn summary(&self, totals: &[KeyTotal]) -> String {
        let sum = |part: fn(&KeyTotal) -> usize| totals.iter().map(part).sum::<usize>();
        let resources = count(self.resources, "resource");
        let mut summary = match self.changes.len() {
            0 if self.cancelled > 0 => format!("No new changes to {resources}"),
            0 if self.unknown > 0 || self.is_partial => format!("No known changes to {resources}"),
            0 => format!("No changes to {resources}"),
            changing => format!(
                "Plan: {} to add, {} to change and {} to remove, on {changing} of {resources}",
                sum(|total| total.add),
                sum(|total| total.change),
                sum(|total| total.remove),
            ),
        };
        if self.cancelled > 0 {
            summary += &format!(
                "; {} would no longer be made",
                count(self.cancelled, "pending change")
            );
        }
        if self.adopted() > 0 {
            summary += &format!("; {} to adopt", count(self.adopted(), "tag"));
        }
        if self.held() > 0 {
            summary += &format!("; {} subject to a hold", self.held());
        }
        if !self.unbound.is_empty() {
            summary += &format!(
                "; {} with no volume yet",
                count(self.unbound.len(), "claim")
            );
        }
        if self.problem_count() > 0 {
            summary += &format!("; {}", count(self.problem_count(), "problem"));
        }
        if self.unknown > 0 {
            summary += &format!(
                "; the tags of {} are unknown",
                count(self.unknown, "resource")
            );
        }
        summary + "."
    }
}
