//! The result of `render`. It is printed as it is found, since it can be many times the size of the input.

mod github;

use std::collections::BTreeMap;
use std::sync::Arc;

use pvc_tagger_core::model::StringMap;
use serde::Serialize;

pub use self::github::Severity;
use super::page::Page;
use super::terminal::{self, RED};
use super::{Error, ReportedProblem, json};

/// A table is laid out in memory, so a very long one is printed in parts.
const MAX_ROWS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Github,
}

#[derive(Serialize)]
pub struct RenderedClaim {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub tags: StringMap,
    pub problems: Vec<PlacedProblem>,
    /// Where each key comes from.
    #[serde(skip)]
    pub sources: BTreeMap<String, String>,
    /// Why the claim's own tags are not applied.
    #[serde(skip)]
    pub not_handled: Option<String>,
}

#[derive(Serialize)]
pub struct PlacedProblem {
    #[serde(flatten)]
    pub problem: ReportedProblem,
    pub file: Arc<str>,
    pub line: u64,
}

/// As JSON it prints `{"claims": [...], "problems": [...]}`, without the second list if that is empty.
pub struct Printer {
    format: Format,
    has_claims: bool,
    /// The part of the table that has yet to be printed, and the problems that go under it.
    rows: Vec<[String; 4]>,
    messages: Vec<String>,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            has_claims: false,
            rows: Vec::new(),
            messages: Vec::new(),
        }
    }

    pub fn claim(&mut self, claim: RenderedClaim) -> Result<(), Error> {
        if self.format == Format::Json {
            print_item(
                if self.has_claims {
                    ","
                } else {
                    "{\n  \"claims\": ["
                },
                &claim,
            )?;
        } else {
            if self.format == Format::Table {
                self.make_room()?;
                self.rows.extend(claim.rows());
            }
            let subject = format!("{}/{}: ", claim.namespace, claim.name);
            for problem in &claim.problems {
                self.tell(&subject, problem)?;
            }
        }
        self.has_claims = true;
        Ok(())
    }

    /// Ends with the mistakes in other objects that no claim in the input runs into.
    pub fn finish(
        mut self,
        mut problems: impl Iterator<Item = PlacedProblem>,
    ) -> Result<(), Error> {
        if self.format != Format::Json {
            for problem in problems {
                self.make_room()?;
                self.tell("", &problem)?;
            }
            return self.print_page();
        }
        terminal::print(if self.has_claims {
            "\n  ]"
        } else {
            "{\n  \"claims\": []"
        })?;
        if let Some(first) = problems.next() {
            print_item(",\n  \"problems\": [", &first)?;
            problems.try_for_each(|problem| print_item(",", &problem))?;
            terminal::print("\n  ]")?;
        }
        terminal::print("\n}\n")
    }

    fn tell(
        &mut self,
        subject: &str,
        PlacedProblem {
            problem,
            file,
            line,
        }: &PlacedProblem,
    ) -> Result<(), Error> {
        let message = format!("{subject}{}", problem.message);
        if self.format == Format::Github {
            let title = problem.reason.name();
            let severity = if problem.reason.is_advice() {
                Severity::Warning
            } else {
                Severity::Error
            };
            return github::print(severity, Some(file), Some(*line), title, &message);
        }
        self.messages.push(format!("! {message} ({file}:{line})"));
        Ok(())
    }

    fn make_room(&mut self) -> Result<(), Error> {
        if self.rows.len() + self.messages.len() >= MAX_ROWS {
            self.print_page()?;
            terminal::print("\n")?;
        }
        Ok(())
    }

    fn print_page(&mut self) -> Result<(), Error> {
        let mut page = Page::default();
        if !self.rows.is_empty() {
            page.table(["CLAIM", "KEY", "VALUE", "SOURCE"], self.rows.drain(..));
        }
        if !self.messages.is_empty() {
            page.blank();
        }
        for message in self.messages.drain(..) {
            page.line(RED, message);
        }
        page.print()
    }
}

/// Prints `before`, and then an item of one of the JSON's lists.
fn print_item(before: &str, item: &impl Serialize) -> Result<(), Error> {
    const NEW_LINE: &str = "\n    ";
    terminal::print(&format!(
        "{before}{NEW_LINE}{}",
        json::text(item)?.replace('\n', NEW_LINE)
    ))
}

/// Says that something was not looked at.
pub fn note_unchecked(text: &str, severity: Severity, format: Format) -> Result<(), Error> {
    match (format, severity) {
        (Format::Github, _) => return github::print(severity, None, None, "Not checked", text),
        (_, Severity::Error) => terminal::error(text),
        (_, Severity::Warning) => terminal::note(text),
    }
    Ok(())
}

/// Prints the workflow annotation for input that cannot be used.
pub fn annotate_error(file: &str, line: Option<u64>, text: &str) -> Result<(), Error> {
    github::print(Severity::Error, Some(file), line, "Unusable manifest", text)
}

impl RenderedClaim {
    /// One row for each tag. Only the first names the claim.
    fn rows(&self) -> Vec<[String; 4]> {
        let name = format!("{}/{}", self.namespace, self.name);
        if self.tags.is_empty() {
            let why = self.not_handled.clone().unwrap_or_default();
            return vec![[name, "(no tags)".to_owned(), String::new(), why]];
        }
        let mut rows = Vec::new();
        for (key, value) in self.tags.iter() {
            let claim = if rows.is_empty() {
                name.clone()
            } else {
                String::new()
            };
            let source = self.sources.get(key).cloned().unwrap_or_default();
            rows.push([claim, key.to_owned(), value.to_owned(), source]);
        }
        rows
    }
}
