//! Totals for finance, lists for teams, and one report for several clusters.

use std::fs;

use pvc_tagger_testbed::aws::ACCOUNT_ID;
use serde_json::{Value, json};

use super::{inventory, listed, row};
use crate::{assert_mentions, offline, world};

#[test]
fn every_group_has_its_total_and_rows_can_be_chosen() {
    let world = world();
    let claims = ["a", "a", "A"].map(|team| world.bind_with(world.spec(), &[("team", team)]));
    claims[0].delete_at("2024-07-08T09:00:00Z");
    world.aws.detach(&claims[0].resource);
    world.aws.detach(&claims[2].resource);

    let totals = inventory(&world, &["--group-by=team,@class", "--totals", "-o", "csv"])
        .run()
        .expect_code(0);
    let expected = "tag:team,class,volumes,gib,monthlyCost,currency,unpriced,unusedVolumes,unusedMonthlyCost\n\
                    a,gp3,2,20,1.60,USD,0,1,0.80\nA,gp3,1,10,0.80,USD,0,1,0.80\n";
    assert_eq!(totals.stdout, expected);
    assert_mentions(&totals.stderr, &["differ only in case"]);
    assert_mentions(
        &inventory(&world, &["--group-by=team", "-o", "html"])
            .run()
            .stdout,
        &["<td class=\"name\">A</td>"],
    );

    let old = listed(inventory(
        &world,
        &["--unused-for=30d", "--cluster-name=blue"],
    ));
    assert_eq!(old["totals"]["all"]["volumes"], 1);
    assert_eq!(
        row(&old, &claims[0].resource, &["cluster", "account", "region"]),
        json!(["blue", ACCOUNT_ID, "us-east-1"])
    );
    assert_mentions(
        &old["notes"].to_string(),
        &["1 unused volume without a date"],
    );
}

#[test]
fn saved_reports_are_merged_and_a_volume_counts_for_the_cluster_that_claims_it() {
    let directory = tempfile::tempdir().unwrap();
    let save = |name: &str, report: Value| {
        let path = directory.path().join(name);
        fs::write(&path, report.to_string()).unwrap();
        format!("--from={}", path.display())
    };
    let report = |currency: &str, cluster: &str, state: &str| {
        let volume = |id: &str, state| json!({"resource": id, "state": state, "cluster": cluster, "monthlyCost": 1.5, "tags": {}});
        json!({"asOf": "2024-01-01T00:00:00Z", "currency": currency, "resources": [volume("vol-moved", state), volume(cluster, "in-use")]})
    };
    let (blue, green) = (
        save("blue.json", report("USD", "blue", "orphan")),
        save("green.json", report("USD", "green", "unused")),
    );
    for order in [[&blue, &green], [&green, &blue]] {
        let merged = listed(offline(&[
            "inventory",
            "--group-by=@cluster",
            order[0],
            order[1],
        ]));
        assert_eq!(
            row(&merged, "vol-moved", &["cluster", "state"]),
            json!(["green", "unused"])
        );
        assert_eq!(
            [
                &merged["groups"][0]["monthlyCost"],
                &merged["totals"]["all"]["monthlyCost"]
            ],
            [3.0, 4.5]
        );
        assert_mentions(&merged["notes"].to_string(), &["blue.json is stale"]);
    }
    for (file, words) in [
        (
            save("euro.json", report("EUR", "red", "unused")),
            ["euro.json", "EUR"],
        ),
        (
            save("plan.json", json!({"changes": []})),
            ["plan.json", "not a report"],
        ),
    ] {
        assert_mentions(
            &offline(&["inventory", &blue, &file])
                .run()
                .expect_code(2)
                .stderr,
            &words,
        );
    }
}

#[test]
fn each_merged_row_goes_by_its_own_report() {
    let directory = tempfile::tempdir().unwrap();
    let save = |name: &str, day: &str, more: Value, rows: Value| {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut report = json!({"asOf": format!("2024-03-{day}T00:00:00Z"), "currency": "USD", "resources": rows});
        report
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        fs::write(&path, report.to_string()).unwrap();
        path.display().to_string()
    };
    let volume = |id: &str, state: &str, cluster: Option<&str>| json!({"resource": id, "state": state, "since": "2024-02-15", "cluster": cluster, "monthlyCost": 1.0, "tags": {}});
    let mut covered = volume("vol-3", "orphan", None);
    covered["backup"] = json!({"state": "covered", "plans": ["daily"]});
    let outdated_note = "Backup plans still select 1 volume without a claim, such as vol-3.";
    let files = [
        save(
            "monday.json",
            "01",
            json!({}),
            json!([volume("vol-1", "in-use", Some("a"))]),
        ),
        save(
            "friday.json",
            "20",
            json!({}),
            json!([
                volume("vol-1", "released", Some("a")),
                volume("vol-2", "released", Some("a"))
            ]),
        ),
        save(
            "b/report.json",
            "20",
            json!({"limitedTo": ["claims in shop"]}),
            json!([{"resource": "vol-2", "state": "unknown", "claim": "data"}, volume("vol-3", "in-use", None)]),
        ),
        save(
            "c/report.json",
            "20",
            json!({"notes": [outdated_note]}),
            json!([covered, volume("vol-4", "in-use", None)]),
        ),
    ];
    let merge = |flags: &[&str]| listed(offline(&["inventory", "--from"]).args(&files).args(flags));

    let merged = merge(&[]);
    assert_eq!(row(&merged, "vol-1", &["state"]), json!(["released"]));
    assert_eq!(
        row(&merged, "vol-2", &["state", "monthlyCost"]),
        json!(["unknown", 1.0])
    );
    assert_ne!(
        row(&merged, "vol-3", &["cluster"]),
        row(&merged, "vol-4", &["cluster"])
    );
    let notes = merged["notes"].to_string();
    assert_mentions(&notes, &["covers only claims in shop"]);
    assert!(!notes.contains(outdated_note), "{notes}");
    assert_eq!(
        merge(&["--unused-for=30d"])["resources"][0]["resource"],
        "vol-1"
    );
}
