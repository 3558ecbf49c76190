//! From the index to the input of a resource's plan: the one way in for the controller and every command.

mod input;
mod other_snapshots;
mod released;

pub use input::{ClaimInput, Goal, OtherSnapshot, PlanInput, Task};

use crate::desired::{Desired, RenderContext, Renderings, Values};
use crate::idle::{AttachmentHistory, IdleTags};
use crate::index::{Binding, Index, WatchedKind};
use crate::model::{
    Claim, ClaimState, Kind, Link, Problem, Reason, ResourceId, Service, Settings, StorageId,
    StorageObject,
};
use crate::record::{Decoded, Record};
use crate::template::{Fields, Templates};

/// The most claims whose templates are rendered in one go, since each may take some milliseconds.
const RENDERED_AT_ONCE: usize = 8;

pub struct Planner {
    settings: Settings,
    templates: Templates,
}

/// What is known of a resource besides what the index says.
#[derive(Clone, Copy, Default)]
pub struct ResourceFacts<'a> {
    pub task: Option<&'a Task>,
    pub history: AttachmentHistory,
    /// Seconds since 1970.
    pub now: i64,
}

/// Why a storage object's resource is not tagged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    #[error("its storage is not of the cloud that --cloud selects")]
    OtherStorage,
    #[error("the volume is static, and --skip-static-volumes is set")]
    Static,
    #[error("{0}")]
    Unusable(String),
    #[error(
        "the volume is the whole EFS file system {0}, which others may share; --tag-efs-file-systems tags it"
    )]
    WholeFileSystem(ResourceId),
}

impl Skip {
    /// Whether the claim's owner would expect tags.
    fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unusable(_) | Self::WholeFileSystem(_))
    }
}

/// The Warning for a skipped volume, if its claim has reason to expect tags and asks for some.
pub(crate) fn unsupported_volume(desired: &Desired<'_>, skip: &Skip) -> Option<Problem> {
    (skip.is_unsupported() && desired.values().next().is_some()).then(|| {
        Problem::new(
            Reason::UnsupportedVolume,
            &desired.claim.id,
            format!("No tags are applied: {skip}."),
        )
    })
}

impl Planner {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            templates: Templates::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn templates(&self) -> &Templates {
        &self.templates
    }

