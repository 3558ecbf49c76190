//! What the cluster and the cloud say of one resource. `plan`, `audit`, `inventory`, `explain` and `untag` each show a
//! part of it.

use std::collections::HashSet;

use k8s_openapi::jiff::civil::Date;
use pvc_tagger_core::desired::Renderings;
use pvc_tagger_core::idle::{AttachmentHistory, VolumeUse};
use pvc_tagger_core::model::{Observed, ResourceId, StorageObject, StringMap};
use pvc_tagger_core::plan::{self, Adoption, Plan, PlanContext, ReadLag};
use pvc_tagger_core::planner::{Goal, PlanInput, ResourceFacts};

use super::cluster_view::ClusterView;
use super::readings::{self, CloudTags};
use crate::cloud::{Connection, Failure, Found};

pub struct ResourceView<'a> {
    cluster_view: &'a ClusterView,
    pub id: &'a ResourceId,
    pub input: PlanInput<'a>,
    /// `None` if it was not read, since its tags make no difference.
    pub reading: Option<Result<&'a Found, &'a Failure>>,
    pub usage: VolumeUse,
}

impl ClusterView {
    pub fn selects_storage_object(&self, storage: &StorageObject) -> bool {
        match self.index.binding(storage) {
            Some(binding) => self.selects(binding.claim),
            None => self.selects_unclaimed(storage.link.namespace().map(AsRef::as_ref)),
        }
    }

    /// The selected PersistentVolumes that have no claim, by name.
    pub fn unclaimed_volumes(&self) -> Vec<&StorageObject> {
        let unclaimed = self
            .index
            .storage_objects()
            .filter(|storage| self.index.has_no_claim(storage));
        let mut volumes: Vec<_> = unclaimed
            .filter(|storage| self.selects_storage_object(storage))
            .collect();
        volumes.sort_by_key(|volume| &volume.id);
        volumes
    }

    /// The resources of the selected claims, and then those without a claim. A shared one comes only once.
    pub fn resources(&self) -> Vec<&ResourceId> {
        let claimed = self.bindings().into_iter().map(|binding| binding.storage);
        let ids = claimed
            .chain(self.unclaimed_volumes())
            .filter_map(|storage| self.planner.resource(storage).ok());
        let mut seen = HashSet::new();
        ids.filter(|id| seen.insert(*id)).collect()
    }

    /// A list that may lag is believed only where it leaves nothing to change or complain of.
    pub async fn read(
        &self,
        connection: &Connection,
        ids: impl IntoIterator<Item = &ResourceId>,
    ) -> CloudTags {
        let looks_right = |id: &ResourceId, tags: &StringMap| {
            let view = self.view_of(id, None);
            let plan = view.plan_for(&Observed::read(tags.clone()));
            let has_only_advice = plan
                .problems
                .iter()
                .flatten()
                .all(|problem| problem.reason.is_advice());
            !view.input.is_empty() && plan.changes.is_empty() && has_only_advice
        };
        readings::read(connection, ids.into_iter().cloned(), looks_right).await
    }

    pub fn view<'a>(&'a self, id: &'a ResourceId, readings: &'a CloudTags) -> ResourceView<'a> {
        self.view_of(id, readings.get(id).map(Result::as_ref))
    }

    pub fn view_of<'a>(
        &'a self,
        id: &'a ResourceId,
        reading: Option<Result<&'a Found, &'a Failure>>,
    ) -> ResourceView<'a> {
        let mut history = AttachmentHistory::default();
        if let Some(Ok(found)) = reading {
            history = history
                .after(found.attachment, self.now)
                .not_before(found.disk.created);
        }
        let known = ResourceFacts {
            task: self.tasks.get(id),
            history,
            now: self.now,
        };
        let input = self
            .planner
            .plan_input(&self.index, id, known, &mut Renderings::default());
        ResourceView {
            cluster_view: self,
            id,
            input,
            reading,
            usage: VolumeUse::of(&self.index, id, history),
        }
    }
}

impl<'a> ResourceView<'a> {
    pub fn found(&self) -> Option<&'a Found> {
        self.reading?.ok()
    }

    pub fn failure(&self) -> Option<&'a Failure> {
        self.reading?.err()
    }

    /// Empty unless they were read.
    pub fn tags(&self) -> StringMap {
        self.found()
            .map(|found| found.tags.clone())
            .unwrap_or_default()
    }

    /// The day since which nobody has used it, if that is known.
    pub fn idle_since(&self) -> Option<Date> {
        self.usage
            .idle_since(&self.found()?.tags, self.cluster_view.now)
    }

    /// The error says why the tags are not known.
    pub fn plan(&self) -> Result<Plan, &'a Failure> {
        self.failure()
            .map_or_else(|| Ok(self.plan_for(&Observed::read(self.tags()))), Err)
    }

    pub fn plan_for(&self, observed: &Observed) -> Plan {
        let ClusterView {
            overlay,
            handover,
            adopts,
            now,
            planner,
            ..
        } = self.cluster_view;
        // An edit meets a controller that has seen the volume, and whose flags stay as they are.
        let is_edit = overlay.meets_controller;
        let adoption = if *adopts {
            Adoption::Requested
        } else if !is_edit
            && self
                .input
                .members
                .iter()
                .any(|member| handover.may_have_unrecorded_tags(member))
        {
            Adoption::OldTool
        } else {
            Adoption::Never
        };
        // The controller may have written a moment ago, and after `untag` no record would make up for a lagging read.
        let lag = if self.input.goal == Goal::Untag {
            ReadLag::Possible
        } else {
            ReadLag::None
        };
        let context = PlanContext {
            now: *now,
            adoption,
            lag,
            has_same_flags: is_edit,
            ..PlanContext::default()
        };
        plan::plan(self.id, &self.input, observed, planner.settings(), &context)
    }
}
