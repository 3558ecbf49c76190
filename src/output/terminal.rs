//! Writing to stdout and stderr.

use std::io::{self, ErrorKind, Write as _};

use anstyle::Style;
use comfy_table::Table;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pvc_tagger_core::model::printable;

use super::wrap::wrap;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = anstyle::AnsiColor::Green.on_default();
pub const YELLOW: Style = anstyle::AnsiColor::Yellow.on_default();
pub const RED: Style = anstyle::AnsiColor::Red.on_default();

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}")]
pub struct Error(#[from] io::Error);

/// Colour is dropped unless stdout is a terminal and `NO_COLOR` is unset.
pub fn print(text: &str) -> Result<(), Error> {
    let mut stdout = anstream::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // A reader such as `head` may stop early.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

pub fn error(text: &str) {
    labelled("error", RED, text);
}

pub fn warning(text: &str) {
    labelled("warning", YELLOW, text);
}

pub fn note(text: &str) {
    labelled("note", YELLOW, text);
}

fn labelled(label: &str, colour: Style, text: &str) {
    let style = colour.bold();
    let lines = wrap(&format!("{label}: {}", printable(text)), stderr_width());
    let lines = lines
        .iter()
        .map(|line| inert(line))
        .collect::<Vec<_>>()
        .join("\n");
    let rest = lines
        .strip_prefix(label)
        .and_then(|rest| rest.strip_prefix(':'))
        .unwrap_or(&lines);
    _ = writeln!(anstream::stderr(), "{style}{label}:{style:#}{rest}");
}

/// CI systems take a line that starts with one of these for a command, however far it is indented.
pub fn inert(line: &str) -> String {
    match ["::", "##[", "##vso["]
        .into_iter()
        .find(|start| line.trim_start().starts_with(start))
    {
        Some(start) => line.replacen(start, &format!("\\{start}"), 1),
        None => line.to_owned(),
    }
}

/// Prints a message about the arguments, which has its own label and may have several lines.
pub fn explain_usage(message: &str) {
    let width = stderr_width();
    for line in message
        .lines()
        .flat_map(|line| wrap(&printable(line), width))
    {
        _ = writeln!(io::stderr(), "{}", inert(&line));
    }
}

/// The terminal's columns; `None` for a pipe or a file, where a line stays whole for `grep`.
pub fn stdout_width() -> Option<usize> {
    width(&Table::new())
}

pub fn stderr_width() -> Option<usize> {
    width(Table::new().use_stderr())
}

/// A terminal that was never given a size has 0 columns.
fn width(table: &Table) -> Option<usize> {
    table.width().filter(|width| *width > 0).map(usize::from)
}

/// Drawn only if stderr is a terminal, and cleared when dropped.
pub fn progress(what: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")
        .expect("the template is valid");
    ProgressBar::new(total as u64)
        .with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}

/// Like [`progress`], where the total is not known.
pub fn counter(what: &'static str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {spinner} {human_pos}").expect("the template is valid");
    ProgressBar::no_length()
        .with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
