//! The layers that a claim's owners give.

use std::cmp::Reverse;

use super::{Layers, Level, Origin};
use crate::index::{Index, OwnerChainEnd};
use crate::model::{Claim, Settings};

impl<'a> Layers<'a> {
    pub(super) fn owners(&mut self, claim: &'a Claim, index: &'a Index, settings: &Settings) {
        let owner_chain = index.owner_chain(claim, settings);
        let lacks_owner = !matches!(
            owner_chain.end,
            OwnerChainEnd::Top | OwnerChainEnd::NotFollowed
        );
        for (distance, owner) in owner_chain.apart_from(index.stateful_set(claim)) {
            self.parent(Level::owner(distance), Some(&owner.parent), false);
        }
        self.ignored_by = owner_chain.ignored_by.or(self.ignored_by);

        match owner_chain.outermost() {
            Some(owner) => {
                let level = if owner_chain.owners.len() > 1 {
                    Level::OuterOwnerLabel
                } else {
                    Level::OwnerLabel
                };
                let origin = Origin {
                    level,
                    object: &owner.parent.id,
                    annotation: "",
                };
                self.copied(origin, &settings.copy_owner_labels, &owner.labels);
            }
            None => self.unknown(Level::OwnerLabel, lacks_owner),
        }
        // An owner that is deleted with --cascade=orphan takes the link to it along, and then only the record shows
        // that it was there. The record tells the nearest owner from the others, so each may be found wanting.
        let known = owner_chain.owners.len();
        if known == 0 {
            self.unknown(Level::owner(0), lacks_owner);
        }
        if known <= 1 || owner_chain.end != OwnerChainEnd::Top {
            self.unknown(Level::owner(known.max(1)), lacks_owner);
        }
    }
}

impl Level {
    fn owner(distance: usize) -> Self {
        Self::Owner(Reverse(u8::try_from(distance).unwrap_or(u8::MAX)))
    }
}
