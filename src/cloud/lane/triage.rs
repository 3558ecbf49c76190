//! What a call's result means for each resource in it. One bad volume costs only itself, and so does one bad tag.

use std::sync::Arc;

use pvc_tagger_core::Pairs;
use pvc_tagger_core::resource::ResourceId;
use tokio::time::Instant;

use super::{Call, Job, Lane};
use crate::cloud::dispatch::{Failure, Found, Operation, Reply};
use crate::cloud::{CloudError, Fault};

/// How often a throttled call is sent again before its resources back off.
const MAX_THROTTLED: u8 = 6;
const MAX_SUSPECTS: usize = 64;

type Replies = Vec<(ResourceId, Reply)>;

impl Lane {
    pub fn finish(&mut self, call: Call, result: Result<Found, CloudError>, now: Instant) -> Replies {
        self.running -= 1;
        let mut replies = Replies::new();
        let error = result.map(|found| self.succeed(&call, found, &mut replies)).err().map(Arc::new);
        if let Some(error) = &error {
            let (pieces, failed) = self.triage(&call, error, now);
            for piece in pieces.into_iter().rev() {
                self.for_each_job(&piece, |job| job.calls_left += 1);
                match piece {
                    _ if piece.urgent => self.urgent_calls.push_front(piece),
                    // One call is split to the end before the next, since that tells what the refusals are about.
                    _ if call.is_piece || call.urgent => self.pieces.push_front(piece),
                    _ => self.pieces.push_back(piece),
                }
            }
            if failed.is_none() && error.fault == Fault::Unavailable {
                // Unless a half succeeds, it is an outage, and the breaker ends the splitting.
                self.breaker.strike(now);
                let written = call.members.iter().filter(|_| self.operation != Operation::Read);
                replies.extend(written.map(|(id, _)| (id.clone(), Reply::InDoubt(call.tags.clone()))));
            }
            if let Some(failed) = failed {
                let isolated = call.members.len() == 1 && (!error.is_outage() || !self.breaker.is_open(now));
                self.fail(&failed, error, isolated, &mut replies);
            }
        }
        self.for_each_job(&call, |job| (job.running, job.calls_left) = (job.running - 1, job.calls_left - 1));
        let all_refused = self.close_jobs(&call, &mut replies);
        if let Some(error) = error
            .filter(|error| all_refused && (error.is_outage() || matches!(error.fault, Fault::Denied | Fault::Invalid)))
        {
            self.breaker.strike(now);
            // EC2 grants reads for all resources or for none. The other services can grant them one by one.
            let is_general = match (error.is_outage(), self.operation) {
                (false, Operation::Read) if self.max_batch == 1 => self.breaker.refuses_all(now),
                (true, _) | (_, Operation::Read) => self.breaker.is_open(now),
                _ => self.breaker.is_hopeless(now),
            };
            if is_general {
                self.fail_background(&error, &mut replies);
            }
        }
        replies
    }

    fn succeed(&mut self, call: &Call, mut found: Found, replies: &mut Replies) {
        self.breaker.succeeded(Instant::now());
        self.suspects = self.suspects.filter(|key, value| call.tags.get(key) != Some(value));
        self.for_each_job(call, |job| job.accepted = true);
        for (id, _) in &call.members {
            let reply = match self.operation {
                Operation::Set => Reply::Set(call.tags.clone()),
                Operation::Remove => Reply::Removed(call.tags.clone()),
                Operation::Read => found.remove(id).map_or_else(|| Reply::Failed(absent(call, id)), Reply::Read),
            };
            replies.push((id.clone(), reply));
        }
    }

