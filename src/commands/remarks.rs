//! What `plan` and `explain` say about a key besides its value: whose value it displaces, and whether it is held.

use pvc_tagger_core::model::{Service, StringMap};
use pvc_tagger_core::plan::{ChangeKind, Plan};

use super::holds::HoldForecast;
use crate::output::remarks::Remarks;

/// `present` are the tags that `plan` was made from.
pub fn of(
    key: &str,
    service: Service,
    plan: &Plan,
    present: &StringMap,
    holds: &HoldForecast,
) -> Remarks {
    let identity = service.identity(key);
    let change = plan.change_of(service, &identity);
    let value_afterwards = match change {
        Some(change) => change.to.as_deref(),
        None => service.lookup(present, key),
    };
    let found = plan
        .entry(&identity)
        .filter(|entry| entry.undone_at.is_none())
        .and_then(|entry| entry.theirs.as_deref());
    // A held rename does not add its new key either.
    let old_key = plan.changes.iter().find(|old| {
        change.is_some()
            && old
                .renamed_to()
                .is_some_and(|new| service.key_id(new) == identity)
    });
    Remarks {
        overwritten: found
            .filter(|found| Some(*found) != value_afterwards)
            .map(str::to_owned),
        restored: change
            .filter(|change| change.kind == ChangeKind::Restored)
            .and_then(|change| change.to.clone()),
        adopted: service.lookup(&plan.adopted, key).is_some(),
        retired_by: change
            .filter(|change| change.is_key_rule())
            .map(|change| change.source.clone()),
        hold: change
            .into_iter()
            .chain(old_key)
            .find_map(|change| holds.of(service, change)),
    }
}
