//! Spaces out a rate limit's background calls while all of them fail, so that an outage or a missing permission causes
//! no storm. It only delays: every result that a resource gets comes from a call that was made for it.

use std::time::Duration;

use tokio::time::Instant;

use super::call::Background;

/// Unanswered calls in a row after which the next are spaced out.
const SILENCES_TOLERATED: u32 = 4;
/// And after which no resource can be the cause.
const SILENCES_IN_AN_OUTAGE: u32 = 8;
/// Enough to split several batches down to one resource and one key, where the first success may lie.
const REFUSALS_TOLERATED: u32 = 128;
/// A command gives up instead of slowing down, so it had better be sure.
const REFUSALS_TOLERATED_BY_A_COMMAND: u32 = 1000;
/// For this long after a success, refusals are put down to resources and tags rather than to the permission.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(300);
const GAP_PER_FAILURE: Duration = Duration::from_millis(250);
const LONGEST_GAP: Duration = Duration::from_secs(6);
const FORGET_AFTER: Duration = Duration::from_secs(60);

pub struct Breaker {
    refusals_tolerated: u32,
    /// Both since the last success.
    silences: u32,
    refusals: u32,
    last_call: Option<Instant>,
    last_success: Option<Instant>,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            refusals_tolerated: REFUSALS_TOLERATED,
            silences: 0,
            refusals: 0,
            last_call: None,
            last_success: None,
        }
    }
}

impl Breaker {
    pub fn for_command() -> Self {
        Self {
            refusals_tolerated: REFUSALS_TOLERATED_BY_A_COMMAND,
            ..Self::default()
        }
    }

    pub fn sent(&mut self, now: Instant) {
        if self.last_call.is_some_and(|last| now > last + FORGET_AFTER) {
            self.reset();
        }
        self.last_call = Some(now);
    }

    pub fn succeeded(&mut self, now: Instant) {
        self.reset();
        self.last_success = Some(now);
    }

    fn reset(&mut self) {
        self.silences = 0;
        self.refusals = 0;
    }

    pub fn unanswered(&mut self) {
        self.silences = self.silences.saturating_add(1);
    }

    /// A refusal is an answer, so it ends an outage.
    pub fn refused(&mut self, now: Instant) {
        self.silences = 0;
        if self
            .last_success
            .is_none_or(|at| now > at + BENEFIT_OF_DOUBT)
        {
            self.refusals = self.refusals.saturating_add(1);
        }
    }

    pub fn is_outage(&self) -> bool {
        self.silences >= SILENCES_IN_AN_OUTAGE
    }

    pub fn do_all_fail(&self) -> bool {
        self.is_outage() || self.refusals >= self.refusals_tolerated
    }

    /// When `lane` may send next, if that is not at any time. Refusals never hold up a first try: it costs no more
    /// than it would if it worked, and may be for a resource that has nothing in common with the refused ones.
    pub fn holds_until(&self, lane: Background) -> Option<Instant> {
        let beyond =
            |failures: u32, tolerated: u32| failures.saturating_add(1).saturating_sub(tolerated);
        let refusals = if lane == Background::Fresh {
            0
        } else {
            beyond(self.refusals, self.refusals_tolerated)
        };
        let excess = beyond(self.silences, SILENCES_TOLERATED).max(refusals);
        self.last_call
            .filter(|_| excess > 0)
            .map(|last| last + GAP_PER_FAILURE.saturating_mul(excess).min(LONGEST_GAP))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(now: Instant, silences: u32, refusals: u32) -> Breaker {
        let mut breaker = Breaker::default();
        breaker.sent(now);
        (0..refusals).for_each(|_| breaker.refused(now));
        (0..silences).for_each(|_| breaker.unanswered());
        breaker
    }

    #[test]
    fn silence_slows_every_line_and_refusals_spare_first_tries() {
        let now = Instant::now();
        let gaps = |breaker: Breaker| {
            [Background::Fresh, Background::Pieces].map(|lane| {
                breaker
                    .holds_until(lane)
                    .map_or(0, |until| (until - now).as_millis())
            })
        };
        assert_eq!(gaps(after(now, 3, 127)), [0, 0]);
        assert_eq!(gaps(after(now, 5, 0)), [500, 500]);
        assert_eq!(gaps(after(now, 0, 1000)), [0, 6000]);
    }

    #[test]
    fn one_success_lifts_it_and_excuses_refusals_for_a_while() {
        let now = Instant::now();
        let mut breaker = after(now, 200, 200);
        breaker.succeeded(now);
        (0..200).for_each(|_| breaker.refused(now + BENEFIT_OF_DOUBT));
        assert_eq!(breaker.holds_until(Background::Retries), None);
        (0..200).for_each(|_| breaker.refused(now + 2 * BENEFIT_OF_DOUBT));
        assert!(breaker.do_all_fail());
    }
}
