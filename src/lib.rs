//! The program around the engine. It promises no Rust API.
//!
//! Imports run one way: `cli` -> `commands` -> `controller` -> `admission` -> `cluster`, `cloud` -> the other crates.
//! The commands print through `output`, which imports none of those modules.

mod admission;
pub mod cli;
mod cloud;
mod cluster;
mod commands;
mod controller;
mod output;
mod telemetry;
