//! `--annotate-claims`: keeps each claim's `applied` annotation equal to the tags that were last seen on its volume.
//!
//! What a claim shows is only ever compared with what it should show. Namespaces take turns and back off on their own,
//! so one that refuses the patch delays no other.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use pvc_tagger_cloud::lease_guard::LeaseGuard;
use pvc_tagger_core::backoff;
use pvc_tagger_core::index::{Update, WatchEvent, WatchedKind};
use pvc_tagger_core::model::{NamespacedName, Object, ObjectRef, StringMap};
use pvc_tagger_engine::Outcome;
use tokio::sync::Semaphore;

use crate::cluster::ApiError;
use crate::cluster::applied::AppliedAnnotation;
use crate::telemetry::{Capability, Health};

/// Few, since tagging waits for the same API server.
const PATCHES_AT_ONCE: usize = 2;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Annotator {
    annotation: AppliedAnnotation,
    lease_guard: LeaseGuard,
    health: Arc<Health>,
    shown: HashMap<NamespacedName, Shown>,
    /// By namespace. Each has exactly one future in `turns`.
    lanes: HashMap<Arc<str>, Lane>,
    turns: FuturesUnordered<LocalBoxFuture<'static, (Arc<str>, Turn)>>,
    slots: Arc<Semaphore>,
}

/// Digests of a claim's annotation.
#[derive(Clone, Copy)]
struct Shown {
    watched: u64,
    /// The watch may not have delivered this yet.
    sent: Option<u64>,
}

#[derive(Default)]
struct Lane {
    /// Without a text, the annotation is to go.
    waiting: BTreeMap<ObjectRef, Option<String>>,
    failures: u32,
}

enum Turn {
    Patched(ObjectRef, Option<String>, Result<(), ApiError>),
    Waited,
}

impl Annotator {
    pub fn new(
        annotation: AppliedAnnotation,
        lease_guard: LeaseGuard,
        health: Arc<Health>,
    ) -> Self {
        Self {
            annotation,
            lease_guard,
            health,
            shown: HashMap::new(),
            lanes: HashMap::new(),
            turns: FuturesUnordered::new(),
            slots: Arc::new(Semaphore::new(PATCHES_AT_ONCE)),
        }
    }

    /// Notes what a claim shows, and takes the annotation off it before the index sees it.
    pub fn intercept(&mut self, update: &mut Update) {
        match update {
            Update::Upsert(Object::Claim(claim)) => {
                let watched = digest(claim.annotations.get(&self.annotation.key));
                claim.annotations = claim
                    .annotations
                    .filter(|key, _| key != self.annotation.key);
                let shown = self.shown.entry(name_of(&claim.id)).or_insert(Shown {
                    watched,
                    sent: None,
                });
                shown.watched = watched;
            }
            Update::Delete(WatchedKind::Claims, name) => _ = self.shown.remove(name),
            Update::Watch(watch_id, WatchEvent::Listed(Some(names)))
                if watch_id.watched_kind == WatchedKind::Claims =>
            {
                self.shown
                    .retain(|name, _| !watch_id.covers(&name.0) || names.contains(name));
            }
            _ => {}
        }
    }

    pub fn follow(&mut self, outcome: &Outcome) {
        for claim in &outcome.claims {
            if let Some(tags) = &claim.applied {
                self.show(&claim.claim, tags);
            }
        }
    }

    /// Has `claim` show `tags`, unless it does already.
    fn show(&mut self, claim: &ObjectRef, tags: &StringMap) {
        let Some(Shown { watched, sent }) = self.shown.get(&name_of(claim)).copied() else {
            return;
        };
        let text = serde_json::to_string(tags)
            .ok()
            .filter(|_| !tags.is_empty());
        let wanted = digest(text.as_deref());
        let is_shown = watched == wanted && sent.is_none_or(|sent| sent == wanted);
        match self.lanes.get_mut(&claim.namespace) {
            Some(lane) if is_shown => _ = lane.waiting.remove(claim),
            Some(lane) => _ = lane.waiting.insert(claim.clone(), text),
            None if is_shown => {}
            None => {
                self.lanes.insert(claim.namespace.clone(), Lane::default());
                self.patch(claim.clone(), text);
            }
        }
    }

    /// Returns when a patch has ended, and starts the next. Cancel-safe.
    pub async fn work(&mut self) {
        let Some((namespace, turn)) = self.turns.next().await else {
            return std::future::pending().await;
        };
        let Some(lane) = self.lanes.get_mut(&namespace) else {
            return;
        };
        if let Turn::Patched(claim, text, result) = turn {
            match result {
                Ok(()) => {
                    lane.failures = 0;
                    self.health
                        .restore(Capability::ClaimAnnotations, &namespace);
                }
                Err(error) if is_about_one_claim(&error) => {
                    tracing::debug!(namespace = &*namespace, pvc = &*claim.name, %error, "Cannot annotate the claim");
                }
                Err(error) => {
                    if error.is_forbidden() {
                        self.health
                            .degrade(Capability::ClaimAnnotations, &namespace, &error);
                    }
                    lane.waiting.entry(claim).or_insert(text);
                    lane.failures = lane.failures.saturating_add(1);
                    let pause = tokio::time::sleep(backoff::pause(
                        FIRST_PAUSE,
                        LONGEST_PAUSE,
                        lane.failures,
                    ));
                    return self
                        .turns
                        .push(pause.map(|()| (namespace, Turn::Waited)).boxed_local());
                }
            }
        }
        // A namespace that keeps refusing would otherwise keep its deleted claims for ever.
        if lane.failures > 0 {
            lane.waiting
                .retain(|claim, _| self.shown.contains_key(&name_of(claim)));
        }
        match lane.waiting.pop_first() {
            Some((claim, text)) => self.patch(claim, text),
            None => {
                self.lanes.remove(&namespace);
                self.health
                    .restore(Capability::ClaimAnnotations, &namespace);
            }
        }
    }

    fn patch(&mut self, claim: ObjectRef, text: Option<String>) {
        if let Some(shown) = self.shown.get_mut(&name_of(&claim)) {
            shown.sent = Some(digest(text.as_deref()));
        }
        let (annotation, lease_guard, slots) = (
            self.annotation.clone(),
            self.lease_guard.clone(),
            self.slots.clone(),
        );
        let turn = async move {
            let _slot = slots.acquire().await;
            if !lease_guard.is_valid() {
                return (claim.namespace, Turn::Waited);
            }
            let result = annotation.write(&claim, text.as_deref()).await;
            (claim.namespace.clone(), Turn::Patched(claim, text, result))
        };
        self.turns.push(turn.boxed_local());
    }
}

fn digest(text: Option<&str>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

fn name_of(claim: &ObjectRef) -> NamespacedName {
    (claim.namespace.clone(), claim.name.clone())
}

/// It is gone, or admission refuses it. The next resync tries again.
fn is_about_one_claim(error: &ApiError) -> bool {
    matches!(error.status, Some(400 | 403 | 404 | 409 | 413 | 422))
        && !error.is_unauthorized_patch()
}
