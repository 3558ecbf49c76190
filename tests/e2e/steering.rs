//! Holds and pauses on a real controller, as `status`, `approve`, `pause` and `resume` see them.

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{Claim, rbac};
use pvc_tagger_testbed::names::unique_name;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::{World, wait};
use serde_json::{Value, json};

use crate::{assert_mentions, lease, policies, world};

const DAILY: (&str, &str) = ("backup", "daily");

/// A command that knows where the world's Lease is.
pub fn command(world: &World, arguments: &[&str]) -> Launch {
    world
        .command(arguments)
        .flag("lease-lock-namespace", &world.namespace)
}

/// A controller that holds a change to three volumes, and hears its orders soon.
pub fn holding(world: &World) -> Launch {
    world.controller().args([
        "--hold-changes=2",
        "--lease-renew-deadline=6s",
        "--lease-duration=7s",
    ])
}

fn status(world: &World) -> Value {
    let without_cloud = command(world, &["status", "-o", "json"]).without_env("AWS_REGION");
    without_cloud.run().expect_code(0).json()
}

/// Waits until one change is held, on this many volumes, and returns its id.
#[track_caller]
fn expect_hold(world: &World, volumes: usize) -> String {
    wait::until("the Lease", || {
        world.api.find(&lease::path(world)).is_some()
    });
    wait::for_ok("a hold", || {
        let status = status(world);
        match status["held"].as_array().unwrap().as_slice() {
            [held] if held["volumes"] == volumes => Ok(held["id"].as_str().unwrap().to_owned()),
            _ => Err(status.to_string()),
        }
    })
}

fn three_claims(world: &World) -> [Claim; 3] {
    [(); 3].map(|()| world.bind(world.spec()))
}

fn backup_policy(world: &World, claims: &[Claim]) -> String {
    let policy = policies::create(world, "backup", json!({"defaults": {"backup": "daily"}}));
    expect_all(world, claims, &[DAILY]);
    policy
}

#[track_caller]
fn expect_all(world: &World, claims: &[Claim], tags: &[(&str, &str)]) {
    for claim in claims {
        world.expect_tags(claim, tags);
    }
}

fn create_lease(
    world: &World,
    namespace: &str,
    name: &str,
    holder: &str,
    status: &Value,
) -> String {
    let metadata =
        json!({"name": name, "annotations": {"pvc-tagger.io/status": status.to_string()}});
    let lease = json!({"metadata": metadata, "spec": {"holderIdentity": holder, "leaseDurationSeconds": 3600}});
    world.create(
        &format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
        lease,
    )
}

fn orders(world: &World) -> Value {
    let lease = world.api.get(&lease::path(world));
    serde_json::from_str(
        lease["metadata"]["annotations"]["pvc-tagger.io/orders"]
            .as_str()
            .unwrap_or("null"),
    )
    .unwrap()
}

#[test]
fn a_deleted_policy_is_held_across_a_restart_and_a_failover_until_approved() {
    let world = world();
    let claims = three_claims(&world);
    let policy = policies::create(&world, "backup", json!({"defaults": {"backup": "daily"}}));
    let first = holding(&world).start();
    expect_all(&world, &claims, &[DAILY]);
    world.api.delete(&policy);
    let id = expect_hold(&world, 3);
    let cause = format!("TagPolicy/{}-backup", world.namespace);
    let held = &status(&world)["held"][0];
    assert_eq!(
        (&held["key"], &held["cause"]),
        (&json!("backup"), &json!(cause))
    );
    assert!(
        held["since"].as_str().unwrap().ends_with('Z') && held["samples"][0]["from"] == "daily",
        "{held}"
    );
    assert_mentions(
        &command(&world, &["status"]).run().stdout,
        &[&id, &cause, &claims[0].name],
    );

    first.stop();
    let second = holding(&world).start();
    wait::until("a first pass", || {
        second.metric("last_resync_timestamp_seconds", &[]) > 0.0
    });
    let _third = holding(&world).flag("lease-id", "third").start();
    second.kill();
    wait::until_eq("the leader", json!("third"), || {
        status(&world)["leader"].clone()
    });
    claims[0].set_tags(&[("team", "a")]);
    world.expect_tags(&claims[0], &[DAILY, ("team", "a")]);
    assert_eq!(expect_hold(&world, 3), id);
    assert_eq!(world.aws.count(&Calls::action("DeleteTags")), 0);

    assert_mentions(
        &command(&world, &["approve", "nope"])
            .run()
            .expect_code(2)
            .stderr,
        &["nope", &id],
    );
    command(&world, &["approve", &id]).run().expect_code(0);
    world.expect_tags(&claims[0], &[("team", "a")]);
    expect_all(&world, &claims[1..], &[]);
    assert_eq!(
        status(&world),
        json!({"leader": "third", "paused": false, "held": []})
    );
}

