//! `.Owner`, the one field that has fields of its own.

use super::TemplateError;
use super::selection::{Entries, Keys, charge_entries};
use crate::model::Pairs;

/// The outermost owner of a claim. The default stands for a claim that has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnerFields<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub labels: Option<&'a Pairs>,
}

/// As much of the owner as one template reads.
pub(super) struct SelectedOwner<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub labels: Entries<'a>,
}

impl<'a> OwnerFields<'a> {
    /// Pays for the engine's copy.
    pub(super) fn select(self, keys: &'a Keys) -> Result<SelectedOwner<'a>, TemplateError> {
        charge_entries(2, self.kind.len() + self.name.len())?;
        let labels = match (self.labels, keys) {
            (None, _) => Entries::new(),
            (Some(labels), Keys::All) => {
                charge_entries(labels.len(), labels.bytes())?;
                labels.iter().collect()
            }
            (Some(labels), Keys::Only(keys)) => {
                let entries: Entries = keys.iter().filter_map(|key| Some((key.as_str(), labels.get(key)?))).collect();
                charge_entries(keys.len(), entries.iter().map(|(key, value)| key.len() + value.len()).sum())?;
                entries
            }
        };
        Ok(SelectedOwner { kind: self.kind, name: self.name, labels })
    }
}
