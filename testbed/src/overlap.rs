//! Notices when a resource has two writes under way, which leaves their order to chance.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(crate) struct Overlaps(Mutex<State>);

#[derive(Default)]
struct State {
    under_way: HashMap<String, usize>,
    overlapped: BTreeSet<String>,
}

/// A write that is under way until this is dropped, which also happens when its caller hangs up.
pub(crate) struct Write<'a> {
    overlaps: &'a Overlaps,
    resources: Vec<String>,
}

impl Overlaps {
    pub fn begin(&self, resources: Vec<String>) -> Write<'_> {
        let mut state = self.state();
        for id in &resources {
            let writes = state.under_way.entry(id.clone()).or_default();
            *writes += 1;
            if *writes > 1 {
                state.overlapped.insert(id.clone());
            }
        }
        Write {
            overlaps: self,
            resources,
        }
    }

    /// The resources that have had more than one write under way.
    pub fn resources(&self) -> Vec<String> {
        self.state().overlapped.iter().cloned().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let mut state = self.overlaps.state();
        for id in &self.resources {
            if let Some(writes) = state.under_way.get_mut(id) {
                *writes -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_to_one_resource_at_one_time_overlap() {
        let overlaps = Overlaps::default();
        let begin = |ids: &[&str]| overlaps.begin(ids.iter().map(|&id| id.to_owned()).collect());
        drop(begin(&["a", "b"]));
        let _first = begin(&["a", "b"]);
        let _second = begin(&["b", "c"]);
        assert_eq!(overlaps.resources(), ["b"]);
    }
}
