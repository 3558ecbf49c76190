//! Works out what `untag` does to each resource, from its records and its tags.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::lifecycle::Marks;
use pvc_tagger_core::model::{Holder, Link, Observed, Reason, ResourceId};
use pvc_tagger_core::plan;
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::record::{Decoded, Record, RecordError};

use crate::cloud::{Connection, Fault};
use crate::commands::fleet::Fleet;
use crate::commands::{Error, readings};
use crate::output::untag::{Basis, HolderProblem, Subject, Undoing};
use crate::output::{ReportedProblem, untag};

#[derive(Default)]
pub struct Survey<'a> {
    pub steps: Vec<Step<'a>>,
    problems: Vec<(&'a Holder, Reason, String)>,
}

/// All that is done for one resource.
pub struct Step<'a> {
    pub id: &'a ResourceId,
    /// The selected ones, whose records are deleted. There is at least one.
    pub holders: Vec<&'a Holder>,
    pub changes: Vec<Change>,
    basis: Basis,
    owes_values: bool,
}

/// The records of one resource.
#[derive(Default)]
struct Records<'a> {
    holders: Vec<&'a Holder>,
    /// Those of `holders`.
    to_delete: Vec<Record>,
    /// The keys of the records that are not selected.
    kept: BTreeSet<String>,
}

impl<'a> Survey<'a> {
    pub async fn take(connection: &Connection, fleet: &'a Fleet) -> Result<Self, Error> {
        let mut survey = Self::default();
        let mut resources = Vec::new();
        for (id, holders) in survey.holders_by_resource(fleet) {
            if let Some(records) = survey.decode(fleet, id, holders) {
                resources.push((id, records));
            }
        }
        resources.sort_by_key(|(_, records)| (records.holders[0].link.namespace(), &records.holders[0].id));

        let readings = readings::read(connection, resources.iter().map(|(id, _)| (*id).clone()), |_, _| false).await;
        for (id, Records { holders, to_delete, kept }) in resources {
            let undo = |observed| {
                let (settings, now) = (fleet.planner.settings(), Timestamp::now().as_second());
                let mut changes = plan::undo(&to_delete, &kept, &observed, id.service(), settings, now);
                // Nobody would clear a mark that was left behind.
                if may_have_marks(fleet, holders[0]) {
                    changes.extend(Marks::NONE.changes(&observed, id.service()));
                }
                changes
            };
            let (basis, changes) = match &readings[id] {
                Ok(tags) => (Basis::Tags, undo(Observed::read(tags.clone()))),
                Err(failure) if readings::is_gone(failure) => (Basis::Gone, Vec::new()),
                Err(failure) if failure.error.fault == Fault::Denied => (Basis::Record, undo(Observed::default())),
                Err(failure) => {
                    let problem = readings::problem(id, failure);
                    survey.problems.push((holders[0], problem.reason, problem.message));
                    continue;
                }
            };
            if changes.is_empty() && to_delete.is_empty() {
                continue;
            }
            let owes_values =
                to_delete.iter().flat_map(|record| record.keys.values()).any(|entry| entry.theirs.is_some());
            survey.steps.push(Step { id, holders, changes, basis, owes_values });
        }
        survey.problems.sort_by_key(|(holder, ..)| &holder.id);
        survey.check_account(fleet)?;
        Ok(survey)
    }

    /// The holders that have a record, or may have marks. Those with a claim come first, the oldest claim ahead.
    fn holders_by_resource(&mut self, fleet: &'a Fleet) -> HashMap<&'a ResourceId, Vec<&'a Holder>> {
        let mut holders: Vec<_> = fleet
            .index
            .holders()
            .filter(|holder| holder.record.text.is_some() || may_have_marks(fleet, holder))
            .collect();
        holders.sort_by_cached_key(|holder| {
            (fleet.index.binding(holder).map_or(i64::MAX, |binding| binding.claim.created), &holder.id)
        });
        let mut by_resource: HashMap<_, Vec<_>> = HashMap::new();
        for holder in holders {
            match (&holder.target, fleet.planner.resource(holder)) {
                // A record shows that the resource was tagged, even if these settings would skip it.
                (Some(Ok(id)), _) if id.service().cloud() == fleet.planner.settings().cloud => {
                    by_resource.entry(id).or_default().push(holder);
                }
                (_, Err(skip)) if is_selected(fleet, holder) => {
                    self.problems.push((holder, Reason::UnsupportedVolume, format!("The record stays: {skip}.")));
                }
                _ => {}
            }
        }
        by_resource
    }

