//! The webhook's certificate, read again every few seconds. A missing or broken one never stops the controller.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;

use crate::telemetry::{Capability, Health};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const CHAIN_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

/// The last one that could be used.
pub struct Certificate(watch::Receiver<Option<RustlsAcceptor>>);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, std::io::Error),
    #[error("{0} is not usable PEM: {1}")]
    Pem(&'static str, pem::Error),
    #[error("{CHAIN_FILE} and {KEY_FILE} do not make a certificate: {0}")]
    Pair(#[from] rustls::Error),
}

#[derive(PartialEq)]
struct Files {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Certificate {
    pub fn follow(directory: PathBuf, health: Arc<Health>) -> Self {
        let mut reflector = CertificateReloader {
            directory,
            health,
            in_use: None,
            acceptor: watch::Sender::new(None),
        };
        reflector.look();
        let certificate = Self(reflector.acceptor.subscribe());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                reflector.look();
            }
        });
        certificate
    }

    pub fn acceptor(&self) -> Option<RustlsAcceptor> {
        self.0.borrow().clone()
    }
}

struct CertificateReloader {
    directory: PathBuf,
    health: Arc<Health>,
    in_use: Option<Files>,
    acceptor: watch::Sender<Option<RustlsAcceptor>>,
}

impl CertificateReloader {
    fn look(&mut self) {
        match self.load_if_changed() {
            Ok(()) => self.health.restore(Capability::Webhook, ""),
            Err(error) if self.in_use.is_some() => {
                self.health.impair(
                    Capability::Webhook,
                    "",
                    "the webhook keeps its earlier certificate",
                    &error,
                );
            }
            Err(error) => self.health.degrade(Capability::Webhook, "", &error),
        }
    }

    fn load_if_changed(&mut self) -> Result<(), Error> {
        let files = Files::read(&self.directory)?;
        if self.in_use.as_ref() != Some(&files) {
            self.acceptor.send_replace(Some(files.acceptor()?));
            self.in_use = Some(files);
            tracing::info!(directory = %self.directory.display(), "Loaded the webhook's certificate");
        }
        Ok(())
    }
}

impl Files {
    fn read(directory: &Path) -> Result<Self, Error> {
        let read = |name| {
            let path = directory.join(name);
            std::fs::read(&path).map_err(|error| Error::Read(path, error))
        };
        Ok(Self {
            chain: read(CHAIN_FILE)?,
            key: read(KEY_FILE)?,
        })
    }

    fn acceptor(&self) -> Result<RustlsAcceptor, Error> {
        let chain = CertificateDer::pem_slice_iter(&self.chain).collect::<Result<_, _>>();
        let chain = chain.map_err(|error| Error::Pem(CHAIN_FILE, error))?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|error| Error::Pem(KEY_FILE, error))?;
        let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(
            config,
        ))))
    }
}
