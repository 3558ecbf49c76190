//! What released versions have stored. The fixtures never change; a new format gets a file of its own.

use pvc_tagger_core::hold::HoldStatus;
use pvc_tagger_core::model::{Kind, Observed, ResourceId};
use pvc_tagger_core::plan::{Adoption, ChangeKind, PlanContext, plan};
use pvc_tagger_core::planner::{Goal, PlanInput};
use pvc_tagger_core::record::{Decoded, Record, RecordError};
use serde_json::{Value, json};

use crate::scene::Scene;

const FORMAT_1: &str = include_str!("../fixtures/record-v1.json");
const FORMAT_2: &str = include_str!("../fixtures/record-v2.json");
const FORMAT_3: &str = include_str!("../fixtures/record-v3.json");

fn volume() -> ResourceId {
    ResourceId::new(Kind::EbsVolume, "vol-0123456789abcdef0")
}

fn record(text: &str) -> Record {
    let (Decoded::Own(record) | Decoded::Copied(record)) = Record::decode(text, &volume()).unwrap();
    record
}

fn keys_in_format_3(text: &str) -> Value {
    serde_json::from_str::<Value>(&record(text).encode(&volume()).unwrap()).unwrap()["keys"].take()
}

#[test]
fn format_1_opens_whole() {
    let expected = json!({
        "backup": {"source": "policy"}, "cost center": {"source": "namespace"}, "env": {"source": "flag"},
        "payer": {"source": "enforced"}, "shard": {"source": "statefulset"}, "team": {"source": "claim"},
        "tier": {"source": "class"},
    });
    assert_eq!(keys_in_format_3(FORMAT_1), expected);
}

#[test]
fn format_2_opens_whole() {
    let borrowed = json!({
        "backup": {"source": "policy"},
        "env": {"source": "flag"},
        "owner": {"source": "claim", "ours": [], "theirs": "terraform"},
        "payer": {"source": "enforced", "ours": ["4200", "4310"], "theirs": ""},
    });
    assert_eq!(keys_in_format_3(FORMAT_2), borrowed);
    let owners = json!({
        "app": {"source": "owner-label"}, "db": {"source": "owner"}, "team": {"source": "outer-owner"},
        "tier": {"source": "statefulset-override"},
    });
    assert_eq!(
        keys_in_format_3(include_str!("../fixtures/record-v2-owners.json")),
        owners
    );
    let placed = json!({
        "acme:team": {"source": "claim", "renamedFrom": "team"},
        "owner": {"source": "policy", "ours": ["platform"]},
    });
    assert_eq!(
        keys_in_format_3(include_str!("../fixtures/record-v2-placed.json")),
        placed
    );
}

#[test]
fn format_3_is_written_back_unchanged() {
    assert_eq!(
        record(FORMAT_3).encode(&volume()).as_deref(),
        Some(FORMAT_3.trim_end())
    );
    assert_eq!(Record::default().encode(&volume()), None);
}

#[test]
fn the_holds_on_a_lease_are_written_back_unchanged() {
    let text = include_str!("../fixtures/lease-holds.json").trim_end();
    assert_eq!(
        serde_json::to_string(&serde_json::from_str::<HoldStatus>(text).unwrap()).unwrap(),
        text
    );
}

#[test]
fn a_record_of_another_resource_owns_nothing() {
    let decoded = Record::decode(FORMAT_1, &ResourceId::new(Kind::EbsVolume, "vol-1")).unwrap();
    assert_eq!(decoded.into_own(), Record::default());
}

#[test]
fn a_record_that_may_hold_values_is_never_taken_for_damaged() {
    for (text, format) in [
        (FORMAT_2.replace("claim", "unheard-of"), 2),
        (FORMAT_2.replace("found", "lost"), 2),
        (FORMAT_3.replace("flag", "unheard-of"), 3),
        (FORMAT_3.replace(r#""v":3"#, r#""v":4"#), 4),
    ] {
        assert_eq!(
            Record::decode(&text, &volume()),
            Err(RecordError::Newer(format))
        );
    }
    for text in ["", "[]", r#"{"v":1}"#, &FORMAT_1[..40]] {
        assert!(
            matches!(
                Record::decode(text, &volume()),
                Err(RecordError::Damaged(_))
            ),
            "{text}"
        );
    }
}

#[test]
fn only_what_the_old_tool_would_have_written_is_adopted() {
    for (found, is_adopted) in [
        ("R&D <a+b>", true),
        ("R&amp;D &lt;a&#43;b&gt;", true),
        ("R&D &lt;a+b>", true),
        ("R&D", false),
        ("", false),
    ] {
        let mut scene = Scene::ebs([("dept", found), ("tier", "gold")]);
        scene.adoption = Adoption::OldTool;
        scene.put_class("tier=gold");
        let plan = scene.annotate(r#"{"dept": "R&D <a+b>"}"#).plan();
        assert_eq!(
            plan.entry("dept").unwrap().theirs.as_deref(),
            (!is_adopted).then_some(found)
        );
        assert_eq!(
            plan.adopted.keys().collect::<Vec<_>>(),
            if is_adopted { &["dept"][..] } else { &[] }
        );
        assert!(
            plan.changes
                .iter()
                .all(|change| change.overwrites != is_adopted)
        );
    }
}

#[test]
fn undo_removes_what_is_ours_and_gives_back_only_over_our_own_value() {
    let undone = |payer, kept: &[&str]| {
        let observed = Observed::read(
            [
                ("backup", "1"),
                ("foreign", "1"),
                ("owner", "terraform"),
                ("payer", payer),
            ]
            .into(),
        );
        let scene = Scene::ebs([]);
        let mut other = record(FORMAT_2);
        other.keys.retain(|key, _| kept.contains(&key.as_str()));
        let ending = scene
            .index
            .storage_objects()
            .map(|storage| (storage, record(FORMAT_2)))
            .collect();
        let input = PlanInput {
            goal: Goal::Untag,
            ending,
            unseen: vec![other],
            ..PlanInput::default()
        };
        let changes = plan(
            &scene.resource,
            &input,
            &observed,
            &scene.settings,
            &PlanContext::default(),
        )
        .changes;
        changes
            .into_iter()
            .map(|change| (change.kind, change.key))
            .collect::<Vec<_>>()
    };
    let (removed, restored) = (
        (ChangeKind::Removed, "backup".to_owned()),
        (ChangeKind::Restored, "payer".to_owned()),
    );
    assert_eq!(undone("4310", &[]), [removed.clone(), restored.clone()]);
    assert_eq!(undone("theirs", &[]), [removed]);
    assert_eq!(undone("4200", &["backup"]), [restored]);
}
