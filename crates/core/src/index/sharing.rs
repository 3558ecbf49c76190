//! A claim and its volume repeat each other's names, and many claims repeat their namespace's. One copy is kept of each.

use std::sync::Arc;

use super::{Binding, Index};
use crate::model::{Link, Object};

impl Index {
    pub(super) fn share_names(&mut self, object: &mut Object) {
        match object {
            Object::Claim(claim) => {
                if let Some(volume) = self.volume_of(claim) {
                    claim.volume_name = Some(volume.id.name.clone());
                    if let Link::Claim(reference) = &volume.link
                        && *reference == claim.id
                    {
                        claim.id = reference.clone();
                    }
                }
                self.share_namespace(&mut claim.id.namespace);
            }
            Object::Storage(volume) => {
                if let Link::Claim(_) = volume.link
                    && let Some(Binding { claim, .. }) = self.binding(volume)
                    && let (id, Some(name)) = (claim.id.clone(), claim.volume_name.clone())
                {
                    (volume.link, volume.id.name) = (Link::Claim(id), name);
                }
                if let Link::Claim(reference) = &mut volume.link {
                    self.share_namespace(&mut reference.namespace);
                }
            }
            _ => {}
        }
    }

    fn share_namespace(&self, namespace: &mut Arc<str>) {
        if let Some(shared) = self.claims.shared_namespace(namespace) {
            *namespace = shared.clone();
        }
    }
}
