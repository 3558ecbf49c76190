//! A disk that refuses writes while it is being attached or resized backs off alone.

use pvc_tagger_testbed::azure::ResourceManager;
use pvc_tagger_testbed::cluster::{Claim, csi};
use pvc_tagger_testbed::gcp::Compute;
use pvc_tagger_testbed::rest::Cloud;
use pvc_tagger_testbed::tagger::Tagger;
use pvc_tagger_testbed::tags::Pairs;
use pvc_tagger_testbed::{aws, azure, gcp, rest, wait};

use crate::hosted::Hosted;
use crate::world;

const WANTED: Pairs = &[("team", "a"), ("tier", "gold")];

/// Throttling slows a whole service down and raises an alert, so a busy disk must not pass for it.
#[track_caller]
fn assert_counted_as_busy(tagger: &Tagger, refusals: usize) {
    let counted = |result| tagger.metric("cloud_calls_total", &[("result", result)]) as usize;
    assert_eq!(
        ["busy", "throttled", "invalid"].map(counted),
        [refusals, 0, 0],
        "busy, throttled and invalid calls"
    );
}

#[track_caller]
fn assert_never_warned(claim: &Claim) {
    let warnings: Vec<_> = claim
        .events()
        .into_iter()
        .filter(|event| event.warning)
        .collect();
    assert!(warnings.is_empty(), "{warnings:#?}");
}

fn busy_disks_back_off_alone<C: Cloud>(driver: &str, new_id: fn() -> String) {
    let hosted = Hosted::<C>::new();
    let (world, cloud) = (&hosted.world, &hosted.cloud);
    let new_claim = || {
        let id = new_id();
        cloud.add(&id, &[]);
        world
            .spec()
            .source(&id, csi(driver, &id))
            .tags(WANTED)
            .create(&world.api)
    };
    let writes_to = |claim: &Claim| rest::Calls::writes().to(&claim.resource);
    let mut busy = Vec::new();
    for code in C::BUSY_CODES {
        let claim = new_claim();
        cloud.inject(rest::Fault::Busy(code), writes_to(&claim));
        busy.push(claim);
    }
    let tagger = hosted.controller().start();
    wait::until("a second try of each busy disk", || {
        busy.iter().all(|claim| cloud.count(&writes_to(claim)) >= 2)
    });

    let neighbour = new_claim();
    cloud.expect_tags(&neighbour.resource, WANTED);
    cloud.heal();
    for claim in &busy {
        cloud.expect_tags(&claim.resource, WANTED);
    }
    tagger.expect_metric("resources", &[("state", "synced")], busy.len() as u32 + 1);
    let refusals = cloud
        .calls(&rest::Calls::writes())
        .iter()
        .filter(|call| call.status >= 400)
        .count();
    assert_counted_as_busy(&tagger, refusals);
    assert_never_warned(&neighbour);
}

#[test]
fn a_busy_azure_disk_backs_off_alone() {
    busy_disks_back_off_alone::<ResourceManager>(azure::DRIVER, azure::disk_id);
}

#[test]
fn a_busy_gcp_disk_backs_off_alone() {
    busy_disks_back_off_alone::<Compute>(gcp::DRIVER, gcp::disk_id);
}

#[test]
fn a_busy_ebs_volume_does_not_hold_back_the_rest_of_its_batch() {
    let world = world();
    let busy = world.claim(WANTED);
    let neighbours = [(); 5].map(|()| world.claim(WANTED));
    world
        .aws
        .inject(aws::Fault::Busy, aws::Calls::writes().to(&busy.resource));
    let tagger = world.controller().start();
    for claim in &neighbours {
        world.expect_tags(claim, WANTED);
    }
    let refused = aws::Calls::writes().refused_with("ConcurrentTagAccess");
    world.aws.expect_calls(&refused, 2);

    world.aws.heal();
    world.expect_tags(&busy, WANTED);
    tagger.expect_metric("resources", &[("state", "synced")], 6);
    assert_counted_as_busy(&tagger, world.aws.count(&refused));
    neighbours.iter().for_each(assert_never_warned);
}
