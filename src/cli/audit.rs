//! `audit`: how much of the fleet is tagged, and what costs money unnoticed. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;
use pvc_tagger_core::Pairs;
use pvc_tagger_core::index::Binding;
use pvc_tagger_core::objects::{Holder, HolderKind, Link};
use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::problem::Reason;
use pvc_tagger_core::resource::ResourceId;
use pvc_tagger_core::text::quoted;
use serde::Serialize;

use super::Status;
use super::arguments::Typed;
use super::error::Error;
use super::flags::values::{self, List};
use super::fleet::{self, Fleet, Readings, Selection, Session, Source};
use super::output::{self, BOLD, Page, count};
use super::plan::unread;
use crate::cloud::{Connection, Fault};
use crate::cluster::volumes;

#[derive(clap::Args)]
pub struct Arguments {
    /// Keys that every volume must have a value for, besides those that policies require
    #[arg(long, value_name = "KEY,...", value_parser = values::list)]
    require: Vec<List>,
    /// Also find EBS volumes that are tagged for this cluster and that no PV names
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pub source: Source,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
enum Kind {
    MissingTag,
    Drift,
    /// Drift that takes nothing from a volume's coverage.
    Surplus,
    Invalid,
    Gone,
    Released,
    Orphan,
    Unknown,
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::MissingTag => "missing-tag",
            Kind::Drift | Kind::Surplus => "drift",
            Kind::Invalid => "invalid",
            Kind::Gone => "gone",
            Kind::Released => "released",
            Kind::Orphan => "orphan",
            Kind::Unknown => "unknown",
        }
    }
}

#[derive(Serialize)]
struct Finding {
    kind: Kind,
    /// Empty where no resource can be named.
    resource: String,
    namespace: Option<String>,
    claim: Option<String>,
    volume: Option<String>,
    gib: Option<f64>,
    key: Option<String>,
    detail: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Coverage {
    namespace: String,
    volumes: usize,
    covered_volumes: usize,
    unknown_volumes: usize,
    gib: f64,
    covered_gib: f64,
}

#[derive(Serialize)]
struct Audit {
    coverage: Vec<Coverage>,
    findings: Vec<Finding>,
}

pub async fn run(arguments: &Arguments, typed: &Typed) -> Result<Status, Error> {
    let session = Session::open(&arguments.source, typed).await?;
    let connection = session.connect().await?;
    let fleet = Fleet::load(&session, &arguments.selection).await?;
    let (bindings, unclaimed) = (fleet.bindings(), unclaimed(&fleet));
    let holders = bindings.iter().map(|binding| binding.holder).chain(unclaimed.iter().copied());
    let readings =
        fleet::read(&session, &connection, holders.filter_map(|holder| fleet.planner.resource(holder).ok().cloned()))
            .await;

    let required: Vec<&str> = arguments.require.iter().flat_map(|list| &list.0).map(String::as_str).collect();
    let (mut coverage, mut findings) = (BTreeMap::<&str, Coverage>::new(), Vec::new());
    for binding in bindings {
        let found = examine(&fleet, binding, &readings, &required);
        if binding.holder.id.kind == HolderKind::PersistentVolume && fleet.planner.resource(binding.holder).is_ok() {
            coverage.entry(&binding.claim.id.namespace).or_default().add(binding, &found);
        }
        findings.extend(found);
    }
    findings.extend(unclaimed.iter().filter_map(|volume| left_behind(&fleet, volume, &readings)));
    if let Some(cluster) = &arguments.cluster_name {
        findings.extend(orphans(&session, &connection, &fleet, cluster).await?);
    }
    if fleet.misses_policies {
        let detail = "What TagPolicies enforce and require is unknown: they may not be listed.";
        findings.push(Finding::new(Kind::Unknown, String::new(), detail.to_owned()));
    }
    findings.sort_by_key(|finding| finding.kind);

    let audit = Audit { coverage: coverage.into_values().collect(), findings };
    match arguments.output {
        Format::Table => audit.page().print()?,
        Format::Json => output::json(&audit)?,
        Format::Csv => output::csv(
            ["kind", "resource", "namespace", "claim", "volume", "gib", "key", "detail"],
            audit.findings.iter().map(Finding::row),
        )?,
    }
    let is_incomplete = audit.findings.iter().any(|finding| finding.kind == Kind::Unknown);
    Ok(if is_incomplete { Status::Incomplete } else { Status::found_if(!audit.findings.is_empty()) })
}

fn gib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 30)
}

