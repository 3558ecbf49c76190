//! Lets templates look values up in a policy's tables. They never enter an engine, so their size costs a rendering nothing.

use std::cell::RefCell;

use super::TemplateError;
use crate::model::Tables;

thread_local! {
    /// Those of the running template. The Go engine calls bare function pointers, which can carry no state.
    static IN_USE: RefCell<Option<Tables>> = const { RefCell::new(None) };
}

/// Runs `render`, in which [`look_up`] goes by `tables`.
pub(super) fn using<T>(tables: Option<&Tables>, render: impl FnOnce() -> T) -> T {
    IN_USE.set(tables.cloned());
    let result = render();
    IN_USE.set(None);
    result
}

/// A key that the table lacks gives `""`.
pub(super) fn look_up(name: &str, key: &str) -> Result<String, TemplateError> {
    IN_USE.with_borrow(|tables| {
        let rows = tables.as_ref().and_then(|tables| tables.get(name));
        let rows = rows.ok_or_else(|| TemplateError::UnknownTable(name.to_owned()))?;
        Ok(rows.get(key).cloned().unwrap_or_default())
    })
}
