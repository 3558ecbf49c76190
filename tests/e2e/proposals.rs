//! `plan` and `explain` with `-f` and `--without`.

use std::fs;

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{Claim, ClaimSpec, EFS, IGNORE, TAGS, rbac};
use pvc_tagger_testbed::names::unique_name;
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::tools::KUBECTL;
use serde_json::{Value, json};

use crate::{assert_mentions, policies, world};

fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

fn plan_of(world: &World, objects: &[Value]) -> Launch {
    world
        .command(&["plan", "-f", "-", "--output=json"])
        .stdin(stream(objects))
}

fn kubectl_apply(world: &World, objects: &[Value]) {
    let kubectl = Launch::new(KUBECTL.path().unwrap()).user(&world.cluster.admin());
    kubectl
        .args(["apply", "--validate=false", "-f", "-"])
        .stdin(stream(objects))
        .run()
        .expect_code(0);
}

fn claim(namespace: &str, name: &str, tags: &str) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "annotations": {TAGS: tags}});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
}

fn edit(live: &Claim, tags: &str) -> Value {
    claim(&live.namespace, &live.name, tags)
}

fn namespace(name: &str, mut metadata: Value) -> Value {
    metadata["name"] = json!(name);
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

fn stateful_set(namespace: &str, replicas: u32, tags: &str) -> Value {
    let pod = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db"}]}});
    let template = json!({"metadata": {"name": "data"}, "spec": claim("", "", "")["spec"]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "db", "namespace": namespace, "annotations": {TAGS: tags}},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "db"}},
            "template": pod,
            "volumeClaimTemplates": [template],
        },
    })
}

#[test]
fn the_preview_is_the_plan_that_follows_a_real_kubectl_apply() {
    let world = world();
    let name = &world.namespace;
    let live = world.bind(world.spec().name("data-db-0"));
    // Installs the CRD.
    policies::create(&world, "empty", json!({}));
    let policy = |spec| policies::manifest(&world, "applied", spec);
    kubectl_apply(
        &world,
        &[
            namespace(
                name,
                json!({"labels": {"dropped": "1", "kept": "1"}, "annotations": {TAGS: "unit=a"}}),
            ),
            policy(json!({"defaults": {"gone": "1", "edited": "1"}, "enforced": {"forced": "1"}})),
            stateful_set(name, 1, "set=1"),
            edit(&live, "own=1"),
        ],
    );
    world
        .api
        .label(&world.namespace_path(), "theirs", Some("1"));
    let copy = "--copy-namespace-labels=dropped,kept,theirs";

    let steps = [
        (
            namespace(name, json!({"labels": {"kept": "2"}})),
            json!({"kept": "2"}),
            json!(["dropped", "unit"]),
        ),
        (
            namespace(name, json!({})),
            json!({}),
            json!(["kept", "theirs"]),
        ),
        (
            policy(json!({"defaults": {"edited": "2"}})),
            json!({"edited": "2"}),
            json!(["forced", "gone"]),
        ),
        (
            stateful_set(name, 1, "set=2"),
            json!({"set": "2"}),
            json!([]),
        ),
        (
            edit(&live, "other=2"),
            json!({"other": "2"}),
            json!(["own"]),
        ),
    ];
    for (manifest, set, remove) in steps {
        world
            .command(&["apply", "--yes", "--prune", copy])
            .run()
            .expect_code(0);
        let manifests = [manifest];
        let preview = plan_of(&world, &manifests).arg(copy).run().json();
        kubectl_apply(&world, &manifests);
        let plan = world.command(&["plan", "--output=json", copy]).run().json();
        assert_eq!(preview["changes"], plan["changes"], "{}", manifests[0]);
        assert_eq!(
            (&plan["changes"][0]["set"], &plan["changes"][0]["remove"]),
            (&set, &remove)
        );
    }
}

/// Not compared with `kubectl`, whose versions differ here.
#[test]
fn a_null_annotation_is_an_empty_one_and_gets_a_note() {
    let world = world();
    let mut ignored = edit(&world.bind(world.spec()), "a=1");
    ignored["metadata"]["annotations"][IGNORE] = Value::Null;
    let output = plan_of(&world, &[ignored]).run().expect_code(0);
    assert_eq!(output.json()["changes"], json!([]));
    assert_mentions(&output.stderr, &["null", "kubectl 1.33"]);
}

#[test]
fn a_proposed_policy_is_planned_against_the_cloud_and_nothing_is_written() {
    let world = world();
    world.bind_with(world.spec(), &[("payer", "terraform")]);
    let policy = policies::manifest(
        &world,
        "payer",
        json!({"enforced": {"payer": "{{ .Namespace }}"}}),
    );
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [other, policy]});
    let plan = plan_of(&world, &[list]).run().expect_code(1).json();
    assert_eq!(plan["changes"][0]["set"], json!({"payer": world.namespace}));
    assert_eq!(plan["marks"][0]["overwritten"], "terraform");
    assert_eq!(world.aws.count(&Calls::writes()), 0);
    world.command(&["plan"]).run().expect_code(0);
}

