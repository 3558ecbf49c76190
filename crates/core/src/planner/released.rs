//! What the flags, the policies, the class and the Namespace still say about a volume whose claim is gone.

use super::Planner;
use crate::desired::{Context, Desired, Level, Tag, Values, rejections};
use crate::index::{Collection, Index};
use crate::lifecycle::Additions;
use crate::model::{Claim, ClaimClass, Holder, Link, ObjectRef, Pairs, Policy, Released, Service, Usage};
use crate::template::Fields;

#[derive(Default)]
pub(crate) struct Inheritance {
    pub additions: Additions,
    /// Whether its class or its Namespace has the ignore annotation.
    pub is_ignored: bool,
}

impl Planner {
    pub(crate) fn inheritance(
        &self,
        index: &Index,
        volume: &Holder,
        released: &Released,
        service: Service,
    ) -> Inheritance {
        let Link::Claim(reference) = &volume.link else { return Inheritance::default() };
        let claim = Claim {
            // Without a name it belongs to no StatefulSet: one of that name today may be a stranger.
            id: ObjectRef { name: "".into(), ..reference.clone() },
            created: 0,
            terminating: false,
            labels: Pairs::default(),
            annotations: Pairs::default(),
            class: ClaimClass::Named(released.storage_class.clone()),
            volume_name: None,
            is_bound: false,
            owner_refs: Box::default(),
            usage: Usage::Unknown,
        };
        let namespace = index.namespace_of(&claim);
        // The claim's labels, annotations and owner are unknown, so a template that reads them fails.
        let fields = Fields {
            name: &reference.name,
            namespace: &reference.namespace,
            pv_name: &volume.id.name,
            storage_class: &released.storage_class,
            namespace_labels: namespace.map(|namespace| &namespace.labels),
            namespace_annotations: namespace.map(|namespace| &namespace.annotations),
            ..Fields::default()
        };
        let (settings, templates, values) = (&self.settings, &self.templates, &mut Values::default());
        let desired = Desired::new(&claim, &mut Context { index, settings, templates, service, fields, values });

        let (mut additions, is_ignored) = (Additions::default(), desired.hands_off.is_some());
        if has_lost_a_source(index, &claim) {
            return Inheritance { additions, is_ignored };
        }
        let rejections = rejections(&desired, service);
        let namespace_labels = namespace.map(|namespace| &namespace.labels);
        let undecided: Vec<_> =
            index.policies().filter(|policy| policy.applies_to(&claim, namespace_labels).is_none()).collect();
        for (identity, tag) in desired.tags.iter().filter(|(_, tag)| is_certain(&desired, tag)) {
            let is_allowed = rejections.iter().all(|rejection| rejection.identity != identity.as_str());
            let is_contested = undecided.iter().any(|policy| would_contest(policy, identity, tag, service));
            if let Some(value) = tag.value.as_ref().filter(|_| is_allowed && !is_contested) {
                additions.push(&tag.key, value, &tag.written.origin.to_string());
            }
        }
        Inheritance { additions, is_ignored }
    }
}

/// Whether a source was watched and no longer is. A lower one must not take its keys for good meanwhile.
fn has_lost_a_source(index: &Index, claim: &Claim) -> bool {
    let namespace = &claim.id.namespace;
    let sources = [
        (Collection::Namespaces, index.namespace(namespace).is_some()),
        (Collection::Classes, index.class(claim.class.name()).is_some()),
        (Collection::Policies, index.policies().next().is_some()),
    ];
    sources.into_iter().any(|(collection, was_seen)| was_seen && index.is_stale(collection, namespace))
}

/// Whether `policy` would have a say in the tag. Without the Namespace, nobody can tell if its selector matched.
fn would_contest(policy: &Policy, identity: &str, tag: &Tag, service: Service) -> bool {
    let sections = [(Level::PolicyDefault, &policy.defaults), (Level::Enforced, &policy.enforced)];
    let higher = sections.into_iter().filter(|(level, _)| *level >= tag.written.origin.level);
    higher.flat_map(|(_, entries)| entries.keys()).any(|key| service.identity(&service.rewrite_key(key)) == identity)
}

/// Nothing will ever correct the tag, so it is not written on a guess.
fn is_certain(desired: &Desired, tag: &Tag) -> bool {
    let origin = tag.written.origin;
    let is_blank = tag.value.as_deref() == Some("") && tag.written.template.contains("{{");
    let may_be_overridden = desired.gaps.iter().any(|gap| gap.is_unreadable() && gap.level > origin.level);
    let depends_on_labels = desired.policies.iter().any(|policy| {
        policy.id == *origin.object && policy.selects.as_ref().is_some_and(|selects| !selects.claims.is_empty())
    });
    !is_blank && !may_be_overridden && !depends_on_labels
}
