//! The terms of a TagPolicy beyond its defaults, enforced tags and required keys: where values come from, which values
//! are right, and which keys must go.

mod compliance;
mod faults;
mod retirement;
mod rule;

pub use compliance::complies;
pub(crate) use compliance::{broken_rules, rejections};
pub(crate) use retirement::{Overruled, Retirement, Retirements, Successor};
pub use rule::{Rule, RuleError};

use crate::resource::Service;

/// The most rows in one table.
pub const MAX_ROWS: usize = 10_000;

/// What the webhook does with a claim that breaks a rule or lacks a required key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Admission {
    #[default]
    Warn,
    Deny,
}

/// The [identity](Service::identity) of a key as its author wrote it.
pub(crate) fn identity_of(service: Service, written: &str) -> String {
    service.identity(&service.rewrite_key(written)).into_owned()
}
