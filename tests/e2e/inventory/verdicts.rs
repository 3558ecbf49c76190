//! People delete what is called unused or orphaned, so neither word is used against the evidence.

use pvc_tagger_core::model::UNUSED_SINCE;
use pvc_tagger_testbed::azure::{DRIVER, LIST_DISKS, ResourceManager, disk_id};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::rest::{Calls, Fault};
use pvc_tagger_testbed::wait;
use serde_json::json;

use super::{inventory, listed, row};
use crate::hosted::Hosted;
use crate::lifecycle::today;
use crate::{assert_mentions, world};

#[test]
fn an_attached_volume_is_not_unused_and_untag_leaves_it() {
    let world = world();
    let (released, stale) = (world.claim(&[("backup", "daily")]), world.claim(&[]));
    world.command(&["apply", "--yes"]).run().expect_code(0);
    released.delete();
    stale.set_unused(true, "2024-05-06T23:30:00Z");
    assert_eq!(
        listed(inventory(&world, &[]))["totals"]["unused"]["volumes"],
        0
    );
    assert_eq!(
        listed(inventory(&world, &["--state=unused,released"]))["resources"],
        json!([])
    );

    let tagger = world
        .controller()
        .args(["--lifecycle-tags", "--unused-after=0s"])
        .start();
    world.settle(&tagger);
    tagger.stop();
    world.assert_tags(&stale, &[]);
    assert_mentions(
        &world
            .command(&["untag", "--yes", "--lease-lock-namespace", &world.namespace])
            .run()
            .expect_code(0)
            .stdout,
        &["still attached"],
    );
    world.assert_tags(&released, &[("backup", "daily")]);
}

#[test]
fn a_volume_that_is_awaited_or_was_restored_elsewhere_is_no_orphan() {
    let world = world();
    let own = "kubernetes.io/cluster/blue";
    world.bind_with(world.spec(), &[(own, "owned")]);
    let waiting = world.spec().create_pending(&world.api, "");
    let name = format!(
        "pvc-{}",
        world.api.get(&waiting.path())["metadata"]["uid"]
            .as_str()
            .unwrap()
    );
    let [orphan, awaited, restored] = [(); 3].map(|()| aws_id("vol"));
    world.aws.add(&orphan, &[(own, "owned")]);
    world
        .aws
        .add(&awaited, &[(own, "owned"), ("CSIVolumeName", &name)]);
    world.aws.add(
        &restored,
        &[
            ("ebs.csi.aws.com/cluster-name", "blue"),
            ("kubernetes.io/cluster/green", "owned"),
        ],
    );

    let report = listed(inventory(&world, &["--cluster-name=blue"]));
    let orphans: Vec<_> = report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["state"] == "orphan")
        .collect();
    assert_eq!(
        (orphans.len(), &orphans[0]["resource"]),
        (1, &json!(orphan))
    );
    assert_mentions(
        &inventory(&world, &[]).run().stderr,
        &["--cluster-name=blue"],
    );
    assert_mentions(
        &inventory(&world, &["--cluster-name=green"]).run().stderr,
        &["tagged for \"blue\""],
    );
}

#[test]
fn no_total_looks_complete_when_it_is_not() {
    let world = world();
    world.bind(world.spec().csi("nfs.csi.k8s.io", "server#share"));
    let claim = world.claim(&[]);
    assert_mentions(
        &inventory(&world, &[]).run().expect_code(0).stderr,
        &["1 claim on nfs.csi.k8s.io"],
    );
    world.aws.delete(&claim.resource);
    assert_mentions(
        &inventory(&world, &[]).run().expect_code(2).stderr,
        &["another account"],
    );
}

#[test]
fn the_wait_for_an_idle_tag_outlasts_a_restart() {
    let world = world();
    let claim = world.claim(&[]);
    world.aws.detach(&claim.resource);
    let controller = world.controller().args([
        "--lifecycle-tags",
        "--unused-after=1h",
        "--resync-interval=1s",
    ]);
    let tagger = controller.clone().start();
    wait::until("the wait to be on record", || {
        claim.record()["idle"]["detachedSince"].is_i64()
    });
    tagger.wait_for_resync();
    tagger.wait_for_resync();
    tagger.stop();

    let mut record = claim.record();
    record["idle"]["detachedSince"] =
        json!(record["idle"]["detachedSince"].as_i64().unwrap() - 7200);
    let annotations = json!({"k8s-pvc-tagger/owned": record.to_string()});
    world.api.patch(
        &claim.volume_path(),
        json!({"metadata": {"annotations": annotations}}),
    );
    let _tagger = controller.flag("unused-after", "1s").start();
    world.expect_tags(&claim, &[(UNUSED_SINCE, &today())]);
    assert_eq!(claim.record()["idle"], record["idle"]);
}

#[test]
fn azures_disk_list_gives_state_size_and_type_where_it_may_be_read() {
    let aks = Hosted::<ResourceManager>::new();
    let [named, stray] = [(); 2].map(|()| disk_id());
    let stray = format!(
        "{}/{}",
        named.rsplit_once('/').unwrap().0,
        stray.rsplit_once('/').unwrap().1
    );
    for id in [&named, &stray] {
        aks.cloud
            .add(id, &[("kubernetes.io-created-for-pv-name", "pvc-1")]);
        aks.cloud.detach_disk(id, "2024-02-03T20:00:00Z");
    }
    aks.world.spec().csi(DRIVER, &named).create(&aks.world.api);
    let inventory = aks
        .command(&["inventory", "--cluster-name=blue", "--prices=-"])
        .stdin("azure: {premium_lrs: {gib: 0.5}}\n---\n");

    let (report, fields) = (
        listed(inventory.clone()),
        ["type", "state", "cluster", "monthlyCost"],
    );
    assert_eq!(
        row(&report, &named.to_lowercase(), &fields),
        json!(["Premium_LRS", "unused", "blue", 16.0])
    );
    assert_eq!(
        row(&report, &stray.to_lowercase(), &fields),
        json!(["Premium_LRS", "unknown", "(unknown)", 16.0])
    );
    assert_eq!(report["totals"]["unused"]["volumes"], 1);

    aks.cloud.inject(Fault::Deny, Calls::action(LIST_DISKS));
    assert_mentions(
        &aks.command(&["inventory"]).run().expect_code(0).stderr,
        &[LIST_DISKS],
    );
}
