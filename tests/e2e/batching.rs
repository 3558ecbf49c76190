//! How many calls the work takes, and in which order it is done.
//!
//! How full a batch gets depends on how fast the machine is, so exact budgets are in the simulation's tests.

use std::collections::HashSet;

use pvc_tagger_testbed::aws::{Call, Calls, Fault};
use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::quota::Quota;
use pvc_tagger_testbed::{World, wait};

use crate::world;

const OWN_NAME: &str = "--default-tags=claim={{ .Name }}";

fn fleet(world: &World, size: usize, teams: usize) -> Vec<Claim> {
    (0..size)
        .map(|index| world.bind(world.spec().label("team", &format!("t{}", index % teams))))
        .collect()
}

fn has_a_batch(calls: &[Call]) -> bool {
    calls.iter().any(|call| call.resources.len() > 1)
}

#[test]
fn a_backfill_is_read_and_written_in_batches() {
    let world = world();
    // More volumes than one filter may name, and more than one page holds.
    let claims = fleet(&world, 240, 3);
    world.aws.set_page_size(150);
    let controller = world.controller().arg("--copy-labels=team");
    let tagger = controller
        .clone()
        .arg("--default-tags=env=prod,old=1")
        .start();
    tagger.expect_metric("resources", &[("state", "synced")], 240);
    tagger.stop();
    for (index, claim) in claims.iter().enumerate() {
        world.assert_tags(
            claim,
            &[
                ("env", "prod"),
                ("old", "1"),
                ("team", &format!("t{}", index % 3)),
            ],
        );
    }
    let (reads, writes) = (
        world.aws.calls(&Calls::reads()),
        world.aws.calls(&Calls::writes()),
    );
    assert!(has_a_batch(&reads), "every volume was read alone");
    assert!(has_a_batch(&writes), "every volume was written alone");
    assert!(
        world
            .aws
            .calls(&Calls::all())
            .iter()
            .all(|call| call.error.is_none())
    );
    assert!(
        world.api.events(&world.namespace).len() < claims.len() / 2,
        "a bulk change floods the API server"
    );

    let tagger = controller
        .args(["--default-tags=env=staging", "--hold-changes=0"])
        .start();
    tagger.expect_metric("resources", &[("state", "synced")], 240);
    world.assert_tags(&claims[0], &[("env", "staging"), ("team", "t0")]);
    let changes = &world.aws.calls(&Calls::writes())[writes.len()..];
    assert!(has_a_batch(changes), "every volume was changed alone");
    assert!(
        changes.iter().all(|call| !call.set.contains_key("team")),
        "an unchanged tag was written"
    );
}

#[test]
fn tags_are_kept_together_when_that_takes_fewer_calls() {
    let world = world();
    fleet(&world, 10, 1);
    let tagger = world
        .controller()
        .arg("--default-tags=env=prod,a={{ .Name }},b={{ .Name }}")
        .start();
    tagger.expect_metric("resources", &[("state", "synced")], 10);
    assert_eq!(world.aws.count(&Calls::writes()), 10);
}

#[test]
fn the_default_pace_stays_inside_the_accounts_bucket() {
    let world = world();
    fleet(&world, 90, 1);
    // Others may use half of the burst.
    world.aws.set_write_quota(Quota {
        burst: 60.0,
        per_second: 10.0,
    });
    world
        .controller()
        .arg(OWN_NAME)
        .start()
        .expect_metric("resources", &[("state", "synced")], 90);
    assert_eq!(
        world
            .aws
            .count(&Calls::all().refused_with("RequestLimitExceeded")),
        0
    );
}

#[test]
fn a_smaller_bucket_than_expected_still_lets_everything_through() {
    let world = world();
    fleet(&world, 20, 1);
    world.aws.set_write_quota(Quota {
        burst: 5.0,
        per_second: 5.0,
    });
    world
        .controller()
        .arg(OWN_NAME)
        .start()
        .expect_metric("resources", &[("state", "synced")], 20);
    let calls = world.aws.count(&Calls::writes());
    assert!(calls <= 100, "{calls} calls for 20 volumes");
}

#[test]
fn a_new_claim_overtakes_a_backfill() {
    const BACKLOG: usize = 100;
    let world = world();
    fleet(&world, BACKLOG, 1);
    // Without answers the backfill stands still, however long the new claim takes to arrive.
    world.aws.inject(Fault::HoldReply, Calls::writes());
    let _tagger = world.controller().arg(OWN_NAME).start();
    world.aws.expect_calls(&Calls::writes(), 1);
    let newcomer = world.claim(&[]);
    wait::until("the new claim to be planned", || {
        !newcomer.record().is_null()
    });
    world.aws.heal();

    world.expect_tags(&newcomer, &[("claim", &newcomer.name)]);
    let writes = world.aws.calls(&Calls::writes());
    let earlier = writes
        .iter()
        .take_while(|call| !call.resources.contains(&newcomer.resource));
    let ahead: HashSet<_> = earlier.flat_map(|call| &call.resources).collect();
    assert!(
        ahead.len() < BACKLOG * 3 / 4,
        "{} of {BACKLOG} volumes were written first",
        ahead.len()
    );
}

#[test]
fn a_lone_edit_is_one_read_and_one_write() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 1);
    let before = world.aws.count(&Calls::all());
    claim.set_tags(&[("a", "1"), ("b", "2")]);
    world.expect_tags(&claim, &[("a", "1"), ("b", "2")]);
    let calls = &world.aws.calls(&Calls::all())[before..];
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| call.action.as_str())),
        ["DescribeVolumes", "CreateTags"]
    );
    assert_eq!(Vec::from_iter(calls[1].set.keys()), ["b"]);
}

#[test]
fn updates_that_change_no_input_cause_no_call() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().start();
    world.settle(&tagger);
    let footprint = || {
        (
            world.aws.count(&Calls::all().to(&claim.resource)),
            claim.record(),
        )
    };
    let before = footprint();
    claim.label("unrelated", Some("1"));
    world
        .api
        .annotate(&claim.volume_path(), "unrelated", Some("1"));
    world
        .api
        .label(&world.namespace_path(), "unrelated", Some("1"));
    world.settle(&tagger);
    assert_eq!(footprint(), before);
}
