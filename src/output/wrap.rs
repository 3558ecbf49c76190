//! Breaks lines between words, so that a terminal does not break them within one.

use textwrap::core::{Word, display_width};
use textwrap::wrap_algorithms::wrap_first_fit;

/// A gap that ends within this many columns follows a label, as in `  source    the claim`.
const MAX_LABEL_WIDTH: usize = 16;

/// `line` as lines of at most `width` columns. Only a word that is longer than that sticks out.
pub fn wrap(line: &str, width: Option<usize>) -> Vec<String> {
    let Some(width) = width.filter(|width| display_width(line) > *width) else {
        return vec![line.to_owned()];
    };
    let indent = hanging_indent(line);
    let room = width.saturating_sub(indent);
    let words = words(line, room);

    let mut lines = Vec::new();
    for words in wrap_first_fit(&words, &[width as f64, room as f64]) {
        let text: String = words
            .iter()
            .flat_map(|word| [word.word, word.whitespace])
            .collect();
        let text = text.trim_end();
        if text.is_empty() {
            continue;
        }
        // A long word gives up its indent if that keeps it whole.
        let indent = if lines.is_empty() {
            0
        } else {
            indent.min(width.saturating_sub(display_width(text)))
        };
        lines.push(format!("{:indent$}{text}", ""));
    }
    lines
}

/// A word with no `room` on any line, such as an Azure id, may be broken after a slash or a comma.
fn words(line: &str, room: usize) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    for word in line.split_inclusive(' ') {
        if display_width(word.trim_end()) > room {
            words.extend(word.split_inclusive(['/', ',']).map(Word::from));
        } else {
            words.push(Word::from(word));
        }
    }
    words
}

/// Where the later lines start: under the text that follows a label, or else a little further in than the first.
fn hanging_indent(line: &str) -> usize {
    let margin = line.len() - line.trim_start_matches(' ').len();
    let after_label = line[margin..]
        .split_once("  ")
        .map(|(_, rest)| line.len() - rest.trim_start_matches(' ').len());
    after_label
        .filter(|column| *column <= MAX_LABEL_WIDTH)
        .unwrap_or(margin + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_lines_start_under_the_text_and_hyphens_do_not_break() {
        assert_eq!(
            wrap("  source  one two cost-center", Some(24)),
            ["  source  one two", "          cost-center"]
        );
        assert_eq!(
            wrap("  + key = some long value", Some(16)),
            ["  + key = some", "    long value"]
        );
    }

    #[test]
    fn only_a_word_that_cannot_fit_is_broken_and_then_after_a_slash() {
        assert_eq!(
            wrap("the claim shop/data", Some(16)),
            ["the claim", "  shop/data"]
        );
        assert_eq!(
            wrap("id /groups/prod/disks/data", Some(16)),
            ["id /groups/prod/", "  disks/data"]
        );
        assert_eq!(wrap("a 0123456789", Some(8)), ["a", "0123456789"]);
    }

    #[test]
    fn wide_characters_take_two_columns_and_a_pipe_has_no_width() {
        assert_eq!(wrap("東京 東京 東京", Some(10)), ["東京 東京", "  東京"]);
        assert_eq!(wrap("東京 東京 東京", None), ["東京 東京 東京"]);
    }
}
