//! The string functions of both dialects: the EBS CSI driver's and Helm's. The subject comes last.

use super::meter::{self, COPIED_BYTE, REWRITTEN_BYTE, SEARCHED_BYTE};
use super::{MAX_OUTPUT, TemplateError, tables};

/// An argument or a result, whatever the dialect.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scalar {
    Text(String),
    Int(i64),
    Bool(bool),
}

use Scalar::{Bool, Int, Text};

/// Each function with its arguments, as error messages show them.
pub(super) const FUNCTIONS: [(&str, &str); 15] = [
    ("contains", "PART TEXT"),
    ("default", "FALLBACK VALUE"),
    ("field", "DELIMITER NUMBER TEXT"),
    ("index", "PART TEXT"),
    ("lastIndex", "PART TEXT"),
    ("lower", "TEXT"),
    ("replace", "OLD NEW TEXT"),
    ("substring", "START END TEXT"),
    ("table", "NAME KEY"),
    ("toLower", "TEXT"),
    ("toUpper", "TEXT"),
    ("trimPrefix", "PREFIX TEXT"),
    ("trimSuffix", "SUFFIX TEXT"),
    ("trunc", "LENGTH TEXT"),
    ("upper", "TEXT"),
];

/// `arguments` is `None` when one of them is not a scalar.
pub(super) fn call(name: &str, arguments: Option<Vec<Scalar>>) -> Result<Scalar, String> {
    let arguments = arguments.unwrap_or_default();
    meter::charge(cost(name, &arguments)).map_err(|error| error.to_string())?;
    let position =
        |found: Option<usize>| Int(found.and_then(|at| i64::try_from(at).ok()).unwrap_or(-1));
    let result = match (name, arguments.as_slice()) {
        ("contains", [Text(part), Text(text)]) => Bool(text.contains(part)),
        ("default", [fallback]) | ("default", [fallback, Int(0) | Bool(false)]) => fallback.clone(),
        ("default", [fallback, Text(text)]) if text.is_empty() => fallback.clone(),
        ("default", [_, value]) => value.clone(),
        ("field", [Text(delimiter), Int(number), Text(text)]) => {
            Text(field(delimiter, *number, text)?)
        }
        ("index", [Text(part), Text(text)]) => position(text.find(part)),
        ("lastIndex", [Text(part), Text(text)]) => position(text.rfind(part)),
        ("lower" | "toLower", [Text(text)]) => Text(text.to_lowercase()),
        ("upper" | "toUpper", [Text(text)]) => Text(text.to_uppercase()),
        ("replace", [Text(old), Text(new), Text(text)]) => {
            if text.matches(old).count().saturating_mul(new.len()) > MAX_OUTPUT {
                return Err(TemplateError::TooMuchOutput.to_string());
            }
            Text(text.replace(old, new))
        }
        ("substring", [Int(start), Int(end), Text(text)]) => Text(substring(*start, *end, text)?),
        ("table", [Text(table), Text(key)]) => {
            Text(tables::look_up(table, key).map_err(|error| error.to_string())?)
        }
        ("trimPrefix", [Text(prefix), Text(text)]) => {
            Text(text.strip_prefix(prefix).unwrap_or(text).to_owned())
        }
        ("trimSuffix", [Text(suffix), Text(text)]) => {
            Text(text.strip_suffix(suffix).unwrap_or(text).to_owned())
        }
        ("trunc", [Int(length), Text(text)]) => Text(trunc(*length, text).to_owned()),
        _ => {
            let usage = FUNCTIONS
                .iter()
                .find(|(known, _)| *known == name)
                .map_or("", |(_, usage)| usage);
            return Err(format!("wrong arguments; the usage is: {name} {usage}"));
        }
    };
    match result {
        Text(text) if text.len() > MAX_OUTPUT => Err(TemplateError::TooMuchOutput.to_string()),
        result => Ok(result),
    }
}

fn cost(name: &str, arguments: &[Scalar]) -> usize {
    let byte_price = match name {
        "default" | "substring" | "trimPrefix" | "trimSuffix" | "trunc" => COPIED_BYTE,
        "contains" | "index" | "lastIndex" => SEARCHED_BYTE,
        _ => REWRITTEN_BYTE,
    };
    let bytes = arguments.iter().map(|argument| {
        if let Text(text) = argument {
            text.len()
        } else {
            0
        }
    });
    bytes.sum::<usize>().saturating_mul(byte_price)
}

fn field(delimiter: &str, number: i64, text: &str) -> Result<String, String> {
    // Go splits at an empty delimiter into characters; Rust adds an empty piece at each end.
    let mut pieces = text
        .split(delimiter)
        .filter(|piece| !delimiter.is_empty() || !piece.is_empty());
    let piece = usize::try_from(number)
        .ok()
        .and_then(|number| pieces.nth(number));
    piece
        .map(str::to_owned)
        .ok_or_else(|| format!("field: there is no piece {number}"))
}

fn substring(start: i64, end: i64, text: &str) -> Result<String, String> {
    let from = usize::try_from(start).unwrap_or(0);
    let to = usize::try_from(end).map_or(text.len(), |end| end.min(text.len()));
    let part = text.get(from..to);
    part.map(str::to_owned)
        .ok_or_else(|| format!("substring: {start} to {end} is out of range or splits a character"))
}

/// The first `length` bytes, or the last if it is negative, without splitting a character.
fn trunc(length: i64, text: &str) -> &str {
    let bytes = usize::try_from(length.unsigned_abs()).unwrap_or(usize::MAX);
    if length < 0 {
        &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
    } else {
        &text[..text.floor_char_boundary(bytes)]
    }
}
