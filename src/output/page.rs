//! Text for people, built a line at a time and fitted to the terminal when it is printed.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use anstyle::Style;
use pvc_tagger_core::model::printable;

use super::groups::Group;
use super::table;
use super::terminal::{self, BOLD, DIM, Error, PLAIN};
use super::wrap::wrap;

#[derive(Default)]
pub struct Page(Vec<Block>);

enum Block {
    Line(Style, String),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
}

impl Page {
    pub fn line(&mut self, style: Style, text: impl AsRef<str>) {
        self.0
            .push(Block::Line(style, printable(text.as_ref()).into_owned()));
    }

    /// A page never starts with a blank line.
    pub fn blank(&mut self) {
        if !self.0.is_empty() {
            self.line(PLAIN, "");
        }
    }

    /// A bold line, set apart from what came before.
    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.blank();
        self.line(BOLD, text);
    }

    /// A heading over indented lines, or nothing if there are none.
    pub fn section(&mut self, title: &str, style: Style, lines: impl IntoIterator<Item = String>) {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_some() {
            self.heading(title);
        }
        for line in lines {
            self.line(style, format!("  {line}"));
        }
    }

    /// The lines of `group` and, if it has several subjects, some of those. A single one belongs in the heading.
    pub fn group<Subject: Display, Kind: Copy>(
        &mut self,
        group: &Group<Subject, Kind>,
        style: fn(Kind) -> Style,
    ) {
        for line in &group.lines {
            self.line(style(line.kind), format!("  {}", line.text));
            for example in &line.examples {
                self.line(style(line.kind), format!("      {example}"));
            }
        }
        if group.subjects.len() == 1 {
            return;
        }
        let (named, more) = group.sample();
        for subject in named {
            self.line(DIM, format!("  on {subject}"));
        }
        if more > 0 {
            self.line(DIM, format!("  and {more} more, which --wide lists"));
        }
    }

    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.table_of(header, rows.into_iter().map(Vec::from));
    }

    /// For columns whose number is the user's choice. Each row has a cell for each.
    pub fn table_of<'a>(
        &mut self,
        header: impl IntoIterator<Item = &'a str>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let mut table = vec![
            header
                .into_iter()
                .map(|title| printable(title).into_owned())
                .collect(),
        ];
        for row in rows {
            table.push(
                row.iter()
                    .map(|cell| printable(cell).into_owned())
                    .collect(),
            );
        }
        self.0.push(Block::Table(table));
    }

    pub fn print(&self) -> Result<(), Error> {
        terminal::print(&self.text(terminal::stdout_width()))
    }

    pub fn eprint(&self) {
        _ = anstream::stderr().write_all(self.text(terminal::stderr_width()).as_bytes());
    }

    fn text(&self, width: Option<usize>) -> String {
        let mut text = String::new();
        let mut write = |style: Style, lines: Vec<String>| {
            for line in lines {
                _ = writeln!(text, "{style}{}{style:#}", terminal::inert(&line));
            }
        };
        for block in &self.0 {
            match block {
                Block::Line(style, line) => write(*style, wrap(line, width)),
                Block::Table(rows) => {
                    for (position, lines) in table::lay_out(rows, width).into_iter().enumerate() {
                        write(if position == 0 { BOLD } else { PLAIN }, lines);
                    }
                }
            }
        }
        text
    }
}

/// Prints a result that is one line.
pub fn say(text: &str) -> Result<(), Error> {
    let mut page = Page::default();
    page.line(PLAIN, text);
    page.print()
}

/// "1 claim", "2 claims".
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}