    /// Cuts a failed call into the pieces that are worth trying, and the part that has failed.
    fn triage(&self, call: &Call, error: &CloudError, now: Instant) -> (Vec<Call>, Option<Call>) {
        let of_members = |members: &[_]| Call {
            keeps_failing: call.keeps_failing,
            ..Call::new(members.to_vec(), call.tags.clone())
        };
        let halves = || (call.members.chunks(call.members.len().div_ceil(2)).map(of_members).collect(), None);
        let of_tags = |tags: Pairs| Call::new(call.members.clone(), Arc::new(tags));
        let give_up = (Vec::new(), Some(call.clone()));
        match error.fault {
            Fault::Throttled if call.throttled < MAX_THROTTLED => {
                return (vec![Call { throttled: call.throttled + 1, ..call.clone() }], None);
            }
            // One resource can spoil every answer that it is part of.
            Fault::Unavailable if call.keeps_failing && call.members.len() > 1 && !self.breaker.is_open(now) => {
                return halves();
            }
            Fault::Throttled | Fault::Credentials | Fault::Unavailable => return give_up,
            Fault::Denied if self.operation == Operation::Read => return give_up,
            Fault::Denied | Fault::NotFound | Fault::Invalid | Fault::Full => {}
        }
        // When the refusal looks general, one probe finds out whether it is, and the rest back off.
        let all_suspect =
            call.tags.iter().all(|(key, value)| self.suspects.get(key) == Some(value)) && !call.tags.is_empty();
        let general =
            matches!(error.fault, Fault::Denied | Fault::Invalid) && (all_suspect || self.breaker.refuses_all(now));
        let probe = |count: usize| usize::try_from(self.tickets).unwrap_or(0) % count;
        if call.members.len() > 1 {
            let words: Vec<&str> = error.message.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
            let (named, others): (Vec<_>, Vec<_>) =
                call.members.iter().cloned().partition(|(id, _)| words.contains(&id.as_str()));
            if error.fault == Fault::NotFound && !named.is_empty() {
                return (vec![of_members(&others)], Some(of_members(&named)));
            }
            if general {
                let mut rest = call.members.clone();
                let one = rest.remove(probe(rest.len()));
                return (vec![of_members(&[one])], Some(of_members(&rest)));
            }
            return halves();
        }
        if call.tags.len() < 2 || error.fault == Fault::NotFound {
            return give_up;
        }
        let mut singly: Vec<Pairs> = call.tags.iter().map(|tag| Pairs::from([tag])).collect();
        if general {
            let one = singly.remove(probe(singly.len()));
            let rest = call.tags.filter(|key, _| !one.contains_key(key));
            return (vec![of_tags(one)], Some(of_tags(rest)));
        }
        (singly.into_iter().map(of_tags).collect(), None)
    }

    fn fail(&mut self, call: &Call, error: &Arc<CloudError>, isolated: bool, replies: &mut Replies) {
        if isolated && call.tags.len() == 1 && matches!(error.fault, Fault::Denied | Fault::Invalid) {
            self.for_each_job(call, |job| job.refused.push(call.tags.clone()));
        }
        let failure = Failure { operation: self.operation, tags: call.tags.clone(), error: error.clone(), isolated };
        let current =
            call.members.iter().filter(|(id, ticket)| self.jobs.get(id).is_some_and(|job| job.ticket == *ticket));
        replies.extend(current.map(|(id, _)| (id.clone(), Reply::Failed(failure.clone()))));
    }

    /// Ends the jobs that have no call left. Returns whether one of them had nothing accepted.
    fn close_jobs(&mut self, call: &Call, replies: &mut Replies) -> bool {
        let mut all_refused = false;
        for (id, ticket) in &call.members {
            let ended = |job: &Job| job.ticket == *ticket && job.running == 0 && (job.calls_left == 0 || job.withdrawn);
            let Some(job) = self.jobs.get(id).is_some_and(ended).then(|| self.jobs.remove(id)).flatten() else {
                continue;
            };
            if job.accepted && !job.refused.is_empty() {
                let earlier = self.suspects.iter().filter(|_| self.suspects.len() < MAX_SUSPECTS);
                self.suspects = earlier.chain(job.refused.iter().flat_map(|tags| tags.iter())).collect();
            }
            all_refused |= !job.accepted && !job.withdrawn;
            replies.push((id.clone(), Reply::Finished));
        }
        if self.jobs.is_empty() {
            self.jobs.shrink_to(64);
            self.calls.clear();
            self.pieces.clear();
            self.lone_calls.clear();
            self.urgent_calls.clear();
        }
        all_refused
    }

    /// Lets all background work back off untried.
    fn fail_background(&mut self, error: &Arc<CloudError>, replies: &mut Replies) {
        while self.waiting.background_len() > 0 {
            self.schedule();
        }
        for call in [&mut self.pieces, &mut self.calls, &mut self.lone_calls].map(std::mem::take).into_iter().flatten()
        {
            self.fail(&call, error, false, replies);
            self.for_each_job(&call, |job| job.calls_left -= 1);
            self.close_jobs(&call, replies);
        }
    }
}

fn absent(call: &Call, id: &ResourceId) -> Failure {
    let error =
        CloudError::new(Fault::NotFound, "The lookup", "NotFound", &format!("there is no such {}", id.kind().noun()));
    Failure { operation: Operation::Read, tags: call.tags.clone(), error: Arc::new(error), isolated: false }
}
