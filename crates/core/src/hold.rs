//! `--hold-changes`: no key loses its value on more than a limit of resources in an hour without approval.
//!
//! A change that would lose a value first waits until everything that its cause may reach has been planned. Then all
//! that wait for its key are judged together: within the limit they go, and beyond it none does. They go only once the
//! [`HoldStatus`] that counts them is saved, so that no crash can hand out the same hourly count twice.
//!
//! A claim's own removal is made at once while the hourly count lasts, since no edit tells how many will follow it.
//! The operator and the tenants each have an hourly count for a key, and a removal of a protected key has none.
//!
//! Times are durations since 1970.

mod hold_status;
mod hourly_count;
mod key;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use hold_status::{HeldChange, HoldStatus, Sample};
use hourly_count::HourlyCount;
use key::{ChangeStatus, Hold, KeyChanges, SETTLE, WaitingChange};

use crate::model::{Cause, EditScope, ObjectRef, ResourceId, digest};
use crate::plan::{Change, LossKind};

/// So that the hold status fits on the Lease. Further holds are kept, and listed as these go.
const MAX_LISTED: usize = 40;
const MAX_LISTED_BYTES: usize = 100_000;
/// A Lease's annotations are limited to 256 KiB, and each spent resource takes up to 40 bytes of them.
const MAX_HANDED_ON: usize = 3000;
/// So that one command can approve all that are listed, and see that it has.
const MAX_RELEASED: usize = 2 * MAX_LISTED;

/// Everything that changed, or came up for resync, before these times has been planned.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub changes: Duration,
    pub resyncs: Duration,
}

/// Why a resource is being planned.
pub struct Edit<'a> {
    /// The widest of the edits that it has yet to catch up with.
    pub edit_scope: EditScope,
    /// The latest of them.
    pub cause: &'a Arc<Cause>,
    /// The resource's oldest claim.
    pub claim: &'a ObjectRef,
}

enum Decision {
    /// It cannot be held.
    Free,
    /// It counts, and is made at once.
    Spend,
    /// It has an entry already.
    Known(ChangeStatus),
    Wait(Box<WaitingChange>),
}

/// A resource whose change may now be made.
#[derive(Debug)]
pub struct Release {
    pub resource: ResourceId,
    pub cause: Arc<Cause>,
}

/// What people are told, and on which object.
#[derive(Debug)]
pub enum HoldEvent {
    Held(HeldChange, ObjectRef),
    Approved(HeldChange, ObjectRef),
    /// Its source was put right.
    Ended(HeldChange, ObjectRef),
}

pub struct Holds {
    limit: usize,
    /// By identity.
    keys: BTreeMap<String, KeyChanges>,
    /// The identities for which each resource has an entry.
    keys_of: HashMap<ResourceId, Vec<String>>,
    /// The keys with something to judge, or whose holds have lost an entry.
    unsettled: BTreeSet<String>,
    operator: HourlyCount,
    tenants: HourlyCount,
    released: Vec<String>,
    started: Duration,
    serial: u64,
    version: u64,
}

impl Holds {
    /// Goes on from an earlier leader's `hold_status`.
    pub fn new(limit: usize, hold_status: HoldStatus, now: Duration) -> Self {
        let mut holds = Self {
            limit,
            keys: BTreeMap::new(),
            keys_of: HashMap::new(),
            unsettled: BTreeSet::new(),
            operator: HourlyCount(hold_status.spent),
            tenants: HourlyCount(hold_status.spent_by_tenants),
            released: hold_status.released,
            started: now,
            serial: 0,
            version: 0,
        };
        for summary in hold_status.held {
            holds.serial += 1;
            holds.unsettled.insert(summary.key.clone());
            let key = holds.keys.entry(summary.key.clone()).or_default();
            let summary = HeldChange {
                earlier_ids: Vec::new(),
                ..summary
            };
            key.holds.insert(
                holds.serial,
                Hold {
                    summary,
                    ids: Vec::new(),
                },
            );
        }
        holds
    }

    pub fn admits(&self, resource: &ResourceId, change: &Change, edit: &Edit) -> bool {
        let decision = self.decide(resource, change, edit, Duration::ZERO);
        matches!(
            decision,
            Decision::Free | Decision::Spend | Decision::Known(ChangeStatus::Admitted)
        )
    }

