//! One manifest: which object it is about, and whether the API server would take it.

use pvc_tagger_core::model;
use pvc_tagger_core::model::{Settings, quoted};
use serde::Deserialize;
use serde_json::Value;

use super::kind::{Kind, Target, is_name};
use super::merge;
use crate::cluster::policy::{MAX_ENTRIES, UncheckedSpec};
use crate::cluster::watch::api_resource;
use crate::cluster::wire;
use crate::cluster::wire::{Object, Spec};
use crate::commands::manifests::{Manifest, ManifestError, Place, plain_words};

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
    pub fn target(self, kind: Kind, namespace: Option<&str>, name: &str) -> Option<Target> {
        let namespace = match (namespace, self) {
            _ if !kind.is_namespaced() => "",
            (Some(namespace), _) | (None, Self::Chosen(namespace) | Self::OfContext(namespace)) => namespace,
            (None, Self::Ambiguous) => return None,
        };
        Some(Target { kind, namespace: namespace.into(), name: name.into() })
    }
}

pub struct Proposed {
    pub manifest: Value,
    pub place: Place,
}

pub enum Read {
    Source(Target, Proposed),
    Volume(Proposed),
    /// Another API group's kind of the same name, such as OpenKruise's StatefulSet.
    Namesake {
        kind: Kind,
        api_version: String,
    },
    Other,
}

pub fn read(
    Manifest { object, place, .. }: Manifest,
    default_namespace: DefaultNamespace,
) -> Result<Read, ManifestError> {
    let refused = |cause: String| ManifestError::refused(&place, cause);
    let given_kind = object["kind"].as_str().unwrap_or_default();
    if given_kind == "PersistentVolume" {
        return Ok(Read::Volume(Proposed { manifest: merge::trimmed(object), place }));
    }
    let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(given_kind.trim())) else {
        return Ok(Read::Other);
    };
    let resource = api_resource(kind.collection());
    if given_kind != resource.kind {
        return Err(refused(format!("the kind {} is spelt {}", quoted(given_kind), resource.kind)));
    }
    if let Some(api_version) = object["apiVersion"].as_str().filter(|given| *given != resource.api_version) {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        if !group.is_empty() && group != resource.group {
            return Ok(Read::Namesake { kind, api_version: api_version.to_owned() });
        }
        return Err(refused(format!("a {given_kind} has the apiVersion {}", resource.api_version)));
    }

    let name_in = |field: &str| match &object["metadata"][field] {
        Value::Null => Ok(None),
        Value::String(name) if name.is_empty() => Ok(None),
        Value::String(name) if is_name(name) => Ok(Some(name.as_str())),
        Value::String(name) => Err(refused(format!("{} cannot be the {field} of a {given_kind}", quoted(name)))),
        _ => Err(refused(format!("the {field} of a {given_kind} must be text; Kubernetes needs it in quotes"))),
    };
    let name = name_in("name")?.ok_or_else(|| refused(format!("a {given_kind} has no metadata.name")))?;
    let Some(target) = default_namespace.target(kind, name_in("namespace")?, name) else {
        return Err(refused(format!("{given_kind} {name} names no namespace, and -n names several")));
    };
    Ok(Read::Source(target, Proposed { manifest: merge::trimmed(object), place }))
}

impl Proposed {
    pub fn refused(&self, what: impl std::fmt::Display, cause: &str) -> ManifestError {
        ManifestError::refused(&self.place, format!("{what}: {cause}"))
    }
}

/// What a watch would deliver for `object`, or why the API server would refuse it.
pub fn decode(kind: Kind, object: &Value, settings: &Settings) -> Result<model::Object, String> {
    match kind {
        Kind::Policy => decode_policy(object, settings),
        Kind::Class => Ok(parse::<wire::StorageClass>(object)?.decode(settings)),
        Kind::Namespace => Ok(parse::<wire::Namespace>(object)?.decode(settings)),
        Kind::StatefulSet => Ok(parse::<wire::StatefulSet>(object)?.decode(settings)),
        Kind::Claim => Ok(parse::<wire::Claim>(object)?.decode(settings)),
    }
}

fn decode_policy(object: &Value, settings: &Settings) -> Result<model::Object, String> {
    let policy = parse::<UncheckedSpec>(object)?;
    if let Some(field) = policy.spec.unknown_field() {
        return Err(format!("unknown field {field}"));
    }
    if !object["spec"].is_object() {
        return Err("it has no spec".to_owned());
    }
    if let Some(field) = policy.spec.oversized_field() {
        return Err(format!("spec.{field} has more than the limit of {MAX_ENTRIES} entries"));
    }
    match policy.decode(settings) {
        // Only a spec that breaks the CRD's schema leaves it unknown what is selected.
        model::Object::Policy(policy) if policy.selects.is_none() => Err(plain_words(&policy.faults.join("; "))),
        policy => Ok(policy),
    }
}

pub fn parse<S: Spec>(object: &Value) -> Result<Object<S>, String> {
    Object::deserialize(object).map_err(|error| plain_words(&error.to_string()))
}
