//! Keys that a claim may not touch, and each service's limits.

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tags::Pairs;
use pvc_tagger_testbed::{World, wait};

use crate::world;

/// `count` keys that start with `stem`.
pub fn keys(stem: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|index| format!("{stem}{index:02}"))
        .collect()
}

pub fn valued(keys: &[String]) -> Vec<(&str, &str)> {
    keys.iter().map(|key| (key.as_str(), "1")).collect()
}

#[track_caller]
fn assert_nothing_was_refused(world: &World) {
    let refused: Vec<_> = world
        .aws
        .calls(&Calls::all())
        .into_iter()
        .filter(|call| call.error.is_some())
        .collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn restricted_keys_are_dropped_in_any_case_and_from_any_source() {
    let world = world();
    let _tagger = world
        .controller()
        .arg("--default-tags=KubernetesCluster=x")
        .start();
    let claim = world.claim(&[
        ("nAmE", "x"),
        ("Kubernetes.io.x", "x"),
        ("app.kubernetes.io/name", "db"),
    ]);
    world.expect_tags(&claim, &[("app.kubernetes.io/name", "db")]);
    claim.expect_event("ProtectedTag", &["nAmE"]);
}

#[test]
fn allow_all_tags_lifts_restricted_keys_and_removes_only_name() {
    let world = world();
    let tagger = world.controller().arg("--allow-all-tags").start();
    let claim = world.claim(&[("Name", "db"), ("kubernetes.io/cluster/a", "owned")]);
    world.expect_tags(
        &claim,
        &[("Name", "db"), ("kubernetes.io/cluster/a", "owned")],
    );
    claim.set_tags(&[]);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("kubernetes.io/cluster/a", "owned")]);
}

#[test]
fn driver_keys_survive_even_allow_all_tags() {
    let world = world();
    let tagger = world.controller().arg("--allow-all-tags").start();
    let drivers: [(_, Pairs); 3] = [
        (
            world.spec(),
            &[
                ("CSIVolumeName", "pv"),
                ("ebs.csi.aws.com/cluster", "true"),
                ("eks:eks-cluster-name", "a"),
            ],
        ),
        (
            world.spec().access_point(&aws_id("fsap")),
            &[("efs.csi.aws.com/cluster", "true")],
        ),
        (
            world
                .spec()
                .csi("fsx.openzfs.csi.aws.com", &aws_id("fsvol")),
            &[("SkipFinalBackupOnDeletion", "false")],
        ),
    ];
    for (spec, theirs) in drivers {
        let forged: Vec<_> = theirs
            .iter()
            .map(|&(key, _)| (key, "forged"))
            .chain([("ok", "1")])
            .collect();
        let claim = world.bind_with(spec.tags(&forged), theirs);
        world.expect_tags(&claim, &[theirs, &[("ok", "1")]].concat());
        claim.expect_event("ProtectedTag", &[theirs[0].0]);
        claim.set_tags(&[]);
        world.settle(&tagger);
        world.assert_tags(&claim, theirs);
    }
}

#[test]
fn allow_tags_lifts_single_keys_which_are_never_removed() {
    let world = world();
    let tagger = world
        .controller()
        .arg("--allow-tags=KubernetesCluster,ebs.csi.aws.com/cluster")
        .start();
    let lifted = [
        ("KubernetesCluster", "a"),
        ("ebs.csi.aws.com/cluster", "true"),
    ];
    let claim = world.claim(&[&lifted[..], &[("Name", "x"), ("CSIVolumeName", "x")]].concat());
    world.expect_tags(&claim, &lifted);
    claim.set_tags(&[]);
    world.settle(&tagger);
    world.assert_tags(&claim, &lifted);
}

