//! A proposal merged with the live objects: the updates that the watches would deliver once it is applied.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model;
use pvc_tagger_core::model::{
    NamespacedName, ObjectKind, Problem, Settings, StorageObject, StringMap,
};
use pvc_tagger_core::planner::Planner;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kind::ObjectName;
use super::notes::{Note, Notes};
use super::object::EmbeddedTags;
use super::{Proposal, ProposalError, dropped};
use crate::cluster::decode::{self, Invalid, ManifestKind};
use crate::cluster::watch::api_resource;
use crate::cluster::wire::{Metadata, Object};
use crate::cluster::{whole, wire};
use crate::commands::manifests::Place;
use crate::commands::{Error, Session, lease};
use crate::output::ReportedProblem;
use crate::output::plan::ManifestProblem;

#[derive(Default)]
pub struct Overlay {
    /// Whether anything at all was proposed.
    pub is_proposed: bool,
    /// Whether a controller holds the Lease, and so has seen every volume before the proposal reaches it.
    pub meets_controller: bool,
    pub problems: Vec<ManifestProblem>,
    pub(super) updates: Vec<Update>,
    pub(super) volumes: HashMap<Arc<str>, StorageObject>,
    pub(super) sets: Vec<ProposedSet>,
    pub(super) claims: BTreeSet<NamespacedName>,
    pub(super) deletions: Vec<ObjectName>,
    /// The names of the policies that are new or differ from the base.
    pub changed_policies: BTreeSet<Arc<str>>,
    pub(super) embedded: Vec<EmbeddedTags>,
    pub(super) notes: Notes,
}

pub(super) struct ProposedSet {
    pub set: Object<wire::StatefulSet>,
    pub replicas: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Base,
    Proposed,
}

impl Overlay {
    /// `base` is empty without `--base`.
    pub(super) async fn new(
        session: &Session,
        proposal: &Proposal,
        base: &Proposal,
        side: Side,
    ) -> Result<Self, Error> {
        let settings = &session.config.settings;
        let planner = Planner::new(settings.clone());
        let mut overlay = Self {
            is_proposed: true,
            meets_controller: is_controller_running(session).await,
            notes: proposal.notes.clone(),
            embedded: proposal.embedded.clone(),
            ..Self::default()
        };
        let named: BTreeSet<&ObjectName> = proposal
            .objects
            .keys()
            .chain(&proposal.deletions)
            .chain(base.objects.keys())
            .collect();
        for kind in ManifestKind::ALL {
            let used: Vec<&ObjectName> = named
                .iter()
                .copied()
                .filter(|target| target.kind == kind && overlay.takes_into_account(session, target))
                .collect();
            let mut live = overlay.fetch(session, kind, &used).await?;
            for target in used {
                let before = base.objects.get(target).map(|before| &before.manifest);
                match (proposal.objects.get(target), live.remove(&target.key())) {
                    (Some(proposed), live) => {
                        let applied =
                            overlay.apply(target, &proposed.manifest, before, live, &planner);
                        match applied {
                            Ok(problems) => overlay.problems.extend(
                                problems
                                    .iter()
                                    .map(|problem| proposed.place.of(problem.into())),
                            ),
                            Err(invalid) if side == Side::Proposed => {
                                return Err(proposed.refused(target, &invalid.why).into());
                            }
                            // No cluster would have taken it.
                            Err(_) => {}
                        }
                    }
                    (None, Some(live)) => overlay.delete(target, &live, settings),
                    (None, None) if before.is_some() => {}
                    (None, None) => return Err(ProposalError::Absent(target.clone()).into()),
                }
            }
        }
        overlay
            .apply_owners(session, &proposal.owners, &base.owners, &planner)
            .await?;
        for (these, those) in [
            (&proposal.embedded, &base.embedded),
            (&base.embedded, &proposal.embedded),
        ] {
            let others: HashSet<_> = those
                .iter()
                .map(|other| (&other.subject, &other.annotations))
                .collect();
            for edited in these
                .iter()
                .filter(|tags| !others.contains(&(&tags.subject, &tags.annotations)))
            {
                overlay.notes.add(Note::Embedded, &edited.subject);
            }
        }
        Ok(overlay)
    }

