//! `doctor --write-test` when something goes wrong. The contract has the run that works, on every cloud.

use std::fs;

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::Claim;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::process::{Process, Signal};
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tags::Pairs;
use pvc_tagger_testbed::{World, wait};

use super::doctor;
use crate::{assert_mentions, world};

const KEY: &str = "pvc-tagger-doctor";
const FOREIGN: Pairs = &[("foreign", "1")];

fn setup() -> (World, Claim, Launch) {
    let world = world();
    let claim = world.bind_with(world.spec().access_point(&aws_id("fsap")), FOREIGN);
    let test = doctor(&world).flag("write-test", format!("{}/{}", claim.namespace, claim.name));
    (world, claim, test)
}

fn additions() -> Calls {
    Calls::action("TagResource")
}

#[test]
fn a_tag_that_could_not_be_removed_is_never_added() {
    let (world, _claim, test) = setup();
    world
        .aws
        .inject(Fault::Deny, Calls::action("UntagResource"));
    assert_mentions(
        &test.run().expect_code(1).stdout,
        &["allow elasticfilesystem:UntagResource"],
    );
    assert_eq!(world.aws.count(&additions()), 0);
}

#[test]
fn the_tag_is_removed_after_writes_whose_answers_are_lost() {
    let (world, claim, test) = setup();
    world.aws.inject(Fault::LoseReply, additions());
    assert_mentions(&test.run().expect_code(1).stdout, &["NoAnswer"]);
    assert!(world.aws.count(&additions()) > 0);
    world.assert_tags(&claim, FOREIGN);
}

#[test]
fn an_identity_that_may_only_write_has_its_writes_checked() {
    let (world, claim, test) = setup();
    world.aws.inject(Fault::Deny, Calls::reads());
    let text = test.run().expect_code(1).stdout;
    assert_mentions(
        &text,
        &[
            "no write is read back",
            "ok           elasticfilesystem:TagResource",
        ],
    );
    assert_eq!(world.aws.count(&additions()), 2);
    world.assert_tags(&claim, FOREIGN);
}

#[test]
fn a_leftover_is_cleared_away_and_someone_elses_value_is_not() {
    let (world, claim, test) = setup();
    world.aws.add(&claim.resource, &[(KEY, "write-test-0")]);
    test.run().expect_code(0);
    world.assert_tags(&claim, FOREIGN);

    world.aws.add(&claim.resource, &[(KEY, "mine")]);
    assert_mentions(&test.run().expect_code(1).stdout, &["someone else's tag"]);
    world.assert_tags(&claim, &[("foreign", "1"), (KEY, "mine")]);
}

#[test]
fn an_unknown_claim_or_a_dry_run_is_an_error_before_any_call() {
    let (world, _claim, test) = setup();
    let unknown = test
        .clone()
        .flag("write-test", format!("{}/nothing", world.namespace));
    assert_mentions(&unknown.run().expect_code(2).stderr, &["there is no claim"]);
    assert_mentions(
        &test.arg("--dry-run").run().expect_code(2).stderr,
        &["--dry-run"],
    );
    assert_eq!(world.aws.count(&Calls::all()), 0);
}

#[test]
fn a_signal_during_a_write_ends_the_test_with_the_tag_removed() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (world, claim, test) = setup();
        let dir = tempfile::tempdir().unwrap();
        let printed = |stream| fs::read_to_string(dir.path().join(stream)).unwrap();
        world.aws.inject(Fault::HoldReply, additions());
        let mut process = Process::spawn(&mut test.command(dir.path())).unwrap();
        world.aws.expect_calls(&additions(), 1);
        assert!(world.aws.tags(&claim.resource).contains_key(KEY));

        process.signal(signal);
        wait::until("the signal to be noticed", || {
            printed("stderr").contains("removing the scratch tag")
        });
        world.aws.heal();
        assert_eq!(
            process
                .wait(wait::PATIENCE)
                .and_then(|status| status.code()),
            Some(2)
        );
        assert_mentions(&printed("stdout"), &["interrupted"]);
        assert_eq!(
            world.aws.count(&additions()),
            1,
            "the remaining steps are skipped"
        );
        world.assert_tags(&claim, FOREIGN);
    }
}

#[test]
fn a_second_signal_stops_at_once_and_says_what_is_left() {
    let (world, claim, test) = setup();
    let dir = tempfile::tempdir().unwrap();
    let stderr = || fs::read_to_string(dir.path().join("stderr")).unwrap();
    world.aws.inject(Fault::HoldReply, additions());
    let mut process = Process::spawn(&mut test.command(dir.path())).unwrap();
    world.aws.expect_calls(&additions(), 1);
    process.signal(Signal::INT);
    wait::until("the signal to be noticed", || {
        stderr().contains("removing the scratch tag")
    });
    process.signal(Signal::INT);
    assert_eq!(
        process
            .wait(wait::PATIENCE)
            .and_then(|status| status.code()),
        Some(2)
    );
    assert_mentions(
        &stderr(),
        &[&format!("{} may still have the tag {KEY}", claim.resource)],
    );
}
