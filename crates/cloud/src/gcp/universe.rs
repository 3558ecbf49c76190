//! The domain of Google's APIs, which sovereign clouds replace.

use pvc_tagger_core::model::quoted;
use url::Url;

use crate::ConnectError;
use crate::rest::variable;

const VARIABLE: &str = "GOOGLE_CLOUD_UNIVERSE_DOMAIN";
const PUBLIC: &str = "googleapis.com";

/// The domain that the environment names, if any.
pub(super) fn domain() -> Result<Option<String>, ConnectError> {
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    match variable(VARIABLE) {
        Some(domain) if !domain.split('.').all(is_label) => Err(not_a_domain(&domain)),
        domain => Ok(domain),
    }
}

pub(super) fn endpoint(domain: Option<&str>) -> Result<Url, ConnectError> {
    let domain = domain.unwrap_or(PUBLIC);
    format!("https://compute.{domain}")
        .parse()
        .map_err(|_| not_a_domain(domain))
}

fn not_a_domain(text: &str) -> ConnectError {
    ConnectError::Client(format!(
        "{VARIABLE} is {}, which is not a domain such as {PUBLIC}",
        quoted(text)
    ))
}
