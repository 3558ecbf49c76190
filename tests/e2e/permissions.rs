//! Missing rights degrade a feature and never stop the tagging.

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::rbac::Rule;
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, TAGS, rbac};
use pvc_tagger_testbed::names::{aws_id, unique_name};
use pvc_tagger_testbed::{World, wait};
use serde_json::{Value, json};

use crate::world;

/// Waits until admission answers a patch of the claim's volume with `status`.
pub fn expect_patch_status(world: &World, claim: &Claim, status: u16) {
    let (path, patch) = (
        format!("{}?dryRun=All", claim.volume_path()),
        json!({"metadata": {"labels": {"probe": "1"}}}),
    );
    wait::until_eq("admission", status, || {
        world
            .api
            .try_request(http::Method::PATCH, &path, Some(&patch))
            .unwrap()
            .status
    });
}

#[test]
fn the_old_charts_rbac_and_write_only_iam_are_enough() {
    let world = world();
    let (cluster_wide, namespaced): (Vec<_>, Vec<_>) = rbac::old_chart()
        .into_iter()
        .partition(|rule| rule.resource == "persistentvolumes");
    let user = world.cluster.user(&cluster_wide);
    user.grant_in(&world.namespace, &namespaced);
    world.aws.inject(Fault::Deny, Calls::reads());
    let claims = [world.spec(), world.spec().access_point(&aws_id("fsap"))]
        .map(|spec| world.bind_with(spec.tags(&[("a", "1"), ("b", "1")]), &[("foreign", "1")]));
    let tagger = world
        .controller()
        .user(&user)
        .arg("--default-tags=env=prod")
        .start();

    for claim in &claims {
        world.expect_tags(
            claim,
            &[("foreign", "1"), ("env", "prod"), ("a", "1"), ("b", "1")],
        );
        claim.set_tags(&[("a", "2")]);
        world.expect_tags(claim, &[("foreign", "1"), ("env", "prod"), ("a", "2")]);
    }
    for capability in [
        "cloud_read",
        "record",
        "events",
        "namespaces",
        "storageclasses",
        "statefulsets",
    ] {
        tagger.expect_metric("degraded", &[("capability", capability)], 1);
    }

    let complaints = || {
        tagger
            .log_entries()
            .into_iter()
            .filter(|entry| entry["level"] != "info")
            .collect::<Vec<_>>()
    };
    let before = complaints();
    world.settle(&tagger);
    world.settle(&tagger);
    assert_eq!(complaints(), before, "each missing right is mentioned once");
    assert!(
        before.iter().all(|entry| entry["level"] != "error"),
        "{before:#?}"
    );
    tagger.stop();
}

#[test]
fn without_reads_a_resync_writes_nothing_until_they_are_allowed() {
    let world = world();
    world.aws.inject(Fault::Deny, Calls::reads());
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().arg("--resync-interval=1s").start();
    world.expect_tags(&claim, &[("a", "1")]);
    world.aws.add(&claim.resource, &[("a", "drifted")]);
    tagger.wait_for_resync();
    assert_eq!(world.aws.count(&Calls::writes()), 1);

    world.aws.heal();
    world.expect_tags(&claim, &[("a", "1")]);
    tagger.expect_metric("degraded", &[("capability", "cloud_read")], 0);
}

#[test]
fn a_record_refused_by_admission_is_kept_in_memory() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let (name, admission) = (
        unique_name("frozen"),
        "/apis/admissionregistration.k8s.io/v1",
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumes"]});
    let volumes = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"testbed/namespace": world.namespace}}});
    let policy = json!({"matchConstraints": volumes, "validations": [{"expression": "false"}]});
    world.create(
        &format!("{admission}/validatingadmissionpolicies"),
        json!({"metadata": {"name": name}, "spec": policy}),
    );
    let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    world.create(
        &format!("{admission}/validatingadmissionpolicybindings"),
        binding,
    );
    expect_patch_status(&world, &claim, 422);

    let tagger = world.controller().start();
    world.expect_tags(&claim, &[("a", "1")]);
    claim.set_tags(&[("b", "1")]);
    world.expect_tags(&claim, &[("b", "1")]);
    assert_eq!(claim.record(), Value::Null);
    tagger.expect_metric("degraded", &[("capability", "record")], 1);
}

