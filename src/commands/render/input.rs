//! Builds from manifests the index that a cluster holding just those objects would give.

mod claims;
mod owners;
mod room;
mod strays;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use pvc_tagger_core::index::{Index, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, ObjectKind, ObjectRef, Problem, Reason, StorageObject, StringMap, clip,
};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::{model, preview};

pub use self::claims::InputClaim;
use self::room::Room;
use super::lines::{Lines, PlacedMistake, WrittenMetadata};
use crate::cluster::decode::{self, ManifestKind, Recognition};
use crate::cluster::policy::UncheckedSpec;
use crate::cluster::wire;
use crate::cluster::wire::{Metadata, Object, Spec};
use crate::commands::manifests::embedded::{self, Embedded};
use crate::commands::manifests::{Depth, Manifest, ManifestError, Node, Skipped};
use crate::commands::{Config, manifests};

pub struct Input<'a> {
    /// Everything but the claims and the volumes.
    pub index: Index,
    /// In the order of the manifests.
    pub claims: Vec<InputClaim>,
    /// What is wrong outside those claims.
    pub mistakes: Vec<PlacedMistake>,
    /// For each object in the index.
    pub lines: HashMap<ObjectRef, Lines>,
    /// Those that claims are in, and that have no manifest.
    pub absent_namespaces: HashSet<Arc<str>>,
    /// The objects with tags that another tool matches or expands, as `Kind/name`.
    pub expanded_elsewhere: Vec<String>,
    /// Annotations inside other objects. They meet the rules once every policy has been read.
    passed_on: Vec<PassedOn>,
    /// By name. An index would drop those that are not a cloud's.
    volumes: HashMap<Arc<str>, Box<StorageObject>>,
    /// Where each claim whose name is certain is in `claims`.
    positions: HashMap<ObjectRef, usize>,
    config: &'a Config,
    planner: &'a Planner,
    default_namespace: Arc<str>,
    room: Room,
}

struct PassedOn {
    object: String,
    subject: String,
    annotations: StringMap,
    lines: Lines,
}

impl<'a> Input<'a> {
    pub fn new(config: &'a Config, planner: &'a Planner, default_namespace: &str) -> Self {
        Self {
            index: Index::default(),
            claims: Vec::new(),
            mistakes: Vec::new(),
            lines: HashMap::new(),
            absent_namespaces: HashSet::new(),
            expanded_elsewhere: Vec::new(),
            passed_on: Vec::new(),
            volumes: HashMap::new(),
            positions: HashMap::new(),
            config,
            planner,
            default_namespace: default_namespace.into(),
            room: Room::default(),
        }
    }

    pub fn read(&mut self, paths: &[PathBuf], depth: Depth) -> Result<Skipped, ManifestError> {
        let mut added = Ok(());
        let skipped = manifests::read(paths, depth, |manifest| {
            if added.is_ok() {
                added = self.add(&manifest);
            }
        });
        added?;
        let skipped = skipped?;
        self.complete()?;
        Ok(skipped)
    }

    /// The volume that the claim names, if the input has it.
    pub fn volume_of(&self, claim: &Claim) -> Option<&StorageObject> {
        self.volumes
            .get(claim.volume_name.as_ref()?)
            .map(Box::as_ref)
    }

    fn takes_tags_from(&self, watched_kind: WatchedKind) -> bool {
        self.config.scope.optional.contains(&watched_kind)
    }

    fn add(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        const OWN: [&str; 2] = ["metadata", "annotations"];
        let recognition = manifest.recognise()?;
        let is_owner = self.add_owner(manifest, recognition)?;
        let already_read: &[[&str; 2]] = match recognition {
            // Such a set, as OpenKruise's is, makes claims in the same way, but they do not inherit from it.
            Recognition::OtherGroup(ManifestKind::StatefulSet) => {
                let set = self.parse::<wire::StatefulSet>(manifest)?;
                self.add_first_claims(manifest, &set)?;
                &[["spec", "volumeClaimTemplates"]]
            }
            Recognition::Known(ManifestKind::Claim) => return self.add_claim_manifest(manifest),
            Recognition::Known(ManifestKind::Namespace) => return self.add_namespace(manifest),
            Recognition::Known(ManifestKind::Class) => return self.add_class(manifest),
            Recognition::Known(ManifestKind::Policy) => return self.add_policy(manifest),
            Recognition::Known(ManifestKind::Volume) => {
                self.add_volume(manifest)?;
                &[]
            }
            Recognition::Known(ManifestKind::StatefulSet) => {
                self.add_stateful_set(manifest)?;
                &[
                    OWN,
                    ["metadata", "labels"],
                    ["spec", "volumeClaimTemplates"],
                ]
            }
            _ if is_owner => &[OWN, ["metadata", "labels"]],
            _ => &[],
        };
        let found = embedded::find(
            manifest.node(),
            already_read,
            &self.config.settings.annotations,
        );
        if manifest.is_expanded_elsewhere() {
            self.expanded_elsewhere
                .extend(found.first().map(|_| manifest.cite()));
            return Ok(());
        }
        found
            .into_iter()
            .try_for_each(|embedded| self.add_embedded(manifest, embedded))
    }

