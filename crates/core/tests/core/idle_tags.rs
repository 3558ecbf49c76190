//! The dated marks, and what released volumes gain.

use std::time::Duration;

use pvc_tagger_core::desired::Renderings;
use pvc_tagger_core::idle::AttachmentHistory as History;
use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, Kind, Link, Object, Observed, PolicySelectors, RELEASED_SINCE, Reason, Released,
    Requirement, StorageObject, StringMap, TagFormat, TagList, UNUSED_SINCE, Usage,
};
use pvc_tagger_core::plan::{self, Plan, PlanContext};
use pvc_tagger_core::planner::{Planner, ResourceFacts};

use crate::scene::{IGNORE, Scene, claim, policy, volume};

const DAY: i64 = 86_400;
/// 2024-03-10 at noon.
const NOW: i64 = 1_710_072_000;
const DETACHED: Usage = Usage::Unused { since: None };
const NAME: &str = "data-db-0";

fn days_ago(days: i64) -> i64 {
    NOW - days * DAY
}

fn unused(days: i64) -> Usage {
    Usage::Unused {
        since: Some(days_ago(days)),
    }
}

/// Its claim was created on 2024-01-30.
fn scene(existing: StringMap, condition: Usage) -> Scene {
    let mut scene = Scene::new(Kind::EbsVolume, existing);
    scene.settings.lifecycle.unused_after = Some(Duration::from_secs(7 * 86_400));
    let claim = Claim {
        created: days_ago(40),
        ..claim(NAME, StringMap::default())
    };
    scene.index.upsert(Object::Claim(Box::new(Claim {
        usage: condition,
        ..claim
    })));
    scene
}

/// `None` if the volume is not even looked at.
fn plan_for(scene: &Scene, observed: &Observed, history: History, now: i64) -> Option<Plan> {
    let (planner, known) = (
        Planner::new(scene.settings.clone()),
        ResourceFacts {
            task: None,
            history,
            now,
        },
    );
    let input = planner.plan_input(
        &scene.index,
        &scene.resource,
        known,
        &mut Renderings::default(),
    );
    let context = PlanContext {
        now,
        ..PlanContext::default()
    };
    (!input.is_empty())
        .then(|| plan::plan(&scene.resource, &input, observed, &scene.settings, &context))
}

fn tags_after(scene: &Scene, history: History, now: i64) -> Option<StringMap> {
    let tags = plan_for(scene, &scene.cloud, history, now)?
        .applied_to(scene.cloud.tags(), scene.resource.service());
    assert_eq!(
        plan_for(scene, &Observed::read(tags.clone()), history, now)?.changes,
        [],
        "a second plan is empty"
    );
    Some(tags)
}

fn marked(scene: &Scene, history: History, now: i64) -> StringMap {
    tags_after(scene, history, now).expect("idle tags are on")
}

#[test]
fn a_date_that_may_be_true_stays_and_any_other_goes() {
    for (condition, found, expected) in [
        (unused(10), None, Some("2024-02-29")),
        (unused(7), None, Some("2024-03-03")),
        (unused(6), None, None),
        (unused(100), None, Some("2024-01-30")),
        (unused(10), Some("2024-03-02"), Some("2024-03-02")),
        // A first condition is dated when Kubernetes writes it.
        (unused(10), Some("2024-02-28"), Some("2024-02-28")),
        (unused(10), Some("2030-01-01"), Some("2024-02-29")),
        (unused(10), Some("2024-02-30"), Some("2024-02-29")),
        (unused(10), Some("2024-3-1"), Some("2024-02-29")),
        (unused(1), Some("2024-02-28"), Some("2024-02-28")),
        (Usage::InUse, Some("2024-03-09"), None),
        (Usage::Unknown, None, None),
        (Usage::Unknown, Some("2024-02-01"), Some("2024-02-01")),
        (Usage::Unknown, Some("2024-01-29"), None),
    ] {
        let existing = found
            .map(|date| (UNUSED_SINCE, date))
            .into_iter()
            .chain([(RELEASED_SINCE, "2024-03-01")]);
        let tags = marked(
            &scene(existing.collect(), condition),
            History::default(),
            NOW,
        );
        assert_eq!(
            tags,
            expected
                .map(|date| (UNUSED_SINCE, date))
                .into_iter()
                .collect(),
            "{condition:?}, {found:?}"
        );
    }
}

