use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, ClaimClass, ClaimState, CopyList, Kind, Object, Observed, Policy, PolicySelectors,
    Reason, StoredRecord, StringMap,
};
use pvc_tagger_core::plan::{Adoption, previous};

use crate::scene::{IGNORE, Scene, TAGS, claim, policy, volume};

fn filler(count: usize) -> String {
    (0..count)
        .map(|n| format!("k{n:02}=x"))
        .collect::<Vec<_>>()
        .join(",")
}

#[test]
fn each_source_beats_the_ones_before_it() {
    let from = |value: &str, first: char| {
        (first..='j')
            .map(|key| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    };
    let keys = |value: &'static str, first: char| {
        (first..='j').map(move |key| (key.to_string(), value.to_owned()))
    };
    let mut scene = Scene::ebs([]);
    scene
        .defaults(&from("flag", 'a'))
        .policy(policy("p", &from("default", 'b'), "j=enforced"));
    scene.put_class(&from("class", 'c'));
    scene.namespace(
        &from("namespace", 'e'),
        keys("namespace label", 'd').collect(),
    );
    scene.put_set(&from("set", 'f'));
    let annotations = keys("annotation", 'h')
        .chain([(TAGS.to_owned(), from("claim", 'i'))])
        .collect();
    scene.put(Claim {
        labels: keys("label", 'g').collect(),
        ..claim("data-db-0", annotations)
    });
    (
        scene.settings.copy_labels,
        scene.settings.copy_namespace_labels,
    ) = (CopyList::All, CopyList::All);
    scene.settings.copy_annotations = CopyList::Keys(('h'..='j').map(String::from).collect());

    let values: Vec<_> = scene
        .converge()
        .iter()
        .map(|(_, value)| value.to_owned())
        .collect();
    assert_eq!(
        values,
        [
            "flag",
            "default",
            "class",
            "namespace label",
            "namespace",
            "set",
            "label",
            "annotation",
            "claim",
            "enforced"
        ]
    );
    assert_eq!(scene.reasons(), [Reason::TagOverridden]);
}

#[test]
fn an_equal_value_is_never_written_and_outlives_its_source() {
    let mut scene = Scene::ebs([("team", "db"), ("finance", "1")]);
    assert!(scene.annotate("team=db").plan().changes.is_empty());
    scene.converge();
    scene
        .annotate("{}")
        .expect([("finance", "1"), ("team", "db")]);
}

#[test]
fn an_unreadable_source_freezes_its_keys_and_only_those() {
    let mut scene = Scene::ebs([("zone", "theirs")]);
    scene
        .defaults("env=prod,tier=1,old=1")
        .annotate("env=dev,team=db")
        .converge();
    scene
        .defaults("env=prod,tier=2,zone=ours,new=1")
        .annotate("{env:dev}");
    scene.expect([
        ("env", "dev"),
        ("team", "db"),
        ("tier", "2"),
        ("zone", "theirs"),
        ("new", "1"),
    ]);
    assert_eq!(scene.reasons(), [Reason::UnreadableTags]);
    assert_eq!(
        scene
            .policy(policy("p", "{}", "env=audit"))
            .converge()
            .get("env"),
        Some("audit")
    );
}

#[test]
fn without_reads_an_unreadable_annotation_holds_back_the_defaults() {
    let mut scene = Scene::ebs([]);
    scene.cloud = Observed::default();
    assert!(
        scene
            .defaults("env=prod")
            .annotate("{env:dev}")
            .plan()
            .changes
            .is_empty()
    );
    scene
        .annotate("team=db")
        .expect([("env", "prod"), ("team", "db")]);
}

#[test]
fn a_bad_value_freezes_its_key_without_falling_back() {
    for bad in ["{{ .Nope }}", &"x".repeat(257)] {
        let mut scene = Scene::ebs([]);
        scene
            .defaults("env=prod")
            .annotate("env=dev,gone=1")
            .converge();
        scene
            .annotate(&format!("env={bad},new=1"))
            .expect([("env", "dev"), ("new", "1")]);
    }
}

#[test]
fn a_source_that_is_gone_or_forbidden_removes_nothing() {
    let mut scene = Scene::ebs([]);
    scene.put_class("tier=gold");
    scene
        .defaults("tier=basic")
        .policy(policy("p", "backup=daily", "payer=ops"))
        .converge();
    scene.index.apply(Update::Watch(
        WatchId {
            watched_kind: WatchedKind::Policies,
            namespace: None,
        },
        WatchEvent::Unavailable,
    ));
    scene.index.apply(Update::Delete(
        WatchedKind::Policies,
        ("".into(), "p".into()),
    ));
    scene.index.apply(Update::Delete(
        WatchedKind::Classes,
        ("".into(), "fast".into()),
    ));
    scene.annotate("payer=me,backup=never").expect([
        ("tier", "gold"),
        ("payer", "ops"),
        ("backup", "never"),
    ]);
}

