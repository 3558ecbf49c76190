//! Carries out a plan with the controller's own engine, so that `apply` keeps the same records and the same pace.

use std::sync::Arc;

use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::reconcile::Keeping;

use crate::cloud::{Connection, Dispatcher};
use crate::cluster::record::Annotations;
use crate::commands::Session;
use crate::commands::fleet::Fleet;
use crate::commands::readings::Readings;
use crate::controller::{Engine, Options, Outcome, Report};
use crate::output::apply::Applied;
use crate::output::plan::{Change, ClaimProblem, Subject};
use crate::output::{self, ReportedProblem};

const MAX_RETRIES: u8 = 2;

/// The engine starts from the `readings` that the plan was made of, so it does what was shown.
pub async fn run(
    session: &Session,
    connection: &Connection,
    fleet: Fleet,
    changes: &[Change],
    readings: &Readings,
) -> Applied {
    let mut engine = engine(session, connection, fleet);
    let progress = output::progress("Applying", changes.len());
    for change in changes {
        if let Some(Ok(tags)) = readings.get(&change.id) {
            engine.start_on(&change.id, Observed::read(tags.clone()));
        }
    }

    let mut result = Applied::default();
    let mut record_refusal = None;
    loop {
        engine.work();
        for report in engine.take_reports() {
            match report {
                Report::RecordRefused(cause) => record_refusal = Some(cause),
                Report::Settled(outcome) if !outcome.will_retry => {
                    progress.inc(1);
                    add_outcome(&mut result, &outcome);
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

fn add_outcome(result: &mut Applied, outcome: &Outcome) {
    if outcome.troubles.is_empty() {
        result.applied += 1;
    }
    // A shared resource's failures are listed once, under the first of its claims.
    let Some(first) = outcome.claims.first() else { return };
    for trouble in &outcome.troubles {
        let (reason, message) = trouble.explain(&outcome.written.resource);
        let subject = Subject::new(&first.claim, Some(&outcome.written.resource));
        result.failures.push(ClaimProblem { subject, problem: ReportedProblem::new(reason, message) });
    }
}
