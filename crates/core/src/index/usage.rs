//! What a resource's claims and volumes say about its use.

use super::{Collection, Index};
use crate::model::{Claim, Holder, HolderKind, Link, ResourceId, Usage};
use crate::record::{IdleNotes, Record};

impl Index {
    /// Whether `holder` is a PersistentVolume that has lost its claim, or is on offer.
    pub fn has_no_claim(&self, holder: &Holder) -> bool {
        let is_volume = holder.id.kind == HolderKind::PersistentVolume;
        is_volume && (holder.is_released() || holder.link == Link::None) && self.binding(holder).is_none()
    }

    /// Whether none of the resource's holders has a claim, not even one that is not watched or is still being bound.
    pub fn is_unclaimed(&self, resource: &ResourceId) -> bool {
        self.holders_of(resource).all(|holder| self.has_no_claim(holder))
    }

    /// What is still known of the last claim of a released volume.
    pub(crate) fn deleted_claim(&self, holder: &Holder) -> Option<&Claim> {
        self.deleted_claims.get(&holder.id)
    }

    /// Whether the claims that reach `resource` use it, by their `Unused` conditions.
    pub fn usage(&self, resource: &ResourceId) -> Usage {
        let said = |holder: &Holder| match self.binding(holder) {
            Some(binding) if !self.is_out_of_sight(holder) => binding.claim.usage,
            _ => Usage::Unknown,
        };
        let claimed =
            self.holders_of(resource).filter(|holder| !holder.is_released() && matches!(holder.link, Link::Claim(_)));
        Usage::of_all(claimed.map(said))
    }

    /// When the last of the resource's released PersistentVolumes lost its claim, as far as Kubernetes records it.
    pub fn last_release(&self, resource: &ResourceId) -> Option<i64> {
        self.holders_of(resource).filter_map(|holder| holder.released.as_ref()?.since).max()
    }

    /// Those on the record of the resource's oldest claim.
    pub fn idle_notes(&self, resource: &ResourceId) -> IdleNotes {
        let text = self.bindings(resource).first().and_then(|oldest| self.record(oldest.holder));
        let decoded = text.and_then(|text| Record::decode(text, resource).ok());
        decoded.map(|decoded| decoded.into_own().idle).unwrap_or_default()
    }

    pub(crate) fn has_unwatched_claim(&self, resource: &ResourceId) -> bool {
        let is_unbound = |holder: &&Holder| !holder.is_released() && self.binding(holder).is_none();
        let mut namespaces = self.holders_of(resource).filter(is_unbound).filter_map(|holder| holder.link.namespace());
        namespaces.any(|namespace| self.feed_state(Collection::Claims, namespace).is_none())
    }
}
