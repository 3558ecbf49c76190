//! Reads a resource, singly or from its list, until the scratch tag is as it was written.

use std::time::Duration;

use pvc_tagger_core::model::{ResourceId, StringMap};
use tokio::time::{Instant, sleep, timeout};

use super::{KEY, is_passing};
use crate::cloud::{CloudError, Driver};

/// How long a write may take to show.
pub const LIMIT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum ReadMethod<'a> {
    Singly,
    InList(&'a str),
}

pub enum ReadResult {
    /// With all the tags that the resource had then.
    Shown(StringMap),
    /// The answers were still the old ones when time was up.
    Stale,
    /// The answer does not have the resource.
    Missing,
    Failed(CloudError),
}

/// Waits until the scratch tag has `value`, or is gone if that is `None`.
pub async fn await_value(
    driver: &dyn Driver,
    id: &ResourceId,
    method: ReadMethod<'_>,
    value: Option<&str>,
) -> ReadResult {
    let deadline = Instant::now() + LIMIT;
    loop {
        let look = match method {
            ReadMethod::Singly => read(driver, id).await,
            // Nothing else bounds the number of pages.
            ReadMethod::InList(name) => {
                match timeout(LIMIT, find_in_list(driver, id, name)).await {
                    Ok(look) => look,
                    Err(_) => return ReadResult::Missing,
                }
            }
        };
        let so_far = match look {
            Ok(Some(tags)) if tags.get(KEY) == value => return ReadResult::Shown(tags),
            Ok(Some(_)) => ReadResult::Stale,
            Ok(None) => return ReadResult::Missing,
            Err(error) if is_passing(&error) => ReadResult::Failed(error),
            Err(error) => return ReadResult::Failed(error),
        };
        if Instant::now() >= deadline {
            return so_far;
        }
        sleep(PAUSE).await;
    }
}

pub async fn read(driver: &dyn Driver, id: &ResourceId) -> Result<Option<StringMap>, CloudError> {
    Ok(driver
        .read(std::slice::from_ref(id))
        .await?
        .remove(id)
        .map(|found| found.tags))
}

async fn find_in_list(
    driver: &dyn Driver,
    id: &ResourceId,
    name: &str,
) -> Result<Option<StringMap>, CloudError> {
    let mut cursor = None;
    loop {
        let mut page = driver.list(name, cursor.as_deref()).await?;
        if let Some(found) = page.found.remove(id) {
            return Ok(Some(found.tags));
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(None);
        }
    }
}
