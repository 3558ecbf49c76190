//! Tags from a claim's owners, and from a StatefulSet over its claim template.

use pvc_tagger_testbed::World;
use pvc_tagger_testbed::cluster::rbac::Rule;
use pvc_tagger_testbed::cluster::{Claim, IGNORE, TAGS, rbac};
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use crate::{assert_mentions, offline, world};

/// An operator with an API group of its own. Its kind `Db` has a plural that cannot be guessed.
struct Operator<'a> {
    world: &'a World,
    group: String,
}

impl<'a> Operator<'a> {
    fn absent(world: &'a World) -> Self {
        Self {
            world,
            group: format!("{}.example.com", world.namespace),
        }
    }

    fn installed(world: &'a World) -> Self {
        let operator = Self::absent(world);
        operator.install();
        operator
    }

    fn install(&self) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1beta2", "served": true, "storage": true, "schema": schema});
        let names = json!({"kind": "Db", "plural": "databases"});
        let spec = json!({"group": self.group, "scope": "Namespaced", "names": names, "versions": [version]});
        self.world
            .api
            .install_crd(&json!({"metadata": {"name": self.kind()}, "spec": spec}));
    }

    fn kind(&self) -> String {
        format!("databases.{}", self.group)
    }

    fn flag(&self) -> String {
        format!("--owner-kinds={}", self.kind())
    }

    fn controller(&self) -> Launch {
        self.world
            .controller()
            .arg(self.flag())
            .user(&self.world.cluster.admin())
    }

    fn manifest(&self, name: &str, tags: &str) -> Value {
        let metadata = json!({"name": name, "namespace": self.world.namespace, "labels": {"app": name}, "annotations": {TAGS: tags}});
        // Such a status would not parse as a claim's, so it shows if more than the metadata is read.
        json!({"apiVersion": format!("{}/v1beta2", self.group), "kind": "Db", "metadata": metadata, "status": {"phase": 1}})
    }

    /// Returns its path.
    fn create(&self, name: &str, tags: &str) -> String {
        let collection = format!(
            "/apis/{}/v1beta2/namespaces/{}/databases",
            self.group, self.world.namespace
        );
        self.world
            .api
            .create(&collection, self.manifest(name, tags));
        format!("{collection}/{name}")
    }
}

fn adopt(world: &World, owner: &str, dependent: &str) {
    let owner = world.api.get(owner);
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let link =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
    world
        .api
        .patch(dependent, json!({"metadata": {"ownerReferences": [link]}}));
}

fn owned_claim(world: &World, owner: &str) -> Claim {
    let claim = world.bind(world.spec());
    adopt(world, owner, &claim.path());
    claim
}