#[test]
fn an_approval_does_not_release_a_later_look_alike() {
    let world = world();
    let claims = three_claims(&world);
    policies::create(&world, "empty", json!({}));
    let _tagger = holding(&world).start();
    let mut ids = Vec::new();
    for _ in 0..2 {
        let policy = backup_policy(&world, &claims);
        world.api.delete(&policy);
        let id = expect_hold(&world, 3);
        for earlier in &ids {
            command(&world, &["approve"])
                .arg(earlier)
                .run()
                .expect_code(2);
        }
        for claim in &claims {
            world.assert_tags(claim, &[DAILY]);
        }
        command(&world, &["approve", &id]).run().expect_code(0);
        expect_all(&world, &claims, &[]);
        assert_eq!(orders(&world)["approved"], json!([id]));
        ids.push(id);
    }
}

#[test]
fn holds_are_approved_by_key_or_all_at_once_after_a_question() {
    let world = world();
    let claims = three_claims(&world);
    let policy = policies::create(
        &world,
        "three",
        json!({"defaults": {"a": "1", "b": "1", "c": "1"}}),
    );
    let _tagger = holding(&world).start();
    expect_all(&world, &claims, &[("a", "1"), ("b", "1"), ("c", "1")]);
    world.api.delete(&policy);
    wait::until_eq("the holds", Some(3), || {
        status(&world)["held"].as_array().map(Vec::len)
    });

    assert_mentions(
        &command(&world, &["approve", "--all"])
            .run()
            .expect_code(2)
            .stderr,
        &["--yes"],
    );
    assert_mentions(
        &command(&world, &["approve", "--key=b", "--yes"])
            .run()
            .expect_code(0)
            .stdout,
        &[&claims[0].name],
    );
    expect_all(&world, &claims, &[("a", "1"), ("c", "1")]);
    command(&world, &["approve", "--all"])
        .in_terminal()
        .stdin("y\n")
        .run()
        .expect_code(0);
    expect_all(&world, &claims, &[]);
}

#[test]
fn a_corrected_typo_ends_its_hold() {
    let world = world();
    let claims = three_claims(&world);
    let policy = policies::create(&world, "backup", json!({"defaults": {"backup": "daily"}}));
    let _tagger = holding(&world).start();
    expect_all(&world, &claims, &[DAILY]);
    let writes = world.aws.count(&Calls::writes());
    world
        .api
        .patch(&policy, json!({"spec": {"defaults": {"backup": "dialy"}}}));
    let id = expect_hold(&world, 3);

    let target = format!("{}/{}", world.namespace, claims[0].name);
    let approval = format!("pvc-tagger approve {id}");
    assert_mentions(
        &command(&world, &["plan"]).run().expect_code(1).stdout,
        &["dialy", &approval],
    );
    assert_mentions(
        &command(&world, &["explain", &target])
            .run()
            .expect_code(0)
            .stdout,
        &[&approval],
    );
    assert_mentions(
        &command(&world, &["doctor"]).run().expect_code(0).stdout,
        &["holds 1 change: backup"],
    );

    world
        .api
        .patch(&policy, json!({"spec": {"defaults": {"backup": "daily"}}}));
    wait::until_eq("the holds", json!([]), || status(&world)["held"].clone());
    let calls = world.aws.calls(&Calls::writes());
    assert!(
        calls[writes..].iter().all(|call| call.dry_run),
        "{calls:#?}"
    );
}

#[test]
fn new_flags_at_start_are_held_and_steered_with_the_old_charts_rights() {
    let world = world();
    let claims = three_claims(&world);
    let user = world.cluster.user(&rbac::old_chart());
    let first = holding(&world).arg("--default-tags=backup=daily").start();
    expect_all(&world, &claims, &[DAILY]);
    first.stop();

    let _second = holding(&world)
        .user(&user)
        .arg("--default-tags=backup=never")
        .start();
    let id = expect_hold(&world, 3);
    assert_eq!(status(&world)["held"][0]["cause"], "start");
    command(&world, &["pause"]).user(&user).run().expect_code(0);
    assert_mentions(
        &command(&world, &["approve", &id])
            .user(&user)
            .run()
            .expect_code(0)
            .stdout,
        &["resume"],
    );
    world.assert_tags(&claims[0], &[DAILY]);
    command(&world, &["resume"])
        .user(&user)
        .run()
        .expect_code(0);
    expect_all(&world, &claims, &[("backup", "never")]);
}

