//! Reads an effective tag policy, in each of the wrappings that the AWS CLI's `--query` and `--output` can leave it in.

use pvc_tagger_core::model::quoted;
use serde_json::Value;

const ASSIGN: &str = "@@assign";
/// It only limits what other policies may do, so nothing is lost with it.
const CHILD_CONTROL: &str = "@@operators_allowed_for_child_policies";

#[derive(Debug, thiserror::Error)]
pub enum NotATagPolicy {
    #[error("it is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("it is a policy of the type {}", quoted(.0))]
    OtherType(String),
    #[error("it has no \"tags\"")]
    NoTags,
    #[error("{} is not {expected}", quoted(.field))]
    Malformed {
        field: String,
        expected: &'static str,
    },
    #[error("{} is to be merged with other policies, so this is not an effective one", quoted(.0))]
    Unmerged(String),
}

/// What the policy says of one key.
#[derive(Default)]
pub struct KeyStatement {
    pub key: String,
    /// A `*` in one stands for any text. `None` allows every value, and an empty list none.
    pub values: Option<Vec<String>>,
    pub enforced_for: Vec<String>,
    pub required_for: Vec<String>,
    /// The names of its other fields.
    pub unknown: Vec<String>,
}

pub fn statements(text: &str) -> Result<Vec<KeyStatement>, NotATagPolicy> {
    let content = content(serde_json::from_str(text)?)?;
    let tags = content["tags"].as_object().ok_or(NotATagPolicy::NoTags)?;
    tags.iter()
        .filter(|(name, _)| *name != CHILD_CONTROL)
        .map(|(name, fields)| statement(name, fields))
        .collect()
}

fn content(document: Value) -> Result<Value, NotATagPolicy> {
    let policy = document.get("EffectivePolicy").unwrap_or(&document);
    if let Some(kind) = policy["PolicyType"]
        .as_str()
        .filter(|kind| *kind != "TAG_POLICY")
    {
        return Err(NotATagPolicy::OtherType(kind.to_owned()));
    }
    match policy.get("PolicyContent").unwrap_or(policy) {
        Value::String(text) => Ok(serde_json::from_str(text)?),
        content => Ok(content.clone()),
    }
}

fn statement(name: &str, fields: &Value) -> Result<KeyStatement, NotATagPolicy> {
    let malformed = || NotATagPolicy::Malformed {
        field: format!("tags.{name}"),
        expected: "an object",
    };
    // Without a tag_key, AWS takes the key to be in lower case.
    let mut statement = KeyStatement {
        key: name.to_lowercase(),
        ..KeyStatement::default()
    };
    for (field, value) in fields.as_object().ok_or_else(malformed)? {
        let texts = || texts(&format!("tags.{name}.{field}"), value);
        match field.as_str() {
            "tag_key" => {
                if let Some(key) = texts()?.pop() {
                    statement.key = key;
                }
            }
            "tag_value" => {
                let is_given = value
                    .as_object()
                    .map_or(!value.is_null(), |operators| operators.contains_key(ASSIGN));
                statement.values = Some(texts()?).filter(|_| is_given);
            }
            "enforced_for" => statement.enforced_for = texts()?,
            "report_required_tag_for" => statement.required_for = texts()?,
            CHILD_CONTROL => {}
            _ => statement.unknown.push(field.clone()),
        }
    }
    Ok(statement)
}

/// One text or a list of them, bare as in an effective policy or under `@@assign` as in a written one.
fn texts(field: &str, value: &Value) -> Result<Vec<String>, NotATagPolicy> {
    let malformed = || NotATagPolicy::Malformed {
        field: field.to_owned(),
        expected: "a string or a list of strings",
    };
    let assigned = match value {
        Value::Object(operators) => {
            if let Some(other) = operators
                .keys()
                .find(|operator| ![ASSIGN, CHILD_CONTROL].contains(&operator.as_str()))
            {
                return Err(NotATagPolicy::Unmerged(format!("{field}.{other}")));
            }
            &value[ASSIGN]
        }
        bare => bare,
    };
    match assigned {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![text.clone()]),
        Value::Array(items) => items
            .iter()
            .map(|item| item.as_str().map(str::to_owned).ok_or_else(malformed))
            .collect(),
        _ => Err(malformed()),
    }
}
