//! One call to the cloud, about one or more resources.

use std::sync::Arc;

use pvc_tagger_core::model::{Kind, ResourceId, StringMap};

use super::RetryMode;
use super::listing::Listing;
use crate::Operation;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub kind: Kind,
    pub operation: Operation,
    pub members: Vec<CallMember>,
    pub tags: Arc<StringMap>,
    pub lane: CallLane,
    pub origin: CallOrigin,
    /// How often this very call has been sent before.
    pub repeats: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallMember {
    pub id: ResourceId,
    /// Tells this request from an earlier, withdrawn one whose calls are still queued.
    pub generation: u64,
    pub retry_mode: RetryMode,
}

/// Where a call waits for its turn.
#[derive(Clone, Debug, PartialEq)]
pub enum CallLane {
    /// For a fresh change in this namespace. Its pieces stay here.
    Urgent(Arc<str>),
    Background(Background),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Background {
    /// Calls that nothing speaks against.
    Fresh,
    /// What failed calls were split into.
    Pieces,
    /// Calls that were refused before.
    Retries,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallOrigin {
    Requested,
    /// Split from a call that failed.
    Piece,
    /// These tags were denied by themselves, and go again with the resource's other tags.
    Widened(Arc<StringMap>),
    /// One page of a list in which its members are looked for.
    Listing(Listing),
}

impl Call {
    pub fn new(
        kind: Kind,
        operation: Operation,
        members: Vec<CallMember>,
        tags: StringMap,
        lane: CallLane,
    ) -> Self {
        Self {
            kind,
            operation,
            members,
            tags: Arc::new(tags),
            lane,
            origin: CallOrigin::Requested,
            repeats: 0,
        }
    }

    /// A part of this call, which has failed.
    pub fn piece(&self, members: Vec<CallMember>, tags: Arc<StringMap>) -> Self {
        let lane = match &self.lane {
            CallLane::Background(Background::Fresh) => CallLane::Background(Background::Pieces),
            // A retry for one resource stays in the slow lane. A split batch moves up, since it may have healthy resources.
            CallLane::Background(Background::Retries) if self.members.len() > 1 => {
                CallLane::Background(Background::Pieces)
            }
            lane => lane.clone(),
        };
        Self {
            kind: self.kind,
            operation: self.operation,
            members,
            tags,
            lane,
            origin: CallOrigin::Piece,
            repeats: 0,
        }
    }

    /// Whether it is background work that asks for the tags of several resources by their ids.
    pub fn is_batched_read(&self) -> bool {
        self.operation == Operation::Read
            && self.lane == CallLane::Background(Background::Fresh)
            && self.origin == CallOrigin::Requested
            && self.members.len() > 1
    }

    /// Whether other urgent calls that ask the same may be merged into it.
    pub fn can_merge(&self) -> bool {
        let is_untried = self.origin == CallOrigin::Requested && self.repeats == 0;
        is_untried && matches!(&self.members[..], [member] if member.retry_mode != RetryMode::Alone)
    }
}
