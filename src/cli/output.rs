//! Results on stdout, notes and progress on stderr. Users' text is never printed raw.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write as _};

use anstyle::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use pvc_tagger_core::problem::{ObjectKind, Problem, Reason};
use pvc_tagger_core::text::printable;
use serde::Serialize;

use super::error::Error;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// Text for people, built a line at a time.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: impl AsRef<str>) {
        _ = writeln!(self.0, "{style}{}{style:#}", printable(text.as_ref()));
    }

    pub fn blank(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        for (position, line) in table.lines().enumerate() {
            self.line(if position == 0 { BOLD } else { Style::new() }, line.trim_end());
        }
    }

    pub fn print(&self) -> Result<(), Error> {
        print(&self.0)
    }

    pub fn eprint(&self) {
        _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

/// Colour is dropped unless stdout is a terminal and `NO_COLOR` is unset. A reader may stop reading.
pub fn print(text: &str) -> Result<(), Error> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::Output(error)),
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(value).map_err(|error| Error::Output(error.into()))?;
    // JSON itself escapes only the ASCII controls.
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        let is_hidden = c >= '\u{7f}' && printable(c.encode_utf8(&mut [0; 4])).len() != c.len_utf8();
        if is_hidden { _ = write!(safe, "\\u{:04x}", u32::from(c)) } else { safe.push(c) }
    }
    print(&(safe + "\n"))
}

/// A cell that a spreadsheet would take for a formula gets an apostrophe, and stays text.
pub fn csv<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<(), Error> {
    let cell = |text: String| match printable(&text) {
        text if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        text => text.into_owned(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in std::iter::once(header.map(str::to_owned)).chain(rows) {
        writer.write_record(row.map(cell)).map_err(|error| Error::Output(error.into()))?;
    }
    print(&String::from_utf8_lossy(&writer.into_inner().map_err(|error| Error::Output(error.into_error()))?))
}

/// `kind` is "error", "warning" or "note".
pub fn note(kind: &str, text: &str) {
    let style = if kind == "error" { RED } else { YELLOW }.bold();
    _ = writeln!(anstream::stderr(), "{style}{kind}:{style:#} {}", printable(text));
}

/// Drawn only if stderr is a terminal.
pub fn progress(what: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}").expect("the template is valid");
    ProgressBar::new(total as u64).with_style(style).with_message(what).with_finish(indicatif::ProgressFinish::AndClear)
}

/// "1 claim", "2 claims".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A problem as every command's JSON has it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Issue {
    pub reason: Reason,
    /// The object that holds the mistake, if it is not the claim.
    pub object: Option<String>,
    pub key: Option<String>,
    pub message: String,
}

impl Issue {
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, object: None, key: None, message }
    }
}

impl From<&Problem> for Issue {
    fn from(Problem { reason, object, key, message }: &Problem) -> Self {
        let object =
            (object.kind != ObjectKind::PersistentVolumeClaim).then(|| format!("{:?}/{}", object.kind, object.name));
        Self { reason: *reason, object, key: key.clone(), message: message.clone() }
    }
}
