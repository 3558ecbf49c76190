//! Input that looks right, and that the cluster would refuse or take for something else.

use pvc_tagger_testbed::cluster::TAGS;
use serde_json::json;

use super::{as_json, claim_json, documents, reasons, render};
use crate::assert_mentions;

#[test]
fn a_policy_that_the_api_server_would_refuse_is_an_error() {
    let cases = [
        (
            "pvc-tagger.io/v1alpha1",
            "enforced",
            json!({"a": "1"}),
            "unknown field enforced; does it belong under spec?",
        ),
        ("pvc-tagger.io/v1alpha1", "status", json!({}), "no spec"),
        (
            "pvc-tagger.io/v1alpha1",
            "spec",
            json!({"required": vec!["a"; 65]}),
            "limit of 64",
        ),
        (
            "pvc-tagger.io/v1",
            "spec",
            json!({}),
            "pvc-tagger.io/v1alpha1",
        ),
        (
            "k8s-pvc-tagger.io/v1alpha1",
            "spec",
            json!({}),
            "must be pvc-tagger.io/v1alpha1",
        ),
    ];
    for (version, field, value, cause) in cases {
        let mut policy =
            json!({"apiVersion": version, "kind": "TagPolicy", "metadata": {"name": "billing"}});
        policy[field] = value;
        assert_mentions(
            &render(documents(&[policy])).run().expect_code(2).stderr,
            &["billing", cause],
        );
    }
}

#[test]
fn a_custom_resource_is_not_taken_for_the_built_in_kind_of_its_name() {
    let namespace = json!({"kind": "Namespace", "metadata": {"name": "shop", "annotations": {TAGS: "unit=retail"}}});
    let queue = json!({"apiVersion": "servicebus.azure.com/v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let set = json!({
        "apiVersion": "apps.kruise.io/v1beta1",
        "kind": "StatefulSet",
        "metadata": {"name": "pg", "namespace": "shop", "annotations": {TAGS: "from=set"}},
        "spec": {"volumeClaimTemplates": [claim_json("wal", "own=1")]},
    });
    let report = as_json(render(documents(&[namespace, queue, set])), 0);
    assert_eq!(report["claims"][0]["name"], "wal-pg-0");
    assert_eq!(
        report["claims"][0]["tags"],
        json!({"unit": "retail", "own": "1"})
    );
}

#[test]
fn an_annotation_in_the_wrong_place_is_a_problem_on_its_line() {
    let slips = [
        "metadata:\n  name: data\n  annotations:\n  k8s-pvc-tagger/tags: a=1\n",
        "metadata:\n  name: data\nannotations:\n  k8s-pvc-tagger/tags: a=1\n",
        "metadata:\n  name: data\n  annotation:\n    k8s-pvc-tagger/tags: a=1\n",
    ];
    for kind in [
        "PersistentVolumeClaim",
        "Namespace",
        "StorageClass",
        "StatefulSet",
    ] {
        for slip in slips {
            let report = as_json(render(format!("kind: {kind}\n{slip}")), 1);
            assert_eq!(reasons(&report), ["MisspeltAnnotation"], "{kind}\n{slip}");
            assert_eq!(report["problems"][0]["line"], 5, "{kind}\n{slip}");
        }
    }
}
