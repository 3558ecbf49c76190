//! The preview of a pull request, and what a deployment tool sees of a policy.

use std::fs;

use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::helm::Release;
use pvc_tagger_testbed::{World, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_mentions, offline, policies, private_world, world};

fn directory(manifests: &[Value]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (number, manifest) in manifests.iter().enumerate() {
        fs::write(
            directory.path().join(format!("{number}.json")),
            manifest.to_string(),
        )
        .unwrap();
    }
    directory
}

fn condition(world: &World, policy: &str, kind: &str) -> Value {
    let conditions = world.api.get(policy)["status"]["conditions"].take();
    conditions
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == kind)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn with_a_base_only_the_change_is_shown() {
    let world = world();
    let specs = [
        ("kept", json!({"defaults": {"a": "1", "dropped": "1"}})),
        ("deleted", json!({"defaults": {"backup": "daily"}})),
    ];
    let base = directory(
        &specs
            .clone()
            .map(|(name, spec)| policies::manifest(&world, name, spec)),
    );
    for (name, spec) in specs {
        policies::create(&world, name, spec);
    }
    let claim = world.claim(&[]);
    world.command(&["apply", "--yes"]).run().expect_code(0);
    claim.set_tags(&[("due", "anyway")]);
    world.bind(world.spec().annotation(TAGS, "{an old mistake"));
    let plan = |head: &TempDir| {
        world
            .command(&["plan", "-o", "json", "--base"])
            .arg(base.path())
            .arg("-f")
            .arg(head.path())
            .run()
    };

    assert_mentions(
        &plan(&base).expect_code(0).stderr,
        &["left out", "1 problem"],
    );
    let changed = plan(&directory(&[policies::manifest(
        &world,
        "kept",
        json!({"defaults": {"a": "1"}}),
    )]))
    .expect_code(1)
    .json();
    assert_eq!(
        changed["changes"].as_array().unwrap().len(),
        1,
        "{changed:#}"
    );
    assert_eq!(
        (
            &changed["changes"][0]["set"],
            &changed["changes"][0]["remove"]
        ),
        (&json!({}), &json!(["backup", "dropped"]))
    );

    fs::write(base.path().join("broken.yaml"), "kind: [").unwrap();
    assert_mentions(
        &plan(&directory(&[])).expect_code(1).stderr,
        &["broken.yaml", "has a mistake"],
    );
}

#[test]
fn notes_tell_of_a_policy_that_selects_nothing_and_of_released_volumes_that_keep_a_key() {
    let world = world();
    world.claim(&[]);
    world.bind_with(world.spec(), &[("old", "1")]).delete();
    let head = directory(&[
        policies::manifest(
            &world,
            "typo",
            json!({"storageClassNames": ["databse"], "enforced": {"a": "1"}}),
        ),
        policies::manifest(&world, "tidy", json!({"rename": {"old": "new"}})),
    ]);
    let notes = world.command(&["plan", "-f"]).arg(head.path()).run().stderr;
    assert_mentions(
        &notes,
        &["typo: selects none", "\"old\" on 1 released volume"],
    );
}

#[test]
fn render_and_plan_take_the_same_files_and_check_the_tags_inside_other_objects() {
    let world = world();
    let rules = json!({"rules": {"env": {"values": ["prod"]}}});
    let policy = json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": {"name": "only-proposed"}, "spec": rules});
    let inside = |api_version: &str, tags: &str| json!({"apiVersion": api_version, "kind": "Store", "metadata": {"name": "orders"}, "spec": {"inherited": {"annotations": {TAGS: tags}}}});
    let claim = |metadata: Value| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
    for (manifest, code) in [
        (inside("example.com/v1", "env=prod"), 0),
        (inside("example.com/v1", "env=prdo"), 1),
        (inside("kyverno.io/v1", "?*"), 0),
        (claim(json!({"generateName": "data-"})), 0),
        (claim(json!({"name": "${APP}"})), 0),
        (claim(json!({})), 2),
        (
            json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": {"name": "p"}, "spec": {}, "enforced": {"a": "1"}}),
            2,
        ),
        (
            json!({"apiVersion": "apps/v1beta1", "kind": "StatefulSet", "metadata": {"name": "db"}}),
            0,
        ),
        (
            json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicies", "metadata": {"name": "p"}}),
            2,
        ),
    ] {
        let files = directory(&[policy.clone(), manifest]);
        offline(&["render", "--strict", "-f"])
            .arg(files.path())
            .run()
            .expect_code(code);
        world
            .command(&["plan", "-n", &world.namespace, "-f"])
            .arg(files.path())
            .run()
            .expect_code(code);
    }
}

#[test]
fn no_tag_starts_a_workflow_command() {
    let world = world();
    world.claim(&[("::error::forged", "x")]);
    for command in [
        &["plan"][..],
        &["plan", "-o", "markdown"],
        &["audit"],
        &["audit", "-o", "csv"],
    ] {
        let output = world.command(command).run().stdout;
        assert!(
            output.contains("forged")
                && !output
                    .lines()
                    .any(|line| line.trim_start().starts_with("::")),
            "{output}"
        );
    }
}

#[test]
fn helm_waits_for_a_good_policy_and_fails_on_a_broken_one() {
    let (world, chart) = (private_world(), tempfile::tempdir().unwrap());
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(
        chart.path().join("Chart.yaml"),
        "{apiVersion: v2, name: rules, version: 0.0.1}",
    )
    .unwrap();
    // This installs the CRD.
    policies::create(&world, "first", json!({}));
    let deploys = |pattern: &str, timeout: &str| {
        let policy = policies::manifest(
            &world,
            "codes",
            json!({"rules": {"code": {"pattern": pattern}}}),
        );
        fs::write(
            chart.path().join("templates/policy.yaml"),
            policy.to_string(),
        )
        .unwrap();
        let upgrade = Release::new(chart.path(), "rules", &world.namespace)
            .command("upgrade", &world.cluster);
        upgrade
            .arg(chart.path())
            .args(["--install", "--wait", "--timeout", timeout])
            .run()
            .code
            == 0
    };
    assert!(
        !deploys("[0-9", "2s"),
        "a policy that nothing has judged counts as ready"
    );
    let _tagger = world.controller().start();
    assert!(deploys("[0-9]+", "25s"));
    assert!(!deploys("[a-z", "4s"));
}

