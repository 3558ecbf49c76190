//! Until when this process may write: what the Lease gives to those who send requests.

use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Clone)]
pub enum LeaseGuard {
    /// For a command, which takes no Lease.
    Always,
    /// Until the latest time published, and not at all before the first.
    Leased(watch::Receiver<Option<Instant>>),
}

impl LeaseGuard {
    pub fn is_valid(&self) -> bool {
        match self {
            Self::Always => true,
            Self::Leased(deadline) => deadline
                .borrow()
                .is_some_and(|deadline| Instant::now() < deadline),
        }
    }

    /// Lets `call` move only while the lease guard is valid, and leaves it hanging for good once it is not.
    ///
    /// A call may fetch a token or read before it writes, and a process may be frozen at any point of that.
    /// So the check comes before every step of the call, not only before the first.
    pub async fn guard<T>(self, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        std::future::poll_fn(|context| {
            if self.is_valid() {
                call.as_mut().poll(context)
            } else {
                Poll::Pending
            }
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_that_outlasts_the_lease_guard_does_not_take_its_next_step() {
        let second = Duration::from_secs(1);
        for (preparation, expected) in [(second, 1), (3 * second, 0)] {
            let (_lease, deadline) = watch::channel(Some(Instant::now() + 2 * second));
            let mut writes = 0;
            let call = async {
                sleep(preparation).await;
                writes += 1;
            };
            _ = timeout(10 * second, LeaseGuard::Leased(deadline).guard(call)).await;
            assert_eq!(writes, expected);
        }
    }
}
