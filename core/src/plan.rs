//! The difference between what a resource's claims ask for and what the cloud has.
//!
//! A plan is computed from present state alone, and is safe to compute again after any one step of it:
//! its records name every key that is about to be added, and every key that may still have to be removed.

mod room;
mod stance;

use std::collections::{BTreeMap, BTreeSet};

use stance::{Stance, Want};

use crate::Pairs;
use crate::observed::{Observed, Presence};
use crate::planner::Member;
use crate::policy::Policy;
use crate::problem::{Problem, Reason};
use crate::record::{Owned, RecordError, Source};
use crate::resource::{ResourceId, Service};
use crate::settings::Settings;
use crate::text::quoted;

#[derive(Debug, Default)]
pub struct Plan {
    pub set: Pairs,
    /// The keys of `set` that must wait until they are recorded.
    pub unrecorded: BTreeSet<String>,
    /// Keys to remove, with the values last seen where there are any.
    pub remove: Pairs,
    /// Whether the additions need the room that the removals make.
    pub remove_first: bool,
    /// Whether a tag is refused or evicted for want of room.
    pub is_cramped: bool,
    /// Owned keys that would be removed if removal were on.
    pub leftover: Vec<String>,
    /// For each member, what its record should say now; `None` if it must be left as it is.
    pub records: Vec<Option<Owned>>,
    /// For each member, its problems.
    pub problems: Vec<Vec<Problem>>,
}

/// One key that some member names or owns.
struct Key<'a> {
    identity: &'a str,
    presence: Presence<'a>,
    owned: bool,
    recorded_source: Option<Source>,
    removable: bool,
    fate: Fate<'a>,
}

#[derive(Clone, Copy)]
enum Fate<'a> {
    /// As this member wants it.
    Write(usize, Want<'a>),
    Keep,
    /// Not ours, and an unreadable source may have set it.
    Avoid,
    Remove,
    /// No longer named, but removal is off.
    Leftover,
    /// No longer named, and absent or never to be removed.
    Disown,
    NoRoom,
    Evict,
}

type Stances<'a> = Vec<BTreeMap<&'a str, Stance<'a>>>;

impl Plan {
    /// `members` are those of `resource`, oldest first.
    pub fn new(resource: &ResourceId, members: &[Member<'_>], observed: &Observed, settings: &Settings) -> Self {
        let service = resource.service();
        let stances: Stances = members.iter().map(stance::stances).collect();
        let identities: BTreeSet<&str> = stances.iter().flat_map(BTreeMap::keys).copied().collect();
        let is_newer = |member: &Member| matches!(member.record_error, Some(RecordError::Newer(_)));
        let removal_on = !settings.never_remove && !members.iter().any(is_newer);
        let judge = Judge { service, members, stances: &stances, observed, settings, removal_on };
        let mut keys: Vec<Key> = identities.into_iter().map(|identity| judge.key(identity)).collect();

        let mut plan = Self { remove_first: room::fit(&mut keys, observed, service), ..Self::default() };
        plan.is_cramped = keys.iter().any(|key| matches!(key.fate, Fate::NoRoom | Fate::Evict));
        let (mut set, mut remove) = (Vec::new(), Vec::new());
        for key in &keys {
            match (key.fate, key.presence) {
                (Fate::Write(_, want), Presence::Present { value, .. }) if value == want.value => {}
                (Fate::Write(member, want), _) => {
                    set.push((&want.tag.key, want.value));
                    let member = &members[member];
                    if !is_newer(member) && member.owned.get(key.identity) != Some(&want.level().source()) {
                        plan.unrecorded.insert(want.tag.key.clone());
                    }
                }
                (Fate::Remove | Fate::Evict, Presence::Present { key, value }) => remove.push((key, value)),
                (Fate::Remove | Fate::Evict, _) => remove.push((key.identity, "")),
                (Fate::Leftover, _) => plan.leftover.push(key.identity.to_owned()),
                _ => {}
            }
        }
        (plan.set, plan.remove) = (set.into_iter().collect(), remove.into_iter().collect());
        for (at, member) in members.iter().enumerate() {
            plan.records.push((!is_newer(member)).then(|| judge.record(at, &keys)));
            let mut problems = judge.problems(at, resource, &keys);
            problems.extend(member.desired.policies.iter().flat_map(|policy| {
                plan.missing(policy, observed, service).map(|key| required_missing(member, policy, key))
            }));
            plan.problems.push(problems);
        }
        plan
    }

    pub fn changes_tags(&self) -> bool {
        !self.set.is_empty() || !self.remove.is_empty()
    }

    /// The keys that `policy` requires and that will be absent or empty once this plan is carried out.
    pub fn missing<'a>(
        &'a self,
        policy: &'a Policy,
        observed: &'a Observed,
        service: Service,
    ) -> impl Iterator<Item = &'a String> {
        policy.required.iter().filter(move |key| {
            let after = service.lookup(&self.set, key);
            let before =
                || service.lookup(observed.tags(), key).filter(|_| service.lookup(&self.remove, key).is_none());
            after.or_else(before).is_none_or(str::is_empty)
        })
    }
}

