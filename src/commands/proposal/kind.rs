//! The kinds of object that can be proposed, and how `kubectl` lets people name them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use pvc_tagger_core::index::Collection;
use pvc_tagger_core::model::quoted;

use crate::cluster::watch::api_resource;
use crate::cluster::whole::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Policy,
    Class,
    Namespace,
    StatefulSet,
    Claim,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Policy, Self::Class, Self::Namespace, Self::StatefulSet, Self::Claim];

    pub fn collection(self) -> Collection {
        match self {
            Self::Policy => Collection::Policies,
            Self::Class => Collection::Classes,
            Self::Namespace => Collection::Namespaces,
            Self::StatefulSet => Collection::StatefulSets,
            Self::Claim => Collection::Claims,
        }
    }

    /// The `kind` of its manifests.
    pub fn name(self) -> String {
        api_resource(self.collection()).kind
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::StatefulSet | Self::Claim)
    }

    fn short_name(self) -> Option<&'static str> {
        match self {
            Self::Policy => None,
            Self::Class => Some("sc"),
            Self::Namespace => Some("ns"),
            Self::StatefulSet => Some("sts"),
            Self::Claim => Some("pvc"),
        }
    }

    /// Singular, plural or short, in any case, and perhaps followed by `.group` or `.version.group`.
    fn is_spelt(self, spelling: &str) -> bool {
        let resource = api_resource(self.collection());
        let spelling = spelling.to_lowercase();
        let (noun, qualifier) = spelling.split_once('.').unwrap_or((&spelling, ""));
        let group = qualifier.strip_prefix(&format!("{}.", resource.version)).unwrap_or(qualifier);
        let is_noun =
            noun.eq_ignore_ascii_case(&resource.kind) || noun == resource.plural || Some(noun) == self.short_name();
        is_noun && (group.is_empty() || group == resource.group)
    }
}

/// One object of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Target {
    pub fn key(&self) -> Name {
        (self.namespace.clone(), self.name.clone())
    }

    /// The namespace that it is in, or is.
    pub fn home(&self) -> Option<&str> {
        match self.kind {
            Kind::Policy | Kind::Class => None,
            Kind::Namespace => Some(&self.name),
            Kind::StatefulSet | Kind::Claim => Some(&self.namespace),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind.name(), self.namespace, self.name)
    }
}

/// Whether an object can have this name. Names go into URLs and field selectors, so no other may pass.
pub fn is_name(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || matches!(c, '-' | '.'))
}

/// One value of `--without`.
#[derive(Clone, Debug, PartialEq)]
pub struct Deletion {
    pub(super) kind: Kind,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum BadDeletion {
    #[error("expected KIND/NAME, or KIND/NAMESPACE/NAME for a claim or a StatefulSet")]
    Form,
    #[error("{} is none of tagpolicy, namespace, storageclass, statefulset and pvc", quoted(.0))]
    Kind(String),
    #[error("{} cannot be a name", quoted(.0))]
    Name(String),
}

impl FromStr for Deletion {
    type Err = BadDeletion;

    fn from_str(text: &str) -> Result<Self, BadDeletion> {
        let (spelling, rest) = text.trim().split_once('/').ok_or(BadDeletion::Form)?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.is_spelt(spelling));
        let kind = kind.ok_or_else(|| BadDeletion::Kind(spelling.to_owned()))?;
        let (namespace, name) = match rest.split_once('/') {
            None => (None, rest),
            Some((namespace, name)) if kind.is_namespaced() => (Some(namespace), name),
            Some(_) => return Err(BadDeletion::Form),
        };
        if let Some(bad) = namespace.into_iter().chain([name]).find(|name| !is_name(name)) {
            return Err(BadDeletion::Name(bad.to_owned()));
        }
        Ok(Self { kind, namespace: namespace.map(str::to_owned), name: name.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_spelt_as_kubectl_spells_them() {
        let spellings = [
            (Kind::Policy, "TagPolicy tagpolicies tagpolicy.pvc-tagger.io tagpolicies.v1alpha1.pvc-tagger.io"),
            (Kind::Class, "sc storageclass StorageClasses storageclass.storage.k8s.io"),
            (Kind::Namespace, "ns Namespace namespaces namespaces.v1."),
            (Kind::StatefulSet, "sts statefulset.apps statefulsets.v1.apps"),
            (Kind::Claim, "pvc PVC persistentvolumeclaim persistentvolumeclaims"),
        ];
        for (kind, spellings) in spellings {
            for spelling in spellings.split(' ') {
                assert_eq!(format!("{spelling}/a.b").parse::<Deletion>().unwrap().kind, kind, "{spelling}");
            }
        }
    }

    #[test]
    fn what_names_no_object_is_refused() {
        for text in ["backup", "pod/a", "statefulsets.apps.kruise.io/a", "ns/a/b", "pvc/", "pvc/a/b/c", "sc/a=b"] {
            assert!(text.parse::<Deletion>().is_err(), "{text}");
        }
    }
}
