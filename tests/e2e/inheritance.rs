//! Tags from Namespaces, StorageClasses and StatefulSets.

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{ClaimSpec, EBS, IGNORE, TAGS};
use pvc_tagger_testbed::names::unique_name;
use pvc_tagger_testbed::{World, wait};
use serde_json::json;

use crate::{policies, world};

/// Creates a StorageClass and returns its name and path.
fn storage_class(world: &World, tags: &str) -> (String, String) {
    let name = unique_name("class");
    let class =
        json!({"metadata": {"name": name, "annotations": {TAGS: tags}}, "provisioner": EBS});
    (
        name,
        world.create("/apis/storage.k8s.io/v1/storageclasses", class),
    )
}

/// Creates a StatefulSet with the claim template `data`, and returns its path.
fn stateful_set(world: &World, name: &str, tags: &str) -> String {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    let set = json!({
        "metadata": {"name": name, "annotations": {TAGS: tags}},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    });
    world.create(
        &format!("/apis/apps/v1/namespaces/{}/statefulsets", world.namespace),
        set,
    )
}

#[test]
fn a_near_miss_of_the_annotation_is_a_warning_on_the_object_that_has_it() {
    let world = world();
    let set = stateful_set(&world, "pg", "team=db");
    let claim = world.bind(
        world
            .spec()
            .name("data-pg-0")
            .annotation("pvc-tagger.io/tags", "tier=gold"),
    );
    let _tagger = world.controller().start();
    claim.expect_event("MisspeltAnnotation", &["pvc-tagger.io/tags", TAGS]);
    world.expect_tags(&claim, &[("team", "db")]);
    world
        .api
        .annotate(&set, "k8s-pvc-tagger/tag", Some("tier=gold"));
    world.api.expect_event(
        &world.namespace,
        "pg",
        "MisspeltAnnotation",
        &["StatefulSet pg", TAGS],
    );
}

#[test]
fn each_source_gives_way_to_the_one_below_it() {
    let world = world();
    let policy = policies::create(&world, "base", json!({"defaults": {"from": "policy"}}));
    let (class, class_path) = storage_class(&world, "from=class");
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("from=namespace"));
    let set = stateful_set(&world, "pg", "from=statefulset");
    let claim = world.bind(
        world
            .spec()
            .name("data-pg-0")
            .class(Some(&class))
            .tags(&[("from", "claim")]),
    );
    let _tagger = world.controller().arg("--default-tags=from=flag").start();

    let layers = [
        ("claim", claim.path()),
        ("statefulset", set),
        ("namespace", world.namespace_path()),
        ("class", class_path),
    ];
    for (source, path) in layers {
        world.expect_tags(&claim, &[("from", source)]);
        wait::until_eq("the record", json!({"from": source}), || claim.sources());
        world.api.annotate(&path, TAGS, None);
    }
    world.expect_tags(&claim, &[("from", "policy")]);
    world.api.delete(&policy);
    world.expect_tags(&claim, &[("from", "flag")]);
}

#[test]
fn templates_and_copies_follow_the_namespace() {
    let world = world();
    let namespace = world.namespace_path();
    world.api.label(&namespace, "team", Some("a"));
    world
        .api
        .annotate(&namespace, "contact", Some("ops@example.com"));
    let claim = world.claim(&[
        (
            "go",
            "{{ .NamespaceLabels.team }} {{ .NamespaceAnnotations.contact }} {{ .StorageClass }}",
        ),
        (
            "handlebars",
            "{{namespaceLabels.team}} {{namespaceAnnotations.contact}} {{storageClass}}",
        ),
    ]);
    let _tagger = world
        .controller()
        .arg("--copy-namespace-labels=team")
        .start();
    for team in ["a", "b"] {
        world.api.label(&namespace, "team", Some(team));
        let rendered = format!("{team} ops@example.com gp3");
        world.expect_tags(
            &claim,
            &[("team", team), ("go", &rendered), ("handlebars", &rendered)],
        );
    }
}