#[test]
fn only_a_condition_after_the_first_shows_that_a_date_is_too_early() {
    let existing = StringMap::from([(UNUSED_SINCE, "2024-02-10")]);
    let mut scene = scene(existing.clone(), unused(20));
    let plan = plan_for(&scene, &scene.cloud, History::default(), NOW).unwrap();
    let text = plan.records[0]
        .as_ref()
        .unwrap()
        .encode(&scene.resource)
        .map(Box::from);
    let mut volume = scene
        .index
        .storage_objects_of(&scene.resource)
        .next()
        .unwrap()
        .clone();
    volume.record = pvc_tagger_core::model::StoredRecord {
        version: "99".into(),
        text,
    };
    scene.index.upsert(Object::Storage(Box::new(volume)));
    assert_eq!(marked(&scene, History::default(), NOW), existing);

    let claim = Claim {
        created: days_ago(40),
        usage: unused(10),
        ..claim(NAME, StringMap::default())
    };
    scene.index.upsert(Object::Claim(Box::new(claim)));
    assert_eq!(
        marked(&scene, History::default(), NOW).get(UNUSED_SINCE),
        Some("2024-02-29")
    );
}

#[test]
fn every_day_is_spelled_as_the_calendar_has_it() {
    for (since, date) in [
        (951_782_400, "2000-02-29"),
        (1_704_067_199, "2023-12-31"),
        (4_107_542_400, "2100-03-01"),
    ] {
        let mut scene = scene(StringMap::default(), Usage::Unknown);
        let usage = Usage::Unused { since: Some(since) };
        scene.index.upsert(Object::Claim(Box::new(Claim {
            usage,
            ..claim(NAME, StringMap::default())
        })));
        assert_eq!(
            marked(&scene, History::default(), since + 8 * DAY).get(UNUSED_SINCE),
            Some(date)
        );
    }
}

#[test]
fn without_a_time_from_the_cloud_only_an_unbroken_watch_counts() {
    let watched = |answer: &dyn Fn(i64) -> Option<Usage>| {
        let hours =
            (0..=8 * 24).filter_map(|hour| Some((answer(hour)?, days_ago(8) + hour * 3600)));
        let history = hours.fold(History::default(), |history, (usage, time)| {
            history.after(usage, time)
        });
        marked(&scene(StringMap::default(), Usage::Unknown), history, NOW)
    };
    assert_eq!(
        watched(&|_| Some(DETACHED)),
        [(UNUSED_SINCE, "2024-03-02")].into()
    );
    for interruption in [Some(Usage::InUse), Some(Usage::Unknown), None] {
        assert_eq!(
            watched(&|hour| if hour == 48 {
                interruption
            } else {
                Some(DETACHED)
            }),
            StringMap::default()
        );
    }
}

#[test]
fn a_mark_that_outlived_a_use_is_removed_although_the_volume_is_detached_again() {
    let scene = scene([(UNUSED_SINCE, "2024-02-01")].into(), Usage::Unknown);
    let restarted = History::default().after(DETACHED, NOW);
    assert_eq!(marked(&scene, restarted, NOW), *scene.cloud.tags());
    let used = History::default()
        .after(Usage::InUse, NOW - 60)
        .after(DETACHED, NOW);
    assert_eq!(marked(&scene, used, NOW), StringMap::default());
}

#[test]
fn no_mark_is_written_for_an_ignored_claim_or_without_room_or_a_read() {
    let mut ignored = scene(StringMap::default(), Usage::Unknown);
    ignored.index.upsert(Object::Claim(Box::new(Claim {
        usage: unused(10),
        ..claim(NAME, [(IGNORE, "")].into())
    })));
    assert_eq!(
        marked(&ignored, History::default(), NOW),
        StringMap::default()
    );

    let full = scene(
        (0..50).map(|number| (number.to_string(), "")).collect(),
        unused(10),
    );
    assert_eq!(marked(&full, History::default(), NOW), *full.cloud.tags());

    let unread = plan_for(
        &scene(StringMap::default(), unused(10)),
        &Observed::default(),
        History::default(),
        NOW,
    )
    .unwrap();
    assert_eq!(plan::to_set(&unread.changes), StringMap::default());
}

