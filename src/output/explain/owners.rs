//! The chain of a claim's owners, as `explain` shows it.

use pvc_tagger_core::index::{OwnerChain, OwnerChainEnd};
use pvc_tagger_core::model::MAX_OWNERS;
use serde::Serialize;

use crate::output::page::Page;
use crate::output::terminal::{PLAIN, YELLOW};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownOwners {
    /// The nearest first.
    owners: Vec<ShownOwner>,
    /// Why the chain stops short of the outermost owner.
    owners_incomplete: Option<String>,
}

#[derive(Serialize)]
struct ShownOwner {
    kind: String,
    name: String,
}

impl From<OwnerChain<'_>> for ShownOwners {
    fn from(owner_chain: OwnerChain<'_>) -> Self {
        let mut owners = Vec::new();
        for owner in &owner_chain.owners {
            let (kind, name) = (owner.parent.id.kind.name(), &*owner.parent.id.name);
            owners.push(ShownOwner {
                kind: kind.to_owned(),
                name: name.to_owned(),
            });
        }
        let owners_incomplete = match owner_chain.end {
            OwnerChainEnd::Missing(link) => Some(format!("{} {} is gone", link.kind, link.name)),
            OwnerChainEnd::Unwatched(link) => {
                Some(format!("{} {} cannot be listed", link.kind, link.name))
            }
            OwnerChainEnd::UnwatchedSet => Some("StatefulSets cannot be listed".to_owned()),
            OwnerChainEnd::TooLong => Some(format!("only {MAX_OWNERS} owners are followed")),
            _ => None,
        };
        Self {
            owners,
            owners_incomplete,
        }
    }
}

impl ShownOwners {
    pub fn write(&self, page: &mut Page) {
        if !self.owners.is_empty() {
            let chain: Vec<_> = self
                .owners
                .iter()
                .map(|ShownOwner { kind, name }| format!("{kind} {name}"))
                .collect();
            page.line(PLAIN, format!("Owner     {}", chain.join(", owned by ")));
        }
        if let Some(why) = &self.owners_incomplete {
            page.line(
                YELLOW,
                format!("Owner     {why}, so tags from there and beyond stay as they are"),
            );
        }
    }
}
