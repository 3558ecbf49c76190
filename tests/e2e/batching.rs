//! How many calls the work takes, and in which order it is done.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec};
use pvc_tagger_testbed::quota::Quota;

use crate::world;

const OWN_NAME: &str = "--default-tags=claim={{ .Name }}";
/// So slow that a backlog of [`BACKLOG`] claims lasts a minute.
const TRICKLE: [&str; 2] = ["--cloud-write-rate=1", "--cloud-burst=1"];
const BACKLOG: usize = 60;

fn fleet(world: &World, size: usize, teams: usize) -> Vec<Claim> {
    (0..size).map(|index| world.bind(world.spec().label("team", &format!("t{}", index % teams)))).collect()
}

/// Does `change`, and asserts that the write it asks for passes most of the backlog.
#[track_caller]
fn assert_overtakes(world: &World, key: &str, change: impl FnOnce()) {
    change();
    let before = world.aws.count(&Calls::writes());
    world.aws.expect_calls(&Calls::writes().with_key(key), 1);
    let position = world.aws.calls(&Calls::writes()).iter().position(|call| call.set.contains_key(key)).unwrap();
    assert!(
        position < before + BACKLOG / 6 && position < BACKLOG - 10,
        "it was write {position}, asked for at {before}"
    );
}

#[test]
fn a_backfill_is_read_and_written_in_batches() {
    let world = world();
    // More volumes than one filter may name, and more than one page holds.
    let claims = fleet(&world, 240, 3);
    world.aws.set_page_size(150);
    let controller = world.controller().arg("--copy-labels=team");
    let tagger = controller.clone().arg("--default-tags=env=prod,old=1").start();
    tagger.expect_metric("resources", &[("state", "synced")], 240);
    tagger.stop();
    for (index, claim) in claims.iter().enumerate() {
        world.assert_tags(claim, &[("env", "prod"), ("old", "1"), ("team", &format!("t{}", index % 3))]);
    }
    let (reads, writes) = (world.aws.count(&Calls::reads()), world.aws.count(&Calls::writes()));
    assert!(reads <= 8 && writes <= 12, "{reads} reads, {writes} writes");
    assert!(world.aws.calls(&Calls::all()).iter().all(|call| call.error.is_none()));
    assert!(world.api.events(&world.namespace).len() < claims.len() / 2, "a bulk change floods the API server");

    let tagger = controller.arg("--default-tags=env=staging").start();
    tagger.expect_metric("resources", &[("state", "synced")], 240);
    world.assert_tags(&claims[0], &[("env", "staging"), ("team", "t0")]);
    let changes = &world.aws.calls(&Calls::writes())[writes..];
    assert!(changes.len() <= 8, "{} writes", changes.len());
    assert!(changes.iter().all(|call| !call.set.contains_key("team")), "an unchanged tag was written");
}

#[test]
fn shared_tags_are_grouped_by_key_when_that_takes_fewer_calls() {
    let world = world();
    for index in 0..36 {
        world.claim(&[("row", &(index / 6).to_string()), ("column", &(index % 6).to_string())]);
    }
    world.controller().start().expect_metric("resources", &[("state", "synced")], 36);
    assert_eq!(world.aws.count(&Calls::writes()), 12);
}

#[test]
fn tags_are_kept_together_when_that_takes_fewer_calls() {
    let world = world();
    fleet(&world, 10, 1);
    let tagger = world.controller().arg("--default-tags=env=prod,a={{ .Name }},b={{ .Name }}").start();
    tagger.expect_metric("resources", &[("state", "synced")], 10);
    assert_eq!(world.aws.count(&Calls::writes()), 10);
}

#[test]
fn the_default_pace_stays_inside_the_accounts_bucket() {
    let world = world();
    fleet(&world, 90, 1);
    // Others may use half of the burst.
    world.aws.set_write_quota(Quota { burst: 60.0, per_second: 10.0 });
    world.controller().arg(OWN_NAME).start().expect_metric("resources", &[("state", "synced")], 90);
    assert_eq!(world.aws.count(&Calls::all().refused_with("RequestLimitExceeded")), 0);
}

#[test]
fn a_smaller_bucket_than_expected_still_lets_everything_through() {
    let world = world();
    fleet(&world, 20, 1);
    world.aws.set_write_quota(Quota { burst: 5.0, per_second: 5.0 });
    world.controller().arg(OWN_NAME).start().expect_metric("resources", &[("state", "synced")], 20);
    let calls = world.aws.count(&Calls::writes());
    assert!(calls <= 100, "{calls} calls for 20 volumes");
}

#[test]
fn new_and_edited_claims_overtake_a_backfill() {
    let world = world();
    let claims = fleet(&world, BACKLOG, 1);
    let _tagger = world.controller().arg(OWN_NAME).args(TRICKLE).start();
    world.aws.expect_calls(&Calls::writes(), 2);
    assert_overtakes(&world, "new", || drop(world.claim(&[("new", "1")])));
    for (key, index) in [("edited", BACKLOG / 2), ("edited-last", BACKLOG - 1)] {
        assert_overtakes(&world, key, || claims[index].set_tags(&[(key, "1")]));
    }
}

#[test]
fn a_busy_namespace_does_not_starve_a_quiet_one() {
    let world = world();
    let quiet = world.another_namespace();
    let both = format!("{},{quiet}", world.namespace);
    let _tagger = world.controller().flag("watch-namespace", both).arg(OWN_NAME).args(TRICKLE).start();
    fleet(&world, BACKLOG, 1);
    assert_overtakes(&world, "quiet", || drop(world.bind(ClaimSpec::new(&quiet).tags(&[("quiet", "1")]))));
}

#[test]
fn a_lone_edit_is_one_write_that_follows_no_read() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 1);
    let before = world.aws.count(&Calls::all());
    world.aws.inject(Fault::HoldReply, Calls::reads());
    claim.set_tags(&[("a", "1"), ("b", "2")]);
    world.expect_tags(&claim, &[("a", "1"), ("b", "2")]);
    let first = &world.aws.calls(&Calls::all())[before];
    assert_eq!((first.action.as_str(), Vec::from_iter(first.set.keys())), ("CreateTags", vec![&"b".to_owned()]));
}

#[test]
fn updates_that_change_no_input_cause_no_call() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().start();
    world.settle(&tagger);
    let footprint = || (world.aws.count(&Calls::all().to(&claim.resource)), claim.record());
    let before = footprint();
    claim.label("unrelated", Some("1"));
    world.api.annotate(&claim.volume_path(), "unrelated", Some("1"));
    world.api.label(&world.namespace_path(), "unrelated", Some("1"));
    world.settle(&tagger);
    assert_eq!(footprint(), before);
}
