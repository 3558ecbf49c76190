//! Proof of an application's identity by its client certificate. The SDK's own needs OpenSSL and reads no PEM.

use std::fmt;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PSS_SHA256, RsaKeyPair};
use azure_core::base64;
use azure_core::error::ErrorKind;
use azure_core::http::ClientMethodOptions;
use azure_core::time::OffsetDateTime;
use azure_identity::ClientAssertion;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

/// The longest that Entra advises.
const ASSERTION_SECONDS: i64 = 600;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error(
        "it holds no unencrypted PEM key; \
         convert a PKCS#12 file with `openssl pkcs12 -nodes`, or decrypt a key with `openssl pkey`"
    )]
    NoKey,
    #[error("its key is not an RSA key of 2048 to 8192 bits")]
    NotRsa,
    #[error("it holds no certificate for its key")]
    NoCertificate,
    #[error("its PEM text is damaged")]
    Damaged,
}

pub(super) struct Certificate {
    key: RsaKeyPair,
    own: CertificateDer<'static>,
    issuers: Vec<CertificateDer<'static>>,
}

impl Certificate {
    /// Takes the key and the certificates in any order, with any text between them.
    pub fn from_pem(text: &[u8]) -> Result<Self, Unusable> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let is_encrypted = String::from_utf8_lossy(text).contains("Proc-Type: 4,ENCRYPTED");
        let key = match PrivateKeyDer::from_pem_slice(text) {
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            Ok(_) => None,
            Err(error) if is_encrypted || matches!(error, pem::Error::NoItemsFound) => return Err(Unusable::NoKey),
            // The library's error would quote a line of the key.
            Err(_) => return Err(Unusable::Damaged),
        };
        let key = key.ok_or(Unusable::NotRsa)?;
        let mut issuers: Vec<_> =
            CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>().map_err(|_| Unusable::Damaged)?;
        // A certificate holds these very bytes. The TLS parser would refuse version 1, which OpenSSL can still write.
        let public = key.public_key().as_ref();
        let at = issuers.iter().position(|der| der.windows(public.len()).any(|bytes| bytes == public));
        let own = issuers.remove(at.ok_or(Unusable::NoCertificate)?);
        Ok(Self { key, own, issuers })
    }

    /// The chain is for an application that trusts a subject and its issuer instead of one certificate.
    pub fn into_signer(self, client: &str, token_endpoint: String, send_chain: bool) -> Signer {
        let thumbprint = base64::encode_url_safe(digest(&SHA256, &self.own));
        let mut header = json!({"alg": "PS256", "typ": "JWT", "x5t#S256": thumbprint});
        if send_chain {
            header["x5c"] = [&self.own].into_iter().chain(&self.issuers).map(base64::encode).collect();
        }
        Signer { key: self.key, header, client: client.to_owned(), token_endpoint }
    }
}

pub(super) struct Signer {
    key: RsaKeyPair,
    header: Value,
    client: String,
    token_endpoint: String,
}

impl fmt::Debug for Signer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Signer").field("client", &self.client).finish_non_exhaustive()
    }
}

#[async_trait]
impl ClientAssertion for Signer {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let now = OffsetDateTime::now_utc().unix_timestamp();
        let claims = json!({
            "aud": self.token_endpoint,
            "iss": self.client,
            "sub": self.client,
            "jti": uuid::Uuid::new_v4().to_string(),
            "iat": now,
            "nbf": now,
            "exp": now + ASSERTION_SECONDS,
        });
        let signed = [&self.header, &claims].map(|part| base64::encode_url_safe(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        (self.key.sign(&RSA_PSS_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature))
            .map_err(|_| azure_core::Error::with_message(ErrorKind::Credential, "the certificate's key cannot sign"))?;
        Ok(format!("{signed}.{}", base64::encode_url_safe(signature)))
    }
}
