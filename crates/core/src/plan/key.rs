//! One key of one resource: who names it, what it holds, and what is to become of it.

use super::PlanContext;
use super::history::History;
use super::intent::{Intent, WantedTag};
use crate::model::Presence;
use crate::record::{Entry, Source};
use crate::renames::KeyRule;

pub(super) struct Key<'a> {
    pub identity: &'a str,
    /// As it was read.
    pub presence: Presence<'a>,
    /// The same, unless the read may be from before our last write: then what that write left.
    pub expected: Presence<'a>,
    /// Each member that names it or has it on record, oldest first.
    pub claim_intents: Vec<ClaimIntent<'a>>,
    /// As the records have it.
    pub recorded: History<'a>,
    /// In the light of `presence`.
    pub history: History<'a>,
    /// Whether its value has only now been taken for ours.
    pub is_adopted: bool,
    /// Whether it may give way to an enforced key on a full resource.
    pub is_evictable: bool,
    pub action: KeyAction<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct ClaimIntent<'a> {
    /// A position among the members.
    pub member: usize,
    pub intent: Intent<'a>,
    pub entry: Option<&'a Entry>,
}

#[derive(Clone, Copy)]
pub(super) enum KeyAction<'a> {
    /// As this member wants it.
    Write(usize, WantedTag<'a>),
    Keep,
    /// It gets its next value once reads have caught up.
    AwaitRead,
    /// Not ours, and there is no good reason to take it.
    Avoid,
    Remove,
    /// No longer named, and gets someone else's value back.
    GiveBack,
    /// No longer named, but removal is off.
    Leftover,
    /// No longer named, and as it would have been, or never to be removed.
    LetGo,
    NoRoom,
    /// It makes room for the enforced key with this identity.
    Evict(&'a str),
    /// A policy removes or renames it, whoever set it.
    Retire(&'a KeyRule<'a>),
    /// It takes this value over from a renamed foreign key, and is no more ours than that was.
    Inherit(&'a KeyRule<'a>, &'a str),
}

impl ClaimIntent<'_> {
    /// Where the member's record says that the key came from, if it is ours at present.
    pub fn recorded(&self) -> Option<Source> {
        self.entry?.live_source()
    }
}

impl<'a> Key<'a> {
    /// `entries` are those of all the resource's records.
    pub fn new(
        identity: &'a str,
        presence: Presence<'a>,
        claim_intents: Vec<ClaimIntent<'a>>,
        entries: &[&'a Entry],
        context: &'a PlanContext,
    ) -> Self {
        let recorded = History::merged(entries, presence);
        let mut history = recorded.clone();
        if let Some(value) = context.unwritten.get(identity) {
            history.forget(value);
        }
        Self {
            identity,
            presence,
            expected: history.expected(identity, presence, context),
            claim_intents,
            recorded,
            history,
            is_adopted: false,
            is_evictable: false,
            action: KeyAction::Keep,
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.claim_intents
            .iter()
            .any(|claim_intent| matches!(claim_intent.intent, Intent::Frozen))
    }

    /// Whether a value of ours may stand where someone else's, or none, belongs.
    pub fn needs_undoing(&self) -> bool {
        let history = &self.history;
        [self.presence, self.expected]
            .into_iter()
            .any(|presence| match presence {
                Presence::Unknown => {
                    history.undone_at.is_none()
                        && (history.lacks_values() || !history.ours().is_empty())
                }
                _ => history.is_ours(presence) && presence.value() != history.theirs,
            })
    }

    /// Whether it has a value of ours, and nobody else's value is to be restored.
    pub fn is_own(&self) -> bool {
        self.history.theirs.is_none() && self.needs_undoing()
    }

    /// Whether it has `value` for certain.
    pub fn has(&self, value: &str) -> bool {
        self.presence.value() == Some(value) && self.expected.value() == Some(value)
    }

    /// Where it came from, if any member owns it.
    pub fn recorded_source(&self) -> Option<Source> {
        let mut sources = self.claim_intents.iter().filter_map(ClaimIntent::recorded);
        sources
            .clone()
            .find(|source| *source == Source::Enforced)
            .or_else(|| sources.next())
    }

    /// Where its value comes from, or last came from.
    pub fn source(&self) -> Option<Source> {
        let named = |claim_intent: &ClaimIntent| match claim_intent.intent {
            Intent::Wants(want) => Some(want.level().source()),
            Intent::Frozen | Intent::Releases => claim_intent.entry.map(|entry| entry.source),
        };
        match self.action {
            KeyAction::Write(_, want) => Some(want.level().source()),
            _ => self
                .recorded_source()
                .or_else(|| self.claim_intents.iter().find_map(named)),
        }
    }

    /// Whether only an earlier claim of the volume has it on record.
    pub fn is_inherited(&self) -> bool {
        let mut entries = self
            .claim_intents
            .iter()
            .filter_map(|claim_intent| claim_intent.entry)
            .peekable();
        entries.peek().is_some() && entries.all(|entry| entry.is_inherited)
    }

    /// Brings the history in line with the action, once that is final.
    pub fn finish(
        &mut self,
        renamed_from: impl Fn(WantedTag) -> Option<String>,
        context: &PlanContext,
    ) {
        match self.action {
            KeyAction::Write(_, want) => {
                if !self.has(want.value) || self.history.is_ours(self.presence) {
                    self.history.add(want.value, self.presence);
                } else if !context.lag.is_possible() {
                    // Someone else has written the wanted value, so none of ours is left on the resource.
                    self.history.forget_all();
                }
                (self.history.undone_at, self.history.renamed_from) = (None, renamed_from(want));
            }
            KeyAction::NoRoom if self.needs_undoing() => {}
            KeyAction::LetGo | KeyAction::NoRoom => {
                _ = self.history.undone_at.get_or_insert(context.now)
            }
            _ => {}
        }
    }

    /// The entry that each member's record should have for this key, for those that should have one.
    pub fn entries(&self, context: &PlanContext) -> Vec<(usize, Entry)> {
        let history = &self.history;
        let is_newly_undone = history.undone_at.is_some() && self.recorded.undone_at.is_none();
        let has_left_traces = !history.ours().is_empty() || history.is_moved;
        if is_newly_undone && !(has_left_traces && context.lag.is_possible()) {
            return Vec::new();
        }
        // A member may let go once another, which stands by the key, has it on record.
        let has_keeper = self.claim_intents.iter().any(|claim_intent| {
            claim_intent.recorded().is_some() && !matches!(claim_intent.intent, Intent::Releases)
        });
        let entry = |claim_intent: &ClaimIntent| match (claim_intent.intent, self.action) {
            (Intent::Wants(want), KeyAction::Write(..)) => {
                Some(history.entry(want.level().source(), false))
            }
            (Intent::Releases, _) if has_keeper => None,
            _ => claim_intent
                .entry
                .map(|entry| history.entry(entry.source, entry.is_inherited)),
        };
        let mut entries: Vec<_> = self
            .claim_intents
            .iter()
            .filter_map(|claim_intent| Some((claim_intent.member, entry(claim_intent)?)))
            .collect();
        if entries.is_empty() && (history.is_moved || self.is_adopted) {
            entries.push((
                0,
                history.entry(self.source().unwrap_or(Source::Policy), false),
            ));
        }
        entries
    }

    /// Whether the records say all that it takes to undo what the action does.
    pub fn is_recorded(&self, context: &PlanContext) -> bool {
        let KeyAction::Write(winner, want) = self.action else {
            // A removal by a record without values would be made again at every start, whoever has set the key since.
            return !self.recorded.lacks_values()
                || self.presence == Presence::Unknown
                || context.is_unsaved;
        };
        let is_up_to_date = |entry: &Entry| {
            let has_value =
                entry.ours.iter().flatten().any(|ours| ours == want.value) || self.has(want.value);
            has_value && entry.undone_at.is_none() && entry.theirs.as_deref() == self.history.theirs
        };
        self.claim_intents.iter().all(|claim_intent| {
            let has_source = claim_intent.member != winner
                || claim_intent.recorded() == Some(want.level().source());
            has_source
                && (matches!(claim_intent.intent, Intent::Releases)
                    || claim_intent.entry.is_none_or(is_up_to_date))
        })
    }
}
