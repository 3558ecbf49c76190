//! The requests for one operation on one kind of resource, and the order in which they become calls.

mod breaker;
mod triage;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use breaker::Breaker;
use pvc_tagger_core::queue::{FairQueue, Priority, URGENT_RUN};
use pvc_tagger_core::resource::ResourceId;
use pvc_tagger_core::{Pairs, batch};
use tokio::time::Instant;

use super::dispatch::{Operation, Request};

/// How long background requests wait for others to share their calls.
const LINGER: Duration = Duration::from_secs(3);
/// The most requests grouped at once, which bounds the time that grouping takes.
const WINDOW: usize = 4000;
const MAX_RUNNING: usize = 16;
/// Further calls that only urgent requests may start.
const URGENT_RESERVE: usize = 8;
/// How many pieces may pass before an untried call gets its turn.
const PIECE_RUN: u8 = 3;

pub(super) struct Lane {
    operation: Operation,
    max_batch: usize,
    waiting: FairQueue<ResourceId, Request>,
    /// When the oldest waiting background request came.
    waiting_since: Option<Instant>,
    /// Requests that have been cut into calls.
    jobs: HashMap<ResourceId, Job>,
    /// Background calls that have yet to be tried.
    calls: VecDeque<Call>,
    /// What refused calls were split into. Any tenant can cause many, so they take turns with `calls`.
    pieces: VecDeque<Call>,
    piece_run: u8,
    /// Calls for resources that were refused before. They go last, since they will likely be refused again.
    lone_calls: VecDeque<Call>,
    /// Urgent calls that were throttled.
    urgent_calls: VecDeque<Call>,
    tickets: u64,
    running: usize,
    urgent_run: u8,
    last_launch: Option<Instant>,
    breaker: Breaker,
    /// Tags that were refused where others were accepted, as when IAM allows only some keys.
    suspects: Pairs,
}

#[derive(Default)]
struct Job {
    /// Tells this request from an earlier, withdrawn one whose calls are still in line.
    ticket: u64,
    calls_left: usize,
    running: usize,
    withdrawn: bool,
    accepted: bool,
    refused: Vec<Arc<Pairs>>,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    members: Vec<(ResourceId, u64)>,
    pub tags: Arc<Pairs>,
    urgent: bool,
    is_piece: bool,
    keeps_failing: bool,
    throttled: u8,
}

impl Call {
    fn new(members: Vec<(ResourceId, u64)>, tags: Arc<Pairs>) -> Self {
        Self { members, tags, urgent: false, is_piece: false, keeps_failing: false, throttled: 0 }
    }

    pub fn ids(&self) -> Vec<ResourceId> {
        self.members.iter().map(|(id, _)| id.clone()).collect()
    }
}

impl Lane {
    pub fn new(operation: Operation, max_batch: usize) -> Self {
        Self {
            operation,
            max_batch,
            waiting: FairQueue::default(),
            waiting_since: None,
            jobs: HashMap::new(),
            calls: VecDeque::new(),
            pieces: VecDeque::new(),
            piece_run: 0,
            lone_calls: VecDeque::new(),
            urgent_calls: VecDeque::new(),
            tickets: 0,
            running: 0,
            urgent_run: 0,
            last_launch: None,
            breaker: Breaker::default(),
            suspects: Pairs::default(),
        }
    }

    pub fn submit(&mut self, id: ResourceId, request: Request, priority: Priority) {
        if !priority.is_urgent() && self.waiting.background_len() == 0 {
            self.waiting_since = Some(Instant::now());
        }
        self.waiting.push(id, request, priority);
    }

    pub fn withdraw(&mut self, id: &ResourceId) -> bool {
        self.waiting.remove(id);
        if let Some(job) = self.jobs.get_mut(id).filter(|job| job.running > 0) {
            job.withdrawn = true;
            return false;
        }
        self.jobs.remove(id);
        true
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.jobs.is_empty()
    }

    pub fn has_urgent(&self) -> bool {
        self.waiting.urgent_len() > 0 || !self.urgent_calls.is_empty()
    }

    pub fn last_launch(&self) -> Option<Instant> {
        self.last_launch
    }

    /// When a call can start, pacing aside; `None` if none can until something else happens.
    pub fn ready_at(&self, now: Instant, linger: bool) -> Option<Instant> {
        if self.urgent_ready() { Some(now) } else { self.background_ready_at(now, linger) }
    }

    fn urgent_ready(&self) -> bool {
        self.has_urgent() && self.running < MAX_RUNNING + URGENT_RESERVE
    }

    fn background_ready_at(&self, now: Instant, linger: bool) -> Option<Instant> {
        let ready = match self.waiting_ready_at(now, linger) {
            _ if self.running >= MAX_RUNNING => return None,
            _ if !self.calls.is_empty() || !self.pieces.is_empty() => now,
            None if !self.lone_calls.is_empty() => now,
            ready => ready?,
        };
        Some(ready.max(self.breaker.paused_until().unwrap_or(now)))
    }

    /// When the waiting background requests are due to be cut into calls.
    fn waiting_ready_at(&self, now: Instant, linger: bool) -> Option<Instant> {
        match (self.waiting.background_len(), self.waiting_since) {
            (0, _) => None,
            (waiting, Some(since)) if linger && waiting < self.worth_sending() => Some(since + LINGER),
            _ => Some(now),
        }
    }

