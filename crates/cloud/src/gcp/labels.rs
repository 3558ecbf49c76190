//! Reading and writing labels.
//!
//! `setLabels` replaces all of them, so each write starts from a read and carries its fingerprint. A label that
//! another program adds in between makes the write fail rather than disappear.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use pvc_tagger_core::model::{Kind, ResourceId, Service, StringMap};
use serde_json::json;

use super::described::Described;
use super::fingerprints::{Fingerprints, Labelled};
use super::list::{self, LIST};
use super::locate::DiskLocator;
use super::operation::{self, Operations};
use super::target::{DISKS, GcpCollection, GcpTarget, SNAPSHOTS};
use super::{STALE, cluster};
use crate::rest::{Answer, Api, Poller, in_doubt};
use crate::single::SingleDriver;
use crate::{CloudError, ClusterDisks, ErrorKind, Found, Keys, ListPage, Operation};

const ATTEMPTS: u64 = 4;

pub(super) struct Labels {
    api: Arc<Api>,
    locator: Arc<DiskLocator>,
    operations: Operations,
    fingerprints: Fingerprints,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum LabelChange<'a> {
    Set(&'a StringMap),
    Remove(&'a Keys),
}

impl LabelChange<'_> {
    fn applied_to(self, labels: &StringMap) -> StringMap {
        match self {
            Self::Set(tags) => labels.iter().chain(tags.iter()).collect(),
            Self::Remove(keys) => {
                labels.filter(|key, _| !keys.as_slice().iter().any(|to_remove| to_remove == key))
            }
        }
    }

    /// Whether it alters `labels`, and the result fits on a resource.
    fn needs_request(self, labels: &StringMap) -> bool {
        let changed = self.applied_to(labels);
        changed != *labels && changed.len() <= Service::Gcp.max_tags()
    }
}

enum LabelOutcome {
    Done,
    /// Another write came first, and ours was refused.
    Stale,
    /// Another write is in place, and there is no telling whether ours came before it.
    Overwritten,
}

impl Labels {
    pub fn new(api: Arc<Api>, locator: Arc<DiskLocator>, kind: Kind) -> Self {
        Self {
            api,
            locator,
            operations: Operations::default(),
            fingerprints: Fingerprints::default(),
            kind,
        }
    }

    async fn get(&self, target: &GcpTarget) -> Result<Described, CloudError> {
        self.api
            .get(target.collection.get, self.api.url(&target.path(), &[]))
            .await
    }

    async fn find(&self, id: &ResourceId) -> Result<(GcpTarget, Described), CloudError> {
        let target = self.locator.locate(id).await?;
        let found = self.get(&target).await;
        if found
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::NotFound)
        {
            self.locator.forget(id);
        }
        Ok((target, found?))
    }

    /// What a write starts from: the labels as last read, or else as they are now.
    async fn basis(
        &self,
        id: &ResourceId,
        change: LabelChange<'_>,
    ) -> Result<(GcpTarget, Labelled), CloudError> {
        // Only a request that is sent has its fingerprint checked. That there is nothing to do, or no room to do
        // it, must be seen afresh.
        match self
            .fingerprints
            .take(id)
            .filter(|earlier| change.needs_request(&earlier.labels))
        {
            Some(earlier) => Ok((self.locator.locate(id).await?, earlier)),
            None => self
                .find(id)
                .await
                .map(|(target, found)| (target, found.labelled)),
        }
    }

    async fn change(&self, id: &ResourceId, change: LabelChange<'_>) -> Result<(), CloudError> {
        let (mut attempt, mut may_have_written) = (1, false);
        let error = loop {
            let (target, found) = match self.basis(id, change).await {
                Ok(found) => found,
                Err(error) => break error,
            };
            match self.write(&target, &found, change).await {
                Ok(LabelOutcome::Done) => return Ok(()),
                Ok(LabelOutcome::Stale) => {}
                Ok(LabelOutcome::Overwritten) => may_have_written = true,
                Err(error) => break error,
            }
            if attempt == ATTEMPTS {
                let message = "another program keeps changing the labels";
                break CloudError::new(
                    ErrorKind::Busy,
                    target.collection.set_labels,
                    STALE,
                    message,
                );
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..100 * attempt))).await;
            attempt += 1;
        };
        if error.kind == ErrorKind::NotFound {
            self.locator.forget(id);
        }
        Err(if may_have_written {
            in_doubt(error)
        } else {
            error
        })
    }

    async fn write(
        &self,
        target: &GcpTarget,
        found: &Labelled,
        change: LabelChange<'_>,
    ) -> Result<LabelOutcome, CloudError> {
        let (action, labels) = (
            target.collection.set_labels,
            change.applied_to(&found.labels),
        );
        if labels == found.labels {
            return Ok(LabelOutcome::Done);
        }
        if labels.len() > Service::Gcp.max_tags() {
            let message = format!("the resource would have {} labels", labels.len());
            return Err(CloudError::new(
                ErrorKind::Full,
                action,
                "TooManyLabels",
                &message,
            ));
        }
        let url = self.api.url(&format!("{}/setLabels", target.path()), &[]);
        let body = json!({"labels": labels, "labelFingerprint": found.label_fingerprint});
        let outcome = match self
            .api
            .send(action, Method::POST, url, Some(&body), Answer::json)
            .await
        {
            Ok(operation) => self.follow(target, found, change, operation).await,
            Err(error) => Err(error),
        };
        outcome.or_else(|error| {
            if error.code == STALE {
                Ok(LabelOutcome::Stale)
            } else {
                Err(error)
            }
        })
    }

    /// Waits for the operation to end or, where operations may not be read, for the labels to change.
    async fn follow(
        &self,
        target: &GcpTarget,
        before: &Labelled,
        change: LabelChange<'_>,
        operation: operation::GcpOperation,
    ) -> Result<LabelOutcome, CloudError> {
        let (action, name) = (target.collection.set_labels, operation.name.clone());
        let (mut latest, mut poller, mut advice) =
            (Some(operation), Poller::new(None), String::new());
        loop {
            if let Some(outcome) = latest
                .take()
                .and_then(|operation| operation.outcome(action))
            {
                return outcome.map(|()| LabelOutcome::Done);
            }
            poller.wait(action, &advice).await?;
            if let Some(look) = self.operations.get(&self.api, target, &name).await {
                latest = poller.tolerate(look)?;
                advice.clear();
                continue;
            }
            advice = format!("; allow {} to learn why", target.get_operation());
            match poller
                .tolerate(self.get(target).await)?
                .map(|now| now.labelled)
            {
                Some(now) if change.applied_to(&now.labels) == now.labels => {
                    return Ok(LabelOutcome::Done);
                }
                Some(now) if now.label_fingerprint != before.label_fingerprint => {
                    return Ok(LabelOutcome::Overwritten);
                }
                _ => {}
            }
        }
    }
}

