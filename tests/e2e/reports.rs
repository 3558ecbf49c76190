//! The log, the gauges and the record stay true when work ends in an unusual way.

use std::time::Duration;

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::rbac::{READ, Rule};
use pvc_tagger_testbed::cluster::{Claim, EFS, rbac};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::process::Signal;
use pvc_tagger_testbed::wait;

use crate::world;

#[test]
fn a_write_that_ends_during_shutdown_is_logged() {
    let world = world();
    let mut tagger = world.controller().start();
    world.aws.inject(Fault::HoldReply, Calls::writes());
    let claim = world.claim(&[("team", "a")]);
    world.aws.expect_calls(&Calls::writes(), 1);

    tagger.process.signal(Signal::TERM);
    assert_eq!(
        tagger.process.wait(Duration::from_secs(1)),
        None,
        "it left a call unanswered"
    );
    world.aws.heal();
    assert_eq!(tagger.wait_for_exit().code(), Some(0));
    let mut changes = tagger.log_entries();
    changes.retain(|entry| {
        entry["msg"] == "Changed tags" && entry["resource"] == claim.resource.as_str()
    });
    assert_eq!(changes.len(), 1, "lines about the write");
}

#[test]
fn the_record_is_no_longer_degraded_once_allowed_though_an_unrecorded_claim_is_gone() {
    let world = world();
    let user = world.cluster.user(&rbac::full_without("persistentvolumes"));
    user.grant(&[Rule::new("", "persistentvolumes", READ)]);
    let unrecorded = world.claim(&[("team", "a")]);
    let tagger = world.controller().user(&user).start();
    world.expect_tags(&unrecorded, &[("team", "a")]);
    tagger.expect_metric("degraded", &[("capability", "record")], 1);
    unrecorded.delete();
    tagger.expect_metric("resources", &[], 0);

    user.grant(&[Rule::new("", "persistentvolumes", &["patch"])]);
    let later = world.claim(&[("team", "b")]);
    wait::until("a record", || !later.record().is_null());
    tagger.expect_metric("degraded", &[("capability", "record")], 0);
}

#[test]
fn an_unsupported_volume_is_a_problem_for_as_long_as_its_claim_lasts() {
    let world = world();
    let tagger = world.controller().arg("--resync-interval=1s").start();
    let [first, second] =
        [(); 2].map(|()| world.bind(world.spec().csi(EFS, &aws_id("fs")).tags(&[("team", "a")])));
    let counted = || tagger.metric("problems", &[("reason", "UnsupportedVolume")]);
    first.expect_event("UnsupportedVolume", &[]);
    wait::until_eq("the unsupported volumes", 2.0, counted);
    tagger.wait_for_resync();
    assert_eq!(counted(), 2.0, "after a resync");

    first.delete();
    wait::until_eq("the unsupported volumes", 1.0, counted);
    second.delete();
    wait::until_eq("the unsupported volumes", 0.0, counted);
}

#[test]
fn a_slow_apply_beside_a_controller_leaves_no_tag_without_an_owner() {
    let world = world();
    let claims = [(); 4].map(|()| world.claim(&[("team", "a")]));
    let tagger = world.controller().arg("--resync-interval=1s").start();
    world.settle(&tagger);

    // The controller resyncs several times between the record of `extra` and its write.
    let slowly = ["--cloud-write-rate=0.7", "--cloud-burst=1"];
    world
        .command(&["apply", "--yes", "--default-tags=extra={{ .Name }}"])
        .args(slowly)
        .run()
        .expect_code(0);
    for claim in &claims {
        assert!(
            world
                .aws
                .count(&Calls::writes().to(&claim.resource).with_key("extra"))
                > 0,
            "apply wrote nothing"
        );
    }
    tagger.wait_for_resync();

    let is_orphaned = |claim: &&Claim| {
        world.aws.tags(&claim.resource).contains_key("extra")
            && !claim.record().to_string().contains("\"extra\"")
    };
    wait::until_eq("the tags without an owner", 0, || {
        claims.iter().filter(is_orphaned).count()
    });
}