    /// Whether a controller with these settings would notice a change to `target`.
    fn takes_into_account(&mut self, session: &Session, target: &ObjectName) -> bool {
        let scope = &session.config.scope;
        let is_source = matches!(target.kind, ManifestKind::Claim | ManifestKind::Volume)
            || scope.optional.contains(&target.kind.watched_kind());
        let note = match target.own_namespace() {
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
        kind: ManifestKind,
        targets: &[&ObjectName],
    ) -> Result<HashMap<NamespacedName, Value>, Error> {
        // A proposed volume matters only to a claim that is yet to be bound.
        let may_be_live = targets
            .iter()
            .filter(|target| target.can_exist() && kind != ManifestKind::Volume);
        let names: BTreeSet<NamespacedName> = may_be_live.map(|target| target.key()).collect();
        match whole::fetch(
            &session.cluster,
            &session.config.scope,
            kind.watched_kind(),
            &names,
        )
        .await
        {
            Err(error) if kind == ManifestKind::Policy && error.is_not_found() => {
                for target in targets {
                    self.notes.add(Note::NoCrd, target);
                }
                self.updates.push(Update::Watch(
                    WatchId {
                        watched_kind: WatchedKind::Policies,
                        namespace: None,
                    },
                    WatchEvent::Listed(None),
                ));
                Ok(HashMap::new())
            }
            result => {
                result.map_err(|error| Error::Read(api_resource(kind.watched_kind()).plural, error))
            }
        }
    }

    /// Returns what is wrong with a source of tags, whichever claims it reaches. A claim's own mistakes show in its plan.
    fn apply(
        &mut self,
        target: &ObjectName,
        manifest: &Value,
        base: Option<&Value>,
        live: Option<Value>,
        planner: &Planner,
    ) -> Result<Vec<Problem>, Invalid> {
        let mut object = match live {
            Some(live) => self.merged(target, live, manifest, base),
            None => manifest.clone(),
        };
        object["metadata"]["name"] = json!(target.name);
        object["metadata"]["namespace"] = json!(target.namespace);
        let decoded = target.kind.decode(&object, planner.settings())?;
        let own_problems = |kind| {
            Metadata::deserialize(&object["metadata"])
                .unwrap_or_default()
                .problems(kind, planner)
        };
        let problems = match &decoded {
            model::Object::Storage(volume) => {
                self.volumes
                    .insert(volume.id.name.clone(), (**volume).clone());
                return Ok(Vec::new());
            }
            // Only a spec that breaks the CRD's schema leaves it unknown what is selected.
            model::Object::Policy(policy) if policy.selects.is_none() => {
                return Err(policy
                    .faults
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join("; ")
                    .into());
            }
            model::Object::Policy(policy) => {
                self.changed_policies
                    .extend((base != Some(manifest)).then(|| target.name.clone()));
                decode::policy_problems(policy).collect()
            }
            model::Object::Claim(_) => {
                self.claims.insert(target.key());
                Vec::new()
            }
            model::Object::StatefulSet(_) => {
                let replicas = object["spec"]["replicas"]
                    .as_u64()
                    .and_then(|number| number.try_into().ok());
                self.sets.push(ProposedSet {
                    set: decode::parse(&object)?,
                    replicas: replicas.unwrap_or(1),
                });
                own_problems(ObjectKind::StatefulSet)
            }
            model::Object::Class(_) => own_problems(ObjectKind::StorageClass),
            model::Object::Namespace(_) => own_problems(ObjectKind::Namespace),
            model::Object::Owner(_) => Vec::new(),
        };
        self.updates.push(Update::Upsert(decoded));
        Ok(problems)
    }

    fn merged(
        &mut self,
        target: &ObjectName,
        live: Value,
        manifest: &Value,
        base: Option<&Value>,
    ) -> Value {
        let binding =
            ["storageClassName", "volumeName"].map(|field| (field, live["spec"][field].clone()));
        let live_templates = template_annotations(&live);
        let dropped::Merged {
            mut object,
            is_uncertain,
        } = dropped::apply(live, manifest, base, target.kind == ManifestKind::Policy);
        if is_uncertain {
            self.notes.add(Note::Uncertain, target);
        }
        if template_annotations(&object) != live_templates {
            self.notes.add(Note::ImmutableTemplates, target);
        }
        if target.kind == ManifestKind::Claim {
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

    fn delete(&mut self, target: &ObjectName, live: &Value, settings: &Settings) {
        match target.kind {
            ManifestKind::Claim | ManifestKind::Namespace => {
                self.notes.add(Note::VolumesLeft, target)
            }
            ManifestKind::Class | ManifestKind::StatefulSet
                if settings.annotations.tags(&annotations(live)).is_some() =>
            {
                self.notes.add(Note::TagsStay, target);
            }
            ManifestKind::Class
            | ManifestKind::StatefulSet
            | ManifestKind::Policy
            | ManifestKind::Volume => {}
        }
        self.deletions.push(target.clone());
    }
}

impl Place {
    pub(super) fn of(&self, problem: ReportedProblem) -> ManifestProblem {
        ManifestProblem {
            file: self.file.clone(),
            line: self.line,
            problem,
        }
    }
}

/// A Lease that cannot be read leaves `--from-deployment` as the only sign.
async fn is_controller_running(session: &Session) -> bool {
    match lease::candidates(session).await {
        Ok(views) => views.iter().any(|view| view.leader.is_some()),
        Err(_) => session.account.is_some(),
    }
}

fn annotations(object: &Value) -> StringMap {
    StringMap::deserialize(&object["metadata"]["annotations"]).unwrap_or_default()
}

/// Those of each claim template. Only a StatefulSet has any.
fn template_annotations(object: &Value) -> Vec<StringMap> {
    object["spec"]["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten()
        .map(annotations)
        .collect()
}
