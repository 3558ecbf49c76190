//! Why a command could not do its work, in one sentence.

use std::time::Duration;

use super::manifests::ManifestError;
use crate::cloud::CloudError;
use crate::cluster::ApiError;
use crate::{cloud, cluster, output};

const WITHOUT_RIGHTS: &str = ". This command needs to list objects in the whole cluster, which the ClusterRole \
    pvc-tagger-reader allows. With rights in one namespace, `kubectl describe pvc NAME` shows what was tagged and what \
    is wrong, and `pvc-tagger render -f FILE` checks manifests";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Proposal(#[from] super::proposal::ProposalError),
    #[error(transparent)]
    Import(#[from] super::import::ImportError),
    #[error(transparent)]
    Table(#[from] super::import::table::TableError),
    #[error(transparent)]
    Saved(#[from] super::inventory::SavedError),
    #[error("cannot listen on {0}: {1}")]
    Listen(std::net::SocketAddr, std::io::Error),
    #[error("cannot make the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::ClusterConnectError),
    #[error("cannot read {0}: {1}{advice}", advice = if .1.is_forbidden() && .0 == "persistentvolumes" { WITHOUT_RIGHTS } else { "" })]
    Read(String, ApiError),
    #[error("cannot update {0}: {1}")]
    Write(String, ApiError),
    #[error(
        "{0}; pass --from-deployment, or the controller's --lease-lock-namespace and --lease-lock-name"
    )]
    NoLease(String),
    #[error(
        "no namespace is known for the Lease, and {0}; pass --lease-lock-namespace or --from-deployment"
    )]
    LeaseNamespace(String),
    #[error(
        "{leader} holds the Lease and has not confirmed within {}: it may be dead, or a release that takes no orders; \
         the order stands",
        humantime::format_duration(*timeout)
    )]
    Unconfirmed { leader: String, timeout: Duration },
    /// An order was given, and no longer stands.
    #[error("{0}")]
    Lapsed(String),
    #[error(transparent)]
    Cloud(#[from] cloud::ConnectError),
    #[error("cannot sign in to the cloud: {}", if .0.message.is_empty() { &.0.code } else { &.0.message })]
    Credentials(CloudError),
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
    #[error(transparent)]
    Output(#[from] output::Error),
}
