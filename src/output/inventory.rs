//! The result of `inventory`.

mod chart;
mod figures;
mod html;
mod sheet;
mod text;
mod totals;

use std::cmp::Reverse;

use pvc_tagger_cloud::prices::Money;
use pvc_tagger_core::model::Pairs;
use serde::Serialize;

use self::totals::{Group, Totals};
use super::{Detail, Error, json, terminal};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    Html,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum State {
    InUse,
    Unused,
    Released,
    Orphan,
    Unknown,
}

impl State {
    const ALL: [Self; 5] = [Self::InUse, Self::Unused, Self::Released, Self::Orphan, Self::Unknown];

    fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it is known that no pod has the volume.
    fn is_idle(self) -> bool {
        matches!(self, Self::Unused | Self::Released | Self::Orphan)
    }
}

impl From<State> for &str {
    fn from(state: State) -> Self {
        match state {
            State::InUse => "in-use",
            State::Unused => "unused",
            State::Released => "released",
            State::Orphan => "orphan",
            State::Unknown => "unknown",
        }
    }
}

/// One cloud resource.
#[derive(Serialize)]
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
    pub state: State,
    /// The day in UTC since which it has been unused, released or orphaned.
    pub since: Option<String>,
    pub monthly_cost: Option<Money>,
    /// `None` if they could not be read.
    pub tags: Option<Pairs>,
    pub storage_class: Option<String>,
    /// The other claims that reach it, as `namespace/name`.
    pub shared_with: Vec<String>,
    /// Its value for each key of `--group-by`.
    #[serde(skip)]
    pub group: Vec<Option<String>>,
    /// Whether its tags were read and do not say whose it is.
    #[serde(skip)]
    pub is_unattributed: bool,
}

/// What the figures are about, for a reader who did not run the command.
pub struct Context {
    pub group_by: Vec<String>,
    /// `None` without any prices.
    pub currency: Option<String>,
    /// Where the prices are from, as a sentence.
    pub price_source: Option<&'static str>,
    /// Such as "AWS region us-east-1".
    pub place: String,
    pub day: String,
    /// What is missing from the figures.
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
pub struct Inventory {
    currency: Option<String>,
    /// The costliest first, and so are the groups.
    resources: Vec<Row>,
    groups: Vec<Group>,
    totals: Totals,
    #[serde(skip)]
    context: Context,
}

impl Inventory {
    pub fn new(mut resources: Vec<Row>, context: Context) -> Self {
        resources.sort_by_cached_key(|row| {
            (Reverse(row.monthly_cost), row.namespace.clone(), row.claim.clone(), row.resource.clone())
        });
        Self {
            currency: context.currency.clone(),
            groups: totals::groups(&resources, &context.group_by),
            totals: Totals::of(&resources),
            resources,
            context,
        }
    }

    pub fn print(&self, format: Format, detail: Detail) -> Result<(), Error> {
        match format {
            Format::Table => text::page(self, detail).print(),
            Format::Json => json::print(self),
            Format::Csv => sheet::print(self),
            Format::Html => terminal::print(&html::page(self)?),
        }
    }
}

impl Row {
    /// `namespace/name`, or nothing.
    fn claim_name(&self) -> String {
        match (&self.namespace, &self.claim) {
            (Some(namespace), Some(claim)) => format!("{namespace}/{claim}"),
            _ => self.claim.clone().unwrap_or_default(),
        }
    }
}
