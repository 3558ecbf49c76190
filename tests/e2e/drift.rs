//! Changes made in the cloud behind the controller's back.

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::names::aws_id;

use crate::world;

#[test]
fn a_resync_repairs_changed_and_deleted_tags_and_then_writes_no_more() {
    let world = world();
    let wanted = [("changed", "1"), ("deleted", "1")];
    let specs = [
        world.spec(),
        world.spec().access_point(&aws_id("fsap")),
        world.spec().csi("fsx.csi.aws.com", &aws_id("fs")),
    ];
    let claims = specs.map(|spec| world.bind(spec.tags(&wanted)));
    let tagger = world.controller().arg("--resync-interval=1s").start();
    tagger.expect_metric("resources", &[("state", "synced")], 3);
    assert_eq!(tagger.metric("drift_repaired_total", &[]), 0.0);

    let repaired = [("changed", "1"), ("deleted", "1"), ("foreign", "1")];
    for claim in &claims {
        world
            .aws
            .add(&claim.resource, &[("changed", "2"), ("foreign", "1")]);
    }
    for claim in &claims {
        world.expect_tags(claim, &repaired);
    }
    for claim in &claims {
        world.aws.remove_tag(&claim.resource, "deleted");
    }
    for claim in &claims {
        world.expect_tags(claim, &repaired);
    }
    for service in ["ec2", "efs", "fsx"] {
        tagger.expect_metric("drift_repaired_total", &[("service", service)], 2);
    }

    tagger.wait_for_resync();
    assert_eq!(world.aws.count(&Calls::writes()), 9);
}

#[test]
fn an_interval_of_zero_turns_resync_off() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().arg("--resync-interval=0").start();
    world.settle(&tagger);
    world.aws.add(&claim.resource, &[("a", "drifted")]);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("a", "drifted")]);
    tagger.expect_metric("resync_interval_seconds", &[], 0);
}

#[test]
fn a_failed_read_is_not_taken_for_missing_tags() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let tagger = world.controller().arg("--resync-interval=1s").start();
    tagger.expect_metric("resources", &[("state", "synced")], 1);
    let reads = world.aws.count(&Calls::reads());
    world.aws.inject(Fault::Outage, Calls::reads());
    world.aws.expect_calls(&Calls::reads(), reads + 4);
    world.aws.heal();
    tagger.wait_for_resync();
    world.assert_tags(&claim, &[("a", "1")]);
    assert_eq!(world.aws.count(&Calls::writes()), 1);
}

#[test]
fn a_volume_deleted_in_the_cloud_is_reported() {
    let world = world();
    let claim = world.claim(&[("a", "1")]);
    let _tagger = world.controller().arg("--resync-interval=1s").start();
    world.expect_tags(&claim, &[("a", "1")]);
    world.aws.delete(&claim.resource);
    claim.expect_event("ResourceNotFound", &[&claim.resource]);
}
