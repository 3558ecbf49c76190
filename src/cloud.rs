//! Connects to the cloud that the settings choose.

pub use pvc_tagger_cloud::*;
use pvc_tagger_core::model::Cloud;

use crate::telemetry::Metrics;

/// The project of GCP disks whose handle names none, if it can be learnt quickly. Never fails.
pub async fn default_project(options: &Options) -> Option<String> {
    match options.cloud {
        #[cfg(feature = "gcp")]
        Cloud::Gcp => gcp::project_at_start(options.gcp_project.clone()).await,
        _ => None,
    }
}

/// Sets up the drivers of the chosen cloud. Credentials are fetched when first needed.
pub async fn connect(
    options: &Options,
    pacing: Pacing,
    metrics: &Metrics,
) -> Result<Connection, ConnectError> {
    let meters = &meter::Meters {
        calls: metrics.cloud_calls.clone(),
        driver_up: metrics.driver_up.clone(),
        rate_limits: RateLimits::new(pacing),
    };
    match options.cloud {
        Cloud::Aws => pvc_tagger_aws::connect(options, meters).await,
        #[cfg(feature = "gcp")]
        Cloud::Gcp => gcp::connect(options, meters),
        #[cfg(not(feature = "gcp"))]
        Cloud::Gcp => Err(ConnectError::NotBuilt("gcp")),
        #[cfg(feature = "azure")]
        Cloud::Azure => azure::connect(options, meters),
        #[cfg(not(feature = "azure"))]
        Cloud::Azure => Err(ConnectError::NotBuilt("azure")),
    }
}
