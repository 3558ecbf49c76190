//! The fake's HTTP side: tells the services apart, applies faults and logs each call.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde_json::json;
use tokio::sync::watch;

use super::account::{Account, Fault};
use super::call::{Call, Service};
use super::rules::Refusal;
use super::{backup, ec2, efs, fsx, pricing};
use crate::http::HangUp;
use crate::overlap::Overlaps;

/// A decoded request of one service.
pub(super) trait Request: Send {
    fn call(&self) -> Call;

    /// Carries the call out and returns the body of the answer.
    fn execute(&self, call: &Call, account: &mut Account) -> Result<String, Refusal>;
}

#[derive(Default)]
pub(super) struct Gateway {
    account: Mutex<Account>,
    healed: watch::Sender<()>,
    pub overlaps: Overlaps,
}

impl Gateway {
    pub fn router(self: Arc<Self>) -> Router {
        Router::new().fallback(answer).with_state(self)
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn heal(&self) {
        self.account().faults.clear();
        self.healed.send_replace(());
    }
}

async fn answer(State(gateway): State<Arc<Gateway>>, head: Parts, body: Bytes) -> Response {
    let request: Box<dyn Request> = if let Some(target) = header(&head.headers, "x-amz-target") {
        match target.strip_prefix(pricing::TARGET_PREFIX) {
            Some(action) => Box::new(pricing::Request::decode(action, &body)),
            None => Box::new(fsx::Request::decode(target, &body)),
        }
    } else if head.uri.path().starts_with("/2015-02-01/") {
        Box::new(efs::Request::decode(&head, &body))
    } else if head.method == http::Method::GET {
        Box::new(backup::Request::decode(&head))
    } else if body.starts_with(b"Action=GetCallerIdentity") {
        Box::new(backup::IdentityRequest)
    } else {
        Box::new(ec2::Request::decode(&body))
    };
    let mut call = request.call();
    (call.caller, call.region) = signer(&head.headers).unwrap_or_default();
    let service = call.service;
    let _under_way = call
        .is_write()
        .then(|| gateway.overlaps.begin(call.resources.clone()));

    let latency = gateway.account().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let (outcome, fault, mut healed) = {
        let mut account = gateway.account();
        let fault = account.take_fault(&call);
        let outcome = account
            .admit(&call, fault)
            .and_then(|()| request.execute(&call, &mut account));
        call.error = outcome.as_ref().err().map(|refusal| refusal.code);
        account.log.push(call);
        (outcome, fault, gateway.healed.subscribe())
    };

    let mut response = encode(service, outcome);
    if fault == Some(Fault::LoseReply) {
        response.extensions_mut().insert(HangUp);
    } else if fault == Some(Fault::HoldReply) {
        let _ = healed.changed().await;
    }
    response
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The key id and region in `Credential=KEY/DATE/REGION/…`. The signature itself is not verified.
fn signer(headers: &HeaderMap) -> Option<(String, String)> {
    let mut scope = header(headers, "authorization")?
        .split_once("Credential=")?
        .1
        .split('/');
    Some((scope.next()?.to_owned(), scope.nth(1)?.to_owned()))
}

fn encode(service: Service, outcome: Result<String, Refusal>) -> Response {
    let content_type = match service {
        Service::Ec2 | Service::Sts => ("content-type", "text/xml;charset=UTF-8"),
        Service::Efs | Service::Backup | Service::Dlm => ("content-type", "application/json"),
        Service::Fsx | Service::Pricing => ("content-type", "application/x-amz-json-1.1"),
    };
    let refusal = match outcome {
        Ok(body) => return ([content_type], body).into_response(),
        Err(refusal) => refusal,
    };
    let status = StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST);
    let Refusal { code, message, .. } = &refusal;
    match service {
        Service::Ec2 | Service::Sts => {
            (status, [content_type], ec2::error_document(&refusal)).into_response()
        }
        Service::Efs | Service::Backup | Service::Dlm => {
            let body = json!({"ErrorCode": code, "Message": message}).to_string();
            (status, [content_type, ("x-amzn-errortype", code)], body).into_response()
        }
        Service::Fsx | Service::Pricing => (
            status,
            [content_type],
            json!({"__type": code, "Message": message}).to_string(),
        )
            .into_response(),
    }
}
