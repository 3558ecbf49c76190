//! EFS access points and FSx file systems are read in bulk where that saves calls, and singly where it cannot.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{Claim, EFS, csi};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tags::Pairs;

use crate::world;

const WANTED: Pairs = &[("a", "1")];

/// Claims that ask for [`WANTED`], on access points of one new file system.
fn access_points(world: &World, count: usize, existing: Pairs) -> Vec<Claim> {
    let file_system = aws_id("fs");
    let claim = |_| {
        let id = aws_id("fsap");
        world.aws.add_access_point(&file_system, &id, existing);
        world
            .spec()
            .source(&id, csi(EFS, &format!("{file_system}::{id}")))
            .tags(WANTED)
            .create(&world.api)
    };
    (0..count).map(claim).collect()
}

fn count(world: &World, action: &str) -> usize {
    world.aws.count(&Calls::action(action))
}

#[test]
fn access_points_are_listed_by_file_system_and_a_few_are_read_singly() {
    let world = world();
    world.aws.set_page_size(8);
    access_points(&world, 24, WANTED);
    access_points(&world, 16, WANTED);
    access_points(&world, 2, WANTED);
    world.command(&["plan"]).run().expect_code(0);
    assert_eq!(
        (
            count(&world, "DescribeAccessPoints"),
            count(&world, "ListTagsForResource")
        ),
        (3 + 2, 2)
    );
}

#[test]
fn a_start_writes_only_what_the_list_shows_to_be_wrong() {
    let world = world();
    let claims = access_points(&world, 20, WANTED);
    world.aws.add(&claims[7].resource, &[("a", "drifted")]);
    let tagger = world.controller().start();
    world.expect_tags(&claims[7], WANTED);
    tagger.expect_metric("resources", &[("state", "synced")], 20);
    assert_eq!(world.aws.count(&Calls::writes()), 1);
    assert!(
        world.aws.count(&Calls::reads()) < 10,
        "{:?}",
        world.aws.calls(&Calls::reads())
    );
}

#[test]
fn an_access_point_that_the_list_lacks_is_asked_for_by_id() {
    let world = world();
    let claims = access_points(&world, 10, WANTED);
    world.aws.delete(&claims[0].resource);
    let _tagger = world.controller().start();
    claims[0].expect_event("ResourceNotFound", &["AccessPointNotFound"]);
    assert!(count(&world, "DescribeAccessPoints") > 0);
}

#[test]
fn a_denied_list_costs_only_calls() {
    let world = world();
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeAccessPoints"));
    let claims = access_points(&world, 10, WANTED);
    world.aws.add(&claims[0].resource, &[("a", "drifted")]);
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 10);
    world.assert_tags(&claims[0], WANTED);
    assert!(count(&world, "DescribeAccessPoints") > 0);
    assert_eq!(world.aws.count(&Calls::writes()), 1);
}

#[test]
fn reads_and_writes_together_stay_within_the_one_budget_of_efs() {
    let world = world();
    let spec = || world.spec().access_point(&aws_id("fsap")).tags(WANTED);
    let claims: Vec<_> = (0..24).map(|_| world.bind(spec())).collect();
    let _tagger = world.controller().start();
    for claim in &claims {
        world.expect_tags(claim, WANTED);
    }
    assert_eq!(
        world
            .aws
            .count(&Calls::all().refused_with("ThrottlingException")),
        0
    );
}

#[test]
fn a_list_of_fsx_file_systems_gives_their_tags_and_their_arns() {
    let world = world();
    world.aws.set_page_size(8);
    let spec = || {
        world
            .spec()
            .csi("fsx.csi.aws.com", &aws_id("fs"))
            .tags(WANTED)
    };
    let claims: Vec<_> = (0..16).map(|_| world.bind(spec())).collect();
    world.command(&["apply", "--yes"]).run().expect_code(0);
    for claim in &claims {
        world.assert_tags(claim, WANTED);
    }
    let describes = world.aws.calls(&Calls::action("DescribeFileSystems"));
    assert!(
        describes.iter().all(|call| call.resources.is_empty()),
        "an ARN was asked for: {describes:?}"
    );
    // Two pages for the plan, and two again before the writes.
    assert_eq!(
        (describes.len(), count(&world, "ListTagsForResource")),
        (4, 0)
    );
}

#[test]
fn fsx_volumes_are_read_singly_because_their_list_has_no_tags() {
    let world = world();
    for _ in 0..10 {
        world.bind_with(
            world
                .spec()
                .csi("fsx.openzfs.csi.aws.com", &aws_id("fsvol"))
                .tags(WANTED),
            WANTED,
        );
    }
    world.command(&["plan"]).run().expect_code(0);
    assert_eq!(count(&world, "ListTagsForResource"), 10);
}
