//! The values that a resource's templates gave, kept so that they are rendered once per change and not once per step.

use crate::model::{Reason, StorageId};

/// A tag's final value, or why it has none.
pub(crate) type Rendered = Result<String, (Reason, String)>;

/// For each storage object of one resource. Whoever keeps it must call [`forget`](Self::forget) for each affected storage object.
#[derive(Debug, Default)]
pub struct Renderings {
    /// Sorted. Most resources have one storage object, for which a map would be several times as large.
    by_storage_object: Vec<(StorageId, Values)>,
}

/// For one storage object, by the position of the source and by key. An empty value may give way to a lower source's.
#[derive(Debug, Default)]
pub(crate) struct Values(Vec<(usize, Box<str>, Rendered)>);

impl Renderings {
    pub fn forget(&mut self, storage: &StorageId) {
        if let Ok(position) = self.position(storage) {
            self.by_storage_object.remove(position);
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&StorageId) -> bool) {
        self.by_storage_object.retain(|(storage, _)| keep(storage));
    }

    pub(crate) fn has(&self, storage: &StorageId) -> bool {
        self.position(storage).is_ok()
    }

    pub(crate) fn of(&mut self, storage: &StorageId) -> &mut Values {
        let position = self.position(storage).unwrap_or_else(|position| {
            if self.by_storage_object.is_empty() {
                self.by_storage_object.reserve_exact(1);
            }
            self.by_storage_object
                .insert(position, (storage.clone(), Values::default()));
            position
        });
        &mut self.by_storage_object[position].1
    }

    fn position(&self, storage: &StorageId) -> Result<usize, usize> {
        self.by_storage_object
            .binary_search_by(|(other, _)| other.cmp(storage))
    }
}

impl Values {
    pub fn get_or_render(
        &mut self,
        layer: usize,
        key: &str,
        render: impl FnOnce() -> Rendered,
    ) -> Rendered {
        let found = self.0.binary_search_by(|(its_layer, its_key, _)| {
            (*its_layer, &**its_key).cmp(&(layer, key))
        });
        let position = found.unwrap_or_else(|position| {
            self.0.reserve_exact(1);
            self.0.insert(position, (layer, key.into(), render()));
            position
        });
        self.0[position].2.clone()
    }
}
