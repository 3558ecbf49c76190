//! Prices, from AWS and from a file.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Disk, Fault, Service};
use pvc_tagger_testbed::names::aws_id;
use serde_json::{Value, json};

use super::{inventory, listed, row};
use crate::chart::path;
use crate::doctor::doctor;
use crate::{assert_mentions, world};

fn volume(
    world: &World,
    volume_type: &'static str,
    gib: u32,
    iops: Option<u32>,
    throughput: Option<u32>,
) -> String {
    let resource = world.bind(world.spec()).resource;
    world.aws.set_disk(
        &resource,
        Disk {
            volume_type,
            gib,
            iops,
            throughput,
            ..Disk::default()
        },
    );
    resource
}

fn costs<const N: usize>(report: &Value, resources: &[String; N]) -> [Option<f64>; N] {
    resources
        .each_ref()
        .map(|resource| row(report, resource, &["monthlyCost"])[0].as_f64())
}

fn price_calls() -> Calls {
    Calls::all().of(Service::Pricing)
}

#[test]
fn list_prices_cover_size_iops_and_throughput_and_an_unknown_charge_leaves_no_price() {
    let world = world();
    let volumes = [
        volume(&world, "gp3", 100, Some(4000), Some(250)),
        volume(&world, "gp2", 100, Some(300), None),
        volume(&world, "io2", 1000, Some(70_000), None),
        volume(&world, "standard", 100, None, None),
        volume(&world, "gp3a", 100, Some(3000), None),
        volume(&world, "gp9", 100, None, None),
    ];
    for region in ["us-east-1", "eu-west-1"] {
        let report = listed(inventory(&world, &["--region", region]));
        assert_eq!(
            costs(&report, &volumes),
            [Some(18.0), Some(10.0), Some(3505.0), Some(5.0), None, None]
        );
        assert_eq!(
            (&report["currency"], &report["totals"]["all"]["unpriced"]),
            (&json!("USD"), &json!(2))
        );
    }
}

#[test]
fn without_access_to_prices_the_rest_works_with_one_note() {
    let world = world();
    let volumes = [
        volume(&world, "gp3", 10, None, None),
        volume(&world, "gp2", 10, None, None),
    ];
    assert_mentions(
        &doctor(&world).run().expect_code(0).stdout,
        &["ok           list prices"],
    );

    world.aws.inject(Fault::Deny, price_calls());
    let output = inventory(&world, &["--output=json"]).run().expect_code(0);
    assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
    assert_mentions(
        &output.stderr,
        &["note:", "pricing:GetProducts", "--prices"],
    );
    assert_eq!(costs(&output.json(), &volumes), [None, None]);
    assert_eq!(output.json()["groups"][0]["monthlyCost"], Value::Null);
    assert_mentions(
        &doctor(&world).run().expect_code(0).stdout,
        &["note         list prices", "pricing:GetProducts"],
    );
}

#[test]
fn the_example_file_prices_types_and_classes_and_aws_is_not_asked() {
    let world = world();
    let released = world.bind(
        world
            .spec()
            .access_point(&aws_id("fsap"))
            .class(Some("efs")),
    );
    released.delete();
    let volumes = [
        volume(&world, "gp3", 100, Some(4000), Some(250)),
        volume(&world, "io2", 1000, Some(40_000), None),
        volume(&world, "gp2", 100, None, None),
        released.resource,
    ];
    let report = listed(inventory(&world, &[]).flag("prices", path("examples/prices.yaml")));
    assert_eq!(
        costs(&report, &volumes),
        [Some(18.0), Some(2365.0), None, Some(3.0)]
    );
    assert_eq!(world.aws.count(&price_calls()), 0);
}

