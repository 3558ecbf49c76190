//! No value of someone else's is lost, none of ours is left behind, and every change is told with its old value and its cause.

use std::time::Duration;

use pvc_tagger_core::handover::RecordKeeping;
use pvc_tagger_core::model::Reason;
use pvc_tagger_core::plan::Change;

use crate::fleet::{MINUTE, MOMENT};
use crate::model::{Place, Source};
use crate::world::{RESYNC, World, ebs};

impl World {
    pub fn write_text(&mut self, place: Place, key: &str, text: &str) {
        self.model.sources.insert(
            place,
            Source {
                tags: [(key.to_owned(), text.to_owned())].into(),
                damage: None,
            },
        );
        self.publish(place);
    }

    fn logged(&self) -> Vec<String> {
        let line = |(change, cause): &(Change, String)| {
            format!(
                "{} {:?} {:?} by {cause}",
                change.kind.name(),
                change.from,
                change.to
            )
            .replace(['"'], "")
        };
        self.log.iter().map(line).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_came_after_the_last_read_is_found_unless_reread_after_says_otherwise() {
    for (place, reread_after, expected) in [
        (Place::Claim(0), Duration::ZERO, Some("theirs")),
        (Place::Class, MINUTE, Some("theirs")),
        (Place::Claim(0), MINUTE, None),
    ] {
        let mut world = World::fleet(1, |_| vec![]);
        (world.resync, world.reread_after) = (None, reread_after);
        world.write(Place::Label(0), &[("team", 1)]);
        world.start_for(MOMENT).await;
        world.tamper(0, "owner", Some("theirs"));
        world.write(place, &[("owner", 1)]);
        world.run(MOMENT).await;
        assert_eq!(world.value(0, "owner").as_deref(), Some("1"));
        world.clear(place);
        world.run(MOMENT).await;
        assert_eq!(
            world.value(0, "owner").as_deref(),
            expected,
            "{place:?} with {reread_after:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_other_writers_latest_word_stands_whether_or_not_a_resync_saw_it() {
    for (latest, pause) in [
        (Some("newer"), MOMENT),
        (Some("newer"), 2 * RESYNC),
        (None, MOMENT),
        (None, 2 * RESYNC),
    ] {
        let mut world = World::fleet(1, |_| vec![("owner", 1)]);
        world.tamper(0, "owner", Some("older"));
        world.start_for(MOMENT).await;
        world.tamper(0, "owner", latest);
        world.run(pause).await;
        world.annotate(0, &[]);
        world.run(MOMENT).await;
        assert_eq!(
            world.value(0, "owner").as_deref(),
            latest,
            "after {pause:?}"
        );
        world.expect_no_record().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_equal_value_is_adopted_only_in_the_first_pass_after_a_leader_without_records() {
    for (records, left) in [
        (RecordKeeping::NotKept, [false, true, true]),
        (RecordKeeping::Kept, [true; 3]),
    ] {
        let mut world = World::fleet(2, |claim| {
            if claim == 0 {
                vec![("team", 1)]
            } else {
                vec![]
            }
        });
        world.handover.records = records;
        (0..2).for_each(|claim| world.tamper(claim, "team", Some("1")));
        // A first start with broken credentials ends no migration.
        world.cloud.state().fault_rate = 1.0;
        world.start_for(MINUTE).await;
        world.crash();
        world.run(MOMENT).await;
        world.cloud.state().fault_rate = 0.0;
        world.add_claim("bulk", ebs(2));
        world.annotate(2, &[("team", 1)]);
        world.tamper(2, "team", Some("1"));
        world.start_for(MOMENT).await;
        assert_eq!(world.handover.records, RecordKeeping::Kept);

        world.annotate(1, &[("team", 1)]);
        world.start_for(MOMENT).await;
        (0..3).for_each(|claim| world.annotate(claim, &[]));
        world.run(MOMENT).await;
        assert_eq!(
            [0, 1, 2].map(|claim| world.value(claim, "team").is_some()),
            left,
            "{records:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_template_that_renders_empty_never_blanks_anothers_value() {
    let mut world = World::fleet(3, |_| vec![]);
    world.write_text(Place::Enforced, "payer", "{{ .Labels.source }}");
    world.tamper(0, "payer", Some("theirs"));
    world.tamper(1, "payer", Some("theirs"));
    world.write(Place::Label(1), &[("source", 7)]);
    world.start_for(MOMENT).await;
    let payers = |world: &World| {
        [0, 1, 2].map(|claim| world.value(claim, "payer").unwrap_or("absent".to_owned()))
    };
    assert_eq!(payers(&world), ["theirs", "7", ""]);

    world.clear(Place::Label(1));
    world.tamper(2, "payer", Some("theirs"));
    world.run(2 * RESYNC).await;
    world.start_for(MOMENT).await;
    assert_eq!(payers(&world), ["theirs"; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_tag_that_someone_filled_in_is_theirs_before_any_resync() {
    for place in [Place::Enforced, Place::Claim(0)] {
        for is_given_a_value_first in [false, true] {
            let mut world = World::fleet(1, |_| vec![]);
            world.write_text(place, "payer", "{{ .Labels.source }}");
            world.start_for(MOMENT).await;
            world.tamper(0, "payer", Some("theirs"));
            if is_given_a_value_first {
                world.write(Place::Label(0), &[("source", 7)]);
                world.run(MOMENT).await;
                assert_eq!(world.value(0, "payer").as_deref(), Some("7"));
            }
            world.clear(place);
            world.run(MOMENT).await;
            assert_eq!(
                world.value(0, "payer").as_deref(),
                Some("theirs"),
                "{place:?} {is_given_a_value_first}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_another_tool_has_taken_over_is_not_removed() {
    for denies_reads in [false, true] {
        let mut world = World::fleet(2, |_| vec![("payer", 1)]);
        world.cloud.state().denies_reads = denies_reads;
        world.start_for(MOMENT).await;
        (0..2).for_each(|claim| world.annotate(claim, &[("payer", 2)]));
        world.run(MOMENT).await;
        world.crash();
        world.tamper(0, "payer", Some("theirs"));
        (0..2).for_each(|claim| world.annotate(claim, &[]));
        world.start_for(MOMENT).await;
        assert_eq!(
            [0, 1].map(|claim| world.value(claim, "payer")),
            [Some("theirs".to_owned()), None]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_iam_denied_leaves_no_claim_on_a_later_value() {
    for restarts in [false, true] {
        let mut world = World::fleet(1, |_| vec![("typo", 1)]);
        world.cloud.state().denied_key = Some("typo");
        world.start_for(MOMENT).await;
        world.annotate(0, &[]);
        if restarts {
            world.start();
        }
        world.run(MOMENT).await;
        world.warnings.clear();
        world.expect_no_record().await;
        assert_eq!(world.warned(0), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_deleted_before_any_read_shows_it_leaves_nothing() {
    for restarts in [false, true] {
        let mut world = World::fleet(2, |_| vec![]);
        world.tamper(0, "payer", Some("theirs"));
        world.start_for(MINUTE).await;
        (world.resync, world.cloud.state().read_lag) = (None, Duration::from_secs(50));
        for value in 0..7 {
            world.write(Place::Enforced, &[("payer", value)]);
            world.run(MOMENT).await;
        }
        world.clear(Place::Enforced);
        if restarts {
            world.start();
        }
        world.run(MOMENT).await;
        assert_eq!(
            [0, 1].map(|claim| world.value(claim, "payer")),
            [Some("theirs".to_owned()), None]
        );
        assert!(
            world
                .log
                .iter()
                .all(|(change, _)| !change.is_guarded_repair)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_record_stays_small_and_true_however_fast_a_claim_changes() {
    let mut world = World::fleet(1, |_| vec![]);
    world.tamper(0, "payer", Some("theirs"));
    world.start_for(MINUTE).await;
    world.cloud.state().read_lag = Duration::from_secs(20);
    for edit in 0..200 {
        world.annotate(0, &[("payer", edit), (&format!("key{edit}"), 1)]);
        world.run(Duration::from_secs(1)).await;
        assert!(world.record().len() < 5000, "{}", world.record());
    }
    world.annotate(0, &[]);
    world.expect_no_record().await;
    assert_eq!(
        world.cloud.state().tags[&ebs(0)],
        [("payer".to_owned(), "theirs".to_owned())].into()
    );
}

#[tokio::test(start_paused = true)]
async fn a_stripped_record_is_put_back_whole_with_one_warning() {
    for text in [None, Some("damaged")] {
        let mut world = World::fleet(1, |_| vec![("payer", 1)]);
        world.tamper(0, "payer", Some("theirs"));
        world.start_for(MOMENT).await;
        let record = world.record();
        world.cloud.state().fault_rate = 1.0;
        world.overwrite_record(0, text);
        world.run(MOMENT).await;
        let warnings = world
            .warnings
            .iter()
            .filter(|warning| warning.reason == Reason::OwnershipRecord);
        assert_eq!((world.record(), warnings.count()), (record, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_moves_to_another_claim_sheds_its_last_owners_tags() {
    for bind in [World::rebind, World::bind_to_second_volume] {
        let mut world = World::new(1);
        world.add_claim("shop", ebs(0));
        world.tamper(0, "team", Some("theirs"));
        world.write(Place::StatefulSet, &[("team", 1), ("shard", 1)]);
        world.write(Place::Owner, &[("db", 1)]);
        world.start_for(MOMENT).await;
        world.delete_claim(0);
        world.run(MOMENT).await;
        // In that namespace it has neither a StatefulSet nor an owner.
        (world.claims[0].0, world.has_owners) = ("bulk", false);
        bind(&mut world, 0);
        world.start_for(MOMENT).await;
        assert_eq!(
            world.cloud.state().tags[&ebs(0)],
            [("team".to_owned(), "theirs".to_owned())].into()
        );
        world.expect_no_record().await;
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_change_by_someone_else_is_a_guarded_repair() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    world.start_for(10 * MINUTE).await;
    world.write(Place::Enforced, &[("payer", 1)]);
    for (key, value) in [("payer", None), ("team", Some("x")), ("payer", Some("y"))] {
        world.run(2 * RESYNC).await;
        world.tamper(0, key, value);
    }
    world.run(2 * RESYNC).await;
    let repairs = world
        .log
        .iter()
        .filter(|(change, _)| change.is_guarded_repair);
    assert_eq!(
        repairs
            .map(|(change, _)| change.from.as_deref())
            .collect::<Vec<_>>(),
        [None, Some("y")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_makes_no_foreign_value_ours() {
    let mut world = World::fleet(2, |_| vec![]);
    world.write_text(Place::Claim(1), "payer", "{{ .Labels.source }}");
    world.tamper(0, "owner", Some("1"));
    world.start_for(MOMENT).await;
    world.pause().await;
    world.write(Place::Enforced, &[("owner", 1)]);
    world.tamper(1, "payer", Some("theirs"));
    world.resume();
    world.run(MOMENT).await;
    world.clear(Place::Enforced);
    world.run(MOMENT).await;
    assert_eq!(
        [world.value(0, "owner"), world.value(1, "payer")].map(Option::unwrap_or_default),
        ["1", "theirs"]
    );
}

#[tokio::test(start_paused = true)]
async fn each_change_is_told_once_even_if_its_answer_is_lost() {
    for loses_replies in [false, true] {
        let mut world = World::fleet(1, |_| vec![("owner", 1)]);
        world.cloud.state().loses_replies = loses_replies;
        world.tamper(0, "owner", Some("x"));
        world.start_for(MOMENT).await;
        world.tamper(0, "owner", Some("y"));
        world.run(2 * RESYNC).await;
        world.write(Place::Enforced, &[("payer", 2)]);
        world.run(MOMENT).await;
        world.annotate(0, &[]);
        world.run(MOMENT).await;
        world.clear(Place::Enforced);
        world.run(MOMENT).await;
        assert_eq!(
            world.logged(),
            [
                "changed Some(x) Some(1) by start",
                "changed Some(y) Some(1) by drift",
                "added None Some(2) by TagPolicy/policy",
                "restored Some(1) Some(y) by PersistentVolumeClaim/bulk/data-db-0",
                "removed Some(2) None by TagPolicy/policy",
            ]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_stripped_during_a_pause_is_put_back() {
    let mut world = World::fleet(1, |_| vec![("owner", 1)]);
    world.tamper(0, "owner", Some("theirs"));
    world.start_for(MOMENT).await;
    world.pause().await;
    world.overwrite_record(0, None);
    world.resume();
    world.run(MINUTE).await;
    world.annotate(0, &[]);
    world.run(MINUTE).await;
    assert_eq!(world.value(0, "owner").as_deref(), Some("theirs"));
}