#[test]
fn a_change_retags_only_the_claims_it_affects() {
    let world = world();
    let (class, class_path) = storage_class(&world, "tier=gold");
    let affected = world.bind(world.spec().class(Some(&class)));
    let neighbour = world.claim(&[("a", "1")]);
    let stranger = world.bind(ClaimSpec::new(&world.another_namespace()).tags(&[("a", "1")]));
    let tagger = world
        .controller()
        .flag(
            "watch-namespace",
            format!("{},{}", world.namespace, stranger.namespace),
        )
        .start();
    world.settle(&tagger);
    let calls = |resource| world.aws.count(&Calls::all().to(resource));
    let before = (calls(&neighbour.resource), calls(&stranger.resource));

    world.api.annotate(&class_path, TAGS, Some("tier=silver"));
    world.expect_tags(&affected, &[("tier", "silver")]);
    assert_eq!(calls(&neighbour.resource), before.0);
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("unit=retail"));
    world.expect_tags(&neighbour, &[("a", "1"), ("unit", "retail")]);
    world.settle(&tagger);
    assert_eq!(calls(&stranger.resource), before.1);
}

#[test]
fn a_statefulset_reaches_only_the_claims_it_names() {
    let world = world();
    let named = ["data-pg-0", "data-pg-12"].map(|name| world.bind(world.spec().name(name)));
    let others = ["data-pg-backup", "data-pg-replica-0", "logs-pg-0"]
        .map(|name| world.bind(world.spec().name(name)));
    let tagger = world.controller().start();
    stateful_set(&world, "pg", "app=pg");
    for claim in &named {
        world.expect_tags(claim, &[("app", "pg")]);
    }
    world.settle(&tagger);
    for claim in &others {
        world.assert_tags(claim, &[]);
    }
}

#[test]
fn a_deleted_statefulset_or_class_leaves_its_tags() {
    let world = world();
    let (class, class_path) = storage_class(&world, "tier=gold");
    let set = stateful_set(&world, "pg", "app=pg");
    let claim = world.bind(world.spec().name("data-pg-0").class(Some(&class)));
    let controller = world.controller().arg("--default-tags=app=fallback");
    let tagger = controller.clone().start();
    world.expect_tags(&claim, &[("tier", "gold"), ("app", "pg")]);
    world.api.delete(&set);
    world.api.delete(&class_path);
    world.settle(&tagger);
    tagger.stop();

    claim.set_tags(&[("later", "1")]);
    let tagger = controller.start();
    world.settle(&tagger);
    world.assert_tags(&claim, &[("tier", "gold"), ("app", "pg"), ("later", "1")]);
    assert_eq!(world.aws.count(&Calls::writes().to(&claim.resource)), 2);
}

#[test]
fn ignore_is_inherited_from_each_source() {
    let world = world();
    let (class, class_path) = storage_class(&world, "{}");
    let namespace = world.another_namespace();
    let ignoring = [
        (class_path, world.spec().class(Some(&class))),
        (
            stateful_set(&world, "pg", "{}"),
            world.spec().name("data-pg-0"),
        ),
        (
            format!("/api/v1/namespaces/{namespace}"),
            ClaimSpec::new(&namespace),
        ),
    ]
    .map(|(path, spec)| {
        world.api.annotate(&path, IGNORE, Some(""));
        (path, world.bind(spec.tags(&[("a", "1")])))
    });
    let tagger = world
        .controller()
        .flag(
            "watch-namespace",
            format!("{},{namespace}", world.namespace),
        )
        .start();
    world.settle(&tagger);
    for (path, claim) in &ignoring {
        world.assert_tags(claim, &[]);
        world.api.annotate(path, IGNORE, None);
        world.expect_tags(claim, &[("a", "1")]);
    }
}

#[test]
fn a_mistake_is_reported_on_the_object_that_holds_it_and_removes_nothing() {
    let world = world();
    let (class, class_path) = storage_class(&world, "tier=gold");
    let set = stateful_set(&world, "pg", "app=pg");
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("unit=retail"));
    let claim = world.bind(world.spec().name("data-pg-0").class(Some(&class)));
    let tagger = world.controller().start();
    let inherited = [("tier", "gold"), ("app", "pg"), ("unit", "retail")];
    world.expect_tags(&claim, &inherited);

    let holders = [
        ("StorageClass", class_path, "default", class.as_str()),
        (
            "Namespace",
            world.namespace_path(),
            "default",
            &world.namespace,
        ),
        ("StatefulSet", set, &world.namespace, "pg"),
    ];
    for (kind, path, events, name) in holders {
        world.api.annotate(&path, TAGS, Some("{broken"));
        assert_eq!(
            world
                .api
                .expect_event(events, name, "UnreadableTags", &[TAGS])
                .kind,
            kind
        );
    }
    world.settle(&tagger);
    world.assert_tags(&claim, &inherited);
}
