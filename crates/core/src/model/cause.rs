//! Why a resource's tags were looked at, as the log and a hold cite it.

use std::fmt;

use super::{ObjectKind, ObjectRef, StorageId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The first pass of a new leader, or the first after a pause. New flags take effect so.
    Start,
    /// No source changed, and the tags did.
    Drift,
    /// A watch was lost or has come back, so the edit itself was not seen.
    Relist,
    /// This was created, edited or deleted.
    Object(ObjectRef),
    StorageObject(StorageId),
    /// The volume has stayed unused, or is in use again.
    Usage,
    /// A snapshot that another tool made was found to lack tags.
    OtherSnapshot,
}

impl Cause {
    pub fn object(&self) -> Option<&ObjectRef> {
        if let Self::Object(object) = self {
            Some(object)
        } else {
            None
        }
    }

    /// The object, if it is one that gives tags to many claims.
    pub(crate) fn shared_source(&self) -> Option<&ObjectRef> {
        self.object().filter(|_| !self.is_claim())
    }

    /// Whether it is an edit to one claim or to its volume.
    pub(crate) fn is_one_claims(&self) -> bool {
        self.is_claim() || matches!(self, Self::StorageObject(_))
    }

    /// What kind of edit it is. If that is not known, the widest.
    pub fn edit_scope(&self) -> EditScope {
        match self {
            Self::StorageObject(_) => EditScope::Claim,
            Self::Object(object) if object.kind == ObjectKind::Namespace => EditScope::Namespace,
            Self::Object(object) if !object.namespace.is_empty() => EditScope::Claim,
            _ => EditScope::Operator,
        }
    }

    pub fn is_claim(&self) -> bool {
        self.object()
            .is_some_and(|object| object.kind == ObjectKind::PersistentVolumeClaim)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Drift => f.write_str("drift"),
            Self::Usage => f.write_str("usage"),
            Self::OtherSnapshot => f.write_str("snapshot"),
            Self::Relist => f.write_str("relist"),
            Self::Object(ObjectRef {
                kind,
                namespace,
                name,
                ..
            }) if namespace.is_empty() => {
                write!(f, "{}/{name}", kind.name())
            }
            Self::Object(ObjectRef {
                kind,
                namespace,
                name,
                ..
            }) => write!(f, "{}/{namespace}/{name}", kind.name()),
            Self::StorageObject(StorageId { kind, name }) => write!(f, "{}/{name}", kind.name()),
        }
    }
}

/// What was edited, by how many volumes such an edit can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EditScope {
    /// A claim, its volume, its StatefulSet or an owner.
    Claim,
    Namespace,
    /// The flags, a policy or a class.
    Operator,
}

impl EditScope {
    pub fn is_tenant(self) -> bool {
        self != Self::Operator
    }
}
