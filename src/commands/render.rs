//! `render`: the tags that the claims in manifests would get, on volumes that have none yet.

mod input;
mod lines;
mod unchecked;

use std::collections::HashSet;
use std::path::PathBuf;

use pvc_tagger_core::model::ObjectKind;
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview::{Preview, preview};

use self::input::{Input, InputClaim};
use self::unchecked::Unchecked;
use super::manifests::{Depth, ManifestError, Place};
use super::{Config, Error, ExitStatus};
use crate::output::render as output;
use crate::output::render::{Format, PlacedProblem, Printer, RenderedClaim, Severity};

pub struct Options {
    /// Files, directories, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    pub recursive: bool,
    /// Whether it is a failure that something went unchecked.
    pub strict: bool,
    /// The namespace of objects that name none.
    pub default_namespace: String,
    pub format: Format,
}

pub fn run(config: &Config, options: &Options) -> Result<ExitStatus, Error> {
    let planner = Planner::new(config.settings.clone());
    let depth = if options.recursive {
        Depth::Recursive
    } else {
        Depth::TopLevel
    };
    let mut input = Input::new(config, &planner, &options.default_namespace);
    let skipped = input
        .read(&options.paths, depth)
        .inspect_err(|error| annotate_error(error, options.format))?;

    let mut printer = Printer::new(options.format);
    let mut unchecked = Unchecked::new(&skipped, &input);
    // The mistakes of other objects that a claim has run into.
    let mut met = HashSet::new();
    let mut has_problems = !input.mistakes.is_empty();
    for entry in &input.claims {
        let preview = preview(
            &planner,
            &input.index,
            &entry.claim,
            input.volume_of(&entry.claim),
        );
        unchecked.note_storage(&input, entry, &preview);
        unchecked.note_policies(&planner, &input, entry, &preview);
        unchecked.note_owners(&planner, &input, entry);
        has_problems |= preview
            .problems
            .iter()
            .any(|problem| !problem.reason.is_advice());
        let problems = place_problems(&input, entry, &preview, &mut met);
        printer.claim(rendered(entry, preview, problems))?;
    }
    let unmet = input
        .mistakes
        .iter()
        .filter(|mistake| !met.contains(&(mistake.place.clone(), mistake.key.clone())));
    printer.finish(unmet.map(lines::PlacedMistake::placed))?;

    for object in &input.expanded_elsewhere {
        let note = format!(
            "the tags in {object} are not checked, since another tool matches or expands them"
        );
        output::note_unchecked(&note, Severity::Warning, options.format)?;
    }
    let severity = if options.strict {
        Severity::Error
    } else {
        Severity::Warning
    };
    let notes = unchecked.notes();
    for note in &notes {
        output::note_unchecked(note, severity, options.format)?;
    }
    Ok(ExitStatus::found_if(
        has_problems || (options.strict && !notes.is_empty()),
    ))
}

fn place_problems(
    input: &Input<'_>,
    entry: &InputClaim,
    preview: &Preview,
    met: &mut HashSet<(Place, Option<String>)>,
) -> Vec<PlacedProblem> {
    let mut placed = Vec::new();
    for problem in &preview.problems {
        let lines = input.lines.get(&problem.object).unwrap_or(&entry.lines);
        let place = lines.place_of(problem.key.as_deref(), &problem.message);
        if problem.object.kind != ObjectKind::PersistentVolumeClaim {
            met.insert((place.clone(), problem.key.clone()));
        }
        placed.push(PlacedProblem {
            problem: problem.into(),
            file: place.file,
            line: place.line,
        });
    }
    placed
}

fn rendered(entry: &InputClaim, preview: Preview, problems: Vec<PlacedProblem>) -> RenderedClaim {
    RenderedClaim {
        namespace: entry.claim.id.namespace.clone(),
        name: entry.claim.id.name.clone(),
        tags: preview.tags,
        problems,
        sources: preview.sources,
        not_handled: preview
            .service
            .err()
            .map(|skip| skip.to_string())
            .or(preview.ignored),
    }
}

/// The error goes to stderr as any other does, which a pull request does not show.
fn annotate_error(error: &ManifestError, format: Format) {
    if format == Format::Github {
        _ = output::annotate_error(&error.file, error.line, &error.to_string());
    }
}
