//! What needs a control plane of its own: watching every namespace, late CRDs, and an API server that restarts.

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{ClaimSpec, TAGS};
use pvc_tagger_testbed::process::Signal;
use pvc_tagger_testbed::wait;
use serde_json::json;

use crate::snapshots::{DRIVER_TAG, snapshot_of};
use crate::{policies, private_world};

#[test]
fn crds_installed_later_need_no_restart() {
    let world = private_world();
    let claim = world.claim(&[("team", "a")]);
    let tagger = world.controller().arg("--tag-snapshots").start();
    world.expect_tags(&claim, &[("team", "a")]);
    tagger.expect_metric("degraded", &[("capability", "policies")], 0);

    policies::create(&world, "late", json!({"defaults": {"backup": "daily"}}));
    let snapshot = snapshot_of(&world, &claim);
    world.expect_tags(&claim, &[("team", "a"), ("backup", "daily")]);
    world.aws.expect_tags(
        &snapshot.id,
        &[DRIVER_TAG, ("team", "a"), ("backup", "daily")],
    );
    tagger.expect_metric("degraded", &[], 0);
}

#[test]
fn only_an_installation_that_watches_everything_counts_claims_and_nobody_rewrites_the_status() {
    let world = private_world();
    let policy = policies::create(&world, "owners", json!({"required": ["owner"]}));
    world.claim(&[("owner", "ops")]);
    let lacking = world.claim(&[]);
    let unmatched = world.bind(ClaimSpec::new(&world.another_namespace()).tags(&[("a", "1")]));
    let counts = || {
        let status = &world.api.get(&policy)["status"];
        (
            status["matchedClaims"].as_u64(),
            status["compliantClaims"].as_u64(),
        )
    };
    let partial = world
        .controller()
        .args(["--lease-lock-name=partial", "--resync-interval=1s"])
        .start();
    policies::expect_ready(&world, &policy, "True");
    assert_eq!(counts(), (None, None));

    let whole = world
        .controller()
        .without_flag("watch-namespace")
        .arg("--resync-interval=1s")
        .start();
    world.expect_tags(&unmatched, &[("a", "1")]);
    wait::until_eq("the counts", (Some(2), Some(1)), counts);
    lacking.set_tags(&[("owner", "ops")]);
    wait::until_eq("the counts", (Some(2), Some(2)), counts);

    let settled = world.api.get(&policy);
    whole.wait_for_resync();
    partial.wait_for_resync();
    assert_eq!(world.api.get(&policy), settled);
}

#[test]
fn changes_missed_while_the_api_server_restarts_are_not_lost() {
    let world = private_world();
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("unit=retail"));
    let [edited, deleted, untouched] = [(); 3].map(|()| world.claim(&[("a", "1")]));
    let patient = ["--lease-duration=20m", "--lease-renew-deadline=10m"];
    let mut tagger = world
        .controller()
        .without_flag("watch-namespace")
        .args(patient)
        .start();
    tagger.expect_metric("resources", &[("state", "synced")], 3);

    // The first restart cuts the paused tagger's watches. The second makes the server forget the changes that
    // they missed, so they can only be found by listing again.
    tagger.process.signal(Signal::STOP);
    world.cluster.stop_apiserver();
    world.cluster.start_apiserver().unwrap();
    edited.set_tags(&[("b", "2")]);
    deleted.delete();
    let added = world.claim(&[("c", "3")]);
    world.cluster.stop_apiserver();
    tagger.process.signal(Signal::CONT);
    assert_eq!(tagger.get("/healthz").unwrap().status, 200);
    world.cluster.start_apiserver().unwrap();

    world.expect_tags(&edited, &[("unit", "retail"), ("b", "2")]);
    world.expect_tags(&added, &[("unit", "retail"), ("c", "3")]);
    tagger.expect_metric("resources", &[], 3);
    tagger.expect_metric("degraded", &[], 0);
    for claim in [&deleted, &untouched] {
        assert_eq!(world.aws.count(&Calls::writes().to(&claim.resource)), 1);
    }
}