    /// The resource that these settings tag for `storage`.
    pub fn resource<'a>(&self, storage: &'a StorageObject) -> Result<&'a ResourceId, Skip> {
        match &storage.target {
            Some(Ok(id)) if id.service().cloud() != self.settings.cloud => Err(Skip::OtherStorage),
            Some(Ok(id))
                if id.kind() == Kind::EfsFileSystem && !self.settings.tag_efs_file_systems =>
            {
                Err(Skip::WholeFileSystem(id.clone()))
            }
            Some(Ok(id)) => Ok(id),
            Some(Err(unusable)) if unusable.cloud == self.settings.cloud => {
                Err(Skip::Unusable(unusable.to_string()))
            }
            _ => Err(Skip::OtherStorage),
        }
    }

    pub fn resource_of<'a>(&self, binding: Binding<'a>) -> Result<&'a ResourceId, Skip> {
        if self.settings.skip_static_volumes && !has_provisioner(binding) {
            Err(Skip::Static)
        } else {
            self.resource(binding.storage)
        }
    }

    /// The claims of `resource`, oldest first. Empty when it is to be left alone.
    pub fn members<'a>(&'a self, index: &'a Index, resource: &ResourceId) -> Vec<ClaimInput<'a>> {
        self.claims_input(index, resource, &mut Renderings::default())
            .members
    }

    /// Renders only the templates that `renderings` lacks.
    pub fn plan_input<'a>(
        &'a self,
        index: &'a Index,
        resource: &ResourceId,
        facts: ResourceFacts<'a>,
        renderings: &mut Renderings,
    ) -> PlanInput<'a> {
        let wait = self
            .settings
            .lifecycle
            .unused_after
            .filter(|_| !resource.kind().is_snapshot());
        match facts.task {
            // Nobody would clear an idle tag that was left behind.
            Some(Task::Untag(storage_objects)) => {
                return PlanInput {
                    idle: wait.map(|_| IdleTags::NONE),
                    ..untag_input(index, resource, storage_objects)
                };
            }
            Some(Task::OtherSnapshot(snapshot)) if !index.is_named(resource) => {
                return PlanInput {
                    goal: Goal::OtherSnapshot(snapshot),
                    subject: Some(&snapshot.claim),
                    ..PlanInput::default()
                };
            }
            _ => {}
        }
        let input = self.claims_input(index, resource, renderings);
        let (input, is_ignored) = if input.goal == Goal::Claims {
            let is_ignored = input
                .members
                .iter()
                .any(|member| member.desired.ignored.is_some());
            (input, is_ignored)
        } else if let Some(storage) = self.unclaimed(index, resource, facts.now) {
            self.unclaimed_input(index, resource, storage)
        } else {
            return input;
        };
        let idle = wait.map(|wait| IdleTags::of(index, resource, facts.history, wait, facts.now));
        PlanInput {
            idle: idle.map(|idle| {
                if is_ignored {
                    idle.without_writing()
                } else {
                    idle
                }
            }),
            ..input
        }
    }

    fn claims_input<'a>(
        &'a self,
        index: &'a Index,
        resource: &ResourceId,
        renderings: &mut Renderings,
    ) -> PlanInput<'a> {
        renderings.retain(|storage| index.storage(storage).is_some());
        let mut input = PlanInput::default();
        for binding in self.bindings(index, resource) {
            input.goal = Goal::Claims;
            input.subject.get_or_insert(&binding.claim.id);
            input.members.push(self.member(
                index,
                resource,
                binding,
                renderings.of(&binding.storage.id),
            ));
        }
        let can_take_over =
            input.goal == Goal::Claims && !input.members.iter().any(ClaimInput::has_newer_record);
        for storage in index.storage_objects_of(resource) {
            if index.has_unavailable_watch(storage) {
                input
                    .unseen
                    .push(own_record(index, storage, resource).unwrap_or_default());
            } else if can_take_over && index.has_no_claim(storage) {
                input
                    .ending
                    .extend(record_to_delete(index, storage, resource));
            } else if index.binding(storage).is_none() {
                input.unbound.extend(own_record(index, storage, resource));
            }
        }
        input.take_over_released();
        input
    }

    fn member<'a>(
        &'a self,
        index: &'a Index,
        resource: &ResourceId,
        Binding { storage, claim }: Binding<'a>,
        values: &mut Values,
    ) -> ClaimInput<'a> {
        let mut member = ClaimInput::new(
            storage,
            self.render(index, claim, Some(storage), resource.service(), values),
        );
        match index
            .record(storage)
            .map(|text| Record::decode(text, resource))
        {
            Some(Ok(Decoded::Own(record))) => member.set_record(record),
            Some(Ok(Decoded::Copied(record))) => member.copied = record,
            Some(Err(error)) => member.record_error = Some(error),
            None => {}
        }
        member
    }

    /// Renders for a few of the claims of a crowded resource, so that other resources get their turn in between.
    /// Returns whether so few are left that [`plan_input`](Self::plan_input) will be quick.
    pub fn render_ahead(
        &self,
        index: &Index,
        resource: &ResourceId,
        renderings: &mut Renderings,
    ) -> bool {
        if index
            .storage_objects_of(resource)
            .nth(RENDERED_AT_ONCE)
            .is_none()
        {
            return true;
        }
        let unrendered = index
            .storage_objects_of(resource)
            .filter(|storage| !renderings.has(&storage.id));
        let bindings: Vec<_> = unrendered
            .filter_map(|storage| index.binding(storage))
            .take(RENDERED_AT_ONCE)
            .collect();
        if bindings.len() < RENDERED_AT_ONCE {
            return true;
        }
        for Binding { storage, claim } in bindings {
            self.render(
                index,
                claim,
                Some(storage),
                resource.service(),
                renderings.of(&storage.id),
            );
        }
        false
    }

    fn bindings<'a>(&self, index: &'a Index, resource: &ResourceId) -> Vec<Binding<'a>> {
        let mut bindings = index.bindings(resource);
        bindings.retain(|binding| {
            self.resource_of(*binding).is_ok() && !index.has_unavailable_watch(binding.storage)
        });
        // Watches are not ordered. A Namespace that has yet to arrive may say ignore, or select a policy.
        let awaits_namespace = |binding: &Binding| {
            let namespace = &binding.claim.id.namespace;
            index.namespace(namespace).is_none()
                && index.is_complete(WatchedKind::Namespaces, namespace)
        };
        if bindings.iter().any(awaits_namespace) {
            Vec::new()
        } else {
            bindings
        }
    }

    /// A Warning for a claim that asks for tags which its volume cannot get.
    pub fn unsupported(&self, index: &Index, storage: &StorageObject) -> Option<Problem> {
        let binding = index.binding(storage)?;
        let skip = self
            .resource_of(binding)
            .err()
            .filter(Skip::is_unsupported)?;
        let desired = self.desired(
            index,
            binding.claim,
            Some(storage),
            self.settings.cloud.main_kind().service(),
        );
        unsupported_volume(&desired, &skip)
    }

    pub fn desired<'a>(
        &'a self,
        index: &'a Index,
        claim: &'a Claim,
        storage: Option<&StorageObject>,
        service: Service,
    ) -> Desired<'a> {
        self.render(index, claim, storage, service, &mut Values::default())
    }

    fn render<'a>(
        &'a self,
        index: &'a Index,
        claim: &'a Claim,
        storage: Option<&StorageObject>,
        service: Service,
        values: &mut Values,
    ) -> Desired<'a> {
        let namespace = index.namespace_of(claim);
        let (snapshot_name, snapshot_content_name) =
            match storage.map(|storage| (&storage.link, &storage.id.name)) {
                Some((Link::Snapshot { name, .. }, content)) => (&**name, &**content),
                _ => ("", ""),
            };
        // A template that reads what is no longer known of a deleted claim fails.
        let live = Some(claim).filter(|claim| claim.state != ClaimState::Deleted);
        let fields = Fields {
            name: &claim.id.name,
            namespace: &claim.id.namespace,
            pv_name: claim.volume_name.as_deref().unwrap_or_default(),
            storage_class: claim.class.name(),
            snapshot_name,
            snapshot_content_name,
            labels: live.map(|claim| &claim.labels),
            annotations: live.map(|claim| &claim.annotations),
            namespace_labels: namespace.map(|namespace| &namespace.labels),
            namespace_annotations: namespace.map(|namespace| &namespace.annotations),
            tables: None,
            owner: live.and_then(|claim| index.owner_chain(claim, &self.settings).fields()),
        };
        let (settings, templates) = (&self.settings, &self.templates);
        Desired::new(
            claim,
            &mut RenderContext {
                index,
                settings,
                templates,
                service,
                fields,
                values,
            },
        )
    }
}

