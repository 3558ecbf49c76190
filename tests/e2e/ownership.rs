//! Only owned keys are removed, and the record of them survives restarts and crashes.

use std::thread::sleep;
use std::time::Duration;

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{OWNED, TAGS};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::port::Port;
use pvc_tagger_testbed::wait;
use serde_json::{Value, json};

use crate::permissions::expect_patch_status;
use crate::{assert_mentions, lease, policies, world};

#[test]
fn the_record_names_the_resource_and_each_keys_source_and_the_claim_is_not_written() {
    let world = world();
    let claim = world.bind_with(world.spec().tags(&[("team", "a")]), &[("foreign", "1")]);
    let before = world.api.get(&claim.path());
    let tagger = world.controller().arg("--default-tags=env=prod").start();
    world.settle(&tagger);
    let keys = json!({"env": {"source": "flag", "ours": ["prod"]}, "team": {"source": "claim", "ours": ["a"]}});
    assert_eq!(
        claim.record(),
        json!({"v": 3, "resource": claim.resource, "claim": claim.uid, "keys": keys})
    );
    assert_eq!(world.api.get(&claim.path()), before);
    assert_eq!(
        world.api.get(&claim.volume_path())["metadata"]["finalizers"],
        Value::Null
    );
}

#[test]
fn tags_that_the_old_tool_wrote_are_adopted_without_a_write_and_only_once() {
    let world = world();
    let bind = || {
        world.bind_with(
            world.spec().tags(&[("team", "a")]),
            &[("team", "a"), ("foreign", "1")],
        )
    };
    let claim = bind();
    lease::leave_as_the_old_tool(&world);
    let tagger = world.controller().start();
    world.settle(&tagger);
    tagger.expect_log(&["Adopted tags", &claim.resource]);
    assert_eq!(world.aws.count(&Calls::writes().to(&claim.resource)), 0);
    claim.set_tags(&[]);
    world.expect_tags(&claim, &[("foreign", "1")]);
    tagger.stop();

    let later = bind();
    let tagger = world.controller().start();
    world.settle(&tagger);
    later.set_tags(&[]);
    world.settle(&tagger);
    world.assert_tags(&later, &[("team", "a"), ("foreign", "1")]);
}

#[test]
fn without_evidence_an_equal_value_stays_unless_apply_adopts_it() {
    let world = world();
    let claim = world.bind_with(
        world.spec().tags(&[("team", "a"), ("env", "x")]),
        &[("team", "a"), ("env", "x")],
    );
    let tagger = world.controller().start();
    world.settle(&tagger);
    claim.set_tags(&[("team", "a")]);
    world.settle(&tagger);
    tagger.stop();
    world.assert_tags(&claim, &[("team", "a"), ("env", "x")]);

    assert_mentions(
        &world
            .command(&["apply", "--yes", "--adopt"])
            .run()
            .expect_code(0)
            .stdout,
        &["1 tag adopted"],
    );
    claim.set_tags(&[]);
    world
        .command(&["apply", "--yes", "--prune"])
        .run()
        .expect_code(0);
    world.assert_tags(&claim, &[("env", "x")]);
}

#[test]
fn a_repair_of_an_enforced_key_is_warned_of_and_counted() {
    let world = world();
    policies::create(&world, "backup", json!({"enforced": {"backup": "daily"}}));
    let claim = world.claim(&[("team", "a")]);
    let tagger = world.controller().arg("--resync-interval=1s").start();
    world.expect_tags(&claim, &[("backup", "daily"), ("team", "a")]);
    world
        .aws
        .add(&claim.resource, &[("backup", "never"), ("team", "b")]);
    world.expect_tags(&claim, &[("backup", "daily"), ("team", "a")]);
    claim.expect_event("TagRepaired", &["backup", "never"]);
    tagger.expect_metric("guarded_tags_repaired_total", &[], 1);
}

