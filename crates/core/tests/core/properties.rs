use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use pvc_tagger_core::batch;
use pvc_tagger_core::model::{Kind, Service, StringMap, TagFormat, TagList};
use pvc_tagger_core::template::{Fields, MAX_OUTPUT, Templates, WorkLimit};

use crate::scene::{Scene, policy};

fn json(tags: &BTreeMap<String, String>) -> String {
    serde_json::json!(tags).to_string()
}

/// Few enough keys to collide, in spellings that the clouds rewrite.
fn tags(max: usize) -> impl Strategy<Value = BTreeMap<String, String>> {
    btree_map("[a-gA-C][./-]?[a-h]?", "[a-cA ]{0,2}", 0..max)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn any_tags_survive_json_and_quoted_csv(tags in btree_map("[a-z][a-z/. ]{0,5}[a-z]", "[^{]{0,12}", 1..6)) {
        let expected = TagList { entries: tags.iter().map(|(key, value)| (key.clone(), Ok(value.clone()))).collect(), unreadable: None };
        let csv: Vec<_> = tags.iter().map(|(key, value)| format!("{key}=\"{}\"", value.replace('"', "\"\""))).collect();
        for format in [TagFormat::Json, TagFormat::Csv] {
            prop_assert_eq!(&TagList::parse(&json(&tags), format), &expected);
            prop_assert_eq!(&TagList::parse(&csv.join(",\r\n"), format), &expected);
        }
    }

    #[test]
    fn json_cut_short_is_never_read(tags in tags(6), cut in any::<prop::sample::Index>()) {
        let text = json(&tags);
        prop_assert!(TagList::parse(&text[..cut.index(text.len())], TagFormat::Json).unreadable.is_some());
    }

    #[test]
    fn any_template_ends_within_the_output_limit(
        actions in vec(select(&["{{.Name}}", "{{.Labels.none}}", "{{$.Labels.none -}}", "{{range 3}}{{$.Name}}{{end}}", "é"][..]), 0..5),
        handlebars in vec(select(&["{{name}}", "{{labels.none}}", "{{#if name}}{{upper name}}{{/if}}", "é"][..]), 0..5),
        noise in vec(select(&["{{", "}}", " ", "(", ")", "|", "\"", "-", ".Name", "name", "$", "if", "#each", "/each", "end", "range", "9", "trunc", "é"][..]), 0..14),
    ) {
        // Three of this name pass the limit, and every label is missing.
        let (name, labels) = ("n".repeat(MAX_OUTPUT / 3 + 1), StringMap::default());
        let fields = Fields { name: &name, labels: Some(&labels), ..Fields::default() };
        for template in [actions.concat(), handlebars.concat(), noise.concat()] {
            let rendered = Templates::default().render(&template, &fields, WorkLimit::shared_by([]));
            prop_assert!(rendered.ok().is_none_or(|text| text.len() <= MAX_OUTPUT && !text.contains("<no value>")), "{}", template);
        }
    }

    #[test]
    fn rewriting_twice_changes_nothing_more(key in "\\PC{0,80}") {
        for service in [Service::Gcp, Service::Azure] {
            let once = service.rewrite_key(&key);
            prop_assert_eq!(service.rewrite_key(&once), &*once);
        }
    }

    #[test]
    fn every_edit_converges_in_one_round_within_the_limit_and_spares_foreign_tags(
        kind in select(&[Kind::EbsVolume, Kind::EfsAccessPoint, Kind::GcpDisk, Kind::AzureDisk][..]),
        foreign in 0..50_usize,
        edits in vec((tags(4), tags(30), tags(3), any::<bool>()), 1..4),
    ) {
        let foreign: StringMap = (0..foreign).map(|n| (format!("x{n}"), "theirs")).collect();
        let mut scene = Scene::new(kind, foreign.clone());
        for (defaults, own, enforced, typo) in edits {
            scene.defaults(&json(&defaults)).annotate(&json(&own)[usize::from(typo)..]).policy(policy("p", "{}", &json(&enforced)));
            let tags = scene.converge();
            prop_assert!(tags.len() <= kind.service().max_tags());
            prop_assert_eq!(&tags.filter(|key, _| key.starts_with('x')), &foreign);
        }
        scene.defaults("{}").annotate("{}").policy(policy("p", "{}", "{}"));
        prop_assert_eq!(scene.converge(), &foreign);
    }

    #[test]
    fn batches_cover_each_change_exactly(changes in vec(btree_map("[a-c]", "[12]", 1..4), 0..40), max in 1..20_usize) {
        let changes: Vec<StringMap> = changes.iter().map(|change| change.iter().collect()).collect();
        let batches = batch::group(&changes.iter().collect::<Vec<_>>(), max);
        prop_assert!(batches.len() <= changes.len() && batches.iter().all(|batch| batch.members.len() <= max));
        for (member, change) in changes.iter().enumerate() {
            let mut given: Vec<_> = batches.iter().filter(|batch| batch.members.contains(&member)).flat_map(|batch| batch.tags.iter()).collect();
            given.sort_unstable();
            prop_assert_eq!(given, change.iter().collect::<Vec<_>>());
        }
    }
}

#[test]
fn the_grouping_with_fewer_calls_is_chosen() {
    let calls = |change: fn(usize) -> [(&'static str, usize); 2]| {
        let changes: Vec<StringMap> = (0..200)
            .map(|n| {
                change(n)
                    .map(|(key, value)| (key, value.to_string()))
                    .into_iter()
                    .collect()
            })
            .collect();
        batch::group(&changes.iter().collect::<Vec<_>>(), 500).len()
    };
    assert_eq!(calls(|n| [("team", n % 10), ("env", n / 10 % 10)]), 20);
    assert_eq!(calls(|n| [("team", n % 10), ("env", 1)]), 10);
}
