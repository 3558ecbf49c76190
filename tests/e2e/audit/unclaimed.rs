//! What `audit` and `explain` say of volumes without a claim.

use pvc_tagger_testbed::aws::{Calls, Disk, Fault, INSTANCE};
use pvc_tagger_testbed::cluster::{ClaimSpec, EBS};
use pvc_tagger_testbed::names::{aws_id, unique_name};
use serde_json::json;

use super::{expected, findings};
use crate::{assert_mentions, world};

#[test]
fn an_orphan_has_its_size_former_claim_and_attachment_and_a_nodes_disk_is_none() {
    let (world, cluster) = (world(), unique_name("cluster"));
    let (orphan, root, ours) = (
        aws_id("vol"),
        aws_id("vol"),
        ("KubernetesCluster", cluster.as_str()),
    );
    let made_for = [
        ("kubernetes.io/created-for/pvc/namespace", "shop"),
        ("kubernetes.io/created-for/pvc/name", "db"),
    ];
    world.aws.add(&orphan, &[ours, made_for[0], made_for[1]]);
    world.aws.set_disk(
        &orphan,
        Disk {
            gib: 500,
            ..Disk::default()
        },
    );
    world.aws.add(&root, &[ours]);
    world.aws.set_disk(
        &root,
        Disk {
            delete_on_termination: true,
            ..Disk::default()
        },
    );

    let audit = world.command(&["audit", "--cluster-name", &cluster]);
    assert_mentions(
        &audit.run().expect_code(1).stdout,
        &["shop/db", "500 GiB", INSTANCE],
    );
    let report = audit.arg("--output=json").run().json();
    assert_eq!(
        report["totals"],
        json!([{"kind": "orphan", "findings": 1, "volumes": 1, "gib": 500.0}])
    );
    assert_eq!(
        json!(
            ["resource", "namespace", "claim", "attachedTo"]
                .map(|field| &report["findings"][0][field])
        ),
        json!([orphan, "shop", "db", [INSTANCE]])
    );
}

#[test]
fn a_released_volume_says_since_when_and_needs_the_required_keys() {
    let world = world();
    let claim = world.bind_with(world.spec(), &[("team", "a")]);
    claim.delete_at("2024-07-08T09:00:00Z");
    world.aws.detach(&claim.resource);
    let (id, audit) = (
        claim.resource.as_str(),
        world.command(&["audit", "--require=team,owner"]),
    );
    let found = audit
        .clone()
        .arg("--output=json")
        .run()
        .expect_code(1)
        .json()["findings"]
        .take();
    assert_eq!(
        [&found[0]["key"], &found[1]["since"]],
        ["owner", "2024-07-08"]
    );
    assert_eq!(
        findings(audit.clone()),
        expected(&[("missing-tag", id), ("released", id)])
    );

    world.aws.inject(Fault::Deny, Calls::reads());
    assert_eq!(
        findings(audit),
        expected(&[("unknown", id), ("released", id)])
    );
    world.command(&["audit"]).run().expect_code(2);
}

#[test]
fn storage_that_another_claim_has_is_not_called_left_behind() {
    let world = world();
    let old = world.claim(&[]);
    old.delete_at("2024-07-08T09:00:00Z");
    let new = world.bind(ClaimSpec::new(&world.another_namespace()).csi(EBS, &old.resource));
    world.aws.detach(&old.resource);
    let finding = world
        .command(&["audit", "--output=json"])
        .run()
        .expect_code(1)
        .json()["findings"][0]
        .take();
    assert_mentions(
        finding["detail"].as_str().unwrap(),
        &["not free", &new.name, &new.volume],
    );
    assert_eq!(finding["since"], json!(null));
}

#[test]
fn explain_takes_a_volume_in_every_spelling() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let explain = |what: &str| {
        world
            .command(&["explain", what, "--output=json"])
            .run()
            .expect_code(0)
            .json()
    };
    let (id, by_claim) = (
        &claim.resource,
        explain(&format!("{}/{}", claim.namespace, claim.name)),
    );
    let arn = format!("arn:aws:ec2:us-east-1:111122223333:volume/{id}");
    for spelling in [
        id,
        &id.to_uppercase(),
        &arn,
        &format!("aws://us-east-1a/{id}"),
        &claim.volume,
    ] {
        assert_eq!(explain(spelling), by_claim, "{spelling}");
    }
}

#[test]
fn explain_shows_the_tags_of_a_volume_without_a_claim() {
    let world = world();
    let (released, stranger) = (
        world.bind_with(world.spec().name("db"), &[("team", "old")]),
        aws_id("vol"),
    );
    released.delete_at("2024-07-08T09:00:00Z");
    let successor = world.bind(world.spec().name("db"));
    world.aws.add(&stranger, &[("team", "theirs")]);
    let explain = |what: &str| world.command(&["explain", what]).run();

    let text = explain(&released.resource).expect_code(0).stdout;
    assert_mentions(&text, &["/db", "released on 2024-07-08", "team = old"]);
    assert!(!text.contains(&successor.resource), "{text}");
    assert_mentions(
        &explain(&stranger).expect_code(0).stdout,
        &["no PersistentVolume names it", "team = theirs"],
    );
    assert_mentions(
        &explain(&aws_id("vol")).expect_code(2).stderr,
        &["not in this account and region"],
    );
    assert_mentions(&explain("db").expect_code(2).stderr, &["NAMESPACE/CLAIM"]);
}
