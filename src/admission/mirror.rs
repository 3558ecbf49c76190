//! The webhook's copy of the index. It has no claims, and of each volume only what kind of storage it is.

use pvc_tagger_core::index::{Index, Update, WatchEvent, WatchedKind};
use pvc_tagger_core::model::{Link, Object, StorageObject, StoredRecord};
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
    (
        Relay(sender),
        Mirror {
            updates,
            index: Index::default(),
            has_begun: false,
        },
    )
}

impl Relay {
    pub fn pass_on(&self, update: &Update) {
        let copy = match update {
            Update::Upsert(Object::Claim(_))
            | Update::Delete(WatchedKind::Claims | SNAPSHOTS, _) => return,
            Update::Watch(watch_id, WatchEvent::Listed(Some(_)))
                if matches!(watch_id.watched_kind, WatchedKind::Claims | SNAPSHOTS) =>
            {
                Update::Watch(watch_id.clone(), WatchEvent::Listed(None))
            }
            Update::Upsert(Object::Storage(storage))
                if WatchedKind::Storage(storage.id.kind) == SNAPSHOTS =>
            {
                return;
            }
            Update::Upsert(Object::Storage(volume)) => {
                let unclaimed = StorageObject {
                    link: Link::None,
                    record: StoredRecord::default(),
                    ..StorageObject::clone(volume)
                };
                Update::Upsert(Object::Storage(Box::new(unclaimed)))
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

    /// Looks at the index as it would be if the Namespace, StorageClass or StatefulSet were admitted.
    pub fn supposing<T>(&mut self, object: Object, look: impl FnOnce(&Index) -> T) -> T {
        let Some(undo) = self.index.undoing(&object) else {
            return look(&self.index);
        };
        self.index.upsert(object);
        let seen = look(&self.index);
        self.index.apply(undo);
        seen
    }
}
