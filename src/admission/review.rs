//! The few fields of an AdmissionReview that are read, and its answer.

use std::sync::Arc;

use pvc_tagger_core::model::{clip, printable};
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::cluster::wire::{Metadata, Object, Spec};

/// The API server cuts warnings short once they add up to 4,096 characters.
const MAX_SENTENCES: usize = 8;
const SENTENCE_CHARS: usize = 480;

/// A list entry of three bytes can take hundreds once it is parsed. A TagPolicy with a full table has fewer than this.
const MAX_COMMAS: usize = 50_000;
/// Kubernetes allows no longer name, and each finding repeats it.
pub const MAX_NAME_BYTES: usize = 253;

/// They make and bind the claims of workloads, and could do nothing about a refusal.
const KUBERNETES_CONTROLLERS: [&str; 5] = [
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:serviceaccount:kube-system:statefulset-controller",
    "system:serviceaccount:kube-system:ephemeral-volume-controller",
    "system:serviceaccount:kube-system:persistent-volume-binder",
];

#[derive(Deserialize)]
pub struct Review<'a> {
    #[serde(borrow)]
    pub request: ReviewRequest<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewRequest<'a> {
    uid: String,
    pub kind: ReviewedKind,
    #[serde(default)]
    pub namespace: Arc<str>,
    #[serde(default)]
    sub_resource: String,
    #[serde(default)]
    user_info: User,
    /// Absent in a deletion.
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    /// Absent in a creation.
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct ReviewedKind {
    #[serde(default)]
    group: String,
    #[serde(default)]
    version: String,
    pub kind: String,
}

impl ReviewedKind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

/// A creation or an update.
pub struct ReviewedEdit<S> {
    pub new: Object<S>,
    pub old: Option<Object<S>>,
    pub author: Author,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// Or a pipeline: someone who reads an answer, and can change the manifest.
    Person,
    Controller,
}

impl ReviewRequest<'_> {
    /// `None` if no object is being written, or only one that is on its way out.
    pub fn edit<S: Spec>(&self) -> serde_json::Result<Option<ReviewedEdit<S>>> {
        let Some(object) = self.object.filter(|_| self.sub_resource.is_empty()) else {
            return Ok(None);
        };
        let new = self.parse::<S>(object)?;
        if new.metadata.deletion_timestamp.is_some() {
            return Ok(None);
        }
        let old = self.old_object.map(|old| self.parse(old)).transpose()?;
        Ok(Some(ReviewedEdit {
            author: self.author(&new.metadata),
            new,
            old,
        }))
    }

    fn parse<S: Spec>(&self, object: &RawValue) -> serde_json::Result<Object<S>> {
        if object.get().matches(',').nth(MAX_COMMAS).is_some() {
            return Err(serde_json::Error::custom(format!(
                "it has more than {MAX_COMMAS} fields and list entries"
            )));
        }
        let mut object: Object<S> = serde_json::from_str(object.get())?;
        if object.metadata.name.len() > MAX_NAME_BYTES {
            return Err(serde_json::Error::custom(format!(
                "its name is longer than {MAX_NAME_BYTES} bytes"
            )));
        }
        object.metadata.namespace = self.namespace.clone();
        Ok(object)
    }

    /// An operator is told from a pipeline, which has a service account too, by the owner that it gives its objects.
    fn author(&self, metadata: &Metadata) -> Author {
        let user = self.user_info.username.as_str();
        let has_owner = !metadata.owner_references.is_empty();
        let is_operator =
            has_owner && (self.old_object.is_none() || user.starts_with("system:serviceaccount:"));
        if is_operator || KUBERNETES_CONTROLLERS.contains(&user) {
            Author::Controller
        } else {
            Author::Person
        }
    }

    pub fn answer(&self, result: &ReviewResult) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": true});
        match result {
            ReviewResult::Allowed => {}
            ReviewResult::Warned(warnings) => response["warnings"] = json!(sentences(warnings)),
            ReviewResult::Unchecked(why) => {
                response["warnings"] = json!(sentences(&[format!("Tags were not checked: {why}.")]))
            }
            ReviewResult::Denied(reasons) => {
                response["allowed"] = json!(false);
                response["status"] = json!({"code": 403, "reason": "Forbidden", "message": sentences(reasons).join(" ")});
            }
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

#[derive(Debug, PartialEq)]
pub enum ReviewResult {
    Allowed,
    Warned(Vec<String>),
    Denied(Vec<String>),
    /// And therefore allowed.
    Unchecked(WhyUnchecked),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WhyUnchecked {
    #[error("pvc-tagger is still reading the cluster")]
    Syncing,
    #[error("pvc-tagger has too many requests from this namespace")]
    Busy,
    #[error("pvc-tagger cannot read the object: {0}")]
    Unreadable(String),
}

impl ReviewResult {
    pub fn warning_of(warnings: Vec<String>) -> Self {
        if warnings.is_empty() {
            Self::Allowed
        } else {
            Self::Warned(warnings)
        }
    }

    /// As the metric spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Warned(_) => "warned",
            Self::Denied(_) => "denied",
            Self::Unchecked(_) => "unchecked",
        }
    }
}

/// Few and short, and safe to print in a terminal.
fn sentences(all: &[String]) -> Vec<String> {
    let shown = all.iter().take(MAX_SENTENCES);
    let mut shown: Vec<String> = shown
        .map(|text| clip(&printable(text), SENTENCE_CHARS).into_owned())
        .collect();
    if all.len() > MAX_SENTENCES {
        shown.push(format!(
            "`pvc-tagger render` shows {} more.",
            all.len() - MAX_SENTENCES
        ));
    }
    shown
}
