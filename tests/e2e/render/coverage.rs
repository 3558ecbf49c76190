//! The check looks wherever tags are written, and says what it could not look at.

use std::fs;

use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::reaper::scratch_dir;
use serde_json::{Value, json};

use super::{CLAIM, as_json, claim_json, documents, reasons, render};
use crate::chart::parse;
use crate::{assert_mentions, offline};

fn object(kind: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": "job", "namespace": "shop"}, "spec": spec})
}

#[test]
fn ephemeral_volumes_are_claims_in_any_pod_template() {
    let template =
        json!({"metadata": {"annotations": {TAGS: "claim={{ .Name }},Name=x"}}, "spec": {}});
    let pod =
        json!({"volumes": [{"name": "cache", "ephemeral": {"volumeClaimTemplate": template}}]});
    let workloads = [
        object("Pod", pod.clone()),
        object("StatefulSet", json!({"template": {"spec": pod}})),
        object(
            "CronJob",
            json!({"jobTemplate": {"spec": {"template": {"spec": pod}}}}),
        ),
        object("Workflow", json!({"steps": [{"pod": pod}]})),
    ];
    for workload in workloads {
        let report = as_json(render(workload.to_string()), 1);
        assert_eq!(
            report["claims"][0]["tags"],
            json!({"claim": "job-cache"}),
            "{workload}"
        );
        assert_eq!(reasons(&report), ["ProtectedTag"], "{workload}");
    }
}

#[test]
fn the_annotation_is_read_wherever_an_operator_takes_it() {
    let specs = |tags: Value| {
        let annotations = json!({TAGS: tags});
        [
            json!({"storage": {"volumeClaimTemplate": {"metadata": {"annotations": annotations}}}}),
            json!({"inheritedMetadata": {"annotations": annotations}}),
            json!({"values": {"persistence": {"pvcAnnotations": annotations}}}),
        ]
    };
    for (tags, code) in [
        (json!("team=db"), 0),
        (json!("{team"), 1),
        (json!({"team": "db"}), 1),
    ] {
        for spec in specs(tags) {
            let report = as_json(render(object("Database", spec.clone()).to_string()), code);
            assert_eq!(
                reasons(&report),
                vec!["UnreadableTags"; code as usize],
                "{spec}"
            );
        }
    }
}

#[test]
fn near_misses_are_problems_and_each_is_told_once() {
    let namespace = json!({"kind": "Namespace", "metadata": {"name": "shop", "annotations": {"pvc-tagger/tags": "a=1"}}});
    let claim = CLAIM.replace(TAGS, "k8s-pvc-tagger/tag");
    for (input, count) in [
        (format!("{namespace}"), 1),
        (format!("{namespace}\n---\n{claim}"), 2),
    ] {
        let report = as_json(render(input), 1);
        assert_eq!(reasons(&report), vec!["MisspeltAnnotation"; count]);
        assert_mentions(&report.to_string(), &[TAGS]);
    }
}

#[test]
fn skipped_subdirectories_are_mentioned_and_fail_a_strict_check() {
    let dir = scratch_dir();
    fs::create_dir(dir.path().join("apps")).unwrap();
    fs::write(dir.path().join("claim.yaml"), CLAIM).unwrap();
    fs::write(
        dir.path().join("apps/broken.json"),
        claim_json("broken", "{team").to_string(),
    )
    .unwrap();
    let check = || offline(&["render", "-f"]).arg(dir.path());
    assert_mentions(&check().run().expect_code(0).stderr, &["apps", "-R"]);
    assert_mentions(
        &check().arg("--strict").run().expect_code(1).stderr,
        &["apps", "-R"],
    );
    assert_mentions(
        &check().arg("-R").run().expect_code(1).stdout,
        &["broken.json:1"],
    );
}

#[test]
fn a_link_to_a_missing_manifest_fails_the_check_and_an_editors_lock_does_not() {
    let dir = scratch_dir();
    fs::write(dir.path().join("claim.yaml"), CLAIM).unwrap();
    std::os::unix::fs::symlink("user@host.1234", dir.path().join(".#claim.yaml")).unwrap();
    offline(&["render", "-f"])
        .arg(dir.path())
        .run()
        .expect_code(0);
    std::os::unix::fs::symlink("moved.yaml", dir.path().join("policy.yaml")).unwrap();
    let output = offline(&["render", "-f"])
        .arg(dir.path())
        .run()
        .expect_code(2);
    assert_mentions(&output.stderr, &["policy.yaml", "No such file"]);
}

#[test]
fn a_policy_that_needs_an_absent_namespace_is_mentioned_and_fails_a_strict_check() {
    let with_policy = |spec| {
        documents(&[json!({"kind": "TagPolicy", "metadata": {"name": "billing"}, "spec": spec})])
            + CLAIM
    };
    let selecting =
        |labels| json!({"namespaceSelector": {"matchLabels": labels}, "defaults": {"a": "1"}});
    for spec in [
        selecting(json!({"env": "prod"})),
        json!({"defaults": {"a": "x{{ .NamespaceLabels.team }}"}}),
    ] {
        let input = with_policy(spec);
        assert_mentions(
            &render(input.clone()).run().expect_code(0).stderr,
            &["billing", "shop"],
        );
        render(input.clone()).arg("--strict").run().expect_code(1);
        render(input + "---\nkind: Namespace\nmetadata: {name: shop}")
            .arg("--strict")
            .run()
            .expect_code(0);
    }
    // Every Namespace has this label.
    let by_name = with_policy(selecting(json!({"kubernetes.io/metadata.name": "shop"})));
    assert_eq!(
        as_json(render(by_name).arg("--strict"), 0)["claims"][0]["tags"]["a"],
        "1"
    );
}

#[test]
fn input_without_claims_fails_a_strict_check() {
    for input in ["", "kind: ConfigMap"] {
        assert_eq!(as_json(render(input), 0), json!({"claims": []}));
        assert_mentions(
            &render(input).arg("--strict").run().expect_code(1).stderr,
            &["no claims"],
        );
    }
}

#[test]
fn the_pre_commit_hook_checks_a_whole_directory() {
    let hook = &parse(".pre-commit-hooks.yaml")[0];
    let arguments: Vec<&str> = hook["entry"]
        .as_str()
        .unwrap()
        .strip_prefix("pvc-tagger ")
        .unwrap()
        .split(' ')
        .collect();
    let dir = scratch_dir();
    fs::create_dir(dir.path().join("apps")).unwrap();
    for (annotation, code) in [("team=db", 0), ("{team", 1)] {
        fs::write(
            dir.path().join("apps/claim.json"),
            claim_json("data", annotation).to_string(),
        )
        .unwrap();
        offline(&arguments)
            .flag("filename", dir.path())
            .run()
            .expect_code(code);
    }
}
