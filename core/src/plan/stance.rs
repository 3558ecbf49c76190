//! What one member says about each key it names or owns. This is where unknown is kept apart from empty.

use std::collections::BTreeMap;

use crate::desired::{Gap, Level, Tag};
use crate::planner::Member;
use crate::record::Source;

#[derive(Clone, Copy, Debug)]
pub(super) enum Stance<'a> {
    Wants(Want<'a>),
    /// The key stays as it is.
    Holds,
    /// The key is owned and no longer named.
    Releases(Source),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Want<'a> {
    pub tag: &'a Tag<'a>,
    pub value: &'a str,
    /// A higher source is unreadable, so a value that is already on the resource may be that source's.
    pub only_if_absent: bool,
}

impl Want<'_> {
    pub fn level(&self) -> Level {
        self.tag.written.origin.level
    }

    pub fn is_enforced(&self) -> bool {
        self.level() == Level::Enforced
    }
}

/// Whether a key recorded from `source` may be one of `gap`'s: it came from there, or it overrode an annotation that
/// cannot be read now. A tenant's typo must not keep a policy's key, nor a flag that is tolerated for good every key.
fn may_name(gap: &Gap, source: Source) -> bool {
    let lies_beneath = gap.level != Level::Flag && gap.level.source() < source && source != Source::Enforced;
    gap.level.source() == source || (gap.unreadable && lies_beneath)
}

pub(super) fn stances<'a>(member: &'a Member<'a>) -> BTreeMap<&'a str, Stance<'a>> {
    let Member { desired, owned, .. } = member;
    let mut stances = BTreeMap::new();
    for (key, &source) in owned {
        let unknown = desired.gaps.iter().any(|gap| may_name(gap, source));
        let untouchable = desired.hands_off.is_some() && source != Source::Enforced;
        stances.insert(key.as_str(), if unknown || untouchable { Stance::Holds } else { Stance::Releases(source) });
    }
    for (key, tag) in &desired.tags {
        let (recorded, is_enforced) = (owned.get(key).copied(), tag.written.origin.level == Level::Enforced);
        let higher_gaps = || desired.gaps.iter().filter(|gap| gap.level > tag.written.origin.level);
        let stance = match &tag.value {
            None if desired.hands_off.is_some() && (recorded.is_none() || !is_enforced) => continue,
            Some(value) if !higher_gaps().any(|gap| recorded.is_some_and(|source| may_name(gap, source))) => {
                Stance::Wants(Want {
                    tag,
                    value,
                    only_if_absent: recorded.is_none() && higher_gaps().any(|gap| gap.unreadable),
                })
            }
            _ => Stance::Holds,
        };
        stances.insert(key.as_str(), stance);
    }
    stances
}
