//! JSON that is safe to show in a terminal.

use std::fmt::Write as _;
use std::io;

use pvc_tagger_core::model::printable;
use serde::Serialize;

use super::terminal::{self, Error};

pub fn print(value: &impl Serialize) -> Result<(), Error> {
    terminal::print(&(text(value)? + "\n"))
}

pub fn text(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from)?;
    let mut safe = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        if needs_escape(character) {
            _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    Ok(safe)
}

/// JSON itself escapes only the controls below the space, but a terminal acts on others too.
fn needs_escape(character: char) -> bool {
    let mut buffer = [0; 4];
    let text: &str = character.encode_utf8(&mut buffer);
    character >= '\u{7f}' && printable(text).len() != text.len()
}
