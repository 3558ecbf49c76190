//! The claims of the input: those with a manifest, and those that would be made from a template.

use pvc_tagger_core::model::{Claim, ObjectKind};
use pvc_tagger_core::preview;

use super::{Input, parse_part, room};
use crate::cluster::wire;
use crate::cluster::wire::Object;
use crate::commands::manifests::{Manifest, ManifestError, Node};
use crate::commands::render::lines::Lines;

pub struct InputClaim {
    pub claim: Claim,

    pub lines: Lines,
}

#[derive(Clone, Copy, PartialEq)]
enum ClaimOrigin {
    Manifest,
    StatefulSetTemplate,
    /// Its name is a guess, so another claim of that name is not the same claim.
    OtherTemplate,
}

impl Input<'_> {
    pub(super) fn add_claim_manifest(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        let claim = self.parse(manifest)?;
        let origin = if manifest.object["metadata"]["name"].is_string() {
            ClaimOrigin::Manifest
        } else {
            ClaimOrigin::OtherTemplate
        };
        self.add_claim(manifest, manifest.node(), claim, origin)
    }

    /// Adds the claims of the set's first pod, as its controller would make them.
    pub(super) fn add_first_claims(
        &mut self,
        manifest: &Manifest,
        set: &Object<wire::StatefulSet>,
    ) -> Result<(), ManifestError> {
        let Some(templates) = manifest.node().get(&["spec", "volumeClaimTemplates"]) else {
            return Ok(());
        };
        templates.try_for_each_item(|template| {
            let claim = set.claim_from(parse_part(manifest, template)?, set.spec.ordinals.start);
            self.add_claim(manifest, template, claim, ClaimOrigin::StatefulSetTemplate)
        })
    }

    pub(super) fn add_embedded_claim(
        &mut self,
        manifest: &Manifest,
        template: Node<'_>,
        name: &str,
    ) -> Result<(), ManifestError> {
        let mut claim: Object<wire::Claim> = parse_part(manifest, template)?;
        claim.metadata.name = name.into();
        claim.metadata.namespace = self.namespace(manifest);
        claim.metadata.owner_references = self.links_to(manifest);
        self.add_claim(manifest, template, claim, ClaimOrigin::OtherTemplate)
    }

    /// As with `kubectl apply`, the last of two manifests of one claim counts. A template never beats a manifest.
    fn add_claim(
        &mut self,
        manifest: &Manifest,
        node: Node<'_>,
        object: Object<wire::Claim>,
        origin: ClaimOrigin,
    ) -> Result<(), ManifestError> {
        self.check_strays(
            manifest,
            node,
            &object.metadata.reference(ObjectKind::PersistentVolumeClaim),
        )?;
        let lines = self.lines_of(manifest, node, &object.metadata);
        let claim = object.into_claim(&self.config.settings);
        self.room.take(room::claim(&claim), &lines.start)?;

        let entry = InputClaim { claim, lines };
        match (origin, self.positions.get(&entry.claim.id)) {
            (ClaimOrigin::OtherTemplate, _) => self.claims.push(entry),
            (_, None) => {
                self.positions
                    .insert(entry.claim.id.clone(), self.claims.len());
                self.claims.push(entry);
            }
            (ClaimOrigin::Manifest, Some(&position)) => {
                let earlier = std::mem::replace(&mut self.claims[position], entry);
                self.check_superseded(&earlier)?;
            }
            (ClaimOrigin::StatefulSetTemplate, Some(_)) => self.check_superseded(&entry)?,
        }
        Ok(())
    }

    /// It may be another environment's version of the claim, or the template of the set's other claims.
    fn check_superseded(
        &mut self,
        InputClaim { claim, lines, .. }: &InputClaim,
    ) -> Result<(), ManifestError> {
        if self.config.settings.annotations.ignores(&claim.annotations) {
            return Ok(());
        }
        let id = &claim.id;
        let found = preview::mistakes(
            self.planner,
            Some(&id.kind),
            &id.to_string(),
            &claim.annotations,
            &claim.labels,
        );
        self.add_mistakes(found, &format!("{}/{}", id.kind.name(), id.name), lines)
    }
}
