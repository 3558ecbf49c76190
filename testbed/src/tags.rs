//! Tags as the tests write them.

use std::collections::BTreeMap;

pub type Tags = BTreeMap<String, String>;

/// Tags in a literal: `&[("team", "a")]`.
pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub fn tags(pairs: Pairs) -> Tags {
    pairs
        .iter()
        .map(|&(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}
