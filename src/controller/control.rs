//! The leader's side of the Lease's annotations: it reads pauses and approvals, and writes its status.

use std::collections::VecDeque;

use pvc_tagger_core::handover::Handover;
use pvc_tagger_core::hold::{HeldChange, HoldStatus};
use pvc_tagger_core::index::Index;
use pvc_tagger_engine::Engine;
use tokio::sync::watch;

use crate::cluster::control::{ControlInput, ControlOutput, ControlStatus};

pub struct Control {
    pub input: watch::Receiver<ControlInput>,
    output: watch::Sender<ControlOutput>,
    /// The version of the hold status that was last sent to the Lease.
    hold_status_version: Option<u64>,
    /// Each version of [`ControlOutput`] that has yet to be stored, with the version of its hold status.
    unsaved: VecDeque<(u64, u64)>,
}

impl Control {
    pub fn new(input: watch::Receiver<ControlInput>, output: watch::Sender<ControlOutput>) -> Self {
        Self {
            input,
            output,
            hold_status_version: None,
            unsaved: VecDeque::new(),
        }
    }

    pub fn pause(&self) -> Option<String> {
        self.input.borrow().orders.pause.clone()
    }

    pub fn held(&self) -> Vec<HeldChange> {
        self.output.borrow().status.holds.held.clone()
    }

    /// Goes on from what the last leader left.
    pub fn take_over(&mut self, index: &Index) -> (HoldStatus, Handover) {
        let ControlInput {
            status, handover, ..
        } = self.input.borrow().clone();
        let handover = handover.unwrap_or_else(|| Handover::without_note(index));
        self.output.send_if_modified(|output| {
            (output.status, output.handover) = (status.clone(), Some(handover));
            false
        });
        (status.holds, handover)
    }

    pub fn confirm_pause(&mut self, pause: Option<String>) {
        let status = self.output.borrow().status.clone();
        if status.paused != pause {
            self.tell(ControlStatus {
                paused: pause,
                ..status
            });
        }
    }

    /// Tells a hold status that has changed, and gives the engine what has been stored and approved since the last call.
    pub fn exchange(&mut self, engine: &mut Engine) {
        let input = self.input.borrow_and_update().clone();
        engine.approve(&input.orders.approved);
        let handover = engine.hand_over();
        // The time in it changes with every tick, and goes along with the next renewal.
        self.output.send_if_modified(|output| {
            output.handover.replace(handover).map(|it| it.records) != Some(handover.records)
        });
        let version = engine.holds().map_or(0, |holds| holds.version());
        if self.hold_status_version.replace(version) != Some(version) {
            let holds = engine
                .holds()
                .map(|holds| holds.hold_status())
                .unwrap_or_default();
            let output = self.tell(ControlStatus {
                holds,
                ..ControlStatus::default()
            });
            self.unsaved.push_back((output, version));
        }
        // A dry run has no Lease, and nothing to protect from a crash.
        let stored = if self.output.is_closed() {
            u64::MAX
        } else {
            input.version
        };
        while let Some((_, hold_status)) =
            self.unsaved.pop_front_if(|(output, _)| *output <= stored)
        {
            engine.hold_status_saved(hold_status);
        }
    }

    /// For the release of the Lease to carry, if this process has come as far as to work.
    pub fn tell_last(&mut self, engine: &mut Engine) {
        if self.hold_status_version.is_some() {
            let (holds, handover) = (
                engine
                    .holds()
                    .map(|holds| holds.hold_status())
                    .unwrap_or_default(),
                engine.hand_over(),
            );
            self.output.send_modify(|output| {
                (output.status.holds, output.handover) = (holds, Some(handover))
            });
        }
    }

    fn tell(&mut self, status: ControlStatus) -> u64 {
        self.output
            .send_modify(|output| (output.version, output.status) = (output.version + 1, status));
        self.output.borrow().version
    }
}
