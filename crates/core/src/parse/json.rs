//! Strict JSON: one flat object, whose numbers and booleans keep their spelling.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{BadValue, Entries, MAX_ENTRIES, ParseError};

pub(super) fn read(text: &str) -> Result<Entries, ParseError> {
    let object: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(explain)?;
    if object.len() > MAX_ENTRIES {
        return Err(ParseError::too_many());
    }
    let value = |raw: &str| match raw.as_bytes().first() {
        Some(b'"') => serde_json::from_str(raw).map(Ok).map_err(explain),
        Some(b'{' | b'[') => Ok(Err(BadValue::Nested)),
        Some(b'n') => Ok(Ok(String::new())),
        _ => Ok(Ok(raw.to_owned())),
    };
    object
        .into_iter()
        .map(|(key, raw)| Ok((key, value(raw.get())?)))
        .collect()
}

fn explain(error: serde_json::Error) -> ParseError {
    let message = error.to_string();
    let cause = message
        .split(" at line ")
        .next()
        .unwrap_or_default()
        .replace("EOF while parsing", "the text ends inside");
    ParseError {
        place: Some((error.line(), error.column().max(1))),
        cause: format!("invalid JSON: {cause}"),
    }
}
