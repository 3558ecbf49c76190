//! FSx: tags of file systems and OpenZFS volumes, in JSON 1.1. Tag calls take only the exact ARN.

use serde_json::{Value, json};

use super::account::Account;
use super::call::{Call, Service};
use super::rules::{Refusal, digits, list_tags, retag, tags_from_json};
use super::{ACCOUNT_ID, REGION, gateway};

const MAX_IDS: usize = 50;
/// A volume's ARN names its file system, which a client can learn only by asking.
const PARENT: &str = "fs-0feedfacecafebeef";

pub(super) struct Request {
    action: String,
    body: Value,
}

impl Request {
    pub fn decode(target: &str, body: &[u8]) -> Self {
        let action = target.strip_prefix("AWSSimbaAPIService_v20180301.").unwrap_or(target).to_owned();
        Self { action, body: serde_json::from_slice(body).unwrap_or_default() }
    }

    fn strings(&self, field: &str) -> Vec<String> {
        self.body[field].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    fn tag_call(&self, call: &Call, account: &mut Account) -> Result<Value, Refusal> {
        let missing = || Refusal::new(400, "ResourceNotFound", "The resource does not exist.");
        let id = call.resources.first().filter(|id| self.body["ResourceARN"] == arn(id)).ok_or_else(missing)?;
        let tags = account.resources.get_mut(id).ok_or_else(missing)?;
        if call.is_write() {
            return retag(call, tags);
        }
        list_tags(Service::Fsx, tags, self.body["NextToken"].as_str(), account.page_size)
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        let in_arn = self.body["ResourceARN"].as_str().and_then(|arn| arn.rsplit('/').next()).map(str::to_owned);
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
            "DescribeFileSystems" => describe(call, account, "FileSystem", "fs", "FileSystemNotFound"),
            "DescribeVolumes" => describe(call, account, "Volume", "fsvol", "VolumeNotFound"),
            "TagResource" | "UntagResource" | "ListTagsForResource" => self.tag_call(call, account),
            action => Err(Refusal::new(400, "UnknownOperationException", format!("The fake does not serve {action}."))),
        }?;
        Ok(answer.to_string())
    }
}

fn arn(id: &str) -> String {
    let path = if id.starts_with("fsvol-") { format!("volume/{PARENT}/{id}") } else { format!("file-system/{id}") };
    format!("arn:aws:fsx:{REGION}:{ACCOUNT_ID}:{path}")
}

/// Tags are left out, since FSx does not promise them here. One unknown id fails the whole call.
fn describe(call: &Call, account: &Account, noun: &str, kind: &str, not_found: &'static str) -> Result<Value, Refusal> {
    if call.resources.len() > MAX_IDS || call.resources.iter().any(|id| digits(id, kind).is_none()) {
        return Err(Refusal::invalid(Service::Fsx, format!("A call takes at most 50 ids that start with '{kind}-'.")));
    }
    if let Some(id) = call.resources.iter().find(|id| !account.resources.contains_key(*id)) {
        return Err(Refusal::new(400, not_found, format!("'{id}' does not exist.")));
    }
    let wanted =
        |id: &&String| digits(id, kind).is_some() && (call.resources.is_empty() || call.resources.contains(id));
    let item = |id: &String| json!({format!("{noun}Id"): id, "ResourceARN": arn(id)});
    Ok(json!({format!("{noun}s"): account.resources.keys().filter(wanted).map(item).collect::<Vec<_>>()}))
}
