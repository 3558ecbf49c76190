//! What a resource's claims and volumes say about its use.

use super::{Collection, Index};
use crate::model::{Holder, Link, ResourceId, Usage};

impl Index {
    /// Whether the claims that reach `resource` use it. Where they do not say, its `attachment` in the cloud decides.
    pub fn usage(&self, resource: &ResourceId, attachment: Usage) -> Usage {
        let said = |holder: &Holder| match self.binding(holder) {
            Some(binding) if !self.is_out_of_sight(holder) => binding.claim.usage,
            _ => Usage::Unknown,
        };
        let claimed =
            self.holders_of(resource).filter(|holder| !holder.is_released() && matches!(holder.link, Link::Claim(_)));
        Usage::judge(claimed.map(said), attachment)
    }

    /// When the last of the resource's released PersistentVolumes lost its claim, as far as Kubernetes records it.
    pub fn last_release(&self, resource: &ResourceId) -> Option<i64> {
        self.holders_of(resource).filter_map(|holder| holder.released.as_ref()?.since).max()
    }

    pub(crate) fn has_unwatched_claim(&self, resource: &ResourceId) -> bool {
        let is_unbound = |holder: &&Holder| !holder.is_released() && self.binding(holder).is_none();
        let mut namespaces = self.holders_of(resource).filter(is_unbound).filter_map(|holder| holder.link.namespace());
        namespaces.any(|namespace| self.feed_state(Collection::Claims, namespace).is_none())
    }
}
