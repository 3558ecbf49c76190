//! What one member says about each key it names or owns. This is where unknown is kept apart from empty.
//!
//! A claim in a Namespace that says `team=unit`, with `--default-tags=team=flag`:
//!
//! | The claim's annotation | Record says | The volume has | `team` is                                        |
//! |------------------------|-------------|----------------|--------------------------------------------------|
//! | `team=db`              | anything    | anything       | wanted as `db`                                   |
//! | `team={{ .Nope }}`     | anything    | anything       | frozen: no value                                 |
//! | unreadable             | `claim`     | `db`           | frozen: the unreadable text may still say `db`   |
//! | unreadable             | `namespace` | anything       | wanted as `unit`: the annotation did not name it |
//! | unreadable             | nothing     | `db`           | left alone: the annotation may have set it       |
//! | unreadable             | nothing     | no such key    | wanted as `unit`                                 |
//! | unreadable             | nothing     | unknown        | withheld, unless the volume was seen being bound |
//! | a value outside a rule | anything    | anything       | frozen: the present value stays                  |
//! | any, with `ignore`     | `claim`     | anything       | frozen                                           |

use std::collections::BTreeSet;

use crate::desired::{Desired, Level, Tag, Unknown, UnknownSource, rejections};
use crate::model::{ClaimState, Service};
use crate::planner::ClaimInput;
use crate::record::{Entry, Source};

#[derive(Clone, Copy, Debug)]
pub(super) enum Intent<'a> {
    Wants(WantedTag<'a>),
    /// The key is neither written nor removed.
    Frozen,
    /// The key is on record and no longer named.
    Releases,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WantedTag<'a> {
    pub tag: &'a Tag<'a>,
    pub value: &'a str,
    /// A higher source is unreadable, so a value that is already on the resource may be that source's.
    pub only_if_absent: bool,
}

impl WantedTag<'_> {
    pub fn level(&self) -> Level {
        self.tag.written.origin.level
    }

    /// A template that came out empty says "I have no value", which an empty value that is written out does not.
    pub fn is_blank(&self) -> bool {
        self.value.is_empty() && self.tag.written.template.contains("{{")
    }

    pub fn is_fallback(&self) -> bool {
        self.level() == Level::Fallback
    }

    /// Whether it gives way to a value that someone else has put on the resource.
    pub fn yields(&self) -> bool {
        self.is_blank() || self.is_fallback()
    }

    pub fn is_enforced(&self) -> bool {
        self.level() == Level::Enforced
    }
}

/// The identity of the key that the tag's source names, if a policy has renamed it.
pub(super) fn renamed_from(tag: &Tag, service: Service) -> Option<String> {
    if tag.written.key == tag.key {
        return None;
    }
    Some(service.key_id(&tag.written.key)).filter(|old| *old != service.identity(&tag.key))
}

/// Whether a key is frozen. `tag` is what the readable sources say of it, and `entry` where it came from.
fn is_frozen(desired: &Desired, tag: Option<&Tag>, entry: Option<&Entry>, is_absent: bool) -> bool {
    // Its template failed, or the cloud would refuse its value.
    if tag.is_some_and(|tag| tag.value.is_none()) {
        return true;
    }
    let Some(entry) = entry else { return false };
    // That this claim lacks a StatefulSet, say, is no reason to keep the tags of an earlier claim's.
    let may_be_its = |unknown: &UnknownSource| {
        may_name(unknown, entry.source) && !(entry.is_inherited && unknown.why == Unknown::Absent)
    };
    let Some(level) = tag.map(|tag| tag.written.origin.level) else {
        let is_left_alone = desired.ignored.is_some() && entry.source != Source::Enforced;
        return is_left_alone || desired.unknown_sources.iter().any(may_be_its);
    };
    // The record does not tell a copied label from the annotation beside it. There is no value to protect here,
    // and the key may have been recorded a moment ago for this very tag.
    let is_same_source = is_absent && level.source() == entry.source;
    !is_same_source && higher_unknown_sources(desired, level).any(may_be_its)
}

