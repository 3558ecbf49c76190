//! Owns the index and every resource's state, and carries out what `pvc_tagger_core::reconcile` decides.
//! It is driven from outside, by [`Engine::apply`], [`Engine::work`] and [`Engine::wait`], and takes no locks.

mod answers;
mod draining;
mod holding;
mod idle;
mod inputs;
mod other_snapshots;
mod outcome;
mod records;
mod steps;
mod unclaimed;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use holding::Holding;
use idle::IdleVolumes;
use other_snapshots::SnapshotSearch;
use pvc_tagger_cloud::{Dispatcher, RetryMode};
use pvc_tagger_core::desired::Renderings;
use pvc_tagger_core::handover::Handover;
use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{EditScope, ResourceId, StorageId};
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::planner::{Planner, Task};
use pvc_tagger_core::queue::{FairQueue, Priority};
use pvc_tagger_core::reconcile;
use pvc_tagger_core::reconcile::{
    Action, CloudCache, Event, Operation, Reconcile, RecordMode, State, Trigger,
};
use tokio::time::{Instant, sleep_until};
use unclaimed::SkippedResource;

use super::backlog::{Backlog, Window};
use super::probing::Probing;
use super::recorder::Recorder;
use super::report::{ClaimRef, ReconcileError, Report};
use super::rollouts::{Counter, Rollout, Unplanned};
use super::schedule::{PassId, Schedule};
use super::shared_volume_delay::SharedVolumeDelay;
use super::unsupported::Unsupported;
use crate::RecordStore;

/// How long planning may keep the thread from the watches and the calls under way.
const SLICE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub record_mode: RecordMode,
    pub api_concurrency: usize,
    pub resync_interval: Option<Duration>,
    /// How old a read may be for a claim's edit to go by it.
    pub reread_after: Duration,
    /// `None` retries for as long as the problem lasts.
    pub max_retries: Option<u8>,
    /// For jitter.
    pub seed: u64,
}

/// How many resources are being worked on, and how many wait for a retry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueDepth {
    pub urgent: usize,
    pub background: usize,
    pub retry: usize,
}

