//! The difference between a resource's goal and what the cloud has.
//!
//! A plan is computed from present state alone, and is safe to compute again after any one step of it:
//! its records name every value that is about to be written, and every key that may still have to be undone.

mod change;
mod context;
mod history;
mod intent;
mod key;
mod key_planner;
mod loss;
mod problems;
mod retire;
mod room;
mod unrecorded;

use std::collections::BTreeSet;

pub(crate) use change::ChangeReason;
pub use change::{Change, ChangeKind, previous, to_remove, to_set};
pub use context::{Adoption, PlanContext, ReadLag};
use key::{Key, KeyAction};
use key_planner::KeyPlanner;
pub use loss::{Loss, LossKind};

use crate::model::{
    Observed, Policy, Presence, Problem, ResourceId, Service, Settings, StringMap, is_missing,
};
use crate::planner::{ClaimInput, Goal, PlanInput};
use crate::record::{Entry, Record};
use crate::renames::KeyRules;

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// The keys of those changes that must wait until they are recorded.
    pub unrecorded: BTreeSet<String>,
    /// Whether the additions need the room that the removals make.
    pub remove_first: bool,
    /// Whether a tag is refused or evicted for want of room.
    pub is_over_limit: bool,
    /// Whether a key waits for reads to catch up with our writes.
    pub awaits_read: bool,
    /// Owned and retired keys that would be removed if removal were on.
    pub leftover: Vec<String>,
    /// The tags on the resource that are taken for ours from now on.
    pub adopted: StringMap,
    /// For each member, what its record should say now; `None` if it must be left as it is.
    pub records: Vec<Option<Record>>,
    /// For each member, its problems.
    pub problems: Vec<Vec<Problem>>,
    /// The wanted tags that are on the resource already.
    pub unchanged: StringMap,
    /// Whether a tag is left out because neither a higher source nor the resource's tags can be read.
    pub withholds_tags: bool,
}

pub fn plan(
    resource: &ResourceId,
    plan_input: &PlanInput,
    observed: &Observed,
    settings: &Settings,
    context: &PlanContext,
) -> Plan {
    let service = resource.service();
    let key_planner = KeyPlanner {
        service,
        plan_input,
        observed,
        settings,
        context,
    };
    let policies = retire::policies(&key_planner);
    let key_rules = KeyRules::of(&policies, service);

    let mut keys = key_planner.keys();
    let mut obstacles = retire::apply(&mut keys, &key_rules, &key_planner);
    let mut others = unrecorded::changes(&key_planner);
    let remove_first = room::fit(&mut keys, &mut others, observed, service);
    obstacles.extend(retire::keep_where_full(&mut keys));
    retire::move_values(&mut keys, &key_planner);
    for key in &mut keys {
        key.finish(|want| intent::renamed_from(want.tag, service), context);
    }

    let mut plan = Plan::of(&keys, &key_planner, remove_first);
    plan.changes.extend(others);
    let members = key_planner.members();
    // Without a claim, there is nobody to tell of problems.
    if plan_input.goal != Goal::Claims {
        plan.problems = vec![Vec::new(); members.len()];
        return plan;
    }
    let mut problems = problems::of(resource, members, &keys, settings);
    for (member, withheld) in problems::withheld(&key_planner, &keys) {
        problems::tell_withheld(&mut problems[member], &members[member], resource, &withheld);
        plan.withholds_tags = true;
    }
    for (member, problems) in members.iter().zip(&mut problems) {
        for policy in &member.desired.policies {
            for key in plan.missing(policy, observed, service) {
                problems.push(problems::required_missing(
                    member,
                    policy,
                    key,
                    key_rules.get(service, key),
                ));
            }
        }
    }
    if policies.iter().any(|policy| policy.concerns_foreign_tags()) {
        let afterwards = plan.applied_to(observed.tags(), service);
        for (member, problems) in members.iter().zip(&mut problems) {
            problems.extend(problems::bad_values(member, &afterwards, service));
            problems.extend(
                obstacles
                    .iter()
                    .map(|obstacle| problems::not_renamed(member, obstacle)),
            );
        }
    }
    plan.problems = problems;
    plan
}