fn unclaimed(fleet: &Fleet) -> Vec<&Holder> {
    let is_unclaimed = |volume: &&Holder| {
        volume.id.kind == HolderKind::PersistentVolume && (volume.released || volume.link == Link::None)
    };
    let volumes = fleet.index.holders().filter(is_unclaimed).filter(|volume| fleet.index.binding(volume).is_none());
    let mut volumes: Vec<_> =
        volumes.filter(|volume| fleet.selects_unclaimed(volume.link.namespace().map(AsRef::as_ref))).collect();
    volumes.sort_by_key(|volume| &volume.id);
    volumes
}

fn examine(fleet: &Fleet, Binding { holder, claim }: Binding, readings: &Readings, required: &[&str]) -> Vec<Finding> {
    let finding = |kind, key: Option<&str>, detail| Finding {
        claim: Some(claim.id.name.to_string()),
        key: key.map(str::to_owned),
        ..Finding::about(holder, kind, detail)
    };
    let Some((id, reading)) = fleet.planner.resource(holder).ok().and_then(|id| readings.get_key_value(id)) else {
        return fleet
            .planner
            .unsupported(&fleet.index, holder)
            .map(|problem| finding(Kind::Invalid, None, problem.message))
            .into_iter()
            .collect();
    };
    let members = fleet.planner.members(&fleet.index, id);
    let position = members.iter().position(|member| member.holder.id == holder.id);
    let invalid = |problems: &[pvc_tagger_core::problem::Problem]| -> Vec<Finding> {
        let mistakes = problems.iter().filter(|problem| problem.reason != Reason::RequiredTagMissing);
        mistakes.map(|problem| finding(Kind::Invalid, problem.key.as_deref(), problem.message.clone())).collect()
    };
    let tags: &Pairs = match reading {
        Ok(tags) => tags,
        Err(failure) => {
            let mut findings =
                position.map(|position| invalid(&members[position].desired.problems)).unwrap_or_default();
            findings.push(finding(
                if failure.error.fault == Fault::NotFound { Kind::Gone } else { Kind::Unknown },
                None,
                unread(id, failure).message,
            ));
            return findings;
        }
    };
    let by_policy =
        position.iter().flat_map(|&position| &members[position].desired.policies).flat_map(|policy| &policy.required);
    let required: BTreeSet<&str> = required.iter().copied().chain(by_policy.map(String::as_str)).collect();
    let missing = required.into_iter().filter(|key| id.service().lookup(tags, key).is_none_or(str::is_empty));
    let mut findings: Vec<_> = missing
        .map(|key| {
            finding(Kind::MissingTag, Some(key), format!("The required tag {} is absent or empty.", quoted(key)))
        })
        .collect();
    if let Some(position) = position {
        let plan = Plan::new(id, &members, &Observed::read(tags.clone()), fleet.planner.settings());
        findings.extend(invalid(&plan.problems[position]));
        for (key, value) in plan.set.iter() {
            let found = id.service().lookup(tags, key).map_or_else(|| "absent".to_owned(), quoted);
            findings.push(finding(
                Kind::Drift,
                Some(key),
                format!("Tag {} should be {}, and is {found}.", quoted(key), quoted(value)),
            ));
        }
        findings.extend(
            plan.remove
                .keys()
                .map(|key| finding(Kind::Surplus, Some(key), format!("Tag {} is no longer wanted.", quoted(key)))),
        );
    }
    findings
}

fn left_behind(fleet: &Fleet, volume: &Holder, readings: &Readings) -> Option<Finding> {
    let id = fleet.planner.resource(volume).ok()?;
    Some(match readings.get(id)? {
        Err(failure) if failure.error.fault == Fault::NotFound => {
            Finding::about(volume, Kind::Gone, unread(id, failure).message)
        }
        _ => Finding::about(volume, Kind::Released, format!("{} is retained and has no claim.", volume.id)),
    })
}

