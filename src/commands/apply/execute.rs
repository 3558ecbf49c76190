//! Carries out a plan with the controller's own engine, so that `apply` keeps the same records and the same pace.

use std::sync::Arc;

use pvc_tagger_core::reconcile::Keeping;
use pvc_tagger_engine::{Approval, Engine, Options, Outcome, Report};

use crate::cloud::{Connection, Dispatcher};
use crate::cluster::record::Annotations;
use crate::commands::Session;
use crate::commands::fleet::Fleet;
use crate::output;
use crate::output::ReportedProblem;
use crate::output::apply::Applied;
use crate::output::plan::{ClaimProblem, Diff, Subject};

const MAX_RETRIES: u8 = 2;

/// The engine reads each resource again, and makes those changes of `diff` that are still called for.
pub async fn run(session: &Session, connection: &Connection, fleet: Fleet, diff: &Diff) -> Applied {
    let (approval, handover) = (Approval { changes: diff.to_apply.clone(), adopts: fleet.adopts }, fleet.handover);
    let mut engine = engine(session, connection, fleet);
    let progress = output::progress("Applying", approval.changes.len());
    engine.take_over(handover);
    engine.carry_out(approval);

    let mut result = Applied::default();
    let mut record_refusal = None;
    loop {
        engine.work();
        for report in engine.take_reports() {
            match report {
                Report::RecordRefused(cause) => record_refusal = Some(cause),
                Report::Adopted(_, _, tags) => result.adopted += tags.len(),
                Report::Settled(outcome) if !outcome.will_retry => {
                    progress.inc(1);
                    let had_changes = diff.to_apply.get(&outcome.written.resource).is_some_and(|all| !all.is_empty());
                    add_outcome(&mut result, &outcome, had_changes);
                }
                _ => {}
            }
        }
        if engine.depth().is_empty() {
            break;
        }
        engine.wait().await;
    }
    drop(progress);

    if let Some(cause) = record_refusal {
        output::warning(&format!("ownership was not recorded, so --prune will not find these tags: {cause}"));
    }
    result.failures.sort_by(|a, b| a.subject.cmp(&b.subject));
    result.unconfirmed.sort();
    result
}

fn engine(session: &Session, connection: &Connection, fleet: Fleet) -> Engine {
    let config = &session.config;
    let dispatcher = Dispatcher::for_command(connection.drivers.clone(), connection.budgets.clone());
    let store = Arc::new(Annotations::new(&session.cluster, &config.settings.annotations.owned));
    let keeping = if config.engine.keeping == Keeping::Watched { Keeping::Unwatched } else { config.engine.keeping };
    let options = Options { keeping, resync_interval: None, max_retries: Some(MAX_RETRIES), ..config.engine };
    Engine::new(fleet.index, fleet.planner, dispatcher, store, options)
}

fn add_outcome(result: &mut Applied, outcome: &Outcome, had_changes: bool) {
    // A shared resource's failures are listed once, under the first of its claims.
    let Some(first) = outcome.claims.first() else { return };
    let subject = Subject::new(&first.claim, Some(&outcome.written.resource));
    if had_changes && outcome.troubles.is_empty() {
        if outcome.is_held || outcome.awaits_read {
            result.unconfirmed.push(subject.clone());
        } else {
            result.applied += 1;
        }
    }
    for trouble in &outcome.troubles {
        let (reason, message) = trouble.explain(&outcome.written.resource);
        result.failures.push(ClaimProblem { subject: subject.clone(), problem: ReportedProblem::new(reason, message) });
    }
}
