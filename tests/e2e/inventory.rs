//! `inventory`: its rows, their states and their sums.

mod company;
mod exporter;
mod gcp;
mod prices;
mod report;
mod verdicts;

use pvc_tagger_core::model::{RELEASED_SINCE, UNUSED_SINCE};
use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::{Calls, Disk, Fault};
use pvc_tagger_testbed::cluster::{ClaimSpec, EBS, EFS};
use pvc_tagger_testbed::names::{aws_id, unique_name};
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use crate::lifecycle::today;
use crate::{assert_mentions, world};

fn inventory(world: &World, arguments: &[&str]) -> Launch {
    world.command(&["inventory"]).args(arguments)
}

#[track_caller]
fn listed(inventory: Launch) -> Value {
    inventory.arg("--output=json").run().expect_code(0).json()
}

/// Some `fields` of the one row of `resource`.
#[track_caller]
fn row(report: &Value, resource: &str, fields: &[&str]) -> Value {
    let rows: Vec<_> = report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["resource"] == resource)
        .collect();
    assert_eq!(rows.len(), 1, "the rows of {resource} in {report:#}");
    fields
        .iter()
        .map(|field| rows[0].get(field).unwrap().clone())
        .collect()
}

#[test]
fn each_state_has_its_day_and_nothing_is_written() {
    let (today, world) = (today(), world());
    let (cluster, orphan) = (unique_name("cluster"), aws_id("vol"));
    let [used, detached, idle, released] = [(); 4].map(|()| world.bind(world.spec()));
    let marked = world.bind_with(world.spec(), &[(UNUSED_SINCE, &today)]);
    let restored = world.bind_with(world.spec(), &[(UNUSED_SINCE, "2019-03-01")]);
    let file_system = world.bind(world.spec().access_point(&aws_id("fsap")));
    idle.set_unused(true, "2024-05-06T23:30:00Z");
    released.delete_at("2024-07-08T09:00:00Z");
    world.aws.add(
        &orphan,
        &[
            ("KubernetesCluster", &cluster),
            (RELEASED_SINCE, "2023-01-02"),
        ],
    );
    for id in [
        &detached.resource,
        &idle.resource,
        &marked.resource,
        &restored.resource,
        &released.resource,
        &orphan,
    ] {
        world.aws.detach(id);
    }

    let report = listed(inventory(&world, &["--cluster-name", &cluster]));
    for (resource, expected) in [
        (&used.resource, json!(["in-use", null])),
        (&detached.resource, json!(["unused", null])),
        (&idle.resource, json!(["unused", "2024-05-06"])),
        (&marked.resource, json!(["unused", today])),
        (&restored.resource, json!(["unused", null])),
        (&released.resource, json!(["released", "2024-07-08"])),
        (&orphan, json!(["orphan", "2023-01-02"])),
        (&file_system.resource, json!(["unknown", null])),
    ] {
        assert_eq!(row(&report, resource, &["state", "since"]), expected);
    }
    assert_eq!(
        row(
            &report,
            &released.resource,
            &[
                "namespace",
                "claim",
                "volume",
                "type",
                "gib",
                "storageClass"
            ]
        ),
        json!([
            world.namespace,
            released.name,
            released.volume,
            "gp3",
            10.0,
            "gp3"
        ])
    );
    assert_eq!(
        report["totals"]["unused"],
        json!({"volumes": 6, "gib": 60.0, "monthlyCost": 4.8, "unpriced": 0})
    );
    assert_eq!(world.aws.count(&Calls::writes()), 0);
}

#[test]
fn no_day_is_earlier_than_a_use_that_may_have_followed() {
    let (today, world) = (today(), world());
    let marked_later = world.bind_with(world.spec(), &[(UNUSED_SINCE, &today)]);
    marked_later.set_unused(true, "2024-05-06T23:30:00Z");
    let [attached, shared] = [(); 2].map(|()| world.bind(world.spec()));
    let used_later = world.bind_with(world.spec(), &[(RELEASED_SINCE, "2024-09-01")]);
    let claimed_later = world.bind_with(world.spec(), &[(UNUSED_SINCE, "2024-03-01")]);
    let sharer = world.bind(world.spec().csi(EBS, &shared.resource));
    shared.set_unused(true, "2024-05-06T23:30:00Z");
    [&attached, &used_later, &sharer]
        .iter()
        .for_each(|claim| claim.delete_at("2024-07-08T09:00:00Z"));
    [&used_later, &claimed_later, &shared, &marked_later]
        .iter()
        .for_each(|claim| world.aws.detach(&claim.resource));

    let report = listed(inventory(&world, &[]));
    for (claim, expected) in [
        (&attached, json!(["released", null])),
        (&used_later, json!(["released", "2024-09-01"])),
        (&claimed_later, json!(["unused", null])),
        (&shared, json!(["unused", "2024-07-08"])),
        (&marked_later, json!(["unused", today])),
    ] {
        assert_eq!(row(&report, &claim.resource, &["state", "since"]), expected);
    }
}

