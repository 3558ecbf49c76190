//! What one leader hands to the next about holds, and what `status` shows of them.

use serde::{Deserialize, Serialize};

use super::hourly_count::Spent;
use crate::model::{ObjectKind, ObjectRef, Policy, Service};
use crate::plan::Change;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HoldStatus {
    /// The operator's before the tenants', and then the largest first.
    pub held: Vec<HeldChange>,
    /// The ids of the latest changes that were approved and released.
    pub released: Vec<String>,
    /// By digests of key and resource: when the key last lost a value there without approval, in seconds since 1970.
    pub(super) spent: Spent,
    /// Likewise, where a tenant's edit was the cause.
    #[serde(skip_serializing_if = "Spent::is_empty")]
    pub(super) spent_by_tenants: Spent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldChange {
    /// It changes whenever the hold comes to cover more, so an approval is for exactly what was shown.
    pub id: String,
    /// The ids that it had before. Each still releases what the hold covered then.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_ids: Vec<String>,
    pub key: String,
    pub volumes: usize,
    pub cause: String,
    /// In seconds since 1970.
    pub since: u64,
    /// A few of the claims.
    pub samples: Vec<Sample>,
    /// Of its changes, so that a later leader, or a change that is planned late, finds the hold again.
    pub(super) signatures: Vec<u64>,
    /// A digest of every resource and its new value.
    pub(super) members: u64,
    /// The source whose edit caused it, if one did.
    #[serde(with = "stored_object")]
    pub(super) source: Option<ObjectRef>,
    /// Where its Events go.
    #[serde(with = "stored_object")]
    pub(super) told: Option<ObjectRef>,
    /// Whether it gathers the removals that claims have asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) by_claims: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub namespace: String,
    pub claim: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The key that the value moves to.
    #[serde(rename = "renamedTo", skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
}

impl HeldChange {
    pub fn answers_to(&self, id: &str) -> bool {
        self.id == id || self.earlier_ids.iter().any(|earlier| earlier == id)
    }

    /// After a start the source of a change is unknown, and any policy that names the key may be it.
    pub fn is_caused_by(&self, policy: &Policy, service: Service) -> bool {
        match &self.source {
            Some(source) => (&source.kind, &source.name) == (&policy.id.kind, &policy.id.name),
            None => !self.by_claims && policy.keys().any(|key| service.key_id(key) == self.key),
        }
    }

    /// The namespace of the tenant who caused it, if one did. No change of theirs reaches beyond it.
    pub(super) fn tenant(&self) -> Option<&str> {
        let source = self.source.as_ref()?;
        let namespace = if source.kind == ObjectKind::Namespace {
            &source.name
        } else {
            &source.namespace
        };
        (!namespace.is_empty()).then_some(namespace)
    }

    /// Whether `change` is one that this hold stops.
    pub fn covers(&self, service: Service, change: &Change) -> bool {
        change.loss.is_some()
            && self.key == change.hold_key(service)
            && self.signatures.contains(&change.signature)
    }
}

/// On the Lease, an owner has the kind `Owner` and the name `apiVersion/kind/name`.
mod stored_object {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::model::{ObjectKind, ObjectRef};

    const OWNER: &str = "Owner";

    #[derive(Serialize, Deserialize)]
    struct StoredObject {
        kind: String,
        namespace: String,
        name: String,
        uid: String,
    }

    pub fn serialize<S: Serializer>(
        object: &Option<ObjectRef>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let stored = |ObjectRef {
                          kind,
                          namespace,
                          name,
                          uid,
                      }: &ObjectRef| {
            let (kind, name) = match kind {
                ObjectKind::Owner(owner) => (
                    OWNER.to_owned(),
                    format!("{}/{}/{name}", owner.api_version, owner.kind),
                ),
                _ => (kind.name().to_owned(), name.to_string()),
            };
            StoredObject {
                kind,
                namespace: namespace.to_string(),
                name,
                uid: uid.to_string(),
            }
        };
        object.as_ref().map(stored).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<ObjectRef>, D::Error> {
        use ObjectKind::{Namespace, PersistentVolumeClaim, StatefulSet, StorageClass, TagPolicy};
        let Some(StoredObject {
            kind,
            namespace,
            name,
            uid,
        }) = Option::deserialize(deserializer)?
        else {
            return Ok(None);
        };
        let (kind, name) = match name.rsplitn(3, '/').collect::<Vec<_>>()[..] {
            [name, owner_kind, api_version] if kind == OWNER => {
                (ObjectKind::owner(api_version, owner_kind), name)
            }
            _ => {
                let mut kinds = [
                    PersistentVolumeClaim,
                    Namespace,
                    StorageClass,
                    StatefulSet,
                    TagPolicy,
                ]
                .into_iter();
                (
                    kinds
                        .find(|each| each.name() == kind)
                        .ok_or_else(|| Error::custom("unknown kind"))?,
                    &*name,
                )
            }
        };
        Ok(Some(ObjectRef {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            uid: uid.into(),
        }))
    }
}
