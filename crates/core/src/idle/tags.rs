//! Which idle tags a volume should have. Only the cloud keeps their dates, so one that may be true is never moved.
//!
//! | The tag is known to be  | It is absent | Its date may be true | Its date cannot be true |
//! |-------------------------|--------------|----------------------|-------------------------|
//! | false                   |              | removed              | removed                 |
//! | neither, or not due yet |              | kept                 | removed                 |
//! | true and due            | written      | kept                 | corrected               |

use std::time::Duration;

use super::{AttachmentHistory, UseState, VolumeUse, credible_date, day};
use crate::index::Index;
use crate::model::{Cloud, Observed, Presence, RELEASED_SINCE, ResourceId, Service, UNUSED_SINCE};
use crate::record::IdleNotes;

#[derive(Clone, Copy, Debug)]
pub struct IdleTags {
    unused: IdleState,
    released: IdleState,
    /// What the volume's records are to say.
    pub(crate) notes: IdleNotes,
}

/// Whether an idle tag applies. The volume was in use at `earliest`, so an earlier date is wrong.
#[derive(Clone, Copy, Debug)]
enum IdleState {
    NotIdle,
    Unknown { earliest: i64 },
    Idle { since: i64, earliest: i64 },
}

/// An idle tag that is to be written or, without `to`, removed.
pub(crate) struct Correction<'a> {
    pub key: &'a str,
    pub from: Option<&'a str>,
    pub to: Option<String>,
}

impl IdleTags {
    /// For a volume that is to have neither.
    pub const NONE: Self = Self {
        unused: IdleState::NotIdle,
        released: IdleState::NotIdle,
        notes: IdleNotes {
            detached_since: None,
            first_condition: None,
        },
    };

    /// `wait` is how long a claimed volume must be unused first.
    pub(crate) fn of(
        index: &Index,
        id: &ResourceId,
        history: AttachmentHistory,
        wait: Duration,
        now: i64,
    ) -> Self {
        let volume = VolumeUse::of(index, id, history);
        let (earliest, open) = (
            volume.earliest,
            IdleState::Unknown {
                earliest: volume.earliest,
            },
        );
        let is_due =
            |since: &i64| u64::try_from(now - since).is_ok_and(|seconds| seconds >= wait.as_secs());
        let unused = match volume.state {
            UseState::InUse => IdleState::NotIdle,
            UseState::Unused => volume
                .waits_since()
                .filter(is_due)
                .map_or(open, |since| IdleState::Idle { since, earliest }),
            // Neither the cluster nor the cloud would ever tell that the unwatched claim uses it.
            UseState::Unknown
                if index.has_unwatched_claim(id) && !id.service().tells_attachment() =>
            {
                IdleState::NotIdle
            }
            UseState::Released | UseState::Available if volume.is_attached => IdleState::NotIdle,
            UseState::Unknown | UseState::Released | UseState::Available => open,
        };
        let release = index.last_release(id);

        let released = if volume.state == UseState::Released && !volume.is_attached {
            let earliest = earliest.max(release.unwrap_or(0));
            IdleState::Idle {
                since: if release.is_some() { earliest } else { now },
                earliest,
            }
        } else {
            IdleState::NotIdle
        };
        Self {
            unused,
            released,
            notes: volume.notes,
        }
    }

    /// For a volume on which nothing may be set. A false tag is still removed.
    #[must_use]
    pub(crate) fn without_writing(self) -> Self {
        let open = |state| {
            if let IdleState::Idle { earliest, .. } = state {
                IdleState::Unknown { earliest }
            } else {
                state
            }
        };
        Self {
            unused: open(self.unused),
            released: open(self.released),
            ..self
        }
    }

    pub(crate) fn corrections<'a>(
        &self,
        observed: &'a Observed,
        service: Service,
        now: i64,
    ) -> Vec<Correction<'a>> {
        // Only AWS can remove a tag that may not be read.
        let may_remove_unseen = observed.is_complete() || service.cloud() == Cloud::Aws;
        let mut corrections = Vec::new();
        for (name, state) in [(UNUSED_SINCE, self.unused), (RELEASED_SINCE, self.released)] {
            let (key, from, to) = match (state, observed.presence(service, name)) {
                (
                    IdleState::Unknown { earliest } | IdleState::Idle { earliest, .. },
                    Presence::Present { value, .. },
                ) if credible_date(value, earliest, now).is_some() => {
                    continue;
                }
                (IdleState::Idle { since, .. }, Presence::Present { key, value }) => {
                    (key, Some(value), Some(since))
                }
                (_, Presence::Present { key, value }) => (key, Some(value), None),
                (IdleState::Idle { since, .. }, _) if observed.is_complete() => {
                    (name, None, Some(since))
                }
                (IdleState::NotIdle, Presence::Unknown) if may_remove_unseen => (name, None, None),
                _ => continue,
            };
            let to = to.map(|since| day(since).to_string());
            if to.is_none() || to.as_deref() != from {
                corrections.push(Correction { key, from, to });
            }
        }
        corrections
    }
}
