//! What the chart's service account may do: enough for every feature that is on, and no more.

use std::collections::BTreeSet;

use pvc_tagger_testbed::cluster::rbac::{Rule, User};
use pvc_tagger_testbed::cluster::{EBS, OWNED, TAGS, csi};
use pvc_tagger_testbed::control_loops::ControlLoop;
use pvc_tagger_testbed::helm::{Manifests, Release, items};
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::tagger::{Launch, Tagger};
use pvc_tagger_testbed::{World, tools, wait};
use serde_json::{Value, json};

use super::{POLICY, create_policy, full_name, installed, read, release, render, sample};
use crate::applied::{APPLIED, expect_shown};

/// Each rule as `scope resource verbs [names]`, where the scope `*` is the whole cluster.
fn rights(manifests: &Manifests) -> BTreeSet<String> {
    let words = |list: &Value| {
        items(list)
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(",")
    };
    let mut rights = BTreeSet::new();
    for role in [manifests.all("ClusterRole"), manifests.all("Role")].concat() {
        let scope = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in items(&role["rules"]) {
            let [resources, verbs, names] =
                ["resources", "verbs", "resourceNames"].map(|field| words(&rule[field]));
            rights.insert(
                format!("{scope} {resources} {verbs} {names}")
                    .trim()
                    .to_owned(),
            );
        }
    }
    rights
}

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn rights_follow_the_features_and_the_watched_namespaces() {
    let everything = "* persistentvolumes get,list,watch,patch
        * persistentvolumeclaims get,list,watch
        * namespaces list,watch
        * storageclasses list,watch
        * statefulsets list,watch
        * tagpolicies list,watch
        * tagpolicies/status patch
        * events create,patch
        ops leases create
        ops leases get,update k8s-pvc-tagger";
    assert_eq!(rights(&render("{}")), lines(everything));

    let least = "* persistentvolumes get,list,watch
        payments persistentvolumeclaims get,list,watch
        search persistentvolumeclaims get,list,watch
        ops leases create
        ops leases get,update k8s-pvc-tagger";
    assert_eq!(
        rights(&render(&read("examples/values/least-privilege.yaml"))),
        lines(least)
    );

    let set_elsewhere = "
        watchNamespace: 'a, a,'
        extraArgs: {sources: 'namespaces,statefulsets', lease-lock-name: mine, lease-lock-namespace: locks}
        extraEnvs: {PVC_TAGGER_TAG_SNAPSHOTS: true}";
    let namespaced = "* persistentvolumes get,list,watch,patch
        * volumesnapshotcontents get,list,watch,patch
        * namespaces list,watch a
        a persistentvolumeclaims get,list,watch
        a statefulsets list,watch
        a events create,patch
        default events create,patch
        locks leases create
        locks leases get,update mine";
    assert_eq!(rights(&render(set_elsewhere)), lines(namespaced));

    let dry_run = rights(&render("{tagSnapshots: true, extraArgs: {dry-run: ''}}"));
    assert_eq!(dry_run.len(), 7);
    assert!(
        dry_run.iter().all(|right| right.ends_with("list,watch")),
        "{dry_run:?}"
    );

    let unprivileged = render("rbac: {create: false}");
    assert!(
        unprivileged
            .0
            .iter()
            .all(|object| object["metadata"]["namespace"] == "ops"),
        "{unprivileged:?}"
    );
    assert_eq!(rights(&unprivileged), BTreeSet::new());
}

#[test]
fn owner_kinds_bring_their_flag_and_their_rights() {
    let added = |values: &str| &rights(&render(values)) - &rights(&render("watchNamespace: a"));
    let values = "{watchNamespace: a, ownerKinds: [clusters.postgresql.cnpg.io, pods]}";
    assert_eq!(
        added(values),
        lines("a clusters list,watch \n a pods list,watch")
    );
    assert_eq!(
        added("{watchNamespace: a, extraArgs: {owner-kinds: pods}}"),
        lines("a pods list,watch")
    );

    let manifests = render("ownerKinds: [clusters.postgresql.cnpg.io, pods]");
    assert!(
        manifests
            .args()
            .contains(&"--owner-kinds=clusters.postgresql.cnpg.io,pods")
    );
    for (group, resource) in [("postgresql.cnpg.io", "clusters"), ("", "pods")] {
        let rule =
            json!({"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"]});
        assert!(
            items(&manifests.one("ClusterRole")["rules"]).any(|granted| *granted == rule),
            "{rule}"
        );
    }
    assert_ne!(sample().template("ownerKinds: ['*']").run().code, 0);
}

#[test]
fn the_right_to_patch_is_never_unconfined_unless_asked() {
    for (version, values, patches, confined) in [
        ("1.30.0-eks-1", "{}", true, true),
        ("1.29.9", "{}", false, false),
        ("1.29.9", "admissionPolicy: false", true, false),
        ("1.34.0", "recordOwnership: false", false, false),
    ] {
        let manifests = Manifests::from(
            sample()
                .template(values)
                .flag("kube-version", version)
                .run(),
        );
        let case = format!("{values} on {version}");
        assert_eq!(
            rights(&manifests).contains("* persistentvolumes get,list,watch,patch"),
            patches,
            "{case}"
        );
        assert_eq!(
            manifests.args().contains(&"--record-ownership=false"),
            !patches,
            "{case}"
        );
        assert_eq!(
            manifests.all("ValidatingAdmissionPolicyBinding").len(),
            usize::from(confined),
            "{case}"
        );
    }
}

