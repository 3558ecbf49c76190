//! EFS: tags of access points and file systems, in REST JSON.

use http::Method;
use http::request::Parts;
use serde_json::{Value, json};

use super::account::Account;
use super::call::{Call, Service};
use super::gateway;
use super::rules::{
    Refusal, digits, json_page, list_tags, page, retag, tags_from_json, tags_to_json,
};

const DESCRIBE: &str = "DescribeAccessPoints";
const MAX_PAGE: usize = 100;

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
            (None, &Method::GET) if head.uri.path() == "/2015-02-01/access-points" => DESCRIBE,
            _ => "Unknown",
        };
        // The target is an id, or an escaped ARN that ends in one.
        let id = target
            .and_then(|target| target.rsplit("%2F").next())
            .unwrap_or_default()
            .to_owned();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        Self {
            action,
            id,
            query,
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    fn page_size(&self, account: &Account) -> usize {
        let asked = self
            .values("MaxResults")
            .next()
            .and_then(|size| size.parse().ok());
        asked
            .unwrap_or(MAX_PAGE)
            .min(MAX_PAGE)
            .min(account.page_size)
    }

    fn describe_access_points(&self, account: &Account) -> Result<Value, Refusal> {
        let Some(file_system) = self.values("FileSystemId").next() else {
            return Err(Refusal::invalid(
                Service::Efs,
                "The fake lists access points by file system only.",
            ));
        };
        let Some(ids) = account.access_points.get(file_system) else {
            return Err(Refusal::new(
                404,
                "FileSystemNotFound",
                format!("'{file_system}' does not exist."),
            ));
        };
        let existing = ids
            .iter()
            .filter_map(|id| account.resources.get_key_value(id))
            .collect();
        let (found, next) = page(
            Service::Efs,
            existing,
            self.values("NextToken").next(),
            self.page_size(account),
        )?;
        let items = found.into_iter().map(|(id, tags)| {
            json!({
                "AccessPointId": id,
                "FileSystemId": file_system,
                "LifeCycleState": "available",
                "Tags": tags_to_json(tags),
            })
        });
        Ok(json_page("AccessPoints", items.collect(), next))
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        let target = if self.action == DESCRIBE {
            self.values("FileSystemId").next()
        } else {
            Some(self.id.as_str())
        };
        Call {
            resources: target.into_iter().map(str::to_owned).collect(),
            set: tags_from_json(&self.body),
            removed: self.values("tagKeys").map(str::to_owned).collect(),
            ..Call::new(Service::Efs, self.action)
        }
    }

    fn execute(&self, call: &Call, account: &mut Account) -> Result<String, Refusal> {
        if self.action == DESCRIBE {
            return Ok(self.describe_access_points(account)?.to_string());
        }
        let size = self.page_size(account);
        let is =
            |kind| digits(&self.id, kind).is_some_and(|digits| (8..=40).contains(&digits.len()));
        let not_found = match () {
            () if is("fsap") => "AccessPointNotFound",
            () if is("fs") => "FileSystemNotFound",
            () => {
                return Err(Refusal::invalid(
                    Service::Efs,
                    "The request names no file system or access point.",
                ));
            }
        };
        let missing = || Refusal::new(404, not_found, format!("'{}' does not exist.", self.id));
        let tags = account.resources.get_mut(&self.id).ok_or_else(missing)?;
        let answer = if call.is_write() {
            retag(call, tags)?
        } else {
            list_tags(Service::Efs, tags, self.values("NextToken").next(), size)?
        };
        Ok(answer.to_string())
    }
}
