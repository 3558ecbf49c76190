//! What the engine has to tell, and how a failure is put to people.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_cloud::{CloudError, ErrorKind, Failure, FailureCause};
use pvc_tagger_core::hold::HoldEvent;
use pvc_tagger_core::model::{
    Cause, ObjectRef, Problem, Reason, ResourceId, StorageId, StringMap, quoted,
};
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::planner::PlanInput;
use pvc_tagger_core::reconcile::{Operation, Trigger};

use super::rollouts::Rollout;

/// Each retry of a refused batch sends another of its members alone. If none of these gets through, the tag is the cause.
const PROBES_TO_BE_SURE: u8 = 4;

/// They take about a minute, for which attaching or resizing may well keep a disk busy.
const TRIES_WHILE_BUSY: u8 = 7;

#[derive(Debug)]
pub enum Report {
    /// The resource's inputs changed, and it is being worked on.
    Pending(ResourceId),
    /// A call about the resource failed, and it is not yet known why.
    Retrying(ResourceId),
    Settled(Box<Outcome>),
    /// An attempt wrote this, and was then overtaken by a change or by the end of the process.
    Interrupted(Box<WrittenChanges>),
    /// The resource has no goal any more.
    Forgotten(ResourceId),
    /// A claim asks for tags on a volume that cannot get them.
    Unsupported(Box<Problem>, Trigger),
    /// The claim no longer does.
    Supported(Box<ObjectRef>),
    /// A bulk change has been tried on every resource that it reaches.
    RolloutEnded(Arc<Rollout>),
    Hold(Box<HoldEvent>),
    ReadDenied(ResourceId, Arc<CloudError>),
    RecordRefused(String),
    /// Someone else deleted or damaged the record on this storage object, and it has been written again.
    RecordPutBack(Box<Problem>, ResourceId),
    /// These tags of the resource are taken for ours from now on.
    Adopted(ResourceId, Box<ObjectRef>, StringMap),
    /// Other tools' snapshots could not be searched for. It is worth a warning if the search before worked.
    SearchFailed {
        error: Box<CloudError>,
        is_news: bool,
    },
    Idle {
        unused: Idle,
        released: Idle,
    },
    /// Every resource has been looked at.
    Resynced,
}

/// A count of volumes that nobody uses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Idle {
    pub volumes: u32,
    pub bytes: u64,
}

/// What was written to one resource or, in a dry run, would have been.
#[derive(Debug)]
pub struct WrittenChanges {
    pub resource: ResourceId,
    pub trigger: Trigger,
    pub cause: Arc<Cause>,
    /// The serial number of the rollout whose summary is to include it.
    pub summary: Option<u64>,
    pub claim_refs: Vec<ClaimRef>,
    /// Otherwise the claim, if there is one, is a deleted claim or that of a snapshot's volume.
    pub has_claim: bool,
    pub changes: Vec<Change>,
}

impl WrittenChanges {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.changes
            .iter()
            .filter(|change| change.to.is_none())
            .map(|change| change.key.as_str())
    }

    pub fn includes(&self, operation: Operation) -> bool {
        let is_made_by = |change: &Change| {
            if change.to.is_some() {
                operation == Operation::Set
            } else {
                operation.is_removal()
            }
        };
        self.changes.iter().any(is_made_by)
    }
}

#[derive(Clone, Debug)]
pub struct ClaimRef {
    pub claim: ObjectRef,
    pub storage_class: Box<str>,
}

impl ClaimRef {
    pub(crate) fn all(input: &PlanInput) -> Vec<Self> {
        if input.members.is_empty() {
            return Vec::from_iter(input.subject.map(|claim| Self {
                claim: claim.clone(),
                storage_class: Box::default(),
            }));
        }
        let claims = input.members.iter().map(|member| member.desired.claim);
        claims
            .map(|claim| Self {
                claim: claim.id.clone(),
                storage_class: claim.class.name().into(),
            })
            .collect()
    }
}

/// The end of one attempt to bring a resource up to date.
#[derive(Debug)]
pub struct Outcome {
    pub written: WrittenChanges,
    /// In the order of the claims.
    pub claims: Vec<ClaimOutcome>,
    pub step_errors: Vec<ReconcileError>,
    /// Attempts that failed in a row, this one included.
    pub failures: u8,
    pub will_retry: bool,
    /// The time since the change that this attempt completed, if it completed one.
    pub waited: Option<Duration>,
    /// Whether a change waits for reads to catch up with earlier writes.
    pub awaits_read: bool,
    /// Whether a change waits to be admitted.
    pub is_held: bool,
    /// Whether a tag is left out because neither a higher source nor the resource's tags can be read.
    pub withholds_tags: bool,
    /// Whether the tags may not be read.
    pub is_read_denied: bool,
    /// Whether a record is kept only in memory.
    pub is_unsaved: bool,
}

