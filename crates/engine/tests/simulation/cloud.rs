//! A cloud that refuses, throttles, loses replies and answers from the past, and logs what it was made to do.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use pvc_tagger_cloud::snapshots::Snapshot;
use pvc_tagger_cloud::{
    Capacity, CloudError, Driver, ErrorKind, Found, Keys, ListPage, Operation, Permission,
};
use pvc_tagger_core::model::{Kind, ResourceId, StringMap};
use tokio::time::{Instant, sleep};

use crate::model::Tags;

#[derive(Default)]
pub struct State {
    pub rng: Rng,
    pub tags: BTreeMap<ResourceId, Tags>,
    /// The volume of each snapshot.
    pub snapshots: BTreeMap<ResourceId, ResourceId>,
    pub calls: Vec<(Operation, Vec<ResourceId>)>,
    pub changes: Vec<Change>,
    /// For each read that was answered, the moment that it showed, unless it was denied, and that of the answer.
    pub reads: Vec<(Option<Instant>, Instant, ResourceId)>,
    /// Whether writes take effect and then get no answer.
    pub loses_replies: bool,
    /// The chance that a call fails in some way.
    pub fault_rate: f64,
    /// Fails every call so.
    pub broken: Option<ErrorKind>,
    pub denies_reads: bool,
    pub denied_ids: BTreeSet<ResourceId>,
    /// Keys that start so are denied.
    pub denied_key: Option<&'static str>,
    /// On these resources only, or else on all.
    pub key_denied_on: Option<BTreeSet<ResourceId>>,
    pub unreadable_ids: BTreeSet<ResourceId>,
    /// No call that includes one of these gets a usable answer.
    pub poisoned: BTreeSet<ResourceId>,
    /// Something else is being done to these, so they cannot be written.
    pub busy: BTreeSet<ResourceId>,
    /// How much longer than usual a call takes.
    pub delay: Duration,
    /// How far reads are behind writes.
    pub read_lag: Duration,
    /// Whether access points can be listed, and how far their list is behind.
    pub list_lag: Option<Duration>,
    pub denies_lists: bool,
    /// A write without this key is denied.
    pub demanded_key: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub at: Instant,
    pub id: ResourceId,
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub by_tagger: bool,
}

impl State {
    pub fn change(&mut self, id: &ResourceId, key: &str, after: Option<String>, by_tagger: bool) {
        let before = put(self.tags.entry(id.clone()).or_default(), key, after.clone());
        self.changes.push(Change {
            at: Instant::now(),
            id: id.clone(),
            key: key.to_owned(),
            before,
            after,
            by_tagger,
        });
    }

    pub fn count(&self, operation: Operation) -> usize {
        self.calls
            .iter()
            .filter(|(called, _)| *called == operation)
            .count()
    }

    pub fn writes(&self) -> usize {
        self.count(Operation::Set) + self.count(Operation::Remove)
    }

    fn as_read(&self, id: &ResourceId, lag: Duration) -> Option<StringMap> {
        let mut tags = self.tags.get(id)?.clone();
        for change in self
            .changes
            .iter()
            .rev()
            .take_while(|change| change.at.elapsed() < lag)
            .filter(|change| change.id == *id)
        {
            put(&mut tags, &change.key, change.before.clone());
        }
        Some(tags.iter().collect())
    }

