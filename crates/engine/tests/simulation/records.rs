//! The record stays true, and nothing is done on the word of a record or a cache that may be out of date.

use std::time::Duration;

use pvc_tagger_cloud::lease_guard::LeaseGuard;
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::plan::Change;
use pvc_tagger_core::reconcile::RecordMode;
use pvc_tagger_engine::Approval;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::claims::volume_id;
use crate::cluster::VOLUMES;
use crate::fleet::{MINUTE, MOMENT};
use crate::model::{Damage, Place, Source};
use crate::world::{RESYNC, World, ebs};

#[tokio::test(start_paused = true)]
async fn a_key_that_another_writer_records_and_then_adds_does_not_lose_its_owner() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    // The resync falls within the other writer's grace.
    world.start_for(RESYNC.mul_f64(0.89)).await;
    let mut volume = world.cluster.state().volumes[&volume_id(0)].clone();
    volume.record.text = Some(
        world
            .record()
            .replace(
                r#""team""#,
                r#""theirs":{"source":"flag","ours":["1"]},"team""#,
            )
            .into(),
    );
    world.cluster.state().save(volume);
    world.run(RESYNC.mul_f64(0.22)).await;
    world.tamper(0, "theirs", Some("1"));
    assert!(world.record().contains("theirs"));
    world.run(MINUTE).await;
    assert_eq!((world.having("theirs"), world.having("team")), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn an_apply_that_outlasts_its_grace_records_its_key_again() {
    let mut world = World::fleet(1, |_| vec![("team", 1)]);
    world.start_for(MOMENT).await;
    world.record_mode = RecordMode::Unwatched;
    world.write(Place::Flag, &[("theirs", 1)]);
    let mut apply = world.new_engine();
    world.sync(&mut apply);
    let addition = Change::new("theirs", None, Some("1"), String::new());
    apply.carry_out(Approval {
        changes: [(ebs(0), vec![addition])].into(),
        ..Approval::default()
    });
    while !world.record().contains("theirs") {
        apply.work();
        apply.wait().await;
    }

    world.run(10 * MINUTE).await;
    assert!(
        !world.record().contains("theirs"),
        "the controller has trimmed the key, which is not yet written"
    );
    while !apply.depth().is_empty() {
        apply.work();
        _ = tokio::time::timeout(MOMENT, apply.wait()).await;
    }
    assert_eq!(world.having("theirs"), 1);
    world.run(MINUTE).await;
    assert_eq!(world.having("theirs"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_updated_does_not_remove_a_key_at_every_start() {
    let handicaps: [fn(&mut World); 4] = [
        |world| world.record_mode = RecordMode::InMemory,
        |world| world.cluster.state().refuses_patches = true,
        |world| _ = world.cluster.state().frozen.insert(volume_id(0)),
        |world| world.cluster.state().fault_rate = 1.0,
    ];
    for (case, handicap) in handicaps.iter().enumerate() {
        let mut world = World::fleet(1, |_| vec![("a", 1), ("b", 1)]);
        world.start_for(MOMENT).await;
        handicap(&mut world);
        world.start_for(MOMENT).await;
        world.annotate(0, &[("b", 1)]);
        world.run(MOMENT).await;
        assert_eq!(
            world.having("a"),
            0,
            "case {case}: a key that this process saw named is removed"
        );

        world.tamper(0, "a", Some("theirs"));
        world.run(2 * RESYNC).await;
        world.start_for(2 * RESYNC).await;
        assert_eq!(
            world.value(0, "a").as_deref(),
            Some("theirs"),
            "case {case}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_copied_label_is_written_beside_an_unreadable_annotation() {
    let mut world = World::fleet(1, |_| vec![]);
    world.model.sources.insert(
        Place::Claim(0),
        Source {
            damage: Some(Damage::Unreadable),
            ..Source::default()
        },
    );
    world.write(Place::Label(0), &[("team", 1)]);
    world.start_for(MOMENT).await;
    assert_eq!(world.having("team"), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_done_while_the_claims_or_the_volumes_are_lost() {
    for watched_kind in [WatchedKind::Claims, VOLUMES] {
        let mut world = World::fleet(1, |_| vec![("team", 1)]);
        world.start_for(MOMENT).await;
        world.lose(watched_kind);
        world.run(MOMENT).await;
        // The drift may be another installation's answer to an edit that this one cannot see.
        world.tamper(0, "team", Some("2"));
        world.run(2 * RESYNC).await;
        assert_eq!(
            world.value(0, "team").as_deref(),
            Some("2"),
            "{watched_kind:?}"
        );
        world.regain(watched_kind);
        world.run(RESYNC + MINUTE).await;
        assert_eq!(
            world.value(0, "team").as_deref(),
            Some("1"),
            "{watched_kind:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_request_is_sent_once_the_lease_has_run_out() {
    for milliseconds in (0..400).step_by(10) {
        let mut world = World::fleet(20, |n| vec![("team", n)]);
        let deadline = Duration::from_millis(milliseconds);
        let (_lease, lease_guard) = watch::channel(Some(Instant::now() + deadline));
        world.lease_guard = LeaseGuard::Leased(lease_guard);
        world.start_for(deadline).await;
        let sent = |world: &World| (world.calls(), world.cluster.state().patches);
        let before = sent(&world);
        world.run(MINUTE).await;
        assert_eq!(sent(&world), before);
    }
}
