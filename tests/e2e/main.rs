//! End-to-end tests: the real binary against a real API server and strict cloud fakes. See `docs/contributing/testing.md`.

#![cfg(test)]

mod annotations;
mod applied;
mod audit;
mod aws;
mod azure;
mod backups;
mod batching;
mod busy;
mod changes;
mod chart;
mod cluster_wide;
mod commands;
mod contract;
mod control_plane;
mod credentials;
mod doctor;
mod drift;
mod fake_aws;
mod feeds;
mod flags;
mod gcp;
mod gitops;
mod hosted;
mod hostile;
mod iam;
mod inheritance;
mod inventory;
mod isolation;
mod kubeconfig;
mod lease;
mod lifecycle;
mod manual;
mod monitoring;
mod moto;
mod owners;
mod ownership;
mod permissions;
mod plan;
mod policies;
mod policy_terms;
mod proposals;
mod protection;
mod readable;
mod readers;
mod reference;
mod render;
mod reports;
mod retries;
mod snapshots;
mod steering;
mod telemetry;
mod untag;
mod volumes;
mod webhook;

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::tagger::Launch;

const BINARY: &str = env!("CARGO_BIN_EXE_pvc-tagger");

/// A namespace in the shared cluster, and a fake AWS.
fn world() -> World {
    World::new(BINARY)
}

/// For tests that watch every namespace or disturb the API server.
fn private_world() -> World {
    World::private(BINARY)
}

/// The binary with neither a cluster nor a cloud.
fn offline(arguments: &[&str]) -> Launch {
    Launch::new(BINARY).args(arguments)
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(
            text.contains(word),
            "{word:?} is missing from:\n{text:.6000}"
        );
    }
}
