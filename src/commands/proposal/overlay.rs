//! A proposal merged with the live objects: the updates that the watches would deliver once it is applied.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use pvc_tagger_core::index::{Collection, Feed, Update, WatchEvent};
use pvc_tagger_core::model::{Holder, NAMESPACE_NAME_LABEL, ObjectKind, Pairs, Problem, Reason, Settings};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::{model, preview};
use serde::Deserialize;
use serde_json::{Value, json};

use super::kind::{Kind, Target};
use super::notes::{Note, Notes};
use super::object::{self, Proposed};
use super::{Proposal, ProposalError, merge};
use crate::cluster::watch::api_resource;
use crate::cluster::whole::Name;
use crate::cluster::wire::{Metadata, Object};
use crate::cluster::{whole, wire};
use crate::commands::manifests::ManifestError;
use crate::commands::{Error, Session, lease};
use crate::output::plan::ManifestProblem;

#[derive(Default)]
pub struct Overlay {
    /// Whether anything at all was proposed.
    pub is_proposed: bool,
    /// Whether a controller holds the Lease, and so has seen every volume before the proposal reaches it.
    pub meets_controller: bool,
    pub problems: Vec<ManifestProblem>,
    pub(super) updates: Vec<Update>,
    pub(super) volumes: HashMap<Arc<str>, Holder>,
    pub(super) sets: Vec<ProposedSet>,
    pub(super) claims: BTreeSet<Name>,
    pub(super) deletions: Vec<Target>,
    pub(super) notes: Notes,
}

pub(super) struct ProposedSet {
    pub set: Object<wire::StatefulSet>,
    pub replicas: u32,
}

impl Overlay {
    pub(super) async fn new(session: &Session, mut proposal: Proposal) -> Result<Self, Error> {
        let settings = &session.config.settings;
        let planner = Planner::new(settings.clone());
        let mut overlay = Self {
            is_proposed: true,
            meets_controller: is_controller_running(session).await,
            notes: std::mem::take(&mut proposal.notes),
            ..Self::default()
        };
        for kind in Kind::ALL {
            let heeded: Vec<&Target> = proposal.targets(kind).filter(|target| overlay.heeds(session, target)).collect();
            let mut live = overlay.fetch(session, kind, &heeded).await?;
            for target in heeded {
                match (proposal.objects.get(target), live.remove(&target.key())) {
                    (Some(proposed), live) => overlay.apply(target, proposed, live, &planner)?,
                    (None, Some(live)) => overlay.delete(target, &live, settings),
                    (None, None) => return Err(ProposalError::Absent(target.clone()).into()),
                }
            }
        }
        overlay.apply_owners(session, &proposal.owners, &planner).await?;
        for volume in &proposal.volumes {
            let object = object::parse::<wire::Volume>(&volume.manifest);
            let object = object.map_err(|cause| volume.refused("PersistentVolume", &cause))?;
            if let model::Object::Holder(holder) = object.decode(settings) {
                overlay.volumes.insert(holder.id.name.clone(), *holder);
            }
        }
        Ok(overlay)
    }

    /// Whether a controller with these settings would notice a change to `target`.
    fn heeds(&mut self, session: &Session, target: &Target) -> bool {
        let scope = &session.config.scope;
        let is_source = target.kind == Kind::Claim || scope.optional.contains(&target.kind.collection());
        let note = match target.home() {
            Some(namespace) if !scope.includes(namespace) => Note::NotWatched,
            _ if !is_source => Note::NotASource,
            _ => return true,
        };
        self.notes.add(note, target);
        false
    }

    async fn fetch(
        &mut self,
        session: &Session,
        kind: Kind,
        targets: &[&Target],
    ) -> Result<HashMap<Name, Value>, Error> {
        let names: BTreeSet<Name> = targets.iter().map(|target| target.key()).collect();
        match whole::fetch(&session.cluster, &session.config.scope, kind.collection(), &names).await {
            Err(error) if kind == Kind::Policy && error.is_not_found() => {
                for target in targets {
                    self.notes.add(Note::NoCrd, target);
                }
                self.updates.push(Update::Watch(
                    Feed { collection: Collection::Policies, namespace: None },
                    WatchEvent::Listed(None),
                ));
                Ok(HashMap::new())
            }
            result => result.map_err(|error| Error::Read(api_resource(kind.collection()).plural, error)),
        }
    }

