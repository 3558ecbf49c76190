//! Tags that no record covers: the dated marks, and what volumes and snapshots without a claim gain.
//!
//! Someone may delete a volume on the word of a mark, so every doubt is settled towards a later date or none.
//! Times are seconds since the epoch.

mod day;
mod history;
mod marks;
mod unclaimed;

use std::time::Duration;

pub use history::History;
pub use marks::Marks;
pub use unclaimed::{Additions, Unclaimed};

use crate::usage::{RELEASED_SINCE, UNUSED_SINCE};

/// Everything is off by default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `None` if no marks are written or cleared.
    pub mark_unused_after: Option<Duration>,
    pub tag_released_volumes: bool,
    /// The keys that other tools' snapshots get from their volume.
    pub other_snapshot_keys: Vec<String>,
}

impl Options {
    pub fn marks(&self) -> bool {
        self.mark_unused_after.is_some()
    }

    pub fn concerns_released_volumes(&self) -> bool {
        self.marks() || self.tag_released_volumes
    }
}

pub fn is_mark(key: &str) -> bool {
    [UNUSED_SINCE, RELEASED_SINCE].iter().any(|mark| key.eq_ignore_ascii_case(mark))
}
