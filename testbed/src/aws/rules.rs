//! The rules that the three services share: tag limits, id shapes and paging.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::call::{Call, Service};
use crate::tags::Tags;

const MAX_TAGS: usize = 50;

#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
        }
    }

    /// The service's answer to a bad parameter.
    pub fn invalid(service: Service, message: impl Into<String>) -> Self {
        Self::new(
            400,
            if service == Service::Ec2 {
                "InvalidParameterValue"
            } else {
                "BadRequest"
            },
            message,
        )
    }
}

pub(super) fn is_reserved(key: &str) -> bool {
    key.get(..4)
        .is_some_and(|start| start.eq_ignore_ascii_case("aws:"))
}

/// The hexadecimal part of an id of this kind.
pub(super) fn digits<'a>(id: &'a str, kind: &str) -> Option<&'a str> {
    let digits = id.strip_prefix(kind)?.strip_prefix('-')?;
    digits
        .bytes()
        .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        .then_some(digits)
}

/// Checks every key and value that a call names.
pub(super) fn check_tags(call: &Call) -> Result<(), Refusal> {
    static ALPHABET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$").expect("a valid pattern"));
    let invalid = |message| Err(Refusal::invalid(call.service, message));
    let removed = call.removed.iter().map(|key| (key.as_str(), ""));
    for (key, value) in call
        .set
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .chain(removed)
    {
        if !(1..=128).contains(&key.chars().count()) {
            return invalid("A tag key must have 1 to 128 characters.");
        } else if value.chars().count() > 256 {
            return invalid("A tag value must have at most 256 characters.");
        } else if is_reserved(key) {
            return invalid("Tag keys starting with 'aws:' are reserved.");
        } else if call.service != Service::Ec2
            && !(ALPHABET.is_match(key) && ALPHABET.is_match(value))
        {
            return invalid("A tag holds a character that is not allowed.");
        }
    }
    Ok(())
}

/// Checks that the tags a call sets fit beside `present`. Reserved tags take no room.
pub(super) fn check_room(call: &Call, present: &Tags) -> Result<(), Refusal> {
    let kept = present
        .keys()
        .filter(|key| !is_reserved(key) && !call.set.contains_key(*key))
        .count();
    if kept + call.set.len() > MAX_TAGS {
        let code = if call.service == Service::Ec2 {
            "TagLimitExceeded"
        } else {
            "BadRequest"
        };
        return Err(Refusal::new(
            400,
            code,
            "The maximum number of tags for a resource has been reached.",
        ));
    }
    Ok(())
}

/// Carries out `TagResource` or `UntagResource`, which EFS and FSx define alike.
pub(super) fn retag(call: &Call, present: &mut Tags) -> Result<Value, Refusal> {
    if !(1..=MAX_TAGS).contains(&(call.set.len() + call.removed.len())) {
        return Err(Refusal::invalid(
            call.service,
            "A call must name 1 to 50 tags.",
        ));
    }
    check_tags(call)?;
    if !call.set.is_empty() {
        check_room(call, present)?;
    }
    present.extend(call.set.clone());
    present.retain(|key, _| !call.removed.contains(key));
    Ok(json!({}))
}

/// Reads the `Tags` of an EFS or FSx request.
pub(super) fn tags_from_json(body: &Value) -> Tags {
    let pair = |tag: &Value| {
        Some((
            tag["Key"].as_str()?.to_owned(),
            tag["Value"].as_str()?.to_owned(),
        ))
    };
    // A tag without a key or a value gets the empty key, which is then refused.
    body["Tags"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|tag| pair(tag).unwrap_or_default())
        .collect()
}

/// One page of an EFS or FSx `ListTagsForResource`.
pub(super) fn list_tags(
    service: Service,
    tags: &Tags,
    token: Option<&str>,
    size: usize,
) -> Result<Value, Refusal> {
    let (items, next) = page(service, tags_to_json(tags), token, size)?;
    Ok(json_page("Tags", items, next))
}

pub(super) fn tags_to_json(tags: &Tags) -> Vec<Value> {
    tags.iter()
        .map(|(key, value)| json!({"Key": key, "Value": value}))
        .collect()
}

/// An EFS or FSx answer that holds `items` under `field`.
pub(super) fn json_page(field: &str, items: Vec<Value>, next: Option<String>) -> Value {
    match next {
        Some(next) => json!({field: items, "NextToken": next}),
        None => json!({field: items}),
    }
}

/// The page that `token` points at, and the token of the next.
pub(super) fn page<T>(
    service: Service,
    all: Vec<T>,
    token: Option<&str>,
    size: usize,
) -> Result<(Vec<T>, Option<String>), Refusal> {
    let start = token.map_or(Some(0), |token| {
        token.strip_prefix("from")?.parse::<usize>().ok()
    });
    let start =
        start.ok_or_else(|| Refusal::invalid(service, "The pagination token is not valid."))?;
    let end = start.saturating_add(size);
    let next = (end < all.len()).then(|| format!("from{end}"));
    Ok((all.into_iter().skip(start).take(size).collect(), next))
}
