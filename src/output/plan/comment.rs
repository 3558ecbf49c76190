//! A plan in Markdown, for a comment on a pull request.

use super::Diff;
use super::statements::PlanGroup;
use crate::output::backups;
use crate::output::groups::Detail;
use crate::output::markdown::{code, table_row};

const TOTAL_COLUMNS: [&str; 6] = ["Key", "Add", "Change", "Remove", "Overwrite", "Held"];

// GitHub refuses a comment of more than 65,536 characters. Each part has its share of them, in bytes.
const ROOM_FOR_BACKUPS: usize = 3_000;
const ROOM_FOR_NOTES: usize = 5_000;
const ROOM_FOR_PROBLEMS: usize = 5_000;
const ROOM_FOR_GROUPS: usize = 40_000;
const ROOM_FOR_TOTALS: usize = 10_000;

pub fn markdown(diff: &Diff, detail: Detail) -> String {
    let within = |room, parts: Vec<String>| match detail {
        Detail::Grouped => shortened(&parts, room),
        Detail::Wide => parts.concat(),
    };
    let totals = diff.totals();
    let mut text = format!("### pvc-tagger plan\n\n**{}**\n", diff.summary(&totals));

    let backups = backups::sentences(&diff.backups)
        .into_iter()
        .map(|(_, sentence)| format!("\n**Backups**: {}\n", code(&sentence)));
    text += &within(ROOM_FOR_BACKUPS, backups.collect());
    text += &within(
        ROOM_FOR_NOTES,
        diff.notes
            .iter()
            .map(|note| format!("\n> Note: {}\n", code(note)))
            .collect(),
    );
    if !diff.manifest_problems.is_empty() {
        let items = diff
            .manifest_problems
            .iter()
            .map(|problem| format!("- {}\n", code(&problem.line())));
        text += "\n**In the manifests**\n\n";
        text += &within(ROOM_FOR_PROBLEMS, items.collect());
    }
    text += &within(
        ROOM_FOR_GROUPS,
        diff.groups(detail).iter().flat_map(group_lines).collect(),
    );
    if !totals.is_empty() {
        text += "\n";
        text += &table_row(&TOTAL_COLUMNS);
        text += "|---|--:|--:|--:|--:|--:|\n";
        text += &within(
            ROOM_FOR_TOTALS,
            totals
                .iter()
                .map(|total| table_row(&total.row(code(total.key))))
                .collect(),
        );
    }
    text
}

fn group_lines(group: &PlanGroup) -> Vec<String> {
    let (named, more) = group.sample();
    let names: Vec<String> = named
        .iter()
        .map(|subject| code(&subject.to_string()))
        .collect();
    let rest = if more > 0 {
        format!(" and {more} more")
    } else {
        String::new()
    };
    let mut lines = vec![format!(
        "\n**{}**: {}{rest}\n\n",
        group.size(),
        names.join(", ")
    )];
    for line in &group.lines {
        lines.push(format!("- {}\n", code(&line.text)));
        lines.extend(
            line.examples
                .iter()
                .map(|example| format!("  - {}\n", code(example))),
        );
    }
    lines
}

/// As many of `lines` as fit in `room`, and a word about the rest.
fn shortened(lines: &[String], room: usize) -> String {
    let mut text = String::new();
    for (position, line) in lines.iter().enumerate() {
        if text.len() + line.len() > room {
            let left = lines.len() - position;
            return format!(
                "{text}\n_Lines left out to fit a comment: {left}. `--wide` has them all._\n"
            );
        }
        text += line;
    }
    text
}
