//! The rate limits that each cloud keeps, and our share of them. Every request draws on one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pvc_tagger_core::model::Service;
use tokio::time::{Instant, sleep_until};

use super::Operation;
use crate::pace::{Rate, TokenBucket};

/// Four fifths of EC2's rates and half of its burst. FSx, GCP and Azure document no less.
const READS: Rate = Rate {
    per_second: 16.0,
    burst: 50.0,
};
const WRITES: Rate = Rate {
    per_second: 8.0,
    burst: 50.0,
};
/// EFS has one limit for all calls, the CSI driver's included. AWS gives no number, and about 10 has been measured.
const ALL_OF_EFS: Rate = Rate {
    per_second: 8.0,
    burst: 20.0,
};

/// Overrides of the default rates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pacing {
    pub reads_per_second: Option<f64>,
    pub writes_per_second: Option<f64>,
    pub burst: Option<f64>,
}

/// A service, and the first of the operations that share one of its limits.
pub type RateLimitId = (Service, Operation);

#[derive(Clone, Default)]
pub struct RateLimits {
    pacing: Pacing,
    buckets: Arc<Mutex<BTreeMap<RateLimitId, Bucket>>>,
}

impl RateLimits {
    pub fn new(pacing: Pacing) -> Self {
        Self {
            pacing,
            buckets: Arc::default(),
        }
    }

    pub(super) fn id(service: Service, operation: Operation) -> RateLimitId {
        match (service, operation) {
            (Service::Efs, _) => (service, Operation::Read),
            (Service::Ec2, Operation::RemoveValues) => (service, Operation::Remove),
            (Service::Ec2 | Service::Fsx, _) | (_, Operation::Read) => (service, operation),
            (Service::Gcp | Service::Azure, _) => (service, Operation::Set),
        }
    }

    pub(super) fn bucket(&self, service: Service, operation: Operation) -> Bucket {
        let (reads, writes) = (
            self.rate(service, Operation::Read),
            self.rate(service, Operation::Set),
        );
        let new = || match (service, operation) {
            (Service::Efs, _) => Bucket::new(reads, writes),
            (_, Operation::Read) => Bucket::new(reads, reads),
            (_, Operation::Set | Operation::Remove | Operation::RemoveValues) => {
                Bucket::new(writes, writes)
            }
        };
        lock(&self.buckets)
            .entry(Self::id(service, operation))
            .or_insert_with(new)
            .clone()
    }

    fn rate(&self, service: Service, operation: Operation) -> Rate {
        let (default, per_second) = match operation {
            Operation::Read => (READS, self.pacing.reads_per_second),
            Operation::Set | Operation::Remove | Operation::RemoveValues => {
                (WRITES, self.pacing.writes_per_second)
            }
        };
        let default = if service == Service::Efs {
            ALL_OF_EFS
        } else {
            default
        };
        Rate {
            per_second: per_second.unwrap_or(default.per_second),
            burst: self.pacing.burst.unwrap_or(default.burst),
        }
    }
}

/// The dispatcher takes a token to start a call, so that calls go in its order. That pays for one request, and the
/// driver waits for a token of its own before each further one.
#[derive(Clone)]
pub(super) struct Bucket(Arc<Mutex<SharedTokens>>);

struct SharedTokens {
    token_bucket: TokenBucket,
    /// In tokens. The slower sort of request costs more, so each keeps its rate and a mix never passes the higher one.
    read_cost: f64,
    write_cost: f64,
    /// When each request that the dispatcher has paid for may go.
    prepaid: VecDeque<Instant>,
    last_prepaid: Instant,
    /// Whether a driver has taken a token of its own since then.
    is_contended: bool,
}

impl SharedTokens {
    fn reserve(&mut self, operation: Operation, now: Instant) -> Instant {
        let cost = if operation == Operation::Read {
            self.read_cost
        } else {
            self.write_cost
        };
        self.token_bucket.reserve_many(now, cost)
    }
}

impl Bucket {
    fn new(reads: Rate, writes: Rate) -> Self {
        let faster = if reads.per_second > writes.per_second {
            reads
        } else {
            writes
        };
        Self(Arc::new(Mutex::new(SharedTokens {
            token_bucket: TokenBucket::new(faster),
            read_cost: faster.per_second / reads.per_second,
            write_cost: faster.per_second / writes.per_second,
            prepaid: VecDeque::new(),
            last_prepaid: Instant::now(),
            is_contended: false,
        })))
    }

