//! The result of `untag`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anstyle::Style;
use pvc_tagger_core::model::StringMap;
use serde::Serialize;

use super::backups::{self, BackupEffect};
use super::groups::{self, Detail, Statement};
use super::page::{Page, count};
use super::plan::{self, shown};
use super::terminal::{BOLD, DIM, RED, YELLOW};
use super::{Error, Format, ReportedProblem, json};

/// No record tells of these.
const ALWAYS_LEFT: &str = "if a policy ever renamed or removed another tool's key, or --tag-other-snapshots was on, those changes stay";

#[derive(Default, Serialize)]
pub struct UntagPlan {
    pub backups: Vec<BackupEffect>,
    /// How many claims lose the annotation that shows their tags.
    pub annotations: usize,
    /// What stays on purpose.
    pub left: Vec<String>,
    pub changes: Vec<UntagChange>,
    /// What is left as it is, and why.
    pub problems: Vec<UntagProblem>,
}

/// What a line is about. Of the storage objects that share a resource, it is the first.
#[derive(Clone, Serialize)]
pub struct UntagSubject {
    pub namespace: Option<Arc<str>>,
    pub claim: Option<Arc<str>>,
    /// `Kind/name` of the object with the record.
    pub holder: String,
    pub resource: Option<String>,
}

#[derive(Serialize)]
pub struct UntagChange {
    #[serde(flatten)]
    pub subject: UntagSubject,
    /// The values that are given back.
    pub set: StringMap,
    pub remove: Vec<String>,
    /// The present values of those keys, where they are known.
    pub previous: StringMap,
    /// `Kind/name` of each object whose record is deleted.
    pub records: Vec<String>,
    pub basis: Basis,
}

/// What is known of the resource's tags.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Tags,
    /// Reading is not allowed.
    Record,
    Gone,
}

#[derive(Serialize)]
pub struct UntagProblem {
    #[serde(flatten)]
    pub subject: UntagSubject,
    #[serde(flatten)]
    pub problem: ReportedProblem,
}

/// What came of carrying out an [`UntagPlan`].
#[derive(Default, Serialize)]
pub struct UntagResult {
    /// How many of the changes were made in full, records included.
    pub applied: usize,
    pub failures: Vec<UntagProblem>,
}

#[derive(Serialize)]
struct UntagDocument<'a> {
    #[serde(flatten)]
    undoing: &'a UntagPlan,
    #[serde(flatten)]
    undone: &'a UntagResult,
}

impl UntagPlan {
    /// Comes before anything is changed. JSON is one document, so its plan waits for the result.
    pub fn print_plan(&self, format: Format, detail: Detail) -> Result<(), Error> {
        match format {
            Format::Table => self.page(detail).print(),
            Format::Json => Ok(()),
        }
    }

    pub fn eprint(&self, detail: Detail) {
        self.page(detail).eprint();
    }

    /// `undone` is `None` if the plan was not carried out.
    pub fn print_result(&self, undone: Option<&UntagResult>, format: Format) -> Result<(), Error> {
        match (format, undone) {
            (Format::Table, Some(undone)) => undone.page().print(),
            (Format::Table, None) => Ok(()),
            (Format::Json, _) => json::print(&UntagDocument {
                undoing: self,
                undone: undone.unwrap_or(&UntagResult::default()),
            }),
        }
    }

    fn page(&self, detail: Detail) -> Page {
        let mut page = Page::default();
        backups::write(&mut page, &self.backups);
        let mut statements = Vec::new();
        for change in &self.changes {
            statements.push((change.subject.title(), change.statements()));
        }
        for UntagProblem { subject, problem } in &self.problems {
            let (topic, text) = (
                format!("! {}", problem.reason),
                format!("! {}", problem.message),
            );
            statements.push((
                subject.title(),
                vec![Statement {
                    kind: UntagEffect::Problem,
                    topic,
                    text,
                }],
            ));
        }
        let each = statements
            .iter()
            .flat_map(|(title, lines)| lines.iter().map(move |line| (title, line.clone())));
        for group in groups::arrange(each.collect(), detail) {
            page.heading(if let [title] = group.subjects[..] {
                title.clone()
            } else {
                count(group.subjects.len(), "resource")
            });
            page.group(&group, UntagEffect::style);
        }

        let mut totals: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
        for change in &self.changes {
            for (column, key) in change
                .remove
                .iter()
                .map(|key| (0, key.as_str()))
                .chain(change.set.keys().map(|key| (1, key)))
            {
                totals.entry(key).or_default()[column] += 1;
            }
        }
        let always_left = (!self.changes.is_empty()).then(|| ALWAYS_LEFT.to_owned());
        page.section(
            "Left behind",
            DIM,
            self.left.iter().cloned().chain(always_left),
        );
        if !totals.is_empty() {
            page.blank();
            let row = |(key, [removed, given_back]): (&str, [usize; 2])| {
                [key.to_owned(), removed.to_string(), given_back.to_string()]
            };
            page.table(["KEY", "REMOVE", "GIVE BACK"], totals.into_iter().map(row));
        }
        page.heading(self.summary());
        page
    }

