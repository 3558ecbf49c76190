//! `audit`: how many volumes are tagged, and what costs money unnoticed. It changes nothing.

mod backups;
mod findings;
mod unclaimed;

use std::collections::BTreeMap;

use pvc_tagger_core::index::Binding;
use pvc_tagger_core::model::{Service, StorageKind, quoted};

pub use self::backups::RequiredBackup;
use super::cluster_view::ClusterView;
use super::readings::CloudTags;
use super::{Error, ExitStatus, Selection, Session, orphans};
use crate::output;
use crate::output::Detail;
use crate::output::audit::{Audit, Coverage, Finding, FindingKind, Format};

pub struct Options {
    pub selection: Selection,
    /// Keys that every volume must have a value for, besides those that policies require.
    pub required_keys: Vec<String>,
    /// The cluster whose orphaned volumes to look for.
    pub cluster_name: Option<String>,
    /// The kinds of finding to report. Empty means all.
    pub only: Vec<FindingKind>,
    pub required_backup: RequiredBackup,
    pub format: Format,
    pub detail: Detail,
}

pub async fn run(session: &Session, options: &Options) -> Result<ExitStatus, Error> {
    if options.only.contains(&FindingKind::Orphan) && options.cluster_name.is_none() {
        return Err(Error::Usage(
            "--only=orphan needs --cluster-name, without which none is looked for".to_owned(),
        ));
    }
    if options.required_backup == RequiredBackup::None
        && options
            .only
            .iter()
            .any(|kind| matches!(kind, FindingKind::NoBackup | FindingKind::StaleBackup))
    {
        return Err(Error::Usage(
            "--only names a finding about backups, which needs --require-backup".to_owned(),
        ));
    }
    for key in &options.required_keys {
        warn_if_no_key(key, session.config.settings.cloud.main_kind().service());
    }
    let connection = session.sign_in().await?;
    let cluster_view = ClusterView::load(session, &options.selection).await?;
    let bindings = cluster_view.bindings();
    let readings = cluster_view
        .read(&connection, cluster_view.resources())
        .await;
    let mut orphans = Vec::new();
    if let Some(cluster) = &options.cluster_name {
        let found = orphans::find(session, &connection, &cluster_view, cluster).await?;
        orphans.extend(
            found
                .disks
                .iter()
                .map(|disk| unclaimed::orphan(&cluster_view, disk, cluster)),
        );
        orphans.extend(
            found
                .gap
                .map(|detail| Finding::new(FindingKind::Unknown, String::new(), detail)),
        );
    }
    if let Some(advice) = orphans::advice(options.cluster_name.as_deref(), &readings) {
        output::note(&advice);
    }

    let mut findings = Vec::new();
    let mut coverage: BTreeMap<&str, Coverage> = BTreeMap::new();
    for binding in bindings {
        let found = findings::of_claim(&cluster_view, binding, &readings, &options.required_keys);
        let is_volume = binding.storage.id.kind == StorageKind::PersistentVolume;
        if is_volume && cluster_view.planner.resource(binding.storage).is_ok() {
            add_volume(
                coverage.entry(&binding.claim.id.namespace).or_default(),
                binding,
                &readings,
                &found,
            );
        }
        findings.extend(found);
    }
    for volume in cluster_view.unclaimed_volumes() {
        findings.extend(unclaimed::released(
            &cluster_view,
            volume,
            &readings,
            &options.required_keys,
        ));
    }
    findings.extend(orphans);
    findings.extend(
        backups::find(
            session,
            &connection,
            &cluster_view,
            &readings,
            options.required_backup,
        )
        .await,
    );
    if cluster_view.misses_policies {
        let detail = "What TagPolicies enforce and require is unknown: they may not be listed.";
        findings.push(Finding::new(
            FindingKind::Unknown,
            String::new(),
            detail.to_owned(),
        ));
    }

    let is_incomplete = has_unknown(&findings);
    if !options.only.is_empty() {
        findings.retain(|finding| options.only.contains(&finding.kind.as_shown()));
    }
    if is_incomplete && !has_unknown(&findings) {
        output::warning(
            "there may be more, since not everything could be read; --only=unknown says what",
        );
    }
    let status = if is_incomplete {
        ExitStatus::Incomplete
    } else {
        ExitStatus::found_if(!findings.is_empty())
    };
    Audit::new(coverage.into_values().collect(), findings).print(options.format, options.detail)?;
    Ok(status)
}

/// Such an item of `--require` would be missing from every volume.
fn warn_if_no_key(item: &str, service: Service) {
    if let Err(violation) = service.check_key(item) {
        output::warning(&format!(
            "--require: {} cannot be a tag: {violation}",
            quoted(item)
        ));
    } else if item.contains(['=', '*', ';', '"', '{', '[']) {
        output::warning(&format!(
            "--require: {} is taken for one key, as written; the list has keys between commas, and no values or patterns",
            quoted(item)
        ));
    }
}

/// A volume is covered when it exists and has every required and every desired tag, and no value is outside a rule.
fn add_volume(
    coverage: &mut Coverage,
    binding: Binding,
    readings: &CloudTags,
    findings: &[Finding],
) {
    let size = findings::gib(binding.storage, readings);
    coverage.namespace = binding.claim.id.namespace.to_string();
    coverage.volumes += 1;
    coverage.gib += size;
    if has_unknown(findings) {
        coverage.unknown_volumes += 1;
    }
    if findings
        .iter()
        .all(|finding| matches!(finding.kind, FindingKind::Invalid | FindingKind::Surplus))
    {
        coverage.covered_volumes += 1;
        coverage.covered_gib += size;
    }
}

fn has_unknown(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.kind == FindingKind::Unknown)
}
