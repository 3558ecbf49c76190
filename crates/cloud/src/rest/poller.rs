//! Waiting for a write that was accepted but is not yet done.

use std::time::Duration;

use pvc_tagger_core::backoff;
use tokio::time::{Instant, sleep};

use crate::{CloudError, ErrorKind};

const LIMIT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub struct Poller {
    deadline: Instant,
    looks: u32,
    retry_after: Option<Duration>,
}

impl Poller {
    /// `retry_after` is how long the service asked to be left alone.
    pub fn new(retry_after: Option<Duration>) -> Self {
        let retry_after = retry_after.map(|pause| pause.min(LIMIT));
        Self {
            deadline: Instant::now() + LIMIT,
            looks: 0,
            retry_after,
        }
    }

    /// Sleeps until it is time for another look. When time is up it fails, and `advice` ends the message.
    pub async fn wait(&mut self, action: &'static str, advice: &str) -> Result<(), CloudError> {
        if Instant::now() >= self.deadline {
            let message = format!(
                "the change was accepted but not seen within {} seconds{advice}",
                LIMIT.as_secs()
            );
            return Err(CloudError::new(
                ErrorKind::Unavailable,
                action,
                "Unconfirmed",
                &message,
            ));
        }
        self.looks += 1;
        let pause = backoff::pause(FIRST_PAUSE, LONGEST_PAUSE, self.looks);
        sleep(pause.max(self.retry_after.take().unwrap_or_default())).await;
        Ok(())
    }

    /// What a look found; `None` if it failed in a way that the next may not.
    pub fn tolerate<T>(&mut self, look: Result<T, CloudError>) -> Result<Option<T>, CloudError> {
        let in_time = |error: &CloudError| {
            Instant::now() + error.retry_after.unwrap_or_default() < self.deadline
        };
        match look {
            Ok(found) => Ok(Some(found)),
            Err(error)
                if matches!(
                    error.kind,
                    ErrorKind::Throttled | ErrorKind::Busy | ErrorKind::Unavailable
                ) && in_time(&error) =>
            {
                self.retry_after = error.retry_after;
                Ok(None)
            }
            Err(error) => Err(in_doubt(error)),
        }
    }
}

/// A failure after a write was accepted. Any other kind of error would promise that nothing was written.
pub fn in_doubt(error: CloudError) -> CloudError {
    CloudError {
        kind: ErrorKind::Unavailable,
        ..error
    }
}
