//! Tags that no record covers: the dated marks, and what volumes and snapshots without a claim gain.
//!
//! Someone may delete a volume on the word of a mark, so every doubt is settled towards a later date or none.
//! Times are seconds since the epoch.

mod day;
mod history;
mod marks;
mod unclaimed;

pub use history::History;
pub use marks::Marks;
pub use unclaimed::{Additions, Unclaimed};
