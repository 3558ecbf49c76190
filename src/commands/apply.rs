//! `apply`: shows the plan, asks, and carries it out.

use std::collections::HashSet;

use pvc_tagger_core::model::ResourceId;
use pvc_tagger_core::planner::Task;
use pvc_tagger_engine::Approval;

use super::cluster_view::ClusterView;
use super::prompt::{Consent, Prompt};
use super::writer::Writer;
use super::{Error, ExitStatus, Selection, Session, lease, plan};
use crate::cloud::Connection;
use crate::output;
use crate::output::apply::Applied;
use crate::output::plan::{ClaimProblem, Diff, KeptBecause};
use crate::output::{Detail, Format, ReportedProblem};

pub struct Options {
    pub selection: Selection,
    pub format: Format,
    pub detail: Detail,
    /// Whether to go ahead without asking.
    pub confirmed: bool,
    /// Whether to remove owned tags that the settings do not produce.
    pub prune: bool,
    /// Whether to take over the tags that have the wanted value already.
    pub adopt: bool,
}

pub async fn run(mut session: Session, options: &Options) -> Result<ExitStatus, Error> {
    let settings = &mut session.config.settings;
    let kept_because = if settings.never_remove {
        KeptBecause::RemovalIsOff
    } else {
        KeptBecause::NotPruning
    };
    if !options.prune {
        settings.never_remove = true;
    }
    let connection = session.sign_in().await?;
    let mut cluster_view = ClusterView::load(&session, &options.selection).await?;
    cluster_view.adopts = options.adopt;
    cluster_view.read_lease(&session).await;
    let diff = Diff {
        kept_because,
        ..plan::diff(
            &session,
            &connection,
            &mut cluster_view,
            &mut Default::default(),
        )
        .await
    };
    output::apply::print_plan(&diff, options.format, options.detail)?;
    let mut applied = None;
    if has_work(&diff) {
        warn_of_controller(&session).await;
        if diff.held() > 0 {
            output::note("a hold stops only the controller; applying makes the held changes too");
        }
        let prompt = Prompt {
            question: "Apply these changes?",
            confirmed: options.confirmed,
            format: options.format,
        };
        match prompt.consent(&session, || diff.eprint(options.detail))? {
            Consent::Withheld => output::note("nothing was changed"),
            consent => {
                // The question may have been open for long, and idle tags go by conditions that change by the minute.
                if consent == Consent::Typed
                    || cluster_view.planner.settings().lifecycle.has_idle_tags()
                {
                    cluster_view.index =
                        ClusterView::load(&session, &options.selection).await?.index;
                }
                applied = Some(carry_out(&session, &connection, cluster_view, &diff).await);
            }
        }
    }
    output::apply::print_result(&diff, applied.as_ref(), options.format)?;
    Ok(status(&diff, applied.as_ref()))
}

/// Other tools' snapshots come last. They keep what they get, so they get nothing that their volume did not.
async fn carry_out(
    session: &Session,
    connection: &Connection,
    mut cluster_view: ClusterView,
    diff: &Diff,
) -> Applied {
    let (mut snapshots, adopts) = (std::mem::take(&mut cluster_view.tasks), cluster_view.adopts);
    let mut writer = Writer::new(session, connection, cluster_view);
    let changes_of = |is_included: &dyn Fn(&ResourceId) -> bool| {
        let included = diff.to_apply.iter().filter(|(id, _)| is_included(id));
        included
            .map(|(id, (_, changes))| (id.clone(), changes.clone()))
            .collect()
    };
    let changes = changes_of(&|id| !snapshots.contains_key(id));
    let mut results = writer
        .carry_out(
            "Applying",
            Approval {
                changes,
                adopts,
                ..Approval::default()
            },
        )
        .await;

    let unfinished: HashSet<_> = results
        .iter()
        .filter(|(_, result)| !result.has_made_all)
        .map(|(id, _)| id)
        .collect();
    snapshots.retain(|_, task| matches!(task, Task::OtherSnapshot(snapshot) if !unfinished.contains(&snapshot.volume)));
    let changes = changes_of(&|id| snapshots.contains_key(id));
    results.extend(
        writer
            .carry_out(
                "Tagging snapshots",
                Approval {
                    changes,
                    tasks: snapshots,
                    adopts,
                },
            )
            .await,
    );

    if let Some(cause) = &writer.record_refusal {
        output::warning(&format!(
            "ownership was not recorded, so --prune will not find these tags: {cause}"
        ));
    }
    let mut applied = Applied {
        adopted: writer.adopted,
        ..Applied::default()
    };
    for (id, (subject, changes)) in &diff.to_apply {
        let result = results.remove(id).unwrap_or_default();
        for step_error in &result.step_errors {
            let (reason, message) = step_error.explain(id);
            applied.failures.push(ClaimProblem {
                subject: subject.clone(),
                problem: ReportedProblem::new(reason, message),
            });
        }
        if changes.is_empty() || !result.step_errors.is_empty() {
            continue;
        } else if result.has_made_all {
            applied.applied += 1;
        } else {
            applied.unconfirmed.push(subject.clone());
        }
    }
    applied.failures.sort_by(|a, b| a.subject.cmp(&b.subject));
    applied.unconfirmed.sort();
    applied
}

fn has_work(diff: &Diff) -> bool {
    !diff.changes.is_empty() || !diff.to_apply.is_empty()
}

fn status(diff: &Diff, applied: Option<&Applied>) -> ExitStatus {
    let has_failures = applied.is_some_and(|applied| !applied.failures.is_empty());
    if has_failures || diff.unknown > 0 || diff.gone > 0 {
        return ExitStatus::Incomplete;
    }
    ExitStatus::found_if(applied.is_none() && has_work(diff))
}

async fn warn_of_controller(session: &Session) {
    match lease::candidates(session).await {
        Ok(views) => {
            for view in views {
                let Some(holder) = &view.leader else { continue };
                output::warning(&format!(
                    "{holder} holds the Lease {view}; \
                     that controller removes owned tags that its own settings do not produce"
                ));
            }
        }
        Err(error) => output::warning(&format!(
            "cannot tell whether a controller holds the Lease: {error}"
        )),
    }
}