fn untag_input<'a>(
    index: &'a Index,
    resource: &ResourceId,
    storage_objects: &[StorageId],
) -> PlanInput<'a> {
    let others = index
        .storage_objects_of(resource)
        .filter(|other| !storage_objects.contains(&other.id));
    PlanInput {
        goal: Goal::Untag,
        ending: storage_objects
            .iter()
            .filter_map(|id| record_to_delete(index, index.storage(id)?, resource))
            .collect(),
        unseen: others
            .filter_map(|other| own_record(index, other, resource))
            .collect(),
        ..PlanInput::default()
    }
}

/// `None` if the storage object has no record that can be read.
fn own_record(index: &Index, storage: &StorageObject, resource: &ResourceId) -> Option<Record> {
    Some(
        Record::decode(index.record(storage)?, resource)
            .ok()?
            .into_own(),
    )
}

/// One that is deleted only in memory has yet to be deleted on its storage object.
fn record_to_delete<'a>(
    index: &Index,
    storage: &'a StorageObject,
    resource: &ResourceId,
) -> Option<(&'a StorageObject, Record)> {
    Some((
        storage,
        own_record(index, storage, resource)
            .or_else(|| index.is_unsaved(&storage.id).then(Record::default))?,
    ))
}

/// k8s-pvc-tagger tags a volume if either it or its claim names a provisioner. A snapshot goes by its claim alone.
fn has_provisioner(Binding { storage, claim }: Binding) -> bool {
    claim.is_dynamic() || storage.is_provisioned
}
