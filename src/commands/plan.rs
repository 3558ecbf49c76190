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

use super::cluster_view::ClusterView;
use super::holds::{Asked, HoldForecast};
use super::readings::{self, CloudTags};
use super::view::ResourceView;
use super::{Error, ExitStatus, Selection, Session, backups, proposal, remarks};
use crate::cloud::Connection;
use crate::output::plan::{
    ClaimProblem, Diff, Format, KeyRemarks, ResourceChange, Subject, UnboundClaim,
};
use crate::output::{Detail, ReportedProblem};

const UNDATED: &str = "some volumes are detached, and the cloud does not say since when; \
                       a controller marks them once it has seen them so for --unused-after";

pub struct Options {
    pub selection: Selection,
    pub proposal: proposal::Options,
    pub format: Format,
    pub detail: Detail,
}

pub async fn run(session: &Session, options: &Options) -> Result<ExitStatus, Error> {
    let overlays =
        proposal::overlays(session, &options.proposal, options.selection.named()).await?;
    let connection = session.sign_in().await?;
    // Both plans go by the same reads, so that what a controller does meanwhile is not put down to the change.
    let (mut due_anyway, mut readings) = (None, CloudTags::new());
    if let Some(base) = overlays.base {
        // A namespace of -n may come only with the change.
        match ClusterView::load_quietly(session, &options.selection, base).await {
            Err(Error::Usage(_)) => {}
            loaded => {
                let mut cluster_view = loaded?;
                cluster_view.read_lease(session).await;
                due_anyway =
                    Some(diff(session, &connection, &mut cluster_view, &mut readings).await);
            }
        }
    }
    let mut cluster_view =
        ClusterView::load_with(session, &options.selection, overlays.proposed).await?;
    cluster_view.read_lease(session).await;
    let mut diff = diff(session, &connection, &mut cluster_view, &mut readings).await;
    if let Some(due_anyway) = due_anyway {
        diff.leave_out(&due_anyway);
    }
    diff.print(options.format, options.detail)?;
    if diff.unknown > 0 {
        return Ok(ExitStatus::Incomplete);
    }
    Ok(ExitStatus::found_if(
        !diff.changes.is_empty()
            || !diff.unbound.is_empty()
            || diff.cancelled > 0
            || diff.has_mistakes(),
    ))
}

/// Adds to `readings` the selected resources whose tags can make a difference to the plan.
pub(super) async fn read(
    connection: &Connection,
    cluster_view: &ClusterView,
    readings: &mut CloudTags,
) {
    let mut ids = cluster_view.resources();
    ids.retain(|id| {
        !readings.contains_key(*id) && cluster_view.view_of(id, None).input.needs_observation()
    });
    readings.extend(cluster_view.read(connection, ids).await);
}

pub(super) async fn diff(
    session: &Session,
    connection: &Connection,
    cluster_view: &mut ClusterView,
    readings: &mut CloudTags,
) -> Diff {
    read(connection, cluster_view, readings).await;
    let holds = HoldForecast::find(
        session,
        connection,
        cluster_view,
        readings,
        Asked::Selection,
    )
    .await;
    let snapshots = other_snapshots::find(connection, cluster_view, readings).await;
    let cluster_view = &*cluster_view;
    let mut diff = Diff {
        manifest_problems: cluster_view.manifest_problems().to_vec(),
        notes: cluster_view.notes().to_vec(),
        is_partial: cluster_view.is_preview_partial(),
        ..Diff::default()
    };
    for binding in cluster_view.bindings() {
        if cluster_view.planner.resource_of(binding).is_err()
            && let Some(problem) = cluster_view
                .planner
                .unsupported(&cluster_view.index, binding.storage)
        {
            add_problems(
                &mut diff,
                &Subject::new(&binding.claim.id, None),
                &[problem],
            );
        }
    }
    for id in cluster_view
        .resources()
        .into_iter()
        .chain(snapshots.iter().flatten())
    {
        add_resource(
            &mut diff,
            cluster_view,
            &cluster_view.view(id, readings),
            &holds,
        );
    }
    if let Err((volume, error)) = &snapshots {
        let problem = ReportedProblem::new(
            error.kind.reason(),
            format!("Other tools' snapshots are unknown: {error}."),
        );
        diff.problems.push(ClaimProblem {
            subject: subject(cluster_view, &cluster_view.view(volume, readings)),
            problem,
        });
        diff.unknown += 1;
    }
    for claim in cluster_view.unbound_claims() {
        let preview = cluster_view.preview(claim);
        let subject = Subject::new(&claim.id, None);
        add_problems(&mut diff, &subject, &preview.problems);
        if !preview.tags.is_empty() {
            diff.unbound.push(UnboundClaim {
                subject,
                tags: preview.tags,
            });
        }
    }
    let changes = diff
        .to_apply
        .iter()
        .map(|(id, (subject, changes))| (id, subject, changes.as_slice()));
    let (effects, note) = backups::effects(session, connection, readings, changes).await;
    diff.backups = effects;
    diff.notes.extend(note);
    diff.notes
        .extend(renames::notes(connection, cluster_view).await);
    let is_from_deployment = session.account.is_some();
    if diff.for_want_of_flags > 0 && !is_from_deployment {
        diff.notes.push(forgotten::note(diff.for_want_of_flags));
    }
    diff
}

