//! A token bucket that slows down when the other side says so.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub per_second: f64,
    pub burst: f64,
}

#[derive(Debug)]
pub struct TokenBucket {
    limit: Rate,
    per_second: f64,
    /// As of `at`, which lies ahead during a pause.
    tokens: f64,
    at: Instant,
}

impl TokenBucket {
    pub fn new(limit: Rate) -> Self {
        Self {
            limit,
            per_second: limit.per_second,
            tokens: limit.burst,
            at: Instant::now(),
        }
    }

    /// When the next token is there.
    pub fn ready_at(&self) -> Instant {
        self.at + Duration::from_secs_f64((1.0 - self.tokens).max(0.0) / self.per_second)
    }

    /// It lies in the past unless there is a pause.
    pub fn paused_until(&self) -> Instant {
        self.at
    }

    pub fn try_take(&mut self, now: Instant) -> bool {
        let is_ready = now >= self.ready_at();
        if is_ready {
            self.reserve(now);
        }
        is_ready
    }

    /// Takes the next token, even if it has yet to come. Returns when it may be used.
    pub fn reserve(&mut self, now: Instant) -> Instant {
        self.reserve_many(now, 1.0)
    }

    /// As [`reserve`](Self::reserve), for something that costs `tokens`. Whoever comes next waits for the rest of them.
    pub fn reserve_many(&mut self, now: Instant, tokens: f64) -> Instant {
        if now > self.at {
            self.tokens = (self.tokens + (now - self.at).as_secs_f64() * self.per_second)
                .min(self.limit.burst);
            self.at = now;
        }
        let turn = self.ready_at();
        self.tokens -= tokens;
        turn
    }

    /// Halves the rate and pauses. Calls that were under way together count as one signal.
    pub fn slow_down(&mut self, now: Instant, retry_after: Option<Duration>) {
        if self.at <= now {
            self.per_second = (self.per_second / 2.0).max(self.limit.per_second / 16.0);
        }
        self.tokens = self.tokens.min(0.0);
        self.at = self.at.max(
            now + retry_after
                .unwrap_or(Duration::from_millis(250))
                .min(Duration::from_secs(3600)),
        );
    }

    pub fn speed_up(&mut self) {
        self.per_second =
            (self.per_second + self.limit.per_second / 50.0).min(self.limit.per_second);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken_within(token_bucket: &mut TokenBucket, start: Instant, millis: u64) -> usize {
        (0..=millis)
            .map(|ms| {
                (0..)
                    .take_while(|_| token_bucket.try_take(start + Duration::from_millis(ms)))
                    .count()
            })
            .sum()
    }

    #[tokio::test(start_paused = true)]
    async fn gives_the_burst_and_then_the_rate() {
        let mut token_bucket = TokenBucket::new(Rate {
            per_second: 8.0,
            burst: 50.0,
        });
        assert_eq!(
            taken_within(&mut token_bucket, Instant::now(), 10_050),
            50 + 80
        );
    }

    #[tokio::test(start_paused = true)]
    async fn waits_out_retry_after_and_then_halves_the_rate_once() {
        let (mut token_bucket, now) = (
            TokenBucket::new(Rate {
                per_second: 8.0,
                burst: 50.0,
            }),
            Instant::now(),
        );
        token_bucket.slow_down(now, Some(Duration::from_secs(5)));
        token_bucket.slow_down(now, None);
        assert_eq!(taken_within(&mut token_bucket, now, 15_050), 40);
    }
}
