//! One snapshot of the cluster, and the part of it that a command was asked about.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::handover::Handover;
use pvc_tagger_core::hold::HeldChange;
use pvc_tagger_core::index::{Binding, Index, Update, WatchEvent, WatchId, WatchedKind};
use pvc_tagger_core::model::{Claim, Object, ObjectRef, ResourceId};
use pvc_tagger_core::planner::{Planner, Task};
use pvc_tagger_core::preview::Preview;

use super::lease::Lease;
use super::proposal::{AppliedOverlay, Overlay};
use super::{Error, Session, selector};
use crate::cluster::discovery;
use crate::cluster::watch::{Scope, VOLUMES, resource_name};
use crate::output;
use crate::output::plan::ManifestProblem;

/// Which of the watched claims to look at. By default, all.
#[derive(Default)]
pub struct Selection {
    pub namespaces: Option<Vec<String>>,
    /// A label selector.
    pub selector: Option<String>,
    /// Overrides `namespaces`.
    pub all_namespaces: bool,
}

impl Selection {
    /// The namespaces of `-n`, if they count.
    pub fn named(&self) -> &[String] {
        if self.all_namespaces {
            &[]
        } else {
            self.namespaces.as_deref().unwrap_or_default()
        }
    }

    fn narrow(&self, watched: &Scope) -> Result<Scope, Error> {
        let mut chosen = watched.clone();
        let names = self.named();
        if names.is_empty() {
            return Ok(chosen);
        }
        if let Some(outside) = names.iter().find(|name| !watched.includes(name)) {
            return Err(Error::Usage(format!(
                "the namespace {outside} is not among those of --watch-namespace"
            )));
        }
        chosen.namespaces = names.iter().map(|name| name.as_str().into()).collect();
        Ok(chosen)
    }
}

pub struct ClusterView {
    pub planner: Planner,
    /// Every PV, and the claims that the selection needs.
    pub index: Index,
    /// Whether there may be policies that could not be listed.
    pub misses_policies: bool,
    /// What is proposed. The index shows the cluster as it would be afterwards.
    pub overlay: Arc<Overlay>,
    /// These two are as [`read_lease`](Self::read_lease) has found them.
    pub held: Vec<HeldChange>,
    pub handover: Handover,
    /// Whether every value that equals the wanted one is taken for ours.
    pub adopts: bool,
    pub tasks: HashMap<ResourceId, Task>,
    /// When it was listed, in seconds since 1970.
    pub now: i64,
    applied_overlay: AppliedOverlay,
    warnings: Vec<String>,
    chosen: Scope,
    /// The claims that match the label selector; `None` without one.
    labelled: Option<HashSet<ObjectRef>>,
}

impl ClusterView {
    pub async fn load(session: &Session, selection: &Selection) -> Result<Self, Error> {
        Self::load_with(session, selection, Arc::default()).await
    }

    pub async fn load_with(
        session: &Session,
        selection: &Selection,
        overlay: Arc<Overlay>,
    ) -> Result<Self, Error> {
        let cluster_view = Self::load_quietly(session, selection, overlay).await?;
        for warning in &cluster_view.warnings {
            output::warning(warning);
        }
        Ok(cluster_view)
    }

