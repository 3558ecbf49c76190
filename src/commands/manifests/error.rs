//! Why manifests cannot be used, and where.

use std::sync::Arc;
use std::{fmt, io};

use super::{MAX_LIST_NESTING, MAX_NESTING, MAX_OBJECT_BYTES, MAX_OBJECT_VALUES, Place};

#[derive(Debug, thiserror::Error)]
pub struct ManifestError {
    pub file: Arc<str>,
    /// `None` if it is about the whole file.
    pub line: Option<u64>,
    cause: ManifestMistake,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ManifestMistake {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    FileTooLarge(usize),
    #[error("this is not valid UTF-8 text; save the file as UTF-8")]
    NotText,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("invalid YAML: {0}")]
    Yaml(String),
    #[error("this is not a Kubernetes object: it has no kind")]
    NoKind,
    #[error("this object is larger than the limit of {} MiB or {MAX_OBJECT_VALUES} values", MAX_OBJECT_BYTES >> 20)]
    ObjectTooLarge,
    #[error("this is nested deeper than the limit of {MAX_NESTING} levels")]
    TooDeep,
    #[error("lists of objects are nested deeper than the limit of {MAX_LIST_NESTING} levels")]
    ListsTooDeep,
    #[error(
        "the YAML is too large once its aliases are expanded; split the file, or use fewer aliases"
    )]
    TooMuchExpansion,
    /// What a command has against an object that was read.
    #[error("{0}")]
    Refused(String),
}

impl ManifestError {
    /// For an object that was read, but that a command cannot use.
    pub fn refused(place: &Place, why: String) -> Self {
        Self::at(place, ManifestMistake::Refused(why))
    }

    /// Whether the file could not even be opened.
    pub fn is_unreadable(&self) -> bool {
        matches!(self.cause, ManifestMistake::Unreadable(_))
    }

    pub(super) fn at(place: &Place, cause: ManifestMistake) -> Self {
        Self {
            file: place.file.clone(),
            line: Some(place.line),
            cause,
        }
    }

    pub(super) fn of_file(file: &str, cause: impl Into<ManifestMistake>) -> Self {
        Self {
            file: file.into(),
            line: None,
            cause: cause.into(),
        }
    }
}

impl fmt::Display for ManifestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}
