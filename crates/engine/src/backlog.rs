//! Background work that has yet to begin. An attempt costs memory, so only a window of them is open at a time.

use std::collections::{BTreeMap, VecDeque};

use pvc_tagger_core::model::{Kind, ResourceId};

/// Enough to fill two of the largest batches.
const WINDOW_SIZE: usize = 1000;
/// Resources come in this many at a time, so that their reads fill whole calls.
const INTAKE: usize = 200;

/// A list is read from its start each time, so all that it has should be asked for at once.
const LISTED_WINDOW_SIZE: usize = 50_000;

/// Each has its own window, so that a slow service or many refused resources holds up only itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Window {
    Fresh(Kind),
    Listed(Kind),
    Retries(Kind),
}

impl Window {
    fn size(self) -> usize {
        if let Self::Listed(_) = self {
            LISTED_WINDOW_SIZE
        } else {
            WINDOW_SIZE
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    windows: BTreeMap<Window, WindowQueue>,
}

#[derive(Default)]
struct WindowQueue {
    waiting: VecDeque<ResourceId>,
    open: usize,
}

impl WindowQueue {
    fn can_let_in(&self, window: Window) -> bool {
        self.open + INTAKE <= window.size() && !self.waiting.is_empty()
    }
}

impl Backlog {
    pub fn push(&mut self, window: Window, id: ResourceId) {
        self.windows
            .entry(window)
            .or_default()
            .waiting
            .push_back(id);
    }

    /// Lets in the next resources. `admit` says whether one still wanted its place, and must later [`leave`](Self::leave).
    pub fn let_in(&mut self, mut admit: impl FnMut(Window, ResourceId) -> bool) {
        for (window, queue) in &mut self.windows {
            while queue.can_let_in(*window) {
                for id in queue.waiting.drain(..INTAKE.min(queue.waiting.len())) {
                    queue.open += usize::from(admit(*window, id));
                }
                queue.waiting.shrink_to(queue.waiting.len() * 5 / 4);
            }
        }
    }

    pub fn can_let_in(&self) -> bool {
        self.windows
            .iter()
            .any(|(window, queue)| queue.can_let_in(*window))
    }

    pub fn leave(&mut self, window: Window) {
        if let Some(queue) = self.windows.get_mut(&window) {
            queue.open -= 1;
        }
    }
}
