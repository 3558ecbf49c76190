//! A claim's plan without a volume: the tags that it would get on one that has none yet, and its problems.
//!
//! The claim need not be in the index, and nothing is changed. Tags already in the cloud, and other claims that share
//! the resource, are not taken into account.

mod mistakes;
mod unjudged;
mod violation;

use std::collections::BTreeMap;

pub use mistakes::{Mistake, mistakes, rule_mistakes};
pub use unjudged::needs_namespace;
pub use violation::{PolicyViolation, ViolationKind};

use crate::handle::Provisions;
use crate::index::{Binding, Index, WatchedKind};
use crate::model::{
    Claim, ClaimClass, Kind, Link, ObjectKind, Observed, Problem, ResourceId, Service, StorageId,
    StorageKind, StorageObject, StringMap,
};
use crate::plan::PlanContext;
use crate::planner::{ClaimInput, PlanInput, Planner, Skip};
use crate::{handle, plan, planner};

/// As long as the name that a provisioner would choose.
const UNBORN_VOLUME: &str = "pvc-00000000-0000-0000-0000-000000000000";

#[derive(Debug)]
pub struct Preview {
    /// The service whose rules apply, or why the volume is not tagged.
    pub service: Result<Service, Skip>,
    /// The claim's own, or else the cluster's default one.
    pub class: ClaimClass,
    /// As the cloud would store them.
    pub tags: StringMap,
    /// For each of `tags`, where it was written down.
    pub sources: BTreeMap<String, String>,
    /// Why only enforced tags are applied.
    pub ignored: Option<String>,
    pub problems: Vec<Problem>,
    violations: Vec<PolicyViolation>,
}

impl Preview {
    /// The required keys that the claim lacks, and its values that a rule does not allow. A key that is unknown, since
    /// its template fails or a source cannot be read or watched, is not among them.
    pub fn violations(&self) -> &[PolicyViolation] {
        &self.violations
    }
}

/// Goes by the PV that the claim names, else by its StorageClass or the default one, else by the cloud's usual disk.
/// `volume` is that PV, if it comes from a manifest and so is not in the index.
pub fn preview(
    planner: &Planner,
    index: &Index,
    claim: &Claim,
    volume: Option<&StorageObject>,
) -> Preview {
    let volume = volume.or_else(|| index.volume_of(claim));
    let is_bound = claim.bound_to().is_some();

    let mut claim = claim.clone();
    let volume_name = claim
        .volume_name
        .get_or_insert_with(|| UNBORN_VOLUME.into())
        .clone();
    let gets_default_class = claim.class == ClaimClass::Default && volume.is_none() && !is_bound;
    if let Some(class) = index.default_class().filter(|_| gets_default_class) {
        claim.class = ClaimClass::Named((*class.parent.id.name).into());
    }

    let volumes = WatchedKind::Storage(StorageKind::PersistentVolume);
    let resource = match volume {
        Some(storage) => planner
            .resource_of(Binding {
                storage,
                claim: &claim,
            })
            .cloned(),
        None if is_bound && index.is_complete(volumes, &claim.id.namespace) => {
            Err(Skip::OtherStorage)
        }
        None => {
            provisioned_kind(planner, index, &claim).map(|kind| ResourceId::new(kind, "the volume"))
        }
    };
    let empty_volume = StorageObject::new(
        StorageId {
            kind: StorageKind::PersistentVolume,
            name: volume_name,
        },
        None,
        Link::None,
    );
    match resource {
        Ok(resource) => tagged(
            planner,
            index,
            Binding {
                storage: &empty_volume,
                claim: &claim,
            },
            &resource,
        ),
        Err(skip) => skipped(planner, index, &claim, skip),
    }
}

fn provisioned_kind(planner: &Planner, index: &Index, claim: &Claim) -> Result<Kind, Skip> {
    let cloud = planner.settings().cloud;
    let provisioner = index
        .class(claim.class.name())
        .map_or("", |class| &class.provisioner);
    match handle::provisions(provisioner) {
        Provisions::Unknown => Ok(cloud.main_kind()),
        Provisions::Resources(kind) if kind.service().cloud() == cloud => Ok(kind),
        Provisions::Resources(_) | Provisions::OtherStorage => Err(Skip::OtherStorage),
    }
}

fn tagged(
    planner: &Planner,
    index: &Index,
    Binding { storage, claim }: Binding<'_>,
    resource: &ResourceId,
) -> Preview {
    let desired = planner.desired(index, claim, None, resource.service());
    let plan_input = PlanInput {
        goal: planner::Goal::Claims,
        members: vec![ClaimInput::new(storage, desired)],
        ..PlanInput::default()
    };
    let plan = plan::plan(
        resource,
        &plan_input,
        &Observed::read(StringMap::default()),
        planner.settings(),
        &PlanContext::default(),
    );
    let (desired, tags) = (&plan_input.members[0].desired, plan::to_set(&plan.changes));
    let applied = desired
        .tags
        .values()
        .filter(|tag| tags.contains_key(&tag.key));
    let sources = applied.map(|tag| {
        (
            tag.key.clone(),
            tag.written.origin.describe(&tag.written.key, &tag.key),
        )
    });
    Preview {
        service: Ok(resource.service()),
        class: claim.class.clone(),
        sources: sources.collect(),
        ignored: desired.ignored.map(|why| why.to_string()),
        problems: plan.problems.into_iter().flatten().collect(),
        violations: violation::find(desired, index, planner.settings(), resource.service()),
        tags,
    }
}

fn skipped(planner: &Planner, index: &Index, claim: &Claim, skip: Skip) -> Preview {
    let service = planner.settings().cloud.main_kind().service();
    let desired = planner.desired(index, claim, None, service);
    let mut problems = Vec::from_iter(planner::unsupported_volume(&desired, &skip));
    // A wrong --cloud must not make a broken annotation pass.
    if desired.ignored.is_none() {
        let kind = ObjectKind::PersistentVolumeClaim;
        let found = mistakes(
            planner,
            Some(&kind),
            &claim.id.to_string(),
            &claim.annotations,
            &claim.labels,
        );
        problems.extend(found.into_iter().map(|mistake| mistake.of(&claim.id)));
    }
    Preview {
        service: Err(skip),
        class: claim.class.clone(),
        tags: StringMap::default(),
        sources: BTreeMap::new(),
        ignored: desired.ignored.map(|why| why.to_string()),
        problems,
        violations: Vec::new(),
    }
}
