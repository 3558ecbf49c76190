//! Owns the index and every resource's state, and moves each resource along one step at a time.
//! It is driven from outside, by [`Engine::apply`], [`Engine::work`] and [`Engine::wait`], and takes no locks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::index::{Collection, Index, Update};
use pvc_tagger_core::objects::{HolderId, StoredRecord};
use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::queue::{FairQueue, Priority};
use pvc_tagger_core::record;
use pvc_tagger_core::resource::ResourceId;
use tokio::time::{Instant, sleep_until};

use super::reconcile::{Attempt, Freshness, Resource, Step};
use super::recorder::{Recorder, Write};
use super::report::{Outcome, Report, Trigger, Trouble};
use super::schedule::Schedule;
use crate::cloud::{Dispatcher, Fault, Operation, Reply};
use crate::cluster::record::{RecordStore, WriteError};

/// A change that affects more resources than this is bulk work.
const FEW: usize = 8;
/// How long planning may keep the thread from the probes, the Lease and the watches.
const SLICE: Duration = Duration::from_millis(5);
const MAX_CONFLICTS: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Record,
    /// Own keys in memory only.
    Remember,
    DryRun,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub mode: Mode,
    pub api_concurrency: usize,
    pub resync_interval: Option<Duration>,
    /// `None` retries for as long as the problem lasts.
    pub max_retries: Option<u32>,
    /// For jitter.
    pub seed: u64,
}

/// How many resources are being worked on, and how many wait for a retry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub urgent: usize,
    pub background: usize,
    pub retry: usize,
}

impl Depth {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

pub struct Engine {
    index: Index,
    planner: Planner,
    options: Options,
    cloud: Dispatcher,
    recorder: Recorder,
    schedule: Schedule,
    resources: HashMap<ResourceId, Box<Resource>>,
    /// Resources whose next step is to be worked out.
    dirty: FairQueue<ResourceId, ()>,
    attempts: Depth,
    reports: Vec<Report>,
    started: bool,
}

impl Engine {
    pub fn new(
        index: Index,
        planner: Planner,
        cloud: Dispatcher,
        store: Arc<dyn RecordStore>,
        options: Options,
    ) -> Self {
        let recorder = Recorder::new(store, options.api_concurrency);
        let schedule = Schedule::new(options.resync_interval, options.seed);
        let (resources, dirty, attempts, reports) = Default::default();
        Self { index, planner, options, cloud, recorder, schedule, resources, dirty, attempts, reports, started: false }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Takes in a change. Until [`start`](Self::start), that only keeps the index warm.
    pub fn apply(&mut self, update: Update) {
        let is_direct = matches!(update, Update::Claim(_) | Update::Holder(_) | Update::Deleted(Collection::Claims, _));
        let affected = self.index.apply(update);
        if !self.started {
            return;
        }
        for (position, holder) in affected.holders.iter().enumerate() {
            let is_fresh = affected.holders.len() <= FEW || (is_direct && position == 0);
            self.touch_holder(holder, if is_fresh { Trigger::Edit } else { Trigger::Bulk });
        }
        for resource in affected.abandoned {
            if self.resources.contains_key(&resource) {
                self.touch(resource, Trigger::Bulk, Priority::Background);
            }
        }
        affected.recorded.iter().for_each(|holder| self.on_record_changed(holder));
    }

    /// A record that is gone or damaged is restored at once. One that `apply` or another installation wrote names
    /// keys that they are about to add: trimming it now would leave those without an owner, or start a fight.
    fn on_record_changed(&mut self, holder: &HolderId) {
        let intact = self.index.holder(holder).and_then(|holder| {
            let id = self.planner.resource(holder).ok()?;
            record::decode(holder.record.text.as_deref()?, id).ok().filter(|keys| !keys.is_empty())?;
            Some((id, self.resources.get_mut(id)?))
        });
        match intact {
            None => _ = self.touch_holder(holder, Trigger::Recheck),
            // Our own patch, seen before its answer.
            Some((id, _)) if self.recorder.is_writing(id) => {}
            Some((id, resource)) => {
                resource.freshness = Freshness::Stale;
                if resource.attempt.is_none() {
                    resource.retry_at.get_or_insert_with(|| self.schedule.after_grace(id));
                }
            }
        }
    }

    /// Begins the backfill. The caches must have synced.
    pub fn start(&mut self) {
        self.started = true;
        self.begin_pass(Trigger::Bulk);
    }

    /// Works on one resource whose tags have been read already, without starting on the others.
    pub fn start_on(&mut self, id: ResourceId, observed: Observed) {
        self.touch(id, Trigger::Bulk, Priority::Background).observed = Some(observed);
    }

    /// Plans for a short while, and starts whatever calls may start.
    pub fn work(&mut self) {
        let began = Instant::now();
        if self.schedule.is_resync_due(began) {
            self.begin_pass(Trigger::Resync);
        }
        while let Some(id) = self.schedule.due_retry(began) {
            self.touch(id, Trigger::Recheck, Priority::Background);
        }
        while let Some((id, ())) = (began.elapsed() < SLICE).then(|| self.dirty.pop()).flatten() {
            self.advance(id);
        }
        while self.schedule.take_ended_pass() {
            self.reports.push(Report::Resynced);
        }
        self.recorder.launch();
        let (planning, recording) = (self.dirty.background_len() > 0, self.recorder.is_running());
        self.cloud.launch(|operation| planning || (recording && operation != Operation::Read));
    }

    /// Returns when [`work`](Self::work) has something to do. Cancel-safe.
    pub async fn wait(&mut self) {
        let wake = self.schedule.next_wake();
        tokio::select! {
            biased;
            replies = self.cloud.next() => self.on_replies(replies),
            (id, write, result) = self.recorder.next() => self.on_recorded(id, write, result),
            () = tokio::task::yield_now(), if !self.dirty.is_empty() => {}
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
        }
    }

    /// Waits for the calls that are under way, and starts no others.
    pub async fn drain(&mut self) {
        while self.cloud.is_running() || self.recorder.is_running() {
            tokio::select! {
                replies = self.cloud.next() => self.on_replies(replies),
                (id, write, result) = self.recorder.next() => self.on_recorded(id, write, result),
            }
        }
    }

    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.reports)
    }