#[test]
fn a_broken_policy_removes_nothing_and_others_go_on() {
    let mut scene = Scene::ebs([]);
    scene
        .policy(policy("a", "owner=ops,backup=daily", "{}"))
        .converge();
    scene
        .policy(policy("a", "aws:owner=ops,backup={{ .Name", "{}"))
        .policy(policy("b", "zone=eu", "{}"));
    scene.expect([("owner", "ops"), ("backup", "daily"), ("zone", "eu")]);
}

#[test]
fn policies_rank_by_priority_and_then_by_name() {
    let mut scene = Scene::ebs([]);
    scene
        .policy(policy("a", "x=a,y=a", "{}"))
        .policy(policy("b", "x=b,y=b", "{}"))
        .policy(Policy {
            priority: 1,
            ..policy("c", "y=c", "{}")
        });
    scene.expect([("x", "a"), ("y", "c")]);
}

#[test]
fn ignored_and_terminating_claims_get_only_enforced_tags() {
    let ignored = claim("data-db-0", [(TAGS, "new=1"), (IGNORE, "false")].into());
    for claim in [
        ignored,
        Claim {
            state: ClaimState::Terminating,
            ..claim("data-db-0", [(TAGS, "new=1")].into())
        },
    ] {
        let mut scene = Scene::ebs([]);
        scene.annotate("team=db").converge();
        scene.put(claim);
        scene
            .policy(policy("p", "tier=1", "payer=ops"))
            .expect([("team", "db"), ("payer", "ops")]);
        scene.index.apply(Update::Delete(
            WatchedKind::Policies,
            ("".into(), "p".into()),
        ));
        scene.expect([("team", "db")]);
    }
}

#[test]
fn foreign_tags_count_towards_the_limit_and_operators_keys_go_first() {
    let mut scene = Scene::ebs([("aws:free", "1"), ("foreign", "1")]);
    let tags = scene
        .defaults("zz=1")
        .annotate(&filler(50))
        .converge()
        .clone();
    assert_eq!(
        (tags.len(), tags.get("zz"), tags.get("k47"), tags.get("k48")),
        (51, Some("1"), Some("x"), None)
    );
    assert_eq!(scene.reasons(), [Reason::TagLimitReached; 2]);
    assert!(scene.annotate("other=1").plan().remove_first);
}

#[test]
fn an_enforced_key_evicts_filler_even_behind_an_unreadable_annotation() {
    for cloud in [Observed::read(StringMap::default()), Observed::default()] {
        let mut scene = Scene {
            cloud,
            ..Scene::ebs([])
        };
        scene.defaults("zz=1").annotate(&filler(49)).converge();
        let tags = scene
            .annotate("{")
            .policy(policy("p", "{}", "payer=ops"))
            .converge();
        assert_eq!(
            (
                tags.len(),
                tags.get("payer"),
                tags.get("zz"),
                tags.get("k48")
            ),
            (50, Some("ops"), Some("1"), None)
        );
    }
}

#[test]
fn the_oldest_claim_wins_a_shared_resource_and_a_deleted_one_leaves_its_tags() {
    let mut scene = Scene::ebs([]);
    scene.put(claim(
        "a-younger-claim",
        [(TAGS, "team=web,both=1,theirs=1")].into(),
    ));
    scene
        .annotate("team=db,both=1")
        .expect([("team", "db"), ("both", "1"), ("theirs", "1")]);
    let problems = scene.plan().problems;
    assert_eq!(
        (
            problems[0].len(),
            problems[1][0].reason,
            problems[1][0].key.as_deref()
        ),
        (0, Reason::TagConflict, Some("team"))
    );
    scene
        .annotate("{}")
        .expect([("team", "web"), ("both", "1"), ("theirs", "1")]);
    scene.index.apply(Update::Delete(
        WatchedKind::Claims,
        ("shop".into(), "a-younger-claim".into()),
    ));
    assert_eq!(scene.converge().len(), 3);
}

#[test]
fn with_removal_off_a_key_stays_owned_for_later() {
    let mut scene = Scene::ebs([]);
    scene.annotate("a=1,b=1").converge();
    scene.settings.never_remove = true;
    scene.annotate("a=2").expect([("a", "2"), ("b", "1")]);
    scene.settings.never_remove = false;
    scene.expect([("a", "2")]);
}

#[test]
fn a_key_protected_later_is_left_on_the_volume() {
    let mut scene = Scene::ebs([]);
    scene.annotate("backup=daily").converge();
    scene.settings.protection.protected = vec!["backup".to_owned()];
    scene.annotate("{}").expect([("backup", "daily")]);
}