    fn decide(
        &self,
        resource: &ResourceId,
        change: &Change,
        edit: &Edit,
        now: Duration,
    ) -> Decision {
        let Some(loss) = change.loss else {
            return Decision::Free;
        };
        let identity = change.hold_key(resource.service());
        let key = self.keys.get(&identity);
        let earlier = key.and_then(|key| key.entries.get(resource));
        if let Some(earlier) = earlier.filter(|earlier| earlier.change.to == change.to) {
            return Decision::Known(earlier.status);
        }
        let entry = WaitingChange {
            change: change.clone(),
            edit_scope: edit.edit_scope.min(loss.edit_scope),
            claim: edit.claim.clone(),
            cause: edit.cause.clone(),
            status: ChangeStatus::Unjudged,
            arrived: now,
            waits_since: earlier
                .filter(|earlier| earlier.status == ChangeStatus::Unjudged)
                .map_or(now, |it| it.waits_since),
            judged_in: 0,
        };
        let is_free = loss.kind == LossKind::PossibleOverwrite
            || (loss.kind == LossKind::Overwrite && entry.edit_scope == EditScope::Claim);
        let is_claims_removal = loss.kind == LossKind::Removal
            && entry.edit_scope == EditScope::Claim
            && edit.cause.is_one_claims();
        if is_free && !key.is_some_and(|key| key.holds_alike(&entry)) {
            Decision::Free
        } else if is_claims_removal
            && self.tenants.total_with(&identity, [resource].into_iter()) <= self.limit
        {
            Decision::Spend
        } else {
            Decision::Wait(Box::new(entry))
        }
    }

    /// Takes note of a new plan for `resource`. `changes` are all that it wants, admitted or not.
    pub fn review(
        &mut self,
        resource: &ResourceId,
        changes: &[Change],
        edit: &Edit,
        now: Duration,
    ) {
        let mut identities = Vec::new();
        for change in changes {
            let identity = change.hold_key(resource.service());
            match self.decide(resource, change, edit, now) {
                Decision::Free => continue,
                Decision::Spend => {
                    self.tenants.spend(&identity, resource, now);
                    self.version += 1;
                    continue;
                }
                Decision::Known(_) => {}
                Decision::Wait(entry) => {
                    self.keys
                        .entry(identity.clone())
                        .or_default()
                        .entries
                        .insert(resource.clone(), *entry);
                    self.unsettled.insert(identity.clone());
                }
            }
            identities.push(identity);
        }
        self.keep_only(resource, identities);
    }

    fn hourly_count(&mut self, edit_scope: EditScope) -> &mut HourlyCount {
        if edit_scope.is_tenant() {
            &mut self.tenants
        } else {
            &mut self.operator
        }
    }

    pub fn forget(&mut self, resource: &ResourceId) {
        self.keep_only(resource, Vec::new());
    }

    fn keep_only(&mut self, resource: &ResourceId, identities: Vec<String>) {
        for earlier in self.keys_of.remove(resource).into_iter().flatten() {
            if !identities.contains(&earlier)
                && let Some(key) = self.keys.get_mut(&earlier)
            {
                key.entries.remove(resource);
                self.unsettled.insert(earlier);
            }
        }
        if !identities.is_empty() {
            self.keys_of.insert(resource.clone(), identities);
        }
    }

    /// Whether [`judge`](Self::judge) is waiting for something.
    pub fn is_unsettled(&self) -> bool {
        !self.unsettled.is_empty()
    }

