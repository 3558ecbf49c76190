//! Which marks a volume should carry. The cloud keeps their dates, so one that may be true is never moved.
//!
//! | The mark is known to be | It is absent | Its date may be true | Its date cannot be true |
//! |-------------------------|--------------|----------------------|-------------------------|
//! | false                   |              | removed              | removed                 |
//! | neither, or not due yet |              | kept                 | removed                 |
//! | true and due            | written      | kept                 | corrected               |

use super::{History, day};
use crate::index::Index;
use crate::model::{
    Cloud, Observed, Presence, RELEASED_SINCE, Released, ResourceId, Service, Settings, UNUSED_SINCE, Usage,
};
use crate::plan::{Change, ChangeKind, Plan};
use crate::planner::Member;

const SOURCE: &str = "--lifecycle-tags";
/// For how long after its claim has gone a volume may still be detaching. Kubernetes forces it after six minutes.
const DETACHING_SECONDS: i64 = 600;

#[derive(Clone, Copy, Debug)]
pub struct Marks {
    unused: Verdict,
    released: Verdict,
    now: i64,
}

/// A date before `earliest` would overstate.
#[derive(Clone, Copy, Debug)]
enum Verdict {
    False,
    Open { earliest: i64 },
    True { since: i64, earliest: i64 },
}

impl Marks {
    /// For a volume that is to carry neither.
    pub const NONE: Self = Self { unused: Verdict::False, released: Verdict::False, now: 0 };

    /// For a volume that has `members`. `None` if it gets no marks, being a snapshot or because they are off.
    pub fn of_claimed(
        index: &Index,
        settings: &Settings,
        resource: &ResourceId,
        members: &[Member],
        history: History,
        now: i64,
    ) -> Option<Self> {
        let wait = settings.lifecycle.mark_unused_after.filter(|_| !resource.kind().is_snapshot())?;
        // A mark that is older than the claim came with a backup, or from an earlier claim.
        let created = members.first()?.desired.claim.created;
        let (usage, last_used) = match index.usage(resource, Usage::Unknown) {
            Usage::Unknown => (history.usage(), history.last_used()),
            usage @ Usage::Unused { since: Some(since) } => (usage, since),
            usage => (usage, 0),
        };
        let earliest = created.max(last_used);
        // A claim that has left may have used the volume until it did.
        let shared_until = index.last_release(resource).unwrap_or(0).max(history.shared_until());
        let idle_from = |since: i64| since.max(earliest).max(shared_until);
        let may_write = members.iter().all(|member| member.desired.hands_off.is_none());
        let is_due = |since: i64| u64::try_from(now - since).is_ok_and(|seconds| seconds >= wait.as_secs());
        let unused = match usage {
            Usage::InUse => Verdict::False,
            Usage::Unused { since: Some(since) } if may_write && is_due(idle_from(since)) => {
                Verdict::True { since: idle_from(since), earliest }
            }
            // Neither the cluster nor the cloud would ever tell that the unwatched claim uses it.
            Usage::Unknown if index.has_unwatched_claim(resource) && !tells_attachment(resource) => Verdict::False,
            Usage::Unused { .. } | Usage::Unknown => Verdict::Open { earliest },
        };
        Some(Self { unused, released: Verdict::False, now })
    }

    pub(super) fn of_released(released: &Released, may_write: bool, history: History, now: i64) -> Self {
        let is_attached = history.usage() == Usage::InUse;
        let may_be_detaching =
            released.since.is_some_and(|since| now - since < DETACHING_SECONDS && !history.was_detached_since(since));
        if is_attached && !may_be_detaching {
            // Another cluster, or somebody's machine, has taken it over.
            return Self::NONE;
        }
        let earliest = history.last_used().max(released.since.unwrap_or(0));
        let since = if released.since.is_some() { earliest } else { now };
        Self {
            unused: if is_attached { Verdict::False } else { Verdict::Open { earliest: history.last_used() } },
            released: if may_write { Verdict::True { since, earliest } } else { Verdict::Open { earliest } },
            now,
        }
    }

    /// For a volume that is offered to new claims.
    pub(super) fn of_available(history: History, now: i64) -> Self {
        let is_attached = history.usage() == Usage::InUse;
        let unused = if is_attached { Verdict::False } else { Verdict::Open { earliest: history.last_used() } };
        Self { unused, released: Verdict::False, now }
    }

    /// What it takes to put the marks right, as far as the resource has room.
    pub fn changes(&self, observed: &Observed, service: Service) -> Vec<Change> {
        self.changes_beside(0, observed, service)
    }

    /// The tags that sources ask for have the first call on the resource's room.
    pub(crate) fn add_to(&self, plan: &mut Plan, observed: &Observed, service: Service) {
        let added = plan.changes.iter().filter(|change| change.kind == ChangeKind::Added).count();
        plan.changes.extend(self.changes_beside(added, observed, service));
    }

    fn changes_beside(&self, added: usize, observed: &Observed, service: Service) -> Vec<Change> {
        let present = observed.tags().keys().filter(|key| service.counts_towards_limit(key)).count();
        let has_room = present + added < service.max_tags();
        // Only AWS can remove a tag that may not be read.
        let may_remove_unseen = observed.is_complete() || service.cloud() == Cloud::Aws;
        let mut changes = Vec::new();
        for (mark, verdict) in [(UNUSED_SINCE, self.unused), (RELEASED_SINCE, self.released)] {
            let (key, from, to) = match (verdict, observed.presence(service, mark)) {
                (Verdict::Open { earliest } | Verdict::True { earliest, .. }, Presence::Present { value, .. })
                    if self.may_be_true(value, earliest) =>
                {
                    continue;
                }
                (Verdict::True { since, .. }, Presence::Present { key, value }) => (key, Some(value), Some(since)),
                (_, Presence::Present { key, value }) => (key, Some(value), None),
                (Verdict::True { since, .. }, _) if observed.is_complete() && has_room => (mark, None, Some(since)),
                (Verdict::False, Presence::Unknown) if may_remove_unseen => (mark, None, None),
                _ => continue,
            };
            let to = to.map(day::of);
            if to.is_none() || to.as_deref() != from {
                changes.push(Change::new(key, from, to.as_deref(), SOURCE.to_owned()));
            }
        }
        changes
    }

    fn may_be_true(&self, date: &str, earliest: i64) -> bool {
        // An earlier leader's clock may have been ahead of ours.
        let latest = self.now + day::SECONDS;
        day::is_valid(date) && *day::of(earliest) <= *date && *date <= *day::of(latest)
    }
}

fn tells_attachment(resource: &ResourceId) -> bool {
    matches!(resource.service(), Service::Ec2 | Service::Gcp)
}
