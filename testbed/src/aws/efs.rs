//! EFS: tags of access points and file systems, in REST JSON.

use http::Method;
use http::request::Parts;
use serde_json::Value;

use super::account::Account;
use super::call::{Call, Service};
use super::gateway;
use super::rules::{Refusal, digits, list_tags, retag, tags_from_json};

pub(super) struct Request {
    action: &'static str,
    id: String,
    query: Vec<(String, String)>,
    body: Value,
}

impl Request {
    pub fn decode(head: &Parts, body: &[u8]) -> Self {
        let target = head.uri.path().strip_prefix("/2015-02-01/resource-tags/");
        let action = match (target, &head.method) {
            (Some(_), &Method::POST) => "TagResource",
            (Some(_), &Method::DELETE) => "UntagResource",
            (Some(_), &Method::GET) => "ListTagsForResource",
            _ => "Unknown",
        };
        // The target is an id, or an escaped ARN that ends in one.
        let id = target.and_then(|target| target.rsplit("%2F").next()).unwrap_or_default().to_owned();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { action, id, query, body: serde_json::from_slice(body).unwrap_or_default() }
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        Call {
            resources: vec![self.id.clone()],
            set: tags_from_json(&self.body),
            removed: self.values("tagKeys").map(str::to_owned).collect(),
            ..Call::new(Service::Efs, self.action)
        }
    }

    fn execute(&self, call: &Call, account: &mut Account) -> Result<String, Refusal> {
        let is = |kind| digits(&self.id, kind).is_some_and(|digits| (8..=40).contains(&digits.len()));
        let not_found = match () {
            () if is("fsap") => "AccessPointNotFound",
            () if is("fs") => "FileSystemNotFound",
            () => return Err(Refusal::invalid(Service::Efs, "The request names no file system or access point.")),
        };
        let missing = || Refusal::new(404, not_found, format!("'{}' does not exist.", self.id));
        let tags = account.resources.get_mut(&self.id).ok_or_else(missing)?;
        let answer = if call.is_write() {
            retag(call, tags)?
        } else {
            let size = self.values("MaxResults").next().and_then(|size| size.parse().ok()).unwrap_or(100);
            list_tags(Service::Efs, tags, self.values("NextToken").next(), account.page_size.min(size))?
        };
        Ok(answer.to_string())
    }
}