    fn summary(&self) -> String {
        let total = |part: fn(&UntagChange) -> usize| self.changes.iter().map(part).sum::<usize>();
        let mut summary = match self.changes.len() {
            0 => "Nothing to untag".to_owned(),
            resources => format!(
                "Plan: {} to remove, {} to give back and {} to delete, on {}",
                total(|change| change.remove.len()),
                total(|change| change.set.len()),
                count(total(|change| change.records.len()), "record"),
                count(resources, "resource"),
            ),
        };
        if self.annotations > 0 {
            summary += &format!(
                "; the annotation that shows their tags goes from {}",
                count(self.annotations, "claim")
            );
        }
        if !self.problems.is_empty() {
            summary += &format!("; {}", count(self.problems.len(), "problem"));
        }
        summary + "."
    }
}

impl UntagResult {
    fn page(&self) -> Page {
        let mut page = Page::default();
        for UntagProblem { subject, problem } in &self.failures {
            page.line(RED, format!("! {}: {}", subject.title(), problem.message));
        }
        let mut summary = format!("Untagged {}", count(self.applied, "resource"));
        if !self.failures.is_empty() {
            summary += &format!(
                "; {}, whose records stay for another run",
                count(self.failures.len(), "failure")
            );
        }
        page.line(BOLD, summary + ".");
        page
    }
}

impl UntagSubject {
    pub fn as_claim(&self) -> plan::Subject {
        let claim = self
            .claim
            .clone()
            .unwrap_or_else(|| self.holder.as_str().into());
        plan::Subject {
            namespace: self.namespace.clone().unwrap_or_default(),
            claim,
            resource: self.resource.clone(),
        }
    }

    fn title(&self) -> String {
        let name = match (&self.namespace, &self.claim) {
            (Some(namespace), Some(claim)) => format!("{namespace}/{claim}"),
            _ => self.holder.clone(),
        };
        match &self.resource {
            Some(resource) => format!("{name}  {resource}"),
            None => name,
        }
    }
}

impl UntagChange {
    /// In the order of showing.
    fn statements(&self) -> Vec<Statement<UntagEffect>> {
        let say = |kind, topic: String, text: String| Statement { kind, topic, text };
        let remark = |text: &str| say(UntagEffect::Remark, text.to_owned(), text.to_owned());
        let was = |key: &str| {
            self.previous
                .get(key)
                .map(|old| format!(" (was {})", shown(old)))
                .unwrap_or_default()
        };
        let given_back = self.set.iter().map(|(key, value)| {
            say(
                UntagEffect::GiveBack,
                format!("~ {key}"),
                format!("~ {key} = {}{} [given back]", shown(value), was(key)),
            )
        });
        let removed = self.remove.iter().map(|key| {
            say(
                UntagEffect::Remove,
                format!("- {key}"),
                format!("- {key}{}", was(key)),
            )
        });
        let basis = match self.basis {
            Basis::Tags if self.set.is_empty() && self.remove.is_empty() => {
                Some(remark("Only the record is deleted."))
            }
            Basis::Tags => None,
            Basis::Record => Some(remark(
                "Its tags may not be read, so this goes by the record.",
            )),
            Basis::Gone => Some(remark("It does not exist in this account and region.")),
        };
        removed.chain(given_back).chain(basis).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UntagEffect {
    Remove,
    GiveBack,
    Remark,
    Problem,
}

impl UntagEffect {
    fn style(self) -> Style {
        match self {
            Self::Remove | Self::Problem => RED,
            Self::GiveBack => YELLOW,
            Self::Remark => DIM,
        }
    }
}
