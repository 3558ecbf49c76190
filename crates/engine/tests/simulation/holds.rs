//! No key loses its value on more volumes than the limit without approval.

mod histories;

use std::time::Duration;

use pvc_tagger_core::handover::RecordKeeping;
use pvc_tagger_core::model::CopyList;

use crate::fleet::{MINUTE, MOMENT, numbered};
use crate::model::Place;
use crate::world::{RESYNC, World, access_point, ebs};

const LIMIT: usize = 5;
const HOUR: Duration = Duration::from_secs(3600);
/// Long enough for a change to be judged and, if it is let through, written.
const A_WHILE: Duration = Duration::from_secs(15);

impl World {
    async fn backed_up(claims: usize) -> Self {
        let mut world = World::fleet(claims, |_| vec![]);
        world.hold_changes = Some(LIMIT);
        world.write(Place::PolicyDefaults, &[("backup", 1)]);
        world.start_for(MINUTE).await;
        assert_eq!(
            world.with_value("backup", "1"),
            claims,
            "additions are never held"
        );
        world
    }

    fn with_value(&self, key: &str, value: &str) -> usize {
        self.cloud
            .state()
            .tags
            .values()
            .filter(|tags| tags.get(key).is_some_and(|found| found == value))
            .count()
    }

    fn held(&self) -> Vec<(&str, usize)> {
        self.hold_status
            .held
            .iter()
            .map(|held| (held.key.as_str(), held.volumes))
            .collect()
    }