    /// Judges the changes that are complete, and ends the holds that have none left.
    pub fn judge(&mut self, planned: Planned, now: Duration) -> Vec<HoldEvent> {
        self.operator.expire(now);
        self.tenants.expire(now);
        let mut events = Vec::new();
        // Until the first pass has been planned, an inherited hold only seems to have no changes.
        if planned.changes < self.started + SETTLE {
            return events;
        }
        for identity in std::mem::take(&mut self.unsettled) {
            let Some(mut key) = self.keys.remove(&identity) else {
                continue;
            };
            let waiting = || key.with(ChangeStatus::Unjudged).map(|(_, entry)| entry);
            if waiting().all(|entry| entry.is_complete(planned))
                || waiting().any(|entry| entry.is_overdue(planned))
            {
                self.judge_key(&identity, &mut key, planned, now, &mut events);
            }
            if key.with(ChangeStatus::Unjudged).next().is_some() {
                self.unsettled.insert(identity.clone());
            }
            if !key.entries.is_empty() || !key.holds.is_empty() {
                self.keys.insert(identity, key);
            }
        }
        events
    }

    fn judge_key(
        &mut self,
        identity: &str,
        key: &mut KeyChanges,
        planned: Planned,
        now: Duration,
        events: &mut Vec<HoldEvent>,
    ) {
        let version = self.version + 1;
        let mut grown = key.join_holds(version);
        let mut is_over_limit = |edit_scope: EditScope| {
            let alike = key
                .with(ChangeStatus::Unjudged)
                .filter(|(_, entry)| entry.edit_scope.is_tenant() == edit_scope.is_tenant());
            self.hourly_count(edit_scope)
                .total_with(identity, alike.map(|(resource, _)| resource))
                > self.limit
        };
        let (tenants_wait, operator_waits) = (
            is_over_limit(EditScope::Claim),
            is_over_limit(EditScope::Operator),
        );
        let must_wait = |entry: &WaitingChange| {
            entry.is_protected()
                || if entry.edit_scope.is_tenant() {
                    tenants_wait
                } else {
                    operator_waits
                }
        };
        grown.extend(self.open_holds(identity, key, must_wait, version, now));
        for (resource, entry) in &mut key.entries {
            // One that is not complete may yet turn out to be part of a large change.
            if entry.status == ChangeStatus::Unjudged && entry.is_complete(planned) {
                (entry.status, entry.judged_in) = (ChangeStatus::Saving, version);
                self.hourly_count(entry.edit_scope)
                    .spend(identity, resource, now);
                self.version = version;
            }
        }
        for serial in key.holds.keys().copied().collect::<Vec<_>>() {
            events.extend(refresh(key, serial, grown.contains(&serial), version, now));
            self.version = version;
        }
    }

    /// Holds the changes that `must_wait`. Each edited source gets its own hold, so that approving one team's change
    /// does not release another's. Claims share one.
    fn open_holds(
        &mut self,
        identity: &str,
        key: &mut KeyChanges,
        must_wait: impl Fn(&WaitingChange) -> bool,
        version: u64,
        now: Duration,
    ) -> Vec<u64> {
        let mut opened = BTreeMap::new();
        for entry in key
            .entries
            .values_mut()
            .filter(|entry| entry.status == ChangeStatus::Unjudged && must_wait(entry))
        {
            let by_claims = entry.is_by_claims();
            let source = entry.cause.shared_source().cloned();
            let serial = *opened
                .entry((source.clone(), by_claims))
                .or_insert_with(|| {
                    let summary = HeldChange {
                        key: identity.to_owned(),
                        cause: if by_claims {
                            "edits to claims".to_owned()
                        } else {
                            entry.cause.to_string()
                        },
                        by_claims,
                        since: now.as_secs(),
                        source,
                        // A change that no object caused, such as a new flag, is told to one of its claims.
                        told: Some(entry.cause.object().unwrap_or(&entry.claim).clone()),
                        ..HeldChange::default()
                    };
                    self.serial += 1;
                    key.holds.insert(
                        self.serial,
                        Hold {
                            summary,
                            ids: Vec::new(),
                        },
                    );
                    self.serial
                });
            (entry.status, entry.judged_in) = (ChangeStatus::Held(serial), version);
        }
        opened.into_values().collect()
    }

