//! The HTML report, in headless Chromium.

use pvc_tagger_testbed::aws::{Calls, Disk, Fault};
use pvc_tagger_testbed::browser::evaluate;
use pvc_tagger_testbed::names::{aws_id, unique_name};
use serde_json::json;

use super::inventory;
use crate::world;

/// What a reader does and sees.
const READER: &str = r##"
    const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
    const column = (field) => texts(`td[data-field=${field}]`);
    const click = (selector) => document.querySelector(selector).click();
    const sortBy = (field) => click(`th[data-field=${field}] button`);
    const enter = (selector, value, event) => {
        Object.assign(document.querySelector(selector), { value }).dispatchEvent(new Event(event));
    };
    const search = (text) => enter("#filter", text, "input");
    const choose = (state) => enter("#state", state, "change");
"##;

fn read(page: &str, script: &str) -> serde_json::Value {
    evaluate(page, &format!("{READER}{script}"))
}

#[test]
fn it_has_headlines_and_charts_and_a_table_that_sorts_and_filters() {
    let world = world();
    for (name, team, volume_type, gib) in [
        ("db", "payments", "gp3", 1000),
        ("cache", "search", "gp3", 90),
        ("old", "", "gp3", 250),
        ("new", "search", "gp9", 5),
    ] {
        let claim = world.bind_with(world.spec().name(name), &[("team", team)]);
        world.aws.set_disk(
            &claim.resource,
            Disk {
                volume_type,
                gib,
                ..Disk::default()
            },
        );
        if name == "old" {
            claim.delete_at("2024-07-08T09:00:00Z");
            world.aws.detach(&claim.resource);
        }
    }
    let page = inventory(&world, &["--group-by=team", "--output=html"])
        .run()
        .expect_code(0)
        .stdout;
    let script = r##"
        const bars = [...document.querySelectorAll("figure:first-child rect:not(.track)")];
        const seen = {
            headlines: texts(".amount"),
            figures: texts("text.figure"),
            bars: bars.map((bar) => Math.round(100 * bar.getBBox().width / bars[0].getBBox().width)),
            costliest: column("cost"),
        };
        sortBy("cost");
        seen.cheapest = column("cost");
        sortBy("gib");
        seen.largest = column("gib");
        search(" TEAM=search ");
        seen.searched = [column("gib"), texts("#sum")];
        search("");
        choose("released");
        seen.released = column("since");
        search("payments");
        seen.nothing = texts("#range");
        return seen;
    "##;
    let expected = json!({
        "headlines": ["107.20 USD a month", "20.00 USD a month", "20.00 USD a month", "87.20 USD a month"],
        "figures": ["80.00", "20.00", "7.20", "87.20", "20.00"],
        "bars": [100, 25, 9],
        "costliest": ["80.00", "20.00", "7.20", "no price"],
        "cheapest": ["7.20", "20.00", "80.00", "no price"],
        "largest": ["1,000", "250", "90", "5"],
        "searched": [["90", "5"], ["2 volumes · 95 GiB · 7.20 USD a month · 1 without a price"]],
        "released": ["2024-07-08"],
        "nothing": ["No volume matches."],
    });
    assert_eq!(read(&page, script), expected);
    crate::assert_mentions(
        &page,
        &[&format!("claims in {}", world.namespace), "estimates"],
    );
}

#[test]
fn tags_stay_text_and_sizes_stand_in_for_missing_prices() {
    let world = world();
    let (key, value) = (
        "<i>k</i>",
        "</script><!--<script></svg><b>R&D</b><img src=x> \"'&amp; 東京",
    );
    world.bind_with(world.spec(), &[(key, value)]);
    world.aws.inject(Fault::Deny, Calls::action("GetProducts"));
    let page = inventory(&world, &["--group-by", key, "--output=html"])
        .run()
        .expect_code(0)
        .stdout;
    let script = r##"return [
        texts("b, i, img"), texts("figcaption")[0], texts("svg svg text")[0], column("group0"), texts("details div"),
        texts(".amount")[0],
    ];"##;
    assert_eq!(
        read(&page, script),
        json!([
            [],
            format!("Size by {key}"),
            value,
            [value],
            [format!("{key}={value}")],
            "10 GiB"
        ])
    );
}

#[test]
fn of_ten_thousand_volumes_one_page_is_drawn_and_all_are_counted() {
    let (world, cluster) = (world(), unique_name("cluster"));
    for number in 1..=10_000 {
        let id = aws_id("vol");
        world.aws.add(
            &id,
            &[
                ("KubernetesCluster", &cluster),
                ("team", &format!("team-{}", number % 50)),
            ],
        );
        world.aws.set_disk(
            &id,
            Disk {
                gib: number,
                ..Disk::default()
            },
        );
    }
    let report = inventory(
        &world,
        &[
            "--cluster-name",
            &cluster,
            "--group-by=team",
            "--output=html",
        ],
    );
    let page = report
        .run_within(std::time::Duration::from_secs(180))
        .expect_code(0)
        .stdout;
    let script = r##"
        const seen = [column("gib").length, texts("#sum")[0], texts("figure:first-child svg svg text").at(-1)];
        click("#next");
        seen.push(column("gib")[0], texts("#range")[0]);
        sortBy("gib");
        sortBy("gib");
        search("team-49");
        return [...seen, column("gib")[0], texts("#range")[0]];
    "##;
    let sum = "10,000 volumes · 50,005,000 GiB · 4,000,400.00 USD a month";
    assert_eq!(
        read(&page, script),
        json!([
            100,
            sum,
            "43 others",
            "9,900",
            "101–200 of 10,000",
            "49",
            "1–100 of 200"
        ])
    );
}
