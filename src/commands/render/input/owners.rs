//! The owners in the input. Manifests have no uids, so a link finds its owner by kind and name.

use std::sync::Arc;

use pvc_tagger_core::model::{Object, ObjectKind, ObjectRef, OwnerKind, OwnerLink};
use pvc_tagger_core::preview;

use super::{Input, KINDS, cite, name, refusal, room};
use crate::cluster::wire::Metadata;
use crate::commands::manifests::{Manifest, ManifestError};

fn api_version(manifest: &Manifest) -> &str {
    manifest.object["apiVersion"].as_str().unwrap_or_default()
}

impl Input<'_> {
    fn owner_kind(&self, manifest: &Manifest) -> Option<OwnerKind> {
        let mut kinds = self.config.settings.owner_kinds.iter().copied();
        kinds.find(|kind| kind.resembles(api_version(manifest), manifest.kind()))
    }

    /// Returns whether the manifest is of one of `--owner-kinds`.
    pub(super) fn add_owner(&mut self, manifest: &Manifest) -> Result<bool, ManifestError> {
        let Some(kind) = self.owner_kind(manifest) else { return Ok(false) };
        let Some(node) = manifest.node().get(&["metadata"]).filter(|_| !name(manifest).is_empty()) else {
            return Err(refusal(manifest, manifest.place.line, "it has no metadata.name"));
        };
        let mut metadata: Metadata = node.parse().map_err(|(line, why)| refusal(manifest, line, &why))?;
        metadata.name = name(manifest).into();
        metadata.namespace = self.namespace(manifest);
        metadata.forget_uids();

        let settings = &self.config.settings;
        self.room.take(room::parent(&metadata, settings), &manifest.place)?;
        let owner = metadata.as_owner(kind, api_version(manifest), manifest.kind(), settings);
        // A StatefulSet is checked as such.
        if !KINDS.contains(&manifest.kind()) {
            let (id, lines) = (&owner.parent.id, self.lines_of(manifest, manifest.node(), &metadata));
            let Metadata { annotations, labels, .. } = &metadata;
            let found = preview::mistakes(self.planner, Some(&id.kind), &id.to_string(), annotations, labels);
            self.add_mistakes(found, &cite(manifest), &lines)?;
            self.lines.insert(id.clone(), lines);
        }
        self.index.upsert(Object::Owner(Box::new(owner)));
        Ok(true)
    }

    /// The links of a claim that is made from a template inside `manifest`.
    pub(super) fn links_to(&self, manifest: &Manifest) -> Vec<OwnerLink> {
        let kind = ObjectKind::owner(api_version(manifest), manifest.kind());
        let id = ObjectRef { kind, namespace: Arc::default(), name: name(manifest).into(), uid: Arc::default() };
        self.owner_kind(manifest).map(|_| OwnerLink::to(&id)).into_iter().collect()
    }
}
