//! `untag`: volumes are left as they were found, and a run that fails can be repeated.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Fault};
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, EBS, OWNED, rbac};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use crate::steering::{command, holding};
use crate::{assert_mentions, world};

const TAGGED: &[(&str, &str)] = &[("a", "1"), ("owner", "claim"), ("foreign", "1")];
const AS_FOUND: &[(&str, &str)] = &[("owner", "terraform"), ("foreign", "1")];

/// A volume as a controller leaves it, with `a` added and `owner` borrowed.
fn tagged(world: &World, spec: ClaimSpec) -> Claim {
    let record = json!({
        "v": 2,
        "resource": spec.resource(),
        "keys": {"a": "claim", "owner": "claim"},
        "borrowed": {"owner": {"found": "terraform", "written": ["claim"]}},
    });
    world.bind_with(spec.volume_annotation(OWNED, &record.to_string()), TAGGED)
}

fn untag(world: &World) -> Launch {
    command(world, &["untag", "--yes"])
}

#[track_caller]
fn assert_untagged(world: &World, claim: &Claim) {
    world.assert_tags(claim, AS_FOUND);
    assert_eq!(claim.record(), Value::Null);
}

#[test]
fn it_needs_a_pause_and_leaves_no_trace_on_volumes_or_snapshots() {
    let world = world();
    let [live, released] =
        [(); 2].map(|()| world.bind_with(world.spec().tags(&TAGGED[..2]), AS_FOUND));
    let snapshot = aws_id("snap");
    world.aws.add(&snapshot, &[]);
    let content =
        world.snapshot_content(EBS, json!({"volumeHandle": live.resource}), Some(&snapshot));
    let _tagger = holding(&world).arg("--tag-snapshots").start();
    world.expect_tags(&live, TAGGED);
    world.expect_tags(&released, TAGGED);
    world.aws.expect_tags(&snapshot, &TAGGED[..2]);
    released.delete();

    assert_mentions(
        &untag(&world).run().expect_code(2).stderr,
        &["pvc-tagger pause"],
    );
    world.assert_tags(&live, TAGGED);
    command(&world, &["pause"]).run().expect_code(0);
    let claim = world.api.get(&live.path());
    world.aws.detach(&released.resource);
    assert_mentions(
        &untag(&world).run().expect_code(0).stdout,
        &[&released.resource, "terraform", &snapshot],
    );
    assert_untagged(&world, &live);
    assert_untagged(&world, &released);
    assert!(world.aws.tags(&snapshot).is_empty());
    assert_eq!(
        world.api.get(&content)["metadata"]["annotations"][OWNED],
        Value::Null
    );
    assert_eq!(world.api.get(&live.path()), claim);
    assert_mentions(
        &untag(&world).run().expect_code(0).stdout,
        &["Nothing to untag"],
    );

    command(&world, &["resume"]).run().expect_code(0);
    world.expect_tags(&live, TAGGED);
    assert_eq!(live.record()["keys"]["owner"]["theirs"], "terraform");
}

#[test]
fn it_asks_first_and_reads_again_after_the_prompt() {
    let world = world();
    let claim = tagged(&world, world.spec());
    let asking = command(&world, &["untag"]);
    assert_mentions(&asking.run().expect_code(2).stderr, &["--yes"]);
    asking
        .clone()
        .in_terminal()
        .stdin("n\n")
        .run()
        .expect_code(1);
    untag(&world).arg("--dry-run").run().expect_code(1);
    let may_not_see_the_lease = world.cluster.user(&rbac::full_without("leases"));
    assert_mentions(
        &untag(&world)
            .user(&may_not_see_the_lease)
            .run()
            .expect_code(2)
            .stderr,
        &["cannot tell"],
    );
    assert_eq!(world.aws.count(&Calls::writes()), 0);

    let reads = world.aws.count(&Calls::reads());
    asking
        .arg("--backups=false")
        .in_terminal()
        .stdin("y\n")
        .run()
        .expect_code(0);
    assert_eq!(world.aws.count(&Calls::reads()), reads + 2);
    assert_untagged(&world, &claim);
}

#[test]
fn it_batches_and_keeps_the_record_of_a_volume_that_failed() {
    let world = world();
    let claims = [(); 5].map(|()| tagged(&world, world.spec()));
    world.aws.inject(
        Fault::Deny,
        Calls::action("DeleteTags").to(&claims[0].resource),
    );
    let result = untag(&world).arg("-o=json").run().expect_code(2).json();
    assert_eq!(
        (&result["applied"], &result["failures"][0]["resource"]),
        (&json!(4), &json!(claims[0].resource))
    );
    assert_eq!(world.aws.count(&Calls::action("CreateTags")), 1);
    assert_ne!(claims[0].record(), Value::Null);

    world.aws.heal();
    untag(&world).run().expect_code(0);
    for claim in &claims {
        assert_untagged(&world, claim);
    }
}

#[test]
fn records_that_cannot_be_read_stay_and_that_of_a_deleted_volume_goes() {
    let world = world();
    let texts = [r#"{"v": 99}"#, "{broken"];
    let unreadable =
        texts.map(|text| world.bind_with(world.spec().volume_annotation(OWNED, text), TAGGED));
    let (gone, healthy) = (tagged(&world, world.spec()), tagged(&world, world.spec()));
    world.aws.delete(&gone.resource);
    assert_mentions(
        &untag(&world).run().expect_code(2).stdout,
        &["newer", "damaged", "does not exist"],
    );
    assert_untagged(&world, &healthy);
    assert_eq!(gone.record(), Value::Null);
    for (claim, text) in unreadable.iter().zip(texts) {
        world.assert_tags(claim, TAGGED);
        assert_eq!(
            world.api.get(&claim.volume_path())["metadata"]["annotations"][OWNED],
            text
        );
    }
}

#[test]
fn the_wrong_account_costs_no_record() {
    let world = world();
    let claim = tagged(&world, world.spec());
    world.aws.delete(&claim.resource);
    assert_mentions(&untag(&world).run().expect_code(2).stderr, &["region"]);
    assert_ne!(claim.record(), Value::Null);
}

#[test]
fn keys_that_an_unselected_sharer_owns_stay() {
    let world = world();
    let selected = tagged(&world, world.spec().label("app", "db"));
    let record = json!({"v": 1, "resource": selected.resource, "keys": {"a": "claim"}});
    let sharer = world
        .spec()
        .csi(EBS, &selected.resource)
        .volume_annotation(OWNED, &record.to_string());
    let sharer = sharer.create(&world.api);
    untag(&world).args(["-l", "app=db"]).run().expect_code(0);
    world.assert_tags(
        &selected,
        &[("a", "1"), ("owner", "terraform"), ("foreign", "1")],
    );
    assert_eq!((selected.record(), sharer.record()), (Value::Null, record));
}

#[test]
fn it_goes_by_the_record_if_reading_is_denied_but_not_if_it_fails() {
    let world = world();
    let claim = tagged(&world, world.spec());
    world.aws.inject(Fault::Outage, Calls::reads());
    untag(&world).run().expect_code(2);
    assert_eq!(world.aws.count(&Calls::writes()), 0);
    world.aws.heal();
    world.aws.inject(Fault::Deny, Calls::reads());
    assert_mentions(
        &untag(&world).run().expect_code(0).stdout,
        &["goes by the record"],
    );
    assert_untagged(&world, &claim);
}
