//! Flag values that need more than `FromStr`.

use std::time::Duration;

use pvc_tagger_core::index::Collection;
use pvc_tagger_core::resource::Cloud;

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
pub struct List(pub Vec<String>);

/// Items keep their spaces, as k8s-pvc-tagger's copy lists did.
pub fn exact_list(text: &str) -> Result<List, String> {
    Ok(List(text.split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect()))
}

pub fn list(text: &str) -> Result<List, String> {
    Ok(List(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()))
}

fn is_name(text: &str, max: usize, inner: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= max
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(c))
}

pub fn namespaces(text: &str) -> Result<List, String> {
    let names = list(text)?;
    match names.0.iter().find(|name| !is_name(name, 63, "-")) {
        Some(name) => Err(format!("{name:?} cannot be the name of a namespace")),
        None => Ok(names),
    }
}

/// An annotation prefix, or the name of a Lease.
pub fn dns_name(text: &str) -> Result<String, String> {
    let is_valid = is_name(&text.to_lowercase(), 253, "-.");
    is_valid.then(|| text.to_owned()).ok_or_else(|| "expected a name of letters, digits, - and .".to_owned())
}

#[derive(Clone, Debug)]
pub struct Qualified {
    pub namespace: String,
    pub name: String,
}

pub fn qualified(text: &str) -> Result<Qualified, String> {
    let parts =
        text.split_once('/').filter(|(namespace, name)| is_name(namespace, 63, "-") && is_name(name, 253, "-."));
    let (namespace, name) = parts.ok_or("expected NAMESPACE/NAME")?;
    Ok(Qualified { namespace: namespace.to_owned(), name: name.to_owned() })
}

pub fn cloud(text: &str) -> Result<Cloud, String> {
    match text {
        "aws" => Ok(Cloud::Aws),
        "gcp" => Ok(Cloud::Gcp),
        "azure" => Ok(Cloud::Azure),
        _ => Err("expected aws, gcp or azure".to_owned()),
    }
}

#[derive(Clone, Debug)]
pub struct Sources(pub Vec<Collection>);

pub fn sources(text: &str) -> Result<Sources, String> {
    let known = [
        ("namespaces", Collection::Namespaces),
        ("storageclasses", Collection::Classes),
        ("statefulsets", Collection::StatefulSets),
        ("policies", Collection::Policies),
    ];
    let List(names) = list(text)?;
    if let Some(unknown) = names.iter().find(|name| *name != "none" && !known.iter().any(|(known, _)| known == name)) {
        return Err(format!("{unknown:?} is none of namespaces, storageclasses, statefulsets, policies and none"));
    }
    Ok(Sources(
        known.iter().filter(|(name, _)| names.iter().any(|chosen| chosen == name)).map(|(_, source)| *source).collect(),
    ))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|_| "expected a duration such as 30s, 10m or 1h30m")?;
    (duration.as_secs() <= 366 * 86_400).then_some(duration).ok_or_else(|| "expected at most a year".to_owned())
}

fn number(text: &str, least: f64) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number| (least..=100_000.0).contains(number))
        .ok_or_else(|| format!("expected a number from {least} to 100000"))
}

pub fn rate(text: &str) -> Result<f64, String> {
    number(text, 0.01)
}

pub fn burst(text: &str) -> Result<f64, String> {
    number(text, 1.0)
}