    fn approve_all(&mut self) {
        self.approved
            .extend(self.hold_status.held.iter().map(|held| held.id.clone()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_change_touches_no_volume_and_delays_no_other_key() {
    // More than are planned at a time.
    let mut world = World::backed_up(4500).await;
    world.write(Place::PolicyDefaults, &[("backup", 2), ("tier", 1)]);
    world.run(MINUTE).await;
    assert_eq!(
        (world.with_value("backup", "1"), world.having("tier")),
        (4500, 4500)
    );
    assert_eq!(world.held(), [("backup", 4500)]);
}

#[tokio::test(start_paused = true)]
async fn a_change_is_judged_only_once_its_slow_reads_are_done() {
    let mut world = World::fleet_of(access_point, 300, |_| vec![]);
    world.hold_changes = Some(LIMIT);
    world.write(Place::Flag, &[("env", 1)]);
    // So far apart in the order of reading that each would pass for a small change.
    (0..300).for_each(|claim| {
        world.tamper(
            claim,
            "env",
            Some(if claim % 50 == 0 { "theirs" } else { "1" }),
        )
    });
    world.start_for(MINUTE).await;
    assert_eq!(
        (world.with_value("env", "theirs"), world.held()),
        (6, vec![("env", 6)])
    );
}

#[tokio::test(start_paused = true)]
async fn a_hold_keeps_its_id_through_a_restart_and_ends_with_its_cause() {
    for denies_reads in [false, true] {
        let mut world = World::backed_up(12).await;
        world.write(Place::PolicyDefaults, &[("backup", 2)]);
        world.run(A_WHILE).await;
        let before = world.hold_status.clone();
        world.cloud.state().denies_reads = denies_reads;
        world.start_for(2 * HOUR).await;
        assert_eq!(
            (
                world.with_value("backup", "1"),
                &world.hold_status.held[0].id
            ),
            (12, &before.held[0].id)
        );
        world.write(Place::PolicyDefaults, &[("backup", 1)]);
        world.run(A_WHILE).await;
        assert_eq!(
            (world.with_value("backup", "1"), world.held()),
            (12, vec![])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_releases_what_was_shown_and_nothing_later() {
    let mut world = World::backed_up(12).await;
    world.clear(Place::PolicyDefaults);
    world.run(A_WHILE).await;
    world.approve_all();
    world.run(A_WHILE).await;
    assert_eq!((world.having("backup"), world.held()), (0, vec![]));

    world.write(Place::PolicyDefaults, &[("backup", 1)]);
    world.run(A_WHILE).await;
    world.clear(Place::PolicyDefaults);
    world.run(A_WHILE).await;
    assert_eq!(
        world.having("backup"),
        12,
        "the same change again needs its own approval"
    );

    // The last claim is left alone at first, and so joins the hold later.
    world.model.ignored = vec![11];
    world.publish(Place::Claim(11));
    world.write(Place::PolicyDefaults, &[("backup", 2)]);
    world.run(A_WHILE).await;
    let shown = world.hold_status.held[0].id.clone();
    world.model.ignored.clear();
    world.publish(Place::Claim(11));
    world.run(A_WHILE).await;
    world.approved.push(shown);
    world.run(A_WHILE).await;
    assert_eq!(
        (world.with_value("backup", "2"), world.held()),
        (11, vec![("backup", 1)])
    );
    world.approve_all();
    world.run(A_WHILE).await;
    assert_eq!(
        (world.with_value("backup", "2"), world.held()),
        (12, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn new_copy_flags_are_held_and_a_claims_own_labels_are_not() {
    let mut world = World::backed_up(12).await;
    world.write(Place::Class, &[("owner", 1)]);
    world.run(MOMENT).await;
    for value in [2, 3] {
        (0..12)
            .for_each(|claim| world.write(Place::Label(claim), &[("owner", value), ("team", 1)]));
        world.run(MOMENT).await;
        assert_eq!(
            (world.with_value("owner", &value.to_string()), world.held()),
            (12, vec![])
        );
    }
    world.copy_labels = CopyList::default();
    world.start_for(3 * RESYNC).await;
    assert_eq!(
        (world.with_value("owner", "3"), world.held()),
        (12, vec![("owner", 12), ("team", 12)])
    );
    world.approve_all();
    world.run(A_WHILE).await;

    world.copy_labels = CopyList::All;
    world.start_for(3 * RESYNC).await;
    assert_eq!(
        (
            world.with_value("owner", "1"),
            world.having("team"),
            world.held()
        ),
        (12, 12, vec![("owner", 12)])
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_made_during_a_pause_is_held_even_without_the_right_to_read() {
    let mut world = World::fleet(12, |_| vec![]);
    world.hold_changes = Some(LIMIT);
    world.cloud.state().denies_reads = true;
    world.write(Place::PolicyDefaults, &[("backup", 1)]);
    world.start_for(MINUTE).await;
    world.pause().await;
    world.write(Place::PolicyDefaults, &[("backup", 2)]);
    world.resume();
    world.run(MINUTE).await;
    assert_eq!(
        (world.with_value("backup", "1"), world.held()),
        (12, vec![("backup", 12)])
    );
}

#[tokio::test(start_paused = true)]
async fn the_old_tools_escaped_values_are_corrected_without_a_hold() {
    let mut world = World::fleet(12, |_| vec![]);
    (world.hold_changes, world.handover.records) = (Some(LIMIT), RecordKeeping::NotKept);
    world.write_text(Place::Flag, "dept", "R&D");
    (0..12).for_each(|claim| world.tamper(claim, "dept", Some("R&amp;D")));
    world.start_for(A_WHILE).await;
    assert_eq!(
        (
            world.with_value("dept", "R&D"),
            world.record().contains("amp")
        ),
        (12, true)
    );
    assert!(!world.record().contains("theirs"));
}

#[tokio::test(start_paused = true)]
async fn claims_removals_are_made_at_once_while_the_allowance_lasts_and_then_share_one_hold() {
    let mut world = World::fleet(12, |_| vec![("team", 1)]);
    world.hold_changes = Some(LIMIT);
    world.start_for(MINUTE).await;
    for claim in 0..12 {
        world.annotate(claim, &[("owner", 1)]);
        world.run(Duration::from_secs(1)).await;
        assert_eq!(
            (world.having("team"), world.having("owner")),
            (12 - LIMIT.min(claim + 1), claim + 1)
        );
    }
    world.start_for(MINUTE).await;
    assert_eq!(world.held(), [("team", 12 - LIMIT)]);

    world.approve_all();
    world.run(A_WHILE).await;
    assert_eq!(world.having("team"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_cannot_spend_the_operators_allowance() {
    let mut world = World::new(1);
    world.hold_changes = Some(LIMIT);
    for claim in 0..=LIMIT {
        world.add_claim(if claim < LIMIT { "shop" } else { "bulk" }, ebs(claim));
    }
    world.write(Place::Class, &[("team", 1)]);
    world.start_for(MINUTE).await;
    world.write(Place::Namespace, &[("team", 2)]);
    world.run(A_WHILE).await;
    world.write(Place::Class, &[("team", 3)]);
    world.run(A_WHILE).await;
    assert_eq!(
        (
            world.with_value("team", "2"),
            world.with_value("team", "3"),
            world.held()
        ),
        (LIMIT, 1, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn repairs_new_volumes_and_labels_that_a_policy_reads_never_wait() {
    let mut world = World::backed_up(12).await;
    world.write_text(Place::Enforced, "payer", "p{{ .Labels.source }}");
    world.run(A_WHILE).await;
    for claim in 0..12 {
        world.tamper(claim, "backup", Some("theirs"));
        world.write(Place::Label(claim), &[("source", 7)]);
    }
    for claim in 12..24 {
        world.add_claim("bulk", ebs(claim));
        world.tamper(claim, "backup", Some("class"));
        // Half of them are bound while no controller runs.
        if claim == 17 {
            world.run(A_WHILE).await;
            world.crash();
            world.run(A_WHILE).await;
        }
    }
    world.start_for(A_WHILE).await;
    assert_eq!(
        (
            world.with_value("backup", "1"),
            world.with_value("payer", "p7"),
            world.held()
        ),
        (24, 12, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_protected_key_waits_however_few_volumes_lose_it() {
    let mut world = World::backed_up(1).await;
    world.clear(Place::PolicyDefaults);
    world.run(MINUTE).await;
    assert_eq!(
        (world.having("backup"), world.held()),
        (1, vec![("backup", 1)])
    );
    world.approve_all();
    world.run(A_WHILE).await;
    assert_eq!(world.having("backup"), 0);
}

#[tokio::test(start_paused = true)]
async fn evictions_are_one_hold_and_take_a_tenants_key() {
    let mut world = World::backed_up(8).await;
    (0..8).for_each(|claim| {
        world.write(Place::Claim(claim), &numbered(&format!("k{claim}-"), 49, 1))
    });
    world.run(MINUTE).await;
    world.write(Place::Enforced, &[("payer", 1)]);
    world.run(MINUTE).await;
    assert_eq!(
        (world.having("payer"), world.held()),
        (0, vec![("payer", 8)])
    );
    world.approve_all();
    world.run(MINUTE).await;
    assert_eq!(
        (world.having("payer"), world.having("backup"), world.held()),
        (8, 8, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_held_rename_that_is_withdrawn_leaves_nothing() {
    let mut world = World::fleet(8, |claim| {
        if claim % 2 == 0 {
            vec![("team", 1)]
        } else {
            vec![]
        }
    });
    world.hold_changes = Some(LIMIT);
    (0..8).for_each(|claim| world.tamper(claim, "team", Some("theirs")));
    world.start_for(MINUTE).await;
    let before = world.cloud.state().tags.clone();
    world.amend(|policy| _ = policy.rename.insert("team".to_owned(), "tema".to_owned()));
    world.run(MINUTE).await;
    assert_eq!(world.held(), [("team", 8)]);
    world.amend(|policy| policy.rename.clear());
    world.run(MINUTE).await;
    assert_eq!(
        (world.cloud.state().tags.clone(), world.held()),
        (before, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_with_its_cause_though_a_volume_can_no_longer_be_read() {
    let mut world = World::backed_up(12).await;
    world.write(Place::PolicyDefaults, &[("backup", 2)]);
    world.run(A_WHILE).await;
    world.cloud.state().tags.remove(&ebs(0));
    world.run(2 * RESYNC).await;
    world.write(Place::PolicyDefaults, &[("backup", 1)]);
    world.run(A_WHILE).await;
    assert_eq!(world.held(), []);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_edited_faster_than_it_is_read_hides_no_hold() {
    let mut world = World::backed_up(12).await;
    world.tamper(0, "owner", Some("theirs"));
    world.start_for(MINUTE).await;
    world.cloud.state().delay = Duration::from_secs(1);
    for edit in 0..100 {
        if edit == 5 {
            world.write(Place::PolicyDefaults, &[("backup", 2)]);
        }
        world.annotate(0, &[("owner", edit)]);
        world.run(Duration::from_millis(200)).await;
    }
    assert_eq!(world.held(), [("backup", 12)]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_roll_out_gets_the_limit_once_an_hour_however_often_the_leader_changes() {
    let mut world = World::backed_up(12).await;
    world.amend(|policy| policy.remove = vec!["old".to_owned()]);
    for claim in 0..8 {
        world.tamper(claim, "old", Some("theirs"));
        world.start_for(MINUTE).await;
    }
    assert_eq!((world.having("old"), world.held()), (3, vec![("old", 3)]));
    world.run(HOUR).await;
    assert_eq!(world.having("old"), 3, "time does not approve");
}

#[tokio::test(start_paused = true)]
async fn a_small_mistake_can_be_put_right_and_claims_own_values_are_never_held() {
    let mut world = World::backed_up(LIMIT).await;
    for value in [2, 1] {
        world.write(Place::PolicyDefaults, &[("backup", value)]);
        world.run(A_WHILE).await;
        assert_eq!(world.with_value("backup", &value.to_string()), LIMIT);
    }

    let mut world = World::backed_up(12).await;
    world.write(Place::PolicyDefaults, &[("backup", 1), ("team", 1)]);
    world.run(A_WHILE).await;
    for (tags, value) in [(&[("team", 2)][..], "2"), (&[], "1")] {
        (0..12).for_each(|claim| world.annotate(claim, tags));
        world.run(MOMENT).await;
        assert_eq!(
            (world.with_value("team", value), world.held()),
            (12, vec![])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn going_back_to_an_earlier_value_is_no_repair_after_someone_else_wrote_the_one_between() {
    let mut world = World::backed_up(LIMIT + 1).await;
    world.run(10 * MINUTE).await;
    for claim in 0..=LIMIT {
        world.tamper(claim, "backup", Some("2"));
    }
    world.write(Place::PolicyDefaults, &[("backup", 2)]);
    world.run(A_WHILE).await;
    world.write(Place::PolicyDefaults, &[("backup", 1)]);
    world.run(A_WHILE).await;
    assert_eq!(world.held(), [("backup", LIMIT + 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_gives_way_to_a_lower_source_changes_a_value_and_never_waits() {
    let mut world = World::fleet(LIMIT + 3, |_| vec![("tier", 2)]);
    world.hold_changes = Some(LIMIT);
    world.write(Place::PolicyDefaults, &[("tier", 1)]);
    world.start_for(MINUTE).await;
    for claim in 0..LIMIT + 3 {
        world.annotate(claim, &[]);
    }
    world.run(A_WHILE).await;
    assert_eq!(
        (world.with_value("tier", "1"), world.held()),
        (LIMIT + 3, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_claims_removal_does_not_wait_for_a_policys_rollout() {
    let mut world = World::fleet(200, |_| vec![("old", 1)]);
    world.hold_changes = Some(LIMIT);
    world.start_for(MINUTE).await;
    world.write(Place::PolicyDefaults, &[("team", 1)]);
    world.annotate(199, &[]);
    world.run(Duration::from_millis(900)).await;
    assert_eq!(world.value(199, "old"), None);
}
