//! `render`: the tags of the claims in manifests, with neither a cluster nor a cloud.

mod agreement;
mod blanks;
mod coverage;
mod places;
mod storage;

use std::fs;

use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use crate::{assert_mentions, offline};

const CLAIM: &str = "\
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: shop
  labels: {app: db}
  annotations:
    k8s-pvc-tagger/tags: |
      team: café
      claim: '{{ .Namespace }}/{{ .Name }}'
spec:
  storageClassName: fast
";

fn render(input: impl Into<Vec<u8>>) -> Launch {
    offline(&["render", "-f", "-"]).stdin(input)
}

fn as_json(launch: Launch, code: i32) -> Value {
    launch.arg("--output=json").run().expect_code(code).json()
}

fn claim_json(name: &str, annotation: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "shop", "annotations": {"k8s-pvc-tagger/tags": annotation}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata})
}

fn documents(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("{object}\n---\n"))
        .collect()
}

/// Those of the claims, and then those of other objects.
fn problems(report: &Value) -> impl Iterator<Item = &Value> {
    let holders = report["claims"].as_array().unwrap().iter().chain([report]);
    holders
        .filter_map(|holder| holder["problems"].as_array())
        .flatten()
}

fn reasons(report: &Value) -> Vec<&str> {
    problems(report)
        .map(|problem| problem["reason"].as_str().unwrap())
        .collect()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(to_bytes)
        .collect()
}

#[test]
fn it_prints_a_table_or_json_using_the_controllers_flags() {
    let launch = render(CLAIM).args(["--default-tags=env=prod", "--copy-labels=app"]);
    assert_mentions(
        &launch.run().expect_code(0).stdout,
        &["shop", "data", "team", "café", "env", "prod"],
    );
    let tags = json!({"team": "café", "claim": "shop/data", "env": "prod", "app": "db"});
    assert_eq!(
        as_json(launch, 0),
        json!({"claims": [{"namespace": "shop", "name": "data", "tags": tags, "problems": []}]})
    );
}

#[test]
fn manifests_saved_in_any_usual_way_give_the_same_result() {
    let expected = as_json(render(CLAIM), 0);
    let windows = CLAIM.replace('\n', "\r\n");
    let padded = format!(
        "# Source: chart\n---\n---\n# empty\n---\n{CLAIM}---\napiVersion: v1\nkind: ConfigMap\n...\n"
    );
    let savings = [
        format!("\u{feff}{windows}").into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(CLAIM, u16::to_be_bytes),
        padded.into_bytes(),
    ];
    for bytes in savings {
        let dir = scratch_dir();
        let file = dir.path().join("claim.yaml");
        fs::write(&file, &bytes).unwrap();
        assert_eq!(as_json(offline(&["render", "-f"]).arg(&file), 0), expected);
        assert_eq!(as_json(render(bytes), 0), expected);
    }
}

#[test]
fn json_and_lists_are_read() {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [claim_json("a", "n=1"), claim_json("b", "n=2")]});
    let claims = &as_json(render(format!("{list:#}")), 0)["claims"];
    assert_eq!(
        (&claims[0]["tags"], &claims[1]["tags"]),
        (&json!({"n": "1"}), &json!({"n": "2"}))
    );
    assert_eq!(
        as_json(render(claim_json("a", "n=1").to_string()), 0)["claims"][0],
        claims[0]
    );
}

#[test]
fn repeated_keys_and_much_used_anchors_are_read_as_kubectl_reads_them() {
    let mut list =
        "kind: List\nshared: &shared {k8s-pvc-tagger/tags: a=1, k8s-pvc-tagger/tags: a=2}\nitems:\n".to_owned();
    for number in 0..150 {
        list += &format!(
            "- {{kind: PersistentVolumeClaim, metadata: {{name: x, name: d{number}, annotations: *shared}}}}\n"
        );
    }
    let report = as_json(render(list), 0);
    let tags: Vec<&Value> = report["claims"]
        .as_array()
        .unwrap()
        .iter()
        .map(|claim| &claim["tags"])
        .collect();
    assert_eq!(tags, [&json!({"a": "2"}); 150]);
}

