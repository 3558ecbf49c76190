//! A plan for a terminal.

use anstyle::Style;

use super::statements::{Effect, PlanGroup};
use super::{Diff, ManifestProblem};
use crate::output::groups::Detail;
use crate::output::page::Page;
use crate::output::terminal::{DIM, GREEN, RED, YELLOW};

const TOTAL_COLUMNS: [&str; 6] = ["KEY", "ADD", "CHANGE", "REMOVE", "OVERWRITE", "HELD"];

pub fn page(diff: &Diff, detail: Detail) -> Page {
    let mut page = Page::default();
    crate::output::backups::write(&mut page, &diff.backups);
    for group in diff.groups(detail) {
        write_group(&mut page, &group);
    }
    page.section(
        "In the manifests",
        RED,
        diff.manifest_problems.iter().map(ManifestProblem::line),
    );
    let totals = diff.totals();
    if !totals.is_empty() {
        page.blank();
        page.table(
            TOTAL_COLUMNS,
            totals.iter().map(|total| total.row(total.key.to_owned())),
        );
    }
    page.heading(diff.summary(&totals));
    page
}

fn write_group(page: &mut Page, group: &PlanGroup) {
    match group.subjects[..] {
        [subject] if group.awaits_volumes() => page.heading(format!("{subject}  (no volume yet)")),
        [subject] => page.heading(subject.to_string()),
        _ => page.heading(group.size()),
    }
    page.group(group, style);
}

fn style(effect: Effect) -> Style {
    match effect {
        Effect::Remove | Effect::Problem => RED,
        Effect::Overwrite | Effect::Change => YELLOW,
        Effect::Add | Effect::AddLater => GREEN,
        Effect::Stay => DIM,
    }
}
