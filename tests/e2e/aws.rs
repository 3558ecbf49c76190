//! What real AWS accounts, regions and policies do to a client.

mod lists;
mod mount_options;

use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::names::aws_id;

use crate::{assert_mentions, world};

#[test]
fn a_read_by_id_does_not_walk_through_the_account() {
    let world = world();
    (0..1200).for_each(|_| world.aws.add(&aws_id("vol"), &[]));
    world.bind_with(world.spec().tags(&[("a", "1")]), &[("a", "1")]);
    world.command(&["plan"]).run().expect_code(0);
    assert_eq!(world.aws.count(&Calls::action("DescribeVolumes")), 1);
}

#[test]
fn a_region_without_managed_resources_is_asked_for_them_once() {
    let world = world();
    world.aws.predate_managed_resources();
    let first = world.claim(&[("a", "1")]);
    let tagger = world.controller().start();
    world.expect_tags(&first, &[("a", "1")]);
    world.settle(&tagger);
    assert_eq!(
        world
            .aws
            .count(&Calls::all().refused_with("UnknownParameter")),
        1
    );
    assert!(
        first
            .events()
            .iter()
            .all(|event| event.reason != "CloudError"),
        "{:?}",
        first.events()
    );
}

#[test]
fn an_edit_passes_a_policy_that_demands_a_key_in_every_request() {
    let world = world();
    world.aws.demand_key("app");
    let specs = [
        world.spec(),
        world.spec(),
        world.spec().access_point(&aws_id("fsap")),
    ];
    let claims = specs.map(|spec| world.bind(spec.tags(&[("backup", "daily"), ("old", "1")])));
    let _tagger = world.controller().arg("--default-tags=app=shop").start();
    for claim in &claims {
        world.expect_tags(claim, &[("app", "shop"), ("backup", "daily"), ("old", "1")]);
    }
    for claim in &claims {
        claim.set_tags(&[("backup", "weekly")]);
    }
    for claim in &claims {
        world.expect_tags(claim, &[("app", "shop"), ("backup", "weekly")]);
    }
}

#[test]
fn trouble_with_the_account_is_not_blamed_on_a_tag() {
    for code in ["Blocked", "OptInRequired", "PendingVerification"] {
        let world = world();
        world.claim(&[("a", "1"), ("b", "1")]);
        world.aws.inject(
            Fault::Refuse(code, "The account cannot do this."),
            Calls::writes(),
        );
        let output = world.command(&["apply", "--yes"]).run();
        assert_mentions(
            &format!("{}{}", output.stdout, output.stderr),
            &[code, "the AWS account"],
        );
        let writes = world.aws.calls(&Calls::writes());
        assert!(
            writes.iter().all(|call| call.set.len() == 2),
            "keys were tried apart: {writes:?}"
        );
        assert_mentions(
            &world.command(&["doctor"]).run().expect_code(1).stdout,
            &[code, "the AWS account"],
        );
    }
}

#[test]
fn an_organisations_policies_are_named_and_cost_only_the_key_that_they_refuse() {
    let world = world();
    let by_tag_policy = Fault::Refuse(
        "TagPolicyViolation",
        "The value is not allowed for the key 'env'.",
    );
    let by_control_policy = Fault::Refuse(
        "UnauthorizedOperation",
        "An explicit deny in a service control policy.",
    );
    world
        .aws
        .inject(by_tag_policy, Calls::writes().with_key("env"));
    world
        .aws
        .inject(by_control_policy, Calls::writes().with_key("payer"));
    let claims = ["env", "payer"].map(|key| world.claim(&[(key, "x"), ("team", "a")]));
    let _tagger = world.controller().start();
    claims[0].expect_event(
        "CloudError",
        &["TagPolicyViolation", "organisation's tag policy"],
    );
    claims[1].expect_event(
        "CloudAccessDenied",
        &["organisation's service control policies"],
    );
    for claim in &claims {
        world.expect_tags(claim, &[("team", "a")]);
    }
}
