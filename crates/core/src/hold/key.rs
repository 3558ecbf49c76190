//! The changes of one key that wait, are held, or have been let through.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::hold_status::{HeldChange, Sample};
use super::{Planned, Release};
use crate::model::{Cause, EditScope, ObjectRef, ResourceId, clip, digest};
use crate::plan::{Change, LossKind};

/// One change can come as several updates, as when a CRD's policies are deleted one by one.
pub(super) const SETTLE: Duration = Duration::from_secs(2);
/// A change waits no longer than this for others that keep coming.
const LONGEST_SETTLE: Duration = Duration::from_secs(10);
const SAMPLES: usize = 3;
const MAX_SIGNATURES: usize = 16;
const MAX_IDS: usize = 32;

#[derive(Default)]
pub(super) struct KeyChanges {
    pub entries: BTreeMap<ResourceId, WaitingChange>,
    /// By a serial number.
    pub holds: BTreeMap<u64, Hold>,
}

pub(super) struct WaitingChange {
    pub change: Change,
    /// Whose hourly count it comes out of.
    pub edit_scope: EditScope,
    pub claim: ObjectRef,
    pub cause: Arc<Cause>,
    pub status: ChangeStatus,
    pub arrived: Duration,
    /// Earlier than `arrived` if it has replaced a change that was never judged.
    pub waits_since: Duration,
    /// The version of the hold status in which it was judged.
    pub judged_in: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChangeStatus {
    Unjudged,
    Held(u64),
    /// Within the limit, and goes once the version of the hold status that counts it is saved.
    Saving,
    Admitted,
}

pub(super) struct Hold {
    pub summary: HeldChange,
    /// Its latest ids, each with the version of the hold status that first showed it. Empty for an earlier leader's hold,
    /// until its changes have been found again.
    pub ids: Vec<(String, u64)>,
}

impl WaitingChange {
    pub fn is_protected(&self) -> bool {
        self.change
            .loss
            .is_some_and(|loss| loss.kind == LossKind::ProtectedRemoval)
    }

    /// Whether tenants have caused it, and by no source that many claims share.
    pub fn is_by_claims(&self) -> bool {
        self.edit_scope.is_tenant() && self.cause.shared_source().is_none()
    }

    /// Whether every resource that the same edit or resync may reach has been planned.
    pub fn is_complete(&self, planned: Planned) -> bool {
        self.has_waited(planned, self.arrived, SETTLE)
    }

    pub fn is_overdue(&self, planned: Planned) -> bool {
        self.has_waited(planned, self.waits_since, LONGEST_SETTLE)
    }

    fn has_waited(&self, planned: Planned, since: Duration, wait: Duration) -> bool {
        planned.changes >= since + wait && (*self.cause != Cause::Drift || planned.resyncs > since)
    }
}

impl Hold {
    /// Whether `entry` is more of the change that is held here.
    fn reaches(&self, entry: &WaitingChange) -> bool {
        if self.summary.by_claims && entry.is_by_claims() && entry.change.is_release() {
            return true;
        }
        // Removals all look alike, whichever source dropped the key.
        let is_others = entry.change.is_release()
            && entry
                .cause
                .shared_source()
                .is_some_and(|source| Some(source) != self.summary.source.as_ref());
        self.summary.signatures.contains(&entry.change.signature)
            && self
                .summary
                .tenant()
                .is_none_or(|tenant| *tenant == *entry.claim.namespace)
            && !is_others
    }

    pub fn set_id(&mut self, id: String, version: u64) {
        self.summary.id.clone_from(&id);
        self.ids.push((id, version));
        self.ids.drain(..self.ids.len().saturating_sub(MAX_IDS));
        self.list_earlier_ids();
    }

    /// Uses up the latest of its ids that is `approved`, and those before. Returns them, and that id's version.
    pub fn take_approved(&mut self, approved: &[String]) -> Option<(Vec<String>, u64)> {
        let position = self.ids.iter().rposition(|(id, _)| approved.contains(id))?;
        let version = self.ids[position].1;
        let used = self
            .ids
            .drain(..=position)
            .map(|(id, _)| id)
            .filter(|id| approved.contains(id))
            .collect();
        self.list_earlier_ids();
        Some((used, version))
    }

    fn list_earlier_ids(&mut self) {
        self.summary.earlier_ids = self
            .ids
            .iter()
            .rev()
            .skip(1)
            .map(|(id, _)| id.clone())
            .collect();
    }
}

impl KeyChanges {
    pub fn with(
        &self,
        status: ChangeStatus,
    ) -> impl Iterator<Item = (&ResourceId, &WaitingChange)> {
        self.entries
            .iter()
            .filter(move |(_, entry)| entry.status == status)
    }

    pub fn holds_alike(&self, entry: &WaitingChange) -> bool {
        self.holds.values().any(|hold| hold.reaches(entry))
    }

    /// Puts each new change that is more of a held one into its hold. Returns the holds that have grown.
    pub fn join_holds(&mut self, version: u64) -> BTreeSet<u64> {
        let mut grown = BTreeSet::new();
        for entry in self
            .entries
            .values_mut()
            .filter(|entry| entry.status == ChangeStatus::Unjudged)
        {
            // A hold of the very source goes before the claims' one, which takes any tenant's change after a restart.
            let reaching = self.holds.iter().filter(|(_, hold)| hold.reaches(entry));
            let Some((serial, hold)) = reaching.min_by_key(|(_, hold)| hold.summary.by_claims)
            else {
                continue;
            };
            (entry.status, entry.judged_in) = (ChangeStatus::Held(*serial), version);
            // A new leader finds the change again, and not what caused it.
            if let (Cause::Start, Some(source)) = (&*entry.cause, &hold.summary.source) {
                entry.cause = Arc::new(Cause::Object(source.clone()));
            }
            grown.insert(*serial);
        }
        grown
    }

    /// Admits the changes with `status` that were judged by `version`.
    pub fn admit(&mut self, status: ChangeStatus, version: u64, releases: &mut Vec<Release>) {
        for (resource, entry) in &mut self.entries {
            if entry.status == status && entry.judged_in <= version {
                entry.status = ChangeStatus::Admitted;
                releases.push(Release {
                    resource: resource.clone(),
                    cause: entry.cause.clone(),
                });
            }
        }
    }

    /// Brings a hold's summary up to date with its entries.
    pub fn summarise(&mut self, serial: u64) {
        let Some(hold) = self.holds.get_mut(&serial) else {
            return;
        };
        let summary = &mut hold.summary;
        (summary.volumes, summary.members) = (0, 0);
        summary.samples.clear();
        for (resource, entry) in self
            .entries
            .iter()
            .filter(|(_, entry)| entry.status == ChangeStatus::Held(serial))
        {
            let Change {
                from,
                to,
                signature,
                ..
            } = &entry.change;
            summary.volumes += 1;
            let member = digest([resource.as_str()].into_iter().chain(to.as_deref()));
            summary.members = summary.members.wrapping_add(member);
            if summary.signatures.len() < MAX_SIGNATURES && !summary.signatures.contains(signature)
            {
                summary.signatures.push(*signature);
            }
            if summary.samples.len() < SAMPLES {
                let short = |value: &Option<String>| {
                    value.as_deref().map(|value| clip(value, 64).into_owned())
                };
                let (namespace, claim) = (
                    entry.claim.namespace.to_string(),
                    entry.claim.name.to_string(),
                );
                summary.samples.push(Sample {
                    namespace,
                    claim,
                    from: short(from),
                    to: short(to),
                    renamed_to: short(&entry.change.renamed_to().map(str::to_owned)),
                });
            }
        }
    }
}
