//! The SDK's chain of credentials, asked once for the check at start and for the calls that follow.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::profile::{Profile, ProfileSet};
use aws_credential_types::Credentials as Keys;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use pvc_tagger_cloud::cause::root_cause;
use pvc_tagger_cloud::{CloudError, ConnectError, Credentials, ErrorKind, HELPER_TIMEOUT};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

const NO_CREDENTIALS: &str = "no AWS credentials were found in the environment, a profile, a web identity or instance metadata";
/// Less than the 15 minutes after which the SDK asks again for keys that do not expire, so that it gets new ones.
const REUSED_FOR: Duration = Duration::from_secs(600);
/// More than the 10 seconds before their expiry at which the SDK asks for new keys.
const EXPIRY_MARGIN: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub(super) struct Chain {
    providers: SharedCredentialsProvider,
    latest: Arc<Mutex<Option<Fetched>>>,
}

#[derive(Debug)]
struct Fetched {
    keys: Keys,
    at: Instant,
}

impl Fetched {
    fn is_fresh(&self) -> bool {
        let lasts = self
            .keys
            .expiry()
            .is_none_or(|expiry| expiry > SystemTime::now() + EXPIRY_MARGIN);
        lasts && self.at.elapsed() < REUSED_FOR
    }
}

impl Chain {
    pub fn new(providers: SharedCredentialsProvider) -> Self {
        Self {
            providers,
            latest: Arc::default(),
        }
    }

    async fn keys(&self) -> provider::Result {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(fetched) = latest.as_ref().filter(|fetched| fetched.is_fresh()) {
            return Ok(fetched.keys.clone());
        }
        // In a task of its own, so that a call which gives up does not waste what a person is about to approve.
        let providers = self.providers.clone();
        let fetch = tokio::spawn(async move {
            let answer = timeout(HELPER_TIMEOUT, providers.provide_credentials()).await;
            let keys =
                answer.map_err(|_| CredentialsError::provider_timed_out(HELPER_TIMEOUT))??;
            *latest = Some(Fetched {
                keys: keys.clone(),
                at: Instant::now(),
            });
            Ok(keys)
        });
        fetch.await.map_err(CredentialsError::unhandled)?
    }
}

impl ProvideCredentials for Chain {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.keys())
    }

    fn fallback_on_interrupt(&self) -> Option<Keys> {
        self.providers.fallback_on_interrupt()
    }
}

#[async_trait]
impl Credentials for Chain {
    async fn check(&self) -> Result<(), CloudError> {
        let Err(error) = self.keys().await else {
            return Ok(());
        };
        let cause = match profile_mistake().await {
            Some(mistake) => mistake.to_string(),
            None if profile_sets("login_session").await => {
                format!(
                    "run `aws login`, since the profile's session cannot be used: {}",
                    message(&error)
                )
            }
            None => message(&error),
        };
        Err(CloudError::new(
            ErrorKind::Credentials,
            "Signing in",
            "NoCredentials",
            &cause,
        ))
    }

    async fn helper(&self) -> Option<&'static str> {
        profile_sets("credential_process")
            .await
            .then_some("the AWS profile's credential_process")
    }
}

pub(super) fn message(error: &CredentialsError) -> String {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        NO_CREDENTIALS.to_owned()
    } else {
        root_cause(error)
    }
}

/// The SDK passes over a profile that does not exist, and then lacks a region or credentials without saying why.
pub(super) async fn profile_mistake() -> Option<ConnectError> {
    let name = std::env::var("AWS_PROFILE")
        .ok()
        .filter(|name| !name.is_empty())?;
    profiles()
        .await?
        .get_profile(&name)
        .is_none()
        .then_some(ConnectError::UnknownProfile(name))
}

/// Whether the chosen profile, or one whose keys it assumes a role with, has `setting`.
async fn profile_sets(setting: &str) -> bool {
    let Some(profiles) = profiles().await else {
        return false;
    };
    let source = |profile: &&Profile| profiles.get_profile(profile.get("source_profile")?);
    let owner_chain =
        std::iter::successors(profiles.get_profile(profiles.selected_profile()), source);
    // A profile may be its own source.
    owner_chain
        .take(profiles.profiles().count())
        .any(|profile| profile.get(setting).is_some())
}

async fn profiles() -> Option<ProfileSet> {
    aws_config::profile::load(
        &Default::default(),
        &Default::default(),
        &Default::default(),
        None,
    )
    .await
    .ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use aws_credential_types::credential_fn::provide_credentials_fn;

    use super::*;

    /// Its source takes a minute, and numbers the keys that it gives.
    fn slow_chain(lifetime: Option<Duration>) -> Chain {
        let runs = Arc::new(AtomicUsize::new(0));
        Chain::new(SharedCredentialsProvider::new(provide_credentials_fn(
            move || {
                let run = runs.fetch_add(1, Ordering::Relaxed) + 1;
                async move {
                    tokio::time::sleep(Duration::from_secs(60)).await;
                    let expiry = lifetime.map(|lifetime| SystemTime::now() + lifetime);
                    Ok(Keys::new(run.to_string(), "secret", None, expiry, "test"))
                }
            },
        )))
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_source_runs_once_although_calls_give_up_on_it() {
        let chain = slow_chain(None);
        for _ in 0..2 {
            timeout(Duration::from_secs(15), chain.keys())
                .await
                .unwrap_err();
        }
        assert_eq!(chain.keys().await.unwrap().access_key_id(), "1");

        tokio::time::sleep(REUSED_FOR).await;
        assert_eq!(chain.keys().await.unwrap().access_key_id(), "2");
    }

    #[tokio::test(start_paused = true)]
    async fn keys_near_their_end_are_not_reused() {
        let chain = slow_chain(Some(Duration::from_secs(10)));
        chain.keys().await.unwrap();
        assert_eq!(chain.keys().await.unwrap().access_key_id(), "2");
    }
}
