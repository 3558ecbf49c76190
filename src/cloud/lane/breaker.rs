//! Notices when every call fails, so that an outage or a missing permission causes no storm.

use std::time::Duration;

use tokio::time::Instant;

/// Failures in a row after which the cause is presumed to be general.
const OPEN_AT: u32 = 4;
/// Failures in a row after which it is not worth trying the rest of the line.
const HOPELESS_AT: u32 = 12;
const FORGET_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Breaker {
    strikes: u32,
    /// The last failure, or the last background call since.
    last: Option<Instant>,
}

impl Breaker {
    pub fn strike(&mut self, now: Instant) {
        self.strikes = self.strikes_at(now).saturating_add(1);
        self.last = Some(now);
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn launched(&mut self, now: Instant) {
        self.strikes = self.strikes_at(now);
        self.last = Some(now);
    }

    pub fn is_open(&self, now: Instant) -> bool {
        self.strikes_at(now) >= OPEN_AT
    }

    pub fn is_hopeless(&self, now: Instant) -> bool {
        self.strikes_at(now) >= HOPELESS_AT
    }

    /// While it is open, background calls go one at a time, up to two seconds apart.
    pub fn paused_until(&self) -> Option<Instant> {
        let doublings = self.strikes.checked_sub(OPEN_AT)?.min(3);
        Some(self.last? + Duration::from_millis(250 << doublings))
    }

    fn strikes_at(&self, now: Instant) -> u32 {
        if self.last.is_some_and(|last| now < last + FORGET_AFTER) { self.strikes } else { 0 }
    }
}