#[test]
fn keys_dropped_from_claims_and_flags_while_it_is_down_are_removed() {
    let world = world();
    let claim = world.bind(
        world
            .spec()
            .tags(&[("kept", "1"), ("dropped", "1")])
            .label("copied", "1"),
    );
    let tagger = world
        .controller()
        .args(["--default-tags=retired=1", "--copy-labels=copied"])
        .start();
    world.expect_tags(
        &claim,
        &[
            ("kept", "1"),
            ("dropped", "1"),
            ("retired", "1"),
            ("copied", "1"),
        ],
    );
    tagger.stop();
    claim.set_tags(&[("kept", "1")]);
    let _tagger = world.controller().start();
    world.expect_tags(&claim, &[("kept", "1")]);
    wait::until_eq("the record", json!({"kept": "claim"}), || claim.sources());
}

#[test]
fn a_restart_with_nothing_to_change_writes_nothing() {
    let world = world();
    let awkward = [("text", " <R&D> \"x\"\n\té "), ("empty", "")];
    let claims = [
        world.claim(&awkward),
        world.bind(
            world
                .spec()
                .access_point(&aws_id("fsap"))
                .tags(&[("a", "1")]),
        ),
    ];
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 2);
    tagger.stop();
    world.assert_tags(&claims[0], &awkward);
    let volumes = || {
        claims
            .each_ref()
            .map(|claim| world.api.get(&claim.volume_path()))
    };
    let before = (world.aws.count(&Calls::writes()), volumes());

    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 2);
    tagger.stop();
    assert_eq!((world.aws.count(&Calls::writes()), volumes()), before);
}

#[test]
fn a_crash_just_after_adding_a_tag_does_not_orphan_it() {
    let world = world();
    // A restarted container keeps its pod's name, and so the Lease.
    let controller = world
        .controller()
        .arg("--lease-id=pod")
        .arg("--lease-duration=1h");
    world
        .aws
        .inject(Fault::HoldReply, Calls::action("CreateTags"));
    let tagger = controller.clone().start();
    let claim = world.claim(&[("short-lived", "1")]);
    world.expect_tags(&claim, &[("short-lived", "1")]);
    tagger.kill();
    assert_eq!(claim.sources(), json!({"short-lived": "claim"}));

    world.aws.heal();
    claim.set_tags(&[]);
    let _tagger = controller.start();
    world.expect_tags(&claim, &[]);
}

