//! How long to wait after failures in a row.

use std::time::Duration;

/// `first` after one failure, and twice as long after each further one, up to `longest`.
pub fn pause(first: Duration, longest: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
        .min(longest)
}
