//! Go's string and character literals. The engine's own reader of escapes loops for ever on `"\u00"`, panics on
//! others and misreads raw strings, so it is only ever given the three simplest.

use std::str::Chars;

use super::TemplateError;

/// Reads the literal that `text` continues after its opening `quote`. Returns it respelled, and the rest of `text`.
pub(super) fn respell(text: &str, quote: char) -> Result<(String, &str), TemplateError> {
    let (mut chars, mut bytes) = (text.chars(), Vec::new());
    loop {
        match chars.next().filter(|&c| c != '\n' || quote == '`') {
            None => return Err(TemplateError::syntax("a quoted string is not closed")),
            Some(c) if c == quote => break,
            Some('\r') if quote == '`' => {}
            Some('\\') if quote != '`' => bytes.extend(
                escape(&mut chars, quote)
                    .ok_or_else(|| TemplateError::syntax("a string has a bad \\ escape"))?,
            ),
            Some(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    let value = String::from_utf8(bytes)
        .map_err(|_| TemplateError::syntax("a string is not valid UTF-8"))?;
    let quote = if quote == '\'' { '\'' } else { '"' };
    let escaped = value
        .replace('\\', r"\\")
        .replace('\n', r"\n")
        .replace(quote, &format!(r"\{quote}"));
    Ok((format!("{quote}{escaped}{quote}"), chars.as_str()))
}

/// The bytes that the text after a backslash stands for.
fn escape(chars: &mut Chars<'_>, quote: char) -> Option<Vec<u8>> {
    let letter = chars.next()?;
    let mut number = |start, digits, radix| {
        (0..digits).try_fold(start, |number: u32, _| {
            Some(number * radix + chars.next()?.to_digit(radix)?)
        })
    };
    let (code, is_byte) = match letter {
        'x' => (number(0, 2, 16)?, true),
        '0'..='3' => (number(letter.to_digit(8)?, 2, 8)?, true),
        'u' => (number(0, 4, 16)?, false),
        'U' => (number(0, 8, 16)?, false),
        _ if letter == '\\' || letter == quote => (letter.into(), false),
        // In the order of their codes, from 7.
        _ => (7 + u32::try_from("abtnvfr".find(letter)?).ok()?, false),
    };
    Some(if is_byte && quote == '"' {
        vec![code.try_into().ok()?]
    } else {
        char::from_u32(code)?.to_string().into()
    })
}
