//! Cloud failures: each is retried, reported, and kept from hurting other volumes.

use std::time::Instant;

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::names::aws_id;

use crate::protection::{keys, valued};
use crate::world;

#[test]
fn a_denial_is_reported_and_retried_without_spinning_until_it_ends() {
    let world = world();
    let spec = world.spec().tags(&[("a", "1")]);
    let attempts = Calls::writes().to(spec.resource());
    world.aws.inject(Fault::Deny, attempts.clone());
    let _tagger = world.controller().start();
    let started = Instant::now();
    let claim = world.bind(spec);
    claim.expect_event(
        "CloudAccessDenied",
        &["UnauthorizedOperation", "ec2:CreateTags", &claim.resource],
    );
    world.aws.expect_calls(&attempts, 3);
    // A bound on the rate, which a slow machine can only loosen.
    assert!(world.aws.count(&attempts) as u64 <= 4 + 2 * started.elapsed().as_secs());

    world.aws.heal();
    world.expect_tags(&claim, &[("a", "1")]);
}

#[test]
fn a_volume_too_new_to_be_found_is_reported_and_still_tagged() {
    let world = world();
    let tagger = world.controller().start();
    let claim = world.spec().tags(&[("a", "1")]).create(&world.api);
    claim.expect_event("ResourceNotFound", &[&claim.resource]);
    world.aws.add(&claim.resource, &[]);
    world.expect_tags(&claim, &[("a", "1")]);
    tagger.expect_metric("problems", &[], 0);
}

#[test]
fn an_outage_is_reported_causes_no_splitting_and_is_recovered_from() {
    let world = world();
    let claims: Vec<_> = (0..40).map(|_| world.claim(&[("a", "1")])).collect();
    world.aws.inject(Fault::Outage, Calls::writes());
    let started = Instant::now();
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "failing")], 40);
    claims[0].expect_event("CloudError", &["Unavailable"]);
    let calls = world.aws.count(&Calls::writes()) as u64;
    assert!(
        calls <= 20 + 10 * started.elapsed().as_secs(),
        "{calls} calls"
    );

    world.aws.heal();
    for claim in &claims {
        world.expect_tags(claim, &[("a", "1")]);
    }
}

#[test]
fn a_throttled_batch_is_retried_whole() {
    let world = world();
    let claims: Vec<_> = (0..20).map(|_| world.claim(&[("a", "1")])).collect();
    world.aws.inject_times(Fault::Throttle, Calls::writes(), 3);
    let tagger = world.controller().start();
    for claim in &claims {
        world.expect_tags(claim, &[("a", "1")]);
    }
    let calls = world.aws.count(&Calls::writes());
    assert!(calls < claims.len(), "{calls} calls");
    assert!(tagger.metric("cloud_calls_total", &[("result", "throttled")]) >= 1.0);
}

#[test]
fn a_write_whose_reply_is_lost_is_not_forgotten() {
    let world = world();
    let tagger = world.controller().start();
    world
        .aws
        .inject(Fault::LoseReply, Calls::writes().with_key("unacknowledged"));
    let claim = world.claim(&[("unacknowledged", "1")]);
    world.expect_tags(&claim, &[("unacknowledged", "1")]);
    claim.set_tags(&[("next", "1")]);
    world.aws.expect_calls(&Calls::action("DeleteTags"), 1);
    world.aws.heal();
    world.expect_tags(&claim, &[("next", "1")]);
    tagger.expect_metric("resources", &[("state", "synced")], 1);
}

#[test]
fn an_edit_during_a_write_is_not_lost() {
    let world = world();
    let _tagger = world.controller().start();
    world.aws.inject_times(Fault::HoldReply, Calls::writes(), 1);
    let claim = world.claim(&[("first", "1")]);
    world.expect_tags(&claim, &[("first", "1")]);
    claim.set_tags(&[("second", "1")]);
    // Another claim's tags show that the edit has been seen, and that the held call blocks nobody else.
    world.expect_tags(&world.claim(&[("other", "1")]), &[("other", "1")]);
    world.aws.heal();
    world.expect_tags(&claim, &[("second", "1")]);
}

#[test]
fn missing_denied_and_full_volumes_do_not_sink_their_batch() {
    let world = world();
    let mut claims: Vec<_> = (0..24).map(|_| world.claim(&[("a", "1")])).collect();
    let [missing, denied, full] = [20, 11, 3].map(|index| claims.remove(index));
    world.aws.delete(&missing.resource);
    world
        .aws
        .inject(Fault::Deny, Calls::writes().to(&denied.resource));
    world.aws.add(&full.resource, &valued(&keys("foreign", 50)));
    // Without reads, only the refused write can show which volume is at fault.
    world.aws.inject(Fault::Deny, Calls::reads());
    let _tagger = world.controller().start();

    for claim in &claims {
        world.expect_tags(claim, &[("a", "1")]);
    }
    missing.expect_event("ResourceNotFound", &[&missing.resource]);
    denied.expect_event("CloudAccessDenied", &[&denied.resource]);
    full.expect_event("TagLimitReached", &[]);
    assert!(
        claims
            .iter()
            .flat_map(|claim| claim.events())
            .all(|event| !event.warning)
    );
}

#[test]
fn a_key_that_iam_denies_costs_only_itself() {
    let world = world();
    world
        .aws
        .inject(Fault::Deny, Calls::writes().with_key("forbidden"));
    let _tagger = world.controller().start();
    for spec in [world.spec(), world.spec().access_point(&aws_id("fsap"))] {
        let claim = world.bind(spec.tags(&[("a", "1"), ("forbidden", "1"), ("z", "1")]));
        world.expect_tags(&claim, &[("a", "1"), ("z", "1")]);
        claim.expect_event("CloudAccessDenied", &["forbidden"]);
        claim.set_tags(&[("a", "2")]);
        world.expect_tags(&claim, &[("a", "2")]);
    }
}

#[test]
fn a_denial_of_everything_is_not_split_down_to_every_volume_and_key() {
    let world = world();
    let wanted = keys("key", 5);
    // Calls already under way go on splitting, so the fleet must be much larger than their number.
    let fleet = 160;
    for _ in 0..fleet {
        world.claim(&valued(&wanted));
    }
    world.aws.inject(Fault::Deny, Calls::writes());
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "failing")], fleet);
    let calls = world.aws.calls(&Calls::writes());
    let mut tried_alone: Vec<_> = calls
        .iter()
        .filter(|call| call.resources.len() == 1)
        .map(|call| &call.resources)
        .collect();
    tried_alone.sort();
    tried_alone.dedup();
    assert!(
        tried_alone.len() < fleet as usize / 2,
        "{} volumes were tried alone, in {} calls",
        tried_alone.len(),
        calls.len()
    );
}
