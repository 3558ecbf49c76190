//! What the engine knows when it asks for the next step.

use std::time::Duration;

use super::Trigger;
use crate::handover::Handover;
use crate::hold::{Edit, Holds};
use crate::index::Index;
use crate::model::{Observed, ResourceId, Settings};
use crate::plan::{self, Change, Plan, PlanContext};
use crate::planner::PlanInput;

/// Where ownership is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordMode {
    /// On the storage objects, which are watched.
    Watched,
    /// On the storage objects, which are not watched. A controller may trim a record meanwhile, so each write of tags is
    /// followed by a look at the record.
    Unwatched,
    InMemory,
    /// Nothing is written at all.
    DryRun,
}

/// Everything that decides the next step, but for what earlier steps found.
pub struct StepInput<'a> {
    pub resource: &'a ResourceId,
    pub index: &'a Index,
    pub plan_input: &'a PlanInput<'a>,
    pub settings: &'a Settings,
    pub gate: Gate<'a>,
    /// What the last leader left, or this one has come to know.
    pub handover: Handover,
    pub record_mode: RecordMode,
    pub trigger: Trigger,
    /// How old a read may be for a write to go by it.
    pub trusts_reads_for: Duration,
    pub now: Duration,
    /// Seconds since 1970.
    pub wall_clock: i64,
}

/// What decides which changes may be made.
pub enum Gate<'a> {
    Open,
    Holds(&'a Holds, Edit<'a>),
    /// A command makes only the `changes` that it has shown.
    Approval {
        changes: &'a [Change],
        adopts: bool,
    },
}

impl StepInput<'_> {
    pub(super) fn plan(&self, observed: &Observed, context: &PlanContext) -> Plan {
        plan::plan(
            self.resource,
            self.plan_input,
            observed,
            self.settings,
            context,
        )
    }
}

impl Gate<'_> {
    pub(super) fn admits(&self, resource: &ResourceId, change: &Change) -> bool {
        match self {
            Self::Open => true,
            Self::Holds(holds, edit) => holds.admits(resource, change, edit),
            // Nobody has agreed to replace a value that came after the plan was shown.
            Self::Approval { changes, .. } => {
                let is_shown = |shown: &Change| {
                    (&shown.key, &shown.to) == (&change.key, &change.to)
                        && (change.from.is_none() || change.from == shown.from)
                };
                change.is_precaution || changes.iter().any(is_shown)
            }
        }
    }
}
