//! What each service accepts as a tag, and how keys and values are rewritten to suit it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::{Cloud, Service, StringMap};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static OUTSIDE_AWS_ALPHABET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[^\p{L}\p{Z}\p{N}_.:/=+\-@]"));
static OUTSIDE_GCP_ALPHABET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[^\p{Ll}\p{Lo}\p{Lm}\p{Nd}_-]"));

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTag {
    #[error("its key is empty")]
    EmptyKey,
    #[error("nothing is left of its key once it is rewritten as a GCP label")]
    NothingLeft,
    #[error("its key is longer than the limit of {0} characters")]
    KeyTooLong(usize),
    #[error("its value is longer than the limit of {0} characters")]
    ValueTooLong(usize),
    #[error("keys starting with aws: are reserved by AWS")]
    Reserved,
    #[error(
        "it contains {0:?}; EFS and FSx allow only letters, digits, spaces and _ . : / = + - @"
    )]
    Alphabet(char),
    #[error("it contains the control character {0:?}")]
    Control(char),
}

impl Service {
    /// The [identity](Self::identity) of a key as its author wrote it.
    pub fn key_id(self, written: &str) -> String {
        self.identity(&self.rewrite_key(written)).into_owned()
    }

    /// The most tags on one resource, whoever wrote them.
    pub fn max_tags(self) -> usize {
        if self == Self::Gcp { 64 } else { 50 }
    }

    pub fn counts_towards_limit(self, key: &str) -> bool {
        self.cloud() != Cloud::Aws || !key.starts_with("aws:")
    }

    /// Two keys are the same tag if their identities are equal.
    pub fn identity(self, key: &str) -> Cow<'_, str> {
        if self == Self::Azure {
            key.to_lowercase().into()
        } else {
            key.into()
        }
    }

    /// The value that `tags`, which are in this service's form, have for a key as its author wrote it.
    pub fn lookup<'a>(self, tags: &'a StringMap, key: &str) -> Option<&'a str> {
        let stored = self.rewrite_key(key);
        let identity = self.identity(&stored);
        tags.iter()
            .find(|(key, _)| self.identity(key) == identity)
            .map(|(_, value)| value)
    }

    /// The key as it is written to this service.
    pub fn rewrite_key(self, key: &str) -> Cow<'_, str> {
        match self.cloud() {
            Cloud::Aws => key.into(),
            Cloud::Gcp => gcp_label(key, true).into(),
            Cloud::Azure => key[..key.floor_char_boundary(512)]
                .replace(['<', '>', '%', '&', '\\', '?', '/'], "_")
                .into(),
        }
    }

    /// Checks a key as its author wrote it.
    pub fn check_key(self, key: &str) -> Result<(), BadTag> {
        if key.trim().is_empty() {
            return Err(BadTag::EmptyKey);
        }
        match self.cloud() {
            Cloud::Gcp if gcp_label(key, true).is_empty() => Err(BadTag::NothingLeft),
            Cloud::Gcp => Ok(()),
            Cloud::Aws
                if key
                    .get(..4)
                    .is_some_and(|start| start.eq_ignore_ascii_case("aws:")) =>
            {
                Err(BadTag::Reserved)
            }
            Cloud::Aws if key.chars().count() > 128 => Err(BadTag::KeyTooLong(128)),
            Cloud::Aws | Cloud::Azure => self.check_alphabet(key),
        }
    }

    /// The value as it is written to this service.
    pub fn value(self, value: String) -> Result<String, BadTag> {
        if self == Self::Gcp {
            return Ok(gcp_label(&value, false));
        }
        if value.chars().count() > 256 {
            return Err(BadTag::ValueTooLong(256));
        }
        self.check_alphabet(&value).map(|()| value)
    }

    fn check_alphabet(self, text: &str) -> Result<(), BadTag> {
        if matches!(self, Self::Efs | Self::Fsx)
            && let Some(c) = OUTSIDE_AWS_ALPHABET
                .find(text)
                .and_then(|found| found.as_str().chars().next())
        {
            return Err(BadTag::Alphabet(c));
        }
        // XML cannot carry these, so one such tag could spoil EC2's answer about a whole batch of volumes.
        let unspeakable = |c: &char| {
            (*c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}')
        };
        text.chars()
            .find(unspeakable)
            .map_or(Ok(()), |c| Err(BadTag::Control(c)))
    }
}

/// k8s-pvc-tagger's rewriting, step for step, so that existing labels keep their names.
fn gcp_label(text: &str, is_key: bool) -> String {
    // Character by character, as Go does: a final sigma must not depend on its neighbours.
    let lower: String = text.chars().flat_map(char::to_lowercase).collect();
    let replaced = lower
        .replace('/', "_")
        .replace([' ', '.', ':', ',', ';', '=', '+'], "-");
    let kept = OUTSIDE_GCP_ALPHABET.replace_all(&replaced, "");
    // The old test for "starts with a letter" reads the first byte as Latin-1, where 0xD7 (Hebrew) is ×.
    let needs_letter = kept.chars().next().is_some_and(|c| !c.is_alphabetic())
        || kept.as_bytes().first() == Some(&0xd7);
    let mut label = String::from(if is_key && needs_letter { "k" } else { "" });
    for c in kept.chars() {
        if !(matches!(c, '-' | '_') && label.ends_with(c)) {
            label.push(c);
        }
    }
    label[..label.floor_char_boundary(63)]
        .trim_end_matches(['-', '_'])
        .to_owned()
}
