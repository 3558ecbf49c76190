//! Released volumes and other tools' snapshots gain the keys that they lack.

use pvc_tagger_core::model::{RELEASED_SINCE, UNUSED_SINCE};
use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{Claim, EBS, IGNORE, TAGS};
use pvc_tagger_testbed::iam::{Request, Role};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tags::Pairs;
use pvc_tagger_testbed::wait::until;
use serde_json::json;

use super::{LONG_AGO, marking, today};
use crate::chart::{parse, read, render};
use crate::snapshots::DRIVER_TAG;
use crate::{assert_mentions, doctor, world};

fn snapshot(world: &World, claim: &Claim, existing: Pairs) -> String {
    let id = aws_id("snap");
    world.aws.add_snapshot(&claim.resource, &id, existing);
    id
}

fn copying(launch: Launch) -> Launch {
    launch
        .flag("tag-other-snapshots", "team, env")
        .flag("resync-interval", "1s")
}

#[test]
fn a_released_volume_gains_the_operators_tags_and_loses_none() {
    let world = world();
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("unit=shop"));
    let claim = world.bind_with(world.spec().tags(&[("team", "a")]), &[("env", "theirs")]);
    claim.delete();
    let defaults = "env=prod,was={{ .Name }},class={{ .StorageClass }}";
    let controller = world
        .controller()
        .arg("--tag-released-volumes")
        .flag("default-tags", defaults);

    let dry_run = controller.clone().arg("--dry-run").start();
    dry_run.expect_log(&["Dry run: would change tags", &claim.resource, &claim.name]);
    dry_run.stop();
    assert_eq!(world.aws.count(&Calls::writes()), 0);

    let expected = [
        ("env", "theirs"),
        ("was", &claim.name),
        ("class", "gp3"),
        ("unit", "shop"),
    ];
    let tagger = controller.flag("resync-interval", "1s").start();
    world.expect_tags(&claim, &expected);
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("site=new"));
    world.expect_tags(&claim, &[&expected[..], &[("site", "new")]].concat());
    tagger.expect_metric(
        "unclaimed_updates_total",
        &[("target", "volume"), ("status", "success")],
        2,
    );
    assert_eq!(
        claim.sources(),
        json!({"class": "flag", "was": "flag", "unit": "namespace", "site": "namespace"})
    );
}

#[test]
fn a_refused_key_is_not_tried_again_and_keeps_no_mark_on_a_volume_in_use() {
    let world = world();
    let claim = world.claim(&[]);
    world.aws.detach(&claim.resource);
    claim.delete_at(LONG_AGO);
    let refused = Calls::writes().with_key("env");
    world.aws.inject(Fault::Deny, refused.clone());
    let tagger = marking(world.controller())
        .args(["--tag-released-volumes", "--default-tags=env=x"])
        .start();
    world.expect_tags(&claim, &[(RELEASED_SINCE, "2020-01-01")]);
    tagger.expect_metric("unclaimed_updates_total", &[("status", "error")], 1);

    let tries = world.aws.count(&refused);
    world.aws.attach(&claim.resource);
    world.expect_tags(&claim, &[]);
    (0..2).for_each(|_| tagger.wait_for_resync());
    assert_eq!(world.aws.count(&refused), tries);
}

#[test]
fn an_outage_is_logged_once_for_all_released_volumes() {
    let world = world();
    (0..3).for_each(|_| world.claim(&[]).delete());
    world.aws.inject(Fault::Outage, Calls::reads());
    let tagger = marking(world.controller()).start();
    until("two looks have failed", || {
        tagger.metric("unclaimed_updates_total", &[("status", "error")]) >= 6.0
    });
    assert_eq!(
        tagger.log().matches("ec2:DescribeVolumes").count(),
        1,
        "{}",
        tagger.log()
    );
}

#[test]
fn a_claim_that_arrives_during_the_write_of_a_mark_has_the_last_word() {
    let (today, world) = (today(), world());
    let old = world.claim(&[]);
    world.aws.detach(&old.resource);
    old.delete();
    world.aws.inject_times(
        Fault::HoldReply,
        Calls::writes().with_key(RELEASED_SINCE),
        1,
    );
    let tagger = world.controller().arg("--lifecycle-tags").start();
    world.expect_tags(&old, &[(RELEASED_SINCE, &today)]);

    let new = world.bind(world.spec().csi(EBS, &old.resource).tags(&[("team", "a")]));
    tagger.expect_metric("queue_depth", &[("priority", "urgent")], 1);
    world.aws.heal();
    world.expect_tags(&new, &[("team", "a")]);
}

