//! Converging beside other writers, full volumes, narrow permissions and difficult neighbours.

use std::time::Duration;

use pvc_tagger_core::resource::{Kind, ResourceId};

use crate::fleet::MINUTE;
use crate::model::Place;
use crate::world::{RESYNC, World, ebs};

const MOMENT: Duration = Duration::from_secs(5);

fn numbered(stem: &str, count: usize, value: usize) -> Vec<(String, usize)> {
    (0..count).map(|number| (format!("{stem}{number}"), value)).collect()
}

impl World {
    fn set_foreign(&self, count: usize, value: Option<&str>) {
        for (key, _) in numbered("foreign", count, 0) {
            self.cloud.state().change(&ebs(0), &key, value.map(str::to_owned), false);
        }
    }

    fn record(&self) -> String {
        self.cluster.state().volumes.values().filter_map(|volume| volume.record.text.as_deref()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_another_writer_records_and_then_adds_does_not_lose_its_owner() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    world.start_for(MOMENT).await;
    let mut volume = world.cluster.state().volumes.values().next().cloned().unwrap();
    volume.record.text = Some(world.record().replace(r#""team""#, r#""theirs":"flag","team""#).into());
    world.cluster.state().save(volume);
    world.run(MOMENT).await;
    world.cloud.state().change(&ebs(0), "theirs", Some("1".to_owned()), false);
    assert!(world.record().contains("theirs"));
    world.run(MINUTE).await;
    assert_eq!((world.having("theirs"), world.having("team"), world.record().contains("theirs")), (0, 1, false));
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
        assert_eq!((world.having("team"), world.having("payer")), (1, 1), "{place:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn filler_does_not_keep_an_enforced_tag_out_where_foreign_tags_cannot_be_counted() {
    for policy_comes_first in [true, false] {
        let mut world = World::fleet(1, |_| vec![]);
        world.cloud.state().denies_reads = true;
        world.set_foreign(5, Some("1"));
        world.write(Place::Claim(0), &numbered("k", 50, 1));
        world.start_for(if policy_comes_first { Duration::ZERO } else { MINUTE }).await;
        world.write(Place::Enforced, &[("payer", 1)]);
        world.run(MINUTE).await;
        let (tags, changes) =
            (world.cloud.state().tags[&ebs(0)].len(), |world: &World| world.cloud.state().changes.len());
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
    assert_eq!((world.cloud.state().writes(), world.record().contains("typo")), (writes, false));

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
        world.cloud.state().poisoned = Some(ebs(77));
        world.start_for(MINUTE).await;
        assert_eq!(world.having("team"), 199);
    }
}

#[tokio::test(start_paused = true)]
async fn access_points_that_may_not_be_read_do_not_stop_the_repair_of_others() {
    let (mut world, id) = (World::new(1), |n| ResourceId::new(Kind::EfsAccessPoint, &format!("fsap-{n}")));
    for number in 0..40 {
        world.add_claim("bulk", id(number));
        world.annotate(number, &[("team", 1)]);
    }
    world.start_for(MINUTE).await;
    world.cloud.state().unreadable_ids = (0..20).map(id).collect();
    (20..40).for_each(|number| world.cloud.state().change(&id(number), "team", None, false));
    world.run(RESYNC).await;
    assert_eq!(world.having("team"), 40);
}
