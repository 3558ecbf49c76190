//! What `kubectl apply` makes of a live object and a manifest.
//!
//! | Last applied | Live     | Manifest       | Result                                        |
//! |--------------|----------|----------------|-----------------------------------------------|
//! | anything     | anything | a value        | that value; a map is merged key by key        |
//! | anything     | anything | `null`         | gone                                          |
//! | has it       | anything | lacks it       | gone, and of a map all keys, whoever set them |
//! | lacks it     | a value  | lacks it       | the live value                                |

use serde_json::Value;

use crate::cluster::wire::LAST_APPLIED;

/// The manifest that `kubectl apply` last applied to `live`, if it ever did.
pub fn last_applied(live: &Value) -> Option<Value> {
    serde_json::from_str(live["metadata"]["annotations"][LAST_APPLIED].as_str()?)
        .ok()
        .map(trimmed)
}

/// `manifest` must have been [`trimmed`].
pub fn apply(mut live: Value, manifest: &Value, last: &Value) -> Value {
    merge(&mut live, last, manifest);
    live
}

/// A manifest without what only the API server may say, such as the uid and status of an object saved from a cluster.
pub fn trimmed(mut manifest: Value) -> Value {
    let Some(fields) = manifest.as_object_mut() else {
        return Value::Null;
    };
    fields.remove("status");
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, _| {
            matches!(
                field.as_str(),
                "name" | "labels" | "annotations" | "ownerReferences"
            )
        });
        // kubectl adds an annotation of its own. So the map is never dropped as a whole, and a null in it is empty.
        let annotations = metadata.entry("annotations").or_insert(Value::Null);
        match annotations {
            Value::Null => *annotations = Value::Object(serde_json::Map::new()),
            Value::Object(entries) => {
                entries.remove(LAST_APPLIED);
                for value in entries.values_mut().filter(|value| value.is_null()) {
                    *value = Value::from("");
                }
            }
            _ => {}
        }
    }
    manifest
}

fn merge(live: &mut Value, last: &Value, manifest: &Value) {
    let Value::Object(wanted) = manifest else {
        live.clone_from(manifest);
        return;
    };
    let mut fields = match live.take() {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    fields.retain(|field, _| wanted.contains_key(field) || last.get(field).is_none());
    for (field, value) in wanted {
        if value.is_null() {
            fields.remove(field);
        } else {
            merge(
                fields.entry(field).or_insert(Value::Null),
                &last[field],
                value,
            );
        }
    }
    *live = Value::Object(fields);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_was_dropped_goes_and_what_others_set_stays() {
        let mut live =
            json!({"map": {"dropped": 1, "theirs": 1, "edited": 1, "nulled": 1}, "list": [1, 2]});
        let last = json!({"map": {"dropped": 0, "edited": 1}, "list": [1]});
        merge(
            &mut live,
            &last,
            &json!({"map": {"edited": 2, "new": 2, "nulled": null}, "list": [3]}),
        );
        assert_eq!(
            live,
            json!({"map": {"theirs": 1, "edited": 2, "new": 2}, "list": [3]})
        );
    }

    #[test]
    fn a_manifest_saved_from_another_cluster_leaves_the_identity_and_status_alone() {
        let live = json!({"metadata": {"uid": "here", "annotations": {"a": "1"}}, "status": {"phase": "Bound"}});
        let saved = json!({"metadata": {"uid": "there", "creationTimestamp": null}, "status": {"phase": "Pending"}});
        assert_eq!(apply(live.clone(), &trimmed(saved), &Value::Null), live);
    }
}
