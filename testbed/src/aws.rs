//! A strict stand-in for the tagging calls of EC2, EFS and FSx, and for the prices of EBS.
//!
//! Where AWS's behaviour is uncertain it takes the reading that is hardest on a client. Every call passes through
//! the same steps: injected faults, the token bucket, the service's rules, the call log.

mod account;
mod backup;
mod call;
mod disk;
mod ec2;
mod efs;
mod fsx;
mod gateway;
mod pricing;
mod rules;

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use self::account::Account;
pub use self::account::Fault;
pub use self::call::{Call, Calls, Service};
pub use self::disk::{Disk, INSTANCE};
use self::gateway::Gateway;
use crate::http::Server;
use crate::quota::Quota;
use crate::tags::{Pairs, Tags, tags};
use crate::wait;

pub const REGION: &str = "us-east-1";
pub const ACCOUNT_ID: &str = "111122223333";

pub struct FakeAws {
    gateway: Arc<Gateway>,
    server: Server,
}

impl FakeAws {
    pub fn start() -> Self {
        let gateway = Arc::new(Gateway::default());
        Self {
            server: Server::start(gateway.clone().router()),
            gateway,
        }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.gateway.account()
    }

    /// Creates a resource if need be, and sets tags on it as another program would. Its id decides its kind; an
    /// `fs-` id is known to both EFS and FSx.
    pub fn add(&self, id: &str, pairs: Pairs) {
        self.account()
            .resources
            .entry(id.to_owned())
            .or_default()
            .extend(tags(pairs));
    }

    /// As [`Self::add`], for an access point that `DescribeAccessPoints` lists under `file_system`.
    pub fn add_access_point(&self, file_system: &str, id: &str, pairs: Pairs) {
        self.add(id, pairs);
        self.account()
            .access_points
            .entry(file_system.to_owned())
            .or_default()
            .insert(id.to_owned());
    }

    /// As [`Self::add`], for a snapshot that was taken from `volume`.
    pub fn add_snapshot(&self, volume: &str, id: &str, pairs: Pairs) {
        self.add(id, pairs);
        self.account()
            .parents
            .insert(id.to_owned(), volume.to_owned());
    }

    /// Removes a tag as another program would.
    pub fn remove_tag(&self, id: &str, key: &str) {
        self.account()
            .resources
            .get_mut(id)
            .and_then(|tags| tags.remove(key));
    }

    pub fn delete(&self, id: &str) {
        self.account().resources.remove(id);
    }

    /// Makes a volume `available`. Until then it is `in-use`.
    pub fn detach(&self, id: &str) {
        self.account().detached.insert(id.to_owned());
    }

    pub fn attach(&self, id: &str) {
        self.account().detached.remove(id);
    }

    pub fn set_disk(&self, id: &str, disk: Disk) {
        self.account().disks.insert(id.to_owned(), disk);
    }

    /// Hides a volume from `DescribeVolumes` calls that lack `IncludeManagedResources`.
    pub fn mark_managed(&self, id: &str) {
        self.account().managed.insert(id.to_owned());
    }

    /// Refuses `IncludeManagedResources`, as a region does that has not got it yet.
    pub fn predate_managed_resources(&self) {
        self.account().knows_managed_resources = false;
    }

    /// Denies every call that sets tags without `key`, as an IAM condition on `aws:RequestTag` does.
    pub fn demand_key(&self, key: &str) {
        self.account().demanded_key = Some(key.to_owned());
    }

    #[track_caller]
    pub fn tags(&self, id: &str) -> Tags {
        let found = self.account().resources.get(id).cloned();
        found.unwrap_or_else(|| panic!("{id} does not exist"))
    }

    /// Waits until the resource holds exactly these tags.
    #[track_caller]
    pub fn expect_tags(&self, id: &str, expected: Pairs) {
        wait::until_eq(&format!("the tags of {id}"), tags(expected), || {
            self.tags(id)
        });
    }

    /// The matching calls so far, refused ones included, in order of arrival.
    pub fn calls(&self, which: &Calls) -> Vec<Call> {
        self.account()
            .log
            .iter()
            .filter(|call| which.matches(call))
            .cloned()
            .collect()
    }

    pub fn count(&self, which: &Calls) -> usize {
        self.account()
            .log
            .iter()
            .filter(|call| which.matches(call))
            .count()
    }

    /// Waits until at least `count` matching calls have arrived.
    #[track_caller]
    pub fn expect_calls(&self, which: &Calls, count: usize) {
        wait::until_eq(&format!("calls like {which:?}"), count, || {
            self.count(which).min(count)
        });
    }

    /// The resources that have had two writes under way at once. [`Self::set_latency`] gives that time to show.
    pub fn overlapped(&self) -> Vec<String> {
        self.gateway.overlaps.resources()
    }

    /// Applies `fault` to matching calls until [`Self::heal`].
    pub fn inject(&self, fault: Fault, which: Calls) {
        self.inject_times(fault, which, usize::MAX);
    }

    /// Applies `fault` to the next `times` matching calls.
    pub fn inject_times(&self, fault: Fault, which: Calls, times: usize) {
        self.account().faults.push((fault, which, times));
    }

    /// Ends every fault and sends the replies that were held.
    pub fn heal(&self) {
        self.gateway.heal();
    }

    /// Delays each call before it takes effect.
    pub fn set_latency(&self, latency: Duration) {
        self.account().latency = latency;
    }

    /// Changes the token bucket that each writing action of EC2 and FSx has.
    pub fn set_write_quota(&self, quota: Quota) {
        self.account().write_quota = quota;
    }

    /// Changes the one token bucket that all EFS calls share.
    pub fn set_efs_quota(&self, quota: Quota) {
        self.account().efs_quota = quota;
    }

    /// Cuts pages to `size`, however many items were asked for.
    pub fn set_page_size(&self, size: usize) {
        self.account().page_size = size;
    }
}
