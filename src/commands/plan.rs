//! `plan`: what a controller with these settings would change, in the cluster as it is or as it is proposed.

mod forgotten;

use std::collections::{BTreeMap, HashSet};

use pvc_tagger_core::model::{Pairs, Problem, ResourceId};
use pvc_tagger_core::plan;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::Member;

use super::fleet::Fleet;
use super::holds::{Asked, Holds};
use super::readings::{self, Reading, Readings};
use super::{Error, Selection, Session, Status, lifecycle, marks, proposal};
use crate::cloud::Connection;
use crate::output::Detail;
use crate::output::plan::{Change, ClaimProblem, Diff, Format, MarkedKey, Subject, UnboundClaim};

pub struct Options {
    pub selection: Selection,
    pub proposal: proposal::Options,
    pub format: Format,
    pub detail: Detail,
}

pub async fn run(session: &Session, options: &Options) -> Result<Status, Error> {
    let overlay = proposal::overlay(session, &options.proposal, options.selection.named()).await?;
    let connection = session.sign_in().await?;
    let mut fleet = Fleet::load_with(session, &options.selection, overlay).await?;
    fleet.read_lease(session).await;
    let readings = read(&connection, &fleet).await;
    let holds = Holds::find(session, &connection, &fleet, &readings, Asked::Selection).await;

    let mut diff = diff(session, &fleet, &readings, &holds);
    lifecycle::Survey::take(&connection, &fleet, &diff.changes).await.add_to(&mut diff);
    diff.print(options.format, options.detail)?;
    if diff.unknown > 0 {
        return Ok(Status::Incomplete);
    }
    Ok(Status::found_if(!diff.changes.is_empty() || !diff.unbound.is_empty() || diff.has_mistakes()))
}

/// Reads those of the selected resources whose tags can make a difference to the plan.
pub(super) async fn read(connection: &Connection, fleet: &Fleet) -> Readings {
    let mut ids = resources(fleet);
    ids.retain(|id| fleet.planner.members(&fleet.index, id).iter().any(Member::needs_observation));
    readings::read(connection, ids.into_iter().cloned(), |id, tags| fleet.looks_right(id, tags)).await
}

pub(super) fn diff(session: &Session, fleet: &Fleet, readings: &Readings, holds: &Holds) -> Diff {
    let mut diff =
        Diff { manifest_problems: fleet.overlay.problems.clone(), notes: fleet.notes().to_vec(), ..Diff::default() };
    for binding in fleet.bindings() {
        if fleet.planner.resource_of(binding).is_err()
            && let Some(problem) = fleet.planner.unsupported(&fleet.index, binding.holder)
        {
            add_problems(&mut diff, &Subject::new(&binding.claim.id, None), &[problem]);
        }
    }
    for id in resources(fleet) {
        add_resource(&mut diff, fleet, id, readings.get(id), holds);
    }
    for claim in fleet.unbound_claims() {
        let preview = fleet.preview(claim);
        let subject = Subject::new(&claim.id, None);
        add_problems(&mut diff, &subject, &preview.problems);
        if !preview.tags.is_empty() {
            diff.unbound.push(UnboundClaim { subject, tags: preview.tags });
        }
    }
    let is_from_deployment = session.account.is_some();
    if diff.for_want_of_flags > 0 && !is_from_deployment {
        diff.notes.push(forgotten::note(diff.for_want_of_flags));
    }
    diff
}

/// The resources of the selected claims, a shared one only once.
fn resources(fleet: &Fleet) -> Vec<&ResourceId> {
    let mut seen = HashSet::new();
    let mut ids = Vec::new();
    for binding in fleet.bindings() {
        if let Ok(id) = fleet.planner.resource_of(binding)
            && seen.insert(id)
        {
            ids.push(id);
        }
    }
    ids
}

/// `reading` is `None` for a resource whose tags do not matter.
fn add_resource(diff: &mut Diff, fleet: &Fleet, id: &ResourceId, reading: Option<&Reading>, holds: &Holds) {
    let stakes = fleet.stakes(id);
    let members = &stakes.members;
    let mut selected = Vec::new();
    for (position, member) in members.iter().enumerate() {
        if fleet.selects(member.desired.claim) {
            selected.push((position, Subject::new(&member.desired.claim.id, Some(id))));
        }
    }
    // What concerns the whole resource is listed under the first of its claims.
    let Some((_, first)) = selected.first() else { return };
    diff.resources += 1;

    let tags = match reading {
        None => Pairs::default(),
        Some(Ok(tags)) => tags.clone(),
        Some(Err(failure)) => {
            if readings::is_gone(failure) {
                diff.gone += 1;
            } else {
                diff.unknown += 1;
            }
            diff.problems.push(ClaimProblem { subject: first.clone(), problem: readings::problem(id, failure) });
            for (position, subject) in &selected {
                add_problems(diff, subject, &members[*position].desired.problems);
            }
            return;
        }
    };

    let plan = fleet.plan(id, &stakes, &tags);
    let forgotten = plan.changes.iter().filter(|change| forgotten::explains(fleet, id.service(), members, change));
    diff.for_want_of_flags += forgotten.count();
    for (position, subject) in &selected {
        add_problems(diff, subject, &plan.problems[*position]);
    }
    for key in &plan.leftover {
        diff.leftovers.push((first.clone(), key.clone()));
    }
    for key in recorded_or_changing(id, &plan) {
        let marks = marks::of(key, id.service(), &plan, &tags, holds);
        if !marks.is_empty() {
            diff.marks.push(MarkedKey { subject: first.clone(), key: key.to_owned(), marks });
        }
    }
    if !plan.changes.is_empty() {
        diff.changes.push(change(first.clone(), id, &plan.changes));
    }
    if !plan.changes.is_empty() || (fleet.adopts && !plan.adopted.is_empty()) {
        diff.to_apply.insert(id.clone(), plan.changes);
    }
}

/// Each key once, and one that changes in the spelling of its change.
fn recorded_or_changing<'a>(id: &ResourceId, plan: &'a Plan) -> Vec<&'a str> {
    let mut by_identity = BTreeMap::new();
    let recorded = plan.records.iter().flatten().flat_map(|record| record.keys.keys());
    for key in recorded.chain(plan.changes.iter().map(|change| &change.key)) {
        by_identity.insert(id.service().identity(key), key.as_str());
    }
    by_identity.into_values().collect()
}

fn add_problems(diff: &mut Diff, subject: &Subject, problems: &[Problem]) {
    for problem in problems {
        diff.problems.push(ClaimProblem { subject: subject.clone(), problem: problem.into() });
    }
}

fn change(subject: Subject, id: &ResourceId, changes: &[plan::Change]) -> Change {
    let remove = plan::to_remove(changes).keys().map(str::to_owned).collect();
    Change { subject, set: plan::to_set(changes), remove, previous: plan::previous(changes), id: id.clone() }
}
