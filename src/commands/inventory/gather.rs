//! Reads one cluster's volumes into rows.

use std::collections::{BTreeSet, HashSet};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::model::{ResourceId, StorageKind};
use pvc_tagger_core::planner::Skip;

use super::volume::{ListedVolume, Location};
use super::{Options, VolumeReport, pricing};
use crate::cloud::Connection;
use crate::cloud::prices::PriceList;
use crate::cluster::volumes;
use crate::commands::backups::Backups;
use crate::commands::cluster_view::ClusterView;
use crate::commands::orphans::{self, Orphans};
use crate::commands::readings::{self, CloudTags};
use crate::commands::{Error, Selection, Session};
use crate::output::inventory::{ReportContext, Row, UNKNOWN_CLUSTER, VolumeState};
use crate::output::{self, count};

/// What a report lacks because a call failed.
#[derive(Clone, Copy)]
pub struct Missing {
    /// No volume could be read, or none exists.
    pub all_volumes: bool,
    pub some_volumes: bool,
    pub orphans: bool,
    pub list_prices: bool,
}

pub async fn report(
    session: &Session,
    options: &Options,
    own_prices: Option<PriceList>,
) -> Result<(VolumeReport, Missing), Error> {
    let connection = session.sign_in().await?;
    let ((cluster_view, orphans, readings), mut backups) = tokio::try_join!(
        read_volumes(session, &connection, options),
        Backups::read_plans(session, &connection).map(Ok),
    )?;
    let (ids, left_out) = resources(&cluster_view);
    let all_ids: Vec<&ResourceId> = ids
        .iter()
        .copied()
        .chain(orphans.disks.iter().map(|disk| &disk.id))
        .collect();
    backups.read_file_systems(&connection, &all_ids).await;
    // The gauges have no use for snapshots.
    if options.listen.is_none() {
        backups.read_snapshots(&connection, &all_ids).await;
    }

    let mut volumes: Vec<ListedVolume> = ids
        .iter()
        .map(|id| ListedVolume::named(&cluster_view, &cluster_view.view(id, &readings)))
        .collect();
    volumes.extend(
        orphans
            .disks
            .iter()
            .map(|disk| ListedVolume::unnamed(&cluster_view, disk, VolumeState::Orphan)),
    );
    let own_volumes = volumes.len();
    volumes.extend(
        orphans
            .of_unknown_cluster
            .iter()
            .map(|disk| ListedVolume::unnamed(&cluster_view, disk, VolumeState::Unknown)),
    );

    let is_nothing_read = !readings.is_empty() && readings.values().all(Result::is_err);
    let is_all_gone = is_nothing_read
        && readings
            .values()
            .all(|read| read.as_ref().is_err_and(readings::is_gone));
    let wrong_place = is_all_gone.then(|| {
        format!("None of the cluster's volumes exists in {}; the credentials may be another account's, or the region wrong.", connection.description)
    });
    let failures: Vec<String> = [unread(&ids, &readings), wrong_place, orphans.gap.clone()]
        .into_iter()
        .flatten()
        .collect();
    let of_unknown_cluster = (volumes.len() > own_volumes).then(|| {
        let disks = count(volumes.len() - own_volumes, "detached disk");
        format!("No PersistentVolume here names {disks} that a storage driver made. Such disks may be another cluster's, and do not count as unused.")
    });
    let without_state = volumes.iter().any(ListedVolume::lacks_disk_state).then(|| {
        "The state and type of some disks are unknown; reading them needs Microsoft.Compute/disks/read.".to_owned()
    });
    let remarks = [
        gone(&ids, &readings),
        left_out,
        other_storage(session, &cluster_view).await?,
        of_unknown_cluster,
        without_state,
    ];
    for note in orphans::advice(options.cluster_name.as_deref(), &readings)
        .into_iter()
        .chain(backups.note())
    {
        output::note(&note);
    }

    let prices = pricing::gather(&connection, own_prices, &volumes).await;
    let mut account = backups.account().map(str::to_owned);
    if let Some(api) = connection
        .account
        .as_ref()
        .filter(|_| !session.config.looks_at_backups)
    {
        account = api.identity().await.ok().map(|identity| identity.id);
    }
    let own = Location {
        cluster: options
            .cluster_name
            .as_deref()
            .or_else(|| orphans::carried_name(&readings))
            .map(str::to_owned),
        account,
        region: connection
            .account
            .as_ref()
            .map(|account| account.region().to_owned()),
    };
    let unknown = Location {
        cluster: Some(UNKNOWN_CLUSTER.to_owned()),
        ..own.clone()
    };
    let row = |(position, volume): (usize, &ListedVolume)| {
        volume.row(
            prices.list.as_ref(),
            if position < own_volumes {
                &own
            } else {
                &unknown
            },
            &backups,
        )
    };
    let rows: Vec<Row> = volumes.iter().enumerate().map(row).collect();

    let missing = Missing {
        all_volumes: is_nothing_read,
        some_volumes: unread(&ids, &readings).is_some(),
        orphans: orphans.gap.is_some(),
        list_prices: prices.has_outage,
    };
    let context = ReportContext {
        currency: prices.list.map(|list| list.currency),
        price_source: prices.source.map(str::to_owned),
        place: connection.description.clone(),
        limited_to: limits(session, &options.selection),
        as_of: Timestamp::from_second(cluster_view.now).unwrap_or_default(),
        caveats: failures
            .into_iter()
            .chain(remarks.into_iter().flatten())
            .collect(),
    };
    Ok((VolumeReport { rows, context }, missing))
}

