//! What the commands print: results on stdout, notes and progress on stderr. Users' text is never printed raw.
//!
//! Each command has a module here with the type of its result, which is also its JSON, and the ways to print it.

pub mod apply;
pub mod audit;
pub mod backups;
mod csv;
pub mod doctor;
pub mod explain;
mod groups;
pub mod inventory;
mod json;
mod markdown;
mod page;
pub mod plan;
mod problem;
pub mod remarks;
pub mod render;
pub mod status;
mod table;
mod terminal;
pub mod untag;
mod wrap;
pub mod yaml;

pub use groups::Detail;
pub use page::{count, say};
pub use problem::ReportedProblem;
pub use terminal::{Error, counter, error, explain_usage, note, print, progress, warning};

/// What stands for the name of a file that was piped in.
pub const STANDARD_INPUT: &str = "standard input";

/// The formats that every command has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}
