//! Has the controller's engine make the changes that a command has shown. It reads and plans each resource again, and
//! keeps the same records and the same pace.

use std::collections::HashMap;
use std::sync::Arc;

use pvc_tagger_core::model::ResourceId;
use pvc_tagger_core::reconcile::RecordMode;
use pvc_tagger_engine::{Approval, Engine, Options, ReconcileError, Report};

use super::Session;
use super::cluster_view::ClusterView;
use crate::cloud::{Connection, Dispatcher};
use crate::cluster::record::AnnotationRecordStore;
use crate::output;

const MAX_RETRIES: u8 = 2;

pub struct Writer {
    engine: Engine,
    /// How many tags have been taken for ours.
    pub adopted: usize,
    /// Why records may not be written, if they may not.
    pub record_refusal: Option<String>,
}

/// What came of one resource.
#[derive(Default)]
pub struct WriteResult {
    pub step_errors: Vec<ReconcileError>,
    /// Whether the second look called for a change that had not been shown.
    pub has_unapproved: bool,
    /// Whether every change that had been shown was made.
    pub has_made_all: bool,
    /// Whether a record was not written or deleted, since that is not allowed.
    pub is_unsaved: bool,
}

impl Writer {
    pub fn new(session: &Session, connection: &Connection, cluster_view: ClusterView) -> Self {
        let config = &session.config;
        let dispatcher =
            Dispatcher::for_command(connection.drivers.clone(), connection.rate_limits.clone());
        let store = Arc::new(AnnotationRecordStore::new(
            &session.cluster,
            &config.settings.annotations.owned,
        ));
        let record_mode = if config.engine.record_mode == RecordMode::Watched {
            RecordMode::Unwatched
        } else {
            config.engine.record_mode
        };
        let options = Options {
            record_mode,
            resync_interval: None,
            max_retries: Some(MAX_RETRIES),
            ..config.engine
        };
        let mut engine = Engine::new(
            cluster_view.index,
            cluster_view.planner,
            dispatcher,
            store,
            options,
        );
        engine.take_over(cluster_view.handover);
        Self {
            engine,
            adopted: 0,
            record_refusal: None,
        }
    }

    /// Returns a result for each resource of the `approval`.
    pub async fn carry_out(
        &mut self,
        label: &'static str,
        approval: Approval,
    ) -> HashMap<ResourceId, WriteResult> {
        let progress = output::progress(label, approval.changes.len());
        let mut unmade = approval.changes.clone();
        let mut results: HashMap<_, _> = unmade
            .keys()
            .map(|id| (id.clone(), WriteResult::default()))
            .collect();
        self.engine.carry_out(approval);
        loop {
            self.engine.work();
            for report in self.engine.take_reports() {
                match report {
                    Report::RecordRefused(cause) => self.record_refusal = Some(cause),
                    Report::Adopted(_, _, tags) => self.adopted += tags.len(),
                    Report::Settled(outcome) => {
                        let (id, made) = (outcome.written.resource, outcome.written.changes);
                        let unmade = unmade.entry(id.clone()).or_default();
                        unmade.retain(|shown| {
                            !made
                                .iter()
                                .any(|made| (&made.key, &made.to) == (&shown.key, &shown.to))
                        });
                        let result = WriteResult {
                            step_errors: outcome.step_errors,
                            has_unapproved: outcome.is_held,
                            has_made_all: unmade.is_empty(),
                            is_unsaved: outcome.is_unsaved,
                        };
                        results.insert(id, result);
                        progress.inc(u64::from(!outcome.will_retry));
                    }
                    _ => {}
                }
            }
            if self.engine.depth().is_empty() {
                return results;
            }
            self.engine.wait().await;
        }
    }
}
