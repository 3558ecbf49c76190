//! `.Owner`, the one field that has fields of its own.

use super::TemplateError;
use super::selection::{SelectedEntries, SelectedKeys, charge_entries};
use crate::model::StringMap;

/// The outermost owner of a claim. The default stands for a claim that has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnerFields<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub labels: Option<&'a StringMap>,
}

/// As much of the owner as one template reads.
pub(super) struct SelectedOwner<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub labels: SelectedEntries<'a>,
}

impl<'a> OwnerFields<'a> {
    /// Pays for the engine's copy.
    pub(super) fn select(self, keys: &'a SelectedKeys) -> Result<SelectedOwner<'a>, TemplateError> {
        charge_entries(2, self.kind.len() + self.name.len())?;
        let labels = match (self.labels, keys) {
            (None, _) => SelectedEntries::new(),
            (Some(labels), SelectedKeys::All) => {
                charge_entries(labels.len(), labels.bytes())?;
                labels.iter().collect()
            }
            (Some(labels), SelectedKeys::Only(keys)) => {
                let entries: SelectedEntries = keys
                    .iter()
                    .filter_map(|key| Some((key.as_str(), labels.get(key)?)))
                    .collect();
                charge_entries(
                    keys.len(),
                    entries
                        .iter()
                        .map(|(key, value)| key.len() + value.len())
                        .sum(),
                )?;
                entries
            }
        };
        Ok(SelectedOwner {
            kind: self.kind,
            name: self.name,
            labels,
        })
    }
}
