use pvc_tagger_core::index::{Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{Claim, CopyList, Object, ObjectKind, Reason};

use crate::scene::{Scene, TAGS, claim};

const TEMPLATE: &str = "team=old,tier=old";
const SETS: WatchId = WatchId {
    watched_kind: WatchedKind::StatefulSets,
    namespace: None,
};

fn scene() -> Scene {
    let mut scene = Scene::ebs([]);
    scene
        .annotate(TEMPLATE)
        .index
        .apply(Update::Watch(SETS, WatchEvent::Listed(None)));
    scene
}

fn put_set(scene: &mut Scene, tags: &str, overrides: &str) {
    let mut workload = scene.stateful_set(tags, "data");
    workload.template_tags = [("data", TEMPLATE), ("logs", "team=mine")].into();
    let annotations = [("k8s-pvc-tagger/override-claim-templates", overrides)].into();
    workload.overrides_templates = scene.settings.annotations.overrides_templates(&annotations);
    scene.index.upsert(Object::StatefulSet(Box::new(workload)));
}

#[test]
fn the_set_is_told_when_its_template_wins_with_another_value() {
    let mut scene = scene();
    put_set(&mut scene, "team=new,tier=old", "false");
    scene.expect([("team", "old"), ("tier", "old")]);
    let [problem] = &scene.plan().problems.concat()[..] else {
        panic!("{:?}", scene.reasons())
    };
    assert_eq!(
        (problem.reason, problem.object.kind.clone()),
        (Reason::ClaimTemplateWins, ObjectKind::StatefulSet)
    );
    assert!(
        problem
            .message
            .contains("k8s-pvc-tagger/override-claim-templates"),
        "{}",
        problem.message
    );

    assert_eq!(scene.annotate("team=mine").reasons(), []);
}

#[test]
fn the_set_overrides_only_a_copy_of_the_template() {
    let mut scene = scene();
    scene.settings.copy_labels = CopyList::All;
    let labels = [("app", "label"), ("team", "label"), ("tier", "label")].into();
    scene.put(Claim {
        labels,
        ..claim("data-db-0", [(TAGS, TEMPLATE)].into())
    });
    put_set(&mut scene, "team=new,app=set", "true");
    scene.expect([("app", "label"), ("team", "new"), ("tier", "old")]);
    assert_eq!(scene.reasons(), []);

    scene
        .annotate("team=mine")
        .expect([("app", "set"), ("team", "mine")]);
    scene
        .annotate(TEMPLATE)
        .expect([("app", "set"), ("team", "new"), ("tier", "old")]);
    put_set(&mut scene, "{}", "");
    scene.expect([("team", "old"), ("tier", "old")]);
}

#[test]
fn a_set_that_cannot_be_read_does_not_fall_back_to_its_template() {
    let mishaps: [fn(&mut Scene); 3] = [
        |scene| put_set(scene, "{broken", "true"),
        |scene| put_set(scene, "team={{ .Nope }}", "true"),
        |scene| {
            _ = scene
                .index
                .apply(Update::Watch(SETS, WatchEvent::Unavailable))
        },
    ];
    for mishap in mishaps {
        let mut scene = scene();
        put_set(&mut scene, "team=new", "true");
        scene.expect([("team", "new"), ("tier", "old")]);
        mishap(&mut scene);
        scene.expect([("team", "new"), ("tier", "old")]);
    }
}
