//! The changes that no record covers: to the idle tags, and to another tool's snapshot.

use super::Change;
use super::key_planner::KeyPlanner;
use crate::model::Presence;
use crate::planner::Goal;

pub(super) fn changes(key_planner: &KeyPlanner) -> Vec<Change> {
    let KeyPlanner {
        service,
        observed,
        context,
        plan_input,
        ..
    } = *key_planner;
    let mut changes = Vec::new();
    if let Goal::OtherSnapshot(snapshot) = plan_input.goal {
        let source = format!("the tags of {} (--tag-other-snapshots)", snapshot.volume);
        let missing = snapshot
            .tags
            .iter()
            .filter(|(key, _)| observed.presence(service, key) == Presence::Absent);
        changes.extend(
            missing.map(|(key, value)| Change::new(key, None, Some(value), source.clone())),
        );
    }
    if let Some(idle) = plan_input.idle {
        let idle = if context.has_set_failed {
            idle.without_writing()
        } else {
            idle
        };
        for tag in idle.corrections(observed, service, context.now) {
            changes.push(Change::new(
                tag.key,
                tag.from,
                tag.to.as_deref(),
                "--lifecycle-tags".to_owned(),
            ));
        }
    }
    changes.retain(|change| !context.held.contains(&change.hold_key(service)));
    changes
}
