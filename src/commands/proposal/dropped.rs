//! Which fields of a live object go because a manifest lacks them.
//!
//! That depends on who wrote them: each deployment tool removes only what it has set itself. `kubectl apply` notes that
//! in an annotation, and Helm and server-side apply leave it in the object's managed fields.

use serde_json::{Map, Value};

use super::merge;

/// Kubernetes and the deployment tools add labels and annotations with these in their names, whatever the manifest.
const NOT_FROM_MANIFESTS: [&str; 10] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "kubernetes.io/metadata.name",
    "kubectl.kubernetes.io/",
    "app.kubernetes.io/managed-by",
    "meta.helm.sh/",
    "toolkit.fluxcd.io/",
    "argocd.argoproj.io/",
    "pvc-tagger/applied",
];

pub struct Merged {
    pub object: Value,
    /// Whether it lacks a field that stays if some other tool applies the manifest.
    pub is_uncertain: bool,
}

/// `base` is the manifest before the change. Only of a TagPolicy does the spec matter.
pub fn apply(mut live: Value, manifest: &Value, base: Option<&Value>, with_spec: bool) -> Merged {
    let entries = live["metadata"]
        .as_object_mut()
        .and_then(|metadata| metadata.remove("managedFields"))
        .unwrap_or_default();
    let spared: &[&str] = if base.is_some() {
        &[]
    } else {
        &NOT_FROM_MANIFESTS
    };
    let without = |live: &Value, written: &Value| {
        let mut object = live.clone();
        remove_dropped(&mut object, written, manifest, with_spec, spared);
        merge::apply(object, manifest, &Value::Null)
    };
    if let Some(base) = base {
        return Merged {
            object: without(&live, base),
            is_uncertain: false,
        };
    }
    let mut writers: Vec<Value> = entries
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(fields_of_deployer)
        .collect();
    // Another controller may apply a label or two of its own.
    let mut is_writer_known = writers.iter().any(|written| overlaps(written, manifest));
    if is_writer_known {
        writers.retain(|written| overlaps(written, manifest));
    }
    let mut outcomes: Vec<Value> = writers
        .iter()
        .map(|written| without(&live, written))
        .collect();
    let mut object = live.clone();
    if let Some(last) = merge::last_applied(&live) {
        object = merge::apply(object, manifest, &last);
        outcomes.push(object.clone());
        is_writer_known = true;
    }
    if outcomes.is_empty() {
        outcomes.push(without(&live, &Value::Null));
    }
    // Some tool that is not among them may have written anything that the manifest lacks.
    if !is_writer_known {
        writers.push(live.clone());
    }
    let object = writers
        .iter()
        .fold(object, |object, written| without(&object, written));
    Merged {
        is_uncertain: outcomes.iter().any(|outcome| *outcome != object),
        object,
    }
}

/// The fields of one entry of `managedFields` in the shape of a manifest, if a deployment tool wrote them.
fn fields_of_deployer(entry: &Value) -> Option<Value> {
    fn plain(set: &Value) -> Value {
        let Some(fields) = set.as_object().filter(|fields| !fields.is_empty()) else {
            return Value::Bool(true);
        };
        let named = fields
            .iter()
            .filter_map(|(name, inner)| Some((name.strip_prefix("f:")?.to_owned(), plain(inner))));
        Value::Object(named.collect())
    }
    let is_helm = entry["manager"] == "helm" || entry["manager"] == "helm-controller";
    let is_deployer = entry["operation"] == "Apply" || is_helm;
    (is_deployer && entry["subresource"].is_null()).then(|| plain(&entry["fieldsV1"]))
}

fn overlaps(written: &Value, manifest: &Value) -> bool {
    match written.as_object() {
        Some(fields) => fields.iter().any(|(name, inner)| {
            manifest
                .get(name)
                .is_some_and(|given| overlaps(inner, given))
        }),
        None => true,
    }
}

