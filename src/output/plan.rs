//! The result of `plan`, which `apply` shows too.

mod base;
mod comment;
mod statements;
mod text;
mod totals;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use pvc_tagger_core::model::{ObjectRef, ResourceId, StringMap};
use pvc_tagger_core::plan;
use serde::Serialize;

use self::totals::KeyTotal;
use super::backups::BackupEffect;
use super::remarks::Remarks;
use super::{Detail, Error, ReportedProblem, json, terminal};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Markdown,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub backups: Vec<BackupEffect>,
    pub changes: Vec<ResourceChange>,
    pub problems: Vec<ClaimProblem>,
    pub marks: Vec<KeyRemarks>,
    pub unbound: Vec<UnboundClaim>,
    pub manifest_problems: Vec<ManifestProblem>,
    /// What a reader should know before trusting the plan.
    pub notes: Vec<String>,
    /// How many changes of single tags `--base` would make, and this plan would not.
    pub cancelled: usize,
    /// Whether the manifests may hold a change that could not be previewed.
    #[serde(skip)]
    pub is_partial: bool,
    /// What `apply` is to do, by resource. One with no changes has tags to adopt.
    #[serde(skip)]
    pub to_apply: HashMap<ResourceId, (Subject, Vec<plan::Change>)>,
    /// Owned keys that are no longer wanted, and stay all the same.
    #[serde(skip)]
    pub leftovers: Vec<(Subject, String)>,
    #[serde(skip)]
    pub kept_because: KeptBecause,
    /// How many tags go because a flag that set them was not given.
    #[serde(skip)]
    pub for_want_of_flags: usize,
    /// How many resources were looked at.
    #[serde(skip)]
    pub resources: usize,
    /// How many of them have tags that could not be read.
    #[serde(skip)]
    pub unknown: usize,
    /// How many of them do not exist.
    #[serde(skip)]
    pub gone: usize,
}

/// Why leftovers are not removed.
#[derive(Clone, Copy, Default)]
pub enum KeptBecause {
    #[default]
    RemovalIsOff,
    NotPruning,
}

/// A claim and the resource that a line is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub namespace: Arc<str>,
    pub claim: Arc<str>,
    pub resource: Option<String>,
}

#[derive(Serialize)]
pub struct ResourceChange {
    #[serde(flatten)]
    pub subject: Subject,
    pub set: StringMap,
    pub remove: Vec<String>,
    /// The present values of the keys that are changed or removed.
    pub previous: StringMap,
}

#[derive(Serialize)]
pub struct ClaimProblem {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub problem: ReportedProblem,
}

/// A key that displaces someone else's value, gives one back, or is held.
#[derive(Serialize)]
pub struct KeyRemarks {
    #[serde(flatten)]
    pub subject: Subject,
    pub key: String,
    #[serde(flatten)]
    pub marks: Remarks,
}

/// A proposed claim that has no volume yet, and the tags that its volume would get.
#[derive(Serialize)]
pub struct UnboundClaim {
    #[serde(flatten)]
    pub subject: Subject,
    pub tags: StringMap,
}

/// A mistake in a proposed object that the API server would accept, whether or not a claim runs into it.
#[derive(Clone, Serialize)]
pub struct ManifestProblem {
    pub file: Arc<str>,
    pub line: u64,
    #[serde(flatten)]
    pub problem: ReportedProblem,
}

/// The JSON of a plan.
#[derive(Serialize)]
pub struct PlanDocument<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    totals: Vec<KeyTotal<'a>>,
}

impl Subject {
    pub fn new(claim: &ObjectRef, resource: Option<&ResourceId>) -> Self {
        Self {
            namespace: claim.namespace.clone(),
            claim: claim.name.clone(),
            resource: resource.map(ToString::to_string),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.claim)?;
        match &self.resource {
            Some(resource) => write!(f, "  {resource}"),
            None => Ok(()),
        }
    }
}

impl ManifestProblem {
    fn line(&self) -> String {
        format!("! {}:{}: {}", self.file, self.line, self.problem.message)
    }
}

impl Diff {
    pub fn print(&self, format: Format, detail: Detail) -> Result<(), Error> {
        match format {
            Format::Table => text::page(self, detail).print()?,
            Format::Json => json::print(&self.document())?,
            Format::Markdown => terminal::print(&comment::markdown(self, detail))?,
        }
        self.print_notes();
        Ok(())
    }

    pub(super) fn print_notes(&self) {
        for note in &self.notes {
            terminal::note(note);
        }
    }

    pub(super) fn document(&self) -> PlanDocument<'_> {
        PlanDocument {
            diff: self,
            totals: self.totals(),
        }
    }

    /// Shows the table on stderr.
    pub fn eprint(&self, detail: Detail) {
        text::page(self, detail).eprint();
    }

    /// Whether any problem is more than advice.
    pub fn has_mistakes(&self) -> bool {
        !self.manifest_problems.is_empty()
            || self
                .problems
                .iter()
                .any(|each| !each.problem.reason.is_advice())
    }

    pub fn problem_count(&self) -> usize {
        self.problems.len() + self.manifest_problems.len()
    }

    /// How many tags are taken for ours.
    pub fn adopted(&self) -> usize {
        self.marks
            .iter()
            .filter(|marked| marked.marks.adopted)
            .count()
    }

    /// How many changes of single tags are held, or would be.
    pub fn held(&self) -> usize {
        self.marks
            .iter()
            .filter(|marked| marked.marks.hold.is_some())
            .count()
    }
}

/// Quotes a value whose ends could not be seen otherwise.
pub(super) fn shown(value: &str) -> String {
    if value.is_empty() || value.trim() != value {
        format!("\"{value}\"")
    } else {
        value.to_owned()
    }
}