    /// How many requests leave nothing to gain by waiting. Reads all look alike, and writes do not.
    fn worth_sending(&self) -> usize {
        if self.operation == Operation::Read || self.max_batch == 1 { self.max_batch } else { WINDOW }
    }

    /// The next call, or `None` if all its requests have been withdrawn.
    pub fn next_call(&mut self, now: Instant, linger: bool) -> Option<Call> {
        let background_ready = self.background_ready_at(now, linger).is_some_and(|ready| ready <= now);
        let mut call = if self.urgent_ready() && !(background_ready && self.urgent_run >= URGENT_RUN) {
            self.urgent_run = if background_ready { self.urgent_run + 1 } else { 0 };
            self.urgent_calls.pop_front().or_else(|| self.gather_urgent())?
        } else {
            self.urgent_run = 0;
            self.next_background(now, linger)?
        };
        call.members
            .retain(|(id, ticket)| self.jobs.get(id).is_some_and(|job| job.ticket == *ticket && !job.withdrawn));
        if call.members.is_empty() {
            return None;
        }
        self.set_suspects_aside(&mut call);
        self.for_each_job(&call, |job| job.running += 1);
        self.running += 1;
        self.last_launch = Some(now);
        Some(call)
    }

    /// The request whose turn it is, and any other urgent ones that can ride along.
    fn gather_urgent(&mut self) -> Option<Call> {
        let (id, first) = self.waiting.pop_urgent()?;
        let room = if first.alone { 0 } else { self.max_batch - 1 };
        let alike = self.waiting.take_urgent(room, |other| !other.alone && other.tags == first.tags);
        let members =
            std::iter::once(id).chain(alike.into_iter().map(|(id, _)| id)).map(|id| self.open_job(id)).collect();
        let call = Call { urgent: true, ..Call::new(members, Arc::new(first.tags)) };
        self.for_each_job(&call, |job| job.calls_left += 1);
        Some(call)
    }

    fn next_background(&mut self, now: Instant, linger: bool) -> Option<Call> {
        let failing = self.breaker.is_open(now);
        if failing || (self.calls.is_empty() && self.waiting_ready_at(now, linger).is_some_and(|ready| ready <= now)) {
            self.schedule();
        }
        self.breaker.launched(now);
        let takes_piece = !self.pieces.is_empty() && (self.calls.is_empty() || self.piece_run < PIECE_RUN);
        self.piece_run = if takes_piece { self.piece_run.saturating_add(1) } else { 0 };
        let line = if takes_piece { &mut self.pieces } else { &mut self.calls };
        if failing {
            // A run of refusals is often one tenant's volumes side by side, so look elsewhere in the line.
            line.rotate_left(line.len() * 5 / 8);
        }
        line.pop_front().map(|call| Call { is_piece: takes_piece, ..call }).or_else(|| self.lone_calls.pop_front())
    }

    fn schedule(&mut self) {
        let requests = std::iter::from_fn(|| self.waiting.pop_background()).take(WINDOW);
        let (alone, together): (Vec<_>, Vec<_>) = requests.partition(|(_, request)| request.alone);
        let members: Vec<_> = together.iter().map(|(id, _)| self.open_job(id.clone())).collect();
        let changes: Vec<&Pairs> = together.iter().map(|(_, request)| &request.tags).collect();
        for batch in batch::group(&changes, self.max_batch) {
            let keeps_failing = batch.members.iter().any(|&at| together[at].1.keeps_failing);
            let members = batch.members.iter().map(|&at| members[at].clone()).collect();
            self.enqueue(Call { keeps_failing, ..Call::new(members, Arc::new(batch.tags)) });
        }
        for (id, request) in alone {
            let call = Call::new(vec![self.open_job(id)], Arc::new(request.tags));
            self.for_each_job(&call, |job| job.calls_left += 1);
            self.lone_calls.push_back(call);
        }
    }

    fn open_job(&mut self, id: ResourceId) -> (ResourceId, u64) {
        self.tickets += 1;
        self.jobs.insert(id.clone(), Job { ticket: self.tickets, ..Job::default() });
        (id, self.tickets)
    }

    fn enqueue(&mut self, call: Call) {
        self.for_each_job(&call, |job| job.calls_left += 1);
        self.calls.push_back(call);
    }

    /// A tag that keeps being refused goes in a call of its own, so that it costs only itself.
    fn set_suspects_aside(&mut self, call: &mut Call) {
        let suspects = call.tags.filter(|key, value| self.suspects.get(key) == Some(value));
        if !suspects.is_empty() && suspects.len() < call.tags.len() {
            call.tags = Arc::new(call.tags.filter(|key, _| !suspects.contains_key(key)));
            self.enqueue(Call::new(call.members.clone(), Arc::new(suspects)));
        }
    }

    fn for_each_job(&mut self, call: &Call, mut change: impl FnMut(&mut Job)) {
        for (id, ticket) in &call.members {
            self.jobs.get_mut(id).filter(|job| job.ticket == *ticket).into_iter().for_each(&mut change);
        }
    }
}
