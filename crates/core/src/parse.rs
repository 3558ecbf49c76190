//! Reads a list of tags as people type it: JSON, CSV or YAML.
//!
//! Leniency never turns a typo into tags, and text that cannot be read is an error, never "no tags".

mod csv;
mod json;
mod objects;
mod yaml;

use crate::model::{BadValue, Entries, ParseError, TagFormat, TagList};

/// The longest text that is read: all of an object's annotations together may not be longer.
pub const MAX_BYTES: usize = 256 * 1024;
/// The most entries in one list. No cloud takes more than 64 tags.
pub const MAX_ENTRIES: usize = 256;

/// Strict JSON is quick to read whatever it holds. The lenient readers pay for each template and each piece of
/// structure, so those are counted first.
const MAX_TEMPLATE_OPENERS: usize = 1024;
const MAX_PUNCTUATION: usize = 8192;

impl ParseError {
    fn new(cause: impl Into<String>) -> Self {
        Self {
            place: None,
            cause: cause.into(),
        }
    }

    fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Self {
            place: Some((before.matches('\n').count() + 1, column)),
            cause: cause.into(),
        }
    }

    fn too_many() -> Self {
        Self::new(format!("there are more than {MAX_ENTRIES} entries"))
    }
}

impl TagList {
    pub fn parse(text: &str, format: TagFormat) -> Self {
        read(text, format).unwrap_or_else(|error| Self {
            entries: Entries::new(),
            unreadable: Some(error),
        })
    }
}

fn read(text: &str, format: TagFormat) -> Result<TagList, ParseError> {
    if text.len() > MAX_BYTES {
        return Err(ParseError::new(format!(
            "the text is longer than {} KiB",
            MAX_BYTES / 1024
        )));
    }
    let text = text.trim_start_matches('\u{feff}');
    match text.trim() {
        "" => Err(ParseError::new("the text is blank; write {} for no tags")),
        "null" if format == TagFormat::Json => Ok(TagList::default()),
        body if body.starts_with('{') => braced(text).map(TagList::from),
        _ => unbraced(text, format),
    }
}

fn braced(text: &str) -> Result<Entries, ParseError> {
    json::read(text).or_else(|as_json| {
        // Whoever opens with `{"` meant JSON, and is best served by the JSON error.
        let meant_json = text.trim_start()[1..].trim_start().starts_with('"');
        check_effort(text)
            .and_then(|()| yaml::read(text))
            .map_err(|as_yaml| if meant_json { as_json } else { as_yaml })
    })
}

fn unbraced(text: &str, format: TagFormat) -> Result<TagList, ParseError> {
    check_effort(text)?;
    let as_csv = csv::read(text, format);
    let clean_csv = as_csv.as_ref().is_ok_and(|list| list.unreadable.is_none());
    let colon_first = match (text.find(": "), text.find('=')) {
        (Some(colon), Some(equals)) => colon < equals,
        (_, equals) => equals.is_none() && text.contains(':'),
    };
    if clean_csv && (format == TagFormat::Csv || !colon_first) {
        return as_csv;
    }
    let meant_yaml = colon_first || text.trim_start().starts_with(['#', '-']);
    if !meant_yaml {
        return as_csv;
    }
    match yaml::read(text) {
        Ok(entries) => Ok(entries.into()),
        Err(_)
            if format == TagFormat::Csv
                && as_csv.as_ref().is_ok_and(|list| !list.entries.is_empty()) =>
        {
            as_csv
        }
        Err(error) => Err(error),
    }
}

fn check_effort(text: &str) -> Result<(), ParseError> {
    if text
        .as_bytes()
        .windows(2)
        .filter(|pair| pair == b"{{")
        .nth(MAX_TEMPLATE_OPENERS)
        .is_some()
    {
        return Err(ParseError::new(format!(
            "the text has more than {MAX_TEMPLATE_OPENERS} template actions"
        )));
    }
    if text
        .bytes()
        .filter(|byte| b"[{,:-?\n".contains(byte))
        .nth(MAX_PUNCTUATION)
        .is_some()
    {
        return Err(ParseError::new(format!(
            "the text has more than {MAX_PUNCTUATION} lines and punctuation marks"
        )));
    }
    Ok(())
}

/// The length of the `{{ … }}` that `text` starts with. One that runs into another `{{` is unclosed.
fn template_len(text: &str) -> Option<usize> {
    let inner = text.strip_prefix("{{")?;
    let bytes = inner.as_bytes();
    let mut quote = None;
    let mut at = 0;
    // No longer template is accepted, and the bound keeps a text full of openers linear.
    while at < bytes.len().min(crate::template::MAX_BYTES) {
        match (quote, bytes[at], bytes.get(at + 1)) {
            (Some(b'"'), b'\\', _) => at += 1,
            (Some(open), byte, _) if byte == open => quote = None,
            (None, byte @ (b'"' | b'`'), _) => quote = Some(byte),
            (None, b'}', Some(b'}')) => return Some(at + 4),
            (None, b'{', Some(b'{')) => return None,
            _ => {}
        }
        at += 1;
    }
    None
}
