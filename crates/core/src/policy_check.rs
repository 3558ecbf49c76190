//! What is wrong with a policy, whatever the claim.

use std::collections::BTreeMap;
use std::error::Error;

use crate::model::{
    BadValue, Entries, MAX_ROWS, Policy, PolicyFault, Protection, Service, Settings, Tables, quoted,
};
use crate::template::Templates;

impl Policy {
    /// Adds each bad key, value, template, rule and rename to `faults`.
    #[must_use]
    pub fn checked(mut self, settings: &Settings) -> Self {
        let mut faults = Vec::new();
        for (field, entries) in self.tag_lists() {
            let found = tag_faults(entries, Some(&self.tables), settings);
            faults.extend(found.into_iter().map(|(key, why)| PolicyFault {
                field: Some(field),
                key: Some(key.clone()),
                why,
            }));
        }
        faults.extend(self.faults_of_terms(settings));
        self.faults.extend(faults);
        self
    }

    /// Each names its field. Those of the fallbacks are found with the policy's other tags.
    fn faults_of_terms(&self, settings: &Settings) -> Vec<PolicyFault> {
        let service = settings.cloud.main_kind().service();
        let mut faults = Vec::new();
        for (name, _) in self.tables.sizes().filter(|(_, rows)| *rows > MAX_ROWS) {
            let why = format!(
                "table {} has more than the limit of {MAX_ROWS} rows",
                quoted(name)
            );
            faults.push(PolicyFault {
                field: Some("tables"),
                key: None,
                why,
            });
        }
        let mut note = |field: &'static str, key: &str, result: Result<(), Box<dyn Error>>| {
            if let Err(why) = result {
                faults.push(PolicyFault {
                    field: Some(field),
                    key: Some(key.to_owned()),
                    why: why.to_string(),
                });
            }
        };
        for (key, rule) in &self.rules {
            note(
                "rules",
                key,
                rule.as_ref()
                    .map(drop)
                    .map_err(|error| error.clone().into()),
            );
        }
        for key in &self.remove {
            note(
                "remove",
                key,
                check_old_key(service, &settings.protection, key),
            );
        }
        let next_of: BTreeMap<String, String> = self
            .rename
            .iter()
            .map(|(old, new)| (service.key_id(old), service.key_id(new)))
            .collect();
        for (old, new) in &self.rename {
            note(
                "rename",
                old,
                check_old_key(service, &settings.protection, old),
            );
            note("rename", new, check_key(service, &settings.protection, new));
            note("rename", old, check_way(&next_of, &service.key_id(old)));
        }
        faults
    }
}

/// A rename carries tenants' values, so even a policy is held to what tenants may touch.
fn check_key(service: Service, protection: &Protection, key: &str) -> Result<(), Box<dyn Error>> {
    service.check_key(key)?;
    Ok(protection.may_set(service, key, true)?)
}

fn check_old_key(
    service: Service,
    protection: &Protection,
    key: &str,
) -> Result<(), Box<dyn Error>> {
    check_key(service, protection, key)?;
    if protection.may_remove(service, &service.rewrite_key(key), true) {
        Ok(())
    } else {
        Err("Kubernetes or the storage driver depends on the key, so it is never removed".into())
    }
}

fn check_way(next_of: &BTreeMap<String, String>, start: &str) -> Result<(), Box<dyn Error>> {
    let way = std::iter::successors(next_of.get(start), |key| next_of.get(*key));
    match way.take(next_of.len()).position(|key| key == start) {
        Some(0) => Err("to this cloud its new name is the same key".into()),
        Some(_) => Err("its renames form a cycle, and lead back to it".into()),
        None => Ok(()),
    }
}

/// What is wrong with an operator's tags, whatever the claim.
pub fn operator_faults(entries: &Entries, settings: &Settings) -> Vec<String> {
    tag_faults(entries, None, settings)
        .into_iter()
        .map(|(key, why)| format!("tag {}: {why}", quoted(key)))
        .collect()
}

/// Each bad key, and what is wrong with it.
fn tag_faults<'a>(
    entries: &'a Entries,
    tables: Option<&Tables>,
    settings: &Settings,
) -> Vec<(&'a String, String)> {
    let (service, templates) = (settings.cloud.main_kind().service(), Templates::default());
    let check = |key: &str, value: &Result<String, _>| -> Result<(), Box<dyn std::error::Error>> {
        service.check_key(key)?;
        settings.protection.may_set(service, key, false)?;
        let value: &String = value.as_ref().map_err(|bad: &BadValue| *bad)?;
        templates.check(value, tables)?;
        if !value.contains("{{") {
            service.value(value.clone())?;
        }
        Ok(())
    };
    entries
        .iter()
        .filter_map(|(key, value)| Some((key, check(key, value).err()?.to_string())))
        .collect()
}
