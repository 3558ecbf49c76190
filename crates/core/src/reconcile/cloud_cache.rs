//! What is known of one resource from one attempt to the next. One is kept for every resource, so it is small.

use std::time::Duration;

use super::{Operation, Trigger};
use crate::model::{Observed, Service, StringMap};
use crate::plan::{Change, ChangeKind, PlanContext, ReadLag};
use crate::record::READ_LAG_SECONDS;

#[derive(Debug, Default)]
pub struct CloudCache {
    /// `None` until a read has been tried.
    observed: Option<Observed>,
    freshness: Freshness,
    /// Both in whole seconds, to save room.
    last_read: Option<u32>,
    /// When another process may last have written, if that is later. `None` stands for the time of the next step.
    last_write: Option<u32>,
    reads_since_write: u8,
    pub(super) first_seen: FirstSeen,
    /// Whether its claim was seen being bound, so that every tag written for the claim was written by this process.
    is_new: bool,
    /// Whether it was there at the start, and its tags have yet to be read and recorded.
    awaits_adoption: bool,
    doubts: Option<Box<Doubts>>,
}

/// Few resources have any.
#[derive(Debug, Default, PartialEq)]
struct Doubts {
    /// By identity, the values that this process put on record and cannot have written.
    unwritten: StringMap,
    /// Changes whose call got no answer. Each is reported if a read shows it.
    unconfirmed: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Freshness {
    #[default]
    Fresh,
    /// A resync wants a read, but an edit need not wait for it.
    Due,
    /// A write failed, or someone else is at work, so what we believed cannot be trusted for the next.
    Stale,
}

/// How long this process has known the resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum FirstSeen {
    /// It was there at the start, so an earlier process may have tagged it under other flags.
    AtStart,
    /// Its claim was bound to it since the start.
    #[default]
    New,
    /// An attempt has ended with nothing held.
    Settled,
}

impl CloudCache {
    /// For a resource whose claim is being bound to it now.
    pub fn newly_bound() -> Self {
        Self {
            is_new: true,
            ..Self::default()
        }
    }

    pub fn observed(&self) -> Option<&Observed> {
        self.observed.as_ref()
    }

    /// Whether its tags may not be read.
    pub fn is_read_denied(&self) -> bool {
        self.observed
            .as_ref()
            .is_some_and(|observed| !observed.is_complete())
    }

    /// Someone else has written the record, and may have written tags.
    pub fn record_replaced(&mut self) {
        self.edit_doubts(|doubts| doubts.unwritten = StringMap::default());
        (self.last_write, self.reads_since_write) = (None, 0);
        self.distrust();
    }

    pub fn record_lost(&mut self) {
        // `untag` takes the tags with the record, and no read would show that.
        if self.is_read_denied() {
            self.observed = None;
        }
        self.is_new = false;
        self.record_replaced();
    }

    pub fn found_at_start(&mut self) {
        (self.first_seen, self.awaits_adoption) = (FirstSeen::AtStart, true);
    }

    pub fn awaits_adoption(&self) -> bool {
        self.awaits_adoption
    }

    pub fn end_adoption(&mut self) {
        self.awaits_adoption = false;
    }

    pub(super) fn begin_step(&mut self, now: Duration) {
        self.last_write.get_or_insert(seconds(now));
    }

    pub(super) fn context(&self, now: Duration) -> PlanContext {
        let seen_at = self
            .last_read
            .filter(|_| !self.is_read_denied())
            .unwrap_or(seconds(now));
        PlanContext {
            lag: match self.reads_since_write {
                _ if !self.may_lag(seen_at) => ReadLag::None,
                ..2 => ReadLag::Possible,
                2.. => ReadLag::Unlikely,
            },
            has_same_flags: self.first_seen != FirstSeen::AtStart,
            is_read_denied: self.is_read_denied(),
            is_new: self.is_new,
            unwritten: self
                .doubts
                .as_ref()
                .map(|doubts| doubts.unwritten.clone())
                .unwrap_or_default(),
            ..PlanContext::default()
        }
    }

    pub(super) fn was_read_within(&self, age: Duration, now: Duration) -> bool {
        self.last_read
            .is_some_and(|at| now < Duration::from_secs(at.into()).saturating_add(age))
    }

    /// Whether a read is worth a try: it has worked before, even if it was denied last time.
    pub(super) fn may_be_readable(&self) -> bool {
        self.last_read.is_some() || self.observed.as_ref().is_some_and(Observed::is_complete)
    }

    pub fn ask_for_read(&mut self) {
        if self.freshness == Freshness::Fresh {
            self.freshness = Freshness::Due;
        }
    }

    pub fn owes_read(&self) -> bool {
        self.freshness == Freshness::Due
    }

    /// Nothing more is written before the tags have been read again, where they can be.
    pub fn distrust(&mut self) {
        if !self.is_read_denied() {
            self.freshness = Freshness::Stale;
        }
    }

    pub(super) fn is_stale(&self) -> bool {
        self.freshness == Freshness::Stale
    }

    pub(super) fn wants_read(&self, trigger: Trigger) -> bool {
        match self.freshness {
            _ if self.observed.is_none() => true,
            Freshness::Fresh => false,
            // The read will likely be denied again, so no change waits for it.
            Freshness::Due if self.is_read_denied() => trigger < Trigger::Bulk,
            Freshness::Due => trigger != Trigger::Edit,
            Freshness::Stale => true,
        }
    }