#[test]
fn idle_tags_and_the_sources_share_one_limit() {
    let mut nearly_full = scene(
        (0..49).map(|number| (number.to_string(), "")).collect(),
        unused(10),
    );
    nearly_full.settings.default_tags = TagList::parse(r#"{"team": "a"}"#, TagFormat::Json);
    let tags = marked(&nearly_full, History::default(), NOW);
    assert_eq!((tags.len(), tags.get("team")), (50, Some("a")));
}

#[test]
fn no_source_may_name_a_mark() {
    for (kind, key) in [
        (Kind::EbsVolume, "PVC-Tagger-Unused-Since"),
        (Kind::GcpDisk, "pvc.tagger.released.since"),
    ] {
        let mut scene = Scene::new(kind, StringMap::default());
        scene.settings.protection.allow_all = true;
        scene.settings.protection.allowed = vec![key.to_owned()];
        scene
            .defaults(&format!(r#"{{"{key}": "2020-01-01"}}"#))
            .expect([]);
        assert_eq!(scene.reasons(), [Reason::ProtectedTag]);
    }
}

fn release(scene: &mut Scene, since: Option<i64>, is_retained: bool) {
    let released = Released {
        since,
        is_retained,
        ..Released::default()
    };
    scene.index.apply(Update::Delete(
        WatchedKind::Claims,
        ("shop".into(), NAME.into()),
    ));
    let storage = StorageObject {
        released: Some(Box::new(released)),
        ..volume(NAME, &scene.resource)
    };
    scene.index.upsert(Object::Storage(Box::new(storage)));
}

fn unclaimed(scene: &Scene, attachment: Usage) -> Option<StringMap> {
    tags_after(scene, History::default().after(attachment, NOW), NOW)
}

#[test]
fn a_release_is_dated_unless_the_volume_is_in_use_or_about_to_go() {
    let dated = |date| Some(StringMap::from([(RELEASED_SINCE, date)]));
    for (since, is_retained, attachment, expected) in [
        (Some(days_ago(3)), true, DETACHED, dated("2024-03-07")),
        (Some(days_ago(3)), true, Usage::Unknown, dated("2024-03-07")),
        (Some(days_ago(3)), true, unused(1), dated("2024-03-09")),
        (
            Some(days_ago(3)),
            true,
            Usage::InUse,
            Some(StringMap::default()),
        ),
        (
            Some(NOW - 5),
            true,
            Usage::InUse,
            Some(StringMap::default()),
        ),
        (
            Some(NOW - 900),
            true,
            Usage::InUse,
            Some(StringMap::default()),
        ),
        (None, true, DETACHED, dated("2024-03-10")),
        (Some(NOW - 5), false, DETACHED, None),
        (Some(days_ago(3)), false, DETACHED, dated("2024-03-07")),
    ] {
        let mut scene = scene(StringMap::default(), Usage::Unknown);
        release(&mut scene, since, is_retained);
        assert_eq!(
            unclaimed(&scene, attachment),
            expected,
            "{since:?}, {is_retained}, {attachment:?}"
        );
    }
}

#[test]
fn a_shared_volume_is_unused_only_since_its_last_sharer_left() {
    for (days, found, expected) in [
        (1, None, None),
        (8, None, Some("2024-03-02")),
        (1, Some("2024-02-20"), Some("2024-02-20")),
    ] {
        let mut scene = scene(
            found.map(|date| (UNUSED_SINCE, date)).into_iter().collect(),
            unused(20),
        );
        let deleted = History::default()
            .after_losing_sharer(days_ago(days))
            .after(Usage::Unknown, NOW);
        assert_eq!(marked(&scene, deleted, NOW).get(UNUSED_SINCE), expected);

        let released = Released {
            since: Some(days_ago(days)),
            ..Released::default()
        };
        let sharer = StorageObject {
            released: Some(Box::new(released)),
            ..volume("sharer", &scene.resource)
        };
        scene.index.upsert(Object::Storage(Box::new(sharer)));
        assert_eq!(
            marked(&scene, History::default(), NOW).get(UNUSED_SINCE),
            expected
        );
    }
}

#[test]
fn a_volume_that_another_pv_offers_or_binds_is_not_released() {
    let mut scene = scene([(RELEASED_SINCE, "2024-03-07")].into(), Usage::Unknown);
    release(&mut scene, Some(days_ago(3)), true);
    let other = volume("other", &scene.resource);
    scene.index.upsert(Object::Storage(Box::new(StorageObject {
        link: Link::None,
        ..other.clone()
    })));
    assert_eq!(unclaimed(&scene, DETACHED), Some(StringMap::default()));
    scene.index.upsert(Object::Storage(Box::new(other)));
    assert_eq!(unclaimed(&scene, DETACHED), None);
}

#[test]
fn a_released_volume_gains_only_absent_keys_whose_value_is_certain() {
    let mut scene = Scene::ebs([("env", "theirs")]);
    scene.settings.lifecycle.tag_released_volumes = true;
    scene.defaults(
        r#"{"env": "prod", "team": "flag", "was": "{{ .Namespace }}/{{ .Name }}", "app": "x{{ .Labels.app }}"}"#,
    );
    scene.namespace(r#"{"team": "shop"}"#, StringMap::default());
    let mut selective = policy("selective", r#"{"backup": "daily"}"#, "{}");
    let unlabelled = Requirement {
        key: "scratch".to_owned(),
        values: None,
        negated: true,
    };
    selective.selects = Some(PolicySelectors {
        claims: vec![unlabelled],
        ..PolicySelectors::default()
    });
    scene
        .policy(selective)
        .policy(policy("all", "{}", r#"{"env": "forced", "owner": "ops"}"#));
    release(&mut scene, Some(days_ago(3)), true);
    let expected = [
        ("env", "theirs"),
        ("owner", "ops"),
        ("team", "shop"),
        ("was", "shop/data-db-0"),
    ];
    assert_eq!(unclaimed(&scene, DETACHED), Some(expected.into()));
}

#[test]
fn without_its_namespace_a_released_volume_gains_no_key_that_a_policy_might_decide() {
    let mut scene = Scene::ebs([]);
    scene.settings.lifecycle.tag_released_volumes = true;
    scene.defaults(r#"{"team": "unknown", "env": "prod"}"#);
    let mut selective = policy("selective", "{}", r#"{"team": "right"}"#);
    let labelled = Requirement {
        key: "tier".to_owned(),
        values: None,
        negated: false,
    };
    selective.selects = Some(PolicySelectors {
        namespaces: vec![labelled],
        ..PolicySelectors::default()
    });
    scene.policy(selective);
    release(&mut scene, Some(days_ago(3)), true);
    scene.index.apply(Update::Delete(
        WatchedKind::Namespaces,
        ("".into(), "shop".into()),
    ));
    assert_eq!(unclaimed(&scene, DETACHED), Some([("env", "prod")].into()));

    scene.namespace("{}", [("tier", "gold")].into());
    assert_eq!(
        unclaimed(&scene, DETACHED),
        Some([("env", "prod"), ("team", "right")].into())
    );
}

#[test]
fn a_released_volume_regains_no_key_that_a_policy_may_have_renamed_or_removed() {
    let mut scene = Scene::ebs([]);
    scene.settings.lifecycle.tag_released_volumes = true;
    scene.defaults(r#"{"team": "a", "old": "1", "env": "prod"}"#);
    let mut tidy = policy("tidy", "{}", "{}");
    let labelled = Requirement {
        key: "app".to_owned(),
        values: None,
        negated: false,
    };
    tidy.selects = Some(PolicySelectors {
        claims: vec![labelled],
        ..PolicySelectors::default()
    });
    (tidy.rename, tidy.remove) = (
        [("team".to_owned(), "unit".to_owned())].into(),
        vec!["old".to_owned()],
    );
    scene.policy(tidy);
    release(&mut scene, Some(days_ago(3)), true);
    assert_eq!(unclaimed(&scene, DETACHED), Some([("env", "prod")].into()));
}

#[test]
fn a_released_volume_waits_for_a_source_whose_watch_is_lost() {
    let mut scene = Scene::ebs([]);
    scene.settings.lifecycle.tag_released_volumes = true;
    scene.defaults(r#"{"team": "flag"}"#);
    release(&mut scene, Some(days_ago(3)), true);
    let namespaces = WatchId {
        watched_kind: WatchedKind::Namespaces,
        namespace: None,
    };
    scene
        .index
        .apply(Update::Watch(namespaces.clone(), WatchEvent::Unavailable));
    assert_eq!(
        unclaimed(&scene, DETACHED),
        Some([("team", "flag")].into()),
        "it has never been seen"
    );

    scene.namespace(r#"{"team": "shop"}"#, StringMap::default());
    assert_eq!(unclaimed(&scene, DETACHED), Some(StringMap::default()));
    scene
        .index
        .apply(Update::Watch(namespaces, WatchEvent::Listed(None)));
    assert_eq!(unclaimed(&scene, DETACHED), Some([("team", "shop")].into()));
}
