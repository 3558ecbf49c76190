//! The objects that own claims, such as an operator's database, of the kinds that `--owner-kinds` names.

use std::fmt;
use std::sync::Arc;

use super::ObjectRef;

/// The most owners that are followed from one claim.
pub const MAX_OWNERS: usize = 8;

/// A resource as RBAC names it: `clusters.postgresql.cnpg.io`, or `pods`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerKind(&'static str);

impl OwnerKind {
    pub const STATEFUL_SETS: Self = Self("statefulsets.apps");

    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    pub fn plural(self) -> &'static str {
        self.0.split_once('.').map_or(self.0, |(plural, _)| plural)
    }

    /// Empty for Kubernetes' core group.
    pub fn group(self) -> &'static str {
        self.0.split_once('.').map_or("", |(_, group)| group)
    }

    pub fn is_in_group_of(self, api_version: &str) -> bool {
        api_version.split_once('/').map_or("", |(group, _)| group) == self.group()
    }

    /// Whether manifests of this `kind` look like this resource's. Only the API server knows an irregular plural.
    pub fn resembles(self, api_version: &str, kind: &str) -> bool {
        let kind = kind.to_ascii_lowercase();
        let ends_regularly = matches!(self.plural().strip_prefix(&kind), Some("" | "s" | "es"));
        let turns_y_into_ies = kind
            .strip_suffix('y')
            .is_some_and(|stem| self.plural().strip_prefix(stem) == Some("ies"));
        self.is_in_group_of(api_version) && (ends_regularly || turns_y_into_ies)
    }
}

impl fmt::Display for OwnerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// One of an object's `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerLink {
    pub api_version: Box<str>,
    pub kind: Box<str>,
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub controller: Option<bool>,
}

impl OwnerLink {
    pub fn to(owner: &ObjectRef) -> Self {
        Self {
            api_version: owner.kind.api_version().into(),
            kind: owner.kind.name().into(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
            controller: Some(true),
        }
    }

    /// Those of `links` that may lead to one of `kinds`, the controller first.
    pub fn worth_following(links: &[Self], kinds: &[OwnerKind]) -> Vec<Self> {
        let may_be_watched = |link: &&Self| {
            kinds
                .iter()
                .any(|kind| kind.is_in_group_of(&link.api_version))
        };
        let mut links: Vec<&Self> = links.iter().filter(may_be_watched).collect();
        links.sort_by_key(|link| link.controller != Some(true));
        links.into_iter().take(MAX_OWNERS).cloned().collect()
    }
}
