//! What every subcommand owes its user: clear failures, safe output, and a place in the shell.

use std::fs;
use std::os::unix::fs::symlink;

use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::port::Port;
use pvc_tagger_testbed::process::Process;
use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::tagger::{Launch, Output};
use pvc_tagger_testbed::tools::KUBECTL;
use pvc_tagger_testbed::wait::PATIENCE;
use serde_json::json;

use crate::{BINARY, assert_mentions, offline, world};

#[track_caller]
fn assert_one_sentence(output: Output, cause: &str) {
    let output = output.expect_code(2);
    assert_mentions(&output.stderr, &[cause]);
    assert!(
        output.stdout.is_empty() && output.stderr.lines().count() == 1 && output.stderr.len() < 400,
        "{output:#?}"
    );
}

#[test]
fn an_unreachable_cluster_is_one_sentence() {
    let world = world();
    let (dir, closed) = (scratch_dir(), Port::reserve());
    let address = format!("127.0.0.1:{closed}");
    let config = fs::read_to_string(world.cluster.admin().kubeconfig).unwrap();
    let kubeconfig = dir.path().join("config");
    fs::write(
        &kubeconfig,
        config.replace(world.api.url(), &format!("https://{address}")),
    )
    .unwrap();
    for arguments in [
        &["plan"][..],
        &["apply", "--yes"],
        &["explain", "shop/data"],
        &["audit"],
    ] {
        assert_one_sentence(
            world
                .command(arguments)
                .flag("kubeconfig", &kubeconfig)
                .run(),
            &address,
        );
    }
    assert_one_sentence(
        world.command(&["plan"]).without_flag("kubeconfig").run(),
        "kubeconfig",
    );
}

#[test]
fn missing_credentials_are_one_sentence() {
    let world = world();
    world.claim(&[("a", "1")]);
    for command in ["plan", "audit"] {
        let anonymous = world
            .command(&[command])
            .without_env("AWS_ACCESS_KEY_ID")
            .without_env("AWS_SECRET_ACCESS_KEY");
        assert_one_sentence(anonymous.run(), "credentials");
    }
}

