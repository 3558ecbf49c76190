//! The part of a claim that one template is given. Leaving out what it never reads keeps a claim's bulky labels or
//! annotations from slowing or breaking an operator's template.

use std::collections::{BTreeMap, BTreeSet};

use super::owner::SelectedOwner;
use super::{Field, Fields, TemplateError, meter};
use crate::model::StringMap;

#[derive(Clone, Copy)]
pub(super) enum TemplateDialect {
    Go,
    Handlebars,
}

/// What a template's text mentions, gathered as it is parsed.
#[derive(Default)]
pub(super) struct Mentions {
    fields: BTreeMap<&'static str, SelectedKeys>,
    /// The template passes on a value that may be the whole context, through which it could reach any key.
    passes_context: bool,
    /// The tables that it names outright, in whichever branch.
    tables: BTreeSet<String>,
    /// The labels that it reads of the owner, if it mentions the owner at all.
    owner: Option<SelectedKeys>,
}

pub(super) enum SelectedKeys {
    All,
    Only(BTreeSet<String>),
}

impl SelectedKeys {
    /// Picks these entries of `map`, and pays for the engine's copy of them.
    pub(super) fn select<'a>(
        &'a self,
        map: &'a StringMap,
    ) -> Result<SelectedEntries<'a>, TemplateError> {
        let Self::Only(keys) = self else {
            charge_entries(map.len(), map.bytes())?;
            return Ok(map.iter().collect());
        };
        let entries: SelectedEntries = keys
            .iter()
            .filter_map(|key| Some((key.as_str(), map.get(key)?)))
            .collect();
        let bytes = entries.iter().map(|(key, value)| key.len() + value.len());
        charge_entries(keys.len(), bytes.sum())?;
        Ok(entries)
    }
}

impl Mentions {
    /// Notes a use of `name`, if that is a field: of one `key` in it, or else of all of it.
    pub(super) fn add(&mut self, dialect: TemplateDialect, name: &str, key: Option<&str>) {
        let mut names =
            Fields::default()
                .all()
                .into_iter()
                .map(|(go, handlebars, _)| match dialect {
                    TemplateDialect::Go => go,
                    TemplateDialect::Handlebars => handlebars,
                });
        let Some(name) = names.find(|known| *known == name) else {
            return;
        };
        let keys = self
            .fields
            .entry(name)
            .or_insert(SelectedKeys::Only(BTreeSet::new()));
        match (key, keys) {
            (Some(key), SelectedKeys::Only(keys)) => _ = keys.insert(key.to_owned()),
            (_, keys) => *keys = SelectedKeys::All,
        }
    }

    pub(super) fn add_table(&mut self, name: &str) {
        self.tables.insert(name.to_owned());
    }

    /// Notes a use of the owner. `path` is what follows its name, and `key` what is looked up in the result.
    pub(super) fn add_owner(&mut self, path: &[&str], key: Option<&str>) {
        let label = match path {
            [] => None,
            ["Labels" | "labels"] => key,
            ["Labels" | "labels", label, ..] => Some(*label),
            _ => {
                self.owner
                    .get_or_insert(SelectedKeys::Only(BTreeSet::new()));
                return;
            }
        };
        match (
            label,
            self.owner
                .get_or_insert(SelectedKeys::Only(BTreeSet::new())),
        ) {
            (Some(label), SelectedKeys::Only(labels)) => _ = labels.insert(label.to_owned()),
            (_, labels) => *labels = SelectedKeys::All,
        }
    }

    pub(super) fn has_owner(&self) -> bool {
        self.owner.is_some()
    }

    pub(super) fn add_context(&mut self) {
        self.passes_context = true;
    }

    fn reachable<'a>(&self, mentioned: &'a SelectedKeys) -> &'a SelectedKeys {
        if self.passes_context {
            &SelectedKeys::All
        } else {
            mentioned
        }
    }

    /// Picks the mentioned data, and pays for the engine's copy of it.
    pub(super) fn select<'a>(
        &'a self,
        fields: &Fields<'a>,
    ) -> Result<FieldSelection<'a>, TemplateError> {
        let mut selection = FieldSelection::default();
        for (go, handlebars, field) in fields.all() {
            let mention = self
                .fields
                .get_key_value(go)
                .or_else(|| self.fields.get_key_value(handlebars));
            let Some((&name, keys)) = mention else {
                continue;
            };
            match (field, keys) {
                (Field::Text(text), _) => {
                    charge_entries(1, text.len())?;
                    selection.texts.push((name, text));
                }
                (Field::Map(None), _) => return Err(TemplateError::NamespaceUnknown),
                (Field::Map(Some(map)), keys) => {
                    selection
                        .maps
                        .push((name, self.reachable(keys).select(map)?));
                }
            }
        }
        if let (Some(labels), Some(owner)) = (&self.owner, fields.owner) {
            selection.owner = Some(owner.select(self.reachable(labels))?);
        }
        match self
            .tables
            .iter()
            .find(|name| fields.tables.and_then(|tables| tables.get(name)).is_none())
        {
            Some(unknown) => Err(TemplateError::UnknownTable(unknown.clone())),
            None => Ok(selection),
        }
    }
}

pub(super) fn charge_entries(entries: usize, bytes: usize) -> Result<(), TemplateError> {
    // Twice, because an engine copies a value before the meter sees it, and for the message of an error.
    meter::charge(2 * (entries * meter::ENTRY + bytes * meter::COPIED_BYTE))
}

pub(super) type SelectedEntries<'a> = Vec<(&'a str, &'a str)>;

#[derive(Default)]
pub(super) struct FieldSelection<'a> {
    pub texts: Vec<(&'static str, &'a str)>,
    pub maps: Vec<(&'static str, SelectedEntries<'a>)>,
    pub owner: Option<SelectedOwner<'a>>,
}

impl FieldSelection<'_> {
    /// The bytes of the longest text, or key and value.
    pub(super) fn longest_entry(&self) -> usize {
        let entries = self
            .maps
            .iter()
            .flat_map(|(_, entries)| entries)
            .chain(&self.texts);
        let entries = entries.chain(self.owner.iter().flat_map(|owner| &owner.labels));
        entries
            .map(|(key, value)| key.len() + value.len())
            .max()
            .unwrap_or(0)
    }
}
