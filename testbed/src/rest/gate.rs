//! The steps that every call passes: its token, injected faults, the token bucket, the cloud's rules, the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use axum::response::Response;
use http::Method;
use serde_json::{Value, json};

use super::{Call, Calls, Cloud, Fault, Reply, Request};
use crate::http::HangUp;
use crate::quota::{Bucket, Quota};
use crate::tags::Tags;

const READ_QUOTA: Quota = Quota {
    burst: 250.0,
    per_second: 25.0,
};
const WRITE_QUOTA: Quota = Quota {
    burst: 200.0,
    per_second: 10.0,
};

/// The refusals that both clouds have, each in its own words.
#[derive(Clone, Copy)]
pub enum Refusal {
    Unauthenticated,
    Denied(&'static str),
    Throttled,
    Busy(&'static str),
    Outage,
    NotFound,
}

pub struct Account {
    pub(crate) resources: BTreeMap<String, Tags>,
    pub(crate) sign_in_refused: bool,
    pub(crate) token_lifetime: Duration,
    /// Whether a JWT that the caller signed itself is accepted. Its signature is not checked.
    pub(crate) accepts_signed_tokens: bool,
    /// When each token expires.
    pub(super) tokens: Vec<Instant>,
    pub(super) races: Vec<(String, Tags)>,
    pub(super) faults: Vec<(Fault, Calls, usize)>,
    pub(super) log: Vec<Call>,
    pub(super) write_quota: Quota,
    pub(super) latency: Duration,
    /// For reads, and for writes.
    buckets: [Bucket; 2],
    /// When the last `Retry-After` of each bucket passes.
    closed_until: [Instant; 2],
}

impl Default for Account {
    fn default() -> Self {
        Self {
            resources: BTreeMap::new(),
            sign_in_refused: false,
            token_lifetime: Duration::from_secs(3600),
            accepts_signed_tokens: false,
            tokens: Vec::new(),
            races: Vec::new(),
            faults: Vec::new(),
            log: Vec::new(),
            write_quota: WRITE_QUOTA,
            latency: Duration::ZERO,
            buckets: Default::default(),
            closed_until: [Instant::now(); 2],
        }
    }
}

impl Account {
    pub(crate) fn issue_token(&mut self) -> String {
        self.tokens.push(Instant::now() + self.token_lifetime);
        format!("token-{}", self.tokens.len() - 1)
    }

    pub(super) fn handle<C: Cloud>(&mut self, cloud: &mut C, request: &Request) -> Response {
        if let Some(reply) = cloud.sign_in(self, request) {
            return reply.into_response();
        }
        let known = cloud.identify(request);
        let (action, resource) = known.clone().unwrap_or(("unknown", request.path.clone()));
        let body = serde_json::from_str(&request.body)
            .ok()
            .filter(|_| request.header("content-type") == "application/json");
        let is_write = request.method != Method::GET;
        let too_early = Instant::now() < self.closed_until[usize::from(is_write)];
        let mut call = Call {
            action,
            resource,
            is_write,
            body: body.unwrap_or(Value::Null),
            status: 0,
            too_early,
        };

        let authenticated = self.accepts(request.header("authorization"));
        let fault = if authenticated {
            self.take_fault(&call)
        } else {
            None
        };
        let reply = match &fault {
            _ if known.is_none() => Reply::text(404, "<html>Not Found</html>"),
            _ if !authenticated => C::refuse(Refusal::Unauthenticated),
            Some(Fault::Outage) => C::refuse(Refusal::Outage),
            Some(Fault::Intercept) => {
                Reply::json(200, &json!({"notice": "Sign in to use this network"}))
            }
            Some(Fault::Redirect(url)) => Reply::text(307, "").header("location", url),
            _ if too_early || fault == Some(Fault::Throttle) || !self.take_token(is_write) => {
                self.throttle(is_write, C::refuse(Refusal::Throttled))
            }
            Some(Fault::Deny) => C::refuse(Refusal::Denied(action)),
            Some(Fault::Busy(code)) => C::refuse(Refusal::Busy(code)),
            _ => {
                self.run_race(&call);
                cloud.serve(self, &call, request)
            }
        };
        call.status = reply.status;
        self.log.push(call);
        let mut response = reply.into_response();
        if fault == Some(Fault::LoseReply) {
            response.extensions_mut().insert(HangUp);
        }
        response
    }

    fn accepts(&self, authorization: &str) -> bool {
        let Some(token) = authorization.strip_prefix("Bearer ") else {
            return false;
        };
        let expiry = token
            .strip_prefix("token-")
            .and_then(|number| self.tokens.get(number.parse::<usize>().ok()?));
        let is_signed = token.starts_with("eyJ") && token.split('.').count() == 3;
        expiry.is_some_and(|expiry| Instant::now() < *expiry)
            || (is_signed && self.accepts_signed_tokens)
    }

    fn take_fault(&mut self, call: &Call) -> Option<Fault> {
        let (fault, _, turns) = self
            .faults
            .iter_mut()
            .find(|(_, which, turns)| *turns > 0 && which.matches(call))?;
        *turns -= 1;
        Some(fault.clone())
    }

    fn take_token(&mut self, is_write: bool) -> bool {
        let quota = if is_write {
            self.write_quota
        } else {
            READ_QUOTA
        };
        self.buckets[usize::from(is_write)].take(quota)
    }

    /// A 429 says when to come back, and calls before then are refused.
    fn throttle(&mut self, is_write: bool, reply: Reply) -> Reply {
        if reply.status != 429 {
            return reply;
        }
        let (closed_until, now) = (
            &mut self.closed_until[usize::from(is_write)],
            Instant::now(),
        );
        if *closed_until <= now {
            *closed_until = now + Duration::from_secs(1);
        }
        reply.header("retry-after", "1")
    }

    fn run_race(&mut self, call: &Call) {
        if let Some(at) = self
            .races
            .iter()
            .position(|(id, _)| call.is_write && *id == call.resource)
        {
            let (id, tags) = self.races.remove(at);
            self.resources.entry(id).or_default().extend(tags);
        }
    }
}
