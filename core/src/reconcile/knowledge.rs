//! What is known of one resource from one attempt to the next. One is kept for every resource, so it is small.

use std::time::Duration;

use super::{Operation, Trigger};
use crate::Pairs;
use crate::observed::{Observed, Presence};
use crate::plan::{Caveats, Change, ChangeKind};
use crate::resource::Service;

/// For how long after a write a read may still show the state before it.
const CONSISTENCY_LAG: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct Knowledge {
    /// `None` until a read has been tried.
    observed: Option<Observed>,
    freshness: Freshness,
    /// Both in whole seconds, to save room.
    last_read: Option<u32>,
    last_write: Option<u32>,
    pub(super) record: RecordTrust,
    pub(super) sight: Sight,
    /// Whether its claim was seen being bound, so that every tag written for the claim was written by this process.
    is_new: bool,
    doubts: Option<Box<Doubts>>,
}

/// Few resources have any.
#[derive(Debug, Default, PartialEq)]
struct Doubts {
    /// Where tags cannot be read: keys that this process put on record and cannot have written.
    unwritten: Pairs,
    /// Changes whose call got no answer. Each is reported if a read shows it.
    unconfirmed: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Freshness {
    #[default]
    Fresh,
    /// A resync wants a read, but an edit need not wait for it.
    Due,
    /// A write failed, or someone else is at work, so what we believed is no ground for the next.
    Stale,
}

/// How long this process has known the resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Sight {
    /// It was there at the start, so an earlier process may have tagged it under other flags.
    AtStart,
    /// It, or its want of a record, is new since the start.
    #[default]
    New,
    /// An attempt has ended that could have adopted what k8s-pvc-tagger left.
    Settled,
}

/// Whether a key may be removed on the record's word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum RecordTrust {
    /// An earlier process left it. If it cannot be updated, it may name keys that were given up long ago.
    #[default]
    Inherited,
    /// This process has seen its keys named, or has found that it can be updated.
    Current,
}

impl Knowledge {
    /// For a resource whose tags were just read, and whose plan someone has approved.
    pub fn approved(observed: Observed) -> Self {
        Self { observed: Some(observed), last_read: Some(0), record: RecordTrust::Current, ..Self::default() }
    }

    /// For a resource whose claim is being bound to it now.
    pub fn newly_bound() -> Self {
        Self { is_new: true, ..Self::default() }
    }

    pub fn observed(&self) -> Option<&Observed> {
        self.observed.as_ref()
    }

    /// Whether its tags may not be read.
    pub fn is_blind(&self) -> bool {
        self.observed.as_ref().is_some_and(|observed| !observed.is_complete())
    }

    /// The record is gone, so what it named is adopted again, as on first sight.
    pub fn record_lost(&mut self) {
        if self.sight == Sight::Settled {
            self.sight = Sight::New;
        }
        // `untag` takes the tags with the record, and no read would show that.
        if self.is_blind() {
            self.observed = None;
        }
        self.is_new = false;
        self.distrust();
    }

    pub fn found_at_start(&mut self) {
        self.sight = Sight::AtStart;
    }

    pub(super) fn caveats(&self) -> Caveats {
        Caveats {
            was_seen: self.sight == Sight::Settled,
            has_same_flags: self.sight != Sight::AtStart,
            is_blind: self.is_blind(),
            is_new: self.is_new,
            ..Caveats::default()
        }
    }