fn required_missing(member: &Member<'_>, policy: &Policy, key: &str) -> Problem {
    let advice = member.desired.hands_off.map_or_else(|| "give it a value".to_owned(), |why| why.to_string());
    let message = format!("Tag {} is missing or empty, and {} requires it; {advice}.", quoted(key), policy.id);
    Problem::new(Reason::RequiredTagMissing, &member.desired.claim.id, message).about(key)
}

/// Settles each key among the members.
struct Judge<'a> {
    service: Service,
    members: &'a [Member<'a>],
    stances: &'a Stances<'a>,
    observed: &'a Observed,
    settings: &'a Settings,
    removal_on: bool,
}

impl<'a> Judge<'a> {
    fn key(&self, identity: &'a str) -> Key<'a> {
        let presence = self.observed.presence(self.service, identity);
        let sources = || self.members.iter().filter_map(|member| member.owned.get(identity).copied());
        let owned = sources().next().is_some();
        let may_remove =
            || self.settings.protection.may_remove(self.service, identity, sources().all(Source::is_tenant));
        let said = || self.stances.iter().enumerate().filter_map(|(at, stances)| Some((at, *stances.get(identity)?)));
        let enforced = said().find(|(at, stance)| match stance {
            Stance::Wants(want) => want.is_enforced(),
            Stance::Holds => self.members[*at].owned.get(identity) == Some(&Source::Enforced),
            Stance::Releases(_) => false,
        });
        let fate = match enforced.or_else(|| said().find(|(_, stance)| !matches!(stance, Stance::Releases(_)))) {
            Some((_, Stance::Wants(want))) if want.only_if_absent && !owned && presence != Presence::Absent => {
                Fate::Avoid
            }
            Some((at, Stance::Wants(want))) => Fate::Write(at, want),
            Some(_) => Fate::Keep,
            None if presence == Presence::Absent || !may_remove() => Fate::Disown,
            None if self.removal_on => Fate::Remove,
            None => Fate::Leftover,
        };
        // Only a policy evicts, and asking is not free.
        let evicts = self.removal_on && self.members.iter().any(|member| !member.desired.policies.is_empty());
        let recorded_source = sources().find(|source| *source == Source::Enforced).or_else(|| sources().next());
        Key { identity, presence, owned, recorded_source, removable: evicts && may_remove(), fate }
    }

    fn record(&self, member: usize, keys: &[Key<'a>]) -> Owned {
        let entry = |key: &Key| {
            let recorded = self.members[member].owned.get(key.identity).copied();
            let source = match (self.stances[member].get(key.identity)?, key.fate) {
                (_, Fate::Avoid | Fate::Disown) => None,
                (Stance::Wants(_), Fate::NoRoom) => recorded.filter(|_| key.presence != Presence::Absent),
                (Stance::Wants(_), Fate::Keep) | (Stance::Holds, _) => recorded,
                (Stance::Wants(want), _) => Some(want.level().source()),
                (Stance::Releases(source), _) => Some(*source).filter(|_| !self.has_keeper(key.identity)),
            };
            Some((key.identity.to_owned(), source?))
        };
        keys.iter().filter_map(entry).collect()
    }

    /// Whether a member that stands by the key has it on record, so that another may let go.
    fn has_keeper(&self, identity: &str) -> bool {
        self.members.iter().zip(self.stances).any(|(member, stances)| {
            member.owned.contains_key(identity)
                && matches!(stances.get(identity), Some(Stance::Wants(_) | Stance::Holds))
        })
    }

    fn problems(&self, at: usize, resource: &ResourceId, keys: &[Key<'a>]) -> Vec<Problem> {
        let Member { holder, desired, record_error, .. } = &self.members[at];
        let claim = &desired.claim.id;
        let mut problems = desired.problems.clone();
        if let Some(error) = record_error {
            let message = format!("The annotation {} of {} {error}.", self.settings.annotations.owned, holder.id);
            problems.push(Problem::new(Reason::OwnershipRecord, claim, message));
        }
        for key in keys {
            let Some(Stance::Wants(want)) = self.stances[at].get(key.identity) else { continue };
            let (reason, why) = match key.fate {
                Fate::Write(winner, other) if other.value != want.value => {
                    let rival = &self.members[winner].desired.claim.id;
                    let why = format!(
                        "the claim {}/{} shares {resource} and its value takes precedence",
                        rival.namespace, rival.name
                    );
                    (Reason::TagConflict, why)
                }
                Fate::NoRoom | Fate::Evict => {
                    let limit = self.service.max_tags();
                    (Reason::TagLimitReached, format!("{resource} is at its limit of {limit} tags; remove some"))
                }
                _ => continue,
            };
            let message = format!("Tag {} is not applied: {why}.", quoted(&want.tag.key));
            problems.push(Problem::new(reason, claim, message).about(&want.tag.key));
        }
        problems
    }
}
