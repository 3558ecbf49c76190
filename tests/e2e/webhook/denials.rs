//! Under `admission: Deny`, only what a person newly breaks is refused.

use pvc_tagger_testbed::cluster::{Claim, TAGS};
use pvc_tagger_testbed::control_loops::ControlLoop;
use pvc_tagger_testbed::wait;
use pvc_tagger_testbed::webhook::{Webhook, review_of_claim};
use serde_json::{Value, json};

use super::{Guarded, claim, stateful_set};
use crate::{assert_mentions, policies, private_world};

fn contract() -> Value {
    json!({"admission": "Deny", "required": ["team"], "rules": {"env": {"values": ["prod", "dev"]}}})
}

#[test]
fn a_new_violation_is_refused_with_its_reason_until_the_policy_only_warns() {
    let world = private_world();
    let policy = policies::create(&world, "contract", contract());
    let guarded = Guarded::start_in(world);

    let denials = || {
        guarded
            .tagger
            .metric("admission_reviews_total", &[("result", "denied")])
    };
    let before = denials();
    assert_eq!(guarded.warnings(&claim("data", "team=a,env=dev")), "");
    assert_mentions(
        &guarded.refusal(&claim("data", "team=a,env=banana")),
        &["banana", "prod", "dev", "contract"],
    );
    assert_mentions(
        &guarded.refusal(&claim("data", "env=dev")),
        &["team", "contract"],
    );
    assert_mentions(
        &guarded.refusal(&stateful_set("env=dev")),
        &["data-db-0", "team"],
    );
    let mut set = stateful_set("env=dev");
    set["metadata"]["annotations"] = json!({TAGS: "team=a"});
    assert_eq!(guarded.warnings(&set), "");
    assert_eq!(denials() - before, 3.0);

    guarded
        .world
        .api
        .patch(&policy, json!({"spec": {"admission": "Warn"}}));
    wait::until("the claim to be admitted", || {
        guarded.try_out(&claim("data", "env=banana")).code == 0
    });
    assert_mentions(
        &guarded.warnings(&claim("data", "env=banana")),
        &["banana", "team"],
    );
}

#[test]
fn an_existing_violation_stops_no_edit_or_deletion_but_excuses_no_other() {
    let world = private_world();
    let (wrong, right) = (
        world.claim(&[("env", "banana")]),
        world.claim(&[("env", "dev"), ("team", "a")]),
    );
    policies::create(&world, "contract", contract());
    let guarded = Guarded::start_in(world);
    let retag = |claim: &Claim, tags: &str| {
        guarded
            .kubectl(&[
                "annotate",
                "--overwrite",
                "pvc",
                &claim.name,
                &format!("{TAGS}={tags}"),
            ])
            .run()
            .code
    };

    assert_eq!(retag(&wrong, "env=banana,tier=gold"), 0);
    assert_eq!(retag(&wrong, "env=apple"), 1);
    assert_eq!(retag(&right, "env=dev"), 1);
    guarded
        .kubectl(&["label", "pvc", &wrong.name, "unrelated=edit"])
        .run()
        .expect_code(0);
    wrong.delete();
    assert_eq!(guarded.world.api.find(&wrong.path()), None);
}

#[test]
fn an_edit_that_breaks_nothing_new_is_not_refused() {
    let world = private_world();
    let (lacking, unreadable) = (world.claim(&[("env", "dev")]), world.claim(&[]));
    let compliant = world.claim(&[("team", "a")]);
    world.api.patch(
        &unreadable.path(),
        json!({"metadata": {"annotations": {TAGS: "{"}}}),
    );
    world.create(
        &format!("/apis/apps/v1/namespaces/{}/statefulsets", world.namespace),
        stateful_set("env=banana"),
    );
    policies::create(&world, "contract", contract());
    let guarded = Guarded::start_in(world);
    let annotate = |claim: &Claim, annotation: &str| {
        guarded
            .kubectl(&["annotate", "--overwrite", "pvc", &claim.name, annotation])
            .run()
            .expect_code(0);
    };

    annotate(
        &lacking,
        &format!("{TAGS}={}", json!({"env": "dev", "team": ""})),
    );
    annotate(&unreadable, &format!("{TAGS}=env=dev"));
    annotate(&compliant, "k8s-pvc-tagger/ignore=true");
    let renumber = json!({"spec": {"ordinals": {"start": 3}}}).to_string();
    guarded
        .kubectl(&[
            "patch",
            "statefulset",
            "db",
            "--type=merge",
            "--patch",
            &renumber,
        ])
        .run()
        .expect_code(0);
}

