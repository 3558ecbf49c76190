//! Builds from manifests the index that a cluster holding just those objects would give.

mod claims;
mod owners;
mod room;
mod strays;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use pvc_tagger_core::index::{Collection, Feed, Index, Update, WatchEvent};
use pvc_tagger_core::model::{Claim, Holder, NAMESPACE_NAME_LABEL, ObjectKind, ObjectRef, Pairs, Reason, clip, quoted};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::{model, preview};

pub use self::claims::InputClaim;
use self::room::Room;
use super::embedded::{self, Embedded};
use super::lines::{Lines, Mistake, Written};
use crate::cluster::policy::{MAX_ENTRIES, UncheckedSpec};
use crate::cluster::watch::api_resource;
use crate::cluster::wire;
use crate::cluster::wire::{Metadata, Object, Spec};
use crate::commands::manifests::{Depth, Manifest, ManifestError, Node, Skipped, plain_words};
use crate::commands::{Config, manifests};

const KINDS: [&str; 6] =
    ["PersistentVolumeClaim", "PersistentVolume", "Namespace", "StorageClass", "TagPolicy", "StatefulSet"];

pub struct Input<'a> {
    /// Everything but the claims and the volumes.
    pub index: Index,
    /// In the order of the manifests.
    pub claims: Vec<InputClaim>,
    /// What is wrong outside those claims.
    pub mistakes: Vec<Mistake>,
    /// For each object in the index.
    pub lines: HashMap<ObjectRef, Lines>,
    /// Those that claims are in, and that have no manifest.
    pub absent_namespaces: HashSet<Arc<str>>,
    /// By name. An index would drop those that are not a cloud's.
    volumes: HashMap<Arc<str>, Box<Holder>>,
    /// Where each claim whose name is certain is in `claims`.
    positions: HashMap<ObjectRef, usize>,
    config: &'a Config,
    planner: &'a Planner,
    default_namespace: Arc<str>,
    room: Room,
}

