use pvc_tagger_core::index::{Affected, OwnerChainEnd, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{
    Claim, CopyList, MAX_OWNERS, Object, ObjectKind, ObjectRef, Owner, OwnerKind, OwnerLink,
    Policy, Reason, StringMap,
};
use pvc_tagger_core::planner::Planner;
use pvc_tagger_core::preview::preview;
use pvc_tagger_core::template::{Fields, OwnerFields, TemplateError, Templates, WorkLimit};

use crate::scene::{IGNORE, Scene, TAGS, claim, policy};

const DATABASES: OwnerKind = OwnerKind::new("databases.example.com");
const FEED: WatchId = WatchId {
    watched_kind: WatchedKind::Owners(DATABASES),
    namespace: None,
};

fn database(name: &str) -> ObjectRef {
    ObjectRef {
        kind: ObjectKind::owner("example.com/v1", "Database"),
        namespace: "shop".into(),
        name: name.into(),
        uid: name.into(),
    }
}

fn link(name: &str) -> OwnerLink {
    OwnerLink::to(&database(name))
}

/// The claim belongs to `inner`, which belongs to `outer`.
fn scene(inner: &str, outer: &str) -> Scene {
    let mut scene = Scene::ebs([]);
    scene.settings.owner_kinds = vec![DATABASES];
    scene.own(vec![link("inner")]);
    scene.owner("inner", [(TAGS, inner)].into(), &[link("outer")]);
    scene.owner("outer", [(TAGS, outer)].into(), &[]);
    scene
}

impl Scene {
    fn own(&mut self, links: Vec<OwnerLink>) -> Affected {
        self.put(Claim {
            owner_refs: links.into(),
            ..claim("data-db-0", StringMap::default())
        })
    }

    fn owner(&mut self, name: &str, annotations: StringMap, links: &[OwnerLink]) -> Affected {
        let owner = Owner::new(
            DATABASES,
            database(name),
            &annotations,
            &[("app", name)].into(),
            links,
            &self.settings,
        );
        self.index.upsert(Object::Owner(Box::new(owner)))
    }

    fn delete_owner(&mut self, name: &str) {
        self.index.apply(Update::Delete(
            WatchedKind::Owners(DATABASES),
            ("shop".into(), name.into()),
        ));
    }
}

#[test]
fn the_nearer_owner_wins_between_the_namespace_and_the_stateful_set() {
    let mut scene = scene("c=inner,d=inner", "b=outer,c=outer,d=outer");
    scene.settings.copy_owner_labels = CopyList::All;
    scene.namespace("a=ns,app=ns,b=ns", StringMap::default());
    scene.put_set("d=set");
    scene.expect([
        ("a", "ns"),
        ("app", "outer"),
        ("b", "outer"),
        ("c", "inner"),
        ("d", "set"),
    ]);

    scene.owner("inner", StringMap::default(), &[link("outer")]);
    scene.owner("outer", [(TAGS, "app=said")].into(), &[]);
    scene.expect([("a", "ns"), ("app", "said"), ("b", "ns"), ("d", "set")]);
}

#[test]
fn an_owner_that_cannot_be_seen_freezes_its_tags() {
    let mishaps: [fn(&mut Scene); 7] = [
        |scene| scene.delete_owner("inner"),
        |scene| scene.delete_owner("outer"),
        |scene| {
            _ = scene
                .index
                .apply(Update::Watch(FEED, WatchEvent::Unavailable))
        },
        |scene| {
            _ = scene
                .index
                .apply(Update::Watch(FEED, WatchEvent::Listed(Some([].into()))))
        },
        |scene| _ = scene.own(Vec::new()),
        |scene| _ = scene.owner("inner", [(TAGS, "{broken")].into(), &[link("outer")]),
        |scene| scene.settings.owner_kinds.clear(),
    ];
    for mishap in mishaps {
        let mut scene = scene("a=inner,of={{ .Owner.Name }}", "a=outer,b=outer");
        scene.settings.copy_owner_labels = CopyList::All;
        scene.defaults("a=flag,app=flag,b=flag");
        let tags = [
            ("a", "inner"),
            ("app", "outer"),
            ("b", "outer"),
            ("of", "outer"),
        ];
        scene.expect(tags);
        mishap(&mut scene);
        scene.expect(tags);
    }
}

#[test]
fn an_orphaned_owner_keeps_what_it_inherited_and_still_rules_its_own_keys() {
    let mut scene = scene("a=inner", "b=outer");
    scene.expect([("a", "inner"), ("b", "outer")]);
    scene.delete_owner("outer");
    scene.owner("inner", StringMap::default(), &[]);
    scene.expect([("b", "outer")]);
}

#[test]
fn an_orphaned_owner_keeps_the_labels_that_were_copied_from_above() {
    let mut scene = scene("{}", "{}");
    scene.settings.copy_owner_labels = CopyList::All;
    let label_outer = |scene: &mut Scene, labels: StringMap| {
        let outer = Owner::new(
            DATABASES,
            database("outer"),
            &StringMap::default(),
            &labels,
            &[],
            &scene.settings,
        );
        scene.index.upsert(Object::Owner(Box::new(outer)));
    };
    label_outer(
        &mut scene,
        [("app", "outer"), ("team", "a"), ("tier", "gold")].into(),
    );
    scene.expect([("app", "outer"), ("team", "a"), ("tier", "gold")]);
    label_outer(&mut scene, [("app", "outer"), ("team", "a")].into());
    scene.expect([("app", "outer"), ("team", "a")]);

    scene.delete_owner("outer");
    scene.owner("inner", StringMap::default(), &[]);
    scene.expect([("app", "outer"), ("team", "a")]);
}

#[test]
fn a_link_needs_the_uid_the_kind_and_the_namespace() {
    let impostors = [
        ObjectRef {
            uid: "earlier".into(),
            ..database("inner")
        },
        ObjectRef {
            kind: ObjectKind::owner("example.com/v1", "Backup"),
            ..database("inner")
        },
        ObjectRef {
            kind: ObjectKind::owner("example.org/v1", "Database"),
            ..database("inner")
        },
        database("abroad"),
    ];
    for impostor in impostors {
        let mut scene = scene("a=1", "b=1");
        let abroad = ObjectRef {
            namespace: "other".into(),
            ..database("abroad")
        };
        let abroad = Owner::new(
            DATABASES,
            abroad,
            &[(TAGS, "c=1")].into(),
            &StringMap::default(),
            &[],
            &scene.settings,
        );
        scene.index.upsert(Object::Owner(Box::new(abroad)));
        scene.own(vec![OwnerLink::to(&impostor)]);
        scene.expect([]);
    }
}

#[test]
fn an_irregular_plural_is_followed_once_it_is_discovered() {
    let mut scene = scene("a=1", "{}");
    scene.own(vec![OwnerLink::to(&ObjectRef {
        kind: ObjectKind::owner("example.com/v2", "Db"),
        ..database("inner")
    })]);
    scene.expect([]);
    scene
        .index
        .apply(Update::Watch(FEED, WatchEvent::Discovered("Db".into())));
    scene.expect([("a", "1")]);
}

#[test]
fn a_change_reaches_the_claims_below_it_and_no_others() {
    let mut scene = scene("{}", "{}");
    scene.put(claim("logs-db-0", StringMap::default()));
    scene.put(claim("stranger", StringMap::default()));
    let mut workload = scene.stateful_set("{}", "logs");
    workload.links = vec![link("outer")];
    scene.index.upsert(Object::StatefulSet(Box::new(workload)));

    let names = |affected: Affected| {
        affected
            .storage_objects
            .iter()
            .map(|id| id.name.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        names(scene.owner("outer", [(TAGS, "a=1")].into(), &[])),
        ["data-db-0", "logs-db-0"]
    );
    assert!(names(scene.owner("outer", [(TAGS, "a=1")].into(), &[])).is_empty());
    assert_eq!(names(scene.own(Vec::new())), ["data-db-0"]);
    assert_eq!(
        names(scene.owner("outer", [(TAGS, "a=2")].into(), &[])),
        ["logs-db-0"]
    );
    scene.expect([("a", "2")]);
}

#[test]
fn a_circle_ends_and_a_long_chain_is_cut() {
    let mut scene = scene("a=1", "{}");
    scene.owner(
        "outer",
        [(TAGS, "b={{ .Owner.Name }}")].into(),
        &[link("inner")],
    );
    scene.expect([("a", "1"), ("b", "outer")]);

    for number in 0..=MAX_OWNERS {
        scene.owner(
            &number.to_string(),
            StringMap::default(),
            &[link(&(number + 1).to_string())],
        );
    }
    scene.own(vec![link("0")]);
    let owner_chain = scene.index.owner_chain(
        scene.index.claim("shop", "data-db-0").unwrap(),
        &scene.settings,
    );
    assert_eq!(
        (owner_chain.owners.len(), owner_chain.end),
        (MAX_OWNERS, OwnerChainEnd::TooLong)
    );

    let mut retag = |distance: usize| {
        scene
            .owner(&distance.to_string(), [(TAGS, "a=1")].into(), &[])
            .storage_objects
            .len()
    };
    assert_eq!(retag(MAX_OWNERS + 1), 0);
    assert_eq!(retag(MAX_OWNERS), 1);
}

#[test]
fn ignore_is_inherited_and_outlasts_a_lost_watch() {
    let mut scene = scene("{}", "{}");
    scene
        .defaults("a=1")
        .owner("outer", [(IGNORE, "")].into(), &[]);
    scene.expect([]);
    scene
        .index
        .apply(Update::Watch(FEED, WatchEvent::Unavailable));
    scene.expect([]);
    scene.delete_owner("outer");
    scene.expect([("a", "1")]);
}

#[test]
fn owners_are_tenants_and_hear_of_their_own_mistakes() {
    let mut scene = scene("backup=never", "backup=never");
    scene.settings.protection.protected = vec!["backup".to_owned(), "app".to_owned()];
    scene.settings.copy_owner_labels = CopyList::All;
    scene.expect([]);
    scene.owner("outer", [("k8s-pvc-tagger/tag", "a=1")].into(), &[]);
    let told: Vec<_> = scene
        .plan()
        .problems
        .concat()
        .iter()
        .map(|told| (told.reason, told.object.to_string()))
        .collect();
    let expected = [
        (Reason::ProtectedTag, "Database inner"),
        (Reason::MisspeltAnnotation, "Database outer"),
    ];
    assert_eq!(
        told,
        expected.map(|(reason, object)| (reason, object.to_owned()))
    );
}

#[test]
fn a_required_key_is_not_called_missing_while_an_owner_is_unknown() {
    let mut scene = scene("a=1", "{}");
    scene.policy(Policy {
        required: vec!["team".to_owned()],
        ..policy("base", "{}", "{}")
    });
    let violations = |scene: &Scene| {
        let planner = Planner::new(scene.settings.clone());
        preview(
            &planner,
            &scene.index,
            scene.index.claim("shop", "data-db-0").unwrap(),
            None,
        )
        .violations()
        .len()
    };
    assert_eq!(violations(&scene), 1);
    scene
        .index
        .apply(Update::Watch(FEED, WatchEvent::Unavailable));
    assert_eq!(violations(&scene), 0);
}

fn render(template: &str, owner: Option<OwnerFields>) -> Result<String, TemplateError> {
    let labels = StringMap::from([("team", "claim"), ("Owner", "ann"), ("owner", "bob")]);
    let fields = Fields {
        name: "data",
        labels: Some(&labels),
        owner,
        ..Fields::default()
    };
    Templates::default().render(template, &fields, WorkLimit::shared_by([template]))
}

#[test]
fn both_dialects_read_the_owner_and_tell_none_from_unknown() {
    let labels = StringMap::from([("team", "search"), ("a/b", "c")]);
    let mut owner = OwnerFields::default();
    (owner.kind, owner.name, owner.labels) = ("Database", "orders", Some(&labels));
    for (template, expected) in [
        (
            "{{ .Owner.Kind }}{{ .Owner.Name }}{{ .Owner.Labels.team }}{{ .Owner.Labels.no }}",
            "Databaseorderssearch",
        ),
        (r#"{{ index .Owner.Labels "a/b" }}"#, "c"),
        (
            "{{ with .Owner }}{{ .Name }}{{ .Labels.team }}{{ end }}",
            "orderssearch",
        ),
        ("{{ range $.Owner.Labels }}{{ . }}{{ end }}", "csearch"),
        (
            "{{owner.kind}}{{owner.name}}{{owner.labels.team}}{{owner.labels.[a/b]}}",
            "Databaseorderssearchc",
        ),
        (
            "{{#with owner}}{{name}}{{labels.team}}{{/with}}",
            "orderssearch",
        ),
        ("{{#each owner.labels}}{{this}}{{/each}}", "csearch"),
        (r#"{{lookup (lookup owner "labels") "team"}}"#, "search"),
    ] {
        assert_eq!(
            render(template, Some(owner)).as_deref(),
            Ok(expected),
            "{template}"
        );
        assert_eq!(
            render(template, Some(OwnerFields::default())).as_deref(),
            Ok(""),
            "{template}"
        );
        assert_eq!(
            render(template, None),
            Err(TemplateError::OwnerUnknown),
            "{template}"
        );
    }
    for typo in ["{{ .Owner.Nmae }}", "{{owner.nmae}}"] {
        assert!(
            matches!(render(typo, Some(owner)), Err(TemplateError::Unknown(_))),
            "{typo}"
        );
    }
}

#[test]
fn a_label_called_owner_needs_no_owner() {
    for (template, expected) in [
        ("{{ .Labels.Owner }}", "ann"),
        ("{{ with .Labels }}{{ .Owner }}{{ end }}", "ann"),
        ("{{labels.owner}}", "bob"),
        ("{{#with labels}}{{owner}}{{/with}}", "bob"),
        (
            "{{#with labels as |owner|}}{{owner.team}}{{/with}}",
            "claim",
        ),
    ] {
        assert_eq!(
            render(template, None).as_deref(),
            Ok(expected),
            "{template}"
        );
    }
}
