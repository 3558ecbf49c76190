//! A flat YAML mapping, which also covers JSON with single quotes or trailing commas.
//! It is read as events, so scalars keep their spelling and aliases are never expanded.

use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::{BadValue, Entries, MAX_ENTRIES, ParseError, template_len};
use crate::model::quoted;

/// A private-use character that stands in for a template while the YAML around it is read.
const MASK: char = '\u{e000}';

pub(super) fn read(text: &str) -> Result<Entries, ParseError> {
    let plain = YamlReader::new(text, &[]).mapping();
    if plain
        .as_ref()
        .is_ok_and(|entries| entries.values().all(Result::is_ok))
        || text.contains(MASK)
    {
        return plain;
    }
    // To YAML, the unquoted template in `team: {{ .Name }}` is a nested mapping.
    let (masked, templates) = mask(text);
    if templates.is_empty() {
        plain
    } else {
        YamlReader::new(&masked, &templates).mapping().or(plain)
    }
}

fn mask(mut text: &str) -> (String, Vec<&str>) {
    let (mut masked, mut templates) = (String::new(), Vec::new());
    while let Some(c) = text.chars().next() {
        let template = template_len(text);
        let (taken, rest) = text.split_at(template.unwrap_or(c.len_utf8()));
        masked.push(if template.is_some() { MASK } else { c });
        templates.extend(template.map(|_| taken));
        text = rest;
    }
    (masked, templates)
}

struct YamlReader<'a> {
    events: Box<dyn Iterator<Item = Result<(Event<'a>, Span), granit_parser::ScanError>> + 'a>,
    templates: std::slice::Iter<'a, &'a str>,
}

impl<'a> YamlReader<'a> {
    fn new(text: &'a str, templates: &'a [&'a str]) -> Self {
        Self {
            events: Box::new(Parser::new_from_str(text)),
            templates: templates.iter(),
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), ParseError> {
        for event in &mut self.events {
            let (event, span) = event.map_err(|error| ParseError {
                place: Some((error.marker().line(), error.marker().col() + 1)),
                cause: format!("invalid YAML: {}", error.info()),
            })?;
            match event {
                Event::Scalar(_, _, 0, None)
                | Event::MappingStart(_, 0, None)
                | Event::SequenceStart(_, 0, None)
                | Event::MappingEnd
                | Event::SequenceEnd
                | Event::StreamEnd => return Ok((event, span)),
                _ if event.is_node() => {
                    return Err(at(span, "quote text that starts with &, * or !"));
                }
                _ => {}
            }
        }
        Err(ParseError::new("the text ends early"))
    }

    fn mapping(mut self) -> Result<Entries, ParseError> {
        let style = match self.next()? {
            (Event::MappingStart(style, ..), _) => style,
            (_, span) => {
                return Err(at(
                    span,
                    r#"expected {"key": "value"}, key=value or key: value"#,
                ));
            }
        };
        let mut entries = Entries::new();
        for _ in 0..=MAX_ENTRIES {
            match self.next()? {
                (Event::Scalar(key, key_style, ..), span)
                    if !span.is_empty() && !key.contains(MASK) =>
                {
                    let json_like =
                        style == StructureStyle::Flow && key_style == ScalarStyle::DoubleQuoted;
                    let value = self.value(style, json_like)?.ok_or_else(|| {
                        let hint = if key.contains([':', '=']) {
                            "write key: value, with a space"
                        } else {
                            "write \"\" for an empty one"
                        };
                        at(span, format!("{} has no value; {hint}", quoted(&key)))
                    })?;
                    entries.insert(key.into_owned(), value);
                }
                (Event::MappingEnd, _) => {
                    return match self.next()? {
                        (Event::StreamEnd, span) if self.templates.len() > 0 => {
                            Err(at(span, "a comment holds a template"))
                        }
                        (Event::StreamEnd, _) => Ok(entries),
                        (_, span) => Err(at(span, "there is more text after the tags")),
                    };
                }
                (_, span) => return Err(at(span, "expected a key")),
            }
        }
        Err(ParseError::too_many())
    }

    fn value(
        &mut self,
        style: StructureStyle,
        json_like: bool,
    ) -> Result<Option<Result<String, BadValue>>, ParseError> {
        let (text, scalar_style, span) = match self.next()? {
            (Event::Scalar(text, scalar_style, ..), span) => (text, scalar_style, span),
            _ => return self.skip_nested().map(|()| Some(Err(BadValue::Nested))),
        };
        let text = match (scalar_style, &*text) {
            (ScalarStyle::Plain, "null") if json_like => "",
            (ScalarStyle::Plain, "" | "~" | "null" | ",") => return Ok(None),
            (ScalarStyle::Plain, _) if span.start.line() != span.end.line() => {
                return Err(at(
                    span,
                    "an unquoted value runs over several lines; is a comma or a colon missing?",
                ));
            }
            (ScalarStyle::Plain, text) if style == StructureStyle::Block => {
                text.trim_end_matches(',').trim_end()
            }
            (_, text) => text,
        };
        // Masking hid any quotes and escapes inside a template from YAML.
        let quote_in_template = |template: &str| match scalar_style {
            ScalarStyle::DoubleQuoted => template.contains(['"', '\\']),
            ScalarStyle::SingleQuoted => template.contains('\''),
            _ => false,
        };
        let mut value = String::new();
        for c in text.chars() {
            match (c == MASK).then(|| self.templates.next()).flatten() {
                Some(template) if quote_in_template(template) => {
                    return Err(at(span, "a quote inside a template is not escaped"));
                }
                Some(template) => value.push_str(template),
                None => value.push(c),
            }
        }
        Ok(Some(Ok(value)))
    }

    fn skip_nested(&mut self) -> Result<(), ParseError> {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.next()? {
                (Event::MappingStart(..) | Event::SequenceStart(..), _) => depth += 1,
                (Event::MappingEnd | Event::SequenceEnd, _) => depth -= 1,
                (Event::Scalar(text, ..), _) => {
                    text.matches(MASK).for_each(|_| _ = self.templates.next())
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn at(span: Span, cause: impl Into<String>) -> ParseError {
    ParseError {
        place: Some((span.start.line(), span.start.col() + 1)),
        cause: cause.into(),
    }
}