    /// For a second look at the cluster, whose warnings have been given.
    pub async fn load_quietly(
        session: &Session,
        selection: &Selection,
        overlay: Arc<Overlay>,
    ) -> Result<Self, Error> {
        let watched = &session.config.scope;
        let mut cluster_view = Self {
            planner: Planner::new(session.config.settings.clone()),
            index: Index::default(),
            misses_policies: false,
            overlay,
            held: Vec::new(),
            handover: Handover::default(),
            adopts: false,
            tasks: HashMap::new(),
            now: 0,
            applied_overlay: AppliedOverlay::default(),
            warnings: Vec::new(),
            chosen: selection.narrow(watched)?,
            labelled: None,
        };
        // The volumes come first, since they tell which other namespaces matter.
        cluster_view
            .list(
                session,
                &WatchId {
                    watched_kind: VOLUMES,
                    namespace: None,
                },
            )
            .await?;
        for watch_id in cluster_view.scope_with_sharers(watched).watch_ids() {
            if watch_id.watched_kind != VOLUMES {
                cluster_view.list(session, &watch_id).await?;
            }
        }
        cluster_view.now = Timestamp::now().as_second();
        cluster_view.applied_overlay = cluster_view
            .overlay
            .lay_over(&mut cluster_view.index, &cluster_view.planner);
        cluster_view.check_namespaces(selection)?;
        for policy in cluster_view.index.policies() {
            for fault in &policy.faults {
                cluster_view
                    .warnings
                    .push(format!("{}: {fault}", policy.id));
            }
        }
        if let Some(selector) = &selection.selector {
            let mut labelled = labelled_claims(session, &cluster_view.chosen, selector).await?;
            let proposed = cluster_view.applied_overlay.claims(&cluster_view.index);
            let matching = proposed.filter(|claim| selector::matches(selector, &claim.labels));
            labelled.extend(matching.map(|claim| claim.id.clone()));
            cluster_view.labelled = Some(labelled);
        }
        Ok(cluster_view)
    }

    /// Learns what is held, and whether tags are to be adopted. A Lease that cannot be found or read tells of neither.
    pub async fn read_lease(&mut self, session: &Session) {
        let Ok(Lease { view, .. }) = Lease::find(session).await else {
            return;
        };
        self.handover = view
            .handover
            .unwrap_or_else(|| Handover::without_note(&self.index));
        self.held = view.status.holds.held;
    }

    /// Adds `watch_id` to the index. An optional source that is forbidden or not installed costs only a warning.
    async fn list(&mut self, session: &Session, watch_id: &WatchId) -> Result<(), Error> {
        let take = |update| {
            self.index.apply(update);
        };
        let Err(error) = session.list(watch_id, None, take).await else {
            return Ok(());
        };
        let is_policies = watch_id.watched_kind == WatchedKind::Policies;
        // RBAC refuses before the API server looks whether there is such a kind.
        if is_policies
            && (error.is_not_found()
                || (error.is_forbidden() && discovery::lacks_policies(&session.cluster).await))
        {
            // Without the CRD there are no policies to miss.
            return Ok(());
        }
        let what = resource_name(watch_id.watched_kind);
        let may_go_without = watch_id.watched_kind != WatchedKind::Claims
            && (error.is_forbidden() || error.is_not_found());
        match session.config.scope.capability(watch_id.watched_kind) {
            Some(capability) if may_go_without => {
                self.warnings
                    .push(format!("cannot list {what}, so here {}", capability.loss()));
                self.misses_policies |= is_policies;
                // Without these it is unknown who owns a claim, which is not the same as nobody.
                if matches!(
                    watch_id.watched_kind,
                    WatchedKind::StatefulSets | WatchedKind::Owners(_)
                ) {
                    self.index
                        .apply(Update::Watch(watch_id.clone(), WatchEvent::Unavailable));
                }
                Ok(())
            }
            _ => Err(Error::Read(what, error)),
        }
    }

    fn check_namespaces(&mut self, selection: &Selection) -> Result<(), Error> {
        for name in &self.chosen.namespaces {
            let is_absent = self.index.namespace(name).is_none()
                && self.index.is_complete(WatchedKind::Namespaces, name);
            if !is_absent || self.overlay.deletes_namespace(name) {
                continue;
            }
            let message = format!("there is no namespace {name}");
            if selection.namespaces.is_some() {
                return Err(Error::Usage(message));
            }
            // An installation may watch one that has yet to be created.
            self.warnings.push(message);
        }
        Ok(())
    }

