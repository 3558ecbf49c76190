//! `doctor`: each gap is named with its remedy, and nothing is changed.

mod write_test;

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault, Service};
use pvc_tagger_testbed::cluster::rbac;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;

use crate::{assert_mentions, lease, world};

pub fn doctor(world: &World) -> Launch {
    world
        .command(&["doctor"])
        .flag("lease-lock-namespace", &world.namespace)
}

#[test]
fn the_documented_rights_pass_and_nothing_is_changed() {
    let world = world();
    let claims = [
        world.claim(&[("a", "1")]),
        world.bind(
            world
                .spec()
                .access_point(&aws_id("fsap"))
                .tags(&[("a", "1")]),
        ),
    ];
    let volumes = || {
        claims
            .each_ref()
            .map(|claim| world.api.get(&claim.volume_path()))
    };
    let before = volumes();
    let healthy = doctor(&world).user(&world.cluster.user(&rbac::full()));
    let text = healthy.run().expect_code(0).stdout;
    assert_mentions(
        &text,
        &[
            "us-east-1",
            "ec2:CreateTags",
            "ec2:DeleteTags",
            "elasticfilesystem:TagResource",
        ],
    );
    assert!(
        healthy
            .arg("--output=json")
            .run()
            .expect_code(0)
            .json()
            .is_object()
    );

    let writes = world.aws.calls(&Calls::writes());
    assert!(
        !writes.is_empty() && writes.iter().all(|call| call.dry_run),
        "{writes:#?}"
    );
    assert_eq!(volumes(), before);
    assert!(
        world.api.find(&lease::path(&world)).is_none()
            && world.api.events(&world.namespace).is_empty()
    );
}

#[test]
fn the_old_charts_rbac_gets_the_rules_to_add() {
    let world = world();
    world.claim(&[("a", "1")]);
    let text = doctor(&world)
        .user(&world.cluster.user(&rbac::old_chart()))
        .run()
        .expect_code(1)
        .stdout;
    assert_mentions(
        &text,
        &[
            "patch",
            "persistentvolumes",
            "events.k8s.io",
            "namespaces",
            "storageclasses",
            "statefulsets",
        ],
    );
}

#[test]
fn each_denied_action_is_found() {
    let world = world();
    world.claim(&[("a", "1")]);
    world.bind(world.spec().access_point(&aws_id("fsap")));
    let denials = [
        (Calls::action("CreateTags"), "ec2:CreateTags"),
        (Calls::action("DeleteTags"), "ec2:DeleteTags"),
        (Calls::action("DescribeVolumes"), "ec2:DescribeVolumes"),
        (
            Calls::reads().of(Service::Efs),
            "elasticfilesystem:ListTagsForResource",
        ),
    ];
    let healthy = doctor(&world).run().expect_code(0).stdout;
    for (calls, action) in denials {
        world.aws.inject(Fault::Deny, calls);
        let text = doctor(&world).run().expect_code(1).stdout;
        assert!(
            text.lines()
                .any(|line| line.contains(action) && !healthy.contains(line)),
            "{action}:\n{text}"
        );
        world.aws.heal();
    }
}

#[test]
fn missing_credentials_are_named() {
    let world = world();
    world.claim(&[("a", "1")]);
    let output = doctor(&world)
        .without_env("AWS_ACCESS_KEY_ID")
        .without_env("AWS_SECRET_ACCESS_KEY")
        .run();
    assert_ne!(output.code, 0);
    assert_mentions(
        &format!("{}{}", output.stdout, output.stderr),
        &["credentials"],
    );
}

#[test]
fn a_cloud_that_has_none_of_the_clusters_volumes_is_a_failure() {
    let world = world();
    let claim = world.spec().create(&world.api);
    assert_mentions(
        &doctor(&world).run().expect_code(1).stdout,
        &[&claim.resource, "region"],
    );
}

#[test]
fn holding_changes_is_recommended_and_not_required() {
    let world = world();
    world.claim(&[("a", "1")]);
    assert_mentions(
        &doctor(&world)
            .arg("--hold-changes=0")
            .run()
            .expect_code(0)
            .stdout,
        &["--hold-changes is off"],
    );
    assert!(
        !doctor(&world)
            .run()
            .expect_code(0)
            .stdout
            .contains("--hold-changes")
    );
}

#[test]
fn a_denied_list_is_named_and_is_no_failure() {
    let world = world();
    world.bind(world.spec().access_point(&aws_id("fsap")));
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeAccessPoints"));
    let text = doctor(&world).run().expect_code(0).stdout;
    assert_mentions(
        &text,
        &[
            "note         list EFS access points",
            "allow elasticfilesystem:DescribeAccessPoints",
        ],
    );
}
