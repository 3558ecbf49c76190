//! A small company's cluster with the controller running, and the tutorial's steps to run against it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::aws::{self, Disk, FakeAws};
use crate::cluster::{ClaimSpec, Cluster, TAGS, rbac};
use crate::tagger::{Launch, Tagger};
use crate::{tools, wait};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const DEFAULT_TAGS: &str = "--default-tags=env=demo";
const CONTROLLER_NAMESPACE: &str = "pvc-tagger";

pub struct Demo {
    pub controller: Tagger,
    /// Where the tutorial's files go.
    directory: TempDir,
    binary: PathBuf,
    aws: FakeAws,
    cluster: Cluster,
}

/// One block of commands in the tutorial.
pub struct Step {
    pub heading: &'static str,
    pub commands: &'static str,
    /// The output that the tutorial shows for them.
    shown: &'static str,
}

pub fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    // The first section starts the demo itself.
    for section in TUTORIAL.split("\n## ").skip(2) {
        let heading = section.lines().next().unwrap_or_default();
        for block in section.split("```").skip(1).step_by(2) {
            match (block.split_once('\n'), steps.last_mut()) {
                (Some(("sh", commands)), _) => steps.push(Step {
                    heading,
                    commands,
                    shown: "",
                }),
                (Some(("text", shown)), Some(last)) => last.shown = shown,
                _ => {}
            }
        }
    }
    steps
}

impl Demo {
    pub fn start(binary: &Path) -> Result<Self> {
        let (cluster, aws) = (Cluster::start()?, FakeAws::start());
        let crd = Launch::new(binary).arg("crd").run().expect_code(0).stdout;
        cluster.api.install_crd(&serde_saphyr::from_str(&crd)?);
        for namespace in ["shop", "search", CONTROLLER_NAMESPACE] {
            cluster.create_namespace(namespace);
        }
        cluster.api.patch(
            "/api/v1/namespaces/search",
            json!({"metadata": {"annotations": {TAGS: "team=search"}}}),
        );
        aws.add_backup_plan_by_tag("daily", "backup", "daily");
        let bind = |namespace: &str, name: &str, gib| {
            let spec = ClaimSpec::new(namespace).name(name);
            aws.add(spec.resource(), &[]);
            aws.set_disk(
                spec.resource(),
                Disk {
                    gib,
                    ..Disk::default()
                },
            );
            spec.create(&cluster.api)
        };
        for number in 0..24 {
            bind("shop", &format!("orders-{number}"), 100);
        }
        for number in 0..3 {
            bind("search", &format!("index-{number}"), 500);
        }
        let left_behind = bind("shop", "old-export", 1000);
        left_behind.delete_at("2025-01-01T00:00:00Z");
        aws.detach(&left_behind.resource);

        // There are no nodes, so this Deployment only tells the commands how the controller is set.
        let labels = json!({"app": "pvc-tagger"});
        let container =
            json!({"name": "pvc-tagger", "image": "pvc-tagger", "args": [DEFAULT_TAGS]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
        let deployments = format!("/apis/apps/v1/namespaces/{CONTROLLER_NAMESPACE}/deployments");
        cluster.api.create(
            &deployments,
            json!({"metadata": {"name": "k8s-pvc-tagger"}, "spec": spec}),
        );
        cluster.api.create(
            &format!("/api/v1/namespaces/{CONTROLLER_NAMESPACE}/serviceaccounts"),
            json!({"metadata": {"name": "default"}}),
        );
        let user = cluster.service_account(CONTROLLER_NAMESPACE, "default");
        user.grant(&rbac::full());
        let controller = Launch::new(binary)
            .aws(&aws.url())
            .user(&user)
            .arg(DEFAULT_TAGS);
        let controller = controller
            .flag("lease-lock-namespace", CONTROLLER_NAMESPACE)
            .start();
        controller.expect_metric("resources", &[("state", "synced")], 27);
        Ok(Self {
            controller,
            directory: tempfile::tempdir()?,
            binary: binary.to_owned(),
            aws,
            cluster,
        })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The variables that point `kubectl` and `pvc-tagger` at the demo. `path` is the rest of `PATH`.
    pub fn environment(&self, path: &str) -> Result<BTreeMap<&'static str, String>> {
        let kubectl = tools::KUBECTL.path()?;
        let [tagger, kubectl] =
            [&self.binary, &kubectl].map(|program| program.parent().unwrap_or(program).display());
        Ok(BTreeMap::from([
            (
                "KUBECONFIG",
                self.cluster.admin().kubeconfig.display().to_string(),
            ),
            ("AWS_ENDPOINT_URL", self.aws.url()),
            ("AWS_REGION", aws::REGION.to_owned()),
            ("AWS_ACCESS_KEY_ID", "demo".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "demo".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
            ("PATH", format!("{tagger}:{kubectl}:{path}")),
        ]))
    }

    /// Repeats the step until its output has every line that the tutorial shows, since the controller takes a moment.
    /// A `…` stands for any text.
    pub fn run(&self, step: &Step) -> Result<String> {
        let script = format!(
            "cd '{}' && exec 2>&1\n{}",
            self.directory().display(),
            step.commands
        );
        let mut shell = Launch::new("/bin/sh")
            .args(["-c", &script])
            .env("PVC_TAGGER_FROM_DEPLOYMENT", "");
        for (name, value) in self.environment("/usr/bin:/bin")? {
            shell = shell.env(name, value);
        }
        let spaced = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        wait::poll(wait::PATIENCE, || {
            let output = shell.run().stdout;
            for part in step.shown.split(['\n', '…']) {
                ensure!(
                    spaced(&output).contains(&spaced(part)),
                    "{}\ndid not print {part:?}, but:\n{output}",
                    step.commands
                );
            }
            Ok(output)
        })
    }
}
