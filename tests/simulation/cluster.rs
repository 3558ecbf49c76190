//! An API server whose watches lag and are not ordered among themselves, and whose patches can fail.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use pvc_tagger::cluster::record::{RecordStore, WriteError};
use pvc_tagger_core::index::Update;
use pvc_tagger_core::objects::{Holder, HolderId, StoredRecord};
use tokio::time::{Instant, sleep};

pub const MAX_WATCH_LAG: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct State {
    pub rng: Rng,
    pub volumes: BTreeMap<HolderId, Holder>,
    pub fault_rate: f64,
    pub refuses_patches: bool,
    pub patches: usize,
    /// Watch events on their way, by when they arrive.
    pub in_transit: BTreeMap<(Instant, u64), Update>,
    last_arrival: HashMap<std::mem::Discriminant<Update>, Instant>,
    version: u64,
}

impl State {
    /// `watch` is any update of the same watch, within which order is kept.
    pub fn announce(&mut self, update: Update, watch: std::mem::Discriminant<Update>) {
        let arrival = Instant::now() + MAX_WATCH_LAG.mul_f64(self.rng.f64().powi(4));
        let arrival = *self.last_arrival.entry(watch).and_modify(|last| *last = arrival.max(*last)).or_insert(arrival);
        self.version += 1;
        self.in_transit.insert((arrival, self.version), update);
    }

    /// Saves a change to a volume, as anyone's write would.
    pub fn save(&mut self, mut volume: Holder) -> StoredRecord {
        volume.record.version = (self.version + 1).to_string().into();
        let update = Update::Holder(Box::new(volume.clone()));
        self.announce(update.clone(), std::mem::discriminant(&update));
        self.volumes.entry(volume.id.clone()).insert_entry(volume).get().record.clone()
    }

    fn patch(&mut self, id: &HolderId, version: &str, text: Option<&str>) -> Result<StoredRecord, WriteError> {
        let mut volume = self.volumes[id].clone();
        self.patches += 1;
        if self.refuses_patches {
            return Err(WriteError::Refused("forbidden".to_owned()));
        } else if self.rng.f64() < self.fault_rate {
            return Err(WriteError::Failed("unavailable".to_owned()));
        } else if *volume.record.version != *version {
            return Err(WriteError::Conflict(volume.record));
        }
        volume.record.text = text.map(Box::from);
        let saved = self.save(volume);
        if self.rng.f64() < self.fault_rate / 2.0 { Err(WriteError::Failed("no answer".to_owned())) } else { Ok(saved) }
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
    async fn write(&self, holder: &HolderId, version: &str, text: Option<&str>) -> Result<StoredRecord, WriteError> {
        let pause = || sleep(Duration::from_millis(self.state().rng.u64(1..30)));
        pause().await;
        let result = self.state().patch(holder, version, text);
        pause().await;
        result
    }
}
