//! Lists and watches, delivered as updates to the index.

mod endpoint;
mod reflector;
mod scope;
mod streak;

use std::sync::Arc;

use endpoint::{Endpoint, Pages};
use pvc_tagger_core::index::{Update, WatchEvent, WatchId};
use pvc_tagger_core::model::Settings;
use reflector::{Reflector, WatchSession};
pub use scope::{SNAPSHOTS, Scope, VOLUMES, api_resource, resource_name};
use tokio::sync::{mpsc, watch};

use super::{ApiError, Cluster};
use crate::telemetry::Health;

pub const UPDATE_BUFFER: usize = 256;

#[derive(Clone)]
pub struct Watcher {
    pub cluster: Cluster,
    pub settings: Arc<Settings>,
}

impl Watcher {
    /// Lists `watch_id` once, passing each object and then [`WatchEvent::Listed`] to `take`.
    pub async fn list(
        &self,
        watch_id: &WatchId,
        labels: Option<&str>,
        mut take: impl FnMut(Update),
    ) -> Result<(), ApiError> {
        let mut endpoint = Endpoint::new(
            self.cluster.clone(),
            watch_id,
            labels,
            self.settings.clone(),
        );
        if let Some(event) = endpoint.discover().await? {
            take(Update::Watch(watch_id.clone(), event));
        }
        let mut pages = Pages::default();
        loop {
            let page = pages.next(&endpoint).await?;
            for (_, update) in page.objects {
                take(update);
            }
            if page.is_last {
                take(Update::Watch(watch_id.clone(), WatchEvent::Listed(None)));
                return Ok(());
            }
        }
    }

    /// Follows every watch of `scope` until the result is dropped. Each ends up listed or unavailable.
    pub fn spawn(&self, scope: &Scope, health: &Arc<Health>) -> Watches {
        let (sink, updates) = mpsc::channel(UPDATE_BUFFER);
        let session = watch::Sender::new(WatchSession {
            cluster: self.cluster.clone(),
            sink,
        });
        let is_serving = watch::Sender::new(false);
        for watch_id in scope.watch_ids() {
            let reflector = Reflector::new(
                watch_id,
                scope,
                self.settings.clone(),
                health.clone(),
                is_serving.clone(),
            );
            tokio::spawn(reflector.run(session.subscribe()));
        }
        Watches { updates, session }
    }
}

pub struct Watches {
    pub updates: mpsc::Receiver<Update>,
    session: watch::Sender<WatchSession>,
}

impl Watches {
    /// Lists every watch again over new connections. No update from before this call is delivered after it.
    pub fn start_over(&mut self) {
        let (sink, updates) = mpsc::channel(UPDATE_BUFFER);
        self.updates = updates;
        self.session.send_modify(|session| {
            *session = WatchSession {
                cluster: session.cluster.reconnected(),
                sink,
            }
        });
    }
}