#[test]
fn a_forbidden_source_keeps_its_tags_and_is_tried_again() {
    let world = world();
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("team=a"));
    let claim = world.claim(&[]);
    let tagger = world.controller().start();
    world.expect_tags(&claim, &[("team", "a")]);
    tagger.stop();

    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("team=b"));
    let user = world.cluster.user(&rbac::full_without("namespaces"));
    let tagger = world
        .controller()
        .user(&user)
        .arg("--default-tags=team=fallback")
        .start();
    tagger.expect_metric("degraded", &[("capability", "namespaces")], 1);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("team", "a")]);

    user.grant(&[Rule::new("", "namespaces", &["list", "watch"]).named(&world.namespace)]);
    world.expect_tags(&claim, &[("team", "b")]);
    tagger.expect_metric("degraded", &[], 0);
}

#[test]
fn a_source_that_is_turned_off_is_neither_read_nor_missed() {
    let world = world();
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("team=a"));
    let user = world.cluster.user(&rbac::full_without("storageclasses"));
    let tagger = world.controller().user(&user).arg("--sources=none").start();
    world.expect_tags(&world.claim(&[("a", "1")]), &[("a", "1")]);
    tagger.expect_metric("degraded", &[], 0);
}

#[test]
fn one_forbidden_namespace_does_not_stop_the_others() {
    let world = world();
    let forbidden = world.bind(ClaimSpec::new(&world.another_namespace()).tags(&[("a", "1")]));
    let user = world
        .cluster
        .user(&rbac::full_without("persistentvolumeclaims"));
    user.grant_in(&world.namespace, &rbac::old_chart());
    let both = format!("{},{}", world.namespace, forbidden.namespace);
    let tagger = world
        .controller()
        .user(&user)
        .flag("watch-namespace", both)
        .start();
    world.expect_tags(&world.claim(&[("a", "1")]), &[("a", "1")]);
    tagger.expect_metric("degraded", &[("capability", "claims")], 1);
    world.assert_tags(&forbidden, &[]);
}

#[test]
fn without_reads_a_new_volume_gets_the_other_tags_beside_an_unreadable_annotation() {
    let world = world();
    world.aws.inject(Fault::Deny, Calls::reads());
    for rights in [rbac::full(), rbac::old_chart()] {
        let controller = world.controller().user(&world.cluster.user(&rights));
        let tagger = controller
            .args(["--default-tags=env=prod", "--copy-labels=app"])
            .start();
        world.settle(&tagger);
        for text in ["", "{broken"] {
            let claim = world.bind(world.spec().annotation(TAGS, text).label("app", "shop"));
            world.expect_tags(&claim, &[("env", "prod"), ("app", "shop")]);
            tagger.expect_log(&[&claim.name, "UnreadableTags"]);
            claim.delete();
        }
        assert_eq!(tagger.metric("actions_total", &[("status", "error")]), 0.0);
        assert!(!tagger.log().contains("withheld"));
        tagger.stop();
    }
}

#[test]
fn without_reads_tags_that_are_withheld_from_an_older_volume_are_reported() {
    let world = world();
    world.aws.inject(Fault::Deny, Calls::reads());
    let claim = world.bind_with(
        world.spec().annotation(TAGS, "{broken"),
        &[("env", "staging")],
    );
    let tagger = world
        .controller()
        .args(["--default-tags=env=prod", "--resync-interval=1s"])
        .start();
    claim.expect_event("UnreadableTags", &["withheld"]);

    // Neither an edit of the claim nor one of its volume makes the volume new.
    claim.label("edited", Some("1"));
    world.api.label(&claim.volume_path(), "edited", Some("1"));
    world.settle(&tagger);
    tagger.wait_for_resync();
    world.assert_tags(&claim, &[("env", "staging")]);
    tagger.expect_metric("actions_total", &[("status", "error")], 1);
}

#[test]
fn without_reads_a_claim_is_told_of_tags_that_its_namespace_holds_back() {
    let world = world();
    world.aws.inject(Fault::Deny, Calls::reads());
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("{broken"));
    let claim = world.bind_with(world.spec().tags(&[("a", "1")]), &[("env", "staging")]);
    let _tagger = world.controller().arg("--default-tags=env=prod").start();
    claim.expect_event("UnreadableTags", &["env", "withheld"]);
    world.expect_tags(&claim, &[("a", "1"), ("env", "staging")]);
}
