//! Proof of an application's identity by its client certificate. The SDK's own needs OpenSSL and reads no PEM.

use std::fmt;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{KeyPair, RsaKeyPair};
use azure_core::base64;
use azure_core::error::ErrorKind;
use azure_core::http::ClientMethodOptions;
use azure_core::time::OffsetDateTime;
use azure_identity::ClientAssertion;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use pkcs8::PrivateKeyInfo;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

/// The longest that Entra advises.
const ASSERTION_SECONDS: i64 = 600;

#[derive(Debug, thiserror::Error)]
pub(super) enum BadCertificate {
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

pub(super) struct ClientCertificate {
    key: EncodingKey,
    own: CertificateDer<'static>,
    issuers: Vec<CertificateDer<'static>>,
}

impl ClientCertificate {
    /// Takes the key and the certificates in any order, with any text between them.
    pub fn from_pem(text: &[u8]) -> Result<Self, BadCertificate> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let is_encrypted = String::from_utf8_lossy(text).contains("Proc-Type: 4,ENCRYPTED");
        let der = match PrivateKeyDer::from_pem_slice(text) {
            Ok(der) => der,
            Err(error) if is_encrypted || matches!(error, pem::Error::NoItemsFound) => {
                return Err(BadCertificate::NoKey);
            }
            // The library's error would quote a line of the key.
            Err(_) => return Err(BadCertificate::Damaged),
        };
        let pkcs1 = as_pkcs1(&der).ok_or(BadCertificate::NotRsa)?;
        let pair = RsaKeyPair::from_der(pkcs1).map_err(|_| BadCertificate::NotRsa)?;
        let mut issuers: Vec<_> = CertificateDer::pem_slice_iter(text)
            .collect::<Result<_, _>>()
            .map_err(|_| BadCertificate::Damaged)?;
        // A certificate holds these very bytes. The TLS parser would refuse version 1, which OpenSSL can still write.
        let public = pair.public_key().as_ref();
        let at = issuers
            .iter()
            .position(|der| der.windows(public.len()).any(|bytes| bytes == public));
        let own = issuers.remove(at.ok_or(BadCertificate::NoCertificate)?);
        Ok(Self {
            key: EncodingKey::from_rsa_der(pkcs1),
            own,
            issuers,
        })
    }

    /// The chain is for an application that trusts a subject and its issuer instead of one certificate.
    pub fn into_signer(self, client: &str, token_endpoint: String, send_chain: bool) -> Signer {
        let mut header = Header::new(Algorithm::PS256);
        header.x5t_s256 = Some(base64::encode_url_safe(digest(&SHA256, &self.own)));
        if send_chain {
            header.x5c = Some(
                [&self.own]
                    .into_iter()
                    .chain(&self.issuers)
                    .map(base64::encode)
                    .collect(),
            );
        }
        Signer {
            key: self.key,
            header,
            client: client.to_owned(),
            token_endpoint,
        }
    }
}

/// The only form of an RSA key that the JWT library takes.
fn as_pkcs1<'a>(key: &'a PrivateKeyDer) -> Option<&'a [u8]> {
    match key {
        PrivateKeyDer::Pkcs1(der) => Some(der.secret_pkcs1_der()),
        PrivateKeyDer::Pkcs8(der) => Some(
            PrivateKeyInfo::try_from(der.secret_pkcs8_der())
                .ok()?
                .private_key,
        ),
        _ => None,
    }
}

pub(super) struct Signer {
    key: EncodingKey,
    header: Header,
    client: String,
    token_endpoint: String,
}

impl fmt::Debug for Signer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Signer")
            .field("client", &self.client)
            .finish_non_exhaustive()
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
        jsonwebtoken::encode(&self.header, &claims, &self.key).map_err(|_| {
            azure_core::Error::with_message(
                ErrorKind::Credential,
                "the certificate's key cannot sign",
            )
        })
    }
}
