//! An immutable string map in two allocations. Labels, annotations and cloud tags are kept for every
//! volume of a fleet, and a `BTreeMap` of three entries costs five times as much.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Key-value pairs, sorted by key, each key once.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pairs {
    text: Box<str>,
    /// Where each key and its value end in `text`.
    ends: Box<[(u32, u32)]>,
}

impl Pairs {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The combined length of all keys and values.
    pub fn bytes(&self) -> usize {
        self.text.len()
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
        self.iter().filter(|(key, value)| keep(key, value)).collect()
    }

    fn pair(&self, index: usize) -> (&str, &str) {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous].1 as usize);
        let (key_end, value_end) = (self.ends[index].0 as usize, self.ends[index].1 as usize);
        (&self.text[start..key_end], &self.text[key_end..value_end])
    }
}

/// The last of several equal keys wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(K, V)> = pairs.into_iter().collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        pairs.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        let mut text = String::with_capacity(pairs.iter().map(|(k, v)| k.as_ref().len() + v.as_ref().len()).sum());
        let mut append = |part: &str| {
            text.push_str(part);
            u32::try_from(text.len()).expect("every source of pairs is limited to far less than 4 GiB")
        };
        let ends = pairs.iter().map(|(key, value)| (append(key.as_ref()), append(value.as_ref()))).collect();
        Self { text: text.into(), ends }
    }
}

impl<const N: usize> From<[(&str, &str); N]> for Pairs {
    fn from(pairs: [(&str, &str); N]) -> Self {
        pairs.into_iter().collect()
    }
}

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Pairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// As the API server reads a string map: `null` is an empty map or an empty value.
impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = Option::<BTreeMap<String, Option<String>>>::deserialize(deserializer)?;
        Ok(map.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_and_keeps_the_last_duplicate() {
        let pairs = Pairs::from([("b", "1"), ("é", ""), ("a", "2"), ("b", "3")]);
        assert_eq!(pairs.iter().collect::<Vec<_>>(), [("a", "2"), ("b", "3"), ("é", "")]);
        assert_eq!(["a", "b", "é", "c"].map(|key| pairs.get(key)), [Some("2"), Some("3"), Some(""), None]);
    }
}
