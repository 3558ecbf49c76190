//! Takes in what the cloud answers.

use pvc_tagger_cloud::{ErrorKind, Failure, Reply};
use pvc_tagger_core::model::{ResourceId, Usage};
use pvc_tagger_core::planner::Task;
use pvc_tagger_core::reconcile::{Event, Operation};

use super::Engine;
use crate::probing::Probing;
use crate::report::{ReconcileError, Report};

impl Engine {
    pub(super) fn on_replies(&mut self, replies: Vec<(ResourceId, Reply)>) {
        let now = self.schedule.now();
        for (id, reply) in replies {
            match &reply {
                Reply::Read(found) | Reply::CachedList(found) => {
                    self.note_attachment(&id, found.attachment, found.disk.created)
                }
                // An outage may pass before the history lapses. These do not.
                Reply::Failed(failure)
                    if failure.operation == Operation::Read
                        && matches!(
                            failure.error.kind,
                            ErrorKind::Denied | ErrorKind::NotFound
                        ) =>
                {
                    self.note_attachment(&id, Usage::Unknown, None);
                }
                _ => {}
            }

            let (Some(resource), Some(active)) =
                (self.resources.get_mut(&id), self.active.get_mut(&id))
            else {
                continue;
            };
            let (cloud_cache, service) = (&mut resource.cloud_cache, id.service());
            let regains_reads = cloud_cache.is_read_denied()
                && matches!(reply, Reply::Read(_) | Reply::CachedList(_));
            if regains_reads && std::mem::take(&mut self.has_unprobed) {
                self.probing = Probing::AllNext;
                self.schedule.resync_now();
            }
            self.has_found_any |= matches!(reply, Reply::Read(_) | Reply::CachedList(_));
            match reply {
                Reply::Read(found) => active.attempt.read(cloud_cache, service, found.tags, now),
                Reply::CachedList(found) => active.attempt.cached_list(found.tags),
                Reply::Written(operation, tags) => {
                    active
                        .attempt
                        .wrote(cloud_cache, service, operation, &tags, now)
                }
                Reply::Retrying(operation, tags, kind) => {
                    if kind == ErrorKind::Unavailable && operation != Operation::Read {
                        active
                            .attempt
                            .may_have_written(cloud_cache, service, &tags, now);
                    }
                    // EC2 does not say whether a batch with a missing id was written to the others.
                    if kind == ErrorKind::NotFound {
                        cloud_cache.drop_unwritten(service, &tags);
                    }
                    // Finding the cause can be slow, and must not keep untried resources in the backlog.
                    if let Some(window) = active.window.take() {
                        self.backlog.leave(window);
                    }
                    self.reports.push(Report::Retrying(id));
                }
                Reply::Failed(failure) => self.on_failure(id, failure),
                Reply::Finished => self.send(&id, Event::Answered),
            }
        }
    }

    fn on_failure(&mut self, id: ResourceId, failure: Failure) {
        let (Some(resource), Some(active)) =
            (self.resources.get_mut(&id), self.active.get_mut(&id))
        else {
            return;
        };
        let (cloud_cache, service) = (&mut resource.cloud_cache, id.service());
        let is_untagging = matches!(self.tasks.get(&id), Some(Task::Untag(_)));
        match (failure.operation, failure.error.kind) {
            (_, ErrorKind::NotFound) if is_untagging => return active.attempt.is_gone = true,
            (Operation::Read, ErrorKind::Denied) if active.has_claim || is_untagging => {
                active.attempt.read_denied(cloud_cache);
                self.reports.push(Report::ReadDenied(id, failure.error));
                return;
            }
            // In the wrong region every volume seems gone, and is still to be adopted once that is put right.
            (Operation::Read, ErrorKind::NotFound) if self.has_found_any => {
                cloud_cache.end_adoption()
            }
            (_, ErrorKind::Denied) if active.attempt.is_precaution(&failure.tags) => {
                return active.attempt.precaution_denied(service, &failure.tags);
            }
            (
                Operation::Set | Operation::Remove | Operation::RemoveValues,
                ErrorKind::Unavailable,
            ) => {
                active.attempt.may_have_written(
                    cloud_cache,
                    service,
                    &failure.tags,
                    self.schedule.now(),
                );
            }
            _ => {}
        }
        active.attempt.call_failed(failure.operation);
        active.step_errors.push(ReconcileError::Cloud(failure));
    }
}
