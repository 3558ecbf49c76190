//! `untag`: leaves each volume as it was found, and deletes its records. It goes by the records, not by any source.

mod survey;

use std::collections::HashSet;

use futures::{StreamExt, stream};
use pvc_tagger_core::index::{WatchId, WatchedKind};
use pvc_tagger_core::model::{ObjectRef, Reason, ResourceId};
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::reconcile::RecordMode;
use pvc_tagger_engine::Approval;

use self::survey::UntagPlanner;
use super::cluster_view::ClusterView;
use super::prompt::{Consent, Prompt};
use super::writer::Writer;
use super::{Error, ExitStatus, Selection, Session, lease};
use crate::cloud::Connection;
use crate::cluster::applied::AppliedAnnotation;
use crate::cluster::watch::{SNAPSHOTS, api_resource};
use crate::output;
use crate::output::untag::{UntagPlan, UntagProblem, UntagResult, UntagSubject};
use crate::output::{Detail, Format, ReportedProblem};

pub struct Options {
    pub selection: Selection,
    pub format: Format,
    pub detail: Detail,
    /// Whether to go ahead without asking.
    pub confirmed: bool,
}

pub async fn run(mut session: Session, options: &Options) -> Result<ExitStatus, Error> {
    match check_nobody_writes(&session).await {
        Err(error) if session.config.dry_run => output::warning(&error.to_string()),
        result => result?,
    }
    session.config.cloud.reads_disk_state = true;
    // Otherwise the annotation would be dropped as the claims are read.
    session.config.settings.annotates_claims = true;
    let connection = session.sign_in().await?;
    let mut cluster_view = load(&mut session, &options.selection).await?;
    let UntagPlanner {
        mut undoing,
        changes,
    } = UntagPlanner::take(&session, &connection, &mut cluster_view).await?;
    let applied = AppliedAnnotation::new(
        &session.cluster,
        &session.config.settings.annotations.applied,
    );
    let annotated = cluster_view.index.claims().filter(|claim| {
        cluster_view.selects(claim) && claim.annotations.contains_key(&applied.key)
    });
    let annotated: Vec<ObjectRef> = annotated.map(|claim| claim.id.clone()).collect();
    undoing.annotations = annotated.len();
    undoing.print_plan(options.format, options.detail)?;

    let mut undone = None;
    if !changes.is_empty() || !annotated.is_empty() {
        let prompt = Prompt {
            question: "Untag these resources?",
            confirmed: options.confirmed,
            format: options.format,
        };
        let consent = prompt.consent(&session, || undoing.eprint(options.detail))?;
        if consent == Consent::Typed {
            check_nobody_writes(&session).await?;
        }
        if consent == Consent::Withheld {
            output::note("nothing was changed");
        } else {
            let at_once = session.config.engine.api_concurrency;
            let mut result = carry_out(session, &connection, cluster_view, &undoing, changes).await;
            remove_annotations(&applied, &annotated, at_once, &mut result).await;
            undone = Some(result);
        }
    }
    undoing.print_result(undone.as_ref(), options.format)?;

    if !undoing.problems.is_empty()
        || undone
            .as_ref()
            .is_some_and(|undone| !undone.failures.is_empty())
    {
        return Ok(ExitStatus::Incomplete);
    }
    Ok(ExitStatus::found_if(
        undone.is_none() && (!undoing.changes.is_empty() || undoing.annotations > 0),
    ))
}

