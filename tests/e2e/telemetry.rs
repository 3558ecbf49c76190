//! Logs, probes, metrics and Events.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{IGNORE, TAGS, rbac};
use pvc_tagger_testbed::http::{client, send};
use pvc_tagger_testbed::wait;
use serde_json::Value;

use crate::world;

#[test]
fn logs_are_json_lines_that_name_the_claim() {
    let world = world();
    let tagger = world.controller().start();
    let claim = world.claim(&[("a", "1")]);
    tagger.expect_log(&[&claim.name]);
    let entries = tagger.log_entries();
    for entry in &entries {
        assert!(
            ["level", "msg", "time"]
                .iter()
                .all(|field| entry[field].is_string()),
            "{entry}"
        );
        assert_ne!(entry["level"], "debug");
    }
    assert!(
        entries
            .iter()
            .any(|entry| entry["pvc"] == claim.name && entry["namespace"] == claim.namespace)
    );
}

#[test]
fn the_old_variables_choose_the_log_format_and_level() {
    let world = world();
    let text = world
        .controller()
        .env("LOG_FORMAT", "plain")
        .env("DEBUG", "")
        .start();
    world.settle(&text);
    assert!(
        !text.log().is_empty()
            && text
                .log()
                .lines()
                .all(|line| serde_json::from_str::<Value>(line).is_err())
    );
    text.stop();

    let debug = world
        .controller()
        .env("LOG_FORMAT", "JSON")
        .env("DEBUG", "T")
        .start();
    world.settle(&debug);
    wait::until("a debug line", || {
        debug
            .log_entries()
            .iter()
            .any(|entry| entry["level"] == "debug")
    });
}

#[test]
fn healthz_answers_get_alone() {
    let world = world();
    let tagger = world.controller().start();
    let health = tagger.get("/healthz").unwrap();
    assert_eq!((health.status, health.body.as_str()), (200, "OK"));
    let posted =
        send(client().post(format!("http://127.0.0.1:{}/healthz", tagger.status_port))).unwrap();
    assert_eq!(posted.status, 501);
    assert_eq!(tagger.get("/metrics").unwrap().status, 404);
}

#[test]
fn it_is_alive_but_not_ready_until_the_caches_have_synced() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let user = world.cluster.user(&rbac::full_without("persistentvolumes"));
    let tagger = world.controller().user(&user).spawn();
    tagger.expect_log(&["persistentvolumes"]);
    wait::until("/healthz", || {
        tagger
            .get("/healthz")
            .is_ok_and(|reply| reply.status == 200)
    });
    assert_eq!(tagger.get("/readyz").unwrap().status, 503);
    assert_eq!(world.aws.count(&Calls::writes()), 0);

    user.grant(&rbac::full());
    world.expect_tags(&claim, &[("a", "1")]);
    assert_eq!(tagger.get("/readyz").unwrap().status, 200);
}

#[test]
fn idle_and_slow_clients_do_not_starve_the_probes() {
    let world = world();
    let tagger = world.controller().start();
    let mut stalled = Vec::new();
    for port in [&tagger.status_port, &tagger.metrics_port] {
        for start in [&b""[..], b"GET /healthz HTTP/1.1\r\nHost: "].repeat(40) {
            let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).unwrap();
            // The server is free to hang up on these.
            let _ = connection.write_all(start);
            stalled.push(connection);
        }
    }
    assert_eq!(tagger.get("/healthz").unwrap().status, 200);
    world.settle(&tagger);
    tagger.stop();
}

