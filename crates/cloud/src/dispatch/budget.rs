//! The calls that share one of a cloud's rate limits, and when each may go.

mod results;

use std::collections::BTreeMap;
use std::sync::Arc;

use pvc_tagger_core::model::{Pairs, ResourceId};
use pvc_tagger_core::queue::Priority;
use tokio::time::Instant;

use super::breaker::Breaker;
use super::call::{Background, Call, Line, Member, Origin};
use super::gather::{Cut, Gathering, Sharing, Topic};
use super::jobs::Jobs;
use super::queue::Queue;
use super::suspects::Suspects;
use super::{Replies, Request, Standing};
use crate::budgets::Bucket;
use crate::{Driver, Drivers, Operation};

const MAX_RUNNING: usize = 16;
/// Further calls that only urgent requests may start.
const URGENT_RESERVE: usize = 8;
/// What one piece shows can make splitting the others needless, so only a few go at a time.
const MAX_RUNNING_PIECES: usize = 3;
/// Each answer is large, and its connection keeps a buffer to match.
const MAX_RUNNING_BATCHED_READS: usize = 4;
const LINES: [Background; 3] = [Background::Fresh, Background::Pieces, Background::Doubtful];

pub struct Budget {
    bucket: Bucket,
    breaker: Breaker,
    gatherings: BTreeMap<Topic, Gathering>,
    queue: Queue,
    suspects: Suspects,
    drivers: Drivers,
    /// While IAM is taken to demand some key in every request.
    sends_whole_sets_until: Option<Instant>,
    running: usize,
    running_pieces: usize,
    running_batched_reads: usize,
    sent: usize,
}

