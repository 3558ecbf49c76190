//! Installing, upgrading, taking over from k8s-pvc-tagger, rolling back and uninstalling.

use pvc_tagger_testbed::helm::{Manifests, Release, helm};
use pvc_tagger_testbed::{World, wait};
use serde_json::json;

use super::{
    POLICY, create_policy, deployment_path, full_name, installed, kubectl, path, read, release,
};

const CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tagpolicies.pvc-tagger.io";

/// The names of the objects in `manifests` that the cluster holds.
fn present(world: &World, manifests: &Manifests) -> Vec<String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests.0});
    let get = kubectl(world)
        .args(["get", "--filename=-", "--output=name", "--ignore-not-found"])
        .stdin(list.to_string());
    get.run()
        .expect_code(0)
        .stdout
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn install_upgrade_and_uninstall_leave_only_the_crd_its_policies_and_the_tags() {
    let world = crate::private_world();
    let release = release(&world);
    let output = release.apply(&world.cluster, "{}");
    let account = format!("{}/{}", world.namespace, full_name(&release));
    assert!(
        output.stdout.contains(&account),
        "the notes name the account: {}",
        output.stdout
    );
    assert!(
        output.stdout.contains("set image.repository"),
        "{}",
        output.stdout
    );
    create_policy(&world);

    let values =
        "{defaultTags: {env: prod}, networkPolicy: {enabled: true}, dashboard: {enabled: true}}";
    release.apply(&world.cluster, values);
    let manifests = release.render(values);
    assert_eq!(present(&world, &manifests).len(), manifests.0.len());
    let (claim, tagger) = (world.claim(&[]), installed(&world, &release).start());
    let tags = [("env", "prod"), ("policy", "yes")];
    world.expect_tags(&claim, &tags);

    // A second release neither trips over the CRD nor takes it.
    let second = Release::new(path("helm"), "second", &world.another_namespace());
    second.apply(&world.cluster, "{}");
    assert_eq!(
        world.api.get(CRD)["metadata"]["annotations"]["meta.helm.sh/release-name"],
        release.name
    );

    release
        .command("uninstall", &world.cluster)
        .run()
        .expect_code(0);
    tagger.stop();
    let kept =
        ["customresourcedefinition.apiextensions.k8s.io/tagpolicies.pvc-tagger.io".to_owned()];
    wait::until_eq("the release's objects", kept.to_vec(), || {
        present(&world, &manifests)
    });
    assert!(world.api.find(POLICY).is_some());
    world.assert_tags(&claim, &tags);

    release.apply(&world.cluster, "{}");
    assert!(world.api.find(POLICY).is_some());
}

#[test]
fn a_k8s_pvc_tagger_release_is_taken_over_in_place_and_can_be_rolled_back() {
    let world = crate::world();
    let ours = release(&world);
    let previous = Release::new(
        path("tests/e2e/chart/previous"),
        &ours.name,
        &ours.namespace,
    );
    // The CRD would be seen by every other test in the shared cluster.
    let values = read("tests/e2e/chart/previous/values.yaml");
    let values = format!(
        "{values}watchNamespace: {}\ninstallCRD: false\n",
        world.namespace
    );
    previous.apply(&world.cluster, &values);
    let account = format!(
        "{}/serviceaccounts/{}",
        world.namespace_path(),
        full_name(&ours)
    );
    let service = format!("{}/services/{}", world.namespace_path(), full_name(&ours));
    let deployment = deployment_path(&ours);
    let uids = || {
        [&account, &service, &deployment].map(|path| world.api.get(path)["metadata"]["uid"].take())
    };
    let pod = || world.api.get(&deployment)["spec"]["template"]["spec"].take();
    let (uids_before, pod_before) = (uids(), pod());

    let reuse = ours
        .command("upgrade", &world.cluster)
        .arg(&ours.chart)
        .arg("--reuse-values")
        .run()
        .expect_code(1);
    assert!(
        reuse.stderr.contains("--reset-then-reuse-values"),
        "{}",
        reuse.stderr
    );
    ours.apply(&world.cluster, &values);
    assert_eq!(uids(), uids_before);
    assert!(
        world.api.get(&account)["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]
            .is_string()
    );
    let containers = pod()["containers"].take();
    assert_eq!(containers.as_array().unwrap().len(), 1);
    assert_eq!(
        containers[0]["image"],
        concat!("localhost/pvc-tagger:", env!("CARGO_PKG_VERSION"))
    );

    let tagger = installed(&world, &ours).start();
    let claim = world.bind(
        world
            .spec()
            .name("data")
            .label("team", "a")
            .tags(&[("Name", "db")]),
    );
    world.expect_tags(
        &claim,
        &[
            ("Name", "db"),
            ("claim", "data"),
            ("cluster", "blue"),
            ("team", "a"),
        ],
    );
    let lease = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/k8s-pvc-tagger",
        world.namespace
    );
    assert_eq!(world.api.get(&lease)["spec"]["holderIdentity"], "pod-1");
    tagger.expect_metric("degraded", &[], 0);
    let settings = format!("--from-deployment={}/{}", ours.namespace, full_name(&ours));
    let explained = world
        .command(&["explain", &format!("{}/data", world.namespace), &settings])
        .run()
        .expect_code(0);
    assert!(
        explained.stdout.contains("blue") && explained.stderr.is_empty(),
        "{explained:#?}"
    );
    tagger.stop();

    ours.command("rollback", &world.cluster)
        .run()
        .expect_code(0);
    assert_eq!((uids(), pod()), (uids_before, pod_before));
}

