//! Prepares Go template source for the engine, which would overflow its stack on deep nesting and has no way to
//! count what it copies.
//!
//! `{{ eq .Name $x }}` becomes `{{ eq (metered_ .Name) (metered_ $x) |printed_}}`.

use std::sync::LazyLock;

use GoToken::{Chain, IdleTag, Literal, Reference, Space, Word};
use regex::Regex;

use super::go_functions::{METERED, PRINTED};
use super::go_tokens::{self, GoToken};
use super::selection::{Mentions, TemplateDialect};
use super::{MAX_BRANCHES, MAX_DEPTH, TemplateError};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static DOTTED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)(?:^|[\s(|$])(\.(?:Namespace|Owner\.)?(?:Labels|Annotations))\.(\w+[./-][\w./-]+)",
    )
});
static GO_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)(\{\{-?|[\s(])(\.[A-Za-z]|\$)|\{\{-?\s*(if|end|range)\b"));

/// Whether the author more likely meant Go than Handlebars, and so wants Go's error.
pub(super) fn resembles_go(source: &str) -> bool {
    GO_WORD.is_match(source)
}

#[derive(Default)]
pub(super) struct SourceScan {
    /// The template with its literals respelled and our functions added, which is safe to parse and to run.
    pub source: String,
    pub mentions: Mentions,
    pub tokens: usize,
    pub references: usize,
    pub declarations: usize,
    /// Whether it loops or invokes a template.
    pub repeats: bool,
}

pub(super) fn survey(source: &str) -> Result<SourceScan, TemplateError> {
    let mut survey = SourceScan::default();
    // `else if` nests in the parser like a block of its own, and one `end` closes the whole chain.
    let mut chains: Vec<usize> = Vec::new();
    let mut rest = source;
    while let Some((text, opened)) = rest.split_once("{{") {
        let action;
        (action, rest) = go_tokens::action(opened)?;
        let code: Vec<&GoToken> = action
            .tokens
            .iter()
            .filter(|token| !matches!(token, Space(_)))
            .collect();

        survey
            .source
            .extend([text, if action.trims_before { "{{- " } else { "{{" }]);
        survey.copy_metered(&action.tokens, &code)?;
        match code.as_slice() {
            [Word("if" | "range" | "with" | "define" | "block"), ..] => chains.push(0),
            [Word("else"), _, ..] => {
                if let Some(links) = chains.last_mut() {
                    *links += 1;
                }
            }
            [Word("end"), ..] => _ = chains.pop(),
            []
            | [Word("else" | "template" | "break" | "continue"), ..]
            | [Reference(_), IdleTag(":" | "="), ..] => {}
            _ => survey.source.extend([" |", PRINTED]),
        }
        if action.trims_after {
            survey.source.push_str(" -");
        }

        if chains.len() > MAX_DEPTH || chains.iter().sum::<usize>() > MAX_BRANCHES {
            return Err(TemplateError::TooDeep);
        }
        refuse_dotted_key(&action.tokens)?;
        survey.note_mentions(&code);
        survey.tokens += 1 + code.len();
        survey.repeats |= matches!(code.first(), Some(Word("range" | "template" | "block")));
    }
    survey.source.push_str(rest);
    Ok(survey)
}

impl SourceScan {
    /// Copies an action's `tokens`, adding a call to the meter wherever the engine copies a value on its own.
    /// `code` is the same tokens without the spaces.
    fn copy_metered(
        &mut self,
        tokens: &[GoToken<'_>],
        code: &[&GoToken<'_>],
    ) -> Result<(), TemplateError> {
        let mut depth = 0_usize;
        let mut assigns_in_parentheses = false;
        let mut position = 0;
        for token in tokens {
            if let Space(text) = token {
                self.source.push_str(text);
                continue;
            }
            let previous = code[..position].last().copied();
            position += 1;
            match (previous, token, code.get(position)) {
                (_, Reference(variable), Some(IdleTag(":" | "=" | ","))) => {
                    self.declarations += 1;
                    assigns_in_parentheses |= depth > 0;
                    self.source.push_str(variable);
                }
                // At the head of a command, parentheses would make the engine ignore stray arguments.
                (
                    None | Some(IdleTag("(" | "|" | "=") | Word("if" | "range" | "with")),
                    Reference(path),
                    _,
                ) => {
                    self.references += 1;
                    self.source.extend([" ", METERED, " ", path]);
                }
                (_, Reference(path), _) => {
                    self.references += 1;
                    self.source.extend(["(", METERED, " ", path, ")"]);
                }
                // These two are the engine's own, and copy what is piped into them.
                (Some(IdleTag("|")), Word(logic @ ("and" | "or")), _) => {
                    self.source.extend([METERED, "|", logic])
                }
                (_, IdleTag("("), _) if depth == MAX_DEPTH => return Err(TemplateError::TooDeep),
                (_, IdleTag("("), _) => {
                    depth += 1;
                    self.source.push('(');
                }
                (_, IdleTag(")"), _) => {
                    depth = depth.saturating_sub(1);
                    if assigns_in_parentheses {
                        self.source.extend([" |", METERED]);
                    }
                    self.source.push(')');
                }
                _ => self.source.push_str(token.text()),
            }
        }
        Ok(())
    }

    fn note_mentions(&mut self, code: &[&GoToken<'_>]) {
        for (position, token) in code.iter().enumerate() {
            if let (Word("table"), Some(Literal(name))) = (token, code.get(position + 1))
                && let Some(name) = plain_string(name)
            {
                self.mentions.add_table(name);
            }
            let (Reference(path) | Chain(path)) = token else {
                continue;
            };
            let is_declared = matches!(code.get(position + 1), Some(IdleTag(":" | "=" | ",")));
            if matches!(*path, "." | "$") && !is_declared {
                self.mentions.add_context();
            }
            let indexed_key = match (code[..position].last(), code.get(position + 1)) {
                (Some(Word("index")), Some(Literal(key))) => plain_string(key),
                _ => None,
            };
            if let ["Owner", rest @ ..] = path.split('.').skip(1).collect::<Vec<_>>().as_slice() {
                self.mentions.add_owner(rest, indexed_key);
                continue;
            }
            let mut names = path.split('.').skip(1).peekable();
            while let Some(name) = names.next() {
                self.mentions.add(
                    TemplateDialect::Go,
                    name,
                    names.peek().copied().or(indexed_key),
                );
            }
        }
    }
}

/// The text of a string literal that has no escapes.
fn plain_string(literal: &str) -> Option<&str> {
    literal
        .strip_prefix('"')?
        .strip_suffix('"')
        .filter(|text| !text.contains('\\'))
}

fn refuse_dotted_key(tokens: &[GoToken<'_>]) -> Result<(), TemplateError> {
    let code: String = tokens
        .iter()
        .map(|token| {
            if let Literal(_) = token {
                "\"\""
            } else {
                token.text()
            }
        })
        .collect();
    match DOTTED_KEY.captures(&code) {
        Some(found) => {
            let (map, key) = (&found[1], &found[2]);
            Err(TemplateError::syntax(format!(
                "write index {map} \"{key}\" for a key with . - or /"
            )))
        }
        None => Ok(()),
    }
}
