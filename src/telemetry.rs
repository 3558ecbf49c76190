//! How the program is watched: logs, metrics and the HTTP endpoints.

pub mod http;
pub mod logs;
mod metrics;

pub use metrics::{Capability, Metrics};
