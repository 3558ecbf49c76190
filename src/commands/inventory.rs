//! `inventory`: each cloud volume with its tags, its use, its backups and its cost. It changes nothing.

mod exporter;
mod gather;
mod price_file;
mod pricing;
mod saved;
mod volume;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use pvc_tagger_core::idle::day;

pub use self::saved::SavedError;
use super::{Error, ExitStatus, Selection, Session};
use crate::output::inventory::{
    Format, GroupKey, Inventory, Layout, ReportContext, Row, VolumeState,
};
use crate::output::{self, count};

pub struct Options {
    pub selection: Selection,
    pub group_by: Vec<GroupKey>,
    pub prices: Option<PathBuf>,
    /// The cluster whose orphaned volumes to look for.
    pub cluster_name: Option<String>,
    /// Empty means all.
    pub states: Vec<VolumeState>,
    pub unused_for: Option<Duration>,
    /// Where to serve the figures as metrics, and how often to renew them.
    pub listen: Option<(SocketAddr, Duration)>,
    pub format: Format,
    pub layout: Layout,
}

/// The rows of one cluster or of several, before they are chosen and totalled.
struct VolumeReport {
    rows: Vec<Row>,
    context: ReportContext,
}

pub async fn run(mut session: Session, options: &Options) -> Result<ExitStatus, Error> {
    session.config.cloud.reads_disk_state = true;
    let own_prices = options
        .prices
        .as_deref()
        .map(price_file::read)
        .transpose()?;
    if let Some((address, interval)) = options.listen {
        return exporter::run(&session, options, own_prices, address, interval).await;
    }
    let (report, missing) = gather::report(&session, options, own_prices).await?;
    report
        .into_inventory(options)
        .print(options.format, options.layout)?;
    Ok(
        if missing.some_volumes || missing.all_volumes || missing.orphans {
            ExitStatus::Incomplete
        } else {
            ExitStatus::Clean
        },
    )
}

/// `--from`, which needs no cluster and no credentials.
pub fn merge(files: &[PathBuf], options: &Options) -> Result<ExitStatus, Error> {
    let mut report = saved::merge(files)?;
    let namespaces = options.selection.named();
    if !namespaces.is_empty() {
        report.rows.retain(|row| {
            row.namespace
                .as_ref()
                .is_some_and(|namespace| namespaces.contains(namespace))
        });
        report
            .context
            .limited_to
            .push(format!("claims in {}", namespaces.join(" and ")));
    }
    report
        .into_inventory(options)
        .print(options.format, options.layout)?;
    Ok(ExitStatus::Clean)
}

impl VolumeReport {
    fn into_inventory(self, options: &Options) -> Inventory {
        let Self {
            mut rows,
            mut context,
        } = self;
        if !options.states.is_empty() {
            rows.retain(|row| options.states.contains(&row.use_state()));
            let names: Vec<_> = options.states.iter().map(|state| state.name()).collect();
            context
                .limited_to
                .push(format!("{} volumes", names.join(" and ")));
        }
        if let Some(duration) = options.unused_for {
            // A day stands for any time in it, so the whole of it must be long enough ago.
            let is_long_unused = |row: &Row| {
                let read_at = row.read_at.unwrap_or(context.as_of).as_second();
                let before = day(read_at.saturating_sub_unsigned(duration.as_secs())).to_string();
                row.since.as_ref().is_some_and(|since| *since < before)
            };
            rows.retain(|row| row.use_state().is_idle());
            let undated = rows.iter().filter(|row| row.since.is_none()).count();
            rows.retain(is_long_unused);
            context.limited_to.push(format!(
                "volumes unused for over {} days",
                duration.as_secs() / 86_400
            ));
            if undated > 0 {
                let volumes = count(undated, "unused volume");
                context.caveats.push(format!(
                    "The list leaves out {volumes} without a date; --lifecycle-tags on the controller dates them."
                ));
            }
        }
        let inventory = Inventory::new(rows, options.group_by.clone(), context);
        for warning in inventory.warnings() {
            output::warning(&warning);
        }
        inventory
    }
}
