//! pvc-tagger's impure half. It is a library for the sake of its tests, and promises no Rust API.
//!
//! Imports run one way: `cli` -> `controller` -> `cluster`, `cloud` -> `pvc_tagger_core`.

mod cause;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod controller;
pub mod pace;
mod telemetry;
