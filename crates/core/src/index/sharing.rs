//! Most claims of a cluster have the same annotations, and many the same labels. One copy is kept of each.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;

use super::{Binding, Index};
use crate::model::{Link, Object, StringMap};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(512).expect("it is not zero");
/// A larger one is unlikely to come again, and would outlive its claim here.
const MAX_BYTES: usize = 1024;

pub(super) struct RecentMaps(LruCache<StringMap, ()>);

impl Default for RecentMaps {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED))
    }
}

impl RecentMaps {
    pub fn share(&mut self, pairs: &mut StringMap) {
        if let Some((shared, ())) = self.0.get_key_value(pairs) {
            *pairs = shared.clone();
        } else if pairs.bytes() <= MAX_BYTES {
            self.0.put(pairs.clone(), ());
        }
    }
}

impl Index {
    /// A claim and its volume repeat each other's names, and many claims repeat their namespace's. One copy is kept of each.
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
                self.recent_maps.share(&mut claim.labels);
                self.recent_maps.share(&mut claim.annotations);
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
