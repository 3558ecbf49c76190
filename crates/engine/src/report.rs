//! What the engine has to tell, and how a failure is put to people.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_cloud::{CloudError, Failure, Fault, Verdict};
use pvc_tagger_core::hold::News;
use pvc_tagger_core::model::{Cause, HolderId, ObjectRef, Pairs, Problem, Reason, ResourceId, quoted};
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::planner::Stakes;
use pvc_tagger_core::reconcile::{Operation, Trigger};

use super::waves::Wave;

/// Each retry of a refused batch sends another of its members alone. If none of these gets through, the tag is to blame.
const PROBES_TO_BE_SURE: u8 = 4;

/// They take about a minute, for which attaching or resizing may well keep a disk busy.
const TRIES_WHILE_BUSY: u8 = 7;

#[derive(Debug)]
pub enum Report {
    /// The resource's inputs changed, and it is being worked on.
    Pending(ResourceId),
    /// A call about the resource failed, and it is not yet known whose fault that is.
    Setback(ResourceId),
    Settled(Box<Outcome>),
    /// An attempt wrote this, and was then overtaken by a change or by the end of the process.
    Interrupted(Box<Written>),
    /// The resource has no goal any more.
    Forgotten(ResourceId),
    /// A claim asks for tags on a volume that cannot get them.
    Unsupported(Box<Problem>, Trigger),
    /// The claim no longer does.
    Supported(Box<ObjectRef>),
    /// A bulk change has been tried on every resource that it reaches.
    WaveEnded(Arc<Wave>),
    Hold(Box<News>),
    ReadDenied(ResourceId, Arc<CloudError>),
    RecordRefused(String),
    /// Someone else deleted or damaged the record on this holder, and it has been written again.
    RecordPutBack(Box<Problem>, ResourceId),
    /// These tags of the resource are taken for ours from now on.
    Adopted(ResourceId, Box<ObjectRef>, Pairs),
    /// Other tools' snapshots could not be searched for. It is news if the search before worked.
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

/// So many volumes that nobody uses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Idle {
    pub volumes: u32,
    pub bytes: u64,
}

/// What was written to one resource or, in a dry run, would have been.
#[derive(Debug)]
pub struct Written {
    pub resource: ResourceId,
    pub trigger: Trigger,
    pub cause: Arc<Cause>,
    /// The serial number of the wave whose summary is to include it.
    pub summary: Option<u64>,
    pub claimants: Vec<Claimant>,
    /// Otherwise the claimant, if there is one, is a deleted claim or that of a snapshot's volume.
    pub has_claim: bool,
    pub changes: Vec<Change>,
}

impl Written {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().filter(|change| change.to.is_none()).map(|change| change.key.as_str())
    }

    pub fn includes(&self, operation: Operation) -> bool {
        let is_made_by =
            |change: &Change| if change.to.is_some() { operation == Operation::Set } else { operation.is_removal() };
        self.changes.iter().any(is_made_by)
    }
}

#[derive(Clone, Debug)]
pub struct Claimant {
    pub claim: ObjectRef,
    pub storage_class: Box<str>,
}

impl Claimant {
    pub(crate) fn all(input: &Stakes) -> Vec<Self> {
        if input.members.is_empty() {
            return Vec::from_iter(
                input.subject.map(|claim| Self { claim: claim.clone(), storage_class: Box::default() }),
            );
        }
        let claims = input.members.iter().map(|member| member.desired.claim);
        claims.map(|claim| Self { claim: claim.id.clone(), storage_class: claim.class.name().into() }).collect()
    }
}

/// The end of one attempt to bring a resource up to date.
#[derive(Debug)]
pub struct Outcome {
    pub written: Written,
    /// In the order of the claimants.
    pub claims: Vec<ClaimOutcome>,
    pub troubles: Vec<Trouble>,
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
    pub is_blind: bool,
    /// Whether a record is kept only in memory.
    pub is_unsaved: bool,
}

#[derive(Debug)]
pub struct ClaimOutcome {
    pub claim: ObjectRef,
    pub holder: HolderId,
    pub is_ignored: bool,
    pub restricted_keys: u64,
    pub problems: Vec<Problem>,
    /// The uid of each policy that selects the claim, and whether its volume complies.
    pub policies: Vec<(Arc<str>, bool)>,
    /// Its owned tags as they are on its volume, if the claim is to show them and they are known.
    pub applied: Option<Pairs>,
}

