//! Something a person should look at. Each problem becomes a Warning Event or a line of a command's output.

use std::sync::Arc;

/// The reason of a Warning Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub enum Reason {
    UnreadableTags,
    TemplateFailed,
    InvalidTag,
    ProtectedTag,
    TagLimitReached,
    TagConflict,
    TagOverridden,
    RequiredTagMissing,
    UnsupportedVolume,
    ResourceNotFound,
    CloudAccessDenied,
    CloudError,
    OwnershipRecord,
    TagContested,
    ChangeHeld,
    MisspeltAnnotation,
    ValueNotAllowed,
    ClaimTemplateWins,
    TagRepaired,
}

impl Reason {
    pub const ALL: [Self; 19] = [
        Self::UnreadableTags,
        Self::TemplateFailed,
        Self::InvalidTag,
        Self::ProtectedTag,
        Self::TagLimitReached,
        Self::TagConflict,
        Self::TagOverridden,
        Self::RequiredTagMissing,
        Self::UnsupportedVolume,
        Self::ResourceNotFound,
        Self::CloudAccessDenied,
        Self::CloudError,
        Self::OwnershipRecord,
        Self::TagContested,
        Self::ChangeHeld,
        Self::MisspeltAnnotation,
        Self::ValueNotAllowed,
        Self::ClaimTemplateWins,
        Self::TagRepaired,
    ];

    /// Whether it may well be intended. People are told, and no check fails for it.
    pub fn is_advice(self) -> bool {
        self == Self::ClaimTemplateWins
    }

    /// As Events, metrics and JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::UnreadableTags => "UnreadableTags",
            Self::TemplateFailed => "TemplateFailed",
            Self::InvalidTag => "InvalidTag",
            Self::ProtectedTag => "ProtectedTag",
            Self::TagLimitReached => "TagLimitReached",
            Self::TagConflict => "TagConflict",
            Self::TagOverridden => "TagOverridden",
            Self::RequiredTagMissing => "RequiredTagMissing",
            Self::UnsupportedVolume => "UnsupportedVolume",
            Self::ResourceNotFound => "ResourceNotFound",
            Self::CloudAccessDenied => "CloudAccessDenied",
            Self::CloudError => "CloudError",
            Self::OwnershipRecord => "OwnershipRecord",
            Self::TagContested => "TagContested",
            Self::ChangeHeld => "ChangeHeld",
            Self::MisspeltAnnotation => "MisspeltAnnotation",
            Self::ValueNotAllowed => "ValueNotAllowed",
            Self::ClaimTemplateWins => "ClaimTemplateWins",
            Self::TagRepaired => "TagRepaired",
        }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    PersistentVolumeClaim,
    Namespace,
    StorageClass,
    StatefulSet,
    TagPolicy,
    /// One of `--owner-kinds`.
    Owner(Arc<TypeMeta>),
}

/// The `apiVersion` and `kind` of a manifest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeMeta {
    pub api_version: Box<str>,
    pub kind: Box<str>,
}

impl ObjectKind {
    pub fn owner(api_version: &str, kind: &str) -> Self {
        Self::Owner(Arc::new(TypeMeta {
            api_version: api_version.into(),
            kind: kind.into(),
        }))
    }

    pub fn api_version(&self) -> &str {
        match self {
            Self::PersistentVolumeClaim | Self::Namespace => "v1",
            Self::StorageClass => "storage.k8s.io/v1",
            Self::StatefulSet => "apps/v1",
            Self::TagPolicy => "pvc-tagger.io/v1alpha1",
            Self::Owner(owner) => &owner.api_version,
        }
    }

    /// The `kind` of its manifests.
    pub fn name(&self) -> &str {
        match self {
            Self::PersistentVolumeClaim => "PersistentVolumeClaim",
            Self::Namespace => "Namespace",
            Self::StorageClass => "StorageClass",
            Self::StatefulSet => "StatefulSet",
            Self::TagPolicy => "TagPolicy",
            Self::Owner(owner) => &owner.kind,
        }
    }
}

/// An object's namespace, which is empty if it has none, and its name.
pub type NamespacedName = (Arc<str>, Arc<str>);

/// A Kubernetes object, as an Event cites it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub kind: ObjectKind,
    /// Empty for a cluster-scoped object.
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub uid: Arc<str>,
}

impl std::fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub reason: Reason,
    /// The object that holds the mistake.
    pub object: ObjectRef,
    pub key: Option<String>,
    pub message: String,
    /// The tag value that the message quotes, so that it can be kept from someone who may not see it.
    pub value: Option<Box<QuotedValue>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuotedValue {
    pub text: String,
    /// The object that has it written out. `None` for a flag, and for what a template comes to.
    pub written_in: Option<ObjectRef>,
}

impl Problem {
    pub fn new(reason: Reason, object: &ObjectRef, message: String) -> Self {
        Self {
            reason,
            object: object.clone(),
            key: None,
            message,
            value: None,
        }
    }

    #[must_use]
    pub fn quoting(self, value: QuotedValue) -> Self {
        Self {
            value: Some(Box::new(value)),
            ..self
        }
    }

    #[must_use]
    pub fn about(self, key: &str) -> Self {
        Self {
            key: Some(super::clip(key, 512).into_owned()),
            ..self
        }
    }
}
