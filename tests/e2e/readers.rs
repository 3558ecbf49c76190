//! The commands for someone who has given no flags, and may only read.

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::rbac;
use serde_json::json;

use crate::chart::parse;
use crate::{assert_mentions, offline, private_world, world};

#[test]
fn a_command_without_tag_settings_takes_those_of_the_only_installation() {
    let world = world();
    world.claim(&[]);
    let install = |name: &str, args: &[&str]| {
        let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "pvc-tagger", "args": args}]}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": pod});
        world.create(
            &format!("/apis/apps/v1/namespaces/{}/deployments", world.namespace),
            json!({"metadata": {"name": name}, "spec": spec}),
        );
    };
    let plan = world
        .command(&["plan", "--lease-lock-namespace", &world.namespace])
        .env("PVC_TAGGER_FROM_DEPLOYMENT", "");
    assert_mentions(
        &plan.run().expect_code(0).stderr,
        &["no installation", "--from-deployment"],
    );

    install("one", &["--default-tags=env=prod"]);
    install("costs", &["inventory", "--listen=:8002"]);
    let found = plan.run().expect_code(1);
    assert_mentions(&(found.stdout + &found.stderr), &["env = prod", "/one"]);
    for flag in ["--from-deployment=none", "--copy-labels=team"] {
        assert_eq!(plan.clone().arg(flag).run().expect_code(0).stderr, "");
    }
    install("two", &[]);
    assert_mentions(
        &plan.run().expect_code(0).stderr,
        &["several", "/one", "/two"],
    );
}

#[test]
fn a_reader_needs_no_crd_and_no_right_to_write() {
    let world = private_world();
    world.claim(&[]);
    world.aws.inject(Fault::Deny, Calls::writes());
    let role = parse("examples/permissions/reader.yaml");
    let rules: Vec<_> = rbac::rules_of(&role);
    world
        .command(&["doctor"])
        .user(&world.cluster.user(&rules))
        .run()
        .expect_code(0);

    let reader = world.cluster.user(
        &rules
            .into_iter()
            .filter(|rule| rule.group != "pvc-tagger.io")
            .collect::<Vec<_>>(),
    );
    for command in ["inventory", "audit", "plan"] {
        assert_eq!(
            world
                .command(&[command])
                .user(&reader)
                .run()
                .expect_code(0)
                .stderr,
            ""
        );
    }
    let refused = world
        .command(&["plan"])
        .user(&world.cluster.user(&[]))
        .run()
        .expect_code(2);
    assert_mentions(
        &refused.stderr,
        &["kubectl describe pvc", "pvc-tagger render"],
    );
}

#[test]
fn short_help_fits_a_screen_and_long_help_has_only_flags_that_matter() {
    for command in [
        "render",
        "plan",
        "apply",
        "explain",
        "audit",
        "inventory",
        "doctor",
        "status",
        "approve",
        "untag",
    ] {
        let help = offline(&[command, "-h"]).run().expect_code(0).stdout;
        assert!(
            help.lines().count() <= 30 && help.matches("\n  pvc-tagger ").count() == 2,
            "{help}"
        );
    }
    let help = offline(&["inventory", "--help"])
        .run()
        .expect_code(0)
        .stdout;
    assert!(
        help.contains("--kubeconfig") && !help.contains("--default-tags"),
        "{help}"
    );
}

#[test]
fn untag_shows_equal_changes_once_and_takes_the_applied_annotation_off() {
    let world = world();
    let claims: Vec<_> = (0..12).map(|_| world.claim(&[("team", "a")])).collect();
    world.command(&["apply", "--yes"]).run().expect_code(0);
    claims[0].annotate("k8s-pvc-tagger/applied", Some("{}"));
    let output = world
        .command(&["untag", "--yes", "--lease-lock-namespace", &world.namespace])
        .run()
        .expect_code(0)
        .stdout;
    assert_eq!(output.matches("- team").count(), 1, "{output}");
    assert_mentions(&output, &["12 resources", "GIVE BACK", "Left behind"]);
    assert!(
        !world.api.get(&claims[0].path())["metadata"]["annotations"]
            .to_string()
            .contains("/applied")
    );
}
