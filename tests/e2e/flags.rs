//! The command line and the environment, as k8s-pvc-tagger's users have them.

use std::fs;

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{ClaimSpec, TAGS};
use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use crate::{assert_mentions, offline, world};

#[track_caller]
fn assert_refused(launch: Launch, code: i32, cause: &str) {
    let mut tagger = launch.spawn();
    assert_eq!(
        tagger.wait_for_exit().code(),
        Some(code),
        "exit status for a bad {cause}"
    );
    assert_mentions(&tagger.log(), &[cause]);
}

#[test]
fn help_lists_the_old_flags_in_every_spelling() {
    let flags = "cloud region default-tags tag-format annotation-prefix copy-labels copy-annotations allow-all-tags \
                 watch-namespace lease-lock-name lease-id lease-lock-namespace status-port metrics-port kubeconfig context";
    assert_mentions(
        &offline(&["-h"]).run().expect_code(0).stdout,
        &["inventory", "--help"],
    );
    for spelling in ["-help", "--help"] {
        let help = offline(&[spelling]).run().expect_code(0).stdout;
        flags
            .split(' ')
            .for_each(|flag| assert_mentions(&help, &[&format!("--{flag}")]));
    }
    assert_mentions(
        &offline(&["--help"]).run().stdout.to_lowercase(),
        &["examples"],
    );
}

#[test]
fn unknown_flags_abbreviations_and_stray_words_exit_2() {
    let world = world();
    assert_refused(world.controller().arg("--no-such-flag"), 2, "no-such-flag");
    assert_refused(
        world.controller().arg("--default-tag=a=b"),
        2,
        "default-tag",
    );
    assert_refused(
        world.controller().args(["--allow-all-tags", "false"]),
        2,
        "false",
    );
}

#[test]
fn invalid_configuration_exits_1_and_names_the_setting() {
    let world = world();
    assert_refused(
        world.controller().arg(r#"--default-tags={"a": "1"#),
        1,
        "default-tags",
    );
    assert_refused(world.controller().arg("--cloud=AWS"), 1, "cloud");
    assert_refused(
        world.controller().arg("--lease-lock-name="),
        1,
        "lease-lock-name",
    );
    assert_refused(world.controller().env("DEBUG", "yes"), 1, "DEBUG");
    assert_refused(world.controller().without_env("AWS_REGION"), 1, "region");
}

#[test]
fn go_spellings_work_and_the_last_repeat_wins() {
    let world = world();
    let arguments = [
        "-default-tags",
        r#"{"first": "1"}"#,
        "--default-tags",
        r#"{"last": "1"}"#,
        "-copy-labels=team",
        "--allow-all-tags=F",
        "-allow-all-tags",
    ];
    let _tagger = world.controller().args(arguments).start();
    let claim = world.bind(world.spec().tags(&[("Name", "db")]).label("team", "a"));
    world.expect_tags(&claim, &[("last", "1"), ("team", "a"), ("Name", "db")]);
}

#[test]
fn booleans_take_every_go_spelling() {
    let manifest = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "annotations": {TAGS: "Name=db"}},
    });
    for (spellings, tags) in [
        ("1 t T true TRUE True", json!({"Name": "db"})),
        ("0 f F false FALSE False", json!({})),
    ] {
        for spelling in spellings.split(' ') {
            let render =
                offline(&["render", "-f", "-", "--output=json"]).flag("allow-all-tags", spelling);
            assert_eq!(
                render.stdin(manifest.to_string()).run().json()["claims"][0]["tags"],
                tags,
                "{spelling}"
            );
        }
    }
}

#[test]
fn variables_set_flags_and_arguments_beat_them() {
    let world = world();
    let _tagger = world
        .controller()
        .env("PVC_TAGGER_DEFAULT_TAGS", "env=prod")
        .env("PVC_TAGGER_COPY_LABELS", "loser")
        .arg("--copy-labels=winner")
        .start();
    let claim = world.bind(world.spec().label("loser", "1").label("winner", "1"));
    world.expect_tags(&claim, &[("env", "prod"), ("winner", "1")]);
}

#[test]
fn the_old_variables_choose_namespaces_and_region() {
    let world = world();
    let unwatched = world.bind(ClaimSpec::new(&world.another_namespace()).tags(&[("a", "1")]));
    let tagger = world
        .controller()
        .without_flag("watch-namespace")
        .without_flag("lease-lock-namespace")
        .env("WATCH_NAMESPACE", &world.namespace)
        .env("NAMESPACE", &world.namespace)
        .env("AWS_REGION", "us-isob-east-1")
        .start();
    world.settle(&tagger);
    world.assert_tags(&unwatched, &[]);
    assert!(world.api.find(&crate::lease::path(&world)).is_some());
    assert!(
        world
            .aws
            .calls(&Calls::all())
            .iter()
            .all(|call| call.region == "us-isob-east-1")
    );
}

#[test]
fn the_region_flag_beats_the_variable() {
    let world = world();
    let tagger = world.controller().arg("--region=eusc-de-east-1").start();
    world.settle(&tagger);
    assert!(
        world
            .aws
            .calls(&Calls::all())
            .iter()
            .all(|call| call.region == "eusc-de-east-1")
    );
}

#[test]
fn a_list_of_namespaces_drops_empty_items() {
    let world = world();
    let claim_in = |namespace: &str| world.bind(ClaimSpec::new(namespace).tags(&[("a", "1")]));
    let (second, unwatched) = (
        claim_in(&world.another_namespace()),
        claim_in(&world.another_namespace()),
    );
    let tagger = world
        .controller()
        .flag(
            "watch-namespace",
            format!("{},,{},", world.namespace, second.namespace),
        )
        .start();
    world.expect_tags(&second, &[("a", "1")]);
    world.settle(&tagger);
    world.assert_tags(&unwatched, &[]);
    assert_eq!(unwatched.record(), Value::Null);
}

#[test]
fn the_kubeconfig_comes_from_the_variable_or_the_home_directory() {
    let world = world();
    world.claim(&[("a", "1")]);
    let (home, kubeconfig) = (scratch_dir(), world.cluster.admin().kubeconfig);
    fs::create_dir(home.path().join(".kube")).unwrap();
    fs::copy(&kubeconfig, home.path().join(".kube/config")).unwrap();
    let plan = world.command(&["plan"]).without_flag("kubeconfig");
    plan.clone()
        .env("KUBECONFIG", kubeconfig)
        .run()
        .expect_code(1);
    plan.env("HOME", home.path()).run().expect_code(1);
}

#[test]
fn the_context_flag_picks_a_context() {
    let world = world();
    world
        .command(&["plan", "--context=testbed"])
        .run()
        .expect_code(0);
    assert_mentions(
        &world
            .command(&["plan", "--context=elsewhere"])
            .run()
            .expect_code(2)
            .stderr,
        &["elsewhere"],
    );
}

#[test]
fn an_unknown_tag_format_is_a_warning() {
    let world = world();
    let tagger = world.controller().arg("--tag-format=toml").start();
    tagger.expect_log(&["warn", "toml"]);
    world.expect_tags(&world.claim(&[("a", "1")]), &[("a", "1")]);
}
