//! Signing in where nothing names an identity and `az` is installed: on a laptop, or on an Azure machine.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use tokio::time::timeout;

use super::identity::Entra;
use crate::rest::{Identity, TokenSession};

/// Outside Azure nothing answers for a managed identity, and the CLI's complaint is the one that helps.
const MANAGED_TIMEOUT: Duration = Duration::from_secs(5);

/// The Azure CLI's login, else the machine's managed identity. The first that works is kept for good.
#[derive(Clone)]
pub(super) struct Unnamed {
    cli: Arc<Entra>,
    managed: Arc<Entra>,
    chosen: Arc<OnceLock<Arc<Entra>>>,
}

impl Unnamed {
    pub fn new(cli: Entra, managed: Entra) -> Self {
        Self {
            cli: Arc::new(cli),
            managed: Arc::new(managed),
            chosen: Arc::default(),
        }
    }

    async fn choose(&self) -> Result<Box<dyn TokenSession>, String> {
        let of_cli = match self.try_out(&self.cli).await {
            Ok(session) => return Ok(session),
            Err(cause) => cause,
        };
        let managed = timeout(MANAGED_TIMEOUT, self.try_out(&self.managed)).await;
        let managed = managed.unwrap_or_else(|_| Err("no answer".to_owned()));
        managed.map_err(|of_managed| format!("az: {of_cli}; managed identity: {of_managed}"))
    }

    async fn try_out(&self, identity: &Arc<Entra>) -> Result<Box<dyn TokenSession>, String> {
        let mut session = identity.open()?;
        session.headers().await?;
        self.chosen.get_or_init(|| identity.clone());
        Ok(session)
    }
}

impl Identity for Unnamed {
    fn describe(&self) -> String {
        match self.chosen.get() {
            Some(chosen) => chosen.describe(),
            None => format!(
                "{} or else {}",
                self.cli.describe(),
                self.managed.describe()
            ),
        }
    }

    fn helper(&self) -> Option<&'static str> {
        self.chosen.get().unwrap_or(&self.cli).helper()
    }

    fn open(&self) -> Result<Box<dyn TokenSession>, String> {
        match self.chosen.get() {
            Some(chosen) => chosen.open(),
            None => Ok(Box::new(FirstSession {
                identity: self.clone(),
                session: None,
            })),
        }
    }
}

struct FirstSession {
    identity: Unnamed,
    session: Option<Box<dyn TokenSession>>,
}

#[async_trait]
impl TokenSession for FirstSession {
    async fn headers(&mut self) -> Result<HeaderMap, String> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.identity.choose().await?,
        };
        self.session.insert(session).headers().await
    }

    fn time_left(&self) -> Option<Duration> {
        self.session.as_ref()?.time_left()
    }
}
