//! Annotations that were evidently meant for pvc-tagger, and that it does not read.
//!
//! Any prefix may be another installation's, so only slips count: `k8s-pvc-tager` is one, `k8s-pvc-tagger-eu` is not.

use std::fmt;

use super::{AnnotationKeys, DEFAULT_PREFIX, LEGACY_PREFIX, OVERRIDE, StringMap, quoted};

/// The names, after the prefix, that people write.
const WRITTEN: [&str; 3] = ["tags", "ignore", OVERRIDE];
/// The most that are reported for one object.
const MAX_REPORTED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NearMiss {
    pub written: String,
    pub meant: String,
    /// The key is right, but it is among the labels.
    pub is_label: bool,
}

impl NearMiss {
    /// Those of one object.
    pub fn find(keys: &AnnotationKeys, annotations: &StringMap, labels: &StringMap) -> Vec<Self> {
        let misspelt = annotations.keys().filter_map(|key| {
            let meant = format!("{}/{}", keys.prefix(), name_meant(keys, key)?);
            Some(Self {
                written: key.to_owned(),
                meant,
                is_label: false,
            })
        });
        let misplaced = keys
            .written()
            .filter(|key| labels.contains_key(key) && !annotations.contains_key(key))
            .map(|key| Self {
                written: key.to_owned(),
                meant: key.to_owned(),
                is_label: true,
            });
        misspelt.chain(misplaced).take(MAX_REPORTED).collect()
    }
}

impl fmt::Display for NearMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = quoted(&self.written);
        if self.is_label {
            write!(
                f,
                "the label {written}, which has no effect; make it an annotation"
            )
        } else {
            write!(
                f,
                "the annotation {written}, which has no effect; the one that is read is {}",
                self.meant
            )
        }
    }
}

/// The name that `key` is a slip for. This runs for every annotation of every claim, so the cheap tests come first.
fn name_meant(keys: &AnnotationKeys, key: &str) -> Option<&'static str> {
    let (prefix, name) = key
        .rsplit_once('/')
        .or_else(|| key.rsplit_once(['.', '-', '_', ':']))?;
    if keys.written().any(|known| known == key) {
        return None;
    }
    let is_own = keys.prefixes().any(|own| own == prefix);
    let is_product = [DEFAULT_PREFIX, LEGACY_PREFIX].contains(&prefix);
    let resembles = |right: &&str| {
        name.eq_ignore_ascii_case(right)
            || Slip::between(name.as_bytes(), right.as_bytes()).is_some()
    };
    match WRITTEN.into_iter().find(resembles) {
        Some(right) if is_own => Some(right),
        // Beside a custom prefix, the default one is another installation's.
        Some(right) => {
            (!is_product && keys.prefixes().any(|own| is_slip_for(prefix, own))).then_some(right)
        }
        // A custom prefix may be a company's domain, with annotations for other tools under it.
        None if is_own && is_product => {
            let name = name.to_ascii_lowercase();
            let hints = [
                ("ignor", "ignore"),
                ("skip", "ignore"),
                ("tag", "tags"),
                ("label", "tags"),
                ("overrid", OVERRIDE),
            ];
            hints
                .into_iter()
                .find(|(hint, _)| name.contains(hint))
                .map(|(_, right)| right)
        }
        None => None,
    }
}

/// Whether two prefixes differ only in case, punctuation, a leading `k8s`, a domain's ending, or one typing mistake.
fn is_slip_for(prefix: &str, own: &str) -> bool {
    let (prefix, own) = (prefix.to_ascii_lowercase(), own.to_ascii_lowercase());
    let ((prefix, ending), (own, own_ending)) = (split_ending(&prefix), split_ending(&own));
    if ending.is_some() && own_ending.is_some() && ending != own_ending {
        return false;
    }
    let (words, own_words) = (words(prefix), words(own));
    if words.concat() == own_words.concat() {
        return true;
    }
    let mut different = words
        .iter()
        .zip(&own_words)
        .filter(|(word, own)| word != own);
    match (different.next(), different.next()) {
        (Some((word, own)), None) if words.len() == own_words.len() => is_typing_mistake(word, own),
        _ => false,
    }
}

fn split_ending(prefix: &str) -> (&str, Option<&'static str>) {
    let endings = [".kubernetes.io", ".k8s.io", ".io", ".com", ".org", ".net"];
    let split = endings
        .into_iter()
        .find_map(|ending| Some((prefix.strip_suffix(ending)?, Some(ending))));
    split.unwrap_or((prefix, None))
}

fn words(prefix: &str) -> Vec<&str> {
    let rest = ["kubernetes", "kube", "k8s", "ks8", "k8"]
        .iter()
        .find_map(|start| prefix.strip_prefix(start));
    rest.unwrap_or(prefix)
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect()
}

/// Installations are told apart by numbers, short words and last letters, as in `tagger2`, `team-b` and `teamb`.
fn is_typing_mistake(word: &str, own: &str) -> bool {
    let has_digit = |word: &str| word.bytes().any(|byte| byte.is_ascii_digit());
    let slip = Slip::between(word.as_bytes(), own.as_bytes());
    own.len() >= 3 && !has_digit(word) && !has_digit(own) && slip == Some(Slip::Other)
}

/// One character too many, too few or wrong, or two swapped.
#[derive(PartialEq)]
enum Slip {
    WrongLastCharacter,
    Other,
}

impl Slip {
    fn between(a: &[u8], b: &[u8]) -> Option<Self> {
        let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        match (&a[common..], &b[common..]) {
            ([_], [_]) => Some(Self::WrongLastCharacter),
            ([_, a @ ..], [_, b @ ..]) if a == b => Some(Self::Other),
            ([a1, a2, a @ ..], [b1, b2, b @ ..]) if (a1, a2, a) == (b2, b1, b) => Some(Self::Other),
            ([_, longer @ ..], shorter) if longer == shorter => Some(Self::Other),
            (shorter, [_, longer @ ..]) if longer == shorter => Some(Self::Other),
            _ => None,
        }
    }
}
