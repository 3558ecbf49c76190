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
        let labels = match self.labels {
            Some(labels) => keys.select(labels)?,
            None => SelectedEntries::new(),
        };
        Ok(SelectedOwner {
            kind: self.kind,
            name: self.name,
            labels,
        })
    }
}
