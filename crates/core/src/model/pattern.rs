//! A rule's regular expression.
//!
//! `\w` stands for 140,000 characters, and `[\w.-]{1,128}` compiles to 128 copies of them. Whether a value matches
//! depends only on the characters that it has, so a pattern is compiled for ASCII and the value's other characters.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use lru::LruCache;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{Compiler, Config, WhichCaptures};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};

use super::{RuleError, clip, printable};

pub(super) const MAX_PATTERN_BYTES: usize = 4096;
/// The most memory for one compiled pattern, and for all that are kept.
const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_CACHED_BYTES: usize = 16 << 20;

/// It must match a value whole.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pattern(pub Arc<str>);

/// A pattern, and the characters beyond ASCII that it is compiled for.
type CacheKey = (Arc<str>, BTreeSet<char>);

struct PatternCache {
    compiled: LruCache<CacheKey, Arc<PikeVM>>,
    bytes: usize,
}

static CACHE: LazyLock<Mutex<PatternCache>> = LazyLock::new(|| {
    Mutex::new(PatternCache {
        compiled: LruCache::unbounded(),
        bytes: 0,
    })
});

impl Pattern {
    pub fn new(written: String) -> Result<Self, RuleError> {
        if written.len() > MAX_PATTERN_BYTES {
            return Err(RuleError::PatternTooLong);
        }
        let pattern = Self(written.into());
        pattern.compiled_for("")?;
        Ok(pattern)
    }

    pub fn matches(&self, value: &str) -> bool {
        self.compiled_for(value)
            .is_ok_and(|matcher| matcher.is_match(&mut matcher.create_cache(), value))
    }

    fn compiled_for(&self, value: &str) -> Result<Arc<PikeVM>, RuleError> {
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (
            self.0.clone(),
            value.chars().filter(|c| !c.is_ascii()).collect(),
        );
        if let Some(matcher) = cache().compiled.get(&key) {
            return Ok(matcher.clone());
        }
        let matcher = Arc::new(compile(&key)?);
        cache().insert(key, matcher.clone());
        Ok(matcher)
    }
}

impl PatternCache {
    fn insert(&mut self, key: CacheKey, matcher: Arc<PikeVM>) {
        // The key and the entry itself are counted at the most that they can take.
        let size = |matcher: &PikeVM| matcher.get_nfa().memory_usage() + 2 * MAX_PATTERN_BYTES;
        self.bytes += size(&matcher);
        self.bytes -= self
            .compiled
            .put(key, matcher)
            .map_or(0, |replaced| size(&replaced));
        while self.bytes > MAX_CACHED_BYTES
            && let Some((_, oldest)) = self.compiled.pop_lru()
        {
            self.bytes -= size(&oldest);
        }
    }
}

fn compile((written, others): &CacheKey) -> Result<PikeVM, RuleError> {
    let parsed = regex_syntax::parse(written).map_err(|error| bad_pattern(&error.to_string()))?;
    let ranges = others.iter().map(|&c| ClassUnicodeRange::new(c, c));
    let alphabet = ClassUnicode::new(ranges.chain([ClassUnicodeRange::new('\0', '\x7f')]));
    let anchored = Hir::concat(vec![
        Hir::look(Look::Start),
        narrowed(parsed, &alphabet),
        Hir::look(Look::End),
    ]);
    // A pattern that was accepted must not fail for a value that has more characters.
    let limit = if others.is_empty() {
        MAX_COMPILED_BYTES
    } else {
        MAX_CACHED_BYTES
    };
    let config = Config::new()
        .nfa_size_limit(Some(limit))
        .which_captures(WhichCaptures::None);
    let nfa = Compiler::new().configure(config).build_from_hir(&anchored);
    nfa.and_then(PikeVM::new_from_nfa)
        .map_err(|_| RuleError::PatternTooLarge)
}

/// The same expression, with only those characters in its classes that `alphabet` has.
fn narrowed(expression: Hir, alphabet: &ClassUnicode) -> Hir {
    let each = |parts: Vec<Hir>| {
        parts
            .into_iter()
            .map(|part| narrowed(part, alphabet))
            .collect()
    };
    match expression.into_kind() {
        HirKind::Class(Class::Unicode(mut class)) => {
            class.intersect(alphabet);
            Hir::class(Class::Unicode(class))
        }
        HirKind::Repetition(repetition) => Hir::repetition(Repetition {
            sub: Box::new(narrowed(*repetition.sub, alphabet)),
            ..repetition
        }),
        HirKind::Capture(group) => narrowed(*group.sub, alphabet),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Class(bytes) => Hir::class(bytes),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}

/// The library's message draws the pattern over several lines, and ends with the cause.
fn bad_pattern(message: &str) -> RuleError {
    let cause = message
        .lines()
        .last()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    RuleError::BadPattern(printable(&clip(cause, 200)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_what_it_would_with_all_of_unicode() {
        let patterns = [
            r"[\w.-]{1,12}",
            r"(?i)straße|k+",
            r"\p{Han}+\d?",
            r"[^a-z]*",
            r".\b.",
            r"é{2}|",
        ];
        let values = [
            "",
            "a.b-c",
            "Zoë",
            "東京٣",
            "STRAßE",
            "\u{212a}k",
            "é!",
            "éé",
            "a b",
            "🙂",
            "a\n",
        ];
        for written in patterns {
            let (ours, whole) = (
                Pattern::new(written.into()).unwrap(),
                PikeVM::new(&format!("^(?:{written})$")).unwrap(),
            );
            for value in values {
                assert_eq!(
                    ours.matches(value),
                    whole.is_match(&mut whole.create_cache(), value),
                    "{written} {value:?}"
                );
            }
        }
    }

    #[test]
    fn ordinary_patterns_are_small_and_all_together_are_bounded() {
        let size = |written: &str| {
            compile(&(written.into(), BTreeSet::new()))
                .unwrap()
                .get_nfa()
                .memory_usage()
        };
        assert!(size(r"[\w.-]{1,128}") < 32 << 10);
        for number in 0..30 {
            Pattern::new(format!("[a-ce-g]{{1,{}}}", 10_000 + number)).unwrap();
        }
        assert!(30 * size("[a-ce-g]{1,10000}") > MAX_CACHED_BYTES);
        let cache = CACHE.lock().unwrap();
        let kept: usize = cache
            .compiled
            .iter()
            .map(|(_, matcher)| matcher.get_nfa().memory_usage())
            .sum();
        assert!(kept <= MAX_CACHED_BYTES);
    }
}
