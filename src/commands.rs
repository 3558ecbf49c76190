//! One module per command. Each gathers what it needs, decides on a result, and leaves the printing to `output`.
//!
//! Commands take plain options, and know nothing of flags or environment variables.

pub mod apply;
pub mod approve;
pub mod audit;
mod backups;
mod cluster_view;
pub mod completions;
pub mod crd;
pub mod doctor;
mod error;
pub mod explain;
mod holds;
pub mod import;
pub mod inventory;
mod lease;
mod manifests;
mod orphans;
pub mod pause;
pub mod plan;
mod prompt;
pub mod proposal;
mod readings;
mod remarks;
pub mod render;
mod selector;
mod session;
pub mod status;
pub mod untag;
mod view;
mod writer;

pub use cluster_view::Selection;
pub use error::Error;
pub use session::{Config, Session};

/// The exit code of a command that ran to its end, as `kubectl diff` has them. An [`Error`] is 2 as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Clean = 0,
    Found = 1,
    /// The results were printed, but part of the work failed.
    Incomplete = 2,
}

impl ExitStatus {
    fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Clean }
    }
}
