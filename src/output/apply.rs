//! The result of `apply`.

use serde::Serialize;

use super::page::{Page, count};
use super::plan::{self, ClaimProblem, Diff, Subject};
use super::terminal::{BOLD, RED, YELLOW};
use super::{Detail, Error, Format, json};

/// What came of carrying out a plan.
#[derive(Default, Serialize)]
pub struct Applied {
    /// How many of the changes were made in full.
    pub applied: usize,
    /// How many tags were taken for ours.
    pub adopted: usize,
    pub failures: Vec<ClaimProblem>,
    /// Those with a change that was left out, because a second look did not call for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Subject>,
}

#[derive(Serialize)]
struct ApplyDocument<'a> {
    #[serde(flatten)]
    plan: plan::PlanDocument<'a>,
    #[serde(flatten)]
    applied: &'a Applied,
}

/// Comes before anything is changed. JSON is one document, so its plan waits for the result.
pub fn print_plan(diff: &Diff, format: Format, detail: Detail) -> Result<(), Error> {
    match format {
        Format::Table => diff.print(plan::Format::Table, detail),
        Format::Json => {
            diff.print_notes();
            Ok(())
        }
    }
}

/// `applied` is `None` if the plan was not carried out.
pub fn print_result(diff: &Diff, applied: Option<&Applied>, format: Format) -> Result<(), Error> {
    match (format, applied) {
        (Format::Table, Some(applied)) => page(diff, applied).print(),
        (Format::Table, None) => Ok(()),
        (Format::Json, _) => json::print(&ApplyDocument {
            plan: diff.document(),
            applied: applied.unwrap_or(&Applied::default()),
        }),
    }
}

fn page(
    diff: &Diff,
    Applied {
        applied,
        adopted,
        failures,
        unconfirmed,
    }: &Applied,
) -> Page {
    let mut page = Page::default();
    for ClaimProblem { subject, problem } in failures {
        page.line(
            RED,
            format!(
                "! {}/{}: {}",
                subject.namespace, subject.claim, problem.message
            ),
        );
    }
    for Subject {
        namespace,
        claim,
        resource,
    } in unconfirmed
    {
        let resource = resource.as_deref().unwrap_or_default();
        page.line(
            YELLOW,
            format!(
                "! {namespace}/{claim}: A second look at {resource} did not confirm every change."
            ),
        );
    }
    let mut summary = format!("Applied to {}", count(*applied, "resource"));
    let failed = diff.changes.len() - applied - unconfirmed.len();
    for (number, what) in [
        (
            *adopted,
            if *adopted == 1 {
                "tag adopted"
            } else {
                "tags adopted"
            },
        ),
        (failed, "failed"),
        (unconfirmed.len(), "not confirmed"),
        (diff.unknown, "unreadable"),
        (diff.gone, "not found"),
    ] {
        if number > 0 {
            summary += &format!("; {number} {what}");
        }
    }
    page.line(BOLD, summary + ".");
    page
}
