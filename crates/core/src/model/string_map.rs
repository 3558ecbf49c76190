//! An immutable string map in one allocation, which clones share. Labels, annotations and cloud tags are kept for
//! every volume of a cluster, and a `BTreeMap` of three entries costs five times as much.

use std::collections::BTreeMap;
use std::fmt;

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Each byte of a position holds this many bits, so that the table is ASCII and can live in a `str`.
const BITS: usize = 7;

/// Key-value pairs, sorted by key, each key once.
///
/// The string is empty for no pairs. Otherwise it has one byte that says how many bytes a position takes, then a table
/// with the position of each key and value and of the end, and then the keys and values.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StringMap(ArcStr);

impl StringMap {
    pub fn len(&self) -> usize {
        if self.is_empty() {
            0
        } else {
            (self.position(0) - 1) / self.width() / 2
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The combined length of all keys and values.
    pub fn bytes(&self) -> usize {
        if self.is_empty() {
            0
        } else {
            self.0.len() - self.position(0)
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            let (candidate, value) = self.pair(middle);
            match candidate.cmp(key) {
                std::cmp::Ordering::Equal => return Some(value),
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        (0..self.len()).map(|index| self.pair(index))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter().map(|(key, _)| key)
    }

    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&str, &str) -> bool) -> Self {
        let kept: Vec<_> = self
            .iter()
            .filter(|(key, value)| keep(key, value))
            .collect();
        if kept.len() == self.len() {
            self.clone()
        } else {
            kept.into_iter().collect()
        }
    }

    /// These pairs and `more`, whose values win.
    #[must_use]
    pub fn with(&self, more: &Self) -> Self {
        if more.is_empty() {
            self.clone()
        } else {
            self.iter().chain(more.iter()).collect()
        }
    }

    fn pair(&self, index: usize) -> (&str, &str) {
        let (key, value, end) = (
            self.position(2 * index),
            self.position(2 * index + 1),
            self.position(2 * index + 2),
        );
        (&self.0[key..value], &self.0[value..end])
    }

    fn width(&self) -> usize {
        self.0.as_bytes()[0].into()
    }

    fn position(&self, entry: usize) -> usize {
        let (bytes, width) = (self.0.as_bytes(), self.width());
        let mut position = 0;
        for byte in &bytes[1 + entry * width..1 + (entry + 1) * width] {
            position = position << BITS | usize::from(*byte);
        }
        position
    }
}

/// The last of several equal keys wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for StringMap {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(K, V)> = pairs.into_iter().collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        pairs.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        if pairs.is_empty() {
            return Self::default();
        }
        let parts = || {
            pairs
                .iter()
                .flat_map(|(key, value)| [key.as_ref(), value.as_ref()])
        };
        let (entries, bytes) = (2 * pairs.len() + 1, parts().map(str::len).sum::<usize>());
        let mut width = 1_u8;
        while (1 + entries * usize::from(width) + bytes) >> (BITS * usize::from(width)) > 0 {
            width += 1;
        }
        let mut position = 1 + entries * usize::from(width);
        let mut text = String::with_capacity(position + bytes);
        text.push(width.into());
        for length in parts().map(str::len).chain([0]) {
            for byte in (0..usize::from(width)).rev() {
                text.push(char::from((position >> (BITS * byte)) as u8 & 0x7f));
            }
            position += length;
        }
        text.extend(parts());
        Self(text.into())
    }
}

impl<const N: usize> From<[(&str, &str); N]> for StringMap {
    fn from(pairs: [(&str, &str); N]) -> Self {
        pairs.into_iter().collect()
    }
}

impl fmt::Debug for StringMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// As the API server reads a string map: `null` is an empty map or an empty value.
impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<String, Option<String>>>::deserialize(deserializer)?;
        Ok(map
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, value.unwrap_or_default()))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_text_of_every_length_around_those_at_which_positions_grow() {
        for length in (100..140).chain(16_360..16_400) {
            let long = "é".repeat(length / 2) + &"x".repeat(length % 2);
            let pairs = StringMap::from([("a", long.as_str()), ("b", "")]);
            assert_eq!(
                pairs.iter().collect::<Vec<_>>(),
                [("a", long.as_str()), ("b", "")]
            );
            assert_eq!(pairs.bytes(), length + 2);
        }
    }

    #[test]
    fn sorts_and_keeps_the_last_duplicate() {
        let pairs = StringMap::from([("b", "1"), ("é", ""), ("a", "2"), ("b", "3")]);
        assert_eq!(
            pairs.iter().collect::<Vec<_>>(),
            [("a", "2"), ("b", "3"), ("é", "")]
        );
        assert_eq!(
            ["a", "b", "é", "c"].map(|key| pairs.get(key)),
            [Some("2"), Some("3"), Some(""), None]
        );
    }
}
