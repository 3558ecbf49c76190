//! What the commands say of backups.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault, Service};
use pvc_tagger_testbed::names::aws_id;
use serde_json::{Value, json};

use crate::{assert_mentions, world};

fn backup_of(world: &World, resource: &str) -> Value {
    let report = world
        .command(&["inventory", "-o", "json"])
        .run()
        .expect_code(0)
        .json();
    report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["resource"] == resource)
        .unwrap()["backup"]
        .clone()
}

#[test]
fn every_plan_is_read_through_pages_and_throttling() {
    let world = world();
    for number in 0..5 {
        world
            .aws
            .add_backup_plan_by_tag(&format!("plan-{number}"), "plan", &number.to_string());
        world
            .aws
            .add_backup_plan_by_tag("aws/efs/many", "selection", &number.to_string());
    }
    world.aws.add_lifecycle_policy(
        "policy-1",
        json!({"ResourceTypes": ["VOLUME"], "TargetTags": [{"Key": "plan", "Value": "4"}]}),
    );
    let claim = world.bind_with(world.spec(), &[("plan", "4"), ("selection", "4")]);
    for time in ["2024-03-05T04:00:00Z", "2024-03-01T04:00:00Z"] {
        let snapshot = aws_id("snap");
        world.aws.add_snapshot(&claim.resource, &snapshot, &[]);
        world.aws.date_snapshot(&snapshot, time);
    }
    world
        .aws
        .inject_times(Fault::Throttle, Calls::all().of(Service::Backup), 4);
    assert_eq!(
        backup_of(&world, &claim.resource),
        json!({"state": "covered", "plans": ["aws/efs/many", "plan-4", "policy-1"], "lastSnapshot": "2024-03-05T04:00:00Z"})
    );
    let stale = world
        .command(&["audit", "--require-backup=48h", "-o", "json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(stale["findings"][0]["kind"], "stale-backup");
}

#[test]
fn without_the_rights_there_is_one_note_and_nothing_is_uncovered() {
    let world = world();
    let claim = world.claim(&[]);
    assert_eq!(backup_of(&world, &claim.resource)["state"], "uncovered");
    world.aws.inject(Fault::Deny, Calls::all().of(Service::Dlm));
    assert_eq!(backup_of(&world, &claim.resource)["state"], "unknown");
    assert_eq!(
        world
            .command(&["inventory"])
            .run()
            .expect_code(0)
            .stderr
            .matches("about backups")
            .count(),
        1
    );
    world
        .command(&["audit", "--require-backup"])
        .run()
        .expect_code(2);

    let asked = world.aws.count(&Calls::all().of(Service::Dlm));
    assert_eq!(
        world
            .command(&["inventory", "--backups=false"])
            .run()
            .expect_code(0)
            .stderr,
        ""
    );
    assert_eq!(world.aws.count(&Calls::all().of(Service::Dlm)), asked);
}

#[test]
fn a_slip_shows_in_plan_untag_audit_explain_and_doctor() {
    let world = world();
    world
        .aws
        .add_backup_plan_by_tag("nightly", "backup", "daily");
    world.aws.add_lifecycle_policy(
        "policy-1",
        json!({"ResourceTypes": ["VOLUME"], "TargetTags": [{"Key": "snap", "Value": "on"}]}),
    );
    let claims = [
        &[("backup", "daily")][..],
        &[("backup", "daily"), ("snap", "on")],
    ]
    .map(|tags| world.claim(tags));
    assert_mentions(
        &world
            .command(&["apply", "--yes"])
            .run()
            .expect_code(0)
            .stdout,
        &["2 volumes join the backup plan nightly."],
    );
    let explain = || {
        world
            .command(&["explain", &claims[0].resource])
            .run()
            .expect_code(0)
            .stdout
    };
    assert_mentions(&explain(), &["\"nightly\" selects it by backup=daily"]);
    assert_mentions(
        &world.command(&["untag", "--dry-run"]).run().stdout,
        &["policy-1; 1 would have none", "stop deleting"],
    );

    claims[0].set_tags(&[("backup", "dialy")]);
    claims[1].set_tags(&[("backup", "dialy"), ("snap", "on")]);
    let lead = "2 volumes leave the backup plan nightly; 1 would have none.";
    assert!(
        world
            .command(&["plan"])
            .run()
            .expect_code(1)
            .stdout
            .starts_with(lead)
    );
    assert_mentions(
        &world.command(&["plan", "-o", "markdown"]).run().stdout,
        &[lead],
    );

    world.command(&["apply", "--yes"]).run().expect_code(0);
    world.command(&["audit"]).run().expect_code(0);
    let findings = world
        .command(&["audit", "--require-backup", "-o", "json"])
        .run()
        .expect_code(1)
        .json()["findings"]
        .take();
    assert_eq!(
        (findings.as_array().unwrap().len(), &findings[0]["kind"]),
        (1, &json!("no-backup"))
    );
    assert_mentions(
        findings[0]["detail"].as_str().unwrap(),
        &["backup=dialy", "wants backup=daily"],
    );
    assert_mentions(&explain(), &["No plan selects it", "wants backup=daily"]);
    assert_mentions(
        &world.command(&["doctor"]).run().stdout,
        &["--protect-tags=backup,snap"],
    );
}

#[test]
fn leaving_a_plan_whose_opt_in_is_unknown_is_told_too() {
    let world = world();
    world.aws.add_backup_plan_by_tag("daily", "backup", "daily");
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeRegionSettings"));
    world.bind_with(
        world.spec().tags(&[("backup", "dialy")]),
        &[("backup", "daily")],
    );
    assert_mentions(
        &world.command(&["plan"]).run().stdout,
        &["1 volume leaves the backup plan daily; 1 would have none."],
    );
}

#[test]
fn the_nearest_plan_may_want_several_tags() {
    let world = world();
    let equals = [("env", "prod"), ("backup", "daily")].map(|(key, value)| json!({"ConditionKey": format!("aws:ResourceTag/{key}"), "ConditionValue": value}));
    world.aws.add_backup_selection(
        "prod",
        json!({"Resources": ["*"], "Conditions": {"StringEquals": equals}}),
    );
    world.bind_with(world.spec(), &[("backup", "dialy")]);
    assert_mentions(
        &world.command(&["audit", "--require-backup"]).run().stdout,
        &["wants backup=daily and env=prod"],
    );
}
