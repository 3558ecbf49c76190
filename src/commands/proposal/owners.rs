//! Proposed objects of `--owner-kinds`. Only their metadata counts, and only the API server knows their kinds.

use std::collections::{BTreeMap, BTreeSet};

use pvc_tagger_core::index::{Update, WatchedKind};
use pvc_tagger_core::model::{NamespacedName, Object, OwnerKind, clip, quoted};
use pvc_tagger_core::planner::Planner;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kind::is_name;
use super::notes::Note;
use super::object::{DefaultNamespace, Proposed};
use super::overlay::Overlay;
use super::{dropped, merge};
use crate::cluster::decode::plain_words;
use crate::cluster::wire::Metadata;
use crate::cluster::{discovery, whole};
use crate::commands::manifests::{Manifest, ManifestError};
use crate::commands::{Error, Session};

/// A manifest in the API group of one of `--owner-kinds`.
#[derive(Clone)]
pub struct Candidate {
    api_version: String,
    kind: String,
    /// `None` if it names none, and `-n` names several.
    namespace: Option<String>,
    proposed: Proposed,
}

impl Candidate {
    pub fn of(
        manifest: &Manifest,
        kinds: &[OwnerKind],
        default_namespace: DefaultNamespace,
    ) -> Option<Self> {
        let api_version = manifest.object["apiVersion"].as_str()?;
        if !kinds.iter().any(|kind| kind.is_in_group_of(api_version)) {
            return None;
        }
        let metadata = &manifest.object["metadata"];
        let named = metadata["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty());
        let namespace = match default_namespace {
            DefaultNamespace::Chosen(namespace) | DefaultNamespace::OfContext(namespace) => {
                named.or(Some(namespace))
            }
            DefaultNamespace::Ambiguous => named,
        };
        Some(Self {
            api_version: api_version.to_owned(),
            kind: manifest.kind().to_owned(),
            namespace: namespace.map(str::to_owned),
            proposed: Proposed {
                manifest: merge::trimmed(json!({"metadata": metadata})),
                place: manifest.place.clone(),
            },
        })
    }

    fn name(&self) -> Result<NamespacedName, ManifestError> {
        let name = self.proposed.manifest["metadata"]["name"]
            .as_str()
            .unwrap_or_default();
        let cause = match self.namespace.as_deref() {
            _ if name.is_empty() => "it has no metadata.name".to_owned(),
            None => "it names no namespace, and -n names several".to_owned(),
            Some(namespace) => match [namespace, name].into_iter().find(|name| !is_name(name)) {
                Some(bad) => format!("{} cannot be a name", quoted(bad)),
                None => return Ok((namespace.into(), name.into())),
            },
        };
        Err(self.proposed.refused(clip(&self.kind, 253), &cause))
    }

    fn cite(&self, (namespace, name): &NamespacedName) -> String {
        format!("{} {namespace}/{name}", self.kind)
    }
}

impl Overlay {
    pub(super) async fn apply_owners(
        &mut self,
        session: &Session,
        candidates: &[Candidate],
        base: &[Candidate],
        planner: &Planner,
    ) -> Result<(), Error> {
        let scope = &session.config.scope;
        for &kind in &session.config.settings.owner_kinds {
            let mut candidates: Vec<_> = candidates
                .iter()
                .filter(|each| kind.is_in_group_of(&each.api_version))
                .collect();
            if candidates.is_empty() {
                continue;
            }
            let unreadable = |error| Error::Read(kind.to_string(), error);
            let resource = match discovery::owner_resource(&session.cluster, kind).await {
                // Then it owns no claim yet, and listing it gives the warning.
                Err(error) if error.is_not_found() => continue,
                resource => resource.map_err(unreadable)?,
            };
            candidates.retain(|candidate| candidate.kind == resource.kind);

            // As with `kubectl apply`, the last of two manifests of one object counts.
            let mut used = BTreeMap::new();
            for candidate in candidates {
                let name = candidate.name()?;
                if scope.includes(&name.0) {
                    used.insert(name, candidate);
                } else {
                    self.notes.add(Note::NotWatched, candidate.cite(&name));
                }
            }
            let names: BTreeSet<NamespacedName> = used.keys().cloned().collect();
            let live =
                whole::fetch(&session.cluster, scope, WatchedKind::Owners(kind), &names).await;
            let mut live = live.map_err(unreadable)?;
            let base: BTreeMap<_, _> = (base.iter().filter(|before| before.kind == resource.kind))
                .filter_map(|before| Some((before.name().ok()?, &before.proposed.manifest)))
                .collect();
            for (name, candidate) in used {
                let live = live.remove(&name);
                if live.is_none() {
                    self.notes.add(Note::NewOwner, candidate.cite(&name));
                }
                let merged = dropped::apply(
                    live.unwrap_or_default(),
                    &candidate.proposed.manifest,
                    base.get(&name).copied(),
                    false,
                );
                if merged.is_uncertain {
                    self.notes.add(Note::Uncertain, candidate.cite(&name));
                }
                self.apply_owner(kind, &name, candidate, &merged.object, planner)?;
            }
        }
        Ok(())
    }

    fn apply_owner(
        &mut self,
        kind: OwnerKind,
        name: &NamespacedName,
        candidate: &Candidate,
        object: &Value,
        planner: &Planner,
    ) -> Result<(), ManifestError> {
        let Candidate { proposed, .. } = candidate;
        let refused = |error: serde_json::Error| {
            proposed.refused(candidate.cite(name), &plain_words(&error.to_string()))
        };
        let mut metadata = Metadata::deserialize(&object["metadata"]).map_err(refused)?;
        metadata.namespace = name.0.clone();
        let owner = metadata.as_owner(
            kind,
            &candidate.api_version,
            &candidate.kind,
            planner.settings(),
        );

        // A StatefulSet is checked as such.
        if kind != OwnerKind::STATEFUL_SETS {
            let problems = metadata.problems(owner.parent.id.kind.clone(), planner);
            self.problems.extend(
                problems
                    .iter()
                    .map(|problem| proposed.place.of(problem.into())),
            );
        }
        self.updates
            .push(Update::Upsert(Object::Owner(Box::new(owner))));
        Ok(())
    }
}
