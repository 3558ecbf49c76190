//! Reading and writing tags in the clouds: one [`Driver`] per kind of resource, behind one [`Dispatcher`].
//! The drivers for GCP and Azure are here; those for AWS have a crate of their own.

#[cfg(feature = "azure")]
pub mod azure;
pub mod cause;
pub mod disk;
mod dispatch;
mod driver;
mod error;
#[cfg(feature = "gcp")]
pub mod gcp;
pub mod lease_guard;
pub mod meter;
pub mod pace;
pub mod prices;
mod rate_limits;
#[cfg(any(feature = "gcp", feature = "azure"))]
mod rest;
pub mod single;
pub mod snapshots;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use disk::{ClusterDisk, ClusterDisks, Disk};
pub use dispatch::{Dispatcher, Failure, FailureCause, Reply, Request, RetryMode};
pub use driver::{Capacity, Driver, Found, Keys, ListPage, Permission};
pub use error::{CloudError, ConnectError, ErrorKind, ErrorScope};
use pvc_tagger_core::backup::BackupPlans;
use pvc_tagger_core::model::{Cloud, Kind, ResourceId};
pub use pvc_tagger_core::reconcile::Operation;
pub use rate_limits::{Pacing, RateLimits};

use crate::prices::PriceList;

/// For a program that fetches credentials. It may wait a minute for a person, as for the touch of a security key.
pub const HELPER_TIMEOUT: Duration = Duration::from_secs(120);

/// Proves that credentials are to be had.
#[async_trait]
pub trait Credentials: Send + Sync {
    async fn check(&self) -> Result<(), CloudError>;

    /// For people: the program that may be run for them, if there is one.
    async fn helper(&self) -> Option<&'static str>;
}

/// What a cloud charges anyone.
#[async_trait]
pub trait ListPrices: Send + Sync {
    /// A type whose price is not known is left out.
    async fn of_ebs(&self, types: &BTreeSet<&str>) -> Result<PriceList, CloudError>;
}

/// What `inventory` and the other commands may ask about an AWS account. The controller asks none of it.
#[async_trait]
pub trait Account: Send + Sync {
    fn region(&self) -> &str;

    async fn identity(&self) -> Result<AccountIdentity, CloudError>;

    /// What could be read of them, and the first error.
    async fn backup_plans(&self) -> (BackupPlans, Option<CloudError>);

    /// When the newest completed snapshot of each of these EBS volumes was begun, in seconds since 1970. `on_page` is
    /// told how many snapshots each page had.
    async fn last_snapshots(
        &self,
        volumes: &[&ResourceId],
        on_page: &(dyn Fn(usize) + Sync),
    ) -> Result<HashMap<ResourceId, i64>, CloudError>;
}

#[derive(Clone, Debug)]
pub struct AccountIdentity {
    pub id: String,
    /// Such as `aws` or `aws-cn`.
    pub partition: String,
}

pub type Drivers = BTreeMap<Kind, Arc<dyn Driver>>;

pub struct Connection {
    pub drivers: Drivers,
    /// What the drivers pace their requests by.
    pub rate_limits: RateLimits,
    pub credentials: Arc<dyn Credentials>,
    pub list_prices: Option<Arc<dyn ListPrices>>,
    pub account: Option<Arc<dyn Account>>,
    /// Where calls go, for people: "AWS region us-east-1".
    pub description: String,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub cloud: Cloud,
    pub region: Option<String>,
    pub gcp_project: Option<String>,
    pub gcp_endpoint: Option<url::Url>,
    pub azure_cloud: AzureCloud,
    pub azure_endpoint: Option<url::Url>,
    /// Whether a read is to show a disk's state and size even where that takes another call, as on Azure.
    pub reads_disk_state: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AzureCloud {
    #[default]
    Public,
    Usgovernment,
    China,
}
