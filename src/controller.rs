//! The process that runs the engine, and tells people what it does.
//!
//! ```text
//! main thread:     signals, probes, metrics, the Lease
//! planning thread: watches -> index -> engine -> recorder, dispatcher
//!                                         `-> reports -> logs, metrics, Events, policy status
//! ```

mod annotator;
mod control;
mod process;
mod reporter;
mod worker;

pub use process::{ControllerConfig, run};
