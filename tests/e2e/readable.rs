//! Output that people can read: short at any size, within a terminal's width, and with a word about likely slips.

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::TAGS;
use serde_json::json;

use crate::{assert_mentions, offline, world};

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

#[track_caller]
fn assert_has_row(text: &str, row: &str) {
    assert!(
        text.lines().any(|line| words(line) == words(row)),
        "{row:?} is missing from:\n{text}"
    );
}

#[test]
fn plan_shows_equal_changes_once_with_losses_first_and_totals_last() {
    let world = world();
    let losing = world.claim(&[("stale", "1")]);
    world.command(&["apply", "--yes"]).run().expect_code(0);
    losing.annotate(TAGS, None);
    world.bind_with(world.spec(), &[("env", "theirs")]);
    let claims: Vec<_> = (0..18).map(|_| world.bind(world.spec())).collect();

    let plan = world.command(&["plan", "--default-tags=env=prod,claim={{ .Name }}"]);
    let text = plan.run().expect_code(1).stdout;
    let order = [
        "- stale",
        "overwrites \"theirs\"",
        "20 resources",
        "19 resources",
        "+ env = prod",
        "KEY",
        "Plan:",
    ];
    assert!(
        order.map(|part| text.find(part).expect(part)).is_sorted(),
        "{text}"
    );
    assert!(
        text.lines().count() < 35 && text.matches("+ env = prod").count() == 1,
        "{text}"
    );
    assert_has_row(&text, "env 19 1 0 1 0");

    let wide = plan.arg("--wide").run().expect_code(1).stdout;
    for claim in claims {
        assert_mentions(
            &wide,
            &[&claim.resource, &format!("+ claim = {}", claim.name)],
        );
    }
}

#[test]
fn markdown_keeps_users_text_as_text_and_fits_a_comment() {
    let world = world();
    world.claim(&[("a|b", "<img src=x> @all [a](http://b) `c`")]);
    let plan = world.command(&["plan", "--output=markdown"]);
    let text = plan.run().expect_code(1).stdout;
    assert_mentions(
        &text,
        &["| <code>a&#124;b</code> | 1 | 0 |", "&lt;img src=x&gt;"],
    );
    assert!(
        ["<img", "@all", "](", "`"]
            .iter()
            .all(|markup| !text.contains(markup)),
        "{text}"
    );

    for claim in 0..8 {
        let keys: Vec<String> = (0..40).map(|key| format!("key-{claim}-{key}")).collect();
        let value = "v".repeat(250);
        world.claim(
            &keys
                .iter()
                .map(|key| (key.as_str(), value.as_str()))
                .collect::<Vec<_>>(),
        );
    }
    let text = plan.run().expect_code(1).stdout;
    assert!(
        text.len() < 65_536 && text.contains("left out"),
        "{}",
        text.len()
    );
    assert!(plan.arg("--wide").run().stdout.len() > 65_536);
}

#[test]
fn removals_for_want_of_the_controllers_flags_are_pointed_out() {
    let world = world();
    let claim = world.bind(world.spec().label("app", "db").tags(&[("own", "1")]));
    let flags = ["--default-tags=env=prod", "--copy-labels=app"];
    world
        .command(&["apply", "--yes"])
        .args(flags)
        .run()
        .expect_code(0);
    claim.annotate(TAGS, None);

    assert_mentions(
        &world.command(&["plan"]).run().expect_code(1).stderr,
        &["2 tags", "--from-deployment"],
    );
    assert_mentions(
        &world.command(&["plan", "-o=markdown"]).run().stdout,
        &["--from-deployment"],
    );
    let meant = world
        .command(&["plan", "--default-tags=tier=a", "--copy-labels=team"])
        .run()
        .expect_code(1);
    assert!(!meant.stderr.contains("--from-deployment"), "{meant:?}");
}

