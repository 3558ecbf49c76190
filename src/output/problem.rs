//! A problem as every command's JSON has it.

use pvc_tagger_core::model::{ObjectKind, ObjectRef, Problem, Reason};
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct ReportedProblem {
    pub reason: Reason,
    /// The object that holds the mistake, as `Kind/name`, if it is not the claim.
    pub object: Option<String>,
    pub key: Option<String>,
    pub message: String,
}

impl ReportedProblem {
    pub fn new(reason: Reason, message: String) -> Self {
        Self {
            reason,
            object: None,
            key: None,
            message,
        }
    }
}

impl From<&Problem> for ReportedProblem {
    fn from(problem: &Problem) -> Self {
        Self {
            reason: problem.reason,
            object: cite(&problem.object),
            key: problem.key.clone(),
            message: problem.message.clone(),
        }
    }
}

fn cite(object: &ObjectRef) -> Option<String> {
    let (kind, name) = (object.kind.name(), &object.name);
    (object.kind != ObjectKind::PersistentVolumeClaim).then(|| format!("{kind}/{name}"))
}
