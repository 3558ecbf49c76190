//! Watches that go silent, break or are refused. A cache that may be stale is not acted on, and its loss shows.

use std::thread::sleep;
use std::time::Duration;

use http::StatusCode;
use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::rbac::{Grant, Rule, User};
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, Proxy, Requests, rbac};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tags::Pairs;
use pvc_tagger_testbed::{World, wait};
use serde_json::json;

use crate::{policies, private_world, world};

const CLAIMS: &str = "persistentvolumeclaims";
const VOLUMES: &str = "persistentvolumes";

#[test]
fn a_standby_whose_watches_went_silent_takes_over_from_the_present() {
    let world = world();
    let proxy = Proxy::start(&world.cluster);
    let claim = world.claim(&[("team", "old"), ("handed-over", "ours")]);
    let leader = world.controller().flag("lease-id", "leader").start();
    world.expect_tags(&claim, &[("team", "old"), ("handed-over", "ours")]);
    let user = proxy.route(&world.cluster.user(&rbac::full()));
    let standby = world
        .controller()
        .user(&user)
        .flag("lease-id", "standby")
        .env("AWS_ACCESS_KEY_ID", "standby")
        .start();
    proxy.expect_watches(&[CLAIMS, VOLUMES]);
    proxy.silence_watches();

    claim.set_tags(&[("team", "new")]);
    world.expect_tags(&claim, &[("team", "new")]);
    world.settle(&leader);
    world.aws.add(&claim.resource, &[("handed-over", "theirs")]);
    leader.stop();

    // Only a standby that has caught up knows of this claim.
    let later = world.claim(&[("later", "1")]);
    let stale_writes = || {
        world
            .aws
            .calls(&Calls::writes().by("standby").to(&claim.resource))
    };
    wait::until("the standby to write", || {
        !stale_writes().is_empty() || !world.aws.tags(&later.resource).is_empty()
    });
    assert!(stale_writes().is_empty(), "{:#?}", stale_writes());
    world.settle(&standby);
    assert!(stale_writes().is_empty(), "{:#?}", stale_writes());
    world.assert_tags(&claim, &[("team", "new"), ("handed-over", "theirs")]);
}

fn a_lost_right_shows_until_it_is_granted_again(resource: &str, capability: &str) {
    let world = world();
    let proxy = Proxy::start(&world.cluster);
    let user = world.cluster.user(&rbac::full_without(resource));
    let grant = user.grant(&rbac::only(resource));
    let claim = world.claim(&[("team", "a")]);
    let tagger = world.controller().user(&proxy.route(&user)).start();
    world.expect_tags(&claim, &[("team", "a")]);
    proxy.expect_watches(&[resource]);
    assert_eq!(tagger.metric("degraded", &[]), 0.0);

    user.revoke(grant);
    proxy.drop_watches();
    tagger.expect_metric("degraded", &[("capability", capability)], 1);
    let missed = world.claim(&[("team", "b")]);

    user.grant(&rbac::only(resource));
    tagger.expect_metric("degraded", &[("capability", capability)], 0);
    world.expect_tags(&missed, &[("team", "b")]);
    world.settle(&tagger);
    assert_eq!(
        world.aws.count(&Calls::writes().to(&claim.resource)),
        1,
        "a claim that never changed was rewritten"
    );
}

#[test]
fn losing_the_claims_shows_until_they_are_back() {
    a_lost_right_shows_until_it_is_granted_again(CLAIMS, "claims");
}

#[test]
fn losing_the_volumes_shows_until_they_are_back() {
    a_lost_right_shows_until_it_is_granted_again(VOLUMES, "volumes");
}

/// Two claims on one access point. The older is in another namespace, where the right to claims can be revoked.
struct Sharing {
    world: World,
    newer: Claim,
    user: User,
    right_to_older: Grant,
    controller: Launch,
}

/// What the two claims of [`Sharing`] ask for together. The older one wins `team`.
const MERGED: Pairs = &[("team", "older"), ("backup", "daily")];

impl Sharing {
    fn new() -> Self {
        let world = world();
        let (elsewhere, access_point) = (world.another_namespace(), aws_id("fsap"));
        world.bind(
            ClaimSpec::new(&elsewhere)
                .access_point(&access_point)
                .tags(MERGED),
        );
        // Creation times have whole seconds.
        sleep(Duration::from_secs(1));
        let newer = world.bind(
            world
                .spec()
                .access_point(&access_point)
                .tags(&[("team", "newer")]),
        );
        let user = world.cluster.user(&rbac::full_without(CLAIMS));
        user.grant_in(&world.namespace, &rbac::only(CLAIMS));
        let right_to_older = user.grant_in(&elsewhere, &rbac::only(CLAIMS));
        let both = format!("{},{elsewhere}", world.namespace);
        let controller = world.controller().user(&user).flag("watch-namespace", both);
        Self {
            world,
            newer,
            user,
            right_to_older,
            controller,
        }
    }
}

