//! The level-triggered loop that carries out what `pvc_tagger_core` decides. It is the only thing that writes tags and
//! records, and knows the cloud only as a `Driver` and the cluster only as updates and a [`RecordStore`].

mod backlog;
mod engine;
mod probing;
mod recorder;
mod report;
mod rollouts;
mod schedule;
mod shared_volume_delay;
mod store;
mod unsupported;

pub use engine::{Approval, Engine, Options, QueueDepth};
pub use report::*;
pub use store::{RecordStore, WriteError};
