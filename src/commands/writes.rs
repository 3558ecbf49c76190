//! Writes tags that have been decided on, in batches and at the controller's pace.

use std::collections::HashMap;

use pvc_tagger_core::model::{Pairs, ResourceId};
use pvc_tagger_core::queue::Priority;

use super::readings;
use crate::cloud::{Dispatcher, Failure, Fault, Operation, Outlook, Reply, Request, Standing};
use crate::output;

/// For a call that gets no answer.
const ATTEMPTS: usize = 3;

pub type Failures = HashMap<ResourceId, Failure>;

/// Returns the writes that failed for good. One to a resource that is gone has nothing left to do.
pub async fn write(
    dispatcher: &mut Dispatcher,
    label: &'static str,
    operation: Operation,
    mut writes: Vec<(&ResourceId, Pairs)>,
) -> Failures {
    writes.retain(|(_, tags)| !tags.is_empty());
    let mut failures = Failures::new();
    let mut standing = Standing::Good;
    for _ in 0..ATTEMPTS {
        for (id, tags) in &writes {
            failures.remove(*id);
            dispatcher.submit((*id).clone(), Request::write(operation, tags.clone(), standing), Priority::Background);
        }
        failures.extend(finish(dispatcher, label, writes.len()).await);
        let may_pass = |failure: &Failure| matches!(failure.error.fault, Fault::Unavailable | Fault::Busy);
        writes.retain(|(id, _)| failures.get(*id).is_some_and(may_pass));
        standing = Standing::Unlucky;
    }
    failures
}

async fn finish(dispatcher: &mut Dispatcher, label: &'static str, mut unfinished: usize) -> Failures {
    let progress = output::progress(label, unfinished);
    let mut failures = Failures::new();
    while unfinished > 0 {
        dispatcher.launch(|_| Outlook::NoMore);
        for (id, reply) in dispatcher.next().await {
            match reply {
                Reply::Failed(failure) if !readings::is_gone(&failure) => {
                    failures.insert(id, failure);
                }
                Reply::Finished => {
                    unfinished -= 1;
                    progress.inc(1);
                }
                Reply::Failed(_) | Reply::Read(_) | Reply::Glimpse(_) | Reply::Written(..) | Reply::Setback(..) => {}
            }
        }
    }
    failures
}
