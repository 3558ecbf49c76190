//! Random histories of edits, restarts and approvals.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::LIMIT;
use crate::cloud::Change;
use crate::fleet::MINUTE;
use crate::model::Place;
use crate::world::{RESYNC, World, access_point, ebs};

#[tokio::test(start_paused = true)]
async fn no_history_loses_a_key_on_more_volumes_than_were_allowed() {
    const CLAIMS: usize = 12;
    const KEYS: [&str; 2] = ["a", "b"];
    let mut some_were_held = false;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::new(seed);
        world.hold_changes = Some(LIMIT);
        // Only some are in the Namespace, so that changes come in several sizes.
        for claim in 0..CLAIMS {
            world.add_claim(
                if claim < 3 { "shop" } else { "bulk" },
                if claim % 2 == 0 {
                    ebs(claim)
                } else {
                    access_point(claim)
                },
            );
        }
        let (approves, mut approved) = (rng.bool(), [0; KEYS.len()]);
        world.start();
        for _ in 0..30 {
            let tags: Vec<_> = KEYS
                .iter()
                .filter_map(|key| Some((key, rng.usize(..3))).filter(|_| rng.u8(..4) > 0))
                .collect();
            match rng.u8(..12) {
                0 => world.crash(),
                1 | 2 => {
                    world.write(Place::Flag, &tags);
                    world.start();
                }
                3 => world.cloud.state().fault_rate = rng.f64() / 2.0,
                4 | 5 => world.tamper(rng.usize(..CLAIMS), KEYS[rng.usize(..2)], Some("theirs")),
                6 if approves => {
                    for held in world
                        .hold_status
                        .held
                        .iter()
                        .filter(|held| !world.approved.contains(&held.id))
                    {
                        approved[usize::from(held.key == KEYS[1])] += held.volumes;
                    }
                    world.approve_all();
                }
                _ => world.write(
                    [Place::Class, Place::Namespace, Place::Enforced][rng.usize(..3)],
                    &tags,
                ),
            }
            let longest = [500, 5000, 60_000][rng.usize(..3)];
            world.run(Duration::from_millis(rng.u64(..longest))).await;
            some_were_held |= !world.held().is_empty();
        }
        for (key, approved) in KEYS.iter().zip(approved) {
            let cloud = world.cloud.state();
            let losses = cloud
                .changes
                .iter()
                .filter(|change| change.by_tagger && change.key == *key);
            // A value that came after the last read is overwritten unknowingly.
            let is_loss = |change: &&Change| {
                change
                    .before
                    .as_ref()
                    .is_some_and(|before| before != "theirs")
                    && change.before != change.after
            };
            // The Namespace's volumes may be on the tenants' count, which is kept apart.
            let in_namespace = [ebs(0), access_point(1), ebs(2)];
            let volumes: BTreeSet<_> = losses
                .filter(is_loss)
                .map(|change| &change.id)
                .filter(|id| !in_namespace.contains(id))
                .collect();
            assert!(
                volumes.len() <= LIMIT + approved,
                "seed {seed}: {key} was lost on {volumes:?}"
            );
        }

        world.cloud.state().fault_rate = 0.0;
        world.start_for(5 * MINUTE).await;
        world.approve_all();
        world.run(RESYNC).await;
        for claim in 0..CLAIMS {
            let applies = |place: Place| claim < 3 || place != Place::Namespace;
            for key in KEYS {
                let sources = world
                    .model
                    .sources
                    .iter()
                    .rev()
                    .filter(|(place, _)| applies(**place));
                let wanted = sources
                    .into_iter()
                    .find_map(|(_, source)| source.tags.get(key))
                    .cloned();
                let found = world
                    .value(claim, key)
                    .filter(|found| wanted.is_some() || found != "theirs");
                assert_eq!(
                    found, wanted,
                    "seed {seed}: {key} of claim {claim}, after everything was approved"
                );
            }
        }
    }
    assert!(some_were_held);
}
