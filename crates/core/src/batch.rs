//! Groups the changes of many resources into few calls, where a call gives the same tags to all its resources.

use std::collections::BTreeMap;

use crate::model::StringMap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// Positions in the list of changes.
    pub members: Vec<usize>,
    pub tags: StringMap,
}

/// Covers `changes` exactly, with at most `max_members` resources in a batch, in order of first member.
///
/// Either each resource gets its whole change in one call, or each tag goes to all who need it: 10 teams
/// by 10 environments take 100 calls the first way and 20 the second. The cheaper of the two is chosen.
pub fn group(changes: &[&StringMap], max_members: usize) -> Vec<Batch> {
    group_as(changes, max_members, true)
}

/// Like [`group`], where no resource's change may be spread over several calls.
pub fn group_whole(changes: &[&StringMap], max_members: usize) -> Vec<Batch> {
    group_as(changes, max_members, false)
}

fn group_as(changes: &[&StringMap], max_members: usize, may_spread: bool) -> Vec<Batch> {
    let max_members = max_members.max(1);
    let mut by_change: BTreeMap<&StringMap, Vec<usize>> = BTreeMap::new();
    let mut by_tag: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
    for (member, change) in changes.iter().enumerate() {
        by_change.entry(change).or_default().push(member);
        for tag in change.iter() {
            by_tag.entry(tag).or_default().push(member);
        }
    }
    let mut by_members: BTreeMap<Vec<usize>, Vec<(&str, &str)>> = BTreeMap::new();
    for (tag, members) in by_tag {
        by_members.entry(members).or_default().push(tag);
    }

    let calls = |members: &Vec<usize>| members.len().div_ceil(max_members);
    let tag_by_tag = may_spread
        && changes.iter().all(|change| !change.is_empty())
        && by_members.keys().map(calls).sum::<usize>() < by_change.values().map(calls).sum();
    let groups: Vec<(Vec<usize>, StringMap)> = if tag_by_tag {
        by_members
            .into_iter()
            .map(|(members, tags)| (members, tags.into_iter().collect()))
            .collect()
    } else {
        by_change
            .into_iter()
            .map(|(change, members)| (members, change.clone()))
            .collect()
    };
    let mut batches: Vec<Batch> = (groups.iter())
        .flat_map(|(members, tags)| {
            members.chunks(max_members).map(|chunk| Batch {
                members: chunk.to_vec(),
                tags: tags.clone(),
            })
        })
        .collect();
    batches.sort_by_key(|batch| batch.members.first().copied());
    batches
}
