//! Sends record writes to the API server, a bounded number at a time, urgent ones first.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use pvc_tagger_core::objects::{HolderId, StoredRecord};
use pvc_tagger_core::queue::{FairQueue, Priority};
use pvc_tagger_core::resource::ResourceId;
use tokio::time::Instant;

use crate::cluster::record::{RecordStore, WriteError};

/// Further writes that only urgent resources may start.
const URGENT_RESERVE: usize = 4;
/// After this many refusals in a row the permission is presumed missing, and not asked for again for a while.
const MAX_REFUSALS: u32 = 8;
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Write {
    pub holder: HolderId,
    pub version: Box<str>,
    pub text: Option<Box<str>>,
}

type Written = (ResourceId, Write, Result<StoredRecord, WriteError>);

pub struct Recorder {
    store: Arc<dyn RecordStore>,
    concurrency: usize,
    waiting: FairQueue<ResourceId, Write>,
    running: FuturesUnordered<BoxFuture<'static, Written>>,
    busy: HashSet<ResourceId>,
    refusals: u32,
    last_refusal: Option<(Instant, String)>,
}

impl Recorder {
    pub fn new(store: Arc<dyn RecordStore>, concurrency: usize) -> Self {
        let (waiting, running, busy) = Default::default();
        Self { store, concurrency, waiting, running, busy, refusals: 0, last_refusal: None }
    }

    pub fn submit(&mut self, id: ResourceId, write: Write, priority: Priority) {
        self.waiting.push(id, write, priority);
    }

    /// Takes back the resource's write. Returns false if it is under way.
    pub fn withdraw(&mut self, id: &ResourceId) -> bool {
        self.waiting.remove(id);
        !self.is_writing(id)
    }

    pub fn is_writing(&self, id: &ResourceId) -> bool {
        self.busy.contains(id)
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn launch(&mut self) {
        while let Some((id, write)) = match self.running.len() {
            running if running < self.concurrency => self.waiting.pop(),
            running if running < self.concurrency + URGENT_RESERVE => self.waiting.pop_urgent(),
            _ => None,
        } {
            self.busy.insert(id.clone());
            let store = self.store.clone();
            let presumed = self.presumed_refusal().cloned();
            self.running.push(Box::pin(async move {
                let result = match presumed {
                    Some(cause) => Err(WriteError::Refused(cause)),
                    None => store.write(&write.holder, &write.version, write.text.as_deref()).await,
                };
                (id, write, result)
            }));
        }
    }

    fn presumed_refusal(&self) -> Option<&String> {
        self.last_refusal
            .as_ref()
            .filter(|(at, _)| self.refusals >= MAX_REFUSALS && at.elapsed() < REFUSAL_PAUSE)
            .map(|(_, cause)| cause)
    }

    /// Waits for a write to end. Cancel-safe.
    pub async fn next(&mut self) -> Written {
        let Some(written) = self.running.next().await else { return std::future::pending().await };
        self.busy.remove(&written.0);
        match &written.2 {
            Ok(_) => self.refusals = 0,
            Err(WriteError::Refused(cause)) if self.presumed_refusal().is_none() => {
                self.refusals = self.refusals.saturating_add(1);
                self.last_refusal = Some((Instant::now(), cause.clone()));
            }
            Err(_) => {}
        }
        written
    }
}
