//! The project of disks whose handle names none.

use pvc_tagger_core::text::quoted;
use reqwest::Client;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::identity::KEY_FILE;
use crate::cause::root_cause;
use crate::cloud::meter::Meter;
use crate::cloud::rest::{direct_client, variable};
use crate::cloud::{CloudError, ConnectError, Fault};

pub(super) struct DefaultProject {
    project: OnceCell<String>,
    client: Client,
    meter: Meter,
}

impl DefaultProject {
    pub fn new(flag: Option<String>, meter: Meter) -> Result<Self, ConnectError> {
        let project = flag.or_else(|| variable("GOOGLE_CLOUD_PROJECT")).or_else(of_key_file);
        if let Some(project) = project.as_deref().filter(|project| !is_project(project)) {
            return Err(ConnectError::Client(format!("{} is not a GCP project id", quoted(project))));
        }
        Ok(Self { project: OnceCell::new_with(project), client: direct_client()?, meter })
    }

    /// Asks the metadata server if no setting names the project. `action` is the call that needs it.
    pub async fn get(&self, action: &'static str) -> Result<&str, CloudError> {
        let unknown = |cause: String| {
            let message =
                format!("pass --gcp-project: the handle names no project, nor does the metadata server ({cause})");
            CloudError::new(Fault::Unavailable, action, "NoProject", &message)
        };
        let ask = || async { self.meter.count("metadata.project", self.ask_metadata_server().await.map_err(unknown)) };
        self.project.get_or_try_init(ask).await.map(String::as_str)
    }

    async fn ask_metadata_server(&self) -> Result<String, String> {
        let host = variable("GCE_METADATA_HOST").unwrap_or_else(|| "metadata.google.internal".to_owned());
        let request = self.client.get(format!("http://{host}/computeMetadata/v1/project/project-id"));
        let answer =
            async { request.header("Metadata-Flavor", "Google").send().await?.error_for_status()?.text().await };
        let project = answer.await.map_err(|error| root_cause(&error))?.trim().to_owned();
        if is_project(&project) { Ok(project) } else { Err("its answer is no project id".to_owned()) }
    }
}

/// A file that cannot be read is reported when signing in.
fn of_key_file() -> Option<String> {
    let key: Value = serde_json::from_slice(&std::fs::read(variable(KEY_FILE)?).ok()?).ok()?;
    key["project_id"].as_str().filter(|project| !project.is_empty()).map(str::to_owned)
}

/// Old projects are named like `example.com:name`.
fn is_project(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
}
