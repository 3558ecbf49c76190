//! Failures of cloud calls, sorted by what to do about them.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::model::{Reason, ResourceId, clip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// We call too often.
    Throttled,
    /// Something else is being done to the resource. That says nothing about our rate.
    Busy,
    /// The identity is known and may not do this.
    Denied,
    NotFound,
    /// A tag or an id was refused.
    Invalid,
    /// The resource has no room for more tags.
    Full,
    /// There are no credentials, or they were not accepted.
    Credentials,
    /// No usable answer came, so a write may or may not have happened.
    Unavailable,
}

impl ErrorKind {
    /// Under which it is reported.
    pub fn reason(self) -> Reason {
        match self {
            Self::Denied | Self::Credentials => Reason::CloudAccessDenied,
            Self::NotFound => Reason::ResourceNotFound,
            Self::Full => Reason::TagLimitReached,
            Self::Throttled | Self::Busy | Self::Invalid | Self::Unavailable => Reason::CloudError,
        }
    }
}

/// What a failure is about, as far as the driver can tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorScope {
    /// Any call would have failed.
    Service,
    /// The call would have worked without these.
    Resources(Arc<Vec<ResourceId>>),
    /// It may be any resource or tag of the call.
    Unknown,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{action} failed with {code}{}{message}", if message.is_empty() { "" } else { ": " })]
pub struct CloudError {
    pub kind: ErrorKind,
    pub scope: ErrorScope,
    /// As it is spelled in a policy or role.
    pub action: &'static str,
    pub code: String,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// What to do about it, where that is not what its kind suggests.
    pub advice: Option<&'static str>,
}

impl CloudError {
    pub fn new(kind: ErrorKind, action: &'static str, code: &str, message: &str) -> Self {
        // An encoded authorization message differs each time, so Events that cite it would not fold.
        let message = message
            .split(" Encoded authorization failure message")
            .next()
            .unwrap_or_default();
        let message = if message == code {
            ""
        } else {
            message.trim().trim_end_matches('.')
        };
        let scope = match kind {
            ErrorKind::Throttled | ErrorKind::Credentials => ErrorScope::Service,
            ErrorKind::Busy
            | ErrorKind::Denied
            | ErrorKind::NotFound
            | ErrorKind::Invalid
            | ErrorKind::Full
            | ErrorKind::Unavailable => ErrorScope::Unknown,
        };
        Self {
            kind,
            scope,
            action,
            code: clip(code, 100).into_owned(),
            message: clip(message, 400).into_owned(),
            retry_after: None,
            advice: None,
        }
    }

    /// Says that the error is about `resources`, if there are any.
    #[must_use]
    pub fn about_resources(self, resources: Vec<ResourceId>) -> Self {
        if resources.is_empty() {
            self
        } else {
            Self {
                scope: ErrorScope::Resources(resources.into()),
                ..self
            }
        }
    }

    #[must_use]
    pub fn advising(self, advice: &'static str) -> Self {
        Self {
            advice: Some(advice),
            ..self
        }
    }

    /// Whether the service itself is out of reach, whatever the resource.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Credentials)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no AWS region is set; pass --region or set AWS_REGION")]
    NoRegion,
    #[error("{0:?} is not an AWS region; pass one such as us-east-1")]
    BadRegion(String),
    #[error("AWS_PROFILE is {0:?}, and the AWS config and credentials files have no such profile")]
    UnknownProfile(String),
    #[error("this build lacks the Cargo feature {0}")]
    NotBuilt(&'static str),
    #[error("cannot set up the cloud client: {0}")]
    Client(String),
}
