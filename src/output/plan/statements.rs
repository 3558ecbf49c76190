//! What a plan says about each claim, in the words that the table and Markdown share.

use std::collections::BTreeMap;

use super::{ClaimProblem, Diff, KeptBecause, ResourceChange, Subject, shown};
use crate::output::groups;
use crate::output::groups::{Detail, Group, Statement};
use crate::output::page::count;
use crate::output::remarks::Remarks;

/// In the order of showing: what loses a value comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Remove,
    /// Replaces someone else's value.
    Overwrite,
    Change,
    Add,
    /// Is added once the claim has a volume.
    AddLater,
    Stay,
    Problem,
}

pub type PlanGroup<'a> = Group<&'a Subject, Effect>;

/// One tag's change on one resource.
pub struct TagChange<'a> {
    pub subject: &'a Subject,
    pub key: &'a str,
    pub effect: Effect,
    pub marks: Option<&'a Remarks>,
    change: &'a ResourceChange,
}

impl Diff {
    pub(super) fn tag_changes(&self) -> Vec<TagChange<'_>> {
        let marks: BTreeMap<_, _> = self
            .marks
            .iter()
            .map(|marked| ((&marked.subject, marked.key.as_str()), &marked.marks))
            .collect();
        let mut tag_changes = Vec::new();
        for change in &self.changes {
            for key in change
                .set
                .keys()
                .chain(change.remove.iter().map(String::as_str))
            {
                let marks = marks.get(&(&change.subject, key)).copied();
                let found = marks.and_then(|marks| marks.overwritten.as_deref());
                let effect = match (change.set.get(key), change.previous.get(key)) {
                    (None, _) => Effect::Remove,
                    (Some(_), None) => Effect::Add,
                    (Some(_), previous) if previous == found => Effect::Overwrite,
                    (Some(_), Some(_)) => Effect::Change,
                };
                tag_changes.push(TagChange {
                    subject: &change.subject,
                    key,
                    effect,
                    marks,
                    change,
                });
            }
        }
        tag_changes
    }

    pub(super) fn groups(&self, detail: Detail) -> Vec<PlanGroup<'_>> {
        groups::arrange(self.statements(detail), detail)
    }

    fn statements(&self, detail: Detail) -> Vec<(&Subject, Statement<Effect>)> {
        let mut statements = Vec::new();
        let mut unchanged: BTreeMap<_, _> = self
            .marks
            .iter()
            .map(|marked| ((&marked.subject, marked.key.as_str()), &marked.marks))
            .collect();
        for change in self.tag_changes() {
            unchanged.remove(&(change.subject, change.key));
            statements.push((change.subject, change.statement(detail)));
        }
        let mut say = |subject, kind, topic, text| {
            statements.push((subject, Statement { kind, topic, text }))
        };

        for claim in &self.unbound {
            for (key, value) in claim.tags.iter() {
                say(
                    &claim.subject,
                    Effect::AddLater,
                    format!("+ {key}"),
                    format!("+ {key} = {}", shown(value)),
                );
            }
        }
        // A value that was overwritten earlier is shown only with --wide.
        for ((subject, key), marks) in unchanged
            .into_iter()
            .filter(|(_, marks)| marks.adopted || detail == Detail::Wide)
        {
            say(
                subject,
                Effect::Stay,
                format!("* {key}"),
                format!("* {key}{}", marks.suffix()),
            );
        }
        let reason = match self.kept_because {
            KeptBecause::RemovalIsOff => "removal is off",
            KeptBecause::NotPruning => "--prune removes it",
        };
        for (subject, key) in &self.leftovers {
            say(
                subject,
                Effect::Stay,
                format!("= {key}"),
                format!("= {key} is no longer wanted, and stays: {reason}"),
            );
        }
        for ClaimProblem { subject, problem } in &self.problems {
            say(
                subject,
                Effect::Problem,
                format!("! {}", problem.reason),
                format!("! {}", problem.message),
            );
        }
        statements
    }
}

impl TagChange<'_> {
    pub fn is_held(&self) -> bool {
        self.marks.is_some_and(|marks| marks.hold.is_some())
    }

    fn statement(&self, detail: Detail) -> Statement<Effect> {
        let key = self.key;
        let new = shown(self.change.set.get(key).unwrap_or_default());
        let old = shown(self.change.previous.get(key).unwrap_or_default());
        let (mut topic, mut text) = match self.effect {
            Effect::Remove => (format!("- {key}"), format!("- {key} (was {old})")),
            Effect::Add => (format!("+ {key}"), format!("+ {key} = {new}")),
            _ => (format!("~ {key}"), format!("~ {key} = {new} (was {old})")),
        };
        if let Some(mut marks) = self.marks.cloned() {
            marks
                .overwritten
                .take_if(|_| self.effect == Effect::Change && detail == Detail::Grouped);
            topic += &marks.suffix_without_values();
            text += &marks.suffix();
        }
        Statement {
            kind: self.effect,
            topic,
            text,
        }
    }
}

impl PlanGroup<'_> {
    /// "60 resources", or "2 claims with no volume yet".
    pub fn size(&self) -> String {
        let number = self.subjects.len();
        if self.awaits_volumes() {
            format!("{} with no volume yet", count(number, "claim"))
        } else if self
            .subjects
            .iter()
            .all(|subject| subject.resource.is_some())
        {
            count(number, "resource")
        } else {
            count(number, "claim")
        }
    }

    pub fn awaits_volumes(&self) -> bool {
        self.lines.iter().any(|line| line.kind == Effect::AddLater)
    }
}
