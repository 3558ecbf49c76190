//! An application's client certificate, and Entra's check of an assertion signed with it.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{RSA_PSS_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use rcgen::{CertificateParams, KeyPair};
use serde_json::Value;

use super::CLIENT;

#[derive(Clone)]
pub struct ClientCertificate {
    /// In PEM, as is the key.
    pub certificate: String,
    pub key: String,
    der: Vec<u8>,
    public_key: Vec<u8>,
}

impl ClientCertificate {
    pub fn rsa() -> Self {
        Self::new(KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).expect("a key"))
    }

    /// A kind that Entra does not take.
    pub fn elliptic() -> Self {
        Self::new(KeyPair::generate().expect("a key"))
    }

    fn new(key: KeyPair) -> Self {
        let certificate = CertificateParams::default()
            .self_signed(&key)
            .expect("a certificate");
        Self {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
            der: certificate.der().to_vec(),
            public_key: key.public_key_raw().to_vec(),
        }
    }

    pub fn pem(&self) -> String {
        format!("{}{}", self.key, self.certificate)
    }

    /// The key as `RSA PRIVATE KEY`, which older versions of OpenSSL write.
    pub fn pkcs1_key(&self) -> String {
        let pkcs8 = KeyPair::from_pem(&self.key).expect("a key").serialize_der();
        // Around an RSA key of any usual size, PKCS#8 is a header of this length.
        let inner = BASE64_STANDARD.encode(&pkcs8[26..]);
        format!("-----BEGIN RSA PRIVATE KEY-----\n{inner}\n-----END RSA PRIVATE KEY-----\n")
    }

    /// If the assertion is valid: how many certificates came with it.
    pub(super) fn verify(&self, assertion: &str, token_endpoint: &str) -> Option<usize> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let (signed, signature) = assertion.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA256, &self.public_key);
        key.verify(signed.as_bytes(), &decode(signature)?).ok()?;

        let (header, claims) = signed.split_once('.')?;
        let (header, claims) = (parse(header)?, parse(claims)?);
        let chain = header["x5c"].as_array().map_or(&[][..], Vec::as_slice);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
        (header["alg"] == "PS256"
            && header["x5t#S256"] == BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &self.der))
            && chain
                .first()
                .is_none_or(|own| *own == BASE64_STANDARD.encode(&self.der))
            && claims["aud"] == token_endpoint
            && claims["iss"] == CLIENT
            && claims["sub"] == CLIENT
            && claims["jti"].is_string()
            && (claims["nbf"].as_u64()?..claims["exp"].as_u64()?).contains(&now))
        .then_some(chain.len())
    }
}
