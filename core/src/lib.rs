//! The pure half of pvc-tagger: no I/O, clock or metrics.
//!
//! ```text
//! objects -> index -> planner -> desired --+
//!                        record (owned) ---+-> plan -> hold -> reconcile -> batch
//!                              observed ---+
//! ```

pub mod backoff;
pub mod batch;
pub mod cause;
pub mod contract;
pub mod desired;
pub mod handle;
pub mod handover;
pub mod hold;
pub mod index;
pub mod lifecycle;
pub mod near_miss;
pub mod objects;
pub mod observed;
pub mod owner;
mod pairs;
pub mod parse;
pub mod plan;
pub mod planner;
pub mod policy;
pub mod preview;
pub mod problem;
pub mod protection;
pub mod queue;
pub mod reconcile;
pub mod record;
pub mod resource;
pub mod rules;
pub mod settings;
pub mod template;
pub mod text;
pub mod usage;

pub use pairs::Pairs;
