//! Values files written for k8s-pvc-tagger's chart, whose templates use what that chart offered.

use std::fs;
use std::path::Path;

use pvc_tagger_testbed::helm::{Release, pod_environment};
use pvc_tagger_testbed::reaper::scratch_dir;
use serde_json::{Value, json};

use super::{package, render};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What `template` gives in each of the values that hold templates.
#[track_caller]
fn assert_gives_everywhere(template: &str, expected: &str) {
    let manifests = render(
        &json!({
            "serviceAccount": {"name": "tagger"},
            "defaultTags": {"key": template},
            "extraArgs": {"copy-labels": template, "copy-annotations": [template]},
            "extraObjects": [
                {"kind": "ConfigMap", "data": {"key": template}},
                format!("kind: Secret\nstringData:\n  key: {template}"),
            ],
        })
        .to_string(),
    );
    let flags = [
        format!("--default-tags={}", json!({"key": expected})),
        format!("--copy-annotations={expected}"),
        format!("--copy-labels={expected}"),
    ];
    assert_eq!(manifests.args()[1..], flags, "{template}");
    assert_eq!(
        manifests.one("ConfigMap")["data"]["key"],
        expected,
        "{template}"
    );
    assert_eq!(
        manifests.one("Secret")["stringData"]["key"],
        expected,
        "{template}"
    );
}

#[test]
fn the_old_charts_name_and_helpers_work_in_every_templated_value() {
    let chart = format!("k8s-pvc-tagger-{VERSION}");
    for (template, expected) in [
        ("{{ .Chart.Name }}", "k8s-pvc-tagger"),
        (
            "{{ with $.Chart }}{{ .Name }}-{{ .AppVersion }}{{ end }}",
            &chart,
        ),
        (r#"{{ tpl "{{ .Chart.Name }}" . }}"#, "k8s-pvc-tagger"),
        (r#"{{ include "k8s-pvc-tagger.name" . }}"#, "k8s-pvc-tagger"),
        (
            r#"{{ template "k8s-pvc-tagger.fullname" $ }}"#,
            "r-k8s-pvc-tagger",
        ),
        (r#"{{ include "k8s-pvc-tagger.chart" . }}"#, &chart),
        (
            r#"{{ include "k8s-pvc-tagger.serviceAccountName" . }}"#,
            "tagger",
        ),
        (r#"{{ "TwoWords" | kebabcase }}"#, "two-words"),
    ] {
        assert_gives_everywhere(template, expected);
    }
}

#[test]
fn the_label_helpers_select_the_pods() {
    let monitor = r#"
kind: PodMonitor
metadata:
  labels:
    {{- include "k8s-pvc-tagger.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "k8s-pvc-tagger.selectorLabels" . | nindent 6 }}"#;
    let manifests = render(&json!({"nameOverride": "tags", "extraObjects": [monitor]}).to_string());
    let (monitor, deployment) = (manifests.one("PodMonitor"), manifests.one("Deployment"));
    assert_eq!(monitor["spec"]["selector"], deployment["spec"]["selector"]);
    let mut labels = deployment["metadata"]["labels"].clone();
    assert_eq!(
        labels["helm.sh/chart"],
        format!("pvc-tagger-{VERSION}"),
        "the chart's own objects keep its name"
    );
    labels["helm.sh/chart"] = json!(format!("k8s-pvc-tagger-{VERSION}"));
    assert_eq!(monitor["metadata"]["labels"], labels);
}

#[test]
fn extra_variables_can_use_the_charts_own_and_earlier_ones() {
    for (values, name, expected) in [
        (
            "{region: eu-north-1, extraEnvs: {A: 'sts.$(AWS_REGION)'}}",
            "A",
            "sts.eu-north-1",
        ),
        ("{debug: true, extraEnvs: {A: $(DEBUG)}}", "A", "true"),
        (
            "{region: eu-north-1, extraEnvs: {A: $(AWS_REGION), AWS_REGION: us-east-2}}",
            "A",
            "us-east-2",
        ),
        (
            "extraEnvs: {A: $(NAMESPACE)/$(POD_NAME), B: $(A)}",
            "B",
            "ops/pod-1",
        ),
        (
            "{region: eu-north-1, extraEnvs: {A: us-east-2, AWS_REGION: $(A)}}",
            "AWS_REGION",
            "us-east-2",
        ),
    ] {
        let manifests = render(values);
        let environment = pod_environment(manifests.one("Deployment"), "pod-1");
        assert_eq!(environment[name], expected, "{values}");
        // Server-side apply refuses a variable that is listed twice.
        assert_eq!(
            manifests.container()["env"].as_array().unwrap().len(),
            environment.len(),
            "{values}"
        );
    }
}

/// A chart in `directory` that depends on this one under `alias`.
fn wrapper(directory: &Path, alias: &str) -> Release {
    let dependency = json!({"name": "pvc-tagger", "alias": alias, "version": VERSION});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(directory.join("Chart.yaml"), chart.to_string()).unwrap();
    package(&directory.join("charts"));
    Release::new(directory, "r", "ops")
}

#[test]
fn a_wrapper_chart_keeps_its_values_and_names_as_the_migration_page_says() {
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/tagger"});
    for (alias, name_override) in [("k8s-pvc-tagger", Value::Null), ("tagger", json!("tagger"))] {
        let directory = scratch_dir();
        let values = json!({
            "global": {"site": "oslo"},
            alias: {
                "nameOverride": name_override,
                "serviceAccount": {"annotations": role},
                "defaultTags": {"by": "{{ .Chart.Name }}", "site": "{{ .Values.global.site }}"},
            },
        });
        let manifests = wrapper(directory.path(), alias).render(&values.to_string());
        let account = &manifests.one("ServiceAccount")["metadata"];
        assert_eq!(account["name"], format!("r-{alias}"));
        assert_eq!(account["annotations"], role);
        assert_eq!(
            manifests.one("Service")["spec"]["selector"]["app.kubernetes.io/name"],
            alias
        );
        assert_eq!(
            manifests.args()[1],
            format!("--default-tags={}", json!({"by": alias, "site": "oslo"}))
        );
    }
}
