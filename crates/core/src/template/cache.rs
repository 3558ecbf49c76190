//! Parsed templates by their text, within a bound on memory. The least recently used go first.

use std::sync::Arc;

use lru::LruCache;

use super::{Template, TemplateError, budget};

/// The memory, roughly, that parsed templates may take.
const MAX_BYTES: usize = 12 << 20;

pub(super) type Compiled = Arc<Result<Template, TemplateError>>;

pub(super) struct Cache {
    compiled: LruCache<Box<str>, Compiled>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            compiled: LruCache::unbounded(),
            bytes: 0,
        }
    }
}

impl Cache {
    pub(super) fn get(&mut self, source: &str) -> Option<Compiled> {
        self.compiled.get(source).cloned()
    }

    pub(super) fn insert(&mut self, source: &str, compiled: Compiled) {
        if self.compiled.put(source.into(), compiled).is_none() {
            self.bytes += memory(source);
        }
        while self.bytes > MAX_BYTES
            && let Some((oldest, _)) = self.compiled.pop_lru()
        {
            self.bytes -= memory(&oldest);
        }
    }
}

/// A table of functions, the syntax nodes, and the call that meters each reference.
fn memory(source: &str) -> usize {
    let references = source.matches(['.', '$']).count();
    2048 + source.len() + 700 * budget::marks(source) + 1400 * references
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_templates_stays_within_the_bound_and_spares_one_in_use() {
        let mut cache = Cache::default();
        let compiled = Arc::new(Err(TemplateError::TooDeep));
        let flood = |number: usize| format!("{number}{}", "{{1}}".repeat(100));
        cache.insert("{{ .Name }}", compiled.clone());
        for number in 0..200 {
            cache.insert(&flood(number), compiled.clone());
            cache.insert(&flood(number), compiled.clone());
            assert!(cache.get("{{ .Name }}").is_some());
        }
        let held: usize = cache
            .compiled
            .iter()
            .map(|(source, _)| memory(source))
            .sum();
        assert_eq!(cache.bytes, held);
        assert!((MAX_BYTES / 2..=MAX_BYTES).contains(&held));
        assert!(cache.get(&flood(0)).is_none());
    }
}
