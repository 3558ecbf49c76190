//! Notices when every call fails, so that an outage or a missing permission causes no storm.

use std::time::Duration;

use tokio::time::Instant;

/// Failures in a row after which calls are spaced out, and the cause is presumed to be general.
const OPEN_AT: u32 = 4;
/// Further failures after which it is not worth trying the rest of the line.
const HOPELESS_AFTER: u32 = 8;
/// Further refusals that are put down to the resources, not the permission, if a call succeeded lately.
const BENEFIT_OF_DOUBT: u32 = 60;
const LATELY: Duration = Duration::from_secs(600);
const FORGET_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Breaker {
    strikes: u32,
    /// The last failure, or the last background call since.
    last: Option<Instant>,
    last_success: Option<Instant>,
}

impl Breaker {
    pub fn strike(&mut self, now: Instant) {
        self.strikes = self.strikes_at(now).saturating_add(1);
        self.last = Some(now);
    }

    pub fn succeeded(&mut self, now: Instant) {
        *self = Self { last_success: Some(now), ..Self::default() };
    }

    pub fn launched(&mut self, now: Instant) {
        self.strikes = self.strikes_at(now);
        self.last = Some(now);
    }

    pub fn is_open(&self, now: Instant) -> bool {
        self.strikes_at(now) >= OPEN_AT
    }

    /// Whether splitting a refused call would only find more refusals.
    pub fn refuses_all(&self, now: Instant) -> bool {
        self.strikes_at(now) >= self.tolerance(now)
    }

    pub fn is_hopeless(&self, now: Instant) -> bool {
        self.strikes_at(now) >= self.tolerance(now) + HOPELESS_AFTER
    }

    fn tolerance(&self, now: Instant) -> u32 {
        OPEN_AT + if self.last_success.is_some_and(|at| now < at + LATELY) { BENEFIT_OF_DOUBT } else { 0 }
    }

    /// While it is open, background calls go one at a time, up to two seconds apart.
    pub fn paused_until(&self) -> Option<Instant> {
        let last = self.last.filter(|_| self.strikes >= OPEN_AT)?;
        Some(last + Duration::from_millis(250 << self.strikes.saturating_sub(self.tolerance(last)).min(3)))
    }

    fn strikes_at(&self, now: Instant) -> u32 {
        if self.last.is_some_and(|last| now < last + FORGET_AFTER) { self.strikes } else { 0 }
    }
}
