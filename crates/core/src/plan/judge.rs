//! Settles each key among the claims that share a resource. The work grows with the number of keys that they name
//! between them, not with its square.

use std::collections::BTreeMap;

use super::key::{Fate, Key, Voice};
use super::stance::{self, Stance, Want};
use super::{Adoption, Context};
use crate::model::{Observed, Presence, Service, Settings};
use crate::planner::{Goal, Member, Stakes};
use crate::record::{Entry, Source};

pub(super) struct Judge<'a> {
    pub service: Service,
    pub stakes: &'a Stakes<'a>,
    pub observed: &'a Observed,
    pub settings: &'a Settings,
    pub context: &'a Context,
}

impl<'a> Judge<'a> {
    pub fn members(&self) -> &'a [Member<'a>] {
        &self.stakes.members
    }

    pub fn keys(&self) -> Vec<Key<'a>> {
        let mut voices: BTreeMap<&str, Vec<Voice>> = BTreeMap::new();
        for (position, member) in self.members().iter().enumerate() {
            let is_vacant = |identity: &str| self.is_vacant(identity);
            for (identity, stance, entry) in stance::stances(member, self.service, self.context.now, is_vacant) {
                voices.entry(identity).or_default().push(Voice { member: position, stance, entry });
            }
        }
        let untagged = self.stakes.ending.iter().filter(|_| self.stakes.goal == Goal::Untag);
        for (identity, entry) in untagged.flat_map(|(_, record)| &record.keys) {
            if !entry.is_expired(self.context.now) {
                voices.entry(identity).or_default().push(Voice {
                    member: 0,
                    stance: Stance::Releases,
                    entry: Some(entry),
                });
            }
        }
        let removal_is_on = self.is_removal_on();
        // Checking protection is slow, and without a policy no key is enforced and so none is evicted.
        let may_evict = removal_is_on && self.members().iter().any(|member| !member.desired.policies.is_empty());
        let judge = |(identity, voices)| {
            let mut key = self.key(identity, voices);
            if !self.context.held.contains(identity) {
                key.fate = self.fate(&key, removal_is_on);
                // Evicting a key that has a value to give back would free no room.
                key.is_evictable = may_evict && key.history.theirs.is_none() && self.may_remove(&key);
            }
            key
        };
        voices.into_iter().map(judge).collect()
    }

    /// The key with its history up to date.
    pub fn key(&self, identity: &'a str, voices: Vec<Voice<'a>>) -> Key<'a> {
        let (context, presence) = (self.context, self.observed.presence(self.service, identity));
        let others =
            self.stakes.ending.iter().map(|(_, record)| record).chain(&self.stakes.unbound).chain(&self.stakes.unseen);
        let others =
            others.filter_map(|record| record.keys.get(identity)).filter(|entry| !entry.is_expired(context.now));
        let members = voices.iter().filter_map(|voice| voice.entry);
        let entries: Vec<&Entry> = context.own_entries.get(identity).into_iter().chain(members).chain(others).collect();
        let mut key = Key::new(identity, presence, voices, &entries, context);

        match self.winner(&key).map(|voice| (voice.member, voice.stance)) {
            Some((member, Stance::Wants(want))) => self.adopt(&mut key, &self.members()[member], want),
            // The record cannot be updated, so it may name a key that was given up long ago.
            None if context.is_unsaved && key.history.lacks_values() => key.history.forget_all(),
            _ => {}
        }
        key.history.see(presence, context.lag.is_possible());
        key
    }

    /// Takes the present value for ours if there is evidence that it is.
    fn adopt(&self, key: &mut Key<'a>, member: &'a Member<'a>, want: Want) {
        let Some(found) = key.presence.value() else { return };
        let (history, adoption) = (&mut key.history, self.context.adoption);
        if history.lacks_values() || history.is_ours(key.presence) {
            return;
        }
        let is_saved_as_theirs = history.theirs == Some(found);
        let was_ours = |entry: &&Entry| {
            entry.undone_at.is_none() && entry.ours.as_ref().is_none_or(|ours| ours.iter().any(|ours| ours == found))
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
            Presence::Unknown => self.context.is_new && self.context.is_blind && self.stakes.goal == Goal::Claims,
        }
    }

    pub fn is_removal_on(&self) -> bool {
        self.stakes.goal == Goal::Untag
            || !(self.settings.never_remove || self.members().iter().any(Member::has_newer_record))
    }

    /// Whether `key` is left out only because it cannot be seen whether an unreadable source has set it.
    pub fn withholds(&self, key: &Key, want: Want) -> bool {
        let is_in_doubt = self.context.is_blind && key.presence == Presence::Unknown;
        matches!(key.fate, Fate::Avoid) && want.only_if_absent && is_in_doubt && !self.is_vacant(key.identity)
    }

    /// The highest source that a claim which is out of sight has on record for the key.
    pub fn unseen_source(&self, identity: &str) -> Option<Source> {
        self.stakes.unseen.iter().filter_map(|record| record.source(identity)).max()
    }

    /// The member that decides the key's value, unless none names it.
    fn winner(&self, key: &Key<'a>) -> Option<Voice<'a>> {
        // The oldest claim wins, but its fallback yields to any other's value.
        let naming = key.voices.iter().filter(|voice| !matches!(voice.stance, Stance::Releases));
        let is_fallback = |voice: &&Voice| matches!(voice.stance, Stance::Wants(want) if want.is_fallback());
        key.voices.iter().find(|voice| enforces(voice)).or_else(|| naming.min_by_key(is_fallback)).copied()
    }

    fn fate(&self, key: &Key<'a>, removal_is_on: bool) -> Fate<'a> {
        let winner = self.winner(key);
        let is_enforced = winner.as_ref().is_some_and(enforces);
        if self.unseen_source(key.identity).is_some_and(|source| source == Source::Enforced || !is_enforced) {
            return Fate::Keep;
        }
        let has_their_value = key.history.theirs.is_some_and(|theirs| !theirs.is_empty());
        match winner.map(|voice| (voice.member, voice.stance)) {
            Some((_, Stance::Wants(want))) if want.yields() && has_their_value => self.release(key, removal_is_on),
            Some((member, Stance::Wants(want))) => {
                let may_hide_unreadable = want.only_if_absent && !self.is_vacant(key.identity);
                let may_hide_unseen =
                    !self.stakes.unseen.is_empty() && !is_enforced && key.presence != Presence::Absent;
                let may_hide_unread = want.is_fallback() && key.presence == Presence::Unknown;
                if key.recorded_source().is_none() && (may_hide_unreadable || may_hide_unseen || may_hide_unread) {
                    Fate::Avoid
                } else if self.is_ahead_of_reads(key, want) {
                    Fate::AwaitRead
                } else {
                    Fate::Write(member, want)
                }
            }
            Some(_) => Fate::Keep,
            None => self.release(key, removal_is_on),
        }
    }

    /// Whether so many values have been written which no read has shown yet that the record has no room for another.
    fn is_ahead_of_reads(&self, key: &Key, want: Want) -> bool {
        let is_before_all = key.expected != key.presence && !key.history.is_ours(key.presence);
        self.context.lag.is_possible() && !key.history.has_room_for(want.value, is_before_all, key.presence)
    }

    /// The fate of a key that has no value to be written.
    fn release(&self, key: &Key, removal_is_on: bool) -> Fate<'a> {
        let fate = match key.history.theirs {
            _ if !key.needs_undoing() => return Fate::LetGo,
            // The value stays on record, for the day when the key is no longer protected.
            Some(_) if self.settings.protection.may_set(self.service, key.identity, by_tenant(key)).is_err() => {
                return Fate::Keep;
            }
            Some(_) => Fate::GiveBack,
            None if !self.may_remove(key) => return Fate::LetGo,
            None => Fate::Remove,
        };
        if removal_is_on { fate } else { Fate::Leftover }
    }

    fn may_remove(&self, key: &Key) -> bool {
        self.settings.protection.may_remove(self.service, key.identity, by_tenant(key))
    }
}

fn enforces(voice: &Voice) -> bool {
    match voice.stance {
        Stance::Wants(want) => want.is_enforced(),
        Stance::Frozen => voice.recorded() == Some(Source::Enforced),
        Stance::Releases => false,
    }
}

fn by_tenant(key: &Key) -> bool {
    key.voices.iter().filter_map(|voice| voice.entry).all(|entry| entry.source.is_tenant())
}
