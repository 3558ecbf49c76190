//! All that the plan for one resource takes from the cluster.

use crate::desired::Desired;
use crate::idle::IdleTags;
use crate::model::{ObjectRef, ResourceId, StorageId, StorageObject, StringMap};
use crate::record::{Entry, Record, RecordError, Source};

/// What is to become of a resource's tags, apart from its idle tags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Goal<'a> {
    /// It has what its claims ask for.
    Claims,
    /// It keeps what it has, and gains the keys that it lacks from the sources which outlast its claim.
    Released,
    /// Another tool's snapshot gains the keys that it lacks. It has nowhere to keep a record.
    OtherSnapshot(&'a OtherSnapshot),
    /// What is on record is taken back, and the records are deleted.
    Untag,
    #[default]
    Leave,
}

/// A goal that does not follow from the cluster, and so is given to the planner.
#[derive(Clone, Debug)]
pub enum Task {
    OtherSnapshot(OtherSnapshot),
    /// The keys of any other storage object's record stay.
    Untag(Vec<StorageId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OtherSnapshot {
    pub volume: ResourceId,
    /// Of that volume.
    pub claim: ObjectRef,
    pub tags: StringMap,
}

#[derive(Debug, Default)]
pub struct PlanInput<'a> {
    pub goal: Goal<'a>,
    /// Oldest first. A released volume has one, for its deleted claim.
    pub members: Vec<ClaimInput<'a>>,
    /// The records that are to be deleted: by `untag`, or once the members have taken over those of released volumes.
    pub ending: Vec<(&'a StorageObject, Record)>,
    /// The records of volumes whose claim is coming or going. They tell which values are ours, and are left as they are.
    pub unbound: Vec<Record>,
    /// The records whose keys must stay, since their claims [cannot be seen](crate::index::Index::has_unavailable_watch) or
    /// `untag` was not asked about them.
    pub unseen: Vec<Record>,
    /// `None` if idle tags are neither written nor removed.
    pub idle: Option<IdleTags>,
    /// The claim under whose name the resource is logged and listed. It may have been deleted.
    pub subject: Option<&'a ObjectRef>,
}

/// One claim of a resource, with what it asks for and what is on its record.
#[derive(Debug)]
pub struct ClaimInput<'a> {
    pub storage: &'a StorageObject,
    pub desired: Desired<'a>,
    /// Its storage object's record. That of the oldest member also has the keys that only released volumes have on record.
    pub record: Record,
    /// What its storage object has on record for another resource.
    pub copied: Record,
    pub record_error: Option<RecordError>,
}

impl PlanInput<'_> {
    /// Whether there is nothing to plan.
    pub fn is_empty(&self) -> bool {
        self.goal == Goal::Leave && self.idle.is_none()
    }

    /// Whether the plan depends on what is in the cloud.
    pub fn needs_observation(&self) -> bool {
        matches!(self.goal, Goal::OtherSnapshot(_) | Goal::Untag)
            || self.idle.is_some()
            || self.members.iter().any(ClaimInput::needs_observation)
    }

    pub(super) fn take_over_released(&mut self) {
        for (identity, entry) in self.ending.iter().flat_map(|(_, record)| &record.keys) {
            if !self
                .members
                .iter()
                .any(|member| member.record.keys.contains_key(identity))
            {
                self.members[0].record.keys.insert(
                    identity.clone(),
                    Entry {
                        is_inherited: true,
                        ..entry.clone()
                    },
                );
            }
        }
    }
}

impl<'a> ClaimInput<'a> {
    /// One without a record.
    pub(crate) fn new(storage: &'a StorageObject, desired: Desired<'a>) -> Self {
        Self {
            storage,
            desired,
            record: Record::default(),
            copied: Record::default(),
            record_error: None,
        }
    }

    pub(super) fn set_record(&mut self, mut record: Record) {
        if record
            .claim
            .as_deref()
            .is_some_and(|uid| *uid != *self.desired.claim.id.uid)
        {
            for entry in record.keys.values_mut() {
                entry.is_inherited = true;
            }
        }
        self.record = record;
    }

    pub(crate) fn has_newer_record(&self) -> bool {
        matches!(self.record_error, Some(RecordError::Newer(_)))
    }

    /// Whether the plan depends on what is in the cloud.
    fn needs_observation(&self) -> bool {
        let mut policies = self.desired.policies.iter();
        let requires =
            policies.any(|policy| !policy.required.is_empty() || policy.concerns_foreign_tags());
        let may_release = self
            .record
            .keys
            .values()
            .any(|entry| self.desired.ignored.is_none() || entry.source == Source::Enforced);
        requires || may_release || self.desired.values().next().is_some()
    }
}
