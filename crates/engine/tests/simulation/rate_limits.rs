//! How many calls a large fleet costs, and in which order they go, when things go well and when they do not.

use std::time::Duration;

use pvc_tagger_cloud::{ErrorKind, Operation};
use pvc_tagger_engine::Report;

use crate::fleet::MINUTE;
use crate::model::Place;
use crate::world::{RESYNC, World, access_point, ebs};

#[tokio::test(start_paused = true)]
async fn a_backfill_is_batched_and_a_resync_only_reads() {
    let mut world = World::fleet(1000, |n| vec![("team", n % 10), ("env", n / 10 % 10)]);
    world.start_for(MINUTE).await;
    let counts = |world: &World| {
        let cloud = world.cloud.state();
        (
            cloud.count(Operation::Read),
            cloud.writes(),
            world.cluster.state().patches,
        )
    };
    assert_eq!(
        (world.having("team"), world.having("env"), counts(&world)),
        (1000, 1000, (5, 20, 1000))
    );
    world.run(RESYNC).await;
    assert_eq!(counts(&world), (10, 20, 1000));
}

#[tokio::test(start_paused = true)]
async fn a_full_call_goes_while_other_records_are_still_being_written() {
    let mut world = World::fleet(1000, |_| vec![("env", 1)]);
    world.start();
    while world.cloud.state().writes() == 0 {
        world.run(Duration::from_millis(10)).await;
    }
    assert!(
        world.cluster.state().patches < 700,
        "{} patches came first",
        world.cluster.state().patches
    );
    world.run(MINUTE).await;
    assert_eq!(
        (world.having("env"), world.cloud.state().writes()),
        (1000, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn records_that_queue_at_a_hanging_api_server_hold_up_neither_repairs_nor_edits() {
    let mut world = World::fleet_of(access_point, 20, |_| vec![("team", 1)]);
    world.start_for(MINUTE).await;
    world.crash();
    (0..20).for_each(|claim| world.tamper(claim, "team", None));
    for number in 20..60 {
        let claim = world.add_claim("bulk", ebs(number));
        world.annotate(claim, &[("env", 1)]);
    }
    world.log.clear();
    world.cluster.state().delay = MINUTE;
    world.start_for(MINUTE / 2).await;
    assert_eq!(
        (world.having("env"), world.having("team"), world.log.len()),
        (0, 20, 20)
    );

    // No time passes here, and a key that is refused takes no call.
    for value in 0..2 {
        world.annotate(0, &[("team", 1), ("aws:reserved", value)]);
        let engine = world.hear_changes();
        engine.work();
        assert!(
            engine
                .take_reports()
                .iter()
                .any(|report| matches!(report, Report::Settled(_))),
            "edit {value} waits"
        );
    }

    // In some restarts the last read is answered between two rounds, and nothing else wakes the engine after it.
    for _ in 0..10 {
        world.crash();
        world.start_for(MINUTE / 4).await;
        assert_eq!(
            world.hear_changes().depth().background,
            40,
            "only those that need a record are left"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_made_while_nobody_ran_does_not_wait_for_the_reads_of_all_that_are_right() {
    let mut world = World::fleet(4000, |_| vec![("env", 1)]);
    world.start_for(MINUTE).await;
    world.crash();
    world.annotate(0, &[("env", 1), ("edited", 1)]);
    world.cloud.state().delay = Duration::from_millis(200);
    let reads = |world: &World| world.cloud.state().count(Operation::Read);
    let before = reads(&world);
    world.start();
    world.writes_until(0, "edited").await;
    assert!(reads(&world) - before < 20, "all 20 reads came first");
}

#[tokio::test(start_paused = true)]
async fn an_edit_overtakes_the_backfill_it_is_queued_in_with_one_read() {
    let mut world = World::fleet(1000, |n| vec![("claim", n)]);
    world.start_for(Duration::from_secs(10)).await;
    let reads = world.cloud.state().count(Operation::Read);
    world.annotate(999, &[("edited", 1)]);
    assert!(world.writes_until(999, "edited").await <= 6);
    assert_eq!(world.cloud.state().count(Operation::Read), reads + 1);
    assert!(
        world.having("claim") < 200,
        "the backfill should still be under way"
    );
}

#[tokio::test(start_paused = true)]
async fn a_churning_namespace_starves_neither_a_neighbour_nor_the_backfill() {
    let mut world = World::fleet(400, |n| vec![("claim", n)]);
    let churners: Vec<usize> = (400..1000)
        .map(|n| world.add_claim("churn", ebs(n)))
        .collect();
    let neighbour = world.add_claim("quiet", ebs(1000));
    world.start_for(Duration::from_secs(5)).await;
    for &claim in &churners {
        world.annotate(claim, &[("churn", claim)]);
    }
    world.run(Duration::from_secs(5)).await;
    world.annotate(neighbour, &[("edited", 1)]);
    assert!(world.writes_until(neighbour, "edited").await <= 10);
    let before = world.having("claim");
    world.run(Duration::from_secs(20)).await;
    assert!(world.having("claim") >= before + 35 && world.having("churn") < 600);
}

#[tokio::test(start_paused = true)]
async fn an_outage_causes_no_storm_and_is_recovered_from() {
    for fault in [ErrorKind::Unavailable, ErrorKind::Credentials] {
        let mut world = World::fleet(500, |n| vec![("team", n % 50)]);
        for number in 0..500 {
            let claim = world.add_claim("bulk", access_point(number));
            world.annotate(claim, &[("team", 1)]);
        }
        world.cloud.state().broken = Some(fault);
        world.start_for(10 * MINUTE).await;
        assert!(world.calls() < 300, "{fault:?}: {} calls", world.calls());
        world.cloud.state().broken = None;
        world.run(7 * MINUTE).await;
        assert_eq!(world.having("team"), 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn every_claim_is_warned_of_an_outage() {
    let mut world = World::fleet(100, |_| vec![("env", 1)]);
    world.cloud.state().broken = Some(ErrorKind::Unavailable);
    world.start_for(MINUTE).await;
    let unwarned = (0..100).filter(|&claim| world.warned(claim).is_empty());
    assert_eq!(unwarned.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_batch_is_never_split() {
    let mut world = World::fleet(100, |_| vec![("env", 1)]);
    world.start_for(MINUTE).await;
    world.cloud.state().broken = Some(ErrorKind::Throttled);
    world.write(Place::Class, &[("tier", 1)]);
    world.run(MINUTE).await;
    assert!(
        world.calls() > 5
            && world
                .cloud
                .state()
                .calls
                .iter()
                .all(|(_, ids)| ids.len() == 100)
    );
}

#[tokio::test(start_paused = true)]
async fn a_general_denial_stops_the_splitting() {
    let mut world = World::fleet(1000, |_| vec![("env", 1), ("team", 1)]);
    world.cloud.state().denied_ids = (0..1000).map(ebs).collect();
    world.start_for(10 * MINUTE).await;
    assert!(world.calls() < 400, "{} calls", world.calls());
}

#[tokio::test(start_paused = true)]
async fn denied_volumes_cost_only_themselves_wherever_they_stand() {
    for is_denied in [|n| n < 100, |n| n % 50 == 0, |n| (500..600).contains(&n)] {
        for sets in [1, 1000] {
            let mut world = World::fleet(1000, |n| vec![("set", n % sets)]);
            world.cloud.state().denied_ids = (0..1000).filter(|&n| is_denied(n)).map(ebs).collect();
            world.start_for(3 * MINUTE).await;
            assert_eq!(
                world.having("set") + world.cloud.state().denied_ids.len(),
                1000,
                "{sets} sets"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_iam_denies_costs_only_itself() {
    let mut world = World::fleet(1000, |n| vec![("team", n % 5), ("secret", 1)]);
    world.cloud.state().denied_key = Some("secret");
    world.start_for(MINUTE).await;
    assert_eq!((world.having("team"), world.having("secret")), (1000, 0));
    assert!(
        world.calls() < 500,
        "{} calls: volumes are being tried one by one",
        world.calls()
    );
    world.cloud.state().denied_key = None;
    world.run(7 * MINUTE).await;
    assert_eq!(world.having("secret"), 1000);
}

#[tokio::test(start_paused = true)]
async fn the_old_permissions_cost_a_few_refusals_and_no_rewrites() {
    let mut world = World::fleet(1000, |n| vec![("team", n % 10)]);
    (
        world.cloud.state().denies_reads,
        world.cluster.state().refuses_patches,
    ) = (true, true);
    world.start_for(10 * MINUTE).await;
    assert_eq!(
        (world.having("team"), world.cloud.state().changes.len()),
        (1000, 1000)
    );
    assert!(
        world.cluster.state().patches < 400,
        "{} patches",
        world.cluster.state().patches
    );
    world.cluster.state().refuses_patches = false;
    world.run(6 * MINUTE).await;
    assert!(
        world
            .cluster
            .state()
            .volumes
            .values()
            .all(|volume| volume.record.text.is_some())
    );
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_equal_edits_is_not_held_to_one_volume_a_call() {
    let mut world = World::fleet(400, |_| vec![]);
    world.start_for(MINUTE).await;
    for claim in 0..400 {
        world.annotate(claim, &[("team", 1)]);
    }
    world.run(Duration::from_secs(15)).await;
    assert_eq!(world.having("team"), 400);
}
