//! Mistakes come back as warnings, and the object is admitted.

use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::webhook::{Webhook, review_of_claim};
use serde_json::{Value, json};

use super::{Guarded, claim, stateful_set};
use crate::{assert_mentions, policies, private_world, world};

#[test]
fn each_kind_of_object_is_warned_of_its_mistakes() {
    let world = private_world();
    policies::create(
        &world,
        "values",
        json!({"rules": {"env": {"values": ["prod"]}}}),
    );
    let guarded = Guarded::start_in(world);
    let world = &guarded.world;

    assert_eq!(guarded.warnings(&claim("data", "env=prod")), "");
    assert_mentions(
        &guarded.warnings(&claim("data", "env=banana,Name=db")),
        &["Warning:", "banana", "prod", "Name"],
    );
    let mut misspelt = claim("data", "{}");
    misspelt["metadata"]["annotations"] = json!({"pvc-tagger.io/tags": "team=a"});
    assert_mentions(&guarded.warnings(&misspelt), &["pvc-tagger.io/tags", TAGS]);

    let mut set = stateful_set("aws:team=a");
    set["metadata"]["annotations"] = json!({TAGS: "Name=db"});
    let warnings = guarded.warnings(&set);
    assert_mentions(&warnings, &["aws:team", "Name"]);
    assert_eq!(warnings.lines().count(), 2, "{warnings}");

    let annotate = |tags: &str| {
        let arguments = [
            "annotate",
            "--dry-run=server",
            "namespace",
            &world.namespace,
            &format!("{TAGS}={tags}"),
        ];
        guarded.kubectl(&arguments).run().expect_code(0).stderr
    };
    assert_mentions(&annotate("env=banana"), &["banana", "prod"]);
    assert_eq!(
        annotate("env={{ .Labels.env }}"),
        "",
        "only a real claim shows what a template gives"
    );

    let metadata = json!({"name": "fast", "annotations": {TAGS: "tier={{ nonsense"}});
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "ebs.csi.aws.com"});
    assert_mentions(&guarded.warnings(&class), &["tier", "StorageClass fast"]);

    let policy = policies::manifest(world, "broken", json!({"rules": {"env": {"pattern": "("}}}));
    assert_mentions(
        &guarded.warnings(&policy),
        &["will not be Ready", "spec.rules"],
    );
    assert!(
        guarded
            .tagger
            .metric("admission_reviews_total", &[("result", "warned")])
            >= 6.0
    );
}

#[test]
fn a_parent_that_was_only_tried_out_is_forgotten() {
    let world = private_world();
    policies::create(&world, "needs", json!({"required": ["team"]}));
    let guarded = Guarded::start_in(world);

    let arguments = [
        "annotate",
        "--dry-run=server",
        "namespace",
        &guarded.world.namespace,
        &format!("{TAGS}=team=a"),
    ];
    guarded.kubectl(&arguments).run().expect_code(0);
    let mut set = stateful_set("{}");
    set["metadata"]["annotations"] = json!({TAGS: "team=a"});
    assert_eq!(guarded.warnings(&set), "");

    assert_mentions(&guarded.warnings(&claim("data-db-0", "{}")), &["team"]);
}

#[test]
fn warnings_are_few_and_safe_to_print() {
    let guarded = Guarded::start();
    let tags: serde_json::Map<_, _> = (0..20)
        .map(|number| (format!("aws:\u{1b}[2J{number}"), json!("x")))
        .collect();
    let warnings = guarded.warnings(&claim("data", &json!(tags).to_string()));
    assert_eq!(warnings.lines().count(), 9, "{warnings}");
    assert!(!warnings.contains('\u{1b}'));
    assert_mentions(&warnings, &["more"]);
}

#[test]
fn a_claim_is_judged_with_the_tags_of_its_owner() {
    let (world, webhook) = (world(), Webhook::with_certificate());
    policies::create(&world, "needs", json!({"required": ["team"]}));
    let owner = json!({"metadata": {"name": "database", "annotations": {TAGS: "team=a"}}});
    let uid = world
        .api
        .create(&format!("{}/configmaps", world.namespace_path()), owner)["metadata"]["uid"]
        .take();
    let controller = world
        .controller()
        .flag("owner-kinds", "configmaps")
        .user(&world.cluster.admin());
    let _tagger = webhook.attach(controller).start();
    let answer = |claim: &Value| {
        webhook
            .post(review_of_claim(&world.namespace, claim))
            .unwrap()
            .body
    };

    let mut owned = claim("data", "{}");
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "database", "uid": uid}]);
    assert!(!answer(&owned).contains("warnings"), "{}", answer(&owned));
    assert_mentions(&answer(&claim("data", "{}")), &["warnings", "team"]);
}
