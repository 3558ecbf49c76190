//! What the templates of one source may cost, and each one's share of it.
//!
//! Work is counted in units of about a nanosecond of a release build. `crates/core/benches/templates` holds the prices
//! against the clock, so run it after changing a price or an engine.

use super::{MAX_BYTES, MAX_SOURCE_BYTES, TemplateError, is_template};

/// The work that all the templates of one source may do for one claim.
pub(super) const SOURCE_WORK: usize = 10_000_000;
/// The part of that which may go to parsing.
pub(super) const PARSING_WORK: usize = 7_000_000;

/// How much work one rendering may do.
#[derive(Clone, Copy, Debug)]
pub struct WorkLimit(Share);

#[derive(Clone, Copy, Debug)]
enum Share {
    SourceTooLong,
    Work { parsing: usize, running: usize },
}

impl WorkLimit {
    /// The budget of each template among a source's `values`.
    ///
    /// They are parsed cheapest first for as long as the work lasts, and get equal shares of the rest to run. So no
    /// result depends on the order of the values or on what is cached, and a runaway spends only its own share.
    pub fn shared_by<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut costs = Vec::new();
        let mut bytes = 0;
        for template in values
            .into_iter()
            .filter(|value| value.len() <= MAX_BYTES && is_template(value))
        {
            bytes += template.len();
            if bytes > MAX_SOURCE_BYTES {
                return Self(Share::SourceTooLong);
            }
            costs.push(parsing_cost(template));
        }
        costs.sort_unstable();

        let mut parsing = PARSING_WORK;
        let mut spent = 0;
        let mut admitted = 0;
        for equals in costs.chunk_by(|a, b| a == b) {
            let cost = equals[0].saturating_mul(equals.len());
            if cost > PARSING_WORK - spent {
                parsing = parsing.min(equals[0] - 1);
                break;
            }
            spent += cost;
            admitted += equals.len();
        }
        Self(Share::Work {
            parsing,
            running: (SOURCE_WORK - spent) / admitted.max(1),
        })
    }

    /// The work that `template` may do as it runs, if it may be parsed at all.
    pub(super) fn admit(self, template: &str) -> Result<usize, TemplateError> {
        match self.0 {
            Share::SourceTooLong => Err(TemplateError::SourceTooLong),
            Share::Work { parsing, .. } if parsing_cost(template) > parsing => {
                Err(TemplateError::TooMuchParsing)
            }
            Share::Work { running, .. } => Ok(running),
        }
    }
}

/// The cost of trying `template` in both dialects.
fn parsing_cost(template: &str) -> usize {
    /// Mostly the thread that the Go engine starts for its lexer.
    const START: usize = 60_000;
    const BYTE: usize = 300;
    const MARK: usize = 1_000;
    const NAME: usize = 3_000;
    const NAMES_COVERED_BY_START: usize = 16;
    const REREAD_BYTE: usize = 50;

    let for_names = NAME * names(template).saturating_sub(NAMES_COVERED_BY_START);
    START
        + BYTE * template.len()
        + MARK * marks(template)
        + for_names
        + REREAD_BYTE * reread_bytes(template)
}

/// Words that stand where Handlebars takes them for a path, which is the slowest thing that it parses.
fn names(template: &str) -> usize {
    let may_precede = |byte: u8| byte.is_ascii_whitespace() || b"{(=~".contains(&byte);
    // A word that begins with a digit or `$` is mostly a number or one of Go's variables, and those are cheap.
    let may_begin =
        |byte: u8| byte.is_ascii_alphabetic() || !byte.is_ascii() || b"_@[".contains(&byte);
    template
        .as_bytes()
        .windows(2)
        .filter(|pair| may_precede(pair[0]) && may_begin(pair[1]))
        .count()
}

/// Punctuation and spaces. A parser makes a syntax node for about each.
pub(super) fn marks(template: &str) -> usize {
    template
        .bytes()
        .filter(|byte| !byte.is_ascii_alphanumeric())
        .count()
}

/// Handlebars reads a run of backslashes again from each of them, and the rest of the text from each `{{!--` that no
/// `--}}` closes.
fn reread_bytes(template: &str) -> usize {
    let runs = template.as_bytes().split(|&byte| byte != b'\\');
    let backslashes: usize = runs.map(|run| run.len() * run.len() / 2).sum();
    if !template.contains('!') {
        return backslashes;
    }
    let after_last_comment = template.rsplit("--}}").next().unwrap_or_default();
    let unclosed = after_last_comment.matches("{{!").count();
    backslashes + unclosed * after_last_comment.len()
}
