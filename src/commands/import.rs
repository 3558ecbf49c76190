//! `import-tag-policy`: an AWS Organizations tag policy as a TagPolicy, with notes on what has no equivalent.

mod effective;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pvc_tagger_core::model::{Rule, quoted};
use serde::Serialize;
use serde_json::json;

use self::effective::{NotATagPolicy, Statement};
use super::{Error, Status, manifests};
use crate::cluster::policy::MAX_ENTRIES;
use crate::output;

const NAME: &str = "aws-tag-policy";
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
struct Spec {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    rules: BTreeMap<String, RuleSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<String>,
}

#[derive(Serialize)]
struct RuleSpec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<String>,
}

#[derive(Default)]
struct Import {
    spec: Spec,
    /// What could not be expressed.
    notes: Vec<String>,
}

pub fn run(path: &Path) -> Result<Status, Error> {
    let (file, text) = manifests::read_text(path)?;
    let statements = effective::statements(&text).map_err(|cause| ImportError { file, cause })?;
    let Import { spec, notes } = Import::of(&statements);
    let policy =
        json!({"apiVersion": "pvc-tagger.io/v1alpha1", "kind": "TagPolicy", "metadata": {"name": NAME}, "spec": spec});
    let yaml = serde_saphyr::to_string(&policy).map_err(|error| output::Error::from(std::io::Error::other(error)))?;
    output::print(&yaml)?;
    for note in notes {
        output::note(&note);
    }
    Ok(Status::Clean)
}

impl Import {
    fn of(statements: &[Statement]) -> Self {
        let mut import = Self::default();
        for statement in statements {
            import.add_rule(statement);
            import.add_requirement(statement);
            for field in &statement.unknown {
                import.note(statement, &format!("{} is left out, since it is not understood", quoted(field)));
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

    fn add_rule(&mut self, statement: &Statement) {
        if statement.values.is_empty() || statement.values.iter().any(|value| value == "*") {
            return;
        }
        let (globs, values): (Vec<String>, Vec<String>) =
            statement.values.iter().cloned().partition(|value| value.contains('*'));
        let patterns: Vec<String> = globs.iter().map(|glob| Rule::pattern_for_glob(glob)).collect();
        let pattern = (!patterns.is_empty()).then(|| patterns.join("|"));
        if self.spec.rules.len() == MAX_ENTRIES {
            self.note(
                statement,
                &format!("its values are left out, since a TagPolicy has at most {MAX_ENTRIES} rules"),
            );
        } else if let Err(error) = Rule::new(values.clone(), pattern.clone()) {
            self.note(statement, &format!("its values are left out, since as a rule {error}"));
        } else {
            self.spec.rules.insert(statement.key.clone(), RuleSpec { values, pattern });
        }
    }

    fn add_requirement(&mut self, statement: &Statement) {
        if statement.required_for.is_empty() {
            return;
        }
        if !statement.required_for.iter().any(|kind| VOLUME_TYPES.contains(&kind.as_str())) {
            let why = "it is required of some types of resource but not of EBS volumes, so it is not under `required`";
            self.note(statement, why);
        } else if self.spec.required.len() == MAX_ENTRIES {
            self.note(statement, &format!("it is not under `required`, which has at most {MAX_ENTRIES} keys"));
        } else {
            self.spec.required.push(statement.key.clone());
        }
    }

    fn note(&mut self, statement: &Statement, what: &str) {
        self.notes.push(format!("tag {}: {what}", quoted(&statement.key)));
    }
}
