//! EC2: tags of volumes and snapshots, in the query protocol.

use std::collections::HashMap;

use super::account::Account;
use super::call::{Call, Service};
use super::gateway;
use super::rules::{Refusal, check_room, check_tags, digits, is_reserved, page};
use crate::tags::Tags;

const MAX_IDS: usize = 1000;
const MAX_FILTER_VALUES: usize = 200;

/// What differs between volumes and snapshots.
struct Kind {
    prefix: &'static str,
    noun: &'static str,
    id_parameter: &'static str,
    not_found: &'static str,
    max_page: usize,
}

const VOLUME: Kind = Kind {
    prefix: "vol",
    noun: "volume",
    id_parameter: "VolumeId",
    not_found: "InvalidVolume.NotFound",
    max_page: 500,
};

const SNAPSHOT: Kind = Kind {
    prefix: "snap",
    noun: "snapshot",
    id_parameter: "SnapshotId",
    not_found: "InvalidSnapshot.NotFound",
    max_page: 1000,
};

struct Filter<'a> {
    name: &'a str,
    values: Vec<&'a str>,
}

pub(super) struct Request {
    parameters: HashMap<String, String>,
}

impl Request {
    pub fn decode(body: &[u8]) -> Self {
        Self {
            parameters: url::form_urlencoded::parse(body).into_owned().collect(),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// The values of `name.1`, `name.2` and so on.
    fn list(&self, name: &str) -> Vec<&str> {
        (1..)
            .map_while(|n| self.get(&format!("{name}.{n}")))
            .collect()
    }

    fn tags(&self) -> Vec<(&str, Option<&str>)> {
        (1..)
            .map_while(|n| {
                Some((
                    self.get(&format!("Tag.{n}.Key"))?,
                    self.get(&format!("Tag.{n}.Value")),
                ))
            })
            .collect()
    }

    fn filters(&self) -> Vec<Filter<'_>> {
        let filter = |n| {
            Some(Filter {
                name: self.get(&format!("Filter.{n}.Name"))?,
                values: self.list(&format!("Filter.{n}.Value")),
            })
        };
        (1..).map_while(filter).collect()
    }

    fn create_tags(&self, call: &Call, account: &mut Account) -> Result<String, Refusal> {
        if call.set.is_empty() || self.tags().iter().any(|(_, value)| value.is_none()) {
            return Err(Refusal::new(
                400,
                "MissingParameter",
                "The request must contain tags with values.",
            ));
        }
        check_write(call, account)?;
        call.resources
            .iter()
            .try_for_each(|id| check_room(call, &account.resources[id]))?;
        for id in &call.resources {
            account
                .resources
                .entry(id.clone())
                .or_default()
                .extend(call.set.clone());
        }
        Ok("<return>true</return>".to_owned())
    }

    fn delete_tags(&self, call: &Call, account: &mut Account) -> Result<String, Refusal> {
        check_write(call, account)?;
        let named = self.tags();
        let doomed = |key: &str, value: &str| {
            let matches = |&(name, only_if): &(&str, Option<&str>)| {
                name == key && only_if.is_none_or(|v| v == value)
            };
            if named.is_empty() {
                !is_reserved(key)
            } else {
                named.iter().any(matches)
            }
        };
        for id in &call.resources {
            account
                .resources
                .entry(id.clone())
                .or_default()
                .retain(|key, value| !doomed(key, value));
        }
        Ok("<return>true</return>".to_owned())
    }

    fn describe(&self, kind: &Kind, account: &Account) -> Result<String, Refusal> {
        let (named, filters) = (self.list(kind.id_parameter), self.filters());
        let size = self
            .page_size(kind, !named.is_empty())?
            .min(account.page_size);
        check_filters(kind, &filters)?;
        named.iter().try_for_each(|id| check_exists(id, account))?;

        let id_filter = filters
            .iter()
            .find(|filter| is_id_filter(kind, filter.name));
        // With `MaxResults`, pages are cut from the whole account and filtered afterwards.
        let walks_account = self.get("MaxResults").is_some();
        let mut ids = match id_filter {
            _ if !named.is_empty() => named,
            Some(filter) if !walks_account => filter.values.clone(),
            _ => account.resources.keys().map(String::as_str).collect(),
        };
        ids.sort_unstable();
        ids.dedup();
        let shows_managed = self.get("IncludeManagedResources") == Some("true");
        let visible = ids
            .into_iter()
            .filter(|id| {
                id.starts_with(kind.prefix) && (shows_managed || !account.managed.contains(*id))
            })
            .filter_map(|id| Some((id, account.resources.get(id)?)));

        let (items, next) = page(Service::Ec2, visible.collect(), self.get("NextToken"), size)?;
        let found = items.into_iter().filter(|(id, tags)| {
            filters
                .iter()
                .all(|filter| filter.admits(id, tags, account))
        });
        let items: String = found
            .map(|(id, tags)| item(kind, id, tags, account))
            .collect();
        let next = next
            .map(|token| format!("<nextToken>{token}</nextToken>"))
            .unwrap_or_default();
        Ok(format!("<{0}Set>{items}</{0}Set>{next}", kind.noun))
    }

    fn page_size(&self, kind: &Kind, has_ids: bool) -> Result<usize, Refusal> {
        match self.get("MaxResults").map(str::parse) {
            None => Ok(usize::MAX),
            Some(_) if has_ids => Err(Refusal::new(
                400,
                "InvalidParameterCombination",
                "MaxResults cannot be used with a list of ids.",
            )),
            Some(Ok(size @ 5..=1000)) => Ok(kind.max_page.min(size)),
            Some(_) => Err(Refusal::invalid(
                Service::Ec2,
                "MaxResults must be between 5 and 1000.",
            )),
        }
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        let mut call = Call::new(Service::Ec2, self.get("Action").unwrap_or_default());
        let filtered = self
            .filters()
            .into_iter()
            .filter(|filter| filter.name.ends_with("-id"));
        let named = ["ResourceId", "VolumeId", "SnapshotId"]
            .into_iter()
            .flat_map(|name| self.list(name));
        call.resources = named
            .chain(filtered.flat_map(|filter| filter.values))
            .map(str::to_owned)
            .collect();
        call.dry_run = self.get("DryRun") == Some("true");
        for (key, value) in self.tags() {
            if call.action == "DeleteTags" {
                call.removed.push(key.to_owned());
            } else {
                call.set
                    .insert(key.to_owned(), value.unwrap_or_default().to_owned());
            }
        }
        call
    }

    fn execute(&self, call: &Call, account: &mut Account) -> Result<String, Refusal> {
        let action = call.action.as_str();
        if !account.knows_managed_resources && self.get("IncludeManagedResources").is_some() {
            let message = "The parameter IncludeManagedResources is not recognized";
            return Err(Refusal::new(400, "UnknownParameter", message));
        }
        let result = match action {
            _ if call.dry_run => Err(Refusal::new(
                412,
                "DryRunOperation",
                "The request would have succeeded.",
            )),
            "CreateTags" => self.create_tags(call, account),
            "DeleteTags" => self.delete_tags(call, account),
            "DescribeVolumes" => self.describe(&VOLUME, account),
            "DescribeSnapshots" => self.describe(&SNAPSHOT, account),
            _ => Err(Refusal::new(
                400,
                "InvalidAction",
                format!("The fake does not serve {action}."),
            )),
        }?;
        Ok(format!(
            "<{action}Response><requestId>fake</requestId>{result}</{action}Response>"
        ))
    }
}

impl Filter<'_> {
    fn admits(&self, id: &str, tags: &Tags, account: &Account) -> bool {
        let any_matches = |text: &str| {
            self.values.iter().any(|value| {
                value
                    .strip_suffix('*')
                    .map_or(*value == text, |start| text.starts_with(start))
            })
        };
        match self.name.strip_prefix("tag:") {
            Some(key) => tags.get(key).is_some_and(|value| any_matches(value)),
            None if self.name == "tag-key" => tags.keys().any(|key| any_matches(key)),
            None if self.name == "volume-id" && id.starts_with(SNAPSHOT.prefix) => {
                self.values.contains(&parent(id, account))
            }
            None => self.values.contains(&id),
        }
    }
}

