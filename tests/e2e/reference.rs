//! Keeps the reference pages in step with the binary and the chart.

use std::collections::{BTreeMap, BTreeSet};

use pvc_tagger_core::model::Reason;
use pvc_tagger_testbed::cluster::IGNORE;
use pvc_tagger_testbed::demo::{Demo, steps};
use pvc_tagger_testbed::metrics::Metrics;
use serde_json::Value;

use crate::chart::{parse, read};

/// The table rows of a page that start with code, by that code. The other cells follow in order.
fn rows(page: &str) -> BTreeMap<String, Vec<String>> {
    let row = |line: &str| {
        let (key, rest) = line.strip_prefix("| `")?.split_once("` |")?;
        Some((
            key.to_owned(),
            rest.split('|').map(|cell| cell.trim().to_owned()).collect(),
        ))
    };
    page.lines().filter_map(row).collect()
}

/// The part of a page between a second-level heading and the next.
fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, rest) = page
        .split_once(&format!("\n## {heading}\n"))
        .unwrap_or_else(|| panic!("no section {heading}"));
    rest.split("\n## ").next().unwrap_or_default()
}

/// The values that `schema` describes, by dotted path. Anything without listed properties is one value.
fn settable(prefix: &str, schema: &Value, defaults: &Value, found: &mut BTreeMap<String, Value>) {
    let Some(properties) = schema["properties"].as_object() else {
        found.insert(prefix.trim_end_matches('.').to_owned(), defaults.clone());
        return;
    };
    let keys = |map: &serde_json::Map<String, Value>| map.keys().cloned().collect::<BTreeSet<_>>();
    assert_eq!(
        keys(properties),
        keys(defaults.as_object().unwrap()),
        "the schema and values.yaml differ at {prefix:?}"
    );
    for (key, schema) in properties {
        settable(&format!("{prefix}{key}."), schema, &defaults[key], found);
    }
}

#[test]
fn the_values_table_and_the_schema_match_values_yaml() {
    let mut values = BTreeMap::new();
    settable(
        "",
        &parse("helm/values.schema.json"),
        &parse("helm/values.yaml"),
        &mut values,
    );
    let page = read("helm/README.md");
    let documented = rows(page.split("## Templates in values").next().unwrap());
    assert_eq!(
        documented.keys().collect::<Vec<_>>(),
        values.keys().collect::<Vec<_>>()
    );
    for (name, cells) in documented
        .iter()
        .filter(|(name, _)| *name != "networkPolicy.egress")
    {
        assert_eq!(
            serde_json::from_str::<Value>(cells[0].trim_matches('`'))
                .ok()
                .as_ref(),
            Some(&values[name]),
            "{name}"
        );
    }
}

#[test]
fn the_tutorials_commands_print_what_it_shows() {
    let (demo, steps) = (Demo::start(crate::BINARY.as_ref()).unwrap(), steps());
    assert!(steps.len() > 8);
    for step in steps {
        demo.run(&step).unwrap();
    }
}

#[test]
fn the_chart_and_the_image_carry_the_crates_version() {
    let (chart, version) = (parse("helm/Chart.yaml"), env!("CARGO_PKG_VERSION"));
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
    let dockerfile = read("Dockerfile");
    assert!(dockerfile.contains(&format!("ARG VERSION={version}\n")));
    assert!(dockerfile.contains(concat!("/rust:", env!("CARGO_PKG_RUST_VERSION"), "-")));
}

#[test]
fn troubleshooting_explains_every_event_reason() {
    let documented: BTreeSet<_> = rows(section(
        &read("docs/reference/troubleshooting.md"),
        "By Event reason",
    ))
    .into_keys()
    .collect();
    let reasons = Reason::ALL
        .into_iter()
        .map(Reason::name)
        .chain(["TagsUpdated", "Resolved", "ChangeApproved"])
        .map(str::to_owned);
    assert_eq!(documented, reasons.collect());
}

#[test]
fn the_flags_page_says_what_help_says() {
    let (help, page) = (
        crate::offline(&["--help"]).run().expect_code(0).stdout,
        read("docs/reference/flags.md"),
    );
    let mut listed = 0;
    // Each flag has a paragraph of its own, and so has its default.
    let help = help
        .replace("\n\n      --", "\n      --")
        .replace("\n          \n", "\n");
    for (heading, entries) in help
        .split("\n\n")
        .filter_map(|group| group.split_once(":\n      --"))
    {
        let row = |entry: &str| {
            let entry = entry.replace('\n', "  ");
            let (usage, meaning) = entry.split_once("  ").unwrap();
            (
                format!("--{usage}"),
                meaning.split_whitespace().collect::<Vec<_>>().join(" "),
            )
        };
        let expected: BTreeMap<_, _> = entries.split("\n      --").map(row).collect();
        let documented = rows(section(&page, heading))
            .into_iter()
            .map(|(flag, cells)| (flag, cells[0].replace('\\', "")));
        assert_eq!(
            documented.collect::<BTreeMap<_, _>>(),
            expected,
            "docs/reference/flags.md differs from --help under {heading}"
        );
        listed += expected.len();
    }
    assert_eq!(
        rows(&page).len(),
        listed,
        "docs/reference/flags.md has flags that --help lacks"
    );
}

#[test]
fn the_metrics_table_matches_what_the_controller_exposes() {
    // Several metrics appear only once there is something to count.
    let world = crate::world();
    let claim = world.claim(&[("team", "a"), ("Name", "db")]);
    world.bind(world.spec().annotation(IGNORE, ""));
    let tagger = world
        .controller()
        .flag("resync-interval", "1s")
        .arg("--lifecycle-tags")
        .start();
    world.expect_tags(&claim, &[("team", "a")]);
    world.aws.remove_tag(&claim.resource, "team");
    tagger.expect_metric("drift_repaired_total", &[], 1);
    tagger.expect_metric("pvc_ignored_total", &[], 1);

    let (text, page) = (tagger.metrics_text(), read("docs/reference/monitoring.md"));
    let (samples, documented) = (
        Metrics::parse(&text).samples,
        rows(section(&page, "Metrics")),
    );
    let types = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let exposed: BTreeMap<_, _> = types
        .filter(|(name, _)| !name.starts_with("process_"))
        .collect();
    assert_eq!(
        documented
            .iter()
            .map(|(name, cells)| (&**name, &*cells[0]))
            .collect::<BTreeMap<_, _>>(),
        exposed
    );

    let label_values = rows(section(&page, "Labels"));
    for sample in samples
        .iter()
        .filter(|sample| documented.contains_key(sample.name.trim_end_matches("_count")))
    {
        let labels = &documented[sample.name.trim_end_matches("_count")][1];
        let labels: BTreeSet<_> = labels.split('`').skip(1).step_by(2).collect();
        assert_eq!(
            labels,
            sample.labels.keys().map(String::as_str).collect(),
            "the labels of {}",
            sample.name
        );
        for (label, value) in &sample.labels {
            let listed = match label.as_str() {
                "action" | "reason" | "storageclass" | "version" => continue,
                "capability" => rows(section(&page, "Alerts")).contains_key(value),
                _ => label_values[label][0].contains(&format!("`{value}`")),
            };
            assert!(listed, "{label}={value} is not documented");
        }
    }
}
