//! Work on resources that no claim speaks for: read, decide, write, and keep nothing but a refusal.
//!
//! A failure is not retried here. The next look at the fleet brings the resource up again.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use pvc_tagger_cloud::{Failure, Fault, Found, Operation, Standing};
use pvc_tagger_core::lifecycle::Additions;
use pvc_tagger_core::model::{ObjectRef, ResourceId};
use pvc_tagger_core::plan::Change;

/// Enough to fill the largest calls.
const MAX_OPEN: usize = 2000;
/// For how long a resource that was refused, or is gone, is left alone.
const REST: Duration = Duration::from_secs(3600);

pub enum Task {
    Volume,
    /// Clears the marks of a volume that has gone to a claim which these settings leave alone.
    Unmark,
    Snapshot {
        additions: Additions,
        claim: ObjectRef,
    },
}

pub enum Stage {
    /// With the answer, once it is there.
    Reading(Option<Found>),
    /// With the changes that have yet to be made.
    Writing(Vec<Change>),
    /// It ends with the call that is under way. The changes are kept in case that call makes them.
    Withdrawn(Vec<Change>),
}

pub struct Errand {
    pub task: Task,
    pub stage: Stage,
    pub has_written: bool,
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Why {
    Refused,
    /// Only setting tags was refused. A volume is still read, so that a false mark can be removed.
    AdditionRefused,
    Gone,
    /// A dry run has said what it would do.
    Told,
}

#[derive(Default)]
pub struct Errands {
    order: VecDeque<ResourceId>,
    waiting: HashMap<ResourceId, Task>,
    pub open: HashMap<ResourceId, Errand>,
    resting: HashMap<ResourceId, (Duration, Why)>,
    /// A fault that is likely to pass, unless an errand has succeeded since.
    passing_fault: Option<Fault>,
}

impl Why {
    /// `None` for a failure that is likely to pass.
    pub fn of(failure: &Failure) -> Option<Self> {
        match failure.error.fault {
            Fault::NotFound => Some(Self::Gone),
            Fault::Denied | Fault::Invalid | Fault::Full if failure.operation == Operation::Set => {
                Some(Self::AdditionRefused)
            }
            Fault::Denied | Fault::Invalid | Fault::Full => Some(Self::Refused),
            Fault::Throttled | Fault::Busy | Fault::Unavailable | Fault::Credentials => None,
        }
    }
}

impl Errands {
    pub fn add(&mut self, id: ResourceId, task: Task, now: Duration) {
        let is_resting = match self.current_rest(&id, now) {
            Some(Why::AdditionRefused) => matches!(task, Task::Snapshot { .. }),
            rest => rest.is_some(),
        };
        if !is_resting && !self.open.contains_key(&id) && self.waiting.insert(id.clone(), task).is_none() {
            self.order.push_back(id);
        }
    }

    pub fn can_begin(&self) -> bool {
        !self.order.is_empty() && self.open.len() < MAX_OPEN
    }

    /// Whether more would only have to wait.
    pub fn is_crowded(&self) -> bool {
        self.order.len() >= MAX_OPEN
    }

    pub fn next_waiting(&mut self) -> Option<(ResourceId, Task)> {
        if !self.can_begin() {
            return None;
        }
        self.waiting.remove_entry(&self.order.pop_front()?)
    }

    pub fn rest(&mut self, id: &ResourceId, why: Why, now: Duration) {
        self.resting.insert(id.clone(), (now + REST, why));
    }

    pub fn wake(&mut self, id: &ResourceId) {
        self.resting.remove(id);
    }

    /// Takes in how an errand has ended. Returns whether its failure is news.
    pub fn ended(&mut self, id: &ResourceId, failure: Option<&Failure>, now: Duration) -> bool {
        let Some(failure) = failure else {
            self.passing_fault = None;
            if self.may_add(id, now) {
                self.wake(id);
            }
            return false;
        };
        let Some(why) = Why::of(failure) else {
            return self.passing_fault.replace(failure.error.fault) != Some(failure.error.fault);
        };
        let is_news = self.last_rest(id) != Some(why);
        self.rest(id, why, now);
        is_news
    }

    pub fn may_add(&self, id: &ResourceId, now: Duration) -> bool {
        self.current_rest(id, now) != Some(Why::AdditionRefused)
    }

    fn current_rest(&self, id: &ResourceId, now: Duration) -> Option<Why> {
        self.resting.get(id).filter(|(until, _)| now < *until).map(|(_, why)| *why)
    }

    /// Why it was last put to rest, unless an errand has succeeded since.
    pub fn last_rest(&self, id: &ResourceId) -> Option<Why> {
        self.resting.get(id).map(|(_, why)| *why)
    }

    pub fn standing(&self, id: &ResourceId) -> Standing {
        match self.last_rest(id) {
            Some(Why::Refused | Why::AdditionRefused) => Standing::Refused,
            Some(Why::Gone | Why::Told) | None => Standing::Good,
        }
    }

    /// Forgets the resources that have not come up again after their rest.
    pub fn tidy(&mut self, now: Duration) {
        self.resting.retain(|_, (until, _)| now < *until + REST);
    }
}
