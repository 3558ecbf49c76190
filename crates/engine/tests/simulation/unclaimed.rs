//! Released volumes and other tools' snapshots, which have no claim to ask for their tags.

use std::time::Duration;

use pvc_tagger_cloud::Operation;
use pvc_tagger_core::model::{Kind, ResourceId};

use crate::fleet::{MINUTE, MOMENT};
use crate::model::Place;
use crate::world::{RESYNC, World, ebs};

impl World {
    async fn with_released_volume() -> Self {
        let mut world = World::fleet(1, |_| vec![("app", 1)]);
        world.lifecycle.tag_released_volumes = true;
        world.start_for(MOMENT).await;
        world.delete_claim(0);
        world.run(MOMENT).await;
        world
    }

    fn keys(&self, id: &ResourceId) -> Vec<String> {
        self.cloud.state().tags[id].keys().cloned().collect()
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_released_volume_gains_is_renamed_and_then_shed_for_its_next_claim() {
    let mut world = World::with_released_volume().await;
    world.tamper(0, "env", Some("theirs"));
    world.write(Place::Class, &[("team", 1), ("env", 1)]);
    world.run(MOMENT).await;
    assert_eq!(
        (world.keys(&ebs(0)), world.value(0, "env")),
        (
            vec!["app".into(), "env".into(), "team".into()],
            Some("theirs".into())
        )
    );

    world.amend(|policy| {
        policy.rename = [("team", "unit"), ("app", "service")]
            .map(|(old, new)| (old.into(), new.into()))
            .into()
    });
    world.run(MINUTE).await;
    assert_eq!(world.keys(&ebs(0)), ["env", "service", "unit"]);
    world.amend(|policy| policy.rename.clear());
    world.run(2 * RESYNC).await;
    assert_eq!(
        world.keys(&ebs(0)),
        ["env", "service", "unit"],
        "it has regained a key that was renamed"
    );

    world.clear(Place::Class);
    world.clear(Place::Claim(0));
    world.rebind(0);
    world.run(MINUTE).await;
    assert_eq!(world.keys(&ebs(0)), ["env"]);
}

#[tokio::test(start_paused = true)]
async fn a_passing_failure_is_retried_and_a_refusal_only_after_an_hour() {
    let mut world = World::with_released_volume().await;
    world.cloud.state().busy.insert(ebs(0));
    world.write(Place::Class, &[("tier", 1)]);
    world.run(MOMENT).await;
    world.cloud.state().busy.clear();
    world.run(MINUTE / 2).await;
    assert_eq!(world.having("tier"), 1);

    world.cloud.state().denied_key = Some("secret");
    world.write(Place::Class, &[("secret", 1)]);
    world.run(MOMENT).await;
    let tries = world.cloud.state().count(Operation::Set);
    world.cloud.state().denied_key = None;
    world.run(50 * MINUTE).await;
    assert_eq!(world.cloud.state().count(Operation::Set), tries);
    world.run(15 * MINUTE).await;
    assert_eq!(world.having("secret"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_record_outlasts_the_deletion_of_its_released_pv() {
    let mut world = World::fleet(1, |_| vec![("tier", 1), ("team", 1)]);
    world.tamper(0, "tier", Some("theirs"));
    world.start_for(MOMENT).await;
    world.delete_claim(0);
    world.delete_volume(0);
    world.run(MINUTE).await;
    world.clear(Place::Claim(0));
    world.bind_to_second_volume(0);
    world.run(MINUTE).await;
    assert_eq!(
        (world.value(0, "tier").as_deref(), world.value(0, "team")),
        (Some("theirs"), None)
    );
}

#[tokio::test(start_paused = true)]
async fn other_tools_snapshots_gain_what_they_lack_whatever_fails_and_lose_nothing() {
    for seed in 0..20 {
        let mut world = World::fleet(3, |claim| vec![("team", claim), ("env", 1), ("app", 1)]);
        world.lifecycle.other_snapshot_keys = vec!["team".to_owned(), "env".to_owned()];
        let snapshots: Vec<_> = (0..9)
            .map(|number| ResourceId::new(Kind::EbsSnapshot, &format!("snap-{number}")))
            .collect();
        for (number, id) in snapshots.iter().enumerate() {
            let mut cloud = world.cloud.state();
            cloud.snapshots.insert(id.clone(), ebs(number % 3));
            cloud.change(
                id,
                "env",
                (number % 2 == 0).then(|| "theirs".to_owned()),
                false,
            );
        }
        world.cloud.state().rng.seed(seed);
        world.cloud.state().fault_rate = 0.3;
        world.start_for(Duration::from_secs(seed)).await;
        world.crash();
        world.start_for(RESYNC).await;
        world.cloud.state().fault_rate = 0.0;
        world.run(70 * MINUTE).await;

        for (number, id) in snapshots.iter().enumerate() {
            let env = if number % 2 == 0 { "theirs" } else { "1" };
            let expected = [
                ("env".to_owned(), env.to_owned()),
                ("team".to_owned(), (number % 3).to_string()),
            ];
            assert_eq!(world.cloud.state().tags[id], expected.into(), "seed {seed}");
        }
        let writes = world.cloud.state().writes();
        world.run(2 * RESYNC).await;
        assert_eq!(world.cloud.state().writes(), writes);
    }
}

/// Two claims, and another tool's snapshot of the first one's volume.
fn with_other_snapshot() -> (World, ResourceId) {
    let mut world = World::fleet(2, |_| vec![("team", 1)]);
    world.lifecycle.other_snapshot_keys = vec!["team".to_owned()];
    let id = ResourceId::new(Kind::EbsSnapshot, "snap-1");
    world.cloud.state().snapshots.insert(id.clone(), ebs(0));
    world.cloud.state().change(&id, "team", None, false);
    (world, id)
}

#[tokio::test(start_paused = true)]
async fn the_search_for_snapshots_waits_for_a_volume_that_is_edited_during_the_pass() {
    for milliseconds in (100..2000).step_by(100) {
        let (mut world, snapshot) = with_other_snapshot();
        // A slow record makes the write come after a search that did not wait.
        world.cluster.state().delay = Duration::from_secs(1);
        world.start_for(Duration::from_millis(milliseconds)).await;
        world.annotate(0, &[("team", 1), ("env", 1)]);
        world.run(MINUTE).await;
        let is_tagged = world.cloud.state().tags[&snapshot].contains_key("team");
        assert!(is_tagged, "edited after {milliseconds} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_keeps_changing_does_not_hold_up_the_search_for_snapshots() {
    let (mut world, snapshot) = with_other_snapshot();
    world.cluster.state().delay = Duration::from_secs(1);
    world.start();
    for round in 0..6000 {
        world.annotate(1, &[("team", round)]);
        world.run(Duration::from_millis(5)).await;
    }
    assert!(world.cloud.state().tags[&snapshot].contains_key("team"));
}
