//! Reads the tags of many resources once, in batches and at the controller's pace.

use std::collections::{HashMap, HashSet};

use pvc_tagger_core::model::{Pairs, Reason, ResourceId};
use pvc_tagger_core::queue::Priority;

use crate::cloud::{Connection, Dispatcher, Failure, Fault, Found, Reply, Request, Standing};
use crate::output;
use crate::output::ReportedProblem;

/// What each resource has, or why it could not be read.
pub type Readings = HashMap<ResourceId, Result<Found, Failure>>;

/// A read that gets no answer is tried twice. A list that may lag is believed only where the tags `look_right`.
pub async fn read(
    connection: &Connection,
    ids: impl IntoIterator<Item = ResourceId>,
    look_right: impl Fn(&ResourceId, &Pairs) -> bool,
) -> Readings {
    let mut dispatcher = Dispatcher::for_command(connection.drivers.clone(), connection.budgets.clone());
    let mut may_retry = HashSet::new();
    for id in ids {
        if may_retry.insert(id.clone()) {
            submit(&mut dispatcher, id, Standing::Good);
        }
    }
    let mut unfinished = may_retry.len();
    let mut readings = Readings::new();
    let progress = output::progress("Reading tags", unfinished);
    while unfinished > 0 {
        dispatcher.launch();
        for (id, reply) in dispatcher.next().await {
            match reply {
                Reply::Read(found) => {
                    readings.insert(id, Ok(found));
                }
                Reply::Glimpse(found) => {
                    if look_right(&id, &found.tags) {
                        readings.insert(id, Ok(found));
                    }
                }
                Reply::Failed(failure) => {
                    readings.insert(id, Err(failure));
                }
                Reply::Finished if !readings.contains_key(&id) => {
                    dispatcher.submit(
                        id,
                        Request { may_list: false, ..Request::read(Standing::Good) },
                        Priority::Background,
                    );
                }
                Reply::Finished => {
                    if readings.get(&id).is_some_and(went_unanswered) && may_retry.remove(&id) {
                        submit(&mut dispatcher, id, Standing::Unlucky);
                    } else {
                        unfinished -= 1;
                        progress.inc(1);
                    }
                }
                Reply::Written(..) | Reply::Setback(..) => {}
            }
        }
    }
    readings
}

fn submit(dispatcher: &mut Dispatcher, id: ResourceId, standing: Standing) {
    let request = Request::read(standing);
    dispatcher.submit(id, request, Priority::Background);
}

fn went_unanswered(reading: &Result<Found, Failure>) -> bool {
    reading.as_ref().is_err_and(|failure| failure.error.fault == Fault::Unavailable)
}

/// Whether the read failed because the resource does not exist.
pub fn is_gone(failure: &Failure) -> bool {
    failure.error.fault == Fault::NotFound
}

/// Why a resource's tags are not known.
pub fn problem(id: &ResourceId, failure: &Failure) -> ReportedProblem {
    if is_gone(failure) {
        let message = format!("The {} {id} does not exist in this account and region.", id.kind().noun());
        return ReportedProblem::new(Reason::ResourceNotFound, message);
    }
    ReportedProblem::new(failure.error.fault.reason(), format!("The tags of {id} are unknown: {}.", failure.error))
}
