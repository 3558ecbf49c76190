//! Reads records of formats 1 and 2, which are never written.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Entry, Source, Stored};

/// Format 1 has neither `borrowed` nor `placed`.
#[derive(Deserialize)]
struct Earlier {
    v: u64,
    resource: Box<str>,
    keys: BTreeMap<String, Source>,
    #[serde(default)]
    enforced: BTreeSet<String>,
    #[serde(default)]
    borrowed: BTreeMap<String, Borrowed>,
    #[serde(default)]
    placed: BTreeMap<String, Placed>,
}

#[derive(Deserialize)]
struct Borrowed {
    found: String,
    #[serde(default)]
    written: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Placed {
    Fallback(Vec<String>),
    RenamedFrom(String),
}

pub(super) fn to_format_3(
    text: &str,
) -> serde_json::Result<Stored<Box<str>, BTreeMap<String, Entry>>> {
    let Earlier {
        v,
        resource,
        keys,
        enforced,
        mut borrowed,
        mut placed,
    } = serde_json::from_str(text)?;
    let entry = |(key, source): (String, Source)| {
        let source = if enforced.contains(&key) {
            Source::Enforced
        } else {
            source
        };
        let mut entry = Entry {
            ours: None,
            ..Entry::new(source)
        };
        match placed.remove(&key) {
            Some(Placed::Fallback(written)) => entry.ours = Some(written),
            Some(Placed::RenamedFrom(old)) => entry.renamed_from = Some(old),
            None => {}
        }
        if let Some(Borrowed { found, written }) = borrowed.remove(&key) {
            (entry.ours, entry.theirs) = (Some(written), Some(found));
        }
        (key, entry)
    };
    Ok(Stored {
        v,
        resource,
        claim: None,
        keys: keys.into_iter().map(entry).collect(),
        idle: super::IdleNotes::default(),
    })
}
