//! Background requests wait here for others to share their calls.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::batch;
use pvc_tagger_core::model::{Kind, StringMap};
use tokio::time::Instant;

use super::call::{Background, Call, CallLane, CallMember};
use super::{RetryMode, listing};
use crate::{Driver, Operation};

/// A batch is sent when it is full, when its oldest request has waited this long, or when it is [`IDLE`].
pub const LINGER: Duration = Duration::from_secs(3);
/// So long a gap between requests says that few more are to come.
const IDLE: Duration = Duration::from_millis(200);
/// The most requests grouped at once, which bounds the time that grouping takes.
const MAX_GROUPED: usize = 4000;

/// Requests that go one by one are cut a few at a time, so that reads and writes which share a rate limit take turns.
const MAX_SINGLES: usize = 16;

/// What the requests of one batcher have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchKey {
    pub kind: Kind,
    pub operation: Operation,
    pub lane: Background,
    pub sharing: Sharing,
}

/// How requests come to share a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    /// By whole change or tag by tag, as far as the driver takes batches.
    Freely,
    WholeChanges,
    Lists,
}

pub struct Flushed {
    pub members: Vec<CallMember>,
    pub calls: Vec<Call>,
    /// Too few to be worth a list.
    pub unlisted: Vec<CallMember>,
}

struct Waiting {
    since: Instant,
    member: CallMember,
    tags: StringMap,
}

pub struct Batcher {
    batch_key: BatchKey,
    driver: Arc<dyn Driver>,
    last_flush: Option<Instant>,
    waiting: VecDeque<Waiting>,
    /// How many of them ask for the same, where they go in batches. Reads all do.
    alike: HashMap<StringMap, usize>,
    /// Whether enough are alike to fill a call, which has nothing to gain from waiting.
    has_full_call: bool,
}

impl Batcher {
    pub fn new(batch_key: BatchKey, driver: Arc<dyn Driver>) -> Self {
        Self {
            batch_key,
            driver,
            last_flush: None,
            waiting: VecDeque::new(),
            alike: HashMap::new(),
            has_full_call: false,
        }
    }

    pub fn push(&mut self, member: CallMember, tags: StringMap) {
        if self.is_batched() {
            let max_members = self.max_members();
            let alike = self.alike.entry(tags.clone()).or_default();
            *alike += 1;
            self.has_full_call |= *alike >= max_members;
        }
        self.waiting.push_back(Waiting {
            since: Instant::now(),
            member,
            tags,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// When it is due to be cut into calls.
    pub fn due_at(&self) -> Option<Instant> {
        let due = if self.has_full_call {
            self.waiting.front()?.since
        } else {
            self.lingers_until()?
        };
        Some(
            self.last_flush
                .map_or(due, |last_flush| due.max(last_flush)),
        )
    }

    /// Until when requests that fill no call wait for others.
    fn lingers_until(&self) -> Option<Instant> {
        let (oldest, newest) = (self.waiting.front()?.since, self.waiting.back()?.since);
        let has_room = self.batch_key.sharing == Sharing::Lists
            || (self.is_batched() && self.waiting.len() < MAX_GROUPED);
        Some(match self.batch_key.lane {
            _ if !has_room => oldest,
            // Refused resources are in no hurry, and waiting gathers those that fell apart when their batch was split.
            Background::Retries => oldest + LINGER,
            Background::Fresh | Background::Pieces => (oldest + LINGER).min(newest + IDLE),
        })
    }

    fn max_members(&self) -> usize {
        self.driver.capacity().batch(self.batch_key.operation)
    }

    fn is_batched(&self) -> bool {
        self.batch_key.sharing != Sharing::Lists && self.max_members() > 1
    }

    fn take_oldest(&mut self) -> Vec<Waiting> {
        let most = match self.batch_key.sharing {
            Sharing::Lists => usize::MAX,
            _ if self.is_batched() => MAX_GROUPED,
            _ => MAX_SINGLES,
        };
        self.waiting.drain(..self.waiting.len().min(most)).collect()
    }

    fn take_full_calls(&mut self) -> Vec<Waiting> {
        let max_members = self.max_members();
        let mut room: HashMap<&StringMap, usize> = self
            .alike
            .iter()
            .map(|(tags, alike)| (tags, alike - alike % max_members))
            .collect();
        let mut taken = Vec::new();
        for request in std::mem::take(&mut self.waiting) {
            match room.get_mut(&request.tags).filter(|room| **room > 0) {
                Some(room) => {
                    *room -= 1;
                    taken.push(request);
                }
                None => self.waiting.push_back(request),
            }
        }
        taken
    }

    /// Always takes some.
    fn take_due(&mut self, now: Instant) -> Vec<Waiting> {
        let may_linger = self.lingers_until().is_some_and(|until| now < until);
        let taken = if may_linger && self.has_full_call {
            self.take_full_calls()
        } else {
            self.take_oldest()
        };
        for request in &taken {
            if let Some(alike) = self.alike.get_mut(&request.tags) {
                *alike -= 1;
            }
        }
        let max_members = self.max_members();
        self.alike.retain(|_, alike| *alike > 0);
        self.has_full_call = self.alike.values().any(|alike| *alike >= max_members);
        taken
    }

    /// The requests that are due and still `wanted`, and the calls that cover them.
    pub fn flush(&mut self, now: Instant, wanted: impl Fn(&CallMember) -> bool) -> Flushed {
        let BatchKey {
            kind,
            operation,
            lane,
            sharing,
        } = self.batch_key;
        self.last_flush = Some(Instant::now());
        let due = self
            .take_due(now)
            .into_iter()
            .filter(|request| wanted(&request.member));
        let requests = due.map(|Waiting { member, tags, .. }| (member, tags));
        if sharing == Sharing::Lists {
            let members: Vec<_> = requests.map(|(member, _)| member).collect();
            let (calls, unlisted) = listing::first_pages(kind, &members, &*self.driver);
            return Flushed {
                members,
                calls,
                unlisted,
            };
        }
        let max_members = self.max_members();
        let call =
            |members, tags| Call::new(kind, operation, members, tags, CallLane::Background(lane));
        let (singles, others): (Vec<_>, Vec<_>) =
            requests.partition(|(member, _)| member.retry_mode == RetryMode::Alone);

        let changes: Vec<&StringMap> = others.iter().map(|(_, tags)| tags).collect();
        let mut calls = Vec::new();
        let group = if sharing == Sharing::WholeChanges {
            batch::group_whole
        } else {
            batch::group
        };
        for batch in group(&changes, max_members) {
            calls.push(call(
                batch
                    .members
                    .iter()
                    .map(|position| others[*position].0.clone())
                    .collect(),
                batch.tags,
            ));
        }
        calls.extend(
            singles
                .iter()
                .map(|(member, tags)| call(vec![member.clone()], tags.clone())),
        );
        Flushed {
            members: others
                .into_iter()
                .chain(singles)
                .map(|(member, _)| member)
                .collect(),
            calls,
            unlisted: Vec::new(),
        }
    }
}
