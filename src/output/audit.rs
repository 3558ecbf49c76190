//! The result of `audit`.

mod totals;

use std::fmt;

use pvc_tagger_core::model::quoted;
use serde::Serialize;

use self::totals::FindingTotal;
use super::groups::{self, Group, Line, Statement};
use super::page::{Page, count};
use super::terminal::PLAIN;
use super::{Detail, Error, csv, json};

const COVERAGE_COLUMNS: [&str; 6] = [
    "NAMESPACE",
    "VOLUMES",
    "TAGS OK",
    "UNKNOWN",
    "GiB",
    "TAGS OK GiB",
];
const FINDING_COLUMNS: [&str; 10] = [
    "kind",
    "resource",
    "namespace",
    "claim",
    "volume",
    "gib",
    "key",
    "detail",
    "since",
    "attachedTo",
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(into = "&str")]
pub enum FindingKind {
    MissingTag,
    BadValue,
    Drift,
    /// Drift that takes nothing from a volume's coverage.
    #[value(skip)]
    Surplus,
    Invalid,
    Gone,
    Released,
    Orphan,
    NoBackup,
    StaleBackup,
    Unknown,
}

impl FindingKind {
    /// The kind that users know this one by.
    pub fn as_shown(self) -> Self {
        if self == Self::Surplus {
            Self::Drift
        } else {
            self
        }
    }

    fn name(self) -> &'static str {
        self.into()
    }
}

impl From<FindingKind> for &str {
    fn from(kind: FindingKind) -> Self {
        match kind {
            FindingKind::MissingTag => "missing-tag",
            FindingKind::BadValue => "bad-value",
            FindingKind::Drift | FindingKind::Surplus => "drift",
            FindingKind::Invalid => "invalid",
            FindingKind::Gone => "gone",
            FindingKind::Released => "released",
            FindingKind::Orphan => "orphan",
            FindingKind::NoBackup => "no-backup",
            FindingKind::StaleBackup => "stale-backup",
            FindingKind::Unknown => "unknown",
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: FindingKind,
    /// Empty where no resource can be named.
    pub resource: String,
    pub namespace: Option<String>,
    pub claim: Option<String>,
    pub volume: Option<String>,
    pub gib: Option<f64>,
    pub key: Option<String>,
    pub detail: String,
    /// For a released volume or an orphan: the day in UTC since which it has been one.
    pub since: Option<String>,
    /// For the same, where the cloud tells: the instances that have it.
    pub attached_to: Option<Vec<String>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub namespace: String,
    pub volumes: usize,
    pub covered_volumes: usize,
    pub unknown_volumes: usize,
    pub gib: f64,
    pub covered_gib: f64,
}

#[derive(Serialize)]
pub struct Audit {
    coverage: Vec<Coverage>,
    findings: Vec<Finding>,
    totals: Vec<FindingTotal>,
}

/// What a finding is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FindingSubject<'a> {
    namespace: Option<&'a str>,
    claim: Option<&'a str>,
    resource: &'a str,
}

impl Audit {
    pub fn new(coverage: Vec<Coverage>, mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.kind);
        Self {
            coverage,
            totals: totals::of(&findings),
            findings,
        }
    }

    pub fn print(&self, format: Format, detail: Detail) -> Result<(), Error> {
        match format {
            Format::Table => self.page(detail).print(),
            Format::Json => json::print(self),
            Format::Csv => csv::print(FINDING_COLUMNS, self.findings.iter().map(Finding::row)),
        }
    }

    fn page(&self, detail: Detail) -> Page {
        let mut page = Page::default();
        if !self.coverage.is_empty() {
            page.table(COVERAGE_COLUMNS, self.coverage.iter().map(Coverage::row));
        }
        // Not a table: ids and sentences side by side do not fit a narrow terminal.
        for group in self.groups(detail) {
            let kind = group.lines[0].kind.name();
            match group.subjects[..] {
                [subject] => page.heading(format!("{kind}  {subject}").trim_end()),
                _ => page.heading(format!(
                    "{kind}  {}",
                    count(group.subjects.len(), "resource")
                )),
            }
            page.group(&group, |_| PLAIN);
        }
        if !self.totals.is_empty() {
            page.blank();
            page.table(totals::COLUMNS, self.totals.iter().map(FindingTotal::row));
        }
        let volumes = self.coverage.iter().map(|coverage| coverage.volumes).sum();
        page.heading(format!(
            "{}; {} with a claim.",
            count(self.findings.len(), "finding"),
            count(volumes, "volume")
        ));
        page
    }

    fn groups(&self, detail: Detail) -> Vec<Group<FindingSubject<'_>, FindingKind>> {
        if detail == Detail::Grouped {
            return groups::group(
                self.findings
                    .iter()
                    .map(|finding| (finding.subject(), finding.statement())),
            );
        }
        let mut groups = Vec::new();
        for findings in self
            .findings
            .chunk_by(|a, b| a.kind == b.kind && a.subject() == b.subject())
        {
            let lines = findings
                .iter()
                .map(|finding| Line::from(finding.statement()))
                .collect();
            groups.push(Group {
                subjects: vec![findings[0].subject()],
                lines,
            });
        }
        groups
    }
}

impl fmt::Display for FindingSubject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource)?;
        match self.claim.filter(|claim| !claim.is_empty()) {
            Some(claim) => write!(f, "  {}/{claim}", self.namespace.unwrap_or_default()),
            None => Ok(()),
        }
    }
}

impl Finding {
    /// A finding that concerns no claim or PV.
    pub fn new(kind: FindingKind, resource: String, detail: String) -> Self {
        Self {
            kind,
            resource,
            namespace: None,
            claim: None,
            volume: None,
            gib: None,
            key: None,
            detail,
            since: None,
            attached_to: None,
        }
    }

    fn subject(&self) -> FindingSubject<'_> {
        FindingSubject {
            namespace: self.namespace.as_deref(),
            claim: self.claim.as_deref(),
            resource: &self.resource,
        }
    }

    fn statement(&self) -> Statement<FindingKind> {
        let topic = self.key.as_ref().map_or_else(
            || "Details".to_owned(),
            |key| format!("Tag {}", quoted(key)),
        );
        Statement {
            kind: self.kind,
            topic,
            text: self.detail.clone(),
        }
    }

    fn row(&self) -> [String; 10] {
        [
            self.kind.name().to_owned(),
            self.resource.clone(),
            self.namespace.clone().unwrap_or_default(),
            self.claim.clone().unwrap_or_default(),
            self.volume.clone().unwrap_or_default(),
            self.gib.map(|gib| gib.to_string()).unwrap_or_default(),
            self.key.clone().unwrap_or_default(),
            self.detail.clone(),
            self.since.clone().unwrap_or_default(),
            self.attached_to.as_deref().unwrap_or_default().join(" "),
        ]
    }
}

impl Coverage {
    fn row(&self) -> [String; 6] {
        [
            self.namespace.clone(),
            self.volumes.to_string(),
            self.share(self.covered_volumes as f64, self.volumes as f64),
            self.unknown_volumes.to_string(),
            format!("{:.0}", self.gib),
            self.share(self.covered_gib, self.gib),
        ]
    }

    /// `part`, with its percentage if that is known. It is rounded down, so that 100% means all.
    fn share(&self, part: f64, whole: f64) -> String {
        let percent = (100.0 * part / whole).floor();
        if self.unknown_volumes == 0 && percent.is_finite() {
            format!("{part:.0} ({percent}%)")
        } else {
            format!("{part:.0}")
        }
    }
}