#[test]
fn a_policys_status_tells_of_holds_pauses_and_claims_that_do_not_comply() {
    let world = private_world();
    let policy = policies::create(
        &world,
        "backup",
        json!({"enforced": {"backup": "daily"}, "required": ["team"]}),
    );
    let claims = [&[("team", "a")][..], &[]].map(|tags| world.claim(tags));
    let _tagger = world
        .controller()
        .without_flag("watch-namespace")
        .flag("lease-lock-namespace", &world.namespace)
        .flag("hold-changes", "1")
        .start();
    let named = json!([format!("{}/{}", world.namespace, claims[1].name)]);
    wait::until_eq("the claim to be named", named, || {
        world.api.get(&policy)["status"]["nonCompliantClaims"].take()
    });

    world
        .api
        .patch(&policy, json!({"spec": {"enforced": {"backup": "dialy"}}}));
    wait::until("the hold to show", || {
        condition(&world, &policy, "Held")["status"] == "True"
    });
    assert_mentions(
        condition(&world, &policy, "Held")["message"]
            .as_str()
            .unwrap(),
        &["backup", "pvc-tagger approve "],
    );
    world
        .command(&["pause", "--lease-lock-namespace", &world.namespace])
        .run()
        .expect_code(0);
    wait::until("the pause to show", || {
        condition(&world, &policy, "Paused")["status"] == "True"
    });
}

#[test]
fn an_imported_table_keeps_its_text_and_an_imported_ban_allows_nothing() {
    let table = offline(&["import-table", "-", "--name=codes"])
        .stdin("team;code\nno;0420\n")
        .run()
        .expect_code(0)
        .stdout;
    assert_mentions(&table, &["\"no\": \"0420\""]);
    offline(&["render", "--strict", "-f", "-"])
        .stdin(table)
        .run()
        .expect_code(0);

    let tags = json!({"tags": {
        "colour": {"tag_value": []},
        "name": {"tag_key": "Name", "report_required_tag_for": ["ec2:volume"]},
    }});
    let imported = offline(&["import-tag-policy", "-"])
        .stdin(tags.to_string())
        .run()
        .expect_code(0);
    assert_mentions(&imported.stderr, &["no value", "not of EFS", "restricted"]);
    let claim = json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "annotations": {TAGS: "colour=red"}}});
    let rendered = offline(&["render", "-f", "-"])
        .stdin(format!("{}---\n{claim}", imported.stdout))
        .run()
        .expect_code(1);
    assert_mentions(&rendered.stdout, &["\"colour\"", "allows only"]);
    assert_mentions(
        &offline(&["import-tag-policy", "-"])
            .stdin(" ".repeat(2 << 20))
            .run()
            .expect_code(2)
            .stderr,
        &["1 MiB"],
    );
}

#[test]
fn a_held_rename_is_shown_as_a_rename() {
    let world = private_world();
    let claims = [(); 2].map(|()| world.claim(&[("team", "a")]));
    let flags = ["--lease-lock-namespace", &world.namespace];
    let _tagger = world
        .controller()
        .flag("lease-lock-namespace", &world.namespace)
        .flag("hold-changes", "1")
        .start();
    wait::until("the first tags", || {
        claims
            .iter()
            .all(|claim| world.aws.tags(&claim.resource).contains_key("team"))
    });
    policies::create(&world, "rename", json!({"rename": {"team": "owner"}}));
    wait::until("the hold to show", || {
        let status = world.command(&["status"]).args(flags).run().stdout;
        status.contains("\"a\" -> moved to the key owner")
    });
    let plan = world.command(&["plan"]).args(flags).run().stdout;
    let addition = plan.lines().find(|line| line.contains("+ owner"));
    assert_mentions(addition.unwrap(), &["held"]);
}

#[test]
fn with_a_base_a_change_that_is_still_due_can_be_spoilt_or_cancelled() {
    let world = world();
    for plan in ["daily", "weekly"] {
        world.aws.add_backup_plan_by_tag(plan, "backup", plan);
    }
    world.bind_with(world.spec(), &[("backup", "daily")]);
    let policy =
        |value: &str| policies::manifest(&world, "backup", json!({"enforced": {"backup": value}}));
    let plan = |base: &[Value], head: &[Value]| {
        let (base, head) = (directory(base), directory(head));
        world
            .command(&["plan", "--base"])
            .arg(base.path())
            .arg("-f")
            .arg(head.path())
            .run()
    };
    assert_mentions(
        &plan(&[policy("weekly")], &[policy("weekyl")])
            .expect_code(1)
            .stdout,
        &["1 volume leaves the backup plan weekly; 1 would have none."],
    );
    assert_mentions(
        &plan(&[policy("weekly")], &[]).expect_code(1).stdout,
        &["1 pending change would no longer be made"],
    );

    let release = |values: Value| json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "db"}, "spec": {"values": values}});
    let dropped = plan(
        &[release(json!({"annotations": {TAGS: "backup=daily"}}))],
        &[release(json!({}))],
    )
    .expect_code(0);
    assert_mentions(&dropped.stdout, &["No known changes"]);
    assert_mentions(&dropped.stderr, &["HelmRelease db"]);
}