#[test]
fn the_old_counters_count_per_volume_and_once() {
    let world = world();
    let beta_class = world
        .spec()
        .annotation("volume.beta.kubernetes.io/storage-class", "beta");
    let edited = world.bind(beta_class.tags(&[("a", "1")]));
    for spec in [world.spec(), world.spec(), world.spec().class(None)] {
        world.bind(spec.tags(&[("a", "1")]));
    }
    world.bind(world.spec().class(None).annotation(IGNORE, ""));
    world.bind(
        world
            .spec()
            .class(Some("io2"))
            .tags(&[("Name", "x"), ("kubernetes.io/x", "x")]),
    );
    let tagger = world.controller().arg("--resync-interval=1s").start();
    world.expect_tags(&edited, &[("a", "1")]);
    edited.set_tags(&[("b", "2")]);
    world.expect_tags(&edited, &[("b", "2")]);
    tagger.wait_for_resync();

    for (class, actions) in [("gp3", 2), ("", 1), ("beta", 3)] {
        tagger.expect_metric(
            "actions_total",
            &[("status", "success"), ("storageclass", class)],
            actions,
        );
    }
    tagger.expect_metric("pvc_ignored_total", &[("storageclass", "")], 1);
    tagger.expect_metric("invalid_tags_total", &[("storageclass", "io2")], 2);
    let metrics = tagger.metrics();
    assert_eq!(
        metrics.sum("k8s_aws_ebs_tagger_actions_total", &[("status", "success")]),
        Some(6.0)
    );
    assert_eq!(
        metrics.sum("k8s_aws_ebs_tagger_pvc_ignored_total", &[]),
        Some(1.0)
    );
    assert_eq!(
        metrics.sum("k8s_aws_ebs_tagger_invalid_tags_total", &[]),
        Some(2.0)
    );
}

#[test]
fn metrics_show_each_resources_state_with_bounded_labels() {
    let world = world();
    let (synced, failing) = (world.claim(&[("a", "1")]), world.claim(&[("b", "1")]));
    world.claim(&[("aws:reserved", "1")]);
    world.bind(world.spec().annotation(IGNORE, "true"));
    world
        .aws
        .inject(Fault::Deny, Calls::writes().to(&failing.resource));
    let tagger = world.controller().start();

    for state in ["synced", "failing", "invalid", "ignored"] {
        tagger.expect_metric("resources", &[("service", "ec2"), ("state", state)], 1);
    }
    tagger.expect_metric("problems", &[("reason", "InvalidTag")], 1);
    tagger.expect_metric("problems", &[("reason", "CloudAccessDenied")], 1);
    tagger.expect_metric("queue_depth", &[("priority", "retry")], 1);
    tagger.expect_metric(
        "cloud_calls_total",
        &[
            ("service", "ec2"),
            ("action", "CreateTags"),
            ("result", "success"),
        ],
        1,
    );
    tagger.expect_metric("leader", &[], 1);
    tagger.expect_metric("degraded", &[], 0);
    tagger.expect_metric("resync_interval_seconds", &[], 600);
    tagger.expect_metric("build_info", &[("version", env!("CARGO_PKG_VERSION"))], 1);
    assert!(tagger.metric("cloud_calls_total", &[("result", "denied")]) >= 1.0);
    assert!(tagger.metric("actions_total", &[("status", "error")]) >= 1.0);
    assert!(tagger.metric("change_to_tagged_seconds_count", &[]) >= 1.0);

    let text = tagger.metrics_text();
    assert_eq!(
        text.contains("process_resident_memory_bytes"),
        cfg!(target_os = "linux")
    );
    for unbounded in [
        &synced.name,
        &synced.resource,
        &failing.resource,
        &world.namespace,
    ] {
        assert!(!text.contains(unbounded), "{unbounded} is a label");
    }

    failing.delete();
    tagger.expect_metric("resources", &[("state", "failing")], 0);
    tagger.expect_metric("problems", &[("reason", "CloudAccessDenied")], 0);
}

#[test]
fn a_change_of_tags_is_a_normal_event_on_the_claim() {
    let world = world();
    let _tagger = world.controller().start();
    let claim = world.claim(&[("team", "a")]);
    let event = claim.expect_event("TagsUpdated", &["team"]);
    assert_eq!(
        (event.warning, event.kind.as_str(), &event.uid),
        (false, "PersistentVolumeClaim", &claim.uid)
    );
}

#[test]
fn a_lasting_problem_is_one_event() {
    let world = world();
    let tagger = world.controller().arg("--resync-interval=1s").start();
    let claim = world.bind(world.spec().annotation(TAGS, "{broken"));
    assert!(claim.expect_event("UnreadableTags", &[TAGS]).warning);
    tagger.wait_for_resync();
    assert_eq!(claim.events().len(), 1, "{:#?}", claim.events());
}

#[test]
fn events_can_be_turned_off() {
    let world = world();
    let tagger = world.controller().arg("--events=false").start();
    world.expect_tags(&world.claim(&[("a", "1"), ("Name", "x")]), &[("a", "1")]);
    world.settle(&tagger);
    tagger.expect_metric("degraded", &[], 0);
    tagger.stop();
    assert!(world.api.events(&world.namespace).is_empty());
}
