//! The forms in which it is handed out: the packaged chart, the plain manifests and the krew manifest.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pvc_tagger_testbed::helm::{Manifests, Release, items};
use pvc_tagger_testbed::reaper::scratch_dir;
use pvc_tagger_testbed::tagger::Launch;
use serde_json::{Value, json};

use super::access::Patcher;
use super::{create_policy, installed, kubectl, package, path, pod_of, read};

#[test]
fn the_packaged_chart_installs_a_controller_that_tags() {
    let world = crate::private_world();
    let directory = scratch_dir();
    let release = Release::new(
        package(directory.path()),
        &world.namespace,
        &world.namespace,
    );
    release.apply(&world.cluster, "defaultTags: {claim: '{{ .Name }}'}");
    create_policy(&world);

    let tagger = installed(&world, &release).start();
    let claim = world.bind(world.spec().name("data"));
    world.expect_tags(&claim, &[("claim", "data"), ("policy", "yes")]);
    tagger.expect_metric("degraded", &[], 0);

    // These are made from the chart's other files, and would render empty without them.
    let monitoring = "{dashboard: {enabled: true}, prometheusRule: {enabled: true}}";
    assert_eq!(
        release.render(monitoring).0,
        super::release(&world).render(monitoring).0
    );
}

/// Objects by kind and name, since their order depends on the version of Helm.
fn by_name(objects: Vec<Value>) -> BTreeMap<String, Value> {
    objects
        .into_iter()
        .map(|object| {
            (
                format!("{} {}", object["kind"], object["metadata"]["name"]),
                object,
            )
        })
        .collect()
}

fn without_helms_marks(mut object: Value) -> Value {
    for field in ["labels", "annotations"] {
        if let Some(marks) = object["metadata"]
            .get_mut(field)
            .and_then(Value::as_object_mut)
        {
            marks.retain(|key, _| {
                !key.starts_with("helm.sh/") && key != "app.kubernetes.io/managed-by"
            });
        }
    }
    object
}

#[test]
fn the_plain_manifests_are_the_chart_with_its_defaults() {
    let template = Release::new(path("helm"), "k8s-pvc-tagger", "pvc-tagger").template("{}");
    let Manifests(rendered) = template.flag("kube-version", "1.30.0").run().into();
    let expected = by_name(rendered.into_iter().map(without_helms_marks).collect());
    let plain = by_name(serde_saphyr::from_multiple(&read("manifests/pvc-tagger.yaml")).unwrap());

    let advice = "the chart has changed, so run: scripts/manifests";
    assert_eq!(
        plain.keys().collect::<Vec<_>>(),
        expected.keys().collect::<Vec<_>>(),
        "{advice}"
    );
    for (name, object) in &plain {
        assert_eq!(object, &expected[name], "{advice}");
    }
}

/// Copies the plain manifests to `directory` and edits them as the installation page says, its patches included.
fn customise(directory: &Path, namespace: &str) {
    for file in fs::read_dir(path("manifests")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), directory.join(file.file_name())).unwrap();
    }
    let page = read("docs/guides/install.md");
    let (_, example) = page.split_once("```yaml\npatches:").unwrap();
    let (patches, _) = example.split_once("```").unwrap();
    let kustomization = read("manifests/kustomization.yaml")
        .replace("namespace: pvc-tagger", &format!("namespace: {namespace}"))
        .replace("newName: localhost/pvc-tagger", "newName: localhost/mine");
    fs::write(
        directory.join("kustomization.yaml"),
        format!("{kustomization}patches:{patches}"),
    )
    .unwrap();
}

#[test]
fn the_plain_manifests_tag_and_stay_confined_in_another_namespace() {
    let world = crate::private_world();
    let directory = scratch_dir();
    customise(directory.path(), "elsewhere");
    kubectl(&world)
        .arg("apply")
        .flag("kustomize", directory.path())
        .run()
        .expect_code(0);
    create_policy(&world);

    let deployment = world
        .api
        .get("/apis/apps/v1/namespaces/elsewhere/deployments/k8s-pvc-tagger");
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        container["image"],
        concat!("localhost/mine:", env!("CARGO_PKG_VERSION"))
    );
    assert!(
        items(&container["args"]).any(|argument| argument == "--default-tags=env=prod"),
        "{container}"
    );
    let tagger = pod_of(&world, &deployment).start();
    let claim = world.claim(&[("team", "a")]);
    world.expect_tags(&claim, &[("env", "prod"), ("policy", "yes"), ("team", "a")]);
    tagger.expect_metric("degraded", &[], 0);

    let account = world.cluster.service_account("elsewhere", "k8s-pvc-tagger");
    Patcher::as_user(&account, "pv", &claim.volume)
        .expect_confined(&json!({"spec": {"claimRef": {"name": "other"}}}));
}

#[test]
fn the_krew_manifest_has_a_platform_for_each_archive_that_was_built() {
    let directory = scratch_dir();
    let script =
        Launch::new(path("scripts/krew-manifest")).env("PATH", std::env::var_os("PATH").unwrap());
    let script = script
        .args(["https://example.com/tagger", "1.2.3-rc.1"])
        .arg(directory.path());
    assert!(script.run().expect_code(1).stderr.contains("no archive"));

    for (name, contents) in [
        ("-linux-amd64.tar.gz", ""),
        ("-linux-arm64.tar.gz", "abc"),
        (".tgz", "the chart"),
    ] {
        fs::write(
            directory
                .path()
                .join(format!("pvc-tagger-1.2.3-rc.1{name}")),
            contents,
        )
        .unwrap();
    }
    let manifest: Value = serde_saphyr::from_str(&script.run().expect_code(0).stdout).unwrap();
    let platform = |arch: &str, sha256: &str| {
        let archive = format!("pvc-tagger-1.2.3-rc.1-linux-{arch}.tar.gz");
        json!({
            "selector": {"matchLabels": {"os": "linux", "arch": arch}},
            "uri": format!("https://example.com/tagger/releases/download/v1.2.3-rc.1/{archive}"),
            "sha256": sha256,
            "bin": "pvc-tagger",
        })
    };
    let platforms = [
        platform(
            "amd64",
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        ),
        platform(
            "arm64",
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        ),
    ];
    assert_eq!(manifest["spec"]["version"], "v1.2.3-rc.1");
    assert_eq!(manifest["spec"]["platforms"], json!(platforms));
}