    pub fn depth(&self) -> Depth {
        Depth { retry: self.schedule.retries(), ..self.attempts }
    }

    fn begin_pass(&mut self, trigger: Trigger) {
        let pass = self.schedule.begin_pass();
        for holder in self.index.claimed_holders() {
            let Some(id) = self.touch_holder(&holder, trigger) else { continue };
            if let Some(resource) = self.resources.get_mut(&id).filter(|resource| resource.attempt.is_some()) {
                if resource.freshness == Freshness::Fresh {
                    resource.freshness = Freshness::Due;
                }
                if resource.pass.is_none() {
                    resource.pass = Some(pass);
                    self.schedule.join(pass);
                }
            }
        }
    }

    fn touch_holder(&mut self, id: &HolderId, trigger: Trigger) -> Option<ResourceId> {
        let holder = self.index.holder(id)?;
        let Ok(resource) = self.planner.resource(holder).cloned() else {
            self.reports.extend(
                self.planner
                    .unsupported(&self.index, holder)
                    .map(|problem| Report::Unsupported(problem.into(), trigger)),
            );
            return None;
        };
        let backs_off =
            self.resources.get(&resource).is_some_and(|resource| resource.failing && resource.retry_at.is_some());
        if trigger >= Trigger::Bulk || !backs_off {
            let namespace = holder.link.namespace().filter(|_| trigger == Trigger::Edit);
            self.touch(resource.clone(), trigger, namespace.cloned().map_or(Priority::Background, Priority::Urgent));
        }
        Some(resource)
    }

    fn touch(&mut self, id: ResourceId, trigger: Trigger, priority: Priority) -> &mut Resource {
        let resource = self.resources.entry(id.clone()).or_default();
        if let Some(at) = resource.retry_at.take() {
            self.schedule.cancel_retry(&id, at);
        }
        let attempt = resource.attempt.get_or_insert_with(|| {
            self.attempts.background += 1;
            Box::new(Attempt::new(trigger))
        });
        attempt.trigger = attempt.trigger.max(trigger);
        if priority.is_urgent() && !attempt.priority.is_urgent() {
            attempt.priority = priority;
            self.attempts.urgent += 1;
            self.attempts.background -= 1;
        }
        if trigger >= Trigger::Bulk {
            attempt.changed = true;
            resource.retries = 0;
            resource.changed_at.get_or_insert_with(Instant::now);
            self.reports.push(Report::Pending(id.clone()));
        }
        // A waiting request is withdrawn only for a change: the plan is made afresh after it in any case.
        if attempt.changed || !attempt.waiting {
            self.dirty.push(id, (), attempt.priority.clone());
        }
        resource
    }

