//! Leader election: sharing a Lease with client-go, failover and shutdown.

use std::thread::sleep;
use std::time::Duration;

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::rbac;
use pvc_tagger_testbed::process::Signal;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::{World, wait};
use serde_json::{Value, json};

use crate::world;

/// Longer than a standby's pause between two looks at the Lease.
const A_POLL: Duration = Duration::from_secs(3);

fn collection(world: &World) -> String {
    format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
        world.namespace
    )
}

pub fn path(world: &World) -> String {
    format!("{}/k8s-pvc-tagger", collection(world))
}

/// As k8s-pvc-tagger leaves it when it stops.
pub fn leave_as_the_old_tool(world: &World) {
    let spec = json!({"holderIdentity": "", "leaseDurationSeconds": 1});
    world.api.create(
        &collection(world),
        json!({"metadata": {"name": "k8s-pvc-tagger"}, "spec": spec}),
    );
}

fn spec(world: &World) -> Value {
    world
        .api
        .find(&path(world))
        .map_or(Value::Null, |lease| lease["spec"].clone())
}

fn expect_holder(world: &World, holder: &str) {
    wait::until_eq("the Lease's holder", json!(holder), || {
        spec(world)["holderIdentity"].clone()
    });
}

/// A replica whose cloud calls can be told from the others'.
fn replica(world: &World, name: &str) -> Launch {
    world
        .controller()
        .flag("lease-id", name)
        .env("AWS_ACCESS_KEY_ID", name)
}

#[test]
fn the_lease_is_written_renewed_and_released_as_client_go_does() {
    let world = world();
    let mut tagger = replica(&world, "pod-a")
        .user(&world.cluster.user(&rbac::old_chart()))
        .start();
    expect_holder(&world, "pod-a");
    let acquired = spec(&world);
    assert_eq!(acquired["leaseDurationSeconds"], 60);

    wait::until("a renewal", || {
        spec(&world)["renewTime"] != acquired["renewTime"]
    });
    let renewed = spec(&world);
    assert_eq!(renewed["acquireTime"], acquired["acquireTime"]);
    assert_eq!(renewed["leaseTransitions"], acquired["leaseTransitions"]);

    tagger.process.signal(Signal::INT);
    assert_eq!(tagger.wait_for_exit().code(), Some(0));
    let released = spec(&world);
    assert_eq!(released["holderIdentity"].as_str().unwrap_or_default(), "");
    assert_eq!(released["leaseDurationSeconds"], 1);
    assert_eq!(released["leaseTransitions"], acquired["leaseTransitions"]);
}

#[test]
fn a_held_lease_expires_by_its_own_duration_and_never_by_its_clock() {
    let world = world();
    let long_ago = "2001-01-01T00:00:00.000000Z";
    let held = json!({
        "holderIdentity": "old-pod",
        "leaseDurationSeconds": 3600,
        "acquireTime": long_ago,
        "renewTime": long_ago,
        "leaseTransitions": 7,
    });
    world.api.create(
        &collection(&world),
        json!({"metadata": {"name": "k8s-pvc-tagger"}, "spec": held}),
    );
    let claim = world.claim(&[("a", "1")]);
    let tagger = replica(&world, "new-pod").start();
    sleep(A_POLL);
    assert_eq!(spec(&world), held);
    assert_eq!(world.aws.count(&Calls::writes()), 0);
    assert_eq!(tagger.get("/healthz").unwrap().status, 200);
    assert_eq!(
        (
            tagger.metric("leader", &[]),
            tagger.metric("resources", &[])
        ),
        (0.0, 0.0)
    );

    let far_ahead = json!({"leaseDurationSeconds": 1, "renewTime": "2201-01-01T00:00:00.000000Z"});
    world.api.patch(&path(&world), json!({"spec": far_ahead}));
    world.expect_tags(&claim, &[("a", "1")]);
    let taken = spec(&world);
    assert_eq!(
        (&taken["holderIdentity"], &taken["leaseTransitions"]),
        (&json!("new-pod"), &json!(8))
    );
    assert_ne!(taken["acquireTime"], long_ago);
}

