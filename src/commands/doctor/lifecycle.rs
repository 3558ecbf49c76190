//! Checks what the idle tags and the tags of other tools' snapshots need beyond ordinary tagging.

use pvc_tagger_core::index::{Update, WatchedKind};
use pvc_tagger_core::model::{Cloud, Kind, Object, Usage};

use super::cloud::judge;
use crate::cloud::{Connection, Operation};
use crate::cluster::watch::Scope;
use crate::commands::Session;
use crate::output::doctor::{Area, Check};

pub async fn check(
    session: &Session,
    scope: &Scope,
    connection: &Connection,
    has_checked_snapshots: bool,
) -> Vec<Check> {
    let options = &session.config.settings.lifecycle;
    let mut checks = Vec::new();
    if options.has_idle_tags() {
        checks.push(check_witness(session, scope).await);
    }
    if let Some(driver) = connection.drivers.get(&Kind::EbsSnapshot)
        && !options.other_snapshot_keys.is_empty()
        && !has_checked_snapshots
    {
        // Nothing is ever removed from them, and the sample policy allows no other keys.
        let reading = driver
            .check(None)
            .await
            .into_iter()
            .filter(|each| each.needed_for == Operation::Read);
        let tags = options
            .other_snapshot_keys
            .iter()
            .map(|key| (key, ""))
            .collect();
        let needed = reading.chain(driver.check_setting(&tags).await);
        let judged = needed.map(|permission| {
            judge(
                Kind::EbsSnapshot,
                permission,
                "there is nothing to try it on",
            )
        });
        checks.extend(judged.map(|check| check.losing("other tools' snapshots are not tagged")));
    }
    checks
}

/// Whether anything tells that a volume is unused.
async fn check_witness(session: &Session, scope: &Scope) -> Check {
    let check = Check::new(
        Area::Cloud,
        "--lifecycle-tags can tell which volumes are unused",
    );
    let (mut claims, mut with_condition) = (0, 0);
    for watch_id in scope
        .watch_ids()
        .iter()
        .filter(|watch_id| watch_id.watched_kind == WatchedKind::Claims)
    {
        let take = |update| {
            if let Update::Upsert(Object::Claim(claim)) = update {
                claims += 1;
                with_condition += usize::from(claim.usage != Usage::Unknown);
            }
        };
        if let Err(error) = session.list(watch_id, None, take).await {
            return check.unchecked(error);
        }
    }
    let fix = "Kubernetes sets that condition by default from 1.37";
    match session.config.settings.cloud {
        _ if claims == 0 => check.unchecked("there are no claims"),
        _ if with_condition > 0 => check.noting("by the claims' Unused condition"),
        Cloud::Aws | Cloud::Gcp if session.config.engine.resync_interval.is_none() => {
            let detail =
                "no claim has an Unused condition, and without a resync no detachment is seen";
            check
                .failed(detail, "unused volumes are not marked")
                .with_fix("set --resync-interval")
        }
        Cloud::Aws => check
            .noting("by attachment, which only EBS volumes show; a restart begins the wait again"),
        Cloud::Gcp => check.noting("by the disks' attachment"),
        Cloud::Azure => {
            let detail =
                "no claim has an Unused condition, and Azure's tags come without the attachment";
            check
                .noting(format!("{detail}, so only released volumes are marked"))
                .with_fix(fix)
        }
    }
}
