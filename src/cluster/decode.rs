//! What `render`, `plan -f` and the webhook make of an object that is not in the cluster yet.

use std::sync::Arc;

use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{
    self, NAMESPACE_NAME_LABEL, ObjectKind, Problem, Reason, Settings, clip, quoted,
};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview;
use serde::Deserialize;
use serde_json::Value;

use super::policy::{MAX_ENTRIES, UncheckedSpec};
use super::watch::{VOLUMES, api_resource};
use super::wire::{self, Metadata, Object, Spec};

const TOP_LEVEL_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// The kinds that bear on tags, apart from `--owner-kinds`. Later ones may refer to earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ManifestKind {
    Policy,
    Class,
    Namespace,
    StatefulSet,
    Claim,
    Volume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    Known(ManifestKind),
    /// Another API group's kind of the same name, such as OpenKruise's StatefulSet.
    OtherGroup(ManifestKind),
    Other,
}

/// Why the API server would refuse an object.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Invalid {
    /// Such as `spec.defaults`.
    pub field: Option<String>,
    pub why: String,
}

impl From<String> for Invalid {
    fn from(why: String) -> Self {
        Self { field: None, why }
    }
}

/// A near miss is an error, since it would otherwise pass for an object that has nothing to do with tags.
pub fn recognise(api_version: &str, kind: &str) -> Result<Recognition, Invalid> {
    let policies = api_resource(WatchedKind::Policies);
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let Some(known) = ManifestKind::ALL
        .into_iter()
        .find(|known| known.name().eq_ignore_ascii_case(kind))
    else {
        if group == policies.group {
            return Err(format!(
                "{group} has no kind {}, only {}",
                quoted(kind),
                policies.kind
            )
            .into());
        }
        if !kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(format!("the kind {} is misspelt", quoted(kind)).into());
        }
        return Ok(Recognition::Other);
    };
    // Only the group of a custom resource must have a dot.
    if group.contains('.')
        && group != api_resource(known.watched_kind()).group
        && !group.contains("tagger")
    {
        return Ok(Recognition::OtherGroup(known));
    }
    if kind != known.name() {
        return Err(format!(
            "the kind {} is misspelt; it is spelt {}",
            quoted(kind),
            known.name()
        )
        .into());
    }
    if known == ManifestKind::Policy
        && !api_version.is_empty()
        && api_version != policies.api_version
    {
        return Err(format!("its apiVersion must be {}", policies.api_version).into());
    }
    Ok(Recognition::Known(known))
}

impl ManifestKind {
    pub const ALL: [Self; 6] = [
        Self::Policy,
        Self::Class,
        Self::Namespace,
        Self::StatefulSet,
        Self::Claim,
        Self::Volume,
    ];

    pub fn watched_kind(self) -> WatchedKind {
        match self {
            Self::Policy => WatchedKind::Policies,
            Self::Class => WatchedKind::Classes,
            Self::Namespace => WatchedKind::Namespaces,
            Self::StatefulSet => WatchedKind::StatefulSets,
            Self::Claim => WatchedKind::Claims,
            Self::Volume => VOLUMES,
        }
    }

    /// The `kind` of its manifests.
    pub fn name(self) -> String {
        api_resource(self.watched_kind()).kind
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::StatefulSet | Self::Claim)
    }

    /// What the CRD's schema refuses, apart from a field of the wrong type.
    pub fn check(self, object: &Value) -> Result<(), Invalid> {
        if self != Self::Policy {
            return Ok(());
        }
        // The likeliest cause is a field of the spec that lost its indentation.
        let mut fields = object
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        if let Some(field) = fields.find(|field| !TOP_LEVEL_FIELDS.contains(&field.as_str())) {
            return Err(Invalid {
                why: format!(
                    "unknown field {}; does it belong under spec?",
                    clip(field, 200)
                ),
                field: Some(field.clone()),
            });
        }
        let spec =
            UncheckedSpec::deserialize(&object["spec"]).map_err(|_| "it has no spec".to_owned())?;
        if let Some(field) = spec.oversized_field() {
            return Err(format!(
                "spec.{} has more than the limit of {MAX_ENTRIES} entries",
                clip(field, 200)
            )
            .into());
        }
        match spec.unknown_field() {
            Some(field) => Err(Invalid {
                why: format!("unknown field {}", clip(&field, 200)),
                field: Some(field),
            }),
            None => Ok(()),
        }
    }

    /// What a watch would deliver for `object`.
    pub fn decode(self, object: &Value, settings: &Settings) -> Result<model::Object, Invalid> {
        Ok(match self {
            Self::Policy => parse::<UncheckedSpec>(object)?.decode(settings),
            Self::Class => parse::<wire::StorageClass>(object)?.decode(settings),
            Self::Namespace => with_name_label(parse(object)?).decode(settings),
            Self::StatefulSet => parse::<wire::StatefulSet>(object)?.decode(settings),
            Self::Claim => parse::<wire::Claim>(object)?.decode(settings),
            Self::Volume => parse::<wire::Volume>(object)?.decode(settings),
        })
    }
}

pub fn parse<S: Spec>(object: &Value) -> Result<Object<S>, Invalid> {
    Object::deserialize(object).map_err(|error| plain_words(&error.to_string()).into())
}

impl Metadata {
    /// What is wrong with its annotations, whichever claims they reach.
    pub fn problems(&self, kind: ObjectKind, planner: &Planner) -> Vec<Problem> {
        let id = self.reference(kind);
        let found = preview::mistakes(
            planner,
            Some(&id.kind),
            &id.to_string(),
            &self.annotations,
            &self.labels,
        );
        found.into_iter().map(|mistake| mistake.of(&id)).collect()
    }
}

pub fn policy_problems(policy: &model::Policy) -> impl Iterator<Item = Problem> {
    policy.faults.iter().map(|fault| Problem {
        key: fault.key.clone(),
        ..Problem::new(
            Reason::InvalidTag,
            &policy.id,
            format!("{}: {fault}.", policy.id),
        )
    })
}

/// The API server gives every Namespace that label.
pub fn with_name_label(mut namespace: Object<wire::Namespace>) -> Object<wire::Namespace> {
    let Metadata { labels, name, .. } = &mut namespace.metadata;
    *labels = labels
        .iter()
        .chain([(NAMESPACE_NAME_LABEL, &**name)])
        .collect();
    namespace
}

/// A Namespace of which only the name is known.
pub fn bare_namespace(name: &Arc<str>) -> Object<wire::Namespace> {
    with_name_label(Object {
        metadata: Metadata {
            name: name.clone(),
            ..Metadata::default()
        },
        ..Object::default()
    })
}

/// One of serde's messages without its position, and without the names of Rust's types.
pub fn plain_words(message: &str) -> String {
    let message = message
        .rsplit_once(" at line ")
        .map_or(message, |(before, _)| before);
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return clip(message, 300).into_owned();
    };
    let expected = match expected {
        "a string" if found.ends_with("invalid type: null") => expected,
        "a string" if found.contains("invalid type: ") => "a string; Kubernetes needs it in quotes",
        "a sequence" => "a list",
        "i32" | "i64" | "u32" => "a whole number",
        _ if expected == "a map" || expected.starts_with("struct ") => "a mapping",
        _ => expected,
    };
    format!("{}, expected {expected}", clip(found, 200))
}
