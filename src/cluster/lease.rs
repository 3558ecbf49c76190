//! Leader election that interoperates with client-go, using only `get`, `create` and `update`.
//!
//! Clocks are never compared. A Lease is free once its record has stood unchanged for its own duration by
//! our clock, and our right to write ends a renew deadline after we last *began* a renewal that succeeded.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ObjectMeta, PostParams};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::control::{self, ControlInput, ControlOutput};
use super::{ApiError, Cluster};

const POLL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Options {
    pub namespace: String,
    pub name: String,
    pub identity: String,
    pub duration: Duration,
    pub renew_deadline: Duration,
}

pub struct Leadership {
    began: Instant,
    pub takeover: Takeover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takeover {
    /// The Lease was free when first asked for.
    AtOnce,
    /// Another process may have acted meanwhile, on changes that this one has not heard of.
    AfterStandby,
}

pub struct Election {
    api: Api<Lease>,
    options: Options,
    /// The record as last seen, and since when it has looked like that.
    seen: Option<(LeaseSpec, Instant)>,
    /// Each renewal carries what the leader has to tell, and brings back its orders.
    output: watch::Receiver<ControlOutput>,
    input: watch::Sender<ControlInput>,
}

impl Election {
    pub fn new(
        cluster: &Cluster,
        options: Options,
        output: watch::Receiver<ControlOutput>,
        input: watch::Sender<ControlInput>,
    ) -> Self {
        Self {
            api: Api::namespaced(cluster.client.clone(), &options.namespace),
            options,
            seen: None,
            output,
            input,
        }
    }

    /// Waits until the Lease is ours.
    pub async fn acquire(&mut self) -> Leadership {
        let mut takeover = Takeover::AtOnce;
        let mut failures = 0_u32;
        let mut began = Instant::now();
        loop {
            match self.claim().await {
                Ok(true) => return Leadership { began, takeover },
                Ok(false) => failures = 0,
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    failures = failures.saturating_add(1);
                    if failures.is_power_of_two() {
                        tracing::warn!(lease = self.options.name, %error, "Cannot take part in the election; retrying");
                    }
                }
            }
            sleep_until(began + POLL).await;
            began = Instant::now();
            takeover = Takeover::AfterStandby;
        }
    }

    /// Until when writes are allowed in `term`, unless it is renewed.
    pub fn deadline(&self, term: &Leadership) -> Instant {
        term.began + self.options.renew_deadline
    }

    /// Keeps the Lease, publishing until when writes are allowed. Returns when it is lost.
    pub async fn keep(&mut self, term: Leadership, lease_guard: &watch::Sender<Option<Instant>>) {
        let mut began = term.began;
        let period = (self.options.renew_deadline / 3).min(Duration::from_secs(5));
        loop {
            let deadline = began + self.options.renew_deadline;
            lease_guard.send_replace(Some(deadline));
            tokio::select! {
                () = sleep_until(began + period) => {}
                Ok(()) = self.output.changed() => {}
            }
            match timeout_at(deadline, self.renew(period)).await {
                // Calls that saw the lease guard run out hang for good, so it must not come back.
                Ok(Some(renewal_began)) if Instant::now() < deadline => began = renewal_began,
                _ => return,
            }
        }
    }

    /// When the successful attempt began, or `None` if someone else has the Lease.
    async fn renew(&mut self, poller: Duration) -> Option<Instant> {
        loop {
            let began = Instant::now();
            match timeout_at(began + poller, self.claim())
                .await
                .unwrap_or_else(|_| Err(ApiError::silence(poller)))
            {
                Ok(is_ours) => return is_ours.then_some(began),
                // A command has written an order meanwhile.
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    tracing::warn!(lease = self.options.name, %error, "Cannot renew the Lease; retrying")
                }
            }
            sleep(poller / 5).await;
        }
    }

    /// Takes or renews the Lease if that is allowed. Returns whether it is ours.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let now = Some(MicroTime(Timestamp::now()));
        let mut ours = LeaseSpec {
            holder_identity: Some(self.options.identity.clone()),
            lease_duration_seconds: Some(self.options.duration.as_secs_f64().ceil() as i32),
            acquire_time: now.clone(),
            renew_time: now,
            lease_transitions: Some(0),
            ..LeaseSpec::default()
        };
        let Some(mut lease) = ApiError::timed(self.api.get_opt(&self.options.name)).await? else {
            let metadata = ObjectMeta {
                name: Some(self.options.name.clone()),
                ..ObjectMeta::default()
            };
            let mut lease = Lease {
                metadata,
                spec: None,
            };
            let input = control::exchange(
                &mut lease,
                &self.output.borrow_and_update(),
                &self.options.identity,
                0,
            );
            ApiError::timed(self.api.create(
                &PostParams::default(),
                &Lease {
                    spec: Some(ours),
                    ..lease
                },
            ))
            .await?;
            self.input.send_replace(input);
            return Ok(true);
        };
        let theirs = lease.spec.clone().unwrap_or_default();
        let since = self
            .seen
            .take()
            .filter(|(seen, _)| *seen == theirs)
            .map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((theirs.clone(), since));
        let duration = Duration::from_secs(
            theirs
                .lease_duration_seconds
                .and_then(|seconds| seconds.try_into().ok())
                .unwrap_or(0),
        );
        if theirs.holder_identity == ours.holder_identity {
            (ours.acquire_time, ours.lease_transitions) =
                (theirs.acquire_time, theirs.lease_transitions);
        } else if holder(&theirs).is_none() || since.elapsed() >= duration {
            ours.lease_transitions = Some(theirs.lease_transitions.unwrap_or(0).saturating_add(1));
        } else {
            return Ok(false);
        }
        let transitions = ours.lease_transitions.unwrap_or(0);
        let input = control::exchange(
            &mut lease,
            &self.output.borrow_and_update(),
            &self.options.identity,
            transitions,
        );
        self.replace(lease, ours).await?;
        self.input
            .send_if_modified(|earlier| std::mem::replace(earlier, input) != *earlier);
        Ok(true)
    }

    /// Frees the Lease if it is ours. Work must have stopped.
    pub async fn release(&self) -> Result<(), ApiError> {
        let Some(mut lease) = ApiError::timed(self.api.get_opt(&self.options.name)).await? else {
            return Ok(());
        };
        let spec = lease.spec.clone().unwrap_or_default();
        if holder(&spec) != Some(&self.options.identity) {
            return Ok(());
        }
        let now = Some(MicroTime(Timestamp::now()));
        let free = LeaseSpec {
            holder_identity: Some(String::new()),
            lease_duration_seconds: Some(1),
            acquire_time: now.clone(),
            renew_time: now,
            ..spec
        };
        control::exchange(
            &mut lease,
            &self.output.borrow(),
            &self.options.identity,
            free.lease_transitions.unwrap_or(0),
        );
        self.replace(lease, free).await
    }

    async fn replace(&self, lease: Lease, spec: LeaseSpec) -> Result<(), ApiError> {
        ApiError::timed(self.api.replace(
            &self.options.name,
            &PostParams::default(),
            &Lease {
                spec: Some(spec),
                ..lease
            },
        ))
        .await
        .map(drop)
    }
}

pub(super) fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}