#[test]
fn snapshots_are_found_in_bulk_and_tagged_in_batches_within_the_sample_policy() {
    let world = world();
    let claims = [(); 4].map(|()| {
        world.bind_with(
            world.spec().tags(&[("team", "a"), ("app", "db")]),
            &[("env", "x")],
        )
    });
    let bare: Vec<_> = claims
        .iter()
        .cycle()
        .take(40)
        .map(|claim| snapshot(&world, claim, &[]))
        .collect();
    let partly = snapshot(&world, &claims[0], &[("env", "")]);
    let ignored = world.bind_with(world.spec().annotation(IGNORE, ""), &[("team", "b")]);
    let stranger = aws_id("snap");
    world.aws.add_snapshot(&aws_id("vol"), &stranger, &[]);
    let left_alone = [
        snapshot(&world, &claims[0], &[DRIVER_TAG]),
        snapshot(&world, &ignored, &[]),
        stranger,
    ];
    world.aws.set_page_size(20);

    let tagger = copying(world.controller())
        .flag("resync-interval", "1h")
        .start();
    for id in &bare {
        world.aws.expect_tags(id, &[("team", "a"), ("env", "x")]);
    }
    world
        .aws
        .expect_tags(&partly, &[("team", "a"), ("env", "")]);
    tagger.expect_metric(
        "unclaimed_updates_total",
        &[("target", "snapshot"), ("status", "success")],
        41,
    );
    for id in &left_alone {
        assert_eq!(world.aws.count(&Calls::writes().to(id)), 0);
    }

    let mut calls = world.aws.calls(&Calls::all());
    calls.retain(|call| {
        call.action == "DescribeSnapshots"
            || call.resources.iter().any(|id| id.starts_with("snap-"))
    });
    assert!(calls.len() <= 10, "{calls:#?}");
    let role = Role::with(&[parse("examples/iam/policy-other-snapshots.json")]);
    calls
        .iter()
        .flat_map(Request::for_call)
        .for_each(|request| assert!(role.allows(&request), "{request:?}"));
}

#[test]
fn a_snapshot_becomes_another_tools_when_its_content_is_gone() {
    let world = world();
    let claim = world.bind_with(world.spec(), &[("team", "a")]);
    let (named, kept) = (
        snapshot(&world, &claim, &[]),
        snapshot(&world, &claim, &[DRIVER_TAG]),
    );
    world.snapshot_content(EBS, json!({"snapshotHandle": named}), Some(&named));
    let tagger = copying(world.controller()).arg("--tag-snapshots").start();
    world.aws.expect_tags(&kept, &[DRIVER_TAG, ("team", "a")]);
    tagger.wait_for_resync();
    assert_eq!(world.aws.count(&Calls::writes().to(&named)), 0);
}

#[test]
fn a_refusal_is_counted_once_and_stops_no_other_snapshot() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let [refused, accepted] = [(); 2].map(|()| snapshot(&world, &claim, &[]));
    world.aws.inject(Fault::Deny, Calls::writes().to(&refused));
    let tagger = copying(world.controller()).start();
    world.aws.expect_tags(&accepted, &[("team", "a")]);
    tagger.expect_metric("unclaimed_updates_total", &[("status", "error")], 1);
    tagger.expect_log(&[&refused, "ec2:CreateTags"]);

    let tries = world.aws.count(&Calls::writes().to(&refused));
    world
        .aws
        .expect_tags(&snapshot(&world, &claim, &[]), &[("team", "a")]);
    (0..2).for_each(|_| tagger.wait_for_resync());
    assert_eq!(world.aws.count(&Calls::writes().to(&refused)), tries);
}

#[test]
fn a_denied_search_warns_once_and_doctor_and_plan_name_it() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let id = snapshot(&world, &claim, &[]);
    assert_mentions(
        &copying(doctor::doctor(&world)).run().expect_code(0).stdout,
        &["ec2:DescribeSnapshots"],
    );
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeSnapshots"));
    let checkup = copying(doctor::doctor(&world)).run().expect_code(1);
    assert_mentions(
        &checkup.stdout,
        &["allow ec2:DescribeSnapshots", "snapshots are not tagged"],
    );
    assert_mentions(
        &copying(world.command(&["plan"]))
            .run()
            .expect_code(2)
            .stdout,
        &["ec2:DescribeSnapshots"],
    );

    let searches = world.aws.count(&Calls::action("DescribeSnapshots"));
    let tagger = copying(world.controller()).start();
    world.expect_tags(&claim, &[("team", "a")]);
    world
        .aws
        .expect_calls(&Calls::action("DescribeSnapshots"), searches + 3);
    world.aws.heal();
    world.aws.expect_tags(&id, &[("team", "a")]);
    assert_eq!(tagger.log().matches("Cannot search").count(), 1);
}

#[test]
fn apply_gives_a_snapshot_the_value_that_its_volume_is_about_to_have() {
    let world = world();
    let claim = world.bind_with(world.spec().tags(&[("team", "new")]), &[("team", "old")]);
    let released = world.claim(&[]);
    released.delete();
    let (of_claim, of_released) = (
        snapshot(&world, &claim, &[]),
        snapshot(&world, &released, &[]),
    );
    let command = |arguments| {
        copying(world.command(arguments)).args(["--tag-released-volumes", "--default-tags=env=x"])
    };
    assert_mentions(
        &command(&["plan", "--wide"]).run().expect_code(1).stdout,
        &[&of_claim, &released.resource],
    );
    command(&["apply", "--yes"]).run().expect_code(0);
    world
        .aws
        .expect_tags(&of_claim, &[("team", "new"), ("env", "x")]);
    world.aws.expect_tags(&of_released, &[("env", "x")]);
    command(&["plan"]).run().expect_code(0);
}

