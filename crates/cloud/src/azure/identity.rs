//! Signing in to Microsoft Entra. The environment chooses how, in the order of the Go SDK's default chain.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::http::{ClientOptions, RetryOptions, Transport};
use azure_core::time::{Duration, OffsetDateTime};
use azure_identity::{
    AzureCliCredential, ClientAssertionCredential, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use reqwest::Client;
use url::Url;

use super::Hosts;
use super::certificate::{BadCertificate, ClientCertificate};
use super::unnamed::Unnamed;
use crate::cause::root_cause;
use crate::rest::{Identity, TokenSession, Tokens, variable};
use crate::{ConnectError, rest};

const REFRESH_BEFORE: Duration = Duration::minutes(5);

pub(super) fn tokens(hosts: &Hosts) -> Result<Tokens, ConnectError> {
    let chosen = Entra::new(
        Method::choose(variable).map_err(ConnectError::Client)?,
        hosts,
    )?;
    if chosen.method.is_only_a_guess(variable) && has_cli() {
        return Ok(Tokens::new(Unnamed::new(
            Entra::new(Method::Cli, hosts)?,
            chosen,
        )));
    }
    Ok(Tokens::new(chosen))
}

fn has_cli() -> bool {
    std::env::var_os("PATH")
        .is_some_and(|path| std::env::split_paths(&path).any(|dir| dir.join("az").is_file()))
}

#[derive(Debug, PartialEq)]
enum Method {
    Secret {
        tenant: String,
        client: String,
        secret: Secret,
    },
    Certificate {
        tenant: String,
        client: String,
        file: String,
        send_chain: bool,
    },
    Workload {
        tenant: String,
        client: String,
        file: String,
    },
    Managed {
        client: Option<String>,
    },
    Cli,
}

impl Method {
    fn choose(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let application = || variable("AZURE_TENANT_ID").zip(variable("AZURE_CLIENT_ID"));
        let secret = (application().zip(variable("AZURE_CLIENT_SECRET"))).map(
            |((tenant, client), secret)| Self::Secret {
                tenant,
                client,
                secret: secret.into(),
            },
        );
        let send_chain = variable("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN")
            .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
        let certificate = (application().zip(variable("AZURE_CLIENT_CERTIFICATE_PATH"))).map(
            |((tenant, client), file)| Self::Certificate {
                tenant,
                client,
                file,
                send_chain,
            },
        );
        let environment = secret.or(certificate);
        let workload = (application().zip(variable("AZURE_FEDERATED_TOKEN_FILE"))).map(
            |((tenant, client), file)| Self::Workload {
                tenant,
                client,
                file,
            },
        );
        let managed = Self::Managed {
            client: variable("AZURE_CLIENT_ID"),
        };
        let lacking = |name| {
            format!("AZURE_TOKEN_CREDENTIALS needs AZURE_TENANT_ID, AZURE_CLIENT_ID and {name}")
        };
        // The Go SDK would use a password, so passing over it would silently mean another identity.
        let needs_password = environment.is_none()
            && application().is_some()
            && variable("AZURE_PASSWORD").is_some();
        match variable("AZURE_TOKEN_CREDENTIALS")
            .map(|name| name.to_lowercase())
            .as_deref()
        {
            None | Some("prod") if needs_password => Err(
                "AZURE_PASSWORD is not supported; use workload identity or AZURE_CLIENT_SECRET"
                    .to_owned(),
            ),
            None | Some("prod") => Ok(environment.or(workload).unwrap_or(managed)),
            Some("environmentcredential") => environment
                .ok_or_else(|| lacking("AZURE_CLIENT_SECRET or AZURE_CLIENT_CERTIFICATE_PATH")),
            Some("workloadidentitycredential") => {
                workload.ok_or_else(|| lacking("AZURE_FEDERATED_TOKEN_FILE"))
            }
            Some("managedidentitycredential") => Ok(managed),
            Some("azureclicredential" | "dev") => Ok(Self::Cli),
            Some(other) => Err(format!("AZURE_TOKEN_CREDENTIALS={other} is not supported")),
        }
    }

    /// Whether nothing asked for this method, not even by running in a pod.
    fn is_only_a_guess(&self, variable: impl Fn(&str) -> Option<String>) -> bool {
        *self == Self::Managed { client: None }
            && variable("AZURE_TOKEN_CREDENTIALS").is_none()
            && variable("KUBERNETES_SERVICE_HOST").is_none()
    }
}

#[derive(Debug, thiserror::Error)]
enum OpenError {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, std::io::Error),
    #[error("cannot use {0}: {1}")]
    Unusable(String, BadCertificate),
    #[error("AZURE_AUTHORITY_HOST is not a URL: {0}")]
    Authority(#[from] url::ParseError),
    #[error(transparent)]
    Sdk(#[from] azure_core::Error),
}

pub(super) struct Entra {
    method: Method,
    options: ClientOptions,
    authority: String,
    scope: String,
}

impl Entra {
    fn new(method: Method, hosts: &Hosts) -> Result<Self, ConnectError> {
        let client = match method {
            Method::Managed { .. } => rest::direct_client()?,
            _ => rest::client(Client::builder())?,
        };
        let authority =
            variable("AZURE_AUTHORITY_HOST").unwrap_or_else(|| hosts.authority.to_owned());
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host.clone_from(&authority);
        let options = ClientOptions {
            transport: Some(Transport::new(Arc::new(client))),
            // Retries belong to the queue, where they are paced and counted.
            retry: RetryOptions::none(),
            cloud: Some(Arc::new(cloud.into())),
            ..ClientOptions::default()
        };
        Ok(Self {
            method,
            options,
            authority,
            scope: format!("{}/.default", hosts.resource_manager),
        })
    }

    fn credential(&self) -> Result<Arc<dyn TokenCredential>, OpenError> {
        let client_options = self.options.clone();
        Ok(match &self.method {
            Method::Secret {
                tenant,
                client,
                secret,
            } => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(tenant, client.clone(), secret.clone(), Some(options))?
            }
            Method::Certificate {
                tenant,
                client,
                file,
                send_chain,
            } => {
                let pem = std::fs::read(file)
                    .map_err(|error| OpenError::Unreadable(file.clone(), error))?;
                let certificate = ClientCertificate::from_pem(&pem)
                    .map_err(|error| OpenError::Unusable(file.clone(), error))?;
                let endpoint =
                    Url::parse(&self.authority)?.join(&format!("/{tenant}/oauth2/v2.0/token"))?;
                let signer = certificate.into_signer(client, endpoint.into(), *send_chain);
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(
                    tenant.clone(),
                    client.clone(),
                    signer,
                    Some(options),
                )?
            }
            Method::Workload {
                tenant,
                client,
                file,
            } => WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                client_id: Some(client.clone()),
                tenant_id: Some(tenant.clone()),
                token_file_path: Some(file.into()),
            }))?,
            Method::Managed { client } => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id: client.clone().map(UserAssignedId::ClientId),
                    client_options,
                }))?
            }
            Method::Cli => AzureCliCredential::new(None)?,
        })
    }
}

