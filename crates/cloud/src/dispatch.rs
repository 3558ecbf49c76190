//! Turns requests about single resources into paced, batched calls, and their results back into replies.
//!
//! ```text
//! request -> gathered -> cut into calls -> rate limit's queue -> sent -> triage -> reply
//!                                               ^                      |
//!                                               `------- pieces -------'
//! ```
//!
//! A resource has at most one request here, and is part of at most one call under way.

mod breaker;
mod call;
mod gather;
mod jobs;
mod listing;
mod queue;
mod rate_limit;
mod suspects;
mod triage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use breaker::Breaker;
use call::{Call, CallOrigin};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use jobs::Jobs;
use pvc_tagger_core::model::{ResourceId, StringMap};
use pvc_tagger_core::queue::Priority;
use rate_limit::RateLimitedQueue;
use tokio::time::{Instant, sleep_until, timeout};

use super::rate_limits::RateLimitId;
use super::{CloudError, Driver, Drivers, ErrorKind, Found, Keys, ListPage, Operation, RateLimits};
use crate::lease_guard::LeaseGuard;

/// Drivers time out their own requests sooner; this bounds a call made of many.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Request {
    pub operation: Operation,
    /// Nothing for a read; keys with empty values for a removal by key.
    pub tags: StringMap,
    /// `tags` and those that are right already, where IAM could demand some key in every request.
    pub whole_set: Option<StringMap>,
    /// Whether a read may be answered from a list.
    pub may_list: bool,
    pub retry_mode: RetryMode,
}

impl Request {
    pub fn read(retry_mode: RetryMode) -> Self {
        Self {
            may_list: true,
            ..Self::write(Operation::Read, StringMap::default(), retry_mode)
        }
    }

    pub fn write(operation: Operation, tags: StringMap, retry_mode: RetryMode) -> Self {
        Self {
            operation,
            tags,
            whole_set: None,
            may_list: false,
            retry_mode,
        }
    }
}

/// How to send a request, given how the resource's last one of its kind went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryMode {
    FirstTry,
    /// It failed, and nothing pointed at the resource or its tags.
    Batched,
    /// It was refused, and likely will be again, so it gives way to others.
    Refused,
    /// It was refused because of this very resource, which would make any batch fail.
    Alone,
}

/// A request gets a reply for each call that it was part of, and then [`Reply::Finished`].
#[derive(Debug)]
pub enum Reply {
    Read(Found),
    /// From a list that may be out of date.
    CachedList(Found),
    Written(Operation, Arc<StringMap>),
    /// A call failed, and this part of it is being tried again.
    Retrying(Operation, Arc<StringMap>, ErrorKind),
    Failed(Failure),
    Finished,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub operation: Operation,
    pub tags: Arc<StringMap>,
    pub error: Arc<CloudError>,
    pub cause: FailureCause,
}

/// What the failure turned out to be about. That is never another resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureCause {
    Service,
    ThisResource,
    TheseTags,
    /// A batch was refused, and its tags have been refused on other resources. One of its members is trying them alone.
    LikelyTheseTags,
    /// A read worked, and the resource was not in its answer.
    Absent,
}

type Replies = Vec<(ResourceId, Reply)>;

pub struct Dispatcher {
    drivers: Drivers,
    limits: RateLimits,
    rate_limits: BTreeMap<RateLimitId, RateLimitedQueue>,
    jobs: Jobs,
    running: FuturesUnordered<BoxFuture<'static, (Call, Result<ListPage, CloudError>)>>,
    wake: Option<Instant>,
    lease_guard: LeaseGuard,
    gives_up: bool,
}

impl Dispatcher {
    pub fn new(drivers: Drivers, limits: RateLimits, lease_guard: LeaseGuard) -> Self {
        Self {
            drivers,
            limits,
            rate_limits: BTreeMap::new(),
            jobs: Jobs::default(),
            running: FuturesUnordered::new(),
            wake: None,
            lease_guard,
            gives_up: false,
        }
    }

    /// For a command, which someone is waiting for: when every call fails, the rest are not tried, and say so.
    pub fn for_command(drivers: Drivers, limits: RateLimits) -> Self {
        Self {
            gives_up: true,
            ..Self::new(drivers, limits, LeaseGuard::Always)
        }
    }