impl Outcome {
    /// The ignore annotation is how people silence a claim whose volume is gone. An enforced tag is still retried,
    /// since a very new volume looks the same.
    pub(super) fn excuse_missing_volume(&mut self) {
        if self.claims.iter().all(|claim| claim.is_ignored) {
            self.troubles.retain(|trouble| trouble.fault() != Some(Fault::NotFound));
        }
    }

    /// Whether `trouble` may well be gone by the next attempt, and so is not yet worth a Warning.
    pub fn is_hiccup(&self, trouble: &Trouble) -> bool {
        match (trouble, trouble.fault()) {
            (Trouble::Cloud(Failure { verdict: Verdict::LikelyTheseTags, .. }), _) => self.failures < PROBES_TO_BE_SURE,
            (_, Some(Fault::Busy)) => self.failures < TRIES_WHILE_BUSY,
            (_, None | Some(Fault::Throttled | Fault::Unavailable)) => self.failures < 2,
            (_, Some(Fault::Denied | Fault::NotFound | Fault::Invalid | Fault::Full | Fault::Credentials)) => false,
        }
    }

    /// For each claim, the troubles that it is to be warned of. A record concerns only its own holder's claim.
    pub fn failures_by_claim(&self) -> Vec<Vec<Problem>> {
        let (mut of_all, mut of_holders) = (Vec::new(), HashMap::new());
        for trouble in self.troubles.iter().filter(|trouble| !self.is_hiccup(trouble)) {
            let explanation = trouble.explain(&self.written.resource);
            match trouble {
                Trouble::Cloud(_) => of_all.push(explanation),
                Trouble::Record(holder, _) => _ = of_holders.insert(holder, explanation),
            }
        }
        let failures = |claim: &ClaimOutcome| {
            let explanations = of_all.iter().chain(of_holders.get(&claim.holder));
            explanations.map(|(reason, message)| Problem::new(*reason, &claim.claim, message.clone())).collect()
        };
        self.claims.iter().map(failures).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Trouble {
    Cloud(Failure),
    Record(HolderId, String),
}

impl Trouble {
    pub fn fault(&self) -> Option<Fault> {
        match self {
            Self::Cloud(failure) => Some(failure.error.fault),
            Self::Record(..) => None,
        }
    }

    /// Whether it is likely to end without anyone's help.
    pub fn may_pass(&self) -> bool {
        !matches!(self.fault(), Some(Fault::Denied | Fault::NotFound | Fault::Invalid | Fault::Full))
    }

    pub(super) fn is_lack_of_room(&self) -> bool {
        self.fault() == Some(Fault::Full)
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
            Self::Record(holder, cause) => {
                return (
                    Reason::OwnershipRecord,
                    format!("Changes to the tags of {resource} wait until they are recorded on {holder}: {cause}."),
                );
            }
        };
        let advice = match error.fault {
            Fault::Denied => format!("Allow {} for pvc-tagger's cloud identity.", error.action),
            Fault::Credentials => "Check pvc-tagger's cloud credentials.".to_owned(),
            Fault::NotFound => "It may be very new, deleted, or in another region or account.".to_owned(),
            Fault::Full => format!("Remove tags: the limit is {}.", resource.service().max_tags()),
            Fault::Invalid => "Correct the tag or the volume handle.".to_owned(),
            Fault::Throttled => "If this lasts, lower --cloud-read-rate and --cloud-write-rate.".to_owned(),
            Fault::Busy => "Something else keeps it busy; this is retried.".to_owned(),
            Fault::Unavailable => "Check that the cloud's API can be reached.".to_owned(),
        };
        let advice = error.advice.unwrap_or(&advice);
        let keys = match tags.keys().map(quoted).collect::<Vec<_>>().as_slice() {
            [] => String::new(),
            keys @ ([_] | [_, _] | [_, _, _]) => format!(" ({})", keys.join(", ")),
            keys => format!(" ({} keys)", keys.len()),
        };
        (error.fault.reason(), format!("Cannot update the tags of {resource}{keys}: {error}. {advice}"))
    }
}
