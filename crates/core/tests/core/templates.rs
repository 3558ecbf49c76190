use pvc_tagger_core::model::StringMap;
use pvc_tagger_core::template::{
    Fields, MAX_BYTES, MAX_DEPTH, TemplateError, Templates, WorkLimit,
};

fn render_with(template: &str, labels: &StringMap) -> Result<String, TemplateError> {
    let annotations = StringMap::from([
        ("contact", "Q&A <a+b@example.org>"),
        ("odd", "<no value>"),
        ("city", "São Paulo"),
    ]);
    let fields = Fields {
        name: "logs-kafka-2",
        namespace: "stream",
        pv_name: "pvc-17",
        storage_class: "fast",
        labels: Some(labels),
        annotations: Some(&annotations),
        ..Fields::default()
    };
    Templates::default().render(template, &fields, WorkLimit::shared_by([template]))
}

fn render(template: &str) -> Result<String, TemplateError> {
    render_with(
        template,
        &StringMap::from([("squad", "ingest"), ("example.org/tier", "gold")]),
    )
}

#[track_caller]
fn assert_renders(cases: &[(&str, &str)]) {
    for (template, expected) in cases {
        assert_eq!(render(template).as_deref(), Ok(*expected), "{template}");
    }
}

#[test]
fn go_templates_read_the_claim() {
    assert_renders(&[
        (
            "{{.Namespace}}:{{ .PVCName }}:{{ .PVName }}:{{ $.StorageClass }}",
            "stream:logs-kafka-2:pvc-17:fast",
        ),
        (r#"{{ index .Labels "example.org/tier" }}"#, "gold"),
        (
            "x {{- /* note */ -}} y {{- .Labels.squad -}} z",
            "xyingestz",
        ),
        (
            "{{ range $key, $_ := .Labels }}{{ $key }};{{ end }}",
            "example.org/tier;squad;",
        ),
        (
            r#"{{ $all := .Labels }}{{ if eq $all.squad "x" }}1{{ else if $all.squad }}2{{ end }}"#,
            "2",
        ),
        (
            r#"{{ define "n" }}<{{ .Name }}>{{ end }}{{ template "n" . }}"#,
            "<logs-kafka-2>",
        ),
        (r#"{{ "}}" }}{{ `{{(` }}"#, "}}{{("),
    ]);
}

#[test]
fn a_missing_key_is_the_empty_string_everywhere() {
    assert_renders(&[
        (
            "[{{ .Labels.none }}|{{ index .Labels \"none\" }}|{{ or .Labels.none .Labels.nil }}]",
            "[||]",
        ),
        (
            r#"{{ eq .Labels.none "" }} {{ len .Labels.none }} {{ printf "%q" .Labels.none }}"#,
            "true 0 \"\"",
        ),
        ("{{ $x := .Labels.none }}[{{ $x }}{{ $x | upper }}]", "[]"),
        (
            r#"[{{labels.none}}|{{upper labels.none}}|{{#if (eq labels.none "")}}empty{{/if}}]"#,
            "[||empty]",
        ),
    ]);
}

#[test]
fn text_is_never_escaped_or_rendered_twice() {
    assert_renders(&[
        ("{{ .Annotations.contact }}", "Q&A <a+b@example.org>"),
        ("{{annotations.contact}}", "Q&A <a+b@example.org>"),
        ("{{ .Annotations.odd }}", "<no value>"),
    ]);
    assert_eq!(
        render_with("{{ .Labels.a }}", &StringMap::from([("a", "{{ .Name }}")])).as_deref(),
        Ok("{{ .Name }}")
    );
}

#[test]
fn both_dialects_share_the_string_functions() {
    let cases = [
        (r#"field "-" 1"#, "kafka"),
        ("substring 5 -1", "kafka-2"),
        ("substring -3 4", "logs"),
        (r#"index "-""#, "4"),
        (r#"lastIndex "-""#, "10"),
        (r#"lastIndex "?""#, "-1"),
        (r#"contains "kafka""#, "true"),
        ("toUpper", "LOGS-KAFKA-2"),
        (r#"default "none""#, "logs-kafka-2"),
        (r#"replace "-" "_""#, "logs_kafka_2"),
        ("trunc 4", "logs"),
        ("trunc -7", "kafka-2"),
        (r#"trimPrefix "logs-""#, "kafka-2"),
        (r#"trimSuffix "-2""#, "logs-kafka"),
    ];
    for (call, expected) in cases {
        assert_renders(&[
            (&format!("{{{{ .Name | {call} }}}}"), expected),
            (&format!("{{{{{call} name}}}}"), expected),
        ]);
    }
    assert_renders(&[
        (r#"{{ .Labels.none | default "nobody" }}"#, "nobody"),
        ("{{ .Annotations.city | trunc 2 | lower }}", "s"),
    ]);
}

#[test]
fn handlebars_reads_the_claim() {
    assert_renders(&[
        (
            "{{namespace}}/{{ name }}/{{pvName}}/{{storageClass}}",
            "stream/logs-kafka-2/pvc-17/fast",
        ),
        (
            r#"{{labels.[example.org/tier]}} {{lookup labels "example.org/tier"}}"#,
            "gold gold",
        ),
        (
            "{{#unless labels.none}}a{{else}}b{{/unless}}{{#with labels}}{{squad}}{{../name}}{{/with}}",
            "aingestlogs-kafka-2",
        ),
        (
            "{{#each labels}}{{@key}}={{this}};{{/each}}",
            "example.org/tier=gold;squad=ingest;",
        ),
        (
            "{{#each labels as |value key|}}{{value}} {{/each}}",
            "gold ingest ",
        ),
        (
            "{{#if labels.none}}a{{else if labels.squad}}b{{/if}}{{! note }}",
            "b",
        ),
    ]);
}

#[test]
fn a_mistake_is_an_error_that_helps() {
    let cases = [
        ("{{ .Nmae }}", "unknown field or helper \".Nmae\""),
        ("{{nmae}}", "unknown field or helper \"nmae\""),
        ("{{shout name}}", "unknown field or helper \"shout\""),
        ("{{labels.example.org}}", "labels.example.org"),
        ("{{ .Labels.example.org }}", "index .Labels \"example.org\""),
        ("{{ .Labels.cost-center }}", "index .Labels \"cost-center\""),
        ("{{ .Name ", "unclosed action"),
        ("{{ .Name | field \"-\" 9 }}", "no piece 9"),
        ("{{ .Name | trunc \"4\" }}", "trunc LENGTH TEXT"),
        (
            "{{ .Annotations.city | substring 0 2 }}",
            "splits a character",
        ),
        ("{{> other}}", "partials"),
        ("{{#*inline \"a\"}}{{> a}}{{/inline}}{{> a}}", "partials"),
        (
            "{{#each labels}}{{#each ../labels}}x{{/each}}{{/each}}",
            "nested",
        ),
        ("{{log name}}", "\"log\""),
    ];
    for (template, expected) in cases {
        let message = render(template).expect_err(template).to_string();
        assert!(message.contains(expected), "{template}: {message}");
    }
}

#[test]
fn an_unseen_namespace_is_not_an_empty_one() {
    for template in [
        "{{ .NamespaceLabels.team }}",
        "{{namespaceAnnotations.team}}",
    ] {
        assert_eq!(render(template), Err(TemplateError::NamespaceUnknown));
    }
}

#[test]
fn size_nesting_steps_and_output_are_bounded() {
    let nested = |open: &str, middle: &str, close: &str, depth| {
        format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
    };
    assert_eq!(
        render(&format!(
            "{{{{ {} }}}}",
            nested("(", ".Name", ")", MAX_DEPTH)
        ))
        .as_deref(),
        Ok("logs-kafka-2")
    );
    assert_eq!(
        render(&nested("{{if 1}}", "x", "{{end}}", MAX_DEPTH)).as_deref(),
        Ok("x")
    );
    let cases = [
        (
            format!("{{{{ .Name }}}}{}", "x".repeat(MAX_BYTES)),
            TemplateError::TooLong,
        ),
        (
            format!("{{{{ {} }}}}", nested("(", "1", ")", 1000)),
            TemplateError::TooDeep,
        ),
        (
            nested("{{if 1}}", "", "{{end}}", 200),
            TemplateError::TooDeep,
        ),
        (
            format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(250)),
            TemplateError::TooDeep,
        ),
        (
            nested("{{#if name}}", "", "{{/if}}", 200),
            TemplateError::TooDeep,
        ),
        (
            format!("{{{{lower {}}}}}", "[".repeat(2000)),
            TemplateError::TooDeep,
        ),
        (
            nested("{{range $.Labels}}", "", "{{end}}", 15),
            TemplateError::TooMuchWork,
        ),
        (
            "{{range 1000000000}}{{end}}".to_owned(),
            TemplateError::TooMuchWork,
        ),
        (
            "{{range 999}}0123456789{{end}}".to_owned(),
            TemplateError::TooMuchOutput,
        ),
    ];
    for (template, expected) in cases {
        assert_eq!(render(&template), Err(expected), "{template:.60}");
    }
    let doubling = nested("(replace \"\" \"aaaaaaaa\" ", "name", ")", 12);
    let recursive =
        r#"{{define "a"}}{{template "a" .}}{{template "a" .}}{{end}}{{template "a" .}}"#;
    for template in [
        &format!("{{{{lower {doubling}}}}}"),
        "{{ printf \"%999999s\" \"x\" }}",
        recursive,
    ] {
        render(template).expect_err(template);
    }
}

#[test]
fn huge_labels_limit_only_the_templates_that_read_them() {
    let labels: StringMap = (0..20_000).map(|n| (n.to_string(), "")).collect();
    assert_eq!(
        render_with("{{ .Name }}", &labels).as_deref(),
        Ok("logs-kafka-2")
    );
    for template in [
        "{{range 500}}{{len $.Labels}}{{end}}",
        "{{#each labels}}{{/each}}",
    ] {
        assert_eq!(
            render_with(template, &labels),
            Err(TemplateError::TooMuchWork),
            "{template}"
        );
    }
}

#[test]
fn printf_is_refused_before_it_builds_what_it_was_asked_for() {
    // Built, each of these would take hundreds of megabytes.
    let labels = StringMap::from([("big", "x".repeat(200_000).as_str())]);
    for (verb, arguments) in [
        ("%999999[1]s", "1"),
        ("%[1]*[1]d", "999999"),
        ("%[1]x", ".Labels.big"),
        ("%[1]v", ".Labels"),
    ] {
        let template = format!("{{{{ printf \"{}\" {arguments} }}}}", verb.repeat(300));
        assert_eq!(
            render_with(&template, &labels),
            Err(TemplateError::TooMuchOutput),
            "{verb}"
        );
    }
    assert_eq!(
        render_with("{{ printf \"%.3s %05d\" \"abcd\" 7 }}", &labels).as_deref(),
        Ok("abc 00007")
    );
    assert_eq!(
        render_with("{{ printf \"%.3s\" .Labels.big }}", &labels).as_deref(),
        Ok("xxx")
    );
}

#[test]
fn a_source_with_too_much_template_text_is_refused_unparsed() {
    let long = "{{1}}".repeat(800);
    let render = |copies| {
        Templates::default().render(
            "{{ 1 }}",
            &Fields::default(),
            WorkLimit::shared_by(vec![long.as_str(); copies]),
        )
    };
    assert_eq!(
        (render(8), render(9)),
        (Ok("1".to_owned()), Err(TemplateError::SourceTooLong))
    );
}

#[test]
fn go_literals_mean_what_they_mean_in_go() {
    let literals = [
        (r#""\u00e9abcdef""#, "éabcdef"),
        (r#""\xc3\xa9 \101 \U0001F600!""#, "é A 😀!"),
        (r#""\a\b\t\n\v\f\r\\\"'""#, "\x07\x08\t\n\x0b\x0c\r\\\"'"),
        ("`a\\n\\u00\"\r\n}}`", "a\\n\\u00\"\n}}"),
        (r"'\xe9'", "233"),
        (r"'\''", "39"),
    ];
    for (literal, value) in literals {
        assert_eq!(
            render(&format!("{{{{ print {literal} }}}}")).as_deref(),
            Ok(value),
            "{literal}"
        );
    }
}

#[test]
fn a_bad_escape_is_an_error_wherever_it_stands() {
    for escape in [
        r"\u00",
        r"\u",
        r"\x",
        r"\x4",
        r"\u000é",
        r"\x4é",
        r"\U0000000é",
        r"\UFFFFFFFF",
        r"\ud800",
        r"\9",
    ] {
        for template in [
            r#"{{ print .Name "@" }}"#,
            "{{ print .Name '@' }}",
            r#"{{ define "@" }}{{ .Name }}{{ end }}"#,
        ] {
            let template = template.replace('@', escape);
            assert!(
                matches!(render(&template), Err(TemplateError::Syntax(why)) if why.contains("escape")),
                "{template}"
            );
        }
    }
}