#[test]
fn a_workloads_claims_are_never_refused() {
    let world = private_world();
    let sets = format!("/apis/apps/v1/namespaces/{}/statefulsets", world.namespace);
    let set = world.create(&sets, stateful_set("env=banana"));
    policies::create(&world, "contract", contract());
    let guarded = Guarded::start_in(world);
    let world = &guarded.world;

    guarded
        .kubectl(&["label", "statefulset", "db", "unrelated=edit"])
        .run()
        .expect_code(0);
    let _controllers = ControlLoop::controllers(&world.cluster, &["statefulset"]);
    let made = format!(
        "{}/persistentvolumeclaims/data-db-0",
        world.namespace_path()
    );
    wait::until("the set's controller to make its claim", || {
        world.api.find(&made).is_some()
    });

    let mut owned = claim("operators", "env=banana");
    let uid = world.api.get(&set)["metadata"]["uid"].take();
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid}]);
    assert_mentions(&guarded.warnings(&owned), &["banana"]);
}

#[test]
fn what_is_not_known_is_not_refused() {
    let world = private_world();
    let existing = world.claim(&[]);
    policies::create(&world, "contract", contract());
    let guarded = Guarded::start_in(world);
    let naming = |volume: &str, tags| {
        let mut claim = claim("data", tags);
        claim["spec"]["volumeName"] = json!(volume);
        claim
    };

    assert_mentions(
        &guarded.refusal(&claim("data", "{")),
        &["Cannot read", "contract"],
    );
    assert_eq!(
        guarded.warnings(&naming("not-of-a-cloud", "env=banana")),
        ""
    );
    assert_mentions(
        &guarded.warnings(&naming(&existing.volume, "env=dev")),
        &["team"],
    );
    assert_mentions(
        &guarded.refusal(&naming(&existing.volume, "env=banana")),
        &["banana"],
    );
}

#[test]
fn an_answer_quotes_no_value_of_another_object() {
    let world = private_world();
    let metadata =
        json!({"labels": {"code": "hidden-label"}, "annotations": {TAGS: "env=hidden-tag"}});
    world
        .api
        .patch(&world.namespace_path(), json!({"metadata": metadata}));
    policies::create(&world, "contract", contract());
    policies::create(
        &world,
        "payer",
        json!({"enforced": {"payer": "hidden-payer"}}),
    );
    let guarded = Guarded::start_in(world);

    let template = r#"{"team": "a", "env": "{{ index .NamespaceLabels \"code\" }}"}"#;
    let answers = [
        guarded.refusal(&claim("data", "team=a")),
        guarded.refusal(&claim("data", template)),
        guarded.warnings(&claim("data", "team=a,env=dev,payer=me")),
    ];
    for answer in answers {
        assert!(
            answer.contains("not shown") && !answer.contains("hidden-"),
            "{answer}"
        );
    }
}

#[test]
fn a_controller_in_a_dry_run_only_warns() {
    let (world, webhook) = (crate::world(), Webhook::with_certificate());
    policies::create(&world, "contract", contract());
    let _tagger = webhook.attach(world.controller()).arg("--dry-run").start();

    let answer = webhook
        .post(review_of_claim(
            &world.namespace,
            &claim("data", "env=banana"),
        ))
        .unwrap()
        .body;
    assert_mentions(&answer, &[r#""allowed":true"#, "banana"]);
}