    /// The chosen namespaces, and any other whose claim shares one of their volumes.
    fn scope_with_sharers(&self, watched: &Scope) -> Scope {
        let mut scope = self.chosen.clone();
        if scope.namespaces.is_empty() {
            return scope;
        }
        let mut ours = HashSet::new();
        let mut others = Vec::new();
        for storage in self.index.storage_objects() {
            let (Some(Ok(id)), Some(namespace)) = (&storage.target, storage.link.namespace())
            else {
                continue;
            };
            if self.chosen.includes(namespace) {
                ours.insert(id);
            } else if watched.includes(namespace) {
                others.push((id, namespace));
            }
        }
        for (id, namespace) in others {
            if ours.contains(id) {
                scope.namespaces.insert(namespace.clone());
            }
        }
        scope
    }

    /// Whether the selection may leave out some of the `watched` claims.
    pub fn is_narrowed(&self, watched: &Scope) -> bool {
        self.labelled.is_some() || self.chosen.namespaces != watched.namespaces
    }

    /// The selected claims that are proposed and have no volume yet.
    pub fn unbound_claims(&self) -> impl Iterator<Item = &Claim> {
        self.applied_overlay
            .claims(&self.index)
            .filter(|claim| claim.bound_to().is_none() && self.selects(claim))
    }

    /// What a claim that has no volume yet would get.
    pub fn preview(&self, claim: &Claim) -> Preview {
        self.overlay.preview(&self.planner, &self.index, claim)
    }

    /// Why the proposal may do less, or other, than its author thinks.
    pub fn is_preview_partial(&self) -> bool {
        self.applied_overlay.is_partial
    }

    pub fn notes(&self) -> &[String] {
        &self.applied_overlay.notes
    }

    /// The mistakes in the proposed objects, whether or not a claim runs into them.
    pub fn manifest_problems(&self) -> &[ManifestProblem] {
        &self.applied_overlay.problems
    }

    pub fn selects(&self, claim: &Claim) -> bool {
        let matches_labels = self
            .labelled
            .as_ref()
            .is_none_or(|labelled| labelled.contains(&claim.id));
        matches_labels && self.chosen.includes(&claim.id.namespace)
    }

    /// The claim's cloud resource, or why it has none that can be tagged.
    pub fn resource_of(&self, claim: &Claim) -> Result<&ResourceId, String> {
        let name = claim.bound_to().ok_or("it is not bound to a volume yet")?;
        let Some(volume) = self.index.volume_of(claim) else {
            return Err(format!(
                "{name} is not a PersistentVolume of a supported storage driver"
            ));
        };
        match self.index.binding(volume) {
            Some(binding) if binding.claim.id == claim.id => self
                .planner
                .resource_of(binding)
                .map_err(|skip| skip.to_string()),
            _ => Err(format!(
                "the claimRef of its volume {name} names another claim"
            )),
        }
    }

    /// Whether a volume without a claim belongs in the results. `namespace` is that of its last claim.
    pub fn selects_unclaimed(&self, namespace: Option<&str>) -> bool {
        if self.labelled.is_some() {
            return false;
        }
        match namespace {
            Some(namespace) => self.chosen.includes(namespace),
            None => self.chosen.namespaces.is_empty(),
        }
    }

    /// The selected claims with their volumes and snapshots, by namespace and name.
    pub fn bindings(&self) -> Vec<Binding<'_>> {
        let mut seen = HashSet::new();
        let mut bindings = Vec::new();
        for id in self.index.claimed_storage_objects() {
            if let Some(storage) = self.index.storage(&id)
                && let Some(binding) = self.index.binding(storage)
                && self.selects(binding.claim)
                && seen.insert(&storage.id)
            {
                bindings.push(binding);
            }
        }
        bindings
    }
}

async fn labelled_claims(
    session: &Session,
    scope: &Scope,
    selector: &str,
) -> Result<HashSet<ObjectRef>, Error> {
    let mut claims = HashSet::new();
    for watch_id in scope
        .watch_ids()
        .iter()
        .filter(|watch_id| watch_id.watched_kind == WatchedKind::Claims)
    {
        let take = |update| {
            if let Update::Upsert(Object::Claim(claim)) = update {
                claims.insert(claim.id);
            }
        };
        let listed = session.list(watch_id, Some(selector), take).await;
        listed.map_err(|error| Error::Read("the selected claims".to_owned(), error))?;
    }
    Ok(claims)
}
