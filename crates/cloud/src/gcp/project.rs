//! The project of disks whose handle names none.

use std::time::Duration;

use pvc_tagger_core::model::quoted;
use reqwest::Client;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::identity::{KEY_FILE, uses_metadata_server};
use crate::cause::root_cause;
use crate::meter::Meter;
use crate::rest::{direct_client, variable};
use crate::{CloudError, ConnectError, ErrorKind};

/// How long start-up waits for the metadata server.
const START_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct DefaultProject {
    project: OnceCell<String>,
    client: Client,
    meter: Meter,
}

impl DefaultProject {
    pub fn new(flag: Option<String>, meter: Meter) -> Result<Self, ConnectError> {
        let project = configured(flag);
        if let Some(project) = project.as_deref().filter(|project| !is_project(project)) {
            return Err(ConnectError::Client(format!(
                "{} is not a GCP project id",
                quoted(project)
            )));
        }
        Ok(Self {
            project: OnceCell::new_with(project),
            client: direct_client()?,
            meter,
        })
    }

    /// Asks the metadata server if no setting names the project. `action` is the call that needs it.
    pub async fn get(&self, action: &'static str) -> Result<&str, CloudError> {
        let unknown = |cause: String| {
            let message = format!(
                "pass --gcp-project: the handle names no project, nor does the metadata server ({cause})"
            );
            CloudError::new(ErrorKind::Unavailable, action, "NoProject", &message)
        };
        let ask = || async {
            self.meter.count(
                "metadata.project",
                ask_metadata_server(&self.client).await.map_err(unknown),
            )
        };
        self.project.get_or_try_init(ask).await.map(String::as_str)
    }
}

/// The project, so that an in-tree and a CSI volume of one disk can get the same id. Without it each stands for
/// itself, and [`DefaultProject`] asks again when a disk needs the answer.
pub async fn at_start(flag: Option<String>) -> Option<String> {
    if let Some(project) = configured(flag) {
        return Some(project).filter(|project| is_project(project));
    }
    // Whoever signs in with a file may be far from any metadata server.
    if !uses_metadata_server() {
        return None;
    }
    let client = direct_client().ok()?;
    let answer = timeout(START_TIMEOUT, ask_metadata_server(&client)).await;
    match answer.unwrap_or_else(|_| Err("no answer came in time".to_owned())) {
        Ok(project) => Some(project),
        Err(cause) => {
            tracing::warn!(
                cause,
                "The metadata server names no project, so an in-tree and a CSI volume of one disk count as two; \
                 pass --gcp-project"
            );
            None
        }
    }
}

fn configured(flag: Option<String>) -> Option<String> {
    flag.or_else(|| variable("GOOGLE_CLOUD_PROJECT"))
        .or_else(of_key_file)
}

async fn ask_metadata_server(client: &Client) -> Result<String, String> {
    let host =
        variable("GCE_METADATA_HOST").unwrap_or_else(|| "metadata.google.internal".to_owned());
    let request = client.get(format!(
        "http://{host}/computeMetadata/v1/project/project-id"
    ));
    let answer = async {
        request
            .header("Metadata-Flavor", "Google")
            .send()
            .await?
            .error_for_status()?
            .text()
            .await
    };
    let project = answer
        .await
        .map_err(|error| root_cause(&error))?
        .trim()
        .to_owned();
    if is_project(&project) {
        Ok(project)
    } else {
        Err("its answer is no project id".to_owned())
    }
}

/// A file that cannot be read is reported when signing in.
fn of_key_file() -> Option<String> {
    let key: Value = serde_json::from_slice(&std::fs::read(variable(KEY_FILE)?).ok()?).ok()?;
    key["project_id"]
        .as_str()
        .filter(|project| !project.is_empty())
        .map(str::to_owned)
}

/// Old projects are named like `example.com:name`.
fn is_project(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
}
