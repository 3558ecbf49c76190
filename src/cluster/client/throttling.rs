//! Waits out an API server that says when to come back, as kubectl does.
//!
//! kube's own retries would also repeat a plain 503 until the request's time is up, and so hide what the server said.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use kube::Client;
use kube::client::Body;

use super::deadline;

/// As many as kubectl makes.
const MAX_RETRIES: usize = 10;
/// A server that asks for more is reported instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) async fn send_patiently(
    client: &Client,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let send = || client.send(Request::from_parts(head.clone(), body.clone().into()));
    for _ in 0..MAX_RETRIES {
        let response = send().await?;
        let Some(pause) = pause_asked_for(&response) else {
            return Ok(response);
        };
        drop(response);
        deadline::extend(pause);
        tokio::time::sleep(pause).await;
    }
    send().await
}

fn pause_asked_for(response: &Response<Body>) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS && !response.status().is_server_error() {
        return None;
    }
    let seconds = response
        .headers()
        .get(RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds)).filter(|pause| *pause <= LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::Instant;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(6);

    /// The final status, if any came in time, and the seconds spent. The server is silent after `refusals`.
    async fn ask(status: u16, retry_after: &'static str, refusals: usize) -> (Option<u16>, u64) {
        let asked = Arc::new(AtomicUsize::new(0));
        let server = tower::service_fn(move |_| {
            let is_silent = asked.fetch_add(1, Ordering::Relaxed) >= refusals;
            async move {
                if is_silent {
                    std::future::pending::<()>().await;
                }
                let response = Response::builder()
                    .status(status)
                    .header(RETRY_AFTER, retry_after);
                Ok::<_, Infallible>(response.body(Body::empty()).unwrap())
            }
        });
        let (client, began) = (Client::new(server, "default"), Instant::now());
        let answer =
            deadline::within(LIMIT, send_patiently(&client, Request::new(Body::empty()))).await;
        (
            answer.map(|answer| answer.unwrap().status().as_u16()),
            began.elapsed().as_secs(),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_are_bounded_and_do_not_count_as_silence() {
        assert_eq!(ask(429, "8", usize::MAX).await, (Some(429), 80));
        assert_eq!(ask(503, "1", usize::MAX).await, (Some(503), 10));
        assert_eq!(ask(429, "8", 2).await, (None, 16 + LIMIT.as_secs()));
    }

    #[tokio::test(start_paused = true)]
    async fn any_other_answer_is_final() {
        for (status, retry_after) in [
            (429, "61"),
            (429, "18446744073709551615"),
            (503, "soon"),
            (403, "1"),
        ] {
            assert_eq!(
                ask(status, retry_after, usize::MAX).await,
                (Some(status), 0)
            );
        }
    }
}