#[test]
fn a_pause_outlasts_a_restart_and_may_be_repeated() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let first = holding(&world).start();
    world.expect_tags(&claim, &[("a", "1")]);
    command(&world, &["pause"]).run().expect_code(0);
    assert_eq!(first.metric("paused", &[]), 1.0);
    claim.set_tags(&[("a", "2")]);
    first.stop();
    command(&world, &["pause", "--timeout=0"])
        .run()
        .expect_code(0);
    assert_eq!(
        status(&world),
        json!({"leader": null, "paused": true, "held": []})
    );

    let second = holding(&world).start();
    second.expect_metric("paused", &[], 1);
    assert_mentions(
        &command(&world, &["doctor"]).run().expect_code(0).stdout,
        &["is paused", "resume"],
    );
    world.assert_tags(&claim, &[("a", "1")]);
    for _ in 0..2 {
        command(&world, &["resume"]).run().expect_code(0);
    }
    world.expect_tags(&claim, &[("a", "2")]);
    assert_eq!(status(&world)["paused"], false);
}

#[test]
fn a_pause_is_not_confirmed_while_a_call_is_under_way() {
    let world = world();
    let tagger = holding(&world).start();
    world.aws.inject(Fault::HoldReply, Calls::writes());
    world.claim(&[("a", "1")]);
    world.aws.expect_calls(&Calls::writes(), 1);
    assert_mentions(
        &command(&world, &["pause", "--timeout=3s"])
            .run()
            .expect_code(2)
            .stderr,
        &["the order stands"],
    );
    world.aws.heal();
    tagger.expect_metric("paused", &[], 1);
}

#[test]
fn a_holder_that_never_answers_is_named_and_the_order_stands() {
    let world = world();
    create_lease(
        &world,
        &world.namespace,
        "k8s-pvc-tagger",
        "old-pod",
        &json!({"paused": "an earlier pause"}),
    );
    let error = command(&world, &["pause", "--timeout=1s"])
        .run()
        .expect_code(2)
        .stderr;
    assert_mentions(&error, &["old-pod", "1s", "the order stands"]);
    assert!(orders(&world)["pause"].is_string());
    assert_eq!(status(&world)["paused"], false);
    assert_mentions(
        &command(&world, &["untag", "--yes"])
            .run()
            .expect_code(2)
            .stderr,
        &["old-pod"],
    );
}

#[test]
fn an_approval_lapses_if_the_hold_changes_first() {
    let world = world();
    let holding = |id| json!({"holds": {"held": [{"id": id, "key": "backup", "volumes": 3}]}});
    let path = create_lease(
        &world,
        &world.namespace,
        "k8s-pvc-tagger",
        "leader",
        &holding("before"),
    );
    let approve = command(&world, &["approve", "before"]);
    let approval = std::thread::spawn(move || approve.run());
    wait::until_eq("the order", json!(["before"]), || {
        orders(&world)["approved"].clone()
    });
    world.api.annotate(
        &path,
        "pvc-tagger.io/status",
        Some(&holding("grown").to_string()),
    );
    assert_mentions(
        &approval.join().unwrap().expect_code(2).stderr,
        &["lapsed", "grown"],
    );
}

#[test]
fn the_lease_is_searched_for_when_no_namespace_is_known() {
    let world = world();
    let name = unique_name("lease");
    let search = world.command(&["status"]).flag("lease-lock-name", &name);
    assert_mentions(&search.run().expect_code(2).stderr, &["no Lease", &name]);
    create_lease(&world, &world.namespace, &name, "pod-a", &json!({}));
    assert_mentions(
        &search
            .clone()
            .env("NAMESPACE", "unrelated")
            .run()
            .expect_code(0)
            .stdout,
        &["pod-a"],
    );

    let may_not_search = search.clone().user(&world.cluster.user(&rbac::old_chart()));
    assert_mentions(
        &may_not_search.run().expect_code(2).stderr,
        &["--lease-lock-namespace"],
    );
    may_not_search
        .env("NAMESPACE", &world.namespace)
        .run()
        .expect_code(0);

    let other = world.another_namespace();
    create_lease(&world, &other, &name, "pod-b", &json!({}));
    assert_mentions(
        &search.run().expect_code(2).stderr,
        &[&world.namespace, &other],
    );
}
