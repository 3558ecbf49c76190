//! `plan`: what a controller with these settings would change.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anstyle::Style;
use pvc_tagger_core::Pairs;
use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::Member;
use pvc_tagger_core::problem::{ObjectRef, Reason};
use pvc_tagger_core::resource::ResourceId;
use serde::Serialize;

use super::Status;
use super::arguments::Typed;
use super::error::Error;
use super::fleet::{self, Fleet, Readings, Selection, Session, Source};
use super::output::{self, BOLD, DIM, Format, GREEN, Issue, Page, RED, YELLOW, count};
use crate::cloud::{Connection, Failure, Fault};

#[derive(clap::Args)]
pub struct Arguments {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub source: Source,
}

pub async fn run(arguments: &Arguments, typed: &Typed) -> Result<Status, Error> {
    let session = Session::open(&arguments.source, typed).await?;
    let connection = session.connect().await?;
    let fleet = Fleet::load(&session, &arguments.selection).await?;
    let (diff, _) = Diff::read(&session, &connection, &fleet).await;
    match arguments.output {
        Format::Json => output::json(&diff)?,
        Format::Table => diff.page("removal is off").print()?,
    }
    Ok(diff.status())
}

/// A claim and the resource that a line is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub namespace: Arc<str>,
    pub claim: Arc<str>,
    pub resource: Option<String>,
}

impl Subject {
    pub fn new(claim: &ObjectRef, resource: Option<&ResourceId>) -> Self {
        Self {
            namespace: claim.namespace.clone(),
            claim: claim.name.clone(),
            resource: resource.map(ToString::to_string),
        }
    }
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    subject: Subject,
    set: Pairs,
    remove: Vec<String>,
    /// The present values of the keys that are changed or removed.
    previous: Pairs,
    #[serde(skip)]
    pub id: ResourceId,
}

#[derive(Serialize)]
pub struct Located {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub issue: Issue,
}

#[derive(Default, Serialize)]
pub struct Diff {
    pub changes: Vec<Change>,
    pub problems: Vec<Located>,
    #[serde(skip)]
    leftovers: Vec<(Subject, String)>,
    #[serde(skip)]
    resources: usize,
    /// Resources whose tags could not be read, and those that do not exist.
    #[serde(skip)]
    pub unknown: usize,
    #[serde(skip)]
    pub gone: usize,
}

/// Why a resource's tags are not known.
pub fn unread(id: &ResourceId, failure: &Failure) -> Issue {
    match failure.error.fault {
        Fault::NotFound => Issue::new(
            Reason::ResourceNotFound,
            format!("The {} {id} does not exist in this account and region.", id.kind().noun()),
        ),
        fault => {
            let reason = if matches!(fault, Fault::Denied | Fault::Credentials) {
                Reason::CloudAccessDenied
            } else {
                Reason::CloudError
            };
            Issue::new(reason, format!("The tags of {id} are unknown: {}.", failure.error))
        }
    }
}

impl Diff {
    pub async fn read(session: &Session, connection: &Connection, fleet: &Fleet) -> (Self, Readings) {
        let (mut diff, mut seen, mut resources) = (Self::default(), HashSet::new(), Vec::new());
        for binding in fleet.bindings() {
            match fleet.planner.resource_of(binding) {
                Ok(id) => resources.extend(seen.insert(id).then_some(id)),
                Err(_) => {
                    diff.problems.extend(fleet.planner.unsupported(&fleet.index, binding.holder).map(|problem| {
                        Located { subject: Subject::new(&binding.claim.id, None), issue: Issue::from(&problem) }
                    }))
                }
            }
        }
        let matters = |id: &&&ResourceId| fleet.planner.members(&fleet.index, id).iter().any(Member::needs_observation);
        let readings = fleet::read(session, connection, resources.iter().filter(matters).map(|&id| id.clone())).await;
        resources.into_iter().for_each(|id| diff.add(fleet, id, readings.get(id)));
        (diff, readings)
    }

