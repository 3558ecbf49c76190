//! Azure Resource Manager: tags on managed disks and snapshots.

mod certificate;
mod disks;
mod identity;
mod list;
mod refusal;
mod tags;
mod unnamed;
mod unseen;

use std::sync::Arc;

use pvc_tagger_core::model::{Cloud, Service};

use self::refusal::refusal;
use super::meter::{Meter, Meters};
use super::rest::{Api, Dialect};
use super::single::SingleDriver;
use super::{AzureCloud, ConnectError, Connection, Options};

/// Old enough for every sovereign cloud.
const API_VERSION: (&str, &str) = ("api-version", "2021-04-01");
const DIALECT: Dialect = Dialect {
    name: "Azure",
    prefix: "Microsoft.Resources/",
    refusal,
};

struct Hosts {
    authority: &'static str,
    /// Also the audience of tokens, wherever `--azure-endpoint` sends them.
    resource_manager: &'static str,
}

fn hosts(cloud: AzureCloud) -> Hosts {
    let (authority, resource_manager) = match cloud {
        AzureCloud::Public => (
            "https://login.microsoftonline.com",
            "https://management.azure.com",
        ),
        AzureCloud::Usgovernment => (
            "https://login.microsoftonline.us",
            "https://management.usgovcloudapi.net",
        ),
        AzureCloud::China => (
            "https://login.chinacloudapi.cn",
            "https://management.chinacloudapi.cn",
        ),
    };
    Hosts {
        authority,
        resource_manager,
    }
}

pub fn connect(options: &Options, meters: &Meters) -> Result<Connection, ConnectError> {
    let hosts = hosts(options.azure_cloud);
    let default = || {
        hosts
            .resource_manager
            .parse()
            .expect("the default is a URL")
    };
    let endpoint = options.azure_endpoint.clone().unwrap_or_else(default);
    let tokens = Arc::new(identity::tokens(&hosts)?);
    let description = format!(
        "Azure Resource Manager at {}, with {}",
        endpoint.origin().ascii_serialization(),
        tokens.describe()
    );
    let api = Api::new(
        endpoint,
        DIALECT,
        tokens.clone(),
        Meter::new(meters, Service::Azure),
    )?;
    let driver = tags::Tags::new(api, options.reads_disk_state).into_driver();
    let drivers = Cloud::Azure
        .kinds()
        .map(|kind| (kind, driver.clone()))
        .collect();
    Ok(Connection {
        drivers,
        rate_limits: meters.rate_limits.clone(),
        credentials: tokens,
        list_prices: None,
        account: None,
        description,
    })
}