    /// Reads the whole of `manifest`.
    fn parse<S: Spec>(&self, manifest: &Manifest) -> Result<Object<S>, ManifestError> {
        let mut object: Object<S> = parse_part(manifest, manifest.node())?;

        object.metadata.name = manifest.name().into();
        object.metadata.namespace = self.namespace(manifest);
        // Two manifests of one name are one object, whichever cluster they were saved from.
        object.metadata.forget_uids();
        Ok(object)
    }

    fn namespace(&self, manifest: &Manifest) -> Arc<str> {
        manifest
            .namespace()
            .map_or_else(|| self.default_namespace.clone(), Arc::from)
    }

    /// The lines of `object`, which is the manifest or a template in it.
    fn lines_of(&self, manifest: &Manifest, object: Node<'_>, metadata: &Metadata) -> Lines {
        let [annotations, labels] = object
            .get(&["metadata"])
            .map_or([None; 2], |all| all.pick(["annotations", "labels"]));
        let written = WrittenMetadata {
            annotations: (&metadata.annotations, annotations),
            labels: (&metadata.labels, labels),
        };
        Lines::of_annotations(
            manifest.place.at(object.line()),
            &written,
            &self.config.settings.annotations,
        )
    }

    fn add_volume(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        if let model::Object::Storage(volume) = self
            .parse::<wire::Volume>(manifest)?
            .decode(&self.config.settings)
        {
            self.room.take(room::volume(&volume), &manifest.place)?;
            self.volumes.insert(volume.id.name.clone(), volume);
        }
        Ok(())
    }

    fn add_namespace(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        if !self.takes_tags_from(WatchedKind::Namespaces) {
            return Ok(());
        }
        self.add_parent(
            manifest,
            ObjectKind::Namespace,
            decode::with_name_label(self.parse(manifest)?),
        )
    }

    fn add_class(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        let mut class = self.parse::<wire::StorageClass>(manifest)?;
        // Where classes give no tags, they still say what a claim's volume will be.
        if !self.takes_tags_from(WatchedKind::Classes) {
            let Metadata {
                annotations,
                labels,
                ..
            } = &mut class.metadata;
            *annotations = annotations.filter(|key, _| wire::DEFAULT_CLASS.contains(&key));
            *labels = StringMap::default();
        }
        self.add_parent(manifest, ObjectKind::StorageClass, class)
    }

    fn add_stateful_set(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        let set = self.parse::<wire::StatefulSet>(manifest)?;
        self.add_first_claims(manifest, &set)?;
        if self.takes_tags_from(WatchedKind::StatefulSets) {
            self.add_parent(manifest, ObjectKind::StatefulSet, set)?;
        }
        Ok(())
    }

    fn add_parent<S: Spec>(
        &mut self,
        manifest: &Manifest,
        kind: ObjectKind,
        object: Object<S>,
    ) -> Result<(), ManifestError> {
        let Metadata {
            annotations,
            labels,
            ..
        } = &object.metadata;
        let id = object.metadata.reference(kind);
        let lines = self.lines_of(manifest, manifest.node(), &object.metadata);
        let found = preview::mistakes(
            self.planner,
            Some(&id.kind),
            &id.to_string(),
            annotations,
            labels,
        );
        self.add_mistakes(found, &manifest.cite(), &lines)?;
        self.check_strays(manifest, manifest.node(), &id)?;
        self.room.take(
            room::parent(&object.metadata, &self.config.settings),
            &manifest.place,
        )?;
        self.lines.insert(id, lines);
        self.index.upsert(object.decode(&self.config.settings));
        Ok(())
    }

