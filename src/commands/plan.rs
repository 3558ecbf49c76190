//! `plan`: what a controller with these settings would change, in the cluster as it is or as it is proposed.

mod forgotten;
mod other_snapshots;
mod renames;

use std::collections::BTreeMap;

use pvc_tagger_core::idle::UseState;
use pvc_tagger_core::model::{Problem, ResourceId};
use pvc_tagger_core::plan;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::Goal;

use super::fleet::Fleet;
use super::holds::{Asked, Holds};
use super::readings::{self, Readings};
use super::view::ResourceView;
use super::{Error, Selection, Session, Status, backups, marks, proposal};
use crate::cloud::Connection;
use crate::output::plan::{Change, ClaimProblem, Diff, Format, MarkedKey, Subject, UnboundClaim};
use crate::output::{Detail, ReportedProblem};

const UNDATED: &str = "some volumes are detached, and the cloud does not say since when; \
                       a controller marks them once it has seen them so for --unused-after";

pub struct Options {
    pub selection: Selection,
    pub proposal: proposal::Options,
    pub format: Format,
    pub detail: Detail,
}

pub async fn run(session: &Session, options: &Options) -> Result<Status, Error> {
    let overlays = proposal::overlays(session, &options.proposal, options.selection.named()).await?;
    let connection = session.sign_in().await?;
    // The base comes first, so that what a controller does meanwhile is not put down to the change.
    let mut due_anyway = None;
    if let Some(base) = overlays.base {
        // A namespace of -n may come only with the change.
        match Fleet::load_quietly(session, &options.selection, base).await {
            Err(Error::Usage(_)) => {}
            loaded => {
                let mut fleet = loaded?;
                fleet.read_lease(session).await;
                due_anyway = Some(diff(session, &connection, &mut fleet).await);
            }
        }
    }
    let mut fleet = Fleet::load_with(session, &options.selection, overlays.proposed).await?;
    fleet.read_lease(session).await;
    let mut diff = diff(session, &connection, &mut fleet).await;
    if let Some(due_anyway) = due_anyway {
        diff.leave_out(&due_anyway);
    }
    diff.print(options.format, options.detail)?;
    if diff.unknown > 0 {
        return Ok(Status::Incomplete);
    }
    Ok(Status::found_if(!diff.changes.is_empty() || !diff.unbound.is_empty() || diff.has_mistakes()))
}

/// Reads those of the selected resources whose tags can make a difference to the plan.
pub(super) async fn read(connection: &Connection, fleet: &Fleet) -> Readings {
    let mut ids = fleet.resources();
    ids.retain(|id| fleet.view_of(id, None).input.needs_observation());
    fleet.read(connection, ids).await
}

pub(super) async fn diff(session: &Session, connection: &Connection, fleet: &mut Fleet) -> Diff {
    let mut readings = read(connection, fleet).await;
    let holds = Holds::find(session, connection, fleet, &readings, Asked::Selection).await;
    let snapshots = other_snapshots::find(connection, fleet, &mut readings).await;
    let fleet = &*fleet;
    let mut diff = Diff {
        manifest_problems: fleet.manifest_problems().to_vec(),
        notes: fleet.notes().to_vec(),
        ..Diff::default()
    };
    for binding in fleet.bindings() {
        if fleet.planner.resource_of(binding).is_err()
            && let Some(problem) = fleet.planner.unsupported(&fleet.index, binding.holder)
        {
            add_problems(&mut diff, &Subject::new(&binding.claim.id, None), &[problem]);
        }
    }
    for id in fleet.resources().into_iter().chain(snapshots.iter().flatten()) {
        add_resource(&mut diff, fleet, &fleet.view(id, &readings), &holds);
    }
    if let Err((volume, error)) = &snapshots {
        let problem =
            ReportedProblem::new(error.fault.reason(), format!("Other tools' snapshots are unknown: {error}."));
        diff.problems.push(ClaimProblem { subject: subject(fleet, &fleet.view(volume, &readings)), problem });
        diff.unknown += 1;
    }
    for claim in fleet.unbound_claims() {
        let preview = fleet.preview(claim);
        let subject = Subject::new(&claim.id, None);
        add_problems(&mut diff, &subject, &preview.problems);
        if !preview.tags.is_empty() {
            diff.unbound.push(UnboundClaim { subject, tags: preview.tags });
        }
    }
    let changes = diff.to_apply.iter().map(|(id, (subject, changes))| (id, subject, changes.as_slice()));
    let (effects, note) = backups::effects(session, connection, &readings, changes).await;
    diff.backups = effects;
    diff.notes.extend(note);
    diff.notes.extend(renames::notes(connection, fleet).await);
    let is_from_deployment = session.account.is_some();
    if diff.for_want_of_flags > 0 && !is_from_deployment {
        diff.notes.push(forgotten::note(diff.for_want_of_flags));
    }
    diff
}

/// What concerns a whole resource is listed under the first of its selected claims, or else its last claim or its PV.
fn subject(fleet: &Fleet, view: &ResourceView) -> Subject {
    let selected = view.input.members.iter().map(|member| member.desired.claim).find(|claim| fleet.selects(claim));
    match selected.map(|claim| &claim.id).or(view.input.subject) {
        Some(claim) => Subject::new(claim, Some(view.id)),
        None => {
            let name = fleet.index.holders_of(view.id).map(|holder| holder.id.name.clone()).max().unwrap_or_default();
            Subject { namespace: "".into(), claim: name, resource: Some(view.id.to_string()) }
        }
    }
}

fn add_resource(diff: &mut Diff, fleet: &Fleet, view: &ResourceView, holds: &Holds) {
    let (id, members, has_claim) = (view.id, &view.input.members, view.input.goal == Goal::Claims);
    let mut selected = Vec::new();
    for (position, member) in members.iter().enumerate() {
        if has_claim && fleet.selects(member.desired.claim) {
            selected.push((position, Subject::new(&member.desired.claim.id, Some(id))));
        }
    }
    if view.input.is_empty() || (has_claim && selected.is_empty()) {
        return;
    }
    let first = subject(fleet, view);
    diff.resources += 1;

    let plan = match view.plan() {
        Ok(plan) => plan,
        // A volume without a claim may well have been deleted.
        Err(failure) if readings::is_gone(failure) && !has_claim => return,
        Err(failure) => {
            if readings::is_gone(failure) {
                diff.gone += 1;
            } else {
                diff.unknown += 1;
            }
            diff.problems.push(ClaimProblem { subject: first, problem: readings::problem(id, failure) });
            for (position, subject) in &selected {
                add_problems(diff, subject, &members[*position].desired.problems);
            }
            return;
        }
    };
    let tags = view.tags();
    let is_undated = view.input.idle.is_some() && view.usage.state == UseState::Unused && view.idle_since().is_none();
    if is_undated && !diff.notes.iter().any(|note| note == UNDATED) {
        diff.notes.push(UNDATED.to_owned());
    }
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
        diff.changes.push(change(first.clone(), &plan.changes));
    }
    if !plan.changes.is_empty() || (fleet.adopts && !plan.adopted.is_empty()) {
        diff.to_apply.insert(id.clone(), (first, plan.changes));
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

fn change(subject: Subject, changes: &[plan::Change]) -> Change {
    let remove = plan::to_remove(changes).keys().map(str::to_owned).collect();
    Change { subject, set: plan::to_set(changes), remove, previous: plan::previous(changes) }
}