impl Budget {
    pub fn new(bucket: Bucket, breaker: Breaker) -> Self {
        Self {
            bucket,
            breaker,
            gatherings: BTreeMap::new(),
            queue: Queue::default(),
            suspects: Suspects::default(),
            drivers: Drivers::new(),
            sends_whole_sets_until: None,
            running: 0,
            running_pieces: 0,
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
        } else if request.may_list && request.standing == Standing::Good && driver.list_of(&id).is_some() {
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
                    Line::Urgent(namespace),
                ));
            }
            Priority::Background => self.gather(member, request.operation, request.tags, sharing),
        }
    }

    fn gather(&mut self, member: Member, operation: Operation, tags: Pairs, sharing: Sharing) {
        let line = match member.standing {
            Standing::Good | Standing::Unlucky => Background::Fresh,
            Standing::Refused | Standing::Outcast => Background::Doubtful,
        };
        let topic = Topic { kind: member.id.kind(), operation, line, sharing };
        let Some(driver) = self.drivers.get(&topic.kind) else { return };
        self.gatherings.entry(topic).or_insert_with(|| Gathering::new(topic, driver.clone())).push(member, tags);
    }

    fn read_singly(&mut self, members: Vec<Member>, jobs: &mut Jobs) {
        jobs.expect(&members);
        for member in members {
            self.gather(member, Operation::Read, Pairs::default(), Sharing::Freely);
        }
    }

    fn sends_whole_sets(&self) -> bool {
        self.sends_whole_sets_until.is_some_and(|until| Instant::now() < until)
    }

    /// A call that must be sent now.
    pub fn next_call(&mut self, jobs: &mut Jobs, now: Instant) -> Option<Call> {
        while self.running < MAX_RUNNING + URGENT_RESERVE && self.bucket.ready_at() <= now {
            self.cut_due(jobs, now);
            let is_open = |line| self.has_room(line) && self.breaker.holds_until(line).is_none_or(|until| until <= now);
            let open: Vec<Background> = LINES.into_iter().filter(|line| is_open(*line)).collect();
            let mut call = self.queue.pop(|line| open.contains(&line))?;
            self.add_riders(&mut call);
            call.members.retain(|member| jobs.is_wanted(member));
            if call.members.is_empty() {
                continue;
            }
            self.set_suspects_aside(&mut call, jobs);
            if let Some(call) = jobs.start(call) {
                self.bucket.prepay(call.operation, now);
                self.breaker.sent(now);
                self.running += 1;
                self.running_pieces += usize::from(call.line == Line::Background(Background::Pieces));
                self.running_batched_reads += usize::from(call.is_batched_read());
                self.sent = self.sent.wrapping_add(1);
                return Some(call);
            }
        }
        None
    }

    /// When [`next_call`](Self::next_call) will have another, unless that takes a call's end or a new request.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        let background = |line: Background| {
            let ready = if self.queue.has(line) { now } else { self.next_due(line)?.0 };
            Some(ready.max(self.breaker.holds_until(line).unwrap_or(now)))
        };
        let ready = if self.queue.has_urgent() && self.running < MAX_RUNNING + URGENT_RESERVE {
            now
        } else {
            LINES.into_iter().filter(|line| self.has_room(*line)).filter_map(background).min()?
        };
        Some(ready.max(self.bucket.ready_at()))
    }

    fn has_room(&self, line: Background) -> bool {
        let has_own_room = match line {
            Background::Fresh => self.running_batched_reads < MAX_RUNNING_BATCHED_READS,
            Background::Pieces => self.running_pieces < MAX_RUNNING_PIECES,
            Background::Doubtful => true,
        };
        has_own_room && self.running < MAX_RUNNING
    }

    fn next_due(&self, line: Background) -> Option<(Instant, Topic)> {
        let in_line = self.gatherings.iter().filter(|(topic, _)| topic.line == line);
        in_line.filter_map(|(topic, requests)| Some((requests.due_at()?, *topic))).min()
    }

    /// Requests are cut into calls only once their line has run dry: the later, the fuller the calls.
    fn cut_due(&mut self, jobs: &mut Jobs, now: Instant) {
        for line in LINES {
            while !self.queue.has(line)
                && let Some((_, topic)) = self.next_due(line).filter(|(due, _)| *due <= now)
            {
                self.cut(topic, now, jobs);
            }
        }
    }

    fn cut(&mut self, topic: Topic, now: Instant, jobs: &mut Jobs) {
        let Some(gathering) = self.gatherings.get_mut(&topic) else { return };
        let Cut { members, calls, unlisted } = gathering.cut(now, |member| jobs.is_wanted(member));
        if gathering.is_empty() {
            self.gatherings.remove(&topic);
        }
        for call in calls {
            jobs.expect(&call.members);
            self.queue.push(call);
        }
        self.read_singly(unlisted, jobs);
        // Each is in at least one of the calls, so none is finished by this.
        jobs.retire(&members, &mut Replies::new());
    }

    /// An urgent call waits for nobody, but those that happen to ask the same can ride along.
    fn add_riders(&mut self, call: &mut Call) {
        if matches!(call.line, Line::Urgent(_)) && call.takes_riders() {
            let seats = self
                .drivers
                .get(&call.kind)
                .map_or(0, |driver| driver.capacity().batch(call.operation).saturating_sub(1));
            let riders = self.queue.take_riders(call, seats);
            call.members.extend(riders.into_iter().flat_map(|rider| rider.members));
        }
    }

    /// A tag that keeps being refused goes in a call of its own, so that it costs only itself.
    fn set_suspects_aside(&mut self, call: &mut Call, jobs: &mut Jobs) {
        let suspects = self.suspects.among(&call.tags);
        let must_stay_whole = matches!(call.origin, Origin::Widened(_)) || self.sends_whole_sets();
        if !must_stay_whole && !suspects.is_empty() && suspects.len() < call.tags.len() {
            call.tags = Arc::new(call.tags.filter(|key, _| !suspects.contains_key(key)));
            self.enqueue(call.piece(call.members.clone(), Arc::new(suspects)), jobs);
        }
    }

    fn enqueue(&mut self, mut piece: Call, jobs: &mut Jobs) {
        // Riders from another namespace go back to their own.
        let priority = piece.members.first().and_then(|member| jobs.get(member)).map(|job| &job.priority);
        if let (Line::Urgent(_), Some(Priority::Urgent(namespace))) = (&piece.line, priority) {
            piece.line = Line::Urgent(namespace.clone());
        }
        jobs.expect(&piece.members);
        self.queue.push(piece);
    }
}
