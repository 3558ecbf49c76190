//! Searches for the snapshots that other tools made, once for each resync, and has those tagged that lack a key.

use std::sync::Arc;

use futures::future::BoxFuture;
use pvc_tagger_cloud::snapshots::{self, Snapshot, VOLUMES_PER_SEARCH};
use pvc_tagger_cloud::{CloudError, ErrorKind};
use pvc_tagger_core::model::{Cause, ResourceId, StringMap};
use pvc_tagger_core::planner::Task;
use pvc_tagger_core::queue::Priority;
use pvc_tagger_core::reconcile::Trigger;

use super::Engine;
use crate::report::Report;

/// The search waits while this many snapshots do, since an account may have millions.
const MAX_WAITING: usize = 2000;

/// Each snapshot with the tags of its volume.
type SearchResult = Result<Vec<(Snapshot, StringMap)>, CloudError>;

#[derive(Default)]
pub(super) struct SnapshotSearch {
    /// The volumes that this resync has yet to search for.
    volumes: Vec<ResourceId>,
    running: Option<BoxFuture<'static, SearchResult>>,
    has_failed: bool,
}

impl SnapshotSearch {
    /// Waits for the call that is under way. Cancel-safe.
    pub async fn next(&mut self) -> SearchResult {
        let Some(running) = &mut self.running else {
            return std::future::pending().await;
        };
        let result = running.await;
        self.running = None;
        result
    }
}

impl Engine {
    /// For the end of a resync, when the volumes have their tags and so something to pass on.
    pub(super) fn begin_snapshot_search(&mut self) {
        if self.search.volumes.is_empty() {
            self.search.volumes = self.planner.snapshot_sources(&self.index);
        }
    }

    pub(super) fn continue_snapshot_search(&mut self) {
        let SnapshotSearch {
            volumes, running, ..
        } = &mut self.search;
        if running.is_none() && !volumes.is_empty() && self.tasks.len() < MAX_WAITING {
            let volumes = volumes.split_off(volumes.len().saturating_sub(VOLUMES_PER_SEARCH));
            let drivers = self.cloud.drivers().clone();
            let keys = self
                .planner
                .settings()
                .lifecycle
                .other_snapshot_keys
                .clone();
            *running = Some(Box::pin(async move {
                snapshots::lacking(&drivers, &volumes, &keys).await
            }));
        }
    }

    pub(super) fn on_snapshots_found(&mut self, result: SearchResult) {
        let had_failed = std::mem::replace(&mut self.search.has_failed, result.is_err());
        let found = match result {
            Ok(found) => found,
            Err(error) => {
                // The other searches of this resync would fare no better.
                if matches!(error.kind, ErrorKind::Denied | ErrorKind::Credentials) {
                    self.search.volumes.clear();
                }
                return self.reports.push(Report::SearchFailed {
                    error: Box::new(error),
                    is_news: !had_failed,
                });
            }
        };
        let (rollout, now) = (
            self.new_rollout(Arc::new(Cause::OtherSnapshot), false),
            self.wall_clock(),
        );
        for (Snapshot { id, volume, tags }, volume_tags) in found {
            if let Some(snapshot) =
                self.planner
                    .other_snapshot(&self.index, (&id, &tags), (&volume, &volume_tags), now)
                && self.skipped(&id).is_none()
                && self
                    .tasks
                    .insert(id.clone(), Task::OtherSnapshot(snapshot))
                    .is_none()
            {
                self.resources.entry(id.clone()).or_default();
                self.change(&id, Trigger::Bulk, Priority::Background, &rollout);
            }
        }
    }
}