#[test]
fn a_rollback_after_an_image_swap_and_an_upgrade_works_as_the_migration_page_says() {
    let world = crate::world();
    let ours = release(&world);
    Release::new(
        path("tests/e2e/chart/previous"),
        &ours.name,
        &ours.namespace,
    )
    .apply(&world.cluster, "{}");
    let image = || {
        world.api.get(&deployment_path(&ours))["spec"]["template"]["spec"]["containers"][0]["image"]
            .take()
    };
    let image_before = image();

    let swap = concat!(
        "k8s-pvc-tagger=localhost/pvc-tagger:",
        env!("CARGO_PKG_VERSION")
    );
    let set_image = kubectl(&world).args(["set", "image", "deployment", &full_name(&ours), swap]);
    set_image
        .flag("namespace", &ours.namespace)
        .run()
        .expect_code(0);
    ours.apply(
        &world.cluster,
        &format!("{{installCRD: false, watchNamespace: {}}}", world.namespace),
    );

    let mut rollback = ours.command("rollback", &world.cluster).arg("1");
    let applies_on_the_server = !helm()
        .args(["version", "--short"])
        .run()
        .stdout
        .starts_with("v3.");
    if applies_on_the_server {
        crate::assert_mentions(
            &rollback.run().expect_code(1).stderr,
            &["conflict with \"kubectl-set\""],
        );
        rollback = rollback.arg("--force-conflicts");
    }
    rollback.run().expect_code(0);
    assert_eq!(image(), image_before);
}

#[test]
fn a_pause_outlasts_upgrade_rollback_and_uninstall() {
    let world = crate::world();
    let release = release(&world);
    let values = format!("watchNamespace: {}\ninstallCRD: false\n", world.namespace);
    release.apply(&world.cluster, &values);
    let lease = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/k8s-pvc-tagger",
        world.namespace
    );
    assert!(
        world.api.find(&lease).is_none(),
        "the Lease is not the chart's to create"
    );

    let tagger = installed(&world, &release).start();
    tagger.expect_metric("leader", &[], 1);
    let orders = json!({"pause": "for the upgrade"}).to_string();
    world.api.patch(
        &lease,
        json!({"metadata": {"annotations": {"pvc-tagger.io/orders": orders}}}),
    );
    let annotations = || world.api.get(&lease)["metadata"]["annotations"].take();
    wait::until("the pause to be confirmed", || {
        annotations()["pvc-tagger.io/status"].is_string()
    });
    tagger.stop();
    let before = annotations();

    release.apply(&world.cluster, &format!("{values}holdChanges: 20"));
    assert_eq!(annotations(), before);
    let upgraded = installed(&world, &release).start();
    upgraded.expect_metric("paused", &[], 1);
    upgraded.stop();

    for verb in ["rollback", "uninstall"] {
        release.command(verb, &world.cluster).run().expect_code(0);
        assert_eq!(annotations()["pvc-tagger.io/orders"], orders, "{verb}");
    }
}
