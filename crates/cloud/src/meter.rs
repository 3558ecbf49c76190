//! Paces and counts every request that a driver sends.

use prometheus::{IntCounterVec, IntGaugeVec};
use pvc_tagger_core::model::Service;

use super::{CloudError, ErrorKind, Operation, RateLimits};

/// What all drivers share.
#[derive(Clone)]
pub struct Meters {
    /// By service, action and result.
    pub calls: IntCounterVec,
    /// By service.
    pub driver_up: IntGaugeVec,
    pub rate_limits: RateLimits,
}

#[derive(Clone)]
pub struct Meter {
    meters: Meters,
    service: Service,
}

impl Meter {
    pub fn new(meters: &Meters, service: Service) -> Self {
        meters.driver_up.with_label_values(&[service.name()]).set(1);
        Self {
            meters: meters.clone(),
            service,
        }
    }

    /// Waits until the rate limit allows one more request. Every request must be preceded by this.
    pub async fn pace(&self, operation: Operation) {
        self.meters
            .rate_limits
            .bucket(self.service, operation)
            .take(operation)
            .await;
    }

    /// `action` is the call's name without its service's prefix.
    pub fn count<T>(&self, action: &str, result: Result<T, CloudError>) -> Result<T, CloudError> {
        let label = match result.as_ref().map_err(|error| error.kind) {
            Ok(_) => "success",
            Err(ErrorKind::Throttled) => "throttled",
            Err(ErrorKind::Busy) => "busy",
            Err(ErrorKind::Denied) => "denied",
            Err(ErrorKind::NotFound) => "not_found",
            Err(ErrorKind::Invalid | ErrorKind::Full) => "invalid",
            Err(ErrorKind::Credentials | ErrorKind::Unavailable) => "error",
        };
        let service = self.service.name();
        self.meters
            .calls
            .with_label_values(&[service, action, label])
            .inc();
        self.meters
            .driver_up
            .with_label_values(&[service])
            .set(i64::from(
                !result.as_ref().is_err_and(CloudError::is_outage),
            ));
        result
    }
}
