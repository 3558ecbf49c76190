//! The holders that lead to no resource although their claims ask for tags.

use std::collections::HashMap;

use pvc_tagger_core::index::Index;
use pvc_tagger_core::model::{HolderId, ObjectRef};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::queue::{FairQueue, Priority};
use pvc_tagger_core::reconcile::Trigger;

use super::report::Report;

#[derive(Default)]
pub struct Unsupported {
    known: HashMap<HolderId, ObjectRef>,
    /// Finding out renders templates, so it takes turns with other planning.
    unchecked: FairQueue<HolderId, Trigger>,
}

impl Unsupported {
    pub fn touch(&mut self, holder: &HolderId, trigger: Trigger, priority: Priority) {
        let trigger = self.unchecked.remove(holder).map_or(trigger, |earlier| earlier.max(trigger));
        self.unchecked.push(holder.clone(), trigger, priority);
    }

    pub fn has_work(&self) -> bool {
        !self.unchecked.is_empty()
    }

    pub fn check_next(&mut self, index: &Index, planner: &Planner) -> Option<Report> {
        let (id, trigger) = self.unchecked.pop()?;
        let Some(problem) = index.holder(&id).and_then(|holder| planner.unsupported(index, holder)) else {
            let warned = self.known.remove(&id)?;
            let claim = index.claim(&warned.namespace, &warned.name);
            return claim.is_some_and(|claim| claim.id == warned).then(|| Report::Supported(Box::new(warned)));
        };
        self.known.insert(id, problem.object.clone());
        Some(Report::Unsupported(Box::new(problem), trigger))
    }

    /// How many there are, now that those whose holder was deleted or mended are forgotten.
    pub fn count(&mut self, index: &Index, planner: &Planner) -> usize {
        let is_still_so = |id: &HolderId, _: &mut ObjectRef| {
            index.holder(id).is_some_and(|holder| planner.resource(holder).is_err() && index.binding(holder).is_some())
        };
        self.known.retain(is_still_so);
        self.known.len()
    }
}
