//! One call to the cloud, about one or more resources.

use std::sync::Arc;

use pvc_tagger_core::model::{Kind, Pairs, ResourceId};

use super::Standing;
use super::listing::Listing;
use crate::Operation;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub kind: Kind,
    pub operation: Operation,
    pub members: Vec<Member>,
    pub tags: Arc<Pairs>,
    pub line: Line,
    pub origin: Origin,
    /// How often this very call has been sent before.
    pub repeats: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: ResourceId,
    /// Tells this request from an earlier, withdrawn one whose calls are still in line.
    pub ticket: u64,
    pub standing: Standing,
}

/// Where a call waits for its turn.
#[derive(Clone, Debug, PartialEq)]
pub enum Line {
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
    Doubtful,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Requested,
    /// Split from a call that failed.
    Piece,
    /// These tags were denied by themselves, and go again with the resource's other tags.
    Widened(Arc<Pairs>),
    /// One page of a list in which its members are looked for.
    Listing(Listing),
}

impl Call {
    pub fn new(kind: Kind, operation: Operation, members: Vec<Member>, tags: Pairs, line: Line) -> Self {
        Self { kind, operation, members, tags: Arc::new(tags), line, origin: Origin::Requested, repeats: 0 }
    }

    /// A part of this call, which has failed.
    pub fn piece(&self, members: Vec<Member>, tags: Arc<Pairs>) -> Self {
        let line = match &self.line {
            Line::Background(Background::Fresh) => Line::Background(Background::Pieces),
            // One resource's keys stay in line. A batch may hold others that deserve better.
            Line::Background(Background::Doubtful) if self.members.len() > 1 => Line::Background(Background::Pieces),
            line => line.clone(),
        };
        Self { kind: self.kind, operation: self.operation, members, tags, line, origin: Origin::Piece, repeats: 0 }
    }

    /// Whether it is background work that asks for the tags of several resources by their ids.
    pub fn is_batched_read(&self) -> bool {
        self.operation == Operation::Read
            && self.line == Line::Background(Background::Fresh)
            && self.origin == Origin::Requested
            && self.members.len() > 1
    }

    /// Whether others may ride along with it.
    pub fn takes_riders(&self) -> bool {
        let is_untried = self.origin == Origin::Requested && self.repeats == 0;
        is_untried && matches!(&self.members[..], [member] if member.standing != Standing::Outcast)
    }
}
