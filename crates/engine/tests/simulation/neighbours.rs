//! A healthy volume converges and is never warned, whatever its neighbours do.

use std::collections::BTreeMap;

use fastrand::Rng;
use pvc_tagger_core::model::Reason;

use crate::claims::volume_id;
use crate::fleet::{MINUTE, MOMENT, numbered};
use crate::model::Place;
use crate::world::{RESYNC, World, access_point, ebs};

const FLEETS: u64 = 40;
const CLAIMS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ailment {
    Denied,
    Gone,
    Busy,
    Full,
    NamesDeniedKeys,
    RecordRefused,
    Unreadable,
    SpoilsAnswers,
}

impl World {
    fn afflict(&mut self, claim: usize, ailment: Ailment) {
        let id = self.claims[claim].1.clone();
        match ailment {
            Ailment::Denied => _ = self.cloud.state().denied_ids.insert(id),
            Ailment::Gone => _ = self.cloud.state().tags.remove(&id),
            Ailment::Busy => _ = self.cloud.state().busy.insert(id),
            Ailment::Full => numbered("foreign", 50, 0)
                .iter()
                .for_each(|(key, _)| self.tamper(claim, key, Some("1"))),
            Ailment::NamesDeniedKeys => self.write(Place::Claim(claim), &numbered("secret", 3, 0)),
            Ailment::RecordRefused => _ = self.cluster.state().frozen.insert(volume_id(claim)),
            Ailment::Unreadable => _ = self.cloud.state().unreadable_ids.insert(id),
            Ailment::SpoilsAnswers => _ = self.cloud.state().poisoned.insert(id),
        }
    }
}

/// Up to nine in ten are ill, scattered or side by side.
fn ailments(rng: &mut Rng, is_batched: bool) -> BTreeMap<usize, Ailment> {
    use Ailment::*;
    // EC2 grants reads for every volume or for none.
    let kinds = &[
        Denied,
        Gone,
        Busy,
        Full,
        NamesDeniedKeys,
        RecordRefused,
        Unreadable,
    ][..if is_batched { 6 } else { 7 }];
    let only = rng.bool().then(|| kinds[rng.usize(..kinds.len())]);
    let mut claims: Vec<usize> = (0..CLAIMS).collect();
    if rng.bool() {
        rng.shuffle(&mut claims);
    }
    claims.truncate(rng.usize(1..CLAIMS * 9 / 10));
    let mut ailments: BTreeMap<_, _> = claims
        .iter()
        .map(|claim| {
            (
                *claim,
                only.unwrap_or_else(|| kinds[rng.usize(..kinds.len())]),
            )
        })
        .collect();
    ailments.extend(
        claims
            .iter()
            .take(rng.usize(..3))
            .map(|claim| (*claim, SpoilsAnswers)),
    );
    ailments
}

#[tokio::test(start_paused = true)]
async fn a_healthy_volume_converges_and_is_never_warned() {
    for seed in 0..FLEETS {
        let mut rng = Rng::with_seed(seed);
        let (is_batched, may_read) = (rng.bool(), rng.u8(..4) > 0);
        let mut world = World::fleet_of(if is_batched { ebs } else { access_point }, CLAIMS, |n| {
            vec![("team", n % 3)]
        });
        world.cloud.state().denied_key = Some("secret");
        world.cloud.state().denies_reads = !may_read;
        world.write(Place::Flag, &[("env", 1)]);
        let ailments = ailments(&mut rng, is_batched);
        for (claim, ailment) in &ailments {
            world.afflict(*claim, *ailment);
        }
        let healthy: Vec<usize> = (0..CLAIMS)
            .filter(|claim| !ailments.contains_key(claim))
            .collect();
        let check = |world: &World, after: &str| {
            for claim in &healthy {
                let found = (
                    &world.cloud.state().tags[&world.claims[*claim].1].clone(),
                    world.warned(*claim),
                );
                let expected = (&world.model.desired(&[*claim]), Vec::new());
                assert_eq!(
                    found, expected,
                    "seed {seed}, claim {claim}, after {after}, beside {ailments:?}"
                );
                assert!(
                    world.cluster.state().volumes[&volume_id(*claim)]
                        .record
                        .text
                        .is_some(),
                    "seed {seed}"
                );
            }
        };

        world.start_for(3 * MINUTE).await;
        check(&world, "the start");
        world.annotate(healthy[0], &[("edited", 1)]);
        world.run(MOMENT).await;
        check(&world, "an edit");
        world.write(Place::Class, &[("tier", 1)]);
        world.run(3 * MINUTE).await;
        check(&world, "a bulk change");
        if may_read {
            for claim in &healthy {
                world.tamper(*claim, "env", None);
            }
            world.run(RESYNC + MINUTE).await;
            check(&world, "drift");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_ill_volume_is_warned_of_its_own_ailment() {
    let mut world = World::fleet(40, |_| vec![("team", 1)]);
    world.cloud.state().denied_key = Some("secret");
    let cases = [
        (Ailment::Denied, Reason::CloudAccessDenied),
        (Ailment::Gone, Reason::ResourceNotFound),
        (Ailment::Busy, Reason::CloudError),
        (Ailment::Full, Reason::TagLimitReached),
        (Ailment::NamesDeniedKeys, Reason::CloudAccessDenied),
        (Ailment::SpoilsAnswers, Reason::CloudError),
    ];
    for (claim, (ailment, _)) in cases.iter().enumerate() {
        world.afflict(claim * 5, *ailment);
    }
    world.start_for(3 * MINUTE).await;
    for (claim, (ailment, reason)) in cases.iter().enumerate() {
        assert_eq!(world.warned(claim * 5), [*reason], "{ailment:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_claim_whose_volume_is_gone_is_not_warned_but_a_late_volume_gets_its_enforced_tag()
 {
    let mut world = World::fleet(1, |_| vec![]);
    world.model.ignored = vec![0];
    world.write(Place::Enforced, &[("payer", 1)]);
    world.afflict(0, Ailment::Gone);
    world.start_for(MOMENT).await;
    assert_eq!(world.warned(0), []);
    world.cloud.state().tags.entry(ebs(0)).or_default();
    world.run(MINUTE / 2).await;
    assert_eq!(world.having("payer"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_required_key_is_missing_only_where_tags_can_be_read() {
    for (denies_reads, expected) in [(true, vec![]), (false, vec![Reason::RequiredTagMissing])] {
        let mut world = World::fleet(1, |_| vec![("team", 1)]);
        world.required = vec!["owner".to_owned()];
        world.cloud.state().denies_reads = denies_reads;
        world.start_for(MOMENT).await;
        assert_eq!(world.warned(0), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tag_that_is_denied_on_some_volumes_is_not_held_against_the_others() {
    let mut world = World::fleet(15, |n| {
        if n < 3 {
            vec![("env", 1), ("team", 1)]
        } else {
            vec![]
        }
    });
    world.cloud.state().denied_key = Some("env");
    world.cloud.state().key_denied_on = Some((0..3).map(ebs).collect());
    world.start_for(MINUTE).await;
    world.write(Place::Class, &[("env", 1)]);
    world.run(MINUTE).await;
    assert_eq!(
        (
            world.having("env"),
            (3..15).flat_map(|claim| world.warned(claim)).count()
        ),
        (12, 0)
    );
}
