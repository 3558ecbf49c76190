//! The leader's side of the Lease's annotations: it hears its orders, and tells how it stands.

use std::collections::VecDeque;

use pvc_tagger_core::handover::Handover;
use pvc_tagger_core::hold::{HeldChange, Ledger};
use pvc_tagger_core::index::Index;
use pvc_tagger_engine::Engine;
use tokio::sync::watch;

use crate::cluster::steering::{Heard, Status, Told};

pub struct Steering {
    pub heard: watch::Receiver<Heard>,
    told: watch::Sender<Told>,
    /// The version of the ledger that was told last.
    ledger_version: Option<u64>,
    /// Each version of [`Told`] that has yet to be stored, with the version of its ledger.
    unsaved: VecDeque<(u64, u64)>,
}

impl Steering {
    pub fn new(heard: watch::Receiver<Heard>, told: watch::Sender<Told>) -> Self {
        Self { heard, told, ledger_version: None, unsaved: VecDeque::new() }
    }

    pub fn pause(&self) -> Option<String> {
        self.heard.borrow().orders.pause.clone()
    }

    pub fn held(&self) -> Vec<HeldChange> {
        self.told.borrow().status.holds.held.clone()
    }

    /// Goes on from what the last leader left.
    pub fn take_over(&mut self, index: &Index) -> (Ledger, Handover) {
        let Heard { status, handover, .. } = self.heard.borrow().clone();
        let handover = handover.unwrap_or_else(|| Handover::without_note(index));
        self.told.send_if_modified(|told| {
            (told.status, told.handover) = (status.clone(), Some(handover));
            false
        });
        (status.holds, handover)
    }

    pub fn confirm_pause(&mut self, pause: Option<String>) {
        let status = self.told.borrow().status.clone();
        if status.paused != pause {
            self.tell(Status { paused: pause, ..status });
        }
    }

    /// Tells a ledger that has changed, and gives the engine what has been stored and approved since the last call.
    pub fn exchange(&mut self, engine: &mut Engine) {
        let heard = self.heard.borrow_and_update().clone();
        engine.approve(&heard.orders.approved);
        let handover = engine.hand_over();
        // The time in it changes with every tick, and goes along with the next renewal.
        self.told
            .send_if_modified(|told| told.handover.replace(handover).map(|it| it.records) != Some(handover.records));
        let version = engine.holds().map_or(0, |holds| holds.version());
        if self.ledger_version.replace(version) != Some(version) {
            let holds = engine.holds().map(|holds| holds.ledger()).unwrap_or_default();
            let told = self.tell(Status { holds, ..Status::default() });
            self.unsaved.push_back((told, version));
        }
        // A dry run has no Lease, and nothing to protect from a crash.
        let stored = if self.told.is_closed() { u64::MAX } else { heard.version };
        while let Some((_, ledger)) = self.unsaved.pop_front_if(|(told, _)| *told <= stored) {
            engine.ledger_saved(ledger);
        }
    }

    /// For the release of the Lease to carry, if this process has come as far as to work.
    pub fn tell_last(&mut self, engine: &mut Engine) {
        if self.ledger_version.is_some() {
            let (holds, handover) =
                (engine.holds().map(|holds| holds.ledger()).unwrap_or_default(), engine.hand_over());
            self.told.send_modify(|told| (told.status.holds, told.handover) = (holds, Some(handover)));
        }
    }

    fn tell(&mut self, status: Status) -> u64 {
        self.told.send_modify(|told| (told.version, told.status) = (told.version + 1, status));
        self.told.borrow().version
    }
}
