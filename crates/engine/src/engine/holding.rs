//! Carries out what `pvc_tagger_core::hold` decides.

use std::sync::Arc;
use std::time::Duration;

use pvc_tagger_core::hold::{HoldStatus, Holds, Planned, Release};
use pvc_tagger_core::model::ResourceId;
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::reconcile::Trigger;

use super::Engine;
use super::inputs::BULK_THRESHOLD;
use crate::report::Report;
use crate::rollouts::{Rollout, Unplanned};

/// How often changes that wait are looked at.
const JUDGING_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Holding {
    pub holds: Holds,

    next_judging: Duration,
}

impl Holding {
    pub fn next_wake(&self) -> Option<Duration> {
        self.holds.is_unsettled().then_some(self.next_judging)
    }
}

impl Engine {
    /// Holds changes that reach more than `limit` resources, going on from an earlier leader's `hold_status`.
    /// Call it just before [`start`](Self::start).
    pub fn hold_changes(&mut self, limit: usize, hold_status: HoldStatus) {
        let now = self.schedule.now();
        let holds = Holds::new(limit, hold_status, self.epoch + now);
        self.holding = Some(Holding {
            holds,
            next_judging: now,
        });
    }

    pub fn holds(&self) -> Option<&Holds> {
        self.holding.as_ref().map(|holding| &holding.holds)
    }

    /// The hold status has been stored as it was at `version`.
    pub fn hold_status_saved(&mut self, version: u64) {
        let Some(holding) = &mut self.holding else {
            return;
        };
        let mut releases = Vec::new();
        holding.holds.saved(version, &mut releases);
        self.release(releases);
    }

    pub fn approve(&mut self, ids: &[String]) {
        let Some(holding) = &mut self.holding else {
            return;
        };
        let mut releases = Vec::new();
        let events = holding.holds.approve(ids, &mut releases);
        self.reports.extend(
            events
                .into_iter()
                .map(|event| Report::Hold(Box::new(event))),
        );
        self.release(releases);
    }

    pub(super) fn judge_holds(&mut self) {
        let now = self.schedule.now();
        let Some(holding) = self
            .holding
            .as_mut()
            .filter(|holding| holding.next_judging <= now)
        else {
            return;
        };
        holding.next_judging = now + JUDGING_INTERVAL;
        let (changes, resyncs) = self.unplanned.planned_until(now);
        let planned = Planned {
            changes: self.epoch + changes,
            resyncs: self.epoch + resyncs,
        };
        let events = holding.holds.judge(planned, self.epoch + now);
        self.reports.extend(
            events
                .into_iter()
                .map(|event| Report::Hold(Box::new(event))),
        );
    }

    fn release(&mut self, releases: Vec<Release>) {
        let is_bulk = releases.len() > BULK_THRESHOLD;
        let mut rollouts: Vec<Arc<Rollout>> = Vec::new();
        for Release {
            resource, cause, ..
        } in releases
        {
            let known = rollouts
                .iter()
                .find(|rollout| rollout.cause == cause)
                .cloned();
            let rollout = known
                .unwrap_or_else(|| rollouts.push_mut(self.new_rollout(cause, is_bulk)).clone());
            self.change(&resource, Trigger::Bulk, Priority::Background, &rollout);
        }
    }

    /// Without a time, the resource has been planned, or cannot be.
    pub(super) fn set_unplanned(&mut self, id: &ResourceId, since: Option<Unplanned>) {
        let Some(resource) = self
            .resources
            .get_mut(id)
            .filter(|_| self.holding.is_some())
        else {
            return;
        };
        // A change goes before a resync, and the earlier before the later.
        let next = since.map(|since| {
            resource
                .unplanned
                .map_or(since, |earlier| earlier.min(since))
        });
        if let Some(earlier) = std::mem::replace(&mut resource.unplanned, next) {
            self.unplanned.leave(earlier);
        }
        if let Some(next) = next {
            self.unplanned.join(next);
        }
    }
}
