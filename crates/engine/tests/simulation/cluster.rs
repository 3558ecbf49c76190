//! An API server whose watches lag and are not ordered among themselves, and whose patches can fail.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use pvc_tagger_core::index::{Update, WatchedKind};
use pvc_tagger_core::model::{
    Object, RecordWrite, StorageId, StorageKind, StorageObject, StoredRecord,
};
use pvc_tagger_engine::{RecordStore, WriteError};
use tokio::time::{Instant, sleep};

pub const VOLUMES: WatchedKind = WatchedKind::Storage(StorageKind::PersistentVolume);
pub const MAX_WATCH_LAG: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct State {
    pub rng: Rng,
    pub volumes: BTreeMap<StorageId, StorageObject>,
    pub fault_rate: f64,
    /// What each patch takes on top of the usual few milliseconds.
    pub delay: Duration,
    pub refuses_patches: bool,
    /// Volumes whose patches admission refuses.
    pub frozen: BTreeSet<StorageId>,
    /// Collections whose changes reach nobody.
    pub lost: HashSet<WatchedKind>,
    pub patches: usize,
    /// Watch events on their way, by when they arrive.
    pub in_transit: BTreeMap<(Instant, u64), Update>,
    last_arrival: HashMap<WatchedKind, Instant>,
    version: u64,
}

impl State {
    /// Order is kept within a collection.
    pub fn announce(&mut self, update: Update, watch: WatchedKind) {
        let arrival = Instant::now() + MAX_WATCH_LAG.mul_f64(self.rng.f64().powi(4));
        let arrival = *self
            .last_arrival
            .entry(watch)
            .and_modify(|last| *last = arrival.max(*last))
            .or_insert(arrival);
        self.version += 1;
        if !self.lost.contains(&watch) {
            self.in_transit.insert((arrival, self.version), update);
        }
    }

    /// Saves a change to a volume, as anyone's write would.
    pub fn save(&mut self, mut volume: StorageObject) -> StoredRecord {
        volume.record.version = (self.version + 1).to_string().into();
        self.announce(
            Update::Upsert(Object::Storage(Box::new(volume.clone()))),
            VOLUMES,
        );
        self.volumes
            .entry(volume.id.clone())
            .insert_entry(volume)
            .get()
            .record
            .clone()
    }

    fn patch(&mut self, write: &RecordWrite) -> Result<StoredRecord, WriteError> {
        let mut volume = self.volumes[&write.storage].clone();
        self.patches += 1;
        if self.refuses_patches {
            return Err(WriteError::Forbidden("forbidden".to_owned()));
        } else if self.frozen.contains(&write.storage) {
            return Err(WriteError::Refused("frozen".to_owned()));
        } else if self.rng.f64() < self.fault_rate {
            return Err(WriteError::Failed("unavailable".to_owned()));
        } else if volume.record.version != write.version {
            return Err(WriteError::Conflict(volume.record));
        }
        let is_change =
            std::mem::replace(&mut volume.record.text, write.text.clone()) != write.text;
        if !is_change {
            return Ok(volume.record);
        }
        let saved = self.save(volume);
        if self.rng.f64() < self.fault_rate / 2.0 {
            Err(WriteError::Failed("no answer".to_owned()))
        } else {
            Ok(saved)
        }
    }
}

#[derive(Clone, Default)]
pub struct Cluster(Arc<Mutex<State>>);

impl Cluster {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl RecordStore for Cluster {
    async fn write(&self, write: &RecordWrite) -> Result<StoredRecord, WriteError> {
        let pause = || sleep(Duration::from_millis(self.state().rng.u64(1..30)));
        let delay = self.state().delay;
        sleep(delay).await;
        pause().await;
        let result = self.state().patch(write);
        pause().await;
        result
    }
}
