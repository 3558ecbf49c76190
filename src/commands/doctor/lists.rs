//! Checks reading in bulk. It saves calls, and tagging works without it.

use pvc_tagger_core::model::{Kind, ResourceId};

use crate::cloud::{Driver, ErrorKind};
use crate::output::doctor::{Area, Check};

const READ_SINGLY: &str = "each is read with a call of its own, which is slow for thousands";

/// Tries the first page of the list that holds `sample`, if its kind is read in lists.
pub async fn check(driver: &dyn Driver, sample: &ResourceId) -> Option<Check> {
    let name = driver.list_of(sample)?;
    let check = Check::new(
        Area::Cloud,
        format!("list {}s in bulk", sample.kind().noun()),
    );
    Some(match driver.list(&name, None).await {
        // Azure answers with what the identity may read, and denies nothing.
        Ok(page) if page.next.is_none() && !page.found.contains_key(sample) => check
            .noting(format!(
                "the list leaves out {sample}; if it leaves out the others too, {READ_SINGLY}"
            ))
            .with_fix(fix_omission(sample.kind())),
        Ok(_) => check,
        Err(error) if error.kind == ErrorKind::Denied => check
            .noting(format!("it is denied on {name}, so {READ_SINGLY}"))
            .with_fix(super::fix_denial(&error)),
        Err(error) => check.unchecked(error),
    })
}

fn fix_omission(kind: Kind) -> &'static str {
    match kind {
        Kind::AzureDisk => "unless it is new, allow Microsoft.Compute/disks/read for this identity",
        Kind::AzureSnapshot => {
            "unless it is new, allow Microsoft.Compute/snapshots/read for this identity"
        }
        _ => "unless it is new, check that its volume handle is right",
    }
}