#[test]
fn while_the_record_cannot_be_written_only_removals_go_ahead() {
    let world = world();
    let tagger = world.controller().start();
    let claim = world.claim(&[("owned", "1"), ("old", "1")]);
    world.settle(&tagger);
    // A webhook that is down is a passing failure, unlike one that refuses.
    let closed = Port::reserve();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumes"]});
    let webhook = json!({
        "name": "down.example.com",
        "clientConfig": {"url": format!("https://127.0.0.1:{closed}/")},
        "rules": [rule],
        "objectSelector": {"matchLabels": {"testbed/namespace": world.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let configuration = json!({"metadata": {"name": world.namespace}, "webhooks": [webhook]});
    let path = world.create(
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        configuration,
    );
    expect_patch_status(&world, &claim, 500);

    claim.set_tags(&[("owned", "2"), ("new", "1")]);
    claim.expect_event("OwnershipRecord", &[]);
    world.expect_tags(&claim, &[("owned", "1")]);
    assert_eq!(world.aws.count(&Calls::writes().with_key("new")), 0);
    world.api.delete(&path);
    world.expect_tags(&claim, &[("owned", "2"), ("new", "1")]);
}

#[test]
fn a_key_stays_recorded_until_its_removal_has_succeeded() {
    let world = world();
    let controller = world.controller().arg("--lease-id=pod");
    let tagger = controller.clone().start();
    let claim = world.claim(&[("kept", "1"), ("dropped", "1")]);
    world.settle(&tagger);
    world.aws.inject(Fault::Outage, Calls::action("DeleteTags"));
    claim.set_tags(&[("kept", "1")]);
    world.aws.expect_calls(&Calls::action("DeleteTags"), 2);
    tagger.kill();
    assert_eq!(
        claim.sources(),
        json!({"kept": "claim", "dropped": "claim"})
    );

    world.aws.heal();
    let _tagger = controller.start();
    world.expect_tags(&claim, &[("kept", "1")]);
}

#[test]
fn a_removed_key_is_foreign_again() {
    let world = world();
    let tagger = world.controller().arg("--resync-interval=1s").start();
    let claim = world.claim(&[("kept", "1"), ("handed-over", "ours")]);
    world.settle(&tagger);
    claim.set_tags(&[("kept", "1")]);
    wait::until_eq("the record", json!({"kept": "claim"}), || claim.sources());
    world.aws.add(&claim.resource, &[("handed-over", "theirs")]);
    tagger.wait_for_resync();
    world.assert_tags(&claim, &[("kept", "1"), ("handed-over", "theirs")]);
}

#[test]
fn an_unreadable_annotation_keeps_its_keys_across_a_restart() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let tagger = world
        .controller()
        .arg("--default-tags=team=fallback,old=1")
        .start();
    world.expect_tags(&claim, &[("team", "a"), ("old", "1")]);
    tagger.stop();
    claim.annotate(TAGS, Some("{broken"));
    let tagger = world
        .controller()
        .arg("--default-tags=team=fallback,old=1,new=1")
        .start();
    world.settle(&tagger);
    world.assert_tags(&claim, &[("team", "a"), ("old", "1"), ("new", "1")]);
}

#[test]
fn records_of_another_resource_a_newer_version_or_no_sense_remove_nothing() {
    let world = world();
    let bind = |record: &dyn Fn(&str) -> String| {
        let spec = world.spec().tags(&[("wanted", "1")]);
        let record = record(spec.resource());
        world.bind_with(spec.volume_annotation(OWNED, &record), &[("listed", "1")])
    };
    let record = |version: u32, resource: &str| json!({"v": version, "resource": resource, "keys": {"listed": "claim"}});
    let current = bind(&|resource| record(1, resource).to_string());
    let restored = bind(&|_| record(1, &aws_id("vol")).to_string());
    let newer = bind(&|resource| record(99, resource).to_string());
    let damaged = bind(&|_| r#"{"v": 1, "keys": {"listed"#.to_owned());
    let tagger = world.controller().start();
    world.settle(&tagger);

    world.assert_tags(&current, &[("wanted", "1")]);
    for claim in [&restored, &newer, &damaged] {
        world.assert_tags(claim, &[("wanted", "1"), ("listed", "1")]);
    }
    assert_eq!(restored.record()["resource"], restored.resource);
    assert_eq!(newer.record(), record(99, &newer.resource));
    newer.expect_event("OwnershipRecord", &[]);
}

#[test]
fn remove_tags_false_adds_and_changes_but_never_removes() {
    let world = world();
    let tagger = world.controller().arg("--remove-tags=false").start();
    let claim = world.claim(&[("changed", "1"), ("dropped", "1")]);
    world.settle(&tagger);
    claim.set_tags(&[("changed", "2"), ("added", "1")]);
    world.settle(&tagger);
    world.assert_tags(
        &claim,
        &[("changed", "2"), ("added", "1"), ("dropped", "1")],
    );
}

#[test]
fn record_ownership_false_keeps_the_keys_in_memory() {
    let world = world();
    let tagger = world.controller().arg("--record-ownership=false").start();
    let claim = world.claim(&[("a", "1")]);
    world.expect_tags(&claim, &[("a", "1")]);
    claim.set_tags(&[("b", "1")]);
    world.expect_tags(&claim, &[("b", "1")]);
    assert_eq!(claim.record(), Value::Null);
    tagger.expect_metric("degraded", &[], 0);
}

#[test]
fn claims_that_share_a_resource_are_merged_and_the_oldest_wins() {
    let world = world();
    let access_point = aws_id("fsap");
    let sharing = |name| world.spec().name(name).access_point(&access_point);
    let older = world.bind(sharing("z-older").tags(&[("team", "a"), ("from-older", "1")]));
    // Creation times are stored in whole seconds.
    sleep(Duration::from_millis(1100));
    let newer = world.bind(sharing("a-newer").tags(&[("team", "b"), ("from-newer", "1")]));
    let tagger = world.controller().arg("--resync-interval=1s").start();
    world.expect_tags(
        &older,
        &[("team", "a"), ("from-older", "1"), ("from-newer", "1")],
    );
    newer.expect_event("TagConflict", &["team"]);
    tagger.wait_for_resync();
    assert_eq!(world.aws.count(&Calls::writes()), 1);
    assert!(older.events().iter().all(|event| !event.warning));

    older.set_tags(&[]);
    world.expect_tags(&older, &[("team", "b"), ("from-newer", "1")]);
}