    fn advance(&mut self, id: ResourceId) {
        let Some(resource) = self.resources.get_mut(&id) else { return };
        let Some(attempt) = &mut resource.attempt else { return };
        if attempt.waiting && !(self.cloud.withdraw(&id) && self.recorder.withdraw(&id)) {
            return;
        }
        if std::mem::take(&mut attempt.changed) {
            (attempt.troubles, attempt.conflicts) = (Vec::new(), 0);
        }
        attempt.waiting = true;
        let priority = attempt.priority.clone();
        loop {
            match resource.next_step(&id, &self.index, &self.planner, self.options.mode) {
                Step::Remember(write) => self.index.keep_unsaved(&write.holder, write.text),
                Step::Cloud(request) => return self.cloud.submit(id, request, priority),
                Step::Record(write) => return self.recorder.submit(id, write, priority),
                Step::Settle { outcome, unsaved } => return self.end_attempt(id, &priority, Some((outcome, unsaved))),
                Step::Forget => return self.end_attempt(id, &priority, None),
            }
        }
    }

    fn end_attempt(&mut self, id: ResourceId, priority: &Priority, settled: Option<(Box<Outcome>, bool)>) {
        *(if priority.is_urgent() { &mut self.attempts.urgent } else { &mut self.attempts.background }) -= 1;
        let Some(resource) = self.resources.get_mut(&id) else { return };
        let owes_read = settled.as_ref().is_some_and(|(outcome, _)| outcome.troubles.is_empty())
            && resource.freshness == Freshness::Due;
        if let Some(pass) = resource.pass.take_if(|_| !owes_read) {
            self.schedule.leave(pass);
        }
        let Some((mut outcome, unsaved)) = settled else {
            self.resources.remove(&id);
            return self.reports.push(Report::Forgotten(id));
        };
        resource.settle(&mut outcome);
        outcome.will_retry = match self.options.max_retries {
            None => resource.failing || unsaved,
            Some(max) => resource.failing && resource.retries < max,
        };
        if outcome.will_retry {
            resource.retries = resource.retries.saturating_add(1);
            resource.retry_at = Some(self.schedule.retry(&id, resource.retries));
        }
        self.reports.push(Report::Settled(outcome));
        if owes_read {
            self.touch(id, Trigger::Resync, Priority::Background);
        }
    }

    fn on_replies(&mut self, replies: Vec<(ResourceId, Reply)>) {
        for (id, reply) in replies {
            let Some(resource) = self.resources.get_mut(&id) else { continue };
            match reply {
                Reply::Read(tags) => resource.on_read(&id, tags),
                Reply::Set(tags) => resource.on_written(&id, Operation::Set, &tags),
                Reply::Removed(keys) => resource.on_written(&id, Operation::Remove, &keys),
                Reply::InDoubt(tags) => resource.on_doubt(&id, &tags),
                Reply::Failed(failure)
                    if failure.operation == Operation::Read && failure.error.fault == Fault::Denied =>
                {
                    resource.on_read_denied();
                    self.reports.push(Report::ReadDenied(id, failure.error));
                }
                Reply::Failed(failure) => resource.on_failure(&id, failure),
                Reply::Finished => self.resume(id),
            }
        }
    }

    fn on_recorded(&mut self, id: ResourceId, write: Write, result: Result<StoredRecord, WriteError>) {
        let Some(attempt) = self.resources.get_mut(&id).and_then(|resource| resource.attempt.as_mut()) else { return };
        match result {
            Ok(stored) => self.index.stored(&write.holder, &write.version, stored, true),
            Err(WriteError::Conflict(current)) => {
                self.index.stored(&write.holder, &write.version, current, false);
                attempt.conflicts += 1;
                if attempt.conflicts >= MAX_CONFLICTS {
                    attempt.troubles.push(Trouble::Record(write.holder, "the object keeps changing".to_owned()));
                }
            }
            Err(WriteError::Refused(cause)) => {
                attempt.record_refused = true;
                self.reports.push(Report::RecordRefused(cause));
            }
            Err(WriteError::Failed(cause)) => attempt.troubles.push(Trouble::Record(write.holder, cause)),
        }
        self.resume(id);
    }

    fn resume(&mut self, id: ResourceId) {
        if let Some(attempt) = self.resources.get_mut(&id).and_then(|resource| resource.attempt.as_mut()) {
            attempt.waiting = false;
            self.dirty.push(id, (), attempt.priority.clone());
        }
    }
}
