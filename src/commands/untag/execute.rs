//! Carries out a survey. A record goes only once its resource's tags are done, so a failed run can be repeated.

use futures::{StreamExt, stream};
use pvc_tagger_core::model::{Holder, Pairs, Reason, RecordWrite};
use pvc_tagger_core::plan::Change;
use pvc_tagger_engine::{RecordStore, WriteError};

use super::survey::{Step, problem};
use crate::cloud::{Connection, Dispatcher, Failure, Fault, Operation};
use crate::cluster::record::Annotations;
use crate::commands::writes::{Failures, write};
use crate::commands::{Session, readings};
use crate::output;
use crate::output::untag::{HolderProblem, Undone};

/// For a record whose object changes under us.
const ATTEMPTS: usize = 3;

pub async fn run(session: &Session, connection: &Connection, steps: &[Step<'_>]) -> Undone {
    let config = &session.config;
    let mut dispatcher = Dispatcher::for_command(connection.drivers.clone(), connection.budgets.clone());
    let mut failures = undo(&mut dispatcher, steps, |change| !change.is_precaution).await;
    // IAM may allow only some keys, so that one which no read shows was never written in the first place.
    let unseen = undo(&mut dispatcher, steps, |change| change.is_precaution).await;
    failures.extend(unseen.into_iter().filter(|(_, failure)| failure.error.fault != Fault::Denied));

    let mut undone = Undone::default();
    let mut untagged = Vec::new();
    for step in steps {
        match failures.get(step.id) {
            Some(Failure { error, .. }) => {
                undone.failures.push(problem(step.holders[0], readings::reason(error.fault), format!("{error}.")));
            }
            None => untagged.push(step),
        }
    }

    let store = Annotations::new(&session.cluster, &config.settings.annotations.owned);
    let progress = output::progress("Deleting records", untagged.len());
    let deletions = stream::iter(untagged).map(|step| delete_records(&store, step));
    let mut deletions = deletions.buffered(config.engine.api_concurrency);
    while let Some(problems) = deletions.next().await {
        progress.inc(1);
        if problems.is_empty() {
            undone.applied += 1;
        }
        undone.failures.extend(problems);
    }
    undone
}

async fn undo(dispatcher: &mut Dispatcher, steps: &[Step<'_>], is_included: fn(&Change) -> bool) -> Failures {
    let all = |tag: &dyn Fn(&Change) -> Option<String>| {
        let tags = |step: &Step| -> Pairs {
            let included = step.changes.iter().filter(|change| is_included(change));
            included.filter_map(|change| Some((&change.key, tag(change)?))).collect()
        };
        steps.iter().map(|step| (step.id, tags(step))).collect()
    };
    let mut failures = write(dispatcher, "Giving back", Operation::Set, all(&|change| change.to.clone())).await;
    let by_key = all(&|change| (change.to.is_none() && change.only_values.is_empty()).then(String::new));
    failures.extend(write(dispatcher, "Removing", Operation::Remove, by_key).await);
    let most_values = steps.iter().flat_map(|step| &step.changes).map(|change| change.only_values.len()).max();
    for position in 0..most_values.unwrap_or(0) {
        let by_value = all(&|change| change.only_values.get(position).cloned());
        failures.extend(write(dispatcher, "Removing", Operation::RemoveValues, by_value).await);
    }
    failures
}

async fn delete_records(store: &Annotations, step: &Step<'_>) -> Vec<HolderProblem> {
    let mut problems = Vec::new();
    for holder in step.recorded() {
        if let Err(cause) = delete_record(store, holder).await {
            let message = format!("The record on {} was not deleted: {cause}.", holder.id);
            problems.push(problem(holder, Reason::OwnershipRecord, message));
        }
    }
    problems
}

async fn delete_record(store: &Annotations, holder: &Holder) -> Result<(), String> {
    let mut version = holder.record.version.clone();
    for _ in 0..ATTEMPTS {
        let deletion = RecordWrite { holder: holder.id.clone(), version, text: None, is_retry: false };
        match store.write(&deletion).await {
            Ok(_) => return Ok(()),
            Err(WriteError::Conflict(current)) if current.text.is_none() => return Ok(()),
            Err(WriteError::Conflict(current)) if current.text == holder.record.text => version = current.version,
            Err(WriteError::Conflict(_)) => return Err("it has changed since it was read".to_owned()),
            Err(WriteError::Forbidden(cause) | WriteError::Refused(cause) | WriteError::Failed(cause)) => {
                return Err(cause);
            }
        }
    }
    Err("the object keeps changing".to_owned())
}
