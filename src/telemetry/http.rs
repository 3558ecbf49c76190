//! The probes and `/metrics`. Slow or idle clients cannot keep others out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;

use super::{Health, Metrics, Readiness};

/// When a connection comes on top of this many, the oldest is closed.
const MAX_CONNECTIONS: usize = 128;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub fn status(health: Arc<Health>) -> Router {
    let ready = async move || match health.readiness() {
        Readiness::Ready => (StatusCode::OK, "OK"),
        Readiness::Syncing => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the caches have not synced",
        ),
        Readiness::Unavailable => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the claims or the volumes cannot be watched",
        ),
    };
    let not_implemented = async || StatusCode::NOT_IMPLEMENTED;
    Router::new()
        .route("/healthz", get(async || "OK").head(not_implemented))
        .route("/readyz", get(ready))
        .method_not_allowed_fallback(not_implemented)
}

pub fn metrics(metrics: Arc<Metrics>) -> Router {
    let encode = async move || match metrics.encode() {
        Ok(text) => Ok((
            [(
                header::CONTENT_TYPE,
                "text/plain; version=0.0.4; charset=utf-8",
            )],
            text,
        )),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    Router::new().route("/metrics", get(encode))
}

pub async fn serve(listener: TcpListener, router: Router) {
    let connect = |stream| {
        let service = TowerToHyperService::new(router.clone());
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(16 << 10)
            .serve_connection(TokioIo::new(stream), service);
        tokio::time::timeout(CONNECTION_TIMEOUT, connection)
    };
    accept(listener, connect).await;
}

/// Gives each connection a task of its own, which runs what `connect` makes of it.
pub async fn accept<F>(listener: TcpListener, connect: impl Fn(TcpStream) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut open: VecDeque<AbortHandle> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(connect(stream)).abort_handle());
        // Lets a prompt client be answered before a flood of accepted ones pushes it out.
        tokio::task::yield_now().await;
    }
}