    fn refusal(
        &mut self,
        operation: Operation,
        ids: &[ResourceId],
        keys: &[&str],
    ) -> Option<ErrorKind> {
        let is_read = operation == Operation::Read;
        let is_denied = ids.iter().any(|id| self.denied_ids.contains(id))
            || (self
                .denied_key
                .is_some_and(|denied| keys.iter().any(|key| key.starts_with(denied)))
                && self
                    .key_denied_on
                    .as_ref()
                    .is_none_or(|denied| ids.iter().any(|id| denied.contains(id))));
        let is_denied = is_denied
            || (operation == Operation::Set
                && self.demanded_key.is_some_and(|key| !keys.contains(&key)));
        let overflows = |tags: &Tags| {
            tags.len() + keys.iter().filter(|key| !tags.contains_key(**key)).count() > 50
        };
        match self.broken {
            Some(fault) => Some(fault),
            None if is_read && self.denies_reads || !is_read && is_denied => {
                Some(ErrorKind::Denied)
            }
            None if !is_read && ids.iter().any(|id| !self.tags.contains_key(id)) => {
                Some(ErrorKind::NotFound)
            }
            None if is_read && ids.iter().any(|id| self.unreadable_ids.contains(id)) => {
                Some(ErrorKind::Denied)
            }
            None if ids.iter().any(|id| self.poisoned.contains(id)) => Some(ErrorKind::Unavailable),
            None if !is_read && ids.iter().any(|id| self.busy.contains(id)) => {
                Some(ErrorKind::Busy)
            }
            None if operation == Operation::Set
                && ids.iter().any(|id| overflows(&self.tags[id])) =>
            {
                Some(ErrorKind::Full)
            }
            None if self.rng.f64() >= self.fault_rate => None,
            None => self.rng.choice([
                ErrorKind::Throttled,
                ErrorKind::Unavailable,
                ErrorKind::Credentials,
                ErrorKind::NotFound,
                // The right to read comes and goes by `denies_reads`, since its loss takes guarantees away.
                if is_read {
                    ErrorKind::Unavailable
                } else {
                    ErrorKind::Denied
                },
            ]),
        }
    }
}

fn put(tags: &mut Tags, key: &str, value: Option<String>) -> Option<String> {
    match value {
        Some(value) => tags.insert(key.to_owned(), value),
        None => tags.remove(key),
    }
}

#[derive(Clone, Default)]
pub struct Cloud(Arc<Mutex<State>>);

impl Cloud {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn driver(&self, kind: Kind) -> Arc<dyn Driver> {
        Arc::new(Simulated {
            cloud: self.clone(),
            kind,
            being_written: Mutex::default(),
        })
    }

    /// Time passes before and after a call takes effect, so a crash can fall on either side.
    async fn call<T>(
        &self,
        operation: Operation,
        ids: &[ResourceId],
        keys: &[&str],
        effect: impl FnOnce(&mut State) -> T,
    ) -> Result<T, CloudError> {
        let pause = || {
            let mut state = self.state();
            sleep(Duration::from_millis(state.rng.u64(5..60)) + state.delay / 2)
        };
        self.state().calls.push((operation, ids.to_vec()));
        pause().await;
        let result = {
            let state = &mut *self.state();
            let loses_reply = (state.loses_replies && operation != Operation::Read)
                || state.rng.f64() < state.fault_rate / 2.0;
            state.refusal(operation, ids, keys).map_or_else(
                || {
                    Some(effect(state))
                        .filter(|_| !loses_reply)
                        .ok_or(ErrorKind::Unavailable)
                },
                Err,
            )
        };
        pause().await;
        result.map_err(|fault| CloudError::new(fault, "simulated", "Simulated", ""))
    }
}

struct Simulated {
    cloud: Cloud,
    kind: Kind,
    being_written: Mutex<BTreeSet<ResourceId>>,
}

impl Simulated {
    async fn alone<T>(&self, ids: &[ResourceId], write: impl Future<Output = T>) -> T {
        let being_written = || {
            self.being_written
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        for id in ids {
            assert!(
                being_written().insert(id.clone()),
                "{id} has two writes under way"
            );
        }
        let result = write.await;
        being_written().retain(|id| !ids.contains(id));
        result
    }
}

#[async_trait]
impl Driver for Simulated {
    fn capacity(&self) -> Capacity {
        if self.kind != Kind::EfsAccessPoint {
            Capacity {
                read_batch: 200,
                write_batch: 500,
                ..Capacity::ONE_BY_ONE
            }
        } else {
            Capacity {
                lists_lag: self
                    .cloud
                    .state()
                    .list_lag
                    .is_some_and(|lag| !lag.is_zero()),
                ..Capacity::ONE_BY_ONE
            }
        }
    }

