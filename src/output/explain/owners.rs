//! The chain of a claim's owners, as `explain` shows it.

use pvc_tagger_core::index::{Lineage, LineageEnd};
use pvc_tagger_core::model::MAX_OWNERS;
use serde::Serialize;

use crate::output::page::Page;
use crate::output::terminal::{PLAIN, YELLOW};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Owners {
    /// The nearest first.
    owners: Vec<Owner>,
    /// Why the chain stops short of the outermost owner.
    owners_incomplete: Option<String>,
}

#[derive(Serialize)]
struct Owner {
    kind: String,
    name: String,
}

impl From<Lineage<'_>> for Owners {
    fn from(lineage: Lineage<'_>) -> Self {
        let mut owners = Vec::new();
        for owner in &lineage.owners {
            let (kind, name) = (owner.parent.id.kind.name(), &*owner.parent.id.name);
            owners.push(Owner { kind: kind.to_owned(), name: name.to_owned() });
        }
        let owners_incomplete = match lineage.end {
            LineageEnd::Missing(link) => Some(format!("{} {} is gone", link.kind, link.name)),
            LineageEnd::Unwatched(link) => Some(format!("{} {} cannot be listed", link.kind, link.name)),
            LineageEnd::UnwatchedSet => Some("StatefulSets cannot be listed".to_owned()),
            LineageEnd::TooLong => Some(format!("only {MAX_OWNERS} owners are followed")),
            _ => None,
        };
        Self { owners, owners_incomplete }
    }
}

impl Owners {
    pub fn write(&self, page: &mut Page) {
        if !self.owners.is_empty() {
            let chain: Vec<_> = self.owners.iter().map(|Owner { kind, name }| format!("{kind} {name}")).collect();
            page.line(PLAIN, format!("Owner     {}", chain.join(", owned by ")));
        }
        if let Some(why) = &self.owners_incomplete {
            page.line(YELLOW, format!("Owner     {why}, so tags from there and beyond stay as they are"));
        }
    }
}
