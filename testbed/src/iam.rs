//! Evaluates IAM policies, and hands out credentials as IRSA and Pod Identity do.
//!
//! The evaluator knows only what the example policies use, and panics on anything else.

use axum::Router;
use axum::body::Bytes;
use http::{HeaderMap, StatusCode};
use regex::Regex;
use serde_json::{Value, json};

use crate::aws::{Call, REGION, Service};
use crate::helm::items;
use crate::http::Server;

/// What IAM is asked.
#[derive(Clone, Debug)]
pub struct Request {
    pub action: String,
    pub resource: String,
    pub tag_keys: Vec<String>,
}

impl Request {
    /// One request for each resource that `call` is authorised against.
    pub fn for_call(call: &Call) -> Vec<Self> {
        let service = match call.service {
            Service::Backup => "backup",
            Service::Dlm => "dlm",
            Service::Sts => "sts",
            Service::Ec2 => "ec2",
            Service::Efs => "elasticfilesystem",
            Service::Fsx => "fsx",
            Service::Pricing => "pricing",
        };
        let request = |resource| Self {
            action: format!("{service}:{}", call.action),
            resource,
            tag_keys: call.set.keys().chain(&call.removed).cloned().collect(),
        };
        // Of the Describe calls, only EFS's are authorised against what they name.
        let is_account_wide = call.action.starts_with("Describe") && call.service != Service::Efs;
        if is_account_wide || call.resources.is_empty() {
            return vec![request("*".to_owned())];
        }
        let arn = |id: &String| {
            let (account, kind) = match id.split('-').next() {
                Some("vol") => ("111122223333", "volume"),
                Some("snap") => ("", "snapshot"),
                Some("fsap") => ("111122223333", "access-point"),
                Some("fs") => ("111122223333", "file-system"),
                Some("fsvol") => ("111122223333", "volume/fs-0123456789abcdef0"),
                _ => panic!("{id} is of no known kind"),
            };
            format!("arn:aws:{service}:{REGION}:{account}:{kind}/{id}")
        };
        call.resources.iter().map(arn).map(request).collect()
    }
}

/// The statements of the policies attached to one role.
pub struct Role(pub Vec<Value>);

impl Role {
    pub fn with(policies: &[Value]) -> Self {
        Self(
            policies
                .iter()
                .flat_map(|policy| items(&policy["Statement"]))
                .cloned()
                .collect(),
        )
    }

    pub fn allows(&self, request: &Request) -> bool {
        let any = |effect| {
            self.0
                .iter()
                .any(|statement| statement["Effect"] == effect && applies(statement, request))
        };
        any("Allow") && !any("Deny")
    }
}

/// Whether a statement speaks of this request, whatever its effect.
pub fn applies(statement: &Value, request: &Request) -> bool {
    let known = ["Sid", "Effect", "Action", "Resource", "Condition"];
    assert!(
        statement
            .as_object()
            .is_some_and(|fields| fields.keys().all(|field| known.contains(&field.as_str())))
    );
    let mut conditions = statement["Condition"].as_object().into_iter().flatten();
    strings(&statement["Action"]).any(|pattern| like(pattern, &request.action))
        && strings(&statement["Resource"]).any(|pattern| like(pattern, &request.resource))
        && conditions.all(|(operator, operands)| holds(operator, operands, &request.tag_keys))
}

fn holds(operator: &str, operands: &Value, keys: &[String]) -> bool {
    let values = &operands["aws:TagKeys"];
    assert_eq!(
        operands,
        &json!({"aws:TagKeys": values}),
        "only aws:TagKeys is understood"
    );
    let any = |matches: fn(&str, &str) -> bool| {
        keys.iter()
            .any(|key| strings(values).any(|value| matches(value, key)))
    };
    match operator {
        "ForAnyValue:StringLike" => any(like),
        "ForAnyValue:StringEqualsIgnoreCase" => any(str::eq_ignore_ascii_case),
        "ForAllValues:StringEquals" => keys
            .iter()
            .all(|key| strings(values).any(|value| value == key)),
        "Null" => keys.is_empty() == (values == "true"),
        _ => panic!("the operator {operator} is not understood"),
    }
}

/// A policy's field, which holds one string or a list of them.
pub fn strings(field: &Value) -> impl Iterator<Item = &str> {
    field
        .as_str()
        .into_iter()
        .chain(items(field).filter_map(Value::as_str))
}

fn like(pattern: &str, text: &str) -> bool {
    let pattern = regex::escape(pattern)
        .replace(r"\*", ".*")
        .replace(r"\?", ".");
    Regex::new(&format!("^{pattern}$"))
        .expect("an escaped pattern")
        .is_match(text)
}

const EXPIRY: &str = "2100-01-01T00:00:00Z";

/// An STS that exchanges the web identity `token` for the access key `key`.
pub fn web_identity(token: &'static str, key: &'static str) -> Server {
    Server::start(Router::new().fallback(move |body: Bytes| async move {
        let sent = |name, value| {
            url::form_urlencoded::parse(&body).any(|pair| pair.0 == name && pair.1 == value)
        };
        if !sent("Action", "AssumeRoleWithWebIdentity") || !sent("WebIdentityToken", token) {
            return Err(StatusCode::FORBIDDEN);
        }
        Ok(format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{key}</AccessKeyId><SecretAccessKey>testbed</SecretAccessKey>\
             <SessionToken>testbed</SessionToken><Expiration>{EXPIRY}</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        ))
    }))
}

/// A Pod Identity agent that exchanges `token` for the access key `key`.
pub fn pod_identity(token: &'static str, key: &'static str) -> Server {
    Server::start(Router::new().fallback(move |headers: HeaderMap| async move {
        if headers.get("authorization").is_none_or(|sent| sent != token) {
            return Err(StatusCode::FORBIDDEN);
        }
        Ok(json!({"AccessKeyId": key, "SecretAccessKey": "testbed", "Token": "testbed", "Expiration": EXPIRY})
            .to_string())
    }))
}