impl QueueDepth {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    fn count_of(&mut self, state: &State) -> Option<&mut usize> {
        match state {
            State::Idle => None,
            State::Queued(work) | State::InFlight(work) if work.priority.is_urgent() => {
                Some(&mut self.urgent)
            }
            State::Queued(_) | State::InFlight(_) => Some(&mut self.background),
            State::Waiting { .. } => Some(&mut self.retry),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Changes only keep the index warm. A standby and a command never get further.
    Warming,
    Working,
    /// Drained, for a pause or for good.
    Halted,
}

impl Phase {
    fn has_started(self) -> bool {
        self != Self::Warming
    }
}

/// Kept for every resource that has a goal.
#[derive(Default)]
struct ResourceEntry {
    state: State,
    cloud_cache: CloudCache,
    /// The operation that was refused in its last attempt, and what that says about the next.
    refusal: Option<(Operation, RetryMode)>,
    /// The resync pass that waits for it.
    pass: Option<PassId>,
    /// The latest rollout that it has yet to catch up with.
    pending_rollout: Option<Arc<Rollout>>,
    /// The widest edit among the changes that it is behind with.
    edit_scope: Option<EditScope>,
    /// Whether that change's summary waits for this resource.
    is_awaited: bool,
    /// Only while changes can be held.
    unplanned: Option<Unplanned>,
}

/// Kept only while a resource is worked on.
#[derive(Default)]
struct Active {
    attempt: Reconcile,
    /// Its place in the backlog's window, unless it is urgent or has had a failed call.
    window: Option<Window>,
    /// Whether an input changed since the last step.
    is_outdated: bool,
    /// How often an edit has made it begin again.
    restarts: u8,
    /// Whether it has tried to put stripped records back.
    has_put_back: bool,
    step_errors: Vec<ReconcileError>,
    conflicts: BTreeMap<StorageId, u8>,
    /// For whom tags were last written. Their claims may be gone by the time that is reported.
    claim_refs: Vec<ClaimRef>,
    /// Whether its last step was for live claims.
    has_claim: bool,
}

/// What a command has shown, and been told to do.
#[derive(Default)]
pub struct Approval {
    pub changes: HashMap<ResourceId, Vec<Change>>,
    pub tasks: HashMap<ResourceId, Task>,
    /// Whether every value that equals the wanted one is taken for ours.
    pub adopts: bool,
}

pub struct Engine {
    index: Index,
    planner: Planner,
    options: Options,
    cloud: Dispatcher,
    recorder: Recorder,
    schedule: Schedule,
    resources: HashMap<ResourceId, Box<ResourceEntry>>,
    active: HashMap<ResourceId, Box<Active>>,
    /// Of active resources, and of shared and failing ones, which will soon need them again.
    renderings: HashMap<ResourceId, Renderings>,
    backlog: Backlog,
    /// Active resources whose next step is to be worked out.
    ready: FairQueue<ResourceId, ()>,
    shared_volume_delay: SharedVolumeDelay,
    probing: Probing,
    /// Whether the last pass skipped some resources whose reads are denied.
    has_unprobed: bool,
    unsupported: Unsupported,
    holding: Option<Holding>,
    approval: Option<Approval>,
    handover: Handover,
    /// The time since 1970 at which the schedule's clock was zero.
    epoch: Duration,
    started: Option<Duration>,
    /// Whether any resource has been read.
    has_found_any: bool,
    tasks: HashMap<ResourceId, Task>,
    idle: IdleVolumes,
    search: SnapshotSearch,
    skipped: HashMap<ResourceId, SkippedResource>,
    unplanned: Counter<Unplanned>,
    /// By the serial number of a bulk rollout.
    awaited: Counter<u64>,
    rollouts: u64,
    depth: QueueDepth,
    reports: Vec<Report>,
    phase: Phase,
}

impl Engine {
    pub fn new(
        index: Index,
        planner: Planner,
        cloud: Dispatcher,
        store: Arc<dyn RecordStore>,
        options: Options,
    ) -> Self {
        let lease_guard = cloud.lease_guard().clone();
        Self {
            index,
            planner,
            options,
            cloud,
            recorder: Recorder::new(store, options.api_concurrency, lease_guard),
            schedule: Schedule::new(options.resync_interval, options.seed),
            resources: HashMap::new(),
            active: HashMap::new(),
            renderings: HashMap::new(),
            backlog: Backlog::default(),
            ready: FairQueue::default(),
            unsupported: Unsupported::default(),
            shared_volume_delay: SharedVolumeDelay::default(),
            probing: Probing::Sample(0),
            has_unprobed: false,
            holding: None,
            approval: None,
            handover: Handover::default(),
            epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            started: None,
            has_found_any: false,
            tasks: HashMap::new(),
            idle: IdleVolumes::default(),
            search: SnapshotSearch::default(),
            skipped: HashMap::new(),
            unplanned: Counter::default(),
            awaited: Counter::default(),
            rollouts: 0,
            depth: QueueDepth::default(),
            reports: Vec::new(),
            phase: Phase::Warming,
        }
    }

    /// For simulations. `time` is the time since 1970.
    pub fn set_clock(&mut self, time: Duration) {
        self.epoch = time.saturating_sub(self.schedule.now());
    }

    /// Seconds since 1970.
    fn wall_clock(&self) -> i64 {
        (self.epoch + self.schedule.now())
            .as_secs()
            .try_into()
            .unwrap_or(i64::MAX)
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn depth(&self) -> QueueDepth {
        self.depth
    }

    pub fn count_unsupported(&mut self) -> usize {
        self.unsupported.count(&self.index, &self.planner)
    }

    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.reports)
    }

    /// Plans for a short while, and starts whatever calls may start.
    pub fn work(&mut self) {
        let began = Instant::now();
        if self.schedule.is_resync_due() {
            self.begin_pass(Trigger::Resync);
        }
        while let Some(id) = self.schedule.pop_due_timer() {
            let priority = self.retry_priority(&id);
            self.send(&id, Event::Timer(priority));
        }
        while let Some(id) = self.shared_volume_delay.pop_due(self.schedule.now()) {
            if let Some(State::Queued(work)) =
                self.resources.get(&id).map(|resource| &resource.state)
            {
                self.ready.push(id, (), work.priority.clone());
            }
        }
        self.check_idle_if_due();
        self.judge_holds();
        self.let_backlog_in();
        while self.has_planning() && began.elapsed() < SLICE {
            if let Some((id, ())) = self.ready.pop() {
                self.advance(&id);
            }
            self.reports
                .extend(self.unsupported.check_next(&self.index, &self.planner));
        }
        while self.schedule.take_ended_pass() {
            self.count_idle();
            self.begin_snapshot_search();
            self.reports.push(Report::Resynced);
        }
        self.continue_snapshot_search();
        self.recorder.launch();
        self.cloud.launch();
    }

