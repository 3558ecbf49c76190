//! Merges reports that `inventory --output=json` has written.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s_openapi::jiff::civil::Date;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use pvc_tagger_core::idle::day;
use pvc_tagger_core::model::quoted;
use serde::Deserialize;

use super::VolumeReport;
use crate::cluster::decode::plain_words;
use crate::commands::{Error, manifests};
use crate::output::count;
use crate::output::inventory::{ReportContext, Row, UNKNOWN_CLUSTER, VolumeState, notes_on};

const MAX_FILE_BYTES: usize = 128 << 20;
const STALE_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, thiserror::Error)]
pub enum SavedError {
    #[error("{file} is not a report of `pvc-tagger inventory --output=json`: {why}")]
    NoReport { file: Arc<str>, why: String },
    #[error("{} has costs in {} and {} in {}, which cannot be added up; make them with the same --prices", .0.0, .0.1, .1.0, .1.1)]
    Currencies((Arc<str>, String), (Arc<str>, String)),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedReport {
    as_of: Option<String>,
    currency: Option<String>,
    price_source: Option<String>,
    #[serde(default)]
    notes: Vec<String>,
    #[serde(default)]
    limited_to: Vec<String>,
    resources: Vec<Row>,
}

pub fn merge(paths: &[PathBuf]) -> Result<VolumeReport, Error> {
    let now = Timestamp::now();
    let mut rows: HashMap<String, Vec<Row>> = HashMap::new();
    let (mut currency, mut oldest) = (None::<(Arc<str>, String)>, None::<Timestamp>);
    let (mut caveats, mut price_sources) = (Vec::new(), BTreeSet::new());
    for path in paths {
        let (file, report, as_of) = read(path)?;
        match as_of {
            Some(time) if now.duration_since(time) <= STALE_AFTER => {}
            Some(time) => caveats.push(format!(
                "The report {file} is stale: it is from {}.",
                day(time.as_second())
            )),
            None => caveats.push(format!(
                "The report {file} does not say when it was made, and may be stale."
            )),
        }
        oldest = oldest.into_iter().chain(as_of).min();
        if let Some(own) = report.currency.filter(|_| {
            report
                .resources
                .iter()
                .any(|row| row.monthly_cost.is_some())
        }) {
            let first = currency.get_or_insert_with(|| (file.clone(), own.clone()));
            if first.1 != own {
                return Err(SavedError::Currencies(first.clone(), (file, own)).into());
            }
        }
        price_sources.extend(report.price_source);
        if !report.limited_to.is_empty() {
            caveats.push(format!(
                "The report {file} covers only {}.",
                report.limited_to.join(", and only ")
            ));
        }
        // These are made anew from the merged rows.
        let outdated: Vec<_> = notes_on(&report.resources).collect();
        let notes = report.notes.iter().filter(|note| !outdated.contains(note));
        caveats.extend(notes.map(|note| format!("{file}: {note}")));
        let cluster = cluster_named_after(path, paths);
        for mut row in report.resources {
            row.cluster.get_or_insert_with(|| cluster.clone());
            row.read_at = as_of;
            rows.entry(row.resource.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(row);
        }
    }
    let rows: Vec<Row> = rows.into_values().filter_map(choose).collect();
    let clusters: BTreeSet<_> = rows
        .iter()
        .filter_map(|row| row.cluster.as_deref())
        .filter(|name| *name != UNKNOWN_CLUSTER)
        .collect();
    let context = ReportContext {
        currency: currency.map(|(_, code)| code),
        price_source: (!price_sources.is_empty()).then(|| Vec::from_iter(price_sources).join(" ")),
        place: count(clusters.len(), "cluster"),
        limited_to: Vec::new(),
        as_of: oldest.unwrap_or(now),
        caveats,
    };
    Ok(VolumeReport { rows, context })
}

fn read(path: &Path) -> Result<(Arc<str>, SavedReport, Option<Timestamp>), Error> {
    let (file, text) = manifests::read_text_up_to(path, MAX_FILE_BYTES)?;
    let refused = |why: String| SavedError::NoReport {
        file: file.clone(),
        why,
    };
    let report: SavedReport = serde_json::from_str(&text).map_err(|error| {
        refused(format!(
            "{}, in line {}",
            plain_words(&error.to_string()),
            error.line()
        ))
    })?;
    let as_of = report
        .as_of
        .as_deref()
        .map(|time| {
            time.parse()
                .map_err(|_| refused(format!("asOf is {}", quoted(time))))
        })
        .transpose()?;
    for row in &report.resources {
        let is_day = |since: &String| {
            since
                .parse::<Date>()
                .is_ok_and(|date| date.to_string() == *since)
        };
        if !row.since.as_ref().is_none_or(is_day)
            || row.gib.is_some_and(|gib| !(0.0..1e12).contains(&gib))
        {
            return Err(refused(format!(
                "the date or the size of {} is impossible",
                quoted(&row.resource)
            ))
            .into());
        }
    }
    Ok((file, report, as_of))
}

/// The file's name, or its whole path if another of `all` has that name.
fn cluster_named_after(path: &Path, all: &[PathBuf]) -> String {
    let is_taken = all
        .iter()
        .any(|other| other != path && other.file_stem() == path.file_stem());
    let name = if is_taken {
        path.as_os_str()
    } else {
        path.file_stem().unwrap_or_default()
    };
    name.to_string_lossy().into_owned()
}

/// The row that counts, of those for one volume.
fn choose(mut rows: Vec<Row>) -> Option<Row> {
    // A cluster's newest report replaces its earlier ones.
    rows.sort_by(|a, b| (&a.cluster, b.read_at).cmp(&(&b.cluster, a.read_at)));
    rows.dedup_by(|earlier, newest| earlier.cluster == newest.cluster);
    rows.sort_by_key(|row| (rank(row), row.read_at));
    let mut chosen = rows.pop()?;
    // It costs the same, whichever cluster was able to read it.
    if chosen.tags.is_none()
        && let Some(read) = rows.into_iter().rfind(|row| row.tags.is_some())
    {
        chosen = Row {
            tags: read.tags,
            gib: read.gib,
            volume_type: read.volume_type,
            monthly_cost: read.monthly_cost,
            ..chosen
        };
    }
    Some(chosen)
}

/// Of several rows for one volume, that of the cluster whose claim has it counts. To the others it only looks left behind.
fn rank(row: &Row) -> u8 {
    match row.state {
        _ if row.cluster.as_deref() == Some(UNKNOWN_CLUSTER) => 1,
        VolumeState::Unknown if row.tags.is_none() && row.claim.is_none() => 0,
        VolumeState::Orphan => 2,
        VolumeState::Released => 3,
        VolumeState::Unknown if row.tags.is_none() => 4,
        VolumeState::Unused => 5,
        VolumeState::Unknown => 6,
        VolumeState::InUse => 7,
    }
}
