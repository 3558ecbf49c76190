//! Turns requests about single resources into paced, batched calls, and their results back into replies.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use pvc_tagger_core::Pairs;
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::resource::{Kind, ResourceId, Service};
use tokio::time::{Instant, sleep_until, timeout};

use super::lane::{Call, Lane};
use super::{CloudError, Driver, Drivers, Fault, Keys};
use crate::pace::{Pacer, Rate};

/// Drivers time out their own requests sooner; this bounds a call made of many.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Read,
    Set,
    Remove,
}

const OPERATIONS: [Operation; 3] = [Operation::Read, Operation::Set, Operation::Remove];

#[derive(Debug)]
pub struct Request {
    pub operation: Operation,
    /// Nothing for a read; keys with empty values for a removal.
    pub tags: Pairs,
    /// The resource has been refused on its own before, and would only spoil a batch.
    pub alone: bool,
    /// Several attempts in a row have failed, so a resource in its batch may be the cause.
    pub keeps_failing: bool,
}

/// A request gets a reply for each call that it was part of, and then [`Reply::Finished`].
#[derive(Debug)]
pub enum Reply {
    Read(Pairs),
    Set(Arc<Pairs>),
    Removed(Arc<Pairs>),
    /// These tags may or may not have been written, and are being tried again.
    InDoubt(Arc<Pairs>),
    Failed(Failure),
    Finished,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub operation: Operation,
    pub tags: Arc<Pairs>,
    pub error: Arc<CloudError>,
    /// Whether the error is known to be about this very resource.
    pub isolated: bool,
}

/// Overrides of the drivers' own rates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pacing {
    pub reads_per_second: Option<f64>,
    pub writes_per_second: Option<f64>,
    pub burst: Option<f64>,
}

pub(super) type Found = HashMap<ResourceId, Pairs>;
type LaneId = (Kind, Operation);
type Ended = (LaneId, Call, Result<Found, CloudError>);

pub struct Dispatcher {
    drivers: Drivers,
    lanes: BTreeMap<LaneId, Lane>,
    /// Clouds throttle by action, whatever the kind of resource.
    pacers: BTreeMap<(Service, Operation), Pacer>,
    running: FuturesUnordered<BoxFuture<'static, Ended>>,
    wake: Option<Instant>,
}

impl Dispatcher {
    pub fn new(drivers: Drivers, pacing: Pacing) -> Self {
        let (mut lanes, mut pacers) = (BTreeMap::new(), BTreeMap::new());
        for (&kind, driver) in &drivers {
            let capacity = driver.capacity();
            for operation in OPERATIONS {
                let (batch, rate, per_second) = match operation {
                    Operation::Read => (capacity.read_batch, capacity.read_rate, pacing.reads_per_second),
                    _ => (capacity.write_batch, capacity.write_rate, pacing.writes_per_second),
                };
                let rate = Rate {
                    per_second: per_second.unwrap_or(rate.per_second),
                    burst: pacing.burst.unwrap_or(rate.burst),
                };
                lanes.insert((kind, operation), Lane::new(operation, batch));
                pacers.insert((kind.service(), operation), Pacer::new(rate));
            }
        }
        Self { drivers, lanes, pacers, running: FuturesUnordered::new(), wake: None }
    }

    /// Queues a request. A resource has at most one at a time, so its calls can never overtake each other.
    ///
    /// # Panics
    /// If there is no driver for the resource: the planner only yields resources of the connected cloud.
    pub fn submit(&mut self, id: ResourceId, request: Request, priority: Priority) {
        let lane = self.lanes.get_mut(&(id.kind(), request.operation)).expect("every kind of the cloud has a driver");
        lane.submit(id, request, priority);
    }

    /// Takes back the resource's request. Returns false if a call is under way; [`Reply::Finished`] then follows it.
    pub fn withdraw(&mut self, id: &ResourceId) -> bool {
        OPERATIONS
            .iter()
            .all(|&operation| self.lanes.get_mut(&(id.kind(), operation)).is_none_or(|lane| lane.withdraw(id)))
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Starts every call that may start now. While `more_coming` says that further background requests are on
    /// their way to an operation, it lingers to fill its batches.
    pub fn launch(&mut self, more_coming: impl Fn(Operation) -> bool) {
        let now = Instant::now();
        let mut order: Vec<LaneId> = self.lanes.iter().filter(|(_, lane)| !lane.is_idle()).map(|(id, _)| *id).collect();
        // Lanes that share a pacer take turns, urgent ones first.
        order.sort_by_key(|id| self.lanes.get(id).map(|lane| (!lane.has_urgent(), lane.last_launch())));
        self.wake = None;
        for id @ (kind, operation) in order {
            let reading = operation != Operation::Read
                && self.lanes.get(&(kind, Operation::Read)).is_some_and(|lane| !lane.is_idle());
            let linger = reading || more_coming(operation);
            let parts =
                (self.lanes.get_mut(&id), self.pacers.get_mut(&(kind.service(), operation)), self.drivers.get(&kind));
            let (Some(lane), Some(pacer), Some(driver)) = parts else { continue };
            while let Some(ready) = lane.ready_at(now, linger).map(|ready| ready.max(pacer.ready_at())) {
                if ready > now {
                    self.wake = Some(self.wake.map_or(ready, |wake| wake.min(ready)));
                    break;
                }
                if let Some(call) = lane.next_call(now, linger) {
                    pacer.try_take(now);
                    let driver = driver.clone();
                    self.running.push(Box::pin(async move {
                        let result = timeout(CALL_TIMEOUT, send(&*driver, operation, &call)).await;
                        let timed_out = || CloudError::new(Fault::Unavailable, kind.service().name(), "Timeout", "");
                        (id, call, result.unwrap_or_else(|_| Err(timed_out())))
                    }));
                }
            }
        }
    }

    /// Waits for a call to end, or for the moment when [`launch`](Self::launch) can start another. Cancel-safe.
    pub async fn next(&mut self) -> Vec<(ResourceId, Reply)> {
        let (id, call, result) = tokio::select! {
            biased;
            Some(ended) = self.running.next() => ended,
            () = sleep_until(self.wake.unwrap_or_else(Instant::now)), if self.wake.is_some() => {
                self.wake = None;
                return Vec::new();
            }
            else => std::future::pending().await,
        };
        let now = Instant::now();
        if let Some(pacer) = self.pacers.get_mut(&(id.0.service(), id.1)) {
            match &result {
                Ok(_) => pacer.speed_up(),
                Err(error) if error.fault == Fault::Throttled || error.retry_after.is_some() => {
                    pacer.slow_down(now, error.retry_after)
                }
                Err(_) => {}
            }
        }
        self.lanes.get_mut(&id).map(|lane| lane.finish(call, result, now)).unwrap_or_default()
    }
}

async fn send(driver: &dyn Driver, operation: Operation, call: &Call) -> Result<Found, CloudError> {
    let ids = call.ids();
    match (operation, Keys::new(call.tags.keys())) {
        (Operation::Read, _) => return driver.read(&ids).await,
        (Operation::Set, Some(_)) => driver.set(&ids, &call.tags).await?,
        (Operation::Remove, Some(keys)) => driver.remove(&ids, &keys).await?,
        (_, None) => {}
    }
    Ok(Found::new())
}