    /// Returns when [`work`](Self::work) has something to do. Cancel-safe.
    pub async fn wait(&mut self) {
        let has_work = self.has_planning() || self.backlog.can_let_in();
        let holds = self.holding.as_ref().and_then(Holding::next_wake);
        let wake = self.schedule.next_wake([
            holds,
            self.shared_volume_delay.next_due(),
            self.idle.next_check,
        ]);
        tokio::select! {
            biased;
            replies = self.cloud.next() => self.on_replies(replies),
            recorded = self.recorder.next() => self.on_recorded(recorded),
            found = self.search.next() => self.on_snapshots_found(found),
            () = tokio::task::yield_now(), if has_work => {}
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
        }
    }

    /// The priority of the change that has yet to reach the resource.
    fn retry_priority(&self, id: &ResourceId) -> Priority {
        let pending_rollout = self
            .resources
            .get(id)
            .and_then(|resource| resource.pending_rollout.as_ref());
        pending_rollout.map_or(Priority::Background, |rollout| rollout.priority.clone())
    }

    fn has_planning(&self) -> bool {
        !self.ready.is_empty() || self.unsupported.has_work()
    }

    fn send(&mut self, id: &ResourceId, event: Event) {
        self.send_at(id, event, self.schedule.now());
    }

    /// The only place where a resource's state changes.
    fn send_at(&mut self, id: &ResourceId, event: Event, now: Duration) {
        let Some(resource) = self.resources.get_mut(id) else {
            return;
        };
        let before = std::mem::take(&mut resource.state);
        let old_deadline = before.deadline();
        if let Some(count) = self.depth.count_of(&before) {
            *count -= 1;
        }
        let (after, action) = reconcile::step(before, event, now);
        if let Some(count) = self.depth.count_of(&after) {
            *count += 1;
        }
        self.schedule.move_timer(id, old_deadline, after.deadline());
        resource.state = after;

        match action {
            Action::Nothing => {}
            Action::Queue(priority) if priority.is_urgent() || self.active.contains_key(id) => {
                self.active.entry(id.clone()).or_default();
                self.ready.push(id.clone(), (), priority);
            }
            Action::Queue(_) => self
                .backlog
                .push(resource.window(id, &self.cloud), id.clone()),
            Action::Withdraw => self.withdraw(id),
        }
    }

    /// Takes back the resource's request, which counts as its answer. One that has been sent is answered as usual.
    fn withdraw(&mut self, id: &ResourceId) {
        if self.cloud.withdraw(id) && self.recorder.withdraw(id) {
            self.send(id, Event::Answered);
        }
    }

    fn let_backlog_in(&mut self) {
        self.backlog.let_in(|window, id| {
            // An edit may have taken it past the backlog meanwhile.
            let is_queued = self
                .resources
                .get(&id)
                .is_some_and(|resource| matches!(resource.state, State::Queued(_)));
            let is_waiting = is_queued && !self.active.contains_key(&id);
            if is_waiting {
                self.active.insert(
                    id.clone(),
                    Box::new(Active {
                        window: Some(window),
                        ..Active::default()
                    }),
                );
                self.ready.push(id, (), Priority::Background);
            }
            is_waiting
        });
    }
}

impl ResourceEntry {
    fn window(&self, id: &ResourceId, cloud: &Dispatcher) -> Window {
        if self.refusal.is_some() {
            Window::Retries(id.kind())
        } else if cloud.is_listed(id) {
            Window::Listed(id.kind())
        } else {
            Window::Fresh(id.kind())
        }
    }

    fn retry_mode(&self, operation: Operation) -> RetryMode {
        let has_failed = self.state.work().is_some_and(|work| work.failures() > 0);
        match self.refusal {
            Some((refused, retry_mode)) if refused == operation => retry_mode,
            _ if has_failed => RetryMode::Batched,
            _ => RetryMode::FirstTry,
        }
    }
}
