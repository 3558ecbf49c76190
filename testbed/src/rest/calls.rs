//! Requests and replies, the log's view of them, and patterns that select calls for faults and assertions.

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use serde_json::Value;

use crate::tags::Tags;

pub struct Request {
    pub method: Method,
    pub path: String,
    pub query: Tags,
    pub body: String,
    headers: HeaderMap,
}

impl Request {
    pub(super) fn new(method: Method, uri: &Uri, headers: HeaderMap, body: String) -> Self {
        Self {
            method,
            path: uri.path().to_owned(),
            query: fields(uri.query().unwrap_or_default()),
            body,
            headers,
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    pub fn form(&self) -> Tags {
        fields(&self.body)
    }
}

fn fields(text: &str) -> Tags {
    url::form_urlencoded::parse(text.as_bytes())
        .into_owned()
        .collect()
}

pub struct Reply {
    pub status: u16,
    body: String,
    headers: HeaderMap,
}

impl Reply {
    pub fn text(status: u16, body: &str) -> Self {
        Self {
            status,
            body: body.to_owned(),
            headers: HeaderMap::new(),
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::text(status, &body.to_string()).header("content-type", "application/json")
    }

    #[must_use]
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(
            HeaderName::from_static(name),
            HeaderValue::from_str(value).expect("a header value"),
        );
        self
    }

    pub(super) fn into_response(self) -> Response {
        (
            StatusCode::from_u16(self.status).expect("a status"),
            self.headers,
            self.body,
        )
            .into_response()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The role lacks the permission.
    Deny,
    Outage,
    /// Other callers have emptied the token bucket.
    Throttle,
    /// Another operation holds the resource. The refusal has this code, one of [`super::Cloud::BUSY_CODES`].
    Busy(&'static str),
    /// The call takes effect, and the connection closes without an answer.
    LoseReply,
    /// Something in between answers 200 with JSON of its own.
    Intercept,
    /// Something in between redirects to this URL.
    Redirect(String),
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The permission it needs.
    pub action: &'static str,
    pub resource: String,
    pub is_write: bool,
    /// `null` unless it is JSON, and says so.
    pub body: Value,
    pub status: u16,
    /// It came before an earlier answer's `Retry-After` had passed.
    pub too_early: bool,
}

/// A pattern of calls, such as `Calls::writes().to(id)`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Calls {
    is_write: Option<bool>,
    action: Option<&'static str>,
    resource: Option<String>,
    status: Option<u16>,
}

impl Calls {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn writes() -> Self {
        Self {
            is_write: Some(true),
            ..Self::all()
        }
    }

    pub fn reads() -> Self {
        Self {
            is_write: Some(false),
            ..Self::all()
        }
    }

    /// Those whose permission ends like this.
    pub fn action(ending: &'static str) -> Self {
        Self {
            action: Some(ending),
            ..Self::all()
        }
    }

    pub fn to(self, id: &str) -> Self {
        Self {
            resource: Some(id.to_owned()),
            ..self
        }
    }

    pub fn answered(self, status: u16) -> Self {
        Self {
            status: Some(status),
            ..self
        }
    }

    pub(super) fn matches(&self, call: &Call) -> bool {
        self.is_write
            .is_none_or(|is_write| is_write == call.is_write)
            && self
                .action
                .is_none_or(|ending| call.action.ends_with(ending))
            && self
                .resource
                .as_ref()
                .is_none_or(|id| id.eq_ignore_ascii_case(&call.resource))
            && self.status.is_none_or(|status| status == call.status)
    }
}
