//! Everything said to or heard from the Kubernetes API server.

pub mod access;
pub mod applied;
mod client;
pub mod control;
pub mod decode;
pub mod deployment;
pub mod discovery;
pub mod events;
pub mod lease;
pub mod policy;
pub mod policy_status;
pub mod record;
pub mod volumes;
pub mod watch;
pub mod whole;
pub mod wire;

pub use client::{ApiError, Cluster, ClusterConnectError, OnThrottling, Options};
