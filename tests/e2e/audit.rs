//! `audit`: coverage and findings.

mod unclaimed;

use std::collections::BTreeSet;

use pvc_tagger_testbed::aws::{Calls, Disk, Fault};
use pvc_tagger_testbed::cluster::{ClaimSpec, OWNED, TAGS, rbac};
use pvc_tagger_testbed::names::{aws_id, unique_name};
use pvc_tagger_testbed::tagger::Launch;
use serde_json::json;

use crate::{assert_mentions, policies, world};

/// The kind and resource of each finding.
fn findings(audit: Launch) -> BTreeSet<(String, String)> {
    let report = audit.arg("--output=json").run().json();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| (text(&found["kind"]), text(&found["resource"])))
        .collect()
}

fn expected(findings: &[(&str, &str)]) -> BTreeSet<(String, String)> {
    findings
        .iter()
        .map(|&(kind, resource)| (kind.to_owned(), resource.to_owned()))
        .collect()
}

#[test]
fn it_finds_each_kind_of_trouble_and_changes_nothing() {
    let world = world();
    let owned = [("owner", "a")];
    world.bind_with(world.spec().tags(&owned), &owned);
    world
        .command(&["audit", "--require=owner"])
        .run()
        .expect_code(0);

    let absent = world.bind(world.spec());
    let empty = world.bind_with(world.spec(), &[("owner", "")]);
    let drifted = world.bind_with(world.spec().tags(&owned), &[("owner", "b")]);
    let invalid = world.bind_with(world.spec().annotation(TAGS, "{broken"), &owned);
    let gone = world.spec().create(&world.api);
    let released = world.bind_with(world.spec(), &owned);
    released.delete();
    let audit = world.command(&["audit", "--require=owner"]);
    assert_mentions(
        &audit.run().expect_code(1).stdout,
        &[&world.namespace, "GiB", "missing-tag", &gone.resource],
    );
    let all = [
        ("missing-tag", absent.resource.as_str()),
        ("missing-tag", &empty.resource),
        ("drift", &drifted.resource),
        ("invalid", &invalid.resource),
        ("gone", &gone.resource),
        ("released", &released.resource),
    ];
    assert_eq!(findings(audit), expected(&all));
    assert_eq!(world.aws.count(&Calls::writes()), 0);
}

#[test]
fn it_honours_the_keys_that_a_policy_requires() {
    let world = world();
    policies::create(&world, "owners", json!({"required": ["owner"]}));
    let claim = world.bind(world.spec());
    assert_eq!(
        findings(world.command(&["audit"])),
        expected(&[("missing-tag", &claim.resource)])
    );
}

#[test]
fn policies_that_cannot_be_listed_leave_the_result_incomplete() {
    let world = world();
    let audit = world
        .command(&["audit"])
        .user(&world.cluster.user(&rbac::old_chart()));
    assert_mentions(
        &audit.run().expect_code(2).stdout,
        &["unknown", "TagPolicies"],
    );
}

#[test]
fn a_surplus_tag_is_drift_and_leaves_the_volume_covered() {
    let world = world();
    let spec = world.spec();
    let record =
        json!({"v": 1, "resource": spec.resource(), "keys": {"stale": "flag"}}).to_string();
    world.bind_with(spec.volume_annotation(OWNED, &record), &[("stale", "1")]);
    let report = world
        .command(&["audit", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        (
            &report["findings"][0]["kind"],
            &report["coverage"][0]["coveredVolumes"]
        ),
        (&json!("drift"), &json!(1))
    );
}

#[test]
fn an_orphan_is_a_volume_of_this_cluster_that_no_pv_anywhere_names() {
    let world = world();
    let cluster = unique_name("cluster");
    let ours = format!("kubernetes.io/cluster/{cluster}");
    let (orphan, foreign) = (aws_id("vol"), aws_id("vol"));
    world.aws.add(
        &orphan,
        &[(&ours, "owned"), ("CSIVolumeName", "pv-deleted")],
    );
    world.aws.add(
        &foreign,
        &[
            ("kubernetes.io/cluster/another", "owned"),
            ("CSIVolumeName", "pv-theirs"),
        ],
    );
    let elsewhere = world.bind_with(
        ClaimSpec::new(&world.another_namespace()),
        &[(&ours, "owned"), ("CSIVolumeName", "pv")],
    );
    let audit = world.command(&["audit", "--cluster-name", &cluster]);

    let mut everywhere = findings(audit.clone().without_flag("watch-namespace"));
    // The shared cluster also holds other tests' volumes, which this cloud does not know.
    everywhere.retain(|(kind, _)| kind == "orphan");
    assert_eq!(everywhere, expected(&[("orphan", &orphan)]));
    assert!(
        !audit.run().stdout.contains(&elsewhere.resource),
        "a volume outside the watched namespace is no orphan"
    );
}

#[test]
fn a_failed_read_is_unknown_and_neither_untagged_nor_gone() {
    let world = world();
    world.bind_with(world.spec(), &[("owner", "a")]);
    world.aws.inject(Fault::Deny, Calls::reads());
    let output = world
        .command(&["audit", "--require=owner", "--output=json"])
        .run();
    assert_ne!(output.code, 0);
    assert_mentions(
        &format!("{}{}", output.stdout, output.stderr),
        &["UnauthorizedOperation"],
    );
    assert!(
        !output.stdout.contains("\"missing-tag\"") && !output.stdout.contains("\"gone\""),
        "{}",
        output.stdout
    );
}

#[test]
fn csv_cells_are_never_formulas() {
    let world = world();
    let formulas = ["=1+1", "+1", "-1", "@SUM(A1)"];
    for formula in formulas {
        world.claim(&[(formula, formula)]);
    }
    let output = world
        .command(&["audit", "--output=csv", "--require==2+2"])
        .run()
        .expect_code(1);
    assert_mentions(&output.stdout, &formulas);
    for row in csv::Reader::from_reader(output.stdout.as_bytes()).records() {
        let row = row.unwrap();
        assert!(
            row.iter()
                .all(|cell| !cell.starts_with(['=', '+', '-', '@'])),
            "{row:?}"
        );
    }
}

#[test]
fn sizes_are_the_clouds_as_in_the_inventory() {
    let world = world();
    let claim = world.bind(world.spec());
    world.aws.set_disk(
        &claim.resource,
        Disk {
            gib: 500,
            ..Disk::default()
        },
    );
    let report = world
        .command(&["audit", "--require=team", "--output=json"])
        .run()
        .json();
    assert_eq!(
        [&report["findings"][0]["gib"], &report["coverage"][0]["gib"]],
        [500.0; 2]
    );
}

#[test]
fn explain_leads_from_a_deleted_claim_to_its_released_volume() {
    let world = world();
    let claim = world.bind(world.spec());
    claim.delete();
    let name = format!("{}/{}", claim.namespace, claim.name);
    let refusal = world
        .command(&["explain", &name])
        .run()
        .expect_code(2)
        .stderr;
    assert_mentions(&refusal, &[&format!("pvc-tagger explain {}", claim.volume)]);
}
