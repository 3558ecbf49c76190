//! One manifest of a proposal.

use pvc_tagger_core::model::StringMap;
use serde_json::Value;

use super::kind::ObjectName;
use crate::cluster::decode::ManifestKind;
use crate::commands::manifests::{ManifestError, Place};

/// Where an object that names no namespace goes.
#[derive(Clone, Copy)]
pub enum DefaultNamespace<'a> {
    Chosen(&'a str),
    OfContext(&'a str),
    /// `-n` names several.
    Ambiguous,
}

impl DefaultNamespace<'_> {
    /// `None` if it needs a namespace and there is none to give it.
    pub fn target(
        self,
        kind: ManifestKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<ObjectName> {
        let namespace = match (namespace, self) {
            _ if !kind.is_namespaced() => "",
            (Some(namespace), _) | (None, Self::Chosen(namespace) | Self::OfContext(namespace)) => {
                namespace
            }
            (None, Self::Ambiguous) => return None,
        };
        Some(ObjectName {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

#[derive(Clone)]
pub struct Proposed {
    pub manifest: Value,
    pub place: Place,
}

/// Annotations inside an operator's resource, which the operator passes on to the claims that it makes.
#[derive(Clone)]
pub struct EmbeddedTags {
    /// `Kind namespace/name`.
    pub subject: String,
    pub annotations: StringMap,
    /// The annotation that is a mapping or a list, where Kubernetes takes only a string.
    pub not_text: Option<String>,
    pub place: Place,
}

impl Proposed {
    pub fn refused(&self, what: impl std::fmt::Display, cause: &str) -> ManifestError {
        ManifestError::refused(&self.place, format!("{what}: {cause}"))
    }
}
