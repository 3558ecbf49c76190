//! Keys that belong to Kubernetes, to a storage driver or to the operator.

use std::sync::LazyLock;

use wildmatch::WildMatchPattern;

use super::{Cloud, Service, is_idle_tag};

/// Only `*` is special. `?` is an ordinary character of a key, so its part goes to one that no argument can hold.
type Glob = WildMatchPattern<'*', '\0'>;

static RESTRICTED: LazyLock<[Glob; 3]> =
    LazyLock::new(|| ["name", "kubernetescluster", "kubernetes.io*"].map(Glob::new));

/// Keys that drivers act on: forging or losing one can detach, leak or delete a volume.
fn driver_keys(service: Service) -> &'static [Glob] {
    static AWS: LazyLock<[Glob; 8]> = LazyLock::new(|| {
        [
            "*ondeletion",
            "csivolumename",
            "csivolumesnapshotname",
            "ebs.csi.aws.com/*",
            "ebs.csi.eks.amazonaws.com/*",
            "efs.csi.aws.com/*",
            "eks:*",
            "fsx.openzfs.csi.aws.com/*",
        ]
        .map(Glob::new)
    });
    static GCP: LazyLock<[Glob; 3]> = LazyLock::new(|| {
        [
            "goog-*",
            "cluster-id-gke-io",
            "volume-publish-status-gke-io",
        ]
        .map(Glob::new)
    });
    static AZURE: LazyLock<[Glob; 4]> = LazyLock::new(|| {
        [
            "k8s-azure-*",
            "kubernetes.io-created-for-*",
            "source_volume_id",
            "writeacceleratorenabled",
        ]
        .map(Glob::new)
    });
    match service {
        Service::Fsx => &*AWS,
        Service::Ec2 | Service::Efs => &AWS[1..],
        Service::Gcp => &*GCP,
        Service::Azure => &*AZURE,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the key is restricted; an operator can allow it with --allow-tags")]
    Restricted,
    #[error("the key belongs to the storage driver; an operator can allow it with --allow-tags")]
    Driver,
    #[error("the operator protects the key with --protect-tags")]
    Protected,
    #[error("only --lifecycle-tags writes the key")]
    IdleTag,
}

/// Keys are compared ignoring case, as IAM does, both as written and as the cloud would store them.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    pub allow_all: bool,
    pub allowed: Vec<String>,
    /// Globs, where `*` stands for any text.
    pub protected: Vec<String>,
}

impl Protection {
    /// Whether a source may set `key`. A tenant's source is a claim, its owner, a StatefulSet or a Namespace.
    pub fn may_set(&self, service: Service, key: &str, by_tenant: bool) -> Result<(), Refusal> {
        let key = Spellings::of(service, key);
        if is_idle_tag(&key.written) || is_idle_tag(&key.stored) {
            return Err(Refusal::IdleTag);
        }
        if by_tenant && self.protects(service, &key) {
            return Err(Refusal::Protected);
        }
        if self
            .allowed
            .iter()
            .any(|allowed| Spellings::of(service, allowed).stored == key.stored)
        {
            Ok(())
        } else if key.matches_any(driver_keys(service)) {
            Err(Refusal::Driver)
        } else if !self.allow_all && key.is_restricted(service) {
            Err(Refusal::Restricted)
        } else {
            Ok(())
        }
    }

    /// Whether the owned key `stored` may be removed. Drivers and IAM depend on keys that were let through.
    pub fn may_remove(&self, service: Service, stored: &str, by_tenant: bool) -> bool {
        let key = Spellings::of(service, stored);
        let let_through = key.matches_any(driver_keys(service)) || key.is_restricted(service);
        self.may_set(service, stored, by_tenant).is_ok() && (!let_through || key.stored == "name")
    }

    /// Whether the key is under `--protect-tags`.
    pub fn is_protected(&self, service: Service, key: &str) -> bool {
        !self.protected.is_empty() && self.protects(service, &Spellings::of(service, key))
    }

    fn protects(&self, service: Service, key: &Spellings) -> bool {
        self.protected.iter().any(|pattern| {
            // A caseless letter carries the wildcard through the cloud's rewriting.
            let stored = Spellings::of(service, &pattern.replace('*', "ǂ"))
                .stored
                .replace('ǂ', "*");
            key.matches_any(&[Glob::new(&pattern.to_lowercase()), Glob::new(&stored)])
        })
    }
}

struct Spellings {
    written: String,
    stored: String,
}

impl Spellings {
    fn of(service: Service, key: &str) -> Self {
        Self {
            written: key.trim().to_lowercase(),
            stored: service.rewrite_key(key).trim().to_lowercase(),
        }
    }

    fn matches_any(&self, patterns: &[Glob]) -> bool {
        patterns
            .iter()
            .any(|pattern| pattern.matches(&self.written) || pattern.matches(&self.stored))
    }

    fn is_restricted(&self, service: Service) -> bool {
        self.matches_any(&*RESTRICTED)
            || (service.cloud() == Cloud::Gcp && self.stored.starts_with("kubernetes-io"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_a_wildcard() {
        let protects = |pattern: &str, key| {
            let protection = Protection {
                protected: vec![pattern.to_owned()],
                ..Protection::default()
            };
            protection.may_set(Service::Ec2, key, true) == Err(Refusal::Protected)
        };
        assert!(protects("a*b*c", "a-b-b-c") && protects("a*", "a") && protects("paid?", "Paid?"));
        assert!(!protects("paid?", "paid1") && !protects("ab*ba", "aba") && !protects("[a]", "a"));
    }
}