/// Tries merge patches of one object with the token of the release's service account, changing nothing.
pub(super) struct Patcher(Launch);

impl Patcher {
    fn new(world: &World, release: &Release, kind: &str, name: &str) -> Self {
        Self::as_user(
            &world
                .cluster
                .service_account(&release.namespace, &full_name(release)),
            kind,
            name,
        )
    }

    pub(super) fn as_user(user: &User, kind: &str, name: &str) -> Self {
        let kubectl = Launch::new(tools::KUBECTL.path().unwrap()).user(user);
        Self(kubectl.args(["patch", kind, name, "--type=merge", "--dry-run=server"]))
    }

    /// The server's refusal; empty if there is none.
    fn refusal(&self, patch: &Value) -> String {
        let output = self.0.clone().flag("patch", patch.to_string()).run();
        if output.code == 0 {
            String::new()
        } else {
            output.stderr
        }
    }

    /// Waits, because a new admission policy takes a moment to apply.
    #[track_caller]
    pub(super) fn expect_confined(&self, patch: &Value) {
        wait::for_ok(&format!("{patch} to be refused"), || {
            match self.refusal(patch) {
                refusal if refusal.contains("may change only the annotation k8s-pvc-tagger/") => {
                    Ok(())
                }
                other => Err(other),
            }
        });
    }
}

#[test]
fn the_token_can_change_only_the_record_of_a_volume() {
    let world = crate::world();
    let release = release(&world);
    release.apply(&world.cluster, "installCRD: false");
    let claim = world.bind(world.spec().volume_annotation(OWNED, "{}"));
    let patcher = Patcher::new(&world, &release, "pv", &claim.volume);

    let hand_over = json!({"spec": {"claimRef": {"name": "another"}}});
    for patch in [
        &hand_over,
        &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}, "metadata": {"annotations": {OWNED: "new"}}}),
        &json!({"metadata": {"annotations": {"other": "added"}}}),
        &json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "changed"}}}),
        &json!({"metadata": {"annotations": null}}),
        &json!({"metadata": {"labels": null}}),
        &json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        &json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]}}),
    ] {
        patcher.expect_confined(patch);
    }
    for record in [json!("new"), Value::Null] {
        assert_eq!(
            patcher.refusal(&json!({"metadata": {"annotations": {OWNED: record}}})),
            ""
        );
    }
    // Nobody else is held back.
    world.api.patch(&claim.volume_path(), hand_over);
}

#[test]
fn the_token_can_change_only_the_applied_annotation_of_a_claim_and_only_when_asked() {
    assert!(
        rights(&render("annotateClaims: true"))
            .contains("* persistentvolumeclaims get,list,watch,patch")
    );
    let too_old = sample()
        .template("annotateClaims: true")
        .flag("kube-version", "1.29.9")
        .run();
    assert!(
        too_old
            .expect_code(1)
            .stderr
            .contains("admissionPolicy=false")
    );

    let world = crate::world();
    let release = release(&world);
    let values = format!(
        "{{installCRD: false, annotateClaims: true, watchNamespace: {}}}",
        world.namespace
    );
    release.apply(&world.cluster, &values);
    let claim = world.claim(&[("team", "a")]);
    let Patcher(kubectl) = Patcher::new(&world, &release, "pvc", &claim.name);
    let patcher = Patcher(kubectl.flag("namespace", &world.namespace));
    for patch in [
        json!({"metadata": {"annotations": {TAGS: "team=b", APPLIED: "{}"}}}),
        json!({"metadata": {"annotations": {OWNED: "{}"}}}),
        json!({"metadata": {"labels": {"tier": "gold"}}}),
    ] {
        patcher.expect_confined(&patch);
    }
    let volume_patcher = Patcher::new(&world, &release, "pv", &claim.volume);
    volume_patcher.expect_confined(&json!({"metadata": {"annotations": {APPLIED: "{}"}}}));

    let tagger = installed(&world, &release).start();
    expect_shown(&world, &claim, json!({"team": "a"}));
    expect_nothing_missing(&world, &release, &tagger);
}

#[test]
fn a_borrowed_account_is_confined_unless_it_provisions_volumes() {
    let world = crate::world();
    let release = release(&world);
    let name = full_name(&release);
    world.api.create(
        &format!("{}/serviceaccounts", world.namespace_path()),
        json!({"metadata": {"name": name}}),
    );
    release.apply(
        &world.cluster,
        &format!("{{installCRD: false, serviceAccount: {{create: false, name: {name}}}}}"),
    );
    let patcher = Patcher::new(&world, &release, "pv", &world.claim(&[]).volume);
    let resize = json!({"spec": {"capacity": {"storage": "20Gi"}}});
    patcher.expect_confined(&resize);

    world
        .cluster
        .service_account(&world.namespace, &name)
        .grant(&[Rule::new("", "persistentvolumes", &["create"])]);
    assert_eq!(patcher.refusal(&resize), "");
}

