//! One judgement of a volume's use, which the idle tags, the gauges and the reports all go by.

use jiff::civil::Date;

use super::{AttachmentHistory, credible_date, day};
use crate::index::Index;
use crate::model::{RELEASED_SINCE, ResourceId, StringMap, UNUSED_SINCE, Usage};
use crate::record::IdleNotes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseState {
    InUse,
    /// It has a claim, and nobody uses it.
    Unused,
    /// It has a claim, and neither Kubernetes nor the cloud says whether it is used.
    Unknown,
    /// Its PersistentVolumes have lost their claims, or it has none.
    Released,
    /// A PersistentVolume offers it to new claims.
    Available,
}

#[derive(Clone, Copy, Debug)]
pub struct VolumeUse {
    pub state: UseState,
    pub is_attached: bool,
    /// When its use ended, if Kubernetes or the cloud says so.
    pub(super) ended: Option<i64>,
    /// Since when it has been seen detached, where nobody says.
    seen_detached: Option<i64>,
    /// An unused-since tag with an earlier date is false.
    pub(super) earliest: i64,
    /// When a claim that shared the volume left. It may have used the volume until then.
    shared_until: i64,
    /// Whether `ended` is the time of a first `Unused` condition that has been there since we noted it.
    is_first_condition: bool,
    pub(super) notes: IdleNotes,
}

impl VolumeUse {
    pub fn of(index: &Index, resource: &ResourceId, history: AttachmentHistory) -> Self {
        let last_release = index.last_release(resource);
        let mut volume = Self {
            state: UseState::Released,
            is_attached: history.usage() == Usage::InUse,
            ended: history.detached_at(),
            seen_detached: None,
            earliest: history.last_used(),
            shared_until: last_release.unwrap_or(0).max(history.shared_until()),
            is_first_condition: false,
            notes: IdleNotes::default(),
        };
        if index.is_unclaimed(resource) {
            volume.ended = volume.ended.max(last_release);
            if index
                .storage_objects_of(resource)
                .any(|storage| !storage.is_released())
            {
                volume.state = UseState::Available;
            }
            return volume;
        }

        let stored = index.idle_notes(resource);
        // Until a read says otherwise, what an earlier leader saw stands.
        let detached_since = stored
            .detached_since
            .filter(|_| history.usage() == Usage::Unknown);
        volume.notes = IdleNotes {
            detached_since,
            ..stored
        };
        let usage = match (index.usage(resource), history.usage()) {
            // A condition goes stale where its feature is turned off, and another cluster may have the volume.
            (Usage::InUse, _) | (_, Usage::InUse) => Usage::InUse,
            (Usage::Unknown, attachment @ Usage::Unused { since }) => {
                volume.seen_detached = since;
                volume.notes.detached_since = since.filter(|_| volume.ended.is_none());
                attachment
            }
            (Usage::Unknown, attachment) => attachment,
            (condition @ Usage::Unused { since }, _) => {
                volume.ended = since;
                volume.notes.first_condition = stored.first_condition.or(since);
                volume.is_first_condition = since.is_some() && stored.first_condition == since;
                if volume.notes.first_condition != since {
                    volume.earliest = volume.earliest.max(since.unwrap_or(0));
                }
                condition
            }
        };
        volume.state = match usage {
            Usage::InUse => UseState::InUse,
            Usage::Unused { .. } => UseState::Unused,
            Usage::Unknown => UseState::Unknown,
        };
        // A tag that is older than the claim came with a backup, or from an earlier claim.
        let claimed = index
            .bindings(resource)
            .first()
            .map_or(0, |oldest| oldest.claim.created);
        volume.earliest = volume.earliest.max(claimed);
        volume
    }

    /// From when the wait for the unused-since tag counts.
    pub(super) fn waits_since(&self) -> Option<i64> {
        self.ended
            .or(self.seen_detached)
            .map(|since| self.clamp(since))
    }

    fn clamp(&self, since: i64) -> i64 {
        since.max(self.earliest).max(self.shared_until)
    }

    /// The day since which nobody has used the volume, if Kubernetes, the cloud or its idle `tags` say so.
    pub fn idle_since(&self, tags: &StringMap, now: i64) -> Option<Date> {
        let keys: &[&str] = match self.state {
            UseState::Unused => &[UNUSED_SINCE],
            UseState::Released | UseState::Available if !self.is_attached => {
                &[UNUSED_SINCE, RELEASED_SINCE]
            }
            _ => return None,
        };
        // The controller may have seen a use that the cluster no longer shows.
        let tagged = keys
            .iter()
            .filter_map(|key| credible_date(tags.get(key)?, self.earliest, now))
            .max();
        let ended = self
            .ended
            .filter(|_| !self.is_first_condition || tagged.is_none());
        Some(tagged.max(ended.map(day))?.max(day(self.shared_until)))
    }
}
