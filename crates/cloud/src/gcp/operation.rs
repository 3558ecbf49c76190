//! The operation that answers a write, and whether we may ask how it ended.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::GcpFailure;
use super::target::GcpTarget;
use crate::rest::Api;
use crate::{CloudError, ErrorKind};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GcpOperation {
    pub name: String,
    status: String,
    error: Option<GcpFailure>,
    http_error_status_code: Option<u16>,
}

impl GcpOperation {
    /// `None` until it has ended. `DONE` includes failure.
    pub fn outcome(self, action: &'static str) -> Option<Result<(), CloudError>> {
        (self.status == "DONE").then(|| match (self.error, self.http_error_status_code) {
            (None, None | Some(..400)) => Ok(()),
            (failure, status) => Err(failure
                .unwrap_or_default()
                .into_error(action, status.unwrap_or(500))),
        })
    }
}

#[derive(Clone, Copy)]
enum Access {
    Allowed,
    /// Denied, or another call is finding out.
    NotBefore(Instant),
}

/// Reads operations where the role allows it. k8s-pvc-tagger's does not, and that costs one denied call an hour.
#[derive(Default)]
pub(super) struct Operations {
    /// By project and permission.
    access: Mutex<HashMap<(String, &'static str), Access>>,
}

impl Operations {
    /// `None` if it may not be read.
    pub async fn get(
        &self,
        api: &Api,
        target: &GcpTarget,
        name: &str,
    ) -> Option<Result<GcpOperation, CloudError>> {
        let action = target.get_operation();
        let key = (target.project.clone(), action);
        let later = Access::NotBefore(Instant::now() + ASK_AGAIN_AFTER);
        {
            let mut access = self.access();
            match access.get(&key) {
                Some(Access::Allowed) => {}
                Some(Access::NotBefore(then)) if Instant::now() < *then => return None,
                _ => _ = access.insert(key.clone(), later),
            }
        }
        let result = api
            .get(action, api.url(&target.operation_path(name), &[]))
            .await;
        match result.as_ref().map_err(|error| error.kind) {
            Ok(_) => self.access().insert(key, Access::Allowed),
            Err(ErrorKind::Denied) => {
                tracing::info!(
                    "{action} is not allowed in {}, so writes are confirmed by reading the labels",
                    key.0
                );
                self.access().insert(key, later);
                return None;
            }
            Err(_) => self.access().remove(&key),
        };
        Some(result)
    }

    fn access(&self) -> MutexGuard<'_, HashMap<(String, &'static str), Access>> {
        self.access.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
