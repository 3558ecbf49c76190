//! `audit`: how much of the fleet is tagged, and what costs money unnoticed. It changes nothing.

mod backups;
mod findings;
mod unclaimed;

use std::collections::BTreeMap;

use pvc_tagger_core::index::Binding;
use pvc_tagger_core::model::{HolderKind, Service, quoted};

pub use self::backups::RequiredBackup;
use super::fleet::Fleet;
use super::{Error, Selection, Session, Status, orphans};
use crate::output;
use crate::output::Detail;
use crate::output::audit::{Audit, Coverage, Finding, Format, Kind};

pub struct Options {
    pub selection: Selection,
    /// Keys that every volume must have a value for, besides those that policies require.
    pub required_keys: Vec<String>,
    /// The cluster whose orphaned volumes to look for.
    pub cluster_name: Option<String>,
    /// The kinds of finding to report. Empty means all.
    pub only: Vec<Kind>,
    pub required_backup: RequiredBackup,
    pub format: Format,
    pub detail: Detail,
}

pub async fn run(session: &Session, options: &Options) -> Result<Status, Error> {
    if options.only.contains(&Kind::Orphan) && options.cluster_name.is_none() {
        return Err(Error::Usage("--only=orphan needs --cluster-name, without which none is looked for".to_owned()));
    }
    if options.required_backup == RequiredBackup::None
        && options.only.iter().any(|kind| matches!(kind, Kind::NoBackup | Kind::StaleBackup))
    {
        return Err(Error::Usage("--only names a finding about backups, which needs --require-backup".to_owned()));
    }
    for key in &options.required_keys {
        warn_if_no_key(key, session.config.settings.cloud.main_kind().service());
    }
    let connection = session.sign_in().await?;
    let fleet = Fleet::load(session, &options.selection).await?;
    let bindings = fleet.bindings();
    let readings = fleet.read(&connection, fleet.resources()).await;
    let mut orphans = Vec::new();
    if let Some(cluster) = &options.cluster_name {
        let found = orphans::find(session, &connection, &fleet, cluster).await?;
        orphans.extend(found.disks.iter().map(|disk| unclaimed::orphan(&fleet, disk, cluster)));
        orphans.extend(found.gap.map(|detail| Finding::new(Kind::Unknown, String::new(), detail)));
    }
    if let Some(advice) = orphans::advice(options.cluster_name.as_deref(), &readings) {
        output::note(&advice);
    }

    let mut findings = Vec::new();
    let mut coverage: BTreeMap<&str, Coverage> = BTreeMap::new();
    for binding in bindings {
        let found = findings::of_claim(&fleet, binding, &readings, &options.required_keys);
        let is_volume = binding.holder.id.kind == HolderKind::PersistentVolume;
        if is_volume && fleet.planner.resource(binding.holder).is_ok() {
            add_volume(coverage.entry(&binding.claim.id.namespace).or_default(), binding, &found);
        }
        findings.extend(found);
    }
    for volume in fleet.unclaimed_volumes() {
        findings.extend(unclaimed::released(&fleet, volume, &readings, &options.required_keys));
    }
    findings.extend(orphans);
    findings.extend(backups::find(session, &connection, &fleet, &readings, options.required_backup).await);
    if fleet.misses_policies {
        let detail = "What TagPolicies enforce and require is unknown: they may not be listed.";
        findings.push(Finding::new(Kind::Unknown, String::new(), detail.to_owned()));
    }

    let is_incomplete = has_unknown(&findings);
    if !options.only.is_empty() {
        findings.retain(|finding| options.only.contains(&finding.kind.as_shown()));
    }
    if is_incomplete && !has_unknown(&findings) {
        output::warning("there may be more, since not everything could be read; --only=unknown says what");
    }
    let status = if is_incomplete { Status::Incomplete } else { Status::found_if(!findings.is_empty()) };
    Audit::new(coverage.into_values().collect(), findings).print(options.format, options.detail)?;
    Ok(status)
}

/// Such an item of `--require` would be missing from every volume.
fn warn_if_no_key(item: &str, service: Service) {
    if let Err(violation) = service.check_key(item) {
        output::warning(&format!("--require: {} cannot be a tag: {violation}", quoted(item)));
    } else if item.contains(['=', '*', ';', '"', '{', '[']) {
        output::warning(&format!(
            "--require: {} is taken for one key, as written; the list has keys between commas, and no values or patterns",
            quoted(item)
        ));
    }
}

/// A volume is covered when it exists and has every required and every desired tag, and no value is outside a rule.
fn add_volume(coverage: &mut Coverage, binding: Binding, findings: &[Finding]) {
    let size = findings::gib(binding.holder);
    coverage.namespace = binding.claim.id.namespace.to_string();
    coverage.volumes += 1;
    coverage.gib += size;
    if has_unknown(findings) {
        coverage.unknown_volumes += 1;
    }
    if findings.iter().all(|finding| matches!(finding.kind, Kind::Invalid | Kind::Surplus)) {
        coverage.covered_volumes += 1;
        coverage.covered_gib += size;
    }
}

fn has_unknown(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.kind == Kind::Unknown)
}