    fn add(&mut self, fleet: &Fleet, id: &ResourceId, reading: Option<&Result<Pairs, Failure>>) {
        let members = fleet.planner.members(&fleet.index, id);
        let selected = || members.iter().enumerate().filter(|(_, member)| fleet.selects(member.desired.claim));
        let Some((_, first)) = selected().next() else { return };
        let subject = |member: &Member| Subject::new(&member.desired.claim.id, Some(id));
        let locate = |member: &Member, issue| Located { subject: subject(member), issue };
        self.resources += 1;
        let tags = match reading {
            Some(Err(failure)) => {
                *(if failure.error.fault == Fault::NotFound { &mut self.gone } else { &mut self.unknown }) += 1;
                self.problems.push(locate(first, unread(id, failure)));
                let of_member = |(_, member): (usize, &Member)| {
                    member.desired.problems.iter().map(|problem| locate(member, problem.into())).collect::<Vec<_>>()
                };
                return self.problems.extend(selected().flat_map(of_member));
            }
            Some(Ok(tags)) => tags.clone(),
            None => Pairs::default(),
        };
        let observed = Observed::read(tags);
        let plan = Plan::new(id, &members, &observed, fleet.planner.settings());
        for (position, member) in selected() {
            self.problems.extend(plan.problems[position].iter().map(|problem| locate(member, problem.into())));
        }
        self.leftovers.extend(plan.leftover.iter().map(|key| (subject(first), key.clone())));
        if plan.changes_tags() {
            let changed = plan.set.keys().filter_map(|key| Some((key, id.service().lookup(observed.tags(), key)?)));
            let (previous, remove) =
                (changed.chain(plan.remove.iter()).collect(), plan.remove.keys().map(str::to_owned).collect());
            self.changes.push(Change { subject: subject(first), set: plan.set, remove, previous, id: id.clone() });
        }
    }

    pub fn status(&self) -> Status {
        if self.unknown > 0 {
            Status::Incomplete
        } else {
            Status::found_if(!self.changes.is_empty() || !self.problems.is_empty())
        }
    }

    /// `kept_because` says why tags that are no longer wanted stay.
    pub fn page(&self, kept_because: &str) -> Page {
        let mut lines: BTreeMap<&Subject, Vec<(Style, String)>> = BTreeMap::new();
        let (mut added, mut changed, mut removed) = (0, 0, 0);
        let shown = |value: &str| {
            if value.is_empty() || value.trim() != value { format!("\"{value}\"") } else { value.to_owned() }
        };
        for Change { subject, set, remove, previous, .. } in &self.changes {
            let lines = lines.entry(subject).or_default();
            for (key, value) in set.iter() {
                *(if previous.contains_key(key) { &mut changed } else { &mut added }) += 1;
                lines.push(match previous.get(key) {
                    Some(old) => (YELLOW, format!("~ {key} = {} (was {})", shown(value), shown(old))),
                    None => (GREEN, format!("+ {key} = {}", shown(value))),
                });
            }
            removed += remove.len();
            lines.extend(
                remove
                    .iter()
                    .map(|key| (RED, format!("- {key} (was {})", shown(previous.get(key).unwrap_or_default())))),
            );
        }
        for (subject, key) in &self.leftovers {
            lines
                .entry(subject)
                .or_default()
                .push((DIM, format!("= {key} is no longer wanted, and stays: {kept_because}")));
        }
        for Located { subject, issue } in &self.problems {
            lines.entry(subject).or_default().push((RED, format!("! {}", issue.message)));
        }

        let mut page = Page::default();
        for (Subject { namespace, claim, resource }, lines) in lines {
            page.blank();
            page.line(BOLD, format!("{namespace}/{claim}  {}", resource.as_deref().unwrap_or_default()).trim_end());
            lines.iter().for_each(|(style, line)| page.line(*style, format!("  {line}")));
        }
        let resources = count(self.resources, "resource");
        let mut summary = match self.changes.len() {
            0 if self.unknown > 0 => format!("No known changes to {resources}"),
            0 => format!("No changes to {resources}"),
            changing => format!(
                "Plan: {added} to add, {changed} to change and {removed} to remove, on {changing} of {resources}"
            ),
        };
        if !self.problems.is_empty() {
            summary += &format!("; {}", count(self.problems.len(), "problem"));
        }
        if self.unknown > 0 {
            summary += &format!("; the tags of {} are unknown", count(self.unknown, "resource"));
        }
        page.blank();
        page.line(BOLD, summary + ".");
        page
    }
}
