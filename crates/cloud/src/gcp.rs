//! Compute Engine: labels on disks, snapshots and images.

mod aggregated;
mod cluster;
mod described;
mod fingerprints;
mod identity;
mod labels;
mod list;
mod locate;
mod operation;
mod project;
mod target;
mod universe;

use std::sync::Arc;

use pvc_tagger_core::model::{Cloud, Service};
use serde::Deserialize;

use self::labels::Labels;
use self::locate::DiskLocator;
use self::project::DefaultProject;
pub use self::project::at_start as project_at_start;
use super::meter::{Meter, Meters};
use super::rest::{self, Answer, Api, Dialect, Tokens};
use super::single::SingleDriver;
use super::{CloudError, ConnectError, Connection, ErrorKind, Options};

const DIALECT: Dialect = Dialect {
    name: "GCP",
    prefix: "compute.",
    refusal,
};
/// The code of a write whose fingerprint is out of date.
const STALE: &str = "conditionNotMet";

pub fn connect(options: &Options, meters: &Meters) -> Result<Connection, ConnectError> {
    let universe_domain = universe::domain()?;
    let endpoint = match &options.gcp_endpoint {
        Some(endpoint) => endpoint.clone(),
        None => universe::endpoint(universe_domain.as_deref())?,
    };
    let description = format!(
        "GCP Compute Engine at {}",
        endpoint.origin().ascii_serialization()
    );
    let tokens = Arc::new(Tokens::new(identity::ApplicationDefault {
        universe_domain,
    }));
    let meter = Meter::new(meters, Service::Gcp);
    let api = Arc::new(Api::new(endpoint, DIALECT, tokens.clone(), meter.clone())?);
    let locator = Arc::new(DiskLocator::new(
        api.clone(),
        DefaultProject::new(options.gcp_project.clone(), meter)?,
    ));
    let driver = |kind| {
        (
            kind,
            Labels::new(api.clone(), locator.clone(), kind).into_driver(),
        )
    };
    let drivers = Cloud::Gcp.kinds().map(driver).collect();
    Ok(Connection {
        drivers,
        rate_limits: meters.rate_limits.clone(),
        credentials: tokens,
        list_prices: None,
        account: None,
        description,
    })
}

/// The `error` of a refused request, or of an operation that failed.
#[derive(Default, Deserialize)]
struct GcpFailure {
    #[serde(default)]
    errors: Vec<GcpErrorCause>,
    message: Option<String>,
    status: Option<String>,
}

#[derive(Deserialize)]
struct GcpErrorCause {
    /// Requests call it `reason`, and operations `code`.
    #[serde(alias = "code")]
    reason: Option<String>,
    message: Option<String>,
}

impl GcpFailure {
    fn into_error(self, action: &'static str, status: u16) -> CloudError {
        let (reason, message) = self
            .errors
            .into_iter()
            .next()
            .map_or((None, None), |c| (c.reason, c.message));
        let code = reason
            .or(self.status)
            .unwrap_or_else(|| format!("HTTP {status}"));
        // Operations spell `rateLimitExceeded` as `RATE_LIMIT_EXCEEDED`.
        let plain = code.replace('_', "").to_ascii_lowercase();
        let (kind, code) = match plain.as_str() {
            _ if status == 412 || plain == "conditionnotmet" => (ErrorKind::Invalid, STALE),
            _ if plain.ends_with("ratelimitexceeded") => (ErrorKind::Throttled, &*code),
            "resourceexhausted" => (ErrorKind::Throttled, &*code),
            "resourcenotready" | "resourceoperationrateexceeded" => (ErrorKind::Busy, &*code),
            _ => (rest::fault_of(status), &*code),
        };
        CloudError::new(
            kind,
            action,
            code,
            &self.message.or(message).unwrap_or_default(),
        )
    }
}

fn refusal(action: &'static str, answer: &Answer) -> Option<CloudError> {
    #[derive(Deserialize)]
    struct GcpRefusal {
        error: GcpFailure,
    }
    Some(
        answer
            .json::<GcpRefusal>()?
            .error
            .into_error(action, answer.status.as_u16()),
    )
}
