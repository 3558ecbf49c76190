//! The real scheduler and controller manager, with stand-ins for nodes and their kubelets.

use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{Api, Cluster};
use crate::process::{Process, log_tail};
use crate::reaper::scratch_dir;
use crate::tags::{Pairs, tags};
use crate::tools;
use crate::tools::Tool;

/// A control-plane program that acts on the whole cluster, so the cluster must be a private one.
pub struct ControlLoop {
    _process: Process,
    dir: TempDir,
}

impl ControlLoop {
    pub fn scheduler(cluster: &Cluster) -> Self {
        Self::start(tools::KUBE_SCHEDULER, cluster, &[])
    }

    /// kube-controller-manager, running only the named controllers, each under its own service account.
    pub fn controllers(cluster: &Cluster, names: &[&str]) -> Self {
        let controllers = format!("--controllers={}", names.join(","));
        // It would otherwise create its plugin directory under /usr.
        let plugins = "--flex-volume-plugin-dir=plugins";
        Self::start(
            tools::KUBE_CONTROLLER_MANAGER,
            cluster,
            &[&controllers, plugins, "--use-service-account-credentials"],
        )
    }

    fn start(tool: Tool, cluster: &Cluster, arguments: &[&str]) -> Self {
        let dir = scratch_dir();
        let mut command = Command::new(tool.path().unwrap_or_else(|error| panic!("{error:#}")));
        command
            .env_clear()
            .current_dir(dir.path())
            .args(["--secure-port=0", "--leader-elect=false"])
            .args(arguments);
        command.arg("--kubeconfig").arg(cluster.admin().kubeconfig);
        let process = Process::spawn_logged(&mut command, &dir.path().join("log"));
        Self {
            _process: process.unwrap_or_else(|error| panic!("{error:#}")),
            dir,
        }
    }
}

impl Drop for ControlLoop {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The log of a control loop ends:\n{}",
                log_tail(&self.dir.path().join("log"), 10)
            );
        }
    }
}

/// Adds a ready Node with room for many pods. Nothing runs on it.
pub fn add_node(api: &Api, name: &str, labels: Pairs, taints: &Value) {
    let mut labels = tags(labels);
    labels.insert("kubernetes.io/hostname".to_owned(), name.to_owned());
    let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    api.create(
        "/api/v1/nodes",
        json!({"metadata": {"name": name, "labels": labels}, "status": status}),
    );
    // This also drops the not-ready taint that admission gives every new node.
    api.patch(
        &format!("/api/v1/nodes/{name}"),
        json!({"spec": {"taints": taints}}),
    );
}

/// Does once what kubelets would: reports scheduled pods as ready, and finishes deletions. Returns the live pods.
pub fn run_kubelets(api: &Api, namespace: &str) -> Vec<Value> {
    let collection = format!("/api/v1/namespaces/{namespace}/pods");
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    let mut live = Vec::new();
    for pod in api.list(&collection) {
        let path = format!(
            "{collection}/{}",
            pod["metadata"]["name"].as_str().unwrap_or_default()
        );
        // The pod may have gone since the list, and the next round repeats whatever else failed.
        if pod["metadata"]["deletionTimestamp"].is_string() {
            let _ = api.try_request(
                Method::DELETE,
                &format!("{path}?gracePeriodSeconds=0"),
                None,
            );
            continue;
        }
        if pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending" {
            let _ = api.try_request(Method::PATCH, &format!("{path}/status"), Some(&ready));
        }
        live.push(pod);
    }
    live
}