    /// When the dispatcher may start a call. Drivers book tokens ahead, and their polls could take every one for as
    /// long as there are writes to confirm. So among them one call at a time joins the line, and waits there.
    pub fn ready_at(&self) -> Instant {
        let tokens = lock(&self.0);
        if tokens.is_contended {
            tokens.last_prepaid.max(tokens.token_bucket.paused_until())
        } else {
            tokens.token_bucket.ready_at()
        }
    }

    pub fn prepay(&self, operation: Operation, now: Instant) {
        let mut tokens = lock(&self.0);
        let turn = tokens.reserve(operation, now);
        tokens.prepaid.push_back(turn);
        tokens.last_prepaid = turn;
        tokens.is_contended = false;
    }

    /// A call that ended without a request must not leave its token to a later one.
    pub fn keep_prepaid(&self, running_calls: usize) {
        let mut tokens = lock(&self.0);
        let unused = tokens.prepaid.len().saturating_sub(running_calls);
        tokens.prepaid.drain(..unused);
    }

    pub async fn take(&self, operation: Operation) {
        let turn = {
            let mut tokens = lock(&self.0);
            tokens.prepaid.pop_front().unwrap_or_else(|| {
                tokens.is_contended = true;
                tokens.reserve(operation, Instant::now())
            })
        };
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
    }

    pub fn speed_up(&self) {
        lock(&self.0).token_bucket.speed_up();
    }

    pub fn slow_down(&self, retry_after: Option<Duration>) {
        lock(&self.0)
            .token_bucket
            .slow_down(Instant::now(), retry_after);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use Operation::{Read, Remove, Set};

    use super::*;

    /// How many requests go out in ten seconds, with one caller sending each operation as fast as it may.
    async fn sent(service: Service, pacing: Pacing, operations: &[Operation]) -> usize {
        let (rate_limits, end) = (
            RateLimits::new(pacing),
            Instant::now() + Duration::from_millis(10_050),
        );
        let send = async |operation: &Operation| {
            let (bucket, mut sent) = (rate_limits.bucket(service, *operation), 0);
            while tokio::time::timeout_at(end, bucket.take(*operation))
                .await
                .is_ok()
            {
                sent += 1;
            }
            sent
        };
        futures::future::join_all(operations.iter().map(send))
            .await
            .into_iter()
            .sum()
    }

    #[tokio::test(start_paused = true)]
    async fn operations_share_the_budget_that_the_cloud_keeps() {
        let default = Pacing::default();
        assert_eq!(
            sent(Service::Efs, default, &[Read, Set, Remove]).await,
            20 + 80
        );
        assert_eq!(sent(Service::Azure, default, &[Set, Remove]).await, 50 + 80);
        assert_eq!(
            sent(Service::Ec2, default, &[Set, Remove]).await,
            2 * (50 + 80)
        );
        let faster = Pacing {
            reads_per_second: Some(16.0),
            ..default
        };
        assert_eq!(sent(Service::Efs, faster, &[Read]).await, 20 + 160);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rate_flag_does_not_split_the_budget_of_efs() {
        let slower_writes = Pacing {
            writes_per_second: Some(4.0),
            ..Pacing::default()
        };
        assert_eq!(sent(Service::Efs, slower_writes, &[Read]).await, 20 + 80);
        assert_eq!(sent(Service::Efs, slower_writes, &[Set]).await, 10 + 40);
        let slower_reads = Pacing {
            reads_per_second: Some(2.0),
            ..Pacing::default()
        };
        for pacing in [slower_writes, slower_reads] {
            assert!(
                sent(Service::Efs, pacing, &[Read, Set]).await < 20 + 80,
                "{pacing:?}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn polls_that_want_the_whole_budget_leave_new_calls_their_turn() {
        let pacing = Pacing {
            burst: Some(1.0),
            ..Pacing::default()
        };
        let bucket = RateLimits::new(pacing).bucket(Service::Gcp, Read);
        let end = Instant::now() + Duration::from_millis(10_050);
        let poll = async |_: usize| {
            let mut polls = 0;
            while tokio::time::timeout_at(end, bucket.take(Read))
                .await
                .is_ok()
            {
                polls += 1;
            }
            polls
        };
        let dispatch = async {
            let mut calls = 0;
            loop {
                while bucket.ready_at() > Instant::now() && Instant::now() < end {
                    sleep_until(bucket.ready_at()).await;
                }
                bucket.prepay(Read, Instant::now());
                if tokio::time::timeout_at(end, bucket.take(Read))
                    .await
                    .is_err()
                {
                    return calls;
                }
                calls += 1;
            }
        };
        let (polls, calls) =
            futures::future::join(futures::future::join_all((0..16).map(poll)), dispatch).await;
        assert!(calls >= 8, "{calls} calls");
        assert_eq!(polls.into_iter().sum::<usize>() + calls, 1 + 160);
    }
}
