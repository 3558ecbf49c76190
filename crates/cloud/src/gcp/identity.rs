//! Google's application default credentials: a key file, gcloud's login, or the metadata server.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use google_cloud_auth::credentials::service_account::AccessSpecifier;
use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, external_account, external_account_authorized_user,
    impersonated, mds, service_account, user_account,
};
use http::{Extensions, HeaderMap};
use serde_json::Value;

use crate::cause::root_cause;
use crate::rest::{Identity, TokenSession, variable};

/// The narrower `compute` scope cannot impersonate a service account, which federated identities do.
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
pub(super) const KEY_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
/// Beneath the home directory.
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

pub(super) struct ApplicationDefault {
    pub universe_domain: Option<String>,
}

/// Google's builders have the same methods but no common trait.
macro_rules! build_in {
    ($universe_domain:expr, $builder:expr) => {
        match $universe_domain {
            Some(domain) => $builder.with_universe_domain(domain).build(),
            None => $builder.build(),
        }
    };
}

impl Identity for ApplicationDefault {
    fn describe(&self) -> String {
        match variable(KEY_FILE) {
            Some(path) => format!("the Google credentials in {path}"),
            None => format!("gcloud's login or the metadata server ({KEY_FILE} is not set)"),
        }
    }

    fn open(&self) -> Result<Box<dyn TokenSession>, String> {
        // Google's library takes an empty variable for the name of a file, so the search goes on without it.
        if std::env::var_os(KEY_FILE).is_some_and(|path| path.is_empty()) {
            return Ok(Box::new(self.without_key_file()?));
        }
        let built = build_in!(
            &self.universe_domain,
            Builder::default().with_scopes([SCOPE])
        );
        Ok(Box::new(built.map_err(|error| error.to_string())?))
    }
}

impl ApplicationDefault {
    fn without_key_file(&self) -> Result<Credentials, String> {
        match gcloud_login() {
            Some(path) => self
                .of_login(&path)
                .map_err(|cause| format!("{}: {cause}", path.display())),
            None => build_in!(
                &self.universe_domain,
                mds::Builder::default().with_scopes([SCOPE])
            )
            .map_err(|error| error.to_string()),
        }
    }

    fn of_login(&self, path: &Path) -> Result<Credentials, String> {
        let text = std::fs::read(path).map_err(|error| error.to_string())?;
        let login: Value = serde_json::from_slice(&text).map_err(|error| error.to_string())?;
        let (domain, scopes) = (&self.universe_domain, [SCOPE]);
        let built = match login["type"].as_str().unwrap_or_default() {
            "authorized_user" => user_account::Builder::new(login)
                .with_scopes(scopes)
                .build(),
            "service_account" => {
                let access = AccessSpecifier::from_scopes(scopes);
                build_in!(
                    domain,
                    service_account::Builder::new(login).with_access_specifier(access)
                )
            }
            "impersonated_service_account" => build_in!(
                domain,
                impersonated::Builder::new(login).with_scopes(scopes)
            ),
            "external_account" => build_in!(
                domain,
                external_account::Builder::new(login).with_scopes(scopes)
            ),
            "external_account_authorized_user" => {
                build_in!(
                    domain,
                    external_account_authorized_user::Builder::new(login)
                )
            }
            _ => return Err("it has no known type of credentials".to_owned()),
        };
        built.map_err(|error| error.to_string())
    }
}

/// Whether tokens will come from the metadata server, for want of any file.
pub(super) fn uses_metadata_server() -> bool {
    variable(KEY_FILE).is_none() && gcloud_login().is_none()
}

fn gcloud_login() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("HOME")?).join(GCLOUD_LOGIN)).filter(|path| path.exists())
}

#[async_trait]
impl TokenSession for Credentials {
    async fn headers(&mut self) -> Result<HeaderMap, String> {
        match Credentials::headers(self, Extensions::new())
            .await
            .map_err(|error| root_cause(&error))?
        {
            CacheableResource::New { data, .. } => Ok(data),
            CacheableResource::NotModified => Err("none was returned".to_owned()),
        }
    }
}
