//! Recognises the tags that a plan takes away only because it was not given the controller's flags.

use pvc_tagger_core::model::{CopyList, Service, StringMap};
use pvc_tagger_core::plan::{Change, ChangeKind};
use pvc_tagger_core::planner::ClaimInput;
use pvc_tagger_core::record::Source;

use crate::commands::cluster_view::ClusterView;
use crate::output::count;

/// Whether `change` undoes the work of a flag that these settings lack altogether.
pub fn explains(
    cluster_view: &ClusterView,
    service: Service,
    members: &[ClaimInput],
    change: &Change,
) -> bool {
    if !matches!(change.kind, ChangeKind::Removed | ChangeKind::Restored) || change.is_key_rule() {
        return false;
    }
    let settings = cluster_view.planner.settings();
    // The record does not tell a copied label from an annotation's tag, but the label is still there to see.
    let was_copied = |list: &CopyList, from: &StringMap| {
        let is_its_key =
            |key| service.identity(&service.rewrite_key(key)) == service.identity(&change.key);
        *list == CopyList::default() && from.keys().any(is_its_key)
    };
    members.iter().any(|member| {
        let claim = member.desired.claim;
        match member.record.source(&service.identity(&change.key)) {
            Some(Source::Flag) => settings.default_tags.entries.is_empty(),
            Some(Source::Claim) => {
                was_copied(&settings.copy_labels, &claim.labels)
                    || was_copied(&settings.copy_annotations, &claim.annotations)
            }
            Some(Source::Namespace) => {
                let namespace = cluster_view.index.namespace_of(claim);
                namespace.is_some_and(|namespace| {
                    was_copied(&settings.copy_namespace_labels, &namespace.labels)
                })
            }
            Some(Source::OwnerLabel | Source::OuterOwner) => {
                let owner = cluster_view.index.owner_chain(claim, settings).outermost();
                owner.is_some_and(|owner| was_copied(&settings.copy_owner_labels, &owner.labels))
            }
            _ => false,
        }
    })
}

pub fn note(removals: usize) -> String {
    format!(
        "{} would go only because this command lacks the --default-tags or --copy flags that set them; \
         to plan with the controller's flags, pass --from-deployment NAMESPACE/NAME",
        count(removals, "tag")
    )
}
