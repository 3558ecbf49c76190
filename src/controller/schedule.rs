//! When resources are looked at again: retries and resync passes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pvc_tagger_core::resource::ResourceId;
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// How long another writer of a record gets to write the tags that go with it.
const GRACE: Duration = Duration::from_secs(30);
/// Resources that fail this close together get the same jitter, so that they can share their next call.
const JITTER_WINDOW: Duration = Duration::from_millis(250);

pub struct Schedule {
    rng: fastrand::Rng,
    retries: BTreeSet<(Instant, ResourceId)>,
    jitter: Option<(Instant, f64)>,
    resync_interval: Option<Duration>,
    next_resync: Option<Instant>,
    /// For each unfinished pass, how many resources it waits for.
    passes: BTreeMap<u64, usize>,
    last_pass: u64,
}

impl Schedule {
    pub fn new(resync_interval: Option<Duration>, seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self {
            rng,
            retries: BTreeSet::new(),
            jitter: None,
            resync_interval,
            next_resync: None,
            passes: BTreeMap::new(),
            last_pass: 0,
        }
    }

    /// Books a retry after the `failures`th failure in a row, and returns its time.
    pub fn retry(&mut self, id: &ResourceId, failures: u32) -> Instant {
        let now = Instant::now();
        let shared = self.jitter.filter(|(since, _)| now < *since + JITTER_WINDOW);
        let (since, jitter) = *self.jitter.insert(shared.unwrap_or_else(|| (now, 0.7 + 0.3 * self.rng.f64())));
        let at = since + (FIRST_RETRY * (1 << failures.saturating_sub(1).min(16))).min(LONGEST_RETRY).mul_f64(jitter);
        self.retries.insert((at, id.clone()));
        at
    }

    /// Books a look at a resource whose record someone else wrote, and returns its time.
    pub fn after_grace(&mut self, id: &ResourceId) -> Instant {
        let at = Instant::now() + GRACE;
        self.retries.insert((at, id.clone()));
        at
    }

    pub fn cancel_retry(&mut self, id: &ResourceId, at: Instant) {
        self.retries.remove(&(at, id.clone()));
    }

    pub fn retries(&self) -> usize {
        self.retries.len()
    }

    pub fn due_retry(&mut self, now: Instant) -> Option<ResourceId> {
        self.retries.first().filter(|(at, _)| *at <= now)?;
        self.retries.pop_first().map(|(_, id)| id)
    }

    pub fn is_resync_due(&self, now: Instant) -> bool {
        self.next_resync.is_some_and(|at| at <= now)
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.retries.first().map(|(at, _)| *at).into_iter().chain(self.next_resync).min()
    }

    /// Begins a pass and books the next, which does not wait for this one: a slow driver must not hold up the rest.
    pub fn begin_pass(&mut self) -> u64 {
        self.next_resync =
            self.resync_interval.map(|interval| Instant::now() + interval.mul_f64(0.9 + 0.2 * self.rng.f64()));
        self.last_pass += 1;
        self.passes.insert(self.last_pass, 0);
        self.last_pass
    }

    pub fn join(&mut self, pass: u64) {
        *self.passes.entry(pass).or_default() += 1;
    }

    pub fn leave(&mut self, pass: u64) {
        self.passes.entry(pass).and_modify(|left| *left -= 1);
    }

    /// Whether a pass has ended since the last call.
    pub fn take_ended_pass(&mut self) -> bool {
        self.passes.first_entry().filter(|oldest| *oldest.get() == 0).map(|oldest| oldest.remove()).is_some()
    }
}
