//! Workflow commands, which GitHub Actions shows beside the lines of a pull request.

use pvc_tagger_core::model::printable;

use crate::output::terminal::Error;
use crate::output::{STANDARD_INPUT, terminal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
}

pub fn print(
    severity: Severity,
    file: Option<&str>,
    line: Option<u64>,
    title: &str,
    text: &str,
) -> Result<(), Error> {
    let mut properties = Vec::new();
    if let Some(file) = file.filter(|file| *file != STANDARD_INPUT) {
        // Paths are matched against the repository's own, which do not start with a dot and a slash.
        properties.push(format!(
            "file={}",
            escape_property(file.trim_start_matches("./"))
        ));
        properties.extend(line.map(|line| format!("line={line}")));
    }
    properties.push(format!("title={}", escape_property(title)));
    let command = match severity {
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    terminal::print(&format!(
        "::{command} {}::{}\n",
        properties.join(","),
        escape(text)
    ))
}

/// A line break would let users' text start a command of its own.
fn escape(text: &str) -> String {
    printable(
        &text
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A"),
    )
    .into_owned()
}

fn escape_property(text: &str) -> String {
    escape(text).replace(':', "%3A").replace(',', "%2C")
}
