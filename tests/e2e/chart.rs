//! The Helm chart: what it renders, and how that behaves on a real control plane.

mod access;
mod default_tags;
mod lifecycle;
mod old_values;
mod placement;
mod shipping;
mod values;
mod webhook;

use std::path::{Path, PathBuf};

use http::Method;
use pvc_tagger_testbed::helm::{Manifests, Release, as_pod, helm};
use pvc_tagger_testbed::tagger::Launch;
use pvc_tagger_testbed::{World, tools, wait};
use serde_json::{Value, json};

use crate::BINARY;

/// A file of this repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn read(relative: &str) -> String {
    std::fs::read_to_string(path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

/// A JSON or YAML file of this repository.
pub fn parse(relative: &str) -> Value {
    serde_saphyr::from_str(&read(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

/// Renders the release `r` in the namespace `ops`.
#[track_caller]
pub fn render(values: &str) -> Manifests {
    sample().render(values)
}

fn sample() -> Release {
    Release::new(path("helm"), "r", "ops")
}

/// A release in the world's namespace, named so that its cluster-wide objects are its own.
fn release(world: &World) -> Release {
    Release::new(path("helm"), &world.namespace, &world.namespace)
}

/// Packages the chart into `directory`, and returns the archive.
fn package(directory: &Path) -> PathBuf {
    helm()
        .arg("package")
        .arg(path("helm"))
        .flag("destination", directory)
        .run()
        .expect_code(0);
    directory.join(concat!("pvc-tagger-", env!("CARGO_PKG_VERSION"), ".tgz"))
}

/// kubectl as the cluster's administrator.
fn kubectl(world: &World) -> Launch {
    Launch::new(tools::KUBECTL.path().unwrap()).user(&world.cluster.admin())
}

fn full_name(release: &Release) -> String {
    format!("{}-k8s-pvc-tagger", release.name)
}

fn deployment_path(release: &Release) -> String {
    format!(
        "/apis/apps/v1/namespaces/{}/deployments/{}",
        release.namespace,
        full_name(release)
    )
}

/// The binary as a kubelet would run the installed Deployment: with its arguments, environment and account.
fn installed(world: &World, release: &Release) -> Launch {
    pod_of(world, &world.api.get(&deployment_path(release)))
}

fn pod_of(world: &World, deployment: &Value) -> Launch {
    let namespace = deployment["metadata"]["namespace"]
        .as_str()
        .expect("a namespace");
    let account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
        .as_str()
        .expect("an account");
    let user = world.cluster.service_account(namespace, account);
    as_pod(
        Launch::new(BINARY).aws(&world.aws.url()).user(&user),
        deployment,
        "pod-1",
    )
}

const POLICY: &str = "/apis/pvc-tagger.io/v1alpha1/tagpolicies/all";

/// Waits, because a new CRD takes a moment to be served.
fn create_policy(world: &World) {
    let spec = json!({"enforced": {"policy": "yes"}});
    let policy = json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": {"name": "all"}, "spec": spec});
    wait::until_eq("the policy to be created", 201, || {
        world
            .api
            .try_request(Method::POST, POLICY.trim_end_matches("/all"), Some(&policy))
            .unwrap()
            .status
    });
}
