//! Renders and installs a chart with the real Helm, and turns the pod it describes into a command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cluster::Cluster;
use crate::tagger::{Launch, Output};
use crate::tools;

/// Helm in a cleared environment, so that it knows no cluster but the one it is given.
pub fn helm() -> Launch {
    Launch::new(
        tools::HELM
            .path()
            .unwrap_or_else(|error| panic!("{error:#}")),
    )
}

/// A release of a chart. Values are YAML or JSON text.
pub struct Release {
    pub chart: PathBuf,
    pub name: String,
    pub namespace: String,
}

impl Release {
    pub fn new(chart: impl AsRef<Path>, name: &str, namespace: &str) -> Self {
        Self {
            chart: chart.as_ref().to_owned(),
            name: name.to_owned(),
            namespace: namespace.to_owned(),
        }
    }

    /// `helm VERB RELEASE`, in the release's namespace.
    pub fn command(&self, verb: &str, cluster: &Cluster) -> Launch {
        helm()
            .args([verb, &self.name])
            .flag("namespace", &self.namespace)
            .user(&cluster.admin())
    }

    /// `helm template`, for the Kubernetes version of the testbed.
    pub fn template(&self, values: &str) -> Launch {
        let launch = helm()
            .args(["template", &self.name])
            .flag("namespace", &self.namespace);
        self.with_chart(launch, values)
            .flag("kube-version", "1.34.0")
    }

    #[track_caller]
    pub fn render(&self, values: &str) -> Manifests {
        Manifests::from(self.template(values).run())
    }

    /// Installs or upgrades the release. The output holds the chart's notes and the server's warnings.
    #[track_caller]
    pub fn apply(&self, cluster: &Cluster, values: &str) -> Output {
        self.with_chart(self.command("upgrade", cluster), values)
            .arg("--install")
            .run()
            .expect_code(0)
    }

    fn with_chart(&self, launch: Launch, values: &str) -> Launch {
        launch.arg(&self.chart).flag("values", "-").stdin(values)
    }
}

/// The objects that a chart rendered.
#[derive(Debug)]
pub struct Manifests(pub Vec<Value>);

impl From<Output> for Manifests {
    #[track_caller]
    fn from(output: Output) -> Self {
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&output.expect_code(0).stdout).expect("Helm prints YAML");
        Self(documents.into_iter().filter(Value::is_object).collect())
    }
}

impl Manifests {
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|object| object["kind"] == kind)
            .collect()
    }

    #[track_caller]
    pub fn one(&self, kind: &str) -> &Value {
        match self.all(kind)[..] {
            [object] => object,
            ref found => panic!("expected one {kind}, found {}", found.len()),
        }
    }

    /// The spec of the Deployment's pod.
    #[track_caller]
    pub fn pod(&self) -> &Value {
        &self.one("Deployment")["spec"]["template"]["spec"]
    }

    #[track_caller]
    pub fn container(&self) -> &Value {
        &self.pod()["containers"][0]
    }

    #[track_caller]
    pub fn args(&self) -> Vec<&str> {
        items(&self.container()["args"])
            .filter_map(Value::as_str)
            .collect()
    }
}

/// Adds the arguments and environment that a kubelet would give the container of `deployment` in the pod `pod`.
pub fn as_pod(mut launch: Launch, deployment: &Value, pod: &str) -> Launch {
    let environment = pod_environment(deployment, pod);
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    for argument in items(&container["args"]).filter_map(Value::as_str) {
        launch = launch.arg(expand(argument, &environment));
    }
    environment
        .iter()
        .fold(launch, |launch, (name, value)| launch.env(name, value))
}

/// The container's environment. As in a kubelet, each value can use only the variables before it.
pub fn pod_environment(deployment: &Value, pod: &str) -> BTreeMap<String, String> {
    let mut environment = BTreeMap::new();
    for variable in items(&deployment["spec"]["template"]["spec"]["containers"][0]["env"]) {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some("metadata.name") => Some(pod),
            Some("metadata.namespace") => deployment["metadata"]["namespace"].as_str(),
            Some(field) => panic!("the testbed cannot supply {field}"),
            None => variable["value"].as_str(),
        };
        let value = expand(value.unwrap_or_default(), &environment);
        environment.insert(
            variable["name"].as_str().unwrap_or_default().to_owned(),
            value,
        );
    }
    environment
}

fn expand(text: &str, environment: &BTreeMap<String, String>) -> String {
    environment
        .iter()
        .fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("$({name})"), value)
        })
}

/// The items of a JSON array; none if it is absent.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
