//! Whose rules a claim is judged by.

use pvc_tagger_testbed::cluster::{EBS, EFS, csi};
use serde_json::{Value, json};

use super::{as_json, claim_json, documents, reasons, render};
use crate::assert_mentions;

/// Its value is fine on EBS, and refused on EFS.
fn claim(spec: Value) -> Value {
    let mut claim = claim_json("data", "owner=R&D");
    claim["spec"] = spec;
    claim
}

fn class(name: &str, provisioner: &str, is_default: bool) -> Value {
    let annotations =
        json!({"storageclass.kubernetes.io/is-default-class": is_default.to_string()});
    json!({"kind": "StorageClass", "metadata": {"name": name, "annotations": annotations}, "provisioner": provisioner})
}

fn volume(spec: Value) -> Value {
    json!({"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec})
}

#[test]
fn a_claim_goes_by_its_class_or_the_default_one() {
    let classes = [
        class("shared", EFS, true),
        class("fast", EBS, false),
        class("nfs", "nfs.csi.k8s.io", false),
    ];
    let judge = |spec, code| {
        as_json(
            render(documents(&classes) + &documents(&[claim(spec)])),
            code,
        )
    };
    for spec in [json!({"storageClassName": "shared"}), json!({})] {
        assert_eq!(reasons(&judge(spec, 1)), ["InvalidTag"]);
    }
    for name in ["fast", "", "unknown"] {
        assert_eq!(
            judge(json!({"storageClassName": name}), 0)["claims"][0]["tags"],
            json!({"owner": "R&D"}),
            "{name}"
        );
    }
    assert_eq!(
        judge(json!({"storageClassName": "nfs"}), 0)["claims"][0]["tags"],
        json!({})
    );
}

#[test]
fn the_named_volume_beats_the_class_even_if_it_cannot_be_tagged() {
    let judge = |source, code| {
        let claim = claim(json!({"storageClassName": "fast", "volumeName": "pv"}));
        as_json(
            render(documents(&[
                claim,
                class("fast", EBS, true),
                volume(source),
            ])),
            code,
        )
    };
    assert_eq!(
        reasons(&judge(csi(EFS, "fs-01::fsap-01"), 1)),
        ["InvalidTag"]
    );
    assert_eq!(reasons(&judge(csi(EFS, "fs-01"), 1)), ["UnsupportedVolume"]);
    assert_eq!(
        reasons(&judge(csi(EBS, "nonsense"), 1)),
        ["UnsupportedVolume"]
    );
    assert_eq!(
        judge(json!({"hostPath": {"path": "/data"}}), 0)["claims"][0]["tags"],
        json!({})
    );
}

#[test]
fn a_broken_annotation_fails_under_the_wrong_cloud_too() {
    let input = documents(&[
        class("disk", "disk.csi.azure.com", true),
        claim_json("data", "{team"),
    ]);
    assert_eq!(reasons(&as_json(render(input), 1)), ["UnreadableTags"]);
}

#[test]
fn a_strict_check_fails_if_every_claim_is_of_another_cloud() {
    let input = documents(&[class("disk", "disk.csi.azure.com", true), claim(json!({}))]);
    assert_mentions(
        &render(input.clone()).run().expect_code(0).stderr,
        &["--cloud"],
    );
    render(input.clone()).arg("--strict").run().expect_code(1);
    render(input)
        .args(["--strict", "--cloud=azure"])
        .run()
        .expect_code(0);
}

#[test]
fn a_strict_check_fails_if_a_policy_needs_the_absent_default_class() {
    let spec = json!({"storageClassNames": ["fast"], "required": ["team"]});
    let policy =
        documents(&[json!({"kind": "TagPolicy", "metadata": {"name": "billing"}, "spec": spec})]);
    let check = |objects: &[Value]| {
        render(policy.clone() + &documents(objects))
            .arg("--strict")
            .run()
    };
    assert_mentions(
        &check(&[claim(json!({}))]).expect_code(1).stderr,
        &["billing", "StorageClass"],
    );
    check(&[claim(json!({})), class("slow", EBS, true)]).expect_code(0);
    check(&[claim(json!({"storageClassName": ""}))]).expect_code(0);
}