#[test]
fn a_shared_resource_counts_once_and_is_not_released_while_anyone_claims_it() {
    let world = world();
    let (shared, adopted) = (aws_id("vol"), aws_id("vol"));
    world.bind(world.spec().name("a").csi(EBS, &shared));
    world.bind(world.spec().name("b").csi(EBS, &shared));
    world.bind(world.spec().csi(EBS, &adopted)).delete();
    world.bind(ClaimSpec::new(&world.another_namespace()).csi(EBS, &adopted));
    world.bind(ClaimSpec::new(&world.another_namespace()));

    let report = listed(inventory(&world, &[]));
    assert_eq!(
        row(&report, &shared, &["claim", "sharedWith"]),
        json!(["a", [format!("{}/b", world.namespace)]])
    );
    assert_eq!(row(&report, &adopted, &["state"]), json!(["in-use"]));
    assert_eq!(
        report["groups"],
        json!([{"tags": {}, "volumes": 2, "gib": 20.0, "monthlyCost": 1.6, "unpriced": 0, "unused": {"volumes": 0, "gib": 0.0, "monthlyCost": 0.0, "unpriced": 0}}])
    );
}

#[test]
fn groups_add_up_and_the_table_leads_with_the_totals() {
    let world = world();
    let both = [("team", "a"), ("env", "prod")];
    world.bind_with(world.spec(), &both);
    let released = world.bind_with(world.spec(), &both);
    released.delete();
    world.aws.detach(&released.resource);
    world.bind_with(
        world.spec().tags(&[("env", "not in the cloud")]),
        &[("team", "a"), ("env", "")],
    );
    let unpriced = world.bind_with(
        world.spec(),
        &[("ebs.csi.aws.com/cluster", "true"), ("aws:backup", "1")],
    );
    world.aws.set_disk(
        &unpriced.resource,
        Disk {
            volume_type: "gp9",
            gib: 2000,
            ..Disk::default()
        },
    );

    let grouped = inventory(&world, &["--group-by= team, env,team"]);
    let groups = json!([
        {"tags": {"team": "a", "env": "prod"}, "volumes": 2, "gib": 20.0, "monthlyCost": 1.6, "unpriced": 0},
        {"tags": {"team": "a", "env": null}, "volumes": 1, "gib": 10.0, "monthlyCost": 0.8, "unpriced": 0},
        {"tags": {"team": null, "env": null}, "volumes": 1, "gib": 2000.0, "monthlyCost": null, "unpriced": 1},
    ]);
    let mut found = listed(grouped.clone())["groups"].take();
    let unused = found
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .map(|group| group.as_object_mut().unwrap().remove("unused").unwrap());
    assert_eq!(
        unused
            .map(|total| total["volumes"].as_u64().unwrap())
            .sum::<u64>(),
        1
    );
    assert_eq!(found, groups);

    let table = grouped.run().expect_code(0).stdout;
    let lines: Vec<String> = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        lines[1..4],
        [
            "all 4 2,030 2.40 1",
            "unattributed 2 2,010 0.80 1",
            "unused 1 10 0.80 0"
        ],
        "{table}"
    );
    assert_mentions(&table, &["estimates", &unpriced.resource]);

    assert_eq!(
        listed(inventory(&world, &[]))["totals"]["unattributed"]["gib"],
        2000.0
    );
    assert_mentions(
        &inventory(&world, &["--group-by=Team"]).run().stderr,
        &["no volume has", "\"Team\""],
    );
}

#[test]
fn a_failed_read_is_unknown_and_never_unused_untagged_or_free() {
    let world = world();
    let claim = world.bind_with(world.spec(), &[("team", "a")]);
    claim.set_unused(true, "2024-05-06T00:00:00Z");
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeVolumes"));
    let by_class = inventory(&world, &["--prices=-", "--output=json"])
        .stdin("storageClasses: {gp3: {gib: 1}}");
    let output = by_class.run().expect_code(2);
    assert_mentions(
        &output.stderr,
        &["1 volume could not be read", "UnauthorizedOperation"],
    );
    let report = output.json();
    assert_eq!(
        row(&report, &claim.resource, &["state", "monthlyCost", "tags"]),
        json!(["unknown", null, null])
    );
    assert_eq!(
        report["totals"]["all"],
        json!({"volumes": 1, "gib": 10.0, "monthlyCost": null, "unpriced": 1})
    );
    assert_eq!(
        [
            &report["totals"]["unused"]["volumes"],
            &report["totals"]["unattributed"]["volumes"]
        ],
        [0, 0]
    );
    assert_mentions(
        &inventory(&world, &["--output=html"]).run().stdout,
        &["1 volume could not be read"],
    );
}

