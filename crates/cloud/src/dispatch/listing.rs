//! Reading many resources by paging through a list that has them all. Each page is a call like any other.

use std::collections::BTreeMap;

use pvc_tagger_core::model::{Kind, StringMap};

use super::call::{Background, Call, CallLane, CallMember, CallOrigin};
use crate::{Driver, ErrorKind, Operation};

/// Fewer resources than this are read singly.
const WORTH_LISTING: usize = 8;
/// How often a throttled page is asked for again. That outlasts a quota which refills only on the minute.
const MAX_THROTTLED: usize = 100;
/// And one that got no answer. More would hold up single reads that may well work.
const MAX_UNANSWERED: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub name: String,
    pub cursor: Option<String>,
    /// A list may be mostly of other clusters' resources. It never takes more calls than single reads would have.
    pages_left: usize,
}

/// The first page of each list that is worth reading, and the members that are in none of those.
pub fn first_pages(
    kind: Kind,
    members: &[CallMember],
    driver: &dyn Driver,
) -> (Vec<Call>, Vec<CallMember>) {
    let mut by_list: BTreeMap<Option<String>, Vec<CallMember>> = BTreeMap::new();
    for member in members {
        by_list
            .entry(driver.list_of(&member.id))
            .or_default()
            .push(member.clone());
    }
    let (mut calls, mut unlisted) = (Vec::new(), Vec::new());
    for (name, members) in by_list {
        match name.filter(|_| members.len() >= WORTH_LISTING) {
            Some(name) => {
                let origin = CallOrigin::Listing(Listing {
                    name,
                    cursor: None,
                    pages_left: members.len(),
                });
                let lane = CallLane::Background(Background::Fresh);
                calls.push(Call {
                    origin,
                    ..Call::new(kind, Operation::Read, members, StringMap::default(), lane)
                });
            }
            None => unlisted.extend(members),
        }
    }
    (calls, unlisted)
}

/// Whether a page that failed is asked for again, since giving up costs a call for each of its members.
pub fn is_worth_repeating(page: &Call, kind: ErrorKind) -> bool {
    let allowed = match kind {
        ErrorKind::Throttled => MAX_THROTTLED.min(page.members.len()),
        ErrorKind::Unavailable | ErrorKind::Busy => MAX_UNANSWERED,
        ErrorKind::Denied
        | ErrorKind::NotFound
        | ErrorKind::Invalid
        | ErrorKind::Full
        | ErrorKind::Credentials => 0,
    };
    usize::from(page.repeats) < allowed
}

impl Listing {
    /// The page at `cursor`, if that is worth reading for the sake of `missing` resources.
    pub fn next(&self, cursor: Option<String>, missing: usize) -> Option<Self> {
        let is_worth_it = cursor.is_some() && missing >= WORTH_LISTING && self.pages_left > 1;
        is_worth_it.then(|| Self {
            name: self.name.clone(),
            cursor,
            pages_left: self.pages_left - 1,
        })
    }
}
