//! Tags that were refused on resources which accepted others, as when IAM allows only some keys.

use std::num::NonZeroUsize;

use lru::LruCache;
use pvc_tagger_core::model::{ResourceId, StringMap};

const MAX_SUSPECTS: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");
/// On how many resources a tag must be refused before it is blamed for a whole batch.
const WITNESSES: usize = 3;

pub struct Suspects(LruCache<(String, String), Vec<ResourceId>>);

impl Default for Suspects {
    fn default() -> Self {
        Self(LruCache::new(MAX_SUSPECTS))
    }
}

impl Suspects {
    pub fn refused(&mut self, tags: &StringMap, on: &ResourceId) {
        for tag in tags.iter() {
            let witnesses = self.0.get_or_insert_mut(owned(tag), Vec::new);
            if witnesses.len() < WITNESSES && !witnesses.contains(on) {
                witnesses.push(on.clone());
            }
        }
    }

    pub fn accepted(&mut self, tags: &StringMap) {
        for tag in tags.iter() {
            self.0.pop(&owned(tag));
        }
    }

    pub fn among(&self, tags: &StringMap) -> StringMap {
        tags.filter(|key, value| self.0.contains(&owned((key, value))))
    }

    pub fn suspicion(&self, tags: &StringMap) -> Suspicion {
        match tags
            .iter()
            .map(|tag| self.0.peek(&owned(tag)).map_or(0, Vec::len))
            .min()
        {
            None | Some(0) => Suspicion::Clear,
            Some(WITNESSES..) => Suspicion::Proven,
            Some(_) => Suspicion::Suspected,
        }
    }
}

/// What is known against every one of some tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    Clear,
    Suspected,
    Proven,
}

fn owned((key, value): (&str, &str)) -> (String, String) {
    (key.to_owned(), value.to_owned())
}
