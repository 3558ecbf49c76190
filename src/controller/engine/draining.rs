//! Brings the work to a halt, for a pause or for good, and leaves the records true.

use std::time::Duration;

use pvc_tagger_core::reconcile::{Event, Situation, State};
use pvc_tagger_core::resource::ResourceId;

use super::Engine;

impl Engine {
    /// Waits for the calls that are under way, and takes the keys that have been let go off their records. Nothing
    /// else is begun. Cancel-safe.
    pub async fn drain(&mut self) {
        let mut answered = self.unfinished();
        for id in &answered {
            if self.resources.get(id).is_some_and(|resource| matches!(resource.state, State::InFlight(_))) {
                self.withdraw(id);
            }
        }
        loop {
            for id in &answered {
                self.trim_records(id);
            }
            self.recorder.launch();
            if !self.cloud.is_running() && !self.recorder.is_running() {
                return;
            }
            tokio::select! {
                replies = self.cloud.next() => {
                    answered = replies.iter().map(|(id, _)| id.clone()).collect();
                    self.on_replies(replies);
                }
                recorded = self.recorder.next() => {
                    answered = vec![recorded.resource.clone()];
                    self.on_recorded(recorded);
                }
            }
        }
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

    fn trim_records(&mut self, id: &ResourceId) {
        let (Some(resource), Some(active)) = (self.resources.get(id), self.active.get(id)) else { return };
        let State::Queued(work) = &resource.state else { return };
        if !active.attempt.has_written() {
            return;
        }
        let stakes = self.planner.stakes(&self.index, id, self.renderings.entry(id.clone()).or_default());
        let situation = Situation {
            resource: id,
            index: &self.index,
            stakes: &stakes,
            settings: self.planner.settings(),
            holds: None,
            keeping: self.options.keeping,
            trigger: work.trigger,
            trusts_reads_for: Duration::ZERO,
            now: self.schedule.now(),
        };
        let trims = active.attempt.last_trims(&situation, &resource.knowledge);
        if !trims.is_empty() {
            self.recorder.submit(id, trims, &work.priority);
            self.send(id, Event::Sent);
        }
    }
}
