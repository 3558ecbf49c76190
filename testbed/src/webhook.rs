//! The controller's validating webhook: a certificate and a port for it, and the ways to ask it.

use std::path::Path;

use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Reply, client_trusting, send};
use crate::port::Port;
use crate::tagger::Launch;
use crate::tls::LoopbackTls;

pub struct Webhook {
    port: Port,
    directory: TempDir,
    /// The PEM that the present certificate chains to.
    pub authority: String,
    client: Client,
}

impl Webhook {
    pub fn with_certificate() -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let (authority, client) = issue(directory.path());
        Self {
            port: Port::reserve(),
            directory,
            authority,
            client,
        }
    }

    /// Replaces the files with those of another authority, and trusts only that one.
    pub fn renew(&mut self) {
        (self.authority, self.client) = issue(self.directory.path());
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn attach(&self, launch: Launch) -> Launch {
        launch
            .flag("webhook-port", self.port.number().to_string())
            .flag("webhook-cert-dir", self.directory())
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}/validate", self.port.number())
    }

    /// Asks as the API server would, without it.
    pub fn post(&self, body: impl Into<reqwest::Body>) -> reqwest::Result<Reply> {
        send(
            self.client
                .post(self.url())
                .header("content-type", "application/json")
                .body(body),
        )
    }
}

fn issue(directory: &Path) -> (String, Client) {
    let tls = LoopbackTls::generate().expect("a certificate");
    for (file, pem) in [("tls.crt", tls.certificate), ("tls.key", tls.key)] {
        std::fs::write(directory.join(file), pem).expect("a writable directory");
    }
    let trusted = Certificate::from_pem(tls.authority.as_bytes()).expect("PEM");
    (tls.authority, client_trusting(Some(trusted)))
}

/// The AdmissionReview for a person's creation of `claim`.
pub fn review_of_claim(namespace: &str, claim: &Value) -> String {
    let request = json!({
        "uid": "review",
        "kind": {"group": "", "version": "v1", "kind": "PersistentVolumeClaim"},
        "namespace": namespace,
        "operation": "CREATE",
        "userInfo": {"username": "developer"},
        "object": claim,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}