#[test]
fn a_mistyped_profile_is_named() {
    let world = world();
    world.claim(&[("a", "1")]);
    let dir = scratch_dir();
    let config = dir.path().join("config");
    fs::write(&config, "[profile prod]\noutput = json\n").unwrap();
    let plan = |profile| {
        world
            .command(&["plan"])
            .env("AWS_CONFIG_FILE", &config)
            .env("AWS_PROFILE", profile)
    };
    let anonymous = |launch: Launch| {
        launch
            .without_env("AWS_ACCESS_KEY_ID")
            .without_env("AWS_SECRET_ACCESS_KEY")
    };
    assert_one_sentence(
        plan("prdo").without_env("AWS_REGION").run(),
        r#"AWS_PROFILE is "prdo""#,
    );
    assert_one_sentence(anonymous(plan("prdo")).run(), r#"AWS_PROFILE is "prdo""#);
    assert_one_sentence(
        plan("prod").without_env("AWS_REGION").run(),
        "no AWS region",
    );
    plan("prdo").run().expect_code(1);
}

#[test]
fn control_characters_in_tags_never_reach_the_terminal() {
    let world = world();
    let wanted = [
        ("bell\u{7}", "1"),
        ("title", "\u{1b}]0;x\u{7}"),
        ("return", "a\rb"),
        ("csi", "\u{9b}2J"),
    ];
    let claim = world.bind_with(world.spec().tags(&wanted), &[("csi", "\u{9b}1J\r")]);
    let target = format!("{}/{}", claim.namespace, claim.name);
    let render = offline(&["render", "-f", "-"]).stdin(world.api.get(&claim.path()).to_string());
    let commands = [
        &["plan"][..],
        &["explain", &target],
        &["audit"],
        &["apply", "--yes"],
    ]
    .map(|words| world.command(words));
    for launch in [render].into_iter().chain(commands) {
        // Forcing colour keeps the output from being stripped on its way out, and NO_COLOR must still win.
        let output = launch.env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1").run();
        assert_mentions(&output.stdout, &["csi"]);
        assert!(
            output
                .stdout
                .chars()
                .chain(output.stderr.chars())
                .all(|c| c == '\n' || !c.is_control()),
            "{output:?}"
        );
    }
}

#[test]
fn colour_needs_a_terminal_and_honours_no_color() {
    let world = world();
    world.claim(&[("a", "1")]);
    let colour = |launch: Launch| launch.run().expect_code(1).stdout.contains("\u{1b}[3");
    let plan = world.command(&["plan"]);
    assert!(colour(plan.clone().in_terminal()));
    assert!(!colour(plan.clone().in_terminal().env("NO_COLOR", "1")));
    assert!(!colour(plan));
}

#[test]
fn a_closed_pipe_is_not_a_panic() {
    let metadata = json!({"name": "data", "annotations": {TAGS: "a=1"}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
    for arguments in [
        &["render", "-f", "-"][..],
        &["render", "-f", "-", "--output=json"],
        &["crd"],
        &["completions", "bash"],
    ] {
        let dir = scratch_dir();
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = offline(arguments)
            .stdin(claim.to_string())
            .command(dir.path());
        let status = Process::spawn(command.stdout(writer))
            .unwrap()
            .wait(PATIENCE)
            .unwrap();
        assert_eq!(
            fs::read_to_string(dir.path().join("stderr")).unwrap(),
            "",
            "{arguments:?}"
        );
        assert_ne!(status.code(), Some(101), "{arguments:?}");
    }
}

#[test]
fn completions_cover_subcommands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = offline(&["completions", shell]).run().expect_code(0).stdout;
        assert_mentions(&script, &["pvc-tagger", "explain", "default-tags", "prune"]);
    }
    offline(&["completions", "no-such-shell"])
        .run()
        .expect_code(2);
}

#[test]
fn bash_completes_the_flags_of_a_subcommand() {
    let script = offline(&["completions", "bash"])
        .run()
        .expect_code(0)
        .stdout;
    let tab = "COMP_WORDS=(pvc-tagger apply --pru); COMP_CWORD=2; _pvc__tagger pvc-tagger --pru apply; echo $COMPREPLY";
    assert_eq!(
        Launch::new("/bin/bash")
            .stdin(script + tab)
            .run()
            .expect_code(0)
            .stdout,
        "--prune\n"
    );
}

#[test]
fn a_typing_mistake_is_not_blamed_on_the_environment() {
    for (arguments, advice) in [
        (&["paln"][..], "plan"),
        (&["explain"], "CLAIM"),
        (&["plan", "--defualt-tags"], "default"),
    ] {
        let error = offline(arguments)
            .env("AWS_REGION", "us-east-1")
            .run()
            .expect_code(2)
            .stderr;
        assert!(
            error.contains(advice) && !error.contains("--region"),
            "{error}"
        );
    }
}

#[test]
fn a_mistyped_namespace_does_not_pass_as_clean() {
    let world = world();
    for command in ["plan", "apply", "audit"] {
        assert_one_sentence(
            world
                .command(&[command, "-n", "paymnets"])
                .without_flag("watch-namespace")
                .run(),
            "paymnets",
        );
    }
}

#[test]
fn it_works_as_a_kubectl_plugin() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let dir = scratch_dir();
    symlink(BINARY, dir.path().join("kubectl-pvc_tagger")).unwrap();
    let kubectl = Launch::new(KUBECTL.path().unwrap())
        .aws(&world.aws.url())
        .env("PATH", dir.path())
        .env("KUBECONFIG", world.cluster.admin().kubeconfig)
        .args([
            "pvc-tagger",
            "plan",
            "-n",
            &world.namespace,
            "--context",
            "testbed",
        ]);
    assert_mentions(&kubectl.run().expect_code(1).stdout, &[&claim.resource]);
}

#[test]
fn a_missing_lease_is_one_sentence() {
    let world = world();
    for arguments in [&["status"][..], &["approve", "1"], &["pause"], &["resume"]] {
        assert_one_sentence(
            crate::steering::command(&world, arguments).run(),
            "no Lease k8s-pvc-tagger",
        );
    }
}
