//! What the index knows of a volume's use.

use pvc_tagger_core::index::{Affected, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{Claim, Object, Released, StorageObject, StringMap, Usage};

use crate::scene::{Scene, claim, volume};

fn unused(since: i64) -> Usage {
    Usage::Unused { since: Some(since) }
}

fn say(scene: &mut Scene, name: &str, usage: Usage) -> Affected {
    scene.index.upsert(Object::Claim(Box::new(Claim {
        usage,
        ..claim(name, StringMap::default())
    })))
}

#[test]
fn the_condition_decides_and_the_cloud_stands_in_for_it() {
    let mut scene = Scene::ebs([]);
    assert_eq!(scene.index.usage(&scene.resource), Usage::Unknown);

    assert_eq!(
        say(&mut scene, "data-db-0", Usage::InUse)
            .storage_objects
            .len(),
        1
    );
    assert_eq!(
        say(&mut scene, "data-db-0", Usage::InUse),
        Affected::default()
    );
    assert_eq!(scene.index.usage(&scene.resource), Usage::InUse);

    assert_eq!(
        scene
            .put(claim("data-db-0", StringMap::default()))
            .storage_objects
            .len(),
        1
    );
    assert_eq!(scene.index.usage(&scene.resource), Usage::Unknown);
}

#[test]
fn a_shared_resource_is_unused_since_its_last_user_left() {
    let mut scene = Scene::ebs([]);
    say(&mut scene, "data-db-0", unused(100));
    scene.put(claim("other", StringMap::default()));
    assert_eq!(scene.index.usage(&scene.resource), Usage::Unknown);

    for (other, expected) in [
        (Usage::InUse, Usage::InUse),
        (unused(200), unused(200)),
        (unused(50), unused(100)),
    ] {
        say(&mut scene, "other", other);
        assert_eq!(scene.index.usage(&scene.resource), expected);
    }
}

#[test]
fn a_claim_that_is_no_longer_watched_says_nothing() {
    let mut scene = Scene::ebs([]);
    say(&mut scene, "data-db-0", unused(100));
    scene.index.apply(Update::Watch(
        WatchId {
            watched_kind: WatchedKind::Claims,
            namespace: None,
        },
        WatchEvent::Unavailable,
    ));
    assert_eq!(scene.index.usage(&scene.resource), Usage::Unknown);
}

#[test]
fn a_release_is_known_until_the_volume_is_bound_again() {
    let mut scene = Scene::ebs([]);
    let bound = volume("data-db-0", &scene.resource);
    let released = Some(Box::new(Released {
        since: Some(100),
        ..Released::default()
    }));
    let update = Update::Upsert(Object::Storage(Box::new(StorageObject {
        released,
        ..bound.clone()
    })));

    assert_eq!(
        scene.index.apply(update.clone()).storage_objects,
        std::slice::from_ref(&bound.id)
    );
    assert_eq!(scene.index.apply(update), Affected::default());
    assert_eq!(scene.index.last_release(&scene.resource), Some(100));

    scene.index.upsert(Object::Storage(Box::new(bound.clone())));
    assert_eq!(scene.index.last_release(&scene.resource), None);
}
