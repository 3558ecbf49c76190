//! Names and ids that are unique in this process, so that tests can share a cluster.

use std::sync::atomic::{AtomicU64, Ordering};

fn next() -> u64 {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    SERIAL.fetch_add(1, Ordering::Relaxed)
}

/// A Kubernetes name such as `data-00012`. The fixed width keeps one name from being part of another.
pub fn unique_name(stem: &str) -> String {
    format!("{stem}-{:05}", next())
}

/// An AWS id such as `vol-0000000000000000c`.
pub fn aws_id(kind: &str) -> String {
    format!("{kind}-{:017x}", next())
}
