//! Which cloud resource a claim leads to: EBS, EFS and FSx in every spelling.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault, Service};
use pvc_tagger_testbed::cluster::{Claim, EBS, EFS, csi};
use pvc_tagger_testbed::names::{aws_id, unique_name};
use serde_json::json;

use crate::world;

const LUSTRE: &str = "fsx.csi.aws.com";
const OPENZFS: &str = "fsx.openzfs.csi.aws.com";

/// Adds, changes and removes a tag on each claim's resource.
#[track_caller]
fn assert_fully_managed(world: &World, claims: &[Claim]) {
    for claim in claims {
        claim.set_tags(&[("changed", "1"), ("dropped key", "1")]);
    }
    for claim in claims {
        world.expect_tags(claim, &[("changed", "1"), ("dropped key", "1")]);
    }
    for claim in claims {
        claim.set_tags(&[("changed", "2")]);
    }
    for claim in claims {
        world.expect_tags(claim, &[("changed", "2")]);
    }
}

fn efs_claim(world: &World, resource: &str, handle: &str) -> Claim {
    world.bind(world.spec().source(resource, csi(EFS, handle)))
}

#[test]
fn ebs_volumes_are_tagged_in_every_spelling() {
    let world = world();
    let mut specs = vec![
        world.spec(),
        world.spec().csi(EBS, "vol-0a1b2c3d"),
        world.spec().provisioner(None),
        world.spec().provisioner(Some(EFS)),
    ];
    for prefix in ["", "aws:///", "aws://us-east-1a/"] {
        let id = aws_id("vol");
        let source = json!({"awsElasticBlockStore": {"volumeID": format!("{prefix}{id}")}});
        specs.push(
            world
                .spec()
                .source(&id, source)
                .provisioner(Some("kubernetes.io/aws-ebs")),
        );
    }
    let claims: Vec<_> = specs.into_iter().map(|spec| world.bind(spec)).collect();
    let _tagger = world.controller().start();
    assert_fully_managed(&world, &claims);
}

#[test]
fn auto_mode_volumes_are_found_in_an_account_that_hides_managed_resources() {
    let world = world();
    let claim = world.bind(
        world
            .spec()
            .csi("ebs.csi.eks.amazonaws.com", &aws_id("vol")),
    );
    world.aws.mark_managed(&claim.resource);
    let tagger = world.controller().start();
    assert_fully_managed(&world, &[claim]);
    tagger.stop();
    world.command(&["audit"]).run().expect_code(0);
}

#[test]
fn efs_access_points_are_tagged_in_every_spelling() {
    let world = world();
    let file_system = aws_id("fs");
    world.aws.add(&file_system, &[]);
    let claims = [
        ("", "::"),
        ("", ":/data:"),
        ("efs:", "::"),
        ("efs:", ":/data:"),
    ]
    .map(|(scheme, path)| {
        let access_point = aws_id("fsap");
        efs_claim(
            &world,
            &access_point,
            &format!("{scheme}{file_system}{path}{access_point}"),
        )
    });
    let _tagger = world.controller().arg("--tag-efs-file-systems").start();
    assert_fully_managed(&world, &claims);
    assert_eq!(world.aws.count(&Calls::all().to(&file_system)), 0);
}

#[test]
fn whole_efs_file_systems_need_the_flag() {
    let world = world();
    let claims = [
        ("", ""),
        ("", ":"),
        ("", "::"),
        ("", ":/data"),
        ("efs:", ":data"),
    ]
    .map(|(scheme, path)| {
        let file_system = aws_id("fs");
        efs_claim(
            &world,
            &file_system,
            &format!("{scheme}{file_system}{path}"),
        )
    });
    let [asking, silent, ..] = &claims;
    asking.set_tags(&[("changed", "0")]);
    let tagger = world.controller().start();
    asking.expect_event("UnsupportedVolume", &["--tag-efs-file-systems"]);
    world.settle(&tagger);
    tagger.stop();
    assert!(silent.events().is_empty());
    assert_eq!(world.aws.count(&Calls::all().of(Service::Efs)), 0);

    let _tagger = world.controller().arg("--tag-efs-file-systems").start();
    assert_fully_managed(&world, &claims);
    assert_eq!(world.aws.count(&Calls::all().of(Service::Fsx)), 0);
}

#[test]
fn s3_files_and_malformed_handles_are_reported_and_never_sent() {
    let world = world();
    let tagger = world
        .controller()
        .args(["--tag-efs-file-systems", "--default-tags=a=1"])
        .start();
    let access_point = aws_id("fsap");
    let s3_files = efs_claim(
        &world,
        &access_point,
        &format!("s3files:{}::{access_point}", aws_id("fs")),
    );
    let malformed = world.bind(world.spec().csi(EBS, "i-0123456789abcdef0"));
    s3_files.expect_event("UnsupportedVolume", &[]);
    malformed.expect_event("UnsupportedVolume", &[&malformed.resource]);
    world.settle(&tagger);
    assert_eq!(world.aws.count(&Calls::all().of(Service::Efs)), 0);
    assert_eq!(world.aws.count(&Calls::all().to(&malformed.resource)), 0);
}

#[test]
fn fsx_file_systems_and_volumes_are_tagged() {
    let world = world();
    let claims = [(LUSTRE, "fs"), (OPENZFS, "fs"), (OPENZFS, "fsvol")]
        .map(|(driver, kind)| world.bind(world.spec().csi(driver, &aws_id(kind))));
    let _tagger = world.controller().start();
    assert_fully_managed(&world, &claims);
    assert_eq!(world.aws.count(&Calls::all().of(Service::Efs)), 0);
}