#[test]
fn protect_tags_keeps_keys_from_claims_and_namespaces_but_not_from_flags() {
    let world = world();
    world.api.annotate(
        &world.namespace_path(),
        TAGS,
        Some("billing/unit=namespace,from-namespace=1"),
    );
    let flags = [
        "--protect-tags=billing/*,retain",
        "--default-tags=billing/payer=platform",
    ];
    let tagger = world.controller().args(flags).start();
    let claim = world.bind_with(
        world
            .spec()
            .tags(&[("billing/payer", "me"), ("retain", "no")]),
        &[("retain", "yes")],
    );
    let expected = [
        ("billing/payer", "platform"),
        ("retain", "yes"),
        ("from-namespace", "1"),
    ];
    world.expect_tags(&claim, &expected);
    claim.expect_event("ProtectedTag", &["retain"]);
    claim.set_tags(&[]);
    world.settle(&tagger);
    world.assert_tags(&claim, &expected);
}

#[test]
fn tags_beyond_a_length_limit_or_reserved_cost_only_themselves() {
    let world = world();
    let _tagger = world.controller().start();
    let (longest_key, longest_value) = ("é".repeat(128), "é".repeat(256));
    let (long_key, long_value) = ("k".repeat(129), "v".repeat(257));
    let fitting = (longest_key.as_str(), longest_value.as_str());
    let claim = world.claim(&[
        fitting,
        (&long_key, "1"),
        ("wordy", &long_value),
        ("AWS:mine", "1"),
        ("", "1"),
    ]);
    world.expect_tags(&claim, &[fitting]);
    claim.expect_event("InvalidTag", &["wordy", "256"]);
    claim.expect_event("InvalidTag", &["AWS:mine"]);
    assert_nothing_was_refused(&world);
}

#[test]
fn efs_has_a_narrower_alphabet_than_ebs() {
    let world = world();
    let _tagger = world.controller().start();
    let wanted = [("owners", "ana, bo & co"), ("plain", "é 1_.:/=+-@")];
    world.expect_tags(&world.claim(&wanted), &wanted);
    let efs = world.bind(world.spec().access_point(&aws_id("fsap")).tags(&wanted));
    world.expect_tags(&efs, &wanted[1..]);
    efs.expect_event("InvalidTag", &["owners"]);
    assert_nothing_was_refused(&world);
}

#[test]
fn foreign_tags_count_towards_fifty_and_reserved_ones_do_not() {
    let world = world();
    let foreign = keys("foreign", 48);
    let existing = [&valued(&foreign)[..], &[("aws:backup:source", "1")]].concat();
    let claim = world.bind_with(
        world.spec().tags(&[("a", "1"), ("b", "1"), ("c", "1")]),
        &existing,
    );
    let _tagger = world.controller().start();
    claim.expect_event("TagLimitReached", &["50"]);
    wait::until_eq("the number of tags", 51, || {
        world.aws.tags(&claim.resource).len()
    });
    assert!(
        foreign
            .iter()
            .all(|key| world.aws.tags(&claim.resource).contains_key(key))
    );
    assert_nothing_was_refused(&world);
}

#[test]
fn a_new_claim_on_a_nearly_full_volume_gets_what_fits() {
    let world = world();
    let _tagger = world.controller().start();
    let claim = world.bind_with(
        world.spec().tags(&[("a", "1"), ("b", "1")]),
        &valued(&keys("foreign", 49)),
    );
    claim.expect_event("TagLimitReached", &["50"]);
    wait::until_eq("the number of tags", 50, || {
        world.aws.tags(&claim.resource).len()
    });
}

#[test]
fn on_a_full_volume_removals_come_first() {
    let world = world();
    let _tagger = world.controller().start();
    let (before, after) = (keys("before", 50), keys("after", 50));
    for spec in [world.spec(), world.spec().access_point(&aws_id("fsap"))] {
        let claim = world.bind(spec.tags(&valued(&before)));
        world.expect_tags(&claim, &valued(&before));
        claim.set_tags(&valued(&after));
        world.expect_tags(&claim, &valued(&after));
    }
    assert_nothing_was_refused(&world);
}
