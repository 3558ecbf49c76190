//! An EFS volume may name its access point among its mount options.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{ClaimSpec, EFS, OWNED, csi};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tags::tags;
use serde_json::json;

use crate::world;

fn mounted(world: &World, file_system: &str, access_point: &str) -> ClaimSpec {
    let mut source = csi(EFS, file_system);
    source["mountOptions"] = json!(["tls", format!("accesspoint={access_point}")]);
    world
        .spec()
        .source(access_point, source)
        .provisioner(None)
        .tags(&[("team", "red")])
}

#[test]
fn the_access_point_is_tagged_without_any_flag() {
    let (world, file_system) = (world(), aws_id("fs"));
    let claim = world.bind(mounted(&world, &file_system, &aws_id("fsap")));
    let _tagger = world.controller().start();
    world.expect_tags(&claim, &[("team", "red")]);
    assert_eq!(world.aws.count(&Calls::all().to(&file_system)), 0);
}

#[test]
fn a_record_of_the_file_system_removes_nothing_from_either_resource() {
    let (world, file_system) = (world(), aws_id("fs"));
    world
        .aws
        .add(&file_system, &[("team", "red"), ("old", "1")]);
    let record =
        json!({"v": 1, "resource": file_system, "keys": {"team": "claim", "old": "claim"}});
    let spec = mounted(&world, &file_system, &aws_id("fsap"))
        .volume_annotation(OWNED, &record.to_string());
    let claim = world.bind_with(spec, &[("old", "foreign")]);
    let tagger = world.controller().arg("--tag-efs-file-systems").start();
    world.settle(&tagger);
    world.expect_tags(&claim, &[("team", "red"), ("old", "foreign")]);
    assert_eq!(
        (&claim.record()["resource"], claim.sources()),
        (&json!(claim.resource), json!({"team": "claim"}))
    );
    assert_eq!(
        world.aws.tags(&file_system),
        tags(&[("team", "red"), ("old", "1")])
    );
}

#[test]
fn a_malformed_option_never_leads_to_the_file_system() {
    let (world, file_system) = (world(), aws_id("fs"));
    let claim = mounted(&world, &file_system, "../fsap").create(&world.api);
    let _tagger = world.controller().arg("--tag-efs-file-systems").start();
    claim.expect_event("UnsupportedVolume", &["mount option"]);
    assert_eq!(world.aws.count(&Calls::all().to(&file_system)), 0);
}
