//! One pass against moto, in case the project's own fake shares a misreading of AWS with the controller.

use pvc_tagger_testbed::cluster::{EBS, EFS, csi};
use pvc_tagger_testbed::moto::Moto;
use pvc_tagger_testbed::tags::tags;
use pvc_tagger_testbed::wait;

use crate::world;

#[test]
fn tags_are_added_changed_removed_and_read_back() {
    let (world, moto) = (world(), Moto::start().unwrap());
    let foreign = ("foreign", "1");
    let volume = moto.create_volume(&[foreign]).unwrap();
    let (file_system, access_point) = moto.create_access_point(&[foreign]).unwrap();
    let efs = world.spec().source(
        &access_point,
        csi(EFS, &format!("{file_system}::{access_point}")),
    );
    let claims = [world.spec().csi(EBS, &volume), efs].map(|spec| spec.create(&world.api));
    let tagger = world.controller().aws(&moto.url()).start();

    for wanted in [
        &[("cost center", "eu/42+é"), ("team", "a")][..],
        &[("team", "b"), ("empty", "")],
    ] {
        for claim in &claims {
            claim.set_tags(wanted);
            let expected = tags(&[wanted, &[foreign]].concat());
            wait::until_eq("moto's tags", expected, || {
                moto.tags(&claim.resource).unwrap()
            });
        }
    }
    tagger.expect_metric("degraded", &[], 0);
    tagger.stop();
    world
        .command(&["plan"])
        .aws(&moto.url())
        .run()
        .expect_code(0);
}