    /// Releases what was held under these ids. What has joined a hold since stays held.
    pub fn approve(&mut self, ids: &[String], releases: &mut Vec<Release>) -> Vec<HoldEvent> {
        let mut events = Vec::new();
        for key in self.keys.values_mut() {
            for serial in key.holds.keys().copied().collect::<Vec<_>>() {
                let Some(hold) = key.holds.get_mut(&serial) else {
                    continue;
                };
                let Some((used, version)) = hold.take_approved(ids) else {
                    continue;
                };
                let mut approved = HeldChange {
                    id: used.last().cloned().unwrap_or_default(),
                    ..hold.summary.clone()
                };
                let released_before = releases.len();
                key.admit(ChangeStatus::Held(serial), version, releases);
                approved.volumes = releases.len() - released_before;
                key.summarise(serial);
                key.holds
                    .retain(|other, hold| *other != serial || hold.summary.volumes > 0);

                self.version += 1;
                self.released.splice(..0, used);
                self.released.truncate(MAX_RELEASED);
                events.extend(
                    approved
                        .told
                        .clone()
                        .map(|told| HoldEvent::Approved(approved, told)),
                );
            }
        }
        events
    }

    /// Releases the changes that were waiting for the hold status to be saved at `version`.
    pub fn saved(&mut self, version: u64, releases: &mut Vec<Release>) {
        for key in self.keys.values_mut() {
            key.admit(ChangeStatus::Saving, version, releases);
        }
    }

    /// It rises whenever the hold status may have changed.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Resources with a held change, summed over keys.
    pub fn held_volumes(&self) -> usize {
        self.summaries().map(|summary| summary.volumes).sum()
    }

    pub fn hold_status(&self) -> HoldStatus {
        let mut held: Vec<_> = self.summaries().collect();
        held.sort_by_key(|summary| std::cmp::Reverse(summary.volumes));
        // Each tenant's largest comes before anyone's second, so that no tenant can crowd out another's, or the operator's.
        let mut listed: HashMap<&str, usize> = HashMap::new();
        let mut turns: Vec<(usize, &HeldChange)> = Vec::new();
        for summary in held {
            let turn = summary
                .tenant()
                .or(summary.by_claims.then_some(""))
                .map_or(0, |tenant| {
                    let turn = listed.entry(tenant).or_default();
                    *turn += 1;
                    *turn
                });
            turns.push((turn, summary));
        }
        turns.sort_by_key(|(turn, _)| *turn);
        let mut bytes = 0;
        let fits = |summary: &&HeldChange| {
            bytes += serde_json::to_string(summary).map_or(0, |text| text.len());
            bytes <= MAX_LISTED_BYTES
        };
        let held = turns
            .into_iter()
            .take(MAX_LISTED)
            .map(|(_, summary)| summary)
            .take_while(fits)
            .cloned()
            .collect();
        let spent = self.operator.to_hand_on(MAX_HANDED_ON);
        let room = MAX_HANDED_ON - spent.values().map(BTreeMap::len).sum::<usize>();
        HoldStatus {
            held,
            released: self.released.clone(),
            spent,
            spent_by_tenants: self.tenants.to_hand_on(room),
        }
    }

    fn summaries(&self) -> impl Iterator<Item = &HeldChange> {
        self.keys
            .values()
            .flat_map(|key| key.holds.values())
            .map(|hold| &hold.summary)
    }
}

/// Ends a hold that has no entries left, and gives a new id to one that has come to cover other changes.
fn refresh(
    key: &mut KeyChanges,
    serial: u64,
    has_grown: bool,
    version: u64,
    now: Duration,
) -> Option<HoldEvent> {
    let before = key.holds.get(&serial)?.summary.clone();
    key.summarise(serial);
    let hold = key.holds.get_mut(&serial)?;
    if hold.summary.volumes == 0 {
        key.holds.remove(&serial);
        return before
            .told
            .clone()
            .map(|told| HoldEvent::Ended(before, told));
    }
    if !has_grown {
        return None;
    }
    // After a restart the same changes are found again, and keep their id.
    if !before.id.is_empty() && hold.summary.members == before.members {
        hold.ids.retain(|(id, _)| *id != before.id);
        hold.set_id(before.id, version);
        return None;
    }
    let unique = format!("{} {serial} {}", now.as_nanos(), hold.summary.members);
    hold.set_id(
        format!("{:08x}", digest([&*hold.summary.key, &unique]) >> 32),
        version,
    );
    hold.summary
        .told
        .clone()
        .map(|told| HoldEvent::Held(hold.summary.clone(), told))
}
