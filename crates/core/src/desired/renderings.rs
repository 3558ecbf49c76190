//! The values that a resource's templates gave, kept so that they are rendered once per change and not once per step.

use crate::model::{HolderId, Reason};

/// A tag's final value, or why it has none.
pub(crate) type Rendered = Result<String, (Reason, String)>;

/// For each holder of one resource. Whoever keeps it must call [`forget`](Self::forget) for each affected holder.
#[derive(Debug, Default)]
pub struct Renderings {
    /// Sorted. Most resources have one holder, for which a map would be several times as large.
    by_holder: Vec<(HolderId, Values)>,
}

/// For one holder, by the position of the source and by key. An empty value may give way to a lower source's.
#[derive(Debug, Default)]
pub(crate) struct Values(Vec<(usize, Box<str>, Rendered)>);

impl Renderings {
    pub fn forget(&mut self, holder: &HolderId) {
        if let Ok(position) = self.position(holder) {
            self.by_holder.remove(position);
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&HolderId) -> bool) {
        self.by_holder.retain(|(holder, _)| keep(holder));
    }

    pub(crate) fn has(&self, holder: &HolderId) -> bool {
        self.position(holder).is_ok()
    }

    pub(crate) fn of(&mut self, holder: &HolderId) -> &mut Values {
        let position = self.position(holder).unwrap_or_else(|position| {
            if self.by_holder.is_empty() {
                self.by_holder.reserve_exact(1);
            }
            self.by_holder.insert(position, (holder.clone(), Values::default()));
            position
        });
        &mut self.by_holder[position].1
    }

    fn position(&self, holder: &HolderId) -> Result<usize, usize> {
        self.by_holder.binary_search_by(|(other, _)| other.cmp(holder))
    }
}

impl Values {
    pub fn get_or_render(&mut self, layer: usize, key: &str, render: impl FnOnce() -> Rendered) -> Rendered {
        let found = self.0.binary_search_by(|(its_layer, its_key, _)| (*its_layer, &**its_key).cmp(&(layer, key)));
        let position = found.unwrap_or_else(|position| {
            self.0.reserve_exact(1);
            self.0.insert(position, (layer, key.into(), render()));
            position
        });
        self.0[position].2.clone()
    }
}
