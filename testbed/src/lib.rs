//! A real Kubernetes control plane and strict cloud fakes on loopback, for the tests, the demo and the benchmark.
//!
//! The API blocks, so tests are plain `#[test]` functions; fakes serve on [`runtime::runtime`]. Starting a
//! program returns an error that a person can act on. The steps of a test panic, saying what they saw instead.
//!
//! ```no_run
//! let world = pvc_tagger_testbed::World::new("target/debug/pvc-tagger");
//! let _tagger = world.controller().start();
//! let claim = world.claim(&[("team", "payments")]);
//! world.expect_tags(&claim, &[("team", "payments")]);
//! ```

pub mod aws;
pub mod azure;
pub mod browser;
pub mod cluster;
pub mod control_loops;
pub mod demo;
pub mod gcp;
pub mod helm;
pub mod http;
pub mod iam;
pub mod log_pipe;
pub mod metrics;
pub mod moto;
pub mod names;
pub mod oidc;
mod overlap;
pub mod port;
pub mod process;
pub mod prometheus;
pub mod quota;
pub mod reaper;
pub mod rest;
pub mod runtime;
mod snapshot;
pub mod tagger;
pub mod tags;
pub mod tls;
pub mod tools;
pub mod wait;
pub mod webhook;
mod world;

pub use world::World;