#[test]
fn apply_gives_a_snapshot_no_value_that_its_volume_was_refused() {
    let world = world();
    let (claim, released) = (
        world.bind_with(world.spec(), &[("env", "old")]),
        world.claim(&[]),
    );
    released.delete();
    let snapshots = [&claim, &released].map(|claim| snapshot(&world, claim, &[]));
    for volume in [&claim, &released] {
        world
            .aws
            .inject(Fault::Deny, Calls::writes().to(&volume.resource));
    }
    let apply = copying(world.command(&[
        "apply",
        "--yes",
        "--tag-released-volumes",
        "--default-tags=env=new",
    ]));
    apply.run().expect_code(2);
    for id in &snapshots {
        assert_eq!(world.aws.count(&Calls::writes().to(id)), 0);
    }
}

#[test]
fn a_slow_apply_overwrites_no_key_and_marks_no_volume_that_came_into_use_meanwhile() {
    let world = world();
    let (claim, released) = (world.claim(&[]), world.claim(&[]));
    let idle = world.bind_with(world.spec(), &[("env", "ours"), ("team", "a")]);
    idle.set_unused(true, LONG_AGO);
    world.aws.detach(&idle.resource);
    world.aws.detach(&released.resource);
    released.delete_at(LONG_AGO);
    let first_read = Calls::reads().to(&claim.resource);
    world
        .aws
        .inject_times(Fault::HoldReply, first_read.clone(), 1);
    let flags = [
        "--lifecycle-tags",
        "--unused-after=0s",
        "--tag-released-volumes",
        "--default-tags=env=ours,team=a",
    ];
    let apply = world.command(&["apply", "--yes"]).args(flags);
    let applying = std::thread::spawn(move || apply.run());
    world.aws.expect_calls(&first_read, 1);

    world.aws.add(&released.resource, &[("env", "theirs")]);
    world.aws.attach(&released.resource);
    idle.set_unused(false, LONG_AGO);
    world.aws.heal();
    assert_mentions(
        &applying.join().unwrap().expect_code(0).stdout,
        &["Applied to 1 resource; 2 not confirmed."],
    );
    world.assert_tags(&idle, &[("env", "ours"), ("team", "a")]);
    world.assert_tags(&released, &[("env", "theirs"), ("team", "a")]);
}

#[test]
fn doctor_tries_only_the_keys_that_snapshots_are_to_get() {
    let world = world();
    world.claim(&[]);
    let sample_snapshot = "snap-00000000000000000";
    world.aws.inject(
        Fault::Deny,
        Calls::writes()
            .to(sample_snapshot)
            .with_key("pvc-tagger-doctor"),
    );
    copying(doctor::doctor(&world)).run().expect_code(0);
    world
        .aws
        .inject(Fault::Deny, Calls::writes().with_key("env"));
    assert_mentions(
        &copying(doctor::doctor(&world)).run().expect_code(1).stdout,
        &["snapshots are not tagged"],
    );
}

#[test]
fn keys_that_must_not_reach_a_snapshot_are_refused_at_the_start() {
    let world = world();
    for key in [UNUSED_SINCE, "CSIVolumeName", "aws:backup", "*", "true"] {
        let output = world
            .command(&["plan"])
            .flag("tag-other-snapshots", format!("team,{key}"))
            .run()
            .expect_code(2);
        assert_mentions(&output.stderr, &["--tag-other-snapshots", key]);
    }
}

#[test]
fn the_chart_passes_its_values_on() {
    let flags = [
        "--lifecycle-tags=true",
        "--unused-after=14d",
        "--tag-released-volumes=true",
    ];
    let (on, off) = (
        render(&read("examples/values/lifecycle.yaml")),
        render("{}"),
    );
    for flag in flags.iter().chain(&["--tag-other-snapshots=team,env"]) {
        assert!(on.args().contains(flag), "{flag} is missing");
        let name = flag.split('=').next().unwrap();
        assert!(!off.args().iter().any(|argument| argument.starts_with(name)));
    }
    assert!(
        render("tagOtherSnapshots: 'team,env'")
            .args()
            .contains(&"--tag-other-snapshots=team,env")
    );
}

#[test]
fn a_released_volume_gains_no_value_that_a_policy_forbids() {
    let world = world();
    crate::policies::create(
        &world,
        "rules",
        json!({"rules": {"env": {"values": ["prod"]}}}),
    );
    let claim = world.claim(&[]);
    claim.delete();
    let _tagger = world
        .controller()
        .args(["--tag-released-volumes", "--default-tags=env=test,team=a"])
        .start();
    world.expect_tags(&claim, &[("team", "a")]);
}
