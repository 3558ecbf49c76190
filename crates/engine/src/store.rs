//! Where records are kept.

use async_trait::async_trait;
use pvc_tagger_core::model::{RecordWrite, StoredRecord};

#[derive(Clone, Debug)]
pub enum WriteError {
    /// The object has changed since the given version, and now holds this.
    Conflict(StoredRecord),
    /// RBAC says no, and so would for any other object of the kind.
    Forbidden(String),
    /// Admission says no, perhaps to this object alone.
    Refused(String),
    Failed(String),
}

#[async_trait]
pub trait RecordStore: Send + Sync {
    /// Sets or, without a text, removes the record, provided that the object is still at the write's version.
    async fn write(&self, write: &RecordWrite) -> Result<StoredRecord, WriteError>;
}
