//! The arguments of `inventory`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{SelectionArguments, SettingsArguments};
use crate::cli::flags::values::{self, FlagList, Switch};
use crate::commands::{Error, inventory};
use crate::output::Detail;
use crate::output::inventory::{Format, GroupKey, Layout, VolumeState, metrics};

#[derive(Args)]
pub struct InventoryArguments {
    /// Total by tags, or @namespace, @class, @state, @cluster, @account, @backup
    #[arg(long, value_name = "KEY,...", value_parser = values::list)]
    group_by: Vec<FlagList>,
    /// Show only the totals, in a table or as CSV
    #[arg(long, switch = false)]
    totals: bool,
    /// Only volumes that are in-use, unused, released, orphan or unknown
    #[arg(
        long,
        value_name = "STATE,...",
        value_delimiter = ',',
        ignore_case = true,
        hide_possible_values = true
    )]
    state: Vec<VolumeState>,
    /// Only volumes that nobody has used for this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    unused_for: Option<Duration>,
    /// Prices by disk type or storage class, in place of AWS's list prices
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// Name the cluster, and also list its disks that no PV names
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Merge saved JSON reports, in place of reading a cluster
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["listen", "prices", "cluster_name", "selector"])]
    pub from: Vec<PathBuf>,
    /// Keep running, and serve the totals to Prometheus, as at :8002
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    /// How often --listen reads everything again
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = values::duration)]
    every: Duration,
    /// List every group and volume, not only the costliest
    #[arg(long, switch = false)]
    wide: bool,
    /// How to print the result
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "table",
        ignore_case = true
    )]
    output: Format,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    pub source: SettingsArguments,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let (host, port) = text.trim().rsplit_once(':').unwrap_or(("", text.trim()));
    let host = match host {
        "" => "0.0.0.0",
        "localhost" => "127.0.0.1",
        host => host,
    };
    format!("{host}:{port}")
        .parse()
        .map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8002 or :8002")
}

impl InventoryArguments {
    pub fn options(&self) -> Result<inventory::Options, Error> {
        let mut group_by = Vec::new();
        for key in self
            .group_by
            .iter()
            .flat_map(|list| &list.0)
            .map(|key| GroupKey::new(key))
        {
            if !group_by.contains(&key) {
                group_by.push(key);
            }
        }
        if self.listen.is_some() {
            check_labels(&group_by)?;
        }
        if self.every < Duration::from_secs(1) {
            return Err(Error::Usage("--every must be at least 1s".to_owned()));
        }
        Ok(inventory::Options {
            selection: self.selection.selection(),
            group_by,
            prices: self.prices.clone(),
            cluster_name: values::given(&self.cluster_name),
            states: self.state.clone(),
            unused_for: self.unused_for,
            listen: self.listen.map(|address| (address, self.every)),
            format: self.output,
            layout: if self.totals {
                Layout::Totals
            } else {
                Layout::Volumes(if self.wide {
                    Detail::Wide
                } else {
                    Detail::Grouped
                })
            },
        })
    }
}

fn check_labels(group_by: &[GroupKey]) -> Result<(), Error> {
    if let Some(key) = group_by
        .iter()
        .find(|key| matches!(key, GroupKey::Cluster | GroupKey::Account))
    {
        return Err(Error::Usage(format!(
            "--listen serves one cluster and cannot group by {key}; let Prometheus add that label"
        )));
    }
    let mut keys = BTreeMap::new();
    for key in group_by.iter().filter_map(GroupKey::tag) {
        let label = metrics::label(key);
        if let Some(other) = keys.insert(label.clone(), key) {
            return Err(Error::Usage(format!(
                "--group-by: {other} and {key} would both be the label {label}"
            )));
        }
    }
    Ok(())
}
