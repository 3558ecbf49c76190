//! An audit in figures.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Finding, FindingKind};

pub const COLUMNS: [&str; 4] = ["KIND", "FINDINGS", "VOLUMES", "GiB"];

#[derive(Serialize)]
pub struct FindingTotal {
    kind: FindingKind,
    findings: usize,
    /// Each once, however many findings of the kind it has.
    volumes: usize,
    /// `None` if the size of one of them is not known.
    gib: Option<f64>,
}

/// `findings` must be sorted by kind.
pub fn of(findings: &[Finding]) -> Vec<FindingTotal> {
    findings
        .chunk_by(|a, b| a.kind.as_shown() == b.kind.as_shown())
        .map(FindingTotal::of)
        .collect()
}

impl FindingTotal {
    fn of(findings: &[Finding]) -> Self {
        let kind = findings[0].kind.as_shown();
        let mut sizes = BTreeMap::new();
        for finding in findings {
            // An orphan has no PersistentVolume to go by.
            let orphan = (kind == FindingKind::Orphan).then_some(&finding.resource);
            if let Some(volume) = finding.volume.as_ref().or(orphan) {
                sizes.insert(volume, finding.gib);
            }
        }
        let gib = sizes
            .values()
            .try_fold(0.0, |sum, size| Some(sum + (*size)?));
        Self {
            kind,
            findings: findings.len(),
            volumes: sizes.len(),
            gib,
        }
    }

    pub fn row(&self) -> [String; 4] {
        let gib = self
            .gib
            .map_or_else(|| "unknown".to_owned(), |gib| format!("{gib:.0}"));
        [
            self.kind.name().to_owned(),
            self.findings.to_string(),
            self.volumes.to_string(),
            gib,
        ]
    }
}
