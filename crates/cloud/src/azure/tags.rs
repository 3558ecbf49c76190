//! The Tags API. Only `Merge` and `Delete` are used, which leave every other tag alone.
//!
//! Even a 200 may hold the old tags, so a write is done only when an answer or a read shows it.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use http::{Method, StatusCode};
use pvc_tagger_core::model::{Locator, ResourceId, Service, StringMap};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::disks::{self, DiskStates};
use super::unseen::{Unseen, Write};
use super::{API_VERSION, list, refusal};
use crate::rest::{Answer, Api, Poller, in_doubt};
use crate::single::SingleDriver;
use crate::{
    Capacity, CloudError, ClusterDisk, ClusterDisks, ErrorKind, Found, Keys, ListPage, Operation,
};

const READ: &str = "Microsoft.Resources/tags/read";
const WRITE: &str = "Microsoft.Resources/tags/write";
const DELETE_ATTEMPTS: usize = 3;
const UNCONFIRMED_ADVICE: &str = "This is retried. If it lasts, look for an Azure Policy assignment or a program that changes the tag back.";

pub(super) struct Tags {
    api: Api,
    unseen: Unseen,
    /// `None` where only tags are wanted.
    disk_states: Option<DiskStates>,
}

#[derive(Deserialize)]
struct Tagged {
    properties: Properties,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(default)]
    tags: StringMap,
}

/// The answer to a write that Azure took.
struct Receipt {
    /// A 202 has none. The URL that it offers instead may be on any host, and need a permission that Tag Contributor
    /// lacks, so it is not used.
    tags: Option<StringMap>,
    retry_after: Option<Duration>,
}

impl Receipt {
    fn parse(answer: &Answer) -> Option<Self> {
        let tags = match answer.status {
            StatusCode::ACCEPTED => None,
            _ => Some(answer.json::<Tagged>()?.properties.tags),
        };
        Some(Self {
            tags,
            retry_after: answer.retry_after,
        })
    }
}

impl Tags {
    pub fn new(api: Api, reads_disk_state: bool) -> Self {
        Self {
            api,
            unseen: Unseen::default(),
            disk_states: reads_disk_state.then(DiskStates::default),
        }
    }

    async fn add_disk_state(&self, id: &ResourceId, found: &mut Found) {
        if let Some(states) = &self.disk_states
            && let Some(listed) = states.get(&self.api, id).await
        {
            (found.attachment, found.disk) = (listed.attachment, listed.disk);
        }
    }

    /// Azure shows an id the way the last write spelled it, so the handle's own spelling is sent.
    fn url(&self, id: &ResourceId) -> Url {
        let spelling = if let Some(Locator::Spelling(spelling)) = id.locator() {
            spelling
        } else {
            id.as_str()
        };
        self.api.url(
            &format!("{spelling}/providers/Microsoft.Resources/tags/default"),
            &[API_VERSION],
        )
    }

    /// Waits until no earlier write can undo the next. Returns the tags, if that took a read.
    async fn await_earlier_write(&self, id: &ResourceId) -> Result<Option<StringMap>, CloudError> {
        let mut poller = Poller::new(None);
        let mut found = None;
        while self.unseen.is_awaited(id) {
            poller
                .wait(WRITE, ", and the next has to wait for it")
                .await
                .map_err(|error| unconfirmed(id, error))?;
            found = poller.tolerate(self.read(id).await)?;
        }
        Ok(found)
    }

    /// Returns the resource's tags once they show the write.
    async fn write(&self, id: &ResourceId, write: &Write) -> Result<StringMap, CloudError> {
        let receipt = self.send(id, write).await?;
        let mut poller = Poller::new(receipt.retry_after);
        let mut found = receipt.tags;
        loop {
            if let Some(tags) = found.filter(|tags| write.shows_in(tags)) {
                self.unseen.saw(id, &tags);
                return Ok(tags);
            }
            poller
                .wait(WRITE, "")
                .await
                .map_err(|error| unconfirmed(id, error))?;
            found = poller.tolerate(self.read(id).await)?;
        }
    }

