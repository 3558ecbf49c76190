//! The TagPolicy custom resource. Its doc comments are what `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use pvc_tagger_core::model;
use pvc_tagger_core::model::{
    Entries, ObjectKind, Policy, PolicyFault, PolicySelectors, Requirement, Settings, quoted,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_ignored::Path;
use serde_json::{Map, Value};

use super::decode::plain_words;
use super::wire::{Metadata, ObjectStatus, Spec};

/// The limit that the schema below puts on each list and each map of tags.
pub const MAX_ENTRIES: usize = 64;

/// Tags for the volumes of the selected claims. Values may be templates.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "pvc-tagger.io",
    version = "v1alpha1",
    kind = "TagPolicy",
    plural = "tagpolicies",
    status = "TagPolicyStatus",
    doc = "Gives default tags, enforces tags and requires tags on the cloud volumes behind claims.",
    printcolumn = r#"{"name":"Priority","type":"integer","jsonPath":".spec.priority"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Held","type":"string","jsonPath":".status.conditions[?(@.type==\"Held\")].status"}"#,
    printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matchedClaims"}"#,
    printcolumn = r#"{"name":"Compliant","type":"integer","jsonPath":".status.compliantClaims"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TagPolicySpec {
    /// Selects claims by the labels of their Namespace. Absent means all.
    namespace_selector: Option<LabelSelector>,
    /// Selects claims by their own labels, which their owners can change. Absent means all.
    claim_selector: Option<LabelSelector>,
    /// Selects claims by storage class. Absent or empty means all.
    #[schemars(length(max = 64))]
    storage_class_names: Option<Vec<String>>,
    /// Between policies that name the same key the higher priority wins, then the name that sorts first.
    #[serde(default)]
    priority: i32,
    /// Tags that a StorageClass, Namespace, StatefulSet or claim may override.
    #[schemars(extend("maxProperties" = 64))]
    defaults: Option<BTreeMap<String, String>>,
    /// Tags that nothing overrides, not even the ignore annotation.
    #[schemars(extend("maxProperties" = 64))]
    enforced: Option<BTreeMap<String, String>>,
    /// Keys that must have a value. A missing one is reported, and stops no other tag.
    #[schemars(length(max = 64), inner(length(min = 1, max = 512)))]
    required: Option<Vec<String>>,
    /// Tags for where no source, and no other tool, gives the key a value.
    #[schemars(extend("maxProperties" = 64))]
    fallbacks: Option<BTreeMap<String, String>>,
    /// Lookup tables by name, which this policy's templates read with `table NAME KEY`.
    #[schemars(extend("maxProperties" = 64))]
    tables: Option<BTreeMap<String, BTreeMap<String, String>>>,
    /// A template, or a copied label or annotation, that comes out empty counts as not naming its key.
    omit_empty: Option<bool>,
    /// The values that each key may have. Any other is reported, and is not written.
    #[schemars(extend("maxProperties" = 64))]
    rules: Option<BTreeMap<String, RuleSpec>>,
    /// Moves each key to a new name, whoever set it. Deleting the policy does not move another tool's key back.
    #[schemars(extend("maxProperties" = 64))]
    rename: Option<BTreeMap<String, String>>,
    /// Keys to delete, whoever set them. Deleting the policy does not bring another tool's key back.
    #[schemars(length(max = 64), inner(length(min = 1, max = 512)))]
    remove: Option<Vec<String>>,
    /// What the webhook does with a claim that newly breaks a rule or lacks a required key. Absent means Warn.
    admission: Option<Admission>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
struct RuleSpec {
    /// Values that are allowed.
    values: Option<Vec<String>>,
    /// A regular expression. A value that it matches whole is allowed too.
    pattern: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
enum Admission {
    Warn,
    Deny,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
struct LabelSelector {
    /// Labels that must all be present, with these values.
    match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that must all hold.
    #[schemars(length(max = 64))]
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Debug, Deserialize, KubeSchema, Serialize)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
    .message("In and NotIn need values; Exists and DoesNotExist take none"))]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct TagPolicyStatus {
    /// The generation that the controller has judged, or -1 until it has judged any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is False, and Stalled True, while the policy has a bad key, template, rule or rename. Held is True while
    /// one of its changes waits for approval, and Paused while the controller writes nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Bound claims with a supported volume that the policy selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_claims: Option<i64>,
    /// Matched claims whose volume has every enforced and required tag, and that break no rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compliant_claims: Option<i64>,
    /// A few of the matched claims that do not comply, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub non_compliant_claims: Option<Vec<String>>,
}

fn requirements(selector: Option<LabelSelector>) -> Result<Vec<Requirement>, String> {
    let LabelSelector {
        match_labels,
        match_expressions,
    } = selector.unwrap_or_default();
    let labels = match_labels.into_iter().flatten().map(|(key, value)| {
        Ok(Requirement {
            key,
            values: Some(vec![value]),
            negated: false,
        })
    });
    let expressions = match_expressions.into_iter().flatten().map(
        |Expression {
             key,
             operator,
             values,
         }| {
            let values = values.filter(|values| !values.is_empty());
            if matches!(operator, Operator::In | Operator::NotIn) != values.is_some() {
                return Err(format!(
                    "the selector for {}: In and NotIn need values, and the others take none",
                    quoted(&key)
                ));
            }
            Ok(Requirement {
                key,
                values,
                negated: matches!(operator, Operator::NotIn | Operator::DoesNotExist),
            })
        },
    );
    labels.chain(expressions).collect()
}

fn entries(tags: Option<BTreeMap<String, String>>) -> Entries {
    tags.into_iter()
        .flatten()
        .map(|(key, value)| (key, Ok(value)))
        .collect()
}

impl TagPolicySpec {
    fn into_policy(self, metadata: &Metadata) -> Policy {
        let rule = |spec: RuleSpec| model::Rule::new(spec.values.unwrap_or_default(), spec.pattern);
        let selects = requirements(self.namespace_selector).and_then(|namespaces| {
            let storage_classes = self.storage_class_names.unwrap_or_default();
            Ok(PolicySelectors {
                namespaces,
                claims: requirements(self.claim_selector)?,
                storage_classes,
            })
        });
        Policy {
            id: metadata.reference(ObjectKind::TagPolicy),
            generation: metadata.generation,
            priority: self.priority,
            faults: selects
                .as_ref()
                .err()
                .cloned()
                .map(PolicyFault::of_spec)
                .into_iter()
                .collect(),
            selects: selects.ok(),
            defaults: entries(self.defaults),
            enforced: entries(self.enforced),
            required: self.required.unwrap_or_default(),
            fallbacks: entries(self.fallbacks),
            tables: self.tables.unwrap_or_default().into(),
            omit_empty: self.omit_empty.unwrap_or_default(),
            rules: self
                .rules
                .into_iter()
                .flatten()
                .map(|(key, spec)| (key, rule(spec)))
                .collect(),
            rename: self.rename.unwrap_or_default(),
            remove: self.remove.unwrap_or_default(),
            admission: match self.admission {
                None | Some(Admission::Warn) => model::Admission::Warn,
                Some(Admission::Deny) => model::Admission::Deny,
            },
        }
    }
}

/// A spec as it came. One that does not fit the type must break only itself, not the list it is in.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct UncheckedSpec(Map<String, Value>);

/// The API server drops a null from a map of tags.
impl From<Map<String, Value>> for UncheckedSpec {
    fn from(mut spec: Map<String, Value>) -> Self {
        for entries in spec.values_mut().filter_map(Value::as_object_mut) {
            entries.retain(|_, value| !value.is_null());
        }
        Self(spec)
    }
}

impl UncheckedSpec {
    /// The first field that the CRD lacks. `kubectl` refuses such a manifest, and a selector without it selects all.
    pub fn unknown_field(&self) -> Option<String> {
        let mut first = None;
        let note = |path: Path| _ = first.get_or_insert_with(|| spell(&path));
        serde_ignored::deserialize::<_, _, TagPolicySpec>(&self.0, note).ok()?;
        first
    }

    /// The first field with more entries than the CRD allows.
    pub fn oversized_field(&self) -> Option<&str> {
        let is_oversized = |value: &Value| match value {
            Value::Object(entries) => entries.len() > MAX_ENTRIES,
            Value::Array(items) => items.len() > MAX_ENTRIES,
            _ => false,
        };
        let mut fields = self.0.iter();
        let found = fields
            .find(|(_, value)| is_oversized(value) || is_oversized(&value["matchExpressions"]));
        found.map(|(field, _)| field.as_str())
    }
}

/// As `kubectl` spells it: `spec.claimSelector.matchExpressions[0].value`.
fn spell(path: &Path) -> String {
    match path {
        Path::Root => "spec".to_owned(),
        Path::Seq { parent, index } => format!("{}[{index}]", spell(parent)),
        Path::Map { parent, key } => format!("{}.{key}", spell(parent)),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => spell(parent),
    }
}

impl Spec for UncheckedSpec {
    fn decode(self, metadata: Metadata, _: ObjectStatus, settings: &Settings) -> model::Object {
        let policy = match serde_json::from_value::<TagPolicySpec>(self.0.into()) {
            Ok(spec) => spec.into_policy(&metadata),
            Err(error) => Policy {
                selects: None,
                faults: vec![PolicyFault::of_spec(plain_words(&error.to_string()))],
                ..TagPolicySpec::default().into_policy(&metadata)
            },
        };
        model::Object::Policy(Box::new(policy.checked(settings)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_field_is_named_by_its_path() {
        let unknown = |spec| {
            serde_json::from_value::<UncheckedSpec>(spec)
                .unwrap()
                .unknown_field()
        };
        assert_eq!(
            unknown(json!({"defaults": {"any": "key"}, "claimSelector": null})),
            None
        );
        assert_eq!(
            unknown(json!({"default": null})).as_deref(),
            Some("spec.default")
        );
        let expressions = json!([{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "In", "value": ["c"]}]);
        assert_eq!(
            unknown(json!({"claimSelector": {"matchExpressions": expressions}})).as_deref(),
            Some("spec.claimSelector.matchExpressions[1].value")
        );
    }
}
