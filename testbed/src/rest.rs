//! What the fakes of GCP and Azure share: resources, bearer tokens, faults, token buckets and the call log.
//!
//! Each serves its API over TLS, and its metadata server over plain HTTP, both on loopback.

mod calls;
mod gate;
mod tunnel;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use http::{Method, Uri};
use tempfile::TempDir;

pub use self::calls::{Call, Calls, Fault, Reply, Request};
pub use self::gate::{Account, Refusal};
pub use self::tunnel::Tunnel;
use crate::http::Server;
use crate::overlap::Overlaps;
use crate::quota::Quota;
use crate::reaper::scratch_dir;
use crate::tagger::Launch;
use crate::tags::{Pairs, Tags, tags};
use crate::tls::LoopbackTls;
use crate::wait;

/// One cloud's API.
pub trait Cloud: Default + Send + 'static {
    /// As `--cloud` and the metrics spell it.
    const NAME: &str;
    /// The error codes with which it refuses to write to a resource that is being attached or resized.
    const BUSY_CODES: &[&str];

    /// Makes the tagger get its credentials from `fake`.
    fn sign_in_at(fake: &Fake<Self>, launch: Launch) -> Launch;

    /// Answers a request to the identity provider or the metadata server; `None` if it is for the API.
    fn sign_in(&mut self, account: &mut Account, request: &Request) -> Option<Reply>;

    /// The permission that a request needs and the resource it is about; `None` if there is no such call.
    fn identify(&self, request: &Request) -> Option<(&'static str, String)>;

    fn serve(&mut self, account: &mut Account, call: &Call, request: &Request) -> Reply;

    fn refuse(refusal: Refusal) -> Reply;

    /// The name under which the resource `id` is kept.
    fn canonical(id: &str) -> String {
        id.to_owned()
    }
}

pub(crate) struct State<C> {
    pub account: Account,
    pub cloud: C,
}

pub struct Fake<C> {
    state: Arc<Mutex<State<C>>>,
    overlaps: Arc<Overlaps>,
    plain: Server,
    tls: Tunnel,
    dir: TempDir,
}

impl<C: Cloud> Fake<C> {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            account: Account::default(),
            cloud: C::default(),
        }));
        let overlaps = Arc::new(Overlaps::default());
        let shared = (state.clone(), overlaps.clone());
        let plain =
            Server::start(
                Router::new().fallback(move |method, uri: Uri, headers, body| {
                    let (state, overlaps) = shared.clone();
                    async move {
                        answer(&state, &overlaps, Request::new(method, &uri, headers, body)).await
                    }
                }),
            );
        let certificates = LoopbackTls::generate().expect("certificates");
        let tls = Tunnel::tls(&certificates, plain.url().trim_start_matches("http://"))
            .expect("a TLS server");
        let fake = Self {
            state,
            overlaps,
            plain,
            tls,
            dir: scratch_dir(),
        };
        fake.file("authority.pem", &certificates.authority);
        fake
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.tls.address())
    }

    pub fn plain_url(&self) -> String {
        self.plain.url()
    }

    /// An HTTP proxy that leads to this fake, under the name `localhost`, and nowhere else.
    pub fn proxy(&self) -> Tunnel {
        Tunnel::proxy(&self.tls.address().to_string())
    }

    /// Writes a file that lasts as long as the fake.
    pub fn file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        std::fs::write(&path, content).expect("the scratch directory is writable");
        path
    }

    /// Points the tagger at this fake, for its calls and its credentials. It trusts no other certificate.
    pub fn attach(&self, launch: Launch) -> Launch {
        let launch = launch
            .flag("cloud", C::NAME)
            .flag(&format!("{}-endpoint", C::NAME), self.url());
        C::sign_in_at(
            self,
            launch.env("SSL_CERT_FILE", self.dir.path().join("authority.pem")),
        )
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State<C>> {
        lock(&self.state)
    }

    /// Creates a resource if need be, and sets tags on it as another program would.
    pub fn add(&self, id: &str, pairs: Pairs) {
        self.state()
            .account
            .resources
            .entry(C::canonical(id))
            .or_default()
            .extend(tags(pairs));
    }

    /// Has another program set these tags just as the next write to the resource arrives.
    pub fn race_next_write(&self, id: &str, pairs: Pairs) {
        self.state()
            .account
            .races
            .push((C::canonical(id), tags(pairs)));
    }

    pub fn delete(&self, id: &str) {
        self.state().account.resources.remove(&C::canonical(id));
    }

    #[track_caller]
    pub fn tags(&self, id: &str) -> Tags {
        let found = self
            .state()
            .account
            .resources
            .get(&C::canonical(id))
            .cloned();
        found.unwrap_or_else(|| panic!("{id} does not exist"))
    }

    /// Waits until the resource holds exactly these tags.
    #[track_caller]
    pub fn expect_tags(&self, id: &str, expected: Pairs) {
        wait::until_eq(&format!("the tags of {id}"), tags(expected), || {
            self.tags(id)
        });
    }

    /// The matching API calls so far, refused ones included, in order of arrival.
    pub fn calls(&self, which: &Calls) -> Vec<Call> {
        self.state()
            .account
            .log
            .iter()
            .filter(|call| which.matches(call))
            .cloned()
            .collect()
    }

    pub fn count(&self, which: &Calls) -> usize {
        self.calls(which).len()
    }

    /// The resources that have had two writes under way at once. [`Self::set_latency`] gives that time to show.
    pub fn overlapped(&self) -> Vec<String> {
        self.overlaps.resources()
    }

    /// Delays each call before it takes effect.
    pub fn set_latency(&self, latency: Duration) {
        self.state().account.latency = latency;
    }

    /// Applies `fault` to matching calls until [`Self::heal`].
    pub fn inject(&self, fault: Fault, which: Calls) {
        self.inject_times(fault, which, usize::MAX);
    }

    pub fn inject_times(&self, fault: Fault, which: Calls, times: usize) {
        self.state().account.faults.push((fault, which, times));
    }

    /// Ends every fault, and lets the tagger sign in again.
    pub fn heal(&self) {
        let account = &mut self.state().account;
        account.faults.clear();
        account.sign_in_refused = false;
    }

    pub fn set_write_quota(&self, quota: Quota) {
        self.state().account.write_quota = quota;
    }

    pub fn refuse_sign_in(&self) {
        self.state().account.sign_in_refused = true;
    }

    pub fn set_token_lifetime(&self, lifetime: Duration) {
        self.state().account.token_lifetime = lifetime;
    }

    pub fn tokens_issued(&self) -> usize {
        self.state().account.tokens.len()
    }

    /// Ends the life of the first `count` tokens.
    pub fn expire_tokens(&self, count: usize) {
        self.state()
            .account
            .tokens
            .iter_mut()
            .take(count)
            .for_each(|expiry| *expiry = std::time::Instant::now());
    }
}

fn lock<C>(state: &Mutex<State<C>>) -> MutexGuard<'_, State<C>> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn answer<C: Cloud>(
    state: &Mutex<State<C>>,
    overlaps: &Overlaps,
    request: Request,
) -> Response {
    let written = lock(state)
        .cloud
        .identify(&request)
        .filter(|_| request.method != Method::GET);
    let _under_way = written.map(|(_, resource)| overlaps.begin(vec![resource]));
    let latency = lock(state).account.latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let State { account, cloud } = &mut *lock(state);
    account.handle(cloud, &request)
}
