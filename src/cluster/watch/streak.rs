//! A watch's failures in a row, and when they amount to losing it.

use std::time::Duration;

use pvc_tagger_core::backoff;
use tokio::time::Instant;

use crate::cluster::ApiError;

/// How long a watch may fail before what it delivered is too old to act on.
const STALE_AFTER: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// How a watch stood before its present failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriorState {
    NeverListed,
    Live,
    Unavailable,
}

#[derive(Default)]
pub struct Streak {
    /// When the first of the failed requests was sent.
    since: Option<Instant>,
    pub failures: u32,
    refusals: u32,
}

/// Forbidden, or not installed.
pub fn is_refusal(error: &ApiError) -> bool {
    error.is_forbidden() || error.is_not_found()
}

impl Streak {
    pub fn add(&mut self, error: &ApiError, since: Instant) {
        self.since.get_or_insert(since);
        self.failures = self.failures.saturating_add(1);
        self.refusals = if is_refusal(error) {
            self.refusals.saturating_add(1)
        } else {
            0
        };
    }

    /// One refusal proves nothing: one of several API servers may be starting, and then refuses everyone.
    pub fn makes_watch_unavailable(&self, past: PriorState) -> bool {
        let convincing = match past {
            PriorState::Unavailable => 1,
            PriorState::NeverListed => 2,
            PriorState::Live => 5,
        };
        self.refusals >= convincing
            || self
                .since
                .is_some_and(|since| since.elapsed() >= STALE_AFTER)
    }
}

pub fn pause(error: &ApiError, failures: u32) -> Duration {
    let longest = Duration::from_secs(if error.is_forbidden() { 10 } else { 4 });
    backoff::pause(FIRST_PAUSE, longest, failures).mul_f64(0.75 + fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn streak(statuses: &[u16]) -> Streak {
        let mut streak = Streak::default();
        for status in statuses {
            streak.add(
                &ApiError {
                    status: Some(*status),
                    message: String::new(),
                },
                Instant::now(),
            );
        }
        streak
    }

    #[tokio::test(start_paused = true)]
    async fn only_refusals_in_a_row_or_a_long_failure_make_a_watch_unavailable() {
        assert!(!streak(&[503, 503, 503, 503, 503, 403]).makes_watch_unavailable(PriorState::Live));
        assert!(!streak(&[403, 403, 403, 503, 403, 403]).makes_watch_unavailable(PriorState::Live));
        assert!(streak(&[403; 5]).makes_watch_unavailable(PriorState::Live));
        assert!(!streak(&[404]).makes_watch_unavailable(PriorState::NeverListed));
        assert!(streak(&[404, 404]).makes_watch_unavailable(PriorState::NeverListed));
        let one_failure = streak(&[500]);
        tokio::time::sleep(STALE_AFTER).await;
        assert!(one_failure.makes_watch_unavailable(PriorState::Live));
    }
}