#[test]
fn a_missing_fsx_file_system_costs_only_itself() {
    let world = world();
    let [gone, present] =
        [(); 2].map(|()| world.bind(world.spec().csi(LUSTRE, &aws_id("fs")).tags(&[("a", "1")])));
    world.aws.delete(&gone.resource);
    let _tagger = world.controller().start();
    world.expect_tags(&present, &[("a", "1")]);
    gone.expect_event("ResourceNotFound", &[&gone.resource]);
}

#[test]
fn tags_listed_over_several_pages_are_not_written_again() {
    let world = world();
    world.aws.set_page_size(2);
    let wanted = [("a", "1"), ("b", "2"), ("c", "3"), ("d", "4"), ("e", "5")];
    let specs = [
        world.spec().access_point(&aws_id("fsap")),
        world.spec().csi(OPENZFS, &aws_id("fsvol")),
    ];
    let claims = specs.map(|spec| world.bind_with(spec.tags(&wanted), &wanted));
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 2);
    for claim in &claims {
        assert_eq!(world.aws.count(&Calls::writes().to(&claim.resource)), 0);
    }
}

#[test]
fn a_failing_service_does_not_hold_up_the_others() {
    let world = world();
    world
        .aws
        .inject(Fault::Outage, Calls::all().of(Service::Efs));
    let stuck = [(); 5].map(|()| {
        world.bind(
            world
                .spec()
                .access_point(&aws_id("fsap"))
                .tags(&[("a", "1")]),
        )
    });
    let tagger = world.controller().start();
    tagger.expect_metric("driver_up", &[("service", "efs")], 0);
    world.expect_tags(&world.claim(&[("a", "1")]), &[("a", "1")]);
    tagger.expect_metric("driver_up", &[("service", "ec2")], 1);

    world.aws.heal();
    for claim in &stuck {
        world.expect_tags(claim, &[("a", "1")]);
    }
    tagger.expect_metric("driver_up", &[("service", "efs")], 1);
}

#[test]
fn volumes_of_other_kinds_and_clouds_are_skipped_quietly() {
    let world = world();
    let sources = [
        json!({"nfs": {"server": "nfs.invalid", "path": "/"}}),
        csi("pd.csi.storage.gke.io", "projects/p/zones/z/disks/d"),
        csi("driver.example.com", &aws_id("vol")),
    ];
    let claims = sources.map(|source| {
        world
            .spec()
            .source("", source)
            .tags(&[("a", "1")])
            .create(&world.api)
    });
    let tagger = world.controller().start();
    world.settle(&tagger);
    assert_eq!(
        world.aws.count(&Calls::writes()),
        1,
        "only the settling claim is written"
    );
    for claim in &claims {
        assert!(claim.events().is_empty() && !tagger.log().contains(&claim.name));
    }
}

#[test]
fn static_volumes_can_be_skipped() {
    let world = world();
    let claim = world.bind(world.spec().provisioner(None).tags(&[("a", "1")]));
    let provisioned_by = "pv.kubernetes.io/provisioned-by";
    let restored = world.bind(
        world
            .spec()
            .provisioner(None)
            .volume_annotation(provisioned_by, EBS)
            .tags(&[("a", "1")]),
    );
    let tagger = world.controller().arg("--skip-static-volumes").start();
    world.settle(&tagger);
    world.assert_tags(&claim, &[]);
    world.assert_tags(&restored, &[("a", "1")]);

    world
        .api
        .annotate(&claim.volume_path(), provisioned_by, Some(EBS));
    world.expect_tags(&claim, &[("a", "1")]);
}

#[test]
fn a_claim_is_tagged_once_bound_whichever_object_comes_last() {
    let world = world();
    let tagger = world.controller().start();
    let [claim_last, volume_last] = [(); 2].map(|()| {
        let spec = world.spec().tags(&[("a", "1")]);
        world.aws.add(spec.resource(), &[]);
        (spec.create_pending(&world.api, &unique_name("pv")), spec)
    });
    claim_last.1.create_volume(&claim_last.0);
    volume_last.0.set_phase("Bound");
    world.settle(&tagger);
    world.assert_tags(&claim_last.0, &[]);

    claim_last.0.set_phase("Bound");
    volume_last.1.create_volume(&volume_last.0);
    world.expect_tags(&claim_last.0, &[("a", "1")]);
    world.expect_tags(&volume_last.0, &[("a", "1")]);
}

#[test]
fn a_claim_cannot_tag_a_volume_that_is_not_bound_to_it() {
    let world = world();
    let tagger = world.controller().start();
    let (bound, released) = (
        world.claim(&[("payer", "owner")]),
        world.claim(&[("payer", "owner")]),
    );
    world.settle(&tagger);
    released.delete();
    let forged = world.spec().tags(&[("payer", "forger"), ("extra", "1")]);
    forged
        .create_pending(&world.api, &bound.volume)
        .set_phase("Bound");
    forged
        .name(&released.name)
        .create_pending(&world.api, &released.volume)
        .set_phase("Bound");
    world.settle(&tagger);
    world.assert_tags(&bound, &[("payer", "owner")]);
    world.assert_tags(&released, &[("payer", "owner")]);
}
