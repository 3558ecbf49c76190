//! `import-tag-policy`: an AWS Organizations tag policy as a TagPolicy, with notes on what has no equivalent.

mod effective;
pub mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pvc_tagger_core::model::{Protection, Rule, Service, quoted};
use serde::Serialize;
use serde_json::json;

use self::effective::{KeyStatement, NotATagPolicy};
use super::{Error, ExitStatus, manifests};
use crate::cluster::policy::MAX_ENTRIES;
use crate::output;

const NAME: &str = "aws-tag-policy";
/// Far more than AWS allows a policy, or Kubernetes an object.
const MAX_BYTES: usize = 1 << 20;
/// A pattern that no value matches.
const NO_VALUE: &str = r"[^\s\S]";
/// The ways in which AWS names resource types that include EBS volumes.
const VOLUME_TYPES: [&str; 4] = ["*", "ec2:*", "ec2:ALL_SUPPORTED", "ec2:volume"];

#[derive(Debug, thiserror::Error)]
#[error(
    "{file}: {cause}; give it the output of `aws organizations describe-effective-policy --policy-type TAG_POLICY --output json`"
)]
pub struct ImportError {
    file: Arc<str>,
    cause: NotATagPolicy,
}

#[derive(Default, Serialize)]
struct ImportedSpec {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    rules: BTreeMap<String, ImportedRule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<String>,
}

#[derive(Serialize)]
struct ImportedRule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<String>,
}

#[derive(Default)]
struct Import {
    spec: ImportedSpec,
    /// What could not be expressed.
    notes: Vec<String>,
}

pub fn run(path: &Path) -> Result<ExitStatus, Error> {
    let (file, text) = manifests::read_text_up_to(path, MAX_BYTES)?;
    let statements = effective::statements(&text).map_err(|cause| ImportError { file, cause })?;
    let Import { spec, notes } = Import::of(&statements);
    print_policy(NAME, &spec)?;
    for note in notes {
        output::note(&note);
    }
    Ok(ExitStatus::Clean)
}

fn print_policy(name: &str, spec: &impl Serialize) -> Result<(), output::Error> {
    let policy = json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": {"name": name}, "spec": spec});
    output::yaml::print(&policy)
}

impl Import {
    fn of(statements: &[KeyStatement]) -> Self {
        let mut import = Self::default();
        for statement in statements {
            import.add_rule(statement);
            import.add_requirement(statement);
            for field in &statement.unknown {
                import.note(
                    statement,
                    &format!("{} is left out, since it is not understood", quoted(field)),
                );
            }
            if !statement.enforced_for.is_empty() {
                let why = "enforced_for is left out; no value outside a rule is written to any volume, and \
                           `admission: Deny` refuses the claim too";
                import.note(statement, why);
            }
        }
        import.notes.push(if statements.is_empty() {
            "the tag policy names no keys, so the TagPolicy does nothing".to_owned()
        } else {
            "AWS also fixes the capitalisation of each key, which a TagPolicy does not check; \
             list the wrong spellings that you have under `rename`"
                .to_owned()
        });
        import
    }

    fn add_rule(&mut self, statement: &KeyStatement) {
        let Some(allowed) = statement
            .values
            .as_ref()
            .filter(|values| !values.iter().any(|value| value == "*"))
        else {
            return;
        };
        let (globs, values): (Vec<String>, Vec<String>) = allowed
            .iter()
            .cloned()
            .partition(|value| value.contains('*'));
        let patterns: Vec<String> = globs
            .iter()
            .map(|glob| Rule::pattern_for_glob(glob))
            .collect();
        let mut pattern = (!patterns.is_empty()).then(|| patterns.join("|"));
        if allowed.is_empty() {
            pattern = Some(NO_VALUE.to_owned());
            self.note(
                statement,
                "AWS allows it no value, so its rule has a pattern that nothing matches",
            );
        }
        if self.spec.rules.len() == MAX_ENTRIES {
            self.note(
                statement,
                &format!(
                    "its values are left out, since a TagPolicy has at most {MAX_ENTRIES} rules"
                ),
            );
        } else if let Err(error) = Rule::new(values.clone(), pattern.clone()) {
            self.note(
                statement,
                &format!("its values are left out, since as a rule {error}"),
            );
        } else {
            self.spec
                .rules
                .insert(statement.key.clone(), ImportedRule { values, pattern });
        }
    }

    fn add_requirement(&mut self, statement: &KeyStatement) {
        if statement.required_for.is_empty() {
            return;
        }
        if !statement
            .required_for
            .iter()
            .any(|kind| VOLUME_TYPES.contains(&kind.as_str()))
        {
            let why = "it is required of some types of resource but not of EBS volumes, so it is not under `required`";
            self.note(statement, why);
        } else if self.spec.required.len() == MAX_ENTRIES {
            self.note(
                statement,
                &format!("it is not under `required`, which has at most {MAX_ENTRIES} keys"),
            );
        } else {
            self.spec.required.push(statement.key.clone());
            if !statement
                .required_for
                .iter()
                .any(|kind| kind == "*" || kind.starts_with("elasticfilesystem:"))
            {
                let why = "AWS requires it of EBS volumes but not of EFS, and `required` holds for every claim; \
                           narrow the policy with `storageClassNames`";
                self.note(statement, why);
            }
            if let Err(refusal) = Protection::default().may_set(Service::Ec2, &statement.key, false)
            {
                self.note(
                    statement,
                    &format!("it is required, but no source may set it: {refusal}"),
                );
            }
        }
    }

    fn note(&mut self, statement: &KeyStatement, what: &str) {
        self.notes
            .push(format!("tag {}: {what}", quoted(&statement.key)));
    }
}
