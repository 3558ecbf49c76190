//! What the engine has to tell, and how a failure is put to people.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::Pairs;
use pvc_tagger_core::objects::HolderId;
use pvc_tagger_core::problem::{ObjectRef, Problem, Reason};
use pvc_tagger_core::resource::ResourceId;
use pvc_tagger_core::text::quoted;

use crate::cloud::{CloudError, Failure, Fault};

#[derive(Debug)]
pub enum Report {
    /// The resource's inputs changed, and it is being worked on.
    Pending(ResourceId),
    Settled(Box<Outcome>),
    /// No claim reaches the resource any more.
    Forgotten(ResourceId),
    /// A claim asks for tags on a volume that cannot get them.
    Unsupported(Box<Problem>, Trigger),
    ReadDenied(ResourceId, Arc<CloudError>),
    RecordRefused(String),
    /// Every resource has been looked at.
    Resynced,
}

/// Why a resource is looked at. When there are several reasons, the last of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    /// A retry, or a record that someone else changed.
    Recheck,
    Resync,
    /// The start, or a change that affects many claims.
    Bulk,
    /// A change to a claim or its volume.
    Edit,
}

/// The end of one attempt to bring a resource up to date.
#[derive(Debug)]
pub struct Outcome {
    pub resource: ResourceId,
    pub trigger: Trigger,
    pub claims: Vec<ClaimOutcome>,
    /// What was written or, in a dry run, would have been.
    pub set: Pairs,
    pub removed: Pairs,
    pub troubles: Vec<Trouble>,
    /// Attempts that failed in a row, this one included.
    pub failures: u32,
    pub will_retry: bool,
    /// The time since the change that this attempt completed, if it completed one.
    pub waited: Option<Duration>,
    /// Whether the tags could not be read.
    pub blind: bool,
}

#[derive(Debug, Hash)]
pub struct ClaimOutcome {
    pub claim: ObjectRef,
    pub storage_class: Box<str>,
    pub ignored: bool,
    pub restricted_keys: u64,
    pub problems: Vec<Problem>,
    /// The uid of each policy that selects the claim, and whether its volume complies.
    pub policies: Vec<(Arc<str>, bool)>,
}

#[derive(Clone, Debug)]
pub enum Trouble {
    Cloud(Failure),
    Record(HolderId, String),
}

impl Trouble {
    /// Whether it is likely to be gone by the next attempt.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Cloud(failure) => matches!(failure.error.fault, Fault::Throttled | Fault::Unavailable),
            Self::Record(..) => true,
        }
    }

    pub fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::Cloud(failure) if failure.error.fault == Fault::Full)
    }

    /// The Event reason, and a message that says what to do.
    pub fn explain(&self, resource: &ResourceId) -> (Reason, String) {
        let Failure { tags, error, .. } = match self {
            Self::Cloud(failure) => failure,
            Self::Record(holder, cause) => {
                return (
                    Reason::OwnershipRecord,
                    format!("New tags for {resource} wait until they are recorded on {holder}: {cause}."),
                );
            }
        };
        let (reason, advice) = match error.fault {
            Fault::Denied => {
                (Reason::CloudAccessDenied, format!("Allow {} for pvc-tagger's cloud identity.", error.action))
            }
            Fault::Credentials => (Reason::CloudAccessDenied, "Check pvc-tagger's cloud credentials.".to_owned()),
            Fault::NotFound => {
                (Reason::ResourceNotFound, "It may be very new, deleted, or in another region or account.".to_owned())
            }
            Fault::Full => {
                (Reason::TagLimitReached, format!("Remove tags: the limit is {}.", resource.service().max_tags()))
            }
            Fault::Invalid => (Reason::CloudError, "Correct the tag or the volume handle.".to_owned()),
            Fault::Throttled => {
                (Reason::CloudError, "If this lasts, lower --cloud-read-rate and --cloud-write-rate.".to_owned())
            }
            Fault::Unavailable => (Reason::CloudError, "Check that the cloud's API can be reached.".to_owned()),
        };
        let keys = match tags.keys().map(quoted).collect::<Vec<_>>().as_slice() {
            [] => String::new(),
            keys @ ([_] | [_, _] | [_, _, _]) => format!(" ({})", keys.join(", ")),
            keys => format!(" ({} keys)", keys.len()),
        };
        (reason, format!("Cannot update the tags of {resource}{keys}: {error}. {advice}"))
    }
}
