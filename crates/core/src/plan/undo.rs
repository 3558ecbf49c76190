//! Takes back everything that a resource's records name, whatever its sources say.

use std::collections::{BTreeMap, BTreeSet};

use super::judge::Judge;
use super::key::Voice;
use super::stance::Stance;
use super::{Change, Context, ReadLag};
use crate::model::{Observed, Service, Settings};
use crate::planner::Stakes;
use crate::record::Record;

/// The removals and restorations that leave the resource as it would have been. `records` are those to be deleted,
/// oldest claim first, and `kept` has the keys of any other record of the resource, which stay.
pub fn undo(
    records: &[Record],
    kept: &BTreeSet<String>,
    observed: &Observed,
    service: Service,
    settings: &Settings,
    now: i64,
) -> Vec<Change> {
    // The controller may have written a moment ago, and without its record nothing would make up for a lagging read.
    let context = Context { now, lag: ReadLag::Possible, ..Context::default() };
    let judge = Judge { service, stakes: &Stakes::default(), observed, settings, context: &context };
    let mut voices: BTreeMap<&str, Vec<Voice>> = BTreeMap::new();
    for (identity, entry) in records.iter().flat_map(|record| &record.keys) {
        if !kept.contains(identity) && !entry.is_expired(now) {
            voices.entry(identity).or_default().push(Voice { member: 0, stance: Stance::Releases, entry: Some(entry) });
        }
    }
    let change = |(identity, voices)| {
        let mut key = judge.key(identity, voices);
        key.fate = judge.release(&key, true);
        Change::of(&key, &judge)
    };
    voices.into_iter().filter_map(change).collect()
}