/// A copied snapshot names a volume that does not exist.
fn parent<'a>(snapshot: &str, account: &'a Account) -> &'a str {
    account
        .parents
        .get(snapshot)
        .map_or("vol-ffffffff", String::as_str)
}

fn is_id_filter(kind: &Kind, name: &str) -> bool {
    name.strip_suffix("-id") == Some(kind.noun)
}

fn check_filters(kind: &Kind, filters: &[Filter]) -> Result<(), Refusal> {
    if filters
        .iter()
        .map(|filter| filter.values.len())
        .sum::<usize>()
        > MAX_FILTER_VALUES
    {
        return Err(Refusal::new(
            400,
            "FilterLimitExceeded",
            "A call may have at most 200 filter values.",
        ));
    }
    let known = |name: &str| {
        is_id_filter(kind, name)
            || matches!(name, "tag-key" | "volume-id")
            || name.starts_with("tag:")
    };
    match filters
        .iter()
        .find(|filter| !known(filter.name) || filter.values.is_empty())
    {
        Some(filter) => Err(Refusal::invalid(
            Service::Ec2,
            format!("The filter '{}' is invalid.", filter.name),
        )),
        None => Ok(()),
    }
}

/// One bad id or tag fails the whole call.
fn check_write(call: &Call, account: &Account) -> Result<(), Refusal> {
    if !(1..=MAX_IDS).contains(&call.resources.len()) {
        return Err(Refusal::invalid(
            Service::Ec2,
            "A call must name 1 to 1000 resources.",
        ));
    }
    check_tags(call)?;
    call.resources
        .iter()
        .try_for_each(|id| check_exists(id, account))
}

