//! Converging beside other writers, full volumes, narrow permissions and difficult neighbours.

use std::time::Duration;

use pvc_tagger_cloud::{ErrorKind, Operation};

use crate::fleet::{MINUTE, MOMENT, numbered};
use crate::model::Place;
use crate::world::{RESYNC, World, access_point, ebs};

impl World {
    fn set_foreign(&self, count: usize, value: Option<&str>) {
        for (key, _) in numbered("foreign", count, 0) {
            self.cloud
                .state()
                .change(&ebs(0), &key, value.map(str::to_owned), false);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn room_that_was_made_since_the_last_read_is_found() {
    for place in [Place::Enforced, Place::Namespace] {
        let mut world = World::new(1);
        world.add_claim("shop", ebs(0));
        world.annotate(0, &[("team", 1)]);
        world.set_foreign(49, Some("1"));
        world.start_for(MOMENT).await;
        world.set_foreign(49, None);
        world.write(place, &[("payer", 1)]);
        world.run(MOMENT).await;
        assert_eq!(
            (world.having("team"), world.having("payer")),
            (1, 1),
            "{place:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn filler_does_not_keep_an_enforced_tag_out_where_foreign_tags_cannot_be_counted() {
    for policy_comes_first in [true, false] {
        let mut world = World::fleet(1, |_| vec![]);
        world.cloud.state().denies_reads = true;
        world.set_foreign(5, Some("1"));
        world.write(Place::Claim(0), &numbered("k", 50, 1));
        world
            .start_for(if policy_comes_first {
                Duration::ZERO
            } else {
                MINUTE
            })
            .await;
        world.write(Place::Enforced, &[("payer", 1)]);
        world.run(MINUTE).await;
        let (tags, changes) = (world.cloud.state().tags[&ebs(0)].len(), |world: &World| {
            world.cloud.state().changes.len()
        });
        assert_eq!((world.having("payer"), tags), (1, 50));
        let before = changes(&world);
        world.run(5 * RESYNC).await;
        assert_eq!(changes(&world), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_key_that_iam_denies_is_let_go_without_reads_but_a_written_one_is_not() {
    let mut world = World::fleet(1, |_| vec![("team", 1), ("typo", 1), ("old", 1)]);
    world.cloud.state().denies_reads = true;
    world.cloud.state().denied_key = Some("typo");
    world.start_for(MOMENT).await;
    world.annotate(0, &[("team", 1), ("old", 1)]);
    world.run(MOMENT).await;
    let writes = world.cloud.state().writes();
    world.run(5 * RESYNC).await;
    assert_eq!(
        (
            world.cloud.state().writes(),
            world.record().contains("typo")
        ),
        (writes, false)
    );

    world.cloud.state().denied_key = Some("old");
    world.annotate(0, &[("team", 1)]);
    world.run(MOMENT).await;
    world.cloud.state().denied_key = None;
    world.run(MINUTE).await;
    assert_eq!(world.having("old"), 0);
}

#[tokio::test(start_paused = true)]
async fn one_tenants_denied_keys_do_not_hold_up_anothers_bulk_change() {
    let mut world = World::fleet(10, |_| vec![("team", 1)]);
    (10..20).for_each(|number| _ = world.add_claim("shop", ebs(number)));
    world.cloud.state().denied_key = Some("bad");
    world.start_for(MOMENT).await;
    (0..10).for_each(|claim| world.write(Place::Claim(claim), &numbered("bad", 40, claim)));
    world.run(Duration::from_secs(1)).await;
    world.write(Place::Namespace, &[("unit", 1)]);
    assert!(world.writes_until(19, "unit").await <= 20);
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_spoils_every_answer_costs_only_itself() {
    for denies_reads in [false, true] {
        let mut world = World::fleet(200, |_| vec![("team", 1)]);
        world.cloud.state().denies_reads = denies_reads;
        world.cloud.state().poisoned = [ebs(77)].into();
        world.start_for(MINUTE).await;
        assert_eq!(world.having("team"), 199);
    }
}

#[tokio::test(start_paused = true)]
async fn access_points_that_may_not_be_read_do_not_stop_the_repair_of_others() {
    // From the start, so that no earlier success speaks for them, and in whichever order they are read.
    for unreadable in [0..100, 20..120] {
        let mut world = World::fleet_of(access_point, 120, |_| vec![("team", 1)]);
        world.cloud.state().unreadable_ids = unreadable.clone().map(access_point).collect();
        world.start_for(MINUTE).await;
        let readable = || (0..120).filter(|claim| !unreadable.contains(claim));
        readable().for_each(|claim| world.tamper(claim, "team", None));
        let writes = world.cloud.state().writes();
        world.run(RESYNC).await;
        assert_eq!(
            (world.having("team"), world.cloud.state().writes() - writes),
            (120, readable().count())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_not_starved_by_a_resync_that_never_ends() {
    // Reading them all takes longer than the resync interval.
    let mut world = World::fleet_of(access_point, 1500, |_| vec![]);
    world.write(Place::Flag, &[("env", 1)]);
    (0..1500).for_each(|claim| world.tamper(claim, "env", Some("1")));
    world.start_for(4 * MINUTE).await;
    let late = world.add_claim("bulk", access_point(1500));
    world.cloud.state().tags.remove(&access_point(1500));
    world.run(MOMENT).await;
    world
        .cloud
        .state()
        .tags
        .entry(access_point(1500))
        .or_default();
    world.run(5 * MINUTE).await;
    assert_eq!(world.value(late, "env").as_deref(), Some("1"));
}

#[tokio::test(start_paused = true)]
async fn a_denied_key_does_not_send_an_edit_to_the_back_of_the_backlog() {
    let mut world = World::fleet(1000, |n| vec![("claim", n)]);
    world.cloud.state().denied_key = Some("secret");
    world.start_for(Duration::from_secs(10)).await;
    for claim in [998, 999] {
        world.annotate(claim, &[("edited", 1), ("secret", 1)]);
        assert!(world.writes_until(claim, "edited").await <= 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_disk_backs_off_alone() {
    let progress = async |busy: usize| {
        let mut world = World::fleet_of(access_point, 600, |_| vec![("team", 1)]);
        world.cloud.state().busy = (0..busy).map(access_point).collect();
        world.start_for(2 * MINUTE).await;
        let tagged = world.having("team");
        world.cloud.state().busy.clear();
        world.run(3 * MINUTE).await;
        assert_eq!(world.having("team"), 600);
        tagged
    };
    let (undisturbed, disturbed) = (progress(0).await, progress(5).await);
    assert!(
        disturbed + 40 >= undisturbed,
        "{disturbed} tagged in two minutes, against {undisturbed}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_keeps_being_renamed_does_not_fill_its_volume() {
    let mut world = World::fleet(1, |_| vec![]);
    world.cloud.state().delay = Duration::from_millis(400);
    world.start_for(MOMENT).await;
    for number in 0..300 {
        world.write(Place::Claim(0), &[(format!("k{number}"), 1)]);
        world.run(Duration::from_millis(100)).await;
        assert!(world.cloud.state().tags[&ebs(0)].len() <= 2);
    }
    world.run(MOMENT).await;
    assert_eq!(
        Vec::from_iter(world.cloud.state().tags[&ebs(0)].keys()),
        ["k299"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_crowded_file_system_is_written_once_and_its_records_side_by_side() {
    for refuses_patches in [false, true] {
        let mut world = World::fleet_of(|_| access_point(0), 1000, |_| vec![("team", 1)]);
        world.cluster.state().refuses_patches = refuses_patches;
        world.start_for(Duration::from_millis(100)).await;
        // One patch at a time would take many minutes.
        world.run(2 * MOMENT).await;
        assert_eq!((world.having("team"), world.cloud.state().writes()), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hiccup_does_not_send_an_edit_behind_the_backlog() {
    let mut world = World::fleet(1000, |n| vec![("claim", n)]);
    world.start_for(2 * MOMENT).await;
    world.cloud.state().busy = [ebs(999)].into();
    world.annotate(999, &[("edited", 1)]);
    world.run(Duration::from_secs(1)).await;
    world.cloud.state().busy.clear();
    world.run(MOMENT).await;
    assert_eq!(world.having("edited"), 1);
}

#[tokio::test(start_paused = true)]
async fn denied_reads_are_tried_a_few_at_a_time_and_all_once_one_works() {
    let mut world = World::fleet_of(access_point, 300, |_| vec![("team", 1), ("secret", 1)]);
    world.cloud.state().denies_reads = true;
    // So that every resource is backing off as well.
    world.cloud.state().denied_key = Some("secret");
    world.start_for(10 * MINUTE).await;
    let reads = world.cloud.state().count(Operation::Read);
    assert!(reads <= 300 + 5 * 64, "{reads} reads");
    (0..300).for_each(|claim| world.tamper(claim, "team", None));
    world.cloud.state().denies_reads = false;
    world.run(15 * MINUTE).await;
    assert_eq!(world.having("team"), 300);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_fails_after_denied_ones_backs_off() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    world.cloud.state().denies_reads = true;
    world.start_for(MOMENT).await;
    world.cloud.state().broken = Some(ErrorKind::NotFound);
    world.run(5 * MINUTE).await;
    assert!(world.calls() < 15, "{} calls", world.calls());
}

#[tokio::test(start_paused = true)]
async fn a_key_that_iam_demands_goes_with_every_write() {
    let mut world = World::fleet(1000, |n| vec![("team", n % 10), ("env", n / 10 % 10)]);
    world.write(Place::Flag, &[("app", 1)]);
    world.cloud.state().demanded_key = Some("app");
    world.start_for(2 * MINUTE).await;
    assert_eq!((world.having("team"), world.having("env")), (1000, 1000));

    // A new process has to find out again.
    world.start_for(MINUTE).await;
    let writes = world.cloud.state().writes();
    world.write(Place::Class, &[("tier", 1)]);
    world.run(MINUTE).await;
    world.annotate(0, &[("edited", 1)]);
    world.run(MOMENT).await;
    assert_eq!(
        (
            world.having("tier"),
            world.having("edited"),
            world.warnings.len()
        ),
        (1000, 1, 0)
    );
    assert!(
        world.cloud.state().writes() - writes < 400,
        "{} writes",
        world.cloud.state().writes() - writes
    );
}

#[tokio::test(start_paused = true)]
async fn a_busy_volume_is_warned_of_only_if_that_lasts() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    world.cloud.state().busy.insert(crate::world::ebs(0));
    world.start_for(MINUTE / 2).await;
    assert_eq!(world.warned(0), []);
    world.run(3 * MINUTE).await;
    assert_eq!(
        world.warned(0),
        [pvc_tagger_core::model::Reason::CloudError]
    );
}
