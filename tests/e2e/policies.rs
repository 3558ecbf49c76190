//! TagPolicy: defaults, enforced and required tags, and its status.

use std::sync::LazyLock;

use pvc_tagger_testbed::aws::Calls;
use pvc_tagger_testbed::cluster::{ClaimSpec, IGNORE, TAGS, rbac};
use pvc_tagger_testbed::{World, wait};
use serde_json::{Value, json};

use crate::protection::{keys, valued};
use crate::{assert_mentions, offline, world};

pub const POLICIES: &str = "/apis/pvc-tagger.io/v1alpha1/tagpolicies";

static CRD: LazyLock<Value> = LazyLock::new(|| {
    serde_saphyr::from_str(&offline(&["crd"]).run().expect_code(0).stdout).unwrap()
});

pub fn manifest(world: &World, name: &str, mut spec: Value) -> Value {
    spec["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] =
        json!(world.namespace);
    let metadata = json!({"name": format!("{}-{name}", world.namespace)});
    json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": metadata, "spec": spec})
}

/// Creates a policy that is confined to the world's namespace, and returns its path.
pub fn create(world: &World, name: &str, spec: Value) -> String {
    world.api.install_crd(&CRD);
    world.create(POLICIES, manifest(world, name, spec))
}

/// Waits for the `Ready` condition of the present generation, and returns its message.
#[track_caller]
pub fn expect_ready(world: &World, path: &str, status: &str) -> String {
    wait::for_ok(&format!("Ready={status}"), || {
        let policy = world.api.get(path);
        let current = |condition: &&Value| {
            condition["type"] == "Ready"
                && condition["status"] == status
                && condition["observedGeneration"] == policy["metadata"]["generation"]
        };
        let ready = policy["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(current);
        ready
            .map(|ready| ready["message"].to_string())
            .ok_or_else(|| policy["status"].to_string())
    })
}

#[test]
fn enforced_tags_beat_the_claim_and_go_with_the_policy() {
    let world = world();
    world
        .api
        .label(&world.namespace_path(), "cost-center", Some("42"));
    let enforced =
        json!({"cost-center": r#"{{ index .NamespaceLabels "cost-center" }}"#, "audited": "yes"});
    let policy = create(
        &world,
        "billing",
        json!({"defaults": {"backup": "daily", "tier": "basic"}, "enforced": enforced}),
    );
    let claim = world.claim(&[("cost-center", "0"), ("tier", "gold")]);
    let _tagger = world.controller().start();
    world.expect_tags(
        &claim,
        &[
            ("cost-center", "42"),
            ("audited", "yes"),
            ("backup", "daily"),
            ("tier", "gold"),
        ],
    );
    claim.expect_event(
        "TagOverridden",
        &["cost-center", &format!("{}-billing", world.namespace)],
    );
    expect_ready(&world, &policy, "True");

    world.api.delete(&policy);
    world.expect_tags(&claim, &[("cost-center", "0"), ("tier", "gold")]);
}

#[test]
fn neither_ignore_nor_garbage_nor_filler_escapes_enforcement() {
    let world = world();
    let filler = keys("filler", 50);
    let ignoring = world.bind(world.spec().annotation(IGNORE, ""));
    let (garbled, filled) = (
        world.claim(&[("payer", "nobody")]),
        world.claim(&valued(&filler)),
    );
    let tagger = world.controller().start();
    world.settle(&tagger);
    garbled.annotate(TAGS, Some("{broken"));
    garbled.expect_event("UnreadableTags", &[]);
    tagger.stop();

    create(
        &world,
        "billing",
        json!({"defaults": {"backup": "daily"}, "enforced": {"payer": "platform"}}),
    );
    let _tagger = world.controller().start();
    world.expect_tags(&ignoring, &[("payer", "platform")]);
    world.expect_tags(&garbled, &[("payer", "platform"), ("backup", "daily")]);
    wait::until("the enforced tag to find room", || {
        world.aws.tags(&filled.resource).contains_key("payer")
    });
    assert_eq!(world.aws.tags(&filled.resource).len(), 50);
}

#[test]
fn selectors_choose_the_claims_and_are_followed_as_labels_change() {
    let world = world();
    let in_stage =
        json!({"matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["dev"]}]});
    let spec = json!({
        "namespaceSelector": in_stage,
        "claimSelector": {"matchLabels": {"app": "db"}},
        "storageClassNames": ["gp3", "io2"],
        "defaults": {"backup": "daily"},
    });
    create(&world, "databases", spec);
    let selected = world.bind(world.spec().label("app", "db"));
    let other_app = world.bind(world.spec().label("app", "web"));
    let other_class = world.bind(world.spec().label("app", "db").class(Some("st1")));
    let other_namespace = world.bind(ClaimSpec::new(&world.another_namespace()).label("app", "db"));
    let both = format!("{},{}", world.namespace, other_namespace.namespace);
    let tagger = world.controller().flag("watch-namespace", both).start();
    world.settle(&tagger);
    world.assert_tags(&selected, &[("backup", "daily")]);
    [&other_app, &other_class, &other_namespace]
        .into_iter()
        .for_each(|claim| world.assert_tags(claim, &[]));

    other_app.label("app", Some("db"));
    world.expect_tags(&other_app, &[("backup", "daily")]);
    world
        .api
        .label(&world.namespace_path(), "stage", Some("dev"));
    world.expect_tags(&selected, &[]);
}

#[test]
fn the_higher_priority_wins_whatever_the_names() {
    let world = world();
    create(
        &world,
        "a",
        json!({"priority": 1, "enforced": {"winner": "a"}}),
    );
    let middle = create(
        &world,
        "m",
        json!({"priority": 2, "enforced": {"winner": "m"}}),
    );
    create(&world, "z", json!({"enforced": {"winner": "z"}}));
    let claim = world.claim(&[]);
    let _tagger = world.controller().start();
    world.expect_tags(&claim, &[("winner", "m")]);
    world.api.patch(&middle, json!({"spec": {"priority": -1}}));
    world.expect_tags(&claim, &[("winner", "a")]);
}

#[test]
fn a_missing_or_empty_required_key_warns_and_blocks_nothing() {
    let world = world();
    create(&world, "owners", json!({"required": ["owner"]}));
    let (missing, empty) = (world.claim(&[("a", "1")]), world.claim(&[("owner", "")]));
    let tagger = world.controller().start();
    world.expect_tags(&missing, &[("a", "1")]);
    for claim in [&missing, &empty] {
        claim.expect_event("RequiredTagMissing", &["owner"]);
    }
    tagger.expect_metric("problems", &[("reason", "RequiredTagMissing")], 2);
    missing.set_tags(&[("owner", "ops")]);
    tagger.expect_metric("problems", &[("reason", "RequiredTagMissing")], 1);
}

#[test]
fn a_broken_policy_says_why_removes_nothing_and_stalls_no_other() {
    let world = world();
    let broken = create(&world, "broken", json!({"defaults": {"payer": "platform"}}));
    let sound = create(&world, "sound", json!({"defaults": {"backup": "daily"}}));
    let claim = world.claim(&[]);
    let tagger = world.controller().start();
    world.expect_tags(&claim, &[("payer", "platform"), ("backup", "daily")]);

    world.api.patch(
        &broken,
        json!({"spec": {"defaults": {"payer": "{{ if }}"}}}),
    );
    assert_mentions(&expect_ready(&world, &broken, "False"), &["payer"]);
    world
        .api
        .patch(&sound, json!({"spec": {"defaults": {"backup": "weekly"}}}));
    world.expect_tags(&claim, &[("payer", "platform"), ("backup", "weekly")]);
    world.settle(&tagger);
    assert_eq!(world.aws.count(&Calls::action("DeleteTags")), 0);
}

#[test]
fn policies_that_cannot_be_read_keep_their_tags() {
    let world = world();
    create(
        &world,
        "billing",
        json!({"enforced": {"payer": "platform"}}),
    );
    let claim = world.claim(&[]);
    let tagger = world.controller().start();
    world.expect_tags(&claim, &[("payer", "platform")]);
    tagger.stop();

    claim.set_tags(&[("payer", "nobody"), ("later", "1")]);
    let tagger = world
        .controller()
        .user(&world.cluster.user(&rbac::full_without("tagpolicies")))
        .start();
    tagger.expect_metric("degraded", &[("capability", "policies")], 1);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("payer", "platform"), ("later", "1")]);
}

#[test]
fn explain_and_plan_name_the_policy() {
    let world = world();
    create(
        &world,
        "billing",
        json!({"enforced": {"payer": "platform"}}),
    );
    let claim = world.claim(&[("payer", "nobody")]);
    let policy = format!("{}-billing", world.namespace);
    for (command, code) in [
        (
            &["explain", &format!("{}/{}", claim.namespace, claim.name)][..],
            0,
        ),
        (&["plan"], 1),
    ] {
        assert_mentions(
            &world.command(command).run().expect_code(code).stdout,
            &["payer", "platform", &policy],
        );
    }
}

#[test]
fn the_crd_refuses_malformed_policies() {
    let world = world();
    world.api.install_crd(&CRD);
    let status = |spec| {
        let policy = manifest(&world, "tried", spec);
        world
            .api
            .try_request(
                http::Method::POST,
                &format!("{POLICIES}?dryRun=All"),
                Some(&policy),
            )
            .unwrap()
            .status
    };
    assert_eq!(status(json!({"priority": 1})), 201);
    assert_eq!(status(json!({"priority": "high"})), 422);
    assert_eq!(status(json!({"enforced": {"payer": ["a"]}})), 422);
    assert_eq!(
        status(json!({"claimSelector": {"matchExpressions": [{"key": "a", "operator": "Like"}]}})),
        422
    );
}
