//! Markdown in which users' text stays text.

use std::fmt::Write as _;

use pvc_tagger_core::model::printable;

/// `text` as code that can stand anywhere, a table's cell included. It makes no link, and on GitHub no mention.
///
/// Backticks would not do: in a cell they do not protect a `|`, and no escape for it works both there and outside.
pub fn code(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '|' | '$' | '@' | ':' => {
                _ = write!(escaped, "&#{};", u32::from(character));
            }
            '.' if escaped.ends_with("www") => escaped += "&#46;",
            _ => escaped.push(character),
        }
    }
    format!("<code>{escaped}</code>")
}

/// The cells must be Markdown already.
pub fn table_row(cells: &[impl AsRef<str>]) -> String {
    let cells: Vec<&str> = cells.iter().map(AsRef::as_ref).collect();
    format!("| {} |\n", cells.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_value_is_markup() {
        assert_eq!(
            code("cost-center = 47/11"),
            "<code>cost-center = 47/11</code>"
        );
        assert_eq!(
            code("</code>|`[a](http://www.b)\n@c &lt;"),
            "<code>&lt;/code&gt;&#124;&#96;&#91;a&#93;(http&#58;//www&#46;b)&#92;n&#64;c &amp;lt;</code>"
        );
    }
}
