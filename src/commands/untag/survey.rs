//! Works out what `untag` does to each resource, from its records and its tags.

use std::collections::{BTreeMap, HashMap};

use pvc_tagger_core::model::{Holder, HolderId, Link, Observed, Reason, ResourceId, is_mark};
use pvc_tagger_core::plan::{self, Change};
use pvc_tagger_core::planner::Task;
use pvc_tagger_core::record::{Record, RecordError};

use crate::cloud::{Connection, Fault};
use crate::commands::fleet::Fleet;
use crate::commands::{Error, Session, backups, readings};
use crate::output::untag::{self, Basis, HolderProblem, Subject, Undoing};
use crate::output::{ReportedProblem, count};

#[derive(Default)]
pub struct Survey {
    pub undoing: Undoing,
    /// In the order of those of `undoing`.
    pub changes: Vec<(ResourceId, Vec<Change>)>,
}

impl Survey {
    /// Leaves a task in `fleet` for each resource.
    pub async fn take(session: &Session, connection: &Connection, fleet: &mut Fleet) -> Result<Self, Error> {
        let mut survey = Self::default();
        let resources = survey.select(fleet);
        fleet.tasks = resources.iter().map(|(id, holders)| (id.clone(), Task::Untag(holders.clone()))).collect();
        let readings = readings::read(connection, resources.iter().map(|(id, _)| id.clone()), |_, _| false).await;

        let (mut would_lose_much, mut left) = (false, BTreeMap::<String, usize>::new());
        for (id, holders) in &resources {
            let Some(first) = holders.first().and_then(|holder| fleet.index.holder(holder)) else { continue };
            let view = fleet.view(id, &readings);
            if view.usage.is_attached && fleet.index.is_unclaimed(id) && !view.input.ending.is_empty() {
                *left.entry("the tags and records of released volumes that are still attached, since another cluster may have them".to_owned()).or_default() += 1;
                continue;
            }
            let (basis, changes) = match view.plan() {
                Ok(plan) => (Basis::Tags, plan.changes),
                Err(failure) if readings::is_gone(failure) => (Basis::Gone, Vec::new()),
                Err(failure) if failure.error.fault == Fault::Denied => {
                    (Basis::Record, view.plan_for(&Observed::default()).changes)
                }
                Err(failure) => {
                    let ReportedProblem { reason, message, .. } = readings::problem(id, failure);
                    survey.undoing.problems.push(problem(first, reason, message));
                    continue;
                }
            };
            let records = &view.input.ending;
            for (key, value) in view.tags().iter().filter(|(key, _)| changes.iter().all(|change| change.key != *key)) {
                let entry = records.iter().find_map(|(_, record)| record.keys.get(&*id.service().identity(key)));
                let is_ours = entry.is_some_and(|entry| {
                    entry.theirs.as_deref() != Some(value) && entry.ours.iter().flatten().any(|ours| ours == value)
                });
                if is_mark(key) {
                    *left.entry(format!("{key}, which goes only with --lifecycle-tags")).or_default() += 1;
                } else if is_ours {
                    *left.entry(format!("{key}, which is protected or which another claim still sets")).or_default() +=
                        1;
                }
            }
            if changes.is_empty() && records.is_empty() {
                continue;
            }
            let owes_values =
                records.iter().flat_map(|(_, record)| record.keys.values()).any(|entry| entry.theirs.is_some());
            would_lose_much |= owes_values || fleet.index.binding(first).is_some();
            let shown: Vec<Change> = changes.iter().filter(|change| !change.is_precaution).cloned().collect();
            survey.undoing.changes.push(untag::Change {
                subject: subject(first),
                set: plan::to_set(&shown),
                remove: plan::to_remove(&shown).keys().map(str::to_owned).collect(),
                previous: plan::previous(&shown),
                records: records.iter().map(|(holder, _)| cite(holder)).collect(),
                basis,
            });
            survey.changes.push((id.clone(), changes));
        }
        survey.undoing.left =
            left.into_iter().map(|(what, resources)| format!("{what}: {}", count(resources, "resource"))).collect();
        let subjects: Vec<_> = survey.undoing.changes.iter().map(|change| change.subject.as_claim()).collect();
        let changes =
            survey.changes.iter().zip(&subjects).map(|((id, changes), subject)| (id, subject, changes.as_slice()));
        let (effects, note) = backups::effects(session, connection, &readings, changes).await;
        survey.undoing.backups = effects;
        if let Some(note) = note {
            crate::output::note(&note);
        }
        survey.undoing.problems.sort_by(|a, b| a.subject.holder.cmp(&b.subject.holder));

        // In the wrong account every volume seems gone, and its record is the only copy of the values to give back.
        if would_lose_much && survey.undoing.changes.iter().all(|change| change.basis == Basis::Gone) {
            return Err(Error::Usage(format!(
                "nothing was changed: no volume that has a record exists in this account and region; check the \
                 credentials and --region, or, if they really are gone, remove the annotation {} from their PVs",
                fleet.planner.settings().annotations.owned
            )));
        }
        Ok(survey)
    }

