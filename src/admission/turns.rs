//! Shares the judge between namespaces, so that one with costly templates delays only itself.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::judge::Reviewer;
use super::review::{ReviewRequest, ReviewResult, WhyUnchecked};

/// Namespaces are spread over this many, so that they cost no memory.
const LANES: usize = 256;
/// Well within the time that the API server waits for an answer.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// After a review that took longer, its lane rests for as long again.
const COSTLY: Duration = Duration::from_millis(2);
const CATCH_UP_EVERY: Duration = Duration::from_millis(100);

pub struct Turns {
    judge: Mutex<Reviewer>,
    lanes: Vec<Arc<tokio::sync::Mutex<()>>>,
    hasher: RandomState,
}

impl Turns {
    pub fn new(judge: Reviewer) -> Self {
        Self {
            judge: Mutex::new(judge),
            lanes: (0..LANES).map(|_| Arc::default()).collect(),
            hasher: RandomState::new(),
        }
    }

    pub async fn judge(&self, request: &ReviewRequest<'_>) -> ReviewResult {
        let lane = &self.lanes[self.hasher.hash_one(&request.namespace) as usize % LANES];
        let Ok(turn) = timeout(LONGEST_WAIT, lane.clone().lock_owned()).await else {
            return ReviewResult::Unchecked(WhyUnchecked::Busy);
        };
        self.lock().catch_up();
        let began = Instant::now();
        let verdict = self.lock().judge(request);
        let took = began.elapsed();
        if took > COSTLY {
            tokio::spawn(async move {
                sleep(took).await;
                drop(turn);
            });
        }
        verdict
    }

    /// Without requests, updates would pile up.
    pub async fn keep_up(&self) {
        loop {
            self.lock().catch_up();
            sleep(CATCH_UP_EVERY).await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Reviewer> {
        self.judge.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