#[test]
fn audit_groups_its_findings_totals_them_and_takes_only_some() {
    let world = world();
    let claims: Vec<_> = (0..12).map(|_| world.bind(world.spec())).collect();
    let gone = world.spec().create(&world.api);
    let audit = world.command(&["audit", "--require=owner,team"]);
    let text = audit.run().expect_code(1).stdout;
    assert!(text.lines().count() < 25, "{text}");
    assert_has_row(&text, "missing-tag 24 12 120");
    assert_has_row(&text, "gone 1 1 10");
    let wide = audit.clone().arg("--wide").run().stdout;
    assert!(
        claims.iter().all(|claim| wide.contains(&claim.resource)),
        "{wide}"
    );

    let only = audit
        .clone()
        .args(["--only=gone,drift", "-o=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        only["totals"],
        json!([{"kind": "gone", "findings": 1, "volumes": 1, "gib": 10.0}])
    );
    assert_eq!(only["findings"][0]["resource"], gone.resource);
    audit.clone().arg("--only=released").run().expect_code(0);
    assert_mentions(
        &audit
            .clone()
            .arg("--only=orphan")
            .run()
            .expect_code(2)
            .stderr,
        &["--cluster-name"],
    );

    world.aws.inject(Fault::Deny, Calls::reads());
    assert_mentions(
        &audit.arg("--only=missing-tag").run().expect_code(2).stderr,
        &["--only=unknown"],
    );
}

#[test]
fn audit_warns_of_a_required_item_or_a_cluster_name_that_can_match_nothing() {
    let world = world();
    world.bind_with(
        world.spec(),
        &[
            ("KubernetesCluster", "prod"),
            ("CSIVolumeName", "pv"),
            ("cost center", "1"),
        ],
    );
    let slips = world
        .command(&["audit", "--require=team=a,aws:b", "--cluster-name=prdo"])
        .run();
    assert_mentions(&slips.stderr, &["\"team=a\"", "\"aws:b\"", "\"prdo\""]);
    let sound = world
        .command(&["audit", "--require=cost center", "--cluster-name=prod"])
        .run()
        .expect_code(0);
    assert_eq!(sound.stderr, "");
}

#[test]
fn an_item_of_a_copy_list_that_cannot_be_a_key_gets_a_warning() {
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}});
    let stderr = |flag| {
        offline(&["render", "-f", "-", flag])
            .stdin(claim.to_string())
            .run()
            .expect_code(0)
            .stderr
    };
    for (flag, item) in [
        ("--copy-labels=app, team", "\" team\""),
        ("--copy-labels=app,*", "\"*\""),
        ("--copy-annotations=*", "\"*\""),
        ("--copy-namespace-labels=team=a", "\"team=a\""),
    ] {
        assert_mentions(&stderr(flag), &["cannot be a key", item]);
    }
    for flag in [
        "--copy-labels=*",
        "--copy-labels=app.kubernetes.io/name,Cost_Center",
    ] {
        assert!(!stderr(flag).contains("cannot be a key"), "{flag}");
    }
}

#[test]
fn no_command_breaks_a_word_at_80_columns() {
    let world = world();
    let sentence =
        "a value of so many words that no line of a narrow terminal could hold it with its key";
    let claim = world.bind_with(
        world.spec().tags(&[("purpose", sentence), ("Name", "x")]),
        &[("purpose", "old")],
    );
    let manifest = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&manifest, world.api.get(&claim.path()).to_string()).unwrap();
    let commands: [&[&str]; 8] = [
        &["plan"],
        &["apply", "--dry-run"],
        &["explain", &claim.name, "-n", &claim.namespace],
        &["audit", "--cluster-name=none"],
        &["doctor"],
        &["status"],
        &["render", "-f", manifest.path().to_str().unwrap()],
        &["plan", "--without=a-kind-that-nobody-has-heard-of/name"],
    ];
    for arguments in commands {
        let command = world
            .command(arguments)
            .env("NO_COLOR", "1")
            .flag("lease-lock-namespace", &world.namespace);
        let piped = command.run();
        let shown = command.in_terminal_of(80).run().stdout;
        // What precedes the last carriage return of a line is a progress bar.
        let lines: Vec<&str> = shown
            .lines()
            .filter_map(|line| line.rsplit(['\r']).next())
            .collect();
        let lines: Vec<&str> = lines
            .iter()
            .filter_map(|line| line.rsplit("\u{1b}[2K").next())
            .collect();
        assert!(
            lines.iter().all(|line| line.chars().count() <= 80),
            "{arguments:?}:\n{shown}"
        );
        let shown_words: Vec<&str> = lines.iter().flat_map(|line| words(line)).collect();
        for word in words(&piped.stdout)
            .into_iter()
            .chain(words(&piped.stderr))
            .filter(|word| word.len() < 60)
        {
            assert!(
                shown_words.contains(&word),
                "{word:?} is broken in:\n{shown}"
            );
        }
    }
}
