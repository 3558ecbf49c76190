//! HTTPS for `/validate`, with a bound on connections, on time and on the bytes in memory.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum_server::accept::Accept;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::certificate::Certificate;
use super::review::{Review, ReviewResult};
use super::turns::Turns;
use crate::telemetry::{Metrics, http};

/// A review holds the old and the new object, and etcd stores at most 1.5 MiB of each.
const MAX_REQUEST_BYTES: usize = 4 << 20;
/// Requests beyond this size take turns, so that all connections together hold at most 16 MiB.
const SMALL_REQUEST_BYTES: usize = 64 << 10;
const LARGE_REQUESTS_AT_ONCE: usize = 2;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, so that it never sends on one that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

struct Webhook {
    turns: Arc<Turns>,
    large_requests: Semaphore,
    metrics: Arc<Metrics>,
}

/// No review can be made of the request. The API server then admits the object.
#[derive(Debug, thiserror::Error)]
enum BadRequest {
    #[error("the request is larger than {} MiB", MAX_REQUEST_BYTES >> 20)]
    TooLarge,
    #[error("the request took longer than {REQUEST_TIMEOUT:?} to arrive")]
    TooSlow,
    #[error("cannot read the request: {0}")]
    Broken(#[from] axum::Error),
    #[error("the request is not an AdmissionReview: {0}")]
    NotAReview(#[from] serde_json::Error),
}

pub async fn serve(
    listener: TcpListener,
    certificate: Certificate,
    turns: Arc<Turns>,
    metrics: Arc<Metrics>,
) {
    let webhook = Webhook {
        turns,
        large_requests: Semaphore::new(LARGE_REQUESTS_AT_ONCE),
        metrics,
    };
    let router = Router::new()
        .route("/validate", post(validate))
        .with_state(Arc::new(webhook));
    let connect = |stream: tokio::net::TcpStream| {
        let (acceptor, router) = (certificate.acceptor(), router.clone());
        async move {
            stream.set_nodelay(true).ok()?;
            let (stream, router) = acceptor?.accept(stream, router).await.ok()?;
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(16 << 10)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
            connection.await.ok()
        }
    };
    http::accept(listener, connect).await;
}

async fn validate(State(webhook): State<Arc<Webhook>>, body: Body) -> Response {
    let answer = timeout(REQUEST_TIMEOUT, webhook.review(body))
        .await
        .unwrap_or(Err(BadRequest::TooSlow));
    match answer {
        Ok(review) => ([(header::CONTENT_TYPE, "application/json")], review).into_response(),
        Err(refusal) => {
            webhook
                .metrics
                .admission_reviews
                .with_label_values(&["unchecked"])
                .inc();
            (refusal.status(), refusal.to_string()).into_response()
        }
    }
}

impl Webhook {
    async fn review(&self, body: Body) -> Result<String, BadRequest> {
        let announced = body
            .size_hint()
            .exact()
            .and_then(|bytes| usize::try_from(bytes).ok());
        let _turn = match announced {
            Some(..=SMALL_REQUEST_BYTES) => None,
            Some(bytes) if bytes > MAX_REQUEST_BYTES => return Err(BadRequest::TooLarge),
            _ => self.large_requests.acquire().await.ok(),
        };
        let bytes = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await?;
        let Review { request } = serde_json::from_slice(&bytes)?;
        let verdict = self.turns.judge(&request).await;
        self.metrics
            .admission_reviews
            .with_label_values(&[verdict.name()])
            .inc();
        if let ReviewResult::Denied(reasons) = &verdict {
            tracing::debug!(
                namespace = &*request.namespace,
                ?reasons,
                "Refused an object"
            );
        }
        Ok(request.answer(&verdict).to_string())
    }
}

impl BadRequest {
    fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken(_) | Self::NotAReview(_) => StatusCode::BAD_REQUEST,
        }
    }
}
