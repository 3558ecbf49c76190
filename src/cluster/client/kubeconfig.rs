//! Which cluster is meant: the one in a kubeconfig, or the one that this pod runs in.

use std::ffi::OsStr;
use std::path::PathBuf;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use pvc_tagger_cloud::cause::root_cause;

use super::{ClusterConnectError, Options};

/// What the process finds around it.
pub(super) struct Surroundings {
    /// The files in `KUBECONFIG`.
    listed: Vec<PathBuf>,
    /// `~/.kube/config`, whether or not it exists.
    in_home: PathBuf,
    pod: Option<Config>,
}

pub(super) struct ContextChoice {
    pub config: Config,
    /// The kubeconfig files that were read, the one that counts most first.
    pub files: Vec<PathBuf>,
    /// A kubeconfig that kubectl would have preferred to the pod's service account.
    pub passed_over: Option<PathBuf>,
}

impl Surroundings {
    pub fn of_process() -> Self {
        Self {
            listed: split(&std::env::var_os("KUBECONFIG").unwrap_or_default()),
            in_home: std::env::home_dir()
                .unwrap_or_else(|| "~".into())
                .join(".kube/config"),
            pod: Config::incluster().ok(),
        }
    }

    /// Settings that someone chose beat the pod's own service account.
    pub async fn choose(self, options: &Options) -> Result<ContextChoice, ClusterConnectError> {
        let files = match (&options.kubeconfig, self.pod) {
            (Some(path), _) => vec![path.clone()],
            (None, _) if !self.listed.is_empty() => existing(self.listed)?,
            (None, Some(config)) if options.context.is_none() => {
                let passed_over = Some(self.in_home).filter(|path| path.exists());
                return Ok(ContextChoice {
                    config,
                    files: Vec::new(),
                    passed_over,
                });
            }
            (None, _) => vec![self.in_home],
        };
        let context = KubeConfigOptions {
            context: options.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = Config::from_custom_kubeconfig(merge(&files)?, &context).await;
        let config = config.map_err(|error| unusable(&files, root_cause(&error)))?;
        Ok(ContextChoice {
            config,
            files,
            passed_over: None,
        })
    }
}

fn split(variable: &OsStr) -> Vec<PathBuf> {
    std::env::split_paths(variable)
        .filter(|path| !path.as_os_str().is_empty())
        .collect()
}

/// kubectl passes over a listed file that is absent, but not one that it may not look at.
fn existing(listed: Vec<PathBuf>) -> Result<Vec<PathBuf>, ClusterConnectError> {
    let files: Vec<_> = listed
        .iter()
        .filter(|path| path.try_exists().unwrap_or(true))
        .cloned()
        .collect();
    if files.is_empty() {
        Err(unusable(&listed, "no file in KUBECONFIG exists".to_owned()))
    } else {
        Ok(files)
    }
}

fn merge(files: &[PathBuf]) -> Result<Kubeconfig, ClusterConnectError> {
    let mut merged = Kubeconfig::default();
    for path in files {
        let scope =
            |error: KubeconfigError| unusable(std::slice::from_ref(path), root_cause(&error));
        let mut file = Kubeconfig::read_from(path).map_err(scope)?;
        // kubectl writes an empty name for "none", which must not hide a later file's.
        file.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(file).map_err(scope)?;
    }
    Ok(merged)
}

fn unusable(files: &[PathBuf], cause: String) -> ClusterConnectError {
    let names: Vec<_> = files
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    ClusterConnectError::Kubeconfig {
        path: names.join(":"),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT_HOME: &str = "
        current-context: home
        contexts: [{name: home, context: {cluster: home}}]
        clusters: [{name: home, cluster: {server: 'https://home.invalid'}}]
    ";

    #[tokio::test]
    async fn a_pod_uses_its_own_cluster_and_knows_when_kubectl_would_not() {
        let home = tempfile::tempdir().unwrap();
        let in_home = home.path().join("config");
        let choose = async |listed: &[PathBuf], context: Option<&str>| {
            let pod = Some(Config::new("https://pod.invalid".parse().unwrap()));
            let surroundings = Surroundings {
                listed: listed.to_vec(),
                in_home: in_home.clone(),
                pod,
            };
            let options = Options {
                context: context.map(str::to_owned),
                ..Options::default()
            };
            let choice = surroundings.choose(&options).await.unwrap();
            (
                choice.config.cluster_url.host().unwrap().to_owned(),
                choice.passed_over,
            )
        };
        assert_eq!(choose(&[], None).await, ("pod.invalid".to_owned(), None));

        std::fs::write(&in_home, AT_HOME).unwrap();
        assert_eq!(
            choose(&[], None).await,
            ("pod.invalid".to_owned(), Some(in_home.clone()))
        );
        assert_eq!(
            choose(&[], Some("home")).await,
            ("home.invalid".to_owned(), None)
        );
        assert_eq!(
            choose(std::slice::from_ref(&in_home), None).await,
            ("home.invalid".to_owned(), None)
        );
    }
}
