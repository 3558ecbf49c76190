//! Each resource's open request: how many calls it still waits for, and whether one of them is under way.

use std::collections::HashMap;
use std::sync::Arc;

use pvc_tagger_core::model::{ResourceId, StringMap};
use pvc_tagger_core::queue::Priority;

use super::call::{Call, CallMember};
use super::{Replies, Reply, Request};

#[derive(Default)]
pub struct Jobs {
    open: HashMap<ResourceId, Box<Job>>,
    generations: u64,
}

pub struct Job {
    generation: u64,
    pub priority: Priority,
    calls_left: usize,
    progress: Progress,
    /// Whether any of its calls worked, which shows that the resource itself is not refused.
    pub is_accepted: bool,
    pub tags: StringMap,
    /// Until it has been tried.
    pub whole_set: Option<StringMap>,
    /// Single tags that were refused while that was still unknown.
    pub refused: Vec<Arc<StringMap>>,
}

enum Progress {
    Waiting,
    /// A call is under way, and these others wait for it to end.
    Running(Vec<Call>),
    /// The same, and the request has been withdrawn.
    Withdrawn(Vec<Call>),
}

impl Jobs {
    /// The new job waits for one call.
    pub fn open(&mut self, id: ResourceId, request: &Request, priority: Priority) -> CallMember {
        self.generations += 1;

        let job = Job {
            generation: self.generations,
            priority,
            calls_left: 1,
            progress: Progress::Waiting,
            is_accepted: false,
            tags: request.tags.clone(),
            whole_set: request.whole_set.clone(),
            refused: Vec::new(),
        };
        self.open.insert(id.clone(), Box::new(job));
        CallMember {
            id,
            generation: self.generations,
            retry_mode: request.retry_mode,
        }
    }

    /// Returns whether the request is gone, which it is not while a call is under way.
    pub fn withdraw(&mut self, id: &ResourceId) -> bool {
        let Some(job) = self.open.get_mut(id) else {
            return true;
        };
        if let Progress::Running(waiting_calls) | Progress::Withdrawn(waiting_calls) =
            &mut job.progress
        {
            job.progress = Progress::Withdrawn(std::mem::take(waiting_calls));
            return false;
        }
        self.close(id);
        true
    }

    pub fn is_wanted(&self, member: &CallMember) -> bool {
        let is_current = |job: &Job| {
            job.generation == member.generation && !matches!(job.progress, Progress::Withdrawn(_))
        };
        self.open.get(&member.id).is_some_and(|job| is_current(job))
    }

    pub fn get(&mut self, member: &CallMember) -> Option<&mut Job> {
        self.open
            .get_mut(&member.id)
            .map(Box::as_mut)
            .filter(|job| job.generation == member.generation)
    }

    /// Drops every call that the member waits for. The member that is returned waits for none yet.
    pub fn start_over(&mut self, member: &CallMember) -> CallMember {
        self.generations += 1;
        let generation = self.generations;
        if let Some(job) = self.get(member) {
            job.generation = generation;
            job.calls_left = 0;
        }
        CallMember {
            generation,
            ..member.clone()
        }
    }

    /// The members wait for one more call.
    pub fn expect(&mut self, members: &[CallMember]) {
        for member in members {
            if let Some(job) = self.get(member) {
                job.calls_left += 1;
            }
        }
    }

    /// Gives `call` back to be sent, unless one of its members is in another call: then it waits for that to end.
    pub fn start(&mut self, call: Call) -> Option<Call> {
        for member in &call.members {
            if let Some(Job {
                progress: Progress::Running(waiting_calls),
                ..
            }) = self.get(member)
            {
                waiting_calls.push(call);
                return None;
            }
        }
        for member in &call.members {
            if let Some(job) = self.get(member) {
                job.progress = Progress::Running(Vec::new());
            }
        }
        Some(call)
    }

    /// The members' call has ended. Returns the calls that waited for it.
    pub fn stop(&mut self, members: &[CallMember]) -> Vec<Call> {
        let mut freed = Vec::new();
        for member in members {
            let Some(job) = self.get(member) else {
                continue;
            };
            match std::mem::replace(&mut job.progress, Progress::Waiting) {
                Progress::Waiting => {}
                Progress::Running(waiting_calls) => freed.extend(waiting_calls),
                Progress::Withdrawn(waiting_calls) => {
                    job.calls_left = 1;
                    freed.extend(waiting_calls);
                }
            }
        }
        freed
    }

    /// The members wait for one call fewer. Those that wait for none are finished.
    pub fn retire(&mut self, members: &[CallMember], replies: &mut Replies) {
        for member in members {
            let Some(job) = self.get(member) else {
                continue;
            };
            job.calls_left -= 1;
            if job.calls_left == 0 {
                self.close(&member.id);
                replies.push((member.id.clone(), Reply::Finished));
            }
        }
    }

    fn close(&mut self, id: &ResourceId) {
        self.open.remove(id);
        if self.open.is_empty() {
            // A backfill's worth of capacity would otherwise be held for good.
            self.open.shrink_to(64);
        }
    }
}
