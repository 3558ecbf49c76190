//! One resource's way to its desired tags, as pure decisions. The controller only carries them out.
//!
//! [`State`] says *when* a resource is worked on. A [`Reconcile`] says *what* its next step is, from the index and
//! from the [`CloudCache`] that outlasts attempts. Time is the duration since some fixed moment.

mod attempt;
mod cloud_cache;
mod records;
mod state;
mod step_input;

pub use attempt::{Reconcile, Step};
pub use cloud_cache::CloudCache;
pub use records::Records;
pub use state::{Action, Ending, Event, State, Trigger, Wait, Work, step};
pub use step_input::{Gate, RecordMode, StepInput};

/// What a cloud call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Read,
    Set,
    Remove,
    /// Removes keys only where they have the given values. Only EC2 can.
    RemoveValues,
}

impl Operation {
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Remove | Self::RemoveValues)
    }
}
