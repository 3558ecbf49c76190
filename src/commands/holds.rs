//! Which changes a controller holds, or would hold with these settings.

use std::collections::{HashMap, HashSet};

use pvc_tagger_core::hold::HeldChange;
use pvc_tagger_core::model::Service;
use pvc_tagger_core::plan::{Change, LossKind};

use super::cluster_view::ClusterView;
use super::readings::CloudTags;
use super::{Selection, Session, plan};
use crate::cloud::Connection;
use crate::output;
use crate::output::remarks::HoldRemark;

pub struct HoldForecast {
    on_lease: Vec<HeldChange>,
    /// `None` if holds are off. Otherwise the counts that would go beyond `--hold-changes`.
    over_limit: Option<HashSet<Count>>,
}

/// The identity of a key, and whether it is the tenants' count or the operator's.
type Count = (String, bool);

/// Which of the cluster's resources have been read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    Selection,
    OneClaim,
}

impl HoldForecast {
    /// The holds that bear on the resources of `readings`.
    pub async fn find(
        session: &Session,
        connection: &Connection,
        cluster_view: &ClusterView,
        readings: &CloudTags,
        asked: Asked,
    ) -> Self {
        let mut holds = Self {
            on_lease: cluster_view.held.clone(),
            over_limit: None,
        };
        let Some(limit) = session.config.hold_changes else {
            return holds;
        };

        let mut losses = count_losses(cluster_view, readings);
        let is_undecided = |((key, _), volumes): (&Count, &usize)| {
            *volumes <= limit && !holds.on_lease.iter().any(|held| held.key == *key)
        };
        let is_partial =
            asked == Asked::OneClaim || cluster_view.is_narrowed(&session.config.scope);
        // A controller counts every volume that it watches, not only the selected ones.
        if is_partial && losses.iter().any(is_undecided) {
            match ClusterView::load_quietly(
                session,
                &Selection::default(),
                cluster_view.overlay.clone(),
            )
            .await
            {
                Ok(mut whole) => {
                    whole.handover = cluster_view.handover;
                    let mut readings = CloudTags::new();
                    plan::read(connection, &whole, &mut readings).await;
                    losses = count_losses(&whole, &readings);
                }
                Err(error) => output::warning(&format!(
                    "only the selected claims count towards a hold: {error}"
                )),
            }
        }
        losses.retain(|_, volumes| *volumes > limit);
        holds.over_limit = Some(losses.into_keys().collect());
        holds
    }

    pub fn of(&self, service: Service, change: &Change) -> Option<HoldRemark> {
        if let Some(held) = self
            .on_lease
            .iter()
            .find(|held| held.covers(service, change))
        {
            return Some(HoldRemark {
                id: Some(held.id.clone()),
            });
        }
        let (loss, over_limit) = (change.loss?, self.over_limit.as_ref()?);
        let is_over_limit =
            over_limit.contains(&(change.hold_key(service), loss.edit_scope.is_tenant()));
        (is_over_limit || loss.kind == LossKind::ProtectedRemoval)
            .then_some(HoldRemark { id: None })
    }
}

/// On how many resources each key would lose its value.
fn count_losses(cluster_view: &ClusterView, readings: &CloudTags) -> HashMap<Count, usize> {
    let mut losses = HashMap::new();
    for id in readings.keys() {
        let Ok(plan) = cluster_view.view(id, readings).plan() else {
            continue;
        };
        let count_of = |change: &Change| {
            Some((
                change.hold_key(id.service()),
                change.loss?.edit_scope.is_tenant(),
            ))
        };
        for count in plan
            .changes
            .iter()
            .filter_map(count_of)
            .collect::<HashSet<_>>()
        {
            *losses.entry(count).or_default() += 1;
        }
    }
    losses
}