async fn read_volumes(
    session: &Session,
    connection: &Connection,
    options: &Options,
) -> Result<(ClusterView, Orphans, CloudTags), Error> {
    let cluster_view = ClusterView::load(session, &options.selection).await?;
    let mut orphans = Orphans::default();
    if let Some(cluster) = &options.cluster_name {
        orphans = orphans::find(session, connection, &cluster_view, cluster).await?;
    }
    if cluster_view.is_narrowed(&session.config.scope) {
        for disks in [&mut orphans.disks, &mut orphans.of_unknown_cluster] {
            disks.retain(|disk| cluster_view.selects_unclaimed(disk.namespace.as_deref()));
        }
    }
    let (ids, _) = resources(&cluster_view);
    // A list that is a little out of date serves a report.
    let readings = readings::read(connection, ids.into_iter().cloned(), |_, _| true).await;
    Ok((cluster_view, orphans, readings))
}

/// So that no total looks complete when it is not.
async fn other_storage(
    session: &Session,
    cluster_view: &ClusterView,
) -> Result<Option<String>, Error> {
    let is_other = |claim: &&_| {
        cluster_view.selects(claim)
            && cluster_view.index.volume_of(claim).is_none_or(|volume| {
                cluster_view.planner.resource(volume) == Err(Skip::OtherStorage)
            })
    };
    let names: HashSet<&str> = cluster_view
        .index
        .claims()
        .filter(is_other)
        .filter_map(|claim| claim.bound_to())
        .map(|name| &**name)
        .collect();
    if names.is_empty() {
        return Ok(None);
    }
    let counts = volumes::count_by_driver(&session.cluster, &names).await;
    let counts = counts.map_err(|error| Error::Read("persistentvolumes".to_owned(), error))?;
    let parts: Vec<String> = counts
        .into_iter()
        .map(|(driver, claims)| format!("{} on {driver}", count(claims, "claim")))
        .collect();
    Ok((!parts.is_empty()).then(|| {
        format!(
            "The figures leave out storage that is not handled: {}.",
            parts.join(", ")
        )
    }))
}

/// The resources of the selected PVs, and a word on those PVs that have none that may be read.
fn resources(cluster_view: &ClusterView) -> (BTreeSet<&ResourceId>, Option<String>) {
    let (mut ids, mut skipped) = (BTreeSet::new(), Vec::new());
    for storage in cluster_view.index.storage_objects() {
        if storage.id.kind != StorageKind::PersistentVolume
            || !cluster_view.selects_storage_object(storage)
        {
            continue;
        }
        match cluster_view.planner.resource(storage) {
            Ok(id) => _ = ids.insert(id),
            Err(Skip::OtherStorage) => {}
            Err(why) => skipped.push((&storage.id.name, why)),
        }
    }
    let example = skipped.iter().min_by_key(|(name, _)| *name);
    let volumes = count(skipped.len(), "PersistentVolume");
    (
        ids,
        example.map(|(name, why)| format!("The list leaves out {volumes}, such as {name}: {why}.")),
    )
}

/// Says what was looked at, so that a report on a part is not taken for the whole.
fn limits(session: &Session, selection: &Selection) -> Vec<String> {
    let namespaces: Vec<&str> = match selection.named() {
        [] => session
            .config
            .scope
            .namespaces
            .iter()
            .map(|name| &**name)
            .collect(),
        named => named.iter().map(String::as_str).collect(),
    };
    let mut limits = Vec::new();
    if !namespaces.is_empty() {
        limits.push(format!("claims in {}", namespaces.join(" and ")));
    }
    if let Some(selector) = &selection.selector {
        limits.push(format!("claims labelled {selector}"));
    }
    limits
}

fn unread(ids: &BTreeSet<&ResourceId>, readings: &CloudTags) -> Option<String> {
    let failures = ids
        .iter()
        .filter_map(|id| readings.get(*id)?.as_ref().err());
    let failures: Vec<_> = failures
        .filter(|failure| !readings::is_gone(failure))
        .collect();
    let error = &failures.first()?.error;
    Some(format!(
        "{} could not be read, so use, tags and cost are unknown: {error}.",
        count(failures.len(), "volume")
    ))
}

fn gone(ids: &BTreeSet<&ResourceId>, readings: &CloudTags) -> Option<String> {
    let is_gone = |id: &ResourceId| {
        readings
            .get(id)
            .is_some_and(|read| read.as_ref().is_err_and(readings::is_gone))
    };
    let gone: Vec<_> = ids.iter().filter(|id| is_gone(id)).collect();
    let example = gone.first()?;
    Some(format!(
        "{} could not be found in this account and region, such as {example}.",
        count(gone.len(), "volume")
    ))
}
