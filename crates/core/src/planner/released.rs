//! Volumes without a claim, and what the flags, the policies, the class and the Namespace still say about them.

use super::{Goal, PlanInput, Planner, own_record};
use crate::desired::{Desired, Level, Tag, Values};
use crate::index::{Binding, Index, WatchId, WatchedKind};
use crate::model::{Claim, Policy, ResourceId, Service, StorageKind, StorageObject};

/// For how long after its claim has gone Kubernetes may still be deleting a volume.
const DELETING_SECONDS: i64 = 3600;

impl Planner {
    /// The PersistentVolume that stands for a volume without a claim: one that is on offer, or else the last to be
    /// released. `None` if the volume has a claim or may have one, or if these settings leave it alone.
    pub fn unclaimed<'a>(
        &self,
        index: &'a Index,
        resource: &ResourceId,
        now: i64,
    ) -> Option<&'a StorageObject> {
        let settings = &self.settings;
        let volumes = WatchId {
            watched_kind: WatchedKind::Storage(StorageKind::PersistentVolume),
            namespace: None,
        };
        let is_left_alone = |storage: &StorageObject| {
            self.resource(storage).is_err()
                || storage.released.as_ref().is_some_and(|released| {
                    let may_be_deleted = !released.is_retained
                        && released.since.is_none_or(|at| now - at < DELETING_SECONDS);
                    may_be_deleted || (settings.skip_static_volumes && !storage.is_provisioned)
                })
        };
        if !settings.lifecycle.concerns_released_volumes()
            || resource.kind().is_snapshot()
            || index.is_unavailable(&volumes)
            || !index.is_unclaimed(resource)
            || index.storage_objects_of(resource).any(is_left_alone)
        {
            return None;
        }
        let order = |storage: &&'a StorageObject| {
            (
                !storage.is_released(),
                storage.released.as_ref().map(|it| it.since),
                &storage.id,
            )
        };
        index.storage_objects_of(resource).max_by_key(order)
    }

    /// Returns the input, and whether the volume's class or Namespace has the ignore annotation.
    pub(super) fn unclaimed_input<'a>(
        &'a self,
        index: &'a Index,
        resource: &ResourceId,
        storage: &'a StorageObject,
    ) -> (PlanInput<'a>, bool) {
        let mut input = PlanInput {
            subject: storage.link.claim(),
            ..PlanInput::default()
        };
        let Some(claim) = index.deleted_claim(storage) else {
            return (input, false);
        };
        let mut member = self.member(
            index,
            resource,
            Binding { storage, claim },
            &mut Values::default(),
        );
        let is_ignored = member.desired.ignored.is_some();
        if self.settings.lifecycle.tag_released_volumes {
            keep_certain_tags(&mut member.desired, index, resource.service());
            let others = index
                .storage_objects_of(resource)
                .filter(|other| other.id != storage.id);
            input.unbound = others
                .filter_map(|other| own_record(index, other, resource))
                .collect();
            (input.goal, input.members) = (Goal::Released, vec![member]);
        }
        (input, is_ignored)
    }
}

/// Nothing will correct a tag of a released volume, so none is written on a guess.
fn keep_certain_tags(desired: &mut Desired, index: &Index, service: Service) {
    let claim = desired.claim;
    let namespace_labels = index.namespace_of(claim).map(|namespace| &namespace.labels);
    let undecided: Vec<_> = index
        .policies()
        .filter(|policy| policy.applies_to(claim, namespace_labels).is_none())
        .collect();
    let has_lost_a_source = has_lost_a_source(index, claim);
    desired.tags.retain(|identity, tag| {
        let is_blank = tag.value.as_deref() == Some("") && tag.written.template.contains("{{");
        let may_be_overridden = desired
            .unknown_sources
            .iter()
            .any(|unknown| unknown.is_unreadable() && unknown.level > tag.written.origin.level);
        let is_contested = undecided
            .iter()
            .any(|policy| may_decide(policy, identity, tag, service));
        !(has_lost_a_source || is_blank || may_be_overridden || is_contested)
    });
}

/// Whether a source was watched and no longer is. A lower one must not take its keys for good meanwhile.
fn has_lost_a_source(index: &Index, claim: &Claim) -> bool {
    let namespace = &claim.id.namespace;
    let sources = [
        (
            WatchedKind::Namespaces,
            index.namespace(namespace).is_some(),
        ),
        (
            WatchedKind::Classes,
            index.class(claim.class.name()).is_some(),
        ),
        (WatchedKind::Policies, index.policies().next().is_some()),
    ];
    sources
        .into_iter()
        .any(|(watched_kind, was_seen)| was_seen && index.is_stale(watched_kind, namespace))
}

/// Whether a policy that may have selected the claim renames or removes the key, or would give it another value. One
/// that selects by the claim's labels gives a released volume no values.
fn may_decide(policy: &Policy, identity: &str, tag: &Tag, service: Service) -> bool {
    let gives_values = policy
        .selects
        .as_ref()
        .is_none_or(|selects| selects.claims.is_empty());
    let sections = [
        (Level::PolicyDefault, &policy.defaults),
        (Level::Enforced, &policy.enforced),
    ];
    let higher = sections
        .into_iter()
        .filter(|(level, _)| gives_values && *level >= tag.written.origin.level);
    let named = higher.flat_map(|(_, entries)| entries.keys());
    named
        .chain(policy.rename.keys())
        .chain(&policy.remove)
        .any(|key| service.key_id(key) == identity)
}