fn remove_dropped(
    live: &mut Value,
    written: &Value,
    manifest: &Value,
    with_spec: bool,
    spared: &[&str],
) {
    for map in ["labels", "annotations"] {
        let (written, given) = (&written["metadata"][map], &manifest["metadata"][map]);
        if let Some(entries) = live
            .pointer_mut(&format!("/metadata/{map}"))
            .and_then(Value::as_object_mut)
        {
            let is_added = |key: &str| spared.iter().any(|name| key.contains(name));
            entries.retain(|key, _| {
                written.get(key).is_none() || given.get(key).is_some() || is_added(key)
            });
        }
    }
    if let Some(spec) = live
        .get_mut("spec")
        .and_then(Value::as_object_mut)
        .filter(|_| with_spec)
    {
        remove_leaves(spec, &written["spec"], &manifest["spec"]);
    }
}

fn remove_leaves(live: &mut Map<String, Value>, written: &Value, manifest: &Value) {
    live.retain(
        |name, value| match (written.get(name), value.as_object_mut()) {
            (None, _) => true,
            (Some(inner @ Value::Object(_)), Some(fields)) => {
                remove_leaves(fields, inner, &manifest[name]);
                !fields.is_empty()
            }
            // The API server fills in a priority of 0. Whatever else the manifest still has is put back.
            (Some(_), _) => name == "priority" && *value == 0,
        },
    );
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn enforced_after(managers: Value, base: Option<Value>) -> (Value, bool) {
        let live = json!({
            "metadata": {"name": "p", "managedFields": managers},
            "spec": {"priority": 0, "enforced": {"kept": "1", "dropped": "1", "by-hand": "1"}},
        });
        let manifest =
            merge::trimmed(json!({"metadata": {"name": "p"}, "spec": {"enforced": {"kept": "1"}}}));
        let merged = apply(live, &manifest, base.as_ref(), true);
        (
            merged.object["spec"]["enforced"].clone(),
            merged.is_uncertain,
        )
    }

    fn manager(name: &str, operation: &str, keys: &[&str]) -> Value {
        let keys: Map<String, Value> = keys
            .iter()
            .map(|key| (format!("f:{key}"), json!({})))
            .collect();
        json!({"manager": name, "operation": operation, "fieldsV1": {"f:spec": {"f:enforced": keys}}})
    }

    #[test]
    fn a_deployment_tool_removes_only_what_it_wrote() {
        let expected = (json!({"kept": "1", "by-hand": "1"}), false);
        for (name, operation) in [
            ("flux", "Apply"),
            ("helm", "Update"),
            ("helm-controller", "Update"),
        ] {
            let managers = json!([
                manager(name, operation, &["kept", "dropped"]),
                manager("other", "Apply", &["by-hand"])
            ]);
            assert_eq!(enforced_after(managers, None), expected, "{name}");
        }
        let base = json!({"spec": {"enforced": {"kept": "1", "dropped": "1"}}});
        assert_eq!(enforced_after(json!([]), Some(base)), expected);
    }

    #[test]
    fn an_unrelated_writer_does_not_hide_a_removal() {
        let managers = json!([
            manager("unheard-of", "Update", &["kept", "dropped"]),
            manager("other", "Apply", &["by-hand"])
        ]);
        assert_eq!(enforced_after(managers, None), (json!({"kept": "1"}), true));
    }

    #[test]
    fn a_base_can_drop_a_label_that_tools_add_too() {
        let base = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "us"}}});
        let merged = apply(base.clone(), &json!({"metadata": {}}), Some(&base), false);
        assert!(merged.object["metadata"]["labels"]["app.kubernetes.io/managed-by"].is_null());
    }

    #[test]
    fn where_the_writer_is_unknown_the_removal_is_shown_as_uncertain() {
        let created = json!([manager("kubectl-create", "Update", &["kept", "dropped"])]);
        assert_eq!(enforced_after(created, None), (json!({"kept": "1"}), true));
        let shared = json!([
            manager("a", "Apply", &["kept", "dropped"]),
            manager("b", "Apply", &["kept"])
        ]);
        assert_eq!(
            enforced_after(shared, None),
            (json!({"kept": "1", "by-hand": "1"}), true)
        );
    }
}