#[test]
fn a_repository_of_claims_keeps_its_bindings_with_the_controllers_rights() {
    let world = world();
    let claims: Vec<Claim> = (0..40).map(|_| world.bind(world.spec())).collect();
    let repository = tempfile::tempdir().unwrap();
    fs::create_dir(repository.path().join("apps")).unwrap();
    let manifests: Vec<Value> = claims
        .iter()
        .map(|live| claim("", &live.name, "a=1"))
        .collect();
    fs::write(
        repository.path().join("apps/claims.yaml"),
        stream(&manifests),
    )
    .unwrap();

    let plan = world
        .command(&["plan", "-o=json", "-n", &world.namespace])
        .user(&world.cluster.user(&rbac::full()));
    assert_mentions(
        &plan
            .clone()
            .arg("-f")
            .arg(repository.path())
            .run()
            .expect_code(2)
            .stderr,
        &["-R"],
    );
    let plan = plan
        .arg("-Rf")
        .arg(repository.path())
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        (plan["changes"].as_array().unwrap().len(), &plan["unbound"]),
        (40, &json!([]))
    );
}

#[test]
fn claims_without_a_volume_show_the_tags_that_they_would_get() {
    let world = world();
    world.bind(world.spec().name("data-db-0"));
    let class = unique_name("shared");
    let shared = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class}, "provisioner": EFS});
    let mut new = claim(&world.namespace, "new", r#"{"team": "a", "owner": "R&D"}"#);
    new["spec"]["storageClassName"] = json!(class);
    let manifests = [shared, new, stateful_set(&world.namespace, 3, "set=db")];

    let plan = plan_of(&world, &manifests).run().expect_code(1).json();
    let unbound: Vec<_> = plan["unbound"]
        .as_array()
        .unwrap()
        .iter()
        .map(|c| json!([c["claim"], c["tags"]]))
        .collect();
    assert_eq!(
        unbound,
        [
            json!(["data-db-1", {"set": "db"}]),
            json!(["new", {"team": "a"}])
        ]
    );
    assert_eq!(
        (&plan["problems"][0]["reason"], &plan["problems"][0]["key"]),
        (&json!("InvalidTag"), &json!("owner"))
    );

    let explain = world
        .command(&["explain", "new", "-n", &world.namespace, "-f", "-"])
        .stdin(stream(&manifests));
    assert_mentions(
        &explain.run().expect_code(0).stdout,
        &["team = a", "once there is a volume", "owner"],
    );
}

#[test]
fn a_selector_goes_by_the_proposed_labels_too() {
    let world = world();
    let (chosen, other) = (world.bind(world.spec()), world.bind(world.spec()));
    let mut labelled = edit(&chosen, "a=1");
    labelled["metadata"]["labels"] = json!({"app": "db"});
    let plan = plan_of(&world, &[labelled, edit(&other, "a=1")])
        .arg("-l=app in (db)")
        .run()
        .expect_code(1)
        .json();
    assert_eq!(
        (
            plan["changes"].as_array().unwrap().len(),
            &plan["changes"][0]["claim"]
        ),
        (1, &json!(chosen.name))
    );
}

