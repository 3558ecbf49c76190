//! The token bucket with which the fakes throttle.

use std::time::Instant;

/// A token bucket's size and refill rate.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub burst: f64,
    pub per_second: f64,
}

pub(crate) struct Bucket {
    tokens: f64,
    refilled: Instant,
}

impl Default for Bucket {
    /// Full, whatever its quota turns out to be.
    fn default() -> Self {
        Self {
            tokens: f64::INFINITY,
            refilled: Instant::now(),
        }
    }
}

impl Bucket {
    /// Spends a token if there is one.
    pub fn take(&mut self, quota: Quota) -> bool {
        let now = Instant::now();
        self.tokens = quota
            .burst
            .min(self.tokens + (now - self.refilled).as_secs_f64() * quota.per_second);
        self.refilled = now;
        let available = self.tokens >= 1.0;
        if available {
            self.tokens -= 1.0;
        }
        available
    }
}
