//! From a claim's annotations and labels to the tags on its volume.

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{IGNORE, TAGS};
use serde_json::json;

use crate::world;

#[test]
fn tags_follow_the_annotation_and_foreign_ones_stay() {
    let world = world();
    let claim = world.bind_with(
        world.spec().tags(&[("team", "a"), ("tier", "gold")]),
        &[("foreign", "1")],
    );
    let _tagger = world.controller().start();
    world.expect_tags(&claim, &[("foreign", "1"), ("team", "a"), ("tier", "gold")]);
    claim.set_tags(&[("team", "b"), ("empty", "")]);
    world.expect_tags(&claim, &[("foreign", "1"), ("team", "b"), ("empty", "")]);
    claim.annotate(TAGS, None);
    world.expect_tags(&claim, &[("foreign", "1")]);
}

#[test]
fn later_sources_win_and_earlier_ones_come_back() {
    let world = world();
    let flags = [
        "--default-tags=owner=flag",
        "--copy-labels=owner,,",
        "--copy-annotations=owner",
    ];
    let _tagger = world.controller().args(flags).start();
    let spec = world
        .spec()
        .label("owner", "label")
        .label("uncopied", "1")
        .annotation("owner", "annotation");
    let claim = world.bind(spec.tags(&[("owner", "tags")]));
    world.expect_tags(&claim, &[("owner", "tags")]);
    claim.annotate(TAGS, None);
    world.expect_tags(&claim, &[("owner", "annotation")]);
    claim.annotate("owner", None);
    world.expect_tags(&claim, &[("owner", "label")]);
    claim.label("owner", None);
    world.expect_tags(&claim, &[("owner", "flag")]);
}

#[test]
fn a_star_copies_every_label_but_no_annotation() {
    let world = world();
    let _tagger = world
        .controller()
        .args(["--copy-labels=*", "--copy-annotations=*"])
        .start();
    let spec = world
        .spec()
        .label("app.kubernetes.io/name", "db")
        .label("kubernetes.io/os", "linux");
    world.expect_tags(
        &world.bind(spec.annotation("note", "x")),
        &[("app.kubernetes.io/name", "db")],
    );
}

#[test]
fn tags_are_read_as_people_type_them() {
    let world = world();
    let spellings = [
        r#"{"code": "007", "list": "a,b"}"#,
        "\u{feff}{\r\n  \"code\": \"007\",\r\n  \"list\": \"a,b\",\r\n}\r\n",
        "{'code': '007', 'list': 'a,b'}",
        r#" code = 007 , list = "a,b" ,"#,
        "code=007\r\nlist=\"a,b\"\r\n",
        "code: 007\nlist: a,b\n",
    ];
    let claims = spellings.map(|text| world.bind(world.spec().annotation(TAGS, text)));
    for format in ["json", "csv"] {
        let tagger = world.controller().flag("tag-format", format).start();
        for claim in &claims {
            world.expect_tags(claim, &[("code", "007"), ("list", "a,b")]);
        }
        tagger.stop();
        for claim in &claims {
            world.aws.add(&claim.resource, &[("code", "stale")]);
        }
    }
}

#[test]
fn json_scalars_keep_their_spelling() {
    let world = world();
    let _tagger = world.controller().start();
    let text =
        r#"{"version": 1.10, "live": true, "none": null, "twice": "first", "twice": "last"}"#;
    let claim = world.bind(world.spec().annotation(TAGS, text));
    world.expect_tags(
        &claim,
        &[
            ("version", "1.10"),
            ("live", "true"),
            ("none", ""),
            ("twice", "last"),
        ],
    );
}

#[test]
fn a_nested_value_is_an_error_that_freezes_its_key() {
    let world = world();
    let tagger = world.controller().start();
    let claim = world.claim(&[("team", "a")]);
    world.expect_tags(&claim, &[("team", "a")]);
    claim.annotate(TAGS, Some(r#"{"team": {"name": "b"}, "new": "1"}"#));
    claim.expect_event("InvalidTag", &["team"]);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("team", "a"), ("new", "1")]);
}

#[test]
fn unreadable_text_changes_nothing_and_is_reported() {
    let world = world();
    let typos = [
        r#"{"team": "a""#,
        "{team:a,env:prod}",
        "",
        r#"["team", "a"]"#,
        "team=a,env",
    ];
    let tagger = world
        .controller()
        .arg("--default-tags=team=fallback")
        .start();
    let claims = typos.map(|_| world.claim(&[("team", "a"), ("env", "prod")]));
    world.settle(&tagger);
    let writes = world.aws.count(&Calls::writes());
    for (claim, typo) in claims.iter().zip(typos) {
        claim.annotate(TAGS, Some(typo));
        claim.expect_event("UnreadableTags", &[TAGS]);
    }
    world.settle(&tagger);
    for claim in &claims {
        world.assert_tags(claim, &[("team", "a"), ("env", "prod")]);
    }
    assert_eq!(
        world.aws.count(&Calls::writes()),
        writes + 1,
        "only the settling claim is written"
    );

    claims[0].set_tags(&[]);
    world.expect_tags(&claims[0], &[("team", "fallback")]);
}

