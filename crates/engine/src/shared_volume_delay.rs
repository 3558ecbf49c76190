//! A resource's plan costs as much as it has claims, so one that many share is planned less often. Claims that come
//! one by one then cost about as much as if they had come together.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use pvc_tagger_core::model::ResourceId;

/// With fewer claims than this, a resource never waits.
const MANY_CLAIMS: usize = 50;
const REST_PER_CLAIM: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct SharedVolumeDelay {
    resting_until: HashMap<ResourceId, Duration>,
    postponed: BTreeSet<(Duration, ResourceId)>,
}

impl SharedVolumeDelay {
    pub fn planned(&mut self, id: &ResourceId, claims: usize, now: Duration) {
        if claims >= MANY_CLAIMS {
            let rest = REST_PER_CLAIM.saturating_mul(claims.try_into().unwrap_or(u32::MAX));
            self.resting_until.insert(id.clone(), now + rest);
        } else {
            self.resting_until.remove(id);
        }
    }

    /// Returns whether the resource must wait, in which case [`pop_due`](Self::pop_due) will give it back.
    pub fn postpone(&mut self, id: &ResourceId, now: Duration) -> bool {
        let Some(until) = self.resting_until.get(id).filter(|until| now < **until) else {
            return false;
        };
        self.postponed.insert((*until, id.clone()));
        true
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.postponed.first().map(|(until, _)| *until)
    }

    pub fn pop_due(&mut self, now: Duration) -> Option<ResourceId> {
        self.next_due().filter(|until| *until <= now)?;
        self.postponed.pop_first().map(|(_, id)| id)
    }
}

#[cfg(test)]
mod tests {
    use pvc_tagger_core::model::Kind;

    use super::*;

    /// How often a file system is planned while it gains one claim each millisecond.
    fn plans_on_the_way_to(claims: u64) -> usize {
        let (id, mut shared_volume_delay) = (
            ResourceId::new(Kind::EfsAccessPoint, "fsap-1"),
            SharedVolumeDelay::default(),
        );
        let mut plans = 0;
        for claim in 1..=claims {
            let now = Duration::from_millis(claim);
            if shared_volume_delay.pop_due(now).is_some() || !shared_volume_delay.postpone(&id, now)
            {
                shared_volume_delay.planned(&id, claim.try_into().unwrap(), now);
                plans += 1;
            }
        }
        plans
    }

    #[test]
    fn only_a_crowd_is_planned_less_often_than_claims_come() {
        assert_eq!(plans_on_the_way_to(50), 50);
        assert!((51..70).contains(&plans_on_the_way_to(1000)));
    }
}
