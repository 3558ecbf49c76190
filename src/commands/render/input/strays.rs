//! Finds a tags annotation that wrong indentation, or a misspelt field, has put where nothing reads it.

use pvc_tagger_core::model::{AnnotationKeys, ObjectRef, Reason, StringMap, clip};

use super::Input;
use crate::commands::manifests::{Manifest, ManifestError, Node};
use crate::commands::render::lines::PlacedMistake;

/// The first is its place, and one among the labels is a near miss.
const READ_ELSEWHERE: [[&str; 2]; 2] = [["metadata", "annotations"], ["metadata", "labels"]];
/// Anything deeper is another object's, such as a pod template's.
const MAX_DEPTH: usize = 2;

impl Input<'_> {
    /// `object` is the manifest, or a claim template in it.
    pub(super) fn check_strays(
        &mut self,
        manifest: &Manifest,
        object: Node<'_>,
        id: &ObjectRef,
    ) -> Result<(), ManifestError> {
        let Some((key, line)) = find(object, &[], &self.config.settings.annotations) else {
            return Ok(());
        };
        self.add_mistake(PlacedMistake {
            reason: Reason::MisspeltAnnotation,
            object: format!("{}/{}", id.kind.name(), clip(&id.name, 253)),
            message: format!(
                "{id} has {key} where it has no effect; it belongs under metadata.annotations."
            ),
            key: Some(key),
            place: manifest.place.at(line),
        })
    }
}

/// The key and line of the first one in `mapping`, which is at `path` in its object.
fn find(mapping: Node<'_>, path: &[&str], keys: &AnnotationKeys) -> Option<(String, u64)> {
    if !mapping.is_mapping() || READ_ELSEWHERE.iter().any(|known| known.as_slice() == path) {
        return None;
    }
    let fields = mapping.fields();
    let names: StringMap = fields.keys().map(|name| (name.as_str(), "")).collect();
    if let Some((key, _)) = keys.tags(&names) {
        return Some((key.to_owned(), fields.get(key)?.line()));
    }
    if path.len() == MAX_DEPTH {
        return None;
    }
    fields.iter().find_map(|(name, field)| {
        let mut below = path.to_vec();
        below.push(name.as_str());
        find(*field, &below, keys)
    })
}
