//! Rewrites each YAML document as JSON, as `kubectl` does, without building its tree.
//!
//! Every key stays on its line, so lines in the JSON are lines in the file.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Spanned,
    UserMessageFormatter,
};

use super::{MAX_FILE_BYTES, MAX_NESTING, MAX_OBJECT_VALUES, ManifestMistake, Node};
use crate::cluster::decode::plain_words;

/// For all the documents of a file. Quotes make JSON longer than YAML, and aliases can make it any length.
const MAX_JSON_BYTES: usize = MAX_FILE_BYTES / 2 * 3;

pub struct YamlDocument {
    json: Box<RawValue>,
    line: u64,
}

impl YamlDocument {
    pub fn node(&self) -> Node<'_> {
        Node::new(&self.json, self.line)
    }
}

/// An error comes with its line.
pub fn documents<'a>(
    text: &'a mut &[u8],
) -> impl Iterator<Item = Result<YamlDocument, (u64, ManifestMistake)>> + 'a {
    let mut total_bytes = 0;
    let mut line = 1;
    serde_saphyr::read_with_options(text, options()).map(
        move |read: Result<Spanned<Transcript>, Error>| {
            let Spanned {
                value: transcript,
                referenced,
                ..
            } = read.map_err(|error| {
                (
                    error.location().map_or(line, |location| location.line()),
                    cause(&error),
                )
            })?;
            line = transcript.first_line.unwrap_or(referenced.line());
            total_bytes += transcript.json.len();
            if total_bytes > MAX_JSON_BYTES {
                return Err((line, ManifestMistake::TooMuchExpansion));
            }
            let json = RawValue::from_string(transcript.json)
                .map_err(|error| (line, ManifestMistake::Yaml(error.to_string())))?;
            Ok(YamlDocument { json, line })
        },
    )
}

fn options() -> serde_saphyr::Options {
    // A document may be a list of any number of objects, so what is bounded is nesting and what aliases cost.
    let unlimited = usize::MAX;
    let budget = serde_saphyr::budget! {
        max_events: unlimited,
        max_nodes: unlimited,
        max_aliases: unlimited,
        max_merge_keys: unlimited,
        enforce_alias_anchor_ratio: false,
        max_depth: MAX_NESTING,
    };
    serde_saphyr::options! {
        budget: budget,
        // Both go into the JSON, whose readers keep the last.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // To kubectl, a commit id such as 1e45678 is text. The parser does not keep its spelling, and gives ".inf".
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    }
}

fn cause(error: &Error) -> ManifestMistake {
    match error {
        Error::AliasError { error, .. } => cause(error),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => ManifestMistake::TooDeep,
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => ManifestMistake::TooMuchExpansion,
        Error::Message { msg, .. } if *msg == ManifestMistake::TooMuchExpansion.to_string() => {
            ManifestMistake::TooMuchExpansion
        }
        Error::Message { msg, .. } if *msg == ManifestMistake::ObjectTooLarge.to_string() => {
            ManifestMistake::ObjectTooLarge
        }
        Error::InvalidScalar { .. } | Error::TaggedScalarCannotDeserializeIntoString { .. } => {
            ManifestMistake::Yaml(
                "a value cannot be read as the type that its !! tag names; leave the tag out"
                    .to_owned(),
            )
        }
        // Only keys are read as strings.
        Error::Unexpected {
            expected: "string scalar",
            ..
        } => ManifestMistake::Yaml(
            "a key is not plain text; a value that starts with {{ needs quotes".to_owned(),
        ),
        _ => ManifestMistake::Yaml(plain_words(&UserMessageFormatter.format_message(error))),
    }
}

/// The JSON of one document, as far as it has been read.
#[derive(Default)]
struct Transcript {
    json: String,
    /// That of the first key.
    first_line: Option<u64>,
    line: u64,
    /// The keys of the mappings that have yet to end, which the parser keeps in memory.
    open_keys: usize,
}

impl Transcript {
    fn move_to(&mut self, line: u64) {
        if self.first_line.is_some() {
            self.json.extend((self.line..line).map(|_| '\n'));
        } else {
            self.first_line = Some(line);
        }
        // The keys behind an alias come from an earlier line.
        self.line = self.line.max(line);
    }

    fn write<E: de::Error>(&mut self, scalar: impl Into<Value>) -> Result<(), E> {
        let text = scalar.into().to_string();
        if self.json.len() + text.len() > MAX_JSON_BYTES {
            return Err(E::custom(ManifestMistake::TooMuchExpansion));
        }
        self.json.push_str(&text);
        Ok(())
    }

    /// Every entry is followed by a comma, and the last must not be.
    fn close(&mut self, bracket: char) {
        if self.json.ends_with(',') {
            self.json.pop();
        }
        self.json.push(bracket);
    }
}

impl<'de> Deserialize<'de> for Transcript {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut transcript = Self::default();
        deserializer.deserialize_any(&mut transcript)?;
        Ok(transcript)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Transcript {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Transcript {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can express")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let outer_keys = self.open_keys;
        let mut next_key = map.next_key::<Spanned<String>>()?;
        // A mapping starts where its first key is.
        if let Some(key) = &next_key {
            self.move_to(key.referenced.line());
        }
        self.json.push('{');
        while let Some(key) = next_key {
            self.open_keys += 1;
            if self.open_keys > MAX_OBJECT_VALUES {
                return Err(de::Error::custom(ManifestMistake::ObjectTooLarge));
            }
            self.move_to(key.referenced.line());
            self.write(key.value)?;
            self.json.push(':');
            map.next_value_seed(&mut *self)?;
            self.json.push(',');
            next_key = map.next_key()?;
        }
        self.open_keys = outer_keys;
        self.close('}');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.json.push('[');
        while items.next_element_seed(&mut *self)?.is_some() {
            self.json.push(',');
        }
        self.close(']');
        Ok(())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.write(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.write(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<(), E> {
        self.write(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<(), E> {
        self.write(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.write(value)
    }
}
