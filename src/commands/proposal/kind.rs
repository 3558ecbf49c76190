//! Which object a manifest or `--without` names.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use pvc_tagger_core::model::{NamespacedName, quoted};

use crate::cluster::decode::ManifestKind;
use crate::cluster::watch::api_resource;

impl ManifestKind {
    fn short_name(self) -> Option<&'static str> {
        match self {
            Self::Policy | Self::Volume => None,
            Self::Class => Some("sc"),
            Self::Namespace => Some("ns"),
            Self::StatefulSet => Some("sts"),
            Self::Claim => Some("pvc"),
        }
    }

    /// Singular, plural or short, in any case, and perhaps followed by `.group` or `.version.group`.
    fn is_spelt(self, spelling: &str) -> bool {
        let resource = api_resource(self.watched_kind());
        let spelling = spelling.to_lowercase();
        let (noun, qualifier) = spelling.split_once('.').unwrap_or((&spelling, ""));
        let group = qualifier
            .strip_prefix(&format!("{}.", resource.version))
            .unwrap_or(qualifier);
        let is_noun = noun.eq_ignore_ascii_case(&resource.kind)
            || noun == resource.plural
            || Some(noun) == self.short_name();
        is_noun && (group.is_empty() || group == resource.group)
    }
}

/// One object of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectName {
    pub kind: ManifestKind,
    /// Empty for a kind that has none.
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl ObjectName {
    pub fn key(&self) -> NamespacedName {
        (self.namespace.clone(), self.name.clone())
    }

    /// Whether its name is one that a live object can have, and not a placeholder such as `${APP}`.
    pub fn can_exist(&self) -> bool {
        is_name(&self.name) && (self.namespace.is_empty() || is_name(&self.namespace))
    }

    /// The namespace that it is in, or is.
    pub fn own_namespace(&self) -> Option<&str> {
        match self.kind {
            ManifestKind::Policy | ManifestKind::Class | ManifestKind::Volume => None,
            ManifestKind::Namespace => Some(&self.name),
            ManifestKind::StatefulSet | ManifestKind::Claim => Some(&self.namespace),
        }
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(
            f,
            "{} {}{separator}{}",
            self.kind.name(),
            self.namespace,
            self.name
        )
    }
}

/// Whether an object can have this name. Names go into URLs and field selectors, so no other may pass.
pub fn is_name(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || matches!(c, '-' | '.'))
}

/// One value of `--without`.
#[derive(Clone, Debug, PartialEq)]
pub struct Deletion {
    pub(super) kind: ManifestKind,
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
        let kind = ManifestKind::ALL
            .into_iter()
            .find(|kind| *kind != ManifestKind::Volume && kind.is_spelt(spelling));
        let kind = kind.ok_or_else(|| BadDeletion::Kind(spelling.to_owned()))?;
        let (namespace, name) = match rest.split_once('/') {
            None => (None, rest),
            Some((namespace, name)) if kind.is_namespaced() => (Some(namespace), name),
            Some(_) => return Err(BadDeletion::Form),
        };
        if let Some(bad) = namespace
            .into_iter()
            .chain([name])
            .find(|name| !is_name(name))
        {
            return Err(BadDeletion::Name(bad.to_owned()));
        }
        Ok(Self {
            kind,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_spelt_as_kubectl_spells_them() {
        let spellings = [
            (
                ManifestKind::Policy,
                "TagPolicy tagpolicies tagpolicy.pvc-tagger.io tagpolicies.v1alpha1.pvc-tagger.io",
            ),
            (
                ManifestKind::Class,
                "sc storageclass StorageClasses storageclass.storage.k8s.io",
            ),
            (
                ManifestKind::Namespace,
                "ns Namespace namespaces namespaces.v1.",
            ),
            (
                ManifestKind::StatefulSet,
                "sts statefulset.apps statefulsets.v1.apps",
            ),
            (
                ManifestKind::Claim,
                "pvc PVC persistentvolumeclaim persistentvolumeclaims",
            ),
        ];
        for (kind, spellings) in spellings {
            for spelling in spellings.split(' ') {
                assert_eq!(
                    format!("{spelling}/a.b").parse::<Deletion>().unwrap().kind,
                    kind,
                    "{spelling}"
                );
            }
        }
    }

    #[test]
    fn what_names_no_object_is_refused() {
        for text in [
            "backup",
            "pod/a",
            "statefulsets.apps.kruise.io/a",
            "ns/a/b",
            "pvc/",
            "pvc/a/b/c",
            "sc/a=b",
        ] {
            assert!(text.parse::<Deletion>().is_err(), "{text}");
        }
    }
}