#[test]
fn volumes_that_are_gone_or_left_out_are_named() {
    let world = world();
    world.claim(&[]);
    let gone = world.spec().create(&world.api);
    let whole = world.bind(world.spec().csi(EFS, &aws_id("fs")));
    let output = inventory(&world, &["--output=json"]).run().expect_code(0);
    assert_mentions(
        &output.stderr,
        &[&gone.resource, &whole.volume, "--tag-efs-file-systems"],
    );
    assert_eq!(
        row(&output.json(), &gone.resource, &["state", "monthlyCost"]),
        json!(["unknown", null])
    );
}

#[test]
fn a_released_volume_that_a_machine_still_has_is_pointed_out() {
    let world = world();
    let [_used, released] = [(); 2].map(|()| world.bind(world.spec()));
    released.delete();
    let output = inventory(&world, &["--output=html"]).run().expect_code(0);
    for text in [&output.stderr, &output.stdout] {
        assert_mentions(
            text,
            &[&format!(
                "1 volume with no claim but still attached to a machine, such as {}",
                released.resource
            )],
        );
    }
    world.aws.detach(&released.resource);
    assert_eq!(inventory(&world, &[]).run().expect_code(0).stderr, "");
}

#[test]
fn the_csv_has_a_column_per_tag_and_no_formula() {
    let world = world();
    let first = world.bind_with(
        world.spec(),
        &[
            ("state", "=1+1"),
            ("=key", "a,\"b\"\nc"),
            ("centre", "0042"),
            ("rank", "42"),
        ],
    );
    world.aws.set_disk(
        &first.resource,
        Disk {
            gib: 16_000,
            ..Disk::default()
        },
    );
    world.bind(world.spec().access_point(&aws_id("fsap")));
    let text = inventory(&world, &["--output=csv", "--group-by=state"])
        .run()
        .expect_code(0)
        .stdout;

    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().unwrap().clone();
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    let column = |name: &str| {
        let position = header.iter().position(|title| title == name).unwrap();
        rows.iter()
            .map(|row| row[position].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(column("gib"), ["16000", "10"]);
    assert_eq!(column("monthlyCost"), ["1280.00", ""]);
    assert_eq!(column("state"), ["in-use", "unknown"]);
    assert_eq!(column("tag:state"), ["'=1+1", ""]);
    assert_eq!(
        [column("tag:centre"), column("tag:rank")],
        [["'0042", ""], ["42", ""]]
    );
    assert_eq!(column("tag:=key"), [r#"a,"b"\nc"#, ""]);
}

#[test]
fn the_csv_keeps_the_commonest_keys_when_there_are_too_many() {
    let world = world();
    for volume in 0..11 {
        let keys: Vec<String> = (0..49).map(|key| format!("key-{volume}-{key}")).collect();
        let tags: Vec<_> = keys
            .iter()
            .map(|key| (key.as_str(), "1"))
            .chain([("team", "a")])
            .collect();
        world.bind_with(world.spec(), &tags);
    }
    let output = inventory(&world, &["--output=csv"]).run().expect_code(0);
    assert_mentions(&output.stderr, &["540 tag keys", "500"]);
    let header = output.stdout.lines().next().unwrap();
    assert!(
        header.matches("tag:").count() == 500 && header.ends_with("tag:team"),
        "{header}"
    );
}

#[test]
fn an_empty_fleet_has_every_format() {
    let world = world();
    assert_eq!(
        listed(inventory(&world, &["--group-by=team"]))["groups"],
        json!([])
    );
    for (format, sign) in [
        ("table", "unattributed"),
        ("csv", "monthlyCost"),
        ("html", "0 volumes"),
    ] {
        let output = inventory(&world, &["--output", format])
            .run()
            .expect_code(0);
        assert_mentions(&output.stdout, &[sign]);
        assert!(
            !output.stdout.contains("NaN") && output.stderr.is_empty(),
            "{}{}",
            output.stdout,
            output.stderr
        );
    }
}
