//! A list of tags as its author wrote it, or why it cannot be read.

use std::collections::BTreeMap;
use std::fmt;

/// The format that wins when text reads both as CSV and as YAML.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TagFormat {
    #[default]
    Json,
    Csv,
}

/// Why one entry has no usable value. Its key is known, so the other entries are unaffected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadValue {
    #[error("its value is a list or an object; write it as a string")]
    Nested,
    #[error("it has no value; write \"\" for an empty one")]
    Missing,
}

/// Keys and their values, which are still templates.
pub type Entries = BTreeMap<String, Result<String, BadValue>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TagList {
    pub entries: Entries,
    /// Set when some or all of the text could not be read, so it may name keys beyond `entries`.
    pub unreadable: Option<ParseError>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ParseError {
    /// Line and column, both from 1.
    pub place: Option<(usize, usize)>,
    pub cause: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.place {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.cause)
    }
}

impl From<Entries> for TagList {
    fn from(entries: Entries) -> Self {
        Self {
            entries,
            unreadable: None,
        }
    }
}
