//! The level-triggered loop that carries out what `pvc_tagger_core` decides. It is the only thing that writes tags and
//! records, and knows the cloud only as a `Driver` and the cluster only as updates and a [`RecordStore`].

mod backlog;
mod crowds;
mod engine;
mod probing;
mod recorder;
mod report;
mod schedule;
mod store;
mod unsupported;
mod waves;

pub use engine::{Approval, Depth, Engine, Options};
pub use report::*;
pub use store::{RecordStore, WriteError};