#[track_caller]
fn expect_nothing_missing(world: &World, release: &Release, tagger: &Tagger) {
    installed(world, release).arg("doctor").run().expect_code(0);
    tagger.expect_metric("leader", &[], 1);
    tagger.expect_metric("degraded", &[], 0);
}

#[test]
fn a_namespaced_installation_tags_inherits_and_reports_with_its_own_token() {
    let world = crate::world();
    let (release, second) = (release(&world), world.another_namespace());
    release.apply(
        &world.cluster,
        &format!(
            "{{installCRD: false, watchNamespace: '{},{second}'}}",
            world.namespace
        ),
    );
    let tagger = installed(&world, &release).start();

    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("site=oslo"));
    let claim = world.claim(&[("team", "a")]);
    world.expect_tags(&claim, &[("site", "oslo"), ("team", "a")]);
    claim.expect_event("TagsUpdated", &[]);
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("{broken"));
    world
        .api
        .expect_event("default", &world.namespace, "UnreadableTags", &[]);
    assert_eq!(claim.sources()["team"], "claim");
    expect_nothing_missing(&world, &release, &tagger);
}

/// Creates a volume and a claim that do not name each other, and leaves their binding to the controller manager.
fn offer_and_claim(world: &World, volume: &str) {
    let mut spec = csi(EBS, volume);
    spec["accessModes"] = json!(["ReadWriteOnce"]);
    spec["capacity"] = json!({"storage": "1Gi"});
    spec["storageClassName"] = json!("fast");
    world.api.create(
        "/api/v1/persistentvolumes",
        json!({"metadata": {"name": "offered"}, "spec": spec}),
    );
    let size = json!({"requests": {"storage": "1Gi"}});
    let claim = json!({
        "metadata": {"name": "data-db-0", "annotations": {TAGS: "team=a"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": size, "storageClassName": "fast"},
    });
    world.api.create(
        &format!("{}/persistentvolumeclaims", world.namespace_path()),
        claim,
    );
}

fn create_sources(world: &World) {
    world
        .api
        .annotate(&world.namespace_path(), TAGS, Some("namespace=yes"));
    let class = json!({"metadata": {"name": "fast", "annotations": {TAGS: "class=yes"}}, "provisioner": EBS});
    world
        .api
        .create("/apis/storage.k8s.io/v1/storageclasses", class);
    let labels = json!({"app": "db"});
    let set = json!({
        "metadata": {"name": "db", "annotations": {TAGS: "set=yes"}},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "localhost/db"}]}},
            "volumeClaimTemplates": [{
                "metadata": {"name": "data"},
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
            }],
        },
    });
    world.api.create(
        &format!("/apis/apps/v1/namespaces/{}/statefulsets", world.namespace),
        set,
    );
    create_policy(world);
}

#[test]
fn a_full_installation_tags_a_volume_that_the_real_controller_bound_and_its_snapshot() {
    let world = crate::private_world();
    let _binder = ControlLoop::controllers(&world.cluster, &["persistentvolume-binder"]);
    let release = release(&world);
    release.apply(
        &world.cluster,
        "{tagSnapshots: true, defaultTags: {claim: '{{ .Name }}'}}",
    );
    create_sources(&world);
    let (volume, snapshot) = (aws_id("vol"), aws_id("snap"));
    world.aws.add(&volume, &[]);
    world.aws.add(&snapshot, &[]);
    let content = world.snapshot_content(EBS, json!({"volumeHandle": volume}), Some(&snapshot));
    let tagger = installed(&world, &release).start();

    offer_and_claim(&world, &volume);
    let inherited = ["namespace", "class", "set", "policy"].map(|source| (source, "yes"));
    let expected = [&inherited[..], &[("claim", "data-db-0"), ("team", "a")]].concat();
    world.aws.expect_tags(&volume, &expected);
    let annotations =
        &world.api.get("/api/v1/persistentvolumes/offered")["metadata"]["annotations"];
    assert_eq!(annotations["pv.kubernetes.io/bound-by-controller"], "yes");
    assert!(annotations[OWNED].is_string(), "{annotations}");
    world
        .api
        .expect_event(&world.namespace, "data-db-0", "TagsUpdated", &[]);
    wait::until_eq("the policy's status", json!("True"), || {
        world.api.get(POLICY)["status"]["conditions"][0]["status"].take()
    });

    world.aws.expect_tags(&snapshot, &expected);
    assert!(world.api.get(&content)["metadata"]["annotations"][OWNED].is_string());
    Patcher::new(
        &world,
        &release,
        "volumesnapshotcontents",
        content.rsplit('/').next().unwrap(),
    )
    .expect_confined(&json!({"spec": {"deletionPolicy": "Retain"}}));
    expect_nothing_missing(&world, &release, &tagger);
}
