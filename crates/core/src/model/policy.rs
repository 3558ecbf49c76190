//! A TagPolicy, and the claims it selects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Claim, ClaimState, Entries, ObjectRef, Rule, RuleError, StringMap, Tables};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub id: ObjectRef,
    pub generation: i64,
    pub priority: i32,
    /// `None` when a selector is invalid, so nobody knows which claims were meant.
    pub selects: Option<PolicySelectors>,
    pub defaults: Entries,
    pub enforced: Entries,
    pub required: Vec<String>,
    /// Tags that yield to every source, and to any other tool's value.
    pub fallbacks: Entries,
    /// For the policy's own templates.
    pub tables: Tables,
    /// A template or a copy that comes out empty does not name its key.
    pub omit_empty: bool,
    /// By key. One that is in error checks nothing.
    pub rules: BTreeMap<String, Result<Rule, RuleError>>,
    /// From the old key to the new.
    pub rename: BTreeMap<String, String>,
    pub remove: Vec<String>,
    pub admission: Admission,
    /// What is wrong with it, whatever the claim. While anything is, it causes no removals.
    pub faults: Vec<PolicyFault>,
}

/// It displays as `spec.defaults: tag "team": its value is too long`.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyFault {
    /// The field of the spec that has it, if it is in one.
    pub field: Option<&'static str>,
    pub key: Option<String>,
    pub why: String,
}

impl PolicyFault {
    pub fn of_spec(why: String) -> Self {
        Self {
            field: None,
            key: None,
            why,
        }
    }
}

impl std::fmt::Display for PolicyFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.field {
            Some(field) => write!(f, "spec.{field}: ")?,
            None => f.write_str("spec: ")?,
        }
        if let Some(key) = &self.key {
            write!(f, "tag {}: ", super::quoted(key))?;
        }
        f.write_str(&self.why)
    }
}

/// What the webhook does with a claim that breaks a rule or lacks a required key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Admission {
    #[default]
    Warn,
    Deny,
}

/// The claims that a policy selects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicySelectors {
    pub namespaces: Vec<Requirement>,
    pub claims: Vec<Requirement>,
    /// Empty means all.
    pub storage_classes: Vec<String>,
}

/// One term of a label selector.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub key: String,
    /// `None` asks only whether the label exists.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

impl Requirement {
    pub(crate) fn holds(&self, labels: &StringMap) -> bool {
        let listed = |value: &str| {
            self.values
                .as_ref()
                .is_none_or(|values| values.iter().any(|v| v == value))
        };
        labels.get(&self.key).is_some_and(listed) != self.negated
    }
}

impl Policy {
    /// One that selects every claim and says nothing.
    pub fn new(id: ObjectRef) -> Self {
        Self {
            id,
            generation: 0,
            priority: 0,
            selects: Some(PolicySelectors::default()),
            defaults: Entries::new(),
            enforced: Entries::new(),
            required: Vec::new(),
            fallbacks: Entries::new(),
            tables: Tables::default(),
            omit_empty: false,
            rules: BTreeMap::new(),
            rename: BTreeMap::new(),
            remove: Vec::new(),
            admission: Admission::Warn,
            faults: Vec::new(),
        }
    }

    /// Whether it has something to say about tags that no source names.
    pub(crate) fn concerns_foreign_tags(&self) -> bool {
        !self.rules.is_empty() || !self.rename.is_empty() || !self.remove.is_empty()
    }

    pub fn selects_all(&self) -> bool {
        self.selects == Some(PolicySelectors::default())
    }

    /// The keys that it can change.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        let Self { rename, remove, .. } = self;
        let named = self
            .tag_lists()
            .into_iter()
            .flat_map(|(_, entries)| entries.keys());
        named
            .chain(rename.keys())
            .chain(rename.values())
            .chain(remove)
    }

    /// Its lists of tags, each with the name of its field.
    pub(crate) fn tag_lists(&self) -> [(&'static str, &Entries); 3] {
        [
            ("fallbacks", &self.fallbacks),
            ("defaults", &self.defaults),
            ("enforced", &self.enforced),
        ]
    }

    /// The greater wins: the higher priority, then the name that sorts first.
    pub(crate) fn rank(&self) -> (i32, Reverse<&str>) {
        (self.priority, Reverse(&self.id.name))
    }

    /// Whether the policy applies to `claim`, or `None` if that cannot be told.
    pub fn applies_to(&self, claim: &Claim, namespace_labels: Option<&StringMap>) -> Option<bool> {
        let selects = self.selects.as_ref()?;
        let classes = &selects.storage_classes;
        if !(classes.is_empty() || classes.iter().any(|class| class == claim.class.name())) {
            return Some(false);
        }
        if claim.state == ClaimState::Deleted && !selects.claims.is_empty() {
            return None;
        }
        if !selects.claims.iter().all(|term| term.holds(&claim.labels)) {
            return Some(false);
        }
        match namespace_labels {
            Some(labels) => Some(selects.namespaces.iter().all(|term| term.holds(labels))),
            None => selects.namespaces.is_empty().then_some(true),
        }
    }
}

/// Whether a required key with this value counts as missing.
pub fn is_missing(value: Option<&str>) -> bool {
    value.is_none_or(str::is_empty)
}
