//! Works out what `untag` does to each resource, from its records and its tags.

use std::collections::{BTreeMap, HashMap};

use pvc_tagger_core::model::{
    Link, Observed, Reason, ResourceId, StorageId, StorageObject, is_idle_tag,
};
use pvc_tagger_core::plan::{self, Change};
use pvc_tagger_core::planner::Task;
use pvc_tagger_core::record::{Record, RecordError};

use crate::cloud::{Connection, ErrorKind};
use crate::commands::cluster_view::ClusterView;
use crate::commands::{Error, Session, backups, readings};
use crate::output::untag::{self, Basis, UntagPlan, UntagProblem, UntagSubject};
use crate::output::{ReportedProblem, count};

#[derive(Default)]
pub struct UntagPlanner {
    pub undoing: UntagPlan,
    /// In the order of those of `undoing`.
    pub changes: Vec<(ResourceId, Vec<Change>)>,
}

impl UntagPlanner {
    /// Leaves a task in `cluster_view` for each resource.
    pub async fn take(
        session: &Session,
        connection: &Connection,
        cluster_view: &mut ClusterView,
    ) -> Result<Self, Error> {
        let mut survey = Self::default();
        let resources = survey.select(cluster_view);
        cluster_view.tasks = resources
            .iter()
            .map(|(id, storage_objects)| (id.clone(), Task::Untag(storage_objects.clone())))
            .collect();
        let readings = readings::read(
            connection,
            resources.iter().map(|(id, _)| id.clone()),
            |_, _| false,
        )
        .await;

        let (mut would_lose_much, mut left) = (false, BTreeMap::<String, usize>::new());
        for (id, storage_objects) in &resources {
            let Some(first) = storage_objects
                .first()
                .and_then(|storage| cluster_view.index.storage(storage))
            else {
                continue;
            };
            let view = cluster_view.view(id, &readings);
            if view.usage.is_attached
                && cluster_view.index.is_unclaimed(id)
                && !view.input.ending.is_empty()
            {
                *left.entry("the tags and records of released volumes that are still attached, since another cluster may have them".to_owned()).or_default() += 1;
                continue;
            }
            let (basis, changes) = match view.plan() {
                Ok(plan) => (Basis::Tags, plan.changes),
                Err(failure) if readings::is_gone(failure) => (Basis::Gone, Vec::new()),
                Err(failure) if failure.error.kind == ErrorKind::Denied => {
                    (Basis::Record, view.plan_for(&Observed::default()).changes)
                }
                Err(failure) => {
                    let ReportedProblem {
                        reason, message, ..
                    } = readings::problem(id, failure);
                    survey
                        .undoing
                        .problems
                        .push(problem(first, reason, message));
                    continue;
                }
            };
            let records = &view.input.ending;
            for (key, value) in view
                .tags()
                .iter()
                .filter(|(key, _)| changes.iter().all(|change| change.key != *key))
            {
                let entry = records
                    .iter()
                    .find_map(|(_, record)| record.keys.get(&*id.service().identity(key)));
                let is_ours = entry.is_some_and(|entry| {
                    entry.theirs.as_deref() != Some(value)
                        && entry.ours.iter().flatten().any(|ours| ours == value)
                });
                if is_idle_tag(key) {
                    *left
                        .entry(format!("{key}, which goes only with --lifecycle-tags"))
                        .or_default() += 1;
                } else if is_ours {
                    *left
                        .entry(format!(
                            "{key}, which is protected or which another claim still sets"
                        ))
                        .or_default() += 1;
                }
            }
            if changes.is_empty() && records.is_empty() {
                continue;
            }
            let owes_values = records
                .iter()
                .flat_map(|(_, record)| record.keys.values())
                .any(|entry| entry.theirs.is_some());
            would_lose_much |= owes_values || cluster_view.index.binding(first).is_some();
            let shown: Vec<Change> = changes
                .iter()
                .filter(|change| !change.is_precaution)
                .cloned()
                .collect();
            survey.undoing.changes.push(untag::UntagChange {
                subject: subject(first),
                set: plan::to_set(&shown),
                remove: plan::to_remove(&shown).keys().map(str::to_owned).collect(),
                previous: plan::previous(&shown),
                records: records.iter().map(|(storage, _)| cite(storage)).collect(),
                basis,
            });
            survey.changes.push((id.clone(), changes));
        }
        survey.undoing.left = left
            .into_iter()
            .map(|(what, resources)| format!("{what}: {}", count(resources, "resource")))
            .collect();
        let subjects: Vec<_> = survey
            .undoing
            .changes
            .iter()
            .map(|change| change.subject.as_claim())
            .collect();
        let changes = survey
            .changes
            .iter()
            .zip(&subjects)
            .map(|((id, changes), subject)| (id, subject, changes.as_slice()));
        let (effects, note) = backups::effects(session, connection, &readings, changes).await;
        survey.undoing.backups = effects;
        if let Some(note) = note {
            crate::output::note(&note);
        }
        survey
            .undoing
            .problems
            .sort_by(|a, b| a.subject.holder.cmp(&b.subject.holder));

        // In the wrong account every volume seems gone, and its record is the only copy of the values to give back.
        if would_lose_much
            && survey
                .undoing
                .changes
                .iter()
                .all(|change| change.basis == Basis::Gone)
        {
            return Err(Error::Usage(format!(
                "nothing was changed: no volume that has a record exists in this account and region; check the \
                 credentials and --region, or, if they really are gone, remove the annotation {} from their PVs",
                cluster_view.planner.settings().annotations.owned
            )));
        }
        Ok(survey)
    }

