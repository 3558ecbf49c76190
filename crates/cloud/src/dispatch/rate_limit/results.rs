//! What a call's result means for its members, and for the calls that follow it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::RateLimitedQueue;
use crate::dispatch::call::{Call, CallLane, CallMember, CallOrigin};
use crate::dispatch::gather::{LINGER, Sharing};
use crate::dispatch::jobs::Jobs;
use crate::dispatch::listing::{Listing, is_worth_repeating};
use crate::dispatch::suspects::Suspicion;
use crate::dispatch::triage::{Evidence, Part, triage};
use crate::dispatch::{Failure, FailureCause, Replies, Reply, RetryMode};
use crate::{CloudError, ErrorKind, ListPage, Operation};

/// For how long whole sets are sent, once one was accepted where a part of it was denied.
const WHOLE_SETS_FOR: Duration = Duration::from_secs(3600);

impl RateLimitedQueue {
    pub fn finish(
        &mut self,
        call: Call,
        result: Result<ListPage, CloudError>,
        jobs: &mut Jobs,
        replies: &mut Replies,
    ) {
        self.running -= 1;
        self.running_batched_reads -= usize::from(call.is_batched_read());
        self.bucket.keep_prepaid(self.running);
        match (&call.origin, result) {
            (CallOrigin::Listing(listing), result) => {
                self.turn_page(&call, listing, result, jobs, replies)
            }
            (_, Ok(page)) => self.succeed(&call, page, jobs, replies),
            (_, Err(error)) if self.widen(&call, &error, jobs) => {}
            // The other tags made no difference, so the refusal is about those that were asked for.
            (CallOrigin::Widened(tags), Err(error))
                if matches!(
                    error.kind,
                    ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::Full
                ) =>
            {
                self.fail(
                    &call.piece(call.members.clone(), tags.clone()),
                    &error,
                    jobs,
                    replies,
                );
            }
            (_, Err(error)) => self.fail(&call, &error, jobs, replies),
        }
        self.stop(&call, jobs);
        jobs.retire(&call.members, replies);
    }

    fn stop(&mut self, call: &Call, jobs: &mut Jobs) {
        for waiting_calls in jobs.stop(&call.members).into_iter().rev() {
            self.queue.put_back(waiting_calls);
        }
    }

    /// Whatever a list does not give is read singly, so its failure is nobody's.
    fn turn_page(
        &mut self,
        call: &Call,
        listing: &Listing,
        result: Result<ListPage, CloudError>,
        jobs: &mut Jobs,
        replies: &mut Replies,
    ) {
        let mut page = match result {
            Ok(page) => page,
            Err(error) => {
                self.slow_down_if_asked(&error);
                if is_worth_repeating(call, error.kind) {
                    jobs.expect(&call.members);
                    self.queue.put_back(Call {
                        repeats: call.repeats + 1,
                        ..call.clone()
                    });
                } else {
                    tracing::debug!(list = listing.name, %error, "Cannot list; reading singly");
                    self.read_singly(call.members.clone(), jobs);
                }
                return;
            }
        };
        self.bucket.speed_up();
        self.breaker.succeeded(Instant::now());
        let may_lag = self
            .drivers
            .get(&call.kind)
            .is_some_and(|driver| driver.capacity().lists_lag);
        let mut missing = Vec::new();
        for member in &call.members {
            match page.found.remove(&member.id) {
                Some(found) if may_lag => {
                    replies.push((member.id.clone(), Reply::CachedList(found)))
                }
                Some(found) => replies.push((member.id.clone(), Reply::Read(found))),
                None => missing.push(member.clone()),
            }
        }
        match listing.next(page.next, missing.len()) {
            Some(next) => {
                jobs.expect(&missing);
                self.queue.put_back(Call {
                    origin: CallOrigin::Listing(next),
                    members: missing,
                    repeats: 0,
                    ..call.clone()
                });
            }
            None => self.read_singly(missing, jobs),
        }
    }

    /// IAM can demand a key in every request, so a denied write is tried once more with the resource's other tags.
    /// One resource finds that out, and batches follow it. Returns whether the call is tried again so.
    fn widen(&mut self, call: &Call, error: &CloudError, jobs: &mut Jobs) -> bool {
        if error.kind != ErrorKind::Denied
            || self.suspects.suspicion(&call.tags) != Suspicion::Clear
        {
            return false;
        }
        let is_batch = call.members.len() > 1;
        let has_more = |member: &CallMember| {
            let is_wanted = jobs.is_wanted(member);
            let Some(job) = jobs.get(member).filter(|_| is_wanted) else {
                return false;
            };
            job.whole_set
                .take_if(|whole_set| !is_batch && *whole_set == *call.tags);
            job.whole_set.is_some()
        };
        if (is_batch && !self.sends_whole_sets()) || !call.members.iter().all(has_more) {
            return false;
        }
        self.stop(call, jobs);
        for member in &call.members {
            let Some(job) = jobs.get(member) else {
                continue;
            };
            let (asked, whole_set) = (
                Arc::new(job.tags.clone()),
                job.whole_set.take().unwrap_or_default(),
            );
            // The whole set takes the place of any other calls that the request was spread over.
            let members = vec![jobs.start_over(member)];
            if is_batch && !matches!(call.lane, CallLane::Urgent(_)) {
                jobs.expect(&members);
                self.gather(
                    members[0].clone(),
                    Operation::Set,
                    whole_set,
                    Sharing::WholeChanges,
                );
            } else {
                self.enqueue(
                    Call {
                        origin: CallOrigin::Widened(asked),
                        ..call.piece(members, Arc::new(whole_set))
                    },
                    jobs,
                );
            }
        }
        true
    }

