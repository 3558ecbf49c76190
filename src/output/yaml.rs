//! YAML in which every text stays text, whichever version of YAML reads it.

use std::fmt::Write as _;

use serde_json::Value;

use super::json;
use super::terminal::{self, Error};

/// kubectl follows YAML 1.1, where `0420`, `no` and `1:30` are not text, and libraries quote only what 1.2 needs.
pub fn print(mapping: &Value) -> Result<(), Error> {
    let mut text = String::new();
    write_mapping(&mut text, mapping, "")?;
    terminal::print(&text)
}

fn write_mapping(text: &mut String, mapping: &Value, indent: &str) -> Result<(), Error> {
    for (key, value) in mapping.as_object().into_iter().flatten() {
        _ = write!(text, "{indent}{}:", scalar(&key.as_str().into())?);
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                text.push('\n');
                write_mapping(text, value, &format!("{indent}  "))?;
            }
            Value::Array(items) if !items.is_empty() => {
                text.push('\n');
                for item in items {
                    _ = writeln!(text, "{indent}- {}", scalar(item)?);
                }
            }
            _ => _ = writeln!(text, " {}", scalar(value)?),
        }
    }
    Ok(())
}

/// A plain word stands as it is, and anything else as in JSON.
fn scalar(value: &Value) -> Result<String, Error> {
    const NOT_TEXT: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_word = |text: &&str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
            && !NOT_TEXT.contains(&text.to_lowercase().as_str())
    };
    value
        .as_str()
        .filter(is_word)
        .map_or_else(|| json::text(value), |word| Ok(word.to_owned()))
}
