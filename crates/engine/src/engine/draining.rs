//! Brings the work to a halt, for a pause or for good.

use pvc_tagger_core::model::ResourceId;
use pvc_tagger_core::reconcile::State;

use super::{Engine, Phase};

impl Engine {
    /// Waits for the calls that are under way, and begins nothing else. Cancel-safe.
    pub async fn drain(&mut self) {
        if self.phase != Phase::Working {
            return;
        }
        for id in &self.unfinished() {
            if self
                .resources
                .get(id)
                .is_some_and(|resource| matches!(resource.state, State::InFlight(_)))
            {
                self.withdraw(id);
            }
        }
        while self.cloud.is_running() || self.recorder.is_running() {
            tokio::select! {
                biased;
                replies = self.cloud.next() => self.on_replies(replies),
                recorded = self.recorder.next() => self.on_recorded(recorded),
            }
        }
        self.phase = Phase::Halted;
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
}
