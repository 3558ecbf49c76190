//! Narrows a plan to what a change adds to the plan of its base.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pvc_tagger_core::model::Reason;

use super::{Diff, Subject};
use crate::output::backups::BackupEffect;
use crate::output::count;

impl Diff {
    /// Each key that is to change, on a volume or on one that is yet to be made.
    fn pending(&self) -> BTreeSet<(&Subject, &str)> {
        let unbound = self
            .unbound
            .iter()
            .flat_map(|claim| claim.tags.keys().map(|key| (&claim.subject, key)));
        self.tag_changes()
            .into_iter()
            .map(|change| (change.subject, change.key))
            .chain(unbound)
            .collect()
    }

    /// Leaves out what is in `base` too, and counts it in a note.
    pub fn leave_out(&mut self, base: &Self) {
        self.cancelled = base.pending().difference(&self.pending()).count();
        let due: BTreeMap<_, _> = base
            .changes
            .iter()
            .map(|change| (&change.subject, change))
            .collect();
        let (tags_before, problems_before) = (self.tag_changes().len(), self.problem_count());
        for change in &mut self.changes {
            let Some(due) = due.get(&change.subject) else {
                continue;
            };
            change.set = change
                .set
                .filter(|key, value| due.set.get(key) != Some(value));
            change.remove.retain(|key| !due.remove.contains(key));
            change.previous = change.previous.filter(|key, _| {
                change.set.contains_key(key) || change.remove.iter().any(|removed| removed == key)
            });
        }
        self.changes
            .retain(|change| !change.set.is_empty() || !change.remove.is_empty());
        let changing: BTreeSet<(Subject, String)> = self
            .tag_changes()
            .iter()
            .map(|change| (change.subject.clone(), change.key.to_owned()))
            .collect();
        self.marks
            .retain(|marked| changing.contains(&(marked.subject.clone(), marked.key.clone())));

        let mut effects: BTreeMap<_, _> = self
            .backups
            .drain(..)
            .map(|effect| (effect.subject.clone(), effect))
            .collect();
        for due in &base.backups {
            effects
                .entry(due.subject.clone())
                .or_insert_with(|| BackupEffect::none_on(due))
                .start_after(due);
        }
        self.backups = effects
            .into_values()
            .filter(|effect| !effect.leaves.is_empty() || !effect.joins.is_empty())
            .collect();
        let leftovers: BTreeSet<_> = base.leftovers.iter().collect();
        self.leftovers
            .retain(|leftover| !leftovers.contains(leftover));
        let unbound: BTreeMap<_, _> = base
            .unbound
            .iter()
            .map(|claim| (&claim.subject, &claim.tags))
            .collect();
        self.unbound
            .retain(|claim| unbound.get(&claim.subject) != Some(&&claim.tags));
        let problems: BTreeSet<_> = base
            .problems
            .iter()
            .map(|each| (&each.subject, &each.problem.message))
            .collect();
        // Why a volume could not be judged is always shown.
        let is_unknown = |reason| matches!(reason, Reason::CloudAccessDenied | Reason::CloudError);
        self.problems.retain(|each| {
            is_unknown(each.problem.reason)
                || !problems.contains(&(&each.subject, &each.problem.message))
        });
        let mistakes: HashSet<_> = base
            .manifest_problems
            .iter()
            .map(|each| &each.problem.message)
            .collect();
        self.manifest_problems
            .retain(|each| !mistakes.contains(&each.problem.message));

        let (tags, problems) = (
            tags_before - self.tag_changes().len(),
            problems_before - self.problem_count(),
        );
        if tags + problems > 0 {
            let (tags, problems) = (count(tags, "tag change"), count(problems, "problem"));
            self.notes.push(format!(
                "left out, since they are there with --base too: {tags} and {problems}"
            ));
        }
    }
}
