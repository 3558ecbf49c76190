//! A look at Go template source before the parser sees it, which would overflow its stack on deep nesting.

use std::sync::LazyLock;

use regex::Regex;

use super::{MAX_DEPTH, TemplateError, go_literal};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$\w*\s*:?="));
static DOTTED_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[\s(|$])(\.(?:Namespace)?(?:Labels|Annotations))\.(\w+[./-][\w./-]+)"));
static GO_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\{\{-?|[\s(])(\.[A-Za-z]|\$)|\{\{-?\s*(if|end|range)\b"));

/// Whether the author more likely meant Go than Handlebars, and so wants Go's error.
pub(super) fn resembles_go(source: &str) -> bool {
    GO_WORD.is_match(source)
}

#[derive(Default)]
pub(super) struct Survey {
    /// The template with its literals respelled, which is safe to parse.
    pub source: String,
    /// The actions' text, without strings and comments.
    pub code: String,
    /// Where in `source` the pipeline of each action that prints ends.
    pub print_ends: Vec<usize>,
    /// Whether it invokes a template, and so may recurse.
    pub recurses: bool,
}

pub(super) fn survey(source: &str) -> Result<Survey, TemplateError> {
    let mut survey = Survey::default();
    // `else if` nests in the parser like a block of its own, and one `end` closes the whole chain.
    let mut chains: Vec<usize> = Vec::new();
    let mut rest = source;
    while let Some((text, opened)) = rest.split_once("{{") {
        survey.source.extend([text, "{{"]);
        let code;
        (code, rest) = action(opened, &mut survey.source)?;
        let body = code.strip_prefix('-').filter(|rest| rest.starts_with(char::is_whitespace)).unwrap_or(&code);
        let trims_after = body.strip_suffix('-').filter(|rest| rest.ends_with(char::is_whitespace));
        let body = trims_after.unwrap_or(body).trim();
        let word = body.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        match word {
            "if" | "range" | "with" | "define" | "block" => chains.push(0),
            "else" if body != word => chains.last_mut().into_iter().for_each(|links| *links += 1),
            "end" => _ = chains.pop(),
            "else" | "template" | "break" | "continue" => {}
            _ if body.is_empty() || ASSIGNMENT.is_match(body) => {}
            _ => survey.print_ends.push(survey.source.len() - if trims_after.is_some() { 2 } else { 0 }),
        }
        if chains.len() > MAX_DEPTH || chains.iter().sum::<usize>() > 2 * MAX_DEPTH {
            return Err(TemplateError::TooDeep);
        }
        if let Some(found) = DOTTED_KEY.captures(body) {
            let (map, key) = (&found[1], &found[2]);
            return Err(TemplateError::syntax(format!("write index {map} \"{key}\" for a key with . - or /")));
        }
        survey.recurses |= matches!(word, "template" | "block");
        survey.code.extend([body, " "]);
    }
    survey.source.push_str(rest);
    Ok(survey)
}

/// Copies the action that `text` starts with to `source`. Returns its code, with strings emptied and the comment
/// dropped, and the text from its `}}` on.
fn action<'a>(text: &'a str, source: &mut String) -> Result<(String, &'a str), TemplateError> {
    let mut code = String::new();
    let mut depth = 0_usize;
    let mut rest = text;
    while let Some(c) = rest.chars().next().filter(|_| !rest.starts_with("}}")) {
        rest = &rest[c.len_utf8()..];
        match c {
            '/' if rest.starts_with('*') => {
                rest = rest[1..].split_once("*/").ok_or_else(|| TemplateError::syntax("a comment is not closed"))?.1;
                source.push_str("/* */");
            }
            '"' | '\'' | '`' => {
                let literal;
                (literal, rest) = go_literal::respell(rest, c)?;
                source.push_str(&literal);
                code.push_str("\"\"");
            }
            _ => {
                source.push(c);
                code.push(c);
            }
        }
        depth = match c {
            '(' if depth == MAX_DEPTH => return Err(TemplateError::TooDeep),
            '(' => depth + 1,
            ')' => depth.saturating_sub(1),
            _ => depth,
        };
    }
    Ok((code, rest))
}
