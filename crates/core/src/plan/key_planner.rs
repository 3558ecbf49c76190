//! Settles each key among the claims that share a resource. The work grows with the number of keys that they name
//! between them, not with its square.

use std::collections::BTreeMap;

use super::intent::{self, Intent, WantedTag};
use super::key::{ClaimIntent, Key, KeyAction};
use super::{Adoption, PlanContext};
use crate::model::{Observed, Presence, Service, Settings};
use crate::planner::{ClaimInput, Goal, PlanInput};
use crate::record::{Entry, Source};

pub(super) struct KeyPlanner<'a> {
    pub service: Service,
    pub plan_input: &'a PlanInput<'a>,
    pub observed: &'a Observed,
    pub settings: &'a Settings,
    pub context: &'a PlanContext,
}

impl<'a> KeyPlanner<'a> {
    pub fn members(&self) -> &'a [ClaimInput<'a>] {
        &self.plan_input.members
    }

    pub fn keys(&self) -> Vec<Key<'a>> {
        let mut claim_intents: BTreeMap<&str, Vec<ClaimIntent>> = BTreeMap::new();
        for (position, member) in self.members().iter().enumerate() {
            let is_vacant = |identity: &str| self.is_vacant(identity);
            for (identity, intent, entry) in
                intent::intents(member, self.service, self.context.now, is_vacant)
            {
                claim_intents
                    .entry(identity)
                    .or_default()
                    .push(ClaimIntent {
                        member: position,
                        intent,
                        entry,
                    });
            }
        }
        let untagged = self
            .plan_input
            .ending
            .iter()
            .filter(|_| self.plan_input.goal == Goal::Untag);
        for (identity, entry) in untagged.flat_map(|(_, record)| &record.keys) {
            if !entry.is_expired(self.context.now) {
                claim_intents
                    .entry(identity)
                    .or_default()
                    .push(ClaimIntent {
                        member: 0,
                        intent: Intent::Releases,
                        entry: Some(entry),
                    });
            }
        }
        let removal_is_on = self.is_removal_on();
        // Checking protection is slow, and without a policy no key is enforced and so none is evicted.
        let may_evict = removal_is_on
            && self
                .members()
                .iter()
                .any(|member| !member.desired.policies.is_empty());
        let key_planner = |(identity, claim_intents)| {
            let mut key = self.key(identity, claim_intents);
            if !self.context.held.contains(identity) {
                key.action = self.action(&key, removal_is_on);
                // Evicting a key that has a value to give back would free no room.
                key.is_evictable =
                    may_evict && key.history.theirs.is_none() && self.may_remove(&key);
            }
            key
        };
        claim_intents.into_iter().map(key_planner).collect()
    }

    /// The key with its history up to date.
    pub fn key(&self, identity: &'a str, claim_intents: Vec<ClaimIntent<'a>>) -> Key<'a> {
        let (context, presence) = (self.context, self.observed.presence(self.service, identity));
        let others = self
            .plan_input
            .ending
            .iter()
            .map(|(_, record)| record)
            .chain(&self.plan_input.unbound)
            .chain(&self.plan_input.unseen);
        let others = others
            .filter_map(|record| record.keys.get(identity))
            .filter(|entry| !entry.is_expired(context.now));
        let members = claim_intents
            .iter()
            .filter_map(|claim_intent| claim_intent.entry);
        let entries: Vec<&Entry> = context
            .own_entries
            .get(identity)
            .into_iter()
            .chain(members)
            .chain(others)
            .collect();
        let mut key = Key::new(identity, presence, claim_intents, &entries, context);

        match self
            .winner(&key)
            .map(|claim_intent| (claim_intent.member, claim_intent.intent))
        {
            Some((member, Intent::Wants(want))) => {
                self.adopt(&mut key, &self.members()[member], want)
            }
            // The record cannot be updated, so it may name a key that was given up long ago.
            None if context.is_unsaved && key.history.lacks_values() => key.history.forget_all(),
            _ => {}
        }
        key.history.see(presence, context.lag.is_possible());
        key
    }

    /// Takes the present value for ours if there is evidence that it is.
    fn adopt(&self, key: &mut Key<'a>, member: &'a ClaimInput<'a>, want: WantedTag) {
        let Some(found) = key.presence.value() else {
            return;
        };
        let (history, adoption) = (&mut key.history, self.context.adoption);
        if history.lacks_values() || history.is_ours(key.presence) {
            return;
        }
        let is_saved_as_theirs = history.theirs == Some(found);
        let was_ours = |entry: &&Entry| {
            entry.undone_at.is_none()
                && entry
                    .ours
                    .as_ref()
                    .is_none_or(|ours| ours.iter().any(|ours| ours == found))
        };
        match member.copied.keys.get(key.identity).filter(was_ours) {
            Some(original) if found == want.value => history.theirs = original.theirs.as_deref(),
            _ if !adoption.covers(found, want.value, want.level()) => return,
            _ if is_saved_as_theirs && adoption != Adoption::Requested => return,
            _ => _ = history.theirs.take_if(|theirs| *theirs == found),
        }
        history.add(found, key.presence);
        (key.is_adopted, key.expected) = (true, key.presence);
    }

    /// Whether the key has no value that an unreadable source may have given it.
    fn is_vacant(&self, identity: &str) -> bool {
        match self.observed.presence(self.service, identity) {
            Presence::Present { .. } => false,
            Presence::Absent => true,
            Presence::Unknown => {
                self.context.is_new
                    && self.context.is_read_denied
                    && self.plan_input.goal == Goal::Claims
            }
        }
    }

    pub fn is_removal_on(&self) -> bool {
        self.plan_input.goal == Goal::Untag
            || !(self.settings.never_remove
                || self.members().iter().any(ClaimInput::has_newer_record))
    }

    /// Whether `key` is left out only because it cannot be seen whether an unreadable source has set it.
    pub fn withholds(&self, key: &Key, want: WantedTag) -> bool {
        let is_in_doubt = self.context.is_read_denied && key.presence == Presence::Unknown;
        matches!(key.action, KeyAction::Avoid)
            && want.only_if_absent
            && is_in_doubt
            && !self.is_vacant(key.identity)
    }

    /// The highest source that a claim which cannot be watched has on record for the key.
    pub fn unseen_source(&self, identity: &str) -> Option<Source> {
        self.plan_input
            .unseen
            .iter()
            .filter_map(|record| record.source(identity))
            .max()
    }

    /// The member that decides the key's value, unless none names it.
    fn winner(&self, key: &Key<'a>) -> Option<ClaimIntent<'a>> {
        // The oldest claim wins, but its fallback yields to any other's value.
        let naming = key
            .claim_intents
            .iter()
            .filter(|claim_intent| !matches!(claim_intent.intent, Intent::Releases));
        let is_fallback = |claim_intent: &&ClaimIntent| matches!(claim_intent.intent, Intent::Wants(want) if want.is_fallback());
        key.claim_intents
            .iter()
            .find(|claim_intent| enforces(claim_intent))
            .or_else(|| naming.min_by_key(is_fallback))
            .copied()
    }

    fn action(&self, key: &Key<'a>, removal_is_on: bool) -> KeyAction<'a> {
        let winner = self.winner(key);
        let is_enforced = winner.as_ref().is_some_and(enforces);
        if self
            .unseen_source(key.identity)
            .is_some_and(|source| source == Source::Enforced || !is_enforced)
        {
            return KeyAction::Keep;
        }
        let has_their_value = key.history.theirs.is_some_and(|theirs| !theirs.is_empty());
        match winner.map(|claim_intent| (claim_intent.member, claim_intent.intent)) {
            Some((_, Intent::Wants(want))) if want.yields() && has_their_value => {
                self.release(key, removal_is_on)
            }
            Some((member, Intent::Wants(want))) => {
                let may_hide_unreadable = want.only_if_absent && !self.is_vacant(key.identity);
                let may_hide_unseen = !self.plan_input.unseen.is_empty()
                    && !is_enforced
                    && key.presence != Presence::Absent;
                let may_hide_unread = want.is_fallback() && key.presence == Presence::Unknown;
                if key.recorded_source().is_none()
                    && (may_hide_unreadable || may_hide_unseen || may_hide_unread)
                {
                    KeyAction::Avoid
                } else if self.is_ahead_of_reads(key, want) {
                    KeyAction::AwaitRead
                } else {
                    KeyAction::Write(member, want)
                }
            }
            Some(_) => KeyAction::Keep,
            None => self.release(key, removal_is_on),
        }
    }

    /// Whether so many values have been written which no read has shown yet that the record has no room for another.
    fn is_ahead_of_reads(&self, key: &Key, want: WantedTag) -> bool {
        let is_before_all = key.expected != key.presence && !key.history.is_ours(key.presence);
        self.context.lag.is_possible()
            && !key
                .history
                .has_room_for(want.value, is_before_all, key.presence)
    }

    /// The action of a key that has no value to be written.
    fn release(&self, key: &Key, removal_is_on: bool) -> KeyAction<'a> {
        let action = match key.history.theirs {
            _ if !key.needs_undoing() => return KeyAction::LetGo,
            // The value stays on record, for the day when the key is no longer protected.
            Some(_)
                if self
                    .settings
                    .protection
                    .may_set(self.service, key.identity, by_tenant(key))
                    .is_err() =>
            {
                return KeyAction::Keep;
            }
            Some(_) => KeyAction::GiveBack,
            None if !self.may_remove(key) => return KeyAction::LetGo,
            None => KeyAction::Remove,
        };
        if removal_is_on {
            action
        } else {
            KeyAction::Leftover
        }
    }

    fn may_remove(&self, key: &Key) -> bool {
        self.settings
            .protection
            .may_remove(self.service, key.identity, by_tenant(key))
    }
}

fn enforces(claim_intent: &ClaimIntent) -> bool {
    match claim_intent.intent {
        Intent::Wants(want) => want.is_enforced(),
        Intent::Frozen => claim_intent.recorded() == Some(Source::Enforced),
        Intent::Releases => false,
    }
}

fn by_tenant(key: &Key) -> bool {
    key.claim_intents
        .iter()
        .filter_map(|claim_intent| claim_intent.entry)
        .all(|entry| entry.source.is_tenant())
}
