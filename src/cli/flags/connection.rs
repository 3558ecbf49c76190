//! The flags that say how this process reaches the cluster and the cloud, and how fast.

use std::path::PathBuf;

use super::headings::{CLOUD, CLUSTER};
use super::values::{self, given};
use crate::cloud::Pacing;
use crate::cluster;

/// Never inherited: whoever can edit a Deployment could otherwise have the caller's credentials sent anywhere.
#[derive(clap::Args, Clone, Debug)]
pub struct ConnectionFlags {
    /// The kubeconfig file [default: $KUBECONFIG, else in-cluster settings, else ~/.kube/config]
    #[arg(long, help_heading = CLUSTER, display_order = 1, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig context [default: its current one]
    #[arg(long, help_heading = CLUSTER, display_order = 2, value_name = "NAME")]
    context: Option<String>,
    /// How many ownership records are written at once
    #[arg(
        long,
        help_heading = CLUSTER,
        display_order = 3,
        value_name = "N",
        default_value_t = 16,
        value_parser = clap::value_parser!(u16).range(1..=256)
    )]
    pub api_concurrency: u16,

    /// The Compute Engine API, if not https://compute.googleapis.com
    #[arg(long, help_heading = CLOUD, display_order = 4, value_name = "URL")]
    pub gcp_endpoint: Option<url::Url>,
    /// The Azure Resource Manager API, if not that of --azure-cloud
    #[arg(long, help_heading = CLOUD, display_order = 6, value_name = "URL")]
    pub azure_endpoint: Option<url::Url>,
    /// Read requests per second, for each cloud API [default: 16; EFS has 8 for reads and writes together]
    #[arg(long, help_heading = CLOUD, display_order = 7, value_name = "N", value_parser = values::rate)]
    cloud_read_rate: Option<f64>,
    /// Write requests per second, for each write limit of a cloud API [default: 8]
    #[arg(long, help_heading = CLOUD, display_order = 8, value_name = "N", value_parser = values::rate)]
    cloud_write_rate: Option<f64>,
    /// Requests that may go at once after a quiet spell [default: 50; 20 on EFS]
    #[arg(long, help_heading = CLOUD, display_order = 9, value_name = "N", value_parser = values::burst)]
    cloud_burst: Option<f64>,
}

impl ConnectionFlags {
    pub fn cluster(&self) -> cluster::Options {
        cluster::Options {
            kubeconfig: given(&self.kubeconfig).map(PathBuf::from),
            context: given(&self.context),
        }
    }

    pub fn pacing(&self) -> Pacing {
        Pacing {
            reads_per_second: self.cloud_read_rate,
            writes_per_second: self.cloud_write_rate,
            burst: self.cloud_burst,
        }
    }
}