impl Identity for Entra {
    fn describe(&self) -> String {
        match &self.method {
            Method::Secret { client, .. } => format!("the client secret of {client}"),
            Method::Certificate { client, .. } => format!("the client certificate of {client}"),
            Method::Workload { client, .. } => format!("the workload identity {client}"),
            Method::Managed {
                client: Some(client),
            } => format!("the managed identity {client}"),
            Method::Managed { client: None } => "the machine's managed identity".to_owned(),
            Method::Cli => "the Azure CLI's login".to_owned(),
        }
    }

    fn helper(&self) -> Option<&'static str> {
        (self.method == Method::Cli).then_some("the Azure CLI")
    }

    fn open(&self) -> Result<Box<dyn TokenSession>, String> {
        let credential = self.credential().map_err(|error| error.to_string())?;
        Ok(Box::new(SignedIn {
            credential,
            scope: self.scope.clone(),
            token: None,
        }))
    }
}

struct SignedIn {
    credential: Arc<dyn TokenCredential>,
    scope: String,
    /// Kept here because the CLI credential has no cache.
    token: Option<AccessToken>,
}

#[async_trait]
impl TokenSession for SignedIn {
    async fn headers(&mut self) -> Result<HeaderMap, String> {
        let token = match self.token.take() {
            Some(token) if token.expires_on > OffsetDateTime::now_utc() + REFRESH_BEFORE => token,
            _ => self
                .credential
                .get_token(&[&self.scope], None)
                .await
                .map_err(|error| gist(&root_cause(&error)))?,
        };
        let mut value = HeaderValue::try_from(format!(
            "Bearer {}",
            self.token.insert(token).token.secret()
        ))
        .map_err(|_| "the token is not text".to_owned())?;
        value.set_sensitive(true);
        Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
    }

    fn time_left(&self) -> Option<std::time::Duration> {
        (self.token.as_ref()?.expires_on - OffsetDateTime::now_utc())
            .try_into()
            .ok()
    }
}

/// Entra's own sentence, without the trace id that would keep Events from folding. If it spans lines, the library
/// fails to parse it and quotes it in a complaint of its own.
fn gist(cause: &str) -> String {
    let from_code = cause.find("AADSTS").map_or(cause, |at| &cause[at..]);
    let ends = ["Trace ID", "\\r", "\n"]
        .into_iter()
        .filter_map(|end| from_code.find(end));
    from_code[..ends.min().unwrap_or(from_code.len())]
        .trim()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(names: &[&str], selector: Option<&str>) -> Result<Method, String> {
        Method::choose(|name| match name {
            "AZURE_TOKEN_CREDENTIALS" => selector.map(str::to_owned),
            _ => names
                .contains(&name.trim_start_matches("AZURE_"))
                .then(|| "x".to_owned()),
        })
    }

    #[test]
    fn the_order_is_secret_certificate_workload_identity_managed_identity() {
        let all = [
            "CLIENT_ID",
            "TENANT_ID",
            "FEDERATED_TOKEN_FILE",
            "CLIENT_CERTIFICATE_PATH",
            "CLIENT_SECRET",
        ];
        assert!(matches!(choose(&all, None), Ok(Method::Secret { .. })));
        assert!(matches!(
            choose(&all[..4], None),
            Ok(Method::Certificate { .. })
        ));
        assert!(matches!(
            choose(&all[..4], Some("EnvironmentCredential")),
            Ok(Method::Certificate { .. })
        ));
        assert!(matches!(
            choose(&all[..3], None),
            Ok(Method::Workload { .. })
        ));
        assert!(matches!(
            choose(&all[..2], None),
            Ok(Method::Managed { client: Some(_) })
        ));
        assert_eq!(choose(&[], None), Ok(Method::Managed { client: None }));
        assert!(matches!(
            choose(&all, Some("WorkloadIdentityCredential")),
            Ok(Method::Workload { .. })
        ));
    }

    #[test]
    fn an_unsupported_or_incomplete_choice_never_becomes_another_identity() {
        assert!(choose(&["CLIENT_ID", "TENANT_ID", "PASSWORD"], None).is_err());
        assert!(choose(&["CLIENT_ID"], Some("EnvironmentCredential")).is_err());
        assert!(choose(&[], Some("AzurePowerShellCredential")).is_err());
    }
}