    /// No tag is wanted or owned, so the tags are not followed.
    pub(super) fn stop_observing(&mut self) {
        self.observed = None;
        self.freshness = Freshness::Fresh;
    }

    /// Returns the changes without an answer that turn out to have been made.
    pub(super) fn read(&mut self, service: Service, tags: StringMap, now: Duration) -> Vec<Change> {
        let mut confirmed = self.edit_doubts(|doubts| std::mem::take(&mut doubts.unconfirmed));
        // The read before a precaution showed the same, so this one proves nothing.
        confirmed.retain(|change| {
            !change.is_precaution && service.lookup(&tags, &change.key) == change.to.as_deref()
        });
        self.last_read = Some(seconds(now));
        self.reads_since_write = self.reads_since_write.saturating_add(1);
        self.observed = Some(Observed::read(tags));
        self.freshness = Freshness::Fresh;
        confirmed
    }

    /// A list that may lag shows the resource as it should be. Returns whether that will do in place of a read, which
    /// it does not after a failure. Soon after a write, what we wrote is more reliable than the list.
    pub(super) fn accept_cached_list(&mut self, observed: Observed, now: Duration) -> bool {
        if self.is_stale() || self.doubts.is_some() {
            return false;
        }
        if !self.may_lag(seconds(now)) || self.is_read_denied() || self.observed.is_none() {
            (self.observed, self.last_read) = (Some(observed), Some(seconds(now)));
        }
        self.freshness = Freshness::Fresh;
        true
    }

    /// Whether a read at this second may be from before the last write.
    fn may_lag(&self, read_at: u32) -> bool {
        self.last_write
            .is_none_or(|at| read_at < at.saturating_add(READ_LAG_SECONDS))
    }

    pub(super) fn read_denied(&mut self) {
        self.observed = Some(self.observed.take().unwrap_or_default().unreadable());
        self.freshness = Freshness::Fresh;
    }

    /// Takes in a write that worked, and gives its `changes` their old values if a write without an answer hid those.
    pub(super) fn wrote(
        &mut self,
        service: Service,
        operation: Operation,
        tags: &StringMap,
        changes: &mut [Change],
        now: Duration,
    ) {
        let is_repeated = |earlier: &mut Change| tags.contains_key(&earlier.key);
        let repeated: Vec<_> =
            self.edit_doubts(|doubts| doubts.unconfirmed.extract_if(.., is_repeated).collect());
        for change in changes.iter_mut().filter(|change| change.from.is_none()) {
            change.from = repeated
                .iter()
                .find(|earlier| earlier.key == change.key)
                .and_then(|earlier| earlier.from.clone());
            if change.kind == ChangeKind::Added && change.from.is_some() {
                change.kind = ChangeKind::Changed;
            }
        }
        self.note_write(service, tags, now);
        match (&mut self.observed, operation) {
            (Some(observed), Operation::Set) => observed.set(service, tags),
            (Some(observed), Operation::Remove | Operation::RemoveValues) => {
                observed.removed(service, tags)
            }
            (None, _) | (_, Operation::Read) => {}
        }
    }

    /// A write of `tags`, which would make `changes`, got no usable answer.
    pub(super) fn may_have_written(
        &mut self,
        service: Service,
        tags: &StringMap,
        changes: Vec<Change>,
        now: Duration,
    ) {
        self.edit_doubts(|doubts| {
            for change in changes {
                match doubts
                    .unconfirmed
                    .iter()
                    .position(|earlier| earlier.key == change.key)
                {
                    Some(earlier) => doubts.unconfirmed[earlier].to = change.to,
                    None if doubts.unconfirmed.len() < 2 * service.max_tags() => {
                        doubts.unconfirmed.push(change)
                    }
                    None => {}
                }
            }
        });
        self.note_write(service, tags, now);
        if let Some(observed) = &mut self.observed {
            observed.unsure_of(service, tags);
        }
    }

    fn note_write(&mut self, service: Service, tags: &StringMap, now: Duration) {
        (self.last_write, self.reads_since_write) = (Some(seconds(now)), 0);
        self.drop_unwritten(service, tags);
    }

    pub fn set_full(&mut self, is_full: bool) {
        if let Some(observed) = &mut self.observed {
            observed.set_full(is_full);
        }
    }

    /// `values` are about to be put on record, by identity. Those of keys that have left the record are forgotten.
    pub(super) fn set_unwritten(
        &mut self,
        values: &StringMap,
        is_on_record: impl Fn(&str) -> bool,
    ) {
        self.edit_doubts(|doubts| {
            doubts.unwritten = doubts
                .unwritten
                .filter(|key, _| is_on_record(key))
                .with(values)
        });
    }

    /// A call with these tags may have reached the resource.
    pub fn drop_unwritten(&mut self, service: Service, tags: &StringMap) {
        let is_sent = |identity: &str| tags.keys().any(|key| service.identity(key) == identity);
        self.edit_doubts(|doubts| {
            doubts.unwritten = doubts.unwritten.filter(|identity, _| !is_sent(identity))
        });
    }

    fn edit_doubts<T>(&mut self, edit: impl FnOnce(&mut Doubts) -> T) -> T {
        let mut doubts = self
            .doubts
            .take()
            .map_or_else(Doubts::default, |doubts| *doubts);
        let result = edit(&mut doubts);
        self.doubts = (doubts != Doubts::default()).then(|| Box::new(doubts));
        result
    }
}

fn seconds(time: Duration) -> u32 {
    time.as_secs().try_into().unwrap_or(u32::MAX)
}
