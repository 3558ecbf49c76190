//! Fallbacks, renames and removals over time: beside other writers, and through faults, restarts and holds.

use std::time::Duration;

use fastrand::Rng;
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{Policy, Rule, TagFormat, TagList};

use crate::claims::empty_policy;
use crate::fleet::{MINUTE, MOMENT};
use crate::model::{Place, Tags};
use crate::world::{RESYNC, World, ebs};

impl World {
    pub fn amend(&mut self, edit: impl FnOnce(&mut Policy)) {
        edit(&mut self.terms);
        self.publish(Place::Enforced);
    }

    fn fall_back_to(&mut self, tags: &str) {
        self.amend(|policy| policy.fallbacks = TagList::parse(tags, TagFormat::Json).entries);
    }

    /// Renames `team` to `unit`, and removes `old`.
    fn tidy(&mut self) {
        self.amend(|policy| {
            policy.rename.insert("team".to_owned(), "unit".to_owned());
            policy.remove.push("old".to_owned());
        });
    }

    fn listing(&self, claim: usize) -> String {
        let tags: Tags = self.cloud.state().tags[&ebs(claim)].clone();
        tags.iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_follows_its_policy_until_another_tool_gives_a_value() {
    let mut world = World::fleet(3, |_| vec![]);
    world.tamper(2, "owner", Some("platform"));
    world.fall_back_to("owner=platform");
    world.start_for(MINUTE).await;

    // No resync has seen this when the fallback is edited.
    world.tamper(1, "owner", Some("terraform"));
    world.fall_back_to("owner=infra");
    world.run(MOMENT).await;
    assert_eq!(
        [0, 1, 2].map(|claim| world.listing(claim)),
        ["owner=infra", "owner=terraform", "owner=platform"]
    );

    world.crash();
    world.tamper(0, "owner", Some("by-hand"));
    world.tamper(1, "owner", None);
    world.start_for(MINUTE).await;
    assert_eq!(
        [0, 1].map(|claim| world.listing(claim)),
        ["owner=by-hand", "owner=infra"]
    );

    world.fall_back_to("{}");
    world.run(MINUTE).await;
    assert_eq!(
        [0, 1, 2].map(|claim| world.listing(claim)),
        ["owner=by-hand", "", "owner=platform"]
    );
    world.expect_no_record().await;
}

#[tokio::test(start_paused = true)]
async fn a_fallback_returns_when_a_source_lets_go_unless_a_value_is_owed() {
    let mut world = World::fleet(2, |_| vec![("owner", 1)]);
    world.tamper(1, "owner", Some("terraform"));
    world.fall_back_to("owner=platform");
    world.start_for(MINUTE).await;
    assert_eq!([0, 1].map(|claim| world.listing(claim)), ["owner=1"; 2]);
    (0..2).for_each(|claim| world.clear(Place::Claim(claim)));
    world.run(2 * RESYNC).await;
    assert_eq!(
        [0, 1].map(|claim| world.listing(claim)),
        ["owner=platform", "owner=terraform"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_not_written_where_tags_cannot_be_read() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    world.cloud.state().denies_reads = true;
    world.fall_back_to("owner=platform");
    world.start_for(MINUTE).await;
    assert_eq!(world.listing(0), "team=1");
}

#[tokio::test(start_paused = true)]
async fn the_old_key_stays_for_as_long_as_the_new_one_is_denied() {
    let mut world = World::fleet(2, |claim| {
        if claim == 0 {
            vec![("team", 1)]
        } else {
            vec![]
        }
    });
    world.tamper(1, "team", Some("theirs"));
    world.start_for(MINUTE).await;
    world.cloud.state().denied_key = Some("unit");
    world.tidy();
    world.run(MINUTE).await;
    assert_eq!(
        [0, 1].map(|claim| world.listing(claim)),
        ["team=1", "team=theirs"]
    );
    world.cloud.state().denied_key = None;
    world.run(10 * MINUTE).await;
    assert_eq!(
        [0, 1].map(|claim| world.listing(claim)),
        ["unit=1", "unit=theirs"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_foreign_value_that_a_source_hides_comes_back_under_the_new_key() {
    let mut world = World::fleet(3, |claim| {
        if claim == 1 {
            vec![("unit", 1)]
        } else {
            vec![("team", 1)]
        }
    });
    world.tamper(0, "team", Some("theirs"));
    world.tamper(1, "team", Some("theirs"));
    world.start_for(MINUTE).await;
    world.tidy();
    world.run(MINUTE).await;
    assert_eq!([0, 1, 2].map(|claim| world.listing(claim)), ["unit=1"; 3]);
    (0..3).for_each(|claim| world.clear(Place::Claim(claim)));
    world.run(MINUTE).await;
    assert_eq!(
        [0, 1, 2].map(|claim| world.listing(claim)),
        ["unit=theirs", "unit=theirs", ""]
    );
    world.expect_no_record().await;
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_broken_or_out_of_sight_takes_no_rename_back() {
    let mut world = World::fleet(2, |claim| {
        if claim == 0 {
            vec![("team", 1)]
        } else {
            vec![]
        }
    });
    world.tamper(1, "team", Some("theirs"));
    world.tidy();
    world.start_for(MINUTE).await;
    let writes = world.cloud.state().writes();

    world.amend(|policy| {
        _ = policy.rules.insert(
            "env".to_owned(),
            Rule::new(Vec::new(), Some("(".to_owned())),
        )
    });
    world.run(MINUTE).await;
    world.crash();
    world.lose(WatchedKind::Policies);
    world.start_for(MINUTE).await;
    assert_eq!(world.cloud.state().writes(), writes);

    world.amend(|policy| *policy = empty_policy());
    world.regain(WatchedKind::Policies);
    world.run(MINUTE).await;
    assert_eq!(
        [0, 1].map(|claim| world.listing(claim)),
        ["team=1", "unit=theirs"]
    );
}

#[tokio::test(start_paused = true)]
async fn retiring_keys_counts_towards_a_hold_and_so_does_taking_a_rename_back() {
    let mut world = World::fleet(8, |_| vec![("team", 1)]);
    (0..8).for_each(|claim| world.tamper(claim, "old", Some("x")));
    world.hold_changes = Some(5);
    world.start_for(MINUTE).await;
    world.tidy();
    world.run(MINUTE).await;
    assert_eq!(
        ["team", "unit", "old"].map(|key| world.having(key)),
        [8, 0, 8],
        "a held rename adds nothing"
    );

    world.approved = world
        .hold_status
        .held
        .iter()
        .map(|held| held.id.clone())
        .collect();
    world.run(MINUTE).await;
    assert_eq!(
        ["team", "unit", "old"].map(|key| world.having(key)),
        [0, 8, 0]
    );
    let logged = world
        .log
        .iter()
        .filter(|(change, _)| change.key == "old" && change.from.as_deref() == Some("x"));
    assert_eq!(
        logged
            .map(|(change, _)| &*change.source)
            .collect::<Vec<_>>(),
        ["TagPolicy policy (remove)"; 8]
    );

    world.amend(|policy| *policy = empty_policy());
    world.run(MINUTE).await;
    assert_eq!(
        ["team", "unit", "old"].map(|key| world.having(key)),
        [8, 8, 0]
    );
}

#[tokio::test(start_paused = true)]
async fn through_faults_and_crashes_a_volume_is_never_without_both_names() {
    for seed in 0..40 {
        let (mut world, mut rng) = (World::new(seed), Rng::with_seed(seed));
        for claim in 0..4 {
            world.add_claim("bulk", ebs(claim));
            world.tamper(claim, "old", Some("x"));
        }
        // Owned, foreign, borrowed, and a fallback.
        for claim in [0, 2] {
            world.annotate(claim, &[("team", 1)]);
        }
        for claim in [1, 2] {
            world.tamper(claim, "team", Some("theirs"));
        }
        world.fall_back_to("team=nobody");
        world.start_for(MINUTE).await;
        let since = world.cloud.state().changes.len();
        let mut tags = world.cloud.state().tags.clone();

        world.cloud.state().fault_rate = 0.3;
        world.cloud.state().read_lag = Duration::from_millis(rng.u64(..2000));
        world.tidy();
        for _ in 0..6 {
            world.run(Duration::from_millis(rng.u64(..1500))).await;
            world.crash();
            world.start();
        }
        world.cloud.state().fault_rate = 0.0;
        world.run(10 * MINUTE).await;

        let expected = ["unit=1", "unit=theirs", "unit=1", "unit=nobody"];
        assert_eq!(
            [0, 1, 2, 3].map(|claim| world.listing(claim)),
            expected,
            "seed {seed}"
        );
        for change in &world.cloud.state().changes[since..] {
            let tags = tags.entry(change.id.clone()).or_default();
            match &change.after {
                Some(value) => tags.insert(change.key.clone(), value.clone()),
                None => tags.remove(&change.key),
            };
            assert!(
                tags.contains_key("team") || tags.contains_key("unit"),
                "seed {seed}: {change:?}"
            );
        }
    }
}
