//! The order in which one budget's calls go. No line can starve another.

use std::collections::{BTreeMap, VecDeque};

use pvc_tagger_core::queue::{FairQueue, Priority, URGENT_RUN};

use super::call::Background::{self, Doubtful, Fresh, Pieces};
use super::call::{Call, Line};

/// The turns of the background lines. One that is empty or held back is passed over.
const ROTA: [Background; 6] = [Fresh, Pieces, Fresh, Pieces, Fresh, Doubtful];

#[derive(Default)]
pub struct Queue {
    /// By order of arrival. Namespaces take turns.
    urgent: FairQueue<u64, Call>,
    fresh: VecDeque<Call>,
    /// By number of members, and then by order of arrival.
    pieces: BTreeMap<(usize, u64), Call>,
    doubtful: VecDeque<Call>,
    arrivals: u64,
    urgent_run: u8,
    turn: usize,
    takes_largest_piece: bool,
}

impl Queue {
    pub fn push(&mut self, call: Call) {
        self.arrivals += 1;
        match call.line.clone() {
            Line::Urgent(namespace) => self.urgent.push(self.arrivals, call, Priority::Urgent(namespace)),
            Line::Background(Fresh) => self.fresh.push_back(call),
            Line::Background(Pieces) => _ = self.pieces.insert((call.members.len(), self.arrivals), call),
            Line::Background(Doubtful) => self.doubtful.push_back(call),
        }
    }

    /// For a call that has had its turn and could not use it.
    pub fn put_back(&mut self, call: Call) {
        match call.line {
            Line::Background(Fresh) => self.fresh.push_front(call),
            Line::Background(Doubtful) => self.doubtful.push_front(call),
            Line::Background(Pieces) | Line::Urgent(_) => self.push(call),
        }
    }

    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn has(&self, line: Background) -> bool {
        match line {
            Fresh => !self.fresh.is_empty(),
            Pieces => !self.pieces.is_empty(),
            Doubtful => !self.doubtful.is_empty(),
        }
    }

    /// The next urgent call, except that the background lines which are `open` get every fourth turn.
    pub fn pop(&mut self, open: impl Fn(Background) -> bool) -> Option<Call> {
        let mut turns = (self.turn..self.turn + ROTA.len()).map(|turn| turn % ROTA.len());
        let background = turns.find(|turn| self.has(ROTA[*turn]) && open(ROTA[*turn]));
        match background {
            Some(turn) if !self.has_urgent() || self.urgent_run >= URGENT_RUN => {
                self.urgent_run = 0;
                self.turn = turn + 1;
                self.pop_background(ROTA[turn])
            }
            _ => {
                self.urgent_run = if background.is_some() { self.urgent_run + 1 } else { 0 };
                self.urgent.pop_urgent().map(|(_, call)| call)
            }
        }
    }

    fn pop_background(&mut self, line: Background) -> Option<Call> {
        match line {
            Fresh => self.fresh.pop_front(),
            Doubtful => self.doubtful.pop_front(),
            // The smallest piece soonest shows what the refusals are about, and the largest frees the most neighbours.
            Pieces => {
                self.takes_largest_piece = !self.takes_largest_piece;
                let piece = if self.takes_largest_piece { self.pieces.pop_last() } else { self.pieces.pop_first() };
                piece.map(|(_, call)| call)
            }
        }
    }

    /// Takes up to `max` urgent calls that ask the same as `call` out of turn.
    pub fn take_riders(&mut self, call: &Call, max: usize) -> Vec<Call> {
        let is_alike = |other: &Call| {
            other.takes_riders()
                && (other.kind, other.operation, &other.tags) == (call.kind, call.operation, &call.tags)
        };
        self.urgent.take_urgent(max, is_alike).into_iter().map(|(_, call)| call).collect()
    }
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::{Kind, Pairs};

    use super::*;
    use crate::Operation;

    fn order(lines: &[Line], open: impl Fn(Background) -> bool) -> String {
        let mut queue = Queue::default();
        for line in lines.iter().flat_map(|line| std::iter::repeat_n(line, 100)) {
            queue.push(Call::new(Kind::EbsVolume, Operation::Set, Vec::new(), Pairs::default(), line.clone()));
        }
        let letter = |call: Call| match call.line {
            Line::Urgent(namespace) => namespace.to_string(),
            Line::Background(Fresh) => "F".to_owned(),
            Line::Background(Pieces) => "P".to_owned(),
            Line::Background(Doubtful) => "D".to_owned(),
        };
        std::iter::from_fn(|| queue.pop(&open)).take(12).map(letter).collect()
    }

    #[test]
    fn every_line_gets_its_share() {
        let [fresh, pieces, doubtful] = [Fresh, Pieces, Doubtful].map(Line::Background);
        let [a, b] = ["a", "b"].map(|namespace| Line::Urgent(namespace.into()));
        assert_eq!(order(&[fresh.clone(), doubtful.clone()], |_| true), "FFFDFFFDFFFD");
        assert_eq!(order(&[fresh.clone(), pieces, doubtful.clone()], |_| true), "FPFPFDFPFPFD");
        assert_eq!(order(&[a.clone(), b, fresh], |_| true), "abaFbabFabaF");
        assert_eq!(order(&[a, doubtful], |_| false), "aaaaaaaaaaaa");
    }
}