    /// The resources to untag, each with its selected storage objects. Those with a claim come first, the oldest claim ahead.
    fn select(&mut self, cluster_view: &ClusterView) -> Vec<(ResourceId, Vec<StorageId>)> {
        let ClusterView { index, planner, .. } = cluster_view;
        let may_have_idle_tags = |storage: &StorageObject| {
            planner.settings().lifecycle.has_idle_tags()
                && planner
                    .resource(storage)
                    .is_ok_and(|id| !id.kind().is_snapshot())
        };
        let mut storage_objects: Vec<_> = index
            .storage_objects()
            .filter(|storage| cluster_view.selects_storage_object(storage))
            .collect();
        storage_objects
            .retain(|storage| storage.record.text.is_some() || may_have_idle_tags(storage));
        storage_objects.sort_by_cached_key(|storage| {
            (
                index
                    .binding(storage)
                    .map_or(i64::MAX, |binding| binding.claim.created),
                &storage.id,
            )
        });

        let mut by_resource: HashMap<&ResourceId, Vec<&StorageObject>> = HashMap::new();
        for storage in storage_objects {
            match (storage.resource(), planner.resource(storage)) {
                // A record shows that the resource was tagged, even if these settings would skip it.
                (Some(id), _) if id.service().cloud() == planner.settings().cloud => {
                    by_resource.entry(id).or_default().push(storage)
                }
                (_, Err(skip)) => self.undoing.problems.push(problem(
                    storage,
                    Reason::UnsupportedVolume,
                    format!("The record stays: {skip}."),
                )),
                _ => {}
            }
        }
        by_resource.retain(|id, selected| {
            self.leave_out_unreadable(cluster_view, id, selected);
            !selected.is_empty()
        });
        let mut resources: Vec<_> = by_resource.into_iter().collect();
        resources.sort_by_key(|(_, storage_objects)| {
            (storage_objects[0].link.namespace(), &storage_objects[0].id)
        });
        resources
            .into_iter()
            .map(|(id, storage_objects)| {
                (
                    id.clone(),
                    storage_objects
                        .iter()
                        .map(|storage| storage.id.clone())
                        .collect(),
                )
            })
            .collect()
    }

    fn leave_out_unreadable(
        &mut self,
        cluster_view: &ClusterView,
        id: &ResourceId,
        selected: &mut Vec<&StorageObject>,
    ) {
        for storage in cluster_view.index.storage_objects_of(id) {
            let Some(Err(error)) = storage
                .record
                .text
                .as_deref()
                .map(|text| Record::decode(text, id))
            else {
                continue;
            };
            let before = selected.len();
            // A newer record may cover any of the keys, so the whole resource is left alone.
            selected
                .retain(|other| other.id != storage.id && !matches!(error, RecordError::Newer(_)));
            if selected.len() < before {
                self.undoing.problems.push(problem(
                    storage,
                    Reason::OwnershipRecord,
                    format!("The record on {} {error}.", storage.id),
                ));
            }
        }
    }
}

fn problem(storage: &StorageObject, reason: Reason, message: String) -> UntagProblem {
    UntagProblem {
        subject: subject(storage),
        problem: ReportedProblem::new(reason, message),
    }
}

fn subject(storage: &StorageObject) -> UntagSubject {
    let claim = match &storage.link {
        Link::Claim(claim) => Some(claim.name.clone()),
        Link::None | Link::Snapshot { .. } => None,
    };
    let resource = match &storage.target {
        Some(Ok(id)) => Some(id.to_string()),
        _ => None,
    };
    UntagSubject {
        namespace: storage.link.namespace().cloned(),
        claim,
        holder: cite(storage),
        resource,
    }
}

fn cite(storage: &StorageObject) -> String {
    format!("{}/{}", storage.id.kind.name(), storage.id.name)
}
