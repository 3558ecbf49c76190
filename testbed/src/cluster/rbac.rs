//! Users of the test cluster and their rights.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Api, Cluster};
use crate::names::unique_name;
use crate::wait;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
pub const READ: &[&str] = &["get", "list", "watch"];

#[derive(Clone, Debug)]
pub struct Rule {
    pub group: &'static str,
    /// A resource, or `resource/subresource`.
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
    /// Limits the rule to one object.
    pub name: Option<String>,
}

impl Rule {
    pub const fn new(
        group: &'static str,
        resource: &'static str,
        verbs: &'static [&'static str],
    ) -> Self {
        Self {
            group,
            resource,
            verbs,
            name: None,
        }
    }

    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }

    fn to_json(&self) -> Value {
        let names = self.name.as_slice();
        json!({"apiGroups": [self.group], "resources": [self.resource], "verbs": self.verbs, "resourceNames": names})
    }
}

/// Exactly what k8s-pvc-tagger's chart grants.
pub fn old_chart() -> Vec<Rule> {
    vec![
        Rule::new("", "persistentvolumes", READ),
        Rule::new("", "persistentvolumeclaims", READ),
        Rule::new(
            "coordination.k8s.io",
            "leases",
            &["create", "get", "update"],
        ),
    ]
}

/// Every right the controller is documented to use, and no other.
pub fn full() -> Vec<Rule> {
    let mut rules = old_chart();
    rules.extend([
        Rule::new("", "persistentvolumes", &["patch"]),
        Rule::new("events.k8s.io", "events", &["create", "patch"]),
        Rule::new("", "namespaces", &["list", "watch"]),
        Rule::new("storage.k8s.io", "storageclasses", &["list", "watch"]),
        Rule::new("apps", "statefulsets", &["list", "watch"]),
        Rule::new("pvc-tagger.io", "tagpolicies", &["list", "watch"]),
        Rule::new("pvc-tagger.io", "tagpolicies/status", &["patch"]),
        Rule::new(
            "snapshot.storage.k8s.io",
            "volumesnapshotcontents",
            &["get", "list", "watch", "patch"],
        ),
    ]);
    rules
}

/// [`full`] without any right on `resource`.
pub fn full_without(resource: &str) -> Vec<Rule> {
    full()
        .into_iter()
        .filter(|rule| rule.resource != resource)
        .collect()
}

/// The rights on `resource` that [`full_without`] leaves out.
pub fn only(resource: &str) -> Vec<Rule> {
    full()
        .into_iter()
        .filter(|rule| rule.resource == resource)
        .collect()
}

#[derive(Clone)]
pub struct User {
    pub name: String,
    pub kubeconfig: PathBuf,
    token: String,
    admin: Api,
}

/// Rights that can be taken back.
pub struct Grant {
    binding: String,
    namespace: Option<String>,
    rules: Vec<Rule>,
}

impl User {
    pub(super) fn new(cluster: &Cluster, name: &str, token: &str) -> Self {
        Self {
            name: name.to_owned(),
            kubeconfig: cluster.kubeconfig(token),
            token: token.to_owned(),
            admin: cluster.api.clone(),
        }
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    /// Grants `rules` in the whole cluster and waits until they apply.
    pub fn grant(&self, rules: &[Rule]) -> Grant {
        self.bind(None, rules)
    }

    /// Grants `rules` in one namespace and waits until they apply.
    pub fn grant_in(&self, namespace: &str, rules: &[Rule]) -> Grant {
        self.bind(Some(namespace), rules)
    }

    /// Takes a grant back and waits until that applies. Watches that are already open stay open.
    pub fn revoke(&self, grant: Grant) {
        self.admin.delete(&grant.binding);
        wait::until("the rights to end", || {
            !self.may(grant.namespace.as_deref(), &grant.rules)
        });
    }

    fn bind(&self, namespace: Option<&str>, rules: &[Rule]) -> Grant {
        let name = unique_name("grant");
        let role = json!({"metadata": {"name": name}, "rules": rules.iter().map(Rule::to_json).collect::<Vec<_>>()});
        self.admin.create(&format!("{RBAC}/clusterroles"), role);
        let bindings = match namespace {
            Some(namespace) => format!("{RBAC}/namespaces/{namespace}/rolebindings"),
            None => format!("{RBAC}/clusterrolebindings"),
        };
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": self.name}],
        });
        self.admin.create(&bindings, binding);
        wait::until("the rights to apply", || self.may(namespace, rules));
        Grant {
            binding: format!("{bindings}/{name}"),
            namespace: namespace.map(str::to_owned),
            rules: rules.to_vec(),
        }
    }

    fn may(&self, namespace: Option<&str>, rules: &[Rule]) -> bool {
        rules.iter().all(|rule| {
            let (resource, subresource) = rule.resource.split_once('/').unwrap_or((rule.resource, ""));
            let attributes = json!({
                "namespace": namespace,
                "group": rule.group,
                "resource": resource,
                "subresource": subresource,
                "name": rule.name,
                "verb": rule.verbs.last(),
            });
            let review = json!({"spec": {"user": self.name, "resourceAttributes": attributes}});
            self.admin.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"] == true
        })
    }
}

/// The rules of a ClusterRole's manifest, each of which has one API group.
pub fn rules_of(role: &serde_json::Value) -> Vec<Rule> {
    let texts = |list: &serde_json::Value| -> Vec<&'static str> {
        crate::helm::items(list)
            .filter_map(|text| Some(&*text.as_str()?.to_owned().leak()))
            .collect()
    };
    let rules = crate::helm::items(&role["rules"]).flat_map(|rule| {
        let (group, verbs) = (texts(&rule["apiGroups"])[0], &*texts(&rule["verbs"]).leak());
        texts(&rule["resources"])
            .into_iter()
            .map(move |resource| Rule::new(group, resource, verbs))
    });
    rules.collect()
}