#[test]
fn templates_render_in_every_dialect_once_and_unescaped() {
    let world = world();
    let _tagger = world.controller().arg("--copy-annotations=copied").start();
    let spec = world
        .spec()
        .name("pg-prod-0")
        .label("app.kubernetes.io/name", "pg");
    let spec = spec
        .annotation("unit", "R&D <a+b>")
        .annotation("braces", "{{ .Name }}")
        .annotation("copied", "{{ .Name }}");
    let claim = world.bind(spec.tags(&[
        (
            "go",
            r#"{{ index .Labels "app.kubernetes.io/name" }}:{{ .Annotations.unit }}"#,
        ),
        (
            "missing",
            r#"{{ .Labels.none }}{{ if eq .Labels.none "" }}empty{{ end }}"#,
        ),
        (
            "csi",
            r#"{{ .PVCName | field "-" 1 | toUpper }}@{{ .PVName }}"#,
        ),
        ("helm", r#"{{ .Labels.none | default "nobody" | trunc 2 }}"#),
        (
            "handlebars",
            "{{namespace}}/{{upper name}}/{{annotations.unit}}",
        ),
        ("once", "{{ .Annotations.braces }}"),
        ("{{ .Name }}", "keys are text"),
    ]));
    let expected = [
        ("go", "pg:R&D <a+b>"),
        ("missing", "empty"),
        ("csi", &format!("PROD@{}", claim.volume)),
        ("helm", "no"),
        (
            "handlebars",
            &format!("{}/PG-PROD-0/R&D <a+b>", world.namespace),
        ),
        ("once", "{{ .Name }}"),
        ("{{ .Name }}", "keys are text"),
        ("copied", "pg-prod-0"),
    ];
    world.expect_tags(&claim, &expected);
}

#[test]
fn a_failed_template_freezes_its_key_alone() {
    let world = world();
    let tagger = world
        .controller()
        .arg("--default-tags=owner=fallback")
        .start();
    let claim = world.claim(&[("owner", "ops"), ("old", "1")]);
    world.expect_tags(&claim, &[("owner", "ops"), ("old", "1")]);
    claim.set_tags(&[("owner", "{{ .NoSuchField }}"), ("new", "1")]);
    claim.expect_event("TemplateFailed", &["owner"]);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("owner", "ops"), ("new", "1")]);
}

#[test]
fn ignore_with_any_value_stops_writes_until_it_is_taken_away() {
    let world = world();
    let tagger = world.controller().arg("--default-tags=env=prod").start();
    let legacy = world.bind(world.spec().annotation("aws-ebs-tagger/ignore", ""));
    let claim = world.claim(&[("a", "1")]);
    world.expect_tags(&claim, &[("env", "prod"), ("a", "1")]);
    claim.annotate(IGNORE, Some("false"));
    claim.set_tags(&[("b", "2")]);
    world.settle(&tagger);
    world.assert_tags(&legacy, &[]);
    world.assert_tags(&claim, &[("env", "prod"), ("a", "1")]);

    claim.annotate(IGNORE, None);
    world.expect_tags(&claim, &[("env", "prod"), ("b", "2")]);
}

#[test]
fn the_legacy_annotation_is_read_only_when_the_current_one_is_absent() {
    let world = world();
    let _tagger = world.controller().start();
    let claim = world.bind(
        world
            .spec()
            .annotation("aws-ebs-tagger/tags", r#"{"legacy": "1"}"#),
    );
    world.expect_tags(&claim, &[("legacy", "1")]);
    claim.set_tags(&[("current", "1")]);
    world.expect_tags(&claim, &[("current", "1")]);
}

#[test]
fn another_prefix_replaces_both_built_in_ones() {
    let world = world();
    let _tagger = world
        .controller()
        .arg("--annotation-prefix=tags.example.com")
        .start();
    let spec = world
        .spec()
        .tags(&[("default", "1")])
        .annotation(IGNORE, "")
        .annotation("aws-ebs-tagger/ignore", "");
    let claim = world.bind(spec.annotation("tags.example.com/tags", "custom=1"));
    world.expect_tags(&claim, &[("custom", "1")]);
    assert!(
        world.api.get(&claim.volume_path())["metadata"]["annotations"]["tags.example.com/owned"]
            .is_string()
    );
}

#[test]
fn a_terminating_or_deleted_claim_leaves_its_tags() {
    let world = world();
    let tagger = world.controller().start();
    let (terminating, deleted) = (world.claim(&[("a", "1")]), world.claim(&[("a", "1")]));
    world.settle(&tagger);
    deleted.delete();
    world.api.patch(
        &terminating.path(),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    world.api.delete(&terminating.path());
    terminating.set_tags(&[("b", "2")]);
    world.settle(&tagger);
    world.assert_tags(&terminating, &[("a", "1")]);
    world.assert_tags(&deleted, &[("a", "1")]);
}
