//! The worst that fits into 256 KiB of annotations costs a Warning and nothing more.

use pvc_tagger_core::parse::MAX_ENTRIES;
use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::wait;

use crate::world;

/// Just under Kubernetes' limit for all of an object's annotations.
const ROOM: usize = 255 * 1024;

fn fill(unit: &str) -> String {
    unit.repeat(ROOM / unit.len())
}

/// Nine levels of YAML aliases, each nine times the last.
fn alias_bomb() -> String {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9));
    format!("l0: &l0 x\n{}", (1..10).map(level).collect::<String>())
}

#[test]
fn huge_and_deep_annotations_are_reported_and_keep_the_tags() {
    let world = world();
    let tagger = world.controller().start();
    let texts = [
        fill("["),
        fill("{\"a\":"),
        fill("- "),
        fill("\""),
        fill("{{"),
        fill("é"),
        fill("\u{1b}"),
        alias_bomb(),
    ];
    let claims = texts.each_ref().map(|_| world.claim(&[("kept", "1")]));
    world.settle(&tagger);
    for (claim, text) in claims.iter().zip(&texts) {
        claim.annotate(TAGS, Some(text));
    }
    for claim in &claims {
        claim.expect_event("UnreadableTags", &[TAGS]);
    }
    world.settle(&tagger);
    for claim in &claims {
        world.assert_tags(claim, &[("kept", "1")]);
    }
    assert!(
        tagger.log().lines().all(|line| line.len() < 8 * 1024),
        "the log repeats the input"
    );
    #[cfg(target_os = "linux")]
    assert!(tagger.process.peak_rss_mib().unwrap() < 250.0);
    tagger.stop();
}

#[test]
fn runaway_templates_cost_only_their_own_key() {
    let world = world();
    let tagger = world.controller().start();
    let nested =
        |open: &str, close: &str, depth| format!("{}x{}", open.repeat(depth), close.repeat(depth));
    let templates = [
        format!("{{{{ {} }}}}", nested("(", ")", 600)),
        nested("{{range $.Labels}}", "{{end}}", 10),
        nested("{{#each @root.labels}}", "{{/each}}", 10),
        "{{ range 1000000000 }}{{ end }}".to_owned(),
        r#"{{ printf "%0999999d" 1 }}"#.to_owned(),
        r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#.to_owned(),
        r#"{{#*inline "a"}}{{> a}}{{/inline}}{{> a}}"#.to_owned(),
        format!(
            r#"{{{{ "aaaaaaaa"{} }}}}"#,
            r#" | replace "a" "aaaaaaaa""#.repeat(12)
        ),
    ];
    for template in &templates {
        let spec = (0..20).fold(world.spec(), |spec, index| {
            spec.label(&format!("label{index}"), "x")
        });
        let claim = world.bind(spec.tags(&[("runaway", template), ("fine", "1")]));
        world.expect_tags(&claim, &[("fine", "1")]);
        wait::until("a Warning", || {
            claim
                .events()
                .iter()
                .any(|event| event.warning && event.note.contains("runaway"))
        });
    }
    #[cfg(target_os = "linux")]
    assert!(tagger.process.peak_rss_mib().unwrap() < 250.0);
    tagger.stop();
}

#[test]
fn hundreds_of_bad_keys_make_few_events() {
    let world = world();
    let tagger = world.controller().start();
    // One more entry, and the whole annotation would be refused with a single Warning.
    let entries: Vec<_> = (0..MAX_ENTRIES)
        .map(|index| format!("aws:k{index}=v"))
        .collect();
    let claim = world.bind(world.spec().annotation(TAGS, &entries.join(",")));
    claim.expect_event("InvalidTag", &["aws:k"]);
    world.settle(&tagger);
    // The Events of one namespace are sent in order, so this one follows all of the first claim's.
    world
        .claim(&[("aws:last", "v")])
        .expect_event("InvalidTag", &["aws:last"]);
    assert!(
        claim.events().len() <= 20,
        "{} Events",
        claim.events().len()
    );
}
