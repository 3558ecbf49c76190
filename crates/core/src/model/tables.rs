//! The lookup tables of a TagPolicy.

use std::collections::BTreeMap;
use std::sync::Arc;

/// The most rows in one table.
pub const MAX_ROWS: usize = 10_000;

type Rows = BTreeMap<String, String>;

/// By name. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tables(Arc<BTreeMap<String, Rows>>);

impl From<BTreeMap<String, Rows>> for Tables {
    fn from(tables: BTreeMap<String, Rows>) -> Self {
        Self(Arc::new(tables))
    }
}

impl Tables {
    /// Each table's name and number of rows.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0
            .iter()
            .map(|(name, rows)| (name.as_str(), rows.len()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Rows> {
        self.0.get(name)
    }
}
