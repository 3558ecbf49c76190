//! What successive reads have shown of one volume's attachment. One is kept for every volume, so it is small.

use crate::model::Usage;

/// A volume that went unread for longer may have been used meanwhile.
const LONGEST_GAP_SECONDS: u32 = 3600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AttachmentHistory {
    state: Attachment,
    /// When a PersistentVolume that shared the volume was deleted, or zero. Its claim may have used it until then.
    shared_until: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Attachment {
    #[default]
    Unknown,
    Attached {
        read_at: u32,
    },
    Detached {
        /// It has not been seen attached since then.
        since: u32,
        /// It is known to have been attached or created then; zero if no such time is known.
        last_used: u32,
        read_at: u32,
        /// Whether the cloud says since when.
        is_dated: bool,
    },
}

impl AttachmentHistory {
    /// Goes on from an earlier leader, which saw the volume detached from `since` `until` it stopped.
    pub fn resumed(since: i64, until: i64) -> Self {
        let state = Attachment::Detached {
            since: narrow(since),
            last_used: 0,
            read_at: narrow(until),
            is_dated: false,
        };
        Self {
            state,
            shared_until: 0,
        }
    }

    /// Takes in the `attachment` that a read showed at `now`.
    #[must_use]
    pub fn after(self, attachment: Usage, now: i64) -> Self {
        Self {
            state: self.state.after(attachment, narrow(now)),
            ..self
        }
    }

    /// Takes in that one of the volume's PersistentVolumes was deleted at `now`.
    #[must_use]
    pub fn after_losing_sharer(self, now: i64) -> Self {
        Self {
            shared_until: narrow(now),
            ..self
        }
    }

    /// Takes in when the cloud `created` the volume. Idle tags from before that came with a backup.
    #[must_use]
    pub fn not_before(mut self, created: Option<i64>) -> Self {
        if let (Attachment::Detached { last_used, .. }, Some(created)) = (&mut self.state, created)
        {
            *last_used = narrow(created).max(*last_used);
        }
        self
    }

    pub fn usage(self) -> Usage {
        match self.state {
            Attachment::Unknown => Usage::Unknown,
            Attachment::Attached { .. } => Usage::InUse,
            Attachment::Detached { since, .. } => Usage::Unused {
                since: Some(since.into()),
            },
        }
    }

    /// When it was detached, if the cloud says.
    pub(super) fn detached_at(self) -> Option<i64> {
        match self.state {
            Attachment::Detached {
                since,
                is_dated: true,
                ..
            } => Some(since.into()),
            _ => None,
        }
    }

    /// The latest time at which it is known to have been attached or created, or zero.
    pub(super) fn last_used(self) -> i64 {
        match self.state {
            Attachment::Unknown => 0,
            Attachment::Attached { read_at: time, .. }
            | Attachment::Detached {
                last_used: time, ..
            } => time.into(),
        }
    }

    pub(super) fn shared_until(self) -> i64 {
        self.shared_until.into()
    }
}

impl Attachment {
    fn after(self, attachment: Usage, now: u32) -> Self {
        let (since, last_used) = match (attachment, self) {
            (Usage::Unknown, _) => return Self::Unknown,
            (Usage::InUse, _) => return Self::Attached { read_at: now },
            (
                Usage::Unused {
                    since: Some(detached),
                },
                _,
            ) => (narrow(detached), narrow(detached)),
            (Usage::Unused { since: None }, Self::Unknown) => (now, 0),
            (Usage::Unused { since: None }, Self::Attached { read_at, .. }) => (now, read_at),
            (
                Usage::Unused { since: None },
                Self::Detached {
                    since,
                    last_used,
                    read_at,
                    ..
                },
            ) => {
                let has_gap = now.saturating_sub(read_at) > LONGEST_GAP_SECONDS;
                (if has_gap { now } else { since }, last_used)
            }
        };
        Self::Detached {
            since,
            last_used,
            read_at: now,
            is_dated: matches!(attachment, Usage::Unused { since: Some(_) }),
        }
    }
}

fn narrow(time: i64) -> u32 {
    time.max(0).try_into().unwrap_or(u32::MAX)
}
