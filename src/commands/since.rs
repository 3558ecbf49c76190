//! The day, in UTC, since which nobody has had a volume. Someone may delete it on that word, so a day is never guessed.

use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::Date;
use k8s_openapi::jiff::tz::Offset;
use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{Holder, RELEASED_SINCE, ResourceId, UNUSED_SINCE, Usage};

use crate::cloud::Found;

pub fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

/// `told` is what the claims or the cloud say, in seconds since the epoch.
pub fn unused(index: &Index, id: &ResourceId, told: Option<i64>, found: &Found) -> Option<Date> {
    let claimed = index.bindings(id).iter().map(|binding| binding.claim.created).min().and_then(day);
    let marked = mark(found, UNUSED_SINCE).filter(|marked| Some(*marked) >= claimed);
    // The controller may have seen a use that the cluster no longer shows.
    let since = told.and_then(day).max(marked)?;
    // A claim that has left may have used the volume until it did.
    Some(since).max(index.last_release(id).and_then(day))
}

/// For a volume whose PersistentVolumes have no claim. It may have been used elsewhere after their release.
pub fn left_behind(index: &Index, id: &ResourceId, found: &Found) -> Option<Date> {
    if found.attachment == Usage::InUse {
        return None;
    }
    index.last_release(id).and_then(day).max(abandoned(found))
}

/// As far as Kubernetes records it.
pub fn released(volume: &Holder) -> Option<Date> {
    day(volume.released.as_ref()?.since?)
}

/// For a volume without a claim of which Kubernetes says nothing.
pub fn abandoned(found: &Found) -> Option<Date> {
    match found.attachment {
        Usage::InUse => None,
        Usage::Unused { since: Some(detached) } => day(detached),
        _ => mark(found, RELEASED_SINCE).max(mark(found, UNUSED_SINCE)),
    }
}

/// A restored volume is born with the marks of another, which are older than itself.
fn mark(found: &Found, key: &str) -> Option<Date> {
    let marked: Date = found.tags.get(key)?.parse().ok()?;
    let is_own = found.disk.created.and_then(day).is_none_or(|created| created <= marked);
    (is_own && marked <= today()).then_some(marked)
}

fn day(seconds: i64) -> Option<Date> {
    Some(Offset::UTC.to_datetime(Timestamp::from_second(seconds).ok()?).date())
}
