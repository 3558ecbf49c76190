//! When resources are looked at again: timers and resync passes. Times count from the engine's start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pvc_tagger_core::model::ResourceId;
use tokio::time::Instant;

/// Resources that fail this close together wait equally long, so that they can share their next call.
const JITTER_WINDOW: Duration = Duration::from_millis(250);

pub type PassId = u32;

pub struct Schedule {
    started: Instant,
    rng: fastrand::Rng,
    timers: BTreeSet<(Duration, ResourceId)>,
    jitter: Option<(Duration, f64)>,
    resync_interval: Option<Duration>,
    next_resync: Option<Duration>,
    /// For each unfinished pass, how many resources it waits for.
    passes: BTreeMap<PassId, usize>,
    last_pass: PassId,
}

impl Schedule {
    pub fn new(resync_interval: Option<Duration>, seed: u64) -> Self {
        Self {
            started: Instant::now(),
            rng: fastrand::Rng::with_seed(seed),
            timers: BTreeSet::new(),
            jitter: None,
            resync_interval,
            next_resync: None,
            passes: BTreeMap::new(),
            last_pass: 0,
        }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// The time from which a pause that begins now is counted, and the factor that scales it.
    pub fn jitter(&mut self) -> (Duration, f64) {
        let now = self.now();
        let shared = self
            .jitter
            .filter(|(since, _)| now < *since + JITTER_WINDOW);
        *self
            .jitter
            .insert(shared.unwrap_or_else(|| (now, 0.7 + 0.3 * self.rng.f64())))
    }

    pub fn move_timer(&mut self, id: &ResourceId, from: Option<Duration>, to: Option<Duration>) {
        if let Some(from) = from {
            self.timers.remove(&(from, id.clone()));
        }
        if let Some(to) = to {
            self.timers.insert((to, id.clone()));
        }
    }

    pub fn pop_due_timer(&mut self) -> Option<ResourceId> {
        self.timers.first().filter(|(at, _)| *at <= self.now())?;
        self.timers.pop_first().map(|(_, id)| id)
    }

    pub fn resync_now(&mut self) {
        self.next_resync = Some(self.now());
    }

    pub fn is_resync_due(&self) -> bool {
        self.next_resync.is_some_and(|at| at <= self.now())
    }

    /// The next timer or resync, or one of the `others` if that is sooner.
    pub fn next_wake(&self, others: impl IntoIterator<Item = Option<Duration>>) -> Option<Instant> {
        let next = self
            .timers
            .first()
            .map(|(at, _)| *at)
            .into_iter()
            .chain(self.next_resync)
            .chain(others.into_iter().flatten())
            .min()?;
        Some(self.started + next)
    }

    /// Begins a pass and books the next, which does not wait for this one: a slow driver must not hold up the rest.
    pub fn begin_pass(&mut self) -> PassId {
        let now = self.now();
        self.next_resync = self
            .resync_interval
            .map(|interval| now + interval.mul_f64(0.9 + 0.2 * self.rng.f64()));
        self.last_pass = self.last_pass.wrapping_add(1);
        self.passes.insert(self.last_pass, 0);
        self.last_pass
    }

    pub fn join(&mut self, pass: PassId) {
        *self.passes.entry(pass).or_default() += 1;
    }

    pub fn leave(&mut self, pass: PassId) {
        self.passes.entry(pass).and_modify(|left| *left -= 1);
    }

    /// Whether a pass has ended since the last call.
    pub fn take_ended_pass(&mut self) -> bool {
        self.passes
            .first_entry()
            .filter(|oldest| *oldest.get() == 0)
            .map(|oldest| oldest.remove())
            .is_some()
    }
}