impl Plan {
    fn of<'a>(keys: &[Key<'a>], key_planner: &KeyPlanner, remove_first: bool) -> Self {
        let unchanged = |key: &Key<'a>| match key.action {
            KeyAction::Write(_, want) if key.has(want.value) => Some((&want.tag.key, want.value)),
            _ => None,
        };
        let adopted = |key: &Key<'a>| match key.presence {
            Presence::Present { key: name, value } if key.is_adopted => Some((name, value)),
            _ => None,
        };
        let leftover = keys
            .iter()
            .filter(|key| matches!(key.action, KeyAction::Leftover));
        let mut plan = Self {
            remove_first,
            is_over_limit: keys
                .iter()
                .any(|key| matches!(key.action, KeyAction::NoRoom | KeyAction::Evict(_))),
            awaits_read: keys
                .iter()
                .any(|key| matches!(key.action, KeyAction::AwaitRead)),
            leftover: leftover.map(|key| key.identity.to_owned()).collect(),
            adopted: keys.iter().filter_map(adopted).collect(),
            records: records(keys, key_planner),
            unchanged: keys.iter().filter_map(unchanged).collect(),
            ..Self::default()
        };
        let can_record = key_planner.plan_input.goal != Goal::Untag
            && !key_planner
                .members()
                .iter()
                .any(ClaimInput::has_newer_record);
        for key in keys {
            let Some(change) = Change::of(key, key_planner) else {
                continue;
            };
            // A value that is renamed away must be on the new key's entry first.
            let mut needed = retire::successor(keys, key).into_iter().chain([key]);
            if can_record && !needed.all(|key| key.is_recorded(key_planner.context)) {
                plan.unrecorded.insert(change.key.clone());
            }
            plan.changes.push(change);
        }
        plan
    }

    /// The `tags` as they are once this plan is carried out.
    pub fn applied_to(&self, tags: &StringMap, service: Service) -> StringMap {
        tags.filter(|key, _| self.change_of(service, &service.identity(key)).is_none())
            .with(&to_set(&self.changes))
    }

    pub fn change_of(&self, service: Service, identity: &str) -> Option<&Change> {
        self.changes
            .iter()
            .find(|change| service.identity(&change.key) == identity)
    }

    /// What the records should say of a key.
    pub fn entry(&self, identity: &str) -> Option<&Entry> {
        self.records
            .iter()
            .flatten()
            .find_map(|record| record.keys.get(identity))
    }

    /// The keys that `policy` requires and that are known to be absent or empty once this plan is carried out.
    pub fn missing<'a>(
        &'a self,
        policy: &'a Policy,
        observed: &'a Observed,
        service: Service,
    ) -> impl Iterator<Item = &'a String> {
        policy.required.iter().filter(move |key| {
            let identity = service.key_id(key);
            let afterwards = match (
                self.change_of(service, &identity),
                observed.presence(service, &identity),
            ) {
                (Some(change), _) => change.to.as_deref(),
                (None, Presence::Unknown) => return false,
                (None, presence) => presence.value(),
            };
            is_missing(afterwards)
        })
    }
}

fn records(keys: &[Key], key_planner: &KeyPlanner) -> Vec<Option<Record>> {
    let idle = key_planner
        .plan_input
        .idle
        .map(|idle| idle.notes)
        .unwrap_or_default();
    let empty = |member: &ClaimInput| Record {
        claim: Some((*member.desired.claim.id.uid).into()),
        idle,
        ..Record::default()
    };
    let mut records: Vec<_> = key_planner
        .members()
        .iter()
        .map(|each| (!each.has_newer_record()).then(|| empty(each)))
        .collect();
    for key in keys {
        for (member, entry) in key.entries(key_planner.context) {
            if let Some(Some(record)) = records.get_mut(member) {
                record.keys.insert(key.identity.to_owned(), entry);
            }
        }
    }
    for record in records.iter_mut().flatten() {
        keep_latest_undone(record, key_planner.service.max_tags());
    }
    records
}

/// A claim may name other keys with every edit, and its record must stay small.
fn keep_latest_undone(record: &mut Record, most: usize) {
    let undone = record
        .keys
        .iter()
        .filter_map(|(key, entry)| Some((entry.undone_at?, key.clone())));
    let mut undone: Vec<_> = undone.collect();
    undone.sort_unstable();
    for (_, key) in &undone[..undone.len().saturating_sub(most)] {
        record.keys.remove(key);
    }
}
