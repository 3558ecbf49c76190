//! The level-triggered loop, and the process that runs it. The decisions are `pvc_tagger_core::reconcile`'s.
//!
//! ```text
//! main thread:     signals, probes, metrics, the Lease
//! planning thread: watches -> index -> engine -> recorder, dispatcher
//!                                         `-> reports -> logs, metrics, Events, policy status
//! ```

mod annotator;
mod backlog;
mod crowds;
mod engine;
mod errands;
mod probing;
mod process;
mod recorder;
mod report;
mod reporter;
mod schedule;
mod steering;
mod unsupported;
mod waves;
mod worker;

pub use engine::{Approval, Depth, Engine, Options};
pub use process::{Config, Error, run};
pub use report::{ClaimOutcome, Outcome, Report, Trouble, Written};
