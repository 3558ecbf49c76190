//! A proxy in front of the test cluster's API server, for the faults of a network or a load balancer.
//!
//! It speaks plain HTTP on loopback and passes each caller's own token on, so the server still decides its rights.

mod requests;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::stream;
use http::StatusCode;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use serde_json::json;
use tokio::sync::watch;

use self::requests::Request;
pub use self::requests::Requests;
use super::Cluster;
use super::rbac::User;
use crate::http::{HangUp, Server};
use crate::wait;

/// Longer than any watch, which the testbed's usual timeout would cut short.
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Proxy {
    cluster: Arc<Cluster>,
    shared: Arc<Shared>,
    server: Server,
}

struct Shared {
    client: reqwest::Client,
    upstream: String,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    log: Vec<Request>,
    refusals: Vec<Refusal>,
    watches: Vec<Watch>,
}

struct Refusal {
    status: StatusCode,
    which: Requests,
    turns_left: usize,
}

/// A watch that the server accepted.
struct Watch {
    request: Request,
    flow: watch::Sender<Flow>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Open,
    Silent,
    Dropped,
}

impl Proxy {
    pub fn start(cluster: &Arc<Cluster>) -> Self {
        let shared = Arc::new(Shared {
            client: cluster.api.client().clone(),
            upstream: cluster.api.url().to_owned(),
            traffic: Mutex::default(),
        });
        let server = Server::start(Router::new().fallback(answer).with_state(shared.clone()));
        Self {
            cluster: cluster.clone(),
            shared,
            server,
        }
    }

    /// The same user, with a kubeconfig that leads through this proxy.
    pub fn route(&self, user: &User) -> User {
        let mut routed = user.clone();
        routed.kubeconfig = self
            .cluster
            .write_kubeconfig(json!({"server": self.server.url()}), user.token());
        routed
    }

    /// How many matching requests have arrived, refused ones included.
    pub fn count(&self, which: Requests) -> usize {
        self.shared
            .traffic()
            .log
            .iter()
            .filter(|request| which.matches(request))
            .count()
    }

    /// Waits until at least `count` matching requests have arrived.
    #[track_caller]
    pub fn expect_requests(&self, which: Requests, count: usize) {
        wait::until_eq(&format!("requests like {which:?}"), count, || {
            self.count(which).min(count)
        });
    }

    /// Waits until a watch of each of these resources is open and delivering.
    #[track_caller]
    pub fn expect_watches(&self, resources: &[&str]) {
        for resource in resources {
            let is_wanted =
                |watch: &Watch| watch.request.resource == *resource && watch.is_delivering();
            wait::until(&format!("a watch of {resource}"), || {
                self.shared.traffic().watches.iter().any(is_wanted)
            });
        }
    }

    /// Answers matching requests with `status` until [`Self::heal`]. The refusal that was added last wins.
    pub fn refuse(&self, status: StatusCode, which: Requests) {
        self.refuse_times(status, which, usize::MAX);
    }

    /// Answers the next `times` matching requests with `status`.
    pub fn refuse_times(&self, status: StatusCode, which: Requests, times: usize) {
        self.shared.traffic().refusals.push(Refusal {
            status,
            which,
            turns_left: times,
        });
    }

    /// Ends every refusal.
    pub fn heal(&self) {
        self.shared.traffic().refusals.clear();
    }

    /// Leaves the watches that are open now connected, but passes nothing more down them, as when a NAT gateway
    /// forgets an idle connection. New requests work.
    pub fn silence_watches(&self) {
        for watch in &self.shared.traffic().watches {
            watch.flow.send_replace(Flow::Silent);
        }
    }

    /// Closes the connection of every watch, without ending its response.
    pub fn drop_watches(&self) {
        for watch in self.shared.traffic().watches.drain(..) {
            watch.flow.send_replace(Flow::Dropped);
        }
    }
}

impl Watch {
    fn is_delivering(&self) -> bool {
        !self.flow.is_closed() && *self.flow.borrow() == Flow::Open
    }
}

impl Shared {
    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn forward(&self, head: &Parts, body: Bytes) -> reqwest::Result<reqwest::Response> {
        let target = head
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let mut request = self
            .client
            .request(head.method.clone(), format!("{}{target}", self.upstream));
        for name in [ACCEPT, AUTHORIZATION, CONTENT_TYPE] {
            if let Some(value) = head.headers.get(&name) {
                request = request.header(name, value);
            }
        }
        request.body(body).timeout(UPSTREAM_TIMEOUT).send().await
    }
}

impl Traffic {
    /// Logs the request, and returns the status to refuse it with, if any.
    fn admit(&mut self, request: &Request) -> Option<StatusCode> {
        let applies =
            |refusal: &&mut Refusal| refusal.turns_left > 0 && refusal.which.matches(request);
        let status = self.refusals.iter_mut().rev().find(applies).map(|refusal| {
            refusal.turns_left -= 1;
            refusal.status
        });
        self.log.push(Request {
            refused_with: status.map(|status| status.as_u16()),
            ..request.clone()
        });
        status
    }
}

async fn answer(State(shared): State<Arc<Shared>>, head: Parts, body: Bytes) -> Response {
    let request = Request::new(&head.method, &head.uri);
    if let Some(status) = shared.traffic().admit(&request) {
        return failure(status);
    }
    let Ok(upstream) = shared.forward(&head, body).await else {
        return hang_up();
    };
    let status = upstream.status();
    let headers = http::HeaderMap::from_iter(
        upstream
            .headers()
            .get(CONTENT_TYPE)
            .map(|v| (CONTENT_TYPE, v.clone())),
    );
    if request.verb == "watch" && status.is_success() {
        let (flow, changes) = watch::channel(Flow::Open);
        shared.traffic().watches.push(Watch { request, flow });
        return (
            status,
            headers,
            Body::from_stream(stream::try_unfold((upstream, changes), relay)),
        )
            .into_response();
    }
    match upstream.bytes().await {
        Ok(body) => (status, headers, body).into_response(),
        Err(_) => hang_up(),
    }
}

type Relay = (reqwest::Response, watch::Receiver<Flow>);

/// The next piece of a watch's response. An error closes the connection.
async fn relay((mut upstream, mut flow): Relay) -> io::Result<Option<(Bytes, Relay)>> {
    let chunk = tokio::select! {
        biased;
        _ = flow.wait_for(|flow| *flow != Flow::Open) => None,
        chunk = upstream.chunk() => Some(chunk),
    };
    match chunk {
        Some(chunk) => Ok(chunk
            .map_err(io::Error::other)?
            .map(|bytes| (bytes, (upstream, flow)))),
        None => {
            _ = flow.wait_for(|flow| *flow == Flow::Dropped).await;
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
}

/// A refusal in the API server's own format.
fn failure(status: StatusCode) -> Response {
    let body = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": status.as_u16(),
        "reason": status.canonical_reason().unwrap_or_default().replace(' ', ""),
        "message": format!("the proxy answered {status}"),
    });
    let retry_after = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
    (
        status,
        [(CONTENT_TYPE, "application/json")],
        retry_after,
        body.to_string(),
    )
        .into_response()
}

fn hang_up() -> Response {
    let mut response = StatusCode::BAD_GATEWAY.into_response();
    response.extensions_mut().insert(HangUp);
    response
}