#[test]
fn a_claim_that_cannot_be_listed_at_the_start_keeps_its_values_on_a_shared_access_point() {
    let Sharing {
        world,
        newer,
        user,
        right_to_older,
        controller,
    } = Sharing::new();
    let tagger = controller.clone().start();
    world.expect_tags(&newer, MERGED);
    world.settle(&tagger);
    tagger.stop();

    user.revoke(right_to_older);
    let tagger = controller.start();
    tagger.expect_metric("degraded", &[("capability", "claims")], 1);
    world.settle(&tagger);
    world.assert_tags(&newer, MERGED);
}

#[test]
fn a_claim_that_can_no_longer_be_listed_keeps_its_values_on_a_shared_access_point() {
    let Sharing {
        world,
        newer,
        user,
        right_to_older,
        controller,
    } = Sharing::new();
    let proxy = Proxy::start(&world.cluster);
    let tagger = controller.user(&proxy.route(&user)).start();
    world.expect_tags(&newer, MERGED);
    proxy.expect_requests(Requests::to(CLAIMS).verb("watch"), 2);
    world.settle(&tagger);

    user.revoke(right_to_older);
    proxy.drop_watches();
    tagger.expect_metric("degraded", &[("capability", "claims")], 1);
    newer.set_tags(&[("team", "edited")]);
    world.settle(&tagger);
    world.assert_tags(&newer, MERGED);
}

#[test]
fn one_refusal_after_an_outage_does_not_suspend_enforcement() {
    // Writing the status of another test's policy would use up the one refusal.
    let world = private_world();
    let proxy = Proxy::start(&world.cluster);
    let policy = policies::create(
        &world,
        "billing",
        json!({"enforced": {"payer": "operator"}}),
    );
    let user = proxy.route(&world.cluster.user(&rbac::full()));
    let tagger = world
        .controller()
        .user(&user)
        .args(["--lease-duration=20m", "--lease-renew-deadline=10m"])
        .start();
    world.settle(&tagger);
    policies::expect_ready(&world, &policy, "True");
    proxy.expect_watches(&["tagpolicies"]);

    let for_policies = Requests::to("tagpolicies");
    proxy.refuse(StatusCode::SERVICE_UNAVAILABLE, Requests::all());
    proxy.drop_watches();
    proxy.expect_requests(for_policies.refused_with(503), 4);
    // A server that is starting refuses everyone until it has loaded the roles.
    proxy.refuse_times(StatusCode::FORBIDDEN, for_policies, 1);
    proxy.expect_requests(for_policies.refused_with(403), 1);
    proxy.heal();

    let claim = world.claim(&[("payer", "tenant")]);
    world.expect_tags(&claim, &[("payer", "operator")]);
    let writes = world
        .aws
        .calls(&Calls::writes().to(&claim.resource).with_key("payer"));
    let values: Vec<_> = writes
        .iter()
        .map(|call| call.set.get("payer").map(String::as_str))
        .collect();
    assert_eq!(values, [Some("operator")]);
}

#[test]
fn the_right_to_list_without_the_right_to_watch_is_warned_of_once() {
    let world = world();
    let proxy = Proxy::start(&world.cluster);
    let user = world.cluster.user(&rbac::full_without("storageclasses"));
    user.grant(&[Rule::new("storage.k8s.io", "storageclasses", &["list"])]);
    let tagger = world.controller().user(&proxy.route(&user)).start();
    tagger.expect_metric("degraded", &[("capability", "storageclasses")], 1);

    // A list that succeeds between two refused watches must not pass for a recovery.
    let watches = Requests::to("storageclasses").verb("watch");
    proxy.expect_requests(watches, proxy.count(watches) + 2);
    world.settle(&tagger);
    assert_eq!(
        tagger.metric("degraded", &[("capability", "storageclasses")]),
        1.0
    );
    let mut mentions = tagger.log_entries();
    mentions.retain(|entry| entry.to_string().contains("storageclasses"));
    let levels: Vec<_> = mentions.iter().map(|entry| &entry["level"]).collect();
    assert_eq!(levels, ["warning"], "{mentions:#?}");
}

#[test]
fn a_leader_that_outlives_a_restore_of_etcd_goes_by_the_restored_cluster() {
    let world = private_world();
    let claim = world.claim(&[("team", "old")]);
    let _tagger = world
        .controller()
        .args(["--lease-renew-deadline=10m", "--lease-duration=11m"])
        .start();
    world.expect_tags(&claim, &[("team", "old")]);
    world.cluster.back_up_etcd().unwrap();
    for round in 0..300 {
        claim.label("round", Some(&round.to_string()));
    }
    claim.set_tags(&[("team", "lost"), ("later", "1")]);
    world.expect_tags(&claim, &[("team", "lost"), ("later", "1")]);

    world.cluster.restore_etcd().unwrap();
    claim.set_tags(&[("team", "new")]);
    world.expect_tags(&claim, &[("team", "new")]);
}
