//! `defaultTags`, in which Helm and the controller share the same braces.

use pvc_tagger_testbed::helm::Manifests;
use pvc_tagger_testbed::tagger::{Launch, Output};
use serde_json::{Map, Value, json};

use super::{read, render, sample};
use crate::{BINARY, assert_mentions};

fn default_tags(manifests: &Manifests) -> &str {
    manifests
        .args()
        .into_iter()
        .find_map(|arg| arg.strip_prefix("--default-tags="))
        .expect("default tags")
}

/// What the binary makes of the claim `shop/data` under these `--default-tags`.
fn render_claim(manifests: &Manifests, format: &str) -> Output {
    let metadata = json!({"namespace": "shop", "name": "data"});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {}});
    let launch = Launch::new(BINARY)
        .args(["render", "-f", "-", "--output=json"])
        .stdin(claim.to_string());
    launch
        .flag("default-tags", default_tags(manifests))
        .flag("tag-format", format)
        .run()
}

fn tags_from(manifests: &Manifests, format: &str) -> Value {
    render_claim(manifests, format).expect_code(0).json()["claims"][0]["tags"].take()
}

/// A values file with these `defaultTags`, and some values for their templates to read.
fn values_with(tags: &Value) -> String {
    let (zones, owners) = (["a", "b"], json!({"team": "ops"}));
    json!({"defaultTags": tags, "site": "oslo", "zones": zones, "owners": owners, "later": "{{ .Release.Name }}"})
        .to_string()
}

/// Each case is a value in the map and what the controller should be given for it.
#[track_caller]
fn assert_passed_as(cases: &[(&str, &str)]) {
    let given: Map<_, _> = cases
        .iter()
        .enumerate()
        .map(|(n, (written, _))| (format!("k{n}"), json!(written)))
        .collect();
    let manifests = render(&values_with(&given.into()));
    let passed: Value = serde_json::from_str(default_tags(&manifests)).unwrap();
    for (n, (written, expected)) in cases.iter().enumerate() {
        assert_eq!(passed[format!("k{n}")], *expected, "{written}");
    }
}

#[test]
fn claim_templates_reach_the_controller_intact() {
    let templates = [
        "{{ .Namespace }}/{{ .Name }}",
        r#"{{ index .Labels "a.Values" | default "not set" }}{{ .Labels.Release }}"#,
        "{{ with .Labels }}{{ .team }}{{ end }}{{ range $key, $_ := .Labels }}{{ $key }}{{ end }}",
        r#"{{/* a prefix */}}{{ $prefix := "a" }}{{ print $prefix .Name }}"#,
        "{{#if labels.a}}{{{name}}}{{else}}none{{/if}}",
        r#"{{lookup labels "a/b"}}{{labels.cost-center}}{{labels.[a b/c]}}{{default 'not set' labels.a}}{{! a remark }}"#,
        "{{#each labels as |value key|}}{{key}}{{@index}}{{/each}}{{#with labels}}{{team}}{{/with}}",
    ];
    assert_passed_as(&templates.map(|template| (template, template)));
}

#[test]
fn the_chart_knows_every_documented_field_and_function() {
    let page = read("docs/reference/templates.md");
    let (_, reference) = page.split_once("## Fields").unwrap();
    let (fields, functions) = reference
        .split("## Limits")
        .next()
        .unwrap()
        .split_once("## Functions")
        .unwrap();
    let names = |table: &str, columns: usize| -> Vec<String> {
        let cells = table
            .lines()
            .filter(|line| line.starts_with("| `"))
            .flat_map(|row| row.split('|').skip(1).take(columns));
        let code = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        code.filter_map(|usage| usage.split(' ').next())
            .map(str::to_owned)
            .collect()
    };
    let (fields, functions) = (names(fields, 2), names(functions, 1));
    assert!(fields.contains(&"pvName".to_owned()) && functions.contains(&"trunc".to_owned()));

    let reads = fields.iter().map(|field| format!("{{{{ {field} }}}}"));
    let calls = functions
        .iter()
        .map(|function| format!("{{{{ {function} .Name }}}}"));
    let templates: Vec<_> = reads.chain(calls).collect();
    assert_passed_as(
        &templates
            .iter()
            .map(|template| (template.as_str(), template.as_str()))
            .collect::<Vec<_>>(),
    );
}