    fn add_policy(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        if !self.takes_tags_from(WatchedKind::Policies) {
            return Ok(());
        }
        self.room
            .take(room::policy(&manifest.object["spec"]), &manifest.place)?;
        let object = self.parse::<UncheckedSpec>(manifest)?;
        let model::Object::Policy(policy) = object.decode(&self.config.settings) else {
            return Ok(());
        };
        let lines = Lines::of_policy(manifest.place.clone(), manifest.node());
        for Problem {
            reason,
            key,
            message,
            ..
        } in decode::policy_problems(&policy)
        {
            let place = lines.place_of(key.as_deref(), "");
            self.add_mistake(PlacedMistake {
                reason,
                object: manifest.cite(),
                key,
                message,
                place,
            })?;
        }
        self.lines.insert(policy.id.clone(), lines);
        self.index.upsert(model::Object::Policy(policy));
        Ok(())
    }

    fn add_embedded(
        &mut self,
        manifest: &Manifest,
        embedded: Embedded<'_>,
    ) -> Result<(), ManifestError> {
        let subject = format!(
            "{} {}",
            clip(manifest.kind(), 253),
            clip(manifest.name(), 253)
        );
        match embedded {
            Embedded::Ephemeral { volume, template } => {
                // Only a bare Pod's name is known. The pods of a workload have a suffix after this.
                self.add_embedded_claim(
                    manifest,
                    template,
                    &format!("{}-{volume}", manifest.name()),
                )
            }
            Embedded::Template {
                name: own,
                template,
            } => self.add_embedded_claim(manifest, template, &format!("{}-{own}", manifest.name())),
            Embedded::Annotations {
                annotations,
                mapping,
            } => {
                let labels = StringMap::default();
                let written = WrittenMetadata {
                    annotations: (&annotations, Some(mapping)),
                    labels: (&labels, None),
                };
                let start = manifest.place.at(mapping.line());
                let lines =
                    Lines::of_annotations(start, &written, &self.config.settings.annotations);
                let found = preview::mistakes(self.planner, None, &subject, &annotations, &labels);
                self.add_mistakes(found, &manifest.cite(), &lines)?;
                self.room
                    .take(room::annotations(&annotations), &lines.start)?;
                self.passed_on.push(PassedOn {
                    object: manifest.cite(),
                    subject,
                    annotations,
                    lines,
                });
                Ok(())
            }
            Embedded::NotText { key, line } => self.add_mistake(PlacedMistake {
                reason: Reason::UnreadableTags,
                object: manifest.cite(),
                key: None,
                message: embedded::not_text(&key, &subject),
                place: manifest.place.at(line),
            }),
        }
    }

    fn add_mistakes(
        &mut self,
        found: Vec<preview::Mistake>,
        object: &str,
        lines: &Lines,
    ) -> Result<(), ManifestError> {
        found.into_iter().try_for_each(|found| {
            self.add_mistake(PlacedMistake::new(found, object.to_owned(), lines))
        })
    }

    fn add_mistake(&mut self, mistake: PlacedMistake) -> Result<(), ManifestError> {
        self.room.take(room::mistake(&mistake), &mistake.place)?;
        self.mistakes.push(mistake);
        Ok(())
    }

    /// The input stands for the whole cluster: there are no other policies, and a Namespace that it lacks has no
    /// labels of its own.
    fn complete(&mut self) -> Result<(), ManifestError> {
        self.index.apply(Update::Watch(
            WatchId {
                watched_kind: WatchedKind::Policies,
                namespace: None,
            },
            WatchEvent::Listed(None),
        ));
        for PassedOn {
            object,
            subject,
            annotations,
            lines,
        } in std::mem::take(&mut self.passed_on)
        {
            let found = preview::rule_mistakes(self.planner, &self.index, &subject, &annotations);
            self.add_mistakes(found, &object, &lines)?;
        }
        if !self.takes_tags_from(WatchedKind::Namespaces) {
            return Ok(());
        }
        for entry in &self.claims {
            let name = &entry.claim.id.namespace;
            if self.index.namespace(name).is_none() {
                let namespace = decode::bare_namespace(name);
                self.room.take(
                    room::parent(&namespace.metadata, &self.config.settings),
                    &entry.lines.start,
                )?;
                self.index.upsert(namespace.decode(&self.config.settings));
                self.absent_namespaces.insert(name.clone());
            }
        }
        Ok(())
    }
}

fn parse_part<S: Spec>(manifest: &Manifest, part: Node<'_>) -> Result<Object<S>, ManifestError> {
    part.parse()
        .map_err(|(line, why)| manifest.refusal(line, &why))
}