/// The old and new keys of each rename on record that a policy which is broken or cannot be watched may still ask for.
/// Taking the rename back would remove the new key.
fn renames_in_doubt<'a>(member: &'a ClaimInput, service: Service) -> BTreeSet<&'a str> {
    let mut keys = BTreeSet::new();
    if member
        .desired
        .unknown_sources
        .iter()
        .any(|unknown| unknown.level == Level::PolicyDefault)
    {
        for (new, entry) in member
            .record
            .keys
            .iter()
            .filter(|(_, entry)| entry.undone_at.is_none())
        {
            let is_still_renamed = member
                .desired
                .tags
                .get(new)
                .is_some_and(|tag| renamed_from(tag, service).is_some());
            if let Some(old) = entry.renamed_from.as_ref().filter(|_| !is_still_renamed) {
                keys.extend([old.as_str(), new.as_str()]);
            }
        }
    }
    keys
}

/// Whether a key recorded from `source` may be one of `unknown`'s: it came from there, or it overrode an annotation that
/// cannot be read now. A tenant's typo must not keep a policy's key, nor a flag that is tolerated for good every key.
fn may_name(unknown: &UnknownSource, source: Source) -> bool {
    let lies_beneath = unknown.level != Level::Flag
        && unknown.level.source() < source
        && source != Source::Enforced;
    unknown.level.source() == source || (unknown.why == Unknown::Unreadable && lies_beneath)
}

fn higher_unknown_sources<'a>(
    desired: &'a Desired,
    level: Level,
) -> impl Iterator<Item = &'a UnknownSource> {
    desired
        .unknown_sources
        .iter()
        .filter(move |unknown| unknown.level > level)
}

/// Each key that the member names or has on record, with its entry. `is_vacant` tells whether a key has no value to
/// protect.
pub(super) fn intents<'a>(
    member: &'a ClaimInput<'a>,
    service: Service,
    now: i64,
    is_vacant: impl Fn(&str) -> bool,
) -> Vec<(&'a str, Intent<'a>, Option<&'a Entry>)> {
    let ClaimInput {
        desired, record, ..
    } = member;
    let (rejections, in_doubt) = (
        rejections(desired, service),
        renames_in_doubt(member, service),
    );
    let intent = |identity: &str, entry: Option<&Entry>| {
        let live = entry.filter(|entry| entry.undone_at.is_none());
        let tag = desired
            .tags
            .get(identity)
            .filter(|tag| is_heeded(desired, tag, live.is_some()));
        // A released volume gains only what it lacks under the old name and the new, and keeps all else.
        let is_released = desired.claim.state == ClaimState::Deleted;
        let is_lacking = |tag: &&Tag| {
            let was_renamed = |entry: &Entry| {
                entry.undone_at.is_none() && entry.renamed_from.as_deref() == Some(identity)
            };
            is_vacant(identity)
                && renamed_from(tag, service).is_none_or(|old| is_vacant(&old))
                && !record.keys.values().any(was_renamed)
        };
        let tag = tag.filter(|tag| !is_released || is_lacking(tag));
        if is_released && tag.is_none() && live.is_some() {
            return Some(Intent::Frozen);
        }
        let is_absent = !desired.unknown_sources.is_empty() && is_vacant(identity);
        let is_rejected = rejections
            .iter()
            .any(|rejection| rejection.identity == identity);
        let is_enforced = tag.is_some_and(|tag| tag.written.origin.level == Level::Enforced);
        let is_in_doubt =
            in_doubt.contains(identity) && !is_enforced && (tag.is_some() || live.is_some());
        if is_rejected || is_in_doubt || is_frozen(desired, tag, live, is_absent) {
            return Some(Intent::Frozen);
        }
        let Some(tag) = tag else {
            return entry.map(|_| Intent::Releases);
        };
        let is_shadowed = higher_unknown_sources(desired, tag.written.origin.level)
            .any(|unknown| unknown.why == Unknown::Unreadable);
        Some(Intent::Wants(WantedTag {
            tag,
            value: tag.value.as_deref()?,
            only_if_absent: live.is_none() && is_shadowed,
        }))
    };
    let identities: BTreeSet<&str> = record
        .keys
        .keys()
        .chain(desired.tags.keys())
        .map(String::as_str)
        .collect();
    let with_entry = |identity| {
        let entry = record
            .keys
            .get(identity)
            .filter(|entry| !entry.is_expired(now));
        Some((identity, intent(identity, entry)?, entry))
    };
    identities.into_iter().filter_map(with_entry).collect()
}

/// A claim that is left alone asks only for what a policy enforces.
fn is_heeded(desired: &Desired, tag: &Tag, is_recorded: bool) -> bool {
    let is_enforced = tag.written.origin.level == Level::Enforced;
    desired.ignored.is_none() || (is_enforced && (tag.value.is_some() || is_recorded))
}