/// What concerns a whole resource is listed under the first of its selected claims, or else its last claim or its PV.
fn subject(cluster_view: &ClusterView, view: &ResourceView) -> Subject {
    let selected = view
        .input
        .members
        .iter()
        .map(|member| member.desired.claim)
        .find(|claim| cluster_view.selects(claim));
    match selected.map(|claim| &claim.id).or(view.input.subject) {
        Some(claim) => Subject::new(claim, Some(view.id)),
        None => {
            let name = cluster_view
                .index
                .storage_objects_of(view.id)
                .map(|storage| storage.id.name.clone())
                .max()
                .unwrap_or_default();
            Subject {
                namespace: "".into(),
                claim: name,
                resource: Some(view.id.to_string()),
            }
        }
    }
}

fn add_resource(
    diff: &mut Diff,
    cluster_view: &ClusterView,
    view: &ResourceView,
    holds: &HoldForecast,
) {
    let (id, members, has_claim) = (
        view.id,
        &view.input.members,
        view.input.goal == Goal::Claims,
    );
    let mut selected = Vec::new();
    for (position, member) in members.iter().enumerate() {
        if has_claim && cluster_view.selects(member.desired.claim) {
            selected.push((position, Subject::new(&member.desired.claim.id, Some(id))));
        }
    }
    if view.input.is_empty() || (has_claim && selected.is_empty()) {
        return;
    }
    let first = subject(cluster_view, view);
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
            diff.problems.push(ClaimProblem {
                subject: first,
                problem: readings::problem(id, failure),
            });
            for (position, subject) in &selected {
                add_problems(diff, subject, &members[*position].desired.problems);
            }
            return;
        }
    };
    let tags = view.tags();
    let is_undated = view.input.idle.is_some()
        && view.usage.state == UseState::Unused
        && view.idle_since().is_none();
    if is_undated && !diff.notes.iter().any(|note| note == UNDATED) {
        diff.notes.push(UNDATED.to_owned());
    }
    let forgotten = plan
        .changes
        .iter()
        .filter(|change| forgotten::explains(cluster_view, id.service(), members, change));
    diff.for_want_of_flags += forgotten.count();
    for (position, subject) in &selected {
        add_problems(diff, subject, &plan.problems[*position]);
    }
    for key in &plan.leftover {
        diff.leftovers.push((first.clone(), key.clone()));
    }
    for key in recorded_or_changing(id, &plan) {
        let marks = remarks::of(key, id.service(), &plan, &tags, holds);
        if !marks.is_empty() {
            diff.marks.push(KeyRemarks {
                subject: first.clone(),
                key: key.to_owned(),
                marks,
            });
        }
    }
    if !plan.changes.is_empty() {
        diff.changes.push(change(first.clone(), &plan.changes));
    }
    if !plan.changes.is_empty() || (cluster_view.adopts && !plan.adopted.is_empty()) {
        diff.to_apply.insert(id.clone(), (first, plan.changes));
    }
}

/// Each key once, and one that changes in the spelling of its change.
fn recorded_or_changing<'a>(id: &ResourceId, plan: &'a Plan) -> Vec<&'a str> {
    let mut by_identity = BTreeMap::new();
    let recorded = plan
        .records
        .iter()
        .flatten()
        .flat_map(|record| record.keys.keys());
    for key in recorded.chain(plan.changes.iter().map(|change| &change.key)) {
        by_identity.insert(id.service().identity(key), key.as_str());
    }
    by_identity.into_values().collect()
}

fn add_problems(diff: &mut Diff, subject: &Subject, problems: &[Problem]) {
    for problem in problems {
        diff.problems.push(ClaimProblem {
            subject: subject.clone(),
            problem: problem.into(),
        });
    }
}

fn change(subject: Subject, changes: &[plan::Change]) -> ResourceChange {
    let remove = plan::to_remove(changes).keys().map(str::to_owned).collect();
    ResourceChange {
        subject,
        set: plan::to_set(changes),
        remove,
        previous: plan::previous(changes),
    }
}
