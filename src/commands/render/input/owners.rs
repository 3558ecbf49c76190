//! The owners in the input. Manifests have no uids, so a link finds its owner by kind and name.

use std::sync::Arc;

use pvc_tagger_core::model::{Object, ObjectKind, ObjectRef, OwnerKind, OwnerLink};
use pvc_tagger_core::preview;

use super::{Input, room};
use crate::cluster::decode::Recognition;
use crate::cluster::wire::Metadata;
use crate::commands::manifests::{Manifest, ManifestError};

impl Input<'_> {
    fn owner_kind(&self, manifest: &Manifest) -> Option<OwnerKind> {
        let mut kinds = self.config.settings.owner_kinds.iter().copied();
        kinds.find(|kind| kind.resembles(manifest.api_version(), manifest.kind()))
    }

    /// Returns whether the manifest is of one of `--owner-kinds`.
    pub(super) fn add_owner(
        &mut self,
        manifest: &Manifest,
        recognition: Recognition,
    ) -> Result<bool, ManifestError> {
        let Some(kind) = self.owner_kind(manifest) else {
            return Ok(false);
        };
        let Some(node) = manifest
            .node()
            .get(&["metadata"])
            .filter(|_| !manifest.name().is_empty())
        else {
            return Err(manifest.refusal(manifest.place.line, "it has no metadata.name"));
        };
        let mut metadata: Metadata = node
            .parse()
            .map_err(|(line, why)| manifest.refusal(line, &why))?;
        metadata.name = manifest.name().into();
        metadata.namespace = self.namespace(manifest);
        metadata.forget_uids();

        let settings = &self.config.settings;
        self.room
            .take(room::parent(&metadata, settings), &manifest.place)?;
        let owner = metadata.as_owner(kind, manifest.api_version(), manifest.kind(), settings);
        // A StatefulSet is checked as such.
        if recognition == Recognition::Other {
            let (id, lines) = (
                &owner.parent.id,
                self.lines_of(manifest, manifest.node(), &metadata),
            );
            let Metadata {
                annotations,
                labels,
                ..
            } = &metadata;
            let found = preview::mistakes(
                self.planner,
                Some(&id.kind),
                &id.to_string(),
                annotations,
                labels,
            );
            self.add_mistakes(found, &manifest.cite(), &lines)?;
            self.lines.insert(id.clone(), lines);
        }
        self.index.upsert(Object::Owner(Box::new(owner)));
        Ok(true)
    }

    /// The links of a claim that is made from a template inside `manifest`.
    pub(super) fn links_to(&self, manifest: &Manifest) -> Vec<OwnerLink> {
        let kind = ObjectKind::owner(manifest.api_version(), manifest.kind());
        let id = ObjectRef {
            kind,
            namespace: Arc::default(),
            name: manifest.name().into(),
            uid: Arc::default(),
        };
        self.owner_kind(manifest)
            .map(|_| OwnerLink::to(&id))
            .into_iter()
            .collect()
    }
}