    pub(super) fn was_read_within(&self, age: Duration, now: Duration) -> bool {
        self.last_read.is_some_and(|at| now < Duration::from_secs(at.into()).saturating_add(age))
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
        if !self.is_blind() {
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
            Freshness::Due if self.is_blind() => trigger < Trigger::Bulk,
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
    pub(super) fn read(&mut self, service: Service, tags: Pairs, now: Duration) -> Vec<Change> {
        let mut confirmed = self.edit_doubts(|doubts| std::mem::take(&mut doubts.unconfirmed));
        confirmed.retain(|change| service.lookup(&tags, &change.key) == change.to.as_deref());
        self.last_read = Some(seconds(now));
        let may_lag = self.may_lag(now);
        self.observed = Some(match &self.observed {
            Some(earlier) if may_lag => Observed::read_soon_after(tags, earlier, service),
            _ => Observed::read(tags),
        });
        self.freshness = Freshness::Fresh;
        confirmed
    }

    /// A list that may lag shows the resource as it should be. Returns whether that will do in place of a read, which
    /// it does not after a failure. Soon after a write, what we wrote is the better knowledge.
    pub(super) fn accept_glimpse(&mut self, observed: Observed, now: Duration) -> bool {
        if self.is_stale() || self.doubts.is_some() {
            return false;
        }
        if !self.may_lag(now) || self.is_blind() || self.observed.is_none() {
            self.observed = Some(observed);
        }
        self.freshness = Freshness::Fresh;
        true
    }

    fn may_lag(&self, now: Duration) -> bool {
        self.last_write.is_some_and(|at| now < Duration::from_secs(at.into()) + CONSISTENCY_LAG)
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
        tags: &Pairs,
        changes: &mut [Change],
        now: Duration,
    ) {
        let is_repeated = |earlier: &mut Change| tags.contains_key(&earlier.key);
        let repeated: Vec<_> = self.edit_doubts(|doubts| doubts.unconfirmed.extract_if(.., is_repeated).collect());
        for change in changes.iter_mut().filter(|change| change.from.is_none()) {
            change.from =
                repeated.iter().find(|earlier| earlier.key == change.key).and_then(|earlier| earlier.from.clone());
            if change.kind == ChangeKind::Added && change.from.is_some() {
                change.kind = ChangeKind::Changed;
            }
        }
        self.note_write(tags, now);
        match (&mut self.observed, operation) {
            (Some(observed), Operation::Set) => observed.set(service, tags),
            (Some(observed), Operation::Remove) => observed.removed(service, tags),
            (None, _) | (_, Operation::Read) => {}
        }
    }

    /// A write of `tags`, which would make `changes`, got no usable answer.
    pub(super) fn may_have_written(&mut self, service: Service, tags: &Pairs, changes: Vec<Change>, now: Duration) {
        self.edit_doubts(|doubts| {
            for change in changes {
                match doubts.unconfirmed.iter().position(|earlier| earlier.key == change.key) {
                    Some(earlier) => doubts.unconfirmed[earlier].to = change.to,
                    None if doubts.unconfirmed.len() < 2 * service.max_tags() => doubts.unconfirmed.push(change),
                    None => {}
                }
            }
        });
        self.note_write(tags, now);
        if let Some(observed) = &mut self.observed {
            observed.unsure_of(service, tags);
        }
    }

    /// The keys that were last seen empty, and that have a value in `tags`.
    pub(super) fn filled_in<'a>(&'a self, service: Service, tags: &'a Pairs) -> impl Iterator<Item = String> {
        let was_empty = move |identity: &String| {
            let before = self.observed.as_ref().map(|observed| observed.presence(service, identity));
            matches!(before, Some(Presence::Present { value: "", .. }))
        };
        let has_empty =
            self.observed.as_ref().is_some_and(|observed| observed.tags().iter().any(|(_, value)| value.is_empty()));
        let valued = tags.iter().filter(move |(_, value)| has_empty && !value.is_empty());
        valued.map(move |(key, _)| service.identity(key).into_owned()).filter(was_empty)
    }

    fn note_write(&mut self, tags: &Pairs, now: Duration) {
        self.last_write = Some(seconds(now));
        self.drop_unwritten(tags);
    }

    pub fn set_full(&mut self, is_full: bool) {
        if let Some(observed) = &mut self.observed {
            observed.set_full(is_full);
        }
    }

    pub(super) fn add_unwritten(&mut self, keys: &Pairs) {
        self.edit_doubts(|doubts| doubts.unwritten = doubts.unwritten.with(keys));
    }

    /// Where IAM allows only some keys, a mistyped one can be neither written nor removed. Counts `keys` as absent if
    /// we know that we never wrote them, and returns whether that is so.
    pub fn let_go_if_unwritten(&mut self, service: Service, keys: &Pairs) -> bool {
        let never_written =
            self.doubts.as_ref().is_some_and(|doubts| keys.keys().all(|key| doubts.unwritten.contains_key(key)));
        match &mut self.observed {
            Some(observed) if never_written && !observed.is_complete() => observed.removed(service, keys),
            _ => return false,
        }
        self.drop_unwritten(keys);
        true
    }

    fn drop_unwritten(&mut self, keys: &Pairs) {
        self.edit_doubts(|doubts| doubts.unwritten = doubts.unwritten.filter(|key, _| !keys.contains_key(key)));
    }

    fn edit_doubts<T>(&mut self, edit: impl FnOnce(&mut Doubts) -> T) -> T {
        let mut doubts = self.doubts.take().map_or_else(Doubts::default, |doubts| *doubts);
        let result = edit(&mut doubts);
        self.doubts = (doubts != Doubts::default()).then(|| Box::new(doubts));
        result
    }
}

fn seconds(time: Duration) -> u32 {
    time.as_secs().try_into().unwrap_or(u32::MAX)
}
