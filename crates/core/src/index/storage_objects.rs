//! The tables of storage objects, laid out to take little room.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use crate::model::{StorageId, StorageObject};

/// A storage object in a set, found by the id that it contains instead of by a second copy of it.
pub(super) struct ById(pub Box<StorageObject>);

impl Borrow<StorageId> for ById {
    fn borrow(&self) -> &StorageId {
        &self.0.id
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for ById {}

impl Hash for ById {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id.hash(state);
    }
}

/// The storage objects of one resource. Nearly every resource has exactly one.
pub(super) enum StorageIds {
    One(StorageId),
    Several(Box<[StorageId]>),
}

impl StorageIds {
    pub fn as_slice(&self) -> &[StorageId] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Several(ids) => ids,
        }
    }

    pub fn push(&mut self, id: StorageId) {
        let mut ids = match std::mem::replace(self, Self::Several(Box::default())) {
            Self::One(first) => vec![first],
            Self::Several(ids) => ids.into_vec(),
        };
        ids.push(id);
        *self = Self::Several(ids.into());
    }

    /// Returns whether any are left.
    pub fn remove(&mut self, id: &StorageId) -> bool {
        *self = Self::Several(
            self.as_slice()
                .iter()
                .filter(|other| *other != id)
                .cloned()
                .collect(),
        );
        !self.as_slice().is_empty()
    }
}
