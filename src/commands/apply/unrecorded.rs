//! Writes the marks, and what released volumes and other tools' snapshots gain.
//!
//! A volume may have come into use, or a key been added, since the plan was shown. So each part is surveyed again just
//! before it is written, and only what both surveys ask for is done.

use std::collections::BTreeSet;

use pvc_tagger_core::model::{Pairs, ResourceId};
use pvc_tagger_core::plan::{Change, to_remove, to_set};

use crate::cloud::{Connection, Dispatcher, Operation};
use crate::commands::fleet::Fleet;
use crate::commands::lifecycle::Survey;
use crate::commands::{readings, writes};
use crate::output::apply::Applied;
use crate::output::plan::ClaimProblem;
use crate::output::{ReportedProblem, plan};

/// `fleet` must have been listed anew. `result` is that of the `planned` changes, and comes to cover those of `shown` too.
pub async fn carry_out(
    shown: &Survey,
    connection: &Connection,
    fleet: &Fleet,
    planned: &[plan::Change],
    result: &mut Applied,
) {
    let unfinished = result.failures.iter().map(|each| &each.subject).chain(&result.unconfirmed);
    let failed: BTreeSet<_> = unfinished.filter_map(|subject| subject.resource.clone()).collect();
    let mut dispatcher = Dispatcher::for_command(connection.drivers.clone(), connection.budgets.clone());
    let mut fresh = Survey::default();
    if shown.changes.keys().any(|id| !id.kind().is_snapshot()) {
        fresh.add_volumes(connection, fleet).await;
        fresh.narrow_to(shown);
        let subjects: BTreeSet<_> = shown.changes.values().map(|(subject, _)| subject).collect();
        fresh.problems.retain(|unread| subjects.contains(&unread.subject));
    }
    let mut failures = write(&mut dispatcher, &fresh, |id| !id.kind().is_snapshot()).await;

    // A snapshot keeps what it gets, so it gets nothing that its volume was refused.
    fresh.changes.retain(|id, _| !failures.contains_key(id));
    if shown.changes.keys().any(|id| id.kind().is_snapshot()) {
        let made = planned.iter().filter(|change| !failed.contains(change.id.as_str()));
        fresh.add_snapshots(connection, fleet, made).await;
        fresh.narrow_to(shown);
    }
    failures.extend(write(&mut dispatcher, &fresh, |id| id.kind().is_snapshot()).await);

    let planned: BTreeSet<_> = planned.iter().map(|change| &change.id).collect();
    for (id, (subject, changes)) in &shown.changes {
        let has_failed_before = failed.contains(id.as_str());
        let was_counted = planned.contains(id) && !has_failed_before;
        let is_made_in_full = fresh.changes.get(id).is_some_and(|(_, made)| made.len() == changes.len());
        if is_made_in_full && !failures.contains_key(id) {
            result.applied += usize::from(!planned.contains(id));
            continue;
        }
        result.applied = result.applied.saturating_sub(usize::from(was_counted));
        if let Some(failure) = failures.get(id) {
            let message = format!("Cannot update the tags of {id}: {}.", failure.error);
            let problem = ReportedProblem::new(readings::reason(failure.error.fault), message);
            result.failures.push(ClaimProblem { subject: subject.clone(), problem });
        } else if !has_failed_before {
            result.unconfirmed.push(subject.clone());
        }
    }
    result.failures.append(&mut fresh.problems);
}

async fn write(dispatcher: &mut Dispatcher, survey: &Survey, is_included: fn(&ResourceId) -> bool) -> writes::Failures {
    let all = |part: fn(&[Change]) -> Pairs| {
        let included = survey.changes.iter().filter(|(id, _)| is_included(id));
        included.map(|(id, (_, changes))| (id, part(changes))).collect()
    };
    let mut failures = writes::write(dispatcher, "Clearing marks", Operation::Remove, all(to_remove)).await;
    failures.extend(writes::write(dispatcher, "Adding", Operation::Set, all(to_set)).await);
    failures
}