    fn list_of(&self, _: &ResourceId) -> Option<String> {
        (self.kind == Kind::EfsAccessPoint && self.cloud.state().list_lag.is_some())
            .then(|| "all".to_owned())
    }

    async fn list(&self, _: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        let first = cursor.map_or(0, |cursor| cursor.parse().expect("a cursor is a number"));
        let list = |state: &mut State| {
            let mut ids = state
                .tags
                .keys()
                .filter(|id| id.kind() == self.kind)
                .skip(first);
            let tags =
                |id: &ResourceId| Some((id.clone(), state.as_read(id, state.list_lag?)?.into()));
            let found = ids.by_ref().take(100).filter_map(tags).collect();
            (!state.denies_lists).then(|| ListPage {
                found,
                next: ids.next().map(|_| (first + 100).to_string()),
            })
        };
        let page = self.cloud.call(Operation::Read, &[], &[], list).await?;
        page.ok_or_else(|| CloudError::new(ErrorKind::Denied, "list", "Simulated", ""))
    }

    async fn read(&self, ids: &[ResourceId]) -> Result<HashMap<ResourceId, Found>, CloudError> {
        let read = |state: &mut State| {
            let found = ids
                .iter()
                .filter_map(|id| Some((id.clone(), state.as_read(id, state.read_lag)?.into())));
            (found.collect(), Instant::now() - state.read_lag)
        };
        // As on EC2, a batch may be read whole or not at all.
        let scope = |error: CloudError| {
            if error.kind == ErrorKind::Denied {
                error.about_resources(ids.to_vec())
            } else {
                error
            }
        };
        let answer = self
            .cloud
            .call(Operation::Read, ids, &[], read)
            .await
            .map_err(scope);
        if answer
            .as_ref()
            .err()
            .is_none_or(|error| error.kind == ErrorKind::Denied)
        {
            let shown = answer.as_ref().ok().map(|(_, shown)| *shown);
            self.cloud
                .state()
                .reads
                .extend(ids.iter().map(|id| (shown, Instant::now(), id.clone())));
        }
        answer.map(|(found, _)| found)
    }

    async fn set(&self, ids: &[ResourceId], tags: &StringMap) -> Result<(), CloudError> {
        let write = |state: &mut State| {
            ids.iter().for_each(|id| {
                tags.iter()
                    .for_each(|(key, value)| state.change(id, key, Some(value.to_owned()), true))
            })
        };
        self.alone(
            ids,
            self.cloud
                .call(Operation::Set, ids, &tags.keys().collect::<Vec<_>>(), write),
        )
        .await
    }

    async fn remove(&self, ids: &[ResourceId], keys: &Keys) -> Result<(), CloudError> {
        let names: Vec<&str> = keys.as_slice().iter().map(String::as_str).collect();
        let write = |state: &mut State| {
            for (id, key) in ids
                .iter()
                .flat_map(|id| names.iter().map(move |key| (id, *key)))
            {
                if keys
                    .only_value(key)
                    .is_none_or(|value| state.tags[id].get(key).is_some_and(|found| found == value))
                {
                    state.change(id, key, None, true);
                }
            }
        };
        self.alone(ids, self.cloud.call(Operation::Remove, ids, &names, write))
            .await
    }

    async fn snapshots_of(&self, volumes: &[ResourceId]) -> Result<Vec<Snapshot>, CloudError> {
        let search = |state: &mut State| {
            let snapshot = |(id, volume): (&ResourceId, &ResourceId)| {
                Some(Snapshot {
                    id: id.clone(),
                    volume: volume.clone(),
                    tags: state.as_read(id, state.read_lag)?,
                })
            };
            state
                .snapshots
                .iter()
                .filter(|(_, volume)| volumes.contains(volume))
                .filter_map(snapshot)
                .collect()
        };
        self.cloud.call(Operation::Read, &[], &[], search).await
    }

    async fn check(&self, _: Option<&ResourceId>) -> Vec<Permission> {
        Vec::new()
    }
}
