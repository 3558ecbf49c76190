//! `key=value` items, separated by commas or line breaks outside quotes and templates.

use std::sync::LazyLock;

use regex::Regex;

use super::{BadValue, MAX_ENTRIES, ParseError, TagFormat, TagList, template_len};
use crate::model::quoted;

const SEPARATORS: [char; 3] = [',', '\n', '\r'];

/// `a=1;b=2` and `a=1 b=2` are two tags with the wrong separator far more often than one odd value.
static SECOND_PAIR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[^{]*[;\s][\w./-]+=").expect("the pattern is valid"));

/// Under [`TagFormat::Csv`] a malformed item costs only itself, as k8s-pvc-tagger's users expect.
/// Otherwise CSV is a guess, and anything odd makes the whole text unreadable.
pub(super) fn read(text: &str, format: TagFormat) -> Result<TagList, ParseError> {
    let declared = format == TagFormat::Csv;
    let mut list = TagList::default();
    let mut rest = text;
    for _ in 0..=MAX_ENTRIES {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if rest.is_empty() {
            if list.entries.is_empty() && list.unreadable.is_none() && !declared {
                return Err(ParseError::new(
                    "there is no key=value item; write {} for no tags",
                ));
            }
            return Ok(list);
        }
        let offset = text.len() - rest.len();
        let here = |cause: String| ParseError::at(text, offset, cause);
        let CsvItem { key, value } = item(&mut rest, declared).map_err(here)?;
        let fault = match &value {
            None => Some(format!("{} is not of the form key=value", quoted(&key))),
            Some(_) if key.is_empty() => Some("an item has no key before its =".to_owned()),
            Some(_) if declared => None,
            Some(_) if key.contains(['{', '}', '[', ']', '"']) => {
                Some(format!("{} is not a key", quoted(&key)))
            }
            Some(CsvField::Bare(value)) if value.is_empty() => {
                Some(format!("{}: {}", quoted(&key), BadValue::Missing))
            }
            Some(CsvField::Bare(value)) if SECOND_PAIR.is_match(value) => Some(format!(
                "the value of {} looks like further tags; separate them with commas, or quote it",
                quoted(&key)
            )),
            Some(_) => None,
        };
        match (fault, value) {
            (Some(cause), _) if !declared => return Err(here(cause)),
            (Some(cause), _) => _ = list.unreadable.get_or_insert_with(|| here(cause)),
            (None, Some(CsvField::Bare(value))) if value.is_empty() => {
                _ = list.entries.entry(key).or_insert(Err(BadValue::Missing))
            }
            (None, value) => {
                _ = list
                    .entries
                    .insert(key, value.map(CsvField::into_text).ok_or(BadValue::Missing))
            }
        }
    }
    Err(ParseError::too_many())
}

struct CsvItem {
    key: String,
    /// `None` when the item has no `=`.
    value: Option<CsvField>,
}

enum CsvField {
    Bare(String),
    Quoted(String),
}

impl CsvField {
    fn into_text(self) -> String {
        let (Self::Bare(text) | Self::Quoted(text)) = self;
        text
    }
}

fn item(rest: &mut &str, declared: bool) -> Result<CsvItem, String> {
    let first = field(rest, &[',', '\n', '\r', '='], declared)?;
    if let Some(after) = rest.strip_prefix('=') {
        *rest = after;
        return Ok(CsvItem {
            key: first.into_text(),
            value: Some(field(rest, &SEPARATORS, declared)?),
        });
    }
    // Spreadsheets quote the whole item: "owners=ann,bo".
    let whole = first.into_text();
    Ok(match whole.split_once('=') {
        Some((key, value)) => CsvItem {
            key: key.trim().to_owned(),
            value: Some(CsvField::Quoted(value.trim().to_owned())),
        },
        None => CsvItem {
            key: whole,
            value: None,
        },
    })
}

/// Takes one field off `rest`, up to but not including the first of `stops`.
fn field(rest: &mut &str, stops: &[char], declared: bool) -> Result<CsvField, String> {
    let blank = |c: char| c.is_whitespace() && !stops.contains(&c);
    let text = rest.trim_start_matches(blank);
    if let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        match unquote(&text[1..], quote) {
            Some((inner, after)) => {
                let after = after.trim_start_matches(blank);
                if after.is_empty() || after.starts_with(stops) {
                    *rest = after;
                    return Ok(CsvField::Quoted(inner));
                }
                if !declared {
                    return Err(format!(
                        "expected a comma or a line break after {}",
                        quoted(&inner)
                    ));
                }
            }
            // An apostrophe may open a word: decade='90s.
            None if declared && quote == '\'' => {}
            None => return Err(format!("the quote {quote} is never closed")),
        }
    }
    let mut end = 0;
    while let Some(c) = text[end..].chars().next().filter(|c| !stops.contains(c)) {
        end += template_len(&text[end..]).unwrap_or(c.len_utf8());
    }
    *rest = &text[end..];
    Ok(CsvField::Bare(text[..end].trim().to_owned()))
}

/// The text up to the closing quote, and what follows it. A doubled quote stands for itself.
fn unquote(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut inner = String::new();
    loop {
        let c = text.chars().next()?;
        let (taken, after) = text.split_at(template_len(text).unwrap_or(c.len_utf8()));
        text = after;
        if c == quote {
            match after.strip_prefix(quote) {
                Some(doubled) => text = doubled,
                None => return Some((inner, after)),
            }
        }
        inner.push_str(taken);
    }
}