/// Creates the set `pg` with the claim template `data`, and returns its path.
fn stateful_set(world: &World, metadata: Value, template_tags: &str) -> String {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    let mut set = json!({
        "metadata": metadata,
        "spec": {
            "selector": {"matchLabels": {"app": "pg"}},
            "template": {"metadata": {"labels": {"app": "pg"}}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data", "annotations": {TAGS: template_tags}}, "spec": claim}],
        },
    });
    set["metadata"]["name"] = json!("pg");
    world.create(
        &format!("/apis/apps/v1/namespaces/{}/statefulsets", world.namespace),
        set,
    )
}

#[test]
fn tags_follow_a_chain_of_owners_and_outlast_them() {
    let world = world();
    let operator = Operator::installed(&world);
    let outer = operator.create("outer", "team=a,tier=outer");
    let inner = operator.create("inner", "tier=inner,of={{ .Owner.Kind }}/{{ .Owner.Name }}");
    adopt(&world, &outer, &inner);
    let claim = owned_claim(&world, &inner);
    let controller = operator.controller().arg("--copy-owner-labels=app");
    let tagger = controller.clone().start();
    world.expect_tags(
        &claim,
        &[
            ("app", "outer"),
            ("of", "Db/outer"),
            ("team", "a"),
            ("tier", "inner"),
        ],
    );
    assert_eq!(claim.sources()["tier"], "owner");

    world.api.annotate(&outer, TAGS, Some("{broken"));
    assert_eq!(
        world
            .api
            .expect_event(&world.namespace, "outer", "UnreadableTags", &["Db outer"])
            .kind,
        "Db"
    );
    world.api.annotate(&outer, TAGS, Some("team=b"));
    let last = [
        ("app", "outer"),
        ("of", "Db/outer"),
        ("team", "b"),
        ("tier", "inner"),
    ];
    world.expect_tags(&claim, &last);
    tagger.expect_log(&[&format!("Db/{}/outer", world.namespace)]);

    // Another object of the same name is not the owner.
    world.api.delete(&outer);
    operator.create("outer", "team=impostor");
    world.settle(&tagger);
    tagger.stop();
    world.settle(&controller.start());
    world.assert_tags(&claim, &last);
}

#[test]
fn a_kind_may_be_installed_later_and_reaches_claims_through_their_statefulset() {
    let world = world();
    let operator = Operator::absent(&world);
    let claim = world.bind(world.spec().name("data-pg-0").tags(&[("own", "1")]));
    let set = stateful_set(&world, json!({}), "{}");
    let tagger = operator.controller().start();
    world.expect_tags(&claim, &[("own", "1")]);
    tagger.expect_metric("degraded", &[("capability", "owners")], 1);

    operator.install();
    let owner = operator.create("orders", "team=a");
    adopt(&world, &owner, &set);
    world.expect_tags(&claim, &[("own", "1"), ("team", "a")]);
    tagger.expect_metric("degraded", &[("capability", "owners")], 0);

    world.api.annotate(&owner, IGNORE, Some(""));
    tagger.expect_metric("pvc_ignored_total", &[], 1);
}

#[test]
fn a_forbidden_kind_freezes_its_tags_until_it_is_granted() {
    let world = world();
    let owner = json!({"metadata": {"name": "orders", "annotations": {TAGS: "team=a"}}});
    let owner = world.create(
        &format!("/api/v1/namespaces/{}/configmaps", world.namespace),
        owner,
    );
    let claim = owned_claim(&world, &owner);
    let flags = [
        "--owner-kinds=configmaps",
        "--default-tags=team=flag,of={{ .Owner.Name }}",
    ];
    let tagger = world
        .controller()
        .args(flags)
        .user(&world.cluster.admin())
        .start();
    world.expect_tags(&claim, &[("of", "orders"), ("team", "a")]);
    tagger.stop();

    world.api.annotate(&owner, TAGS, Some("team=b"));
    let user = world.cluster.user(&rbac::full());
    let tagger = world.controller().args(flags).user(&user).start();
    tagger.expect_metric("degraded", &[("capability", "owners")], 1);
    world.settle(&tagger);
    world.assert_tags(&claim, &[("of", "orders"), ("team", "a")]);
    let checkup = world
        .command(&["doctor"])
        .args(flags)
        .user(&user)
        .run()
        .expect_code(1)
        .stdout;
    assert_mentions(&checkup, &["resources: [configmaps]"]);

    user.grant(&[Rule::new("", "configmaps", &["list", "watch"])]);
    world.expect_tags(&claim, &[("of", "orders"), ("team", "b")]);
}

#[test]
fn commands_show_the_chain_and_preview_an_owners_manifest() {
    let world = world();
    let operator = Operator::installed(&world);
    let (outer, inner) = (
        operator.create("outer", "team=a"),
        operator.create("inner", "{}"),
    );
    adopt(&world, &outer, &inner);
    let claim = owned_claim(&world, &inner);
    let name = format!("{}/{}", claim.namespace, claim.name);
    let explain = world.command(&["explain", &name, &operator.flag()]);
    assert_mentions(
        &explain.run().expect_code(0).stdout,
        &["Db inner, owned by Db outer", "team = a"],
    );

    let edit = operator.manifest("outer", "team=proposed").to_string();
    let plan = world
        .command(&["plan", &operator.flag(), "-f", "-"])
        .stdin(edit)
        .run();
    assert_mentions(&plan.stdout, &["team", "proposed"]);

    world.api.delete(&outer);
    let explained = explain.arg("--output=json").run().expect_code(0).json();
    assert_eq!(
        explained["owners"],
        json!([{"kind": "Db", "name": "inner"}])
    );
    assert_eq!(explained["ownersIncomplete"], "Db outer is gone");

    let kinds = format!(
        "--owner-kinds=database.{},nodes,things.absent.example.com",
        operator.group
    );
    let checkup = world
        .command(&["doctor", &kinds])
        .run()
        .expect_code(1)
        .stdout;
    assert_mentions(
        &checkup,
        &[
            "[databases]",
            "claim's namespace",
            "absent.example.com is not installed",
        ],
    );
}

#[test]
fn render_applies_and_checks_the_owners_in_its_input() {
    let input = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orders-1
  ownerReferences: [{apiVersion: example.com/v1, kind: Proxy, name: orders, uid: saved}]
---
apiVersion: example.com/v1
kind: Proxy
metadata:
  name: orders
  annotations: {k8s-pvc-tagger/tags: 'of={{ .Owner.Name }}'}
spec:
  volumeClaimTemplate:
    metadata: {annotations: {k8s-pvc-tagger/tags: own=1}}
";
    let render = |input: &str| {
        offline(&["render", "--owner-kinds=proxies.example.com", "-f", "-"]).stdin(input)
    };
    let claims = render(input)
        .arg("--output=json")
        .run()
        .expect_code(0)
        .json()["claims"]
        .take();
    assert_eq!(
        [&claims[0]["tags"], &claims[1]["tags"]],
        [
            &json!({"of": "orders"}),
            &json!({"of": "orders", "own": "1"})
        ]
    );

    let mistyped = render(&input.replace(".Owner.Name", ".Owner.Nmae"))
        .run()
        .expect_code(1);
    assert_mentions(&mistyped.stdout, &["Proxy orders", ".Nmae"]);
    let (claim_alone, _) = input.split_once("---").unwrap();
    assert_mentions(
        &render(claim_alone)
            .arg("--strict")
            .run()
            .expect_code(1)
            .stderr,
        &["lacks owners", "Proxy orders"],
    );
}

#[test]
fn what_cannot_be_a_kind_is_refused() {
    for kind in [
        "Cluster.postgresql.cnpg.io",
        "postgresql.cnpg.io/v1",
        "*",
        "clusters..io",
    ] {
        let refusal = offline(&["render", "-f", "-"])
            .flag("owner-kinds", kind)
            .run()
            .expect_code(2)
            .stderr;
        assert_mentions(&refusal, &[kind, "clusters.postgresql.cnpg.io"]);
    }
}

#[test]
fn a_statefulset_is_warned_of_its_template_and_can_override_it() {
    const OVERRIDE: &str = "k8s-pvc-tagger/override-claim-templates";
    let world = world();
    let set = stateful_set(
        &world,
        json!({"annotations": {TAGS: "team=new"}}),
        "team=old,tier=gold",
    );
    let copy = world.bind(
        world
            .spec()
            .name("data-pg-0")
            .annotation(TAGS, "team=old,tier=gold"),
    );
    let edited = world.bind(world.spec().name("data-pg-1").annotation(TAGS, "team=mine"));
    let tagger = world.controller().start();
    world.expect_tags(&copy, &[("team", "old"), ("tier", "gold")]);
    world.api.expect_event(
        &world.namespace,
        "pg",
        "ClaimTemplateWins",
        &["team", OVERRIDE],
    );
    world.settle(&tagger);
    assert_mentions(
        &world.command(&["plan"]).run().expect_code(0).stdout,
        &[OVERRIDE],
    );
    world.command(&["audit"]).run().expect_code(0);

    world.api.annotate(&set, OVERRIDE, Some("true"));
    world.expect_tags(&copy, &[("team", "new"), ("tier", "gold")]);
    world.settle(&tagger);
    world.assert_tags(&edited, &[("team", "mine")]);
    world.api.annotate(&set, OVERRIDE, None);
    world.expect_tags(&copy, &[("team", "old"), ("tier", "gold")]);
}

#[test]
fn a_claim_may_have_both_an_owner_and_an_unused_condition() {
    let world = world();
    let operator = Operator::installed(&world);
    let claim = owned_claim(&world, &operator.create("db", "team=a"));
    claim.set_unused(true, "2020-01-01T00:00:00Z");
    world.aws.detach(&claim.resource);
    let unmarked = operator.controller().start();
    world.expect_tags(&claim, &[("team", "a")]);
    unmarked.stop();

    world.aws.remove_tag(&claim.resource, "team");
    let tagger = operator
        .controller()
        .args(["--lifecycle-tags", "--unused-after=0s"])
        .start();
    tagger.expect_log(&["Changed tags", "pvc-tagger-unused-since"]);
    claim.set_unused(false, "2020-01-02T00:00:00Z");
    world.expect_tags(&claim, &[("team", "a")]);
}
