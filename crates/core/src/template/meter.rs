//! Counts the work of a running template, in the units of [`WorkLimit`](super::WorkLimit).
//!
//! The count belongs to the thread, because the Go engine calls bare function pointers, which can carry no state.

use std::cell::Cell;

use super::TemplateError;

/// The price of calling a function, whatever its arguments.
pub(super) const CALL: usize = 300;
/// The price of a map's entry, beside its text: it is allocated, hashed and perhaps sorted.
pub(super) const ENTRY: usize = 700;
/// The price of a byte that is copied or compared.
pub(super) const COPIED_BYTE: usize = 1;
/// The price of a byte that is searched.
pub(super) const SEARCHED_BYTE: usize = 6;
/// The price of a byte that is escaped, formatted or otherwise handled a character at a time.
pub(super) const REWRITTEN_BYTE: usize = 40;

thread_local! {
    /// `None` once a charge has been refused.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs `render` with `work` to spend. The engines flatten errors to text, so a refusal is reported from here.
pub(super) fn run<T>(
    work: usize,
    render: impl FnOnce() -> Result<T, TemplateError>,
) -> Result<T, TemplateError> {
    LEFT.set(Some(work));
    let result = render();
    match LEFT.take() {
        Some(_) => result,
        None => Err(TemplateError::TooMuchWork),
    }
}

/// Pays for work that is about to be done.
pub(super) fn charge(work: usize) -> Result<(), TemplateError> {
    let left = LEFT.get().and_then(|left| left.checked_sub(work));
    LEFT.set(left);
    left.map(drop).ok_or(TemplateError::TooMuchWork)
}

pub(super) fn left() -> usize {
    LEFT.get().unwrap_or(0)
}