fn check_exists(id: &str, account: &Account) -> Result<(), Refusal> {
    let well_formed =
        |kind: &&Kind| digits(id, kind.prefix).is_some_and(|digits| matches!(digits.len(), 8 | 17));
    match [&VOLUME, &SNAPSHOT].into_iter().find(well_formed) {
        None => Err(Refusal::new(
            400,
            "InvalidID",
            format!("The ID '{id}' is not valid"),
        )),
        Some(_) if account.resources.contains_key(id) => Ok(()),
        Some(kind) => Err(Refusal::new(
            400,
            kind.not_found,
            format!("The {} '{id}' does not exist.", kind.noun),
        )),
    }
}

fn item(kind: &Kind, id: &str, tags: &Tags, account: &Account) -> String {
    let tag = |(key, value): (&String, &String)| {
        format!(
            "<item><key>{}</key><value>{}</value></item>",
            escape(key),
            escape(value)
        )
    };
    let tags: String = tags.iter().map(tag).collect();
    let tags = if tags.is_empty() {
        tags
    } else {
        format!("<tagSet>{tags}</tagSet>")
    };
    let state = match kind.noun {
        "snapshot" => format!(
            "<status>completed</status><volumeId>{}</volumeId>",
            parent(id, account)
        ),
        _ if account.detached.contains(id) => "<status>available</status>".to_owned(),
        _ => "<status>in-use</status>".to_owned(),
    };
    let details = match kind.noun {
        "snapshot" => {
            let time = account
                .snapshot_times
                .get(id)
                .map_or("2020-01-01T00:00:00Z", String::as_str);
            format!("<volumeSize>10</volumeSize><startTime>{time}</startTime>")
        }
        _ => account
            .disks
            .get(id)
            .copied()
            .unwrap_or_default()
            .elements(!account.detached.contains(id)),
    };
    format!(
        "<item><{0}Id>{id}</{0}Id>{state}{details}{tags}</item>",
        kind.noun
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('\r', "&#xD;")
}

pub(super) fn error_document(refusal: &Refusal) -> String {
    let error = format!(
        "<Code>{}</Code><Message>{}</Message>",
        refusal.code,
        escape(&refusal.message)
    );
    format!(
        "<Response><Errors><Error>{error}</Error></Errors><RequestID>fake</RequestID></Response>"
    )
}
