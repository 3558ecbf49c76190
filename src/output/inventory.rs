//! The result of `inventory`.

mod chart;
mod figures;
mod grouping;
mod html;
pub mod metrics;
mod sheet;
mod text;
mod totals;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_cloud::prices::Money;
use pvc_tagger_core::backup::BackupState;
use pvc_tagger_core::model::StringMap;
use serde::{Deserialize, Serialize};

pub use self::grouping::GroupKey;
use self::totals::{Totals, VolumeGroup};
use super::backups::Backup;
use super::{Detail, Error, json, terminal};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    Html,
}

/// How much a table or a CSV shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Volumes(Detail),
    /// The groups, and no volumes.
    Totals,
}

/// The cluster of a disk that a storage driver made, and that does not say for which.
pub const UNKNOWN_CLUSTER: &str = "(unknown)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum VolumeState {
    InUse,
    Unused,
    Released,
    Orphan,
    Unknown,
}

impl VolumeState {
    const ALL: [Self; 5] = [
        Self::InUse,
        Self::Unused,
        Self::Released,
        Self::Orphan,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it is known that no pod has the volume.
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Unused | Self::Released | Self::Orphan)
    }
}

impl From<VolumeState> for &str {
    fn from(state: VolumeState) -> Self {
        match state {
            VolumeState::InUse => "in-use",
            VolumeState::Unused => "unused",
            VolumeState::Released => "released",
            VolumeState::Orphan => "orphan",
            VolumeState::Unknown => "unknown",
        }
    }
}

/// One cloud resource.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub resource: String,
    /// Of its claim or, if it has none now, of its last one.
    pub namespace: Option<String>,
    pub claim: Option<String>,
    pub volume: Option<String>,
    #[serde(rename = "type")]
    pub volume_type: Option<String>,
    pub gib: Option<f64>,
    pub state: VolumeState,
    /// The day in UTC since which it has been unused, released or orphaned.
    pub since: Option<String>,
    pub monthly_cost: Option<Money>,
    /// `None` if they could not be read.
    pub tags: Option<StringMap>,
    pub storage_class: Option<String>,
    /// The other claims that reach it, as `namespace/name`.
    #[serde(default)]
    pub shared_with: Vec<String>,
    pub cluster: Option<String>,
    /// The AWS account, the GCP project or the Azure subscription.
    pub account: Option<String>,
    pub region: Option<String>,
    /// Whether a machine has it, where the cloud tells.
    pub attached: Option<bool>,
    #[serde(default)]
    pub backup: Backup,
    /// When it was read, if not at the report's own time.
    #[serde(skip)]
    pub read_at: Option<Timestamp>,
    /// The keys that policies require of it, and that it lacks.
    #[serde(skip)]
    pub missing_keys: BTreeSet<String>,
}

/// What the figures are about, for a reader who did not run the command.
pub struct ReportContext {
    /// `None` without any prices.
    pub currency: Option<String>,
    /// Where the prices are from, as a sentence.
    pub price_source: Option<String>,
    /// Such as "AWS region us-east-1".
    pub place: String,
    /// How the volumes were narrowed, such as "claims in shop".
    pub limited_to: Vec<String>,
    pub as_of: Timestamp,
    /// What is missing from the figures.
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    as_of: String,
    currency: Option<String>,
    price_source: Option<String>,
    limited_to: Vec<String>,
    /// What is missing from the figures, or odd about them.
    notes: Vec<String>,
    /// The costliest first, and so are the groups.
    resources: Vec<Row>,
    groups: Vec<VolumeGroup>,
    totals: Totals,
    #[serde(skip)]
    group_by: Vec<GroupKey>,
    #[serde(skip)]
    place: String,
    #[serde(skip)]
    time: Timestamp,
}

impl Inventory {
    pub fn new(mut resources: Vec<Row>, group_by: Vec<GroupKey>, context: ReportContext) -> Self {
        resources.sort_by(|a, b| a.order().cmp(&b.order()));
        let ReportContext {
            currency,
            price_source,
            place,
            limited_to,
            as_of,
            caveats: mut notes,
        } = context;
        notes.extend(notes_on(&resources));
        Self {
            as_of: as_of.to_string(),
            groups: totals::groups(&resources, &group_by),
            totals: Totals::of(&resources, &group_by),
            currency,
            price_source,
            notes,
            resources,
            group_by,
            place,
            limited_to,
            time: as_of,
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.notes
            .iter()
            .cloned()
            .chain(grouping::unused_keys(self))
            .chain(grouping::differing_in_case(self))
            .collect()
    }

    fn day(&self) -> String {
        pvc_tagger_core::idle::day(self.time.as_second()).to_string()
    }

    /// Whether the backups of any volume are known.
    fn knows_backups(&self) -> bool {
        self.resources.iter().any(|row| {
            row.backup.state != BackupState::Unknown || row.backup.last_snapshot.is_some()
        })
    }

    fn has_several_clusters(&self) -> bool {
        self.resources
            .windows(2)
            .any(|pair| pair[0].cluster != pair[1].cluster)
    }

    pub fn print(&self, format: Format, layout: Layout) -> Result<(), Error> {
        match format {
            Format::Table => text::page(self, layout).print(),
            Format::Json => json::print(self),
            Format::Csv if layout == Layout::Totals => sheet::print_totals(self),
            Format::Csv => sheet::print(self),
            Format::Html => terminal::print(&html::page(self)),
        }
    }
}

/// The notes that follow from the rows alone.
pub fn notes_on(rows: &[Row]) -> impl Iterator<Item = String> + use<> {
    [
        totals::attached_without_claim(rows),
        totals::backed_up_without_claim(rows),
    ]
    .into_iter()
    .flatten()
}

impl Row {
    /// A volume that a machine has is in use, whatever its PersistentVolumes say.
    pub fn use_state(&self) -> VolumeState {
        if self.attached == Some(true) && self.state.is_idle() {
            VolumeState::InUse
        } else {
            self.state
        }
    }

    fn has_claim(&self) -> bool {
        !matches!(self.state, VolumeState::Released | VolumeState::Orphan)
            && self.cluster.as_deref() != Some(UNKNOWN_CLUSTER)
    }

    fn order(&self) -> impl Ord {
        (
            Reverse(self.monthly_cost),
            &self.namespace,
            &self.claim,
            &self.resource,
        )
    }

    /// `namespace/name`, or nothing.
    fn claim_name(&self) -> String {
        match (&self.namespace, &self.claim) {
            (Some(namespace), Some(claim)) => format!("{namespace}/{claim}"),
            _ => self.claim.clone().unwrap_or_default(),
        }
    }
}
