//! `plan`, `apply` and `explain`.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, IGNORE, OWNED, TAGS};
use pvc_tagger_testbed::names::unique_name;
use serde_json::{Value, json};

use crate::{assert_mentions, lease, world};

/// A claim whose volume needs one tag added, one changed and one removed.
fn outdated_claim(world: &World) -> Claim {
    let spec = world
        .spec()
        .tags(&[("added", "fresh"), ("changed", "after"), ("same", "1")]);
    let record =
        json!({"v": 1, "resource": spec.resource(), "keys": {"stale": "claim"}}).to_string();
    let existing = [
        ("changed", "before"),
        ("same", "1"),
        ("stale", "1"),
        ("foreign", "1"),
    ];
    world.bind_with(spec.volume_annotation(OWNED, &record), &existing)
}

fn deploy(world: &World, name: &str, container: Value) {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let deployment = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod}});
    world.api.create(
        &format!("/apis/apps/v1/namespaces/{}/deployments", world.namespace),
        deployment,
    );
}

fn planned_claims(plan: &Value) -> Vec<&str> {
    plan["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["claim"].as_str().unwrap())
        .collect()
}

#[test]
fn plan_shows_the_difference_and_writes_nothing() {
    let world = world();
    let claim = outdated_claim(&world);
    let volume = world.api.get(&claim.volume_path());
    let text = world.command(&["plan"]).run().expect_code(1).stdout;
    assert_mentions(
        &text,
        &[
            &claim.name,
            &claim.resource,
            "added",
            "fresh",
            "before",
            "after",
            "stale",
        ],
    );
    assert!(!text.contains("foreign"), "{text}");

    let change = json!({
        "namespace": world.namespace,
        "claim": claim.name,
        "resource": claim.resource,
        "set": {"added": "fresh", "changed": "after"},
        "remove": ["stale"],
    });
    let plan = world
        .command(&["plan", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    for (field, value) in change.as_object().unwrap() {
        assert_eq!(&plan["changes"][0][field], value, "{plan:#}");
    }
    assert_eq!(plan["problems"], json!([]));

    assert_eq!(world.aws.count(&Calls::writes()), 0);
    assert_eq!(world.api.get(&claim.volume_path()), volume);
    assert!(world.api.find(&lease::path(&world)).is_none() && claim.events().is_empty());
}

#[test]
fn plan_reports_a_refused_key_even_with_nothing_to_change() {
    let world = world();
    world.claim(&[("Name", "x")]);
    assert_mentions(
        &world.command(&["plan"]).run().expect_code(1).stdout,
        &["Name", "restricted"],
    );
    let plan = world
        .command(&["plan", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        (
            planned_claims(&plan).len(),
            plan["problems"].as_array().unwrap().len()
        ),
        (0, 1)
    );
}

#[test]
fn plan_takes_a_failed_read_for_unknown_and_not_for_untagged() {
    let world = world();
    world.bind_with(world.spec().tags(&[("a", "1")]), &[("a", "1")]);
    world.aws.inject(Fault::Outage, Calls::reads());
    let output = world.command(&["plan", "--output=json"]).run();
    assert_ne!(output.code, 0);
    assert_mentions(
        &format!("{}{}", output.stdout, output.stderr),
        &["Unavailable"],
    );
    assert!(
        output.stdout.is_empty() || planned_claims(&output.json()).is_empty(),
        "{output:#?}"
    );
}

#[test]
fn plan_narrows_by_namespace_and_label_as_kubectl_does() {
    let world = world();
    let other = world.another_namespace();
    let in_other = |app| world.bind(ClaimSpec::new(&other).label("app", app).tags(&[("a", "1")]));
    let (selected, _unselected) = (in_other("db"), in_other("web"));
    world.bind(world.spec().label("app", "db").tags(&[("a", "1")]));
    let plan = world.command(&[
        "plan",
        "--output=json",
        "-n",
        &other,
        "-l",
        "app in (db,cache)",
    ]);
    assert_eq!(
        planned_claims(
            &plan
                .without_flag("watch-namespace")
                .run()
                .expect_code(1)
                .json()
        ),
        [&selected.name]
    );
}

#[test]
fn from_deployment_takes_its_arguments_and_variables_and_explicit_flags_win() {
    let world = world();
    let container = json!({
        "name": "k8s-pvc-tagger",
        "image": "k8s-pvc-tagger",
        "args": ["--lease-id=$(POD_NAME)", "-default-tags", r#"{"env": "$(STAGE)"}"#, "--copy-labels=team"],
        "env": [
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "STAGE", "value": "prod"},
            {"name": "WATCH_NAMESPACE", "value": world.namespace},
        ],
    });
    deploy(&world, "old", container);
    let claim = world.bind(world.spec().label("team", "a").label("tier", "gold"));
    world.bind(ClaimSpec::new(&world.another_namespace()));

    let plan = world
        .command(&["plan", "--output=json"])
        .without_flag("watch-namespace");
    let from = |name| {
        plan.clone()
            .flag("from-deployment", format!("{}/{name}", world.namespace))
    };
    let inherited = from("old").run().expect_code(1).json();
    assert_eq!(planned_claims(&inherited), [&claim.name]);
    assert_eq!(
        inherited["changes"][0]["set"],
        json!({"env": "prod", "team": "a"})
    );
    let overridden = from("old")
        .arg("--copy-labels=tier")
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        overridden["changes"][0]["set"],
        json!({"env": "prod", "tier": "gold"})
    );
    assert_mentions(&from("absent").run().expect_code(2).stderr, &["absent"]);
}

#[test]
fn from_deployment_does_not_take_what_it_cannot_find_for_empty_settings() {
    let world = world();
    let tagger =
        |field: &str, source: Value| json!({"name": "tagger", "image": "tagger", field: [source]});
    let from_key = |optional| {
        let reference = json!({"name": "settings", "key": "tags", "optional": optional});
        tagger(
            "env",
            json!({"name": "PVC_TAGGER_DEFAULT_TAGS", "valueFrom": {"configMapKeyRef": reference}}),
        )
    };
    let cases = [
        (json!({"name": "web", "image": "nginx"}), 2, "tagger"),
        (
            tagger("envFrom", json!({"configMapRef": {"name": "settings"}})),
            2,
            "ConfigMap settings",
        ),
        (from_key(false), 2, "ConfigMap settings"),
        (from_key(true), 0, ""),
    ];
    for (container, code, cause) in cases {
        let name = unique_name("app");
        deploy(&world, &name, container);
        let plan = world
            .command(&["plan"])
            .flag("from-deployment", format!("{}/{name}", world.namespace));
        assert_mentions(&plan.run().expect_code(code).stderr, &[cause]);
    }
}

#[test]
fn apply_needs_yes_when_there_is_no_terminal() {
    let world = world();
    world.claim(&[("a", "1")]);
    assert_mentions(
        &world
            .command(&["apply"])
            .stdin("yes\n")
            .run()
            .expect_code(2)
            .stderr,
        &["--yes"],
    );
    assert_eq!(world.aws.count(&Calls::writes()), 0);
}

#[test]
fn apply_asks_at_a_terminal_and_only_yes_applies() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let apply = world.command(&["apply"]).in_terminal();
    for refusal in ["n\n", "\n"] {
        assert_mentions(
            &apply.clone().stdin(refusal).run().stdout,
            &[&claim.resource, "team"],
        );
        assert_eq!(world.aws.count(&Calls::writes()), 0);
    }
    apply.stdin("yes\n").run().expect_code(0);
    world.assert_tags(&claim, &[("team", "a")]);
}

#[test]
fn apply_records_ownership_and_removes_only_with_prune() {
    let world = world();
    let claim = outdated_claim(&world);
    let applied = [
        ("added", "fresh"),
        ("changed", "after"),
        ("same", "1"),
        ("foreign", "1"),
    ];
    assert_mentions(
        &world
            .command(&["apply", "--yes"])
            .run()
            .expect_code(0)
            .stdout,
        &[&claim.resource, "added"],
    );
    world.assert_tags(&claim, &[&applied[..], &[("stale", "1")]].concat());

    world
        .command(&["apply", "--yes", "--prune"])
        .run()
        .expect_code(0);
    world.assert_tags(&claim, &applied);
    assert_eq!(
        claim.sources(),
        json!({"added": "claim", "changed": "claim", "same": "claim"})
    );
    world.command(&["plan"]).run().expect_code(0);
    assert!(world.api.find(&lease::path(&world)).is_none());
}

#[test]
fn apply_batches_and_reports_each_failure() {
    let world = world();
    let claims: Vec<_> = (0..30).map(|_| world.claim(&[("shared", "1")])).collect();
    let denied = world.claim(&[("other", "1")]);
    world
        .aws
        .inject(Fault::Deny, Calls::writes().to(&denied.resource));
    let output = world.command(&["apply", "--yes"]).run();
    assert_ne!(output.code, 0);
    let said = format!("{}{}", output.stdout, output.stderr);
    assert!(
        said.lines()
            .any(|line| line.contains(&denied.resource) && line.contains("UnauthorizedOperation")),
        "{said}"
    );
    for claim in &claims {
        world.assert_tags(claim, &[("shared", "1")]);
    }
    assert_eq!(world.aws.count(&Calls::writes().with_key("shared")), 1);
}

#[test]
fn apply_warns_about_a_running_controller() {
    let world = world();
    let tagger = world.controller().arg("--lease-id=live-pod").start();
    world.settle(&tagger);
    let apply = world
        .command(&["apply", "--yes", "--default-tags=env=prod"])
        .flag("lease-lock-namespace", &world.namespace);
    assert_mentions(&apply.run().expect_code(0).stderr, &["live-pod"]);
}

#[test]
fn explain_gives_each_tags_origin_and_each_dropped_keys_reason() {
    let world = world();
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("unit=retail"));
    let spec = world
        .spec()
        .label("app", "postgres")
        .tags(&[("owner", "{{ .Labels.app }}"), ("CSIVolumeName", "x")]);
    let claim = world.bind_with(spec, &[("owner", "outdated")]);
    let target = format!("{}/{}", claim.namespace, claim.name);
    let explain = world.command(&["explain", &target, "--default-tags=owner=nobody,env=prod"]);
    let text = explain.run().expect_code(0).stdout;
    assert_mentions(
        &text,
        &[
            &claim.resource,
            "postgres",
            "{{ .Labels.app }}",
            TAGS,
            "default-tags",
            "outdated",
        ],
    );
    assert_mentions(&text, &["retail", "Namespace", "CSIVolumeName", "driver"]);
    assert_mentions(
        &explain
            .arg("--output=json")
            .run()
            .expect_code(0)
            .json()
            .to_string(),
        &[&claim.resource, "postgres"],
    );
    assert_eq!(world.aws.count(&Calls::writes()), 0);
}

#[test]
fn explain_says_why_a_claim_is_not_handled() {
    let world = world();
    let explain = |name: &str| {
        world
            .command(&["explain", &format!("{}/{name}", world.namespace)])
            .run()
    };
    let pending = world.spec().create_pending(&world.api, &unique_name("pv"));
    let ignored = world.bind(world.spec().annotation(IGNORE, ""));
    assert_mentions(
        &explain(&pending.name).expect_code(0).stdout.to_lowercase(),
        &["bound"],
    );
    assert_mentions(&explain(&ignored.name).expect_code(0).stdout, &["ignore"]);
    assert_mentions(&explain("absent").expect_code(2).stderr, &["absent"]);
}

#[test]
fn a_value_is_marked_before_and_after_it_is_overwritten_and_when_it_is_given_back() {
    let world = world();
    let claim = world.bind_with(
        world.spec().tags(&[("owner", "claim")]),
        &[("owner", "terraform")],
    );
    let target = format!("{}/{}", claim.namespace, claim.name);
    let assert_marked = |plan_code, field: &str, remark: &str| {
        assert_mentions(
            &world
                .command(&["plan", "--wide"])
                .run()
                .expect_code(plan_code)
                .stdout,
            &[remark],
        );
        assert_mentions(
            &world.command(&["explain", &target]).run().stdout,
            &[remark],
        );
        let marked = &world.command(&["plan", "-o=json"]).run().json()["marks"][0];
        assert_eq!(
            (&marked["key"], &marked[field]),
            (&json!("owner"), &json!("terraform"))
        );
    };
    assert_marked(1, "overwritten", r#"overwrites "terraform""#);
    world.command(&["apply", "--yes"]).run().expect_code(0);
    assert_marked(0, "overwritten", r#"overwrites "terraform""#);
    assert!(!world.command(&["plan"]).run().stdout.contains("terraform"));
    world.command(&["audit"]).run().expect_code(0);

    claim.annotate(TAGS, None);
    assert_marked(1, "restored", r#"gives back "terraform""#);
    let audit = world
        .command(&["audit", "-o=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        (
            &audit["findings"][0]["kind"],
            &audit["coverage"][0]["coveredVolumes"]
        ),
        (&json!("drift"), &json!(1))
    );
    world
        .command(&["apply", "--yes", "--prune"])
        .run()
        .expect_code(0);
    world.assert_tags(&claim, &[("owner", "terraform")]);
}

#[test]
fn what_would_be_held_is_counted_over_all_watched_claims() {
    let world = world();
    let claims = ["db", "web", "web"]
        .map(|app| world.bind_with(world.spec().label("app", app), &[("env", "dev")]));
    let target = format!("{}/{}", world.namespace, claims[0].name);
    for arguments in [
        &["plan"][..],
        &["plan", "-l", "app=db"],
        &["explain", &target],
    ] {
        let command = world
            .command(arguments)
            .arg("--default-tags=env=prod,added=1");
        let held = |limit| {
            command
                .clone()
                .flag("hold-changes", limit)
                .run()
                .stdout
                .contains("would be held")
        };
        assert!(held("2") && !held("3"), "{arguments:?}");
    }
}
