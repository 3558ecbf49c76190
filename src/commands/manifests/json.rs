//! JSON that stays text until a part of it is wanted, and so knows the line of every part.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{self, Deserialize, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::{MAX_NESTING, MAX_OBJECT_BYTES, MAX_OBJECT_VALUES, ManifestMistake};
use crate::cluster::decode::plain_words;

/// Whether all of `text` is JSON documents.
pub(super) fn check_stream(text: &str) -> serde_json::Result<()> {
    Deserializer::from_str(text)
        .into_iter::<IgnoredAny>()
        .try_for_each(|document| document.map(drop))
}

/// The documents of a text that [`check_stream`] accepts.
pub(super) fn documents(text: &str) -> impl Iterator<Item = Node<'_>> {
    let mut lines = LineCounter {
        unseen: text,
        line: 1,
    };
    Deserializer::from_str(text)
        .into_iter()
        .map_while(Result::ok)
        .map(move |raw| lines.place(raw))
}

pub(super) fn line_breaks(text: &[u8]) -> u64 {
    text.iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// A value, and the line of its file on which it starts.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    raw: &'a RawValue,
    line: u64,
}

impl<'a> Node<'a> {
    pub(super) fn new(raw: &'a RawValue, line: u64) -> Self {
        Self { raw, line }
    }

    pub(super) fn raw(self) -> &'a RawValue {
        self.raw
    }

    pub fn line(self) -> u64 {
        self.line
    }

    pub fn is_mapping(self) -> bool {
        self.raw.get().starts_with('{')
    }

    pub fn is_list(self) -> bool {
        self.raw.get().starts_with('[')
    }

    /// Whether it is `null` or `{}`.
    pub fn is_empty(self) -> bool {
        let text = self.raw.get();
        text == "null"
            || text
                .strip_prefix('{')
                .is_some_and(|rest| rest.trim_start() == "}")
    }

    /// The string, if it is one.
    pub fn text(self) -> Option<String> {
        serde_json::from_str(self.raw.get()).ok()
    }

    /// Reads it as a `T`, or says on which line that fails and why. Of a repeated key the last counts.
    pub fn parse<T: de::DeserializeOwned>(self) -> Result<T, (u64, String)> {
        // A struct refuses a repeated key, so it is read from a tree. Only the text has lines, though.
        serde_json::from_str(self.raw.get())
            .and_then(serde_json::from_value)
            .map_err(|error| {
                let placed = serde_json::from_str::<T>(self.raw.get()).err();
                (
                    placed.map_or(self.line, |placed| self.line_of(&placed)),
                    plain_words(&error.to_string()),
                )
            })
    }

    /// The tree, unless it would take too much memory.
    pub(super) fn bounded_value(self) -> Result<Value, (u64, ManifestMistake)> {
        let text = self.raw.get();
        let invalid = |error: serde_json::Error| match plain_words(&error.to_string()) {
            words if words.starts_with("recursion limit") => {
                (self.line_of(&error), ManifestMistake::TooDeep)
            }
            words => (self.line_of(&error), ManifestMistake::Json(words)),
        };
        let size: JsonSize = serde_json::from_str(text).map_err(invalid)?;
        if text.len() > MAX_OBJECT_BYTES || size.values > MAX_OBJECT_VALUES {
            return Err((self.line, ManifestMistake::ObjectTooLarge));
        }
        if size.nesting > MAX_NESTING {
            return Err((self.line, ManifestMistake::TooDeep));
        }
        serde_json::from_str(text).map_err(invalid)
    }

    fn line_of(self, error: &serde_json::Error) -> u64 {
        self.line + (error.line() as u64).saturating_sub(1)
    }

    /// The value at the end of a path of keys.
    pub fn get(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |node, key| node.pick([key])[0])
    }

    /// The values of several keys of a mapping, in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        self.for_each_child(|key, child| {
            if let Some(position) = keys
                .iter()
                .position(|wanted| key.as_deref() == Some(wanted))
            {
                found[position] = Some(child);
            }
        });
        found
    }

    /// Empty unless it is a mapping.
    pub fn fields(self) -> BTreeMap<String, Self> {
        let mut fields = BTreeMap::new();
        self.for_each_child(|key, child| fields.extend(key.map(|key| (key, child))));
        fields
    }

    /// Does nothing unless it is a list.
    pub fn try_for_each_item<E>(
        self,
        mut each: impl FnMut(Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        self.for_each_child(|key, child| {
            if key.is_none() && result.is_ok() {
                result = each(child);
            }
        });
        result
    }

    fn for_each_child(self, each: impl FnMut(Option<String>, Self)) {
        if self.is_mapping() || self.is_list() {
            let children = Children {
                lines: LineCounter {
                    unseen: self.raw.get(),
                    line: self.line,
                },
                each,
            };
            // The syntax has been checked. A key with half a surrogate pair ends the scan, and fails `bounded_value`.
            _ = Deserializer::from_str(self.raw.get()).deserialize_any(children);
        }
    }
}

/// Counts lines up to each of a text's values in turn.
struct LineCounter<'a> {
    unseen: &'a str,
    line: u64,
}

impl<'a> LineCounter<'a> {
    /// `raw` is a part of the unseen text.
    fn place(&mut self, raw: &'a RawValue) -> Node<'a> {
        let (passed, unseen) = self
            .unseen
            .split_at(raw.get().as_ptr().addr() - self.unseen.as_ptr().addr());
        self.line += line_breaks(passed.as_bytes());
        self.unseen = unseen;
        Node {
            raw,
            line: self.line,
        }
    }
}

struct Children<'a, F> {
    lines: LineCounter<'a>,
    each: F,
}

impl<'a, F: FnMut(Option<String>, Node<'a>)> Visitor<'a> for Children<'a, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping or a list")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, raw)) = map.next_entry()? {
            (self.each)(Some(key), self.lines.place(raw));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(raw) = items.next_element()? {
            (self.each)(None, self.lines.place(raw));
        }
        Ok(())
    }
}

/// How large a tree would be, found without building it.
struct JsonSize {
    values: usize,
    nesting: usize,
}

impl JsonSize {
    const ONE: Self = Self {
        values: 1,
        nesting: 0,
    };

    fn add(&mut self, child: Self) {
        self.values += child.values;
        self.nesting = self.nesting.max(child.nesting + 1);
    }
}

impl<'de> Deserialize<'de> for JsonSize {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::ONE)
    }
}

impl<'de> Visitor<'de> for JsonSize {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, child)) = map.next_entry()? {
            self.add(child);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(child) = items.next_element()? {
            self.add(child);
        }
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}
