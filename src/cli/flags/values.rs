//! Flag values that need more than `FromStr`.

use std::time::Duration;

use clap::{Arg, ArgAction};
use pvc_tagger_core::handle::gcp;
use pvc_tagger_core::index::WatchedKind;
use pvc_tagger_core::model::{Cloud, OwnerKind};

/// To Go's flags, an empty value means none.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

pub trait Switch {
    /// A boolean as Go has it: bare or with `=`, and never taking the next word.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .required(false)
            .value_name("BOOL")
            .value_parser(boolean)
            .default_missing_value("true")
            .default_value(default.to_string())
            .hide_default_value(!default)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected true or false")]
pub struct NotBoolean;

/// Go's spellings.
pub fn boolean(text: &str) -> Result<bool, NotBoolean> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err(NotBoolean),
    }
}

/// A comma list. A repeated flag replaces it, as in Go.
#[derive(Clone, Debug, Default)]
pub struct FlagList(pub Vec<String>);

/// The items of a list flag; none if it was not given.
pub fn items(list: &Option<FlagList>) -> Vec<String> {
    list.clone().unwrap_or_default().0
}

/// Items keep their spaces, as k8s-pvc-tagger's copy lists did.
pub fn exact_list(text: &str) -> Result<FlagList, String> {
    Ok(FlagList(
        text.split(',')
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect(),
    ))
}

pub fn list(text: &str) -> Result<FlagList, String> {
    Ok(FlagList(
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect(),
    ))
}

fn is_name(text: &str, max: usize, inner: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= max
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(c))
}

/// Whether a label or an annotation can have this key.
pub fn is_metadata_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    match key.split_once('/') {
        Some((domain, name)) => is_name(domain, 253, "-.") && is_name(name, 63, "-_."),
        None => is_name(&key, 63, "-_."),
    }
}

pub fn namespaces(text: &str) -> Result<FlagList, String> {
    let names = list(text)?;
    match names.0.iter().find(|name| !is_name(name, 63, "-")) {
        Some(name) => Err(format!("{name:?} cannot be the name of a namespace")),
        None => Ok(names),
    }
}

/// An annotation prefix, or the name of a Lease.
pub fn dns_name(text: &str) -> Result<String, String> {
    if !is_name(&text.to_lowercase(), 253, "-.") {
        return Err("expected a name of letters, digits, - and .".to_owned());
    }
    Ok(text.to_owned())
}

#[derive(Clone, Debug)]
pub struct Qualified {
    pub namespace: String,
    pub name: String,
}

pub fn qualified(text: &str) -> Result<Qualified, String> {
    match text.split_once('/') {
        Some((namespace, name)) if is_name(namespace, 63, "-") && is_name(name, 253, "-.") => {
            Ok(Qualified {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            })
        }
        _ => Err("expected NAMESPACE/NAME".to_owned()),
    }
}

pub fn cloud(text: &str) -> Result<Cloud, String> {
    match text {
        "aws" => Ok(Cloud::Aws),
        "gcp" => Ok(Cloud::Gcp),
        "azure" => Ok(Cloud::Azure),
        _ => Err("expected aws, gcp or azure".to_owned()),
    }
}

pub fn gcp_region(text: &str) -> Result<String, String> {
    if !text.is_empty() && !gcp::is_region(text) {
        return Err("expected a region such as europe-west1".to_owned());
    }
    Ok(text.to_owned())
}

#[derive(Clone, Debug)]
pub struct Sources(pub Vec<WatchedKind>);

const SOURCES: [(&str, WatchedKind); 4] = [
    ("namespaces", WatchedKind::Namespaces),
    ("storageclasses", WatchedKind::Classes),
    ("statefulsets", WatchedKind::StatefulSets),
    ("policies", WatchedKind::Policies),
];

pub fn sources(text: &str) -> Result<Sources, String> {
    let FlagList(names) = list(text)?;
    for name in &names {
        let is_known = name == "none" || SOURCES.iter().any(|(known, _)| known == name);
        if !is_known {
            return Err(format!(
                "{name:?} is none of namespaces, storageclasses, statefulsets, policies and none"
            ));
        }
    }
    let chosen = SOURCES
        .iter()
        .filter(|(known, _)| names.iter().any(|name| name == known));
    Ok(Sources(chosen.map(|(_, source)| *source).collect()))
}

/// Each has a watch of its own, in each watched namespace.
const MAX_OWNER_KINDS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct OwnerKinds(pub Vec<OwnerKind>);

pub fn owner_kinds(text: &str) -> Result<OwnerKinds, String> {
    let FlagList(mut names) = list(text)?;
    if let Some(name) = names
        .iter()
        .find(|name| !name.split('.').all(|part| is_name(part, 63, "-")))
    {
        return Err(format!(
            "{name:?} is not a plural and its API group in lower case, like clusters.postgresql.cnpg.io"
        ));
    }
    names.sort();
    names.dedup();
    if names.len() > MAX_OWNER_KINDS {
        return Err(format!("expected at most {MAX_OWNER_KINDS} kinds"));
    }
    // Flags last as long as the process does.
    Ok(OwnerKinds(
        names
            .into_iter()
            .map(|name| OwnerKind::new(name.leak()))
            .collect(),
    ))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .map_err(|_| "expected a duration such as 30s, 10m or 1h30m")?;
    if duration.as_secs() > 366 * 86_400 {
        return Err("expected at most a year".to_owned());
    }
    Ok(duration)
}

fn number(text: &str, least: f64) -> Result<f64, String> {
    match text.parse() {
        Ok(number) if (least..=100_000.0).contains(&number) => Ok(number),
        _ => Err(format!("expected a number from {least} to 100000")),
    }
}

pub fn rate(text: &str) -> Result<f64, String> {
    number(text, 0.01)
}

pub fn burst(text: &str) -> Result<f64, String> {
    number(text, 1.0)
}
