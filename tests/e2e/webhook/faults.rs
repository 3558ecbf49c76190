//! The webhook when it is down, when its certificate changes, and when it is sent nonsense.

use pvc_tagger_testbed::control_loops::ControlLoop;
use pvc_tagger_testbed::wait;
use pvc_tagger_testbed::webhook::{Webhook, review_of_claim};
use serde_json::json;

use super::{Guarded, claim};
use crate::{assert_mentions, policies, private_world, world};

#[test]
fn claims_bind_while_it_is_down_and_doctor_says_that_it_is() {
    let world = private_world();
    policies::create(
        &world,
        "contract",
        json!({"admission": "Deny", "required": ["team"]}),
    );
    let guarded = Guarded::start_in(world);
    let mut untagged = claim("data", "{}");
    untagged["spec"]["storageClassName"] = json!("");
    guarded.refusal(&untagged);

    let Guarded {
        tagger,
        webhook,
        world,
    } = guarded;
    let doctor = webhook
        .attach(world.command(&["doctor", "--output=json"]))
        .user(&world.cluster.admin());
    let verdict = || {
        let checks = doctor.run().json()["checks"].as_array().cloned().unwrap();
        checks
            .into_iter()
            .find(|check| check["name"].as_str().unwrap().contains("webhook answers"))
            .unwrap()["result"]
            .take()
    };
    assert_eq!(verdict(), "ok");
    tagger.kill();
    assert_eq!(verdict(), "failed");
    assert_mentions(
        &world.command(&["doctor"]).run().stdout,
        &["the webhook is off", "contract"],
    );

    let _controllers = ControlLoop::controllers(&world.cluster, &["persistentvolume-binder"]);
    let csi = json!({"driver": "ebs.csi.aws.com", "volumeHandle": "vol-0123456789abcdef0"});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": csi});
    world.create(
        "/api/v1/persistentvolumes",
        json!({"metadata": {"name": "free"}, "spec": spec}),
    );
    let path = world.create(
        &format!("{}/persistentvolumeclaims", world.namespace_path()),
        untagged,
    );
    wait::until_eq("the claim's phase", json!("Bound"), || {
        world.api.get(&path)["status"]["phase"].take()
    });
}

#[test]
fn the_certificate_is_followed_and_tagging_never_waits_for_it() {
    let (world, mut webhook) = (world(), Webhook::with_certificate());
    let key = webhook.directory().join("tls.key");
    std::fs::remove_file(&key).unwrap();
    let tagger = webhook.attach(world.controller()).start();
    tagger.expect_metric("degraded", &[("capability", "webhook")], 1);
    world.expect_tags(&world.claim(&[("team", "a")]), &[("team", "a")]);

    let review = review_of_claim(&world.namespace, &claim("data", "team=a"));
    for _ in 0..2 {
        webhook.renew();
        wait::until("the new certificate", || {
            webhook.post(review.clone()).is_ok()
        });
    }
    tagger.expect_metric("degraded", &[("capability", "webhook")], 0);

    std::fs::write(&key, "half a file").unwrap();
    tagger.expect_metric("degraded", &[("capability", "webhook")], 1);
    assert_eq!(webhook.post(review).unwrap().status, 200);
}

#[test]
fn a_standby_answers_and_no_request_stops_it() {
    let (world, webhook) = (world(), Webhook::with_certificate());
    let leader = world.controller().start();
    leader.expect_metric("leader", &[], 1);
    let standby = webhook.attach(world.controller()).start();

    assert_eq!(webhook.post("not JSON").unwrap().status, 400);
    // It may hang up before the client has sent it all.
    assert!(
        webhook
            .post(vec![b' '; 5 << 20])
            .map_or(true, |reply| reply.status == 413)
    );
    let answer = |claim| {
        webhook
            .post(review_of_claim(&world.namespace, &claim))
            .unwrap()
            .body
    };
    assert_mentions(
        &answer(json!({"metadata": {"labels": 7}})),
        &[r#""allowed":true"#, "were not checked"],
    );
    assert_mentions(
        &answer(claim("data", "Name=db")),
        &[r#""allowed":true"#, "Name"],
    );

    assert_eq!(
        standby.metric("admission_reviews_total", &[("result", "unchecked")]),
        3.0
    );
    assert_eq!(standby.metric("leader", &[]), 0.0);
}

#[test]
fn an_object_that_would_swell_in_memory_is_admitted_unchecked() {
    let (world, webhook) = (world(), Webhook::with_certificate());
    let _tagger = webhook.attach(world.controller()).start();
    let answer = |claim| {
        webhook
            .post(review_of_claim(&world.namespace, &claim))
            .unwrap()
            .body
    };

    let crowded = json!({"metadata": {"name": "data", "ownerReferences": vec![json!({}); 60_000]}});
    assert_mentions(
        &answer(crowded),
        &[r#""allowed":true"#, "more than 50000 fields"],
    );
    assert_mentions(
        &answer(claim(&"n".repeat(254), "Name=db")),
        &[r#""allowed":true"#, "longer than 253 bytes"],
    );
    assert_mentions(
        &answer(claim(&"n".repeat(253), "Name=db")),
        &["is not applied"],
    );
}

#[test]
fn a_port_without_a_directory_is_refused_at_start() {
    let refusal = world()
        .controller()
        .flag("webhook-port", "9443")
        .run()
        .expect_code(1);
    assert_mentions(&refusal.stderr, &["--webhook-cert-dir"]);
}
