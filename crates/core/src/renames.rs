//! The keys that policies rename or remove, each followed to where it ends up.

use std::collections::BTreeMap;

use crate::model::{ObjectRef, Policy, Protection, Reason, Service, quoted};

#[derive(Debug, Default)]
pub(crate) struct KeyRules<'a> {
    /// By the identity of the old key.
    by_key: BTreeMap<String, KeyRule<'a>>,
    /// Renames that lead back to their start through several policies, and so are not made.
    pub circular: Vec<(String, &'a ObjectRef)>,
    pub overruled: Vec<Overruled<'a>>,
}

/// A removal that is not made, since another policy enforces the key.
#[derive(Debug)]
pub(crate) struct Overruled<'a> {
    pub key: String,
    pub remover: &'a ObjectRef,
    pub enforcer: &'a ObjectRef,
}

#[derive(Clone, Debug)]
pub(crate) struct KeyRule<'a> {
    pub policy: &'a ObjectRef,
    /// `None` for a key that is removed.
    pub successor: Option<NewKey<'a>>,
}

/// The key that takes a renamed one's place.
#[derive(Clone, Debug)]
pub(crate) struct NewKey<'a> {
    pub written: &'a str,
    pub identity: String,
}

impl<'a> KeyRules<'a> {
    /// Of two `policies` that rename one key, the later wins. A rename wins over a removal.
    pub fn of(policies: &[&'a Policy], service: Service) -> Self {
        let ready = || {
            policies
                .iter()
                .copied()
                .filter(|policy| policy.faults.is_empty())
        };
        let mut steps = BTreeMap::new();
        for policy in ready() {
            for key in &policy.remove {
                steps.insert(
                    service.key_id(key),
                    KeyRule {
                        policy: &policy.id,
                        successor: None,
                    },
                );
            }
        }
        for policy in ready() {
            for (old, new) in &policy.rename {
                let successor = Some(NewKey {
                    written: new,
                    identity: service.key_id(new),
                });
                steps.insert(
                    service.key_id(old),
                    KeyRule {
                        policy: &policy.id,
                        successor,
                    },
                );
            }
        }
        // A value that is to be moved once its policy is mended must still be there then.
        for policy in policies.iter().filter(|policy| !policy.faults.is_empty()) {
            for old in policy.rename.keys() {
                steps.remove(&service.key_id(old));
            }
        }

        let mut key_rules = Self::default();
        let ends_before = ends(&steps);
        for policy in policies.iter().filter(|_| !steps.is_empty()) {
            for key in policy.enforced.keys() {
                if let Some(&Some(key)) = ends_before.get(service.key_id(key).as_str())
                    && let KeyRule {
                        policy: remover,
                        successor: None,
                    } = steps[key]
                    && *remover != policy.id
                {
                    key_rules.overruled.push(Overruled {
                        key: key.to_owned(),
                        remover,
                        enforcer: &policy.id,
                    });
                }
            }
        }
        for overruled in &key_rules.overruled {
            steps.remove(&overruled.key);
        }
        let ends = ends(&steps);
        for (identity, first) in &steps {
            match ends[identity.as_str()] {
                Some(last) => {
                    let key_rule = KeyRule {
                        policy: first.policy,
                        successor: steps[last].successor.clone(),
                    };
                    key_rules.by_key.insert(identity.clone(), key_rule);
                }
                None => key_rules.circular.push((identity.clone(), first.policy)),
            }
        }
        key_rules
    }

    /// `written` is a key as its author wrote it.
    pub fn get(&self, service: Service, written: &str) -> Option<&KeyRule<'a>> {
        if self.by_key.is_empty() {
            None
        } else {
            self.by_key.get(&service.key_id(written))
        }
    }

    /// Each with the identity of its old key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &KeyRule<'a>)> {
        self.by_key
            .iter()
            .map(|(identity, key_rule)| (identity.as_str(), key_rule))
    }
}

impl NewKey<'_> {
    /// Why the key may not be written to `service`, which may be stricter than the one that a policy is checked for.
    pub fn why_refused(
        &self,
        service: Service,
        protection: &Protection,
    ) -> Option<(Reason, String)> {
        let key = self.written;
        if let Err(violation) = service.check_key(key) {
            return Some((
                Reason::InvalidTag,
                format!("as {}, {violation}", quoted(key)),
            ));
        }
        let refusal = protection.may_set(service, key, true).err()?;
        Some((
            Reason::ProtectedTag,
            format!("as {}, {refusal}", quoted(key)),
        ))
    }
}

impl KeyRule<'_> {
    /// As a change cites its source.
    pub fn source(&self) -> String {
        match &self.successor {
            Some(successor) => format!("{} (rename to {})", self.policy, quoted(successor.written)),
            None => format!("{} (remove)", self.policy),
        }
    }
}

/// For each key, the key of the last step that follows from it, or `None` if the steps go round in a cycle. Each step
/// is followed only once.
fn ends<'s>(steps: &'s BTreeMap<String, KeyRule>) -> BTreeMap<&'s str, Option<&'s str>> {
    let mut ends = BTreeMap::new();
    for start in steps.keys() {
        let (mut way, mut key) = (Vec::new(), start.as_str());
        let end = loop {
            if let Some(end) = ends.get(key) {
                break *end;
            }
            // Coming upon this again before the way has ended is a cycle.
            ends.insert(key, None);
            way.push(key);
            match steps[key]
                .successor
                .as_ref()
                .filter(|next| steps.contains_key(&next.identity))
            {
                Some(next) => key = &next.identity,
                None => break Some(key),
            }
        };
        ends.extend(way.into_iter().map(|key| (key, end)));
    }
    ends
}
