//! The level-triggered loop, and the process that runs it.
//!
//! ```text
//! watches -> index -> engine -> reconcile -> recorder, dispatcher
//!                        `-> reports -> logs, metrics, Events, policy status
//! ```

mod engine;
mod process;
mod reconcile;
mod recorder;
mod report;
mod reporter;
mod schedule;

pub use engine::{Depth, Engine, Mode, Options};
pub use process::{Config, Error, run};
pub use report::{ClaimOutcome, Outcome, Report, Trigger, Trouble};
