//! What Resource Manager's errors mean, and what to do about those that no role would mend.

use serde::Deserialize;

use crate::rest::Answer;
use crate::{CloudError, ErrorKind, rest};

#[derive(Deserialize)]
struct AzureRefusal {
    error: AzureFailure,
}

#[derive(Deserialize)]
struct AzureFailure {
    code: String,
    #[serde(default)]
    message: String,
}

/// What forbids a call although the identity's role allows it.
#[derive(Clone, Copy)]
enum AzureObstacle {
    Lock,
    DenyAssignment,
    Policy,
    DisabledSubscription,
}

impl AzureObstacle {
    fn of(code: &str) -> Option<Self> {
        match code {
            "ScopeLocked" => Some(Self::Lock),
            "DenyAssignmentAuthorizationFailed" => Some(Self::DenyAssignment),
            "RequestDisallowedByPolicy" => Some(Self::Policy),
            "ReadOnlyDisabledSubscription" => Some(Self::DisabledSubscription),
            _ => None,
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Lock => {
                "Remove the read-only lock from the resource, its resource group or its subscription."
            }
            Self::DenyAssignment => {
                "A deny assignment overrides every role. On AKS, turn off node resource group lockdown or keep the \
                 disks in another resource group."
            }
            Self::Policy => {
                "Change the tags to satisfy that Azure Policy assignment, or exempt the resource from it."
            }
            Self::DisabledSubscription => "Reactivate the Azure subscription.",
        }
    }
}

pub(super) fn refusal(action: &'static str, answer: &Answer) -> Option<CloudError> {
    let AzureFailure { code, message } = answer.json::<AzureRefusal>()?.error;
    if let Some(obstacle) = AzureObstacle::of(&code) {
        return Some(
            CloudError::new(ErrorKind::Denied, action, &code, &message).advising(obstacle.advice()),
        );
    }
    let kind = match (answer.status.as_u16(), code.as_str()) {
        (400, _) if message.to_lowercase().contains("too many tags") => ErrorKind::Full,
        // The disk is busy, as while it is being attached.
        (409, "Conflict" | "AnotherOperationInProgress") => ErrorKind::Busy,
        (status, _) => rest::fault_of(status),
    };
    Some(CloudError::new(kind, action, &code, &message))
}

/// Whether any other tags would have been refused too, so that trying them one by one is pointless.
pub(super) fn forbids_every_tag(error: &CloudError) -> bool {
    match AzureObstacle::of(&error.code) {
        Some(
            AzureObstacle::Lock
            | AzureObstacle::DenyAssignment
            | AzureObstacle::DisabledSubscription,
        ) => true,
        Some(AzureObstacle::Policy) | None => false,
    }
}

/// Whether a write that failed like this may take effect all the same.
pub(super) fn may_have_been_accepted(error: &CloudError) -> bool {
    error.kind == ErrorKind::Unavailable && error.code != "ServiceUnavailable"
}