impl<'a> Input<'a> {
    pub fn new(config: &'a Config, planner: &'a Planner, default_namespace: &str) -> Self {
        Self {
            index: Index::default(),
            claims: Vec::new(),
            mistakes: Vec::new(),
            lines: HashMap::new(),
            absent_namespaces: HashSet::new(),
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
    pub fn volume_of(&self, claim: &Claim) -> Option<&Holder> {
        self.volumes.get(claim.volume_name.as_ref()?).map(Box::as_ref)
    }

    fn takes_tags_from(&self, collection: Collection) -> bool {
        self.config.scope.optional.contains(&collection)
    }

    fn add(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        const OWN: [&str; 2] = ["metadata", "annotations"];
        let is_owner = self.add_owner(manifest)?;
        let already_read: &[[&str; 2]] = match manifest.kind() {
            // Such a set, as OpenKruise's is, makes claims in the same way, but they do not inherit from it.
            "StatefulSet" if is_namesake(manifest) => {
                let set = self.parse::<wire::StatefulSet>(manifest)?;
                self.add_first_claims(manifest, &set)?;
                &[["spec", "volumeClaimTemplates"]]
            }
            "PersistentVolumeClaim" | "PersistentVolume" | "Namespace" | "StorageClass" if is_namesake(manifest) => &[],
            "PersistentVolumeClaim" => return self.add_claim_manifest(manifest),
            "Namespace" => return self.add_namespace(manifest),
            "StorageClass" => return self.add_class(manifest),
            "TagPolicy" => return self.add_policy(manifest),
            "PersistentVolume" => {
                self.add_volume(manifest)?;
                &[]
            }
            "StatefulSet" => {
                self.add_stateful_set(manifest)?;
                &[OWN, ["metadata", "labels"], ["spec", "volumeClaimTemplates"]]
            }
            kind if is_misspelt(kind) => {
                return Err(ManifestError::refused(&manifest.place, format!("the kind {} is misspelt", quoted(kind))));
            }
            _ if is_owner => &[OWN, ["metadata", "labels"]],
            _ => &[],
        };
        let found = embedded::find(manifest.node(), already_read, &self.config.settings.annotations);
        found.into_iter().try_for_each(|embedded| self.add_embedded(manifest, embedded))
    }

    /// Reads the whole of `manifest`.
    fn parse<S: Spec>(&self, manifest: &Manifest) -> Result<Object<S>, ManifestError> {
        let mut object: Object<S> = parse_part(manifest, manifest.node())?;
        if name(manifest).is_empty() {
            return Err(refusal(manifest, manifest.place.line, "it has no metadata.name"));
        }
        object.metadata.name = name(manifest).into();
        object.metadata.namespace = self.namespace(manifest);
        // Two manifests of one name are one object, whichever cluster they were saved from.
        object.metadata.forget_uids();
        Ok(object)
    }

    fn namespace(&self, manifest: &Manifest) -> Arc<str> {
        let named = manifest.object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        named.map_or_else(|| self.default_namespace.clone(), Arc::from)
    }

    /// The lines of `object`, which is the manifest or a template in it.
    fn lines_of(&self, manifest: &Manifest, object: Node<'_>, metadata: &Metadata) -> Lines {
        let [annotations, labels] =
            object.get(&["metadata"]).map_or([None; 2], |all| all.pick(["annotations", "labels"]));
        let written = Written { annotations: (&metadata.annotations, annotations), labels: (&metadata.labels, labels) };
        Lines::of_annotations(manifest.place.at(object.line()), &written, &self.config.settings.annotations)
    }

    fn add_volume(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        if let model::Object::Holder(volume) = self.parse::<wire::Volume>(manifest)?.decode(&self.config.settings) {
            self.room.take(room::volume(&volume), &manifest.place)?;
            self.volumes.insert(volume.id.name.clone(), volume);
        }
        Ok(())
    }

    fn add_namespace(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        if !self.takes_tags_from(Collection::Namespaces) {
            return Ok(());
        }
        self.add_parent(manifest, ObjectKind::Namespace, with_name_label(self.parse(manifest)?))
    }

    fn add_class(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        let mut class = self.parse::<wire::StorageClass>(manifest)?;
        // Where classes give no tags, they still say what a claim's volume will be.
        if !self.takes_tags_from(Collection::Classes) {
            let Metadata { annotations, labels, .. } = &mut class.metadata;
            *annotations = annotations.filter(|key, _| wire::DEFAULT_CLASS.contains(&key));
            *labels = Pairs::default();
        }
        self.add_parent(manifest, ObjectKind::StorageClass, class)
    }

    fn add_stateful_set(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        let set = self.parse::<wire::StatefulSet>(manifest)?;
        self.add_first_claims(manifest, &set)?;
        if self.takes_tags_from(Collection::StatefulSets) {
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
        let Metadata { annotations, labels, .. } = &object.metadata;
        let id = object.metadata.reference(kind);
        let lines = self.lines_of(manifest, manifest.node(), &object.metadata);
        let found = preview::mistakes(self.planner, Some(&id.kind), &id.to_string(), annotations, labels);
        self.add_mistakes(found, &cite(manifest), &lines)?;
        self.check_strays(manifest, manifest.node(), &id)?;
        self.room.take(room::parent(&object.metadata, &self.config.settings), &manifest.place)?;
        self.lines.insert(id, lines);
        self.index.upsert(object.decode(&self.config.settings));
        Ok(())
    }

    fn add_policy(&mut self, manifest: &Manifest) -> Result<(), ManifestError> {
        if !self.takes_tags_from(Collection::Policies) {
            return Ok(());
        }
        self.room.take(room::policy(&manifest.object["spec"]), &manifest.place)?;
        let object = self.parse::<UncheckedSpec>(manifest)?;
        if let Some(why) = breach_of_schema(manifest, &object.spec) {
            return Err(refusal(manifest, manifest.place.line, &why));
        }
        if let Some(field) = object.spec.unknown_field() {
            let path: Vec<&str> = field.split('.').collect();
            let line = manifest.node().get(&path).map_or(manifest.place.line, Node::line);
            return Err(refusal(manifest, line, &format!("unknown field {}", clip(&field, 200))));
        }
        let model::Object::Policy(policy) = object.decode(&self.config.settings) else { return Ok(()) };
        let lines = Lines::of_policy(manifest.place.clone(), manifest.node());
        let keys: HashMap<String, &String> = policy.keys().map(|key| (quoted(key), key)).collect();
        for fault in &policy.faults {
            let key = cited_tag(fault).and_then(|cited| keys.get(cited)).map(|key| (*key).clone());
            let fault = if key.is_some() { fault.clone() } else { plain_words(fault) };
            let place = lines.place_of(key.as_deref(), "");
            let message = format!("{}: {fault}.", policy.id);
            self.add_mistake(Mistake { reason: Reason::InvalidTag, object: cite(manifest), key, message, place })?;
        }
        self.lines.insert(policy.id.clone(), lines);
        self.index.upsert(model::Object::Policy(policy));
        Ok(())
    }

    fn add_embedded(&mut self, manifest: &Manifest, embedded: Embedded<'_>) -> Result<(), ManifestError> {
        let subject = format!("{} {}", clip(manifest.kind(), 253), clip(name(manifest), 253));
        match embedded {
            Embedded::Ephemeral { volume, template } => {
                // Only a bare Pod's name is known. The pods of a workload have a suffix after this.
                self.add_embedded_claim(manifest, template, &format!("{}-{volume}", name(manifest)))
            }
            Embedded::Template { name: own, template } => {
                self.add_embedded_claim(manifest, template, &format!("{}-{own}", name(manifest)))
            }
            Embedded::Annotations { annotations, mapping } => {
                let labels = Pairs::default();
                let written = Written { annotations: (&annotations, Some(mapping)), labels: (&labels, None) };
                let start = manifest.place.at(mapping.line());
                let lines = Lines::of_annotations(start, &written, &self.config.settings.annotations);
                let found = preview::mistakes(self.planner, None, &subject, &annotations, &labels);
                self.add_mistakes(found, &cite(manifest), &lines)
            }
            Embedded::NotText { key, line } => self.add_mistake(Mistake {
                reason: Reason::UnreadableTags,
                object: cite(manifest),
                key: None,
                message: format!("Cannot read annotation {key} of {subject}: it is not a string; put it in quotes."),
                place: manifest.place.at(line),
            }),
        }
    }

    fn add_mistakes(&mut self, found: Vec<preview::Mistake>, object: &str, lines: &Lines) -> Result<(), ManifestError> {
        found.into_iter().try_for_each(|found| self.add_mistake(Mistake::new(found, object.to_owned(), lines)))
    }

    fn add_mistake(&mut self, mistake: Mistake) -> Result<(), ManifestError> {
        self.room.take(room::mistake(&mistake), &mistake.place)?;
        self.mistakes.push(mistake);
        Ok(())
    }

    /// The input stands for the whole cluster: there are no other policies, and a Namespace that it lacks has no
    /// labels of its own.
    fn complete(&mut self) -> Result<(), ManifestError> {
        self.index
            .apply(Update::Watch(Feed { collection: Collection::Policies, namespace: None }, WatchEvent::Listed(None)));
        if !self.takes_tags_from(Collection::Namespaces) {
            return Ok(());
        }
        for entry in &self.claims {
            let name = &entry.claim.id.namespace;
            if self.index.namespace(name).is_none() {
                let metadata = Metadata { name: name.clone(), ..Metadata::default() };
                self.room.take(room::parent(&metadata, &self.config.settings), &entry.lines.start)?;
                let namespace = with_name_label(Object { metadata, ..Object::default() });
                self.index.upsert(namespace.decode(&self.config.settings));
                self.absent_namespaces.insert(name.clone());
            }
        }
        Ok(())
    }
}

fn name(manifest: &Manifest) -> &str {
    let metadata = &manifest.object["metadata"];
    metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default()
}

/// `Kind/name`.
fn cite(manifest: &Manifest) -> String {
    format!("{}/{}", clip(manifest.kind(), 253), clip(name(manifest), 253))
}

/// Why the API server would refuse a TagPolicy, apart from a field that it does not know.
fn breach_of_schema(manifest: &Manifest, spec: &UncheckedSpec) -> Option<String> {
    let served = api_resource(Collection::Policies).api_version;
    if manifest.object["apiVersion"].as_str().is_some_and(|given| given != served) {
        return Some(format!("its apiVersion must be {served}"));
    }
    if !manifest.object["spec"].is_object() {
        return Some("it has no spec".to_owned());
    }
    let field = clip(spec.oversized_field()?, 200);
    Some(format!("spec.{field} has more than the limit of {MAX_ENTRIES} entries"))
}

/// The quoted key in a policy's fault, such as `spec.defaults: tag "team": its value is too long`.
fn cited_tag(fault: &str) -> Option<&str> {
    let (_, rest) = fault.split_once(": tag ")?;
    rest.get(..=rest.find("\": ")?)
}

fn parse_part<S: Spec>(manifest: &Manifest, part: Node<'_>) -> Result<Object<S>, ManifestError> {
    part.parse().map_err(|(line, why)| refusal(manifest, line, &why))
}

fn refusal(manifest: &Manifest, line: u64, why: &str) -> ManifestError {
    let place = manifest.place.at(line);
    ManifestError::refused(&place, format!("{} {}: {why}", clip(manifest.kind(), 253), quoted(name(manifest))))
}

fn with_name_label(mut namespace: Object<wire::Namespace>) -> Object<wire::Namespace> {
    let Metadata { labels, name, .. } = &mut namespace.metadata;
    *labels = labels.iter().chain([(NAMESPACE_NAME_LABEL, &**name)]).collect();
    namespace
}

/// Whether a built-in kind's name is that of a custom resource here. Only the groups of those must have a dot.
fn is_namesake(manifest: &Manifest) -> bool {
    let Some((group, _)) = manifest.object["apiVersion"].as_str().and_then(|given| given.split_once('/')) else {
        return false;
    };
    group.contains('.') && group != api_resource(Collection::Classes).group
}

/// Other kinds are only searched, so a near miss would pass for a manifest without claims.
fn is_misspelt(kind: &str) -> bool {
    !kind.chars().all(|c| c.is_ascii_alphanumeric())
        || KINDS.iter().any(|known| *known != kind && known.eq_ignore_ascii_case(kind))
}