#[test]
fn a_newer_record_is_left_intact_and_tags_are_still_added() {
    let mut scene = Scene::ebs([("old", "1")]);
    let mut volume = volume("data-db-0", &scene.resource);
    volume.record = StoredRecord {
        version: "".into(),
        text: Some(r#"{"v":4,"resource":"disk","keys":{"old":"claim"}}"#.into()),
    };
    scene.index.upsert(Object::Storage(Box::new(volume)));
    scene.annotate("new=1").expect([("old", "1"), ("new", "1")]);
    assert_eq!(
        (scene.plan().records, scene.reasons()),
        (vec![None], vec![Reason::OwnershipRecord])
    );
}

#[test]
fn keys_are_compared_as_the_cloud_stores_them() {
    let mut gcp = Scene::new(Kind::GcpDisk, StringMap::default());
    gcp.annotate("Team=DB").expect([("team", "db")]);
    assert!(gcp.annotate("team=db").plan().changes.is_empty());
    gcp.annotate("a.b=1,a-b=2").expect([("a-b", "2")]);
    assert_eq!(gcp.reasons(), [Reason::InvalidTag]);

    let mut azure = Scene::new(Kind::AzureDisk, [("TEAM", "db")].into());
    azure.adoption = Adoption::OldTool;
    azure
        .annotate("team=db,a/b=1")
        .expect([("TEAM", "db"), ("a_b", "1")]);
    assert_eq!(
        previous(&azure.annotate("{}").plan().changes),
        StringMap::from([("TEAM", "db"), ("a_b", "1")])
    );
}

#[test]
fn any_tag_with_a_value_satisfies_a_required_key() {
    let mut scene = Scene::ebs([("foreign", "1")]);
    let required = ["foreign", "team", "empty", "absent"]
        .map(str::to_owned)
        .into();
    scene
        .policy(Policy {
            required,
            ..policy("p", "{}", "{}")
        })
        .annotate("team=db,empty=\"\"");
    let keys: Vec<_> = scene
        .plan()
        .problems
        .concat()
        .into_iter()
        .filter_map(|problem| problem.key)
        .collect();
    assert_eq!(keys, ["empty", "absent"]);
}

#[test]
fn a_broken_enforced_template_does_not_hand_a_shared_resource_to_an_older_claim() {
    let mut scene = Scene::ebs([]);
    scene.put(Claim {
        class: ClaimClass::Named("billed".into()),
        ..claim("a-younger-claim", StringMap::default())
    });
    let selects = Some(PolicySelectors {
        storage_classes: vec!["billed".to_owned()],
        ..PolicySelectors::default()
    });
    scene.annotate("payer=tenant");
    for enforced in ["payer=ops", "payer={{ .Name"] {
        scene
            .policy(Policy {
                selects: selects.clone(),
                ..policy("p", "{}", enforced)
            })
            .expect([("payer", "ops")]);
    }
}

#[test]
fn a_deleted_policy_takes_its_value_from_an_ignored_claim_that_names_the_key() {
    let mut scene = Scene::ebs([]);
    scene.put(claim(
        "data-db-0",
        [(TAGS, "payer=tenant"), (IGNORE, "")].into(),
    ));
    scene
        .policy(policy("p", "{}", "payer=ops"))
        .expect([("payer", "ops")]);
    scene.index.apply(Update::Delete(
        WatchedKind::Policies,
        ("".into(), "p".into()),
    ));
    scene.expect([]);
}

#[test]
fn a_source_that_can_no_longer_be_watched_adds_nothing_until_it_is_back() {
    let watch_ids = [
        WatchedKind::Namespaces,
        WatchedKind::Classes,
        WatchedKind::Policies,
    ]
    .map(|watched_kind| WatchId {
        watched_kind,
        namespace: None,
    });
    let mut scene = Scene::ebs([]);
    scene.namespace("unit=old", [("tier", "old")].into());
    scene.put_class("class=old");
    scene
        .policy(policy("p", "{}", "payer=old"))
        .annotate("payer=mine,tier={{ .NamespaceLabels.tier }}");
    for watch_id in &watch_ids {
        _ = scene
            .index
            .apply(Update::Watch(watch_id.clone(), WatchEvent::Unavailable));
    }
    scene.expect([("payer", "mine")]);
    for watch_id in watch_ids {
        assert_eq!(
            scene
                .index
                .apply(Update::Watch(watch_id, WatchEvent::Listed(None)))
                .storage_objects
                .len(),
            1
        );
    }
    scene.expect([
        ("unit", "old"),
        ("tier", "old"),
        ("class", "old"),
        ("payer", "old"),
    ]);
}

#[test]
fn a_dropped_key_waits_for_the_unreadable_annotation_beneath_it() {
    let mut scene = Scene::ebs([]);
    scene.namespace("team=unit,cc=unit", StringMap::default());
    scene
        .defaults("team=flag")
        .annotate("team=db,cc=db,own=1,kept=1")
        .converge();
    scene.namespace("{", StringMap::default());
    scene
        .annotate("kept=2")
        .expect([("team", "db"), ("cc", "db"), ("own", "1"), ("kept", "2")]);
    scene.namespace("team=unit,cc=unit", StringMap::default());
    scene.expect([("team", "unit"), ("cc", "unit"), ("kept", "2")]);
}
