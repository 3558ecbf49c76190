//! Whenever a stop or a pause comes, a key that has been let go is someone else's to set.

use std::time::Duration;

use crate::claims::volume_id;
use crate::fleet::{MINUTE, MOMENT};
use crate::model::Place;
use crate::world::World;

const MOMENTS: u32 = 40;

/// Moments from before an edit is seen until after its last step.
fn moments(end: Duration) -> impl Iterator<Item = Duration> {
    (0..=MOMENTS).map(move |step| end * step / MOMENTS)
}

/// Stops, has someone else set `key` wherever it is gone, and checks that the next leader leaves those values alone.
/// Returns how many there were.
async fn hand_over(world: &mut World, key: &str) -> usize {
    world.stop().await;
    let taken: Vec<usize> = (0..world.claims.len())
        .filter(|claim| world.value(*claim, key).is_none())
        .collect();
    for claim in &taken {
        world.tamper(*claim, key, Some("theirs"));
    }
    world.start_for(MINUTE).await;
    for claim in &taken {
        assert_eq!(
            world.value(*claim, key).as_deref(),
            Some("theirs"),
            "claim {claim}"
        );
    }
    taken.len()
}

#[tokio::test(start_paused = true)]
async fn a_key_removed_just_before_a_stop_is_foreign_to_the_next_leader() {
    let mut removals = 0;
    for moment in moments(Duration::from_millis(600)) {
        let mut world = World::fleet(1, |_| vec![("kept", 1), ("dropped", 1)]);
        world.start_for(MOMENT).await;
        world.annotate(0, &[("kept", 2)]);
        world.run(moment).await;
        removals += hand_over(&mut world, "dropped").await;
        assert_eq!(world.value(0, "kept").as_deref(), Some("2"));
    }
    assert!(
        (1..MOMENTS as usize).contains(&removals),
        "the stops should fall on both sides of the removal: {removals}"
    );
}

/// 200 volumes that have just lost the key `dropped`, which most of their records do not say yet.
async fn with_waiting_records() -> World {
    let mut world = World::fleet(200, |_| vec![("kept", 1)]);
    world.write(Place::Class, &[("dropped", 1)]);
    world.start_for(MINUTE).await;
    world.clear(Place::Class);
    while world.having("dropped") > 0 {
        world.run(Duration::from_millis(10)).await;
    }
    world.run(Duration::from_millis(100)).await;
    assert!(
        world.record().matches("undoneAt").count() < 100,
        "most records should still be waiting"
    );
    world
}

#[tokio::test(start_paused = true)]
async fn records_that_wait_their_turn_at_a_stop_lose_no_value() {
    assert_eq!(
        hand_over(&mut with_waiting_records().await, "dropped").await,
        200
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_someone_sets_during_a_pause_is_theirs() {
    let mut world = with_waiting_records().await;
    world.pause().await;
    (0..200).for_each(|claim| world.tamper(claim, "dropped", Some("theirs")));
    world.resume();
    world.run(MINUTE).await;
    assert_eq!(world.having("dropped"), 200);
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_a_pause_leaves_alone_what_was_recorded_meanwhile() {
    for denies_reads in [false, true] {
        for moment in moments(Duration::from_millis(600)) {
            let mut world = World::fleet(1, |_| vec![("kept", 1), ("dropped", 1)]);
            world.cloud.state().denies_reads = denies_reads;
            world.start_for(MOMENT).await;
            let with_both_keys = world.cluster.state().volumes[&volume_id(0)].clone();
            world.annotate(0, &[("kept", 1)]);
            world.run(moment).await;
            world.pause().await;

            // As `apply` would, with other flags.
            world.cluster.state().save(with_both_keys);
            world.tamper(0, "dropped", Some("1"));
            world.hear_changes();
            world.stop().await;
            assert!(
                world.record().contains("dropped"),
                "paused after {moment:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_begins_no_other_work() {
    for moment in moments(Duration::from_secs(1)) {
        let mut world = World::fleet(100, |_| vec![("team", 1)]);
        world.start_for(moment).await;
        let (calls, patches) = (world.calls(), world.cluster.state().patches);
        world.stop().await;
        assert_eq!(world.calls(), calls);
        assert!(
            world.cluster.state().patches <= patches + 16,
            "only those under way may arrive"
        );
    }
}
