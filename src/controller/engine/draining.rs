//! Brings the work to a halt, for a pause or for good, and leaves the records true.

use std::time::Duration;

use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::reconcile::{Event, RecordWrite, Situation, State};
use pvc_tagger_core::resource::ResourceId;
use tokio::time::Instant;

use super::{Engine, Phase};
use crate::cloud::Reply;
use crate::controller::report::Trouble;

/// No trim is begun after this, since whoever ordered the halt is waiting for it.
const TRIM_TIME: Duration = Duration::from_secs(8);

impl Engine {
    /// Waits for the calls that are under way, and takes the keys that have been let go off their records. Nothing
    /// else is begun. Returns how many resources are left with a record that is out of date. Cancel-safe.
    pub async fn drain(&mut self) -> usize {
        // Once halted, anything may have been done to the tags, so what is known of them is no ground for a trim.
        if self.phase != Phase::Working {
            return 0;
        }
        let deadline = Instant::now() + TRIM_TIME;
        self.withdraw_requests();
        let mut to_trim = self.unfinished();
        loop {
            if Instant::now() < deadline {
                for id in &to_trim {
                    self.trim_records(id);
                }
                self.recorder.launch();
            }
            if !self.cloud.is_running() && !self.recorder.is_running() {
                break;
            }
            to_trim = self.take_answers().await;
        }
        self.withdraw_requests();
        self.phase = Phase::Halted;
        self.unfinished().iter().filter(|id| self.has_outdated_record(id)).count()
    }

    /// Reports what the unfinished attempts have written, for when they will not go on for now.
    pub fn report_unfinished(&mut self) {
        for id in &self.unfinished() {
            self.report_writes(id);
        }
    }

    fn unfinished(&self) -> Vec<ResourceId> {
        let mut unfinished: Vec<ResourceId> = self.active.keys().cloned().collect();
        unfinished.sort_unstable();
        unfinished
    }

    fn withdraw_requests(&mut self) {
        for id in &self.unfinished() {
            if self.resources.get(id).is_some_and(|resource| matches!(resource.state, State::InFlight(_))) {
                self.withdraw(id);
            }
        }
    }

    /// Waits for a call or a record write to end, and returns the resources that it was for.
    async fn take_answers(&mut self) -> Vec<ResourceId> {
        tokio::select! {
            replies = self.cloud.next() => {
                let finished = replies.iter().filter(|(_, reply)| matches!(reply, Reply::Finished));
                let finished = finished.map(|(id, _)| id.clone()).collect();
                self.on_replies(replies);
                finished
            }
            recorded = self.recorder.next() => {
                let id = recorded.resource.clone();
                self.on_recorded(recorded);
                vec![id]
            }
        }
    }

    fn trim_records(&mut self, id: &ResourceId) {
        let trims = self.trims(id);
        if !trims.is_empty() {
            self.recorder.submit(id, trims, &Priority::Background);
            self.send(id, Event::Sent);
        }
    }

    fn has_outdated_record(&mut self, id: &ResourceId) -> bool {
        let mut troubles = self.active.get(id).into_iter().flat_map(|active| &active.troubles);
        troubles.any(|trouble| matches!(trouble, Trouble::Record(..))) || !self.trims(id).is_empty()
    }

    /// None while a request of the resource is under way.
    fn trims(&mut self, id: &ResourceId) -> Vec<RecordWrite> {
        let (Some(resource), Some(active)) = (self.resources.get(id), self.active.get(id)) else { return Vec::new() };
        let State::Queued(work) = &resource.state else { return Vec::new() };
        if !active.attempt.has_written() {
            return Vec::new();
        }
        let stakes = self.planner.stakes(&self.index, id, self.renderings.entry(id.clone()).or_default());
        let situation = Situation {
            resource: id,
            index: &self.index,
            stakes: &stakes,
            settings: self.planner.settings(),
            keeping: self.options.keeping,
            trigger: work.trigger,
            now: self.schedule.now(),
            // These two decide about writing tags, and none are written.
            holds: None,
            trusts_reads_for: Duration::ZERO,
        };
        active.attempt.last_trims(&situation, &resource.knowledge)
    }
}
