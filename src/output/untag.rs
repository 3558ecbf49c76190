//! The result of `untag`.

use std::sync::Arc;

use pvc_tagger_core::model::Pairs;
use serde::Serialize;

use super::page::{Page, count};
use super::plan::shown;
use super::terminal::{BOLD, DIM, RED, YELLOW};
use super::{Error, Format, ReportedProblem, json};

#[derive(Default, Serialize)]
pub struct Undoing {
    pub changes: Vec<Change>,
    /// What is left as it is, and why.
    pub problems: Vec<HolderProblem>,
}

/// What a line is about. Of the holders that share a resource, it is the first.
#[derive(Clone, Serialize)]
pub struct Subject {
    pub namespace: Option<Arc<str>>,
    pub claim: Option<Arc<str>>,
    /// `Kind/name` of the object with the record.
    pub holder: String,
    pub resource: Option<String>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub subject: Subject,
    /// The values that are given back.
    pub set: Pairs,
    pub remove: Vec<String>,
    /// The present values of those keys, where they are known.
    pub previous: Pairs,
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
pub struct HolderProblem {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub problem: ReportedProblem,
}

/// What came of carrying out an [`Undoing`].
#[derive(Default, Serialize)]
pub struct Undone {
    /// How many of the changes were made in full, records included.
    pub applied: usize,
    pub failures: Vec<HolderProblem>,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    undoing: &'a Undoing,
    #[serde(flatten)]
    undone: &'a Undone,
}

impl Undoing {
    /// Comes before anything is changed. JSON is one document, so its plan waits for the result.
    pub fn print_plan(&self, format: Format) -> Result<(), Error> {
        match format {
            Format::Table => self.page().print(),
            Format::Json => Ok(()),
        }
    }

    pub fn eprint(&self) {
        self.page().eprint();
    }

    /// `undone` is `None` if the plan was not carried out.
    pub fn print_result(&self, undone: Option<&Undone>, format: Format) -> Result<(), Error> {
        match (format, undone) {
            (Format::Table, Some(undone)) => undone.page().print(),
            (Format::Table, None) => Ok(()),
            (Format::Json, _) => json::print(&Document { undoing: self, undone: undone.unwrap_or(&Undone::default()) }),
        }
    }

    fn page(&self) -> Page {
        let mut page = Page::default();
        for change in &self.changes {
            change.write(&mut page);
        }
        for HolderProblem { subject, problem } in &self.problems {
            page.heading(subject.title());
            page.line(RED, format!("  ! {}", problem.message));
        }
        page.heading(self.summary());
        page
    }

    fn summary(&self) -> String {
        let total = |part: fn(&Change) -> usize| self.changes.iter().map(part).sum::<usize>();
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
        if !self.problems.is_empty() {
            summary += &format!("; {}", count(self.problems.len(), "problem"));
        }
        summary + "."
    }
}

impl Undone {
    fn page(&self) -> Page {
        let mut page = Page::default();
        for HolderProblem { subject, problem } in &self.failures {
            page.line(RED, format!("! {}: {}", subject.title(), problem.message));
        }
        let mut summary = format!("Untagged {}", count(self.applied, "resource"));
        if !self.failures.is_empty() {
            summary += &format!("; {}, whose records stay for another run", count(self.failures.len(), "failure"));
        }
        page.line(BOLD, summary + ".");
        page
    }
}

impl Subject {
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

impl Change {
    fn write(&self, page: &mut Page) {
        page.heading(self.subject.title());
        match self.basis {
            Basis::Tags => {}
            Basis::Record => page.line(DIM, "  Its tags may not be read, so this goes by the record."),
            Basis::Gone => page.line(YELLOW, "  It does not exist in this account and region."),
        }
        let was = |key: &str| self.previous.get(key).map(|old| format!(" (was {})", shown(old))).unwrap_or_default();
        for (key, value) in self.set.iter() {
            page.line(YELLOW, format!("  ~ {key} = {}{} [given back]", shown(value), was(key)));
        }
        for key in &self.remove {
            page.line(RED, format!("  - {key}{}", was(key)));
        }
        for holder in &self.records {
            page.line(DIM, format!("  The record on {holder} is deleted."));
        }
    }
}
