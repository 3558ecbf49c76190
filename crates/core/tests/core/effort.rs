//! Reading and rendering a source is bounded, and is not repeated without a change.

use pvc_tagger_core::desired::Renderings;
use pvc_tagger_core::model::{TagFormat, TagList};
use pvc_tagger_core::planner::Planner;

use crate::scene::{Scene, TAGS, claim};

#[test]
fn text_that_would_be_slow_to_read_is_refused_by_count() {
    let cases = [
        (
            format!("a={}", r#"{{\""#.repeat(50_000)),
            "1024 template actions",
        ),
        (
            format!("a: {}", r#"{{\""#.repeat(50_000)),
            "1024 template actions",
        ),
        (
            format!("a: [{}]", "a,".repeat(100_000)),
            "8192 lines and punctuation marks",
        ),
        (
            format!("{{a: [{}", "1,".repeat(100_000)),
            "8192 lines and punctuation marks",
        ),
    ];
    for (text, limit) in cases {
        let cause = TagList::parse(&text, TagFormat::Json)
            .unreadable
            .unwrap()
            .cause;
        assert!(cause.contains(limit), "{cause}");
    }
    let strict = format!(r#"{{"a": "{}"}}"#, "{{-,".repeat(10_000));
    assert_eq!(TagList::parse(&strict, TagFormat::Json).unreadable, None);
}

#[test]
fn a_template_is_rendered_again_only_for_a_holder_that_changed() {
    let mut scene = Scene::ebs([]);
    let (planner, mut renderings) = (Planner::new(scene.settings.clone()), Renderings::default());
    let value = |scene: &Scene, renderings: &mut Renderings| {
        planner
            .plan_input(
                &scene.index,
                &scene.resource,
                Default::default(),
                renderings,
            )
            .members[0]
            .desired
            .tags["a"]
            .value
            .clone()
            .unwrap()
    };
    let annotated = |x| {
        claim(
            "data-db-0",
            [(TAGS, "a={{ .Annotations.x }}"), ("x", x)].into(),
        )
    };
    scene.put(annotated("old"));
    assert_eq!(value(&scene, &mut renderings), "old");
    let affected = scene.put(annotated("new"));
    assert_eq!(value(&scene, &mut renderings), "old");
    affected
        .storage_objects
        .iter()
        .for_each(|storage| renderings.forget(storage));
    assert_eq!(value(&scene, &mut renderings), "new");
}

#[test]
fn a_crowd_is_rendered_a_few_claims_at_a_time() {
    let mut scene = Scene::ebs([]);
    for number in 1..100 {
        scene.put(claim(
            &format!("claim-{number}"),
            [(TAGS, "a={{ .Name }}")].into(),
        ));
    }
    let (planner, mut renderings) = (Planner::new(scene.settings.clone()), Renderings::default());
    let turns = (0..100)
        .take_while(|_| !planner.render_ahead(&scene.index, &scene.resource, &mut renderings));
    assert_eq!(turns.count(), 12);
}