    fn apply(
        &mut self,
        target: &Target,
        proposed: &Proposed,
        live: Option<Value>,
        planner: &Planner,
    ) -> Result<(), ManifestError> {
        let settings = planner.settings();
        let refused = |cause: String| proposed.refused(target, &cause);
        let object = match live {
            Some(live) => self.merged(target, live, &proposed.manifest, settings),
            // The API server drops the nulls of a custom resource.
            None if target.kind == Kind::Policy => merge::apply(Value::Null, &proposed.manifest),
            None => proposed.manifest.clone(),
        };
        let object = as_stored(target, object).map_err(refused)?;
        let decoded = object::decode(target.kind, &object, settings).map_err(refused)?;

        match target.kind {
            Kind::Claim => {
                self.claims.insert(target.key());
            }
            Kind::StatefulSet => {
                let replicas = object["spec"]["replicas"].as_u64().and_then(|number| number.try_into().ok());
                let set = object::parse(&object).map_err(refused)?;
                self.sets.push(ProposedSet { set, replicas: replicas.unwrap_or(1) });
            }
            Kind::Policy | Kind::Class | Kind::Namespace => {}
        }
        for problem in mistakes(planner, target.kind, &object, &decoded) {
            let (file, line) = (proposed.place.file.clone(), proposed.place.line);
            self.problems.push(ManifestProblem { file, line, problem: (&problem).into() });
        }
        self.updates.push(Update::Upsert(decoded));
        Ok(())
    }

    fn merged(&mut self, target: &Target, live: Value, manifest: &Value, settings: &Settings) -> Value {
        if merge::last_applied(&live).is_none() && lacks_tags(target.kind, manifest, &live, settings) {
            self.notes.add(Note::NeverApplied, target);
        }
        let binding = ["storageClassName", "volumeName"].map(|field| (field, live["spec"][field].clone()));
        let live_templates = template_annotations(&live);
        let mut object = merge::apply(live, manifest);
        if template_annotations(&object) != live_templates {
            self.notes.add(Note::ImmutableTemplates, target);
        }
        if target.kind == Kind::Claim {
            for (field, value) in binding {
                if value.is_null() || object["spec"][field] == value {
                    continue;
                }
                self.notes.add(Note::Immutable, target);
                if !object["spec"].is_object() {
                    object["spec"] = json!({});
                }
                object["spec"][field] = value;
            }
        }
        object
    }

    fn delete(&mut self, target: &Target, live: &Value, settings: &Settings) {
        match target.kind {
            Kind::Claim | Kind::Namespace => self.notes.add(Note::VolumesLeft, target),
            Kind::Class | Kind::StatefulSet if settings.annotations.tags(&annotations(live)).is_some() => {
                self.notes.add(Note::TagsStay, target);
            }
            Kind::Class | Kind::StatefulSet | Kind::Policy => {}
        }
        self.deletions.push(target.clone());
    }
}

/// What is wrong with a source of tags, whichever claims it reaches. A claim's own mistakes show in its plan.
fn mistakes(planner: &Planner, kind: Kind, object: &Value, decoded: &model::Object) -> Vec<Problem> {
    if let model::Object::Policy(policy) = decoded {
        let problem = |fault| Problem::new(Reason::InvalidTag, &policy.id, format!("{}: {fault}.", policy.id));
        return policy.faults.iter().map(problem).collect();
    }
    let kind = match kind {
        Kind::Class => ObjectKind::StorageClass,
        Kind::Namespace => ObjectKind::Namespace,
        Kind::StatefulSet => ObjectKind::StatefulSet,
        Kind::Policy | Kind::Claim => return Vec::new(),
    };
    let metadata = Metadata::deserialize(&object["metadata"]).unwrap_or_default();
    let id = metadata.reference(kind);
    let found = preview::mistakes(planner, Some(&id.kind), &id.to_string(), &metadata.annotations, &metadata.labels);
    found.into_iter().map(|mistake| mistake.of(&id)).collect()
}

/// A Lease that cannot be read leaves `--from-deployment` as the only sign.
async fn is_controller_running(session: &Session) -> bool {
    match lease::candidates(session).await {
        Ok(views) => views.iter().any(|view| view.leader.is_some()),
        Err(_) => session.account.is_some(),
    }
}

/// Adds what the API server adds. `object` has `metadata`, since it has a name.
fn as_stored(target: &Target, mut object: Value) -> Result<Value, String> {
    object["metadata"]["namespace"] = json!(target.namespace);
    if target.kind == Kind::Namespace {
        let labels = &mut object["metadata"]["labels"];
        if !labels.is_object() && !labels.is_null() {
            return Err("metadata.labels must be a mapping".to_owned());
        }
        labels[NAMESPACE_NAME_LABEL] = json!(target.name);
    }
    Ok(object)
}

fn annotations(object: &Value) -> Pairs {
    Pairs::deserialize(&object["metadata"]["annotations"]).unwrap_or_default()
}

/// Those of each claim template. Only a StatefulSet has any.
fn template_annotations(object: &Value) -> Vec<Pairs> {
    object["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten().map(annotations).collect()
}

/// Whether `live` says something about tags that `manifest` does not.
fn lacks_tags(kind: Kind, manifest: &Value, live: &Value, settings: &Settings) -> bool {
    if kind == Kind::Policy {
        let mut spec = live["spec"].clone();
        // The API server fills it in.
        if let Some(fields) = spec.as_object_mut().filter(|fields| fields.get("priority") == Some(&json!(0))) {
            fields.remove("priority");
        }
        return merge::has_more(&spec, &manifest["spec"]);
    }
    let given = annotations(manifest);
    let left = annotations(live).filter(|key, _| !given.contains_key(key));
    settings.annotations.tags(&left).is_some() || settings.annotations.ignores(&left)
}