    /// # Panics
    /// If there is no driver for the resource: the planner only yields resources of the connected cloud.
    pub fn submit(&mut self, id: ResourceId, request: Request, priority: Priority) {
        let driver = self
            .drivers
            .get(&id.kind())
            .expect("every kind of the cloud has a driver");
        let (service, operation) = (id.service(), request.operation);
        let rate_limit = self.rate_limits.entry(RateLimits::id(service, operation));
        let breaker = if self.gives_up {
            Breaker::for_command()
        } else {
            Breaker::default()
        };
        let rate_limit = rate_limit.or_insert_with(|| {
            RateLimitedQueue::new(self.limits.bucket(service, operation), breaker)
        });
        rate_limit.submit(id, request, priority, driver, &mut self.jobs);
    }

    /// Whether the resource can be read from a list, which costs less for each when many are read at once.
    pub fn is_listed(&self, id: &ResourceId) -> bool {
        self.drivers
            .get(&id.kind())
            .is_some_and(|driver| driver.list_of(id).is_some())
    }

    /// Takes back the resource's request. Returns false if a call is under way; [`Reply::Finished`] then follows it.
    pub fn withdraw(&mut self, id: &ResourceId) -> bool {
        self.jobs.withdraw(id)
    }

    pub fn drivers(&self) -> &Drivers {
        &self.drivers
    }

    pub fn lease_guard(&self) -> &LeaseGuard {
        &self.lease_guard
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Starts every call that may start now.
    pub fn launch(&mut self) {
        let now = Instant::now();
        self.wake = None;
        for rate_limit in self.rate_limits.values_mut() {
            while let Some(call) = rate_limit.next_call(&mut self.jobs, now) {
                let (driver, lease_guard) =
                    (self.drivers[&call.kind].clone(), self.lease_guard.clone());
                self.running.push(Box::pin(async move {
                    let result = lease_guard.guard(send(&*driver, &call)).await;
                    (call, result)
                }));
            }
            self.wake = self.wake.into_iter().chain(rate_limit.wake_at(now)).min();
        }
    }

    /// Waits for a call to end, or for the moment when [`launch`](Self::launch) can start another. Cancel-safe.
    pub async fn next(&mut self) -> Vec<(ResourceId, Reply)> {
        let (call, result) = tokio::select! {
            biased;
            Some(ended) = self.running.next() => ended,
            () = sleep_until(self.wake.unwrap_or_else(Instant::now)), if self.wake.is_some() => {
                self.wake = None;
                return Vec::new();
            }
            else => std::future::pending().await,
        };
        let mut replies = Replies::new();
        let Some(rate_limit) = self
            .rate_limits
            .get_mut(&RateLimits::id(call.kind.service(), call.operation))
        else {
            return replies;
        };
        let error = result.as_ref().err().filter(|_| self.gives_up).cloned();
        rate_limit.finish(call, result, &mut self.jobs, &mut replies);
        if let Some(error) = error {
            rate_limit.give_up_if_all_fail(error, &mut self.jobs, &mut replies);
        }
        replies
    }
}

async fn send(driver: &dyn Driver, call: &Call) -> Result<ListPage, CloudError> {
    let ids: Vec<ResourceId> = call
        .members
        .iter()
        .map(|member| member.id.clone())
        .collect();
    let request = async {
        if let CallOrigin::Listing(listing) = &call.origin {
            return driver.list(&listing.name, listing.cursor.as_deref()).await;
        }
        match (call.operation, Keys::new(call.tags.keys())) {
            (Operation::Read, _) => {
                return Ok(ListPage {
                    found: driver.read(&ids).await?,
                    next: None,
                });
            }
            (Operation::Set, Some(_)) => driver.set(&ids, &call.tags).await?,
            (Operation::Remove, Some(keys)) => driver.remove(&ids, &keys).await?,
            (Operation::RemoveValues, Some(keys)) => {
                driver.remove(&ids, &keys.only_with(&call.tags)).await?
            }
            (_, None) => {}
        }
        Ok(ListPage::default())
    };
    let timed_out = |_| {
        Err(CloudError::new(
            ErrorKind::Unavailable,
            call.kind.service().name(),
            "Timeout",
            "",
        ))
    };
    timeout(CALL_TIMEOUT, request)
        .await
        .unwrap_or_else(timed_out)
}