async fn orphans(
    session: &Session,
    connection: &Connection,
    fleet: &Fleet,
    cluster: &str,
) -> Result<Vec<Finding>, Error> {
    let Some(driver) = connection.drivers.get(&pvc_tagger_core::resource::Kind::EbsVolume) else {
        return Err(Error::Usage("--cluster-name finds EBS volumes, so it needs --cloud=aws".to_owned()));
    };
    let mut candidates: Vec<ResourceId> = match driver.of_cluster(cluster).await {
        Ok(ids) => ids.into_iter().filter(|id| !fleet.index.is_named(id)).collect(),
        Err(error) => {
            return Ok(vec![Finding::new(
                Kind::Unknown,
                String::new(),
                format!("Whether there are orphans is unknown: {error}."),
            )]);
        }
    };
    if !candidates.is_empty() {
        // A second look, at PVs of every driver and at those created since the first.
        let named = volumes::handle_words(&session.cluster)
            .await
            .map_err(|error| Error::Read("persistentvolumes".to_owned(), error))?;
        candidates.retain(|id| !named.contains(id.as_str()));
    }
    let detail = format!("It is tagged for the cluster {}, and no PersistentVolume names it.", quoted(cluster));
    Ok(candidates.iter().map(|id| Finding::new(Kind::Orphan, id.to_string(), detail.clone())).collect())
}

impl Finding {
    fn new(kind: Kind, resource: String, detail: String) -> Self {
        Self { kind, resource, namespace: None, claim: None, volume: None, gib: None, key: None, detail }
    }

    fn about(holder: &Holder, kind: Kind, detail: String) -> Self {
        let is_volume = holder.id.kind == HolderKind::PersistentVolume;
        Self {
            kind,
            resource: holder.target.iter().flatten().map(ToString::to_string).collect(),
            namespace: holder.link.namespace().map(ToString::to_string),
            claim: if let Link::Claim(claim) = &holder.link { Some(claim.name.to_string()) } else { None },
            volume: is_volume.then(|| holder.id.name.to_string()),
            gib: is_volume.then(|| gib(holder.bytes)),
            key: None,
            detail,
        }
    }

    fn row(&self) -> [String; 8] {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let (kind, gib) = (<&str>::from(self.kind).to_owned(), self.gib.map(|gib| gib.to_string()));
        [
            kind,
            self.resource.clone(),
            text(&self.namespace),
            text(&self.claim),
            text(&self.volume),
            text(&gib),
            text(&self.key),
            self.detail.clone(),
        ]
    }
}

impl Coverage {
    /// A volume is covered when it exists and has every required and every desired tag.
    fn add(&mut self, binding: Binding, findings: &[Finding]) {
        let size = gib(binding.holder.bytes);
        self.namespace = binding.claim.id.namespace.to_string();
        self.volumes += 1;
        self.gib += size;
        self.unknown_volumes += usize::from(findings.iter().any(|finding| finding.kind == Kind::Unknown));
        if findings.iter().all(|finding| matches!(finding.kind, Kind::Invalid | Kind::Surplus)) {
            self.covered_volumes += 1;
            self.covered_gib += size;
        }
    }
}

impl Audit {
    fn page(&self) -> Page {
        let mut page = Page::default();
        let row = |coverage: &Coverage| {
            // Rounded down, so that 100% means all.
            let share = |part: f64, whole: f64| match (100.0 * part / whole).floor() {
                share if coverage.unknown_volumes == 0 && share.is_finite() => format!("{part:.0} ({share}%)"),
                _ => format!("{part:.0}"),
            };
            let Coverage { namespace, volumes, covered_volumes, unknown_volumes, gib, covered_gib } = coverage;
            let covered = share(*covered_volumes as f64, *volumes as f64);
            [
                namespace.clone(),
                volumes.to_string(),
                covered,
                unknown_volumes.to_string(),
                format!("{gib:.0}"),
                share(*covered_gib, *gib),
            ]
        };
        if !self.coverage.is_empty() {
            page.table(
                ["NAMESPACE", "VOLUMES", "COVERED", "UNKNOWN", "GiB", "COVERED GiB"],
                self.coverage.iter().map(row),
            );
        }
        // Not a table: ids and sentences side by side do not fit a narrow terminal.
        for findings in
            self.findings.chunk_by(|a, b| (a.kind, &a.resource, &a.claim) == (b.kind, &b.resource, &b.claim))
        {
            let [kind, resource, namespace, claim, ..] = findings[0].row();
            let claim = if claim.is_empty() { claim } else { format!("{namespace}/{claim}") };
            page.blank();
            page.line(BOLD, format!("{kind}  {resource}  {claim}").trim_end());
            findings.iter().for_each(|finding| page.line(Style::new(), format!("  {}", finding.detail)));
        }
        page.blank();
        let volumes = self.coverage.iter().map(|coverage| coverage.volumes).sum();
        page.line(
            BOLD,
            format!("{}; {} with a claim.", count(self.findings.len(), "finding"), count(volumes, "volume")),
        );
        page
    }
}
