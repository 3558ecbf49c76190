//! The storage objects that lead to no resource although their claims ask for tags.

use std::collections::HashMap;

use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{ObjectRef, StorageId};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::queue::{FairQueue, Priority};
use pvc_tagger_core::reconcile::Trigger;

use super::report::Report;

#[derive(Default)]
pub struct Unsupported {
    known: HashMap<StorageId, ObjectRef>,
    /// Finding out renders templates, so it takes turns with other planning.
    unchecked: FairQueue<StorageId, Trigger>,
}

impl Unsupported {
    pub fn queue_storage_object(
        &mut self,
        storage: &StorageId,
        trigger: Trigger,
        priority: Priority,
    ) {
        let trigger = self
            .unchecked
            .remove(storage)
            .map_or(trigger, |earlier| earlier.max(trigger));
        self.unchecked.push(storage.clone(), trigger, priority);
    }

    pub fn has_work(&self) -> bool {
        !self.unchecked.is_empty()
    }

    pub fn check_next(&mut self, index: &Index, planner: &Planner) -> Option<Report> {
        let (id, trigger) = self.unchecked.pop()?;
        let Some(problem) = index
            .storage(&id)
            .and_then(|storage| planner.unsupported(index, storage))
        else {
            let warned = self.known.remove(&id)?;
            let claim = index.claim(&warned.namespace, &warned.name);
            return claim
                .is_some_and(|claim| claim.id == warned)
                .then(|| Report::Supported(Box::new(warned)));
        };
        self.known.insert(id, problem.object.clone());
        Some(Report::Unsupported(Box::new(problem), trigger))
    }

    /// How many there are, now that those whose storage object was deleted or mended are forgotten.
    pub fn count(&mut self, index: &Index, planner: &Planner) -> usize {
        let is_still_so = |id: &StorageId, _: &mut ObjectRef| {
            index.storage(id).is_some_and(|storage| {
                planner.resource(storage).is_err() && index.binding(storage).is_some()
            })
        };
        self.known.retain(is_still_so);
        self.known.len()
    }
}
