//! The fake's state, and what decides whether a call is let in: faults and token buckets.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::call::{Call, Calls, Service};
use super::disk::Disk;
use super::rules::Refusal;
use crate::quota::{Bucket, Quota};
use crate::tags::Tags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// IAM refuses the whole call.
    Deny,
    /// The call is refused with this code and message, for a reason that lies outside the fake: the state of the
    /// account, or its organisation's policies.
    Refuse(&'static str, &'static str),
    /// The service answers with a server error.
    Outage,
    /// Other callers have emptied the token bucket.
    Throttle,
    /// EC2 is still working on another program's change to the tags of a resource in the call. It does not say
    /// which. EFS and FSx have no such refusal.
    Busy,
    /// The call takes effect, and the connection closes without an answer.
    LoseReply,
    /// The call takes effect, and the answer waits until the fault ends.
    HoldReply,
}

const READ_QUOTA: Quota = Quota {
    burst: 100.0,
    per_second: 20.0,
};
const WRITE_QUOTA: Quota = Quota {
    burst: 100.0,
    per_second: 10.0,
};
/// AWS gives no figure. The rate is one that users have measured.
const EFS_QUOTA: Quota = Quota {
    burst: 30.0,
    per_second: 10.0,
};

/// The calls that draw on one token bucket.
#[derive(PartialEq, Eq, Hash)]
enum Budget {
    Action(Service, String),
    AllOfEfs,
}

pub(super) struct Account {
    pub resources: BTreeMap<String, Tags>,
    /// The access points that each EFS file system has had. Those that are not in `resources` have been deleted.
    pub access_points: HashMap<String, BTreeSet<String>>,
    /// The volumes that differ from the default.
    pub disks: HashMap<String, Disk>,
    pub managed: HashSet<String>,
    /// Every other volume is attached.
    pub detached: HashSet<String>,
    /// The volume that each of these snapshots was taken from.
    pub parents: HashMap<String, String>,
    /// When each of these snapshots was begun, in RFC 3339.
    pub snapshot_times: HashMap<String, String>,
    /// The selections of each plan of AWS Backup, by the name that is also its id.
    pub backup_plans: BTreeMap<String, Vec<serde_json::Value>>,
    /// The details of each enabled policy of Data Lifecycle Manager.
    pub lifecycle_policies: BTreeMap<String, serde_json::Value>,
    pub knows_managed_resources: bool,
    pub demanded_key: Option<String>,
    pub log: Vec<Call>,
    /// Each with the calls it applies to and how many more of them.
    pub faults: Vec<(Fault, Calls, usize)>,
    pub latency: Duration,
    pub page_size: usize,
    pub write_quota: Quota,
    pub efs_quota: Quota,
    buckets: HashMap<Budget, Bucket>,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            resources: BTreeMap::new(),
            access_points: HashMap::new(),
            disks: HashMap::new(),
            managed: HashSet::new(),
            detached: HashSet::new(),
            parents: HashMap::new(),
            snapshot_times: HashMap::new(),
            backup_plans: BTreeMap::new(),
            lifecycle_policies: BTreeMap::new(),
            knows_managed_resources: true,
            demanded_key: None,
            log: Vec::new(),
            faults: Vec::new(),
            latency: Duration::ZERO,
            page_size: usize::MAX,
            write_quota: WRITE_QUOTA,
            efs_quota: EFS_QUOTA,
            buckets: HashMap::new(),
        }
    }
}

impl Account {
    /// The first fault that applies to `call`, using up one of its turns.
    pub fn take_fault(&mut self, call: &Call) -> Option<Fault> {
        let (fault, _, turns) = self
            .faults
            .iter_mut()
            .find(|(_, which, turns)| *turns > 0 && which.matches(call))?;
        *turns -= 1;
        Some(*fault)
    }

    pub fn admit(&mut self, call: &Call, fault: Option<Fault>) -> Result<(), Refusal> {
        let ec2 = call.service == Service::Ec2;
        if call.caller.is_empty() {
            return Err(Refusal::new(
                403,
                "MissingAuthenticationToken",
                "The request is not signed.",
            ));
        }
        if fault == Some(Fault::Outage) {
            let (status, code) = if ec2 {
                (503, "Unavailable")
            } else {
                (500, "InternalServerError")
            };
            return Err(Refusal::new(status, code, "The service is unavailable."));
        }
        // A denied call spends a token too.
        if fault == Some(Fault::Throttle) || !self.take_token(call) {
            let (status, code) = if ec2 {
                (503, "RequestLimitExceeded")
            } else {
                (400, "ThrottlingException")
            };
            return Err(Refusal::new(status, code, "Rate exceeded."));
        }
        if let Some(Fault::Refuse(code, message)) = fault {
            return Err(Refusal::new(400, code, message));
        }
        if fault == Some(Fault::Deny) || self.lacks_demanded_key(call) {
            let code = if ec2 {
                "UnauthorizedOperation"
            } else {
                "AccessDeniedException"
            };
            return Err(Refusal::new(
                403,
                code,
                "You are not authorized to perform this operation.",
            ));
        }
        if fault == Some(Fault::Busy) && ec2 {
            return Err(Refusal::new(
                400,
                "ConcurrentTagAccess",
                "Another request is changing these tags.",
            ));
        }
        Ok(())
    }

    fn lacks_demanded_key(&self, call: &Call) -> bool {
        !call.set.is_empty()
            && self
                .demanded_key
                .as_ref()
                .is_some_and(|key| !call.set.contains_key(key))
    }

    fn take_token(&mut self, call: &Call) -> bool {
        if call.service == Service::Efs {
            return self
                .buckets
                .entry(Budget::AllOfEfs)
                .or_default()
                .take(self.efs_quota);
        }
        let quota = if call.is_write() {
            self.write_quota
        } else {
            READ_QUOTA
        };
        self.buckets
            .entry(Budget::Action(call.service, call.action.clone()))
            .or_default()
            .take(quota)
    }
}
