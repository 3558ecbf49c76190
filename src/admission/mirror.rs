//! The webhook's copy of the index. It has no claims, and of each volume only what kind of storage it is.

use pvc_tagger_core::index::{Collection, Index, Update};
use pvc_tagger_core::objects::{Holder, Link, StoredRecord};
use pvc_tagger_core::owner::OwnerLink;
use pvc_tagger_core::problem::ObjectRef;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::cluster::watch::SNAPSHOTS;

/// The planning thread's end, which never waits.
pub struct Relay(UnboundedSender<Update>);

pub struct Mirror {
    updates: UnboundedReceiver<Update>,
    index: Index,
    has_begun: bool,
}

pub fn channel() -> (Relay, Mirror) {
    let (sender, updates) = unbounded_channel();
    (Relay(sender), Mirror { updates, index: Index::default(), has_begun: false })
}

impl Relay {
    pub fn pass_on(&self, update: &Update) {
        let copy = match update {
            Update::Claim(_) | Update::DetailedClaim(..) | Update::Deleted(Collection::Claims | SNAPSHOTS, _) => return,
            Update::Listed(feed, Some(_)) if matches!(feed.collection, Collection::Claims | SNAPSHOTS) => {
                Update::Listed(feed.clone(), None)
            }
            Update::Holder(holder) if Collection::Holders(holder.id.kind) == SNAPSHOTS => return,
            Update::Holder(volume) | Update::ReleasedVolume(volume, _) => {
                let unclaimed = Holder { link: Link::None, record: StoredRecord::default(), ..Holder::clone(volume) };
                Update::Holder(Box::new(unclaimed))
            }
            other => other.clone(),
        };
        _ = self.0.send(copy);
    }
}

impl Mirror {
    pub fn catch_up(&mut self) {
        while let Ok(update) = self.updates.try_recv() {
            self.has_begun = true;
            self.index.apply(update);
        }
    }

    pub fn is_synced(&self) -> bool {
        self.has_begun && !self.index.is_syncing()
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Looks at the index as it would be if the Namespace, StorageClass or StatefulSet in `update` were admitted.
    pub fn supposing<T>(&mut self, update: Update, look: impl FnOnce(&Index) -> T) -> T {
        let Some(undo) = self.index.undoing(&update) else { return look(&self.index) };
        self.index.apply(update);
        let seen = look(&self.index);
        self.index.apply(undo);
        seen
    }

    /// Looks at the index as it would be if `claim` had these owners.
    pub fn supposing_owners<T>(
        &mut self,
        claim: &ObjectRef,
        links: Vec<OwnerLink>,
        look: impl FnOnce(&Index) -> T,
    ) -> T {
        self.index.link_claim(claim, links);
        let seen = look(&self.index);
        self.index.link_claim(claim, Vec::new());
        seen
    }
}
