//! Most claims of a fleet have the same annotations, and many the same labels. One copy is kept of each.

use std::num::NonZeroUsize;

use lru::LruCache;

use crate::model::StringMap;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(512).expect("it is not zero");
/// A larger one is unlikely to come again, and would outlive its claim here.
const MAX_BYTES: usize = 1024;

pub(super) struct RecentPairs(LruCache<StringMap, ()>);

impl Default for RecentPairs {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED))
    }
}

impl RecentPairs {
    pub fn share(&mut self, pairs: &mut StringMap) {
        if let Some((shared, ())) = self.0.get_key_value(pairs) {
            *pairs = shared.clone();
        } else if pairs.bytes() <= MAX_BYTES {
            self.0.put(pairs.clone(), ());
        }
    }
}
