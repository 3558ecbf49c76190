//! What was found is given back, and every change is told with its old value and its cause.

use pvc_tagger_core::plan::Change;

use crate::fleet::{MINUTE, MOMENT};
use crate::model::{Place, Source};
use crate::world::{RESYNC, World};

impl World {
    pub fn write_text(&mut self, place: Place, key: &str, text: &str) {
        self.model.sources.insert(place, Source { tags: [(key.to_owned(), text.to_owned())].into(), damage: None });
        self.publish(place);
    }

    fn logged(&self) -> Vec<String> {
        let line = |(change, cause): &(Change, String)| {
            format!("{} {:?} {:?} by {cause}", change.kind.name(), change.from, change.to).replace(['"'], "")
        };
        self.log.iter().map(line).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_came_after_the_last_read_is_found_unless_a_claims_edit_trusts_that_read() {
    for (place, age, expected) in [
        (Place::Class, MOMENT, Some("theirs")),
        (Place::Claim(0), 6 * MINUTE, Some("theirs")),
        (Place::Claim(0), MOMENT, None),
    ] {
        let mut world = World::fleet(1, |_| vec![]);
        world.resync = None;
        world.write(Place::Label(0), &[("team", 1)]);
        world.start_for(age).await;
        world.tamper(0, "owner", Some("theirs"));
        world.write(place, &[("owner", 1)]);
        world.run(MOMENT).await;
        assert_eq!(world.value(0, "owner").as_deref(), Some("1"));
        world.clear(place);
        world.run(MOMENT).await;
        assert_eq!(world.value(0, "owner").as_deref(), expected, "{place:?} after {age:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_other_writers_latest_word_stands_whether_or_not_a_resync_saw_it() {
    for (latest, pause) in [(Some("newer"), MOMENT), (Some("newer"), 2 * RESYNC), (None, MOMENT), (None, 2 * RESYNC)] {
        let mut world = World::fleet(1, |_| vec![("owner", 1)]);
        world.tamper(0, "owner", Some("older"));
        world.start_for(MOMENT).await;
        world.tamper(0, "owner", latest);
        world.run(pause).await;
        world.annotate(0, &[]);
        world.run(MOMENT).await;
        assert_eq!((world.value(0, "owner").as_deref(), world.record().as_str()), (latest, ""), "after {pause:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_equal_value_is_adopted_only_on_first_sight() {
    let mut world = World::fleet(2, |claim| if claim == 0 { vec![("team", 1)] } else { vec![] });
    (0..2).for_each(|claim| world.tamper(claim, "team", Some("1")));
    world.start_for(MOMENT).await;
    world.annotate(1, &[("team", 1)]);
    world.run(MOMENT).await;
    (0..2).for_each(|claim| world.annotate(claim, &[]));
    world.run(MOMENT).await;
    assert_eq!([0, 1].map(|claim| world.value(claim, "team")), [None, Some("1".to_owned())]);
}

#[tokio::test(start_paused = true)]
async fn a_template_that_renders_empty_never_blanks_anothers_value() {
    let mut world = World::fleet(3, |_| vec![]);
    world.write_text(Place::Enforced, "payer", "{{ .Labels.source }}");
    world.tamper(0, "payer", Some("theirs"));
    world.tamper(1, "payer", Some("theirs"));
    world.write(Place::Label(1), &[("source", 7)]);
    world.start_for(MOMENT).await;
    let payers = |world: &World| [0, 1, 2].map(|claim| world.value(claim, "payer").unwrap_or("absent".to_owned()));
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
            assert_eq!(world.value(0, "payer").as_deref(), Some("theirs"), "{place:?} {is_given_a_value_first}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_logged_with_the_value_that_it_really_removed() {
    let mut world = World::fleet(1, |_| vec![]);
    world.write(Place::Enforced, &[("payer", 1)]);
    world.start_for(MOMENT).await;
    world.tamper(0, "payer", Some("x"));
    world.clear(Place::Enforced);
    world.run(MOMENT).await;
    assert_eq!(world.logged()[1..], ["removed Some(x) None by TagPolicy/policy"]);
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
    assert_eq!([world.value(0, "owner"), world.value(1, "payer")].map(Option::unwrap_or_default), ["1", "theirs"]);
}

#[tokio::test(start_paused = true)]
async fn a_wanted_value_that_the_first_release_wrote_does_not_replace_the_found_one() {
    let mut world = World::fleet(1, |_| vec![("owner", 1)]);
    world.tamper(0, "owner", Some("theirs"));
    world.start_for(MOMENT).await;
    world.crash();
    world.annotate(0, &[("owner", 2)]);
    world.tamper(0, "owner", Some("2"));
    world.start_for(MOMENT).await;
    world.annotate(0, &[]);
    world.run(MOMENT).await;
    assert_eq!(world.value(0, "owner").as_deref(), Some("theirs"));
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