#[test]
fn a_statefulsets_claim_templates_are_rendered() {
    let set = "\
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pg
  namespace: shop
  annotations: {k8s-pvc-tagger/tags: 'team=set,tier=set'}
spec:
  volumeClaimTemplates:
    - metadata:
        name: wal
        annotations: {k8s-pvc-tagger/tags: 'tier=template,claim={{ .Name }}'}
";
    let claim = &as_json(render(set), 0)["claims"][0];
    assert_eq!(
        claim["tags"],
        json!({"team": "set", "tier": "template", "claim": "wal-pg-0"})
    );
    assert_eq!(claim["problems"][0]["reason"], "ClaimTemplateWins");
}

#[test]
fn namespaces_classes_and_policies_in_the_input_apply_wherever_they_stand() {
    let sources = "\
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {cost-center: '42'}, annotations: {k8s-pvc-tagger/tags: unit=retail}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast, annotations: {k8s-pvc-tagger/tags: 'tier={{ .StorageClass }}'}}
provisioner: ebs.csi.aws.com
---
apiVersion: pvc-tagger.io/v1alpha1
kind: TagPolicy
metadata: {name: billing}
spec:
  enforced: {cost-center: '{{ index .NamespaceLabels \"cost-center\" }}'}
";
    let tags = json!({"team": "café", "claim": "shop/data", "unit": "retail", "tier": "fast", "cost-center": "42"});
    assert_eq!(
        as_json(render(format!("{CLAIM}---\n{sources}")), 0)["claims"][0]["tags"],
        tags
    );
}

#[test]
fn problems_exit_1_and_leave_the_good_tags() {
    let input = format!(
        "{}\n---\n{}",
        claim_json("typo", "{team:a,env:prod}"),
        claim_json("mixed", "Name=x,ok=1")
    );
    let report = as_json(render(input.clone()), 1);
    let claim = |name: &str| {
        report["claims"]
            .as_array()
            .unwrap()
            .iter()
            .find(|claim| claim["name"] == name)
            .unwrap()
    };
    assert_eq!(
        (&claim("typo")["tags"], &claim("mixed")["tags"]),
        (&json!({}), &json!({"ok": "1"}))
    );
    assert_mentions(
        &claim("typo")["problems"].to_string(),
        &["k8s-pvc-tagger/tags"],
    );
    assert_mentions(
        &render(input).run().expect_code(1).stdout,
        &["Name", "restricted"],
    );
}

#[test]
fn input_that_cannot_be_read_exits_2_and_names_the_cause() {
    let failures = [
        (offline(&["render", "-f", "absent.yaml"]), "absent.yaml"),
        (
            render("kind: PersistentVolumeClaim\nmetadata: {name: [\n"),
            "line",
        ),
        (
            render(&b"kind: PersistentVolumeClaim\n# caf\xe9\n"[..]),
            "UTF-8",
        ),
        (render(CLAIM).arg("--default-tags={broken"), "default-tags"),
        (
            render("kind: persistentvolumeclaim\nmetadata: {name: data}\n"),
            "misspelt",
        ),
        (
            render("kind: PersistentVolumeClaim.\nmetadata: {name: data}\n"),
            "misspelt",
        ),
        (
            render("kind: TagPolicy\nmetadata: {name: a}\nspec: {enforce: {a: b}}\n"),
            "spec.enforce",
        ),
        (
            render("kind: TagPolicy\nmetadata: {name: a}\nspec: {claimSelector: {a: b}}\n"),
            "spec.claimSelector.a",
        ),
        (render("[".repeat(200_000)), ""),
    ];
    for (launch, cause) in failures {
        let output = launch.run().expect_code(2);
        assert_mentions(&output.stderr, &[cause]);
        assert!(
            output.stdout.is_empty() && !output.stderr.is_empty() && output.stderr.len() < 2000,
            "{output:?}"
        );
    }
}

#[test]
fn keys_are_shown_as_each_cloud_rewrites_them() {
    let input = claim_json("data", "Dom.tld/Key=Cost Center").to_string();
    for (cloud, tags) in [
        ("gcp", json!({"dom-tld_key": "cost-center"})),
        ("azure", json!({"Dom.tld_Key": "Cost Center"})),
    ] {
        assert_eq!(
            as_json(render(input.clone()).flag("cloud", cloud), 0)["claims"][0]["tags"],
            tags
        );
    }
}
