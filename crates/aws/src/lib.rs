//! The drivers for AWS, and the only crate that names its SDK. This file has what they share:
//! configuration, credentials and the meaning of errors.

mod account;
mod backups;
mod credentials;
mod ec2;
mod efs;
mod fsx;
mod pages;
mod pricing;

use std::sync::Arc;
use std::time::Duration;

use aws_config::Region;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use backon::{ExponentialBuilder, Retryable};
use futures::TryFutureExt;
use pvc_tagger_cloud::cause::{chain, root_cause};
use pvc_tagger_cloud::meter::{Meter, Meters};
use pvc_tagger_cloud::single::SingleDriver;
use pvc_tagger_cloud::{
    CloudError, ConnectError, Connection, Driver, Drivers, ErrorKind, Operation, Options,
};
use pvc_tagger_core::model::{Cloud, Kind, Service};

use self::credentials::{Chain, profile_mistake};

pub async fn connect(options: &Options, meters: &Meters) -> Result<Connection, ConnectError> {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(3))
        .operation_timeout(Duration::from_secs(15));
    // Retries belong to the queue, where they are paced and counted.
    let mut loader = aws_config::from_env()
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build());
    if let Some(region) = &options.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(bundle) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        loader = loader.http_client(trusting(bundle.as_ref())?);
    }
    let config = loader.load().await;
    let Some(region) = config.region().map(Region::to_string) else {
        return Err(profile_mistake().await.unwrap_or(ConnectError::NoRegion));
    };
    if !is_region(&region) {
        return Err(ConnectError::BadRegion(region));
    }
    let credentials = Chain::new(
        config
            .credentials_provider()
            .expect("the loader always sets the default chain"),
    );
    let config = config
        .into_builder()
        .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
        .build();

    let (ec2, efs, fsx) = (
        aws_sdk_ec2::Client::new(&config),
        aws_sdk_efs::Client::new(&config),
        aws_sdk_fsx::Client::new(&config),
    );
    let driver = |kind: Kind| -> Option<Arc<dyn Driver>> {
        let meter = AwsMeter::new(meters, kind.service());
        match kind {
            Kind::EbsVolume | Kind::EbsSnapshot => {
                Some(Arc::new(ec2::Ec2::new(ec2.clone(), meter, kind)))
            }
            Kind::EfsAccessPoint | Kind::EfsFileSystem => {
                Some(efs::Efs::new(efs.clone(), meter).into_driver())
            }
            Kind::FsxFileSystem | Kind::FsxVolume => {
                Some(fsx::Fsx::new(fsx.clone(), meter, kind).into_driver())
            }
            Kind::GcpDisk | Kind::GcpSnapshot | Kind::AzureDisk | Kind::AzureSnapshot => None,
        }
    };
    let drivers: Drivers = Cloud::Aws
        .kinds()
        .filter_map(|kind| Some((kind, driver(kind)?)))
        .collect();
    Ok(Connection {
        drivers,
        rate_limits: meters.rate_limits.clone(),
        list_prices: Some(Arc::new(pricing::Pricing {
            config: config.clone(),
            region: region.clone(),
        })),
        account: Some(Arc::new(account::AwsAccount {
            config,
            region: region.clone(),
            ec2,
            meter: AwsMeter::new(meters, Service::Ec2),
        })),
        credentials: Arc::new(credentials),
        description: format!("AWS region {region}"),
    })
}

/// Any name of the usual shape, so that a new region needs no new release, but not a zone such as us-east-1a.
fn is_region(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(area, number)| {
        number.parse::<u8>().is_ok()
            && area.contains('-')
            && area.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
    })
}

/// The Rust SDK does not read `AWS_CA_BUNDLE` itself.
fn trusting(bundle: &std::path::Path) -> Result<SharedHttpClient, ConnectError> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    let invalid = |cause: &dyn std::fmt::Display| {
        ConnectError::Client(format!("AWS_CA_BUNDLE {}: {cause}", bundle.display()))
    };
    let pem = std::fs::read(bundle).map_err(|error| invalid(&error))?;
    // The SDK panics on a certificate that it cannot use.
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots
            .add(certificate.map_err(|error| invalid(&error))?)
            .map_err(|error| invalid(&error))?;
    }
    if roots.is_empty() {
        return Err(invalid(&"it holds no PEM certificate"));
    }
    let trust = TrustStore::empty()
        .with_native_roots(true)
        .with_pem_certificate(pem);
    let context = TlsContext::builder()
        .with_trust_store(trust)
        .build()
        .map_err(|error| invalid(&error))?;
    Ok(
        aws_smithy_http_client::Builder::new().build_with_connector_fn(
            move |settings, components| {
                let mut connector = aws_smithy_http_client::Connector::builder()
                    .tls_provider(Provider::Rustls(CryptoMode::AwsLc));
                connector
                    .set_connector_settings(settings.cloned())
                    .set_sleep_impl(components.and_then(|parts| parts.sleep_impl()));
                connector
                    .tls_context(context.clone())
                    .proxy_config(ProxyConfig::from_env())
                    .build()
            },
        ),
    )
}

