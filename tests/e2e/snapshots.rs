//! EBS snapshots take their source claim's tags.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{Claim, EBS, OWNED, rbac};
use pvc_tagger_testbed::names::aws_id;
use serde_json::{Value, json};

use crate::{assert_mentions, world};

pub struct Snapshot {
    pub id: String,
    content: String,
}

/// A snapshot of the claim's volume, which carries its driver's tag.
pub fn snapshot_of(world: &World, claim: &Claim) -> Snapshot {
    let id = aws_id("snap");
    world.aws.add(&id, &[DRIVER_TAG]);
    Snapshot {
        content: world.snapshot_content(EBS, json!({"volumeHandle": claim.resource}), Some(&id)),
        id,
    }
}

pub const DRIVER_TAG: (&str, &str) = ("CSIVolumeSnapshotName", "snapshot");

#[test]
fn snapshots_follow_their_claim_with_a_record_on_the_content() {
    let world = world();
    let claim = world.claim(&[("team", "a"), ("old", "1")]);
    let earlier = snapshot_of(&world, &claim);
    let _tagger = world.controller().arg("--tag-snapshots").start();
    let snapshots = [earlier, snapshot_of(&world, &claim)];
    for snapshot in &snapshots {
        world
            .aws
            .expect_tags(&snapshot.id, &[DRIVER_TAG, ("team", "a"), ("old", "1")]);
        let content = world.api.get(&snapshot.content);
        let record: Value =
            serde_json::from_str(content["metadata"]["annotations"][OWNED].as_str().unwrap())
                .unwrap();
        assert_eq!(
            (&record["resource"], &record["keys"]["team"]["ours"]),
            (&json!(snapshot.id), &json!(["a"]))
        );
    }
    claim.set_tags(&[("team", "b")]);
    for snapshot in &snapshots {
        world
            .aws
            .expect_tags(&snapshot.id, &[DRIVER_TAG, ("team", "b")]);
    }
}

#[test]
fn without_the_flag_snapshots_are_left_alone() {
    let world = world();
    let snapshot = snapshot_of(&world, &world.claim(&[("team", "a")]));
    world.settle(&world.controller().start());
    assert_eq!(world.aws.count(&Calls::all().to(&snapshot.id)), 0);
}

#[test]
fn a_snapshot_is_tagged_once_it_has_an_id_and_an_imported_one_never() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let (slow, imported) = (aws_id("snap"), aws_id("snap"));
    [&slow, &imported]
        .into_iter()
        .for_each(|id| world.aws.add(id, &[]));
    world.snapshot_content(EBS, json!({"snapshotHandle": imported}), Some(&imported));
    let content = world.snapshot_content(EBS, json!({"volumeHandle": claim.resource}), None);
    let tagger = world.controller().arg("--tag-snapshots").start();
    world.settle(&tagger);
    world
        .api
        .patch(&content, json!({"status": {"snapshotHandle": slow}}));
    world.aws.expect_tags(&slow, &[("team", "a")]);
    assert_eq!(world.aws.count(&Calls::writes().to(&imported)), 0);
}

#[test]
fn a_snapshot_keeps_its_tags_when_the_claim_is_gone() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let snapshot = snapshot_of(&world, &claim);
    let controller = world.controller().arg("--tag-snapshots");
    let tagger = controller.clone().start();
    world
        .aws
        .expect_tags(&snapshot.id, &[DRIVER_TAG, ("team", "a")]);
    claim.delete();
    world.api.delete(&claim.volume_path());
    world.bind(world.spec().name(&claim.name).tags(&[("team", "namesake")]));
    world.settle(&tagger);
    tagger.stop();
    world.settle(&controller.start());
    assert_eq!(world.aws.count(&Calls::writes().to(&snapshot.id)), 1);
}

#[test]
fn plan_and_apply_cover_snapshots() {
    let world = world();
    let snapshot = snapshot_of(&world, &world.claim(&[("team", "a")]));
    assert_mentions(
        &world
            .command(&["plan", "--tag-snapshots"])
            .run()
            .expect_code(1)
            .stdout,
        &[&snapshot.id],
    );
    world
        .command(&["apply", "--yes", "--tag-snapshots"])
        .run()
        .expect_code(0);
    world
        .aws
        .expect_tags(&snapshot.id, &[DRIVER_TAG, ("team", "a")]);
    world
        .command(&["plan", "--tag-snapshots"])
        .run()
        .expect_code(0);
}

#[test]
fn forbidden_snapshots_do_not_stop_volumes() {
    let world = world();
    let claim = world.claim(&[("team", "a")]);
    let user = world
        .cluster
        .user(&rbac::full_without("volumesnapshotcontents"));
    let tagger = world
        .controller()
        .user(&user)
        .arg("--tag-snapshots")
        .start();
    world.expect_tags(&claim, &[("team", "a")]);
    tagger.expect_metric("degraded", &[("capability", "snapshots")], 1);
}
