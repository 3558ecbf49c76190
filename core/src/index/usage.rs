//! What claims and volumes say about their use. Few say anything, so it is kept beside them.

use std::collections::HashMap;
use std::sync::Arc;

use super::update::name_of;
use super::{Affected, Collection, Index, Update};
use crate::objects::{Claim, Holder, HolderId, Link};
use crate::owner::OwnerLink;
use crate::resource::ResourceId;
use crate::usage::{Released, Usage};

#[derive(Default)]
pub(super) struct Usages {
    /// By uid.
    claims: HashMap<Arc<str>, Usage>,
    released: HashMap<HolderId, Released>,
}

impl Update {
    /// The same update, without what it says about use.
    #[must_use]
    pub fn without_usage(self) -> Self {
        match self {
            Self::DetailedClaim(claim, links, _) => Self::DetailedClaim(claim, links, Usage::Unknown),
            Self::ReleasedVolume(holder, _) => Self::Holder(holder),
            other => other,
        }
    }
}

impl Index {
    /// What the claim's `Unused` condition says.
    pub fn claim_usage(&self, claim: &Claim) -> Usage {
        self.usages.claims.get(&claim.id.uid).copied().unwrap_or_default()
    }

    /// Whether the claims that reach `resource` use it. Where they do not say, its `attachment` in the cloud decides.
    pub fn usage(&self, resource: &ResourceId, attachment: Usage) -> Usage {
        let said = |holder: &Holder| match self.binding(holder) {
            Some(binding) if !self.is_out_of_sight(holder) => self.claim_usage(binding.claim),
            _ => Usage::Unknown,
        };
        let claimed =
            self.holders_of(resource).filter(|holder| !holder.released && matches!(holder.link, Link::Claim(_)));
        Usage::judge(claimed.map(said), attachment)
    }

    pub fn released(&self, volume: &Holder) -> Option<&Released> {
        self.usages.released.get(&volume.id)
    }

    /// When the last of the resource's released PersistentVolumes lost its claim, as far as Kubernetes records it.
    pub fn last_release(&self, resource: &ResourceId) -> Option<i64> {
        self.holders_of(resource).filter_map(|holder| self.released(holder)?.since).max()
    }

    pub(crate) fn has_unwatched_claim(&self, resource: &ResourceId) -> bool {
        let unbound = self.holders_of(resource).filter(|holder| !holder.released && self.binding(holder).is_none());
        let mut namespaces = unbound.filter_map(|holder| holder.link.namespace());
        namespaces.any(|namespace| self.feed_state(Collection::Claims, namespace).is_none())
    }

    pub(super) fn put_claim_with_usage(&mut self, claim: Box<Claim>, links: Vec<OwnerLink>, usage: Usage) -> Affected {
        let (name, uid) = (name_of(&claim), claim.id.uid.clone());
        let before = self.take_claim_usage(&name.0, &name.1);
        if usage != Usage::Unknown {
            self.usages.claims.insert(uid, usage);
        }
        let mut affected = self.put_claim(name.clone(), Some(claim), links);
        if affected.holders.is_empty() && usage != before {
            let volume = self.claim(&name.0, &name.1).and_then(|claim| self.volume_of(claim));
            affected.holders.extend(volume.map(|volume| volume.id.clone()));
        }
        affected
    }

    pub(super) fn take_claim_usage(&mut self, namespace: &str, name: &str) -> Usage {
        let uid = self.claim(namespace, name).map(|claim| claim.id.uid.clone());
        uid.and_then(|uid| self.usages.claims.remove(&uid)).unwrap_or_default()
    }

    pub(super) fn put_holder_with_release(&mut self, holder: Box<Holder>, released: Option<Released>) -> Affected {
        let id = holder.id.clone();
        let before = self.take_release(&id);
        let mut affected = self.put_holder(holder);
        if self.holder(&id).is_none() {
            return affected;
        }
        if affected.holders.is_empty() && released != before {
            affected.holders.push(id.clone());
        }
        self.usages.released.extend(released.map(|released| (id, released)));
        affected
    }

    pub(super) fn take_release(&mut self, volume: &HolderId) -> Option<Released> {
        self.usages.released.remove(volume)
    }
}