/// Paces and counts one service's requests, and gives their errors a meaning.
#[derive(Clone)]
struct AwsMeter(Meter);

impl AwsMeter {
    fn new(meters: &Meters, service: Service) -> Self {
        Self(Meter::new(meters, service))
    }

    async fn pace(&self, operation: Operation) {
        self.0.pace(operation).await;
    }

    /// Counts the result of the IAM action `action`, and classifies its error.
    fn aws<T, E>(
        &self,
        action: &'static str,
        result: Result<T, SdkError<E>>,
    ) -> Result<T, CloudError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let name = action.split_once(':').map_or(action, |(_, name)| name);
        self.0
            .count(name, result.map_err(|error| classify(action, &error)))
    }
}

/// For a call that passes no queue. Any other failure is final, so that a service out of reach costs a command little.
async fn retry_throttled<T, E, Sent>(
    action: &'static str,
    send: impl Fn() -> Sent,
) -> Result<T, CloudError>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
    Sent: Future<Output = Result<T, SdkError<E>>>,
{
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(2));
    let call = || send().map_err(|error| classify(action, &error));
    call.retry(pauses.with_max_times(12).with_jitter())
        .when(|error| error.kind == ErrorKind::Throttled)
        .await
}

fn classify<E: ProvideErrorMetadata + std::error::Error + 'static>(
    action: &'static str,
    error: &SdkError<E>,
) -> CloudError {
    if let Some(cause) = chain(error).find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        return CloudError::new(
            ErrorKind::Credentials,
            action,
            "NoCredentials",
            &credentials::message(cause),
        );
    }
    let status = error
        .raw_response()
        .map(|response| response.status().as_u16());
    match (error.code(), status) {
        (Some(code), _) => {
            let message = error.message().unwrap_or_default();
            let error = CloudError::new(kind(code, message, status), action, code, message);
            match advice(code, message) {
                Some(advice) => error.advising(advice),
                None => error,
            }
        }
        (None, Some(status)) => CloudError::new(
            ErrorKind::Unavailable,
            action,
            &format!("HTTP {status}"),
            "the answer is not from AWS",
        ),
        (None, None) => CloudError::new(
            ErrorKind::Unavailable,
            action,
            "NoAnswer",
            &root_cause(error),
        ),
    }
}

/// Whether `code` is about the whole account, so that no other tag or resource would fare better.
fn is_about_account(code: &str) -> bool {
    matches!(
        code,
        "Blocked" | "OptInRequired" | "PendingVerification" | "SubscriptionRequiredException"
    )
}

/// For the refusals that no change to the role or to the form of a tag would mend.
fn advice(code: &str, message: &str) -> Option<&'static str> {
    if is_about_account(code) {
        Some(
            "Ask the owner of the AWS account to check that it is active, verified and may use this service here.",
        )
    } else if matches!(code, "TagPolicyViolation" | "TagPolicyException") {
        Some(
            "Use a value that your AWS organisation's tag policy allows, or have that policy changed.",
        )
    } else if message.contains("service control policy") {
        Some(
            "Have your AWS organisation's service control policies allow this call; the role cannot override them.",
        )
    } else {
        None
    }
}

fn kind(code: &str, message: &str, status: Option<u16>) -> ErrorKind {
    match code {
        _ if is_about_account(code) => ErrorKind::Credentials,
        "RequestLimitExceeded"
        | "Throttling"
        | "ThrottlingException"
        | "TooManyRequestsException" => ErrorKind::Throttled,
        "ConcurrentTagAccess" => ErrorKind::Busy,
        "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => ErrorKind::Denied,
        "AuthFailure"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "InvalidClientTokenId"
        | "InvalidSignatureException"
        | "RequestExpired"
        | "SignatureDoesNotMatch"
        | "UnrecognizedClientException" => ErrorKind::Credentials,
        "TagLimitExceeded" => ErrorKind::Full,
        "BadRequest" if message.to_lowercase().contains("too many") => ErrorKind::Full,
        _ if code.ends_with("NotFound") || code.ends_with(".Malformed") || code == "InvalidID" => {
            ErrorKind::NotFound
        }
        _ => match status {
            Some(429) => ErrorKind::Throttled,
            Some(401) => ErrorKind::Credentials,
            Some(400..500) => ErrorKind::Invalid,
            _ => ErrorKind::Unavailable,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_partition_has_regions_and_a_zone_is_none() {
        assert!(
            [
                "us-east-1",
                "us-gov-west-1",
                "eusc-de-east-1",
                "us-isob-east-1",
                "eu-isoe-west-1"
            ]
            .into_iter()
            .all(is_region)
        );
        assert!(
            ![
                "us-east-1a",
                "useast1",
                "US-EAST-1",
                "east-1",
                "evil.example/us-east-1"
            ]
            .into_iter()
            .any(is_region)
        );
    }
}
