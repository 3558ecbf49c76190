//! Splits a Go action into tokens, at the places where the engine's lexer does.

use super::{TemplateError, go_literal};

#[derive(PartialEq)]
pub(super) enum GoToken<'a> {
    /// Blanks, or a comment with its text dropped.
    Space(&'a str),
    /// A string or character, respelled and with its quotes.
    Literal(String),
    /// A keyword, a function's name or a number.
    Word(&'a str),
    /// Such as `.`, `.Labels.team` or `$value`.
    Reference(&'a str),
    /// The fields after a parenthesis, as in `(.Labels).team`.
    Chain(&'a str),
    IdleTag(&'a str),
}

impl GoToken<'_> {
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Literal(text) => text,
            Self::Space(text)
            | Self::Word(text)
            | Self::Reference(text)
            | Self::Chain(text)
            | Self::IdleTag(text) => text,
        }
    }
}

/// What stands between `{{` and `}}`.
pub(super) struct GoAction<'a> {
    pub trims_before: bool,
    pub tokens: Vec<GoToken<'a>>,
    pub trims_after: bool,
}

/// Reads the action that `text` continues after its `{{`. Returns it, and the text from its `}}` on.
pub(super) fn action(text: &str) -> Result<(GoAction<'_>, &str), TemplateError> {
    let trimmed = text
        .strip_prefix('-')
        .and_then(|rest| rest.strip_prefix(is_blank));
    let mut action = GoAction {
        trims_before: trimmed.is_some(),
        tokens: Vec::new(),
        trims_after: false,
    };
    let mut rest = trimmed.unwrap_or(text);
    while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("}}")) {
        if is_blank(first) && rest[1..].starts_with("-}}") {
            action.trims_after = true;
            return Ok((action, &rest[2..]));
        }
        let token;
        (token, rest) = next_token(rest, first, action.tokens.last())?;
        action.tokens.push(token);
    }
    Ok((action, rest))
}

fn next_token<'a>(
    text: &'a str,
    first: char,
    previous: Option<&GoToken<'_>>,
) -> Result<(GoToken<'a>, &'a str), TemplateError> {
    let (mark, after) = text.split_at(first.len_utf8());
    let take = |kind: fn(&'a str) -> GoToken<'a>, continues: fn(char) -> bool| {
        let rest = after.trim_start_matches(continues);
        (kind(&text[..text.len() - rest.len()]), rest)
    };
    Ok(match first {
        '/' if after.starts_with('*') => {
            let closed = after[1..]
                .split_once("*/")
                .ok_or_else(|| TemplateError::syntax("a comment is not closed"))?;
            (GoToken::Space("/* */"), closed.1)
        }
        '"' | '\'' | '`' => {
            let (literal, rest) = go_literal::respell(after, first)?;
            (GoToken::Literal(literal), rest)
        }
        '0'..='9' => take(GoToken::Word, is_in_path),
        '.' if after.starts_with(|c: char| c.is_ascii_digit()) => take(GoToken::Word, is_in_path),
        '.' if previous == Some(&GoToken::IdleTag(")")) => take(GoToken::Chain, is_in_path),
        '.' | '$' => take(GoToken::Reference, is_in_path),
        _ if is_in_word(first) => take(GoToken::Word, is_in_word),
        _ if is_blank(first) => (GoToken::Space(mark), after),
        _ => (GoToken::IdleTag(mark), after),
    })
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_in_path(c: char) -> bool {
    is_in_word(c) || c == '.'
}