/// A record goes only once its resource's tags are done, so a failed run can be repeated.
async fn carry_out(
    mut session: Session,
    connection: &Connection,
    mut cluster_view: ClusterView,
    undoing: &UntagPlan,
    changes: Vec<(ResourceId, Vec<Change>)>,
) -> UntagResult {
    // There may be records from a time before --record-ownership=false.
    session.config.engine.record_mode = RecordMode::Unwatched;
    let approval = Approval {
        changes: changes.iter().cloned().collect(),
        tasks: std::mem::take(&mut cluster_view.tasks),
        adopts: false,
    };
    let mut writer = Writer::new(&session, connection, cluster_view);
    let mut results = writer.carry_out("Untagging", approval).await;

    let mut undone = UntagResult::default();
    for ((id, _), shown) in changes.iter().zip(&undoing.changes) {
        let result = results.remove(id).unwrap_or_default();
        let mut failures: Vec<_> = result
            .step_errors
            .iter()
            .map(|step_error| step_error.explain(id))
            .collect();
        if result.has_unapproved {
            failures.push((
                Reason::OwnershipRecord,
                "Its tags or its record have changed since the plan was shown.".to_owned(),
            ));
        }
        if let Some(cause) = writer.record_refusal.as_ref().filter(|_| result.is_unsaved) {
            failures.push((
                Reason::OwnershipRecord,
                format!(
                    "The record on {} was not deleted: {cause}.",
                    shown.subject.holder
                ),
            ));
        }
        undone.applied += usize::from(failures.is_empty());
        for (reason, message) in failures {
            undone.failures.push(UntagProblem {
                subject: shown.subject.clone(),
                problem: ReportedProblem::new(reason, message),
            });
        }
    }
    undone
}

/// The annotation shows a claim's tags, so it stays where those do.
async fn remove_annotations(
    applied: &AppliedAnnotation,
    claims: &[ObjectRef],
    at_once: usize,
    undone: &mut UntagResult,
) {
    let failed: HashSet<_> = undone
        .failures
        .iter()
        .map(|failure| {
            (
                failure.subject.namespace.clone(),
                failure.subject.claim.clone(),
            )
        })
        .collect();
    let done = claims.iter().filter(|claim| {
        !failed.contains(&(Some(claim.namespace.clone()), Some(claim.name.clone())))
    });
    let mut removals = stream::iter(done)
        .map(async |claim| (claim, applied.write(claim, None).await))
        .buffered(at_once);
    while let Some((claim, result)) = removals.next().await {
        if let Some(error) = result.err().filter(|error| !error.is_not_found()) {
            let (namespace, name) = (Some(claim.namespace.clone()), Some(claim.name.clone()));
            let subject = UntagSubject {
                namespace,
                claim: name,
                holder: format!("{}/{}", claim.kind.name(), claim.name),
                resource: None,
            };
            let message = format!("The annotation {} was not removed: {error}.", applied.key);
            undone.failures.push(UntagProblem {
                subject,
                problem: ReportedProblem::new(Reason::OwnershipRecord, message),
            });
        }
    }
}

/// A controller that is at work would put every tag back.
async fn check_nobody_writes(session: &Session) -> Result<(), Error> {
    let unknown = |error| {
        Error::Usage(format!(
            "cannot tell whether a controller is at work: {error}"
        ))
    };
    for view in lease::candidates(session).await.map_err(unknown)? {
        if let Some(leader) = view.leader.as_ref().filter(|_| !view.is_paused()) {
            return Err(Error::Usage(format!(
                "{leader} holds the Lease {view} and has not confirmed a pause, so it would put the tags back; \
                 run `pvc-tagger pause` or stop it, or delete the Lease if it is dead"
            )));
        }
    }
    Ok(())
}

/// Volumes, claims and snapshot contents. The last may have records from a time when `--tag-snapshots` was on.
async fn load(session: &mut Session, selection: &Selection) -> Result<ClusterView, Error> {
    let optional = &mut session.config.scope.optional;
    let tags_snapshots = optional.contains(&SNAPSHOTS);
    // Namespaces show that a name is mistyped. No other source matters here.
    optional.retain(|watched_kind| *watched_kind == WatchedKind::Namespaces);
    let mut cluster_view = ClusterView::load(session, selection).await?;

    let take = |update| {
        cluster_view.index.apply(update);
    };
    let what = api_resource(SNAPSHOTS).plural;
    match session
        .list(
            &WatchId {
                watched_kind: SNAPSHOTS,
                namespace: None,
            },
            None,
            take,
        )
        .await
    {
        Ok(()) => {}
        Err(error) if error.is_not_found() => {}
        Err(error) if error.is_forbidden() && !tags_snapshots => {
            output::warning(&format!(
                "cannot list {what}, so snapshots keep any tags that they were given"
            ));
        }
        Err(error) => return Err(Error::Read(what, error)),
    }
    Ok(cluster_view)
}
