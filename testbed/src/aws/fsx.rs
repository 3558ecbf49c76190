//! FSx: tags of file systems and OpenZFS volumes, in JSON 1.1. Tag calls take only the exact ARN.

use serde_json::{Value, json};

use super::account::Account;
use super::call::{Call, Service};
use super::rules::{
    Refusal, digits, json_page, list_tags, page, retag, tags_from_json, tags_to_json,
};
use super::{ACCOUNT_ID, REGION, gateway};
use crate::tags::Tags;

const MAX_IDS: usize = 50;
/// A volume's ARN names its file system, which a client can learn only by asking.
const PARENT: &str = "fs-0feedfacecafebeef";

/// What differs between describing file systems and volumes.
struct Kind {
    prefix: &'static str,
    noun: &'static str,
    not_found: &'static str,
    /// `DescribeVolumes` returns no tags, whatever its model says.
    shows_tags: bool,
}

const FILE_SYSTEM: Kind = Kind {
    prefix: "fs",
    noun: "FileSystem",
    not_found: "FileSystemNotFound",
    shows_tags: true,
};
const VOLUME: Kind = Kind {
    prefix: "fsvol",
    noun: "Volume",
    not_found: "VolumeNotFound",
    shows_tags: false,
};

pub(super) struct Request {
    action: String,
    body: Value,
}

impl Request {
    pub fn decode(target: &str, body: &[u8]) -> Self {
        let action = target
            .strip_prefix("AWSSimbaAPIService_v20180301.")
            .unwrap_or(target)
            .to_owned();
        Self {
            action,
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }

    fn strings(&self, field: &str) -> Vec<String> {
        self.body[field]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    }

    /// Without ids it lists them all. One unknown id fails the whole call.
    fn describe(&self, kind: &Kind, call: &Call, account: &Account) -> Result<Value, Refusal> {
        let named = &call.resources;
        if named.len() > MAX_IDS || named.iter().any(|id| digits(id, kind.prefix).is_none()) {
            let message = format!(
                "A call takes at most 50 ids that start with '{}-'.",
                kind.prefix
            );
            return Err(Refusal::invalid(Service::Fsx, message));
        }
        if let Some(id) = named.iter().find(|id| !account.resources.contains_key(*id)) {
            return Err(Refusal::new(
                400,
                kind.not_found,
                format!("'{id}' does not exist."),
            ));
        }
        let is_wanted = |id: &String| {
            digits(id, kind.prefix).is_some() && (named.is_empty() || named.contains(id))
        };
        let wanted = account
            .resources
            .iter()
            .filter(|(id, _)| is_wanted(id))
            .collect();
        let (found, next) = page(
            Service::Fsx,
            wanted,
            self.body["NextToken"].as_str(),
            MAX_IDS.min(account.page_size),
        )?;
        let items = found
            .into_iter()
            .map(|(id, tags)| item(kind, id, tags))
            .collect();
        Ok(json_page(&format!("{}s", kind.noun), items, next))
    }

    fn tag_call(&self, call: &Call, account: &mut Account) -> Result<Value, Refusal> {
        let missing = || Refusal::new(400, "ResourceNotFound", "The resource does not exist.");
        let id = call
            .resources
            .first()
            .filter(|id| self.body["ResourceARN"] == arn(id))
            .ok_or_else(missing)?;
        let tags = account.resources.get_mut(id).ok_or_else(missing)?;
        if call.is_write() {
            return retag(call, tags);
        }
        list_tags(
            Service::Fsx,
            tags,
            self.body["NextToken"].as_str(),
            account.page_size,
        )
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        let in_arn = self.body["ResourceARN"]
            .as_str()
            .and_then(|arn| arn.rsplit('/').next())
            .map(str::to_owned);
        Call {
            resources: in_arn
                .into_iter()
                .chain(self.strings("FileSystemIds"))
                .chain(self.strings("VolumeIds"))
                .collect(),
            set: tags_from_json(&self.body),
            removed: self.strings("TagKeys"),
            ..Call::new(Service::Fsx, &self.action)
        }
    }

    fn execute(&self, call: &Call, account: &mut Account) -> Result<String, Refusal> {
        let answer = match self.action.as_str() {
            "DescribeFileSystems" => self.describe(&FILE_SYSTEM, call, account),
            "DescribeVolumes" => self.describe(&VOLUME, call, account),
            "TagResource" | "UntagResource" | "ListTagsForResource" => self.tag_call(call, account),
            action => Err(Refusal::new(
                400,
                "UnknownOperationException",
                format!("The fake does not serve {action}."),
            )),
        }?;
        Ok(answer.to_string())
    }
}

fn arn(id: &str) -> String {
    let path = if id.starts_with("fsvol-") {
        format!("volume/{PARENT}/{id}")
    } else {
        format!("file-system/{id}")
    };
    format!("arn:aws:fsx:{REGION}:{ACCOUNT_ID}:{path}")
}

fn item(kind: &Kind, id: &str, tags: &Tags) -> Value {
    let mut item = json!({format!("{}Id", kind.noun): id, "ResourceARN": arn(id)});
    if kind.shows_tags {
        item["Tags"] = tags_to_json(tags).into();
    }
    item
}