fn actions(collection: GcpCollection) -> Vec<(&'static str, Operation)> {
    vec![
        (collection.get, Operation::Read),
        (collection.set_labels, Operation::Set),
    ]
}

#[async_trait]
impl SingleDriver for Labels {
    fn actions(&self) -> Vec<(&'static str, Operation)> {
        actions(if self.kind == Kind::GcpDisk {
            DISKS
        } else {
            SNAPSHOTS
        })
    }

    fn actions_on(&self, sample: &ResourceId) -> Vec<(&'static str, Operation)> {
        let Some(target) = GcpTarget::parse(sample) else {
            return self.actions();
        };
        let search = target.unspecified_among().map(|_| (LIST, Operation::Read));
        search
            .into_iter()
            .chain(actions(target.collection))
            .collect()
    }

    async fn read(&self, id: &ResourceId) -> Result<StringMap, CloudError> {
        Ok(self.describe(id).await?.tags)
    }

    async fn describe(&self, id: &ResourceId) -> Result<Found, CloudError> {
        let (_, found) = self.find(id).await?;
        self.fingerprints.remember(id, found.labelled.clone());
        Ok(found.into_found(self.kind))
    }

    fn list_of(&self, id: &ResourceId) -> Option<String> {
        list::name_of(id)
    }

    async fn list(&self, name: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        let malformed = || {
            CloudError::new(
                ErrorKind::Invalid,
                LIST,
                "BadHandle",
                "it names no zone or region",
            )
        };
        let (project, scope) = name
            .strip_prefix("projects/")
            .and_then(|rest| rest.split_once('/'))
            .ok_or_else(malformed)?;
        let project = self.locator.project(project, LIST).await?;
        let page = list::page(&self.api, &project, scope, cursor).await?;
        let mut found = HashMap::new();
        for disk in page.items {
            let id = list::id_in(name, &disk.name);
            self.fingerprints
                .remember(&id, disk.described.labelled.clone());
            found.insert(id, disk.described.into_found(self.kind));
        }
        Ok(ListPage {
            found,
            next: page.next_page_token.filter(|token| !token.is_empty()),
        })
    }

    async fn of_cluster(
        &self,
        name: &str,
        named: &[&ResourceId],
    ) -> Result<ClusterDisks, CloudError> {
        cluster::disks(&self.api, &self.locator, name, named).await
    }

    async fn set(&self, id: &ResourceId, tags: &StringMap) -> Result<(), CloudError> {
        self.change(id, LabelChange::Set(tags)).await
    }

    async fn remove(&self, id: &ResourceId, keys: &Keys) -> Result<(), CloudError> {
        self.change(id, LabelChange::Remove(keys)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_copy_proves_neither_that_all_is_done_nor_that_there_is_no_room() {
        let team: StringMap = [("team", "a")].into_iter().collect();
        let keys = Keys::new(["team"]).unwrap();
        assert!(LabelChange::Set(&team).needs_request(&StringMap::default()));
        assert!(LabelChange::Remove(&keys).needs_request(&team));

        assert!(!LabelChange::Set(&team).needs_request(&team));
        assert!(!LabelChange::Remove(&keys).needs_request(&StringMap::default()));
        let names: Vec<String> = (0..Service::Gcp.max_tags())
            .map(|number| format!("key-{number}"))
            .collect();
        let full: StringMap = names.iter().map(|name| (name.as_str(), "")).collect();
        assert!(!LabelChange::Set(&team).needs_request(&full));
    }
}