#[derive(Debug)]
pub struct ClaimOutcome {
    pub claim: ObjectRef,
    pub storage: StorageId,
    pub is_ignored: bool,
    pub restricted_keys: u64,
    pub problems: Vec<Problem>,
    /// The uid of each policy that selects the claim, and whether its volume complies.
    pub policies: Vec<(Arc<str>, bool)>,
    /// Its owned tags as they are on its volume, if the claim is to show them and they are known.
    pub applied: Option<StringMap>,
}

impl Outcome {
    /// The ignore annotation is how people silence a claim whose volume is gone. An enforced tag is still retried,
    /// since a very new volume looks the same.
    pub(super) fn excuse_missing_volume(&mut self) {
        if self.claims.iter().all(|claim| claim.is_ignored) {
            self.step_errors
                .retain(|step_error| step_error.kind() != Some(ErrorKind::NotFound));
        }
    }

    /// Whether `step_error` may well be gone by the next attempt, and so is not yet worth a Warning.
    pub fn is_transient(&self, step_error: &ReconcileError) -> bool {
        match (step_error, step_error.kind()) {
            (
                ReconcileError::Cloud(Failure {
                    cause: FailureCause::LikelyTheseTags,
                    ..
                }),
                _,
            ) => self.failures < PROBES_TO_BE_SURE,
            (_, Some(ErrorKind::Busy)) => self.failures < TRIES_WHILE_BUSY,
            (_, None | Some(ErrorKind::Throttled | ErrorKind::Unavailable)) => self.failures < 2,
            (
                _,
                Some(
                    ErrorKind::Denied
                    | ErrorKind::NotFound
                    | ErrorKind::Invalid
                    | ErrorKind::Full
                    | ErrorKind::Credentials,
                ),
            ) => false,
        }
    }

    /// For each claim, the errors that it is to be warned of. A record concerns only its own storage object's claim.
    pub fn failures_by_claim(&self) -> Vec<Vec<Problem>> {
        let (mut of_all, mut of_storage_objects) = (Vec::new(), HashMap::new());
        for step_error in self
            .step_errors
            .iter()
            .filter(|step_error| !self.is_transient(step_error))
        {
            let explanation = step_error.explain(&self.written.resource);
            match step_error {
                ReconcileError::Cloud(_) => of_all.push(explanation),
                ReconcileError::Record(storage, _) => {
                    _ = of_storage_objects.insert(storage, explanation)
                }
            }
        }
        let failures = |claim: &ClaimOutcome| {
            let explanations = of_all.iter().chain(of_storage_objects.get(&claim.storage));
            explanations
                .map(|(reason, message)| Problem::new(*reason, &claim.claim, message.clone()))
                .collect()
        };
        self.claims.iter().map(failures).collect()
    }
}

#[derive(Clone, Debug)]
pub enum ReconcileError {
    Cloud(Failure),
    Record(StorageId, String),
}

impl ReconcileError {
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Cloud(failure) => Some(failure.error.kind),
            Self::Record(..) => None,
        }
    }

    /// Whether it is likely to end without anyone's help.
    pub fn may_pass(&self) -> bool {
        !matches!(
            self.kind(),
            Some(ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Full)
        )
    }

    pub(super) fn is_lack_of_room(&self) -> bool {
        self.kind() == Some(ErrorKind::Full)
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Cloud(failure) => failure.error.retry_after,
            Self::Record(..) => None,
        }
    }

    /// The Event reason, and a message that says what to do.
    pub fn explain(&self, resource: &ResourceId) -> (Reason, String) {
        let Failure { tags, error, .. } = match self {
            Self::Cloud(failure) => failure,
            Self::Record(storage, cause) => {
                return (
                    Reason::OwnershipRecord,
                    format!(
                        "Changes to the tags of {resource} wait until they are recorded on {storage}: {cause}."
                    ),
                );
            }
        };
        let advice = match error.kind {
            ErrorKind::Denied => format!("Allow {} for pvc-tagger's cloud identity.", error.action),
            ErrorKind::Credentials => "Check pvc-tagger's cloud credentials.".to_owned(),
            ErrorKind::NotFound => {
                "It may be very new, deleted, or in another region or account.".to_owned()
            }
            ErrorKind::Full => format!(
                "Remove tags: the limit is {}.",
                resource.service().max_tags()
            ),
            ErrorKind::Invalid => "Correct the tag or the volume handle.".to_owned(),
            ErrorKind::Throttled => {
                "If this lasts, lower --cloud-read-rate and --cloud-write-rate.".to_owned()
            }
            ErrorKind::Busy => "Something else keeps it busy; this is retried.".to_owned(),
            ErrorKind::Unavailable => "Check that the cloud's API can be reached.".to_owned(),
        };
        let advice = error.advice.unwrap_or(&advice);
        let keys = match tags.keys().map(quoted).collect::<Vec<_>>().as_slice() {
            [] => String::new(),
            keys @ ([_] | [_, _] | [_, _, _]) => format!(" ({})", keys.join(", ")),
            keys => format!(" ({} keys)", keys.len()),
        };
        (
            error.kind.reason(),
            format!("Cannot update the tags of {resource}{keys}: {error}. {advice}"),
        )
    }
}
