//! Resources that are written one by one are read in lists.

use std::time::Duration;

use pvc_tagger_cloud::{ErrorKind, Operation};

use crate::fleet::{MINUTE, MOMENT};
use crate::world::{RESYNC, World, access_point};

fn tagged_fleet(claims: usize, list_lag: Duration) -> World {
    let world = World::fleet_of(access_point, claims, |_| vec![("team", 1)]);
    (0..claims).for_each(|claim| world.tamper(claim, "team", Some("1")));
    world.cloud.state().list_lag = Some(list_lag);
    world.cloud.state().changes.clear();
    world
}

#[tokio::test(start_paused = true)]
async fn a_start_and_a_resync_each_read_the_list_once() {
    // More than are otherwise planned at a time.
    let mut world = tagged_fleet(4500, Duration::ZERO);
    world.start_for(MINUTE).await;
    assert_eq!(world.calls(), 45);
    world.run(RESYNC).await;
    assert_eq!(world.calls(), 90);
}

#[tokio::test(start_paused = true)]
async fn what_a_list_does_not_give_is_read_singly() {
    for (claims, denies_lists, calls) in [(7, false, 7), (20, true, 1 + 20)] {
        let mut world = tagged_fleet(claims, Duration::ZERO);
        world.cloud.state().denies_lists = denies_lists;
        world.start_for(MOMENT).await;
        assert_eq!((world.calls(), world.warnings.len()), (calls, 0));
    }
    let mut world = tagged_fleet(20, Duration::ZERO);
    world.cloud.state().tags.remove(&access_point(3));
    world.start_for(Duration::from_millis(500)).await;
    let single_reads: Vec<_> = world
        .cloud
        .state()
        .calls
        .iter()
        .flat_map(|(_, ids)| ids.clone())
        .collect();
    assert_eq!(single_reads, [access_point(3)]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_lags_is_believed_only_where_it_leaves_nothing_to_do() {
    let mut world = tagged_fleet(20, Duration::from_secs(3600));
    world.cloud.state().tags.insert(
        access_point(0),
        [("team".to_owned(), "older".to_owned())].into(),
    );
    world.tamper(0, "team", Some("newer"));
    world.start_for(MOMENT).await;
    assert_eq!(world.cloud.state().count(Operation::Read), 2);
    assert!(
        world.record().contains("newer") && !world.record().contains("older"),
        "{}",
        world.record()
    );
}

#[tokio::test(start_paused = true)]
async fn reads_that_share_a_budget_with_writes_do_not_all_go_first() {
    let mut world = World::fleet_of(access_point, 1000, |_| vec![("team", 1)]);
    world.start_for(MINUTE).await;
    assert!(
        world.having("team") > 200 && world.calls() <= 20 + 8 * 60,
        "{} in {}",
        world.having("team"),
        world.calls()
    );
}

#[tokio::test(start_paused = true)]
async fn a_passing_failure_does_not_turn_a_list_into_single_reads() {
    // One lost answer, and a quota that is used up for a minute.
    for (fault, lasting) in [
        (ErrorKind::Unavailable, Duration::from_millis(60)),
        (ErrorKind::Throttled, MINUTE),
    ] {
        let mut world = tagged_fleet(1000, Duration::ZERO);
        world.start();
        while world.calls() < 3 {
            world.run(Duration::from_millis(1)).await;
        }
        world.cloud.state().broken = Some(fault);
        world.run(lasting).await;
        world.cloud.state().broken = None;
        world.run(MINUTE).await;
        assert!(world.calls() > 10, "no page met {fault:?}");
        let single_reads = world
            .cloud
            .state()
            .calls
            .iter()
            .filter(|(_, ids)| !ids.is_empty())
            .count();
        assert_eq!((single_reads, world.warnings.len()), (0, 0), "{fault:?}");
    }
}
