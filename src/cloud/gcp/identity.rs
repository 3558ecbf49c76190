//! Google's application default credentials: a key file, gcloud's login, or the metadata server.

use async_trait::async_trait;
use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::{Extensions, HeaderMap};

use crate::cause::root_cause;
use crate::cloud::rest::{Identity, Session, variable};

/// The narrower `compute` scope cannot impersonate a service account, which federated identities do.
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
pub(super) const KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

pub(super) struct ApplicationDefault;

impl Identity for ApplicationDefault {
    fn describe(&self) -> String {
        match variable(KEY_FILE) {
            Some(path) => format!("the Google credentials in {path}"),
            None => format!("gcloud's login or the metadata server ({KEY_FILE} is not set)"),
        }
    }

    fn open(&self) -> Result<Box<dyn Session>, String> {
        Ok(Box::new(Builder::default().with_scopes([SCOPE]).build().map_err(|error| error.to_string())?))
    }
}

#[async_trait]
impl Session for Credentials {
    async fn headers(&mut self) -> Result<HeaderMap, String> {
        match Credentials::headers(self, Extensions::new()).await.map_err(|error| root_cause(&error))? {
            CacheableResource::New { data, .. } => Ok(data),
            CacheableResource::NotModified => Err("none was returned".to_owned()),
        }
    }
}
