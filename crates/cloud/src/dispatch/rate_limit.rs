//! The calls that share one of a cloud's rate limits, and when each may go.

mod results;

use std::collections::BTreeMap;
use std::sync::Arc;

use pvc_tagger_core::model::{ResourceId, StringMap};
use pvc_tagger_core::queue::Priority;
use tokio::time::Instant;

use super::breaker::Breaker;
use super::call::{Background, Call, CallLane, CallMember, CallOrigin};
use super::gather::{BatchKey, Batcher, Flushed, Sharing};
use super::jobs::Jobs;
use super::queue::Queue;
use super::suspects::Suspects;
use super::{Replies, Request, RetryMode};
use crate::rate_limits::Bucket;
use crate::{Driver, Drivers, Operation};

const MAX_RUNNING: usize = 16;
/// Further calls that only urgent requests may start.
const URGENT_RESERVE: usize = 8;
/// Each answer is large, and its connection keeps a buffer to match.
const MAX_RUNNING_BATCHED_READS: usize = 4;
const LANES: [Background; 3] = [Background::Fresh, Background::Pieces, Background::Retries];

pub struct RateLimitedQueue {
    bucket: Bucket,
    breaker: Breaker,
    batchers: BTreeMap<BatchKey, Batcher>,
    queue: Queue,
    suspects: Suspects,
    drivers: Drivers,
    /// While IAM is taken to demand some key in every request.
    sends_whole_sets_until: Option<Instant>,
    running: usize,
    running_batched_reads: usize,
    sent: usize,
}

impl RateLimitedQueue {
    pub fn new(bucket: Bucket, breaker: Breaker) -> Self {
        Self {
            bucket,
            breaker,
            batchers: BTreeMap::new(),
            queue: Queue::default(),
            suspects: Suspects::default(),
            drivers: Drivers::new(),
            sends_whole_sets_until: None,
            running: 0,
            running_batched_reads: 0,
            sent: 0,
        }
    }

    pub fn submit(
        &mut self,
        id: ResourceId,
        mut request: Request,
        priority: Priority,
        driver: &Arc<dyn Driver>,
        jobs: &mut Jobs,
    ) {
        let kind = id.kind();
        self.drivers.entry(kind).or_insert_with(|| driver.clone());
        let mut sharing = Sharing::Freely;
        if let Some(whole_set) = request.whole_set.take_if(|_| self.sends_whole_sets()) {
            request.tags = whole_set;
            sharing = Sharing::WholeChanges;
        } else if request.may_list
            && request.retry_mode == RetryMode::FirstTry
            && driver.list_of(&id).is_some()
        {
            sharing = Sharing::Lists;
        }
        let member = jobs.open(id, &request, priority.clone());
        match priority {
            Priority::Urgent(namespace) => {
                self.queue.push(Call::new(
                    kind,
                    request.operation,
                    vec![member],
                    request.tags,
                    CallLane::Urgent(namespace),
                ));
            }
            Priority::Background => self.gather(member, request.operation, request.tags, sharing),
        }
    }

    fn gather(
        &mut self,
        member: CallMember,
        operation: Operation,
        tags: StringMap,
        sharing: Sharing,
    ) {
        let lane = match member.retry_mode {
            RetryMode::FirstTry | RetryMode::Batched => Background::Fresh,
            RetryMode::Refused | RetryMode::Alone => Background::Retries,
        };
        let batch_key = BatchKey {
            kind: member.id.kind(),
            operation,
            lane,
            sharing,
        };
        let Some(driver) = self.drivers.get(&batch_key.kind) else {
            return;
        };
        self.batchers
            .entry(batch_key)
            .or_insert_with(|| Batcher::new(batch_key, driver.clone()))
            .push(member, tags);
    }

    fn read_singly(&mut self, members: Vec<CallMember>, jobs: &mut Jobs) {
        jobs.expect(&members);
        for member in members {
            self.gather(
                member,
                Operation::Read,
                StringMap::default(),
                Sharing::Freely,
            );
        }
    }

    fn sends_whole_sets(&self) -> bool {
        self.sends_whole_sets_until
            .is_some_and(|until| Instant::now() < until)
    }