    /// `None` if nothing is to be done for the resource.
    fn decode(&mut self, fleet: &Fleet, id: &ResourceId, holders: Vec<&'a Holder>) -> Option<Records<'a>> {
        if !holders.iter().any(|holder| is_selected(fleet, holder)) {
            return None;
        }
        let mut records = Records::default();
        for holder in holders {
            let Some(text) = holder.record.text.as_deref() else {
                records.holders.extend(is_selected(fleet, holder).then_some(holder));
                continue;
            };
            match (Record::decode(text, id).map(Decoded::into_own), is_selected(fleet, holder)) {
                (Ok(record), true) => {
                    records.holders.push(holder);
                    records.to_delete.push(record);
                }
                (Ok(record), false) => records.kept.extend(record.sources().map(|(key, _)| key.to_owned())),
                // It may own or have borrowed any of the keys, so the whole resource is left alone.
                (Err(error @ RecordError::Newer(_)), _) => {
                    self.add_unreadable(holder, &error);
                    return None;
                }
                (Err(error), true) => self.add_unreadable(holder, &error),
                (Err(_), false) => {}
            }
        }
        (!records.holders.is_empty()).then_some(records)
    }

    fn add_unreadable(&mut self, holder: &'a Holder, error: &RecordError) {
        self.problems.push((holder, Reason::OwnershipRecord, format!("The record on {} {error}.", holder.id)));
    }

    /// In the wrong account or region every volume seems gone, and its record is the only copy of the values to give back.
    fn check_account(&self, fleet: &Fleet) -> Result<(), Error> {
        let matters = |step: &Step| step.owes_values || fleet.index.binding(step.holders[0]).is_some();
        if self.steps.iter().any(matters) && self.steps.iter().all(|step| step.basis == Basis::Gone) {
            return Err(Error::Usage(format!(
                "nothing was changed: no volume that has a record exists in this account and region; check the \
                 credentials and --region, or, if they really are gone, remove the annotation {} from their PVs",
                fleet.planner.settings().annotations.owned
            )));
        }
        Ok(())
    }

    pub fn undoing(&self) -> Undoing {
        let problems = self.problems.iter().map(|(holder, reason, message)| problem(holder, *reason, message.clone()));
        Undoing { changes: self.steps.iter().map(Step::describe).collect(), problems: problems.collect() }
    }
}

impl Step<'_> {
    pub fn recorded(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().copied().filter(|holder| holder.record.text.is_some())
    }

    fn describe(&self) -> untag::Change {
        let shown: Vec<Change> = self.changes.iter().filter(|change| !change.is_precaution).cloned().collect();
        untag::Change {
            subject: subject(self.holders[0]),
            set: plan::to_set(&shown),
            remove: plan::to_remove(&shown).keys().map(str::to_owned).collect(),
            previous: plan::previous(&shown),
            records: self.recorded().map(cite).collect(),
            basis: self.basis,
        }
    }
}

fn may_have_marks(fleet: &Fleet, holder: &Holder) -> bool {
    fleet.planner.settings().lifecycle.marks()
        && fleet.planner.resource(holder).is_ok_and(|id| !id.kind().is_snapshot())
}

fn is_selected(fleet: &Fleet, holder: &Holder) -> bool {
    match fleet.index.binding(holder) {
        Some(binding) => fleet.selects(binding.claim),
        None => fleet.selects_unclaimed(holder.link.namespace().map(AsRef::as_ref)),
    }
}

pub fn problem(holder: &Holder, reason: Reason, message: String) -> HolderProblem {
    HolderProblem { subject: subject(holder), problem: ReportedProblem::new(reason, message) }
}

fn subject(holder: &Holder) -> Subject {
    let claim = match &holder.link {
        Link::Claim(claim) => Some(claim.name.clone()),
        Link::None | Link::Snapshot { .. } => None,
    };
    let resource = match &holder.target {
        Some(Ok(id)) => Some(id.to_string()),
        _ => None,
    };
    Subject { namespace: holder.link.namespace().cloned(), claim, holder: cite(holder), resource }
}

fn cite(holder: &Holder) -> String {
    format!("{}/{}", holder.id.kind.name(), holder.id.name)
}