    async fn send(&self, id: &ResourceId, write: &Write) -> Result<Receipt, CloudError> {
        let (operation, tags) = match write {
            Write::Merge(tags) => ("Merge", tags),
            Write::Delete(tags) => ("Delete", tags),
        };
        let body = json!({"operation": operation, "properties": {"tags": tags}});
        // Noted first, because the caller may stop waiting at any point.
        self.unseen.sent(id, write);
        let result = self
            .api
            .send(
                WRITE,
                Method::PATCH,
                self.url(id),
                Some(&body),
                Receipt::parse,
            )
            .await;
        match &result {
            Ok(_) => self.unseen.accepted(id, write),
            // The wait for its turn and for an answer may have used up the time for which it is awaited.
            Err(error) if refusal::may_have_been_accepted(error) => self.unseen.sent(id, write),
            Err(_) => self.unseen.refused(id),
        }
        result.map_err(|error| {
            if refusal::forbids_every_tag(&error) {
                error.about_resources(vec![id.clone()])
            } else {
                error
            }
        })
    }
}

/// Azure answers, so a write that does not show is the error of this resource alone.
fn unconfirmed(id: &ResourceId, error: CloudError) -> CloudError {
    error
        .about_resources(vec![id.clone()])
        .advising(UNCONFIRMED_ADVICE)
}

#[async_trait]
impl SingleDriver for Tags {
    const CAPACITY: Capacity = Capacity {
        lists_lag: true,
        ..Capacity::ONE_BY_ONE
    };

    fn actions(&self) -> Vec<(&'static str, Operation)> {
        vec![(READ, Operation::Read), (WRITE, Operation::Set)]
    }

    async fn read(&self, id: &ResourceId) -> Result<StringMap, CloudError> {
        let found = self
            .api
            .get::<Tagged>(READ, self.url(id))
            .await?
            .properties
            .tags;
        self.unseen.saw(id, &found);
        Ok(found)
    }

    fn list_of(&self, id: &ResourceId) -> Option<String> {
        list::name_for(id)
    }

    async fn list(&self, name: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        let mut page = list::page(&self.api, name, cursor).await?;
        for (id, found) in &mut page.found {
            self.add_disk_state(id, found).await;
        }
        Ok(page)
    }

    async fn describe(&self, id: &ResourceId) -> Result<Found, CloudError> {
        let mut found = Found::from(self.read(id).await?);
        self.add_disk_state(id, &mut found).await;
        Ok(found)
    }

    /// The storage driver does not note the cluster, so its disks beside those that are `named` may be any cluster's.
    async fn of_cluster(
        &self,
        _cluster: &str,
        named: &[&ResourceId],
    ) -> Result<ClusterDisks, CloudError> {
        let mut all = ClusterDisks::default();
        for name in named
            .iter()
            .filter_map(|id| list::name_for(id))
            .collect::<BTreeSet<_>>()
        {
            for (id, found) in disks::list(&self.api, &name).await? {
                let notes = found.tags.clone();
                all.disks.extend(
                    Some(ClusterDisk::new(id, found, &notes)).filter(|disk| disk.volume.is_some()),
                );
            }
        }
        Ok(all)
    }

    async fn set(&self, id: &ResourceId, tags: &StringMap) -> Result<(), CloudError> {
        let write = Write::Merge(tags.clone());
        // A repeat of the earlier write would show at once, and could still undo the one after it.
        if self
            .await_earlier_write(id)
            .await?
            .is_some_and(|found| write.shows_in(&found))
        {
            return Ok(());
        }
        self.write(id, &write).await.map(drop)
    }

    /// Deletes the keys with the values they have now. One whose value changes in between may stay, and is tried again.
    async fn remove(&self, id: &ResourceId, keys: &Keys) -> Result<(), CloudError> {
        let identities: Vec<_> = keys
            .as_slice()
            .iter()
            .map(|key| Service::Azure.identity(key))
            .collect();
        let doomed_in = |tags: StringMap| {
            tags.filter(|key, _| identities.contains(&Service::Azure.identity(key)))
        };
        let mut to_remove = match self.await_earlier_write(id).await? {
            Some(found) => doomed_in(found),
            None => doomed_in(self.read(id).await?),
        };
        let mut attempts = 0;
        while !to_remove.is_empty() {
            if attempts == DELETE_ATTEMPTS {
                let error = CloudError::new(
                    ErrorKind::Unavailable,
                    WRITE,
                    "Unconfirmed",
                    "a deleted tag keeps coming back",
                );
                return Err(unconfirmed(id, error));
            }
            to_remove = match self.write(id, &Write::Delete(to_remove)).await {
                Ok(found) => doomed_in(found),
                Err(error) if attempts == 0 => return Err(error),
                Err(error) => return Err(in_doubt(error)),
            };
            attempts += 1;
        }
        Ok(())
    }
}
