//! `--lifecycle-tags`: the dates on unused and released volumes.

mod unclaimed;

use std::time::{Duration, SystemTime};

use pvc_tagger_core::model::{RELEASED_SINCE, UNUSED_SINCE};
use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{ClaimSpec, EBS, IGNORE, csi};
use pvc_tagger_testbed::gcp::{Compute, DRIVER, disk_id};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::{World, azure, rest};
use serde_json::json;

use crate::hosted::Hosted;
use crate::{assert_mentions, doctor, world};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const FOREIGN_MARKS: [(&str, &str); 2] =
    [(UNUSED_SINCE, "2020-01-01"), (RELEASED_SINCE, "2020-01-01")];

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// Waits for midnight if that is near, so that the day lasts as long as the test.
pub fn today() -> String {
    let seconds_left = 86_400 - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400;
    if seconds_left < 120 {
        std::thread::sleep(Duration::from_secs(seconds_left));
    }
    now()[..10].to_owned()
}

fn marking(launch: Launch) -> Launch {
    launch
        .arg("--lifecycle-tags")
        .flag("unused-after", "1s")
        .flag("resync-interval", "1s")
}

#[test]
fn a_detached_volume_is_dated_until_it_is_attached_and_a_restart_moves_nothing() {
    let (today, world) = (today(), world());
    let (idle, busy) = (world.claim(&[]), world.claim(&[]));
    world.aws.detach(&idle.resource);
    let tagger = marking(world.controller()).start();
    world.expect_tags(&idle, &[(UNUSED_SINCE, &today)]);
    tagger.expect_metric("idle_volumes", &[("state", "unused")], 1);
    tagger.expect_metric("idle_gibibytes", &[("state", "unused")], 10);
    tagger.expect_log(&["Changed tags", UNUSED_SINCE, r#""cause":"usage""#]);
    assert_eq!(tagger.metric("drift_repaired_total", &[]), 0.0);
    tagger.stop();

    let tagger = marking(world.controller()).start();
    (0..3).for_each(|_| tagger.wait_for_resync());
    assert_eq!(world.aws.count(&Calls::writes()), 1);
    assert_eq!(idle.record()["keys"], json!({}));

    world.aws.attach(&idle.resource);
    world.expect_tags(&idle, &[]);
    tagger.expect_metric("idle_volumes", &[("state", "unused")], 0);
    world.assert_tags(&busy, &[]);
}

#[test]
fn the_condition_dates_any_storage_and_its_end_clears_the_mark_without_a_resync() {
    let (today, world) = (today(), world());
    let claim = world.bind(world.spec().access_point(&aws_id("fsap")));
    let _tagger = marking(world.controller())
        .flag("resync-interval", "0s")
        .flag("unused-after", "0s")
        .start();
    // No date is earlier than the claim.
    claim.set_unused(true, LONG_AGO);
    world.expect_tags(&claim, &[(UNUSED_SINCE, &today)]);
    claim.set_unused(false, &now());
    world.expect_tags(&claim, &[]);
}

#[test]
fn restored_volumes_lose_their_marks_whatever_holds_removals_back() {
    let world = world();
    let mut claims = Vec::from([(); 3].map(|()| world.bind_with(world.spec(), &FOREIGN_MARKS)));
    claims.push(world.bind_with(world.spec().annotation(IGNORE, ""), &FOREIGN_MARKS));
    world.aws.detach(&claims[0].resource);
    let _tagger = world
        .controller()
        .args([
            "--lifecycle-tags",
            "--hold-changes=1",
            "--remove-tags=false",
        ])
        .start();
    for claim in &claims {
        world.expect_tags(claim, &[]);
    }
}

#[test]
fn unknown_marks_nothing_and_clears_nothing() {
    let (today, world) = (today(), world());
    let unreadable = world.claim(&[]);
    world.aws.detach(&unreadable.resource);
    world
        .aws
        .inject(Fault::Outage, Calls::action("DescribeVolumes"));
    let unmarked = world.bind(world.spec().access_point(&aws_id("fsap")));
    let marked = world.bind_with(
        world.spec().access_point(&aws_id("fsap")),
        &[(UNUSED_SINCE, &today)],
    );
    let _tagger = marking(world.controller()).start();
    for claim in [&unreadable, &unmarked, &marked] {
        world
            .aws
            .expect_calls(&Calls::reads().to(&claim.resource), 3);
    }
    assert_eq!(world.aws.count(&Calls::writes()), 0);
}

#[test]
fn without_the_flags_nothing_is_read_or_written() {
    let world = world();
    let (idle, released) = (
        world.bind_with(world.spec(), &FOREIGN_MARKS),
        world.claim(&[]),
    );
    idle.set_unused(true, LONG_AGO);
    released.delete();
    let tagger = world.controller().start();
    world.settle(&tagger);
    for claim in [idle, released] {
        assert_eq!(world.aws.count(&Calls::all().to(&claim.resource)), 0);
    }
    assert!(!tagger.metrics_text().contains("idle_volumes"));
}

#[test]
fn gcp_disks_are_dated_singly_and_from_lists() {
    for count in [2, 10] {
        let (today, gke) = (today(), Hosted::<Compute>::new());
        let ids: Vec<String> = (0..count).map(|_| disk_id()).collect();
        for id in &ids {
            gke.cloud.add(id, &[]);
            gke.world
                .spec()
                .source(id, csi(DRIVER, id))
                .create(&gke.world.api);
        }
        gke.cloud
            .detach_disk(&ids[0], "2020-01-01T04:05:06.789-08:00");
        let _tagger = marking(gke.controller()).start();
        gke.cloud.expect_tags(&ids[0], &[(UNUSED_SINCE, &today)]);
        gke.cloud.attach_disk(&ids[0]);
        for id in &ids {
            gke.cloud.expect_tags(id, &[]);
        }
    }
}

#[test]
fn azure_disks_are_dated_by_the_condition_and_by_their_release() {
    let (today, aks, id) = (
        today(),
        Hosted::<azure::ResourceManager>::new(),
        azure::disk_id(),
    );
    // Azure's names ignore case, so this is a mark that the disk was restored with.
    aks.cloud
        .add(&id, &[(&RELEASED_SINCE.to_uppercase(), "2020-01-01")]);
    aks.cloud
        .inject(rest::Fault::Deny, rest::Calls::action(azure::LIST_DISKS));
    let claim = aks
        .world
        .spec()
        .csi(azure::DRIVER, &id)
        .create(&aks.world.api);
    let _tagger = marking(aks.controller()).start();
    aks.cloud.expect_tags(&id, &[]);
    claim.set_unused(true, LONG_AGO);
    aks.cloud.expect_tags(&id, &[(UNUSED_SINCE, &today)]);
    claim.set_unused(false, &now());
    aks.cloud.expect_tags(&id, &[]);
    claim.delete_at("2024-07-08T09:00:00Z");
    aks.cloud
        .expect_tags(&id, &[(RELEASED_SINCE, "2024-07-08")]);
}

#[test]
fn a_release_is_dated_until_someone_uses_the_volume_or_offers_it_again() {
    let (today, world) = (today(), world());
    let [old, taken, offered] = [(); 3].map(|()| world.claim(&[]));
    [&old, &taken, &offered]
        .iter()
        .for_each(|claim| world.aws.detach(&claim.resource));
    old.delete_at(LONG_AGO);
    taken.delete_at(LONG_AGO);
    let tagger = marking(world.controller())
        .flag("unused-after", "7d")
        .start();
    offered.delete();
    world.expect_tags(&old, &[(RELEASED_SINCE, "2020-01-01")]);
    world.expect_tags(&taken, &[(RELEASED_SINCE, "2020-01-01")]);
    world.expect_tags(&offered, &[(RELEASED_SINCE, &today)]);
    tagger.expect_metric("idle_gibibytes", &[("state", "released")], 30);

    world.aws.attach(&taken.resource);
    world.expect_tags(&taken, &[]);
    world
        .api
        .patch(&offered.volume_path(), json!({"spec": {"claimRef": null}}));
    world.api.patch(
        &format!("{}/status", offered.volume_path()),
        json!({"status": {"phase": "Available"}}),
    );
    world.expect_tags(&offered, &[]);
    world.aws.delete(&old.resource);
    tagger.expect_metric("idle_volumes", &[("state", "released")], 0);
    assert_eq!(
        tagger.metric("unclaimed_updates_total", &[("status", "error")]),
        0.0
    );
}

#[test]
fn a_claim_in_a_namespace_that_is_not_watched_keeps_a_shared_volume_unmarked() {
    let (today, world) = (today(), world());
    let [shared, handed_over, alone] = [(); 3].map(|()| world.claim(&[]));
    let elsewhere = world.another_namespace();
    for claim in [&shared, &handed_over] {
        world.bind(ClaimSpec::new(&elsewhere).csi(EBS, &claim.resource));
    }
    shared.set_unused(true, LONG_AGO);
    alone.set_unused(true, LONG_AGO);
    world.aws.detach(&alone.resource);
    handed_over.delete();
    let tagger = marking(world.controller())
        .flag("unused-after", "0s")
        .start();
    world.expect_tags(&alone, &[(UNUSED_SINCE, &today)]);
    (0..2).for_each(|_| tagger.wait_for_resync());
    world.assert_tags(&shared, &[]);
    world.assert_tags(&handed_over, &[]);
}

#[test]
fn a_volume_that_is_attached_anew_just_after_its_release_loses_its_mark() {
    let (today, world) = (today(), world());
    let claim = world.claim(&[]);
    world.aws.detach(&claim.resource);
    claim.delete_at(&now());
    let _tagger = marking(world.controller()).start();
    world.expect_tags(&claim, &[(RELEASED_SINCE, &today)]);
    world.aws.attach(&claim.resource);
    world.expect_tags(&claim, &[]);
}

#[test]
fn a_volume_that_could_not_be_deleted_counts_as_released() {
    let world = world();
    let claim = world.claim(&[]);
    world.aws.detach(&claim.resource);
    claim.delete_at(LONG_AGO);
    world.api.patch(
        &format!("{}/status", claim.volume_path()),
        json!({"status": {"phase": "Failed"}}),
    );
    assert_mentions(
        &world.command(&["audit"]).run().expect_code(1).stdout,
        &["has no claim"],
    );
    let _tagger = marking(world.controller()).start();
    world.expect_tags(&claim, &[(RELEASED_SINCE, &today())]);
}

#[test]
fn a_shared_volume_is_not_marked_for_the_time_in_which_a_deleted_sharer_used_it() {
    let (today, world) = (today(), world());
    let [idle, alone] = [(); 2].map(|()| world.claim(&[]));
    let busy = world.bind(world.spec().csi(EBS, &idle.resource));
    busy.set_unused(false, LONG_AGO);
    for claim in [&idle, &alone] {
        claim.set_unused(true, LONG_AGO);
        world.aws.detach(&claim.resource);
    }
    let _tagger = marking(world.controller())
        .flag("unused-after", "3s")
        .start();
    world.expect_tags(&alone, &[(UNUSED_SINCE, &today)]);

    let left = SystemTime::now();
    world.api.delete(&busy.volume_path());
    world.expect_tags(&idle, &[(UNUSED_SINCE, &today)]);
    assert!(
        left.elapsed().unwrap() >= Duration::from_secs(2),
        "the wait did not begin again"
    );
}

#[test]
fn a_file_system_loses_its_mark_to_a_sharer_whose_use_cannot_be_seen() {
    let (today, world) = (today(), world());
    let idle = world.bind(world.spec().access_point(&aws_id("fsap")));
    idle.set_unused(true, LONG_AGO);
    let _tagger = marking(world.controller()).start();
    world.expect_tags(&idle, &[(UNUSED_SINCE, &today)]);
    ClaimSpec::new(&world.another_namespace())
        .access_point(&idle.resource)
        .create(&world.api);
    world.expect_tags(&idle, &[]);
}

#[test]
fn a_released_volume_loses_its_mark_to_a_claim_that_is_otherwise_left_alone() {
    let world = world();
    let [moved, adopted] = [(); 2].map(|()| world.claim(&[]));
    for claim in [&moved, &adopted] {
        world.aws.detach(&claim.resource);
        claim.delete_at(LONG_AGO);
    }
    let _tagger = world
        .controller()
        .args(["--lifecycle-tags", "--skip-static-volumes"])
        .start();
    for claim in [&moved, &adopted] {
        world.expect_tags(claim, &[(RELEASED_SINCE, "2020-01-01")]);
    }

    let unwatched =
        json!({"namespace": world.another_namespace(), "name": "next", "uid": "of-the-next-claim"});
    world.api.patch(
        &moved.volume_path(),
        json!({"spec": {"claimRef": unwatched}}),
    );
    world.api.patch(
        &format!("{}/status", moved.volume_path()),
        json!({"status": {"phase": "Bound"}}),
    );
    world.expect_tags(&moved, &[]);

    world.bind(
        world
            .spec()
            .csi(EBS, &adopted.resource)
            .provisioner(None)
            .tags(&[("team", "a")]),
    );
    world.expect_tags(&adopted, &[]);
}

#[test]
fn a_released_volume_loses_a_mark_that_is_older_than_itself() {
    let world = world();
    // The cloud created both on 2020-01-01.
    let [restored, own] = ["2019-12-31", "2020-01-01"]
        .map(|day| world.bind_with(world.spec(), &[(UNUSED_SINCE, day)]));
    for claim in [&restored, &own] {
        world.aws.detach(&claim.resource);
        claim.delete_at("2021-02-03T00:00:00Z");
    }
    let plan = world
        .command(&["plan", "--lifecycle-tags"])
        .run()
        .expect_code(1);
    assert_mentions(&plan.stdout, &[UNUSED_SINCE]);
    let _tagger = world.controller().arg("--lifecycle-tags").start();
    world.expect_tags(&restored, &[(RELEASED_SINCE, "2021-02-03")]);
    world.expect_tags(
        &own,
        &[(UNUSED_SINCE, "2020-01-01"), (RELEASED_SINCE, "2021-02-03")],
    );
}

#[test]
fn a_volume_that_is_deleted_or_may_not_be_read_no_longer_counts_as_unused() {
    let world = world();
    let claims = [(); 2].map(|()| world.claim(&[]));
    for claim in &claims {
        world.aws.detach(&claim.resource);
    }
    let tagger = marking(world.controller())
        .flag("unused-after", "7d")
        .start();
    tagger.expect_metric("idle_volumes", &[("state", "unused")], 2);
    world.aws.delete(&claims[0].resource);
    tagger.expect_metric("idle_volumes", &[("state", "unused")], 1);
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeVolumes"));
    tagger.expect_metric("idle_volumes", &[("state", "unused")], 0);
}

#[test]
fn plan_shows_the_marks_apply_makes_them_and_untag_takes_them_away() {
    let (today, world) = (today(), world());
    let (idle, released, undated) = (
        world.claim(&[("team", "a")]),
        world.claim(&[]),
        world.claim(&[]),
    );
    let restored = world.bind_with(world.spec(), &FOREIGN_MARKS);
    idle.set_unused(true, LONG_AGO);
    world.aws.detach(&idle.resource);
    released.delete_at(LONG_AGO);
    world.aws.detach(&released.resource);
    let command = |arguments| {
        world
            .command(arguments)
            .args(["--lifecycle-tags", "--unused-after=0s"])
    };

    let plan = command(&["plan", "--output=json"])
        .run()
        .expect_code(1)
        .json();
    let change = |id: &str| {
        plan["changes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|change| change["resource"] == id)
            .unwrap()
    };
    assert_eq!(
        change(&idle.resource)["set"],
        json!({"team": "a", UNUSED_SINCE: today})
    );
    assert_eq!(
        change(&released.resource)["set"],
        json!({RELEASED_SINCE: "2020-01-01"})
    );
    assert_eq!(
        change(&restored.resource)["remove"],
        json!([RELEASED_SINCE, UNUSED_SINCE])
    );
    assert_eq!(world.aws.count(&Calls::writes()), 0);

    assert_mentions(
        &command(&["apply", "--yes"]).run().expect_code(0).stdout,
        &["Applied to 3 resources."],
    );
    world.assert_tags(&idle, &[("team", "a"), (UNUSED_SINCE, &today)]);
    world.assert_tags(&restored, &[]);
    world.aws.detach(&undated.resource);
    let settled = command(&["plan"])
        .flag("unused-after", "7d")
        .run()
        .expect_code(0);
    assert_mentions(&settled.stderr, &["does not say since when"]);

    command(&["untag", "--yes"])
        .flag("lease-lock-namespace", &world.namespace)
        .run()
        .expect_code(0);
    [idle, released]
        .iter()
        .for_each(|claim| world.assert_tags(claim, &[]));
}

#[test]
fn doctor_says_what_the_marks_go_by() {
    let checkup = |world: &World| doctor::doctor(world).arg("--lifecycle-tags");
    let world = world();
    let claim = world.claim(&[]);
    assert_mentions(
        &checkup(&world).run().expect_code(0).stdout,
        &["by attachment"],
    );
    assert_mentions(
        &checkup(&world)
            .flag("resync-interval", "0s")
            .run()
            .expect_code(1)
            .stdout,
        &["--resync-interval"],
    );
    claim.set_unused(false, &now());
    assert_mentions(
        &checkup(&world).run().expect_code(0).stdout,
        &["Unused condition"],
    );
}
