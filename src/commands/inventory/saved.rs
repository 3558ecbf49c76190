//! Merges reports that `inventory --output=json` has written.

use std::collections::hash_map::Entry;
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
use crate::output::inventory::{ReportContext, Row, UNKNOWN_CLUSTER, VolumeState};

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
    resources: Vec<Row>,
}

pub fn merge(paths: &[PathBuf]) -> Result<VolumeReport, Error> {
    let now = Timestamp::now();
    let mut rows: HashMap<String, (Row, Option<Timestamp>)> = HashMap::new();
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
        caveats.extend(report.notes.iter().map(|note| format!("{file}: {note}")));
        for mut row in report.resources {
            row.cluster.get_or_insert_with(|| {
                Path::new(&*file)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned()
            });
            match rows.entry(row.resource.clone()) {
                Entry::Vacant(entry) => _ = entry.insert((row, as_of)),
                Entry::Occupied(mut entry)
                    if (rank(&row), as_of) > (rank(&entry.get().0), entry.get().1) =>
                {
                    _ = entry.insert((row, as_of))
                }
                Entry::Occupied(_) => {}
            }
        }
    }
    let rows: Vec<Row> = rows.into_values().map(|(row, _)| row).collect();
    let clusters: BTreeSet<_> = rows
        .iter()
        .filter_map(|row| row.cluster.as_deref())
        .filter(|name| *name != UNKNOWN_CLUSTER)
        .collect();
    let context = ReportContext {
        currency: currency.map(|(_, code)| code),
        price_source: (!price_sources.is_empty()).then(|| Vec::from_iter(price_sources).join(" ")),
        place: count(clusters.len(), "cluster"),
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
