//! `--require-backup`: the claimed volumes that no plan selects, or whose last snapshot is old.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::backup::BackupState;
use pvc_tagger_core::model;

use super::findings::about;
use crate::cloud::Connection;
use crate::commands::Session;
use crate::commands::backups::Backups;
use crate::commands::cluster_view::ClusterView;
use crate::commands::readings::CloudTags;
use crate::output::audit::{Finding, FindingKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequiredBackup {
    None,
    Plan,
    /// And a snapshot that is no older than this.
    PlanAndSnapshot(Duration),
}

pub async fn find(
    session: &Session,
    connection: &Connection,
    cluster_view: &ClusterView,
    readings: &CloudTags,
    required: RequiredBackup,
) -> Vec<Finding> {
    if required == RequiredBackup::None {
        return Vec::new();
    }
    let mut seen = HashSet::new();
    // A volume that could not be read has a finding already.
    let volumes = cluster_view.bindings().into_iter().filter_map(|binding| {
        let id = cluster_view
            .planner
            .resource(binding.storage)
            .ok()
            .filter(|id| !id.kind().is_snapshot() && seen.insert(*id))?;
        Some((binding.storage, id, readings.get(id)?.as_ref().ok()?))
    });
    let volumes: Vec<_> = volumes.collect();
    let ids: Vec<_> = volumes.iter().map(|(_, id, _)| *id).collect();
    let mut backups = Backups::read(session, connection, &ids).await;
    if let RequiredBackup::PlanAndSnapshot(_) = required {
        backups.read_snapshots(connection, &ids).await;
    }

    let mut findings = Vec::new();
    for (storage, id, found) in volumes {
        let coverage = backups.coverage(id, Some(found));
        let mut report = |kind, detail| findings.push(about(storage, readings, kind, detail));
        match coverage.state() {
            BackupState::Covered => {}
            BackupState::Unknown => report(
                FindingKind::Unknown,
                format!(
                    "Whether it has a backup is unknown: {}.",
                    coverage.doubt.unwrap_or_default()
                ),
            ),
            BackupState::Uncovered => {
                let suggestion = backups
                    .suggestion(id, Some(found))
                    .map(|text| format!(" {text}"));
                report(
                    FindingKind::NoBackup,
                    format!(
                        "No backup plan selects it.{}",
                        suggestion.unwrap_or_default()
                    ),
                );
            }
        }
        let RequiredBackup::PlanAndSnapshot(age) = required else {
            continue;
        };
        let is_old = |time: i64| {
            u64::try_from(cluster_view.now - time).is_ok_and(|seconds| seconds > age.as_secs())
        };
        if id.kind() != model::Kind::EbsVolume || !found.disk.created.is_none_or(is_old) {
            continue;
        }
        let limit = humantime::format_duration(age);
        match backups.last_snapshot(id) {
            _ if !backups.knows_snapshots() => report(
                FindingKind::Unknown,
                "Its snapshots could not be listed.".to_owned(),
            ),
            None => report(
                FindingKind::StaleBackup,
                "It has no completed snapshot.".to_owned(),
            ),
            Some(time) if is_old(time) => {
                let time = Timestamp::from_second(time).unwrap_or_default();
                report(
                    FindingKind::StaleBackup,
                    format!("Its last snapshot is from {time}, more than {limit} ago."),
                );
            }
            Some(_) => {}
        }
    }
    let file_systems = ids
        .iter()
        .filter(|id| id.kind() != model::Kind::EbsVolume)
        .count();
    if required != RequiredBackup::Plan && file_systems > 0 {
        crate::output::note(&format!(
            "only EBS has snapshots to go by, so the age of the last backup of {} is not checked",
            crate::output::count(file_systems, "volume")
        ));
    }
    if let Some(note) = backups.note() {
        crate::output::note(&note);
    }
    findings
}
