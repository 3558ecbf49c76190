//! Users' text inside messages: bounded, and never able to steer a terminal.

use std::borrow::Cow;
use std::hash::Hasher;

/// Cuts `text` to at most `max` bytes at a character boundary, ending in `…` if anything was cut.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    format!(
        "{}…",
        &text[..text.floor_char_boundary(max.saturating_sub('…'.len_utf8()))]
    )
    .into()
}

/// Spells out control characters, and those that reorder or break a line, as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if hidden(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown.into()
}

/// A key or value as messages cite it.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&clip(text, 140)))
}

/// A fingerprint of some texts that is the same in every process and release.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        // No text has this byte, so where one part ends is never in doubt.
        hasher.write_u8(0xff);
    }
    // FNV's last bytes barely reach its upper half, and digests are added up and cut short.
    let hash = hasher.finish();
    hasher.write(&hash.to_be_bytes());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_respects_characters_and_the_limit() {
        assert_eq!(clip("東京東京", 12), "東京東京");
        assert_eq!(clip("東京東京", 11), "東京…");
    }

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\u{1b}[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
    }
}
