//! What people have written, and the tags that should follow from it. This shares no code with the planner.

use std::collections::{BTreeMap, BTreeSet};

pub type Tags = BTreeMap<String, String>;

/// Set aside by `--protect-tags`, by the restricted list and by the EBS driver. Tenants try them all the same.
pub const GUARDED_KEYS: [&str; 3] = ["backup", "Name", "CSIVolumeName"];

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Flag,
    PolicyDefaults,
    Class,
    Namespace,
    /// The owner of the owner of every claim in `shop`.
    OuterOwner,
    Owner,
    StatefulSet,
    /// The labels of a claim, which are all copied.
    Label(usize),
    Claim(usize),
    Enforced,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    /// What its author means, whatever has gone wrong with the text.
    pub tags: Tags,
    pub damage: Option<Damage>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Damage {
    Unreadable,
    /// The value of this key is a broken template.
    Template(String),
}

impl Source {
    pub fn as_written(&self) -> Tags {
        let mut tags = self.tags.clone();
        if let Some(Damage::Template(key)) = &self.damage {
            tags.insert(key.clone(), "{{ .Name".to_owned());
        }
        tags
    }

    pub fn text(&self) -> String {
        let text = serde_json::json!(self.as_written()).to_string();
        if self.damage == Some(Damage::Unreadable) {
            text[..text.len() - 1].to_owned()
        } else {
            text
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub sources: BTreeMap<Place, Source>,
    pub ignored: Vec<usize>,
    pub deleted: BTreeSet<usize>,
    /// How often each claim has been deleted and made anew.
    pub rebirths: BTreeMap<usize, usize>,
    /// How often each claim's resource has been given a new PersistentVolume.
    pub new_volumes: BTreeMap<usize, usize>,
}

impl Model {
    pub fn source(&self, place: Place) -> Source {
        self.sources.get(&place).cloned().unwrap_or_default()
    }

    /// The source that wins `key` for one claim, and its value.
    pub fn winner(&self, claim: usize, key: &str) -> Option<(Place, &String)> {
        let applies = |place: &Place| !matches!(place, Place::Claim(other) | Place::Label(other) if *other != claim);
        self.sources
            .iter()
            .rev()
            .filter(|(place, _)| applies(place))
            .find_map(|(place, source)| Some((*place, source.tags.get(key)?)))
    }

    /// The tags of a resource that `claims` share, oldest first.
    pub fn desired(&self, claims: &[usize]) -> Tags {
        let keys = self
            .sources
            .values()
            .flat_map(|source| source.tags.keys())
            .filter(|key| !GUARDED_KEYS.contains(&key.as_str()));
        keys.filter_map(|key| {
            Some((
                key.clone(),
                claims
                    .iter()
                    .find_map(|&claim| self.winner(claim, key))?
                    .1
                    .clone(),
            ))
        })
        .collect()
    }
}
