//! What `render` did not look at. Saying so keeps a check from passing by looking away.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pvc_tagger_core::index::OwnerChainEnd;
use pvc_tagger_core::model::{Claim, ClaimClass, clip};
use pvc_tagger_core::planner::{Planner, Skip};
use pvc_tagger_core::preview::{Preview, needs_namespace};

use super::input::{Input, InputClaim};
use crate::commands::manifests::Skipped;

/// The most names in one note.
const MAX_NAMED: usize = 5;

pub struct Unchecked {
    /// Whether some claim may be on the storage of `--cloud`.
    reaches_cloud: bool,
    /// The policies that may select a claim by the default StorageClass, which the input lacks.
    class_policies: BTreeSet<Arc<str>>,
    directories: Vec<String>,
    has_claims: bool,
    has_policies: bool,
    /// For each policy, the first few Namespaces that it needs and that the input lacks.
    policies: BTreeMap<Arc<str>, BTreeSet<Arc<str>>>,
    /// The first few owners that claims name, and that the input lacks.
    owners: BTreeSet<String>,
}

impl Unchecked {
    pub fn new(skipped: &Skipped, input: &Input<'_>) -> Self {
        Self {
            reaches_cloud: false,
            class_policies: BTreeSet::new(),
            directories: skipped
                .directories
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            has_claims: !input.claims.is_empty(),
            has_policies: input.index.policies().next().is_some(),
            policies: BTreeMap::new(),
            owners: BTreeSet::new(),
        }
    }

    pub fn note_storage(&mut self, input: &Input<'_>, entry: &InputClaim, preview: &Preview) {
        self.reaches_cloud |= !matches!(preview.service, Err(Skip::OtherStorage));
        let awaits_default_class =
            preview.class == ClaimClass::Default && entry.claim.volume_name.is_none();
        if !awaits_default_class {
            return;
        }
        let labels = input
            .index
            .namespace(&entry.claim.id.namespace)
            .map(|namespace| &namespace.labels);
        for policy in input.index.policies() {
            let Some(class) = policy
                .selects
                .as_ref()
                .and_then(|selects| selects.storage_classes.first())
            else {
                continue;
            };
            let claim = Claim {
                class: ClaimClass::Named(class.as_str().into()),
                ..entry.claim.clone()
            };
            if policy.applies_to(&claim, labels) != Some(false) {
                self.class_policies.insert(policy.id.name.clone());
            }
        }
    }

    pub fn note_policies(
        &mut self,
        planner: &Planner,
        input: &Input<'_>,
        entry: &InputClaim,
        preview: &Preview,
    ) {
        let namespace = &entry.claim.id.namespace;
        if preview.service.is_err() || !input.absent_namespaces.contains(namespace) {
            return;
        }
        let claim = Claim {
            class: preview.class.clone(),
            ..entry.claim.clone()
        };
        for policy in input
            .index
            .policies()
            .filter(|policy| needs_namespace(planner, policy, &claim))
        {
            let namespaces = self.policies.entry(policy.id.name.clone()).or_default();
            if namespaces.len() <= MAX_NAMED {
                namespaces.insert(namespace.clone());
            }
        }
    }

    pub fn note_owners(&mut self, planner: &Planner, input: &Input<'_>, entry: &InputClaim) {
        if let OwnerChainEnd::Missing(link) = input
            .index
            .owner_chain(&entry.claim, planner.settings())
            .end
            && self.owners.len() <= MAX_NAMED
        {
            self.owners.insert(format!(
                "{} {}",
                clip(&link.kind, 253),
                clip(&link.name, 253)
            ));
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.directories.is_empty() {
            notes.push(format!(
                "subdirectories were skipped: {}; pass -R to read them",
                some_of(&self.directories)
            ));
        }
        if self.has_claims && !self.reaches_cloud {
            notes.push(
                "no claim in the input has storage of the cloud that --cloud selects".to_owned(),
            );
        }
        for policy in &self.class_policies {
            notes.push(format!(
                "TagPolicy {policy} could not be judged for claims that name no StorageClass; \
                 add the manifest of the default one to the input"
            ));
        }
        for (policy, namespaces) in &self.policies {
            let namespaces = some_of(namespaces);
            notes.push(format!(
                "TagPolicy {policy} could not be judged for want of the Namespace of claims in {namespaces}; \
                 add its manifest to the input"
            ));
        }
        if !self.owners.is_empty() {
            notes.push(format!(
                "the input lacks owners that claims inherit from: {}",
                some_of(&self.owners)
            ));
        }
        if !self.has_claims && !self.has_policies {
            notes.push("the input has no claims".to_owned());
        }
        notes
    }
}

fn some_of<'a, T: AsRef<str> + 'a>(names: impl IntoIterator<Item = &'a T>) -> String {
    let mut names = names.into_iter().map(AsRef::as_ref);
    let named = names
        .by_ref()
        .take(MAX_NAMED)
        .collect::<Vec<&str>>()
        .join(", ");
    if names.next().is_some() {
        format!("{named} and more")
    } else {
        named
    }
}
