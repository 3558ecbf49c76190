use pvc_tagger_core::index::{Affected, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, Kind, Link, Object, ObjectRef, ResourceId, StorageId, StorageKind, StorageObject,
    StoredRecord, StringMap,
};

use crate::scene::{Scene, claim, volume};

fn names(affected: &Affected) -> Vec<&str> {
    affected
        .storage_objects
        .iter()
        .map(|storage| &*storage.name)
        .collect()
}

#[test]
fn claim_and_volume_must_point_at_each_other() {
    let genuine = claim("data-db-0", StringMap::default());
    let recreated = Claim {
        id: ObjectRef {
            uid: "other".into(),
            ..genuine.id.clone()
        },
        ..genuine.clone()
    };
    for (claim, bindings) in [
        (recreated, 0),
        (
            Claim {
                is_bound: false,
                ..genuine.clone()
            },
            0,
        ),
        (genuine, 1),
    ] {
        let mut scene = Scene::ebs([]);
        scene.put(claim);
        scene.index.upsert(Object::Claim(Box::new(Claim {
            volume_name: Some("data-db-0".into()),
            ..self::claim("thief", StringMap::default())
        })));
        assert_eq!(scene.index.bindings(&scene.resource).len(), bindings);
    }
}

#[test]
fn an_update_that_changes_no_input_affects_nothing() {
    let mut scene = Scene::ebs([]);
    assert_eq!(
        scene.put(claim("data-db-0", StringMap::default())),
        Affected::default()
    );
    assert_eq!(
        names(&scene.namespace("a=1", StringMap::default())),
        ["data-db-0"]
    );
    assert_eq!(
        scene.namespace("a=1", StringMap::default()),
        Affected::default()
    );
}

#[test]
fn the_echo_of_our_own_patch_is_silent_and_an_older_one_is_ignored() {
    let mut scene = Scene::ebs([]);
    let record = |version: &str| StoredRecord {
        version: version.into(),
        text: Some(version.into()),
    };
    let at = |version| StorageObject {
        record: record(version),
        ..volume("data-db-0", &scene.resource)
    };
    let (nine, ten) = (at("9"), at("10"));
    scene.index.stored(&ten.id, "", record("10"));
    for echo in [nine, ten.clone()] {
        assert_eq!(
            scene.index.upsert(Object::Storage(Box::new(echo))),
            Affected::default()
        );
        assert_eq!(scene.index.storage(&ten.id), Some(&ten));
    }
}

#[test]
fn a_conflict_with_an_older_version_keeps_the_record_that_was_known() {
    let mut scene = Scene::ebs([]);
    let record = |version: &str| StoredRecord {
        version: version.into(),
        text: Some(version.into()),
    };
    let id = volume("data-db-0", &scene.resource).id;
    scene.index.stored(&id, "", record("300"));
    scene.index.stored(&id, "300", record("10"));
    let storage = scene.index.storage(&id).unwrap();
    assert_eq!(&*storage.record.version, "10");
    assert_eq!(scene.index.record(storage), Some("300"));
}

#[test]
fn a_stateful_set_reaches_only_the_claims_it_names() {
    let mut scene = Scene::ebs([]);
    for name in [
        "data-db-12",
        "data-db-x-0",
        "data-db-01",
        "data-db",
        "logs-db-0",
    ] {
        scene.put(claim(name, StringMap::default()));
    }
    scene.put_set("a=1");
    let reached = scene
        .index
        .claims()
        .filter(|claim| scene.index.stateful_set(claim).is_some());
    assert_eq!(
        reached.map(|claim| &*claim.id.name).collect::<Vec<_>>(),
        ["data-db-0", "data-db-12"]
    );
}

#[test]
fn a_relist_deletes_what_vanished_from_its_own_namespace() {
    let mut scene = Scene::ebs([]);
    scene.put(claim("kept", StringMap::default()));
    let relist = |namespace: &str| {
        Update::Watch(
            WatchId {
                watched_kind: WatchedKind::Claims,
                namespace: Some(namespace.into()),
            },
            WatchEvent::Listed(Some([("shop".into(), "kept".into())].into())),
        )
    };
    assert_eq!(scene.index.apply(relist("elsewhere")), Affected::default());
    assert_eq!(names(&scene.index.apply(relist("shop"))), ["data-db-0"]);
    assert_eq!(scene.index.claims().count(), 1);
}

#[test]
fn a_claim_waits_for_its_namespace_to_arrive() {
    let mut scene = Scene::ebs([]);
    scene.index.apply(Update::Watch(
        WatchId {
            watched_kind: WatchedKind::Namespaces,
            namespace: None,
        },
        WatchEvent::Listed(None),
    ));
    assert!(scene.annotate("a=1").plan().changes.is_empty());
    scene.namespace("{}", StringMap::default());
    assert!(!scene.plan().changes.is_empty());
}

#[test]
fn an_edit_names_a_volume_and_its_snapshot_once_each() {
    let mut scene = Scene::ebs([]);
    let edited = claim("data-db-0", StringMap::from([("a", "1")]));
    let id = StorageId {
        kind: StorageKind::VolumeSnapshotContent,
        name: "nightly".into(),
    };
    let link = Link::Snapshot {
        of: scene.resource.clone(),
        namespace: edited.id.namespace.clone(),
        name: "nightly".into(),
    };
    let snapshot = StorageObject::new(
        id,
        Some(Ok(ResourceId::new(Kind::EbsSnapshot, "snap-1"))),
        link,
    );
    scene.index.upsert(Object::Storage(Box::new(snapshot)));
    assert_eq!(names(&scene.put(edited)), ["data-db-0", "nightly"]);
}
