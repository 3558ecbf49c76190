//! What was found is given back, and the log, the Events and the metrics say what changed.

use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::wait;
use serde_json::{Value, json};

use crate::world;

#[test]
fn a_value_is_given_back_after_a_kill_and_each_step_is_told() {
    let world = world();
    let claim = world.bind_with(
        world.spec().tags(&[("owner", "a"), ("new", "1")]),
        &[("owner", "terraform")],
    );
    let tagger = world.controller().start();
    claim.expect_event("TagsUpdated", &[r#"owner=a (was "terraform")"#]);
    assert_eq!(
        claim.record()["keys"]["owner"],
        json!({"source": "claim", "ours": ["a"], "theirs": "terraform"})
    );
    tagger.stop();

    let tagger = world
        .controller()
        .args(["--lease-duration=4s", "--lease-renew-deadline=3s"])
        .start();
    claim.set_tags(&[("owner", "b"), ("new", "1")]);
    world.expect_tags(&claim, &[("owner", "b"), ("new", "1")]);
    tagger.kill();
    let tagger = world.controller().start();
    world.settle(&tagger);
    claim.set_tags(&[]);
    world.expect_tags(&claim, &[("owner", "terraform")]);
    claim.expect_event(
        "TagsUpdated",
        &[r#"gave back owner=terraform (was "b"); removed new (was "1")"#],
    );
    wait::until_eq("the record", json!({}), || claim.sources());

    let line: Value =
        serde_json::from_str(&tagger.expect_log(&["Changed tags", "terraform"])).unwrap();
    let changes = json!([
        {"key": "owner", "from": "b", "to": "terraform", "source": "claim"},
        {"key": "new", "from": "1", "to": null, "source": "claim"},
    ]);
    assert_eq!(line["changes"], changes);
    assert_eq!(
        line["cause"],
        format!("PersistentVolumeClaim/{}/{}", claim.namespace, claim.name)
    );
    assert_eq!(
        [&line["set"], &line["removed"]],
        [r#"{"owner":"terraform"}"#, r#"["new"]"#]
    );
    for change in ["restored", "removed"] {
        tagger.expect_metric("tag_changes_total", &[("change", change)], 1);
    }
}

#[test]
fn a_bulk_change_gets_one_event_on_the_object_that_caused_it() {
    let world = world();
    let claims: Vec<_> = (0..12).map(|_| world.claim(&[])).collect();
    let tagger = world.controller().start();
    tagger.expect_metric("resources", &[("state", "synced")], 12);
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("team=a"));
    world.api.expect_event(
        "default",
        &world.namespace,
        "TagsUpdated",
        &["12 resources", r#"added "team" on 12"#],
    );
    assert_eq!(world.api.events_about("default", &world.namespace).len(), 1);
    assert!(claims.iter().all(|claim| claim.events().is_empty()));
}

#[test]
fn a_warning_that_is_put_right_is_followed_by_a_normal_event() {
    let world = world();
    let _tagger = world.controller().start();
    let claim = world.bind(world.spec().annotation(TAGS, "{"));
    claim.expect_event("UnreadableTags", &[]);
    claim.set_tags(&[]);
    assert!(!claim.expect_event("Resolved", &["UnreadableTags"]).warning);
}

#[test]
fn a_key_that_keeps_being_changed_back_gets_one_warning() {
    let world = world();
    let claim = world.claim(&[("owner", "ours")]);
    let tagger = world.controller().arg("--resync-interval=1s").start();
    for _ in 0..5 {
        world.expect_tags(&claim, &[("owner", "ours")]);
        world.aws.add(&claim.resource, &[("owner", "theirs")]);
    }
    tagger.expect_metric("tag_changes_total", &[("change", "changed")], 5);
    claim.expect_event("TagContested", &["owner", "theirs"]);
    assert_eq!(tagger.log().matches("TagContested").count(), 1);
}