    /// The resources to untag, each with its selected holders. Those with a claim come first, the oldest claim ahead.
    fn select(&mut self, fleet: &Fleet) -> Vec<(ResourceId, Vec<HolderId>)> {
        let Fleet { index, planner, .. } = fleet;
        let may_have_idle_tags = |holder: &Holder| {
            planner.settings().lifecycle.marks() && planner.resource(holder).is_ok_and(|id| !id.kind().is_snapshot())
        };
        let mut holders: Vec<_> = index.holders().filter(|holder| fleet.selects_holder(holder)).collect();
        holders.retain(|holder| holder.record.text.is_some() || may_have_idle_tags(holder));
        holders.sort_by_cached_key(|holder| {
            (index.binding(holder).map_or(i64::MAX, |binding| binding.claim.created), &holder.id)
        });

        let mut by_resource: HashMap<&ResourceId, Vec<&Holder>> = HashMap::new();
        for holder in holders {
            match (holder.resource(), planner.resource(holder)) {
                // A record shows that the resource was tagged, even if these settings would skip it.
                (Some(id), _) if id.service().cloud() == planner.settings().cloud => {
                    by_resource.entry(id).or_default().push(holder)
                }
                (_, Err(skip)) => self.undoing.problems.push(problem(
                    holder,
                    Reason::UnsupportedVolume,
                    format!("The record stays: {skip}."),
                )),
                _ => {}
            }
        }
        by_resource.retain(|id, selected| {
            self.leave_out_unreadable(fleet, id, selected);
            !selected.is_empty()
        });
        let mut resources: Vec<_> = by_resource.into_iter().collect();
        resources.sort_by_key(|(_, holders)| (holders[0].link.namespace(), &holders[0].id));
        resources
            .into_iter()
            .map(|(id, holders)| (id.clone(), holders.iter().map(|holder| holder.id.clone()).collect()))
            .collect()
    }

    fn leave_out_unreadable(&mut self, fleet: &Fleet, id: &ResourceId, selected: &mut Vec<&Holder>) {
        for holder in fleet.index.holders_of(id) {
            let Some(Err(error)) = holder.record.text.as_deref().map(|text| Record::decode(text, id)) else { continue };
            let before = selected.len();
            // A newer record may have a say in any of the keys, so the whole resource is left alone.
            selected.retain(|other| other.id != holder.id && !matches!(error, RecordError::Newer(_)));
            if selected.len() < before {
                self.undoing.problems.push(problem(
                    holder,
                    Reason::OwnershipRecord,
                    format!("The record on {} {error}.", holder.id),
                ));
            }
        }
    }
}

fn problem(holder: &Holder, reason: Reason, message: String) -> HolderProblem {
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