#[test]
fn a_file_of_classes_is_completed_by_list_prices_in_the_same_currency_only() {
    let world = world();
    let volumes = [
        world.bind(world.spec()).resource,
        world.bind(world.spec().class(Some("cheap"))).resource,
        world
            .bind(
                world
                    .spec()
                    .access_point(&aws_id("fsap"))
                    .class(Some("cheap")),
            )
            .resource,
    ];
    let priced_in = |currency: &str| {
        let file = format!("currency: {currency}\nstorageClasses:\n  cheap: {{gib: 0.01}}");
        costs(
            &listed(inventory(&world, &["--prices=-"]).stdin(file)),
            &volumes,
        )
    };
    assert_eq!(priced_in("USD"), [Some(0.8), Some(0.1), Some(0.1)]);
    assert_eq!(priced_in("EUR"), [None, Some(0.1), Some(0.1)]);
}

#[test]
fn ordinary_spellings_of_a_file_give_the_same_prices() {
    let world = world();
    let volumes = [volume(&world, "gp3", 100, Some(4000), None)];
    let json = "{\n\t\"ebs\": {\"gp3\": {\"gib\": 8e-2, \"iops\": [{\"above\": 3000.0, \"each\": 0.005}]}}\n}";
    let utf16: Vec<u8> = format!("\u{feff}{json}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [&[u8]; 4] = [
        json.as_bytes(),
        &utf16,
        b"\xef\xbb\xbf---\r\ncurrency: usd\r\nebs:\r\n  GP3:\r\n    gib: '0.08'\r\n    iops:\r\n    - above: 3000\r\n      each: .005\r\n",
        b"ebs: {gp3: {gib: 0.08, iops: [{above: 3000, each: 0.005}, {above: 0, each: 0}], throughput: []}}\nstorageClasses:\n",
    ];
    for file in files {
        let report = listed(inventory(&world, &["--prices=-"]).stdin(file));
        assert_eq!(
            (costs(&report, &volumes), &report["currency"]),
            ([Some(13.0)], &json!("USD"))
        );
    }
}

#[test]
fn a_bad_file_names_the_place() {
    let world = world();
    let large = "#".repeat(2 << 20);
    for (file, words) in [
        (
            "ebs:\n  gp3:\n    gib: -1",
            &["line 3", "ebs.gp3.gib", "0 or more"][..],
        ),
        (
            "ebs:\n  gp3:\n    gib: 0,08",
            &["line 3", "ebs.gp3.gib", "0,08"],
        ),
        ("ebs:\n  gp3:\n    gib: $0.08", &["line 3", "ebs.gp3.gib"]),
        ("ebs:\n  gp3:\n    gib: .nan", &["line 3"]),
        ("ebs:\n  gp3:\n    gib:", &["line 3", "gib"]),
        (
            "ebs:\n  gp3:\n    gib: 1\n    iop: []",
            &["line 4", "iop", "iops"],
        ),
        ("ebs:\n  gp3:\n    iops: []", &["line 3", "gib"]),
        ("ebs:\n  gp3: {gib: 1}\n  gp3: {gib: 2}", &["line 3", "gp3"]),
        (
            "ebs:\n  GP3: {gib: 1}\n  gp3: {gib: 2}",
            &["line 3", "two spellings"],
        ),
        (
            "ebs:\n  gp3:\n    gib: 1\n    iops:\n    - {above: 5, each: 1}\n    - {above: 5, each: 2}",
            &["line 6", "two tiers"],
        ),
        (
            "ebs:\n  gp3: {gib: 1, iops: [{above: 0.5, each: 1}]}",
            &["line 2", "whole number"],
        ),
        ("{\n\"storageclasses\": {}}", &["line 2", "storageClasses"]),
        (
            "ebs: {gp3: {gib: 1}}\ncurrency: dollars",
            &["line 2", "three letters"],
        ),
        ("ebs:\n  gp3: {gib: 1", &["line 2"]),
        ("", &["no prices"]),
        (&large, &["1 MiB"]),
    ] {
        let output = inventory(&world, &["--prices=-"])
            .stdin(file)
            .run()
            .expect_code(2);
        assert_mentions(&output.stderr, &[&["standard input"][..], words].concat());
        assert_eq!(output.stdout, "");
    }
    assert_mentions(
        &inventory(&world, &["--prices=absent.yaml"])
            .run()
            .expect_code(2)
            .stderr,
        &["absent.yaml"],
    );
    assert_eq!(world.aws.count(&Calls::all()), 0);
}