    /// A call that must be sent now.
    pub fn next_call(&mut self, jobs: &mut Jobs, now: Instant) -> Option<Call> {
        while self.running < MAX_RUNNING + URGENT_RESERVE && self.bucket.ready_at() <= now {
            self.flush_due(jobs, now);
            let is_open = |lane| {
                self.has_room(lane)
                    && self
                        .breaker
                        .holds_until(lane)
                        .is_none_or(|until| until <= now)
            };
            let mut open: Vec<Background> =
                LANES.into_iter().filter(|lane| is_open(*lane)).collect();
            // In an outage each batch leaves a piece behind, and the pieces that wait would never get their answer.
            if self.breaker.is_outage()
                && self.queue.has(Background::Pieces)
                && is_open(Background::Pieces)
            {
                open = vec![Background::Pieces];
            }
            let mut call = self.queue.pop(|lane| open.contains(&lane))?;
            self.merge_alike(&mut call);
            call.members.retain(|member| jobs.is_wanted(member));
            if call.members.is_empty() {
                continue;
            }
            self.set_suspects_aside(&mut call, jobs);
            if let Some(call) = jobs.start(call) {
                self.bucket.prepay(call.operation, now);
                self.breaker.sent(now);
                self.running += 1;
                self.running_batched_reads += usize::from(call.is_batched_read());
                self.sent = self.sent.wrapping_add(1);
                return Some(call);
            }
        }
        None
    }

    /// When [`next_call`](Self::next_call) will have another, unless that takes a call's end or a new request.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let background = |lane: Background| {
            let ready = if self.queue.has(lane) {
                now
            } else {
                self.next_due(lane)?.0
            };
            Some(ready.max(self.breaker.holds_until(lane).unwrap_or(now)))
        };
        let ready = if self.queue.has_urgent() && self.running < MAX_RUNNING + URGENT_RESERVE {
            now
        } else {
            LANES
                .into_iter()
                .filter(|lane| self.has_room(*lane))
                .filter_map(background)
                .min()?
        };
        Some(ready.max(self.bucket.ready_at()))
    }

    fn has_room(&self, lane: Background) -> bool {
        self.running < MAX_RUNNING
            && (lane != Background::Fresh || self.running_batched_reads < MAX_RUNNING_BATCHED_READS)
    }

    fn next_due(&self, lane: Background) -> Option<(Instant, BatchKey)> {
        let in_lane = self
            .batchers
            .iter()
            .filter(|(batch_key, _)| batch_key.lane == lane);
        in_lane
            .filter_map(|(batch_key, requests)| Some((requests.due_at()?, *batch_key)))
            .min()
    }

    /// Requests are cut into calls only once their lane has run dry: the later, the fuller the calls.
    fn flush_due(&mut self, jobs: &mut Jobs, now: Instant) {
        for lane in LANES {
            while !self.queue.has(lane)
                && let Some((_, batch_key)) = self.next_due(lane).filter(|(due, _)| *due <= now)
            {
                self.flush(batch_key, now, jobs);
            }
        }
    }

    fn flush(&mut self, batch_key: BatchKey, now: Instant, jobs: &mut Jobs) {
        let Some(batcher) = self.batchers.get_mut(&batch_key) else {
            return;
        };
        let Flushed {
            members,
            calls,
            unlisted,
        } = batcher.flush(now, |member| jobs.is_wanted(member));
        if batcher.is_empty() {
            self.batchers.remove(&batch_key);
        }
        for call in calls {
            jobs.expect(&call.members);
            self.queue.push(call);
        }
        self.read_singly(unlisted, jobs);
        // Each is in at least one of the calls, so none is finished by this.
        jobs.retire(&members, &mut Replies::new());
    }

    /// An urgent call waits for nobody, but those that happen to ask the same are merged into it.
    fn merge_alike(&mut self, call: &mut Call) {
        if matches!(call.lane, CallLane::Urgent(_)) && call.can_merge() {
            let room = self.drivers.get(&call.kind).map_or(0, |driver| {
                driver.capacity().batch(call.operation).saturating_sub(1)
            });
            let alike = self.queue.take_alike(call, room);
            call.members
                .extend(alike.into_iter().flat_map(|other| other.members));
        }
    }

    /// A tag that keeps being refused goes in a call of its own, so that it costs only itself.
    fn set_suspects_aside(&mut self, call: &mut Call, jobs: &mut Jobs) {
        let suspects = self.suspects.among(&call.tags);
        let must_stay_whole =
            matches!(call.origin, CallOrigin::Widened(_)) || self.sends_whole_sets();
        if !must_stay_whole && !suspects.is_empty() && suspects.len() < call.tags.len() {
            call.tags = Arc::new(call.tags.filter(|key, _| !suspects.contains_key(key)));
            self.enqueue(call.piece(call.members.clone(), Arc::new(suspects)), jobs);
        }
    }

    fn enqueue(&mut self, mut piece: Call, jobs: &mut Jobs) {
        // A call that was merged in from another namespace goes back to that namespace's turn.
        let priority = piece
            .members
            .first()
            .and_then(|member| jobs.get(member))
            .map(|job| &job.priority);
        if let (CallLane::Urgent(_), Some(Priority::Urgent(namespace))) = (&piece.lane, priority) {
            piece.lane = CallLane::Urgent(namespace.clone());
        }
        jobs.expect(&piece.members);
        self.queue.push(piece);
    }
}