#[test]
fn what_the_api_server_would_refuse_is_an_error_with_its_place() {
    let world = world();
    let policy = |spec| policies::manifest(&world, "bad", spec);
    let with = |mut object: Value, pointer: &str, value: Value| {
        *object.pointer_mut(pointer).unwrap() = value;
        object
    };
    let good = || claim(&world.namespace, "data", "a=1");
    let cases = [
        (policy(json!({"enforce": {"a": "1"}})), "spec.enforce"),
        (policy(json!({"defaults": {"a": 1}})), "expected a string"),
        (
            policy(
                json!({"claimSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            ),
            "need values",
        ),
        (policy(json!({"required": vec!["a"; 65]})), "64"),
        (
            with(policy(json!({})), "/apiVersion", json!("pvc-tagger.io/v1")),
            "v1alpha1",
        ),
        (
            with(good(), "/kind", json!("persistentvolumeclaim")),
            "PersistentVolumeClaim",
        ),
        (
            with(policy(json!({})), "/kind", json!("TagPolicies")),
            "has no kind",
        ),
        (
            with(good(), "/metadata/annotations", json!({TAGS: 1})),
            "quotes",
        ),
        (namespace(&world.namespace, json!({"labels": ["a"]})), "map"),
    ];
    for (manifest, cause) in cases {
        assert_mentions(
            &plan_of(&world, &[manifest]).run().expect_code(2).stderr,
            &["standard input, line ", cause],
        );
    }
    assert_mentions(
        &plan_of(&world, &[]).run().expect_code(2).stderr,
        &["no objects"],
    );
}

#[test]
fn a_bad_template_is_a_problem_even_if_no_claim_is_selected() {
    let world = world();
    let policy = policies::manifest(&world, "bad", json!({"defaults": {"a": "{{ .Name"}}));
    let plan = plan_of(&world, &[policy]).run().expect_code(1).json();
    assert_eq!(plan["manifestProblems"][0]["file"], "standard input");
}

#[test]
fn a_manifest_that_does_less_than_it_seems_to_gets_a_note() {
    let world = world();
    let live = world.bind(world.spec());
    policies::create(&world, "created", json!({"defaults": {"a": "1", "b": "1"}}));
    let mut rebound = edit(&live, "c=1");
    rebound["spec"]["volumeName"] = json!("another");
    let mut kruise = stateful_set(&world.namespace, 1, "d=1");
    kruise["apiVersion"] = json!("apps.kruise.io/v1beta1");
    let shorter = policies::manifest(&world, "created", json!({"defaults": {"a": "1"}}));

    let output = plan_of(
        &world,
        &[rebound, kruise, shorter, claim("", "homeless", "e=1")],
    )
    .run()
    .expect_code(1);
    let notes = [
        "refuses",
        "kruise",
        "default/homeless",
        "context",
        "--watch-namespace",
    ];
    assert_mentions(&output.stderr, &notes);
    assert_eq!(
        output.json()["changes"][0]["set"],
        json!({"a": "1", "c": "1"})
    );
}

#[test]
fn tags_added_to_a_live_sets_claim_template_get_a_note() {
    let world = world();
    world.bind(world.spec().name("data-db-0"));
    let mut set = stateful_set(&world.namespace, 1, "set=1");
    kubectl_apply(&world, std::slice::from_ref(&set));
    let notes =
        |set: &Value| plan_of(&world, std::slice::from_ref(set)).run().json()["notes"].to_string();
    assert!(!notes(&set).contains("claim templates"));

    set["spec"]["volumeClaimTemplates"][0]["metadata"]["annotations"] = json!({TAGS: "team=db"});
    assert_mentions(&notes(&set), &["StatefulSet", "claim templates"]);
}

#[test]
fn without_previews_a_deletion_and_refuses_what_does_not_exist() {
    let world = world();
    policies::create(&world, "backup", json!({"defaults": {"backup": "daily"}}));
    let live = world.bind(world.spec());
    world.command(&["apply", "--yes"]).run().expect_code(0);
    let without = |object: &str| world.command(&["plan", "-o=json", "--without", object]);

    let policy = format!("TagPolicy/{}-backup", world.namespace);
    assert_eq!(
        without(&policy).run().expect_code(1).json()["changes"][0]["remove"],
        json!(["backup"])
    );
    let explain = world.command(&[
        "explain",
        &live.name,
        "-n",
        &world.namespace,
        "--without",
        &policy,
    ]);
    assert_mentions(&explain.run().expect_code(0).stdout, &["to be removed"]);

    for gone in [
        format!("ns/{}", world.namespace),
        format!("pvc/{}", live.name),
    ] {
        let output = without(&policy)
            .args(["--without", &gone, "-n", &world.namespace])
            .run()
            .expect_code(0);
        assert_mentions(&output.stderr, &["keeps its tags"]);
    }
    let absent = format!("sts/{}/absent", world.namespace);
    assert_mentions(
        &without(&absent).run().expect_code(2).stderr,
        &["there is no StatefulSet", "absent"],
    );
    assert_mentions(
        &without("pod/a").run().expect_code(2).stderr,
        &["storageclass"],
    );
    world.assert_tags(&live, &[("backup", "daily")]);
}

#[test]
fn a_hold_is_foreseen_over_all_watched_claims_whatever_is_selected() {
    let world = world();
    let other = world.another_namespace();
    for spec in [world.spec(), ClaimSpec::new(&other), ClaimSpec::new(&other)] {
        world.bind_with(spec, &[("env", "dev")]);
    }
    let manifests = [&world.namespace, &other]
        .map(|name| namespace(name, json!({"annotations": {TAGS: "env=prod"}})));
    let plan =
        plan_of(&world, &manifests).flag("watch-namespace", format!("{},{other}", world.namespace));
    let held = |limit| {
        let plan = plan
            .clone()
            .args(["-n", &world.namespace])
            .flag("hold-changes", limit);
        plan.run().expect_code(1).json()["totals"][0]["held"].clone()
    };
    assert_eq!([held("2"), held("3")], [1, 0]);
}

#[test]
fn a_running_controller_saves_what_the_old_tools_successor_would_adopt() {
    let world = world();
    let live = world.bind_with(world.spec(), &[("unit", "R&amp;D")]);
    let tags = r#"{"unit": "R&D"}"#;
    let plan = plan_of(&world, &[edit(&live, tags)]).flag("lease-lock-namespace", &world.namespace);
    crate::lease::leave_as_the_old_tool(&world);
    assert_eq!(
        plan.run().expect_code(1).json()["marks"][0]["adopted"],
        true
    );

    let tagger = world.controller().start();
    world.settle(&tagger);
    assert_eq!(
        plan.run().expect_code(1).json()["marks"][0]["overwritten"],
        "R&amp;D"
    );
    live.annotate(TAGS, Some(tags));
    world.expect_tags(&live, &[("unit", "R&D")]);
    live.annotate(TAGS, None);
    world.expect_tags(&live, &[("unit", "R&amp;D")]);
}
