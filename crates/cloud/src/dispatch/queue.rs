//! The order in which one rate limit's calls go. No lane can starve another.

use std::collections::{BTreeMap, VecDeque};

use pvc_tagger_core::queue::{FairQueue, Priority, URGENT_RUN};

use super::call::Background::{self, Fresh, Pieces, Retries};
use super::call::{Call, CallLane};

/// The turns of the background lanes. One that is empty or held back is passed over.
const TURNS: [Background; 6] = [Fresh, Pieces, Fresh, Pieces, Fresh, Retries];

#[derive(Default)]
pub struct Queue {
    /// By order of arrival. Namespaces take turns.
    urgent: FairQueue<u64, Call>,
    fresh: VecDeque<Call>,
    /// By number of members, and then by order of arrival.
    pieces: BTreeMap<(usize, u64), Call>,
    retries: VecDeque<Call>,
    arrivals: u64,
    urgent_run: u8,
    turn: usize,
}

impl Queue {
    pub fn push(&mut self, call: Call) {
        self.arrivals += 1;
        match call.lane.clone() {
            CallLane::Urgent(namespace) => {
                self.urgent
                    .push(self.arrivals, call, Priority::Urgent(namespace))
            }
            CallLane::Background(Fresh) => self.fresh.push_back(call),
            CallLane::Background(Pieces) => {
                _ = self
                    .pieces
                    .insert((call.members.len(), self.arrivals), call)
            }
            CallLane::Background(Retries) => self.retries.push_back(call),
        }
    }

    /// For a call that has had its turn and could not use it.
    pub fn put_back(&mut self, call: Call) {
        match call.lane {
            CallLane::Background(Fresh) => self.fresh.push_front(call),
            CallLane::Background(Retries) => self.retries.push_front(call),
            CallLane::Background(Pieces) | CallLane::Urgent(_) => self.push(call),
        }
    }

    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn has(&self, lane: Background) -> bool {
        match lane {
            Fresh => !self.fresh.is_empty(),
            Pieces => !self.pieces.is_empty(),
            Retries => !self.retries.is_empty(),
        }
    }

    /// The next urgent call, except that the background lanes which are `open` get every fourth turn.
    pub fn pop(&mut self, open: impl Fn(Background) -> bool) -> Option<Call> {
        let mut turns = (self.turn..self.turn + TURNS.len()).map(|turn| turn % TURNS.len());
        let background = turns.find(|turn| self.has(TURNS[*turn]) && open(TURNS[*turn]));
        match background {
            Some(turn) if !self.has_urgent() || self.urgent_run >= URGENT_RUN => {
                self.urgent_run = 0;
                self.turn = turn + 1;
                self.pop_background(TURNS[turn])
            }
            _ => {
                self.urgent_run = if background.is_some() {
                    self.urgent_run + 1
                } else {
                    0
                };
                self.urgent.pop_urgent().map(|(_, call)| call)
            }
        }
    }

    fn pop_background(&mut self, lane: Background) -> Option<Call> {
        match lane {
            Fresh => self.fresh.pop_front(),
            Retries => self.retries.pop_front(),
            // The smallest piece soonest shows what the refusals are about.
            Pieces => self.pieces.pop_first().map(|(_, call)| call),
        }
    }

    /// Takes up to `max` urgent calls that ask the same as `call` out of turn.
    pub fn take_alike(&mut self, call: &Call, max: usize) -> Vec<Call> {
        let is_alike = |other: &Call| {
            other.can_merge()
                && (other.kind, other.operation, &other.tags)
                    == (call.kind, call.operation, &call.tags)
        };
        self.urgent
            .take_urgent(max, is_alike)
            .into_iter()
            .map(|(_, call)| call)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::{Kind, StringMap};

    use super::*;
    use crate::Operation;

    fn order(lanes: &[CallLane], open: impl Fn(Background) -> bool) -> String {
        let mut queue = Queue::default();
        for lane in lanes.iter().flat_map(|lane| std::iter::repeat_n(lane, 100)) {
            queue.push(Call::new(
                Kind::EbsVolume,
                Operation::Set,
                Vec::new(),
                StringMap::default(),
                lane.clone(),
            ));
        }
        let letter = |call: Call| match call.lane {
            CallLane::Urgent(namespace) => namespace.to_string(),
            CallLane::Background(Fresh) => "F".to_owned(),
            CallLane::Background(Pieces) => "P".to_owned(),
            CallLane::Background(Retries) => "D".to_owned(),
        };
        std::iter::from_fn(|| queue.pop(&open))
            .take(12)
            .map(letter)
            .collect()
    }

    #[test]
    fn every_lane_gets_its_share() {
        let [fresh, pieces, retries] = [Fresh, Pieces, Retries].map(CallLane::Background);
        let [a, b] = ["a", "b"].map(|namespace| CallLane::Urgent(namespace.into()));
        assert_eq!(
            order(&[fresh.clone(), retries.clone()], |_| true),
            "FFFDFFFDFFFD"
        );
        assert_eq!(
            order(&[fresh.clone(), pieces, retries.clone()], |_| true),
            "FPFPFDFPFPFD"
        );
        assert_eq!(order(&[a.clone(), b, fresh], |_| true), "abaFbabFabaF");
        assert_eq!(order(&[a, retries], |_| false), "aaaaaaaaaaaa");
    }
}
