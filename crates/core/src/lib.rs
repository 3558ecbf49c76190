//! The pure half of pvc-tagger: no I/O, clock or metrics. Each module imports only those before it.
//!
//! ```text
//! model -> template, parse, handle, record -> index -> desired, idle -> planner -> plan -> hold -> reconcile
//! ```

pub mod backoff;
pub mod backup;
pub mod batch;
pub mod desired;
pub mod handle;
pub mod handover;
pub mod hold;
pub mod idle;
pub mod index;
pub mod model;
pub mod parse;
pub mod plan;
pub mod planner;
pub mod policy_check;
pub mod preview;
pub mod queue;
pub mod reconcile;
pub mod record;
mod renames;
pub mod template;
