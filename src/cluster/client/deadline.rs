//! A request's time limit, which is meant for a silent server and so leaves out the waits that have a known reason.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

tokio::task_local! {
    // The limit is set by the caller and extended by a layer of the client, and kube passes nothing between the two.
    static DEADLINE: Cell<Instant>;
}

/// `None` if time ran out.
pub(super) async fn within<T>(limit: Duration, request: impl Future<Output = T>) -> Option<T> {
    let watch = async {
        let mut request = pin!(request);
        loop {
            let deadline = DEADLINE.with(Cell::get);
            match timeout_at(deadline, &mut request).await {
                Ok(answer) => return Some(answer),
                Err(_) if DEADLINE.with(Cell::get) == deadline => return None,
                Err(_) => {}
            }
        }
    };
    DEADLINE
        .scope(Cell::new(Instant::now() + limit), watch)
        .await
}

/// Gives the request that is being made this much longer, if it has a limit.
pub(super) fn extend(by: Duration) {
    _ = DEADLINE.try_with(|deadline| deadline.set(deadline.get() + by));
}