#[test]
fn the_standby_takes_over_after_a_clean_stop_and_rewrites_nothing() {
    let world = world();
    // The Lease outlasts the test, so only a release can hand it over.
    let leader = replica(&world, "leader").arg("--lease-duration=1h").start();
    let (edited, untouched) = (world.claim(&[("a", "1")]), world.claim(&[("b", "1")]));
    world.settle(&leader);
    let standby = replica(&world, "standby").start();
    world.settle(&leader);
    assert_eq!(world.aws.count(&Calls::writes().by("standby")), 0);

    leader.stop();
    edited.set_tags(&[("c", "1")]);
    world.expect_tags(&edited, &[("c", "1")]);
    world.settle(&standby);
    standby.expect_metric("leader", &[], 1);
    assert_eq!(world.aws.count(&Calls::writes().to(&untouched.resource)), 1);
}

#[test]
fn a_stopping_standby_leaves_the_lease_alone() {
    let world = world();
    let _leader = replica(&world, "leader").start();
    expect_holder(&world, "leader");
    replica(&world, "standby").start().stop();
    assert_eq!(spec(&world)["holderIdentity"], "leader");
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_before_the_standby_starts() {
    let world = world();
    let user = world.cluster.user(&rbac::full_without("leases"));
    let leases = user.grant_in(&world.namespace, &rbac::old_chart());
    let claim = world.claim(&[("a", "1")]);
    let hurried = [
        "--lease-duration=14s",
        "--lease-renew-deadline=9s",
        "--resync-interval=1s",
    ];
    let mut leader = replica(&world, "leader").user(&user).args(hurried).start();
    world.expect_tags(&claim, &[("a", "1")]);
    let _standby = replica(&world, "standby")
        .arg("--resync-interval=1s")
        .start();

    user.revoke(leases);
    // Constant drift gives whoever thinks it leads a reason to write.
    wait::until("the standby to write", || {
        world.aws.remove_tag(&claim.resource, "a");
        world.aws.count(&Calls::writes().by("standby")) >= 2
    });
    let writers: Vec<_> = world
        .aws
        .calls(&Calls::writes())
        .into_iter()
        .map(|call| call.caller)
        .collect();
    assert!(
        writers
            .iter()
            .skip_while(|writer| *writer == "leader")
            .all(|writer| writer == "standby"),
        "{writers:?}"
    );
    assert_eq!(leader.wait_for_exit().code(), Some(0));
}

#[test]
fn a_leader_whose_lease_is_taken_exits_0_without_releasing_it() {
    let world = world();
    let mut tagger = replica(&world, "loser").start();
    expect_holder(&world, "loser");
    world.api.patch(
        &path(&world),
        json!({"spec": {"holderIdentity": "winner", "leaseDurationSeconds": 3600}}),
    );
    assert_eq!(tagger.wait_for_exit().code(), Some(0));
    assert_eq!(spec(&world)["holderIdentity"], "winner");
}

#[test]
fn sigterm_finishes_the_call_in_flight_and_then_releases_the_lease() {
    let world = world();
    let mut tagger = replica(&world, "leader").start();
    world.aws.inject(Fault::HoldReply, Calls::writes());
    world.claim(&[("a", "1")]);
    world.aws.expect_calls(&Calls::writes(), 1);

    tagger.process.signal(Signal::TERM);
    assert_eq!(
        tagger.process.wait(Duration::from_secs(1)),
        None,
        "it left a call unanswered"
    );
    assert_eq!(spec(&world)["holderIdentity"], "leader");
    world.aws.heal();
    assert_eq!(tagger.wait_for_exit().code(), Some(0));
    assert_eq!(
        spec(&world)["holderIdentity"].as_str().unwrap_or_default(),
        ""
    );
}

#[test]
fn a_dry_run_logs_its_changes_and_writes_nowhere() {
    let world = world();
    let claim = world.claim(&[("team", "a"), ("Name", "refused")]);
    let volume = world.api.get(&claim.volume_path());
    let tagger = world.controller().arg("--dry-run").start();
    tagger.expect_log(&[&claim.resource, "team"]);
    tagger.expect_log(&[&world.claim(&[("later", "1")]).resource, "later"]);
    tagger.stop();

    assert_eq!(world.aws.count(&Calls::writes()), 0);
    assert_eq!(world.api.get(&claim.volume_path()), volume);
    assert!(world.api.events(&world.namespace).is_empty());
    assert_eq!(spec(&world), Value::Null);
}