    fn succeed(
        &mut self,
        call: &Call,
        ListPage { mut found, .. }: ListPage,
        jobs: &mut Jobs,
        replies: &mut Replies,
    ) {
        if let CallOrigin::Widened(_) = call.origin {
            self.sends_whole_sets_until = Some(Instant::now() + WHOLE_SETS_FOR);
        }
        self.bucket.speed_up();
        self.breaker.succeeded(Instant::now());
        self.suspects.accepted(&call.tags);
        for member in &call.members {
            if let Some(job) = jobs.get(member) {
                job.is_accepted = true;
                for refused in job.refused.drain(..) {
                    self.suspects.refused(&refused, &member.id);
                }
            }
            let reply = match call.operation {
                Operation::Read => found
                    .remove(&member.id)
                    .map_or_else(|| Reply::Failed(absent(call)), Reply::Read),
                Operation::Set | Operation::Remove | Operation::RemoveValues => {
                    Reply::Written(call.operation, call.tags.clone())
                }
            };
            replies.push((member.id.clone(), reply));
        }
    }

    fn fail(&mut self, call: &Call, error: &CloudError, jobs: &mut Jobs, replies: &mut Replies) {
        self.learn_from(call, error, jobs);
        let suspicion = self.suspects.suspicion(&call.tags);
        let evidence = Evidence {
            is_outage: self.breaker.is_outage(),
            suspicion,
            serial: self.sent,
        };
        for part in triage(call, error, evidence) {
            match part {
                Part::Repeat(again) => {
                    jobs.expect(&again.members);
                    self.queue.put_back(again);
                }
                Part::Retry(piece) => {
                    let retrying =
                        || Reply::Retrying(call.operation, piece.tags.clone(), error.kind);
                    replies.extend(
                        piece
                            .members
                            .iter()
                            .map(|member| (member.id.clone(), retrying())),
                    );
                    self.enqueue(piece, jobs);
                }
                Part::Fail(members, cause) => {
                    // The cloud's words about a batch may name any of its resources.
                    let names_others = call.members.len() > 1 && cause != FailureCause::Service;
                    let message = if names_others {
                        String::new()
                    } else {
                        error.message.clone()
                    };
                    let error = Arc::new(CloudError {
                        message,
                        ..error.clone()
                    });
                    let failure = Failure {
                        operation: call.operation,
                        tags: call.tags.clone(),
                        error,
                        cause,
                    };
                    replies.extend(
                        members
                            .into_iter()
                            .map(|member| (member.id, Reply::Failed(failure.clone()))),
                    );
                }
            }
        }
    }

    fn slow_down_if_asked(&self, error: &CloudError) {
        if error.kind == ErrorKind::Throttled
            || (error.retry_after.is_some() && error.kind != ErrorKind::Busy)
        {
            self.bucket.slow_down(error.retry_after);
        }
    }

    fn learn_from(&mut self, call: &Call, error: &CloudError, jobs: &mut Jobs) {
        let now = Instant::now();
        self.slow_down_if_asked(error);
        let is_alone = call
            .members
            .iter()
            .all(|member| member.retry_mode == RetryMode::Alone);
        match error.kind {
            // This resource has timed out alone before, so another timeout does not suggest that the service is down.
            ErrorKind::Unavailable if is_alone => self.breaker.refused(now),
            ErrorKind::Unavailable | ErrorKind::Credentials => self.breaker.unanswered(),
            ErrorKind::Denied | ErrorKind::Invalid => self.breaker.refused(now),
            ErrorKind::Throttled | ErrorKind::Busy | ErrorKind::NotFound | ErrorKind::Full => {}
        }
        if let (ErrorKind::Denied | ErrorKind::Invalid, [member], 1) =
            (error.kind, &call.members[..], call.tags.len())
            && let Some(job) = jobs.get(member)
        {
            if job.is_accepted {
                self.suspects.refused(&call.tags, &member.id);
            } else if call.origin == CallOrigin::Piece {
                job.refused.push(call.tags.clone());
            }
        }
    }

    /// Fails everything that waits, if every call of late has failed like `error`.
    pub fn give_up_if_all_fail(
        &mut self,
        error: CloudError,
        jobs: &mut Jobs,
        replies: &mut Replies,
    ) {
        if !self.breaker.do_all_fail() {
            return;
        }
        while let Some(batch_key) = self.batchers.keys().next().copied() {
            self.flush(batch_key, Instant::now() + LINGER, jobs);
        }
        let message =
            "this resource was not tried, since the calls before it all failed so".to_owned();
        let error = Arc::new(CloudError { message, ..error });
        while let Some(mut call) = self.queue.pop(|_| true) {
            call.members.retain(|member| jobs.is_wanted(member));
            let (operation, tags) = (call.operation, call.tags);
            let failure = Failure {
                operation,
                tags,
                error: error.clone(),
                cause: FailureCause::Service,
            };
            replies.extend(
                call.members
                    .iter()
                    .map(|member| (member.id.clone(), Reply::Failed(failure.clone()))),
            );
            jobs.retire(&call.members, replies);
        }
    }
}

fn absent(call: &Call) -> Failure {
    let message = format!("there is no such {}", call.kind.noun());
    let error = Arc::new(CloudError::new(
        ErrorKind::NotFound,
        "The lookup",
        "NotFound",
        &message,
    ));
    Failure {
        operation: Operation::Read,
        tags: call.tags.clone(),
        error,
        cause: FailureCause::Absent,
    }
}
