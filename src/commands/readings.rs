//! Reads the tags of many resources once, in batches and at the controller's pace.

use std::collections::{HashMap, HashSet};

use pvc_tagger_core::model::{Reason, ResourceId, StringMap};
use pvc_tagger_core::queue::Priority;

use crate::cloud::{Connection, Dispatcher, ErrorKind, Failure, Found, Reply, Request, RetryMode};
use crate::output;
use crate::output::ReportedProblem;

/// What each resource has, or why it could not be read.
pub type CloudTags = HashMap<ResourceId, Result<Found, Failure>>;

/// A read that gets no answer is tried twice. A list that may lag is believed only where the tags `look_right`.
pub async fn read(
    connection: &Connection,
    ids: impl IntoIterator<Item = ResourceId>,
    look_right: impl Fn(&ResourceId, &StringMap) -> bool,
) -> CloudTags {
    let mut dispatcher =
        Dispatcher::for_command(connection.drivers.clone(), connection.rate_limits.clone());
    let mut may_retry = HashSet::new();
    for id in ids {
        if may_retry.insert(id.clone()) {
            submit(&mut dispatcher, id, RetryMode::FirstTry);
        }
    }
    let mut unfinished = may_retry.len();
    let mut readings = CloudTags::new();
    let progress = output::progress("Reading tags", unfinished);
    while unfinished > 0 {
        dispatcher.launch();
        for (id, reply) in dispatcher.next().await {
            match reply {
                Reply::Read(found) => {
                    readings.insert(id, Ok(found));
                }
                Reply::CachedList(found) => {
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
                        Request {
                            may_list: false,
                            ..Request::read(RetryMode::FirstTry)
                        },
                        Priority::Background,
                    );
                }
                Reply::Finished => {
                    if readings.get(&id).is_some_and(went_unanswered) && may_retry.remove(&id) {
                        submit(&mut dispatcher, id, RetryMode::Batched);
                    } else {
                        unfinished -= 1;
                        progress.inc(1);
                    }
                }
                Reply::Written(..) | Reply::Retrying(..) => {}
            }
        }
    }
    readings
}

fn submit(dispatcher: &mut Dispatcher, id: ResourceId, retry_mode: RetryMode) {
    let request = Request::read(retry_mode);
    dispatcher.submit(id, request, Priority::Background);
}

fn went_unanswered(reading: &Result<Found, Failure>) -> bool {
    reading
        .as_ref()
        .is_err_and(|failure| failure.error.kind == ErrorKind::Unavailable)
}

/// Whether the read failed because the resource does not exist.
pub fn is_gone(failure: &Failure) -> bool {
    failure.error.kind == ErrorKind::NotFound
}

/// Why a resource's tags are not known.
pub fn problem(id: &ResourceId, failure: &Failure) -> ReportedProblem {
    if is_gone(failure) {
        let message = format!(
            "The {} {id} does not exist in this account and region.",
            id.kind().noun()
        );
        return ReportedProblem::new(Reason::ResourceNotFound, message);
    }
    ReportedProblem::new(
        failure.error.kind.reason(),
        format!("The tags of {id} are unknown: {}.", failure.error),
    )
}
