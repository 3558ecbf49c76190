//! The values that one key may have.

use std::fmt;

use super::pattern::{MAX_PATTERN_BYTES, Pattern};
use super::{Service, quoted};

const MAX_VALUES: usize = 1000;
/// How many of the values a message lists.
const VALUES_CITED: usize = 10;

/// Allows a value that is listed, or that the pattern matches whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    values: Vec<String>,
    pattern: Option<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("it allows nothing; give it values, a pattern or both")]
    Empty,
    #[error("it has more than the limit of {MAX_VALUES} values")]
    TooManyValues,
    #[error("its pattern is longer than the limit of {MAX_PATTERN_BYTES} bytes")]
    PatternTooLong,
    #[error("its pattern is too large once its repetitions are written out")]
    PatternTooLarge,
    #[error("its pattern is not valid: {0}")]
    BadPattern(String),
}

impl Rule {
    pub fn new(values: Vec<String>, pattern: Option<String>) -> Result<Self, RuleError> {
        if values.is_empty() && pattern.is_none() {
            return Err(RuleError::Empty);
        }
        if values.len() > MAX_VALUES {
            return Err(RuleError::TooManyValues);
        }
        Ok(Self {
            values,
            pattern: pattern.map(Pattern::new).transpose()?,
        })
    }

    /// A pattern for the values that `glob` matches, in which `*` stands for any text.
    pub fn pattern_for_glob(glob: &str) -> String {
        glob.split('*')
            .map(regex_syntax::escape)
            .collect::<Vec<_>>()
            .join(".*")
    }

    /// `stored` is a value as `service` stores it.
    pub(crate) fn allows(&self, service: Service, stored: &str) -> bool {
        let is_rewritten_to_it = |listed: &String| {
            service
                .value(listed.clone())
                .is_ok_and(|value| value == stored)
        };
        self.values.iter().any(|listed| listed == stored)
            || self
                .pattern
                .as_ref()
                .is_some_and(|pattern| pattern.matches(stored))
            || (service == Service::Gcp && self.values.iter().any(is_rewritten_to_it))
    }
}

/// What it allows, to follow "allows only".
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut choices: Vec<String> = self
            .values
            .iter()
            .take(VALUES_CITED)
            .map(|value| quoted(value))
            .collect();
        if self.values.len() > VALUES_CITED {
            choices.push(format!("{} other values", self.values.len() - VALUES_CITED));
        }
        if let Some(pattern) = &self.pattern {
            choices.push(format!("a value that matches {}", quoted(&pattern.0)));
        }
        match choices.split_last() {
            Some((last, others)) if !others.is_empty() => {
                write!(f, "{} or {last}", others.join(", "))
            }
            _ => f.write_str(&choices.concat()),
        }
    }
}
