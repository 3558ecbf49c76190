//! `inventory`: each cloud volume with its tags, its use and its cost. It changes nothing.

mod price_file;
mod pricing;
mod volume;

use std::collections::BTreeSet;
use std::path::PathBuf;

use pvc_tagger_core::model::{HolderKind, ResourceId, quoted};
use pvc_tagger_core::planner::Skip;

use self::volume::Volume;
use super::fleet::Fleet;
use super::orphans::{self, Orphans};
use super::readings::{self, Readings};
use super::{Error, Selection, Session, Status};
use crate::output;
use crate::output::inventory::{Context, Format, Inventory, Row};
use crate::output::{Detail, count};

pub struct Options {
    pub selection: Selection,
    /// The tag keys to total by.
    pub group_by: Vec<String>,
    pub prices: Option<PathBuf>,
    /// The cluster whose orphaned volumes to look for.
    pub cluster_name: Option<String>,
    pub format: Format,
    pub detail: Detail,
}

pub async fn run(session: &Session, options: &Options) -> Result<Status, Error> {
    let own_prices = options.prices.as_deref().map(price_file::read).transpose()?;
    let connection = session.sign_in().await?;
    let fleet = Fleet::load(session, &options.selection).await?;
    let (ids, left_out) = resources(&fleet);
    // A list that is a little out of date serves a report.
    let readings = readings::read(&connection, ids.iter().map(|id| (*id).clone()), |_, _| true).await;

    let mut gaps = Vec::from_iter(unread(&ids, &readings));
    let mut orphans = Vec::new();
    if let Some(cluster) = &options.cluster_name {
        match orphans::find(session, &connection, &fleet, cluster).await? {
            Orphans::Found(disks) => orphans = disks,
            Orphans::Unknown(error) => gaps.push(format!("Whether there are orphans is unknown: {error}.")),
        }
    }
    if fleet.is_narrowed(&session.config.scope) {
        orphans.retain(|orphan| fleet.selects_unclaimed(orphan.namespace.as_deref()));
    }
    let mut volumes: Vec<Volume> = ids.iter().map(|id| Volume::named(&fleet, &fleet.view(id, &readings))).collect();
    volumes.extend(orphans.iter().map(|orphan| Volume::orphan(&fleet, orphan)));

    let status = if gaps.is_empty() { Status::Clean } else { Status::Incomplete };
    let remarks = [gone(&ids, &readings), left_out, still_attached(&volumes)];
    let caveats: Vec<String> = gaps.into_iter().chain(remarks.into_iter().flatten()).collect();
    for caveat in &caveats {
        output::warning(caveat);
    }

    let prices = pricing::gather(&connection, own_prices, &volumes).await;
    let rows: Vec<Row> = volumes.iter().map(|volume| volume.row(prices.list.as_ref(), &options.group_by)).collect();
    warn_of_unused_keys(&options.group_by, &rows);

    let context = Context {
        group_by: options.group_by.clone(),
        currency: prices.list.map(|list| list.currency),
        price_source: prices.source,
        place: place(&connection.description, session, &options.selection),
        day: pvc_tagger_core::idle::day(fleet.now).to_string(),
        caveats,
    };
    Inventory::new(rows, context).print(options.format, options.detail)?;
    Ok(status)
}

/// The resources of the selected PVs, and a word on those PVs that have none that may be read.
fn resources(fleet: &Fleet) -> (BTreeSet<&ResourceId>, Option<String>) {
    let (mut ids, mut skipped) = (BTreeSet::new(), Vec::new());
    for holder in fleet.index.holders() {
        if holder.id.kind != HolderKind::PersistentVolume || !fleet.selects_holder(holder) {
            continue;
        }
        match fleet.planner.resource(holder) {
            Ok(id) => _ = ids.insert(id),
            Err(Skip::OtherStorage) => {}
            Err(why) => skipped.push((&holder.id.name, why)),
        }
    }
    let example = skipped.iter().min_by_key(|(name, _)| *name);
    let volumes = count(skipped.len(), "PersistentVolume");
    (ids, example.map(|(name, why)| format!("The list leaves out {volumes}, such as {name}: {why}.")))
}

/// Says what was looked at, so that a report on a part is not taken for the whole.
fn place(cloud: &str, session: &Session, selection: &Selection) -> String {
    let namespaces: Vec<&str> = match selection.named() {
        [] => session.config.scope.namespaces.iter().map(|name| &**name).collect(),
        named => named.iter().map(String::as_str).collect(),
    };
    let mut place = cloud.to_owned();
    if !namespaces.is_empty() {
        place += &format!(", claims in {}", namespaces.join(" and "));
    }
    if let Some(selector) = &selection.selector {
        place += &format!(", claims labelled {selector}");
    }
    place
}

fn unread(ids: &BTreeSet<&ResourceId>, readings: &Readings) -> Option<String> {
    let failures = ids.iter().filter_map(|id| readings.get(*id)?.as_ref().err());
    let failures: Vec<_> = failures.filter(|failure| !readings::is_gone(failure)).collect();
    let error = &failures.first()?.error;
    Some(format!("{} could not be read, so use, tags and cost are unknown: {error}.", count(failures.len(), "volume")))
}

fn gone(ids: &BTreeSet<&ResourceId>, readings: &Readings) -> Option<String> {
    let is_gone = |id: &ResourceId| readings.get(id).is_some_and(|read| read.as_ref().is_err_and(readings::is_gone));
    let gone: Vec<_> = ids.iter().filter(|id| is_gone(id)).collect();
    let example = gone.first()?;
    Some(format!("{} could not be found in this account and region, such as {example}.", count(gone.len(), "volume")))
}

/// Another cluster or somebody's machine may be using these, so their cost is not sure to be a saving.
fn still_attached(volumes: &[Volume]) -> Option<String> {
    let attached: Vec<_> = volumes.iter().filter(|volume| volume.is_attached_without_claim()).collect();
    let (example, volumes) = (attached.first()?.id, count(attached.len(), "volume"));
    Some(format!(
        "The unused total includes {volumes} with no claim but still attached to a machine, such as {example}."
    ))
}

/// A mistyped key would make every volume unattributed.
fn warn_of_unused_keys(keys: &[String], rows: &[Row]) {
    let has_read_any = rows.iter().any(|row| row.tags.is_some());
    for (position, key) in keys.iter().enumerate() {
        if has_read_any && rows.iter().all(|row| row.group[position].is_none()) {
            output::warning(&format!("--group-by: no volume has a value for the tag {}", quoted(key)));
        }
    }
}
