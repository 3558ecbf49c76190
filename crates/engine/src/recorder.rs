//! Sends record writes to the API server, a bounded number at a time, urgent ones first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use pvc_tagger_cloud::lease_guard::LeaseGuard;
use pvc_tagger_core::model::{RecordWrite, ResourceId, StorageKind, StoredRecord};
use pvc_tagger_core::queue::{FairQueue, Priority};
use tokio::time::Instant;

use crate::{RecordStore, WriteError};

/// Further writes that only urgent resources may start.
const URGENT_RESERVE: usize = 4;
/// After this many refusals in a row, writes that are bound to be refused too are skipped for a while.
const MAX_REFUSALS: u32 = 8;
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

pub struct Recorded {
    pub resource: ResourceId,
    pub write: RecordWrite,
    /// `None` if the write was skipped.
    pub result: Option<Result<StoredRecord, WriteError>>,
}

pub struct Recorder {
    store: Arc<dyn RecordStore>,
    concurrency: usize,
    lease_guard: LeaseGuard,
    /// By resource, and position among its writes.
    waiting: FairQueue<(ResourceId, usize), RecordWrite>,
    running: FuturesUnordered<BoxFuture<'static, Recorded>>,
    open: HashMap<ResourceId, Open>,
    refusals: BTreeMap<StorageKind, Refusals>,
}

/// The writes of one resource.
struct Open {
    submitted: usize,
    waiting: usize,
    running: usize,
}

struct Refusals {
    in_a_row: u32,
    last: Instant,
    /// Whether the last was RBAC's, and so holds for every object of the kind.
    is_general: bool,
}

impl Recorder {
    pub fn new(store: Arc<dyn RecordStore>, concurrency: usize, lease_guard: LeaseGuard) -> Self {
        Self {
            store,
            concurrency,
            lease_guard,
            waiting: FairQueue::default(),
            running: FuturesUnordered::new(),
            open: HashMap::new(),
            refusals: BTreeMap::new(),
        }
    }

    pub fn submit(&mut self, id: &ResourceId, writes: Vec<RecordWrite>, priority: &Priority) {
        self.open.insert(
            id.clone(),
            Open {
                submitted: writes.len(),
                waiting: writes.len(),
                running: 0,
            },
        );
        for (position, write) in writes.into_iter().enumerate() {
            self.waiting
                .push((id.clone(), position), write, priority.clone());
        }
    }

    /// Takes back the resource's writes. Returns false if some are under way.
    pub fn withdraw(&mut self, id: &ResourceId) -> bool {
        let Some(open) = self.open.get_mut(id) else {
            return true;
        };
        for position in 0..std::mem::take(&mut open.submitted) {
            self.waiting.remove(&(id.clone(), position));
        }
        open.waiting = 0;
        if open.running == 0 {
            self.open.remove(id);
        }
        !self.has_writes(id)
    }

    pub fn has_writes(&self, id: &ResourceId) -> bool {
        self.open.contains_key(id)
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn launch(&mut self) {
        while let Some(((resource, _), write)) = self.next_write() {
            if let Some(open) = self.open.get_mut(&resource) {
                open.waiting -= 1;
                open.running += 1;
            }
            let (store, lease_guard, is_skipped) = (
                self.store.clone(),
                self.lease_guard.clone(),
                self.do_all_fail(&write),
            );
            self.running.push(Box::pin(async move {
                let result = if is_skipped {
                    None
                } else {
                    Some(lease_guard.guard(store.write(&write)).await)
                };
                Recorded {
                    resource,
                    write,
                    result,
                }
            }));
        }
    }

    fn next_write(&mut self) -> Option<((ResourceId, usize), RecordWrite)> {
        match self.running.len() {
            running if running < self.concurrency => self.waiting.pop(),
            running if running < self.concurrency + URGENT_RESERVE => self.waiting.pop_urgent(),
            _ => None,
        }
    }

    /// What admission says of some objects is never held against another that has yet to be tried.
    fn do_all_fail(&self, write: &RecordWrite) -> bool {
        self.refusals
            .get(&write.storage.kind)
            .is_some_and(|refusals| {
                let applies = refusals.is_general || write.is_retry;
                applies
                    && refusals.in_a_row >= MAX_REFUSALS
                    && refusals.last.elapsed() < REFUSAL_PAUSE
            })
    }

    /// Waits for a write to end. Cancel-safe.
    pub async fn next(&mut self) -> Recorded {
        let Some(recorded) = self.running.next().await else {
            return std::future::pending().await;
        };
        if let Some(open) = self.open.get_mut(&recorded.resource) {
            open.running -= 1;
            if open.running + open.waiting == 0 {
                self.open.remove(&recorded.resource);
            }
        }
        let kind = recorded.write.storage.kind;
        match &recorded.result {
            Some(Ok(_)) => _ = self.refusals.remove(&kind),
            Some(Err(error @ (WriteError::Forbidden(_) | WriteError::Refused(_)))) => {
                let in_a_row = self
                    .refusals
                    .get(&kind)
                    .map_or(0, |refusals| refusals.in_a_row)
                    .saturating_add(1);
                let is_general = matches!(error, WriteError::Forbidden(_));
                self.refusals.insert(
                    kind,
                    Refusals {
                        in_a_row,
                        last: Instant::now(),
                        is_general,
                    },
                );
            }
            Some(Err(WriteError::Conflict(_) | WriteError::Failed(_))) | None => {}
        }
        recorded
    }
}