#[test]
fn helm_renders_its_own_objects_and_functions() {
    assert_passed_as(&[
        ("{{ .Release.Name }}-{{ .Values.site | upper }}", "r-OSLO"),
        (r#"{{ list "a" "b" | join "+" }}"#, "a+b"),
        (r#"{{ $size := 2 }}{{ mul $size 3 }}"#, "6"),
        (
            "{{ with .Values.site }}{{ . }}{{ end }}{{ $r := .Release }}{{ $r.Name }}",
            "oslor",
        ),
        ("{{ with .Release }}{{ .Name }}{{ end }}", "r"),
        ("{{ tpl .Values.later . }}", "r"),
        ("{{`{{ .Name }}`}}", "{{ .Name }}"),
        (r#"{{ "{{" }} .Name {{ "}}" }}"#, "{{ .Name }}"),
    ]);
    let manifests = render(&values_with(&json!({r#"{{ upper "env" }}"#: "prod"})));
    assert_eq!(default_tags(&manifests), r#"{"ENV":"prod"}"#);
}

#[test]
fn one_value_can_hold_actions_for_both() {
    assert_passed_as(&[
        ("{{ .Release.Name }}-{{ .Namespace }}", "r-{{ .Namespace }}"),
        (r#"{{ title "db" }}-{{name}}"#, "Db-{{name}}"),
        (
            r#"{{ len (lookup "v1" "Namespace" "" "ops") }}{{ .Name }}"#,
            "0{{ .Name }}",
        ),
        (
            "{{ if .Values.site }}{{ .Name }}{{ else }}no{{ end }}",
            "{{ .Name }}",
        ),
        (
            "{{ if .Labels.a }}{{ $.Values.site }}{{ end }}",
            "{{ if .Labels.a }}oslo{{ end }}",
        ),
        (
            "{{ with .Values.absent }}{{ . }}{{ else }}{{ .Name }}{{ end }}",
            "{{ .Name }}",
        ),
        (
            "{{ range .Values.zones }}{{ . }}{{ $.Name }}{{ end }}",
            "a{{ $.Name }}b{{ $.Name }}",
        ),
    ]);
}

#[test]
fn helm_can_build_the_whole_list() {
    let ops = json!({"team": "ops"});
    let with_claim = json!({"team": "ops", "claim": "data"});
    for (written, expected) in [
        ("{{ toJson .Values.owners }}", &ops),
        ("{{ toYaml .Values.owners }}", &ops),
        (r#"{{ printf "%s=%s" "team" "ops" }}"#, &ops),
        (
            r#"{{- /* ours */ -}} {{ $key := "team" }}{"{{ $key }}": "ops"}"#,
            &ops,
        ),
        (
            r#"{{ merge (dict "claim" "{{ .Name }}") .Values.owners | toJson }}"#,
            &with_claim,
        ),
        (
            "{{ range $key, $value := .Values.owners }}{{ $key }}={{ $value }},{{ end }}claim={{ .Name }}",
            &with_claim,
        ),
        (
            "{{ if .Values.absent }}\nteam: ops\n{{ end }}\n",
            &json!({}),
        ),
    ] {
        assert_eq!(
            &tags_from(&render(&values_with(&json!(written))), "json"),
            expected,
            "{written}"
        );
    }
}

#[test]
fn what_the_controller_could_not_use_fails_in_helm_with_advice() {
    let value = |template: &str| json!({"key": template});
    for (tags, words) in [
        (
            value("{{ .Name | sha256sum }}"),
            ["Helm, for sha256sum", "the controller, for .Name"],
        ),
        (
            value("{{quote name}}"),
            ["Helm, for quote", "the controller, for name"],
        ),
        (
            value("{{ print .Release.Name .Namespace }}"),
            ["Helm, for .Release", "an action of its own"],
        ),
        (
            value("{{ $site := .Values.site }}{{ print $site .Name }}"),
            ["Helm, for $site", "an action of its own"],
        ),
        (
            value("{{ if .Values.site }}a{{ else if .Labels.b }}b{{ end }}"),
            ["the block around it", ".Labels"],
        ),
        (value("{{ .site }}"), ["reads .site", "Write .Values.site"]),
        (
            value("{{ .Labels.cost-center }}"),
            ["a dash", r#"index .Labels "cost-center""#],
        ),
        (
            value("{{ lower $.Annotations.a.io/b }}"),
            ["a slash", r#"index .Annotations "a.io/b""#],
        ),
        (
            value("{{ .Values.later }}"),
            ["does not know .Release", "through tpl"],
        ),
        (value("{{ .Name"), ["never closed", "Close it"]),
        (
            value("{{ if .Labels.a }}yes"),
            ["as many blocks", "one end"],
        ),
        (
            json!({"{{ .Namespace }}": "owner"}),
            ["the key", "into the value"],
        ),
        (json!("{{ .Values.owners }}"), ["map[team:ops]", "toJson"]),
        (
            json!("env=prod,team={{ .Values.absent }}"),
            ["\"team=\" is not of the form", "for an empty value"],
        ),
        (json!("{{ .Name }}"), ["not a list of tags", "as a map"]),
        (
            json!(r#"{"team": "ops""#),
            ["not a list of tags", "as a map"],
        ),
        (
            json!(r#"{{ dict "zones" .Values.zones | toJson }}"#),
            ["\"zones\" is a list or a map", "as a string"],
        ),
    ] {
        let stderr = sample()
            .template(&values_with(&tags))
            .run()
            .expect_code(1)
            .stderr;
        assert_mentions(&stderr, &words);
    }
    let as_flag = sample()
        .template("extraArgs: {default-tags: '{{ .Release.Name }}'}")
        .run()
        .expect_code(1);
    assert_mentions(&as_flag.stderr, &["not a list of tags"]);
}

#[test]
fn lists_that_only_the_controller_can_read_are_let_through() {
    for written in [
        "{'team': 'ops',}",
        "\u{feff}{\"team\": \"ops\"}",
        "---\r\nteam: {{ .Labels.team | default \"ops\" }}\r\n",
        "team=\"ops\"\n",
        r#"{"team": "{{ index .Labels \"our team\" | default \"ops\" }}"}"#,
    ] {
        assert_eq!(
            tags_from(&render(&values_with(&json!(written))), "json"),
            json!({"team": "ops"}),
            "{written}"
        );
    }
    let declared_csv = render("{defaultTags: 'team=ops,stray', extraArgs: {tag-format: csv}}");
    // The stray item is a problem to report, and no reason to refuse to start.
    let reported = render_claim(&declared_csv, "csv").expect_code(1).json();
    assert_eq!(reported["claims"][0]["tags"], json!({"team": "ops"}));
    assert_eq!(
        default_tags(&render(
            "{defaultTags: $(TAGS), extraEnvs: {TAGS: team=ops}}"
        )),
        "$(TAGS)"
    );
}

#[test]
fn default_tags_reach_the_binary_in_every_form() {
    let awkward = r#"{owner: "O'Brien & \"co\", ltd", size: 1000000, backup: true, blank: ""}"#;
    let awkward_tags =
        json!({"owner": "O'Brien & \"co\", ltd", "size": "1000000", "backup": "true", "blank": ""});
    let plain_tags = json!({"env": "r", "ns": "shop"});
    for (given, format, expected, is_csv) in [
        (awkward, "json", &awkward_tags, false),
        (awkward, "csv", &awkward_tags, false),
        ("{env: r, ns: '{{ .Namespace }}'}", "csv", &plain_tags, true),
        (
            "'env={{ .Release.Name }},ns={{ .Namespace }}'",
            "csv",
            &plain_tags,
            true,
        ),
        (
            r#"'{"env":"{{ .Release.Name }}","ns":"{{ printf \"%s\" .Namespace }}"}'"#,
            "json",
            &plain_tags,
            false,
        ),
    ] {
        let manifests = render(&format!(
            "defaultTags: {given}\nextraArgs: {{tag-format: {format}}}"
        ));
        assert_eq!(
            default_tags(&manifests).starts_with("env="),
            is_csv,
            "{given}"
        );
        assert_eq!(&tags_from(&manifests, format), expected, "{given}");
    }
}
